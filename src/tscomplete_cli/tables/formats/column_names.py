"""Heuristics that infer a column's role from its name. Callers must confirm each result against the values."""

import re
from collections.abc import Sequence, Set
from functools import lru_cache, partial

import numpy as np

FLAG_COLUMN_SUFFIX = "_filled"
"""The suffix of the columns that `--flags` adds."""

_TIME_WORDS = {
    *("time", "timestamp", "datetime", "date", "epoch", "unixtime", "ts", "dt", "ds", "utc"),
    *("yyyymmdd", "zeit", "datum", "zeitstempel", "fecha", "heure", "hora", "tijd"),
}
_ELAPSED_TIME_WORDS = {
    *("t", "step", "period", "year", "yr", "month", "week", "day", "hour", "minute"),
    *("hours", "minutes", "seconds", "days", "ms", "millis", "elapsed", "jahr", "index level 0"),
}
_COMPACT_WEEK_WORDS = {"yearweek", "yearwk", "isoweek", "epiweek", "yw", "yyyyww"}
_COMPACT_DATE_WORDS = {*_COMPACT_WEEK_WORDS, "yearday", "yeardoy", "yyyyddd", "yyyyjjj"}
_DAY_WORDS = {"date", "datum", "fecha", "day", "doy", "yday", "julian", "period"}
_AUDIT_TIME_WORDS = {"created", "updated", "modified", "ingested", "inserted", "received", "end", "stop"}
_ID_WORDS = {
    *("id", "sensor", "station", "site", "device", "node", "meter", "channel", "location"),
    *("name", "series", "variable", "metric", "parameter", "field", "measurement", "tag"),
    *("entity", "host", "symbol", "ticker", "key", "serial", "item", "store", "country"),
}
_KEY_SUFFIXES = {"id", "no", "nr", "num", "number", "code", "index", "idx", "serial", "key", "zip"}
_FLAG_PREFIXES = {"flag", "qc", "qf", "qn"}
_FLAG_SUFFIXES = {*_FLAG_PREFIXES, "flags", "qa", "quality", "status", "cd", "filled", "valid", "validity", "qualifier"}
_COORDINATE_WORDS = {"lat", "latitude", "lon", "lng", "long", "longitude", "easting", "northing"}

CALENDAR_FIELD_NAMES = {
    "Y": {"year", "yr", "yyyy", "yy", "jahr"},
    "q": {"quarter", "qtr"},
    "m": {"month", "mo", "mon", "mnth", "mm", "monat"},
    "V": {"week", "wk"},
    "j": {"doy", "day of year", "yday"},
    "d": {"day", "dy", "dd", "tag"},
    "a": {"weekday", "dow", "day of week"},
    "H": {"hour", "hr", "hh", "hour ending", "hour beginning", "he", "stunde"},
    "M": {"minute", "min", "mn", "mm"},
    "S": {"second", "sec", "ss"},
}
"""The column names of each calendar field, keyed by its format code."""

MIN_YEAR, MAX_YEAR = 1600, 2200
MIN_NUMERIC_TIMESTAMP = 19_000_000
"""A lower bound on Unix timestamps and on compact dates such as 19000101."""
SERIAL_DATE_RANGE = (20_000, 80_000)
"""The spreadsheet serial numbers of the dates from 1954 to 2119. The range is a judgement."""
_MAX_SERIAL_DATE_STEP = 92
"""The length of the longest quarter, in days."""
_NUMBERED_NAME_PATTERN = re.compile(r"(\D{0,8}?)0*(\d{1,18}(?:[.,]\d+)?)(?: \[\w+\])?")


@lru_cache
def split_words(name: str) -> tuple[str, ...]:
    """Return the lowercase words before any bracketed unit or remark: `sensorID [x]` gives `sensor`, `id`."""
    stem = re.sub(r"[(\[].*", "", name)
    return tuple(re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", stem).lower()))


def _has_word(words: Set[str], name: str) -> bool:
    return not words.isdisjoint(split_words(name))


is_time_name = partial(_has_word, _TIME_WORDS)
is_week_name = partial(_has_word, {*_COMPACT_WEEK_WORDS, "week", "wk", "woche"})
is_date_name = partial(_has_word, {*_COMPACT_DATE_WORDS, *_DAY_WORDS})
"""Whether a name implies a day or a longer period. `time` does not, since it may count milliseconds."""
is_zone_name = partial(_has_word, {"zone", "timezone", "tz", "offset"})
is_audit_time_name = partial(_has_word, _AUDIT_TIME_WORDS)


def is_strict_time_name(name: str) -> bool:
    """Return whether every word describes a timestamp: `time` and `time_stamp_ms`, but not `response_time`."""
    words = set(split_words(name))
    return bool(words & _TIME_WORDS - {"ts", "dt", "ds"}) and words <= {*_TIME_WORDS, "stamp", "unix", "s", "ms"}


def is_elapsed_time_name(name: str) -> bool:
    is_compact_date = "".join(split_words(name)) in _COMPACT_DATE_WORDS
    return is_time_name(name) or is_compact_date or " ".join(split_words(name)) in _ELAPSED_TIME_WORDS


def match_calendar_fields(name: str) -> list[str]:
    """Return the format codes of the calendar fields that `name` can denote: `mm` is a month or a minute."""
    normalized_name = " ".join(split_words(name))
    return [code for code, field_names in CALENDAR_FIELD_NAMES.items() if normalized_name in field_names]


def is_id_name(name: str) -> bool:
    return not _ID_WORDS.isdisjoint(split_words(name)[-1:]) or is_key_name(name)


def is_key_name(name: str) -> bool:
    """Return whether `name` implies a numeric identifier, as `site_no` does. Uppercase `NO` is nitric oxide."""
    return not _KEY_SUFFIXES.isdisjoint(split_words(name)[-1:]) and not re.match(r"NO\b", name)


def is_code_name(name: str) -> bool:
    """Return whether `name` implies an identifier or a category rather than a quantity."""
    return is_key_name(name) or not {"type", "class", "category", "method"}.isdisjoint(split_words(name)[-1:])


def is_index_name(name: str) -> bool:
    """Return whether `name` is one that pandas gives to an unnamed index in a saved file."""
    return split_words(name) in (("index",), ("unnamed", "0"), ("index", "level", "0"))


def is_counter_name(name: str) -> bool:
    return is_key_name(name) or is_index_name(name) or name == "#" or _has_word({"record", "row", "seq"}, name)


def is_flag_name(name: str) -> bool:
    words = split_words(name)
    words = words[:-1] if words[-1:] == ("code",) else words
    return not (_FLAG_SUFFIXES.isdisjoint(words[-1:]) and _FLAG_PREFIXES.isdisjoint(words[:1]))


def is_coordinate_name(name: str) -> bool:
    return not _COORDINATE_WORDS.isdisjoint(split_words(name)[-1:])


def parse_numbered_columns(names: Sequence[str]) -> dict[int, str]:
    """Return the number in each name by column index, if the names form a time axis; otherwise an empty dict.

    At least 3 names, and a fifth of the nonempty ones, must be strictly monotonic numbers with a common prefix. They
    must be years, consecutive integers (`0, 1` or `d_1, d_2`), or regularly spaced timestamps or serial dates. Regular
    means that most spacings are within 20% of the smallest. These thresholds are judgements.
    """
    matches = {index: match for index, name in enumerate(names) if (match := _NUMBERED_NAME_PATTERN.fullmatch(name))}
    prefix = matches[max(matches)][1] if matches else ""
    numbers = {index: match[2].replace(",", ".") for index, match in matches.items() if match[1] == prefix}
    if len(numbers) < max(3, sum(map(bool, names)) / 5):
        return {}
    values = np.array(list(numbers.values()), float)
    steps = np.diff(values) * np.sign(values[1] - values[0])
    is_integer = not (values % 1).any()
    is_regular = np.mean(steps <= 1.2 * steps.min()) > 0.5
    if is_integer and values.min() >= MIN_NUMERIC_TIMESTAMP:
        is_time_axis = is_regular
    elif SERIAL_DATE_RANGE[0] < values.min() and values.max() < SERIAL_DATE_RANGE[1]:
        is_time_axis = is_regular and steps.min() <= _MAX_SERIAL_DATE_STEP
    else:
        is_time_axis = is_integer and (is_year_range(values.min(), values.max()) or (steps == 1).all())
    return numbers if is_time_axis and steps.min() > 0 else {}


def is_year_range(minimum: float, maximum: float) -> bool:
    return minimum >= MIN_YEAR and maximum <= MAX_YEAR

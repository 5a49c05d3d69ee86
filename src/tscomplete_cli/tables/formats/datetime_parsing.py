"""Parses a column of dates in one format, and formats new dates in the style of that column."""

import re
from collections.abc import Callable, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tscomplete_cli.panel import Floats, Ints, Mask
from tscomplete_cli.tables import arrays, strings
from tscomplete_cli.tables.formats import datetime_formats, digits, month_names
from tscomplete_cli.tables.formats.datetime_formats import DatetimeFormat

MICROSECONDS_PER_SECOND = 1_000_000
"""Times are microseconds since 1970, as floats. NaN is an invalid time."""
MICROSECONDS_PER_MINUTE = 60 * MICROSECONDS_PER_SECOND
MICROSECONDS_PER_HOUR = 60 * MICROSECONDS_PER_MINUTE
MICROSECONDS_PER_DAY = 24 * MICROSECONDS_PER_HOUR

_MICROSECONDS_BY_DECIMAL_CODE = {
    "E": MICROSECONDS_PER_DAY,
    "L": MICROSECONDS_PER_HOUR,
    "n": 30 * MICROSECONDS_PER_MINUTE,
    "t": 15 * MICROSECONDS_PER_MINUTE,
    "i": MICROSECONDS_PER_MINUTE,
    "o": MICROSECONDS_PER_SECOND,
}
_MONDAY, _SUNDAY = 4, 3
"""Weekdays count from 1 January 1970, a Thursday."""
_WEEK_NUMBERINGS = {"V": (_MONDAY, 3), "K": (_SUNDAY, 3), "W": (_MONDAY, 0), "U": (_SUNDAY, 0)}
"""By code, a week's first weekday, and how many days after it comes the day that gives its year."""


class ParsedDatetimes:
    """Texts parsed in one format. The `pivot_year` of two-digit years is inferred if it is None."""

    def __init__(self, texts: pa.Array, format: DatetimeFormat, pivot_year: int | None = None) -> None:
        self.texts, self.format, self.pivot_year = texts, format, pivot_year
        self._fields = _extract_fields(texts, format.shape_pattern)
        is_match = np.any([strings.get_lengths(field) > 0 for field in self._fields.values()], axis=0)
        if format.shape_pattern != format.pattern:
            is_match &= strings.match_pattern(texts, format.pattern)
        hours, minutes, seconds = self._parse_time_fields()
        self.second_60_mask: Mask = seconds == 60
        if format.is_epoch:
            times = self._parse_field("s") * MICROSECONDS_PER_SECOND
        else:
            times = self._parse_date() + self._parse_time_of_day(hours, minutes, seconds)
        self.nanoseconds: Ints | None = None
        """What to add to `local_time`, which is rounded to microseconds; None if that is exact."""
        if "f" in self._fields:
            fraction = arrays.cast_array(strings.join_texts("0.", self._fields["f"], "0"), pa.float64())
            nanoseconds = np.rint(arrays.to_numpy(fraction) * 1e9)
            microseconds = np.rint(nanoseconds / 1000)
            times += microseconds
            if (remainders := (nanoseconds - microseconds * 1000).astype(np.int16)).any():
                self.nanoseconds = remainders
        self.local_time: Floats = np.where(is_match, times, np.nan)
        """The time as written, without its UTC offset."""
        self._max_hour = hours[np.isfinite(self.local_time)].max(initial=0)

    @property
    def has_time_of_day(self) -> bool:
        return not self._fields.keys().isdisjoint("HI")

    @property
    def zone_fields(self) -> dict[str, pa.Array]:
        """The offsets, abbreviations and remarks on them, by group name."""
        return {group: texts for group, texts in self._fields.items() if group[0] in datetime_formats.ZONE_CODES}

    def get_zone_field(self) -> pa.Array | None:
        """Return the texts that give the offset of `local_time` from UTC."""
        return None if self.format.is_epoch else self._fields.get("z", self._fields.get("Z"))

    def _parse_field(self, code: str, convert: Callable[[str], float] = float, default: float = 0) -> Floats:
        if code not in self._fields:
            return np.full(len(self.texts), default, float)
        distinct_texts, index = arrays.encode_dictionary(self._fields[code])
        values = [convert(text) if text else default for text in strings.to_list(distinct_texts)]
        return np.asarray(np.array(values, float)[index])

    def _parse_year(self, full_code: str, short_code: str) -> Floats:
        """The default pivot is 69, as in POSIX. It is lowered while both it and the year before it occur."""
        full, short = self._parse_field(full_code, default=np.nan), self._parse_field(short_code, default=70)
        if "C" in self._fields and short_code == "y":
            return np.where(np.isnan(full), self._parse_field("C") * 100 + short, full)
        if self.pivot_year is None:
            self.pivot_year = 69
            while (short == self.pivot_year).any() and (short == self.pivot_year - 1).any():
                self.pivot_year -= 1
        return np.where(np.isnan(full), (short - self.pivot_year) % 100 + self.pivot_year + 1900, full)

    def _parse_date(self) -> Floats:
        has_iso_year = not self._fields.keys().isdisjoint("Gg")
        has_year = not self._fields.keys().isdisjoint("Yy")
        uses_iso_year = has_iso_year and (self.format.week_code == "V" or not has_year)
        year = self._parse_year("G", "g") if uses_iso_year else self._parse_year("Y", "y")
        if self.format.week_code:
            return self._parse_week_date(year, self.format.week_code) * MICROSECONDS_PER_DAY
        if "j" in self._fields or "E" in self._fields:
            year = year if has_year else year + 2  # 1972 has a day 366.
            elapsed = self._parse_decimal("E") if "E" in self._fields else self._parse_field("j") * MICROSECONDS_PER_DAY
            day = get_month_start((year - 1970) * 12) + elapsed - MICROSECONDS_PER_DAY
            return np.where(get_month_index(day) // 12 + 1970 == year, day, np.nan)
        named_month = self._parse_field("b", month_names.parse_month_name, np.nan)
        month = np.fmax(self._parse_field("m", default=np.nan), named_month)
        month = np.where(np.isnan(month), self._parse_field("q", default=1) * 3 - 2, month)
        months = (year - 1970) * 12 + month - 1
        day = get_month_start(months) + (self._parse_field("d", default=1) - 1) * MICROSECONDS_PER_DAY
        return np.where((month >= 1) & (month <= 12) & (get_month_index(day) == months), day, np.nan)

    def _parse_week_date(self, year: Floats, code: str) -> Floats:
        """Return days since 1970: NaN for a week that the year does not have."""
        first_weekday, days_to_anchor = _WEEK_NUMBERINGS[code]
        new_year = get_month_start((year - 1970) * 12) / MICROSECONDS_PER_DAY
        first_anchor = new_year + (first_weekday + days_to_anchor - new_year) % 7
        anchor = first_anchor + (self._parse_field(code) - 1) * 7
        weekday = self._parse_weekday(default=first_weekday)
        day = anchor - days_to_anchor + (weekday - first_weekday) % 7
        # %U and %W number the days before the first anchor as week 0.
        has_weekday = not self._fields.keys().isdisjoint("uwa")
        day_in_year = anchor if days_to_anchor else day if has_weekday else anchor.clip(new_year)
        is_valid = (get_month_index(day_in_year * MICROSECONDS_PER_DAY) // 12 + 1970 == year) & (anchor + 6 >= new_year)
        return np.where(is_valid, day, np.nan)

    def _parse_weekday(self, default: int) -> Floats:
        for code, minimum in (("u", 1), ("w", 0)):
            if code in self._fields:
                number = self._parse_field(code)
                return np.where((number >= minimum) & (number < minimum + 7), number + 3, np.nan)
        names = [name[:3] for name in datetime_formats.WEEKDAY_NAMES.split()]
        return self._parse_field("a", lambda text: names.index(text[:3].title()), default)

    def _parse_decimal(self, code: str) -> Floats:
        """Return microseconds. Hours and days are rounded to a second, since 0.1667 hours stands for 10 minutes."""
        unit = _MICROSECONDS_BY_DECIMAL_CODE[code]
        resolution = 1 if code == "o" else MICROSECONDS_PER_SECOND
        return (
            np.rint(self._parse_field(code, lambda text: float(text.replace(",", "."))) * unit / resolution)
            * resolution
        )

    def _parse_time_fields(self) -> tuple[Floats, Floats, Floats]:
        """Return the hour, the minute and the second, whether they are separate fields or one number."""
        code = next((code for code in datetime_formats.NUMERIC_TIME_CODES if code in self._fields), None)
        if code is None:
            return (
                self._parse_field("H" if "H" in self._fields else "I"),
                self._parse_field("M"),
                self._parse_field("S"),
            )
        if code in _MICROSECONDS_BY_DECIMAL_CODE:
            number, base = self._parse_decimal(code) / MICROSECONDS_PER_SECOND, 60
        else:
            number, base = self._parse_field(code) * (100 if code == "Q" else 1), 100
        hour, minute, second = number // base**2, number // base % base, number % base
        # A cell that is not a number has no such field, and must not count as midnight.
        is_present = strings.get_lengths(self._fields[code]) > 0
        return hour, np.where(is_present & (second < 60), minute, np.nan), second

    def _parse_time_of_day(self, hour: Floats, minute: Floats, second: Floats) -> Floats:
        # Without a date, the hours may be elapsed time.
        is_valid = ((hour <= 24) | (not self.format.has_date)) & (minute < 60) & (second <= 60)
        if "p" in self._fields:
            pm_offset = self._parse_field("p", lambda text: 12 * (text[0] in "pP"), np.nan)
            hour = np.where(np.isnan(pm_offset), hour, hour % 12 + pm_offset)
        time = hour * MICROSECONDS_PER_HOUR + minute * MICROSECONDS_PER_MINUTE + second * MICROSECONDS_PER_SECOND
        return np.where(is_valid, time, np.nan)

    def format_times(self, instants: Floats, offsets: Floats, zones: Mapping[str, pa.Array]) -> pa.Array:
        """Format new times like the longest valid text. `zones` replaces the `zone_fields`."""
        example = self.texts[int((strings.get_lengths(self.texts) * ~np.isnan(self.local_time)).argmax())].as_py()
        match = re.match(self.format.pattern.encode(), example)
        assert match
        parts: list[pa.Array | str] = []
        end = 0
        for group in sorted(filter(match.group, match.groupdict()), key=match.start):
            parts.append(example[end : match.start(group)].decode(errors="surrogateescape"))
            if group in zones:
                parts.append(zones[group])
            elif group[0] == "s":
                parts.append(strings.to_text(arrays.to_arrow((instants // MICROSECONDS_PER_SECOND).astype(np.int64))))
            else:
                parts.append(self._format_field(group, match[group].decode(), instants + offsets))
            end = match.end(group)
        return strings.join_texts(*parts, example[end:].decode(errors="surrogateescape"))

    def _format_field(self, group: str, example: str, local_time: Floats) -> pa.Array:
        code, flag = self.format.fields[group]
        nanoseconds = get_common_nanoseconds(self.nanoseconds)
        if nanoseconds < 0:
            local_time, nanoseconds = local_time - 1, nanoseconds + 1000
        day = local_time // MICROSECONDS_PER_DAY
        if self._max_hour > 24:
            day[:] = 0
        elif self._max_hour == 24:  # Midnight is then the end of the day before.
            day -= local_time % MICROSECONDS_PER_DAY == 0
        time = local_time - day * MICROSECONDS_PER_DAY
        week_code = self.format.week_code
        if code in "YyC" and week_code in ("V", "K") and self._fields.keys().isdisjoint("Gg"):
            day = _find_week_anchor(day, week_code)
        if code == "H" and "p" in self._fields and self._max_hour <= 12:
            code = "I"
        texts = self._fields[group]
        if code in _MICROSECONDS_BY_DECIMAL_CODE:
            day_of_year = compute_calendar_field("j", day, time) * (code == "E")
            return _format_decimals(day_of_year + time / _MICROSECONDS_BY_DECIMAL_CODE[code], texts)
        number = compute_calendar_field(code, day, time)
        if code in "bap":
            return arrays.take_elements(arrays.from_strings(_list_field_names(code, example, texts)), number)
        if code == "f":
            return _pad_numbers((number * 1000 + nanoseconds) // 10 ** (9 - len(example)), len(example), "0")
        # The padding that the column shows takes precedence over the flag of the format.
        lengths = strings.get_lengths(texts)
        width = int(lengths[lengths > 0].min())
        if flag in ("-", "_") and not strings.match_pattern(arrays.encode_dictionary(texts)[0], r"^0\d").any():
            return _pad_numbers(number, width if flag == "_" else 1, " ")
        return _pad_numbers(number, width, "0")


def get_common_nanoseconds(nanoseconds: Ints | None) -> int:
    """Return the nanoseconds past the microsecond that all times share, and so new ones too."""
    return int(nanoseconds[0]) if nanoseconds is not None and not np.ptp(nanoseconds) else 0


def _pad_numbers(numbers: Ints, width: int, padding: str) -> pa.Array:
    digits = arrays.cast_array(arrays.to_arrow(numbers), pa.string())
    return strings.to_text(pc.ascii_lpad(digits, width=width, padding=padding))


def _format_decimals(values: Floats, examples: pa.Array) -> pa.Array:
    """Format `values` with as many decimals as `examples` have: at most their maximum, and at least their minimum."""
    examples = arrays.encode_dictionary(pc.filter(examples, arrays.to_arrow(strings.get_lengths(examples) > 0)))[0]
    (fractions,) = strings.extract_groups(examples, r"[.,](?P<digits>\d+)")
    counts, separator = strings.get_lengths(fractions), "," if strings.match_pattern(examples, ",").any() else "."
    texts = digits.format_fixed(values, np.full(len(values), counts.max()), np.full(len(values), ord(separator)))
    texts = strings.replace_pattern(texts, rf"([.,]\d{{{counts.min()},}}?)0*$", r"\1")
    return strings.replace_pattern(texts, "[.,]$", "")


def _extract_fields(texts: pa.Array, pattern: str) -> dict[str, pa.Array]:
    """Return the fields that occur in any text. A field is empty where it is absent or the text does not match."""
    patterns, pattern_index = strings.encode_digit_patterns(texts)
    compiled = re.compile(pattern.encode())
    spans = np.zeros((len(patterns), compiled.groups + 1, 2), np.int32)
    for index in np.flatnonzero(strings.match_pattern(patterns, pattern)).tolist():
        if match := compiled.match(patterns[index].as_py()):
            spans[index] = [match.span(group) for group in range(compiled.groups + 1)]
    data, offsets = arrays.get_binary_buffers(texts)
    return {
        code: strings.extract_substrings(data, *(offsets[:-1] + spans[:, group].clip(0).T[:, pattern_index]))
        for code, group in compiled.groupindex.items()
        if spans[:, group, 1].max() > 0 or group == 1
    }


def get_month_index(local_time: Floats) -> Ints:
    """Months since January 1970."""
    return np.floor(local_time / MICROSECONDS_PER_DAY).astype(np.int64).astype("M8[D]").astype("M8[M]").astype(np.int64)


def get_month_start(months: Floats | Ints) -> Floats:
    return months.astype(np.int64).astype("M8[M]").astype("M8[D]").astype(np.int64) * float(MICROSECONDS_PER_DAY)


def compute_calendar_field(code: str, day: Floats, time: Floats) -> Ints:
    """Return the `strftime` field `code` of days since 1970 and microseconds of the day. Named fields count from 0."""
    if code in "GgVK":
        day = _find_week_anchor(day, "K" if code == "K" else "V")
        code = {"G": "Y", "g": "y", "K": "V"}.get(code, code)
    months = get_month_index(day * MICROSECONDS_PER_DAY)
    day_of_year = day - get_month_start(months // 12 * 12) / MICROSECONDS_PER_DAY
    values: dict[str, Callable[[], Floats | Ints]] = {
        "Y": lambda: months // 12 + 1970,
        "y": lambda: (months // 12 + 1970) % 100,
        "C": lambda: (months // 12 + 1970) // 100,
        "m": lambda: months % 12 + 1,
        "b": lambda: months % 12,
        "q": lambda: months % 12 // 3 + 1,
        "d": lambda: day - get_month_start(months) / MICROSECONDS_PER_DAY + 1,
        "j": lambda: day_of_year + 1,
        "V": lambda: day_of_year // 7 + 1,
        "W": lambda: (day_of_year + 7 - (day - _MONDAY) % 7) // 7,
        "U": lambda: (day_of_year + 7 - (day - _SUNDAY) % 7) // 7,
        "a": lambda: day % 7,
        "u": lambda: (day - _MONDAY) % 7 + 1,
        "w": lambda: (day - _SUNDAY) % 7,
        "I": lambda: (time // MICROSECONDS_PER_HOUR - 1) % 12 + 1,
        "p": lambda: time // (12 * MICROSECONDS_PER_HOUR) % 2,
        "H": lambda: time // MICROSECONDS_PER_HOUR,
        "M": lambda: time // MICROSECONDS_PER_MINUTE % 60,
        "S": lambda: time // MICROSECONDS_PER_SECOND % 60,
        "Q": lambda: time // MICROSECONDS_PER_HOUR * 100 + values["M"](),
        "O": lambda: values["Q"]() * 100 + values["S"](),
        "f": lambda: time % MICROSECONDS_PER_SECOND,
    }
    return values[code]().astype(np.int64)


def _find_week_anchor(day: Floats, code: str) -> Floats:
    """Return the day that decides the year of each day's week: Thursday for an ISO week."""
    first_weekday, days_to_anchor = _WEEK_NUMBERINGS[code]
    return day - (day - first_weekday) % 7 + days_to_anchor


def _list_field_names(code: str, example: str, texts: pa.Array) -> list[str]:
    """Return the names of the months, the weekdays, or AM and PM, in the style of `example` and the other `texts`."""
    if code == "b":
        return month_names.list_month_names(strings.to_list(arrays.encode_dictionary(texts)[0]))
    names = ["A" + example[1:], "P" + example[1:]] if code == "p" else datetime_formats.WEEKDAY_NAMES.split()
    if code == "a" and example.title() not in names:
        names = [name[:3] for name in names]
    return [month_names.match_case(name, example) for name in names]

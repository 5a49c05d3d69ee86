"""Datetime formats, each a regular expression with one named group per field.

A timestamp that is split over several columns is joined with `COLUMN_SEPARATOR` before it is matched.
"""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from tscomplete_cli.errors import UsageError
from tscomplete_cli.tables.formats.month_names import ENGLISH_MONTH_NUMBERS

COLUMN_SEPARATOR = "\x1f"

WEEKDAY_NAMES = "Thursday Friday Saturday Sunday Monday Tuesday Wednesday"  # From 1 January 1970.
_MONTH_PATTERN = rf"(?:{'|'.join(ENGLISH_MONTH_NUMBERS)})(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)?"
_WEEKDAY_PATTERN = r"(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*"

NUMERIC_OFFSET_PATTERN = r"(?:utc|gmt)?[-+]\d\d?(?::?\d\d){0,2}"
_ZONE_PATTERN = rf"{NUMERIC_OFFSET_PATTERN}|z|ut|[a-z]{{3,5}}"

_DIGIT_COUNTS = {**dict.fromkeys("quw", 1), **dict.fromkeys("CygmdUVWKHIMS", 2), "j": 3}
_FIELD_PATTERNS = {
    **{code: rf"\d{{1,{count}}}" for code, count in _DIGIT_COUNTS.items()},
    **dict.fromkeys("Cyg", r"\d\d"),
    **dict.fromkeys("YG", r"\d{4}"),
    **dict.fromkeys("zZ", _ZONE_PATTERN),
    **dict.fromkeys("ELntio", r"\d{1,5}(?:[.,]\d+)?"),
    "Q": r"\d{1,4}",
    "O": r"\d{1,6}",
    "b": r"[a-z\x80-\xff]{3,12}\.?",
    "a": _WEEKDAY_PATTERN,
    "f": r"\d{1,9}",
    "p": r"[ap](?:\.?m\.?|\b)",
    "s": r"-?\d{1,12}",
    "J": r" [a-z]{3,5}|\[.*\]| \(.*\)",
}
"""Keyed by `strftime` code. %q is a quarter. The `_INTERNAL_CODES` are not accepted in `--time-format`:

%K is an epidemiological week, %J a zone name after an offset, and %E a day of the year with a fraction. The others are
a time of day as one number: %L in hours, %n in half hours, %t in quarter hours, %i in minutes, %o in seconds, %Q as
HHMM and %O as HHMMSS.
"""
_INTERNAL_CODES = "JKELntioQO"
NUMERIC_TIME_CODES = "LntioQO"
ZONE_CODES = "zZJ"
WEEK_CODES = "VWUK"
"""In order of priority, for week numberings that match a column equally well."""

_SYNONYMS = {"A": "a", "B": "b", "h": "b", "P": "p", "N": "f", "e": "d", "k": "H", "l": "I"}
_SPACE_PADDED_CODES = "ekl"
_EXPANSIONS = {
    "c": "%a %b %e %H:%M:%S %Y",
    "D": "%m/%d/%y",
    "F": "%Y-%m-%d",
    "r": "%I:%M:%S %p",
    "R": "%H:%M",
    "T": "%H:%M:%S",
    "v": "%e-%b-%Y",
    "x": "%m/%d/%y",
    "X": "%H:%M:%S",
    "+": "%a %b %e %H:%M:%S %Z %Y",
    "n": " ",
    "t": " ",
}
"""The composite `strftime` codes, as the C locale defines them."""
_CODES_BY_PATTERN_LETTERS = {
    "yyyy": "%Y",
    "YYYY": "%Y",
    "yy": "%y",
    "YY": "%y",
    "MMMM": "%B",
    "MMM": "%b",
    "MM": "%m",
    "dd": "%d",
    "DD": "%d",
    "HH": "%H",
    "hh": "%H",
    ":mm": ":%M",
    ":MM": ":%M",
    "mm": "%m",
    "ss": "%S",
    "SS": "%S",
}
"""The equivalents of the patterns of Java and of spreadsheets, to suggest in an error message."""
_STRFTIME_CODE = r"%([-_^#]?)\d*:{0,3}[EO]?(.?)"
_TEMPLATE_FIELD = r"%([-_=]?)([a-zA-Z])"


@dataclass(frozen=True)
class TimeFormat:
    """The format of a time column. Text has a `template`, numbers have a `unit`, and an Arrow time type has neither."""

    name: str
    template: str = ""
    """That of a `DatetimeFormat`."""
    pivot_year: int | None = None
    """Two-digit years from this one up are in the 1900s."""
    strips_midnight: bool = False
    """Whether the first of several time columns may end in a 00:00 that the second replaces."""
    zone_labels: tuple[str, ...] = ()
    """The offsets and abbreviations in the sample. The meaning of an abbreviation depends on the others."""
    abbreviation_zone: str | None = None
    """The time zone in which abbreviations are resolved."""
    default_offset: float | None = None
    """The UTC offset in microseconds of a time that states none. None if no time states one."""
    unit: float = 0
    """Microseconds per unit of a numeric time."""
    epoch: int = 0
    """The numeric time of 1970-01-01."""
    decimal_separator: str = "."
    range_pattern: str = ""
    """Splits each cell into `TimeRanges`, whose starts have the `template`. Empty if a cell holds a single time."""


class DatetimeField(NamedTuple):
    code: str
    flag: str
    """The padding: `=` for zeros, `_` for spaces, `-` for none, or empty for unspecified."""

    @property
    def pattern(self) -> str:
        if self.flag == "=":
            return rf"\d{{{_DIGIT_COUNTS[self.code]}}}"
        if self == ("y", "-"):
            return r"\d\d?"
        return " *" * (self.flag == "_") + _FIELD_PATTERNS[self.code]


@dataclass(frozen=True)
class DatetimeFormat:
    name: str
    template: str
    """A regular expression with %, an optional flag and a code for each `DatetimeField`."""
    ambiguous_alternative: str = ""
    """The --time-format that selects this format, if another format has the same syntax (day first, month first)."""

    @cached_property
    def fields(self) -> dict[str, DatetimeField]:
        """The fields in order, keyed by group name: the code, with a numeric suffix from its second occurrence."""
        fields, use_counts = {}, Counter[str]()
        for flag, code in re.findall(_TEMPLATE_FIELD, self.template):
            fields[f"{code}{use_counts[code] or ''}"] = DatetimeField(code, flag)
            use_counts[code] += 1
        return fields

    @cached_property
    def pattern(self) -> str:
        groups = (f"(?P<{name}>{field.pattern})" for name, field in self.fields.items())
        return "(?i)^" + re.sub(_TEMPLATE_FIELD, lambda _: next(groups), self.template) + "$"

    @property
    def ungrouped_pattern(self) -> str:
        """The pattern without anchors or named groups, for use within another."""
        return re.sub(_TEMPLATE_FIELD, lambda match: f"(?:{DatetimeField(match[2], match[1]).pattern})", self.template)

    @property
    def shape_pattern(self) -> str:
        """The pattern for the output of `strings.encode_digit_patterns`: a literal digit matches any digit."""
        return re.sub(r"\\x3\d", r"\\d", self.pattern)

    @property
    def has_date(self) -> bool:
        return not self.fields.keys().isdisjoint("YyGgdjEs" + WEEK_CODES)

    @property
    def is_epoch(self) -> bool:
        """Whether the timestamp comes from %s alone, with no year field."""
        return "s" in self.fields and self.fields.keys().isdisjoint("YyGg")

    @property
    def week_code(self) -> str:
        """The code of the week number if that determines the date, otherwise empty."""
        if not self.fields.keys().isdisjoint("dj"):
            return ""
        return next((code for code in WEEK_CODES if code in self.fields), "")


_SPACE = r"[\s\x1f]"
_ZONE_SUFFIX = rf"(?:{_SPACE}?%z%J?)?"
_TIME_OF_DAY = rf"%H(?:[:.h\x1f]%M(?:[:.\x1f]%S(?:[.,:]%f)?)?)?(?:(?:\s|\xe2\x80\xaf)?%p)?{_ZONE_SUFFIX}"
_COMPACT_TIME_OF_DAY = rf"%=H(?:%=M(?:%=S(?:\.?%f)?)?)?{_ZONE_SUFFIX}"
_TIME_SUFFIX = rf"(?:(?:[T_:\s\x1f,-]+|\sat\s){_TIME_OF_DAY})?"
_COMPACT_TIME_SUFFIX = rf"(?:[T_:\s\x1f-]?{_COMPACT_TIME_OF_DAY})?"
_WEEKDAY_PREFIX = r"(?:%a,?\s+)?"
_DATE_SEPARATOR = r"[-/.\s\x1f]\s?"
_YEAR = r"(?:%Y|%y)"
_ORDINAL_SUFFIX = "(?:st|nd|rd|th)?"

DATETIME_FORMATS = [
    DatetimeFormat("year first", rf"{_WEEKDAY_PREFIX}%Y{_DATE_SEPARATOR}(?:%m|%b){_DATE_SEPARATOR}%d{_TIME_SUFFIX}"),
    DatetimeFormat("year first", rf"%Y-?%=m-?%=d{_COMPACT_TIME_SUFFIX}"),
    DatetimeFormat("year first", rf"%Y%=m%=d{_TIME_SUFFIX}"),
    DatetimeFormat("day first", rf"{_WEEKDAY_PREFIX}%d\.\s?%m\.\s?{_YEAR}{_TIME_SUFFIX}"),
    DatetimeFormat("day first", rf"{_WEEKDAY_PREFIX}%d[-/]%m[-/]{_YEAR}{_TIME_SUFFIX}", "%d/%m/%Y"),
    DatetimeFormat("month first", rf"{_WEEKDAY_PREFIX}%m[-/.]%d[-/.]{_YEAR}{_TIME_SUFFIX}", "%m/%d/%Y"),
    DatetimeFormat("day first", rf"{_WEEKDAY_PREFIX}%d{_ORDINAL_SUFFIX}\.?[-/\s]?%b\.?[-/\s,]*{_YEAR}{_TIME_SUFFIX}"),
    DatetimeFormat("month first", rf"{_WEEKDAY_PREFIX}%b\.?[-/\s]+%d{_ORDINAL_SUFFIX}[-/\s,]+{_YEAR}{_TIME_SUFFIX}"),
    DatetimeFormat("month first", rf"{_WEEKDAY_PREFIX}%b\s+?%_d\s{_TIME_OF_DAY}\s%Y"),
    DatetimeFormat("year first", rf"%y[-/.]%m[-/.]%d{_TIME_SUFFIX}"),
    DatetimeFormat("months", r"%Y(?:[-/\s\x1f]|[-\s]?M)(?:%m|%b)"),
    DatetimeFormat("months", r"%Y%=m"),
    DatetimeFormat("months", rf"%b\.?[-/\s']*{_YEAR}"),
    DatetimeFormat("months", r"%m[-/.]%Y"),
    DatetimeFormat("quarters", r"%Y[-/\s\x1f]?Q%q"),
    DatetimeFormat("quarters", rf"Q%q[-/\s]?{_YEAR}"),
    *(DatetimeFormat("weeks", rf"%Y[-\s]?W%{code}") for code in WEEK_CODES),
    *(DatetimeFormat("weeks", f"%Y%={code}") for code in WEEK_CODES),
    DatetimeFormat("week dates", rf"%G-?W%=V-?%u{_TIME_SUFFIX}"),
    DatetimeFormat("week dates", rf"%G-?W%=V-?%u{_COMPACT_TIME_SUFFIX}"),
    DatetimeFormat("days of the year", rf"%Y-?%=j{_TIME_SUFFIX}"),
    DatetimeFormat("days of the year", rf"%Y-?%=j[T\s\x1f]{_COMPACT_TIME_OF_DAY}"),
    DatetimeFormat("years", "%Y"),
    DatetimeFormat("time of day", rf"%H:%M(?::%S(?:[.,:]%f)?)?(?:\s?%p)?{_ZONE_SUFFIX}"),
]
"""In order of priority, for formats that match a column equally well and have no `ambiguous_alternative`."""
YEAR_LAST_COLUMN_FORMATS = [
    DatetimeFormat("day first", rf"%d\x1f(?:%m|%b)\x1f%Y{_TIME_SUFFIX}", "%d/%m/%Y"),
    DatetimeFormat("month first", rf"(?:%m|%b)\x1f%d\x1f%Y{_TIME_SUFFIX}", "%m/%d/%Y"),
]
RANGE_END_FORMAT = DatetimeFormat("time of day", _TIME_OF_DAY)

DATETIME_PATTERN = (
    rf"^(?:{_WEEKDAY_PATTERN},?\s+)?(?:"
    r"(?:\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\s?\d\d?[-/.]\s?\d\d(?:\d\d)?)(?:$|[^\d.])"
    rf"|(?:\d{{1,4}}{_ORDINAL_SUFFIX}[-/.\s]*)?{_MONTH_PATTERN}[-/.\s,']*\d|\d{{4}}[-/\s]{_MONTH_PATTERN}$"
    r"|\d\d?:\d\d(?::\d\d)?(?:$|[^:\da-f]|:\d{3}$|am?$)|\d{8}[T_:\s-]\d\d"
    r"|\d{4}-?W\d\d-?\d(?:$|[T\s])|\d{4}-?\d{3}(?:T\d\d|\s\d\d:)"
    r"|\d{4}(?:[-/]|[-/\s]?[QMW])\d\d?$|\d\d?[-/]\d{4}$|Q\d[-/\s]?\d{2,4}$)"
)
"""Matches the start of a cell that looks like a date or a time of day, without identifying its format."""


def parse_time_format(text: str) -> DatetimeFormat:
    """Translate a `--time-format` value. A format with no time-of-day field accepts an optional time of day.

    A space or a comma also matches the boundary between two columns.
    """
    expanded = re.sub(_STRFTIME_CODE, lambda match: _EXPANSIONS.get(match[2], match[0]), text)
    template = re.sub(rf"{_STRFTIME_CODE}|\s+|.", _translate_token, expanded)
    codes = DatetimeFormat(text, template).fields.keys()
    if not codes:
        example = re.sub("|".join(_CODES_BY_PATTERN_LETTERS), lambda match: _CODES_BY_PATTERN_LETTERS[match[0]], text)
        example = example if example != text else "%d/%m/%Y"
        raise UsageError(f"--time-format '{text}' has no strftime code; try one like '{example}'")
    prefix = _WEEKDAY_PREFIX * ("a" not in codes)
    return DatetimeFormat(text, prefix + template + _TIME_SUFFIX * codes.isdisjoint("HIMSfpszZ"))


def _translate_token(token: re.Match[str]) -> str:
    """Return the template for a `strftime` code, a run of spaces or another character."""
    if token[0].isspace():
        return _SPACE + "+?"  # Lazy, so that a field that is padded with spaces keeps them.
    if token[0] == ",":
        return r"[,\x1f]"
    flag, code = token.groups()
    if code is None or code == "%":
        character = token[0][-1]
        return rf"\x{ord(character):02x}" if character in "%0123456789" else re.escape(character)
    field_code = _SYNONYMS.get(code, code)
    if field_code not in _FIELD_PATTERNS or code in _INTERNAL_CODES:
        raise UsageError(f"--time-format has '{token[0]}', which is not a strftime code")
    if flag not in ("-", "_"):
        flag = "_" if code in _SPACE_PADDED_CODES else ""
    return f"%{flag if field_code in _DIGIT_COUNTS else ''}{field_code}"


def build_multicolumn_formats(codes: str) -> list[DatetimeFormat]:
    """Return the formats of a date with one column per field in `codes`, and of any time of day after them."""
    fields = {"Y": "(?:%Y|%-y)", "q": "Q?%q", "m": "(?:M?%m|%b)", "V": "W?%V", "E": "%-E"}
    template = r"\x1f".join(fields.get(code, f"%{code}") for code in codes) + _TIME_SUFFIX
    templates = dict.fromkeys(template.replace("%V", f"%{week_code}") for week_code in WEEK_CODES)
    return [DatetimeFormat("year first" if "Y" in codes else "days of the year", template) for template in templates]


def add_numeric_time(format: DatetimeFormat, code: str) -> DatetimeFormat:
    """Return `format` with the time of day in one further column, as the number that `code` describes.

    That replaces a final `%H`, `%H%M` or `%H%M%S` of a `--time-format`, which would read 130 as 13:00.
    """
    numeric_time = rf"\x1f%-{code}{_ZONE_SUFFIX}"
    if format.template.endswith(_TIME_SUFFIX):
        return replace(
            format, template=f"{format.template.removesuffix(_TIME_SUFFIX)}(?:{numeric_time}|{_TIME_SUFFIX})"
        )
    template = re.sub(r"(\[[^\]]*x1f\](\+\?)?)%-?H(%M(%S)?)?$", lambda _: numeric_time, format.template)
    return replace(format, template=template)

"""Finds a time that has one column per field, such as a year, a month and a day. The thresholds are judgements.

A field is identified by its name, or by its cells if they are month names. Adjacent columns with other
names are fields if they count like the digits of a number: the last advances in equal steps, and carries into the
others exactly when the calendar does.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import pyarrow as pa

from tscomplete_cli.panel import Floats, Mask
from tscomplete_cli.parallel import sample_indices
from tscomplete_cli.tables import arrays, strings
from tscomplete_cli.tables.formats import column_names
from tscomplete_cli.tables.formats.datetime_formats import COLUMN_SEPARATOR, DatetimeFormat, build_multicolumn_formats
from tscomplete_cli.tables.formats.datetime_parsing import MICROSECONDS_PER_HOUR, ParsedDatetimes
from tscomplete_cli.tables.formats.month_names import parse_month_name
from tscomplete_cli.tables.formats.number_parsing import ParsedNumbers
from tscomplete_cli.tables.options import ReadOptions
from tscomplete_cli.tables.order_statistics import compute_lower_quantile
from tscomplete_cli.tables.sources.raw_table import CellType, RawTable
from tscomplete_cli.tables.time_index.timestamps import infer_times

DATE_FIELD_CODES = ("Ymd", "Yj", "YE", "Ym", "YV", "Yq", "j")
"""The sequences of format codes that may have one column each, in order of priority."""
_OTHER_COLUMN_ORDERS = {"Ymd": ("dmY", "mdY"), "Ym": ("mY",)}

_NUMBER_PATTERN = r"\d{1,6}([.,]\d+)?"
_FULL_YEAR_PATTERN = r"(1[6-9]|2[01])\d\d"
_DAY_OF_YEAR_PATTERN = r"[0-2]?\d?\d|3[0-5]\d|36[0-6]"
_CELL_PATTERNS = {
    "Y": r"\d{4}|\d\d?",
    "q": r"Q?\d",
    "m": r"M?\d\d?",
    "V": r"W?\d\d?",
    "j": _DAY_OF_YEAR_PATTERN,
    "E": rf"({_DAY_OF_YEAR_PATTERN})([.,]\d+)?",
    "H": _NUMBER_PATTERN,
    **dict.fromkeys("dMS", r"\d\d?"),
}
_MIN_MAXIMUM_BY_TIME_CODE = {"L": 0, "n": 47, "t": 95, "Q": 100, "O": 10_000, "i": 720, "o": 43_200}
"""The codes of a numeric time of day in order of priority, each with a number that the column must reach."""
_TIME_OF_DAY_NAME_PATTERN = r"(hh|hr|hour)[_ ]?(mm|mn|min|minute)(ss)?|hours"
_SAMPLE_ROWS = 40
_LEADING_ROWS = 3000
"""The number of consecutive rows in which columns must count. It covers two days of minutes."""
_MAX_SEARCHED_COLUMNS = 12


@dataclass
class TimeFieldFinder:
    raw_table: RawTable
    options: ReadOptions
    _samples: dict[int, list[str]] = field(default_factory=dict)

    def sample_texts(self, column: int) -> list[str]:
        if column not in self._samples:
            texts = self.raw_table.get_column_texts(column, sample_indices(self.raw_table.row_count, _SAMPLE_ROWS))
            self._samples[column] = strings.to_list(strings.trim_whitespace(texts))
        return self._samples[column]

    def matches_most_cells(self, column: int, pattern: str) -> bool:
        """Whether over 80% of the sampled cells start with a match of `pattern`, ignoring case."""
        if self.raw_table.column_types[column] in (CellType.EMPTY, CellType.OTHER):
            return False
        texts, compiled = self.sample_texts(column), re.compile(pattern.encode(), re.IGNORECASE)
        return sum(bool(compiled.match(text.encode(errors="surrogateescape"))) for text in texts) > 0.8 * len(texts)

    def get_named_codes(self, column: int) -> set[str]:
        """Return the codes of the fields that the name of `column` can denote, in any case."""
        name = self.raw_table.column_names[column].lower()
        is_time_of_day = re.fullmatch(_TIME_OF_DAY_NAME_PATTERN, name)
        codes = column_names.match_calendar_fields(self.raw_table.column_names[column])
        return {"H"} if is_time_of_day else {*codes, *column_names.match_calendar_fields(name)}

    def find_date_fields(self, candidates: list[int]) -> tuple[list[int], str]:
        """Return the columns of a date and of any time of day, from the year down, and the codes of the date."""
        named = ((self._find_named_date(candidates, codes), codes) for codes in DATE_FIELD_CODES if "Y" in codes)
        columns, codes = next(((columns, codes) for columns, codes in named if columns), ([], ""))
        if codes in ("Ymd", "Yj"):
            columns += self.find_named_fields([c for c in candidates if c not in columns], "HMS")
        for date_columns, date_codes in () if self.options.time_format else self._iter_adjacent_dates(candidates):
            formats = build_multicolumn_formats(date_codes)
            counting = self.find_counting_fields(date_columns, formats, candidates, date_codes)
            if len(counting) > len(columns) and (not columns or set(columns) <= set(counting)):
                columns, codes = counting, date_codes
        return columns, codes

    def find_named_fields(self, candidates: list[int], codes: str) -> list[int]:
        """Return the columns of the longest prefix of `codes` that has them."""
        columns: list[int] = []
        for code in codes:
            column = next((c for c in candidates if c not in columns and self._is_named_field(c, code)), None)
            # `min` and `mm` may be a minimum and rainfall, so they must be adjacent to the previous field.
            if column is None or (code in "MS" and abs(column - columns[-1]) > 1):
                break
            columns.append(column)
        return columns

    def find_counting_fields(
        self, date_columns: list[int], formats: Sequence[DatetimeFormat], candidates: list[int], date_codes: str = ""
    ) -> list[int]:
        """Return `date_columns` and the most columns of a time of day after them that count together, or none.

        `date_codes` is empty if the date is already known to be one, which may be in a single column.
        """
        following = candidates[candidates.index(max(date_columns, key=candidates.index)) + 1 :]
        time_columns: list[int] = []
        for column, code in zip(following, "HMS" * (date_codes in ("", "Ymd", "Yj", "j")), strict=False):
            if not self._can_hold_field(column, code):
                break
            time_columns.append(column)
        for count in range(len(time_columns), -1 if len(date_codes) > 1 else 0, -1):
            columns, last_code = date_columns + time_columns[:count], (date_codes + "HMS"[:count])[-1]
            if self._counts_with_calendar(columns, formats, last_code, following[count:]):
                return columns
        return []

    def infer_time_code(self, columns: list[int]) -> str:
        """Return the code of a time of day as one number in the last numeric column, or "" for an ordinary time.

        It is the first code in which over 90% of the cells are valid, so that one bad cell does not change it.
        """
        numeric_columns = [c for c in columns[1:] if self.matches_most_cells(c, f"^{_NUMBER_PATTERN}$")]
        if not numeric_columns:
            return ""
        rows = np.r_[: min(self.raw_table.row_count, _LEADING_ROWS)]
        rows = np.r_[rows, sample_indices(self.raw_table.row_count, _SAMPLE_ROWS)[1:]]
        texts = strings.trim_whitespace(self.raw_table.get_column_texts(numeric_columns[-1], np.sort(rows)))
        numbers = ParsedNumbers.from_texts(strings.replace_pattern(texts, ",", "."), ".").values[0]
        for code, min_maximum in _MIN_MAXIMUM_BY_TIME_CODE.items():
            valid_mask = ParsedDatetimes(texts, DatetimeFormat("", f"%{code}")).local_time <= 24 * MICROSECONDS_PER_HOUR
            if valid_mask.mean() > 0.9 and numbers[valid_mask].max() >= min_maximum:
                fractions = numbers[valid_mask] % 1
                # 9.30 and 9.45 are hours and minutes, but 9.5 and 9.75 are decimal hours.
                has_minutes = fractions.max() < 0.595 and (fractions % 0.5).any()
                return "" if code == "L" and (has_minutes or not fractions.any()) else code
        return ""

    def _find_named_date(self, candidates: list[int], codes: str) -> list[int]:
        """A year needs no name if it is adjacent to the other fields and seldom changes."""
        others = self.find_named_fields(candidates, codes[1:])
        if len(others) < len(codes) - 1:
            return []
        adjacent = [c for c in (min(others) - 1, max(others) + 1) if c in candidates]
        years = self.find_named_fields(candidates, "Y") or [c for c in adjacent if self._is_unnamed_year(c)]
        return years[:1] + others if years else []

    def _iter_adjacent_dates(self, candidates: list[int]) -> Iterator[tuple[list[int], str]]:
        """Yield the runs of `candidates` that can hold the fields of a date, from the year down, and their codes."""
        for start, codes in product(range(min(len(candidates), _MAX_SEARCHED_COLUMNS)), DATE_FIELD_CODES):
            run = candidates[start : start + len(codes)]
            for order in (codes, *_OTHER_COLUMN_ORDERS.get(codes, ())) if len(run) == len(codes) else ():
                columns = [run[order.index(code)] for code in codes]
                if all(map(self._can_hold_field, columns, codes, strict=True)) and self._can_start_date(
                    columns[0], codes
                ):
                    yield columns, codes

    def _can_start_date(self, column: int, codes: str) -> bool:
        """A small integer, such as the number of a subject, is a year or a day only with further evidence."""
        if codes != "j":
            is_year = self._is_named_field(column, "Y") or self._is_unnamed_year(column)
            return is_year or (codes in ("Ymd", "Yj") and self._changes_seldom(column))
        # With no year, days that restart would put the rows in the wrong order.
        days = [int(text) for text in self.sample_texts(column)[1:] if text.isdecimal()]
        is_monotonic = days in (sorted(days), sorted(days, reverse=True))
        is_first_unnamed = column == 0 and not self.raw_table.has_column_name(column)
        return is_monotonic and (is_first_unnamed or bool(self.get_named_codes(column) & {"j", "d"}))

    def _is_unnamed_year(self, column: int) -> bool:
        is_year = self._can_hold_field(column, "Y") and self.matches_most_cells(column, _FULL_YEAR_PATTERN + "$")
        return is_year and self._changes_seldom(column)

    def _changes_seldom(self, column: int) -> bool:
        """Whether it changes in under a third of the rows. The year of a quarterly table does in a quarter."""
        change_mask = _mark_changes(self._get_leading_texts(column))
        return bool(change_mask.sum() < len(change_mask) / 3)

    def _is_named_field(self, column: int, code: str) -> bool:
        if code == "m" and self.raw_table.column_types[column] == CellType.TEXT:
            months = [parse_month_name(text) for text in self.sample_texts(column)]
            if np.count_nonzero(months) > 0.8 * len(months):
                return True
        is_named = code.replace("E", "j") in self.get_named_codes(column)
        return is_named and self.matches_most_cells(column, f"({_CELL_PATTERNS[code]})$")

    def _can_hold_field(self, column: int, code: str) -> bool:
        has_id_name = column_names.is_id_name(self.raw_table.column_names[column])
        has_field_cells = not has_id_name and self.matches_most_cells(column, f"({_CELL_PATTERNS[code]})$")
        return has_field_cells or self._is_named_field(column, code)

    def _get_leading_texts(self, column: int) -> pa.Array:
        rows = np.arange(min(self.raw_table.row_count, _LEADING_ROWS))
        return strings.trim_whitespace(self.raw_table.get_column_texts(column, rows))

    def _counts_with_calendar(
        self, columns: list[int], formats: Sequence[DatetimeFormat], last_code: str, other_columns: list[int]
    ) -> bool:
        """Whether the times of `columns` advance in equal steps, both where the last field carries and elsewhere."""
        texts = [self._get_leading_texts(column) for column in columns]
        carry_mask = np.any([_mark_changes(field_texts) for field_texts in texts[:-1]], axis=0)
        advance_mask = _mark_changes(texts[-1]) & ~carry_mask
        has_named_ends = self._is_named_field(columns[0], "Y") and self._is_named_field(columns[-1], last_code)
        # The field between a named year and a named day is the month, even if the rows are in no order.
        is_named_date = has_named_ends and last_code == "d"
        # The last field repeats its values after each carry, which few measurements do.
        cycle_length = len(texts[-1]) / (carry_mask.sum() + 1)
        is_cyclic = len(arrays.encode_dictionary(texts[-1])[0]) < 3 * cycle_length
        if not is_named_date and not (is_cyclic and advance_mask.sum() > carry_mask.sum() / 2):
            return False
        time_code = self.infer_time_code(columns) if last_code == "H" else ""
        cells = strings.join_texts(*texts, separator=COLUMN_SEPARATOR)
        times = infer_times(cells, "", self.options, formats, time_code).row_timestamps
        intervals = np.diff(times)
        is_valid = bool(np.isnan(times).sum() <= max(1, 0.02 * len(times)))
        if is_named_date or not is_valid or np.isnan(intervals[advance_mask]).all():
            return is_named_date and is_valid
        advance_mask, carry_mask = advance_mask & np.isfinite(intervals), carry_mask & np.isfinite(intervals)
        step = compute_lower_quantile(intervals[advance_mask], 0.5)
        is_regular = abs(intervals - step) < 0.12 * abs(step)
        if has_inner_carry := time_code in ("Q", "O") and abs(step) < MICROSECONDS_PER_HOUR:
            carry_mask |= abs(np.diff(np.floor(times / MICROSECONDS_PER_HOUR))) > 0
        if (regular_fraction := is_regular[advance_mask].mean()) < 0.5:
            return False
        if not carry_mask.any():
            return has_named_ends
        if is_regular[carry_mask].mean() < 0.6 * regular_fraction:
            return False
        # 4, 12, 24 or 52 numbered sensors count just as quarters, months, hours or weeks do.
        can_be_id = last_code in "qmVH" and not has_inner_carry and self.raw_table.has_column_name(columns[-1])
        if not can_be_id or self._is_named_field(columns[-1], last_code):
            return True
        return self._are_values_continuous(other_columns, carry_mask & is_regular)

    def _are_values_continuous(self, columns: list[int], carry_mask: Mask) -> bool:
        """Whether most series differ much less between adjacent rows, even at a carry, than across half a cycle."""
        lag = max(1, len(carry_mask) // (2 * int(np.count_nonzero(carry_mask))))
        votes = []
        for column in [c for c in columns if self.raw_table.column_types[c] == CellType.NUMBER][:_MAX_SEARCHED_COLUMNS]:
            values = ParsedNumbers.from_texts(self._get_leading_texts(column), self.options.decimal).values[0]
            differences, distant = np.diff(values), _compute_mean_magnitude(values[lag:] - values[:-lag])
            adjacent, at_carry = _compute_mean_magnitude(differences), _compute_mean_magnitude(differences[carry_mask])
            if distant:
                votes.append(adjacent < 0.5 * distant and at_carry < 0.75 * distant)
        return sum(votes) >= max(1, len(votes) / 2)


def _mark_changes(texts: pa.Array) -> Mask:
    """Return whether each text but the first differs from the one before."""
    return np.asarray(np.diff(arrays.encode_dictionary(texts)[1]) != 0)


def _compute_mean_magnitude(values: Floats) -> float:
    magnitudes = abs(values[np.isfinite(values)])
    return float(magnitudes.mean()) if len(magnitudes) else 0.0

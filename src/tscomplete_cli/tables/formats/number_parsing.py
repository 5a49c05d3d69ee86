"""Parses numbers from text, with decimal and thousands separators, units, censoring signs and missing-value tokens."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tscomplete_cli.panel import Floats, Ints, Mask
from tscomplete_cli.tables import arrays, strings

# Patterns match bytes, so a character class cannot hold a non-ASCII character.
_MISSING_SYMBOLS = r"-+|–|—|−|[.?]+|:( ?[a-z]{1,3})?|#+"
MISSING_SYMBOL_PATTERN = rf"^\s*({_MISSING_SYMBOLS})\s*$"
"""The missing-value tokens that some sources use with another meaning, such as a dash for zero."""
MISSING_PATTERN = (
    r"^\s*(n\.?a\.?|n/a|<na>|-?nan|nat|\(?null\)?|\\n|none|unknown|unavailable"
    rf"|{_MISSING_SYMBOLS}|#[^\d\s].*|)\s*$"
)
SPACE_PATTERN = "(?: |\u00a0|\u202f|\\xa0)"
THOUSANDS_SEPARATOR_PATTERN = f"(?:'|’|{SPACE_PATTERN})"
CURRENCY_PATTERN = rf"(?:\$|€|£|¥){SPACE_PATTERN}?"
DIGITS_PATTERN = rf"[.,]?\d(?:[\d.,]|{THOUSANDS_SEPARATOR_PATTERN}\d{{3}})*"
EXPONENT_PATTERN = r"[eE][-+]?\d+"
_UNIT_PATTERN = r"(?:deg |° )?[^-+\s\d.,:;'\"_]\S{0,11}"
_CENSORING_PATTERN = rf"(?:(?i:n\.?d\.?|b?dl|lo[dq]) ?)?(?:[<>]=?|≤|≥){SPACE_PATTERN}*"
"""An inequality sign, optionally after an abbreviation of "not detected" or of the detection limit."""
_NUMBER_PATTERN = (
    rf"^(?P<before>\s*(?:{_CENSORING_PATTERN})?(?:[-+(]|−)?"
    rf"(?P<currency>{CURRENCY_PATTERN}|)[-(]?)(?P<digits>{DIGITS_PATTERN})"
    rf"(?P<exponent>{EXPONENT_PATTERN}|)(?P<after>[-)]|){SPACE_PATTERN}?(?P<unit>{_UNIT_PATTERN}|)\s*$"
)
_FOOTNOTE_PATTERN = r"^([bdep]{1,3}|E|(\*|#|†|‡)+)$"
"""Footnote symbols, and the flags of statistical offices (break, estimate, provisional). They are not units."""

ANY_UNIT, NO_UNIT, _MAX_UNIT_CODE = 0, 1, 255


@dataclass(frozen=True)
class ParsedNumbers:
    """Arrays of shape (column_count, row_count). A NaN outside `missing_mask` is non-numeric text."""

    values: Floats
    missing_mask: Mask
    unit_codes: Ints
    """The same code for the same unit, from NO_UNIT up; ANY_UNIT for zero, a bound with no unit, and no number."""
    censoring: Ints
    """int8: -1 if the true value is below the bound in `values` (`<0.5`), +1 if it is above, otherwise 0."""
    decimal_comma_mask: Mask
    """Shape (column_count,)."""
    symbol_mask: Mask
    """Shape (column_count,): the columns that may have a cell that matches `MISSING_SYMBOL_PATTERN`."""

    @classmethod
    def allocate(cls, decimal_comma_mask: Mask, row_count: int) -> ParsedNumbers:
        shape = (len(decimal_comma_mask), row_count)
        # Zeros take no memory until they are written, and most tables have no units and no censored cells.
        unit_codes, censoring = np.zeros(shape, np.uint8), np.zeros(shape, np.int8)
        symbol_mask = np.zeros_like(decimal_comma_mask)
        return cls(np.empty(shape), np.empty(shape, bool), unit_codes, censoring, decimal_comma_mask, symbol_mask)

    @classmethod
    def from_texts(cls, texts: pa.Array, decimal: str | None) -> ParsedNumbers:
        """Parse one column. The decimal separator is inferred if `decimal` is None."""
        numbers = cls.allocate(detect_decimal_commas(texts, 1, decimal), len(texts))
        NumberParser().parse_block(texts, numbers, slice(None), slice(None))
        return numbers

    def clear_values(self, columns: slice | int, cells: Mask | Ints) -> None:
        self.values[columns][cells] = np.nan
        if self.censoring[columns].any():
            self.censoring[columns][cells] = 0

    def mark_missing(self, columns: slice | int, cells: Mask | Ints) -> None:
        self.clear_values(columns, cells)
        self.missing_mask[columns][cells] = True

    def ignore_cells(self, cell_mask: Mask) -> None:
        """Make these cells neither observed nor missing."""
        self.clear_values(slice(None), cell_mask)
        self.missing_mask[cell_mask], self.unit_codes[cell_mask] = False, ANY_UNIT

    def select_columns(self, mask: Mask) -> ParsedNumbers:
        if mask.all():
            return self
        cells = self._copy_cells(lambda cells: cells[mask])
        return ParsedNumbers(*cells, self.decimal_comma_mask[mask], self.symbol_mask[mask])

    def transpose_rows(self, rows: Ints) -> ParsedNumbers:
        """Return a column for each of `rows`, with the most common decimal separator."""
        comma_mask = np.full(len(rows), self.decimal_comma_mask.mean() > 0.5)
        cells = self._copy_cells(lambda cells: cells.T[rows])
        return ParsedNumbers(*cells, comma_mask, np.full(len(rows), self.symbol_mask.any()))

    def _copy_cells(self, select: Callable[[NDArray[Any]], NDArray[Any]]) -> tuple[Floats, Mask, Ints, Ints]:
        values = select(self.values)
        unit_codes, censoring = (
            select(codes) if codes.any() else np.zeros(values.shape, codes.dtype)
            for codes in (self.unit_codes, self.censoring)
        )
        return values, select(self.missing_mask), unit_codes, censoring


def parse_plain_number(text: str) -> float:
    """Return the value of an exact number with either decimal separator and no unit, or else NaN."""
    numbers = ParsedNumbers.from_texts(arrays.from_strings([text.replace(",", ".")]), ".")
    return np.nan if numbers.unit_codes[0, 0] > NO_UNIT or numbers.censoring[0, 0] else float(numbers.values[0, 0])


class NumberTokens:
    """The parts of each text as a number: a prefix (censoring, sign, currency), the digits, an exponent and a unit."""

    def __init__(self, texts: pa.Array) -> None:
        parts = strings.extract_groups(texts, _NUMBER_PATTERN)
        self.prefix, self.currency, self.digits, self.exponent, suffix, self.unit = parts
        self.text_lengths = strings.get_lengths(texts)
        self.is_negative = strings.match_pattern(strings.join_texts(self.prefix, suffix), r"[-(]|−")
        # Parentheses mean a negative amount, but around a single digit they are a footnote reference.
        is_balanced = strings.match_pattern(self.prefix, r"\(") == strings.match_pattern(suffix, r"\)")
        is_balanced &= ~strings.match_pattern(texts, r"\(\d\)")
        self.matches_decimal_point = is_balanced & strings.match_pattern(self.digits, _build_digits_pattern(".", ","))
        self.matches_decimal_comma = is_balanced & strings.match_pattern(self.digits, _build_digits_pattern(",", "."))

    @property
    def is_number(self) -> Mask:
        return np.asarray(self.matches_decimal_point | self.matches_decimal_comma)


def _build_digits_pattern(decimal: str, thousands: str) -> str:
    group = rf"(?:{THOUSANDS_SEPARATOR_PATTERN}|[{thousands}])"
    grouped = rf"[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}}"
    return rf"^(?:(?:\d+|{grouped})(?:[{decimal}]\d*)?|[{decimal}]\d+)$"


def detect_decimal_commas(texts: pa.Array, column_count: int, decimal: str | None, delimiter: bytes = b",") -> Mask:
    """Return which columns have a decimal comma. `texts` holds their cells in row-major order.

    A column's unambiguous cells decide by majority. If it has none, those of the other columns decide, and then the
    delimiter.
    """
    if decimal:
        return np.full(column_count, decimal == ",")
    patterns, pattern_index = strings.encode_digit_patterns(texts)
    tokens, pattern_index = NumberTokens(patterns), pattern_index.reshape(-1, column_count)

    def count_comma_majority(for_comma: Mask, for_point: Mask) -> Ints:
        return np.asarray((for_comma.astype(np.int8) - for_point)[pattern_index].sum(axis=0))

    votes = count_comma_majority(tokens.matches_decimal_comma, tokens.matches_decimal_point)
    if votes.any():
        return np.where(votes != 0, votes > 0, votes.sum() > 0)
    # Every separator is ambiguous, as in 1,234 or 1.234. In a column that also has a plain 987, it groups thousands.
    separator_votes = count_comma_majority(*(strings.match_pattern(tokens.digits, pattern) for pattern in (",", r"\.")))
    has_three_digits = strings.match_pattern(tokens.digits, r"^[1-9]\d\d$")[pattern_index].any(axis=0)
    groups_thousands = has_three_digits | (separator_votes > 0) & (delimiter == b",")
    default_is_comma = delimiter == b";" and not (separator_votes < 0).any()
    return np.where(separator_votes != 0, (separator_votes > 0) != groups_thousands, default_is_comma)


class NumberParser:
    """Parses a table one block at a time, with the same unit codes in all blocks."""

    def __init__(self) -> None:
        self._unit_codes = defaultdict(count(NO_UNIT + 1).__next__, {"": NO_UNIT})

    def parse_block(self, texts: pa.Array, out: ParsedNumbers, columns: slice, rows: slice) -> None:
        """Parse `texts`, in row-major order, into that block of `out`, according to its `decimal_comma_mask`."""
        comma_mask = out.decimal_comma_mask[columns]
        patterns, pattern_index = strings.encode_digit_patterns(texts)
        tokens, pattern_index = NumberTokens(patterns), pattern_index.astype(np.intp)
        candidates = [
            _parse_values(texts, tokens, pattern_index, separator).reshape(-1, len(comma_mask))
            for separator, column_mask in ((".", ~comma_mask), (",", comma_mask))
            if column_mask.any()
        ]
        values = np.where(comma_mask, candidates[1], candidates[0]) if candidates[1:] else candidates[0]
        pattern_index = pattern_index.reshape(values.shape)
        out.values[columns, rows] = values.T
        out.missing_mask[columns, rows] = strings.match_pattern(patterns, MISSING_PATTERN).take(pattern_index).T
        if (is_symbol := strings.match_pattern(patterns, MISSING_SYMBOL_PATTERN)).any():
            out.symbol_mask[columns][is_symbol[pattern_index].any(axis=0)] = True
        units = self._encode_units(tokens)
        censoring = strings.match_pattern(tokens.prefix, ">|≥").astype(np.int8)
        censoring -= strings.match_pattern(tokens.prefix, "<|≤")
        if censoring.any():
            out.censoring[columns, rows] = np.where(np.isnan(values), 0, censoring[pattern_index]).T
            units[(censoring != 0) & (units == NO_UNIT)] = ANY_UNIT
        if (units > NO_UNIT).any():
            out.unit_codes[columns, rows] = np.where(abs(values) > 0, units[pattern_index], ANY_UNIT).T

    def _encode_units(self, tokens: NumberTokens) -> Ints:
        units = strings.replace_pattern(tokens.unit, _FOOTNOTE_PATTERN, "")
        names, index = arrays.encode_dictionary(strings.join_texts(tokens.currency, units))
        codes = [min(self._unit_codes[name], _MAX_UNIT_CODE) for name in strings.to_list(names)]
        return np.array(codes, np.uint8)[index]


def _parse_values(texts: pa.Array, tokens: NumberTokens, pattern_index: Ints, decimal: str) -> Floats:
    """Cast the valid numbers with Arrow, after removing the characters that it does not accept."""
    is_valid = tokens.matches_decimal_comma if decimal == "," else tokens.matches_decimal_point
    start = strings.get_lengths(tokens.prefix)
    stop = start + strings.get_lengths(tokens.digits) + strings.get_lengths(tokens.exponent)
    data, offsets = arrays.get_binary_buffers(texts)
    signs = None
    if (is_valid & ((stop < tokens.text_lengths) | ~strings.match_pattern(tokens.prefix, "^-?$"))).any():
        starts, stops = offsets[:-1] + start[pattern_index], offsets[:-1] + stop[pattern_index]
        data, offsets = arrays.get_binary_buffers(strings.extract_substrings(data, starts, stops))
        signs = np.where(tokens.is_negative, -1.0, 1.0)
    if (is_valid & strings.match_pattern(tokens.digits, rf"[^\d{decimal}]")).any():
        keep_mask = np.isin(np.arange(256), list(f"0123456789eE+-{decimal}".encode()))[data]
        data, offsets = data[keep_mask], np.r_[0, np.cumsum(keep_mask)][offsets]
    if decimal == ",":
        data = data + (data == ord(",")) * np.uint8(ord(".") - ord(","))
    numbers = arrays.cast_array(arrays.build_binary_array(data, offsets, is_valid.take(pattern_index)), pa.float64())
    values: Floats = arrays.to_numpy(numbers, np.nan)
    return values if signs is None else values * signs[pattern_index]

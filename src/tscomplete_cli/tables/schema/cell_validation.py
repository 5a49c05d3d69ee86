"""Checks each cell against the rest of its series: non-numeric text, infinities, mixed units and sentinel values."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from tscomplete_cli.errors import InputError, escape_unprintable
from tscomplete_cli.panel import Ints, Mask
from tscomplete_cli.parallel import iter_blocks, map_blocks
from tscomplete_cli.quality.sentinels import find_unambiguous_sentinels
from tscomplete_cli.tables import arrays, strings
from tscomplete_cli.tables.formats.number_parsing import ANY_UNIT, NO_UNIT, NumberTokens
from tscomplete_cli.tables.options import quote_argument
from tscomplete_cli.tables.parsed_table import ParsedTable
from tscomplete_cli.tables.sources.raw_table import BadRowHandler, format_for_message

_MAX_WARNINGS = 20
_MAX_LISTED_TOKENS = 30
_MAX_TOKEN_LENGTH = 60
_INFINITY_PATTERN = r"^[-+]?(inf(inity)?|[\d.,]+e\+?\d{3,}|\d{309,})$"


class _InvalidCell(NamedTuple):
    row: int
    field: int
    text: str
    cause: str | None
    """Either "infinite" or "not a number". None for a number with the other decimal separator."""


class CellValidator:
    """Raises InputError for an invalid cell. If `lenient`, it warns and sets the cell to NaN in `table.numbers`."""

    def __init__(self, table: ParsedTable, *, lenient: bool) -> None:
        self._table, self._numbers, self._lenient = table, table.numbers, lenient
        self._blocks = list(iter_blocks(*table.numbers.values.shape))
        # A repeated code is no sentinel to reject if a quality column marks it as invalid.
        self._exempt_mask = table.keep_mask if table.invalid_mask is None else table.keep_mask | table.invalid_mask

    def validate_cells(self, bad_rows: BadRowHandler) -> Mask:
        """Return the rows that `bad_rows` skips. Sentinel values stay in `table.numbers` if they are not rejected."""
        bad_row_mask = self._check_non_numeric(bad_rows)
        self._check_units()
        if not (self._lenient or bad_rows.should_skip or self._table.schema.accepts_sentinels):
            self._check_sentinels()
        return bad_row_mask

    def _check_non_numeric(self, bad_rows: BadRowHandler) -> Mask:
        bad_row_mask, cells = np.zeros(self._table.raw_table.row_count, bool), list[_InvalidCell]()
        for fields, invalid_mask in zip(self._blocks, map_blocks(self._find_non_numeric, self._blocks), strict=True):
            if invalid_mask.any():
                cells += self._iter_first_occurrences(fields, invalid_mask)
                if self._lenient:
                    self._numbers.mark_missing(fields, invalid_mask)
                else:
                    bad_row_mask |= invalid_mask.any(axis=0)
        cells.sort()
        if bad_rows.should_skip and not self._lenient:
            bad_rows.reject_rows(int(bad_row_mask.sum()), lambda: self._describe_non_numeric(cells))
            self._numbers.values[:, np.flatnonzero(bad_row_mask)] = np.nan
        else:
            for index in range(min(len(cells), _MAX_WARNINGS)):
                self._reject_or_warn(self._describe_non_numeric([cells[index]] if self._lenient else cells))
        return bad_row_mask

    def _reject_or_warn(self, message: str) -> None:
        if not self._lenient:
            raise InputError(message)
        if len(self._table.raw_table.warnings) < _MAX_WARNINGS:
            self._table.raw_table.warnings.append(message)

    def _describe_cell(self, field: int, row: int) -> str:
        raw_table, column = self._table.raw_table, self._table.catalog.columns[field]
        text = format_for_message(raw_table.get_column_texts(column, np.array([row])))
        return f"{raw_table.describe_position(column, row)}: {text} in '{raw_table.column_names[column]}'"

    def _get_series_name(self, field: int, row: int) -> str:
        catalog = self._table.catalog
        return catalog.names[int(catalog.group_keys.group_index[row]) * len(catalog.columns) + field]

    def _find_non_numeric(self, fields: slice) -> Mask:
        """Return the non-numeric cells of numeric series. A series with no number, such as on and off, is valid."""
        values, keys = self._numbers.values[fields], self._table.catalog.group_keys
        invalid_mask: Mask = ~(np.isfinite(values) | self._numbers.missing_mask[fields] | self._table.keep_mask[fields])
        for field in np.flatnonzero(invalid_mask.any(axis=1)):
            has_number = np.bincount(keys.group_index, ~np.isnan(values[field]), keys.group_count) > 0
            invalid_mask[field] &= has_number[keys.group_index]
        return invalid_mask

    def _iter_first_occurrences(self, fields: slice, invalid_mask: Mask) -> Iterator[_InvalidCell]:
        """Yield the first occurrence of each text in each column, for as many texts as a message can list."""
        field_indices, rows = np.nonzero(invalid_mask)
        order = np.argsort(rows, kind="stable")
        field_indices, rows = field_indices[order], rows[order]
        texts, text_index = arrays.encode_dictionary(
            arrays.take_elements(self._table.get_texts(fields, invalid_mask), order)
        )
        texts = texts[: _MAX_LISTED_TOKENS + 1]
        is_infinite, is_number = strings.match_pattern(texts, _INFINITY_PATTERN), NumberTokens(texts).is_number
        for index, text in enumerate(map(escape_unprintable, strings.to_list(texts))):
            cause = "infinite" if is_infinite[index] else None if is_number[index] else "not a number"
            cells = np.flatnonzero(text_index == index)
            for cell in cells[np.unique(field_indices[cells], return_index=True)[1]]:
                yield _InvalidCell(int(rows[cell]), fields.start + int(field_indices[cell]), text, cause)

    def _describe_non_numeric(self, cells: list[_InvalidCell]) -> str:
        """Describe the first of `cells`, and give the options that resolve all of their texts."""
        first = cells[0]
        location = self._describe_cell(first.field, first.row)
        if first.cause is None:
            return f"{location} has another decimal separator than its column; {self._advise_on_separator(first)}"
        tokens: dict[str, str] = {}
        for cell in (cell for cell in cells if cell.cause):
            # A text with an equals sign would be read as COLUMN=TEXT.
            prefix = f"{self._table.catalog.column_names[cell.field]}=" * ("=" in cell.text)
            tokens.setdefault((prefix + cell.text).casefold(), prefix + cell.text)
        if len(tokens) > _MAX_LISTED_TOKENS or max(len(cell.text) for cell in cells) > _MAX_TOKEN_LENGTH:
            names = dict.fromkeys(self._get_series_name(cell.field, cell.row) for cell in cells)
            return (
                f"{location} is {first.cause}, and the invalid texts are too many or too long to list; give "
                f"{_format_options('--exclude', islice(names, _MAX_LISTED_TOKENS))}, "
                "or pass such rows through with --bad-rows skip"
            )
        na_options, keep_options = (_format_options(flag, tokens.values()) for flag in ("--na", "--keep-value"))
        if len(tokens) == 1:
            return (
                f"{location} is {first.cause}; give {na_options} if it is a gap, or {keep_options} to leave it as it is"
            )
        return (
            f"{location} is {first.cause}, one of {len(tokens)} such texts; "
            f"give {na_options} if they are gaps, or {keep_options} to leave them as they are"
        )

    def _advise_on_separator(self, cell: _InvalidCell) -> str:
        """Advise --decimal only if the other separator parses `cell`, and every cell that is a number now."""
        has_comma = self._numbers.decimal_comma_mask[cell.field]
        comma_columns = () if has_comma else self._table.schema.value_columns
        is_lost = np.isnan(self._table.raw_table.parse_numbers(self._table.catalog.columns, comma_columns).values)
        if (is_lost & ~np.isnan(self._numbers.values)).any():
            return "fix it, or pass such rows through with --bad-rows skip"
        return f"fix it, or give --decimal {quote_argument('.' if has_comma else ',')}"

    def _check_units(self) -> None:
        """Reject a unit other than the most common one of its series, such as 1.2 kW after 950 W."""
        groups = self._table.catalog.group_keys.group_index
        for field in np.flatnonzero(self._numbers.unit_codes.any(axis=1)).tolist():
            units = self._numbers.unit_codes[field]
            rows = np.flatnonzero((units != ANY_UNIT) & ~np.isnan(self._numbers.values[field]))
            counts = np.bincount(groups[rows] * 256 + units[rows], minlength=256 * (groups.max() + 1))
            mismatched_rows = rows[units[rows] != counts.reshape(-1, 256).argmax(axis=1)[groups[rows]]]
            if len(invalid_rows := mismatched_rows[~self._table.keep_mask[field, mismatched_rows]]):
                self._reject_or_warn(self._describe_other_units(field, invalid_rows))
            self._numbers.clear_values(field, mismatched_rows)

    def _describe_other_units(self, field: int, rows: Ints) -> str:
        raw_table, catalog = self._table.raw_table, self._table.catalog
        groups: Ints = catalog.group_keys.group_index[rows]
        is_first_group: Mask = groups == groups[0]
        rows = rows[is_first_group]
        texts = strings.trim_whitespace(raw_table.get_column_texts(catalog.columns[field], rows))
        name, na_hint = self._get_series_name(field, rows[0]), ""
        tokens = [f"{name}={escape_unprintable(text)}" for text in dict.fromkeys(strings.to_list(texts))]
        # A token with no unit would match the same number with the series' unit too.
        if len(tokens) <= _MAX_LISTED_TOKENS and NO_UNIT not in self._numbers.unit_codes[field, rows]:
            na_hint = f"give {_format_options('--na', tokens)} if it is a gap, "
        return (
            f"{self._describe_cell(field, rows[0])} has another unit than the rest of its series; "
            f"convert it, {na_hint}or give --exclude {quote_argument(name)}"
        )

    def _check_sentinels(self) -> None:
        sentinels = list(chain.from_iterable(map_blocks(self._find_block_sentinels, self._blocks)))
        if not sentinels:
            return
        arguments: list[str] = []
        for value in islice(dict.fromkeys(value for _, _, value in sentinels), _MAX_LISTED_TOKENS):
            text = repr(value).removesuffix(".0")
            if self._is_ordinary_value(value):
                names = [self._get_series_name(field, rows[0]) for field, rows, other in sentinels if other == value]
                arguments += [quote_argument(f"{name}={text}") for name in names[:_MAX_LISTED_TOKENS]]
            else:
                arguments.append(text)
        na_options, keep_options = (f"{flag} {f' {flag} '.join(arguments)}" for flag in ("--na", "--keep-value"))
        field, rows, _ = sentinels[0]
        raise InputError(
            f"{self._describe_cell(field, rows[0])} repeats far outside the other observations; "
            f"give {na_options} if it is a gap, or {keep_options} if it is an observation"
        )

    def _is_ordinary_value(self, value: float) -> bool:
        """Whether some series has `value` among other numbers, and it would be no sentinel there even if repeated."""
        groups = self._table.catalog.group_keys.group_index
        for values in self._numbers.values:
            for group in np.unique(groups[values == value]):
                series = values[self._table.catalog.get_group_rows(group)]
                if np.nanmin(series) < np.nanmax(series) and value not in find_unambiguous_sentinels(
                    np.r_[series, value]
                ):
                    return True
        return False

    def find_sentinel_cells(self) -> Mask:
        """Return the sentinel values that validation has passed, with shape (field_count, row_count)."""
        mask = np.zeros(self._numbers.values.shape, bool)
        for field, rows, _ in chain.from_iterable(map_blocks(self._find_block_sentinels, self._blocks)):
            mask[field, rows] = True
        return mask

    def _find_block_sentinels(self, fields: slice) -> list[tuple[int, Ints, float]]:
        """Return the field, rows and value of each sentinel. Only a repeated minimum or maximum can be one."""
        values, sentinels = self._numbers.values[fields], []
        for field, rows in self._table.catalog.find_repeated_extremes(values):
            is_censored = self._numbers.censoring[fields][field, rows] != 0
            series = np.where(self._exempt_mask[fields][field, rows] | is_censored, np.nan, values[field, rows])
            sentinels += [
                (fields.start + field, rows[series == value], value) for value in find_unambiguous_sentinels(series)
            ]
        return sentinels


def _format_options(flag: str, values: Iterable[str]) -> str:
    return " ".join(f"{flag} {quote_argument(value)}" for value in values)

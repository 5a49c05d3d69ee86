"""Parses a batch of rows with a known `TableSchema`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress

import numpy as np
import pyarrow as pa

from tscomplete_cli.errors import escape_unprintable
from tscomplete_cli.panel import Mask
from tscomplete_cli.parallel import iter_blocks
from tscomplete_cli.tables import arrays, strings
from tscomplete_cli.tables.formats.number_parsing import (
    MISSING_SYMBOL_PATTERN,
    NO_UNIT,
    ParsedNumbers,
    parse_plain_number,
)
from tscomplete_cli.tables.schema.group_keys import GroupKeys
from tscomplete_cli.tables.schema.quality_columns import find_matching_rows
from tscomplete_cli.tables.schema.series_catalog import SeriesCatalog
from tscomplete_cli.tables.schema.table_schema import DEFAULT_SENTINEL, CellToken, TableSchema
from tscomplete_cli.tables.schema.time_columns import join_time_cells
from tscomplete_cli.tables.schema.transposed_table import TransposedTable
from tscomplete_cli.tables.sources.raw_table import RawTable
from tscomplete_cli.tables.time_index.timestamps import TimeColumn, build_row_number_column, parse_times


@dataclass(frozen=True)
class ParsedColumns:
    """Rows that are not yet validated or aligned to a grid. A field is one of `catalog.columns`."""

    raw_table: RawTable
    """The batch, or its transpose if the series are in rows."""
    time_column: TimeColumn
    """The times as they are written, with NaN for an invalid one. Alignment applies `schema.time_zone`."""
    catalog: SeriesCatalog
    numbers: ParsedNumbers


@dataclass(frozen=True)
class ParsedTable(ParsedColumns):
    """The columns after the tokens and the excluded series of `schema` are applied."""

    keep_mask: Mask
    """The cells that are exempt from validation, with shape (field_count, row_count)."""
    schema: TableSchema
    symbol_counts: Counter[str] = field(default_factory=Counter)
    """The number of missing cells that hold each symbol, such as a dash, or `DEFAULT_SENTINEL`."""

    @cached_property
    def invalid_mask(self) -> Mask | None:
        """The cells that `schema.invalid_rules` mark, with shape (field_count, row_count)."""
        if not self.schema.invalid_rules:
            return None
        mask = np.zeros(self.numbers.values.shape, bool)
        for name, column_name, value in self.schema.invalid_rules:
            series_mask = _mark_series(self.catalog, name)[:, self.catalog.group_keys.group_index]
            mask |= series_mask & find_matching_rows(self.raw_table, column_name, value)
        return mask

    def get_texts(self, fields: slice, cell_mask: Mask) -> pa.Array:
        """Return the trimmed text of the cells that `cell_mask` selects in a block of fields."""
        field_indices, rows = np.nonzero(cell_mask)
        return strings.trim_whitespace(self.raw_table.get_texts(self.catalog.columns[fields][field_indices], rows))


def read_batch(batch: RawTable, schema: TableSchema) -> ParsedTable:
    """Parse each row independently of the others.

    The exceptions are row numbers and times of day without a date, which count from the start of the batch.
    """
    columns: ParsedColumns = batch.parse_cache.pop(schema, None) or _parse_columns(batch, schema)
    numbers = columns.numbers
    table = ParsedTable(**vars(columns), keep_mask=np.zeros(numbers.values.shape, bool), schema=schema)
    for name in schema.excluded_series:
        cell_mask = _mark_series(table.catalog, name)[:, table.catalog.group_keys.group_index]
        numbers.ignore_cells(cell_mask)
        table.keep_mask[cell_mask] = True
    for _, fields, cell_mask in _match_tokens(table, schema.kept_tokens):
        table.keep_mask[fields] |= cell_mask
        numbers.missing_mask[fields] &= ~cell_mask
        numbers.values[fields][cell_mask & np.isinf(numbers.values[fields])] = np.nan
    _count_symbols(table)
    for text, fields, cell_mask in _match_tokens(table, schema.missing_tokens):
        cell_mask &= ~table.keep_mask[fields]
        numbers.mark_missing(fields, cell_mask)
        if text == DEFAULT_SENTINEL and cell_mask.any():
            table.symbol_counts[text] += int(cell_mask.sum())
    return table


def _count_symbols(table: ParsedTable) -> None:
    for fields in iter_blocks(*table.numbers.values.shape):
        if (has_symbol := table.numbers.symbol_mask[fields]).any():
            cell_mask = table.numbers.missing_mask[fields] & has_symbol[:, None]
            texts, text_index = arrays.encode_dictionary(table.get_texts(fields, cell_mask))
            is_symbol = strings.match_pattern(texts, MISSING_SYMBOL_PATTERN)
            counts = zip(strings.to_list(texts), np.bincount(text_index).tolist(), strict=True)
            table.symbol_counts.update(dict(compress(counts, is_symbol)))


def _parse_columns(batch: RawTable, schema: TableSchema) -> ParsedColumns:
    value_columns = np.array(batch.find_columns(schema.value_columns))
    id_columns, roles = batch.find_columns(schema.id_columns), dict(schema.other_column_roles)
    if schema.shape == "series in rows":
        table = TransposedTable.from_source(batch, value_columns, arrays.from_strings(schema.header_times), id_columns)
        time_column = replace(parse_times(table.timestamps, schema.time_format), columns=(batch.row_count,))
        excluded_rows = [row for row, name in enumerate(table.column_names) if roles.get(name) == "excluded"]
        return parse_row_series(table, time_column, excluded_rows, schema.decimal_comma_columns)
    keys = GroupKeys.from_columns(batch, id_columns)
    if time_columns := batch.find_columns(schema.time_columns):
        cells = join_time_cells(batch, time_columns, strips_midnight=schema.time_format.strips_midnight)
        time_column = replace(parse_times(cells, schema.time_format), columns=tuple(time_columns))
    else:
        time_column = build_row_number_column(keys.rank_within_groups())
    column_roles = {column: roles[name] for column, name in enumerate(batch.column_names) if name in roles}
    catalog = SeriesCatalog.from_columns(batch, value_columns, keys, column_roles)
    return ParsedColumns(batch, time_column, catalog, batch.parse_numbers(value_columns, schema.decimal_comma_columns))


def parse_row_series(
    table: TransposedTable, time_column: TimeColumn, excluded_rows: list[int], comma_columns: tuple[str, ...]
) -> ParsedColumns:
    """Every row of the source is a series, unless it is excluded or has neither a name nor a value."""
    roles = dict.fromkeys(excluded_rows, "excluded")
    rows = np.array([row for row in range(table.source_table.row_count) if row not in roles], int)
    numbers = table.parse_numbers(rows, comma_columns)
    is_blank = numbers.missing_mask.all(axis=1) & np.array([not table.has_column_name(row) for row in rows], bool)
    if not is_blank.all():
        roles |= dict.fromkeys(rows[is_blank].tolist(), "blank")
        rows, numbers = rows[~is_blank], numbers.select_columns(~is_blank)
    catalog = SeriesCatalog.from_columns(table, rows, GroupKeys.from_columns(table, []), roles)
    return ParsedColumns(table, time_column, catalog, numbers)


def _mark_series(catalog: SeriesCatalog, name: str | None) -> Mask:
    """Return the series that `name` selects, with shape (field_count, group_count). A batch may have none of them."""
    mask = np.full((catalog.group_keys.group_count, len(catalog.columns)), name is None)
    if name is not None and name in catalog.indices_by_name:
        mask.ravel()[catalog.indices_by_name[name]] = True
    return mask.T


def _match_tokens(table: ParsedTable, tokens: tuple[CellToken, ...]) -> Iterator[tuple[str, slice, Mask]]:
    """Yield the text of a token, each block of fields in which it matches, and the matching cells."""
    values = table.numbers.values
    for name, text in tokens:
        series_mask, number = _mark_series(table.catalog, name), parse_plain_number(text)
        for fields in iter_blocks(*values.shape):
            cell_mask = values[fields] == number if np.isfinite(number) else _match_text(table, fields, text)
            if cell_mask.any():
                if np.isfinite(number):
                    cell_mask &= table.numbers.censoring[fields] == 0
                yield text, fields, cell_mask & series_mask[fields][:, table.catalog.group_keys.group_index]


def _match_text(table: ParsedTable, fields: slice, text: str) -> Mask:
    cell_mask: Mask = ~np.isfinite(table.numbers.values[fields]) | (table.numbers.unit_codes[fields] > NO_UNIT)
    cell_mask |= table.numbers.censoring[fields] != 0
    distinct_texts, text_index = arrays.encode_dictionary(table.get_texts(fields, cell_mask))
    # Messages show escaped texts, which must work as tokens.
    token = escape_unprintable(text.strip()).casefold()
    is_match = [escape_unprintable(cell).casefold() == token for cell in strings.to_list(distinct_texts)]
    cell_mask[cell_mask] = np.array(is_match, bool)[text_index]
    return cell_mask

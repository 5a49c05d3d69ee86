"""Converts a text table to Arrow types for Parquet: timestamps, numbers, and strings for the rest."""

import numpy as np
import pyarrow as pa

from tscomplete_cli.errors import InputError
from tscomplete_cli.panel import Floats, Ints
from tscomplete_cli.tables import arrays, strings
from tscomplete_cli.tables.formats.datetime_parsing import get_common_nanoseconds
from tscomplete_cli.tables.formats.digits import count_max_decimals
from tscomplete_cli.tables.formats.number_parsing import ParsedNumbers
from tscomplete_cli.tables.sources.raw_table import CellType
from tscomplete_cli.tables.table import Table
from tscomplete_cli.tables.time_index.timestamps import TimeColumn
from tscomplete_cli.tables.writers.table_changes import TableChanges

# Only numbers whose text survives the conversion, which 007 does not.
_ARROW_TYPE_BY_PATTERN = {
    r"^(0|-?[1-9]\d{0,17}|-?[1-8]\d{18})$": pa.int64(),
    r"^-?(0|[1-9]\d{0,14})(\.\d+)?$": pa.float64(),
}
_MAX_FLOAT_LENGTH = 18
"""17 significant digits and the decimal point. Epoch seconds with nanoseconds are longer."""


def convert_csv_to_arrow(changes: TableChanges) -> pa.Table:
    """Return the input cells, to which `changes` must then be applied."""
    table = changes.table
    source, value_columns = table.source_table, table.source_value_columns
    numbers = source.parse_numbers(value_columns, table.schema.decimal_comma_columns)
    values = numbers.values
    # A missing-value token such as -9999 becomes null unless it is filled.
    if not table.raw_table.is_transposed:
        values[table.missing_mask] = np.nan
    else:
        series_rows = table.catalog.columns
        values[:, series_rows] = np.where(table.missing_mask.T, np.nan, values[:, series_rows])
    _check_censored_cells_replaced(numbers, changes)
    columns = dict(zip(value_columns.tolist(), map(arrays.to_nullable_arrow, values), strict=True))
    if (column := find_timestamp_column(table)) is not None:
        times = table.time_column
        timestamps = build_timestamp_array(times, times.timestamps, times.utc_offsets, times.nanoseconds)
        columns[column] = arrays.take_elements(timestamps, times.timestamp_index)
    for column in set(range(len(source.column_names))) - set(columns):
        is_epoch = table.time_column.format.name.startswith("epoch") and column in table.time_column.columns
        texts, cell_type = source.get_column(column), source.column_types[column]
        columns[column] = _convert_other_column(texts, cell_type, is_epoch=is_epoch)
    return pa.Table.from_arrays([columns[column] for column in sorted(columns)], source.column_names)


def _check_censored_cells_replaced(numbers: ParsedNumbers, changes: TableChanges) -> None:
    """Raise InputError if a cell such as `<0.5` would be written as its bound."""
    source, value_columns = changes.table.source_table, changes.table.source_value_columns
    for index in np.flatnonzero(numbers.censoring.any(axis=1)).tolist():
        changed_mask = changes.get_block(slice(index, index + 1), slice(None)).changed_mask[0]
        censored_mask = (numbers.censoring[index] != 0) & ~np.isnan(numbers.values[index])
        if (rows := np.flatnonzero(censored_mask & ~changed_mask)[:1]).size:
            column = value_columns[index : index + 1]
            (text,), (name,) = strings.to_list(source.get_texts(column, rows)), source.get_column_names(column)
            raise InputError(
                f"{source.describe_row(int(rows[0]))}: Parquet cannot hold '{text.strip()}' in column '{name}' as a "
                "number; pass --replace censored, or write CSV with -o NAME.csv"
            )


def find_timestamp_column(table: Table) -> int | None:
    """Return the text column that becomes a timestamp column: the time column, if it is a single one with dates.

    A column of ranges stays text, since a timestamp would lose their ends.
    """
    raw_table, columns = table.raw_table, table.time_column.columns
    time_format = table.time_column.format
    has_dates = len(columns) == 1 and time_format.name != "time of day" and not time_format.range_pattern
    if has_dates and raw_table.dialect and raw_table.column_types[columns[0]] == CellType.TIME:
        return columns[0]
    return None


def build_timestamp_array(
    time_column: TimeColumn, instants: Floats, offsets: Floats, nanoseconds: Ints | None = None
) -> pa.Array:
    """Return times in the Arrow type of `time_column`. `nanoseconds` defaults to what its times have in common."""
    zone = time_column.time_zone or ("UTC" if time_column.is_zone_aware else None)
    times = instants if zone else instants + offsets
    timestamps = arrays.to_timestamps(times, zone)
    if time_column.nanoseconds is None:
        return timestamps
    valid_mask = np.isfinite(times)
    if abs(times[valid_mask]).max(initial=0) >= 2**63 / 1000:
        raise InputError("Parquet holds nanoseconds only from 1677 to 2262; write CSV instead")
    remainders = get_common_nanoseconds(time_column.nanoseconds) if nanoseconds is None else nanoseconds
    ticks = arrays.to_numpy(timestamps.view(pa.int64())) * 1000 + remainders
    return arrays.to_arrow(ticks, valid_mask).view(pa.timestamp("ns", zone))


def _convert_other_column(texts: pa.Array, cell_type: int, *, is_epoch: bool) -> pa.Array:
    distinct, index = arrays.encode_dictionary(texts)
    lengths, decimal_count = strings.get_lengths(distinct), count_max_decimals(distinct) if is_epoch else 0
    is_empty, nulls = lengths == 0, pa.nulls(len(distinct), pa.string())
    distinct = arrays.select_where(is_empty, nulls, strings.to_utf8(distinct))
    for pattern, numeric_type in _ARROW_TYPE_BY_PATTERN.items():
        if cell_type == CellType.NUMBER and (strings.match_pattern(distinct, pattern) | is_empty).all():
            needs_decimal = 0 < decimal_count <= 9 and lengths.max() > _MAX_FLOAT_LENGTH
            data_type = pa.decimal128(38, decimal_count) if needs_decimal else numeric_type
            return arrays.take_elements(arrays.cast_array(distinct, data_type), index)
    return arrays.take_elements(distinct, index)

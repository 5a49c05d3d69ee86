"""Builds the filled table as an Arrow table. A typed input keeps its schema."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from tscomplete_cli.panel import Floats, Ints
from tscomplete_cli.parallel import iter_blocks, run_blocks
from tscomplete_cli.tables import arrays, decimals, strings
from tscomplete_cli.tables.writers.csv_to_arrow import (
    build_timestamp_array,
    convert_csv_to_arrow,
    find_timestamp_column,
)
from tscomplete_cli.tables.writers.pandas_metadata import update_pandas_metadata
from tscomplete_cli.tables.writers.row_insertion import InsertedRows
from tscomplete_cli.tables.writers.table_changes import ChangeBlock, TableChanges


class ArrowWriter:
    def __init__(self, changes: TableChanges) -> None:
        self._changes, self._table, self._source_table = changes, changes.table, changes.table.source_table
        self._value_columns = self._table.source_value_columns.tolist()
        table = self._source_table.get_typed_table() or convert_csv_to_arrow(changes)
        self._schema, self._columns = table.schema, table.columns
        self._fields, self._flag_columns = list(table.schema), dict(changes.existing_flag_columns)
        for index, name in changes.new_flag_columns.items():
            self._flag_columns[index] = len(self._fields)
            self._fields.append(pa.field(name, pa.int8()))
            self._columns.append(pa.chunked_array([arrays.to_arrow(np.zeros(table.num_rows, np.int8))]))

    def build_table(self) -> pa.Table:
        inserted = self._changes.inserted_rows
        inserted_cells = self._build_inserted_cells(inserted) if inserted else {}
        # Each input column is then freed as soon as its filled copy exists.
        self._source_table.release_memory()
        run_blocks(self._fill_columns, iter_blocks(len(self._value_columns), self._source_table.row_count))
        self._arrange_rows(inserted_cells)
        fields = [
            field.with_nullable(True) if column.null_count and not field.nullable else field
            for field, column in zip(self._fields, self._columns, strict=True)
        ]
        table = pa.Table.from_arrays(self._columns, schema=pa.schema(fields, self._schema.metadata))
        flagged = {self._flag_columns[index]: self._value_columns[index] for index in self._changes.new_flag_columns}
        return update_pandas_metadata(table, self._source_table.row_count, flagged)

    def _fill_columns(self, value_indices: slice) -> None:
        chunks_by_column: dict[int, list[pa.Array]] = {}
        for rows in iter_blocks(self._source_table.row_count, 1):
            block = self._changes.get_block(value_indices, rows)
            for index, arrays_of_column in enumerate(zip(*block, strict=True), value_indices.start):
                for column, cells in self._iter_updated_cells(index, ChangeBlock(*arrays_of_column), rows):
                    chunks_by_column.setdefault(column, []).extend(getattr(cells, "chunks", [cells]))
        for column, chunks in chunks_by_column.items():
            self._columns[column] = pa.chunked_array(chunks)

    def _iter_updated_cells(self, index: int, block: ChangeBlock, rows: slice) -> Iterator[tuple[int, pa.Array]]:
        """Yield the column index and the new cells of `rows`, for one value column and for its flag column."""
        input_cells = self._columns[self._value_columns[index]][rows]
        values = block.values
        if pa.types.is_decimal(input_cells.type):  # Conversion is slow, so it skips the unchanged cells.
            values = np.where(block.changed_mask, values, np.nan)
        fills = self._convert_values(values, block.series_index, input_cells.type)
        yield self._value_columns[index], arrays.select_where(block.changed_mask, fills, input_cells)
        if index in self._flag_columns:
            input_cells = self._columns[self._flag_columns[index]][rows]
            flags = _cast_cells(arrays.to_arrow(block.filled_mask.astype(np.int8)), input_cells.type)
            yield self._flag_columns[index], arrays.select_where(block.stale_flag_mask, flags, input_cells)

    def _convert_values(self, values: Floats, series: Ints, data_type: pa.DataType) -> pa.Array:
        """Convert values that `data_type` represents exactly. NaN becomes null."""
        if strings.is_text_type(data_type):
            return _cast_cells(self._changes.number_format.format_values(values, series), data_type)
        if pa.types.is_decimal(data_type):
            return decimals.from_floats(values, data_type)
        return _cast_cells(arrays.to_nullable_arrow(values), data_type, safe=False)

    def _build_inserted_cells(self, inserted: InsertedRows) -> dict[int, pa.Array]:
        cells = inserted.format_time_columns()
        if (column := find_timestamp_column(self._table)) is not None:
            alignment = self._table.alignment
            timestamps = build_timestamp_array(self._table.time_column, alignment.timestamps, alignment.utc_offsets)
            cells[column] = arrays.take_elements(timestamps, inserted.timeline_steps)
        for index, column in enumerate(self._value_columns):
            series = inserted.get_series_indices(slice(index, index + 1))[0]
            values = self._changes.values[series, inserted.step_index]
            cells[column] = self._convert_values(values, series, self._fields[column].type)
            if index in self._flag_columns:
                cells[self._flag_columns[index]] = arrays.to_arrow((~np.isnan(values)).astype(np.int8))
        for column in set(range(len(self._source_table.column_names))) - set(cells):
            if (rows := inserted.find_template_rows(column)) is not None:
                templates = arrays.combine_chunks(arrays.take_elements(self._columns[column], rows))
                cells[column] = arrays.take_elements(templates, inserted.group_index)
        return cells

    def _arrange_rows(self, inserted_cells: dict[int, pa.Array]) -> None:
        """Insert the added rows and drop the removed rows, one column at a time."""
        inserted, removed_rows = self._changes.inserted_rows, self._table.superseded_rows
        if not inserted and not removed_rows.size:
            return
        # The index of each output row among the rows of the file, followed by the added rows.
        row_count, positions = self._source_table.row_count, inserted.insertion_index if inserted else np.arange(0)
        order = np.insert(np.arange(row_count), positions, row_count + np.arange(len(positions)))
        order, needs_copy = order[~np.isin(order, removed_rows)], removed_rows.size or (positions < row_count).any()
        for index, column in enumerate(self._columns):
            chunks = column.chunks
            if index in inserted_cells:
                chunks.append(_cast_cells(inserted_cells.pop(index), column.type))
            elif inserted:
                chunks.append(pa.nulls(len(inserted.step_index), column.type))
            extended = pa.chunked_array(chunks)
            self._columns[index] = pa.chunked_array([arrays.take_elements(extended, order)]) if needs_copy else extended


def _cast_cells(cells: pa.Array, data_type: pa.DataType, *, safe: bool = True) -> pa.Array:
    if cells.type == data_type:
        return cells
    if isinstance(data_type, pa.BaseExtensionType):
        return data_type.wrap_array(_cast_cells(arrays.to_storage_type(cells), data_type.storage_type))
    if pa.types.is_time(data_type):
        datetimes = strings.to_utf8(strings.join_texts("1970-01-01 ", cells))
        return arrays.cast_array(arrays.cast_array(datetimes, pa.timestamp("ns")), data_type, safe=False)
    if pa.types.is_fixed_size_binary(data_type):
        return arrays.cast_array(cells, data_type)
    if strings.is_text_type(cells.type) or strings.is_text_type(data_type):
        cells = strings.to_utf8(cells)
    if pa.types.is_dictionary(data_type):
        cells = arrays.cast_array(cells, data_type.value_type)
    return arrays.cast_array(cells, data_type, safe=safe)

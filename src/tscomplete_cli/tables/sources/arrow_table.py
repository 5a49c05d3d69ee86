"""A Parquet file or an Arrow table as a `RawTable`."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property
from itertools import compress

import numpy as np
import pyarrow as pa
lazy import pyarrow.parquet as pq

from tscomplete_cli.errors import InputError
from tscomplete_cli.memory_limits import check_memory
from tscomplete_cli.panel import Floats, Ints
from tscomplete_cli.parallel import iter_blocks, map_blocks, run_blocks, sample_indices
from tscomplete_cli.tables import arrays, decimals, strings
from tscomplete_cli.tables.formats.number_parsing import NumberParser, ParsedNumbers, detect_decimal_commas
from tscomplete_cli.tables.limits import check_cell_count, check_column_count
from tscomplete_cli.tables.sources.parquet_source import ParquetSource
from tscomplete_cli.tables.sources.raw_table import CellType, RawTable, classify_cells, infer_column_types
from tscomplete_cli.tables.time_index.pandas_periods import encode_periods, is_period, restore_period_type
from tscomplete_cli.tables.time_index.timestamp_text import format_as_text

_SAMPLE_ROWS = 200


@dataclass
class ArrowTable(RawTable):
    """The data of a file is freed while the model runs, and loaded again for writing."""

    load_table: Callable[[], pa.Table]
    schema: pa.Schema

    @classmethod
    def from_loader(cls, load_table: Callable[[], pa.Table], parquet: ParquetSource | None = None) -> ArrowTable:
        table = load_table()
        if not table.num_rows:
            raise InputError("the table has no rows")
        columns = map(restore_period_type, table.columns, table.schema, strict=True)
        cell_types = np.array([_infer_cell_type(column) for column in columns], np.int8)
        raw_table = cls(table.column_names, table.num_rows, cell_types, load_table, table.schema, parquet=parquet)
        raw_table.table = table
        return raw_table

    @classmethod
    def from_parquet(cls, file: pa.NativeFile) -> ArrowTable:
        try:
            metadata = pq.read_metadata(file)
            check_column_count(metadata.num_columns)
            check_cell_count(metadata.num_rows * metadata.num_columns)
            check_memory(metadata.num_rows * metadata.num_columns // 2, 1)
            parquet = ParquetSource(file, metadata)
            raw_table = cls.from_loader(parquet.read_table, parquet)
        except (pa.ArrowException, OSError) as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"the Parquet file is damaged or cut short: {cause}") from None
        raw_table.warnings += [
            f"column '{raw_table.column_names[index]}' has INT96 timestamps outside the years 1677 to 2262, "
            "so it is read in microseconds and its values may be inexact"
            for index in sorted(parquet.inexact_columns)
        ]
        return raw_table

    @cached_property
    def table(self) -> pa.Table:
        # Arrow has a separate allocator, which cannot reuse the memory that the model has freed.
        pa.system_memory_pool().release_unused()
        return self.load_table()

    def release_memory(self) -> None:
        self.__dict__.pop("table", None)
        pa.default_memory_pool().release_unused()

    def get_column(self, column: int) -> pa.ChunkedArray:
        values = restore_period_type(self.table.column(column), self.schema.field(column))
        # Callers recognize a nested column by its type, which an extension type would hide.
        is_nested = pa.types.is_nested(arrays.get_storage_type(values.type))
        return arrays.to_storage_type(values) if is_nested else values

    @property
    def data_types(self) -> list[pa.DataType]:
        return list(self.schema.types)

    def get_typed_table(self) -> pa.Table:
        return self.table

    def encode_times(self, column: int, labels: pa.Array) -> pa.Array:
        data_type = self.get_column(column).type
        return encode_periods(labels, data_type) if is_period(data_type) else labels

    def infer_decimal_commas(self, columns: Ints, decimal: str | None) -> tuple[str, ...]:
        data_types = self.data_types
        text_columns = [column for column in columns.tolist() if strings.is_text_type(data_types[column])]
        chunked_arrays = self.table.select(text_columns).columns
        masks = map_blocks(lambda cells: detect_decimal_commas(strings.to_text(cells), 1, decimal), chunked_arrays)
        return self.get_column_names(compress(text_columns, masks))

    def parse_numbers(self, columns: Ints, comma_columns: Collection[str]) -> ParsedNumbers:
        numbers, parser, table = self._allocate_numbers(columns, comma_columns), NumberParser(), self.table

        def parse_block(fields: slice) -> None:
            for field in range(fields.start, fields.stop):
                column = table.column(int(columns[field]))
                if strings.is_text_type(column.type):
                    parser.parse_block(strings.to_text(column), numbers, slice(field, field + 1), slice(None))
                else:
                    _copy_floats(column, numbers.values[field])
                    np.isnan(numbers.values[field], out=numbers.missing_mask[field])

        run_blocks(parse_block, iter_blocks(len(columns), self.row_count))
        return numbers

    def get_texts(self, columns: Ints, rows: Ints) -> pa.Array:
        order = np.argsort(columns, kind="stable")
        distinct_columns, starts = np.unique(columns[order], return_index=True)
        parts = [
            format_as_text(arrays.take_elements(self.get_column(column), column_rows))
            for column, column_rows in zip(distinct_columns.tolist(), np.split(rows[order], starts[1:]), strict=False)
        ]
        return arrays.take_elements(pa.concat_arrays([arrays.from_strings([]), *parts]), np.argsort(order))


def _copy_floats(column: pa.ChunkedArray, out: Floats) -> None:
    start = 0
    for chunk in column.chunks:
        is_decimal = pa.types.is_decimal(chunk.type)
        floats = decimals.to_floats(chunk) if is_decimal else arrays.to_numpy(chunk, np.nan)
        out[start : start + len(chunk)] = floats
        start += len(chunk)


def _infer_cell_type(column: pa.ChunkedArray) -> int:
    data_type, types = column.type, pa.types
    if types.is_floating(data_type) or types.is_integer(data_type) or types.is_decimal(data_type):
        return CellType.NUMBER
    if types.is_timestamp(data_type) or types.is_date(data_type) or types.is_time(data_type) or is_period(data_type):
        return CellType.TIME
    if isinstance(data_type, pa.BaseExtensionType):
        return CellType.OTHER
    if not strings.is_text_type(data_type) or types.is_fixed_size_binary(arrays.get_storage_type(data_type)):
        return CellType.OTHER
    sample = arrays.take_elements(column, sample_indices(len(column), _SAMPLE_ROWS))
    return int(infer_column_types(classify_cells(strings.to_text(sample))[:, None])[0])

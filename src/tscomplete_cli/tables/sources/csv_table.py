"""Delimited text as a `RawTable`."""

from codecs import BOM_UTF8
from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from tscomplete_cli.errors import InputError
from tscomplete_cli.panel import Ints
from tscomplete_cli.parallel import iter_blocks, run_blocks, sample_indices
from tscomplete_cli.tables import arrays, strings
from tscomplete_cli.tables.formats.number_parsing import NumberParser, ParsedNumbers, detect_decimal_commas
from tscomplete_cli.tables.options import ReadOptions, quote_argument
from tscomplete_cli.tables.schema.table_schema import CsvDialect, TableSchema
from tscomplete_cli.tables.schema.time_columns import infer_time_column
from tscomplete_cli.tables.sources.csv_structure import DataRegion, find_data_region
from tscomplete_cli.tables.sources.csv_tokenizer import CsvFieldIndex, detect_delimiter, tokenize_csv
from tscomplete_cli.tables.sources.raw_table import BadRowHandler, CellType, RawTable, classify_cells
from tscomplete_cli.tables.sources.space_alignment import infer_space_alignment

# The minimum sample for the decimal separators; a judgement. A cell with the other separator is rejected later.
_SAMPLE_ROWS, _SAMPLE_CELLS = 50, 50_000
_LEADING_ROWS = 3000
"""The number of rows from which the time columns are inferred, to test the first row. It covers two days of minutes."""
_UNUSUAL_DELIMITERS = "~^!@&"


@dataclass
class CsvTable(RawTable):
    field_index: CsvFieldIndex
    data_region: DataRegion

    @classmethod
    def from_bytes(cls, data: bytes, options: ReadOptions, bad_rows: BadRowHandler) -> CsvTable:
        """Read a whole UTF-8 file, and infer its dialect, header and data lines."""
        if not data.removeprefix(BOM_UTF8):
            raise InputError("the input is empty")
        delimiter = options.delimiter_bytes or detect_delimiter(data)
        alignment = infer_space_alignment(data.removeprefix(BOM_UTF8)) if delimiter == b" " else None
        fields, region = find_data_region(tokenize_csv(data, delimiter, alignment=alignment), bad_rows)
        if options.delimiter is None and len(region.column_names) == 1:
            _check_single_column(fields, region)
        header = next(iter(strings.to_list(fields.get_line_texts(region.header_lines[:1]))), None)
        has_short_rows = bool(len(fields.padded_lines) or (alignment and alignment.column_ends))
        dialect = CsvDialect(delimiter.decode(), fields.is_padded, options.encoding, header, alignment, has_short_rows)
        table = cls(region.column_names, len(region.data_lines), region.column_types, fields, region, dialect=dialect)
        if header is None and table._has_numeric_header(options):
            # Its numbers are codes, and would hide the time columns if they were used as names.
            table = table._select_rows(slice(1, None), non_data_line_count=region.non_data_line_count + 1)
        if (line := region.truncated_line) is not None:
            table.warnings.append(f"{fields.describe_line(line)} is cut short; it is kept as it is and not used")
        return table

    @classmethod
    def from_schema(cls, data: bytes, schema: TableSchema, bad_rows: BadRowHandler) -> CsvTable:
        """Read whole UTF-8 lines with no inference. Each is a row, a comment, a blank line or the header."""
        if (dialect := schema.dialect) is None:
            raise InputError("the input is text, but the schema is that of a typed table")
        fields = tokenize_csv(data, dialect.delimiter.encode(), dialect.is_padded, dialect.alignment)
        names, types = list(schema.column_names), np.array(schema.column_types)
        field_counts = np.diff(fields.line_first_fields)
        texts = fields.get_line_texts(np.arange(len(field_counts)))
        is_header = arrays.find_indices(texts, arrays.from_strings(filter(None, [dialect.header]))) >= 0
        is_short = (field_counts < len(names)) & ~is_header & strings.match_pattern(texts, "^[^#]")
        if dialect.has_short_rows and is_short.any():
            fields = fields.pad_lines(np.flatnonzero(is_short), len(names))
        is_row = fields.mark_full_lines(len(names)) & ~is_header & ~strings.match_pattern(texts, "^# ")
        is_other = ~is_row & ~is_header & (strings.get_lengths(texts) > 0)
        malformed = np.flatnonzero(is_other & ~strings.match_pattern(texts, "^#"))
        bad_rows.reject_rows(len(malformed), lambda: fields.describe_malformed_line(int(malformed[0]), len(names)))
        if not len(rows := np.flatnonzero(is_row)):
            raise InputError("the table has no rows")
        region = DataRegion(names, types, rows, np.flatnonzero(is_header), int(is_other.sum()) - len(malformed))
        return cls(names, len(rows), types, fields, region, dialect=dialect)

    def _has_numeric_header(self, options: ReadOptions) -> bool:
        """Whether the first row is all numbers, and has no valid time although the next row has one."""
        nonempty_columns = np.flatnonzero(self.column_types != CellType.EMPTY)
        cell_types = classify_cells(self._get_block_texts(nonempty_columns, slice(1)))
        if self.row_count < 2 or (cell_types != CellType.NUMBER).any():
            return False
        try:
            time_column = infer_time_column(self._select_rows(slice(_LEADING_ROWS)), options, set())
        except InputError:  # Schema inference raises it again, unless later rows resolve it.
            return False
        return time_column is not None and np.isnan(time_column.row_timestamps[:2]).tolist() == [True, False]

    def _select_rows(self, rows: slice, *, non_data_line_count: int = 0) -> CsvTable:
        lines = self.data_region.data_lines[rows]
        region = replace(self.data_region, data_lines=lines, non_data_line_count=non_data_line_count)
        return replace(self, row_count=len(lines), data_region=region)

    def get_field_indices(self, columns: Ints | int, rows: Ints | slice) -> Ints:
        """Return the index of each cell in `field_index`."""
        return np.ravel(self.field_index.line_first_fields[self.data_region.data_lines[rows]] + columns)

    def get_column(self, column: int) -> pa.Array:
        return self.get_texts(column, slice(None))

    def _get_block_texts(self, columns: Ints, rows: Ints | slice) -> pa.Array:
        """Return the cells of every one of `columns` in `rows`, in row-major order."""
        indices = self.get_field_indices(0, rows)[:, None] + columns
        return arrays.take_elements(self.field_index.texts, indices.ravel())

    def infer_decimal_commas(self, columns: Ints, decimal: str | None) -> tuple[str, ...]:
        if not len(columns):
            return ()
        rows = sample_indices(self.row_count, max(_SAMPLE_ROWS, _SAMPLE_CELLS // len(columns)))
        texts, delimiter = self._get_block_texts(columns, rows), self.field_index.delimiter
        return self.get_column_names(columns[detect_decimal_commas(texts, len(columns), decimal, delimiter)])

    def parse_numbers(self, columns: Ints, comma_columns: Collection[str]) -> ParsedNumbers:
        numbers, parser = self._allocate_numbers(columns, comma_columns), NumberParser()
        if len(columns):
            run_blocks(
                lambda rows: parser.parse_block(self._get_block_texts(columns, rows), numbers, slice(None), rows),
                iter_blocks(self.row_count, len(columns)),
            )
        return numbers

    def get_texts(self, columns: Ints | int, rows: Ints | slice) -> pa.Array:
        return arrays.take_elements(self.field_index.texts, self.get_field_indices(columns, rows))

    def get_raw_texts(self, columns: Ints, rows: Ints) -> pa.Array:
        return self.field_index.get_raw_fields(self.get_field_indices(columns, rows))

    def describe_row(self, row: int) -> str:
        return self.field_index.describe_line(self.data_region.data_lines[row])

    def describe_format(self) -> dict[str, object]:
        return {
            "format": "csv",
            "delimiter": self.field_index.delimiter.decode(),
            "header": self.has_header,
            "other_lines": self.data_region.non_data_line_count + len(self.data_region.header_lines[1:]),
            "cut_last_line": self.data_region.truncated_line is not None,
        }


def _check_single_column(fields: CsvFieldIndex, region: DataRegion) -> None:
    """Raise InputError if the header and the first rows all contain a character that may be the delimiter."""
    lines = strings.to_list(fields.get_line_texts(np.r_[region.header_lines[:1], region.data_lines[:_SAMPLE_ROWS]]))
    for delimiter in _UNUSUAL_DELIMITERS:
        if all(delimiter in line for line in lines):
            raise InputError(
                f"the table has one column, but its lines contain '{delimiter}'; "
                f"check whether it needs --delimiter {quote_argument(delimiter)}"
            )

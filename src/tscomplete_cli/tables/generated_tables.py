"""Reading and writing of tables with no source text to preserve: fills, factors, simulations, converted Parquet."""

from pathlib import Path
from typing import BinaryIO

import pyarrow as pa
import pyarrow.csv
lazy import pyarrow.parquet as pq

from tscomplete_cli.errors import InputError
from tscomplete_cli.parallel import iter_blocks, map_blocks
from tscomplete_cli.tables import arrays, strings
from tscomplete_cli.tables.file_formats import resolve_output_format
from tscomplete_cli.tables.sources.byte_stream import load_source
from tscomplete_cli.tables.time_index.pandas_periods import decode_periods, restore_period_type
from tscomplete_cli.tables.time_index.timestamp_text import format_as_text

# A spreadsheet evaluates a cell that starts with one of these characters, unless an apostrophe precedes it.
# Existing apostrophes get one more, so that the reader can always remove exactly one.
_FORMULA_PREFIX_PATTERN = r"'*[-=+@\t\r]"
_NUMBER_PATTERN = r"^[-+]?\d+\.?\d*(e[-+]?\d+)?$"


def write_generated_table(table: pa.Table, sink: BinaryIO, format: str | None) -> None:
    """Write `table` as "parquet" or "tsv", or as CSV for any other `format`. Only fields that need quotes get them."""
    if format == "parquet":
        pq.write_table(table, sink, use_dictionary=list_dictionary_columns(table.schema))
        return
    delimiter = "\t" if format == "tsv" else ","
    header = quote_fields(escape_formulas(arrays.from_strings(table.column_names)), delimiter)
    sink.write(delimiter.encode().join(header.to_pylist()) + b"\n")

    def format_lines(rows: slice) -> memoryview:
        columns = zip(table[rows].columns, table.schema, strict=True)
        cells = (_format_csv_column(column, field, delimiter) for column, field in columns)
        lines = strings.join_texts(strings.join_texts(*cells, separator=delimiter), "\n")
        return arrays.get_binary_buffers(lines)[0].data

    # Blocks are up to 32 times the default size, since every column of every block has a fixed call overhead.
    for lines in map_blocks(format_lines, iter_blocks(table.num_rows, table.num_columns / 32 + 1)):
        sink.write(lines)


def list_dictionary_columns(schema: pa.Schema) -> list[str]:
    """Return the columns to dictionary-encode. For floats it is slow, and seldom smaller."""
    return [field.name for field in schema if not pa.types.is_floating(field.type)]


def read_generated_table(path: Path, text_columns: tuple[str, ...] = ()) -> pa.Table:
    """Read a table from `write_generated_table`. In CSV, the types of `text_columns` are not inferred."""
    data = load_source(path, None)
    try:
        if not isinstance(data, bytes):
            with data:
                return pq.ParquetFile(data).read()
        table = pyarrow.csv.read_csv(
            pa.BufferReader(data),
            pyarrow.csv.ReadOptions(block_size=max(1 << 20, 4 * data.find(b"\n"))),
            pyarrow.csv.ParseOptions(
                delimiter="\t" if resolve_output_format(path) == "tsv" else ",", newlines_in_values=True
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(text_columns, pa.string())),
        )
        return pa.Table.from_arrays(list(map(_unescape_formulas, table.columns)), table.column_names)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise InputError(f"cannot read {path}: {error}") from None


def quote_fields(texts: pa.Array, delimiter: str) -> pa.Array:
    """Quote the texts that contain a quote, a line break or `delimiter`, as in RFC 4180."""
    needs_quotes = strings.match_pattern(texts, rf'["\r\n\x{ord(delimiter):02x}]')
    if not needs_quotes.any():
        return texts
    quoted = strings.join_texts('"', strings.replace_pattern(texts, '"', '""'), '"')
    return arrays.select_where(needs_quotes, quoted, texts)


def _format_csv_column(column: pa.ChunkedArray, field: pa.Field, delimiter: str) -> pa.Array:
    column = restore_period_type(column, field)
    if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):
        return strings.to_text(column)
    try:
        values, index = arrays.encode_dictionary(decode_periods(column))
        return arrays.take_elements(quote_fields(escape_formulas(format_values_as_text(values)), delimiter), index)
    except pa.ArrowNotImplementedError:
        raise InputError(f"CSV cannot hold column '{field.name}' of {column.type}; use Parquet") from None


def format_values_as_text(values: pa.Array) -> pa.Array:
    """Return `values` as text, omitting a timestamp's fractional seconds if they are zero."""
    texts = format_as_text(values)
    if pa.types.is_timestamp(values.type):
        return strings.replace_pattern(texts, r"\.0+(Z|[-+]\d+|$)", r"\1")
    return texts


def escape_formulas(texts: pa.Array) -> pa.Array:
    """Prefix an apostrophe to each text that a spreadsheet would evaluate, except signed numbers."""
    is_formula = strings.match_pattern(texts, f"^{_FORMULA_PREFIX_PATTERN}")
    is_formula &= ~strings.match_pattern(texts, _NUMBER_PATTERN)
    return arrays.select_where(is_formula, strings.join_texts("'", texts), texts)


def _unescape_formulas(column: pa.ChunkedArray) -> pa.ChunkedArray:
    if not strings.is_text_type(column.type):
        return column
    return strings.replace_pattern(column, f"^'({_FORMULA_PREFIX_PATTERN})", r"\1")

"""Selects the writer for a table's input format and the requested output format."""

from functools import singledispatch
from typing import BinaryIO

import pyarrow as pa

from tscomplete_cli.errors import InputError
from tscomplete_cli.tables import arrays
from tscomplete_cli.tables.generated_tables import write_generated_table
from tscomplete_cli.tables.sources.csv_table import CsvTable
from tscomplete_cli.tables.sources.raw_table import RawTable
from tscomplete_cli.tables.table import Table
from tscomplete_cli.tables.writers.arrow_writer import ArrowWriter
from tscomplete_cli.tables.writers.csv_to_arrow import find_timestamp_column
from tscomplete_cli.tables.writers.csv_writer import CsvWriter
from tscomplete_cli.tables.writers.parquet_writer import describe_type_changes, format_binary_columns, write_parquet
from tscomplete_cli.tables.writers.table_changes import TableChanges


def check_output_format(table: Table, output_format: str | None) -> None:
    """Raise InputError if `output_format` cannot store a column unchanged. None is the format of the input."""
    abbreviation = table.time_column.ambiguous_abbreviation
    if abbreviation and output_format == "parquet" and find_timestamp_column(table) is not None:
        raise InputError(
            f"the time zone abbreviation '{abbreviation}' has several meanings, "
            "and Parquet stores times in UTC; give the --tz in which the times were written"
        )
    source = table.source_table
    columns = zip(source.column_names, source.data_types, strict=True)
    nested_types = {name: type_ for name, type_ in columns if pa.types.is_nested(arrays.get_storage_type(type_))}
    hint = "cast the column to a string or drop it in the input"
    if output_format not in (None, "parquet"):
        for name, data_type in nested_types.items():
            raise InputError(f"CSV cannot hold column '{name}' of {data_type}; {hint}")
    elif source.parquet and (changes := describe_type_changes(source.parquet)):
        problems = "; ".join(f"column '{source.column_names[index]}' {changes[index]}" for index in sorted(changes))
        alternative = "" if nested_types else ", or write CSV with -o NAME.csv"
        raise InputError(f"cannot write Parquet: {problems}; {hint}{alternative}")


def write_changed_table(changes: TableChanges, sink: BinaryIO, output_format: str | None) -> None:
    """`output_format` has passed `check_output_format`. None is the format of the input."""
    _write_source(changes.table.source_table, changes, sink, output_format)


@singledispatch
def _write_source(source: RawTable, changes: TableChanges, sink: BinaryIO, output_format: str | None) -> None:
    table = ArrowWriter(changes).build_table()
    if source.parquet is None:
        write_generated_table(table, sink, output_format or "parquet")
    elif output_format in (None, "parquet"):
        write_parquet(table, changes, source.parquet, sink)
    else:
        write_generated_table(format_binary_columns(table, source.parquet), sink, output_format)


@_write_source.register
def _write_csv_source(source: CsvTable, changes: TableChanges, sink: BinaryIO, output_format: str | None) -> None:
    if output_format == "parquet":
        write_generated_table(ArrowWriter(changes).build_table(), sink, output_format)
    else:
        CsvWriter(source, changes, output_format).write(sink)

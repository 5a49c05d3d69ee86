"""Writes a filled Parquet input: as Parquet with its types, row groups and compression, or with text for CSV."""

import json
import re
import struct
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, BinaryIO
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
lazy import pyarrow.parquet as pq

from tscomplete_cli.panel import Ints, Mask
from tscomplete_cli.tables import arrays
from tscomplete_cli.tables.generated_tables import list_dictionary_columns
from tscomplete_cli.tables.sources.parquet_source import ParquetSource
from tscomplete_cli.tables.writers.table_changes import TableChanges

# pyarrow reports the deprecated Hadoop LZ4 codec as UNKNOWN. It writes only its successor, LZ4_RAW.
_WRITER_CODECS = {"UNCOMPRESSED": "NONE", "UNKNOWN": "LZ4"}
_ARROW_SCHEMA_KEY = b"ARROW:schema"
# Spark and parquet-avro prefer these copies of the schema to the file's own.
_FOREIGN_SCHEMA_KEYS = {b"org.apache.spark.sql.parquet.row.metadata", b"parquet.avro.schema", b"avro.schema"}
# The specification gives each of these the same meaning as its physical type without annotation.
_IMPLIED_LOGICAL_TYPES = {"Int(bitWidth=32, isSigned=true)", "Int(bitWidth=64, isSigned=true)"}
# In the printed schema, which is the only place where pyarrow exposes the annotation of a group.
_COLUMN_START = re.compile(r"^  (?=(?:required|optional|repeated) )", re.MULTILINE)
_GROUP_ANNOTATION = re.compile(r" \((?!List\)|Map\))(\w+(?:\(\d+\))?)\) \{$", re.MULTILINE)


def write_parquet(table: pa.Table, changes: TableChanges, source: ParquetSource, sink: BinaryIO) -> None:
    all_row_groups = map(source.metadata.row_group, range(source.metadata.num_row_groups))
    row_groups = [row_group for row_group in all_row_groups if row_group.num_rows]
    row_group_ends = _compute_row_group_ends(row_groups, changes)
    input_metadata = source.metadata.metadata or {}
    metadata = input_metadata | (table.schema.metadata or {})
    metadata.pop(_ARROW_SCHEMA_KEY, None)
    if not table.schema.equals(source.schema):
        metadata = {key: metadata[key] for key in metadata if key not in _FOREIGN_SCHEMA_KEYS}
    table = table.replace_schema_metadata(metadata)
    options = _select_schema_options(source)
    with pq.ParquetWriter(
        sink,
        table.schema,
        compression=_select_codecs(row_groups[0], table.schema, options),
        sorting_columns=list(_iter_sort_keys(row_groups, source, table, row_group_ends)) or None,
        use_dictionary=list_dictionary_columns(table.schema),
        write_page_index=row_groups[0].column(0).has_offset_index,
        store_schema=_ARROW_SCHEMA_KEY in input_metadata,
        # The footer does not record the input's page version, and every reader supports 1.0.
        data_page_version="1.0",
        **options,
    ) as writer:
        # With store_schema=False, the writer omits the metadata of the schema.
        writer.add_key_value_metadata(metadata)
        for start, end in pairwise([0, *row_group_ends.tolist()]):
            writer.write_table(table[start:end], row_group_size=end - start)


def _compute_row_group_ends(row_groups: list[pq.RowGroupMetaData], changes: TableChanges) -> Ints:
    """Return the exclusive end row of each output row group that is not empty.

    A row that is added between two row groups joins the first.
    """
    input_ends = np.cumsum([row_group.num_rows for row_group in row_groups])
    ends = input_ends.copy()
    if changes.inserted_rows:
        ends += np.searchsorted(np.sort(changes.inserted_rows.insertion_index), input_ends, "right")
    ends -= np.searchsorted(changes.table.superseded_rows, input_ends)
    return ends[np.diff(ends, prepend=0) > 0]


def _select_codecs(row_group: pq.RowGroupMetaData, schema: pa.Schema, options: dict[str, Any]) -> str | dict[str, str]:
    """Return one codec, or one for each leaf path. New columns take the codec of the first."""
    names = (row_group.column(index).compression for index in range(row_group.num_columns))
    codecs: list[str] = [_WRITER_CODECS.get(name, name) for name in names]
    if len(set(codecs)) == 1:
        return codecs[0]
    paths = [leaf.path for leaf in _convert_schema(schema, options)]
    return dict.fromkeys(paths, codecs[0]) | dict(zip(paths, codecs, strict=False))


def _iter_sort_keys(
    row_groups: list[pq.RowGroupMetaData], source: ParquetSource, table: pa.Table, row_group_ends: Ints
) -> Iterator[pq.SortingColumn]:
    """Yield the leading sort keys that all `row_groups` declare and by which every row group of `table` is sorted.

    A nested column and a NaN count as unsorted.
    """
    # Element i is whether rows i and i + 1 are in one row group and equal in all earlier keys.
    is_tied = np.ones(row_group_ends[-1] - 1, bool)
    is_tied[row_group_ends[:-1] - 1] = False
    for key, *other_keys in zip(*(row_group.sorting_columns for row_group in row_groups), strict=False):
        values = arrays.to_storage_type(table.column(source.column_of_leaf[key.column_index]))
        if any(other != key for other in other_keys) or pa.types.is_nested(values.type):
            return
        is_ordered, is_equal = _compare_adjacent_rows(values, key)
        if (is_tied & ~is_ordered & ~is_equal).any():
            return
        is_tied &= is_equal
        yield key


def _compare_adjacent_rows(values: pa.ChunkedArray, key: pq.SortingColumn) -> tuple[Mask, Mask]:
    """Return whether each value strictly precedes the next one under `key`, and equals it."""
    if pa.types.is_float16(values.type):  # It has no comparison kernels.
        values = arrays.cast_array(values, pa.float32())
    first, second = values[:-1], values[1:]
    is_ordered = arrays.to_numpy(pc.greater(first, second) if key.descending else pc.less(first, second))
    is_equal = arrays.to_numpy(pc.equal(first, second))
    is_null = arrays.to_numpy(pc.is_null(values))
    null_rank = ~is_null if key.nulls_first else is_null
    has_lower_rank, are_both_null = null_rank[:-1] < null_rank[1:], is_null[:-1] & is_null[1:]
    return is_ordered | has_lower_rank, is_equal | are_both_null


def _select_schema_options(source: ParquetSource) -> dict[str, Any]:
    """Return the `ParquetWriter` options that select types. Each applies to every column."""
    leaves = source.leaves
    return {
        "use_deprecated_int96_timestamps": any(leaf.physical_type == "INT96" for leaf in leaves),
        "store_decimal_as_integer": any(
            leaf.physical_type in ("INT32", "INT64") and leaf.logical_type.type == "DECIMAL" for leaf in leaves
        ),
        "write_time_adjusted_to_utc": any(
            json.loads(leaf.logical_type.to_json())["isAdjustedToUTC"]
            for leaf in leaves
            if leaf.logical_type.type == "TIME"
        ),
        "use_compliant_nested_type": not any(leaf.path.endswith(".list.item") for leaf in leaves),
    }


def _convert_schema(schema: pa.Schema, options: dict[str, Any]) -> pq.ParquetSchema:
    """Return the Parquet schema of an empty file that is written with `schema` and `options`."""
    sink = pa.BufferOutputStream()
    pq.ParquetWriter(sink, schema, store_schema=False, **options).close()
    return pq.read_metadata(pa.BufferReader(sink.getvalue())).schema


def describe_type_changes(source: ParquetSource) -> dict[int, str]:
    """Return a message for each column, by index, that writing would change.

    Equivalent representations are not changes: the physical type of a decimal, and the legacy structures of lists
    and maps.
    """
    schemas = source.metadata.schema, _convert_schema(source.schema, _select_schema_options(source))
    leaf_types = zip(source.column_of_leaf, *(map(_describe_leaf_type, schema) for schema in schemas), strict=True)
    group_types = zip(range(len(source.schema)), *map(_describe_group_types, schemas), strict=True)
    # The types are truncated, since that of a geometry can include a whole coordinate system.
    changed = [(index, old, new) for index, old, new in (*leaf_types, *group_types) if old != new]
    changes = {index: f"would change from {old:.80} to {new:.80}" for index, old, new in changed}
    return changes | dict.fromkeys(source.inexact_columns, "has INT96 timestamps that pyarrow cannot read exactly")


def _describe_leaf_type(leaf: pq.ColumnSchema) -> str:
    logical_type = str(leaf.logical_type)
    if leaf.logical_type.type == "NONE" or logical_type in _IMPLIED_LOGICAL_TYPES:
        return str(leaf.physical_type)
    return re.sub(r", (is_from|force_set)_converted_type=\w+", "", logical_type)


def _describe_group_types(schema: pq.ParquetSchema) -> list[str]:
    """Return the group annotations within each column, other than LIST and MAP."""
    columns = _COLUMN_START.split(str(schema))[1:]
    return [", ".join(_GROUP_ANNOTATION.findall(column)) or "struct" for column in columns]


def _format_interval(value: bytes) -> str:
    """Return the ISO 8601 duration for Parquet's three little-endian unsigned integers."""
    months, days, milliseconds = struct.unpack("<3I", value)
    return f"P{months}M{days}DT{milliseconds // 1000}.{milliseconds % 1000:03}S"


_FORMATTERS: dict[str, Callable[[bytes], str]] = dict.fromkeys(("BSON", "Geometry", "Geography"), bytes.hex)
_FORMATTERS |= {"UUID": lambda value: str(UUID(bytes=value)), "Interval": _format_interval}


def format_binary_columns(table: pa.Table, source: ParquetSource) -> pa.Table:
    """Replace each binary column of a known logical type by text. `table` has no nested column."""
    for index, leaf in enumerate(source.leaves):
        # `logical_type.type` has no name for an interval.
        if formatter := _FORMATTERS.get(str(leaf.logical_type).partition("(")[0]):
            values, value_indices = arrays.encode_dictionary(table.column(index))
            texts = ("" if value is None else formatter(value) for value in values.to_pylist())
            column = arrays.take_elements(arrays.from_strings(texts), value_indices)
            table = table.set_column(index, table.field(index).name, column)
    return table

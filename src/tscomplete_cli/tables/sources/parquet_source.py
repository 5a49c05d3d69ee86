"""Reads a Parquet file into an Arrow table without changing its values or losing its types."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa
lazy import pyarrow.parquet as pq

from tscomplete_cli.tables import arrays

_NANOSECONDS_PER_MICROSECOND = 1000


class WkbType(pa.ExtensionType):  # type: ignore[misc]
    """pyarrow keeps the GEOMETRY and GEOGRAPHY logical types only if this type is registered."""

    def __init__(self, storage_type: pa.DataType, parameters: bytes) -> None:
        self._parameters = parameters
        super().__init__(storage_type, "geoarrow.wkb")

    def __arrow_ext_serialize__(self) -> bytes:
        return self._parameters

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type: pa.DataType, serialized: bytes) -> Self:
        return cls(storage_type, serialized)


class ParquetSource:
    """A Parquet file. A column is a top-level field, and is stored as one or more leaves."""

    def __init__(self, file: pa.NativeFile, metadata: pq.FileMetaData) -> None:
        self._file, self.metadata = file, metadata
        self.leaves: list[pq.ColumnSchema] = list(metadata.schema)
        self.inexact_columns: set[int] = set()
        """Indices of the INT96 columns that `read_table` could not read exactly."""
        if any(leaf.logical_type.type in ("GEOMETRY", "GEOGRAPHY") for leaf in self.leaves):
            with suppress(pa.ArrowKeyError):  # Raised if the name is already registered.
                pa.register_extension_type(WkbType(pa.binary(), b""))
        self._reader = self._open_reader("ns")
        self.schema: pa.Schema = self._reader.schema_arrow
        """That of the table that `read_table` returns."""

    def _open_reader(self, unit: str) -> pq.ParquetFile:
        return pq.ParquetFile(self._file, metadata=self.metadata, pre_buffer=False, coerce_int96_timestamp_unit=unit)

    @cached_property
    def column_of_leaf(self) -> list[int]:
        """The index of the column that each leaf belongs to."""
        return [index for index, data_type in enumerate(self.schema.types) for _ in range(_count_leaves(data_type))]

    def read_table(self) -> pa.Table:
        """Read INT96 columns in nanoseconds, or in microseconds if nanoseconds overflow.

        INT96 has nanosecond resolution in any year. Arrow's nanosecond timestamps cover 1677 to
        2262, and pyarrow wraps other values modulo 2^64.
        """
        table = self._reader.read()
        leaves = zip(self.column_of_leaf, self.leaves, strict=True)
        for index in {column for column, leaf in leaves if leaf.physical_type == "INT96"}:
            column = self._open_reader("us").reader.read_column(index)
            microseconds, nanoseconds = map(_collect_ticks, (column, table.column(index)))
            if np.array_equal(microseconds, nanoseconds // _NANOSECONDS_PER_MICROSECOND):
                continue
            table = table.set_column(index, table.field(index).with_type(column.type), column)
            # The product wraps modulo 2^64 too, so it is equal if the microseconds are exact.
            if not np.array_equal(microseconds * _NANOSECONDS_PER_MICROSECOND, nanoseconds):
                self.inexact_columns.add(index)
        self.schema = table.schema
        return table


def _count_leaves(data_type: pa.DataType) -> int:
    data_type = arrays.get_storage_type(data_type)
    children = (data_type.field(index).type for index in range(data_type.num_fields))
    return sum(map(_count_leaves, children)) or 1


def _collect_ticks(column: pa.ChunkedArray) -> np.ndarray:
    """Return the integer values of all the timestamps in `column`, with 0 for null."""
    timestamps = (leaf for chunk in column.chunks for leaf in _iterate_timestamp_arrays(chunk))
    return arrays.to_numpy(pa.chunked_array([leaf.view(pa.int64()) for leaf in timestamps], pa.int64()))


def _iterate_timestamp_arrays(array: pa.Array) -> Iterator[pa.Array]:
    array = arrays.to_storage_type(array)
    if pa.types.is_timestamp(array.type):
        yield array
    elif pa.types.is_nested(array.type):
        for child in array.flatten() if pa.types.is_struct(array.type) else [array.values]:
            yield from _iterate_timestamp_arrays(child)

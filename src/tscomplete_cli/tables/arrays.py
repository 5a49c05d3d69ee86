"""Conversions between NumPy and Arrow through buffers, and operations on Arrow arrays of any type.

`pa.array`, `pa.scalar` and Arrow's `to_numpy` import pandas where it is installed, which would dominate the run time of
a small job. These functions do not.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tscomplete_cli.panel import Floats, Ints, Mask

_STORAGE_TYPES = {"string_view": pa.large_string(), "binary_view": pa.large_binary()}


def cast_array(array: pa.Array, data_type: pa.DataType, *, safe: bool = True) -> pa.Array:
    return array if array.type == data_type else pc.cast(array, data_type, safe=safe)


def to_arrow(values: NDArray[Any], valid_mask: Mask | None = None) -> pa.Array:
    """Return numbers or booleans as an Arrow array, with null where `valid_mask` is false."""
    data = _pack_bits(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    data_type = pa.from_numpy_dtype(values.dtype)
    return pa.Array.from_buffers(data_type, len(values), [_pack_bits(valid_mask), data])


def to_nullable_arrow(values: Floats) -> pa.Array:
    """Return floats as an Arrow array, with null for NaN."""
    return to_arrow(values, ~np.isnan(values))


def to_numpy(array: pa.Array | pa.ChunkedArray, null_value: float = 0) -> NDArray[Any]:
    """Return numbers or booleans, with `null_value` for a null number and False for a null boolean.

    The result may be a read-only view of the Arrow buffer.
    """
    array = combine_chunks(array)
    validity, data = array.buffers()
    if pa.types.is_boolean(array.type):
        values: NDArray[Any] = _unpack_bits(data, array)
        return values & _unpack_bits(validity, array) if array.null_count else values
    dtype_kind = "f" if pa.types.is_floating(array.type) else str(array.type)[0]
    values = np.frombuffer(data or b"", f"{dtype_kind}{array.type.byte_width}", array.offset + len(array))
    values = values[array.offset :]
    return np.where(_unpack_bits(validity, array), values, null_value) if array.null_count else values


def to_timestamps(times: Floats, zone_name: str | None) -> pa.Array:
    """Return Arrow timestamps for microseconds since 1970, with null for NaN."""
    valid_mask = np.isfinite(times)
    ticks = np.rint(np.where(valid_mask, times, 0)).astype(np.int64)
    return to_arrow(ticks, valid_mask).view(pa.timestamp("us", zone_name))


def to_microseconds(timestamps: pa.Array) -> Floats:
    """Return the ticks of `timestamp[us]` values as floats, with NaN for null: the inverse of `to_timestamps`."""
    return to_numpy(timestamps.view(pa.int64()), np.nan).astype(float)


def build_binary_array(data: Any, offsets: Ints, valid_mask: Mask | None = None) -> pa.Array:
    """Return an array whose element i is `data[offsets[i] : offsets[i + 1]]`, without copying `data`."""
    offset_buffer = pa.py_buffer(np.ascontiguousarray(offsets, np.int32))
    buffers = [_pack_bits(valid_mask), offset_buffer, pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)


def get_binary_buffers(texts: pa.Array) -> tuple[NDArray[np.uint8], Ints]:
    """Return the bytes of `texts` and their offsets, which start at 0: the inverse of `build_binary_array`."""
    _, offset_buffer, data = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int32)[texts.offset : texts.offset + len(texts) + 1]
    return np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]], offsets - offsets[0]


def from_strings(strings: Iterable[str]) -> pa.Array:
    encoded = [string.encode(errors="surrogateescape") for string in strings]
    return build_binary_array(b"".join(encoded), np.cumsum([0, *map(len, encoded)]))


def combine_chunks(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(array, pa.ChunkedArray):
        return array
    if array.num_chunks == 1:
        return array.chunk(0)
    return pa.concat_arrays(array.chunks) if array.chunks else pa.nulls(0, array.type)


def get_storage_type(data_type: pa.DataType) -> pa.DataType:
    """Return the equivalent type that every Arrow kernel accepts: no dictionary, extension, view or short decimal."""
    if pa.types.is_dictionary(data_type):
        return get_storage_type(data_type.value_type)
    if isinstance(data_type, pa.BaseExtensionType):
        return get_storage_type(data_type.storage_type)
    if pa.types.is_decimal32(data_type) or pa.types.is_decimal64(data_type):
        return pa.decimal128(data_type.precision, data_type.scale)
    return _STORAGE_TYPES.get(str(data_type), data_type)


def to_storage_type(array: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    return cast_array(array, get_storage_type(array.type))


def take_elements(array: pa.Array | pa.ChunkedArray, indices: Ints) -> pa.Array:
    """Return `array[indices]` as one array of the same type, including the types that Arrow's `take` rejects."""
    if isinstance(array.type, pa.BaseExtensionType):
        return array.type.wrap_array(take_elements(cast_array(array, array.type.storage_type), indices))
    if pa.types.is_string_view(array.type) or pa.types.is_binary_view(array.type):
        return cast_array(take_elements(to_storage_type(array), indices), array.type)
    if len(indices) and pa.types.is_nested(array.type) and "_view" in str(array.type):
        # The kernel does not support views within a nested type, so copy runs of adjacent rows.
        runs = np.split(indices, np.flatnonzero(np.diff(indices) != 1) + 1)
        array = combine_chunks(array)
        return pa.concat_arrays([array[run[0] : run[-1] + 1] for run in runs])
    if not isinstance(array, pa.ChunkedArray) or not 0 < len(indices) < len(array) / 100:
        return pc.take(combine_chunks(array), to_arrow(indices))
    # For under 1% of the elements, taking from each chunk avoids copying all the chunks into one array.
    chunk_offsets = np.cumsum([0, *map(len, array.chunks)])
    order = np.argsort(indices, kind="stable")
    chunk_indices = np.split(indices[order], np.searchsorted(indices[order], chunk_offsets[1:-1]))
    chunks = zip(array.chunks, chunk_indices, chunk_offsets[:-1], strict=True)
    taken = [take_elements(chunk, selected - offset) for chunk, selected, offset in chunks]
    return take_elements(pa.concat_arrays(taken), np.argsort(order))


def select_where(mask: Mask, if_true: pa.Array | pa.Scalar, if_false: pa.Array) -> pa.Array:
    """Return `if_true` where `mask` is true and `if_false` elsewhere, like `np.where`."""
    if isinstance(if_true, pa.Array) and (data_type := if_false.type) != get_storage_type(data_type):
        return cast_array(select_where(mask, to_storage_type(if_true), to_storage_type(if_false)), data_type)
    return pc.if_else(to_arrow(mask), if_true, if_false)


def encode_dictionary(array: pa.Array | pa.ChunkedArray) -> tuple[pa.Array, Ints]:
    """Return the distinct values in order of first appearance, including null, and each element's index in them."""
    encoded = pc.dictionary_encode(to_storage_type(array), null_encoding="encode")
    chunks = getattr(encoded, "chunks", None) or [combine_chunks(encoded)]
    return chunks[-1].dictionary, to_numpy(pa.chunked_array([chunk.indices for chunk in chunks]))


def find_indices(array: pa.Array, value_set: pa.Array) -> Ints:
    """Return the index of each element of `array` in `value_set`, or -1 if it is absent."""
    return to_numpy(pc.index_in(array, value_set), -1)


def _pack_bits(mask: Mask | None) -> pa.Buffer | None:
    return None if mask is None else pa.py_buffer(np.packbits(mask, bitorder="little"))


def _unpack_bits(bits: pa.Buffer | None, array: pa.Array) -> Mask:
    byte_offset, bit_offset = divmod(array.offset, 8)
    packed = np.frombuffer(bits or b"", np.uint8)[byte_offset:]
    return np.unpackbits(packed, count=bit_offset + len(array), bitorder="little")[bit_offset:].view(bool)

"""Vectorized string operations. Text has Arrow's `binary` type, since a file need not be valid UTF-8."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tscomplete_cli.panel import Ints, Mask
from tscomplete_cli.tables import arrays

_TEXT_TYPE_IDS = {dtype.id for dtype in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary(), pa.binary(1))}


def is_text_type(data_type: pa.DataType) -> bool:
    return arrays.get_storage_type(data_type).id in _TEXT_TYPE_IDS


def to_text(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Return a column of any non-nested type as `binary`, with an empty string for null."""
    array = arrays.to_storage_type(array)
    text = array if is_text_type(array.type) else arrays.cast_array(array, pa.string())
    text = arrays.combine_chunks(arrays.cast_array(text, pa.binary()))
    return pc.coalesce(text, to_scalar("")) if text.null_count else text


def to_utf8(texts: pa.Array) -> pa.Array:
    """Return `texts` as Arrow's `string`, with backslash escapes for bytes that are not valid UTF-8."""
    try:
        return arrays.cast_array(to_text(texts), pa.string())
    except pa.ArrowInvalid:
        escaped = (cell.decode(errors="backslashreplace") for cell in to_text(texts).to_pylist())
        return arrays.from_strings(escaped).view(pa.string())


def to_list(array: pa.Array) -> list[str]:
    return [cell.decode(errors="surrogateescape") for cell in to_text(array).to_pylist()]


def to_scalar(string: str) -> pa.Scalar:
    return arrays.from_strings([string])[0]


def get_lengths(texts: pa.Array) -> Ints:
    """Return the length of each text in bytes."""
    return np.diff(arrays.get_binary_buffers(texts)[1])


def extract_substrings(data: Any, starts: Ints, ends: Ints) -> pa.Array:
    """Return `data[start:end]` for each start and end. The ranges must ascend and must not overlap."""
    offsets = np.zeros(2 * len(starts) + 1, np.int32)
    offsets[1::2], offsets[2::2] = starts, ends
    return arrays.take_elements(arrays.build_binary_array(data, offsets), np.arange(1, len(offsets), 2, dtype=np.int32))


def encode_digit_patterns(texts: pa.Array) -> tuple[pa.Array, Ints]:
    """Dictionary-encode `texts` after replacing every digit but a leading zero by 1: 14.8 and 20.5 become 11.1.

    A large column has few distinct digit patterns, so matching regular expressions against them is much faster.
    """
    data, offsets = arrays.get_binary_buffers(texts)
    is_digit = data - ord("0") < 10
    follows_digit = np.concatenate([[False], is_digit])
    follows_digit[offsets] = False
    replace_mask = is_digit & (follows_digit[:-1] | (data != ord("0")))
    return arrays.encode_dictionary(arrays.build_binary_array(data - (data - ord("1")) * replace_mask, offsets))


def trim_whitespace(texts: pa.Array) -> pa.Array:
    return pc.ascii_trim_whitespace(to_text(texts).view(pa.string())).view(pa.binary())


def join_texts(*parts: pa.Array | str, separator: str = "") -> pa.Array:
    """Concatenate `parts` element by element. A `str` is broadcast to every element."""
    arguments = (to_scalar(part) if isinstance(part, str) else part for part in (*parts, separator))
    return pc.binary_join_element_wise(*arguments)


def match_pattern(texts: pa.Array, pattern: str) -> Mask:
    """Return the mask of the texts that contain a match of the RE2 `pattern`, ignoring case."""
    return arrays.to_numpy(pc.match_substring_regex(texts, pattern, ignore_case=True))


def extract_groups(texts: pa.Array, pattern: str) -> list[pa.Array]:
    """Return one array per group of `pattern`, with empty strings for no match. Every group must be named."""
    return [to_text(group) for group in pc.extract_regex(texts, pattern).flatten()]


def replace_pattern(texts: pa.Array, pattern: str | bytes, replacement: str | bytes) -> pa.Array:
    return pc.replace_substring_regex(texts, pattern, replacement)

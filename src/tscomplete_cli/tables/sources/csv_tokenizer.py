"""Tokenization of delimited text into the content and byte offset of each field, so that one can be replaced."""

import re
from codecs import BOM_UTF8
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.csv

from tscomplete_cli.missing_data.gaps import expand_runs
from tscomplete_cli.panel import Ints, Mask
from tscomplete_cli.parallel import iter_blocks, map_blocks, run_blocks
from tscomplete_cli.tables import arrays, strings
from tscomplete_cli.tables.limits import check_cell_count, check_column_count, check_line_count, check_line_length
from tscomplete_cli.tables.schema.table_schema import SpaceAlignment
from tscomplete_cli.tables.sources.space_alignment import SEPARATOR, is_space_separated, mark_separators

_CANDIDATE_DELIMITERS = (b"\t", b";", b"|", b",")
"""In order of priority. The comma is last, since it may be a decimal separator."""
_SEP_LINE_PATTERN = re.compile(rb'(?:\xef\xbb\xbf)?"?sep=([^\r\n"])', re.IGNORECASE)
_QUOTED_FIELD_PATTERN = re.compile(rb'(?<![^\s;|,])(?:"[^"\r\n]*")++(?![^\s;|,])')
_DIGIT_PATTERN = re.compile(rb"\d")
_OTHER_DELIMITER_PATTERN = re.compile(rb"[\t;|]|,(?! )(?:(?<!\d,)|(?!\d))")
"""Matches any delimiter except a comma between digits or before a space, which a number or a date may contain."""
_SAMPLE_BYTES = 2048
_BYTES_PER_CELL = 8
_BLOCK_BYTES = 2 << 20
_CR, _LF, _QUOTE, _SPACE = b'\r\n" '


@dataclass(frozen=True)
class CsvFieldIndex:
    """The fields of a text, indexed consecutively across lines. A line break inside quotes does not end a line."""

    data: bytes
    """The text, which always ends with a line terminator."""
    appended_byte_count: int
    """The length of the final line terminator if the input lacked one, otherwise 0."""
    delimiter: bytes
    newline: bytes
    field_offsets: Ints
    """Shape (field_count + 1,): the byte offset of each field, then `len(data)`."""
    line_first_fields: Ints
    """Shape (line_count + 1,): the index of each line's first field, then the field count."""
    texts: pa.Array
    """Shape (field_count,): the content of each field, unquoted."""
    unclosed_quote_line: int | None
    """The index of the line with an unclosed quote, if any."""
    is_padded: bool
    """Whether a space may come between a delimiter and an opening quote, as in `a, "b"`."""
    alignment: SpaceAlignment | None
    padded_lines: Ints = field(default_factory=lambda: np.arange(0))
    """The lines that `pad_lines` has extended."""
    padding_lengths: Ints = field(default_factory=lambda: np.arange(0))
    """The number of bytes at the end of each of the `padded_lines` that are not in the input."""

    def get_field_ends(self, field_indices: Ints) -> Ints:
        """Return the byte offset of the delimiter or line terminator that follows each field."""
        data, ends = np.frombuffer(self.data, np.uint8), self.field_offsets[field_indices + 1] - 1
        return np.asarray(ends - ((data[ends] == _LF) & (data[ends - 1] == _CR)))

    def get_line_ends(self, lines: Ints) -> Ints:
        return self.get_field_ends(self.line_first_fields[lines + 1] - 1)

    def get_raw_fields(self, field_indices: Ints) -> pa.Array:
        """Return the source bytes of each field, including its quotes."""
        fields = arrays.take_elements(arrays.build_binary_array(self.data, self.field_offsets), field_indices)
        return strings.replace_pattern(fields, r"(?s)(\r\n|.)$", "")

    def get_line_fields(self, line: int) -> pa.Array:
        return self.texts[self.line_first_fields[line] : self.line_first_fields[line + 1]]

    def get_line_texts(self, lines: Ints) -> pa.Array:
        """Return the source text of `lines`, without surrounding whitespace or byte order marks."""
        offsets, first_fields = self.field_offsets, self.line_first_fields
        starts, ends = offsets[first_fields[lines]], offsets[first_fields[lines + 1]]
        texts = strings.extract_substrings(self.data, starts, ends)
        return strings.trim_whitespace(strings.replace_pattern(texts, BOM_UTF8, ""))

    def mark_full_lines(self, column_count: int) -> Mask:
        """Return the mask of the lines that have `column_count` fields and no unclosed quote.

        Further fields may follow if they are empty or, after mostly numeric fields in aligned text, a remark in words.
        """
        field_counts = np.diff(self.line_first_fields)
        is_full: Mask = field_counts == column_count
        if len(long_lines := np.flatnonzero(field_counts > column_count)):
            counts = field_counts[long_lines]
            fields = arrays.take_elements(self.texts, expand_runs(self.line_first_fields[long_lines], counts))
            has_data = strings.match_pattern(fields, r"\d" if self.alignment else r"\S")
            starts = np.cumsum(counts) - counts
            data_counts = np.add.reduceat(has_data, np.c_[starts, starts + column_count].ravel(), dtype=int)
            min_data_count = column_count / 2 if self.alignment else 0
            is_full[long_lines] = (data_counts[::2] >= min_data_count) & (data_counts[1::2] == 0)
        if self.unclosed_quote_line is not None:
            is_full[self.unclosed_quote_line] = False
        return is_full

    def pad_lines(self, lines: Ints, column_count: int) -> CsvFieldIndex:
        """Return the index of a text in which `lines` have empty fields up to `column_count`, or blank columns."""
        ends, first_fields = self.get_line_ends(lines), self.line_first_fields[lines]
        lengths = column_count - (self.line_first_fields[lines + 1] - first_fields)
        if self.alignment:
            lengths = (self.field_offsets[first_fields] + max(self.alignment.column_ends, default=0) - ends).clip(0)
        check_cell_count(len(self.texts) + int(lengths.sum()) * (not self.alignment))
        text = np.frombuffer(self.data, np.uint8)[: len(self.data) - self.appended_byte_count]
        data = np.insert(text, np.repeat(ends, lengths), self.delimiter[0]).tobytes()
        padded = tokenize_csv(data, self.delimiter, self.is_padded, self.alignment)
        return replace(padded, padded_lines=lines, padding_lengths=lengths)

    def describe_malformed_line(self, line: int, column_count: int) -> str:
        location, count = self.describe_line(line), len(self.get_line_fields(line))
        if line == self.unclosed_quote_line:
            return f"{location} has a quote that is never closed"
        return f"{location} has {count} field{'s' * (count > 1)} where the other rows have {column_count}"

    def describe_line(self, line: int) -> str:
        """Return `line N`, numbered as in an editor: from 1, and counting line breaks inside quotes."""
        end = self.field_offsets[self.line_first_fields[line]]
        lf_count, cr_count, crlf_count = (self.data.count(newline, 0, end) for newline in (b"\n", b"\r", b"\r\n"))
        return f"line {1 + lf_count + cr_count - crlf_count}"


def tokenize_csv(
    data: bytes, delimiter: bytes, is_padded: bool | None = None, alignment: SpaceAlignment | None = None
) -> CsvFieldIndex:
    """Tokenize `data` as RFC 4180, or at runs of spaces if it has an `alignment`. `is_padded` is inferred if None."""
    if is_padded is None:
        is_padded = _has_padded_quotes(data, delimiter)
    first_newline = re.search(rb"\r\n?|\n", data)
    newline = first_newline[0] if first_newline else b"\n"
    suffix = b"" if data.endswith((b"\n", b"\r")) else newline
    data += suffix
    bom_length = len(BOM_UTF8) * data.startswith(BOM_UTF8)
    if alignment:
        offsets, first_fields, texts = _split_aligned_fields(data[bom_length:], alignment)
        unclosed_line = None
    else:
        text = np.frombuffer(data, np.uint8)[bom_length:].copy()
        offsets, first_fields, texts, unclosed_line = _split_delimited_fields(text, delimiter, is_padded=is_padded)
    offsets += bom_length
    return CsvFieldIndex(
        data, len(suffix), delimiter, newline, offsets, first_fields, texts, unclosed_line, is_padded, alignment
    )


def _split_aligned_fields(data: bytes, alignment: SpaceAlignment) -> tuple[Ints, Ints, pa.Array]:
    """Return `field_offsets`, `line_first_fields` and `texts`. A quoted field ends on its line."""
    offsets, first_fields = _find_field_offsets(mark_separators(data, alignment), SEPARATOR, np.arange(0))
    texts = strings.trim_whitespace(arrays.build_binary_array(data, offsets))
    return offsets, first_fields, strings.replace_pattern(texts, '^"(.*)"$', r"\1") if b'"' in data else texts


def _split_delimited_fields(
    text: Ints, delimiter: bytes, *, is_padded: bool
) -> tuple[Ints, Ints, pa.Array, int | None]:
    """Return `field_offsets`, `line_first_fields`, `texts` and `unclosed_quote_line`. `text` is overwritten."""
    if is_padded:
        _move_padding_inside_quotes(text, delimiter[0])
    transitions = _find_quote_transitions(text, delimiter[0])
    if is_unclosed := len(transitions) % 2:
        text[transitions[-1]] = _SPACE
    offsets, first_fields = _find_field_offsets(text, delimiter[0], transitions[: len(transitions) - is_unclosed])
    line_offsets = offsets[first_fields]
    max_line_length = int(np.diff(line_offsets).max())
    check_line_length(max_line_length)
    unclosed_line = int(np.searchsorted(line_offsets, transitions[-1], "right")) - 1 if is_unclosed else None
    texts = _read_fields(text, delimiter, max_line_length, has_quotes=bool(len(transitions)))
    return offsets, first_fields, texts, unclosed_line


def detect_delimiter(data: bytes) -> bytes:
    """Return the delimiter that a `sep=` line declares, or else the candidate that best separates the numbers.

    In samples from the start, middle and end of `data`, a field with a digit scores +1, or -1 if it still contains
    another delimiter. The more frequent candidate wins a tie. The space is for rows with no other delimiter.
    """
    if declared := _SEP_LINE_PATTERN.match(data):
        return declared[1]
    offsets = (0, len(data) // 2, max(0, len(data) - _SAMPLE_BYTES))
    sample = _QUOTED_FIELD_PATTERN.sub(b"0", b"\n".join(data[offset : offset + _SAMPLE_BYTES] for offset in offsets))
    numeric_lines = [line for line in sample.splitlines() if _DIGIT_PATTERN.search(line)]
    if is_space_separated(numeric_lines[len(numeric_lines) // 3 :]):
        return b" "

    def score_delimiter(delimiter: bytes) -> tuple[int, int]:
        fields = sample.replace(delimiter, b"\n").splitlines()
        is_mixed = [bool(_OTHER_DELIMITER_PATTERN.search(text)) for text in fields if _DIGIT_PATTERN.search(text)]
        return is_mixed.count(False) - is_mixed.count(True), sample.count(delimiter)

    candidates = [delimiter for delimiter in _CANDIDATE_DELIMITERS if delimiter in sample] or [b","]
    return max(candidates, key=score_delimiter)


def _has_padded_quotes(data: bytes, delimiter: bytes) -> bool:
    """Return whether `data` has `, "` and no quoted word that directly follows a delimiter."""
    if delimiter == b" " or b'"' not in data:
        return False
    return delimiter + b' "' in data and not re.search(re.escape(delimiter) + rb'"\w', data)


def _move_padding_inside_quotes(text: Ints, delimiter: int) -> None:
    """Change `, "` to `," ` in place, except inside a quoted field, where it is content."""
    quotes = _find_quotes(text)
    padded = quotes[_is_after_padding(text, quotes, delimiter)]
    transitions = _find_quote_transitions(text, delimiter, is_padded=True)
    opening = padded[np.searchsorted(transitions, padded) % 2 == 0]
    text[opening - 1], text[opening] = _QUOTE, _SPACE


def _is_after_padding(text: Ints, indices: Ints, delimiter: int) -> Mask:
    return np.asarray((text[indices - 1] == _SPACE) & (text[indices - 2] == delimiter))


def _find_quotes(text: Ints) -> Ints:
    blocks = iter_blocks(len(text), 1 / _BYTES_PER_CELL)
    return np.concatenate([np.flatnonzero(text[block] == _QUOTE) + block.start for block in blocks])


def _find_quote_transitions(text: Ints, delimiter: int, *, is_padded: bool = False) -> Ints:
    """Return the indices of the quotes that alternately open and close fields.

    A run of even length changes nothing. One of odd length closes an open quote, and otherwise
    opens one only at the start of a field: the inch sign in `12" pipe` is plain text.
    """
    quotes = _find_quotes(text)
    run_starts = np.flatnonzero(np.diff(quotes, prepend=-2) > 1)
    odd_runs = quotes[run_starts[np.diff(run_starts, append=len(quotes)) % 2 == 1]]
    run_indices = np.arange(len(odd_runs))
    # `text` ends with a line terminator, so index -1 makes its first byte the start of a field.
    previous_bytes = text[odd_runs - 1]
    may_open = (previous_bytes == delimiter) | (previous_bytes == _CR) | (previous_bytes == _LF)
    if is_padded:
        may_open |= _is_after_padding(text, odd_runs, delimiter)
    is_open = (run_indices - np.maximum.accumulate(np.where(may_open, -1, run_indices))) % 2 == 1
    return np.asarray(odd_runs[np.diff(is_open, prepend=False)])


def _find_field_offsets(text: Ints, delimiter: int, transitions: Ints) -> tuple[Ints, Ints]:
    """Return `field_offsets` and `line_first_fields`, and overwrite the last byte of each separator with a line feed.

    `text` is modified in place. `transitions` holds the offsets of the quotes that open and close fields.
    """

    def find_ends(block: slice) -> tuple[Ints, Mask]:
        block_bytes, next_bytes = text[block], text[block.start + 1 : block.stop + 1]
        is_end = block_bytes == _CR
        is_end[: len(next_bytes)] &= next_bytes != _LF
        ends = np.flatnonzero(is_end | (block_bytes == _LF) | (block_bytes == delimiter))
        first, last = np.searchsorted(transitions, (block.start, block.stop))
        if first % 2 or last > first:
            ends = ends[np.searchsorted(transitions[first:last] - block.start, ends) % 2 == first % 2]
        return (ends + block.start + 1).astype(np.int32), block_bytes[ends] != delimiter

    offset_blocks: list[Ints] = [np.zeros(1, np.int32)]
    first_field_blocks: list[Ints] = [np.zeros(1, np.int32)]
    field_count = line_count = line_first_field = 0
    for offsets, ends_line in map_blocks(find_ends, iter_blocks(len(text), 1 / _BYTES_PER_CELL)):
        offset_blocks.append(offsets)
        first_field_blocks.append((np.flatnonzero(ends_line) + field_count + 1).astype(np.int32))
        field_count, line_count = field_count + len(offsets), line_count + len(first_field_blocks[-1])
        line_bounds = np.r_[line_first_field, first_field_blocks[-1], field_count]
        line_first_field = line_bounds[-2]
        check_column_count(np.diff(line_bounds).max())
        check_line_count(line_count)
        check_cell_count(field_count)
    run_blocks(lambda index: text.put(offset_blocks[index] - 1, _LF), range(1, len(offset_blocks)))
    return np.concatenate(offset_blocks), np.concatenate(first_field_blocks)


def _read_fields(text: Ints, delimiter: bytes, max_line_length: int, *, has_quotes: bool) -> pa.Array:
    """Unquote a `text` that has one field per line. As one column, its cost is independent of the table's width."""
    block_size = max(_BLOCK_BYTES, max_line_length + 1)
    table = pyarrow.csv.read_csv(
        pa.BufferReader(pa.py_buffer(text)),
        pyarrow.csv.ReadOptions(column_names=["cell"], block_size=block_size, use_threads=len(text) > block_size),
        pyarrow.csv.ParseOptions(delimiter=delimiter.decode(), newlines_in_values=has_quotes, ignore_empty_lines=False),
        pyarrow.csv.ConvertOptions(column_types={"cell": pa.binary()}),
    )
    return arrays.combine_chunks(table.column(0))

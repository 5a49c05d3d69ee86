"""Writes a text file as its original bytes, with the fills spliced in."""

import codecs
import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from tscomplete_cli.panel import Ints, Mask
from tscomplete_cli.parallel import iter_blocks, map_blocks
from tscomplete_cli.tables import arrays, strings
from tscomplete_cli.tables.generated_tables import escape_formulas, quote_fields
from tscomplete_cli.tables.sources.byte_stream import get_codec_name
from tscomplete_cli.tables.sources.csv_table import CsvTable
from tscomplete_cli.tables.sources.csv_tokenizer import CsvFieldIndex, tokenize_csv
from tscomplete_cli.tables.writers.row_insertion import InsertedRows
from tscomplete_cli.tables.writers.table_changes import TableChanges

_ALIGNED_EMPTY_CELL = "NaN"
"""An empty field would shift the later fields of a space-aligned line."""
_QUOTED_SEP_LINE = re.compile(rb'\A((?:\xef\xbb\xbf)?"sep=)[^\r\n"]', re.IGNORECASE)


class ByteEdits(NamedTuple):
    """Texts that replace the bytes from `starts` to `ends`."""

    starts: Ints
    ends: Ints
    texts: pa.Array


class CsvWriter:
    def __init__(self, source: CsvTable, changes: TableChanges, output_format: str | None) -> None:
        self._source, self._field_index, self._changes = source, source.field_index, changes
        self._value_columns, self._number_format = changes.table.source_value_columns, changes.number_format
        self._delimiter, self._data_lines = source.field_index.delimiter.decode(), source.data_region.data_lines
        self._alignment = source.field_index.alignment
        self._separator = self._delimiter * (self._alignment.min_gap if self._alignment else 1)
        self._output_delimiter = self._select_output_delimiter(output_format)
        self._padded_line_offsets = self._get_line_offsets(source.field_index.padded_lines)
        self._is_kept = np.ones(source.row_count, bool)
        self._is_kept[changes.table.superseded_rows] = False
        line_edits = [*self._iter_header_edits(), *self._iter_insertion_edits(), self._delete_removed_rows()]
        self._line_edits = _merge_edits(line_edits)

    def write(self, sink: BinaryIO) -> None:
        encoding = self._source.dialect and self._source.dialect.encoding
        encoder = codecs.getincrementalencoder(get_codec_name(encoding))() if encoding else None
        for part in map_blocks(self._render_block, iter_blocks(self._source.row_count, len(self._source.column_names))):
            sink.write(encoder.encode(str(part, "utf-8")) if encoder else part)

    def _select_output_delimiter(self, output_format: str | None) -> str:
        if output_format == "tsv":
            return "\t"
        if output_format == "csv_without_tabs" and self._delimiter == "\t":
            # CSV has semicolons in the locales that have a decimal comma.
            return ";" if self._changes.table.decimal_comma_mask.any() else ","
        return self._delimiter

    def _render_block(self, rows: slice) -> memoryview:
        """Return the output for `rows` and the lines up to the next row. The first block starts at byte 0."""
        field_index, is_last = self._field_index, rows.stop == self._source.row_count
        start = int(self._get_line_offsets(self._data_lines[rows.start])) if rows.start else 0
        stop = len(field_index.data) if is_last else int(self._get_line_offsets(self._data_lines[rows.stop]))
        edit_range = slice(*np.searchsorted(self._line_edits.starts, (start, stop + is_last)))
        line_edits = ByteEdits._make(text[edit_range] for text in self._line_edits)
        edits = _merge_edits([line_edits, *self._iter_row_edits(rows)])
        keeps_delimiter = self._output_delimiter == self._delimiter
        if keeps_delimiter and len(field_index.padded_lines):
            edits = _merge_edits([edits, self._delete_unused_padding(edits, start, stop)])
        text = _apply_edits(field_index.data, start, stop, edits)
        if text and not keeps_delimiter:
            text_fields = tokenize_csv(bytes(text), field_index.delimiter, field_index.is_padded, self._alignment)
            text = _replace_delimiter(text_fields, self._output_delimiter)
        return text[: len(text) - self._count_line_end_padding() * is_last]

    def _count_line_end_padding(self) -> int:
        """Return the length of the line end that the tokenizer appended, if it is still there."""
        ends_with_row = self._data_lines[-1] == len(self._field_index.line_first_fields) - 2
        return 0 if ends_with_row and not self._is_kept[-1] else self._field_index.appended_byte_count

    def _delete_removed_rows(self) -> ByteEdits:
        lines = self._data_lines[~self._is_kept]
        return _delete_ranges(self._get_line_offsets(lines), self._get_line_offsets(lines + 1))

    def _delete_unused_padding(self, edits: ByteEdits, start: int, stop: int) -> ByteEdits:
        """Delete the fields that were added to short rows between two offsets, except up to the last one in `edits`."""
        field_index = self._field_index
        first_line, stop_line = np.searchsorted(self._padded_line_offsets, (start, stop))
        ends = field_index.get_line_ends(field_index.padded_lines[first_line:stop_line])
        edited_ends = np.r_[0, edits.ends][np.searchsorted(edits.starts, ends, "right")]
        starts = np.maximum(ends - field_index.padding_lengths[first_line:stop_line], edited_ends)
        return _delete_ranges(starts[starts < ends], ends[starts < ends])

    def _get_line_offsets(self, lines: Ints) -> Ints:
        return self._field_index.field_offsets[self._field_index.line_first_fields[lines]]

    def _iter_row_edits(self, rows: slice) -> Iterator[ByteEdits]:
        block = self._changes.get_block(slice(None), rows)
        is_kept = self._is_kept[rows]
        row, field = np.divmod(np.flatnonzero((block.changed_mask & is_kept).T), len(self._value_columns))
        first_fields = self._source.get_field_indices(0, rows)
        fills = self._number_format.format_values(block.values[field, row], block.series_index[field, row])
        yield self._replace_cells(first_fields[row] + self._value_columns[field], fills)
        if not self._changes.flags:
            return
        fields, columns = np.array([*self._changes.existing_flag_columns.items()], int).reshape(-1, 2).T
        stale_mask = block.stale_flag_mask[fields] & is_kept
        cells = (first_fields + columns[:, None])[stale_mask]
        yield self._replace_cells(cells, _format_flags(block.filled_mask[fields][stale_mask]))
        ends = self._field_index.get_field_ends(first_fields[is_kept] + len(self._source.column_names) - 1)
        yield ByteEdits(ends, ends, self._format_new_flags(block.filled_mask[:, is_kept]))

    def _replace_cells(self, indices: Ints, texts: pa.Array) -> ByteEdits:
        if not self._alignment:
            return _replace_fields(self._field_index, indices, texts)
        starts, widths = self._field_index.field_offsets[indices], self._measure_widths(indices)
        return ByteEdits(starts, starts + widths, self._align_right(texts, widths))

    def _measure_widths(self, indices: Ints) -> Ints:
        """Return the length of each aligned field with the spaces before its text, but not those after."""
        return strings.get_lengths(
            strings.replace_pattern(self._field_index.get_raw_fields(indices), r"(\S) +$", r"\1")
        )

    def _align_right(self, texts: pa.Array, widths: Ints) -> pa.Array:
        texts = strings.replace_pattern(strings.trim_whitespace(texts), "^$", _ALIGNED_EMPTY_CELL)
        lengths = np.maximum(widths - strings.get_lengths(texts), len(self._separator) - 1)
        return strings.join_texts(arrays.build_binary_array(b" " * lengths.sum(), np.r_[0, np.cumsum(lengths)]), texts)

    def _format_new_flags(self, filled_mask: Mask) -> pa.Array:
        """Return the new flag cells of each row, each after a separator."""
        flags, width = filled_mask[list(self._changes.new_flag_columns)].T, len(self._separator) + 1
        data = np.full((*flags.shape, width), ord(self._delimiter), np.uint8)
        data[..., -1] = flags.view(np.uint8) + ord("0")
        return arrays.build_binary_array(data.ravel(), np.arange(len(flags) + 1) * width * flags.shape[1])

    def _iter_header_edits(self) -> Iterator[ByteEdits]:
        """Append the names of new flag columns to the header, and empty cells to other lines of full width."""
        if not self._changes.new_flag_columns:
            return
        field_index, region, delimiter = self._field_index, self._source.data_region, self._delimiter
        names = quote_fields(escape_formulas(arrays.from_strings(self._changes.new_flag_columns.values())), delimiter)
        header = delimiter * region.omitted_name_count + self._separator.join(["", *strings.to_list(names)])
        widened = field_index.mark_full_lines(column_count := len(self._source.column_names))
        widened[region.data_lines] = widened[region.truncated_line or len(widened) :] = False
        widened[region.header_lines] = True
        lines = np.flatnonzero(widened)
        texts = arrays.from_strings(["" if self._alignment else delimiter * len(names), header])
        first_fields = field_index.line_first_fields
        ends = field_index.get_field_ends(np.minimum(first_fields[lines + 1], first_fields[lines] + column_count) - 1)
        yield ByteEdits(ends, ends, arrays.take_elements(texts, np.isin(lines, region.header_lines).astype(int)))

    def _iter_insertion_edits(self) -> Iterator[ByteEdits]:
        if (inserted := self._changes.inserted_rows) is None:
            return
        series = inserted.get_series_indices()
        values = self._changes.values[series, inserted.step_index]
        filled_mask = ~np.isnan(values)
        fills, count = self._number_format.format_values(values.ravel(), series.ravel()), len(inserted.step_index)
        new_cells = {c: fills[index * count :][:count] for index, c in enumerate(self._value_columns.tolist())}
        new_cells |= {c: _format_flags(filled_mask[index]) for index, c in self._changes.existing_flag_columns.items()}
        new_cells |= {c: self._apply_column_quoting(c, texts) for c, texts in inserted.format_time_columns().items()}
        columns = range(len(self._source.column_names))
        cells = [new_cells[c] if c in new_cells else self._copy_template_cells(inserted, c) for c in columns]
        if self._alignment:
            widths = self._measure_widths(self._source.get_field_indices(np.array(columns), np.array([0])))
            cells = list(map(self._align_right, cells, widths, strict=True))
        lines = strings.join_texts(*cells, separator=self._delimiter)
        lines = strings.join_texts(lines, self._format_new_flags(filled_mask), self._field_index.newline.decode())
        # Insert after the previous row, unless it is of another group: a header may lie between the groups.
        groups, data_lines = self._changes.table.row_index.group_index, self._data_lines
        positions = inserted.insertion_index
        follows_other_group = (groups[positions - 1] != inserted.group_index) & (positions < len(data_lines))
        next_line, previous_line = data_lines[positions.clip(max=len(data_lines) - 1)], data_lines[positions - 1]
        starts = self._get_line_offsets(np.where((positions == 0) | follows_other_group, next_line, previous_line + 1))
        yield ByteEdits(starts, starts, lines)

    def _copy_template_cells(self, inserted: InsertedRows, column: int) -> pa.Array:
        if (rows := inserted.find_template_rows(column)) is None:
            return _build_empty_texts(len(inserted.step_index))
        return arrays.take_elements(self._source.get_raw_texts(np.full(len(rows), column), rows), inserted.group_index)

    def _apply_column_quoting(self, column: int, texts: pa.Array) -> pa.Array:
        """Add the quotes and padding that the first cell of `column` has."""
        example = self._source.get_raw_texts(np.array([column]), np.array([0]))
        edges = strings.extract_groups(example, r'(?s)^(?P<before>[\s"]*).*?(?P<after>[\s"]*)$')
        before, after = (strings.to_list(edge)[0] for edge in edges)
        is_verbatim = '"' in before or self._separator != self._delimiter
        return strings.join_texts(before, texts if is_verbatim else quote_fields(texts, self._delimiter), after)


def _replace_fields(field_index: CsvFieldIndex, indices: Ints, texts: pa.Array) -> ByteEdits:
    return ByteEdits(field_index.field_offsets[indices], field_index.get_field_ends(indices), texts)


def _delete_ranges(starts: Ints, ends: Ints) -> ByteEdits:
    return ByteEdits(starts, ends, _build_empty_texts(len(starts)))


def _build_empty_texts(count: int) -> pa.Array:
    return arrays.build_binary_array(b"", np.zeros(count + 1, int))


def _replace_delimiter(field_index: CsvFieldIndex, delimiter: str) -> memoryview:
    """Return the text of `field_index` with a new `delimiter`, quoting the cells that then need it."""
    data = np.frombuffer(field_index.data, np.uint8).copy()
    data[np.delete(field_index.field_offsets[1:], field_index.line_first_fields[1:] - 1) - 1] = ord(delimiter)
    first_bytes = data[field_index.field_offsets[:-1]]
    single_cells = field_index.line_first_fields[:-1][np.diff(field_index.line_first_fields) == 1]
    is_verbatim = first_bytes == ord('"')
    # Readers recognize a comment line by its first byte, so it must stay unquoted.
    is_verbatim[single_cells] |= first_bytes[single_cells] == ord("#")
    indices = np.flatnonzero(~is_verbatim)
    texts = quote_fields(arrays.take_elements(field_index.texts, indices), delimiter)
    converted = _apply_edits(data.tobytes(), 0, len(data), _replace_fields(field_index, indices, texts))
    return memoryview(_QUOTED_SEP_LINE.sub(rb"\g<1>" + delimiter.encode(), converted))


def _format_flags(filled_mask: Mask) -> pa.Array:
    return arrays.build_binary_array(filled_mask.astype(np.uint8) + ord("0"), np.arange(len(filled_mask) + 1))


def _merge_edits(edits: list[ByteEdits]) -> ByteEdits:
    """Return the edits sorted by start offset. Those at one offset keep their order."""
    edits = [edit for edit in edits if len(edit.starts)] or edits[:1]
    starts = np.concatenate([edit.starts for edit in edits])
    if len(edits) == 1 and (starts[1:] >= starts[:-1]).all():
        return edits[0]
    order = np.argsort(starts, kind="stable")
    ends, texts = np.concatenate([edit.ends for edit in edits]), [edit.texts for edit in edits]
    return ByteEdits(starts[order], ends[order], arrays.take_elements(pa.concat_arrays(texts), order))


def _apply_edits(data: bytes, start: int, stop: int, edits: ByteEdits) -> memoryview:
    """Split the bytes from `start` to `stop` into segments, and replace every second one by an edit."""
    cuts = np.empty(2 * len(edits.starts) + 2, np.int32)
    cuts[0], cuts[1:-1:2], cuts[2::2], cuts[-1] = start, edits.starts, edits.ends, stop
    order = np.arange(len(cuts) - 1, dtype=np.int32)
    order[1::2] = np.arange(len(order), len(order) + len(edits.starts))
    segments = pa.concat_arrays([arrays.build_binary_array(data, cuts), edits.texts])
    return arrays.get_binary_buffers(arrays.take_elements(segments, order))[0].data

"""Per-line statistics of a tokenized CSV file, and the column count, column types and header that they imply."""

import numpy as np
import pyarrow as pa

from tscomplete_cli.errors import InputError
from tscomplete_cli.missing_data.gaps import expand_runs
from tscomplete_cli.panel import Ints, Mask
from tscomplete_cli.parallel import sample_indices
from tscomplete_cli.tables import arrays, strings
from tscomplete_cli.tables.formats.column_names import is_time_name, parse_numbered_columns
from tscomplete_cli.tables.sources.csv_tokenizer import CsvFieldIndex
from tscomplete_cli.tables.sources.raw_table import CellType, classify_cells, infer_column_types

_SAMPLE_ROWS, _SAMPLE_CELLS = 10, 20_000
_MAX_HEADER_CANDIDATES = 20
_MIN_TRUNCATION_EVIDENCE = 20
"""A short number counts as truncated if more than this many others have equal decimal lengths. A judgement."""


class CsvLines:
    """Arrays have shape (line_count,) or (column_count,). A full line is one with `column_count` fields."""

    def __init__(self, field_index: CsvFieldIndex, column_count: int | None = None) -> None:
        self.field_index = field_index
        line_offsets = field_index.field_offsets[field_index.line_first_fields[:-1]]
        self.field_counts = np.diff(field_index.line_first_fields)
        self.byte_lengths = field_index.get_field_ends(field_index.line_first_fields[1:] - 1) - line_offsets
        self.nonblank_mask = self.byte_lengths >= self.field_counts
        """Whether each line contains anything but delimiters."""
        if not self.nonblank_mask.any():
            raise InputError("the input is empty")
        self.comment_mask = np.frombuffer(field_index.data, np.uint8)[line_offsets] == ord("#")
        self.column_count = column_count or self._infer_column_count()
        self.full_width_mask = field_index.mark_full_lines(self.column_count)
        self.field_counts[self.full_width_mask] = self.column_count
        sample = self._sample_cell_types()
        self.empty_fractions = (sample == CellType.EMPTY).sum(axis=0) / max(len(sample), 1)
        self.column_types = infer_column_types(sample)
        self.used_column_count = int(np.flatnonzero(self.column_types != CellType.EMPTY).max(initial=0)) + 1
        """The number of columns up to the last one that is not empty."""
        self.numeric_column_mask = np.isin(self.column_types, (CellType.NUMBER, CellType.QUANTITY))
        self.has_time_column = CellType.TIME in self.column_types
        time_counts = (sample == CellType.TIME).sum(axis=0) * (self.column_types == CellType.TIME)
        self.anchor_column = int(np.argmax(time_counts if self.has_time_column else self.numeric_column_mask))
        """The column that best distinguishes data rows from non-data lines: the time, or else the first numeric one."""

    def _infer_column_count(self) -> int:
        """Return the most common field count, weighted by min(field_count - 0.9, 8) so that rows outweigh a title.

        Empty lines have no weight, and comments only break ties. The weights are judgements.
        """
        line_weights = np.where(self.comment_mask, 1e-3, 1) * (self.byte_lengths > 0)
        weighted_counts = np.bincount(self.field_counts, line_weights)
        return int(np.argmax(weighted_counts * np.minimum(np.arange(len(weighted_counts)) - 0.9, 8)))

    def _sample_cell_types(self) -> Ints:
        """Return the cell types of a sample of full lines from the last two thirds, which lie below any header."""
        lines = np.flatnonzero(self.full_width_mask & self.nonblank_mask)
        if np.count_nonzero(~self.comment_mask[lines]) > 1:
            lines = lines[~self.comment_mask[lines]]
        lines = lines[(len(lines) + 1) // 3 :]
        sample = sample_indices(len(lines), max(_SAMPLE_ROWS, _SAMPLE_CELLS // self.column_count))
        return self.classify_full_lines(lines[sample])

    def get_fields(self, lines: Ints) -> tuple[pa.Array, Ints]:
        """Return the concatenated fields of `lines`, and the index in the result at which each line starts."""
        field_counts = self.field_counts[lines]
        field_indices = expand_runs(self.field_index.line_first_fields[lines], field_counts)
        return arrays.take_elements(self.field_index.texts, field_indices), np.cumsum(field_counts) - field_counts

    def classify_full_lines(self, full_lines: Ints) -> Ints:
        """Return the `CellType` of each field, with shape (len(full_lines), column_count)."""
        return classify_cells(self.get_fields(full_lines)[0]).reshape(-1, self.column_count)

    def get_column(self, column: int, full_lines: Ints) -> pa.Array:
        return arrays.take_elements(self.field_index.texts, self.field_index.line_first_fields[full_lines] + column)

    def get_field_strings(self, line: int) -> list[str]:
        return strings.to_list(strings.trim_whitespace(self.field_index.get_line_fields(line)))

    def get_names(self, line: int) -> list[str]:
        """Return the fields of `line` up to the last one that is not empty."""
        names = self.get_field_strings(line)
        return names[: max((index for index, name in enumerate(names, 1) if name), default=0)]

    def find_truncated_numbers(self, column: int, lines: Ints, reference_lines: Ints) -> Mask:
        """Return the mask of `lines` whose number in `column` is shortened.

        Its text after the integer part is then shorter than in the `reference_lines`, which all agree.
        """
        fields = self.get_column(column, np.r_[lines, reference_lines])
        integers, remainders = strings.extract_groups(fields, r"^\s*[-+]?(?P<integer>\d+)(?P<remainder>.*)$")
        is_number, lengths = strings.get_lengths(integers) > 0, strings.get_lengths(remainders)
        reference = lengths[len(lines) :][is_number[len(lines) :]]
        has_fixed_length = len(reference) > _MIN_TRUNCATION_EVIDENCE and np.ptp(reference) == 0
        return np.asarray(is_number & (lengths < (reference[0] if has_fixed_length else 0)))[: len(lines)]


def find_header(lines: CsvLines, table_start: int, first_row: int) -> int | None:
    """Return the index of the header line, or None if there is none. `first_row` is the line of the first data row.

    The candidates are the lines from `table_start` to `first_row` that have no timestamp and are within one field of
    the column count, not counting empty columns at the end.
    If the best one leaves several columns unnamed, `first_row` is the header if its numbers form a time axis.
    """
    min_width, widths = min(lines.column_count - 1, lines.used_column_count), lines.field_counts[:first_row]
    has_similar_width = (widths >= min_width) & (widths <= lines.column_count + 1) & lines.nonblank_mask[:first_row]
    candidates: list[int] = np.flatnonzero(has_similar_width)[-_MAX_HEADER_CANDIDATES:].tolist()
    candidates = [line for line in candidates if line >= table_start and not _has_time(lines, line)]
    best_line = max(candidates, key=lambda line: _score_header(lines, line), default=None)
    name_count = 0 if best_line is None else sum(map(bool, lines.get_field_strings(best_line)))
    if name_count >= max(1, min_width):
        return best_line
    can_be_transposed = not lines.has_time_column and first_row < len(lines.field_counts)
    if can_be_transposed and parse_numbered_columns(lines.get_field_strings(first_row)):
        return first_row
    if name_count and lines.full_width_mask[best_line]:
        return best_line
    line = first_row - 1
    if line >= 0 and lines.nonblank_mask[line] and not lines.comment_mask[line] and lines.field_counts[line] > 1:
        raise _build_width_mismatch_error(lines, line, first_row)
    return None


def _has_time(lines: CsvLines, line: int) -> bool:
    anchor = lines.field_index.get_line_fields(line)[lines.anchor_column :][:1]
    return bool(lines.has_time_column and lines.full_width_mask[line] and classify_cells(anchor)[0] == CellType.TIME)


def _score_header(lines: CsvLines, line: int) -> tuple[int, ...]:
    """Return a sort key, most significant criterion first. Among equal keys, `max` selects the earliest line."""
    names = lines.get_field_strings(line)
    name_count = sum(map(bool, names))
    return (
        (name_count >= lines.column_count - 1 and not lines.comment_mask[line]) or names[0] == "#",
        name_count <= lines.column_count,
        name_count,
        any(map(is_time_name, names[lines.anchor_column :][:1])),
        bool(lines.full_width_mask[line]),
        len(set(names)),
    )


def parse_header_names(lines: CsvLines, header: int | None, first_row: int) -> list[str]:
    """Return `column_count` names, empty for unnamed columns. Raise InputError if the header's width does not fit."""
    if header is None:
        return [""] * lines.column_count
    names = lines.get_field_strings(header)
    if names[0] != "#":
        names[0] = names[0].lstrip("#")
    if not any(names[lines.column_count :]) and len(names) >= lines.column_count:
        return names[: lines.column_count]
    if len(names) < lines.column_count and first_row < len(lines.full_width_mask):
        if len(names) >= lines.used_column_count:
            return names + [""] * (lines.column_count - len(names))
        # R omits the header field of its row names, which are either quoted or numbered from 1.
        row_text = lines.field_index.get_line_texts(np.array([first_row]))[0].as_py()
        if len(names) == lines.column_count - 1 and row_text.startswith((b'"', b"1" + lines.field_index.delimiter)):
            return ["", *names]
    raise _build_width_mismatch_error(lines, header, first_row)


def _build_width_mismatch_error(lines: CsvLines, header: int, row: int) -> InputError:
    return InputError(
        f"{lines.field_index.describe_line(row)} has {lines.column_count} fields, "
        f"but the header on {lines.field_index.describe_line(header)} has {lines.field_counts[header]}; "
        "fix one of them, or check --delimiter"
    )

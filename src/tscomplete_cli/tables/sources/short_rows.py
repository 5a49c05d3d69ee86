"""Detection of rows that omit their trailing empty fields, as opposed to rows that are damaged."""

import numpy as np

from tscomplete_cli.panel import Ints, Mask
from tscomplete_cli.parallel import sample_indices
from tscomplete_cli.tables import arrays, strings
from tscomplete_cli.tables.sources.csv_lines import CsvLines
from tscomplete_cli.tables.sources.raw_table import CellType, classify_cells

_HEADER_LINE_COUNT = 3
"""The number of lines directly above the rows whose width may be that of the table. A judgement."""
_MAX_DAMAGED_FRACTION = 0.02
"""Short rows that are more frequent than this are intentional. A judgement."""
_SAMPLE_ROWS = 1000


def pad_short_rows(lines: CsvLines, is_row: Mask, first_row: int) -> CsvLines | None:
    """Return `lines` with the omitted fields added, or None if no row omits any.

    `is_row` marks the full lines that are data rows, and `first_row` is the first of them.
    """
    is_row = is_row | _find_irregular_rows(lines)
    body_start = int(np.flatnonzero((lines.nonblank_mask & ~is_row)[:first_row]).max(initial=-1)) + 1
    header_lines = range(max(body_start - _HEADER_LINE_COUNT, 0), body_start)
    header_widths = {len(lines.get_names(line)) for line in header_lines if not lines.comment_mask[line]}
    if max(header_widths, default=0) <= lines.column_count and not (is_row & ~lines.full_width_mask).any():
        return None
    rows = np.flatnonzero(is_row[body_start:]) + body_start
    column_count = _infer_table_width(lines, rows, header_widths)
    short_rows = rows[lines.field_counts[rows] < column_count]
    if lines.field_index.appended_byte_count and len(is_row) - 1 in short_rows[-1:]:
        # A last line with no terminator is truncated, unless an earlier row has its width.
        counts = lines.field_counts[short_rows]
        short_rows = short_rows if counts[-1] in counts[:-1] else short_rows[:-1]
    if not len(short_rows):
        return None
    full_rows = rows[lines.full_width_mask[rows]]
    sample = full_rows[sample_indices(len(full_rows), _SAMPLE_ROWS)]
    is_intact = _find_intentional_omissions(lines, short_rows, sample)
    last_columns = lines.field_counts[short_rows] - 1
    for column in set(last_columns[last_columns < lines.column_count].tolist()):
        ends_here = last_columns == column
        is_intact[ends_here] &= ~lines.find_truncated_numbers(column, short_rows[ends_here], sample)
    if not is_intact.any():
        return None
    return CsvLines(lines.field_index.pad_lines(short_rows[is_intact], column_count), column_count)


def _find_irregular_rows(lines: CsvLines) -> Mask:
    """Mark the lines that are not full, but have a timestamp or, with no time column, a number at the anchor."""
    mask: Mask = ~lines.full_width_mask & ~lines.comment_mask & (lines.field_counts > lines.anchor_column)
    candidates = np.flatnonzero(mask)
    anchor_types = classify_cells(lines.get_column(lines.anchor_column, candidates))
    is_row = anchor_types == (CellType.TIME if lines.has_time_column else CellType.NUMBER)
    mask[candidates] = is_row & (candidates != lines.field_index.unclosed_quote_line)
    return mask


def _infer_table_width(lines: CsvLines, rows: Ints, widths: set[int]) -> int:
    """Return the largest of the header `widths` that exceeds most rows, if some row has it or no other header fits."""
    # Rows of one field under a wider header more likely have another delimiter.
    needs_wide_row = lines.column_count == 1 or bool(widths & {lines.column_count - 1, lines.column_count})
    first_fields = lines.field_index.line_first_fields
    row_widths = first_fields[rows + 1] - first_fields[rows]
    return max([lines.column_count, *(width for width in widths if not needs_wide_row or width in row_widths)])


def _find_intentional_omissions(lines: CsvLines, short_rows: Ints, full_rows: Ints) -> Mask:
    """Return the mask of `short_rows` whose absent fields are the last ones. `full_rows` is a sample.

    Fixed-width text shows this by position. Otherwise a row may have lost any of its fields, unless the omission is
    systematic, or the row ends in a value and the remaining columns are empty in most rows. A systematic writer omits
    the fields often, in every row that it can, or in blocks of consecutive rows as a spreadsheet does.
    """
    field_index, counts = lines.field_index, lines.field_counts[short_rows]
    if field_index.alignment:
        return np.full(len(short_rows), bool(field_index.alignment.column_ends))
    always_omits = strings.get_lengths(lines.get_column(lines.column_count - 1, full_rows)).all()
    is_frequent = len(short_rows) > max(2, _MAX_DAMAGED_FRACTION * len(lines.field_counts))
    if is_frequent or (len(short_rows) > 1 and (always_omits or (np.diff(short_rows) == 1).any())):
        return np.ones(len(short_rows), bool)
    last_fields = arrays.take_elements(field_index.texts, field_index.line_first_fields[short_rows] + counts - 1)
    dense_count = np.flatnonzero(lines.empty_fractions <= 0.5).max(initial=0) + 1
    return np.asarray((counts >= dense_count) & (strings.get_lengths(last_fields) > 0))

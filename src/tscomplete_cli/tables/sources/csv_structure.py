"""Classification of the lines of a CSV file as header, data rows and non-data lines (titles, units, totals).

The thresholds are judgements.
"""

from dataclasses import dataclass

import numpy as np

from tscomplete_cli.errors import InputError
from tscomplete_cli.panel import Ints, Mask
from tscomplete_cli.parallel import iter_blocks
from tscomplete_cli.tables import arrays, strings
from tscomplete_cli.tables.formats.column_names import is_time_name
from tscomplete_cli.tables.sources.csv_lines import CsvLines, find_header, parse_header_names
from tscomplete_cli.tables.sources.csv_tokenizer import CsvFieldIndex
from tscomplete_cli.tables.sources.raw_table import BadRowHandler, CellType, classify_cells
from tscomplete_cli.tables.sources.short_rows import pad_short_rows

_MAX_HEADER_CANDIDATES = 100
_SUMMARY_ROW_PATTERN = r"^\W*(grand |sub)?(totals?|sum|average|mean|min|max)\b"
_MAX_PREAMBLE_LINES = 500


@dataclass(frozen=True)
class DataRegion:
    column_names: list[str]
    column_types: Ints
    data_lines: Ints
    """The line indices of the data rows."""
    header_lines: Ints
    """The line indices of the header and its repetitions."""
    non_data_line_count: int
    """The number of other lines that are not blank."""
    truncated_line: int | None = None
    """The index of the last line, if it is incomplete."""
    omitted_name_count: int = 0
    """The number of empty fields that end the data rows, and that the header lacks."""


def find_data_region(field_index: CsvFieldIndex, bad_rows: BadRowHandler) -> tuple[CsvFieldIndex, DataRegion]:
    """Locate the header and the data rows. Lines with data but the wrong field count are passed to `bad_rows`.

    The returned index has the trailing empty fields that rows omit.
    """
    lines = CsvLines(field_index)
    is_row, table_start, first_row = _locate_rows(lines)
    if padded_lines := pad_short_rows(lines, is_row, first_row):
        lines, field_index = padded_lines, padded_lines.field_index
        is_row, table_start, first_row = _locate_rows(lines)
    header = find_header(lines, table_start, first_row)
    first_row += header == first_row
    names = parse_header_names(lines, header, first_row)
    body_start = first_row if header is None else header + 1
    is_row[:body_start] = False
    if not lines.has_time_column:
        # Between the header and the first observation, a line with text in a numeric column holds units.
        early_rows = np.flatnonzero(is_row[:first_row])
        cell_types = lines.classify_full_lines(early_rows)[:, lines.numeric_column_mask]
        is_row[early_rows] = (cell_types != CellType.TEXT).all(axis=1)
    header_lines = _find_duplicate_lines(lines, np.array([] if header is None else [header], int))
    is_row[header_lines] = False
    truncated_line = len(is_row) - 1 if _is_last_line_truncated(lines, is_row) else None

    is_non_data = lines.nonblank_mask & ~is_row
    is_non_data[header_lines] = False
    if truncated_line is not None:
        is_row[truncated_line] = is_non_data[truncated_line] = False
    # Concatenated exports repeat their titles. Any other line below the header may still be a data row.
    titles = _find_duplicate_lines(lines, np.flatnonzero(is_non_data[:first_row]))
    ambiguous_lines = np.flatnonzero(is_non_data[body_start:]) + body_start
    ambiguous_lines = ambiguous_lines[~np.isin(ambiguous_lines, titles[titles >= first_row])]
    _check_same_columns(lines, ambiguous_lines[ambiguous_lines >= first_row], names)
    is_outside = (ambiguous_lines < first_row) | (ambiguous_lines > np.flatnonzero(is_row).max(initial=first_row - 1))
    intended_rows = ambiguous_lines[~_find_non_data_lines(lines, ambiguous_lines, is_outside)]
    is_non_data[intended_rows], is_row[intended_rows] = False, lines.full_width_mask[intended_rows]
    malformed = intended_rows[~lines.full_width_mask[intended_rows]]
    bad_rows.reject_rows(len(malformed), lambda: field_index.describe_malformed_line(malformed[0], len(names)))

    if not len(rows := np.flatnonzero(is_row)):
        raise InputError("the table has a header and no rows")
    omitted_count = 0 if header is None or names[-1] else max(len(names) - int(lines.field_counts[header]), 0)
    non_data_count = int(is_non_data.sum())
    region = DataRegion(names, lines.column_types, rows, header_lines, non_data_count, truncated_line, omitted_count)
    return field_index, region


def _locate_rows(lines: CsvLines) -> tuple[Mask, int, int]:
    """Return the mask of the definite data rows, the first line that can be the header, and the first data row."""
    is_row = _find_definite_rows(lines)
    table_start = _find_table_start(lines, is_row)
    is_row[:table_start] = False
    return is_row, table_start, _find_first_row(lines, is_row)


def _find_table_start(lines: CsvLines, is_row: Mask) -> int:
    """Return the header line that follows a metadata table and a blank line, or 0 if there is none.

    Metadata that resembles data rows must have under a tenth of the rows, and no name in common with a header that
    names a time. Otherwise it is the first part of the data.
    """
    nonblank_lines = np.flatnonzero(lines.nonblank_mask[:_MAX_PREAMBLE_LINES])
    for index in reversed(np.flatnonzero(np.diff(nonblank_lines) > 1).tolist()):
        lines_above, line = nonblank_lines[: index + 1], int(nonblank_lines[index + 1])
        if is_row[line] or len(names := list(filter(None, lines.get_field_strings(line)))) < lines.used_column_count:
            continue
        is_header = len(names) > 1 and (classify_cells(arrays.from_strings(names)) == CellType.TEXT).all()
        if not is_header or CellType.NUMBER not in classify_cells(lines.get_fields(lines_above[-1:])[0]):
            continue
        if not is_row[:line].any():
            return line
        texts_above = strings.to_list(strings.trim_whitespace(lines.get_fields(lines_above)[0]))
        if is_row[:line].sum() < is_row.sum() / 10 and any(map(is_time_name, names)) and not {*names} & {*texts_above}:
            return line
    return 0


def _find_definite_rows(lines: CsvLines) -> Mask:
    """Mark the full lines whose anchor is a timestamp or, with no time column, a number or a missing value."""
    is_row: Mask = lines.full_width_mask.copy()
    full_lines = np.flatnonzero(is_row)
    if lines.has_time_column or lines.numeric_column_mask.any():
        anchor_types = classify_cells(lines.get_column(lines.anchor_column, full_lines))
        is_row[full_lines] = anchor_types == CellType.TIME if lines.has_time_column else anchor_types < CellType.TIME
    if not lines.has_time_column:
        # In a single-column file an empty line is a missing value, except after the last nonempty line.
        last_line = np.flatnonzero(lines.byte_lengths)[-1]
        is_row[last_line + 1 :] = False
        if lines.column_types[0] != CellType.TEXT:
            is_row &= ~lines.comment_mask
            last_text = lines.field_index.get_line_texts(np.array([last_line]))
            is_row[last_line] &= ~strings.match_pattern(last_text, _SUMMARY_ROW_PATTERN)[0]
    return is_row


def _find_first_row(lines: CsvLines, is_row: Mask) -> int:
    """Return the index of the first line in which most nonempty cells of the numeric columns have the column's type.

    With a time column one such cell suffices, and the timestamped rows directly above that line are included.
    """
    if not (lines.has_time_column or lines.numeric_column_mask.any()):
        return min(int(np.argmax(lines.full_width_mask & ~lines.comment_mask)) + 1, len(is_row))
    candidates = np.flatnonzero(is_row & lines.nonblank_mask)
    if not len(candidates):
        raise InputError("found no rows of numbers; check --delimiter")
    # The blocks are small, since the first one nearly always contains a match.
    for block in iter_blocks(len(candidates), 100 * lines.column_count):
        cell_types = lines.classify_full_lines(candidates[block])[:, lines.numeric_column_mask]
        match_counts = (cell_types == lines.column_types[lines.numeric_column_mask]).sum(axis=1)
        is_match = match_counts > (0 if lines.has_time_column else (cell_types != CellType.EMPTY).sum(axis=1) / 2)
        first_row = candidates[block][is_match.argmax()]
        if is_match.any():
            break
    if lines.has_time_column:
        first_row = np.flatnonzero((lines.nonblank_mask & ~is_row)[:first_row]).max(initial=-1) + 1
    return int(first_row + is_row[first_row:].argmax())


def _find_duplicate_lines(lines: CsvLines, originals: Ints) -> Ints:
    """Return the indices of `originals` and of all later lines with the same text."""
    if not len(originals):
        return originals
    # A line terminator or a byte order mark can change the length by up to 4 bytes.
    similar_lengths = (lines.byte_lengths[originals, None] + np.arange(-4, 5)).ravel()
    is_candidate = np.isin(lines.byte_lengths, similar_lengths)
    is_candidate &= np.isin(lines.field_counts, lines.field_counts[originals])
    candidates = np.flatnonzero(is_candidate[originals[0] :]) + originals[0]
    match_indices = arrays.find_indices(*map(lines.field_index.get_line_texts, (candidates, originals)))
    return np.extract(match_indices >= 0, candidates)


def _is_last_line_truncated(lines: CsvLines, is_row: Mask) -> bool:
    """Return whether the last line has no terminator, and either too few fields or a shortened last number."""
    last_line = len(is_row) - 1
    if not lines.field_index.appended_byte_count or last_line == 0:
        return False
    if not lines.full_width_mask[last_line]:
        return bool(lines.field_counts[last_line] <= lines.column_count and not lines.comment_mask[last_line])
    previous_rows = np.flatnonzero(is_row[:last_line])[-50:]
    return bool(lines.find_truncated_numbers(lines.column_count - 1, np.array([last_line]), previous_rows)[0])


def _find_non_data_lines(lines: CsvLines, candidates: Ints, is_outside: Mask) -> Mask:
    """Return the mask of `candidates` that are comments, have no number, or are labelled and outside the data rows.

    `is_outside` marks the candidates above the first data row or below the last.
    """
    if not len(candidates):
        return is_outside
    fields, line_starts = lines.get_fields(candidates)
    texts, is_full = lines.field_index.get_line_texts(candidates), lines.full_width_mask[candidates]
    cell_types = classify_cells(fields)
    # #N/A in the first column is a missing value, not a comment.
    is_comment = lines.comment_mask[candidates] & (cell_types[line_starts] != CellType.EMPTY)
    is_comment |= strings.match_pattern(texts, "^# ")
    number_counts = np.add.reduceat(np.isin(cell_types, (CellType.NUMBER, CellType.TIME)), line_starts, dtype=int)
    is_non_data = number_counts <= (is_outside & (cell_types[line_starts] == CellType.TEXT))

    row_types = lines.classify_full_lines(candidates[is_full])
    # With no time column, dropping an interior row would shift later steps, so it is left for cell validation.
    lacks_numbers = ~(row_types == lines.column_types)[:, lines.numeric_column_mask].any(axis=1)
    lacks_numbers &= lines.has_time_column | is_outside[is_full]
    has_label = strings.match_pattern(texts, _SUMMARY_ROW_PATTERN)[is_full]
    has_label |= row_types[:, lines.anchor_column] == CellType.TEXT
    has_label &= ~strings.match_pattern(lines.get_column(lines.anchor_column, candidates[is_full]), r"\d")
    is_non_data[is_full] = lacks_numbers | has_label & is_outside[is_full]
    is_non_data &= candidates != lines.field_index.unclosed_quote_line
    return np.asarray(is_non_data | is_comment | (strings.get_lengths(texts) == 0))


def _check_same_columns(lines: CsvLines, candidates: Ints, names: list[str]) -> None:
    """Raise InputError if a candidate is a second header that has some of `names` but is not identical to them."""
    header_names = arrays.from_strings(filter(None, names))
    full_lines = candidates[lines.full_width_mask[candidates] & ~lines.comment_mask[candidates]]
    is_header_name = arrays.find_indices(strings.trim_whitespace(lines.get_fields(full_lines)[0]), header_names) >= 0
    candidates = full_lines[is_header_name.reshape(-1, lines.column_count).any(axis=1)]
    for line in candidates[:_MAX_HEADER_CANDIDATES].tolist():
        line_names = lines.get_field_strings(line)
        if line_names != names and list(map(bool, line_names)) == list(map(bool, names)):
            raise InputError(
                f"{lines.field_index.describe_line(line)} is a header with other columns than the first; "
                "fill the two tables separately"
            )

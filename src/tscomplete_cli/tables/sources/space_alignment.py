"""Detection and splitting of text whose columns are separated by runs of spaces. The thresholds are judgements."""

import re
from collections import Counter

import numpy as np

from tscomplete_cli.panel import Ints, Mask
from tscomplete_cli.tables import arrays
from tscomplete_cli.tables.schema.table_schema import SpaceAlignment
from tscomplete_cli.tables.sources.raw_table import CellType, classify_cells

SEPARATOR = 0x1F
"""The ASCII unit separator, which `mark_separators` writes between fields."""
_PROTECTED_PATTERN = re.compile(rb'"[^"\r\n]*"|(?<![^\r\n])# +')
"""Matches text whose spaces separate nothing: a quoted field, or the `# ` of a commented header."""
_FIELD_PATTERN_BY_MIN_GAP = {1: re.compile(rb"[^ ]+"), 2: re.compile(rb"[^ ]+(?: [^ ]+)*")}
_NUMBER_PATTERN = re.compile(rb"(?<!\S)[-+]?\d[-\d.,:/]*(?!\S)")
_TWO_NUMBERS_PATTERN = re.compile(rb"\d[^ \d]* \D*\d")
_DELIMITER_PATTERN = re.compile(rb"[\t;|]|^#")
_DECIMAL_COMMAS_PATTERN = re.compile(rb"\d,\d+  +-?\d+,\d")
_SAMPLE_BYTES = 1 << 16
_HEADER_WEIGHT = 0.2
"""A header that has the field count of the rows weighs as much as this fraction of the lines."""
_LONG_ROW_WEIGHT = 3
"""A row with too many fields counts against a `min_gap`. One with too few does not, as it may have blank cells."""
_CR, _LF, _SPACE = b"\r\n "


def is_space_separated(lines: list[bytes]) -> bool:
    """Return whether most of `lines` hold several numbers with no other delimiter, unlike `1 500` or `2 m2`."""
    rows = [line for line in lines if _TWO_NUMBERS_PATTERN.search(line) and not _DELIMITER_PATTERN.search(line)]
    rows = [row for row in rows if b"," not in row or _DECIMAL_COMMAS_PATTERN.search(row)]
    if len(rows) <= len(lines) / 2:
        return False
    cell_types = classify_cells(arrays.from_strings(row.decode(errors="surrogateescape") for row in rows))
    return bool(np.isin(cell_types, (CellType.TEXT, CellType.TIME)).sum() > len(lines) / 2)


def infer_space_alignment(data: bytes) -> SpaceAlignment | None:
    """Select the `min_gap` that gives most lines one field count. Return None if every space is a delimiter."""
    lines = _protect_spaces(data[:_SAMPLE_BYTES]).splitlines()
    if len(data) > _SAMPLE_BYTES:
        lines[-1:] = _protect_spaces(data[_SAMPLE_BYTES:][-_SAMPLE_BYTES:]).splitlines()[1:]
    rows = [line for line in lines if _NUMBER_PATTERN.search(line)]
    headers = [line for line in lines if not _NUMBER_PATTERN.search(line)]

    def count_fields(lines: list[bytes], min_gap: int) -> Counter[int]:
        pattern = _FIELD_PATTERN_BY_MIN_GAP.get(min_gap)
        return Counter(len(pattern.findall(line) if pattern else line.split(b" ")) for line in lines)

    def infer_column_count(min_gap: int) -> int:
        # A column may be blank in most rows, so a header that some rows match outweighs the most common count.
        row_counts = count_fields(rows, min_gap)
        return max([row_counts.most_common(1)[0][0], *(row_counts & count_fields(headers, min_gap))])

    def score_min_gap(min_gap: int) -> float:
        row_counts, column_count = count_fields(rows, min_gap), infer_column_count(min_gap)
        body_counts = count_fields(rows[len(rows) // 3 :], min_gap)  # The first lines may be prose.
        long_count = sum(row_count for field_count, row_count in body_counts.items() if field_count > column_count)
        header_score = _HEADER_WEIGHT * len(lines) * (column_count in count_fields(headers, min_gap))
        return row_counts[column_count] + header_score - _LONG_ROW_WEIGHT * long_count if column_count > 1 else -np.inf

    if not rows or not (min_gap := max((1, 2, 0), key=score_min_gap)):
        return None
    column_count = infer_column_count(min_gap)
    spans = ([field.span() for field in _FIELD_PATTERN_BY_MIN_GAP[min_gap].finditer(row)] for row in rows)
    full_rows = np.array([row for row in spans if len(row) == column_count])
    full_rows = full_rows[len(full_rows) // 3 :]  # A line of the preamble may have as many words.
    starts, ends = full_rows[..., 0].min(axis=0), full_rows[..., 1].max(axis=0)
    return SpaceAlignment(min_gap, tuple(ends.tolist()) if (ends[:-1] < starts[1:]).all() else ())


def mark_separators(data: bytes, alignment: SpaceAlignment) -> Ints:
    """Return the bytes of `data`, which ends with a line terminator, with `SEPARATOR` between its fields.

    It replaces the first space after a field, so the padding belongs to the next field. In fixed-width text, a line
    with too few fields is cut at `column_ends` if its fields lie within the columns, which recovers its blank cells.
    """
    text = np.frombuffer(_protect_spaces(data), np.uint8).copy()
    is_terminator = (text == _CR) | (text == _LF)
    starts, ends = np.flatnonzero(np.diff(text == _SPACE, prepend=False)).reshape(-1, 2).T
    is_gap = ~is_terminator[starts - 1] & ~is_terminator[ends] & (ends - starts >= alignment.min_gap)
    separators: Ints = starts[is_gap]
    if len(alignment.column_ends) > 1:
        separators = _cut_short_lines(text, is_terminator, separators, ends[is_gap], np.array(alignment.column_ends))
    text[separators] = SEPARATOR
    return text


def _cut_short_lines(text: Ints, is_terminator: Mask, gap_starts: Ints, gap_ends: Ints, column_ends: Ints) -> Ints:
    """Return the offsets of all separators. A line that ends within a blank cell is not cut until it is padded."""
    cuts, line_ends = column_ends[:-1], np.flatnonzero(is_terminator)
    line_starts, gap_lines = np.r_[0, line_ends[:-1] + 1], np.searchsorted(line_ends, gap_starts)
    is_cut = (np.bincount(gap_lines, minlength=len(line_ends)) < len(cuts)) & (line_ends > line_starts)
    is_cut &= (text[line_ends - 1] != _SPACE) | (line_ends - line_starts >= column_ends[-1])
    # Two fields in one column have a gap that contains no cut.
    origins = line_starts[gap_lines]
    has_no_cut = np.searchsorted(cuts, gap_starts - origins) == np.searchsorted(cuts, gap_ends - origins)
    is_cut[gap_lines[has_no_cut]] = False
    lines = np.flatnonzero(is_cut)
    offsets = line_starts[lines, None] + cuts
    is_inside = offsets < line_ends[lines, None]
    splits_field = is_inside & (text.take(offsets, mode="clip") != _SPACE)
    is_cut[lines] = ~splits_field.any(axis=1)
    return np.concatenate([gap_starts[~is_cut[gap_lines]], offsets[is_inside & is_cut[lines, None]]])


def _protect_spaces(data: bytes) -> bytes:
    return _PROTECTED_PATTERN.sub(lambda match: match[0].replace(b" ", b"_"), data)

"""Finds the cells of an input that hold an earlier run's fills, so that none is an observation."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from tscomplete_cli.panel import Floats, Ints, Mask
from tscomplete_cli.tables import strings
from tscomplete_cli.tables.cell_locator import CellLocator
from tscomplete_cli.tables.file_formats import get_input_log_path
from tscomplete_cli.tables.fill_log import SUPERSEDED, UNKNOWN, FillLog, read_fill_log
from tscomplete_cli.tables.formats.digits import compute_exponents, get_powers_of_ten
from tscomplete_cli.tables.sources.raw_table import RawTable

_TEXT_TOLERANCE = 1e-15
"""The relative error of a float after a program with an inexact parser has saved the table."""


@dataclass(frozen=True)
class PreviousFills:
    log: FillLog
    """The fills of the last run's output, followed by those of its input."""
    is_latest: Mask
    """For each fill, whether it is of the last run's output."""
    held_rows: Ints
    """For each fill, a row of this input that holds it, or -1."""
    held_mask: Mask
    """The cells that hold a fill, with shape (field_count, row_count)."""
    added_rows: Ints
    """The rows that --add-rows wrote."""


def find_previous_fills(log_path: Path, locator: CellLocator, raw_table: RawTable, values: Floats) -> PreviousFills:
    """Compare the logged fills with `values`, which has shape (field_count, row_count)."""
    log = _read_log(log_path, locator, values)
    latest_count = len(log)
    if (input_log_path := get_input_log_path(log_path)).exists():
        log = log.append_fills(_read_log(input_log_path, locator, values))
    is_latest = np.arange(len(log)) < latest_count

    fills, rows = _pair_with_rows(log, locator)
    fields = log.series_indices[fills] % len(values)
    cell_values = values[fields, rows]
    is_match, has_number = _match_values(log.values[fills], cell_values), ~np.isnan(cell_values)
    pairs = np.flatnonzero(~is_match & (log.input_rows[fills] == UNKNOWN) & has_number)
    texts = raw_table.get_texts(locator.catalog.columns[fields[pairs]], rows[pairs])
    is_match[pairs] = _match_version_1_values(log.values[fills[pairs]], cell_values[pairs], texts)
    is_match &= ~_find_fresh_fills(log, is_latest, fills[has_number], fills[is_match])[fills]

    # The last run may have emptied a fill of its input, so an empty cell also marks the row.
    has_same_time = locator.time_column.timestamp_index[rows] == log.label_indices[fills]
    is_evidence = is_match | ~has_number & ~is_latest[fills] & has_same_time
    is_filled_row = _select_filled_rows(log, fills, rows, is_evidence)
    # Late observations may replace some fills of an added row, but a row of mostly those is new.
    cells = rows * len(values) + fields
    number_counts, match_counts = (
        np.bincount(np.unique(cells[mask]) // len(values), minlength=values.shape[1]) for mask in (has_number, is_match)
    )
    is_filled_row &= (log.input_rows[fills] != 0) | (2 * match_counts >= number_counts)[rows]
    held = np.flatnonzero(is_match & is_filled_row)
    is_added = np.isin(log.input_rows[fills[held]], (0, SUPERSEDED))
    added_rows = np.unique(rows[held[is_added]])
    held_mask = np.zeros(values.shape, bool)
    held_mask[fields[held], rows[held]] = True
    # A cell that both logs list counts for the latest.
    held = held[np.unique(cells[held], return_index=True)[1]]
    held_rows = np.full(len(log), -1)
    held_rows[fills[held]] = rows[held]
    return PreviousFills(log, is_latest, held_rows, held_mask, added_rows)


def find_superseded_rows(previous: PreviousFills, groups: Ints, steps: Ints, has_observation: Mask) -> Ints:
    """Return the rows that --add-rows wrote in a step that now has an input row.

    The three arrays have one element per row, and a row with no step has -1.
    """
    keys = groups * (np.int64(steps.max()) + 1) + steps
    is_input_row = steps >= 0
    is_input_row[previous.added_rows] = False
    rows = previous.added_rows[~has_observation[previous.added_rows]]
    return np.asarray(rows[np.isin(keys[rows], keys[is_input_row])])


def _read_log(path: Path, locator: CellLocator, values: Floats) -> FillLog:
    """Read a log, and decide which step a time in the repeated hour of autumn stands for.

    A cell that is listed twice means both steps. One that is listed once means the step whose
    cell is empty or holds the fill.
    """
    log, alternative_labels = read_fill_log(path, locator)
    first, last = (
        locator.get_panel_steps(labels, log.series_indices) for labels in (log.label_indices, alternative_labels)
    )
    ambiguous = np.flatnonzero((first != last) & (np.min([first, last, log.series_indices], 0) >= 0))
    series = log.series_indices[ambiguous]

    def can_hold_fill(steps: Ints) -> Mask:
        rows = locator.get_rows(series, steps)
        cells = values[series % len(values), rows]
        return (rows < 0) | np.isnan(cells) | _match_values(log.values[ambiguous], cells)

    is_repeat = np.ones(ambiguous.size, bool)
    is_repeat[np.unique([series, first[ambiguous]], axis=1, return_index=True)[1]] = False
    later = ambiguous[is_repeat | can_hold_fill(last[ambiguous]) & ~can_hold_fill(first[ambiguous])]
    label_indices = log.label_indices.copy()
    label_indices[later] = alternative_labels[later]
    return replace(log, label_indices=label_indices)


def _pair_with_rows(log: FillLog, locator: CellLocator) -> tuple[Ints, Ints]:
    """Return every pair of a fill and a row that has its ids and its step, ordered by fill."""
    row_index, steps = locator.row_index, locator.get_steps(log.label_indices)
    step_count, row_steps = len(locator.alignment.timestamps), locator.get_steps(locator.time_column.timestamp_index)
    row_keys = np.where(row_steps >= 0, row_index.group_index * np.int64(step_count) + row_steps, -1)
    row_order = np.argsort(row_keys, kind="stable")
    fill_keys = log.series_indices // len(locator.catalog.columns) * step_count + steps
    starts, stops = (np.searchsorted(row_keys[row_order], fill_keys, side) for side in ("left", "right"))
    counts = (stops - starts) * (steps >= 0) * (log.series_indices >= 0)
    fills = np.arange(len(log)).repeat(counts)
    return fills, row_order[starts[fills] + _rank_within_groups(fills)]


def _find_fresh_fills(log: FillLog, is_latest: Mask, numbered: Ints, matched: Ints) -> Mask:
    """Return the fills that this input cannot hold, because it is a fresh export.

    It is one where most logged cells are empty, and a number there that equals its fill is a late
    observation. `numbered` and `matched` are the fills whose cells have a number, and that number.
    """
    has_number, has_match = (np.bincount(indices, minlength=len(log)) > 0 for indices in (numbered, matched))
    is_read = is_latest & (log.series_indices >= 0)
    if np.count_nonzero(is_read & ~has_number) <= np.count_nonzero(is_read & has_match):
        return np.zeros(len(log), bool)
    # With --columns, a series may hold all of its fills while the others hold none.
    return is_read & np.isin(log.series_indices, log.series_indices[is_read & ~has_match])


def _select_filled_rows(log: FillLog, fills: Ints, rows: Ints, is_evidence: Mask) -> Mask:
    """Return the pairs whose row the fill was written to, since a late row may equal it by chance.

    A fill has as many rows as the log says: those with the most evidence, and then the earliest.
    """
    evidence_counts = np.bincount(rows, is_evidence)[rows]
    ranks = np.empty_like(fills)
    ranks[np.lexsort((-evidence_counts, fills))] = _rank_within_groups(fills)
    input_rows = log.input_rows[fills]
    # A superseded row is never alone in its step.
    is_plausible = (input_rows != SUPERSEDED) | (np.bincount(fills)[fills] > 1)
    return np.asarray((ranks < np.maximum(input_rows, 1)) & is_plausible | (input_rows == UNKNOWN))


def _rank_within_groups(sorted_keys: Ints) -> Ints:
    return np.asarray(np.arange(len(sorted_keys)) - np.searchsorted(sorted_keys, sorted_keys))


def _match_values(logged: Floats, cells: Floats) -> Mask:
    """The table may also have been saved as float32 since it was filled."""
    with np.errstate(over="ignore"):
        is_close = abs(cells - logged) <= _TEXT_TOLERANCE * abs(logged)
        return np.asarray(is_close | (cells == logged.astype(np.float32)))


def _match_version_1_values(logged: Floats, cells: Floats, texts: pa.Array) -> Mask:
    """A log of version 1 has the value before it was rounded to float16, or to a mantissa."""
    (fractions,) = strings.extract_groups(texts, r"\d[.,](?P<fraction>\d+)[eE]")
    last_digit = get_powers_of_ten(compute_exponents(cells) - strings.get_lengths(fractions))
    with np.errstate(over="ignore"):
        is_rounded = (strings.get_lengths(fractions) > 0) & (abs(cells - logged) <= last_digit / 2)
        return np.asarray(is_rounded | (cells == logged.astype(np.float16)))

"""Selects the cells to fill, and counts the other missing cells by reason."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tscomplete_cli.durations import parse_duration
from tscomplete_cli.missing_data.gaps import MIN_OBSERVATIONS, count_by_series, find_runs
from tscomplete_cli.panel import Floats, Grid, Ints, Mask
from tscomplete_cli.pipeline.model_setup import resolve_series_names
from tscomplete_cli.pipeline.options import CompletionOptions
from tscomplete_cli.pipeline.screening import Screening
from tscomplete_cli.quality.cell_status import UNSCHEDULED, CellStatus, StatusArray, select_cells
from tscomplete_cli.tables.table import Table

UNFILLED_REASONS = {
    "not_selected": "outside --columns",
    "too_few_readings": f"in {{series}} (fewer than {MIN_OBSERVATIONS} observations)",
    "unmarked": "in {series} (one mark or nothing; see --upsample)",
    "unsampled": "between the samples of {series} (see --upsample)",
    "unobserved_phase": "at times never observed in {series} (see --upsample)",
    "edge": "at the edges",
    "long_edge": "at edges longer than the observed span of {series} (see --edges)",
    "too_long": "in gaps over --max-gap",
    "absent_row": "in absent rows",
    "meter_reset": "across a counter reset in {series}",
}
"""The summary's text for each reason in the report. A cell counts under the first reason that applies."""


@dataclass(frozen=True)
class FillSelection:
    series_mask: Mask
    """Shape (series_count,): the series that --columns selects."""
    missing_counts: Ints
    """Shape (series_count,): the number of missing cells."""
    fill_mask: Mask
    """Shape (series_count, step_count): the cells to fill."""
    unfilled_counts: dict[str, Ints]
    """For each of UNFILLED_REASONS, the number of unfilled cells per series."""
    insertion_mask: Mask | None
    """Shape (series_count, step_count): the cells that --add-rows inserts into the table."""
    absent_row_count: int
    """The number of rows that --add-rows inserts, or would insert."""

    def exclude_cells(self, mask: Mask, reason: str) -> Self:
        """Return a selection that leaves the cells in `mask` unfilled, and counts them under `reason`."""
        if not mask.any():
            return self
        excluded_mask = self.fill_mask & mask
        counts = self.unfilled_counts | {reason: self.unfilled_counts[reason] + count_by_series(excluded_mask)}
        # Reusing the buffer avoids a third panel-sized mask.
        fill_mask = np.logical_xor(self.fill_mask, excluded_mask, out=excluded_mask)
        return replace(self, fill_mask=fill_mask, unfilled_counts=counts)


def select_fills(table: Table, screening: Screening, options: CompletionOptions) -> FillSelection:
    """The observations of `screening.replace_mask` must be NaN in the panel of `table`."""
    selection_options, status = options.selection_options, screening.status
    empty_mask = np.isnan(table.panel.values)
    missing_mask = empty_mask & ~select_cells(status, CellStatus.PADDING)
    missing_counts = count_by_series(missing_mask)
    series_mask = np.full(len(missing_mask), not selection_options.columns)
    series_mask[resolve_series_names(table, selection_options.columns)] = True
    held_series = resolve_series_names(table, options.model_options.hold)
    edge_mask = _find_excluded_edges(empty_mask, table.absent_mask, selection_options.edges)
    addable_mask = table.absent_mask & ~edge_mask & series_mask[:, None] & ~select_cells(status, *UNSCHEDULED)
    has_addable_row = addable_mask.reshape(-1, len(table.catalog.columns), addable_mask.shape[1]).any(axis=1)
    unfilled_counts = dict.fromkeys(UNFILLED_REASONS, np.zeros_like(missing_counts))
    insertion_mask = addable_mask if selection_options.add_rows else None
    selection = FillSelection(
        series_mask, missing_counts, missing_mask, unfilled_counts, insertion_mask, int(has_addable_row.sum())
    )

    selection = selection.exclude_cells(~series_mask[:, None], "not_selected")
    min_counts = np.full(len(missing_mask), MIN_OBSERVATIONS)
    min_counts[held_series] = 1
    valid_counts = count_by_series(~empty_mask & ~select_cells(status, CellStatus.INVALID))
    selection = selection.exclude_cells((valid_counts < min_counts)[:, None], "too_few_readings")
    for code in UNSCHEDULED:
        selection = selection.exclude_cells(select_cells(status, code), code.name.lower())
    # Emptying a previous replacement would lose its original, so no limit on length applies to it.
    length_masks = {"edge": edge_mask}
    if selection_options.edges is None:
        length_masks["long_edge"] = _find_long_edges(empty_mask, missing_mask & ~edge_mask)
        length_masks["long_edge"][held_series] = False
    if selection_options.max_gap is not None:
        length_masks["too_long"] = _find_long_gaps(empty_mask, status, table.panel.grid, selection_options.max_gap)
    for reason, mask in length_masks.items():
        mask[screening.held_cells] = False
        selection = selection.exclude_cells(mask, reason)
    writable_mask = table.present_mask | table.absent_mask if selection_options.add_rows else table.present_mask
    return selection.exclude_cells(~writable_mask, "absent_row")


def measure_edge_lengths(mask: Mask) -> tuple[Ints, Ints]:
    """Return the number of leading and of trailing true cells in each row of `mask`."""
    full_lengths = mask.all(axis=1) * mask.shape[1]
    return full_lengths + mask.argmin(axis=1), full_lengths + mask[:, ::-1].argmin(axis=1)


def build_edge_mask(start_lengths: Ints, end_lengths: Ints, step_count: int) -> Mask:
    """Return a mask of the first `start_lengths` and the last `end_lengths` cells of each series."""
    mask = np.zeros((len(start_lengths), step_count), dtype=bool)
    for cells, lengths in ((mask, start_lengths), (mask[:, ::-1], end_lengths)):
        cells[:, : lengths.max()] |= np.arange(lengths.max()) < lengths[:, None]
    return mask


def _find_excluded_edges(missing_mask: Mask, absent_mask: Mask, edges: str | None) -> Mask:
    """Return the mask of the edge cells that `edges` leaves unfilled.

    If `edges` is None, a series extends from its first row to its last, observed or not, so that no
    row is added with an empty cell that the next run would fill.
    """
    start_lengths, end_lengths = measure_edge_lengths(absent_mask if edges is None else missing_mask)
    start_lengths *= edges not in ("both", "start")
    end_lengths *= edges not in ("both", "end")
    return build_edge_mask(start_lengths, end_lengths, missing_mask.shape[1])


def _find_long_edges(empty_mask: Mask, counted_mask: Mask) -> Mask:
    """Return the edges that have more cells of `counted_mask` than their series' observed span has steps."""
    step_count = empty_mask.shape[1]
    start_lengths, end_lengths = measure_edge_lengths(empty_mask)
    spans = step_count - start_lengths - end_lengths
    for series in np.flatnonzero(np.maximum(start_lengths, end_lengths) > spans).tolist():
        start_lengths[series] *= counted_mask[series, : start_lengths[series]].sum() > spans[series]
        end_lengths[series] *= counted_mask[series, step_count - end_lengths[series] :].sum() > spans[series]
    return build_edge_mask(start_lengths * (start_lengths > spans), end_lengths * (end_lengths > spans), step_count)


def _find_long_gaps(empty_mask: Mask, status: StatusArray, grid: Grid, max_gap: str) -> Mask:
    """Return the gaps over `max_gap`. A gap's length is its number of missed samples, or the time that they cover."""
    run_lengths = find_runs(empty_mask)[2]
    long_gap_mask = np.zeros_like(empty_mask)
    if run_lengths.size == 0:
        return long_gap_mask
    run_starts, codes = np.cumsum(run_lengths) - run_lengths, status[empty_mask]

    def count_by_run(*statuses: CellStatus) -> Ints:
        return np.add.reduceat(select_cells(codes, *statuses), run_starts, dtype=int)

    lengths: Ints | Floats = run_lengths - count_by_run(CellStatus.PADDING, *UNSCHEDULED)
    if parse_duration(max_gap)[1] is not None:
        sampling_intervals = 1 + count_by_run(CellStatus.UNSAMPLED) / (lengths + 1)
        lengths = lengths * sampling_intervals
    long_gap_mask[empty_mask] = np.repeat(lengths > grid.convert_to_steps(max_gap), run_lengths)
    return long_gap_mask

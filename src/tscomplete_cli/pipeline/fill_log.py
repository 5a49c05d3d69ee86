"""Incremental runs: selects the previous fills to reuse, and builds the new fill log."""

from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from tscomplete_cli.missing_data.gaps import find_runs
from tscomplete_cli.model.imputation import ImputationResult
from tscomplete_cli.panel import Floats, Ints, Mask
from tscomplete_cli.pipeline.fill_selection import FillSelection
from tscomplete_cli.pipeline.screening import Screening
from tscomplete_cli.tables.fill_log import SUPERSEDED, FillLog, build_keys
from tscomplete_cli.tables.table import Table


class ReusableFills(NamedTuple):
    """Each array has one entry per fill. An interval of another confidence level is NaN."""

    cells: tuple[Ints, Ints]
    values: Floats
    lower: Floats
    upper: Floats

    @classmethod
    def from_log(cls, log: FillLog, table: Table, confidence_level: float) -> Self:
        is_same_level = log.confidence_levels == confidence_level
        lower, upper = (np.where(is_same_level, end, np.nan) for end in (log.lower, log.upper))
        return cls(_get_cells(log, table), log.values, lower, upper)


def select_reusable_fills(table: Table, fill_mask: Mask, confidence_level: float) -> ReusableFills:
    """Select the previous fills whose gaps are unchanged.

    A gap is filled again if it has grown. One at an edge was an extrapolation, and is also filled
    again once an observation closes or shortens it.
    """
    if (previous := table.previous_fills) is None:
        return ReusableFills((np.arange(0), np.arange(0)), *np.empty((3, 0)))
    series, steps = _get_cells(previous.log, table)
    is_located = (series >= 0) & (steps >= 0)
    log = previous.log.select_fills(previous.is_latest & is_located & fill_mask[series, steps])
    gap_lengths, at_edge = _measure_gaps(table.panel.values, *_get_cells(log, table))
    is_unchanged = np.where(
        log.at_edge == 1, at_edge & (gap_lengths == log.gap_lengths), gap_lengths <= log.gap_lengths
    )
    return ReusableFills.from_log(log.select_fills(is_unchanged), table, confidence_level)


def find_unselected_fills(table: Table, selected_series: Mask) -> Mask:
    """Return which previous fills are of cells that this run does not fill or empty.

    Those are in series outside --columns, in excluded series, and in rows that are skipped.
    """
    assert table.previous_fills is not None
    log, locator = table.previous_fills.log, table.locator
    series, steps = _get_cells(log, table)
    has_row = log.label_indices < len(locator.time_column.labels)
    is_unread = (steps < 0) | ~table.present_mask[series, steps] & has_row & (log.input_rows != 0)
    return np.asarray((series < 0) | ~selected_series[series] | is_unread)


def restore_unselected_fills(values: Floats, table: Table, selected_series: Mask) -> None:
    """Write into `values` the fills that the input holds in series outside --columns."""
    if (previous := table.previous_fills) is None:
        return
    series, steps = _get_cells(previous.log, table)
    mask = (previous.held_rows >= 0) & ~_find_superseded_fills(table) & ~selected_series[series]
    mask &= np.isnan(table.panel.values[series, steps])
    values[series[mask], steps[mask]] = previous.log.values[mask]


def build_fill_log(
    table: Table, screening: Screening, selection: FillSelection, prediction: ImputationResult, confidence_level: float
) -> FillLog:
    """List this run's fills by series and time, and then the previous fills that it did not process."""
    assert prediction.lower is not None
    assert prediction.upper is not None
    fill_mask = selection.fill_mask
    series, steps = cells = fill_mask.nonzero()
    gap_lengths, at_edge = _measure_gaps(table.panel.values, series, steps)
    log = FillLog(
        label_indices=table.locator.get_label_indices(series, steps),
        series_indices=series,
        keys=build_keys(table.locator, series),
        values=prediction.values[cells],
        lower=prediction.lower[cells],
        upper=prediction.upper[cells],
        confidence_levels=np.full(series.size, confidence_level),
        gap_lengths=gap_lengths,
        at_edge=at_edge.astype(int),
        input_rows=table.count_input_rows(series, steps),
        originals=screening.observations[cells],
        statuses=screening.status[cells].astype(int),
    )
    if (previous := table.previous_fills) is None:
        return log
    logged_cells = _get_cells(previous.log, table)
    has_number = fill_mask[logged_cells] | ~np.isnan(table.panel.values[logged_cells])
    is_obsolete = (np.minimum(*logged_cells) >= 0) & has_number | _find_superseded_fills(table)
    is_carried = find_unselected_fills(table, selection.series_mask) & previous.is_latest & ~is_obsolete
    return log.append_fills(previous.log.select_fills(is_carried))


def build_input_log(table: Table) -> FillLog | None:
    """List the fills that the input holds, or may hold in a series that was not read."""
    if (previous := table.previous_fills) is None:
        return None
    is_superseded = _find_superseded_fills(table)
    log = replace(previous.log, input_rows=np.where(is_superseded, SUPERSEDED, previous.log.input_rows))
    is_unread = find_unselected_fills(table, np.ones(len(table.panel.names), bool))
    is_unread &= ~previous.is_latest | previous.held_mask.any()
    log = log.select_fills((previous.held_rows >= 0) | is_unread)
    return log if len(log) else None


def _find_superseded_fills(table: Table) -> Mask:
    """Return which previous fills are in added rows that the output leaves out."""
    assert table.previous_fills is not None
    return np.isin(table.previous_fills.held_rows, table.superseded_rows)


def _get_cells(log: FillLog, table: Table) -> tuple[Ints, Ints]:
    return log.series_indices, table.locator.get_panel_steps(log.label_indices, log.series_indices)


def _measure_gaps(values: Floats, series: Ints, steps: Ints) -> tuple[Ints, Mask]:
    """Return the length of the gap that each cell is in, and whether it is at an edge."""
    gap_series, starts, lengths = find_runs(np.isnan(values))
    step_count = values.shape[1]
    gaps = np.searchsorted(gap_series * step_count + starts, series * step_count + steps, "right") - 1
    at_edge = (starts == 0) | (starts + lengths == step_count)
    return lengths[gaps], at_edge[gaps]

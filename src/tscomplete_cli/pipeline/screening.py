"""Builds the status of each cell of a table from its contents and the options, and selects the replacements."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from tscomplete_cli.missing_data.gaps import count_by_series
from tscomplete_cli.model.imputation import ImputationConfig
from tscomplete_cli.panel import Floats, Ints, Mask
from tscomplete_cli.pipeline.model_setup import resolve_series_names
from tscomplete_cli.pipeline.options import CompletionOptions
from tscomplete_cli.quality.cell_status import (
    BAD,
    EXCLUDED_FROM_FIT,
    CellStatus,
    StatusArray,
    detect_bad_observations,
    find_unscheduled_cells,
    mark_observations,
    select_cells,
)
from tscomplete_cli.tables.table import Table
from tscomplete_cli.tables.time_index.row_index import OMITTED
lazy from tscomplete_cli.model.outlier_detection import find_unexpected_observations


class CellLimits(NamedTuple):
    """The range of each of some cells, which are in row-major order."""

    cells: tuple[Ints, Ints]
    low: Floats
    high: Floats


@dataclass(frozen=True)
class Screening:
    """The arrays have the shape of the panel."""

    status: StatusArray
    observations: Floats
    """The values of the input, with the original in each cell that a previous run replaced."""
    replace_mask: Mask | None
    """The bad observations to treat as missing, or None if there is none."""
    held_cells: tuple[Ints, Ints]
    """The cells in which the input holds a previous run's replacement. They stay replaced."""
    censoring_limits: CellLimits
    """Of the censored observations."""

    def count_cells(self, code: CellStatus) -> Ints:
        """Return the number of cells with the status `code` in each series."""
        return count_by_series(select_cells(self.status, code))

    def find_excluded_cells(self) -> Mask:
        """Return the observations that stay out of the fit even if they are not replaced."""
        return select_cells(self.status, *EXCLUDED_FROM_FIT)

    def hold_out_cells(self, holdout_mask: Mask) -> Self:
        """Return the screening of the table without the observations in `holdout_mask`."""
        return replace(self, status=np.where(holdout_mask, np.uint8(CellStatus.MISSING), self.status))


def screen_table(table: Table, options: CompletionOptions, config: ImputationConfig) -> Screening:
    """Classify each cell. A reason from the user or the file takes precedence over a detected one."""
    values, status = table.panel.values, np.isnan(table.panel.values).view(np.uint8)
    held_cells, originals, reasons, fills = _find_held_replacements(table)
    if originals.size:
        values = values.copy()
        values[held_cells], status[held_cells] = originals, reasons
    _mark_declared_cells(status, values, table, config)
    # A held series changes in steps and may be logged only when it changes, so no detector applies to it.
    is_held = np.zeros(len(values), bool)
    is_held[list(config.constraints.forward_filled_series)] = True
    exempt_mask = is_held[:, None] if table.keep_mask is None else is_held[:, None] | table.keep_mask
    detect_bad_observations(status, values, exempt_mask)
    _mark_unscheduled_cells(status, values, table, options, is_held)

    replaced_statuses = [code for code in BAD if code.reason in options.selection_options.replaced_reasons]
    if CellStatus.OUTLIER in replaced_statuses:
        panel = replace(table.panel, values=np.where(select_cells(status, *BAD), np.nan, values))
        mark_observations(status, find_unexpected_observations(panel, config) & ~exempt_mask, CellStatus.OUTLIER)
    replace_mask = _select_replacements(status, replaced_statuses, table, options)
    replace_mask[held_cells] = True
    limits = _find_censoring_limits(status, values, table, held_cells, fills)
    return Screening(status, values, replace_mask if replace_mask.any() else None, held_cells, limits)


def _find_held_replacements(table: Table) -> tuple[tuple[Ints, Ints], Floats, Ints, Floats]:
    """Return the cells, originals, statuses and values of the replacements of a previous run that the input holds."""
    if (previous := table.previous_fills) is None:
        return (np.arange(0), np.arange(0)), np.empty(0), np.arange(0), np.empty(0)
    log = previous.log.select_fills((previous.held_rows >= 0) & (previous.log.statuses != CellStatus.MISSING))
    steps = table.locator.get_panel_steps(log.label_indices, log.series_indices)
    # A late row in the same step is an observation, and takes precedence.
    is_empty = np.isnan(table.panel.values[log.series_indices, steps]) & (steps >= 0)
    log = log.select_fills(is_empty)
    return (log.series_indices, steps[is_empty]), log.originals, log.statuses, log.values


def _mark_declared_cells(status: StatusArray, values: Floats, table: Table, config: ImputationConfig) -> None:
    """Mark what the options and the file state, which needs no detection."""
    if (is_padding := table.row_index.primary_rows == OMITTED).any():
        status[is_padding.repeat(len(table.catalog.columns), axis=0)] = CellStatus.PADDING
    if table.invalid_mask is not None:
        mark_observations(status, table.invalid_mask, CellStatus.INVALID)
    if table.censoring is not None:
        mark_observations(status, table.censoring != 0, CellStatus.CENSORED)
    for series, (low, high) in config.constraints.bounds.items():
        mark_observations(status[series], (values[series] < low) | (values[series] > high), CellStatus.OUT_OF_BOUNDS)
    if table.sentinel_mask is not None:
        mark_observations(status, table.sentinel_mask, CellStatus.SENTINEL)


def _mark_unscheduled_cells(
    status: StatusArray, values: Floats, table: Table, options: CompletionOptions, is_held: Mask
) -> None:
    is_exempt = is_held.copy()
    is_exempt[resolve_series_names(table, options.selection_options.upsample)] = True
    has_months = table.time_column.is_datetime and table.alignment.group_offsets is None
    month_indices = table.time_axis.astype("M8[M]").astype(int) if has_months else None
    # A --step that is finer than all rows asks for the steps between them.
    has_row = (table.row_index.primary_rows >= 0).any(axis=0) | (options.read_options.step is None)
    for code, series, mask in find_unscheduled_cells(values, table.absent_mask, table.panel.grid, month_indices):
        if not is_exempt[series] and (mask & has_row).any():
            status[series, mask & select_cells(status[series], CellStatus.MISSING)] = code


def _select_replacements(
    status: StatusArray, replaced_statuses: list[CellStatus], table: Table, options: CompletionOptions
) -> Mask:
    mask = select_cells(status, *replaced_statuses)
    if not mask.any():
        return mask
    if columns := options.selection_options.columns:
        mask[np.isin(np.arange(len(mask)), resolve_series_names(table, columns), invert=True)] = False
    # The status of a step with several rows is that of their mean, and some of those rows may be good.
    averaged_mask = table.find_averaged_cells()
    return mask if averaged_mask is None else mask & ~averaged_mask


def _find_censoring_limits(
    status: StatusArray, values: Floats, table: Table, held_cells: tuple[Ints, Ints], held_values: Floats
) -> CellLimits:
    """A previous replacement no longer shows the direction of its bound, but lies on that side of it."""
    series, steps = np.divmod(np.flatnonzero(select_cells(status, CellStatus.CENSORED)), status.shape[1])
    directions = np.zeros(status.shape, np.int8) if table.censoring is None else table.censoring.copy()
    directions[held_cells] = np.sign(held_values - values[held_cells])
    bounds, signs = values[series, steps], directions[series, steps]
    return CellLimits((series, steps), np.where(signs < 0, -np.inf, bounds), np.where(signs > 0, np.inf, bounds))

"""Converts the model's predictions to the numbers that are written.

Previous fills are reused, each value is rounded to what its cell can represent, and the
constraints are enforced on the rounded values. The table, the fill log and the plot all show the
result, and no writer changes it.
"""

import numpy as np

from tscomplete_cli.errors import InputError
from tscomplete_cli.missing_data.gaps import find_runs
from tscomplete_cli.model.imputation import ImputationResult
from tscomplete_cli.panel import Floats, Ints, Mask, Panel
from tscomplete_cli.parallel import iter_blocks, run_blocks
from tscomplete_cli.pipeline.fill_log import ReusableFills
from tscomplete_cli.pipeline.screening import CellLimits
from tscomplete_cli.tables.formats.digits import MAX_SIGNIFICANT_DIGITS, limit_decimals, round_to_decimals
from tscomplete_cli.tables.writers.precision import CellPrecision, TablePrecision

_EXTRA_INTERVAL_DIGITS = 2
_INWARD_SHIFT = 0.75
"""In spacings. From a limit that rounds outward, this rounds to the first value inside."""
_MAX_ROUNDING_BIAS = 0.05
"""As a fraction of the total of a series' fills. Above it, remainders are carried between gaps. A judgement."""


def postprocess_prediction(
    prediction: ImputationResult,
    panel: Panel,
    output_mask: Mask,
    reusable: ReusableFills,
    precision: TablePrecision,
    *,
    through_text: bool,
    cell_limits: CellLimits,
) -> Mask:
    """Overwrite the arrays of `prediction`, which are as large as the panel, with the output.

    Outside `output_mask` a cell gets its observation, or NaN. `through_text` says that typed
    columns are written as CSV. Returns which of the `reusable` fills were reused.
    A fill and its interval stay within `cell_limits`.
    """
    values, constraints = prediction.values, prediction.constraints
    np.copyto(values, panel.values, where=~output_mask)
    # Reused fills take part with their predictions, so that repeated runs with one new gap each are unbiased too.
    _round_integer_fills(prediction, output_mask, precision)
    is_reused = _reuse_fills(prediction, panel.values, reusable)

    def postprocess_block(block: slice) -> None:
        mask = output_mask[block]
        series, steps = _find_cell_indices(output_mask, block)
        cells = precision.locate_cells(series, steps)
        fills = values[block][mask].clip(*cells.value_range)
        values[block][mask] = fills = cells.round_values(fills)
        low, high = constraints.compute_ranges(values, prediction.inlier_values, mask, block)
        bounds = constraints.lower_bounds[series], constraints.upper_bounds[series]
        _apply_cell_limits(cell_limits, series, steps, low, high, *bounds)
        fills = _clip_to_representable(fills, low, high, cells)
        _check_bounds(fills, bounds, series, panel.names)
        values[block][mask] = fills = cells.convert_through_text(fills) if through_text else fills
        if prediction.lower is not None and prediction.upper is not None:
            for ends, widen in (prediction.lower, np.minimum), (prediction.upper, np.maximum):
                rounded_ends = _round_interval_ends(ends[block][mask], cells).clip(*bounds)
                ends[block][mask] = widen(rounded_ends, fills)

    run_blocks(postprocess_block, iter_blocks(*values.shape))
    return is_reused


def _apply_cell_limits(limits: CellLimits, series: Ints, steps: Ints, *ranges: Floats) -> None:
    """Clip each of `ranges`, which has one element per cell (series, steps), to the limits of its cell, in place."""
    if limits.low.size == 0:
        return
    stride = max(steps.max(initial=0), limits.cells[1].max()) + 1
    keys, limit_keys = series * stride + steps, limits.cells[0] * stride + limits.cells[1]
    _, indices, limit_indices = np.intersect1d(keys, limit_keys, assume_unique=True, return_indices=True)
    for ends in ranges:
        ends[indices] = ends[indices].clip(limits.low[limit_indices], limits.high[limit_indices])


def _reuse_fills(prediction: ImputationResult, observations: Floats, reusable: ReusableFills) -> Mask:
    """Write previous fills into `prediction`, except in a gap where one of them now violates a constraint."""
    values, (series, steps) = prediction.values, reusable.cells
    if series.size == 0:
        return np.zeros(0, bool)
    predicted, values[series, steps] = values[series, steps], reusable.values
    gap_mask = np.isnan(observations)
    low, high = prediction.constraints.compute_ranges(values, prediction.inlier_values, gap_mask, slice(0, len(values)))
    gap_lengths = find_runs(gap_mask)[2]
    gap_indices = np.arange(gap_lengths.size).repeat(gap_lengths)
    is_violated = (values[gap_mask] < low) | (values[gap_mask] > high)
    is_refilled = np.zeros_like(gap_mask)
    is_refilled[gap_mask] = np.bincount(gap_indices, is_violated)[gap_indices] > 0
    is_reused: Mask = ~is_refilled[series, steps]
    values[series, steps] = np.where(is_reused, reusable.values, predicted)
    if prediction.lower is not None and prediction.upper is not None:
        for ends, previous in ((prediction.lower, reusable.lower), (prediction.upper, reusable.upper)):
            mask = is_reused & ~np.isnan(previous)
            ends[series[mask], steps[mask]] = previous[mask]
    return is_reused


def _find_cell_indices(mask: Mask, block: slice) -> tuple[Ints, Ints]:
    """Return the series and step index of each true cell in the rows `block` of `mask`."""
    step_count = mask.shape[1]
    series, steps = np.divmod(np.flatnonzero(mask[block]) + block.start * step_count, step_count)
    return series, steps


def _round_integer_fills(prediction: ImputationResult, output_mask: Mask, precision: TablePrecision) -> None:
    """Round the fills of the cells that hold only integers, in place, preserving their totals."""

    def round_block(block: slice) -> None:
        if not precision.may_have_integer_cells(block):
            return
        series, steps = _find_cell_indices(output_mask, block)
        cells = precision.locate_cells(series, steps)
        fills = prediction.values[series, steps].clip(*cells.value_range)
        keeps_total = (cells.decimals == 0) & (cells.mantissa_digits == 0)
        # A carry would make a counter change direction.
        keeps_total &= ~prediction.constraints.is_mostly_monotonic[series]
        series, steps = series[keeps_total], steps[keeps_total]
        prediction.values[series, steps] = _round_preserving_totals(fills[keeps_total], series, steps)

    run_blocks(round_block, iter_blocks(*output_mask.shape))


def _round_preserving_totals(fills: Floats, series: Ints, steps: Ints) -> Floats:
    """Return integers that preserve the total of each gap, or of each series if that would bias its total.

    Short gaps in rare counts all round to 0. Elsewhere the rounding errors of the gaps cancel or are negligible, and
    a carry between gaps would only add error.
    """
    starts_series = np.diff(series, prepend=-1) != 0
    starts_gap = starts_series | (np.diff(steps, prepend=-2) != 1)
    rounded = _round_with_carry(fills, starts_gap)
    biases, totals = np.bincount(series, rounded - fills), np.bincount(series, abs(fills))
    is_biased = abs(biases) > _MAX_ROUNDING_BIAS * totals
    if not is_biased.any():
        return rounded
    return _round_with_carry(fills, np.where(is_biased[series], starts_series, starts_gap))


def _round_with_carry(values: Floats, starts_group: Mask) -> Floats:
    """Return integers whose running sum within each group stays within 1/2 of that of `values`."""
    floors = np.floor(values)
    totals = np.cumsum(values - floors)
    previous_totals = np.r_[0, totals][:-1]
    offsets = np.maximum.accumulate(np.where(starts_group, previous_totals, 0))
    return np.asarray(floors + np.rint(totals - offsets) - np.rint(previous_totals - offsets))


def _clip_to_representable(values: Floats, low: Floats, high: Floats, cells: CellPrecision) -> Floats:
    """Move each value outside [low, high] to the nearest rounded value inside.

    Where there is none, the constraint takes precedence: the value is the limit, with the digits it needs.
    """
    low, high = (limit.clip(*cells.value_range) for limit in (low, high))
    outside = np.flatnonzero((values < low) | (values > high))
    if outside.size == 0:
        return values
    low, high, cells = low[outside], high[outside], cells.select_cells(outside)
    limits = values[outside].clip(low, high)
    nearest = cells.round_values(limits)
    shift = np.sign(limits - nearest) * _INWARD_SHIFT * cells.compute_spacing(limits)
    candidates = [nearest, cells.round_values(limits + shift)]
    is_inside = [(low <= candidate) & (candidate <= high) for candidate in candidates]
    clipped = values.copy()
    clipped[outside] = np.select(is_inside, candidates, cells.round_to_type(limits))
    return clipped


def _check_bounds(values: Floats, bounds: tuple[Floats, Floats], series: Ints, names: list[str]) -> None:
    low, high = bounds
    if (is_outside := (values < low) | (values > high)).any():
        index = is_outside.argmax()
        raise InputError(
            f"the column type of '{names[series[index]]}' has no value within --bounds "
            f"{low[index]:g}:{high[index]:g}; widen them, or name the columns that they apply to"
        )


def _round_interval_ends(ends: Floats, cells: CellPrecision) -> Floats:
    """Round to a little more than the precision of the fills. An overflow becomes finite."""
    mantissa_digits = cells.mantissa_digits + _EXTRA_INTERVAL_DIGITS * (cells.mantissa_digits > 0)
    ends = np.nan_to_num(ends)
    decimals = limit_decimals(
        ends, cells.decimals + _EXTRA_INTERVAL_DIGITS, mantissa_digits.clip(max=MAX_SIGNIFICANT_DIGITS)
    )
    return np.nan_to_num(round_to_decimals(ends, decimals))

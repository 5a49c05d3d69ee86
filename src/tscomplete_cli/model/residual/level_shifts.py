"""Detecting level shifts, which a stationary model would smear into adjacent gaps.

Only rare, large and persistent jumps count. Floods and weather fronts also cause jumps, but these
are frequent and transient, and removing them would hide correlation between the series.
"""

import numpy as np

from tscomplete_cli.missing_data.observations import PackedObservations, get_observations, scan_observations
from tscomplete_cli.panel import Floats, Ints

# All of these are judgements.
_JUMP_RATIO, _MAX_SHIFTS = 3, 4  # A shift exceeds the fifth largest jump by this ratio.
_MIN_JUMP = 0.2  # In standard deviations of the series.
_MIN_WINDOW, _WINDOW_FRACTION = 8, 0.03  # Observations on each side that must confirm a shift.
_RELATIVE_TOLERANCE = 0.25  # Between a jump and the difference of the medians of those windows.


def estimate_level_shifts(observations: Floats) -> Floats | None:
    """Return the cumulative level shifts of standardized `observations`, or None if there are none.

    The result has the same shape. It is piecewise constant, and linear across a shift in a gap.
    """
    shifts = None
    for series in scan_observations(observations, _find_candidate_series):
        if (series_shifts := _estimate_series_shifts(observations[series])) is not None:
            shifts = np.zeros_like(observations) if shifts is None else shifts
            shifts[series] = series_shifts
    return shifts


def _find_candidate_series(block: PackedObservations) -> Ints:
    """Return the series with a few dominant jumps. This vectorized test excludes most series."""
    jumps = np.abs(block.differences)
    largest = block.reduce_by_series(np.maximum, jumps)
    is_rare = block.count_by_series(jumps > block.repeat_by_series(largest / _JUMP_RATIO)) <= 4 * _MAX_SHIFTS
    return block.series_indices[(block.counts > 2 * _MIN_WINDOW) & (largest > _MIN_JUMP) & is_rare]


def _estimate_series_shifts(row: Floats) -> Floats | None:
    """Return the cumulative shifts of one series, of shape (step_count,), or None."""
    steps, values = get_observations(row)
    changes = np.diff(values)
    jumps = np.abs(changes) / np.sqrt(np.diff(steps))  # A random walk moves by √Δt across a gap.
    threshold = max(_JUMP_RATIO * np.sort(jumps)[-1 - _MAX_SHIFTS], _MIN_JUMP)
    window = max(_MIN_WINDOW, int(_WINDOW_FRACTION * values.size))
    indices = np.flatnonzero(jumps > threshold)
    indices = indices[(indices >= window - 1) & (indices < values.size - window)]
    sides = values[indices[:, None] + np.arange(1 - window, 1 + window)]
    before, after = np.sort(sides.reshape(-1, 2, window))[:, :, window // 2].T
    sizes = changes[indices]
    is_persistent = np.abs(after - before - sizes) < _RELATIVE_TOLERANCE * np.abs(sizes)
    if not is_persistent.any():
        return None
    increments = np.zeros(values.size)
    increments[indices[is_persistent] + 1] = sizes[is_persistent]
    return np.interp(np.arange(row.size), steps, np.cumsum(increments))

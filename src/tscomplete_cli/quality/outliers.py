"""Detection of spikes from the jumps of a single series, without a model.

`values` has shape (series_count, step_count), with NaN where missing. A jump is the absolute difference of consecutive
observations. A vectorized screen selects the series to examine. The thresholds are judgements.
"""

import numpy as np

from tscomplete_cli.missing_data.gaps import expand_runs
from tscomplete_cli.missing_data.observations import (
    PackedObservations,
    compute_nearest_quantile,
    get_observations,
    scan_observations,
)
from tscomplete_cli.panel import Floats, Ints, Mask

_OUTLIER_JUMP_RATIO = 4
"""The minimum ratio of an extreme jump to the size that the tail of the other jumps predicts."""
_SMALL_SAMPLE_CORRECTION = 100
"""With n jumps, that ratio is increased by this value / n, since a small sample estimates the tail poorly."""
_MIN_OBSERVATION_COUNT = 5
"""With fewer, a single jump that is small by chance makes the others extreme."""
_MAX_TAIL_RATIO = 10
_OUTLIER_RANGE_RATIO = 5
"""A jump of this many trimmed ranges is extreme even if it is gradual or spans a long gap."""
_GRADUAL_CHANGE_FRACTION = 0.1
"""A jump is gradual if an adjacent change in the same direction exceeds this fraction of it."""
_MAX_BURST_LENGTH = 5
_EDGE_MARGIN_FRACTION = 0.1
_MIN_PERIODIC_SPIKES = 3
"""The minimum number of equal spacings for spikes to count as periodic."""


@np.errstate(over="ignore", invalid="ignore")  # A jump from -1e308 to 1e308 is infinite.
def find_outliers(values: Floats) -> Mask:
    """Return the mask of spikes: up to `_MAX_BURST_LENGTH` observations between two opposite extreme jumps."""
    mask = np.zeros(values.shape, dtype=bool)
    for series in scan_observations(values, _find_outlier_candidates):
        steps, observations = get_observations(values[series])
        mask[series, steps[_find_spikes(steps, observations)]] = True
    return mask


def _find_outlier_candidates(block: PackedObservations) -> Ints:
    """Return the indices of the series in which few jumps are comparable to the largest possible spike."""
    jumps = np.abs(block.differences)
    # A spike has a jump in each direction, unless it is the first or the last observation.
    max_rise = block.reduce_by_series(np.maximum, block.differences)
    max_fall = -block.reduce_by_series(np.minimum, block.differences)
    edge_jump = np.maximum(jumps[block.offsets + 1], jumps[block.offsets + block.counts - 1])
    max_spike = np.maximum(np.minimum(max_rise, max_fall), edge_jump)
    large_jump_counts = block.count_by_series(jumps > block.repeat_by_series(max_spike / _OUTLIER_JUMP_RATIO))
    is_candidate = (max_spike > 0) & (large_jump_counts < _get_tail_rank(block.counts - 1))
    return np.extract(is_candidate & (block.counts >= _MIN_OBSERVATION_COUNT), block.series_indices)


def _get_tail_rank(jump_count: Ints | int) -> Ints:
    """Return the descending rank of the tail quantile: the 99th percentile, but at least 3 to 9 to skip outliers."""
    percentile_rank, fault_allowance = np.asarray(jump_count // 100), np.asarray(3 + jump_count // 20)
    fault_allowance = fault_allowance.clip(max=9)
    return np.asarray(percentile_rank.clip(min=fault_allowance))


def _find_spikes(steps: Ints, observations: Floats) -> Ints:
    """Return the indices of the observations between two opposite extreme jumps, or beyond one at either end.

    Both arguments have shape (observation_count,). Periodic spikes are not returned, since they are likely real.
    """
    differences = np.diff(observations)
    jump_indices = _find_extreme_jumps(differences, steps, observations)
    if jump_indices.size == 0:
        return jump_indices
    is_rising = differences[jump_indices] > 0
    is_reversed = (np.diff(jump_indices) <= _MAX_BURST_LENGTH) & (is_rising[1:] != is_rising[:-1])
    entries, exits = jump_indices[:-1][is_reversed], jump_indices[1:][is_reversed]
    # Only one jump supports a spike at either end, so it must also be outside the range of the series.
    low, high = _compute_inner_range(observations)
    is_outside = np.maximum(low - observations, observations - high) > _EDGE_MARGIN_FRACTION * (high - low)
    if jump_indices[0] == 0 and is_outside[0]:
        entries, exits = np.append(-1, entries), np.append(0, exits)
    if jump_indices[-1] == differences.size - 1 and is_outside[-1]:
        entries, exits = np.append(entries, differences.size - 1), np.append(exits, differences.size)
    # Two nearby spikes also enclose valid observations between opposite jumps, which this test excludes.
    is_spike = [_is_local_extreme(observations, *bounds) for bounds in zip(entries + 1, exits + 1, strict=True)]
    starts, lengths = entries[is_spike] + 1, (exits - entries)[is_spike]
    return expand_runs(starts, 0 * lengths if is_periodic(steps[starts]) else lengths)


def _is_local_extreme(observations: Floats, start: int, stop: int) -> bool:
    """Return whether the run `start:stop` begins farther from the local median than one of its neighbors is."""
    window = observations[max(start - 2 * _MAX_BURST_LENGTH, 0) : stop + 2 * _MAX_BURST_LENGTH]
    median = np.sort(window)[window.size // 2]
    # Only the neighbor nearer to the median is used, since the other may be a spike in the opposite direction.
    neighbors = np.r_[observations[max(start - 1, 0) : start], observations[stop : stop + 1]]
    return bool(abs(observations[start] - median) > abs(neighbors - median).min())


def _find_extreme_jumps(differences: Floats, steps: Ints, observations: Floats) -> Ints:
    """Return the indices of the `differences` that are far beyond the tail of the others.

    With `tail` and `body` near the 99th and 90th percentiles of the n jumps, the threshold per step is
    (_OUTLIER_JUMP_RATIO + _SMALL_SAMPLE_CORRECTION / n) * tail * min(tail / body, _MAX_TAIL_RATIO). The last factor
    extrapolates the tail, so that heavy-tailed series such as rainfall get a higher threshold.
    """
    jumps = np.abs(differences)
    rank = min(int(_get_tail_rank(jumps.size)), jumps.size)
    sorted_jumps = np.sort(jumps)
    tail, body = sorted_jumps[-rank], sorted_jumps[-min(max(jumps.size // 10, 2 * rank), jumps.size)]
    tail_ratio = tail / body if tail < _MAX_TAIL_RATIO * body else _MAX_TAIL_RATIO
    threshold = (_OUTLIER_JUMP_RATIO + _SMALL_SAMPLE_CORRECTION / jumps.size) * tail * tail_ratio
    # If nearly all jumps are 0, the threshold is the median's magnitude. If that is 0 too, nothing is extreme.
    threshold = threshold or abs(compute_nearest_quantile(observations, 0.5)) or np.inf
    indices = np.flatnonzero(jumps > threshold)
    if indices.size == 0:
        return indices
    low, high = _compute_inner_range(observations)
    range_threshold = max(threshold, _OUTLIER_RANGE_RATIO * (high - low))
    # A real transient rises or decays over several steps, so an adjacent change has the same direction.
    adjacent_changes = np.pad(differences, 1)[[indices, indices + 2]] * np.sign(differences[indices])
    is_gradual = adjacent_changes.max(axis=0) > np.maximum(tail, _GRADUAL_CHANGE_FRACTION * jumps[indices])
    is_sudden = ~is_gradual & (jumps[indices] > threshold * (steps[indices + 1] - steps[indices]))
    return np.asarray(indices[is_sudden | (jumps[indices] > range_threshold)])


def _compute_inner_range(observations: Floats) -> tuple[float, float]:
    """Return the minimum and maximum after trimming the tail rank, at most a quarter, from each end."""
    sorted_values = np.sort(observations)
    trim = min(int(_get_tail_rank(observations.size - 1)), observations.size // 4)
    return float(sorted_values[trim]), float(sorted_values[-1 - trim])


def is_periodic(steps: Ints) -> bool:
    """Return whether the events at `steps` recur at a fixed interval, as those of a scheduled job do."""
    _, counts = np.unique(np.diff(steps), return_counts=True)
    return bool(counts.max(initial=0) >= max(_MIN_PERIODIC_SPIKES, steps.size / 3))

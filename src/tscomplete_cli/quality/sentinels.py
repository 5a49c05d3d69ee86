"""Detection of sentinel values: repeated numbers that stand for a missing observation, such as -999 or a dropout to 0.

A sentinel is recognized either by its value alone, which is unambiguous enough to reject a table, or by how the series
enters and leaves it. A jump is the absolute difference of consecutive observations. The thresholds are judgements.
"""

from functools import partial

import numpy as np

from tscomplete_cli.missing_data.gaps import count_by_series, find_runs
from tscomplete_cli.missing_data.observations import PackedObservations, compute_nearest_quantile, get_observations
from tscomplete_cli.panel import Floats, Ints, Mask
from tscomplete_cli.parallel import iter_blocks, run_blocks
from tscomplete_cli.quality.outliers import is_periodic

_SENTINEL_DISTANCE_RATIO = 5
"""The minimum distance from a sentinel to the other values, as a multiple of their range."""
_MIN_DISTINCT_VALUES = 8
"""With fewer distinct values, as in a switch state or a small count, their range is not a meaningful scale."""
_MAX_SENTINELS = 3
"""The maximum at each end of the range."""
_MAX_NEGATIVE_CODE = -99

_DROPOUT_JUMP_RATIO = 4
"""The minimum ratio of the jumps into and out of a dropout to the 99th percentile of the other jumps."""
_MAX_DROPOUT_FRACTION = 0.1
_MAX_MEDIAN_DROPOUT_LENGTH = 10
_MIN_DROPOUT_COUNT = 3
_DROPOUTS_PER_NEARBY_VALUE = 4
"""One observation near the sentinel, such as a mean over a partial dropout, is tolerated per this many dropouts."""
_MAX_COINCIDENCE_PROBABILITY = 0.01


@np.errstate(over="ignore", invalid="ignore")  # A jump from -1e308 to 1e308 is infinite.
def find_sentinels(values: Floats) -> Mask:
    """Return the mask of the sentinel values in `values`, of shape (series_count, step_count) with NaN for gaps."""
    mask = np.zeros(values.shape, dtype=bool)
    run_blocks(partial(_mark_block_sentinels, values, mask), iter_blocks(*values.shape))
    return mask


def count_sentinels(values: Floats, sentinel_mask: Mask) -> list[tuple[int, float, int]]:
    """Return (series index, value, count) for each distinct value under `sentinel_mask`, in ascending order."""
    return [
        (int(series), float(value), int(count))
        for series in np.flatnonzero(sentinel_mask.any(axis=1))
        for value, count in zip(*np.unique_counts(values[series, sentinel_mask[series]]), strict=True)
    ]


def _mark_block_sentinels(values: Floats, mask: Mask, rows: slice) -> None:
    """Set the sentinels of the series `rows` in `mask`."""
    for series in rows.start + _find_sentinel_candidates(values[rows]):
        steps, observations = get_observations(values[series])
        # Removing one sentinel can expose another, as 65535 hides 0 by inflating the jumps.
        while (is_sentinel := _find_outermost_sentinels(steps, observations)).any():
            mask[series, steps[is_sentinel]] = True
            steps, observations = steps[~is_sentinel], observations[~is_sentinel]


def _find_sentinel_candidates(block: Floats) -> Ints:
    """Return the indices of the series whose minimum, maximum or zero repeats, and is reached by large jumps."""
    minimums, maximums = np.fmin.reduce(block, axis=1), np.fmax.reduce(block, axis=1)
    interior_zeros = np.where((minimums < 0) & (maximums > 0), 0, np.nan)
    is_candidate = np.zeros(len(block), dtype=bool)
    for codes in (minimums, maximums, interior_zeros):
        counts = count_by_series(block == codes[:, None])
        is_rare_or_nonzero = (codes != 0) | (counts <= _MAX_DROPOUT_FRACTION * block.shape[1])
        rows = np.flatnonzero((counts > 1) & is_rare_or_nonzero)
        packed = PackedObservations(block[rows], 0)
        if (rows := rows[packed.series_indices]).size:
            is_candidate[rows] |= _has_abrupt_boundaries(packed, codes[rows]) | (codes[rows] <= _MAX_NEGATIVE_CODE)
    return np.flatnonzero(is_candidate)


def _has_abrupt_boundaries(block: PackedObservations, codes: Floats) -> Mask:
    """Mark the series whose mean jump to or from its element of `codes` is far above the mean of its other jumps."""
    is_code, jumps = block.values == block.repeat_by_series(codes), np.abs(block.differences)
    is_change = jumps > 0
    is_boundary = is_change & np.diff(is_code, prepend=False)
    boundary_counts = block.count_by_series(is_boundary)
    other_counts = block.count_by_series(is_change) - boundary_counts
    boundary_means = block.reduce_by_series(np.add, np.where(is_boundary, jumps, 0)) / boundary_counts
    other_means = block.reduce_by_series(np.add, np.where(is_boundary, 0, jumps)) / other_counts
    return np.asarray(boundary_means > _DROPOUT_JUMP_RATIO * other_means)


def _find_outermost_sentinels(steps: Ints, observations: Floats) -> Mask:
    """Mark the unambiguous sentinels of one series, or else the dropouts to its minimum, its maximum or zero."""
    if codes := find_unambiguous_sentinels(observations):
        return np.isin(observations, codes)
    for code in sorted({float(observations.min()), float(observations.max()), 0.0}):
        is_code = observations == code
        if code == 0:
            # Zeros before the first other observation are a series that has not started.
            is_code[: is_code.argmin()] = False
        if _has_dropout_timing(steps, is_code) and _is_isolated_value(code, observations, is_code):
            return np.asarray(is_code)
    return np.zeros(observations.size, dtype=bool)


def _has_dropout_timing(steps: Ints, is_code: Mask) -> bool:
    """Return whether the runs of `is_code` are repeated, rare, short and irregular.

    A valid state, such as a machine that is off or a shop that is closed, is frequent, long or scheduled.
    """
    _, starts, lengths = find_runs(is_code[None])
    if starts.size < 2 or lengths.sum() > _MAX_DROPOUT_FRACTION * is_code.size:
        return False
    return compute_nearest_quantile(lengths, 0.5) <= _MAX_MEDIAN_DROPOUT_LENGTH and not is_periodic(steps[starts])


def _is_isolated_value(code: float, observations: Floats, is_code: Mask) -> bool:
    """Return whether the series cannot reach `code` by its ordinary changes. `is_code` marks two or more runs of it.

    The median jump to or from `code` must be `_DROPOUT_JUMP_RATIO` times the 99th percentile of the other jumps, with
    almost no observation near `code`. For a code other than 0, a distance above the range of the others is sufficient.
    """
    other_values = observations[observations != code]
    if np.unique(other_values).size < _MIN_DISTINCT_VALUES:
        return False
    other_jumps = np.abs(np.diff(other_values))
    other_jumps = other_jumps[other_jumps > 0]
    boundary_jumps = np.abs(np.diff(observations))[np.diff(is_code)]
    boundary_jump, run_count = compute_nearest_quantile(boundary_jumps, 0.5), (boundary_jumps.size + 1) // 2
    # At a coarse resolution, as in counts, separate peaks can be equal by chance.
    tie_probability = min(float(other_jumps.min() / boundary_jump), 1.0)
    if tie_probability ** (run_count - 1) > _MAX_COINCIDENCE_PROBABILITY:
        return False
    distances = np.abs(other_values - code)
    if code != 0 and distances.min() > np.ptp(other_values):
        return True
    radius = boundary_jump / _DROPOUT_JUMP_RATIO
    is_abrupt = radius > compute_nearest_quantile(other_jumps, 0.99)
    is_distant = np.count_nonzero(distances < radius) <= run_count // _DROPOUTS_PER_NEARBY_VALUE
    return bool(is_abrupt and is_distant and np.count_nonzero(is_code) >= _MIN_DROPOUT_COUNT)


def find_unambiguous_sentinels(values: Floats) -> list[float]:
    """Return the sentinels that are evident from their value alone, in ascending order. Zero is never one.

    `values` is one series, of shape (value_count,). The low end is tested again after the high end, since a high
    sentinel inflates the range of the other values.
    """
    distinct_values, counts = np.unique(values[~np.isnan(values)], return_counts=True)
    low_count = _count_leading_sentinels(distinct_values, counts)
    high_count = _count_leading_sentinels(distinct_values[low_count:][::-1], counts[low_count:][::-1])
    low_count = low_count or _count_leading_sentinels(distinct_values[: len(distinct_values) - high_count], counts)
    return [*distinct_values[:low_count].tolist(), *distinct_values[len(distinct_values) - high_count :].tolist()]


def _count_leading_sentinels(distinct_values: Floats, counts: Ints) -> int:
    """Count the sentinels at the start of the sorted `distinct_values`. Each must occur at least twice in `counts`."""
    for sentinel_count in range(1, min(_MAX_SENTINELS, len(distinct_values) - 2) + 1):
        candidate, other_values = float(distinct_values[sentinel_count - 1]), distinct_values[sentinel_count:]
        if counts[sentinel_count - 1] < 2 or candidate == 0:
            break
        if _is_sentinel(candidate, other_values):
            return sentinel_count
    return 0


def _is_sentinel(candidate: float, other_values: Floats) -> bool:
    """Return whether `candidate` is a sentinel. `other_values` are distinct and sorted, nearest first.

    A conventional sentinel needs a distance of one range of `other_values`, unless it is positive and below them all.
    Any other number needs `_SENTINEL_DISTANCE_RATIO` ranges, or must be an integer <= -99 in a non-negative series.
    """
    distance, value_range = abs(other_values[0] - candidate), abs(other_values[-1] - other_values[0])
    if _is_conventional_sentinel(candidate) and not 0 < candidate < other_values[0] and distance > value_range:
        return True
    is_sole_negative = candidate <= _MAX_NEGATIVE_CODE and candidate % 1 == 0 and other_values.min() >= 0
    is_distant = distance > _SENTINEL_DISTANCE_RATIO * value_range
    return len(other_values) >= _MIN_DISTINCT_VALUES and bool(is_sole_negative or is_distant)


def _is_conventional_sentinel(number: float) -> bool:
    """Return whether `number` is a run of nines (999.9, -6999) or the limit of an integer type (-127, 65535)."""
    digits = f"{abs(number):.7g}".replace(".", "")
    is_all_nines = set(digits[len(digits) > 3 :]) == {"9"} and abs(number) >= 99
    is_integer_limit = any(2**bits - abs(number) in (0, 1) for bits in (15, 16, 31, 32))
    return is_all_nines or is_integer_limit or number in (-127, 255)

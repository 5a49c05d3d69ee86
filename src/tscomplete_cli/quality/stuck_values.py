"""Detection of stuck sensors: constant runs that are far longer than the other runs of their series.

`values` has shape (series_count, step_count), with NaN where missing. A vectorized screen selects the series to
examine. The thresholds are judgements.
"""

import numpy as np

from tscomplete_cli.missing_data.gaps import expand_runs
from tscomplete_cli.missing_data.observations import (
    PackedObservations,
    compute_nearest_quantile,
    find_constant_runs,
    get_observations,
    scan_observations,
)
from tscomplete_cli.panel import Floats, Ints, Mask

_MIN_STUCK_LENGTH = 10
_STUCK_LENGTH_RATIO = 10
_SATURATION_LENGTH_RATIO = 5
_ORDINARY_JUMP_QUANTILE = 0.99
_TAIL_BREAK_EXCESS = 1.5
"""A single run must exceed the next longest by this multiple of that run's length."""
_MAX_COUNTER_REVERSAL_RATIO = 0.1
"""A counter has at most this many resets and corrections per increment."""


def find_stuck_values(values: Floats) -> Mask:
    """Return the mask of all observations in stuck runs. A run may span gaps."""
    return _find_abnormal_runs(values, include_leading_zeros=False)


@np.errstate(over="ignore", invalid="ignore")
def find_stuck_repeats(values: Floats) -> Mask:
    """Return the mask of the stuck runs without their valid first observations.

    A sensor freezes at its last good value, so the first observation is valid if an ordinary jump leads to it.
    """
    mask = find_stuck_values(values)
    for series in np.flatnonzero(mask.any(axis=1)):
        steps, observations = get_observations(values[series])
        starts = find_constant_runs(observations)[0][1:]
        if starts.size:
            jumps = abs(observations[starts] - observations[starts - 1])
            is_ordinary = jumps <= compute_nearest_quantile(jumps, _ORDINARY_JUMP_QUANTILE)
            mask[series, steps[starts[is_ordinary]]] = False
    return mask


def find_uninformative_values(values: Floats) -> Mask:
    """Return the mask of the constant runs that a fit must exclude: stuck values, and a long run of leading zeros.

    The end of a run is not marked if it borders a gap, since the fill must connect to it.
    """
    mask = _find_abnormal_runs(values, include_leading_zeros=True)
    for series in np.flatnonzero(mask.any(axis=1)):
        steps, observations = get_observations(values[series])
        starts, lengths = find_constant_runs(observations)
        stops, follows_gap = starts + lengths, np.diff(steps, prepend=-1, append=values.shape[1]) > 1
        boundaries = np.append(starts[follows_gap[starts]], stops[follows_gap[stops]] - 1)
        mask[series, steps[boundaries]] = False
    return mask


@np.errstate(over="ignore", invalid="ignore")  # A jump from -1e308 to 1e308 is infinite.
def _find_abnormal_runs(values: Floats, *, include_leading_zeros: bool) -> Mask:
    mask = np.zeros(values.shape, dtype=bool)
    for series in scan_observations(values, lambda block: block.series_indices[find_stuck_candidates(block)]):
        steps, observations = get_observations(values[series])
        starts, lengths = find_stuck_runs(observations)
        is_marked = lengths > _find_max_ordinary_length(observations, starts)
        is_marked &= ~_find_idle_counter_runs(steps, observations, starts, lengths)
        is_marked[(starts == 0) & (observations[0] == 0)] = include_leading_zeros
        mask[series, steps[expand_runs(starts[is_marked], lengths[is_marked])]] = True
    return mask


def find_stuck_candidates(block: PackedObservations) -> Mask:
    """Mark the series in `block` whose longest constant run passes the length test of `find_stuck_runs`."""
    is_run_start = block.differences != 0
    is_run_start[block.offsets] = True
    run_counts = block.count_by_series(is_run_start)
    if not _has_min_stuck_length(is_run_start):
        return np.zeros(run_counts.size, bool)
    starts = np.flatnonzero(is_run_start)
    lengths, run_values = np.diff(starts, append=is_run_start.size), block.values[starts]
    first_runs = np.cumsum(run_counts) - run_counts
    is_unsaturated = run_values != 0
    for reduction in (np.minimum, np.maximum):
        is_unsaturated &= run_values != np.repeat(reduction.reduceat(run_values, first_runs), run_counts)
    is_candidate = np.zeros(run_counts.size, bool)
    for included_lengths in (lengths, lengths * is_unsaturated):
        included_counts = np.add.reduceat(included_lengths > 0, first_runs, dtype=int)
        max_lengths = np.maximum.reduceat(included_lengths, first_runs)
        is_long = _STUCK_LENGTH_RATIO * included_lengths > np.repeat(max_lengths, run_counts)
        long_counts = np.add.reduceat(is_long, first_runs, dtype=int)
        is_exceptional = long_counts < included_counts - _get_95th_percentile_index(included_counts)
        is_candidate |= (max_lengths >= _MIN_STUCK_LENGTH) & is_exceptional
    return is_candidate


def _has_min_stuck_length(is_run_start: Mask) -> bool:
    """Return whether any run has `_MIN_STUCK_LENGTH` observations, by a substring search for the repeats."""
    return bytes(_MIN_STUCK_LENGTH - 1) in is_run_start.tobytes()


def _get_95th_percentile_index(run_count: Ints | int) -> Ints | int:
    """Return the index of the 95th percentile among `run_count` lengths in ascending order."""
    return run_count * 19 // 20


def find_stuck_runs(observations: Floats) -> tuple[Ints, Ints]:
    """Return the start indices and lengths of abnormally long constant runs, whether or not a fault causes them.

    `observations` has shape (observation_count,) and no NaN. A run is abnormally long if
    length >= max(_MIN_STUCK_LENGTH, _STUCK_LENGTH_RATIO * the 95th percentile of run lengths). A run that is not at a
    saturation value is also compared with only such runs, since nights would otherwise hide a stuck solar meter.
    """
    starts, lengths = find_constant_runs(observations)
    run_values = observations[starts]
    is_unsaturated = ~np.isin(run_values, _get_saturation_values(run_values))
    is_stuck = _find_long_runs(lengths)
    if is_unsaturated.any():
        is_stuck[is_unsaturated] |= _find_long_runs(lengths[is_unsaturated])
    # Long runs are normal at a saturation value (0 W at night, 100% humidity), so a run there must also be
    # _SATURATION_LENGTH_RATIO times as long as the second longest at that value.
    for saturation_value in _get_saturation_values(run_values):
        is_saturated = run_values == saturation_value
        if np.count_nonzero(is_saturated) > 1:
            is_stuck &= ~is_saturated | (lengths >= _SATURATION_LENGTH_RATIO * np.sort(lengths[is_saturated])[-2])
    return starts[is_stuck], lengths[is_stuck]


def _get_saturation_values(run_values: Floats) -> tuple[float, float, float]:
    return float(run_values.min()), float(run_values.max()), 0


def _find_long_runs(lengths: Ints) -> Mask:
    typical_length = int(np.sort(lengths)[_get_95th_percentile_index(lengths.size)])
    return lengths >= max(_MIN_STUCK_LENGTH, _STUCK_LENGTH_RATIO * typical_length)


def _find_max_ordinary_length(observations: Floats, long_run_starts: Ints) -> int:
    """Return the length of the longest run that continues the tail of the distribution of run lengths.

    A coarse sensor or a pegged price has long runs of every length, whereas faults leave a break in the distribution.
    With the lengths L in descending order, there is a break after the k longest if
    L[k] / L[k + 1] >= 1 + _TAIL_BREAK_EXCESS / sqrt(k), since the order statistics get denser as k grows.
    """
    starts, lengths = find_constant_runs(observations)
    is_long = np.isin(starts, long_run_starts)
    # Nights and other accepted runs at a saturation value say nothing about the runs at other values.
    run_values = observations[starts]
    is_saturated = np.isin(run_values, _get_saturation_values(run_values))
    max_other_length = lengths[~is_long & ~is_saturated].max(initial=1)
    tail = np.append(np.sort(lengths[is_long])[::-1], max_other_length)
    min_ratios = 1 + _TAIL_BREAK_EXCESS / np.sqrt(np.arange(1, tail.size))
    breaks = np.flatnonzero(tail[:-1] >= min_ratios * tail[1:])
    return int(tail[breaks[-1] + 1] if breaks.size else tail[0])


def _find_idle_counter_runs(steps: Ints, observations: Floats, starts: Ints, lengths: Ints) -> Mask:
    """Mark the runs in which a cumulative counter is idle. None is marked in a series that is not a counter.

    The value of a stuck counter catches up: the increment that ends the run covers at least half of the run at the
    median rate, in addition to twice the usual increment for the steps since the last observation.
    """
    differences = np.diff(observations)
    rise_count, fall_count = np.count_nonzero(differences > 0), np.count_nonzero(differences < 0)
    if starts.size == 0 or min(rise_count, fall_count) > _MAX_COUNTER_REVERSAL_RATIO * max(rise_count, fall_count):
        return np.zeros(starts.size, dtype=bool)
    increments, intervals = differences if rise_count > fall_count else -differences, np.diff(steps)
    median_rate = compute_nearest_quantile((increments / intervals)[increments > 0], 0.5)
    last_indices = starts + lengths - 1
    exit_increments, exit_intervals = np.append(increments, 0)[last_indices], np.append(intervals, 1)[last_indices]
    return np.asarray(exit_increments < median_rate * (lengths / 2 + 2 * exit_intervals))

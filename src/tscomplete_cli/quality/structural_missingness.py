"""Finds the empty cells at which a series was never meant to be observed.

Each test compares the pattern of observed steps with observations that are missing at random, and is corrected for
the number of series, so that a sparse or a wide panel does not trigger it by chance.
"""

from collections.abc import Iterator

import numpy as np

from tscomplete_cli.missing_data.gaps import count_by_series, find_runs
from tscomplete_cli.panel import Floats, Grid, Ints, Mask
from tscomplete_cli.parallel import iter_blocks, sample_indices

# All thresholds are judgements.
_FALSE_ALARM_PROBABILITY = 0.01
"""Of each test, for a whole panel whose observations are missing at random."""
_MAX_OFF_SCHEDULE_FRACTION = 0.02
"""Of the spacings of a series, beyond one change of phase."""
_JITTER_FRACTION = 0.1
"""Of a sampling interval. Months, of 28 to 31 days, are within it."""
_MIN_JITTERED_INTERVAL = 4
_MIN_EQUAL_SPACINGS = 8
_MIN_OUTAGE_PROBABILITY = 0.1
"""That a phase is lost in one cycle. Outages are long, so few missing cells do not show that they are unlikely."""
_MIN_UNOBSERVED_FRACTION = 1 / 8
"""Of the phases of a period. A shorter daily dropout, such as a reboot, is a gap."""
_NEARBY_CYCLE_COUNT = 7
_MAX_MARK_FRACTION = 0.5


def find_unmarked_cells(values: Floats) -> Iterator[tuple[int, Mask]]:
    """Yield the series that hold one nonzero mark or nothing, mostly nothing, with their empty steps."""
    minimum, maximum = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
    candidates, varying = np.flatnonzero((minimum == maximum) & (minimum != 0)), np.flatnonzero(minimum < maximum)
    if candidates.size == 0:
        return
    # In a sparse panel, a constant sensor is no emptier than the other series.
    densities = [_measure_density(values[series]) for series in varying[sample_indices(varying.size, 20)]]
    usual_density = np.median(densities or [1])
    for series in candidates.tolist():
        if _measure_density(values[series]) <= _MAX_MARK_FRACTION * usual_density:
            yield series, np.isnan(values[series])


def _measure_density(values: Floats) -> float:
    """Return the fraction of the steps that are observed, between the first observation and the last."""
    steps = np.flatnonzero(~np.isnan(values))
    return float(steps.size / (steps[-1] - steps[0] + 1))


def find_unsampled_cells(
    observed_mask: Mask, absent_mask: Mask, grid: Grid, month_indices: Ints | None
) -> Iterator[tuple[int, Mask]]:
    """Yield the series that have a longer sampling interval than the grid, with the steps between their samples.

    `month_indices` holds each step's calendar month, if the times are dates. The interval may be a number of steps
    or of months, and may jitter. Where it holds for only a part of a series, it explains only the cells of
    `absent_mask`, which have no row: an empty cell of a series that is elsewhere observed at every step is a gap.
    """
    day_length = (grid.calendar_periods or (np.inf,))[0]
    for series in _screen_regular_spacing(observed_mask):
        steps = np.flatnonzero(observed_mask[series])
        for interval, tolerance in _list_candidate_intervals(np.diff(steps)):
            # Days and longer intervals follow the local clock through daylight saving.
            clock = grid.local_step_index if interval >= day_length else np.arange(observed_mask.shape[1])
            spacings = np.diff(clock[steps])
            is_sampled = _test_interval(spacings, interval, tolerance, len(observed_mask))
            if is_sampled.any():
                mean_interval = float(spacings[abs(spacings - interval) <= tolerance].mean())
                missed_times = _list_missed_samples(clock, steps, is_sampled, mean_interval)
                missed_steps: Ints = np.searchsorted(np.maximum.accumulate(clock), missed_times)
                if tolerance and month_indices is not None:
                    missed_steps = _snap_to_day_of_month(missed_steps, steps, month_indices)
                # The edges follow the spacing next to them.
                segment_lengths = np.diff(steps, prepend=0, append=observed_mask.shape[1])
                mask = np.r_[is_sampled[0], is_sampled, is_sampled[-1]].repeat(segment_lengths)
                mask[steps] = mask[missed_steps] = False
                yield series, mask if is_sampled.all() else mask & absent_mask[series]
                break


def _screen_regular_spacing(observed_mask: Mask) -> Iterator[int]:
    """Yield the series in which a spacing of 2 steps or more mostly repeats, or repeats many times in a row."""
    step_count = observed_mask.shape[1]
    for block in iter_blocks(*observed_mask.shape):
        cells = np.flatnonzero(observed_mask[block])
        spacings = np.diff(cells)
        is_repeat = (spacings[1:] > 1) & (spacings[1:] == spacings[:-1])
        _, starts, lengths = find_runs(is_repeat[None])
        has_long_run = cells[starts[lengths >= _MIN_EQUAL_SPACINGS - 1] + 1] // step_count
        # In a regular series, even a jittered one, few observations follow each other at once.
        counts = count_by_series(observed_mask[block])
        adjacent_counts = count_by_series(observed_mask[block, 1:] & observed_mask[block, :-1])
        is_spaced = (counts > 2) & (adjacent_counts <= 1 + _MAX_OFF_SCHEDULE_FRACTION * counts)
        is_spaced[has_long_run] = True
        yield from (block.start + np.flatnonzero(is_spaced)).tolist()


def _list_candidate_intervals(spacings: Ints) -> list[tuple[int, int]]:
    """Return the commonest spacing above 1 step with no tolerance, and the median spacing with one for jitter."""
    distinct, counts = np.unique(spacings[spacings > 1], return_counts=True)
    if distinct.size == 0:
        return []
    median = int(np.sort(spacings)[(spacings.size - 1) // 2])
    jittered = [(median, max(1, int(_JITTER_FRACTION * median)))] * (median >= _MIN_JITTERED_INTERVAL)
    exact = [(int(distinct[counts.argmax()]), 0)]
    is_exact = _are_rare(spacings % exact[0][0] != 0)
    return exact + jittered if is_exact else jittered + exact


def _test_interval(spacings: Ints, interval: int, tolerance: int, series_count: int) -> Mask:
    """Return which spacings lie in a stretch that keeps to `interval`, which may be the whole series.

    If each step is observed with probability p, a spacing is s with probability p (1 - p)^(s - 1), which is greatest
    at p = 1 / s. Each spacing of one interval adds minus the log of that bound to the evidence, and a spacing of
    several intervals, where samples were missed, takes log 2 from it.
    """
    is_single = abs(spacings - interval) <= tolerance
    if not is_single.any():
        return is_single
    mean_interval = spacings[is_single].mean()
    interval_counts = np.rint(spacings / mean_interval)
    is_multiple = (interval_counts > 1) & (abs(spacings - interval_counts * mean_interval) <= 2 * tolerance)
    chance = (2 * tolerance + 1) / interval * (1 - 1 / interval) ** (interval - 1)
    evidence = np.where(is_single, -np.log(chance), -np.log(2))
    threshold = np.log(series_count / _FALSE_ALARM_PROBABILITY)
    is_on_schedule = is_single | is_multiple
    if _are_rare(~is_on_schedule) and evidence.sum() > threshold:
        return np.ones_like(is_single)
    # A stretch may start anywhere, so it needs more evidence than the whole series.
    stretches = np.cumsum(~is_on_schedule)
    is_significant = np.bincount(stretches, evidence * is_on_schedule) > threshold + np.log(spacings.size)
    return np.asarray(is_on_schedule & is_significant[stretches])


def _are_rare(is_off_schedule: Mask) -> bool:
    return bool(np.count_nonzero(is_off_schedule) <= 1 + _MAX_OFF_SCHEDULE_FRACTION * is_off_schedule.size)


def _list_missed_samples(clock: Ints, steps: Ints, is_sampled: Mask, interval: float) -> Ints:
    """Return the times on `clock` at which samples were due and are absent: evenly spaced within each gap."""
    times = clock[steps]
    interval_counts = np.maximum(np.rint(np.diff(times) / interval) * is_sampled, 1)
    sample_numbers = np.r_[0, np.cumsum(interval_counts)]
    inner = np.interp(np.arange(sample_numbers[-1]), sample_numbers, times)
    before = np.arange(times[0], clock[0] - 0.5, -interval)
    after = np.arange(times[-1], clock[-1] + 0.5, interval)
    return np.rint(np.r_[before, inner, after]).astype(int).clip(clock[0], clock[-1])


def _snap_to_day_of_month(missed_steps: Ints, observed_steps: Ints, month_indices: Ints) -> Ints:
    """Move the steps to the position in the month, from its start or its end, that most observations have."""
    steps = np.arange(month_indices.size)
    for side in ("left", "right"):
        positions = steps - np.searchsorted(month_indices, month_indices, side)
        distinct, counts = np.unique(positions[observed_steps], return_counts=True)
        is_monthly = np.diff(month_indices[observed_steps]).min() > 0
        if is_monthly and counts.max() > observed_steps.size * 3 / 4:
            candidates = np.flatnonzero(positions == distinct[counts.argmax()])
            midpoints = (candidates[1:] + candidates[:-1]) / 2
            is_missed = ~np.isin(missed_steps, observed_steps)
            return np.asarray(candidates[np.searchsorted(midpoints, missed_steps[is_missed])])
    return missed_steps


def find_unobserved_phases(observed_mask: Mask, grid: Grid) -> Iterator[tuple[int, Mask]]:
    """Yield the series that are never observed at some phases of the day, week or year, with the steps there.

    Sunrise moves, so in such a series a step counts if its phase is not observed in the nearby cycles.
    """
    for period in grid.calendar_periods:
        if period % 1 or 2 * period > observed_mask.shape[1]:
            continue
        cycles, phases = np.divmod(grid.local_step_index - grid.local_step_index.min(), int(period))
        for block in iter_blocks(*observed_mask.shape):
            folded = np.zeros((len(observed_mask[block]), (cycles.max() + 1) * int(period)), bool)
            folded[:, cycles * int(period) + phases] = observed_mask[block]
            folded = folded.reshape(len(folded), -1, int(period))
            is_ever_observed = folded.any(axis=1)
            for index in np.flatnonzero(is_ever_observed.any(axis=1) & ~is_ever_observed.all(axis=1)).tolist():
                if _has_unobserved_phases(folded[index], len(observed_mask)):
                    yield block.start + index, _find_locally_unobserved(folded[index])[cycles, phases]


def _has_unobserved_phases(folded: Mask, series_count: int) -> bool:
    """Return whether chance cannot explain the longest run of phases that no cycle has.

    `folded` has shape (cycle_count, period). The run counts as one event in each cycle that has observations on
    both sides of it within a period, and it could have been at period / length positions.
    """
    period = folded.shape[1]
    is_open = folded.any(axis=0)
    first_open = int(is_open.argmax())
    _, starts, lengths = find_runs(np.roll(~is_open, -first_open)[None])
    start, length = first_open + starts[lengths.argmax()], lengths.max()
    if lengths.sum() < _MIN_UNOBSERVED_FRACTION * period:
        return False
    steps = np.flatnonzero(folded)
    occurrences = np.unique((steps - start) // period)
    repeat_count = np.count_nonzero(np.diff(occurrences) == 1)
    open_step_count = occurrences.size * np.count_nonzero(is_open)
    loss_probability = max(1 - steps.size / open_step_count, _MIN_OUTAGE_PROBABILITY)
    return bool(loss_probability**repeat_count * period / length * series_count < _FALSE_ALARM_PROBABILITY)


def _find_locally_unobserved(folded: Mask) -> Mask:
    """Return, for each cycle and phase, whether none of the nearby cycles with any observation has that phase."""
    is_active = folded.any(axis=1)
    active = folded[is_active]
    # Where many observations are lost, more cycles are needed to rule out chance.
    loss_probability = np.clip(1 - active.mean(axis=0).max(), _MIN_OUTAGE_PROBABILITY, 0.99)
    chance_count = np.log(_FALSE_ALARM_PROBABILITY / folded.size) / np.log(loss_probability)
    half_width = max(_NEARBY_CYCLE_COUNT, int(np.ceil(chance_count / 2)))
    totals = np.vstack([np.zeros(folded.shape[1], int), np.cumsum(active, axis=0)])
    last_start = max(len(active) - 2 * half_width, 0)
    starts = np.clip(np.cumsum(is_active) - half_width, 0, last_start)
    stops = np.minimum(starts + 2 * half_width, len(active))
    return np.asarray(totals[stops] == totals[starts])

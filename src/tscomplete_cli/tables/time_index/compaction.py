"""Keeps the panel of a table whose rows cover little of the calendar proportional to the rows.

The timeline is the sequence of steps that have a time. It omits long periods with no row, which split it into
sessions. Each group occupies the panel from its own offset in the timeline, so groups with short lifetimes overlay.
Both shifts are whole calendar cycles, which preserves the phases. The thresholds are judgements.
"""

from dataclasses import replace

import numpy as np

from tscomplete_cli.panel import Grid, Ints
from tscomplete_cli.tables.time_index.timestamped_rows import TimestampedRows

_MIN_SIZE_RATIO, _MIN_SAVED_CELLS = 4, 50_000
"""A panel is compacted only if that divides its size by this ratio and saves this many cells."""
_MIN_OMITTED_STEPS = 1000
_MAX_STEPS, _MAX_STEPS_PER_TIME = 1_000_000, 50
"""Beyond both, a period under a week is omitted too. Otherwise it is left to the business calendar."""
_MIN_SPACER_STEPS = 48
"""The empty steps between two sessions, so that the model does not treat them as contiguous."""


def find_sessions(
    rows: TimestampedRows, time_steps: Ints, series_count: int, week_steps: float, *, splits_groups: bool
) -> tuple[Ints, Ints]:
    """Return the first step and the length of each session.

    `time_steps` has the step of each distinct time, from 0, or -1. Unless `splits_groups`, a period is omitted only if
    no group has rows on both sides of it.
    """
    step_count, single_session = int(time_steps.max()) + 1, (np.zeros(1, int), time_steps.max(keepdims=True) + 1)
    if (step_count - 1) * series_count < _MIN_SAVED_CELLS:
        return single_session
    steps = np.sort(time_steps[time_steps >= 0])
    is_very_sparse = step_count > max(_MAX_STEPS, _MAX_STEPS_PER_TIME * len(steps))
    breaks = np.flatnonzero(np.diff(steps) > max(_MIN_OMITTED_STEPS, 0 if is_very_sparse else week_steps))
    if breaks.size and not splits_groups:
        # A group is active after a step if it has started and has not ended.
        lifetimes = rows.measure_lifetimes(time_steps)
        started, ended = (np.searchsorted(np.sort(limits), steps[breaks], "right") for limits in lifetimes)
        breaks = breaks[started == ended]
    starts = steps[np.r_[0, breaks + 1]]
    lengths = steps[np.r_[breaks, -1]] + 1 - starts
    return (starts, lengths) if _is_worthwhile(step_count, int(lengths.sum()), series_count) else single_session


def insert_spacers(grid: Grid, session_starts: Ints) -> tuple[Grid, Ints]:
    """Return `grid` with a few spacer steps in place of each omitted period, and the number after each step.

    `session_starts` indexes the steps of `grid`. Periods longer than the longest session are dropped.
    """
    local_steps, later_starts = grid.local_step_index, session_starts[1:]
    grid = _limit_periods(grid, int(np.diff(session_starts, append=len(local_steps)).max()))
    omitted_counts = (local_steps[later_starts] - local_steps[later_starts - 1] - 1).clip(0)
    shifts = _floor_to_cycles((omitted_counts - _MIN_SPACER_STEPS).clip(0), grid)
    spacer_counts, increments = np.zeros(len(local_steps), int), np.diff(local_steps, prepend=0)
    spacer_counts[later_starts - 1], increments[later_starts] = omitted_counts - shifts, 1
    increments = np.insert(increments, np.arange(1, len(increments) + 1).repeat(spacer_counts), 1)
    return replace(grid, local_step_index=np.cumsum(increments)), spacer_counts


def overlay_groups(
    rows: TimestampedRows, time_steps: Ints, grid: Grid, series_count: int, calendar_step_count: int
) -> tuple[Grid, Ints] | None:
    """Return the grid of the overlaid panel and each group's offset, or None if that saves too little.

    `grid` is that of the timeline, which spans `calendar_step_count` steps before any are omitted. Groups whose
    lifetimes overlap share an offset, as long as they start within the longest lifetime of each other.
    """
    group_count = int(rows.group_index.max()) + 1
    if group_count == 1 or not _is_worthwhile(calendar_step_count, len(rows.group_index) // group_count, series_count):
        return None
    firsts, lasts = rows.measure_lifetimes(time_steps)
    groups = np.flatnonzero(lasts >= 0)
    groups = groups[np.argsort(firsts[groups], kind="stable")]
    firsts, lasts = firsts[groups], lasts[groups]
    max_lifetime = int((lasts - firsts).max()) + 1
    follows_break = np.r_[True, firsts[1:] > np.maximum.accumulate(lasts)[:-1]]
    cohorts = (firsts - np.maximum.accumulate(firsts * follows_break)) // max_lifetime
    starts_cohort = follows_break | (np.diff(cohorts, prepend=0) != 0)
    cohort_firsts = np.maximum.accumulate(firsts * starts_cohort)
    panel_grid, local_firsts = _limit_periods(grid, max_lifetime), grid.local_step_index[cohort_firsts]
    # The first cohort has phase 0, so the panel starts at the first step of the timeline.
    shifts = cohort_firsts - (local_firsts - _floor_to_cycles(local_firsts, panel_grid))
    step_count = int((lasts - shifts).max()) + 1
    if 2 * step_count > len(grid.local_step_index) or not _is_worthwhile(calendar_step_count, step_count, series_count):
        return None
    offsets = np.zeros(group_count, np.int32)
    offsets[groups] = shifts
    return replace(panel_grid, local_step_index=np.arange(step_count)), offsets


def _is_worthwhile(step_count: int, compact_count: int, series_count: int) -> bool:
    saved_cells = (step_count - compact_count) * series_count
    return step_count >= _MIN_SIZE_RATIO * compact_count and saved_cells >= _MIN_SAVED_CELLS


def _limit_periods(grid: Grid, max_length: int) -> Grid:
    """Drop the periods over `max_length` steps, since preserving their phases would cost more than the rows do."""
    return replace(grid, calendar_periods=tuple(period for period in grid.calendar_periods if period <= max_length))


def _floor_to_cycles(step_counts: Ints, grid: Grid) -> Ints:
    """Round down to a multiple of the longest period, and then of the longest whole one. A year is fractional."""
    whole_period = int(max((period for period in grid.calendar_periods if period % 1 == 0), default=1))
    longest_period = max(grid.calendar_periods, default=1)
    return np.asarray(step_counts // longest_period * longest_period // whole_period * whole_period, int)

"""Assigns the times of a table's rows to the steps of a regular grid."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from tscomplete_cli.durations import format_duration
from tscomplete_cli.errors import InputError
from tscomplete_cli.memory_limits import check_memory
from tscomplete_cli.panel import Floats, Grid, Ints, Mask
from tscomplete_cli.tables import arrays, strings
from tscomplete_cli.tables.formats.datetime_parsing import (
    MICROSECONDS_PER_DAY,
    MICROSECONDS_PER_SECOND,
    get_month_index,
    get_month_start,
)
from tscomplete_cli.tables.limits import MAX_CELLS, MAX_STEPS_PER_ROW
from tscomplete_cli.tables.sources.raw_table import BadRowHandler
from tscomplete_cli.tables.time_index import compaction, time_zones
from tscomplete_cli.tables.time_index.business_calendar import infer_business_calendar
from tscomplete_cli.tables.time_index.frequency_inference import assign_steps, build_grid_from_step, infer_sampling_grid
from tscomplete_cli.tables.time_index.grid_advice import format_interval, suggest_step
from tscomplete_cli.tables.time_index.leap_seconds import insert_leap_seconds, remove_leap_seconds
from tscomplete_cli.tables.time_index.outlier_timestamps import find_outlier_timestamps
from tscomplete_cli.tables.time_index.sampling_grid import MAX_JITTER, SamplingGrid
from tscomplete_cli.tables.time_index.timestamped_rows import TimestampedRows
from tscomplete_cli.tables.time_index.timestamps import TimeColumn
from tscomplete_cli.tables.time_index.zone_rules import get_offsets, to_instants

_ORIGIN_TOLERANCE = 1 / np.pi
"""A time up to this many steps early belongs to the next absolute step. It is irrational, so no round time ties."""
_MIN_STEADY_FRACTION = 0.9
"""The fraction of times with the phase of the previous one, above which phases are exact. A judgement."""


@dataclass(frozen=True)
class GridAlignment:
    """Its steps are those of the timeline. They are also those of the panel, unless it has `group_offsets`."""

    grid: Grid
    """That of the panel."""
    step_index: Ints
    """The step of each distinct time of the `TimeColumn`, or -1."""
    grid_distance: Floats
    """The distance of each distinct time from its step, in steps."""
    timestamps: Floats
    """One per step, as are `utc_offsets`, `reference_indices` and the masks."""
    utc_offsets: Floats
    reference_indices: Ints
    """The index of a distinct time in the step, or else of the last one before it."""
    interval: float
    leap_mask: Mask
    """The steps within a leap second. Each has a row."""
    spacer_mask: Mask
    """The steps that stand for an omitted period. No row is added there."""
    group_offsets: Ints | None = None
    """If groups are overlaid, the step of the timeline at which each group's step 0 of the panel lies."""
    warnings: tuple[str, ...] = ()

    def get_group_offsets(self, groups: Ints) -> Ints:
        """Return what to add to the panel steps of `groups` to get steps of the timeline."""
        return np.zeros(1, np.int32) if self.group_offsets is None else self.group_offsets[groups]

    def format_labels(self, time_column: TimeColumn, steps: Ints) -> pa.Array:
        """Return the times of `steps` in the format of `time_column`."""
        references = self.reference_indices[steps]
        labels = time_column.format_labels(self.timestamps[steps], self.utc_offsets[steps], references)
        if not self.leap_mask[steps].any():
            return labels
        row_labels = strings.trim_whitespace(arrays.take_elements(time_column.labels, references))
        return arrays.select_where(self.leap_mask[steps], row_labels, labels)

    def has_mixed_offsets(self, time_column: TimeColumn) -> bool:
        """Whether rows of one step state different offsets, as sites in several zones do."""
        on_grid = self.step_index >= 0
        step_offsets = self.utc_offsets[self.step_index[on_grid]]
        return time_column.is_zone_aware and bool((time_column.utc_offsets[on_grid] != step_offsets).any())

    def localize_to_group(self, time_column: TimeColumn, time_indices: Ints) -> GridAlignment:
        """Return the alignment in the UTC offsets of a group whose rows have the distinct times `time_indices`."""
        previous, references = _find_references(self.step_index, time_indices, len(self.timestamps))
        observed_mask, span = previous == np.arange(len(previous)), slice(previous[0], previous[-1] + 1)
        instants, offsets = self.timestamps, time_column.utc_offsets[references]
        # Daily rows keep the group's time of day. Shorter steps are the same instants in all groups.
        if is_daily := self.interval >= MICROSECONDS_PER_DAY:
            day_counts = np.rint((self.timestamps - self.timestamps[previous]) / MICROSECONDS_PER_DAY)
            instants = time_column.timestamps[references] + day_counts * MICROSECONDS_PER_DAY
        offsets[span] = time_zones.infer_absent_offsets(instants[span], offsets[span], observed_mask[span])
        instants = instants - (offsets - time_column.utc_offsets[references]) * is_daily
        return replace(self, timestamps=instants, utc_offsets=offsets, reference_indices=references)

    def describe_step(self) -> str:
        return format_duration(self.grid.step_seconds) if self.grid.step_seconds else f"{self.interval:.6g}"


@dataclass(frozen=True)
class _Timeline:
    """The steps of a `SamplingGrid` that are not omitted, before the business calendar is applied."""

    grid_steps: Ints
    """The index of each step in the sampling grid, minus `first_grid_step`."""
    first_grid_step: float
    step_index: Ints
    """The step of each distinct time, or -1."""
    grid_distance: Floats
    is_step_given: bool


def align_to_grid(rows: TimestampedRows, step: str | None, series_count: int, bad_rows: BadRowHandler) -> GridAlignment:
    elapsed, leap_starts = insert_leap_seconds(rows.time_column.timestamps, rows.time_column.leap_elapsed)
    time_column = replace(rows.time_column, timestamps=elapsed)
    rows = replace(rows, time_column=time_column)
    valid_mask = np.isfinite(time_column.timestamps)
    cause, hint = "cannot be read", "fix it, give --time-format, name other columns with --time"
    if time_column.time_zone and not time_column.is_zone_aware:
        cause += f", or does not exist in {time_column.time_zone}"
        hint += ", omit --tz if the clock ignores daylight saving"
    rows.reject_timestamps(~valid_mask, bad_rows, cause, hint)
    observed_mask = rows.mark_timestamps(rows.has_observation)
    if not (valid_mask & observed_mask).any():
        raise InputError("no row has both a time and an observation")
    valid_mask &= rows.mark_timestamps(np.ones(len(rows.group_index), bool))
    outlier_mask = find_outlier_timestamps(rows, valid_mask)
    rows.reject_timestamps(outlier_mask, bad_rows, "is far from all the others", "fix it")
    valid_mask &= ~outlier_mask
    observed_mask &= valid_mask
    grid = build_grid_from_step(time_column, step, observed_mask) if step else infer_sampling_grid(rows, valid_mask)
    times = time_column.timestamps + time_column.utc_offsets * grid.is_local
    positions = grid.to_steps(np.where(valid_mask, times, times[valid_mask][0]))
    nearest = np.floor(positions + 0.5) if step else assign_steps(positions, observed_mask)
    distance = abs(positions - nearest)
    if not step:
        # A row with no observation gets no step if it is over twice as far from the grid as any observation.
        valid_mask &= observed_mask | (distance <= max(0.1, 2 * float(distance[observed_mask].max())))
    first_step = float(nearest[valid_mask].min())
    steps = np.where(valid_mask, np.fmin(nearest - first_step, 2.0**62), -1).astype(np.int64)
    week_steps = 7 * MICROSECONDS_PER_DAY / grid.interval * time_column.is_datetime
    starts, lengths = compaction.find_sessions(rows, steps, series_count, week_steps, splits_groups=not step)
    _check_panel_size(rows, valid_mask, grid, len(rows.values), int(lengths.sum()))
    # The timeline has the steps of the sessions.
    grid_steps = np.arange(lengths.sum()) + (starts - np.cumsum(lengths) + lengths).repeat(lengths)
    timeline_steps = np.where(valid_mask, np.searchsorted(grid_steps, steps), -1) if len(starts) > 1 else steps
    timeline = _Timeline(grid_steps, first_step, timeline_steps.astype(np.int32), distance, is_step_given=bool(step))
    alignment = _build_alignment(time_column, grid, timeline, leap_starts)
    calendar_step_count = len(alignment.timestamps) + int(steps.max() + 1 - lengths.sum())
    if overlay := compaction.overlay_groups(
        rows, alignment.step_index, alignment.grid, series_count, calendar_step_count
    ):
        alignment = replace(alignment, grid=overlay[0], group_offsets=overlay[1])
    _check_panel_size(rows, valid_mask, grid, series_count, len(alignment.grid.local_step_index))
    return replace(alignment, warnings=tuple(_describe_omitted_periods(rows, alignment)))


def _describe_omitted_periods(rows: TimestampedRows, alignment: GridAlignment) -> Iterator[str]:
    """Yield a warning if some group has rows on both sides of an omitted period."""
    if not alignment.spacer_mask.any():
        return
    session_index = np.cumsum(np.diff(alignment.spacer_mask, prepend=False) & alignment.spacer_mask)
    firsts, lasts = rows.measure_lifetimes(alignment.step_index)
    if count := (session_index[lasts] - session_index[firsts]).max():
        yield (
            f"the grid omits {count:,} long period{'s' * int(count > 1)} with no row, where --add-rows adds none; "
            f"--step {alignment.describe_step()} keeps every step"
        )


def _check_panel_size(
    rows: TimestampedRows, valid_mask: Mask, grid: SamplingGrid, series_count: int, step_count: int
) -> None:
    group_step_count = step_count * series_count / len(rows.values)
    if step_count * series_count > MAX_CELLS or group_step_count > max(1e6, MAX_STEPS_PER_ROW * len(rows.group_index)):
        step = format_interval(grid.interval, is_datetime=rows.time_column.is_datetime)
        raise InputError(
            f"{len(rows.group_index):,} rows would make series of {step_count:,} steps of {step}, which is over the "
            f"limit; give a longer --step, such as --step {suggest_step(rows, valid_mask)}, or split the table"
        )
    check_memory(series_count, step_count)


def _find_references(time_steps: Ints, time_indices: Ints, step_count: int) -> tuple[Ints, Ints]:
    """For each step, return the last step up to it that has one of `time_indices`, and the index of that time.

    `time_steps` has the step of every distinct time. The steps before the first time refer to it.
    """
    steps, references = time_steps[time_indices], np.full(step_count, -1)
    references[steps] = time_indices
    previous = np.maximum.accumulate(np.where(references >= 0, np.arange(step_count), steps.min()))
    return previous, references[previous]


def _build_alignment(
    time_column: TimeColumn, sampling_grid: SamplingGrid, timeline: _Timeline, leaps: Floats
) -> GridAlignment:
    """`leaps` are the starts of the leap seconds."""
    steps, indices = timeline.step_index, timeline.grid_steps
    time_indices, interval, is_local = np.flatnonzero(steps >= 0), sampling_grid.interval, sampling_grid.is_local
    previous, references = _find_references(steps, time_indices, len(indices))
    observed_mask = previous == np.arange(len(previous))
    offsets = time_column.utc_offsets[references]
    if time_column.is_datetime and sampling_grid.interval_months:
        months = (indices - indices[previous]) * sampling_grid.interval_months
        times, is_local = _add_months(time_column.timestamps[references] + offsets, months, observed_mask), True
    else:
        times = sampling_grid.to_times(indices + timeline.first_grid_step)
        # Steps with several times belong to sensors with different phases, and keep the phase of the grid.
        is_sequential = np.count_nonzero(observed_mask) > _MIN_STEADY_FRACTION * len(time_indices)
        if is_sequential and not timeline.is_step_given and timeline.grid_distance[time_indices].any():
            residuals = time_column.timestamps[references] + offsets * is_local - times
            times += _track_phase_shifts(residuals[observed_mask])[np.cumsum(observed_mask) - 1]
    instants, leap_mask = remove_leap_seconds(times - offsets * is_local, leaps)
    keep_mask = observed_mask | ~leap_mask
    if time_column.time_zone and is_local:
        local_times = instants + offsets
        instants, later_fold = to_instants(local_times, time_column.time_zone)
        is_plain_date = not time_column.is_zone_aware and time_zones.has_only_dates(local_times)
        offsets = local_times - instants if is_plain_date else get_offsets(instants, time_column.time_zone)
        # A time that a transition skips moves past the transition. Its step is dropped if that exceeds the jitter.
        keep_mask &= observed_mask | (instants - later_fold <= MAX_JITTER * interval)
    elif time_column.time_zone:
        offsets = get_offsets(instants, time_column.time_zone)
    elif time_column.is_zone_aware:
        inferred = time_zones.infer_absent_offsets(instants, offsets, observed_mask)
        instants, offsets = instants - (inferred - offsets) * is_local, inferred
    local_steps = indices if is_local else indices + np.rint((offsets - offsets[0]) / interval).astype(int)
    seconds = interval / MICROSECONDS_PER_SECOND if time_column.is_datetime else None
    first_time = instants[:1] + offsets[:1]
    if time_column.is_datetime and sampling_grid.interval_months:
        first_step = int(get_month_index(first_time)[0]) // sampling_grid.interval_months
    else:
        first_step = int(np.floor(first_time[0] / interval + _ORIGIN_TOLERANCE))
    is_open, grid = infer_business_calendar(
        observed_mask[keep_mask], local_steps[keep_mask], seconds, first_step, is_step_given=timeline.is_step_given
    )
    keep_mask[np.flatnonzero(keep_mask)] = is_open
    counts = keep_mask.astype(np.int32)
    if (session_starts := np.flatnonzero(np.diff(indices, prepend=-2) > 1)).size > 1:
        grid, spacer_counts = compaction.insert_spacers(grid, np.cumsum(keep_mask)[session_starts] - 1)
        counts[keep_mask] += spacer_counts
    # A spacer continues from the step before it.
    sources, positions = np.arange(len(counts)).repeat(counts), np.cumsum(counts) - counts
    spacer_ranks = np.arange(len(sources)) - positions[sources]
    steps[time_indices] = positions[steps[time_indices]]
    return GridAlignment(
        grid,
        steps,
        timeline.grid_distance,
        timestamps=instants[sources] + spacer_ranks * interval,
        utc_offsets=offsets[sources],
        reference_indices=references[sources],
        interval=interval,
        leap_mask=leap_mask[sources],
        spacer_mask=spacer_ranks > 0,
    )


def _track_phase_shifts(residuals: Floats) -> Floats:
    """Return the phase of a logger that keeps exact time between restarts, or zeros if its times jitter.

    `residuals` are the times minus their grid points. One that neither neighbor shares is not a phase.
    """
    is_repeat = np.diff(residuals) == 0
    if np.count_nonzero(is_repeat) < _MIN_STEADY_FRACTION * len(residuals):
        return np.zeros(len(residuals))
    is_steady = np.r_[is_repeat, False] | np.r_[False, is_repeat]
    return residuals[np.maximum.accumulate(np.where(is_steady, np.arange(len(residuals)), is_steady.argmax()))]


def _add_months(local_time: Floats, months: Ints, observed_mask: Mask) -> Floats:
    """Add `months` to each time. Keep the day of the month, or use the last day if all observed times do."""
    month = get_month_index(local_time)
    time_in_month = local_time - get_month_start(month)
    last_day = get_month_start(month + months + 1) - get_month_start(month + months) - MICROSECONDS_PER_DAY
    is_month_end = (get_month_index(local_time + MICROSECONDS_PER_DAY) > month)[observed_mask].all()
    day = last_day if is_month_end else np.minimum(time_in_month - time_in_month % MICROSECONDS_PER_DAY, last_day)
    return get_month_start(month + months) + day + time_in_month % MICROSECONDS_PER_DAY

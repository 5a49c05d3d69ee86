"""Selection of one sampling grid for a table whose series and empty rows may have different timestamps.

Masks have one element per distinct timestamp of the time column. The thresholds are judgements.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tscomplete_cli.durations import parse_duration
from tscomplete_cli.errors import InputError, UsageError
from tscomplete_cli.panel import Floats, Mask
from tscomplete_cli.tables.formats.datetime_parsing import MICROSECONDS_PER_DAY, MICROSECONDS_PER_SECOND
from tscomplete_cli.tables.order_statistics import count_distinct, find_distinct_values
from tscomplete_cli.tables.time_index.grid_advice import iter_id_candidates, suggest_step
from tscomplete_cli.tables.time_index.sampling_grid import MAX_JITTER, SamplingGrid, fit_sampling_grid
from tscomplete_cli.tables.time_index.timestamped_rows import TimestampedRows
from tscomplete_cli.tables.time_index.timestamps import TimeColumn

_MAX_SHARED_STEP_FRACTION = 0.05
"""The maximum fraction of observations that may be averaged with another in the same step, without `--step`."""
_MIN_ROWS_PER_GROUP = 10
"""The mean size of the groups that a suggested `--id` gives. A few times match some grid by chance."""


def assign_steps(positions: Floats, observed_mask: Mask) -> Floats:
    """Return the step index of each fractional grid position: normally the nearest integer.

    If the observations are staggered within a step, the step boundary is the middle of the widest range of phases with
    no observation. Otherwise a sensor that reports half a step late would alternate between two steps.
    """
    phases = np.sort(positions[observed_mask] % 1)
    phase_gaps = np.diff(phases, append=phases[0] + 1)
    boundary = (phases + phase_gaps / 2)[phase_gaps.argmax()] % 1
    is_staggered = np.mean(abs(phases - 0.5) < 0.5 - MAX_JITTER) > _MAX_SHARED_STEP_FRACTION
    return np.asarray(np.floor(positions - (boundary if is_staggered else 0.5)) + 1)


def build_grid_from_step(time_column: TimeColumn, step: str, observed_mask: Mask) -> SamplingGrid:
    """Return the grid for the `--step` value `step`. From one day up, it is in local time."""
    amount, unit = parse_duration(step, "--step")
    if time_column.is_datetime and unit is None:
        raise UsageError(f"--step {step} needs a unit, as in {step}min or {step}h")
    if not time_column.is_datetime and unit is not None:
        raise UsageError(f"the times are plain numbers, so --step takes a number, not '{step}'")
    interval = amount * unit * MICROSECONDS_PER_SECOND if unit else amount
    is_local = interval >= MICROSECONDS_PER_DAY
    times = time_column.timestamps + time_column.utc_offsets * is_local
    return replace(SamplingGrid.from_times(find_distinct_values(times[observed_mask]), interval), is_local=is_local)


def infer_sampling_grid(rows: TimestampedRows, valid_mask: Mask) -> SamplingGrid:
    """Return the grid of the times in `valid_mask`, in UTC or local time. Raise InputError if no grid matches."""
    if grid := _find_sampling_grid(rows, valid_mask):
        return grid
    name = rows.raw_table.column_names[rows.time_column.columns[0]]
    problem = f"the times in column '{name}' are on no regular grid"
    for flags, split_rows in iter_id_candidates(rows, len(rows.group_index) / _MIN_ROWS_PER_GROUP):
        if _find_sampling_grid(split_rows, valid_mask):
            raise InputError(f"{problem}; give {flags}, since those of each sensor are")
    raise InputError(
        f"{problem}; give one, such as --step {suggest_step(rows, valid_mask)}, "
        "to average the observations in each step for the fit"
    )


def _find_sampling_grid(rows: TimestampedRows, valid_mask: Mask) -> SamplingGrid | None:
    time_column = rows.time_column
    largest_group_mask = valid_mask & rows.mark_timestamps(rows.find_largest_group_rows())
    has_transitions = np.ptp(time_column.utc_offsets[valid_mask]) > 0
    # Both scales can match. Local time has priority for daily data, since only there do all days have 24 hours.
    is_daily = bool(has_transitions) and rows.measure_median_spacing(valid_mask) > 0.9 * MICROSECONDS_PER_DAY
    for is_local in (is_daily, not is_daily) if has_transitions else (False,):
        times = time_column.timestamps + time_column.utc_offsets * is_local
        for sample_rows, sample_mask in _iter_candidate_samples(rows, largest_group_mask, valid_mask):
            observed_mask = valid_mask & sample_rows.mark_timestamps(sample_rows.has_observation)
            grid = _fit_grid_to_sample(times, sample_mask, observed_mask, time_column.is_datetime)
            if grid and not _has_step_collisions(sample_rows, grid.to_steps(times), observed_mask):
                return replace(grid, is_local=is_local)
    return None


def _iter_candidate_samples(
    rows: TimestampedRows, largest_group_mask: Mask, valid_mask: Mask
) -> Iterator[tuple[TimestampedRows, Mask]]:
    """Yield the rows and timestamps to fit a grid to: the largest group, all groups, then the densest column."""
    yield rows, largest_group_mask
    if (valid_mask & ~largest_group_mask).any():
        yield rows, valid_mask
    if len(rows.values) > 1:  # After an outer join on time, each column may have different timestamps.
        column_rows = rows.select_densest_column()
        row_mask = column_rows.has_observation & column_rows.find_largest_group_rows()
        yield column_rows, valid_mask & column_rows.mark_timestamps(row_mask)


def _fit_grid_to_sample(times: Floats, sampled: Mask, observed: Mask, is_datetime: bool) -> SamplingGrid | None:
    """Fit a grid to all sampled times if that is regular and over half full, and otherwise to the observed ones.

    In the second case, the rows with no observation are assumed to be events logged between steps.
    """
    all_times = find_distinct_values(times[sampled])
    observed_times = find_distinct_values(times[sampled & observed])
    grid = fit_sampling_grid(all_times, is_datetime=is_datetime)
    is_dense_and_regular = grid and len(grid.anchor_times) == 1 and grid.compute_density(all_times) > 0.5
    if is_dense_and_regular or len(observed_times) in (0, 1, len(all_times)):
        return grid
    return fit_sampling_grid(observed_times, is_datetime=is_datetime) or grid


def _has_step_collisions(rows: TimestampedRows, positions: Floats, observed_mask: Mask) -> bool:
    """Return whether too many observations of one group have different timestamps but the same step."""
    steps, step_index = np.unique(assign_steps(positions, observed_mask)[observed_mask], return_inverse=True)
    if len(steps) == len(find_distinct_values(positions[observed_mask])):
        return False
    row_mask = observed_mask[rows.time_column.timestamp_index] & rows.has_observation
    time_index = (np.cumsum(observed_mask) - 1)[rows.time_column.timestamp_index[row_mask]]
    group_offsets = rows.group_index[row_mask] * np.int64(len(observed_mask))
    step_count = count_distinct(group_offsets + step_index[time_index])
    time_count = count_distinct(group_offsets + time_index)
    return time_count - step_count > max(1, _MAX_SHARED_STEP_FRACTION * time_count)

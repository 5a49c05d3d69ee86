"""Converts local times to instants across daylight saving transitions, and infers the offsets of absent steps."""

from dataclasses import replace

import numpy as np

from tscomplete_cli.panel import Floats, Ints, Mask
from tscomplete_cli.tables import arrays
from tscomplete_cli.tables.formats.datetime_parsing import (
    MICROSECONDS_PER_DAY,
    MICROSECONDS_PER_HOUR,
    compute_calendar_field,
)
from tscomplete_cli.tables.time_index.timestamps import TimeColumn
from tscomplete_cli.tables.time_index.zone_rules import find_matching_zones, get_offsets, to_instants

_FALL_BACK_DAYS_BY_MONTH = {3: range(25, 32), 4: range(1, 8), 9: range(24, 31), 10: range(25, 32), 11: range(1, 8)}
"""By month, the range of days in which some zone ends, or has ended, daylight saving on a Sunday."""
_MAX_COMPARED_CHANGES = 12
"""The number of a table's offset changes that a matching zone must share. A judgement."""


def apply_time_zone(time_column: TimeColumn, zone: str | None, groups: Ints) -> TimeColumn:
    """Return `time_column` with UTC instants and the offsets of `zone`, which defaults to the column's zone.

    A local time that a transition repeats is resolved by the order of each group's rows.
    """
    zone = zone or time_column.time_zone
    if not time_column.is_datetime:
        return time_column
    if time_column.is_zone_aware:
        offsets = get_offsets(time_column.timestamps, zone) if zone else time_column.utc_offsets
        return replace(time_column, time_zone=zone, utc_offsets=offsets)
    local_times = time_column.timestamps
    if zone:
        first_pass, second_pass = to_instants(local_times, zone)
        if has_only_dates(local_times):
            # A date starts at its first instant, even if a transition skips or repeats midnight.
            first_pass[first_pass - second_pass >= MICROSECONDS_PER_DAY] = np.nan
            second_pass = first_pass
        else:
            first_pass[first_pass > second_pass] = np.nan
        night_index = (local_times + MICROSECONDS_PER_DAY / 2) // MICROSECONDS_PER_DAY
        repeated_rows = _find_repeated_hour_rows(time_column, first_pass < second_pass, groups, night_index)
    else:
        first_pass, repeated_rows = _infer_fall_back_transitions(time_column, groups)
        second_pass = first_pass + MICROSECONDS_PER_HOUR
    repeated_indices, repeat_index = np.unique(time_column.timestamp_index[repeated_rows], return_inverse=True)
    if not zone and not len(repeated_indices):
        return time_column
    index = time_column.timestamp_index.copy()
    index[repeated_rows] = len(local_times) + repeat_index
    source_index = np.r_[np.arange(len(local_times)), repeated_indices]
    instants = np.r_[first_pass, second_pass[repeated_indices]]
    return replace(
        time_column,
        timestamp_index=index,
        labels=arrays.take_elements(time_column.labels, source_index),
        timestamps=instants,
        utc_offsets=local_times[source_index] - instants,
        time_zone=zone,
        nanoseconds=None if time_column.nanoseconds is None else time_column.nanoseconds[source_index],
        leap_elapsed=None if time_column.leap_elapsed is None else time_column.leap_elapsed[source_index],
        format_labels=lambda instants, new_offsets, neighbors: time_column.format_labels(
            instants, new_offsets, source_index[neighbors]
        ),
    )


def has_only_dates(local_times: Floats) -> bool:
    return not np.nansum(local_times % MICROSECONDS_PER_DAY)


def infer_absent_offsets(instants: Floats, offsets: Floats, observed_mask: Mask) -> Floats:
    """Locate each change of offset that falls among absent steps, in a table that names no zone.

    The arrays have one element per step, and an absent step has the offset of the last observed
    one. It gets that of the next if most zones that agree with the table have changed by then.
    """
    changes = np.flatnonzero(np.diff(offsets)) + 1
    hidden_changes = changes[~observed_mask[changes - 1]]
    if not len(hidden_changes):
        return offsets
    observed = np.flatnonzero(observed_mask)
    previous = observed[np.searchsorted(observed, changes) - 1]
    compared = np.r_[previous[:_MAX_COMPARED_CHANGES], changes[:_MAX_COMPARED_CHANGES]]
    compared = np.r_[compared, observed[0], observed[-1]]
    zone_names = find_matching_zones(instants[compared], offsets[compared])
    absent = np.flatnonzero(~observed_mask)
    following = observed[np.searchsorted(observed, absent)]
    is_undecided = offsets[absent] != offsets[following]
    absent, next_offsets = absent[is_undecided], offsets[following[is_undecided]]
    votes = np.zeros(len(absent))
    for zone_name in zone_names:
        votes += get_offsets(instants[absent], zone_name) == next_offsets
    inferred = offsets.copy()
    inferred[absent] = np.where(votes > len(zone_names) / 2, next_offsets, offsets[absent])
    return inferred


def _find_repeated_hour_rows(
    time_column: TimeColumn, ambiguous_mask: Mask, groups: Ints, window_index: Floats | Ints
) -> Ints:
    """Return the rows with an ambiguous time that belong to the second pass through their `window_index`."""
    if not ambiguous_mask.any():
        return np.arange(0)
    rows = np.flatnonzero(ambiguous_mask[time_column.timestamp_index])
    sample = time_column.timestamps[time_column.timestamp_index[:1000]]
    if (np.diff(sample) < 0).sum() > (np.diff(sample) > 0).sum():
        rows = rows[::-1]
    windows = window_index[time_column.timestamp_index[rows]]
    order = np.lexsort((windows, groups[rows]))
    rows, windows = rows[order], windows[order]
    local_times = time_column.timestamps[time_column.timestamp_index[rows]]
    is_start = (np.diff(groups[rows], prepend=-1) != 0) | (np.diff(windows, prepend=np.inf) != 0)
    # The pass changes where local time decreases or repeats. In a file sorted by local time the passes alternate, so it
    # also changes after a repeat.
    differences = np.diff(local_times, prepend=np.nan)
    follows_repeat = (np.roll(differences, 1) == 0) & ~np.roll(is_start, 1)
    change_counts = np.cumsum(~is_start & ((differences <= 0) | follows_repeat))
    is_second_pass: Mask = (change_counts - np.maximum.accumulate(np.where(is_start, change_counts, 0))) % 2 == 1
    return rows[is_second_pass]


def _infer_fall_back_transitions(time_column: TimeColumn, groups: Ints) -> tuple[Floats, Ints]:
    """Without a zone, find a single repeated hour from 01:00 to 03:59 on a Sunday when daylight saving may end.

    Return the instant of each distinct time in its first pass, and the rows of the second passes.
    """
    local_times = time_column.timestamps
    hour = np.floor(np.fmax(local_times, 0) / MICROSECONDS_PER_HOUR).astype(np.int64)
    day = hour // 24
    ambiguous_mask = (day % 7 == 3) & (hour % 24 <= 4)
    sundays, times = day[ambiguous_mask] * 1.0, local_times[ambiguous_mask]
    months, dates = compute_calendar_field("m", sundays, times), compute_calendar_field("d", sundays, times)
    date_masks = [(months == month) & np.isin(dates, days) for month, days in _FALL_BACK_DAYS_BY_MONTH.items()]
    ambiguous_mask[ambiguous_mask] = np.any(date_masks, axis=0)
    repeated_rows = _find_repeated_hour_rows(time_column, ambiguous_mask, groups, hour)
    repeated_hours = np.array(sorted(set(hour[time_column.timestamp_index[repeated_rows]].tolist())), int)
    is_isolated = (np.diff(repeated_hours, prepend=-24) > 4) & (np.diff(repeated_hours, append=2**62) > 4)
    repeated_hours = repeated_hours[is_isolated & (repeated_hours % 24 >= 1) & (repeated_hours % 24 <= 3)]
    instants = local_times + np.searchsorted(repeated_hours, hour) * MICROSECONDS_PER_HOUR
    return instants, repeated_rows[np.isin(hour[time_column.timestamp_index[repeated_rows]], repeated_hours)]

"""Times written as 23:59:60, which a count of seconds since 1970 has no number for."""

import numpy as np

from tscomplete_cli.panel import Floats, Mask
from tscomplete_cli.tables.formats.datetime_parsing import (
    MICROSECONDS_PER_HOUR,
    MICROSECONDS_PER_MINUTE,
    MICROSECONDS_PER_SECOND,
    get_month_index,
)
from tscomplete_cli.tables.order_statistics import compute_lower_quantile, find_distinct_values

_MAX_UTC_OFFSET = 14 * MICROSECONDS_PER_HOUR
_MAX_SAMPLING_INTERVAL = 1.2 * MICROSECONDS_PER_SECOND
"""One second, and some jitter."""


def clamp_leap_seconds(local_times: Floats, second_60_mask: Mask) -> tuple[Floats, Floats | None]:
    """Move each time in a leap second to the last microsecond before it.

    Return the times, and how far into its leap second each is (NaN for the others; None if there
    is no leap second). A leap second ends a month of UTC. Any other second 60 comes from a logger
    that rounds up, and stays the start of the next minute.
    """
    if not second_60_mask.any():
        return local_times, None
    times = np.where(second_60_mask & np.isfinite(local_times), local_times, MICROSECONDS_PER_SECOND)
    starts = times - times % MICROSECONDS_PER_SECOND
    ends_month = get_month_index(starts - _MAX_UTC_OFFSET - 1) < get_month_index(starts + _MAX_UTC_OFFSET)
    leap_mask = ends_month & (starts % (15 * MICROSECONDS_PER_MINUTE) == 0)
    if not leap_mask.any():
        return local_times, None
    return np.where(leap_mask, starts - 1, local_times), np.where(leap_mask, times - starts, np.nan)


def insert_leap_seconds(instants: Floats, leap_elapsed: Floats | None) -> tuple[Floats, Floats]:
    """Return the times on a scale that counts the leap seconds, and the start of each on it.

    A table that is sampled less often than once a second has no step for one, and is unchanged.
    """
    if leap_elapsed is None:
        return instants, np.zeros(0)
    intervals = np.diff(find_distinct_values(instants))
    if not len(intervals) or compute_lower_quantile(intervals, 0.5) > _MAX_SAMPLING_INTERVAL:
        return instants, np.zeros(0)
    leap_mask = np.isfinite(leap_elapsed + instants)
    starts = find_distinct_values(instants[leap_mask]) + 1
    elapsed = instants + np.searchsorted(starts, instants, "right") * MICROSECONDS_PER_SECOND
    elapsed[leap_mask] += 1 + leap_elapsed[leap_mask]
    return elapsed, starts + np.arange(len(starts)) * MICROSECONDS_PER_SECOND


def remove_leap_seconds(elapsed: Floats, leap_starts: Floats) -> tuple[Floats, Mask]:
    """Invert `insert_leap_seconds`. Return the instants, and which are in a leap second."""
    if not len(leap_starts):
        return elapsed, np.zeros(len(elapsed), bool)
    ended_count = np.searchsorted(leap_starts + MICROSECONDS_PER_SECOND, elapsed, "right")
    next_start = np.r_[leap_starts, np.inf][ended_count]
    leap_mask = elapsed >= next_start
    return np.where(leap_mask, next_start - 1, elapsed) - ended_count * MICROSECONDS_PER_SECOND, leap_mask

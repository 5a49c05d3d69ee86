"""Finds the times that are far from the rest of a table, as after a typo or a clock reset.

Campaigns years apart, groups with their own clocks, a longer sampling interval and the pauses of an irregular log are
not errors. The thresholds are judgements.
"""

import numpy as np

from tscomplete_cli.panel import Floats, Ints, Mask
from tscomplete_cli.tables.order_statistics import find_distinct_values
from tscomplete_cli.tables.time_index.sampling_grid import fit_sampling_grid
from tscomplete_cli.tables.time_index.timestamped_rows import TimestampedRows

_MIN_GAP_RATIO, _MIN_GAP_STEPS = 3, 100
"""A gap splits the table into parts if it exceeds this multiple of the table's span, and this many typical spacings."""
_MAX_GAP_COUNT = 10
_REMOTE_GAP_RATIO = 300
"""Beyond this multiple of the span, a part of up to `_MAX_REMOTE_FRACTION` of the largest part is an outlier."""
_MAX_REMOTE_FRACTION, _MAX_NEARBY_FRACTION = 0.25, 0.02
_MAX_ISOLATED_COUNT = 2


def find_outlier_timestamps(rows: TimestampedRows, valid_mask: Mask) -> Mask:
    """Return the distinct times in small parts that a very long gap separates from the largest part."""
    times = rows.time_column.timestamps
    sorted_times = find_distinct_values(times[valid_mask])
    spacings, outlier_mask = np.diff(sorted_times), np.zeros(len(times), bool)
    if len(spacings) < 2:
        return outlier_mask
    typical_spacing = np.sort(spacings)[: -min(max(1, len(spacings) // 4), _MAX_GAP_COUNT)].mean()
    span = typical_spacing * len(spacings)
    is_gap = spacings > max(_MIN_GAP_RATIO * span, _MIN_GAP_STEPS * typical_spacing)
    if not is_gap.any():
        return outlier_mask
    gaps = np.flatnonzero(is_gap & ~_find_regular_spacings(spacings))
    parts = np.split(sorted_times, gaps + 1)
    sizes = np.array([len(part) for part in parts])
    largest = int(sizes.argmax())
    is_regular = fit_sampling_grid(parts[largest], is_datetime=rows.time_column.is_datetime) is not None
    distances = np.array([max(parts[largest][0] - part[-1], part[0] - parts[largest][-1]) for part in parts])
    fractions = np.where(distances > _REMOTE_GAP_RATIO * span, _MAX_REMOTE_FRACTION, _MAX_NEARBY_FRACTION * is_regular)
    is_outlier = (distances > 0) & (fractions > 0) & (sizes <= np.fmax(_MAX_ISOLATED_COUNT, fractions * sizes[largest]))
    part_index = np.searchsorted(sorted_times[gaps], times)
    is_outlier &= ~_find_main_parts(rows, part_index, valid_mask, len(parts))
    return np.asarray(valid_mask & is_outlier[part_index])


def _find_regular_spacings(spacings: Floats) -> Mask:
    """Return the spacings in runs of three or more that are each within a factor of 2 of the next."""
    is_similar = abs(np.diff(np.log2(spacings))) <= 1.01
    is_run_center = np.r_[False, is_similar[1:] & is_similar[:-1], False]
    return np.convolve(is_run_center, np.ones(3))[1:-1] > 0


def _find_main_parts(rows: TimestampedRows, part_index: Ints, valid_mask: Mask, part_count: int) -> Mask:
    """Return the parts that hold most rows of some group, if the groups have their own clocks."""
    time_index = rows.time_column.timestamp_index
    row_counts = np.zeros((rows.group_index.max() + 1, part_count), int)
    np.add.at(row_counts, (rows.group_index, part_index[time_index]), valid_mask[time_index])
    main_parts = row_counts.argmax(axis=1)
    has_own_clocks = len(set(main_parts[row_counts.max(axis=1) > _MAX_ISOLATED_COUNT].tolist())) > 1
    return (np.bincount(main_parts, minlength=part_count) > 0) & has_own_clocks

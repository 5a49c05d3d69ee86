"""The mapping between the rows of a table and the cells of its panel."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from tscomplete_cli.errors import InputError
from tscomplete_cli.panel import Floats, Ints, Mask
from tscomplete_cli.parallel import iter_blocks, run_blocks
from tscomplete_cli.tables.formats.datetime_parsing import MICROSECONDS_PER_DAY, MICROSECONDS_PER_HOUR
from tscomplete_cli.tables.sources.raw_table import BadRowHandler
from tscomplete_cli.tables.time_index.grid_advice import iter_id_candidates
from tscomplete_cli.tables.time_index.grid_alignment import GridAlignment
from tscomplete_cli.tables.time_index.timestamped_rows import TimestampedRows

OMITTED = -2
"""In `primary_rows` of a compacted panel, a step that only pads it: a spacer, or one outside its group's lifetime.

Unlike an absent row, it is not a gap, and no row can be added there.
"""
_MIN_ID_CONFLICTS = 3
"""Any column may tell fewer rows apart by chance. A judgement."""


@dataclass(frozen=True)
class RowIndex:
    group_index: Ints
    """The group of each row."""
    step_index: Ints
    """The step of each row, or -1 for a row that is ignored."""
    primary_rows: Ints
    """The row that represents each (group, step), or -1, or `OMITTED`. Other rows may share its step."""

    @classmethod
    def from_alignment(cls, rows: TimestampedRows, alignment: GridAlignment, bad_row_mask: Mask) -> RowIndex:
        """The primary row of a step is its first row with an observation, or else the nearest to the grid."""
        groups, has_observation, time_index = rows.group_index, rows.has_observation, rows.time_column.timestamp_index
        steps = alignment.step_index[time_index]
        primary_rows = np.full((groups.max() + 1, len(alignment.grid.local_step_index)), -1, np.int32)
        if alignment.group_offsets is not None or alignment.spacer_mask.any():
            firsts, lasts = rows.measure_lifetimes(alignment.step_index)
            offsets = alignment.get_group_offsets(np.arange(len(firsts)))
            timeline_steps = np.arange(primary_rows.shape[1]) + offsets[:, None]
            is_outside = (timeline_steps < firsts[:, None]) | (timeline_steps > lasts[:, None])
            primary_rows[is_outside | alignment.spacer_mask.take(timeline_steps, mode="clip")] = OMITTED
        np.subtract(steps, alignment.get_group_offsets(groups), out=steps, where=steps >= 0)
        steps[bad_row_mask] = -1
        empty_rows = np.flatnonzero((steps >= 0) & ~has_observation)
        empty_rows = empty_rows[np.argsort(-alignment.grid_distance[time_index[empty_rows]], kind="stable")]
        primary_rows[groups[empty_rows], steps[empty_rows]] = empty_rows
        for block in reversed(list(iter_blocks(len(steps), 1))):
            observed_rows = np.flatnonzero((steps[block] >= 0) & has_observation[block])[::-1] + block.start
            primary_rows[groups[observed_rows], steps[observed_rows]] = observed_rows
        # A row with no observation is ignored, unless it has the same time as a primary row with none.
        primaries = primary_rows[groups[empty_rows], steps[empty_rows]]
        steps[empty_rows[has_observation[primaries] | (time_index[primaries] != time_index[empty_rows])]] = -1
        return cls(groups, steps, primary_rows)

    def gather_to_panel[Cell: np.generic](self, cells: NDArray[Cell], fill_value: float) -> NDArray[Cell]:
        """Convert shape (field_count, row_count) to (series_count, step_count). A sorted wide table is not copied."""
        group_count, step_count = self.primary_rows.shape
        if group_count == 1 and np.array_equal(self.primary_rows[0], np.arange(cells.shape[1])):
            return cells
        panel = np.empty((group_count, len(cells), step_count), cells.dtype)

        def gather_block(groups: slice) -> None:
            rows = self.primary_rows[groups]
            for fields in iter_blocks(len(cells), rows.size):
                block = cells[fields].take(rows, axis=1)
                np.copyto(block, fill_value, where=rows < 0)
                panel[groups, fields] = block.swapaxes(0, 1)

        run_blocks(gather_block, iter_blocks(group_count, step_count))
        return panel.reshape(-1, step_count)

    def gather_marks[Cell: np.generic](self, cells: NDArray[Cell] | None) -> NDArray[Cell] | None:
        """Like `gather_to_panel`, but a step takes a nonzero cell of any of its rows. Return None if there is none."""
        if cells is None or not cells.any():
            return None
        panel, rows = self.gather_to_panel(cells, False), self.find_rows_sharing_steps()
        fields, indices = np.nonzero(cells[:, rows])
        rows = rows[indices]
        panel[self.group_index[rows] * len(cells) + fields, self.step_index[rows]] = cells[fields, rows]
        return panel

    def scatter_to_rows[Cell: np.generic](self, panel: NDArray[Cell], fields: slice, rows: slice) -> NDArray[Cell]:
        """Invert `gather_to_panel` for a block of fields and rows. Ignored rows get arbitrary values."""
        panel_by_group = panel.reshape(len(self.primary_rows), -1, panel.shape[1])[:, fields]
        if len(self.primary_rows) == 1:
            return np.asarray(panel_by_group[0][:, self.step_index[rows]])
        return panel_by_group[self.group_index[rows], :, self.step_index[rows]].T

    def find_rows_sharing_steps(self) -> Ints:
        """Return the rows of the steps that have several, sorted by group and step."""
        is_secondary = self.step_index >= 0
        if np.count_nonzero(is_secondary) == np.count_nonzero(self.primary_rows >= 0):
            return np.arange(0)
        is_secondary[self.primary_rows[self.primary_rows >= 0]] = False
        rows = np.flatnonzero(is_secondary)
        rows = np.union1d(rows, self.primary_rows[self.group_index[rows], self.step_index[rows]])
        return rows[np.lexsort((self.step_index[rows], self.group_index[rows]))]


def merge_shared_steps(
    panel: Floats, row_index: RowIndex, rows: TimestampedRows, alignment: GridAlignment, bad_rows: BadRowHandler | None
) -> int:
    """Write the mean of the rows that share a step into `panel`, and return the number of extra distinct times.

    Rows with the same time must have equal values, unless `bad_rows` is None.
    """
    shared_rows = row_index.find_rows_sharing_steps()
    if not len(shared_rows):
        return 0
    instants = rows.time_column.timestamps[rows.time_column.timestamp_index[shared_rows]]
    order = np.lexsort((instants, row_index.step_index[shared_rows], row_index.group_index[shared_rows]))
    shared_rows, instants = shared_rows[order], instants[order]
    groups, steps = row_index.group_index[shared_rows], row_index.step_index[shared_rows]
    values = rows.values[:, shared_rows]
    is_new_step = (np.diff(groups, prepend=-1) != 0) | (np.diff(steps, prepend=-1) != 0)
    is_new_time = is_new_step | (np.diff(instants, prepend=np.nan) != 0)
    if bad_rows is not None:
        conflicts = _find_conflicts(values, is_new_time)
        if conflicts.any():
            later = np.flatnonzero(conflicts)[shared_rows[conflicts].argmin()]
            first = shared_rows[np.flatnonzero(is_new_time[: later + 1])[-1]]
            id_flags = _suggest_id_flags(rows, shared_rows, values, is_new_time, int(conflicts.sum()))
            _reject_conflicts(rows, alignment, bad_rows, (shared_rows[later], first), int(conflicts.sum()), id_flags)
            values[:, conflicts], row_index.step_index[shared_rows[conflicts]] = np.nan, -1
    starts = np.flatnonzero(is_new_step)
    maxima = np.fmax.reduceat(values, starts, axis=1)
    # Averaging differences from the maximum makes the mean of equal values exact.
    difference_sums = np.add.reduceat(np.nan_to_num(values - maxima[:, np.cumsum(is_new_step) - 1]), starts, axis=1)
    counts = np.maximum(np.add.reduceat(~np.isnan(values), starts, axis=1, dtype=int), 1)
    panel_by_group = panel.reshape(len(row_index.primary_rows), -1, panel.shape[1])
    panel_by_group[groups[starts], :, steps[starts]] = (maxima + difference_sums / counts).T
    return int(is_new_time.sum() - is_new_step.sum())


def _find_conflicts(values: Floats, is_new_time: Mask) -> Mask:
    """Return the rows with a value that differs from the first one at the same time."""
    order = np.arange(len(is_new_time))
    observed_indices = np.where(np.isnan(values), order[-1], order)
    first = np.minimum.reduceat(observed_indices, np.flatnonzero(is_new_time), axis=1)[:, np.cumsum(is_new_time) - 1]
    return np.asarray((abs(values - np.take_along_axis(values, first, axis=1)) > 0).any(axis=0))


def _suggest_id_flags(rows: TimestampedRows, shared_rows: Ints, values: Floats, is_new_time: Mask, count: int) -> str:
    """Return the `--id` flags under which none of the `count` conflicts among `shared_rows` remains, or ""."""
    if count < _MIN_ID_CONFLICTS:
        return ""
    time_index = np.cumsum(is_new_time)
    # An id needs about as many values as there are rows at one time. A measurement has far more.
    max_group_count = 2 * int(np.bincount(time_index).max()) * rows.catalog.group_keys.group_count
    for flags, split_rows in iter_id_candidates(rows, min(max_group_count, len(rows.group_index) / 2)):
        keys = time_index * np.int64(max_group_count) + split_rows.group_index[shared_rows]
        order = np.argsort(keys, kind="stable")
        if not _find_conflicts(values[:, order], np.diff(keys[order], prepend=-1) != 0).any():
            return flags
    return ""


def _reject_conflicts(
    rows: TimestampedRows,
    alignment: GridAlignment,
    bad_rows: BadRowHandler,
    pair: tuple[int, int],
    count: int,
    id_flags: str,
) -> None:
    """`pair` is the first of the `count` conflicting rows, and the earlier row with its time."""
    times = rows.time_column

    def describe_conflict() -> str:
        location, earlier_location = map(rows.raw_table.describe_row, pair)
        return f"{location} repeats the time {times.format_row_time(pair[0])} of {earlier_location} with other values"

    is_common = count > max(2, len(rows.group_index) / 4)
    if is_common or (id_flags and not bad_rows.should_skip):
        hint = f"give {id_flags}, which tells them apart"
        if not id_flags:
            step = alignment.describe_step()
            hint = f"average them with --step {step}, or give --time and --id if several columns tell them apart"
        raise InputError(f"{describe_conflict()}, as do {count - 1:,} more; {hint}")
    # Clocks are set back between 23:00 and 04:00.
    hour = times.timestamps[times.timestamp_index[pair[0]]] // MICROSECONDS_PER_HOUR
    is_naive = times.is_datetime and not times.is_zone_aware and not times.time_zone
    may_be_repeated_hour = is_naive and alignment.interval < MICROSECONDS_PER_DAY and (hour + 1) % 24 < 5
    hint = "remove one" + ", give --tz if daylight saving ended" * bool(may_be_repeated_hour)
    bad_rows.reject_rows(count, describe_conflict, hint)

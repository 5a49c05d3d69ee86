"""The rows that --add-rows inserts: their positions, and the cells of their non-value columns."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tscomplete_cli.errors import UsageError
from tscomplete_cli.panel import Floats, Ints, Mask
from tscomplete_cli.parallel import sample_indices
from tscomplete_cli.tables import arrays
from tscomplete_cli.tables.formats.datetime_formats import COLUMN_SEPARATOR
from tscomplete_cli.tables.options import ReadOptions
from tscomplete_cli.tables.table import Table
from tscomplete_cli.tables.time_index.time_zones import apply_time_zone
from tscomplete_cli.tables.time_index.timestamps import TimeColumn, infer_times
from tscomplete_cli.tables.time_index.zone_rules import get_offsets

_MIN_SORTED_FRACTION = 0.9
"""The fraction of adjacent row pairs that must be in order for a file to count as sorted. A judgement."""


@dataclass(frozen=True)
class InsertedRows:
    """Each array has one element per inserted row, in output order."""

    table: Table
    group_index: Ints
    step_index: Ints
    insertion_index: Ints
    """The number of rows of the file that precede each."""

    @classmethod
    def from_mask(cls, table: Table, insertion_mask: Mask) -> InsertedRows | None:
        """`insertion_mask` has shape (series_count, step_count). Return None if all its cells have a row."""
        primary_rows = table.row_index.primary_rows
        mask_by_group = insertion_mask.reshape(len(primary_rows), -1, insertion_mask.shape[1])
        groups, steps = np.nonzero(mask_by_group.any(axis=1) & (primary_rows == -1))
        if not len(steps):
            return None
        if table.raw_table.is_transposed:
            raise UsageError("--add-rows cannot add times to a table with its series in rows")
        order, insertion_index = _find_insertion_indices(
            table, groups, steps + table.alignment.get_group_offsets(groups)
        )
        return cls(table, groups[order], steps[order], insertion_index[order])

    @property
    def timeline_steps(self) -> Ints:
        return self.step_index + self.table.alignment.get_group_offsets(self.group_index)

    def get_series_indices(self, fields: slice = slice(None)) -> Ints:
        """Return an array of shape (field_count, inserted_row_count)."""
        field_count = len(self.table.catalog.columns)
        return np.asarray(self.group_index * field_count + np.arange(field_count)[fields, None])

    def format_time_columns(self) -> dict[int, pa.Array]:
        """Return the cells of the time columns, and of other timestamp columns at a constant distance from them."""
        raw_table, times, alignment = self.table.raw_table, self.table.time_column, self.table.alignment
        steps, index = np.unique(self.timeline_steps, return_inverse=True)
        if alignment.has_mixed_offsets(times):
            steps, index, labels = self.timeline_steps, np.arange(len(self.step_index)), self._format_times_by_group()
        else:
            labels = alignment.format_labels(times, steps)
        cells = {times.columns[0]: labels}
        if (column_count := len(times.columns)) > 1:
            parts = pc.split_pattern(labels, pattern=COLUMN_SEPARATOR).values
            cells = {column: parts[start::column_count] for start, column in enumerate(times.columns)}
        for column, name in enumerate(raw_table.column_names):
            is_timestamp = self.table.catalog.other_column_roles.get(name) == "time stamp"
            if is_timestamp and (labels := self._format_secondary_timestamps(column, steps)) is not None:
                cells[column] = labels
        return {column: arrays.take_elements(raw_table.encode_times(column, cells[column]), index) for column in cells}

    def _format_times_by_group(self) -> pa.Array:
        """Return the time of each inserted row, in the UTC offset of the other rows of its group."""
        times, alignment = self.table.time_column, self.table.alignment
        order = np.argsort(self.group_index, kind="stable")
        groups, starts = np.unique(self.group_index[order], return_index=True)
        labels = []
        for group, steps in zip(groups, np.split(self.timeline_steps[order], starts[1:]), strict=True):
            rows = self.table.row_index.primary_rows[group]
            time_indices = times.timestamp_index[rows[rows >= 0]]
            group_alignment = alignment.localize_to_group(times, time_indices) if len(time_indices) else alignment
            labels.append(group_alignment.format_labels(times, steps))
        return arrays.take_elements(pa.concat_arrays(labels), np.argsort(order))

    def _format_secondary_timestamps(self, column: int, steps: Ints) -> pa.Array | None:
        raw_table, times, alignment = self.table.raw_table, self.table.time_column, self.table.alignment
        options = ReadOptions(tz=times.time_zone)
        other = infer_times(raw_table.get_column(column), raw_table.column_names[column], options)
        if not other.is_datetime:
            return None
        rows = np.flatnonzero(self.table.row_index.step_index >= 0)
        # Times without an offset may be in UTC, or in the time zone of the time column.
        is_local = not other.is_zone_aware and np.isnan(_measure_lead(other, times, rows))
        if is_local:
            other = apply_time_zone(other, times.time_zone, self.table.row_index.group_index)
        if np.isnan(lead := _measure_lead(other, times, rows)):
            return None
        other_indices = np.zeros(len(times.timestamps), int)
        other_indices[times.timestamp_index[rows]] = other.timestamp_index[rows]
        neighbors, instants = other_indices[alignment.reference_indices[steps]], alignment.timestamps[steps] + lead
        offsets: Floats = other.utc_offsets[neighbors]
        if times.time_zone and (is_local or other.is_zone_aware):
            offsets = get_offsets(instants, times.time_zone)
        return other.format_labels(instants, offsets, neighbors)

    def find_template_rows(self, column: int) -> Ints | None:
        """Return a row of each group to copy `column` from, or None if the column varies within a group."""
        raw_table, catalog = self.table.raw_table, self.table.catalog
        if column not in catalog.group_keys.columns:
            cells, role = raw_table.get_column(column), catalog.other_column_roles.get(raw_table.column_names[column])
            if pa.types.is_nested(cells.type) or role == "flag":
                return None
            if not catalog.group_keys.is_constant_within_groups(arrays.encode_dictionary(cells)[1]):
                return None
        return catalog.group_keys.first_rows


def _measure_lead(other: TimeColumn, times: TimeColumn, rows: Ints) -> float:
    """Return `other` minus `times`, or NaN if that varies over `rows`."""
    leads = (other.row_timestamps - times.row_timestamps)[rows]
    return float(leads[0]) if np.ptp(leads) == 0 else np.nan


def _find_insertion_indices(table: Table, groups: Ints, steps: Ints) -> tuple[Ints, Ints]:
    """Return the output order of the new rows, which are at `steps` of the timeline, and their insertion indices.

    They follow the file's sort order: by group or by time, ascending or descending. An unsorted file gets them last.
    """
    row_index, alignment = table.row_index, table.alignment
    rows = np.flatnonzero(row_index.step_index >= 0)
    group_count, step_count = len(row_index.primary_rows), len(alignment.timestamps)
    # A sort order is a pair of weights for the group and the step.
    orders = [(step_count, 1), (step_count, -1), (1, group_count), (1, -group_count), (0, 1), (0, -1)]

    def compute_row_keys(order: tuple[int, int], rows: Ints) -> Ints:
        row_groups = row_index.group_index[rows]
        row_steps = row_index.step_index[rows] + alignment.get_group_offsets(row_groups)
        return row_groups * np.int64(order[0]) + row_steps * np.int64(order[1])

    def measure_sorted_fraction(order: tuple[int, int]) -> float:
        pairs = sample_indices(len(rows) - 1, 100_000)
        return float(np.mean(compute_row_keys(order, rows[pairs]) <= compute_row_keys(order, rows[pairs + 1])))

    order = max(orders, key=measure_sorted_fraction)
    if measure_sorted_fraction(order) < _MIN_SORTED_FRACTION:
        return np.arange(len(steps)), np.full(len(steps), len(row_index.step_index))
    row_keys, new_keys = np.maximum.accumulate(compute_row_keys(order, rows)), groups * order[0] + steps * order[1]
    return np.argsort(new_keys, kind="stable"), np.r_[rows[0], rows + 1][np.searchsorted(row_keys, new_keys, "right")]

"""The id columns of a long table, and the groups of rows (sensors, stations) that they define."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from tscomplete_cli.errors import UsageError
from tscomplete_cli.panel import Floats, Ints
from tscomplete_cli.parallel import iter_blocks
from tscomplete_cli.tables import arrays, strings
from tscomplete_cli.tables.formats import column_names
from tscomplete_cli.tables.order_statistics import compute_lower_quantile, count_distinct
from tscomplete_cli.tables.sources.raw_table import CellType, RawTable, select_outer_columns
from tscomplete_cli.tables.time_index.timestamps import TimeColumn

_MIN_DISTINCT_PAIR_GAIN = 1.2
"""The factor by which a column with no id name must increase the distinct (group, time) pairs. A judgement."""
_MIN_OVERLAP_FRACTION = 0.5
"""The fraction of its rows that a second instrument must have at times of the first. A judgement."""
_MIN_REGULAR_FRACTION = 0.7
"""The fraction of intervals that must be near the median for sampling to count as regular. A judgement."""
_MAX_VALUE_COLUMNS = 12
"""With more numeric columns than this, a table is long only if its times repeat. A judgement."""


@dataclass(frozen=True)
class GroupKeys:
    columns: tuple[int, ...]
    group_index: Ints
    """The group of each row. Groups are numbered in order of first appearance."""
    group_count: int

    @classmethod
    def from_columns(cls, raw_table: RawTable, columns: list[int]) -> GroupKeys:
        keys = cls((), np.zeros(raw_table.row_count, np.int32), 1)
        for column in columns:
            if pa.types.is_nested(data_type := raw_table.get_column(column).type):
                raise UsageError(f"column '{raw_table.column_names[column]}' of {data_type} cannot be an id")
            keys = keys.split_by_column(raw_table, column)
        return keys

    def split_by_column(self, raw_table: RawTable, column: int) -> GroupKeys:
        labels, index = arrays.encode_dictionary(raw_table.get_column(column))
        if strings.is_text_type(labels.type):
            labels, trimmed_index = arrays.encode_dictionary(strings.trim_whitespace(labels))
            index = trimmed_index[index]
        if self.group_count > 1:
            split_pairs = self.group_index.astype(np.int64) * len(labels) + index
            labels, index = arrays.encode_dictionary(arrays.to_arrow(split_pairs))
        return GroupKeys(tuple(sorted((*self.columns, column))), index, len(labels))

    @cached_property
    def first_rows(self) -> Ints:
        last_new_row = np.argmax(self.group_index == self.group_count - 1)
        running_maximum = np.maximum.accumulate(self.group_index[: last_new_row + 1])
        return np.searchsorted(running_maximum, np.arange(self.group_count, dtype=running_maximum.dtype))

    def rank_within_groups(self) -> Ints:
        """Return the number of earlier rows in each row's group."""
        order, sizes = np.argsort(self.group_index, kind="stable"), np.bincount(self.group_index)
        ranks = np.empty(len(order), np.int32)
        ranks[order] = np.arange(len(order)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        return ranks

    def is_constant_within_groups(self, values: Ints | Floats) -> bool:
        """Whether `values`, which has one element per row, is constant within every group."""
        first = values[self.first_rows]
        return all((first[self.group_index[rows]] == values[rows]).all() for rows in iter_blocks(len(values), 1))

    def count_time_pairs(self, time_column: TimeColumn) -> int:
        """Return the number of distinct (group, time) pairs."""
        return count_distinct(self.group_index * np.int64(len(time_column.timestamps)) + time_column.timestamp_index)


def infer_group_keys(
    raw_table: RawTable, time_column: TimeColumn | None, columns: list[int], value_columns: set[int]
) -> GroupKeys:
    """Greedily add id columns, text before numbers, while they increase the distinct (group, time) pairs.

    `value_columns` are those of `columns` that are known to hold series.
    """
    keys, columns = GroupKeys.from_columns(raw_table, []), select_outer_columns(columns)
    columns = [column for column in columns if not column_names.is_flag_name(raw_table.column_names[column])]
    labels = [c for c in columns if raw_table.column_types[c] == CellType.TEXT or _is_typed_id(raw_table, c)]
    numbers = [c for c in columns if raw_table.column_types[c] in (CellType.NUMBER, CellType.QUANTITY, CellType.TIME)]
    # One must remain as the value column.
    numbers = [c for c in numbers if c not in value_columns] if numbers[1:] else []
    named_ids = [c for c in numbers if column_names.is_id_name(raw_table.column_names[c])]
    if time_column is None:
        return _infer_keys_from_sampling(raw_table, None, labels)
    pair_count = len(time_column.timestamps)
    for candidates in (labels, named_ids, [c for c in numbers if c not in named_ids]):
        while best := _find_best_split(raw_table, time_column, keys, pair_count, candidates):
            keys, pair_count = best
    if keys.columns:
        return _add_secondary_id(raw_table, time_column, keys, pair_count, labels + named_ids + numbers)
    return _infer_keys_from_sampling(raw_table, time_column, labels + numbers * (len(numbers) <= _MAX_VALUE_COLUMNS))


def _is_typed_id(raw_table: RawTable, column: int) -> bool:
    """Whether it is named like an id and has a flat type such as UUID."""
    if raw_table.column_types[column] != CellType.OTHER or not column_names.is_id_name(raw_table.column_names[column]):
        return False
    return not pa.types.is_nested(raw_table.get_column(column).type)


def _find_best_split(
    raw_table: RawTable, time_column: TimeColumn, group_keys: GroupKeys, pair_count: int, candidates: list[int]
) -> tuple[GroupKeys, int] | None:
    """Return the split with the most new pairs per new group, and its pair count. A value column needs many groups."""
    best, best_score = None, (-1.0, False, 0.0)
    for column in candidates if pair_count < raw_table.row_count else ():
        has_id_name = column_names.is_id_name(raw_table.column_names[column])
        can_gain = pair_count * _MIN_DISTINCT_PAIR_GAIN <= raw_table.row_count
        if column in group_keys.columns or not (has_id_name or can_gain):
            continue
        split = group_keys.split_by_column(raw_table, column)
        if not group_keys.group_count < split.group_count <= raw_table.row_count / 2:
            continue
        split_pairs = split.count_time_pairs(time_column)
        gain = split_pairs / pair_count
        efficiency = gain / (split.group_count / group_keys.group_count)
        is_text = raw_table.column_types[column] == CellType.TEXT
        is_plausible = gain >= _MIN_DISTINCT_PAIR_GAIN and (is_text or efficiency > 0.6)
        score = (round(efficiency, 2), has_id_name, gain)
        if (is_plausible or (has_id_name and gain > 1)) and score > best_score:
            best, best_score = (split, split_pairs), score
    return best


def _add_secondary_id(
    raw_table: RawTable, time_column: TimeColumn, keys: GroupKeys, pair_count: int, candidates: list[int]
) -> GroupKeys:
    """Add a column that splits only a few groups, such as the instrument number at a site that has two.

    It must separate 90% of the rows that still repeat a time, at least 3 for each new group. Those must be a large part
    of the smaller subgroups, which is not so for a column of values that differs in the repeated rows by chance.
    """
    repeat_count = raw_table.row_count - pair_count
    for column in dict.fromkeys(candidates) if repeat_count else ():
        split = keys.split_by_column(raw_table, column)
        if not 0 < split.group_count - keys.group_count <= repeat_count / 3:
            continue
        largest_sizes = np.zeros(keys.group_count, int)
        np.maximum.at(largest_sizes, keys.group_index[split.first_rows], np.bincount(split.group_index))
        min_gain = max(0.9 * repeat_count, _MIN_OVERLAP_FRACTION * (raw_table.row_count - largest_sizes.sum()))
        if split.count_time_pairs(time_column) - pair_count >= min_gain:
            return _remove_redundant_ids(raw_table, split)
    return keys


def _remove_redundant_ids(raw_table: RawTable, keys: GroupKeys) -> GroupKeys:
    """Remove each column that the others determine, the last one first."""
    for column in reversed(keys.columns):
        reduced = GroupKeys.from_columns(raw_table, [other for other in keys.columns if other != column])
        keys = reduced if reduced.group_count == keys.group_count else keys
    return keys


def _infer_keys_from_sampling(raw_table: RawTable, time_column: TimeColumn | None, candidates: list[int]) -> GroupKeys:
    """Find the ids of sensors that never share a time: a split by an id gives longer and regular intervals."""
    keys = GroupKeys.from_columns(raw_table, [])
    interval, regularity = _estimate_sampling_interval(keys, time_column) if candidates else (0, 0)
    for column in candidates:
        has_id_name = column_names.is_id_name(raw_table.column_names[column])
        if not has_id_name and regularity >= _MIN_REGULAR_FRACTION:
            continue
        split = keys.split_by_column(raw_table, column)
        if not keys.group_count < split.group_count <= raw_table.row_count / 3:
            continue
        split_interval, split_regularity = _estimate_sampling_interval(split, time_column)
        is_slower = split_interval > 1.2 * interval and split_regularity > _MIN_REGULAR_FRACTION
        # A label that alternates while the rows stay regular, such as a work shift, is not an id.
        is_contiguous = np.count_nonzero(np.diff(split.group_index)) < split.group_count
        is_named_text = has_id_name and raw_table.column_types[column] == CellType.TEXT
        if is_slower or (is_named_text and (regularity < _MIN_REGULAR_FRACTION or is_contiguous)):
            keys, interval, regularity = split, split_interval, split_regularity
    return keys


def _estimate_sampling_interval(group_keys: GroupKeys, time_column: TimeColumn | None) -> tuple[float, float]:
    """Return the median interval between the rows of a group, and the fraction of intervals within 15% of it."""
    if time_column is None:
        return 0, 0
    times = time_column.row_timestamps
    order = np.lexsort((times, group_keys.group_index))
    intervals = np.diff(times[order])[np.diff(group_keys.group_index[order]) == 0]
    intervals = intervals[intervals > 0]
    if not len(intervals):
        return 0, 0
    median = compute_lower_quantile(intervals, 0.5)
    return median, float(np.mean(abs(intervals / median - 1) < 0.15))

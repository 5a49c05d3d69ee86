"""Infers which columns hold series, and the role of every other column. The thresholds are judgements."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from tscomplete_cli.panel import Floats, Ints, Mask
from tscomplete_cli.parallel import iter_blocks, map_blocks, sample_indices
from tscomplete_cli.tables import arrays
from tscomplete_cli.tables.formats import column_names
from tscomplete_cli.tables.formats.datetime_parsing import MICROSECONDS_PER_DAY, compute_calendar_field
from tscomplete_cli.tables.formats.number_parsing import ParsedNumbers
from tscomplete_cli.tables.options import ReadOptions
from tscomplete_cli.tables.order_statistics import find_distinct_values
from tscomplete_cli.tables.schema.group_keys import GroupKeys
from tscomplete_cli.tables.sources.raw_table import CellType, RawTable
from tscomplete_cli.tables.time_index.timestamps import TimeColumn, infer_times

_ROLE_BY_CELL_TYPE: dict[int, str] = {CellType.TIME: "time stamp", CellType.OTHER: "label"}
_MAX_FLAG_VALUES = 12
_SAMPLE_ROWS = 200


def infer_column_roles(
    raw_table: RawTable, candidates: list[int], times: TimeColumn | None, keys: GroupKeys, options: ReadOptions
) -> tuple[Ints, ParsedNumbers, dict[int, str]]:
    """Return the value columns among `candidates`, their parsed cells, and the role of each other candidate.

    A column with a number holds series if --columns names it, or if it has a censored cell and is not a label.
    """
    selected_columns = set(raw_table.partition_column_names(options.columns)[0])
    type_roles = {column: _ROLE_BY_CELL_TYPE.get(raw_table.column_types[column]) for column in candidates}
    roles = {column: role for column, role in type_roles.items() if role}
    columns = np.array([column for column in candidates if column not in roles], int)
    numbers = raw_table.parse_numbers(columns, raw_table.infer_decimal_commas(columns, options.decimal))

    def count_cells(fields: slice) -> Iterator[tuple[int, int]]:
        nan_counts = np.isnan(numbers.values[fields]).sum(axis=1)
        text_counts = nan_counts - numbers.missing_mask[fields].sum(axis=1)
        return zip((raw_table.row_count - nan_counts).tolist(), text_counts.tolist(), strict=True)

    counts = chain.from_iterable(map_blocks(count_cells, iter_blocks(*numbers.values.shape)))
    for field, (column, cell_counts) in enumerate(zip(columns.tolist(), counts, strict=True)):
        profile = _ColumnProfile(raw_table, column, numbers.values[field], numbers.missing_mask[field], *cell_counts)
        role = None if column in selected_columns and profile.observation_count else profile.infer_role(times, keys)
        if role and (role == "label" or not numbers.censoring[field].any()):
            roles[column] = role
    is_series = ~np.isin(columns, list(roles))
    return columns[is_series], numbers.select_columns(is_series), roles


@dataclass
class _ColumnProfile:
    raw_table: RawTable
    column: int
    values: Floats
    missing_mask: Mask
    observation_count: int
    non_numeric_count: int

    @property
    def name(self) -> str:
        return self.raw_table.column_names[self.column]

    def infer_role(self, times: TimeColumn | None, keys: GroupKeys) -> str | None:
        """Return the role of the column, or None if it holds series."""
        if self.non_numeric_count and self._is_label():
            return "label"
        if column_names.is_flag_name(self.name) and self._has_few_integer_values():
            return "flag"
        if column_names.is_coordinate_name(self.name) and self._is_constant_within_groups(keys):
            return "coordinate"
        if not self.observation_count:
            is_unnamed = self.raw_table.has_header and not self.raw_table.has_column_name(self.column)
            return "blank" if is_unnamed or keys.columns else None
        if self.observation_count < 3 or times is None:
            return None
        if self._is_row_counter():
            return "row counter"
        if times.is_datetime and (self._is_secondary_timestamp(times) or self._is_calendar_field(times)):
            return "time stamp"
        return "id" if self._is_group_attribute(times, keys) else None

    def _get_observations(self) -> Floats:
        return self.values[~np.isnan(self.values)]

    def _is_label(self) -> bool:
        """Whether it is text. Mostly text is still a series if it has 3 distinct numbers per distinct text."""
        if self.observation_count >= self.non_numeric_count and self.observation_count > 1:
            return column_names.is_flag_name(self.name) and self._has_few_integer_values()
        if self.observation_count < 3:
            return True
        rows = np.flatnonzero(np.isnan(self.values) & ~self.missing_mask)
        distinct_texts, _ = arrays.encode_dictionary(self.raw_table.get_column_texts(self.column, rows))
        return len(find_distinct_values(self.values)) < 3 * len(distinct_texts)

    def _has_few_integer_values(self) -> bool:
        codes = find_distinct_values(self.values)
        return len(codes) <= _MAX_FLAG_VALUES and not (codes % 1).any()

    def _is_constant_within_groups(self, keys: GroupKeys) -> bool:
        """Whether the observations of each group are equal."""
        observed_mask = ~np.isnan(self.values)
        groups, observations = keys.group_index[observed_mask], self.values[observed_mask]
        group_values = np.empty(keys.group_count)
        group_values[groups] = observations
        return bool((group_values[groups] == observations).all())

    def _is_row_counter(self) -> bool:
        """Whether over 70% of its differences are 1 (or -1), or it is an index of distinct integers in any order."""
        has_counter_name = column_names.is_counter_name(self.name)
        if not (has_counter_name or (self.column == 0 and self.observation_count > 0.9 * self.raw_table.row_count)):
            return False
        observations = self._get_observations()
        differences = np.diff(observations)
        if (observations % 1).any():
            return False
        if max(np.mean(differences == 1), np.mean(differences == -1)) > 0.7:
            return True
        has_index_name = column_names.is_index_name(self.name) or not self.raw_table.has_column_name(self.column)
        # --add-rows leaves gaps in an index, which then differs from a series only by its small values.
        is_plausible = len(observations) == len(self.values) or observations.max() < len(self.values)
        is_distinct = len(find_distinct_values(observations)) == len(observations)
        return bool(has_index_name and is_plausible and self.raw_table.has_header and is_distinct)

    def _is_secondary_timestamp(self, times: TimeColumn) -> bool:
        """Whether it parses as times, and either is named so or is within 32 days of the time column in 80% of rows."""
        if not self.values[0] > column_names.MIN_NUMERIC_TIMESTAMP:
            return False
        rows = sample_indices(self.raw_table.row_count, _SAMPLE_ROWS)
        texts = self.raw_table.get_column_texts(self.column, rows)
        other = infer_times(texts, self.name, ReadOptions())
        distances = abs(other.row_timestamps - times.timestamps[times.timestamp_index[rows]])
        is_close = self.observation_count == len(self.values) and np.mean(distances < 32 * MICROSECONDS_PER_DAY) > 0.8
        return other.is_datetime and bool(is_close or column_names.is_time_name(self.name))

    def _is_calendar_field(self, times: TimeColumn) -> bool:
        """Whether it equals the calendar field that it is named for. The name is not enough: `mm` may be rainfall."""
        for code in column_names.match_calendar_fields(self.name):
            local_times = (times.timestamps + times.utc_offsets)[times.timestamp_index]
            rows = np.flatnonzero(~np.isnan(self.values + local_times))
            field = compute_calendar_field(code, *np.divmod(local_times[rows], MICROSECONDS_PER_DAY))
            offset_count = len(find_distinct_values(self.values[rows] - field))
            surplus_count = len(find_distinct_values(self.values[rows])) - len(find_distinct_values(field * 1.0))
            # The field may have another base, and weeks have several numberings.
            if offset_count <= (6 if code == "V" else 2) and surplus_count <= (code == "V"):
                return True
        return False

    def _is_group_attribute(self, times: TimeColumn, keys: GroupKeys) -> bool:
        """Whether it is complete and constant within each group, as a code or an elevation is.

        With the same value in every row it may be a set point, so it also needs the name or the position of a key.
        """
        is_leading_integer = self.column < min(times.columns) and self.values[0] % 1 == 0
        is_key = bool(is_leading_integer or column_names.is_code_name(self.name))
        if (keys.group_count == 1 and not is_key) or self.observation_count < self.raw_table.row_count:
            return False
        if not keys.is_constant_within_groups(self.values):
            return False
        return is_key or column_names.is_id_name(self.name) or bool(np.ptp(self.values) > 0)

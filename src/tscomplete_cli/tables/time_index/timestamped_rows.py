"""The rows of a table with their times, from which the grid is inferred."""

from dataclasses import dataclass, replace

import numpy as np

from tscomplete_cli.panel import Floats, Ints, Mask
from tscomplete_cli.tables.order_statistics import compute_lower_quantile, find_distinct_values
from tscomplete_cli.tables.schema.series_catalog import SeriesCatalog
from tscomplete_cli.tables.sources.raw_table import BadRowHandler, RawTable
from tscomplete_cli.tables.time_index.timestamps import TimeColumn


@dataclass(frozen=True)
class TimestampedRows:
    raw_table: RawTable
    time_column: TimeColumn
    catalog: SeriesCatalog
    has_observation: Mask
    values: Floats
    """Shape (field_count, row_count)."""

    @property
    def group_index(self) -> Ints:
        return self.catalog.group_keys.group_index

    def measure_lifetimes(self, time_steps: Ints) -> tuple[Ints, Ints]:
        """Return each group's first and last step, or -1, given the step of each distinct time, or -1."""
        steps = time_steps[self.time_column.timestamp_index]
        lasts = np.full(self.catalog.group_keys.group_count, -1, steps.dtype)
        np.maximum.at(lasts, self.group_index, steps)
        firsts = lasts.copy()
        np.minimum.at(firsts, self.group_index[steps >= 0], steps[steps >= 0])
        return firsts, lasts

    def measure_median_spacing(self, valid_mask: Mask) -> float:
        """Return the median spacing of the largest group's times in `valid_mask`, or 1 if it has only one."""
        group_mask = valid_mask & self.mark_timestamps(self.find_largest_group_rows())
        spacings = np.diff(find_distinct_values(self.time_column.timestamps[group_mask]))
        return compute_lower_quantile(spacings, 0.5) if len(spacings) else 1.0

    def find_largest_group_rows(self) -> Mask:
        if not self.group_index.any():
            return np.ones(len(self.group_index), bool)
        return np.asarray(self.group_index == np.bincount(self.group_index[self.has_observation]).argmax())

    def select_densest_column(self) -> TimestampedRows:
        missing_counts = [np.count_nonzero(np.isnan(field_values)) for field_values in self.values]
        return replace(self, has_observation=~np.isnan(self.values[np.argmin(missing_counts)]))

    def mark_timestamps(self, row_mask: Mask) -> Mask:
        timestamp_mask = np.zeros(len(self.time_column.timestamps), bool)
        timestamp_mask[self.time_column.timestamp_index[row_mask]] = True
        return timestamp_mask

    def reject_timestamps(self, timestamp_mask: Mask, bad_rows: BadRowHandler, cause: str, hint: str) -> None:
        """Reject the rows that have an observation and one of these times."""
        if not timestamp_mask.any():
            return
        rows = np.flatnonzero(timestamp_mask[self.time_column.timestamp_index] & self.has_observation).tolist()
        if rows:
            location, text = self.raw_table.describe_row(rows[0]), self.time_column.format_row_time(rows[0])
            bad_rows.reject_rows(len(rows), lambda: f"{location}: the time {text} {cause}", hint)

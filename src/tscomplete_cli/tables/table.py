"""A panel, and the mapping between its cells and those of the table that it was read from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tscomplete_cli.panel import Floats, Ints, Mask, Panel
from tscomplete_cli.tables import strings
from tscomplete_cli.tables.cell_locator import CellLocator, format_labels
from tscomplete_cli.tables.previous_fills import PreviousFills
from tscomplete_cli.tables.schema.series_catalog import SeriesCatalog
from tscomplete_cli.tables.schema.table_schema import TableSchema
from tscomplete_cli.tables.sources.raw_table import RawTable
from tscomplete_cli.tables.time_index.grid_alignment import GridAlignment
from tscomplete_cli.tables.time_index.row_index import RowIndex
from tscomplete_cli.tables.time_index.timestamps import TimeColumn


@dataclass(frozen=True)
class Table:
    """Rows and fields (the columns of series) are those of `raw_table`, which may be transposed."""

    catalog: SeriesCatalog
    time_column: TimeColumn
    alignment: GridAlignment
    row_index: RowIndex
    panel: Panel
    schema: TableSchema
    raw_table: RawTable
    observations: Floats
    """`panel.values` as it was read, before any `mask_observations`."""
    missing_mask: Mask
    """Shape (field_count, row_count)."""
    keep_mask: Mask | None
    """The cells of --keep-value. This and the next three have the panel's shape, and are None if they mark nothing."""
    invalid_mask: Mask | None
    """The cells of --invalid-if."""
    sentinel_mask: Mask | None
    """If steps have several rows, the cells in which any row has an unambiguous sentinel value."""
    censoring: Ints | None
    """-1 if the true value is below the observation, as in `<0.5`, and 1 if it is above."""
    decimal_comma_mask: Mask
    """Shape (field_count,)."""
    decimals: Ints
    """The decimal places of each series."""
    previous_fills: PreviousFills | None
    superseded_rows: Ints
    """Ascending indices of the rows that --add-rows wrote in a step that now has an input row."""
    description: dict[str, Any]
    """The result of `describe_table`."""
    warnings: list[str]

    @cached_property
    def present_mask(self) -> Mask:
        """The cells of the panel that exist in the file, as an observation or a missing value."""
        present_mask = ~np.isnan(self.observations)
        present_mask |= self.row_index.gather_to_panel(self.missing_mask, False)
        return present_mask

    @cached_property
    def absent_mask(self) -> Mask:
        """The cells of the panel that have no row, and for which a writer can insert one."""
        has_no_row = (self.row_index.primary_rows == -1) & (not self.raw_table.is_transposed)
        if len(has_no_row) == 1:
            return np.broadcast_to(has_no_row, self.panel.values.shape)
        return np.repeat(has_no_row, len(self.catalog.columns), axis=0)

    @cached_property
    def locator(self) -> CellLocator:
        return CellLocator(self.catalog, self.time_column, self.alignment, self.row_index)

    @property
    def time_axis(self) -> NDArray[Any]:
        """The local time of each step: datetime64, or float for times that are plain numbers.

        If groups are overlaid it has one row per series, which is constant outside the lifetime of its group.
        """
        local_times = self.alignment.timestamps + self.alignment.utc_offsets
        if self.alignment.group_offsets is not None:
            has_row = self.row_index.primary_rows >= 0
            lasts = has_row.shape[1] - 1 - has_row[:, ::-1].argmax(axis=1, keepdims=True)
            steps = np.arange(has_row.shape[1]).clip(has_row.argmax(axis=1, keepdims=True), lasts)
            local_times = local_times.take(steps + self.alignment.group_offsets[:, None], mode="clip")
            local_times = local_times.repeat(len(self.catalog.columns), axis=0)
        return np.rint(local_times).astype(np.int64).astype("M8[us]") if self.time_column.is_datetime else local_times

    @property
    def source_table(self) -> RawTable:
        return self.raw_table.source_table

    @property
    def source_value_columns(self) -> Ints:
        """The columns of `source_table` that hold observations."""
        return self.raw_table.get_source_columns(self.catalog.columns)

    @property
    def value_types(self) -> list[pa.DataType]:
        """The type of each of the `source_value_columns`."""
        data_types = self.source_table.data_types
        return [data_types[column] for column in self.source_value_columns]

    def get_column_indices(self, series_indices: Ints, steps: Ints) -> Ints:
        """Return the index of each cell's column among the `source_value_columns`."""
        if self.raw_table.is_transposed:
            return np.asarray(self.row_index.primary_rows[0, steps].clip(0))
        return series_indices % len(self.catalog.columns)

    def mask_observations(self, holdout_mask: Mask) -> Table:
        """Return a copy whose panel has NaN in the cells of `holdout_mask`."""
        return replace(self, panel=replace(self.panel, values=np.where(holdout_mask, np.nan, self.panel.values)))

    def find_averaged_cells(self) -> Mask | None:
        """Return the observations in steps with several rows. A missing cell in such a row takes their value."""
        rows = self.row_index.find_rows_sharing_steps()
        if rows.size == 0:
            return None
        is_shared = np.zeros(self.row_index.primary_rows.shape, bool)
        is_shared[self.row_index.group_index[rows], self.row_index.step_index[rows]] = True
        return is_shared.repeat(len(self.catalog.columns), axis=0) & ~np.isnan(self.panel.values)

    def count_input_rows(self, series_indices: Ints, steps: Ints) -> Ints:
        """Return the number of rows that hold each cell, not counting rows that --add-rows wrote."""
        groups, row_steps = self.row_index.group_index, self.row_index.step_index
        is_input_row = row_steps >= 0
        if self.previous_fills is not None:
            is_input_row[self.previous_fills.added_rows] = False
        counts = np.zeros(self.row_index.primary_rows.shape, np.int32)
        np.add.at(counts, (groups[is_input_row], row_steps[is_input_row]), np.int32(1))
        return np.asarray(counts[series_indices // len(self.catalog.columns), steps], int)

    def format_cell_times(self, series_indices: Ints, steps: Ints) -> list[str]:
        """Return the time of each cell of the panel in the format of the time column."""
        return self.format_times(self.locator.get_timeline_steps(series_indices, steps))

    def format_times(self, steps: Ints) -> list[str]:
        """Return the times of `steps` of the timeline in the format of the time column."""
        return strings.to_list(format_labels(self.alignment.format_labels(self.time_column, np.asarray(steps))))

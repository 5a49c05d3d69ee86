"""The changes that fills make to the cells of a file."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from tscomplete_cli.panel import Floats, Ints, Mask
from tscomplete_cli.tables.formats.column_names import FLAG_COLUMN_SUFFIX
from tscomplete_cli.tables.table import Table
from tscomplete_cli.tables.writers.number_formatting import NumberFormat
from tscomplete_cli.tables.writers.row_insertion import InsertedRows


class ChangeBlock(NamedTuple):
    """Each array has shape (value_column_count, row_count), in the orientation of the file."""

    values: Floats
    changed_mask: Mask
    filled_mask: Mask
    series_index: Ints

    @property
    def stale_flag_mask(self) -> Mask:
        """The cells whose flag from an earlier --flags run is out of date."""
        return np.asarray(self.filled_mask | self.changed_mask & np.isnan(self.values))


@dataclass(frozen=True)
class TableChanges:
    table: Table
    values: Floats
    """Shape (series_count, step_count). NaN leaves a cell unchanged."""
    number_format: NumberFormat
    insertion_mask: Mask | None = None
    """The cells of the panel that get a row if they have none."""
    flags: bool = False
    replace_observations: bool = False
    replace_mask: Mask | None = None
    """The observations of the panel that are treated as missing, and so are filled and flagged."""

    @cached_property
    def inserted_rows(self) -> InsertedRows | None:
        return None if self.insertion_mask is None else InsertedRows.from_mask(self.table, self.insertion_mask)

    def get_block(self, columns: slice, rows: slice) -> ChangeBlock:
        """`columns` indexes `table.source_value_columns`, and `rows` the rows of the file."""
        if not self.table.raw_table.is_transposed:
            return self._compute_block(columns, rows)
        series_rows = self.table.catalog.columns  # Blank and excluded rows are not series.
        start, stop, _ = rows.indices(self.table.source_table.row_count)
        fields = slice(*np.searchsorted(series_rows, (start, stop)).tolist())
        transposed = self._compute_block(fields, columns)
        block = ChangeBlock._make(np.zeros((array.shape[1], stop - start), array.dtype) for array in transposed)
        for target, array in zip(block, transposed, strict=True):
            target[:, series_rows[fields] - start] = array.T
        return block

    def _compute_block(self, fields: slice, rows: slice) -> ChangeBlock:
        row_index, field_count = self.table.row_index, len(self.table.missing_mask)
        values = row_index.scatter_to_rows(self.values, fields, rows)
        has_step = row_index.step_index[rows] >= 0
        has_value = ~np.isnan(values) & has_step
        missing_mask = self.table.missing_mask[fields, rows]
        if self.replace_mask is not None:
            missing_mask = missing_mask | row_index.scatter_to_rows(self.replace_mask, fields, rows)
        changed_mask = filled_mask = missing_mask & has_value
        if self.table.previous_fills is not None:
            # A previous fill is emptied if it is not filled again.
            changed_mask = changed_mask | self.table.previous_fills.held_mask[fields, rows]
            values = np.where(has_step, values, np.nan)
        if self.replace_observations:
            observations = row_index.scatter_to_rows(self.table.observations, fields, rows)
            changed_mask = changed_mask | has_value & ~np.isnan(observations) & (values != observations)
        first_series = row_index.group_index[rows] * field_count if len(row_index.primary_rows) > 1 else 0
        series_index = np.broadcast_to(first_series + np.arange(field_count)[fields, None], values.shape)
        return ChangeBlock(values, changed_mask, filled_mask, series_index)

    @cached_property
    def existing_flag_columns(self) -> dict[int, int]:
        """The flag columns of the file, keyed by index in `table.source_value_columns`."""
        flag_columns = self.table.source_table.find_flag_columns() if self.flags else {}
        columns = enumerate(self.table.source_value_columns.tolist())
        return {index: flag_columns[column] for index, column in columns if column in flag_columns}

    @cached_property
    def new_flag_columns(self) -> dict[int, str]:
        """The names of the flag columns to add, keyed by index in `table.source_value_columns`."""
        names = enumerate(self.table.schema.value_columns if self.flags else ())
        return {index: name + FLAG_COLUMN_SUFFIX for index, name in names if index not in self.existing_flag_columns}

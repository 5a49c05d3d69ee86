"""Cells listed by time, series and ids, as in a `--fills` table, and their indices in the panel."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from tscomplete_cli.panel import Ints
from tscomplete_cli.tables import arrays, strings
from tscomplete_cli.tables.formats.datetime_formats import COLUMN_SEPARATOR
from tscomplete_cli.tables.generated_tables import format_values_as_text
from tscomplete_cli.tables.schema.series_catalog import SeriesCatalog
from tscomplete_cli.tables.time_index.grid_alignment import GridAlignment
from tscomplete_cli.tables.time_index.row_index import RowIndex
from tscomplete_cli.tables.time_index.timestamps import TimeColumn


@dataclass(frozen=True)
class CellLocator:
    """A label is a time in the table's format: that of a row, or that of a step."""

    catalog: SeriesCatalog
    time_column: TimeColumn
    alignment: GridAlignment
    row_index: RowIndex

    @cached_property
    def labels(self) -> pa.Array:
        """The labels of the table's distinct times, followed by those of the timeline's steps."""
        labels = self.time_column.labels
        step_labels = self.alignment.format_labels(self.time_column, np.arange(len(self.alignment.timestamps)))
        if strings.is_text_type(labels.type) or pa.types.is_time(labels.type):
            return strings.to_utf8(format_labels(pa.concat_arrays([strings.trim_whitespace(labels), step_labels])))
        if strings.is_text_type(step_labels.type):
            step_labels = strings.to_utf8(step_labels)
        return pa.concat_arrays([labels, arrays.cast_array(step_labels, labels.type)])

    def get_label_indices(self, series_indices: Ints, steps: Ints) -> Ints:
        rows = self.get_rows(series_indices, steps)
        step_labels = len(self.time_column.labels) + self.get_timeline_steps(series_indices, steps)
        return np.where(rows >= 0, self.time_column.timestamp_index[rows.clip(0)], step_labels)

    def get_timeline_steps(self, series_indices: Ints, steps: Ints) -> Ints:
        """Return the index of each cell's time in the arrays of `alignment`."""
        offsets = self.alignment.get_group_offsets(series_indices // len(self.catalog.columns))
        return (steps + offsets).clip(0, len(self.alignment.timestamps) - 1)

    def get_rows(self, series_indices: Ints, steps: Ints) -> Ints:
        """Return the primary row of each cell, or a negative number."""
        return np.asarray(self.row_index.primary_rows[series_indices // len(self.catalog.columns), steps])

    def get_steps(self, label_indices: Ints) -> Ints:
        """Return the step of the timeline of each label, or -1."""
        steps = np.r_[self.alignment.step_index, np.arange(len(self.alignment.timestamps)), -1]
        return np.asarray(steps[label_indices])

    def get_panel_steps(self, label_indices: Ints, series_indices: Ints) -> Ints:
        """Return the step of the panel at which each series has its label, or -1."""
        timeline_steps = self.get_steps(label_indices)
        steps = timeline_steps - self.alignment.get_group_offsets(series_indices // len(self.catalog.columns))
        is_in_panel = (timeline_steps >= 0) & (steps >= 0) & (steps < self.row_index.primary_rows.shape[1])
        return np.asarray(np.where(is_in_panel, steps, -1))

    def find_labels(self, times: pa.ChunkedArray) -> tuple[Ints, Ints]:
        """Return the first and the last label that each time matches, or -1.

        Their steps differ in the hour that repeats when daylight saving ends.
        """
        labels = format_values_as_text(self.labels)
        first, from_end = find_texts(times, labels), find_texts(times, labels[::-1])
        return first, np.where(from_end >= 0, len(labels) - 1 - from_end, -1)

    def find_series(self, names: pa.ChunkedArray, column_names: pa.ChunkedArray) -> Ints:
        """Return the index of each series, or -1. An empty column name matches any column.

        In a long table, `north/rain` is named `north` while --exclude leaves only that column.
        """
        catalog = self.catalog
        index_by_key: dict[tuple[str, str], int] = {}
        for index, name in enumerate(catalog.names):
            column = catalog.column_names[index % len(catalog.columns)]
            group_name = name.removesuffix(f"/{column}") if len(catalog.columns) > 1 else name
            for key in (group_name, column), (f"{group_name}/{column}", column), (f"{group_name}/{column}", ""):
                index_by_key.setdefault(key, index)
            index_by_key[name, column] = index_by_key[name, ""] = index
        pairs = strings.join_texts(strings.to_text(names), strings.to_text(column_names), separator="\0")
        keys, key_indices = arrays.encode_dictionary(pairs)
        series_indices = [index_by_key.get(key.partition("\0")[::2], -1) for key in strings.to_list(keys)]
        return np.asarray(np.array(series_indices, int)[key_indices])


def format_labels(labels: pa.Array) -> pa.Array:
    return strings.replace_pattern(format_values_as_text(labels), COLUMN_SEPARATOR, " ")


def find_texts(cells: pa.Array | pa.ChunkedArray, known: pa.Array) -> Ints:
    """Return the index of each cell's text in `known`, or -1."""
    values, indices = arrays.encode_dictionary(cells)
    return arrays.find_indices(format_values_as_text(values), known).astype(np.int64)[indices]

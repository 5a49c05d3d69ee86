"""The fill log: the table that --fills writes and --keep reads. docs/report.md has its columns."""

from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Self

import numpy as np
import pyarrow as pa

from tscomplete_cli.errors import InputError
from tscomplete_cli.panel import Floats, Ints, Mask
from tscomplete_cli.quality.cell_status import BAD, CellStatus
from tscomplete_cli.tables import arrays, strings
from tscomplete_cli.tables.cell_locator import CellLocator, find_texts
from tscomplete_cli.tables.generated_tables import format_values_as_text, read_generated_table
from tscomplete_cli.tables.sources.raw_table import deduplicate_names

_VERSION_1_COLUMNS = ("time", "series", "value", "lower", "upper", "gap_steps")
_VERSION_2_COLUMNS = ("fill_column", "fill_level", "fill_at_edge", "fill_input_rows", "original", "reason")
"""These follow the id columns, so that every column of version 1 keeps its position."""
UNKNOWN = -1
"""What `at_edge` and `input_rows` are in a log of version 1."""
SUPERSEDED = -2
"""`input_rows`, in the log of an input, of an added row that the output leaves out."""


@dataclass(frozen=True)
class FillLog:
    """Each field has one entry per fill."""

    label_indices: Ints
    """Into the labels of the table's `CellLocator`."""
    series_indices: Ints
    """-1 for a series that this run does not read."""
    keys: pa.Table
    """The series name, the name of its column, and the ids."""
    values: Floats
    lower: Floats
    upper: Floats
    confidence_levels: Floats
    gap_lengths: Ints
    at_edge: Ints
    """1 if the gap had no observation on one side, so that the fill is an extrapolation."""
    input_rows: Ints
    """The number of input rows that hold the fill: 0 if --add-rows wrote its row."""
    originals: Floats
    """The observation that the fill replaces, or NaN."""
    statuses: Ints
    """The `CellStatus` of the cell: MISSING, or the reason for the replacement."""

    def __len__(self) -> int:
        return len(self.values)

    def select_fills(self, mask: Mask) -> Self:
        columns = {f.name: getattr(self, f.name)[mask] for f in fields(self) if f.name != "keys"}
        return replace(self, keys=self.keys.filter(arrays.to_arrow(mask)), **columns)

    def append_fills(self, other: Self) -> Self:
        if not len(other):
            return self
        names = [field.name for field in fields(self) if field.name != "keys"]
        columns = {name: np.r_[getattr(self, name), getattr(other, name)] for name in names}
        return replace(self, keys=pa.concat_tables([self.keys, other.keys]), **columns)

    def to_arrow(self, locator: CellLocator) -> pa.Table:
        series_names, column_names, *ids = self.keys.columns
        columns = [
            arrays.take_elements(locator.labels, self.label_indices),
            series_names,
            *map(arrays.to_nullable_arrow, (self.values, self.lower, self.upper)),
            arrays.to_arrow(self.gap_lengths),
            *ids,
            column_names,
            arrays.to_nullable_arrow(self.confidence_levels),
            *(arrays.to_arrow(integers, integers != UNKNOWN) for integers in (self.at_edge, self.input_rows)),
            arrays.to_nullable_arrow(self.originals),
            arrays.take_elements(strings.to_utf8(_list_reasons()), self.statuses),
        ]
        return pa.Table.from_arrays(columns, _get_column_names(locator))


def build_keys(locator: CellLocator, series_indices: Ints) -> pa.Table:
    """Return the `keys` of fills in these series."""
    catalog = locator.catalog
    groups, value_fields = np.divmod(series_indices, len(catalog.columns))
    series_names = arrays.take_elements(arrays.from_strings(catalog.names), series_indices)
    column_names = arrays.take_elements(arrays.from_strings(catalog.column_names), value_fields)
    return _build_key_table(locator, series_names, column_names, [groups] * len(catalog.key_values))


def read_fill_log(path: Path, locator: CellLocator) -> tuple[FillLog, Ints]:
    """Return the logged fills whose times and ids the table still has.

    The second result holds each fill's alternative label; see `CellLocator.find_labels`.
    """
    column_names = _get_column_names(locator)
    id_names = column_names[len(_VERSION_1_COLUMNS) : -len(_VERSION_2_COLUMNS)]
    column_key, level_key, edge_key, rows_key, original_key, reason_key = column_names[-len(_VERSION_2_COLUMNS) :]
    table = read_generated_table(path, ("time", "series", column_key, reason_key, *id_names))
    if missing_names := [name for name in _VERSION_1_COLUMNS if name not in table.column_names]:
        raise InputError(f"--keep {path} is not a --fills file: it has no '{missing_names[0]}'")

    def get_column(name: str) -> pa.ChunkedArray:
        is_present = name in table.column_names
        return table[name] if is_present else pa.chunked_array([pa.nulls(len(table), pa.string())])

    def read_floats(name: str) -> Floats:
        return arrays.to_numpy(arrays.cast_array(get_column(name), pa.float64()), np.nan)

    def read_integers(name: str) -> Ints:
        return arrays.to_numpy(arrays.cast_array(get_column(name), pa.int64()), UNKNOWN)

    try:
        label_indices, alternative_labels = locator.find_labels(table["time"])
        series_indices = locator.find_series(table["series"], get_column(column_key))
        groups = [
            np.where(
                series_indices >= 0,
                series_indices // len(locator.catalog.columns),
                find_texts(get_column(name), format_values_as_text(labels)),
            )
            for name, labels in zip(id_names, locator.catalog.key_values.values(), strict=True)
        ]
        keys = table["series"], get_column(column_key), [indices.clip(0) for indices in groups]
        originals, statuses = read_floats(original_key), find_texts(get_column(reason_key), _list_reasons())
        is_replacement = np.isin(statuses, BAD) & np.isfinite(originals)
        log = FillLog(
            label_indices,
            series_indices,
            _build_key_table(locator, *keys),
            values=read_floats("value"),
            lower=read_floats("lower"),
            upper=read_floats("upper"),
            confidence_levels=read_floats(level_key),
            gap_lengths=read_integers("gap_steps"),
            at_edge=read_integers(edge_key),
            input_rows=read_integers(rows_key),
            originals=originals,
            statuses=np.where(is_replacement, statuses, CellStatus.MISSING),
        )
    except (pa.ArrowException, KeyError) as error:
        raise InputError(f"--keep {path} is damaged: {error}") from None
    # A rolling export loses its oldest rows.
    is_located = (np.min([label_indices, *groups], axis=0) >= 0) & np.isfinite(log.values)
    return log.select_fills(is_located), alternative_labels[is_located]


def _build_key_table(locator: CellLocator, names: pa.Array, column_names: pa.Array, groups: list[Ints]) -> pa.Table:
    """`groups` holds, for each id column, the index of a group that has each fill's id."""
    ids = [
        arrays.take_elements(strings.to_utf8(labels) if strings.is_text_type(labels.type) else labels, indices)
        for labels, indices in zip(locator.catalog.key_values.values(), groups, strict=True)
    ]
    columns = [strings.to_utf8(names), strings.to_utf8(column_names), *ids]
    return pa.Table.from_arrays(columns, list(map(str, range(len(columns)))))


def _list_reasons() -> pa.Array:
    """Return the text of the `reason` column for each `CellStatus`."""
    return arrays.from_strings([status.reason for status in CellStatus])


def _get_column_names(locator: CellLocator) -> list[str]:
    return deduplicate_names([*_VERSION_1_COLUMNS, *locator.catalog.key_values, *_VERSION_2_COLUMNS], "id")

"""The series of a table, one per group and value column, and their names."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from unicodedata import normalize

import numpy as np
import pyarrow as pa

from tscomplete_cli.errors import UsageError, escape_unprintable
from tscomplete_cli.panel import Floats, Ints
from tscomplete_cli.tables import arrays, strings
from tscomplete_cli.tables.options import build_unknown_name_error
from tscomplete_cli.tables.schema.group_keys import GroupKeys
from tscomplete_cli.tables.sources.raw_table import RawTable, deduplicate_names


@dataclass(frozen=True)
class SeriesCatalog:
    """Series `group * len(columns) + field` holds that group's rows of `columns[field]`."""

    columns: Ints
    column_names: list[str]
    group_keys: GroupKeys
    key_values: dict[str, pa.Array]
    """For each id column, the value of each group."""
    other_column_roles: dict[str, str]
    """The role of each column that holds no series, time or id."""

    @classmethod
    def from_columns(cls, raw_table: RawTable, columns: Ints, keys: GroupKeys, roles: dict[int, str]) -> SeriesCatalog:
        names = raw_table.column_names
        key_values = {names[c]: arrays.take_elements(raw_table.get_column(c), keys.first_rows) for c in keys.columns}
        named_roles = {names[column]: role for column, role in sorted(roles.items())}
        return cls(columns, list(raw_table.get_column_names(columns)), keys, key_values, named_roles)

    @cached_property
    def _key_labels(self) -> list[list[str]]:
        columns = map(strings.to_list, self.key_values.values())
        return [[escape_unprintable(text.strip()) for text in texts] for texts in columns]

    @cached_property
    def names(self) -> list[str]:
        """`column` in a wide table; in a long one `id`, or `id/column` with several columns."""
        if not self.key_values:
            return self.column_names
        suffixes = [f"/{name}" for name in self.column_names] if self.columns[1:].size else [""]
        prefixes = map("/".join, zip(*self._key_labels, strict=True))
        return deduplicate_names([prefix + suffix for prefix in prefixes for suffix in suffixes], "series")

    @cached_property
    def indices_by_name(self) -> dict[str, Ints]:
        """The series that each name selects. It is the name of a series or of a column, or an id."""
        indices = np.arange(len(self.names)).reshape(self.group_keys.group_count, -1)
        groups_by_label: dict[str, list[int]] = {}
        for group, labels in enumerate(zip(*self._key_labels, strict=True)):
            for label in {*labels, "/".join(labels)}:
                groups_by_label.setdefault(label, []).append(group)
        return {
            **{label: indices[groups].ravel() for label, groups in groups_by_label.items()},
            **dict(zip(self.column_names, indices.T, strict=True)),
            **dict(zip(self.names, indices.reshape(-1, 1), strict=True)),
        }

    def collect_warnings(self) -> list[str]:
        """Warn of two ids that differ only in case, Unicode form or a final period."""
        for column, labels in zip(self.key_values, self._key_labels, strict=True):
            first_by_key: dict[str, str] = {}
            for label in labels:
                other = first_by_key.setdefault(normalize("NFKC", label).casefold().rstrip("."), label)
                if other != label:
                    return [f"'{other}' and '{label}' in '{column}' were taken for different ids"]
        return []

    def select_series(self, name: str) -> Ints:
        return self.indices_by_name[self.resolve_name(name)]

    def resolve_name(self, name: str) -> str:
        """Return the key in `indices_by_name` for a name from an option, or raise UsageError."""
        name = escape_unprintable(name.strip())
        if name in self.indices_by_name:
            return name
        if role := self.other_column_roles.get(name):
            hint = "remove it from --exclude" if role == "excluded" else "if it holds numbers, name it in --columns"
            raise UsageError(f"'{name}' is not a series: it was taken as {role}; {hint}")
        raise build_unknown_name_error("series", name, self.indices_by_name)

    @cached_property
    def _grouped_rows(self) -> tuple[Ints, Ints]:
        # NumPy sorts 16-bit keys in linear time.
        keys = self.group_keys.group_index.astype(np.uint16 if self.group_keys.group_count < 1 << 16 else np.int32)
        sizes = np.bincount(self.group_keys.group_index)
        return np.argsort(keys, kind="stable").astype(np.int32), np.r_[0, np.cumsum(sizes)]

    def get_group_rows(self, group: int) -> Ints:
        rows, bounds = self._grouped_rows
        return rows[bounds[group] : bounds[group + 1]]

    def find_repeated_extremes(self, values: Floats) -> Iterator[tuple[int, Ints]]:
        """Yield the field and rows of each series whose minimum or maximum is repeated and not 0.

        `values` has shape (field_count, row_count).
        """
        rows, bounds = self._grouped_rows
        values = values[:, rows] if self.key_values else values
        is_repeated = np.zeros((len(values), self.group_keys.group_count), bool)
        for extreme in (np.fmin, np.fmax):
            extremes = extreme.reduceat(values, bounds[:-1], axis=1)
            is_extreme = values == (np.repeat(extremes, np.diff(bounds), axis=1) if self.key_values else extremes)
            counts = np.add.reduceat(is_extreme, bounds[:-1], axis=1, dtype=np.int32)
            is_repeated |= (counts > 1) & (extremes != 0)
        for field, group in np.argwhere(is_repeated).tolist():
            yield field, self.get_group_rows(group)

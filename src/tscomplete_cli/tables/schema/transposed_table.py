"""A table with its series in rows, transposed so that it is a wide table."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from tscomplete_cli.panel import Ints
from tscomplete_cli.parallel import sample_indices
from tscomplete_cli.tables import arrays, strings
from tscomplete_cli.tables.formats import column_names
from tscomplete_cli.tables.formats.number_parsing import ParsedNumbers
from tscomplete_cli.tables.options import ReadOptions
from tscomplete_cli.tables.schema.group_keys import GroupKeys
from tscomplete_cli.tables.sources.raw_table import CellType, RawTable, classify_cells, deduplicate_names

_MAX_ID_COLUMNS = 4


@dataclass
class TransposedTable(RawTable):
    """Its columns are the rows of `source_table`, followed by the `timestamps` of the header."""

    _source: RawTable
    time_columns: Ints
    timestamps: pa.Array
    id_columns: list[int]
    is_transposed = True

    @classmethod
    def from_source(cls, source: RawTable, columns: Ints, times: pa.Array, id_columns: list[int]) -> TransposedTable:
        labels = [strings.to_list(strings.trim_whitespace(source.get_column(column))) for column in id_columns]
        names = ["/".join(filter(None, ids)) for ids in zip(*labels, strict=True)] or [""] * source.row_count
        names = [*deduplicate_names(names, "row"), "header"]
        types = np.array([CellType.NUMBER] * source.row_count + [CellType.TIME])
        return cls(names, len(columns), types, source, columns, times, id_columns, warnings=source.warnings)

    @property
    def source_table(self) -> RawTable:
        return self._source

    def get_source_columns(self, value_columns: Ints) -> Ints:
        return self.time_columns

    def get_column(self, column: int) -> pa.Array:
        if column == self.source_table.row_count:
            return self.timestamps
        return self.source_table.get_texts(self.time_columns, np.full(self.row_count, column))

    def infer_decimal_commas(self, columns: Ints, decimal: str | None) -> tuple[str, ...]:
        return self.source_table.infer_decimal_commas(self.time_columns, decimal)

    def parse_numbers(self, columns: Ints, comma_columns: Collection[str]) -> ParsedNumbers:
        return self.source_table.parse_numbers(self.time_columns, comma_columns).transpose_rows(columns)

    def get_texts(self, columns: Ints, rows: Ints) -> pa.Array:
        if (columns == self.source_table.row_count).all():
            return arrays.take_elements(self.timestamps, rows)
        return self.source_table.get_texts(self.time_columns[rows], columns)

    def get_raw_texts(self, columns: Ints, rows: Ints) -> pa.Array:
        return self.source_table.get_raw_texts(self.time_columns[rows], columns)

    def has_column_name(self, column: int) -> bool:
        return self.column_names[column] != f"row {column + 1}"

    def describe_row(self, row: int) -> str:
        return f"column {self.time_columns[row] + 1}"

    def describe_position(self, column: int, row: int) -> str:
        return f"{self.source_table.describe_row(column)}, {self.describe_row(row)}"


def detect_transposed_table(raw_table: RawTable, options: ReadOptions) -> TransposedTable | None:
    """Return the transpose of `raw_table` if at least 3 of its column names are times, and --columns names none."""
    if options.time is not None:
        return None
    columns, times = _find_header_timestamps(raw_table)
    if len(columns) < 3 or np.isin(raw_table.partition_column_names(options.columns)[0], columns).any():
        return None
    assigned = {*columns.tolist(), *raw_table.find_flag_columns().values()}
    others = [column for column in range(len(raw_table.column_names)) if column not in assigned]
    id_columns = raw_table.resolve_columns(options.id) or _infer_id_columns(raw_table, others)
    return TransposedTable.from_source(raw_table, columns, times, id_columns)


def _find_header_timestamps(raw_table: RawTable) -> tuple[Ints, pa.Array]:
    """Return the numeric columns whose names are times, and those times."""
    is_numeric = raw_table.column_types < CellType.TIME
    is_numeric[list(raw_table.find_flag_columns().values())] = False
    numeric = np.flatnonzero(is_numeric)
    other_types = raw_table.column_types[~is_numeric].tolist()
    no_times = numeric[:0], arrays.from_strings([])
    if not len(numeric) or other_types[:1] == [CellType.TIME]:
        return no_times
    # R prefixes an X to a name that starts with a digit, and `deduplicate_names` appends (2) to a repeated name.
    names = [raw_table.column_names[column].removeprefix("X").removesuffix(" (2)") for column in numeric]
    sample = arrays.from_strings(names[index] for index in sample_indices(len(names), 50))
    if np.mean(classify_cells(sample) == CellType.TIME) > 0.4:
        times = arrays.from_strings(names)
        time_indices = np.flatnonzero(classify_cells(times) == CellType.TIME)
        # A row for each day, and a column for each time of day, is a wide table.
        has_daily_rows = CellType.TIME in other_types and strings.match_pattern(times, r"^\d\d?:").any()
        return no_times if has_daily_rows else (numeric[time_indices], arrays.take_elements(times, time_indices))
    if CellType.TIME in other_types:
        return no_times
    header = [raw_table.column_names[c] if raw_table.has_column_name(c) else "" for c in numeric.tolist()]
    numbered = {int(numeric[index]): number for index, number in column_names.parse_numbered_columns(header).items()}
    if not numbered or not _has_numeric_time_header(raw_table, numbered):
        return no_times
    return np.array(list(numbered)), arrays.from_strings(numbered.values())


def _has_numeric_time_header(raw_table: RawTable, numbered: dict[int, str]) -> bool:
    """Whether numbered columns are times rather than sensors: they are years, or distinct labels name the rows."""
    others = [c for c in range(len(raw_table.column_names)) if c not in numbered]
    number_names = raw_table.get_column_names(c for c in others if raw_table.column_types[c] == CellType.NUMBER)
    if any(map(column_names.is_elapsed_time_name, number_names)):
        return False
    numbers = list(map(float, numbered.values()))
    if column_names.is_year_range(min(numbers), max(numbers)):
        return True
    labels = [c for c in others if raw_table.column_types[c] == CellType.TEXT and c < min(numbered)]
    if not labels:
        return False
    # Blank labels are not counted as duplicates.
    blank_count = np.count_nonzero(strings.get_lengths(strings.trim_whitespace(raw_table.get_column(labels[0]))) == 0)
    if GroupKeys.from_columns(raw_table, labels).group_count < raw_table.row_count - max(int(blank_count) - 1, 0):
        return False
    first_name, label_name = raw_table.get_column_names([min(numbered), labels[0]])
    return first_name[0].isdigit() or len(numbered) > raw_table.row_count or column_names.is_id_name(label_name)


def _infer_id_columns(raw_table: RawTable, others: list[int]) -> list[int]:
    """Greedily choose columns that make more rows distinct, text columns first."""
    id_columns: list[int] = []
    group_count = 0
    for column in sorted(others, key=lambda c: raw_table.column_types[c] != CellType.TEXT)[: 5 * _MAX_ID_COLUMNS]:
        if group_count < raw_table.row_count and raw_table.column_types[column] not in (CellType.EMPTY, CellType.OTHER):
            new_group_count = GroupKeys.from_columns(raw_table, [*id_columns, column]).group_count
            if new_group_count > max(group_count, raw_table.row_count > 1) and len(id_columns) < _MAX_ID_COLUMNS:
                id_columns, group_count = [*id_columns, column], new_group_count
    return id_columns

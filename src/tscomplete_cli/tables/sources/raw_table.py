"""The interface to the rows and named columns of any source, before the columns have roles."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass, field
from enum import IntEnum
from typing import Any, ClassVar

import numpy as np
import pyarrow as pa

from tscomplete_cli.errors import InputError, escape_unprintable
from tscomplete_cli.panel import Ints
from tscomplete_cli.tables import strings
from tscomplete_cli.tables.formats.column_names import FLAG_COLUMN_SUFFIX
from tscomplete_cli.tables.formats.datetime_formats import DATETIME_PATTERN
from tscomplete_cli.tables.formats.number_parsing import MISSING_PATTERN, NumberTokens, ParsedNumbers
from tscomplete_cli.tables.options import build_unknown_name_error, split_names
from tscomplete_cli.tables.schema.table_schema import CsvDialect, TableSchema
from tscomplete_cli.tables.sources.parquet_source import ParquetSource

_MAX_DISPLAY_LENGTH = 60
_MAX_SEARCHED_COLUMNS = 40


class CellType(IntEnum):
    """The apparent type of a cell, or of most cells of a column."""

    EMPTY = 0
    NUMBER = 1
    QUANTITY = 2
    """A number with a unit."""
    TIME = 3
    TEXT = 4
    OTHER = 5
    """Typed, and neither a number, a time nor text: a boolean, a list."""


def classify_cells(texts: pa.Array) -> Ints:
    patterns, index = strings.encode_digit_patterns(texts)
    patterns = strings.trim_whitespace(patterns)
    tokens = NumberTokens(patterns)
    masks = {
        CellType.EMPTY: strings.match_pattern(patterns, MISSING_PATTERN),
        CellType.TIME: strings.match_pattern(patterns, DATETIME_PATTERN),
        CellType.QUANTITY: tokens.is_number & (strings.get_lengths(tokens.unit) > 0),
        CellType.NUMBER: tokens.is_number,
    }
    return np.select(list(masks.values()), list(masks), CellType.TEXT).astype(np.int8)[index]


def infer_column_types(sample: Ints) -> Ints:
    """Return the most common non-empty `CellType` in each column of `sample`, of shape (row_count, column_count)."""
    counts = np.array([(sample == cell_type).sum(axis=0) for cell_type in CellType])
    counts[CellType.EMPTY] = 0
    return np.asarray(counts.argmax(axis=0))


def select_outer_columns(columns: list[int]) -> list[int]:
    """Return the first and last few columns. A time or an id is not searched for in the middle of a wide table."""
    return columns[:_MAX_SEARCHED_COLUMNS] + columns[_MAX_SEARCHED_COLUMNS:][-_MAX_SEARCHED_COLUMNS:]


@dataclass
class BadRowHandler:
    """Raises InputError for unusable rows, or counts them under --bad-rows skip."""

    should_skip: bool
    skipped_count: int = 0
    first_message: str = ""

    def reject_rows(self, count: int, describe_first: Callable[[], str], hint: str = "fix it") -> None:
        """`describe_first` returns the location and the cause of the first of `count` rows."""
        if count:
            if not self.should_skip:
                raise InputError(f"{describe_first()}; {hint}, or pass such rows through with --bad-rows skip")
            self.skipped_count += count
            self.first_message = self.first_message or describe_first()

    def collect_warnings(self) -> list[str]:
        rows = f"{self.skipped_count:,} bad row{'s' * (self.skipped_count > 1)}"
        return [f"{rows} passed through unused; {self.first_message}"] if self.skipped_count else []


@dataclass
class RawTable(ABC):
    column_names: list[str]
    """Printable, non-empty and distinct."""
    row_count: int
    column_types: Ints
    """The `CellType` of each column."""
    _: KW_ONLY
    dialect: CsvDialect | None = None
    parquet: ParquetSource | None = None
    warnings: list[str] = field(default_factory=list)
    parse_cache: dict[TableSchema, Any] = field(default_factory=dict)
    """The columns that `infer_schema` has parsed. `read_batch` removes an entry when it uses it."""
    is_transposed: ClassVar[bool] = False

    def __post_init__(self) -> None:
        self.column_names = deduplicate_names(self.column_names, "column")

    @abstractmethod
    def get_column(self, column: int) -> pa.Array | pa.ChunkedArray:
        """Return a column in its type in `data_types`."""

    @abstractmethod
    def get_texts(self, columns: Ints, rows: Ints) -> pa.Array:
        """Return the text of each cell (columns[i], rows[i])."""

    @abstractmethod
    def parse_numbers(self, columns: Ints, comma_columns: Collection[str]) -> ParsedNumbers:
        """`comma_columns` names the columns of `source_table` that have a decimal comma."""

    @abstractmethod
    def infer_decimal_commas(self, columns: Ints, decimal: str | None) -> tuple[str, ...]:
        """Return the `comma_columns` with which to parse `columns`. `decimal` is the --decimal option."""

    def _allocate_numbers(self, columns: Ints, comma_columns: Collection[str]) -> ParsedNumbers:
        comma_names = set(comma_columns)
        comma_mask = np.array([name in comma_names for name in self.get_column_names(columns)], bool)
        return ParsedNumbers.allocate(comma_mask, self.row_count)

    @property
    def source_table(self) -> RawTable:
        """The table in the orientation of its file."""
        return self

    def get_source_columns(self, value_columns: Ints) -> Ints:
        """Return the columns of `source_table` that hold the cells of `value_columns`."""
        return value_columns

    @property
    def has_header(self) -> bool:
        return self.dialect is None or self.dialect.header is not None

    @property
    def data_types(self) -> list[pa.DataType]:
        return [pa.binary()] * len(self.column_names)

    def get_typed_table(self) -> pa.Table | None:
        """Return the whole table, or None if the source is text."""
        return None

    def encode_times(self, column: int, labels: pa.Array) -> pa.Array:
        """Convert time labels to the encoding of `column`."""
        return labels

    def release_memory(self) -> None:  # noqa: B027
        """Free the data that can be loaded again."""

    def get_column_texts(self, column: int, rows: Ints) -> pa.Array:
        return self.get_texts(np.full(len(rows), column), rows)

    def get_raw_texts(self, columns: Ints, rows: Ints) -> pa.Array:
        """Like `get_texts`, but with the quotes."""
        return self.get_texts(columns, rows)

    def describe_format(self) -> dict[str, object]:
        """Return the fields of the JSON report that depend on the file format."""
        return {"format": "parquet"}

    def describe_row(self, row: int) -> str:
        return f"row {row + 1}"

    def describe_position(self, column: int, row: int) -> str:
        return self.describe_row(row)

    def has_column_name(self, column: int) -> bool:
        return self.column_names[column] != f"column {column + 1}"

    def get_column_names(self, columns: Iterable[int]) -> tuple[str, ...]:
        return tuple(self.column_names[column] for column in columns)

    def find_columns(self, names: Sequence[str]) -> list[int]:
        """Return the index of each name. Raises InputError if one is absent."""
        index_by_name = {name: column for column, name in enumerate(self.column_names)}
        if absent_names := [name for name in names if name not in index_by_name]:
            raise InputError(f"the table has no column '{absent_names[0]}', which the schema requires")
        return [index_by_name[name] for name in names]

    def find_flag_columns(self) -> dict[int, int]:
        """Map each column that an earlier --flags run marked to its flag column."""
        flags = {name: column for column, name in enumerate(self.column_names) if name.endswith(FLAG_COLUMN_SUFFIX)}
        # A name that a spreadsheet would evaluate as a formula was written after an apostrophe.
        flags |= {name.removeprefix("'"): column for name, column in flags.items()}
        flag_names = enumerate(name + FLAG_COLUMN_SUFFIX for name in self.column_names)
        return {column: flags[name] for column, name in flag_names if name in flags}

    def resolve_columns(self, option_values: Sequence[str]) -> list[int]:
        """Return the columns that an option names. Raises UsageError for an unknown name."""
        columns, unknown_names = self.partition_column_names(option_values)
        if unknown_names:
            raise build_unknown_name_error("column", unknown_names[0], self.column_names)
        return columns

    def partition_column_names(self, option_values: Sequence[str]) -> tuple[list[int], list[str]]:
        """Return the columns that an option names, and its names that are not columns."""
        known = set(self.column_names)
        names = dict.fromkeys(escape_unprintable(name.strip()) for name in split_names(option_values, known))
        columns = self.find_columns([name for name in names if name in known])
        return columns, [name for name in names if name not in known]


def format_for_message(cell: pa.Array) -> str:
    text = escape_unprintable(strings.to_list(cell)[0].strip())
    return f"'{text[:_MAX_DISPLAY_LENGTH]}{'…' * (len(text) > _MAX_DISPLAY_LENGTH)}'"


def deduplicate_names(names: Sequence[str], default_prefix: str) -> list[str]:
    """Return distinct non-empty names, such as `birch`, `birch (2)` and, with the prefix `column`, `column 3`."""
    names = [escape_unprintable(name.strip()) or f"{default_prefix} {index}" for index, name in enumerate(names, 1)]
    distinct_names, use_counts = set(names), Counter[str]()
    if len(distinct_names) == len(names):
        return names
    for index, name in enumerate(names):
        use_counts[name] += 1
        if use_counts[name] > 1:
            while f"{name} ({use_counts[name]})" in distinct_names:
                use_counts[name] += 1
            names[index] = f"{name} ({use_counts[name]})"
    return names

"""Everything that is inferred about a table, as plain data. Columns are identified by name."""

import json
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

from tscomplete_cli.tables.formats.datetime_formats import TimeFormat

DEFAULT_SENTINEL = "-9999"
"""The number that means missing in every table."""


@dataclass(frozen=True)
class SpaceAlignment:
    """The layout of text whose fields are separated by runs of spaces."""

    min_gap: int
    """The length of the shortest run that separates fields: 2 if a field may contain a space, otherwise 1."""
    column_ends: tuple[int, ...]
    """The byte offset within a line at which each column ends. Empty unless the columns have fixed widths."""


@dataclass(frozen=True)
class CsvDialect:
    delimiter: str
    is_padded: bool
    """Whether a space may separate a delimiter from an opening quote."""
    encoding: str | None
    header: str | None
    """The text of the header line."""
    alignment: SpaceAlignment | None
    has_short_rows: bool
    """Whether a row may omit its trailing empty fields."""


type CellToken = tuple[str | None, str]
"""The name of some series, or None for all, and a text. A number matches by value, and other text ignoring case."""
type InvalidRule = tuple[str | None, str, str]
"""The name of some series, or None for all, a quality column, and the text in it that marks their cells as invalid."""


@dataclass(frozen=True)
class TableSchema:
    dialect: CsvDialect | None
    """None for a typed source."""
    column_names: tuple[str, ...]
    column_types: tuple[int, ...]
    """The `CellType` of each column."""
    shape: Literal["wide", "long", "series in rows"]
    value_columns: tuple[str, ...]
    id_columns: tuple[str, ...]
    time_columns: tuple[str, ...]
    other_column_roles: tuple[tuple[str, str], ...]
    """Pairs of a name and a role, such as "label". With series in rows, they include the rows that are not series."""
    header_times: tuple[str, ...]
    """With series in rows, the time of each of the `value_columns`."""
    time_format: TimeFormat
    time_zone: str | None
    decimal_comma_columns: tuple[str, ...]
    missing_tokens: tuple[CellToken, ...]
    """Cells that are missing, in addition to those that match `MISSING_PATTERN`."""
    kept_tokens: tuple[CellToken, ...]
    """Cells that are never missing or invalid."""
    invalid_rules: tuple[InvalidRule, ...]
    excluded_series: tuple[str, ...]
    """Series of a long table whose cells are ignored."""
    accepts_sentinels: bool
    """Whether validation passes sentinel values on, because they are to be replaced."""

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text, object_hook=lambda items: {key: _to_tuples(items[key]) for key in items})
        dialect, time_format = fields.pop("dialect"), fields.pop("time_format")
        if dialect and dialect["alignment"]:
            dialect["alignment"] = SpaceAlignment(**dialect["alignment"])
        return cls(dialect=dialect and CsvDialect(**dialect), time_format=TimeFormat(**time_format), **fields)


def _to_tuples(value: Any) -> Any:
    return tuple(map(_to_tuples, value)) if isinstance(value, list) else value

"""The options that control how a table is read."""

import io
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Annotated
lazy from difflib import get_close_matches

from tscomplete_cli.durations import parse_duration
from tscomplete_cli.errors import InputError, UsageError
from tscomplete_cli.options import CELL_TEXT, COLUMN_NAME, DURATION, TEXT, HelpGroup, Option, OptionSet, ValueType
lazy from tscomplete_cli.tables.time_index.zone_rules import load_zone

_DELIMITER_ALIASES = {"tab": "\t", "\\t": "\t", "space": " "}


def is_time_zone(name: str) -> bool:
    try:
        load_zone(name)
    except InputError:
        return False
    return True


def _is_text_encoding(name: str) -> bool:
    try:
        io.TextIOWrapper(io.BytesIO(), name)
    except LookupError:
        return False
    return True


def _is_delimiter(text: str) -> bool:
    return text in _DELIMITER_ALIASES or (len(text.encode(errors="surrogateescape")) == 1 and text not in '"\r\n')


_TIME_ZONE = ValueType("a time zone such as Europe/Paris", "str", is_valid=is_time_zone)
_ENCODING = ValueType("a text encoding such as utf-16 or cp1252", "str", is_valid=_is_text_encoding)
_DELIMITER = ValueType("one ASCII character, 'tab' or 'space'", "str", is_valid=_is_delimiter)
_DECIMAL = replace(ValueType.from_choices(".", ","), description="'.' or ','")
_BAD_ROWS = ValueType.from_choices("refuse", "skip")
_single = partial(Option, HelpGroup.READING)
_repeatable = partial(_single, is_repeatable=True)
_cli_only = partial(_single, is_cli_only=True)


@dataclass(frozen=True)
class ReadOptions(OptionSet):
    time: Annotated[
        str | None, _single("COLUMN[,COLUMN…]", TEXT, "The time column, or its columns separated by commas.")
    ] = None
    id: Annotated[tuple[str, ...], _repeatable("COLUMN", TEXT, "A column that names the series of a long table.")] = ()
    exclude: Annotated[tuple[str, ...], _repeatable("COLUMN", COLUMN_NAME, "A column to neither fill nor fit.")] = ()
    na: Annotated[tuple[str, ...], _repeatable("[COLUMN=]TEXT", CELL_TEXT, "A value that means missing.")] = ()
    keep_value: Annotated[
        tuple[str, ...], _repeatable("[COLUMN=]TEXT", CELL_TEXT, "A value that must not be treated as missing.")
    ] = ()
    invalid_if: Annotated[
        tuple[str, ...],
        _repeatable("[SERIES:]COLUMN=VALUE", TEXT, "An observation is invalid if a quality column has this value."),
    ] = ()
    time_format: Annotated[str | None, _single("FORMAT", TEXT, "The time format, such as '%d/%m/%Y %H:%M'.")] = None
    tz: Annotated[str | None, _single("ZONE", _TIME_ZONE, "The zone of local times, such as Europe/Paris.")] = None
    step: Annotated[str | None, _single("DURATION", DURATION, "The step of the time grid, such as 15min.")] = None
    delimiter: Annotated[str | None, _cli_only("CHAR", _DELIMITER, "The field delimiter.")] = None
    decimal: Annotated[str | None, _single("CHAR", _DECIMAL, "The decimal separator.")] = None
    encoding: Annotated[str | None, _cli_only("NAME", _ENCODING, "The text encoding (default UTF-8).")] = None
    bad_rows: Annotated[str, _single("", _BAD_ROWS, "Fail at an unusable row, or copy it unchanged.")] = "refuse"
    columns: tuple[str, ...] = ()
    """The --columns option. A column that it names holds series, whatever role it appears to have."""
    replace: tuple[str, ...] = ()
    """The --replace option: comma-separated reasons. `sentinel` and `all` let sentinel values pass validation."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.step is not None and parse_duration(self.step)[0] == 0:
            raise UsageError(f"--step must be above 0, got {self.step!r}")

    @property
    def delimiter_bytes(self) -> bytes | None:
        if self.delimiter is None:
            return None
        return _DELIMITER_ALIASES.get(self.delimiter, self.delimiter).encode(errors="surrogateescape")


def split_names(arguments: Sequence[str], known: Collection[str]) -> list[str]:
    """Split each of `arguments` at commas, unless it is one of the `known` names."""
    return [name for text in arguments for name in ([text] if text in known else text.split(","))]


def split_column_prefix(text: str, known: Collection[str]) -> tuple[str | None, str]:
    """Split `[COLUMN=]TEXT` into the column, or None, and the text. A `known` column may contain `=`."""
    for index, character in enumerate(text):
        if character == "=" and text[:index] in known:
            return text[:index], text[index + 1 :]
    column, _, value = text.partition("=")
    return (column, value) if column and value else (None, text)


def quote_argument(value: str) -> str:
    """Quote an option's value for a POSIX shell. Unlike `shlex.quote`, this quotes a plain word too, as messages do."""
    return f"'{value.replace("'", "'\\''")}'"


def build_unknown_name_error(kind: str, name: str, known: Collection[str]) -> UsageError:
    """Return an error that suggests the `known` names closest to `name`, or lists the first five."""
    names_by_lowercase = {other.lower(): other for other in known}
    matches = [names_by_lowercase[other] for other in get_close_matches(name.lower(), names_by_lowercase)]
    listed = ", ".join(f"'{other}'" for other in matches or list(known)[:5])
    hint = f"did you mean {listed}?" if matches else f"the table has {listed}{', …' * (len(known) > 5)}"
    return UsageError(f"no {kind} is named '{name}'; {hint}")

"""How an option is declared and validated. This module does not import NumPy.

An option is a field of an `OptionSet` dataclass, annotated with an `Option`:

    rank: Annotated[int | None, Option(HelpGroup.MODEL, "K", COUNT, "The rank of the trend.")] = None

The flag, its help and completion, the Python keyword and the validation all derive from that field.
Messages spell an option as a flag, and the Python interface translates it to the keyword.
"""

import math
import os
from collections.abc import Callable, Container, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, fields, replace
from enum import StrEnum
from numbers import Integral, Real
from pathlib import Path
from typing import Any, Self

from tscomplete_cli.durations import parse_duration
from tscomplete_cli.errors import UsageError

STANDARD_OUTPUT = Path("-")


class HelpGroup(StrEnum):
    """The sections of a command's help, in display order."""

    SIZES = "Problem sizes"
    ASSUMPTIONS = "Assumptions (each is 1 unless set or estimated)"
    SCORING = "Scoring"
    READING = "Input"
    MODEL = "Model"
    NOISE = "Noise and gaps"
    FILLING = "Filling"
    WRITING = "Output"
    ESTIMATOR = "The paper's estimator"


@dataclass(frozen=True)
class ValueType:
    """The type and range of one value."""

    description: str
    """Completes the message "--flag must be ..."."""
    annotation: str
    """The source text of the type in `tscomplete_cli.Options`."""
    python_types: tuple[type, ...] = (str,)
    convert: Callable[[Any], Any] = str
    """Converts command-line text, or an instance of `python_types`. It may raise ValueError."""
    is_valid: Callable[[Any], object] = lambda value: True
    """Tests the converted value. Raising ValueError is equivalent to returning False."""
    choices: tuple[str, ...] = ()

    @classmethod
    def from_choices(cls, *choices: str) -> Self:
        description = f"{', '.join(choices[:-1])} or {choices[-1]}"
        return cls(description, f"Literal{list(choices)}", is_valid=choices.__contains__, choices=choices)

    @classmethod
    def from_range(
        cls, kind: type, minimum: float = -math.inf, maximum: float = math.inf, *, excluded: tuple[float, ...] = ()
    ) -> Self:
        """Return the type of a finite `int` or `float` in [minimum, maximum], without the `excluded` limits."""
        limits = [
            f"{exclusive if limit in excluded else inclusive} {limit:g}"
            for limit, inclusive, exclusive in ((minimum, "≥", ">"), (maximum, "≤", "<"))
            if math.isfinite(limit)
        ]
        noun, python_type = ("an integer", Integral) if kind is int else ("a number", Real)

        def is_in_range(value: float) -> bool:
            return minimum <= value <= maximum and value not in (*excluded, -math.inf, math.inf)

        return cls(f"{noun} {' and '.join(limits)}".strip(), kind.__name__, (python_type,), kind, is_in_range)

    def parse_value(self, flag: str, value: Any, *, is_text: bool = False) -> Any:
        """Return `value` converted, or raise UsageError. `is_text` marks command-line text."""
        # Python's bool is an Integral, and NumPy's bool, which has the same name, is not a subclass of it.
        is_boolean = type(value).__name__ == "bool"
        if is_text or (bool in self.python_types if is_boolean else isinstance(value, self.python_types)):
            with suppress(ValueError, OverflowError):
                if self.is_valid(converted := self.convert(value)):
                    return converted
        raise UsageError(f"{flag} must be {self.description}, got {value!r}")


BOOLEAN = ValueType("True or False", "bool", (bool,), bool)
TEXT = ValueType("a string", "str")
COLUMN_NAME = ValueType("a column name", "str | int", (str, Integral))
CELL_TEXT = ValueType("a string or a number", "str | float", (str, Real))
DURATION = replace(
    CELL_TEXT,
    description="a number of steps, or a duration such as 30s, 90min, 6h, 1d, 1w, 3mo or 1y",
    is_valid=parse_duration,
)
NUMBER = ValueType.from_range(float)
POSITIVE_NUMBER = ValueType.from_range(float, 0, excluded=(0,))
NONNEGATIVE_NUMBER = ValueType.from_range(float, 0)
COUNT = ValueType.from_range(int, 1)
GAP_PATTERN = ValueType.from_choices("points", "outages", "blackouts")


def _parse_path(value: str | os.PathLike[str]) -> Path:
    # An unset shell variable expands to "", which Path would convert to the current directory.
    if value == "":
        raise ValueError("empty path")
    return Path(value)


PATH_OR_STDOUT = ValueType("a path or -", "str | PathLike[str]", (str, os.PathLike), _parse_path)
PATH = replace(PATH_OR_STDOUT, description="a path", is_valid=lambda path: path != STANDARD_OUTPUT)


@dataclass(frozen=True)
class Option:
    group: HelpGroup
    metavar: str
    """One word per value in the help. It is empty for a boolean or a choice."""
    value_type: ValueType
    help: str
    is_repeatable: bool = False
    is_cli_only: bool = False
    short_flag: str | None = None
    default: Any = None
    """Copied from the dataclass field by `get_options`."""

    @property
    def is_pair(self) -> bool:
        return " " in self.metavar

    def parse_value(self, name: str, value: Any, *, is_text: bool = False) -> Any:
        """Return the validated value of option `name`: a tuple if it is repeatable or a pair."""
        flag = to_flag(name)
        if not (self.is_repeatable or self.is_pair):
            return self.value_type.parse_value(flag, value, is_text=is_text)
        items = list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping) else [value]
        if self.is_pair and len(items) != 2:
            raise UsageError(f"{flag} must be the two values {self.metavar}, got {value!r}")
        return tuple(self.value_type.parse_value(flag, item, is_text=is_text) for item in items)


class OptionSet:
    """The base of a dataclass of options. Construction validates each field that has an `Option`."""

    def __post_init__(self) -> None:
        for name, option in get_options(type(self)).items():
            if (value := getattr(self, name)) is not None:
                option.parse_value(name, value)


def get_options(*option_classes: Any, exclude: Container[str] = ()) -> dict[str, Option]:
    """Return the options that the dataclasses `option_classes` declare, by field name."""
    return {
        field.name: replace(option, default=field.default)
        for option_class in option_classes
        for field in fields(option_class)
        for option in getattr(field.type, "__metadata__", ())
        if field.name not in exclude
    }


def select_options(option_class: type[OptionSet], *names: str) -> dict[str, Option]:
    options = get_options(option_class)
    return {name: options[name] for name in names}


def build_options[T](option_class: type[T], values: Mapping[str, Any]) -> T:
    """Construct the dataclass `option_class` from the `values` that are named as its fields."""
    names = {field.name for field in fields(option_class)}  # type: ignore[arg-type]
    return option_class(**{name: value for name, value in values.items() if name in names})


def to_flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"

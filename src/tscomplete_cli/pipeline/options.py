"""The options of the commands, which are validated before any input is read. This module does not import NumPy."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from tscomplete_cli.errors import UsageError
from tscomplete_cli.model.trend.options import Seed, TrendOptions
from tscomplete_cli.options import (
    BOOLEAN,
    COLUMN_NAME,
    DURATION,
    GAP_PATTERN,
    NONNEGATIVE_NUMBER,
    PATH,
    PATH_OR_STDOUT,
    TEXT,
    HelpGroup,
    Option,
    OptionSet,
    ValueType,
    build_options,
)
from tscomplete_cli.tables.file_formats import resolve_output_format
from tscomplete_cli.tables.options import ReadOptions


class ColumnBounds(NamedTuple):
    column: str | None
    """None means every series."""
    low: float
    high: float

    @classmethod
    def from_text(cls, text: str) -> Self:
        """Parse `[COLUMN=]LOW:HIGH`. Raise ValueError unless the range contains a finite number."""
        column, separator, limits = text.rpartition("=")
        low_text, high_text = limits.split(":")
        low, high = float(low_text or "-inf"), float(high_text or "inf")
        if not (low <= high and low < math.inf and high > -math.inf):
            raise ValueError(f"empty range {limits}")
        return cls(column if separator else None, low, high)


_BOUNDS = ValueType("[COLUMN=]LOW:HIGH with LOW ≤ HIGH, such as humidity=0:100", "str", is_valid=ColumnBounds.from_text)
_REASON_NAMES = ("outlier", "stuck", "sentinel", "out-of-bounds", "invalid", "censored", "all")
_REASONS = ValueType(
    f"one or more of {', '.join(_REASON_NAMES)}, separated by commas",
    "str",
    is_valid=lambda text: all(name.strip() in _REASON_NAMES for name in text.split(",")),
)
_EDGES = ValueType.from_choices("both", "start", "end", "none")
_FORMAT = ValueType.from_choices("csv", "parquet")
_FRACTION = ValueType.from_range(float, 0, 1)
_CONFIDENCE_LEVEL = ValueType.from_range(float, 0, 1, excluded=(0, 1))
_DECIMAL_COUNT = ValueType.from_range(int, 0, 17)
_OUTPUT_PATH = replace(PATH_OR_STDOUT, convert=lambda path: None if path == "-" else PATH.convert(path))
_filling = partial(Option, HelpGroup.FILLING)
_repeatable = partial(_filling, is_repeatable=True)
_writing = partial(Option, HelpGroup.WRITING)
_cli_only = partial(_writing, is_cli_only=True)
_estimator = partial(Option, HelpGroup.ESTIMATOR)
_scoring = partial(Option, HelpGroup.SCORING)


@dataclass(frozen=True)
class ModelOptions(OptionSet):
    """How the fills are computed."""

    trend: TrendOptions = field(default_factory=TrendOptions)
    basis_file: Path | None = None
    trend_only: Annotated[bool, _estimator("", BOOLEAN, "Fill with the trend alone, with no residual model.")] = False
    denoise: Annotated[bool, _estimator("", BOOLEAN, "Also replace the observations with fitted values.")] = False
    sample: Annotated[bool, _filling("", BOOLEAN, "Write one joint posterior sample instead of the mean.")] = False
    bounds: Annotated[
        tuple[str, ...],
        _repeatable(
            "[COLUMN=]LOW:HIGH",
            _BOUNDS,
            "Limit fills, intervals and samples to a range. Either limit may be empty; "
            "COLUMN=: disables the constraints inferred for that column.",
        ),
    ] = ()
    angle: Annotated[tuple[str, ...], _repeatable("COLUMN", COLUMN_NAME, "An angle that wraps at 360 degrees.")] = ()
    hold: Annotated[tuple[str, ...], _repeatable("COLUMN", COLUMN_NAME, "A column to forward-fill.")] = ()
    cumulative: Annotated[
        tuple[str, ...], _repeatable("COLUMN", COLUMN_NAME, "A cumulative counter, which may have corrections.")
    ] = ()
    seed: Seed = 0

    @classmethod
    def from_flags(cls, values: Mapping[str, Any]) -> Self:
        values = dict(values)
        if not hasattr(basis := values.get("basis"), "ndim") and basis not in (None, "identity"):
            values["basis_file"] = Path(values.pop("basis"))
        return build_options(cls, values | {"trend": build_options(TrendOptions, values)})


@dataclass(frozen=True)
class SelectionOptions(OptionSet):
    """Which gaps are filled."""

    columns: Annotated[
        tuple[str, ...], _repeatable("NAMES", COLUMN_NAME, "Fill only these comma-separated series; fit on all.")
    ] = ()
    max_gap: Annotated[
        str | None, _filling("LENGTH", DURATION, "Leave a longer gap entirely unfilled. In steps, or a duration.")
    ] = None
    edges: Annotated[
        str | None,
        _filling("", _EDGES, "The edges to fill (default: both, if no longer than the series, with no added rows)."),
    ] = None
    add_rows: Annotated[bool, _filling("", BOOLEAN, "Write a row for each time step that has none.")] = False
    upsample: Annotated[
        tuple[str, ...], _repeatable("COLUMN", COLUMN_NAME, "Also fill this series at times when it is never observed.")
    ] = ()
    replace: Annotated[
        tuple[str, ...],
        _repeatable("REASONS", _REASONS, f"Treat these bad observations as gaps: {', '.join(_REASON_NAMES)}."),
    ] = ()
    keep: Annotated[
        Path | None,
        _filling(
            "FILLS", PATH, "The previous run's --fills file. Its fills are reused, and never count as observations."
        ),
    ] = None

    @property
    def replaced_reasons(self) -> set[str]:
        """The reasons that --replace names, with `all` expanded."""
        names = {name.strip() for text in self.replace for name in text.split(",")}
        return set(_REASON_NAMES) if "all" in names else names


@dataclass(frozen=True)
class LimitOptions(OptionSet):
    """Thresholds that no series may exceed."""

    max_missing: Annotated[
        float | None,
        _writing(
            "FRACTION",
            _FRACTION,
            "Exit 3, writing only the report, if a started series lacks over this fraction.",
        ),
    ] = None
    max_error: Annotated[
        float | None,
        _writing("X", NONNEGATIVE_NUMBER, "Exit 3 likewise if a series' estimated RMSE exceeds X standard deviations."),
    ] = None


@dataclass(frozen=True)
class OutputOptions(OptionSet):
    """What is written, and where. Standard output is None for `output`, and STANDARD_OUTPUT for the others."""

    output: Annotated[
        Path | None,
        _cli_only(
            "FILE", _OUTPUT_PATH, "The output table (default: standard output). .gz compresses.", short_flag="-o"
        ),
    ] = None
    format: Annotated[str | None, _cli_only("", _FORMAT, "The output format, if the suffix of -o sets none.")] = None
    decimals: Annotated[int | None, _writing("N", _DECIMAL_COUNT, "Decimals of a fill (default: its column's).")] = None
    flags: Annotated[bool, _writing("", BOOLEAN, "Add a column for each series that marks its fills.")] = False
    level: Annotated[float, _writing("FRACTION", _CONFIDENCE_LEVEL, "The confidence level of intervals.")] = 0.9
    report: Annotated[Path | None, _writing("FILE", PATH_OR_STDOUT, "Write a JSON report of the run.")] = None
    fills: Annotated[
        Path | None, _writing("FILE", PATH_OR_STDOUT, "Write each fill and its interval, as CSV or Parquet.")
    ] = None
    plot: Annotated[Path | None, _writing("FILE", PATH, "Plot as PNG, SVG or PDF. Requires matplotlib.")] = None
    factors: Annotated[Path | None, _estimator("DIR", PATH, "Write the trend's factors U and V as tables.")] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        resolve_output_format(self.output, self.format)
        resolve_output_format(self.fills)


@dataclass(frozen=True)
class HoldoutOptions(OptionSet):
    """Which values `evaluate` scores."""

    pattern: Annotated[
        str | None, _scoring("", GAP_PATTERN, "Hold out observations in this pattern (default: that of the gaps).")
    ] = None
    truth: Annotated[Path | None, _scoring("FILE", PATH, "Score against this table, with no holdout.")] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pattern and self.truth:
            raise UsageError("--truth holds out no observations, so it conflicts with --pattern; omit one")


@dataclass(frozen=True)
class SimulationOutputOptions(OptionSet):
    """The time column of a simulated panel, and the additional tables to write."""

    truth: Annotated[Path | None, _writing("FILE", PATH, "Write the same table with no gaps.")] = None
    trend: Annotated[Path | None, _writing("FILE", PATH, "Write the trend, with no noise.")] = None
    start: Annotated[str | None, _writing("TIME", TEXT, "The first time, such as 2024-01-01 (default 1).")] = None
    step: Annotated[str | None, _writing("DURATION", DURATION, "The time step (default 1h, with --start).")] = None


COMPLETION_OPTION_CLASSES = ReadOptions, TrendOptions, SelectionOptions, ModelOptions, OutputOptions, LimitOptions


@dataclass(frozen=True)
class CompletionOptions:
    """All options of `complete`."""

    read_options: ReadOptions
    model_options: ModelOptions
    selection_options: SelectionOptions
    limit_options: LimitOptions
    output_options: OutputOptions

    @classmethod
    def from_flags(cls, values: Mapping[str, Any]) -> Self:
        """Construct from parsed `values`, keyed by option name. Other keys are ignored."""
        return cls(
            build_options(ReadOptions, values),
            ModelOptions.from_flags(values),
            build_options(SelectionOptions, values),
            build_options(LimitOptions, values),
            build_options(OutputOptions, values),
        )

    @property
    def needs_intervals(self) -> bool:
        return bool(self.output_options.fills or self.output_options.plot) or self.limit_options.max_error is not None

"""Generated from the option declarations by `python scripts/generate_keywords.py`. Do not edit."""

from collections.abc import Sequence
from os import PathLike
from typing import Literal, TypedDict


class Options(TypedDict, total=False):
    """The options of `tscomplete complete`, with `_` for `-`. A repeatable option also takes a sequence."""

    time: str
    id: str | Sequence[str]
    exclude: str | int | Sequence[str | int]
    na: str | float | Sequence[str | float]
    keep_value: str | float | Sequence[str | float]
    invalid_if: str | Sequence[str]
    time_format: str
    tz: str
    step: str | float
    decimal: Literal[".", ","]
    bad_rows: Literal["refuse", "skip"]
    period: str | float | Sequence[str | float]
    fourier: int
    rank: int
    basis: str | PathLike[str]
    max_rank: int
    select: Literal["slope", "fixed", "holdout"]
    penalty: float
    nonnegative: bool
    box: float
    sobolev: tuple[float, float]
    columns: str | int | Sequence[str | int]
    max_gap: str | float
    edges: Literal["both", "start", "end", "none"]
    add_rows: bool
    upsample: str | int | Sequence[str | int]
    replace: str | Sequence[str]
    keep: str | PathLike[str]
    trend_only: bool
    denoise: bool
    sample: bool
    bounds: str | Sequence[str]
    angle: str | int | Sequence[str | int]
    hold: str | int | Sequence[str | int]
    cumulative: str | int | Sequence[str | int]
    seed: int
    decimals: int
    flags: bool
    level: float
    report: str | PathLike[str]
    fills: str | PathLike[str]
    plot: str | PathLike[str]
    factors: str | PathLike[str]
    max_missing: float
    max_error: float

"""The options that override the automatic choice of trend. This module does not import NumPy."""

import math
from dataclasses import dataclass
from functools import partial
from os import PathLike
from typing import Annotated, Literal

from tscomplete_cli.errors import UsageError
from tscomplete_cli.options import (
    BOOLEAN,
    COUNT,
    DURATION,
    NONNEGATIVE_NUMBER,
    NUMBER,
    POSITIVE_NUMBER,
    HelpGroup,
    Option,
    OptionSet,
    ValueType,
)
lazy from tscomplete_cli.panel import Floats

DEFAULT_MAX_RANK = 20
SHORTEST_PERIOD = 2
_MAX_SMOOTHNESS = 20  # Above this β, the Sobolev weights (2πn)^2β overflow a float64.

type BasisArgument = Literal["identity"] | Floats
"""An array has shape (function_count, step_count)."""

_BASIS = ValueType(
    "identity or a path",
    "str | PathLike[str]",
    (object,),
    convert=lambda basis: basis,
    is_valid=lambda basis: isinstance(basis, str | PathLike) or getattr(basis, "ndim", None) == 2,
)
_SELECTION_METHOD = ValueType.from_choices("slope", "fixed", "holdout")
_model = partial(Option, HelpGroup.MODEL)
_estimator = partial(Option, HelpGroup.ESTIMATOR)

HarmonicCount = Annotated[int | None, _model("N", COUNT, "Use N harmonics of each period, or else of the whole span.")]
Seed = Annotated[int, _model("N", ValueType.from_range(int, 0), "The random seed.")]


@dataclass(frozen=True)
class TrendOptions(OptionSet):
    period: Annotated[
        tuple[str | float, ...],
        _model("P", DURATION, "A period, in steps or such as 1d (default: detected).", is_repeatable=True),
    ] = ()
    fourier: HarmonicCount = None
    rank: Annotated[int | None, _model("K", COUNT, "The rank of the trend (default: selected from the data).")] = None
    basis: Annotated[
        BasisArgument | None,
        _estimator(
            "identity|FILE",
            _BASIS,
            "Plain matrix completion, or a table with a row per step and a column per function.",
        ),
    ] = None
    max_rank: Annotated[int | None, _estimator("K", COUNT, "The largest rank to try.")] = None
    select: Annotated[str | None, _estimator("", _SELECTION_METHOD, "How the rank is selected (default slope).")] = None
    penalty: Annotated[
        float | None, _estimator("C", NONNEGATIVE_NUMBER, "The penalty constant of --select fixed (default 1).")
    ] = None
    nonnegative: Annotated[bool, _estimator("", BOOLEAN, "Constrain both factors to be nonnegative.")] = False
    box: Annotated[float | None, _estimator("M0", POSITIVE_NUMBER, "Constrain the trend to [-M0, M0].")] = None
    sobolev: Annotated[
        tuple[float, float] | None, _estimator("BETA L", NUMBER, "Assume a trend of smoothness BETA and radius L.")
    ] = None
    has_mixed_scales: bool = False
    """Set by the model if the scales of the series differ too much for a fit without intercepts and weights."""

    def __post_init__(self) -> None:
        super().__post_init__()
        check_sobolev(self.sobolev)
        self._check_basis()
        if self.rank and (self.max_rank or self.method == "holdout"):
            raise UsageError(f"--rank conflicts with {'--max-rank' if self.max_rank else '--select holdout'}; omit one")
        if self.penalty is not None and self.method != "fixed":
            raise UsageError(f"--penalty requires --select fixed; omit it, or omit --select {self.select}")

    @property
    def method(self) -> str:
        """The rank selection method, which applies if `rank` is None."""
        return self.select or ("slope" if self.penalty is None else "fixed")

    @property
    def constrained(self) -> bool:
        return self.nonnegative or self.box is not None or self.sobolev is not None

    @property
    def as_published(self) -> bool:
        """Whether the fit is exactly the paper's estimator, with no intercepts, weights or drift."""
        return self.constrained or (self.method == "fixed" and not self.has_mixed_scales)

    def _check_basis(self) -> None:
        if isinstance(self.basis, str) and self.basis != "identity":
            raise UsageError(f"--basis must be identity or a table, got {self.basis!r}")
        fourier_options = {"--fourier": self.fourier, "--sobolev": self.sobolev}
        for flag, value in {"--period": self.period, **fourier_options}.items():
            if value and self.basis is not None:
                raise UsageError(f"--basis and {flag} both set the basis of the trend; omit one")
        for flag, value in {"a second --period": self.period[1:], **fourier_options}.items():
            if value and self.nonnegative:
                raise UsageError(
                    f"--nonnegative conflicts with {flag}, whose Fourier terms change sign; use one --period or --basis"
                )
        if self.sobolev and self.period[1:]:
            raise UsageError("--sobolev measures smoothness over one period; pass only one --period")


def check_sobolev(sobolev: tuple[float, float] | None) -> None:
    if sobolev and not (1 <= sobolev[0] <= _MAX_SMOOTHNESS and 0 < sobolev[1] < math.inf):
        raise UsageError(
            f"--sobolev must have 1 ≤ BETA ≤ {_MAX_SMOOTHNESS} and L > 0, got {sobolev[0]:g} {sobolev[1]:g}"
        )

"""The options of a simulated panel. The defaults are those of the paper's section 5."""

from dataclasses import dataclass
from functools import partial
from typing import Annotated

from tscomplete_cli.model.trend.options import HarmonicCount, Seed
from tscomplete_cli.options import COUNT, DURATION, GAP_PATTERN, HelpGroup, Option, OptionSet, ValueType

PAPER_RANK = 9
PAPER_CYCLES = 10

_NOISE_SCALE = ValueType.from_range(float, 0, 1e100)  # The square of the maximum is finite in float64.
_STATIONARY_COEFFICIENT = ValueType.from_range(float, -1, 1, excluded=(-1, 1))
_POSITIVE_FRACTION = ValueType.from_range(float, 0, 1, excluded=(0,))
_DISTRIBUTION = ValueType.from_choices("gaussian", "uniform")
_model = partial(Option, HelpGroup.MODEL)
_noise = partial(Option, HelpGroup.NOISE)


@dataclass(frozen=True)
class Simulation(OptionSet):
    series: Annotated[int, _model("D", COUNT, "The number of series.")] = 1000
    steps: Annotated[int, _model("T", ValueType.from_range(int, 2), "The number of time steps.")] = 1000
    rank: Annotated[int | None, _model("K", COUNT, f"The rank (default {PAPER_RANK}, if the sizes allow).")] = None
    period: Annotated[
        tuple[str, ...],
        _model("P", DURATION, f"A period, in steps or such as 1d (default T / {PAPER_CYCLES}).", is_repeatable=True),
    ] = ()
    fourier: HarmonicCount = None
    ar: Annotated[float, _noise("A", _STATIONARY_COEFFICIENT, "The coefficient of the AR(1) noise ε.")] = 0.5
    sigma_eps: Annotated[float, _noise("S", _NOISE_SCALE, "The scale factor of ε.")] = 0.01
    innovations: Annotated[str, _noise("", _DISTRIBUTION, "The innovations of ε: N(0, 1/3) or U[-1, 1].")] = "uniform"
    sigma_xi: Annotated[float, _noise("S", _NOISE_SCALE, "The standard deviation of ξ.")] = 0.01
    noise: Annotated[str, _noise("", _DISTRIBUTION, "The distribution of ξ.")] = "gaussian"
    observed: Annotated[float, _noise("FRACTION", _POSITIVE_FRACTION, "The fraction of cells observed.")] = 0.3
    pattern: Annotated[str, _noise("", GAP_PATTERN, "Gaps in single cells, in runs of one series, or of all.")] = (
        "points"
    )
    seed: Seed = 0

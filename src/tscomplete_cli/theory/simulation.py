"""Simulation of the paper's section 5: Y = U V Λ + ε + ξ, observed at a subset of the cells.

U and V are standard normal, each row of ε is an AR(1) process, and ξ is white noise.
"""

from dataclasses import dataclass

import numpy as np

from tscomplete_cli.errors import InputError, UsageError
from tscomplete_cli.missing_data.gaps import sample_gap_mask
from tscomplete_cli.model.trend.basis import Basis
from tscomplete_cli.model.trend.basis_selection import build_specified_basis
from tscomplete_cli.model.trend.options import SHORTEST_PERIOD, TrendOptions
from tscomplete_cli.panel import Floats, Grid, Mask
from tscomplete_cli.parallel import iter_blocks
from tscomplete_cli.theory.options import PAPER_CYCLES, PAPER_RANK, Simulation

# The standard deviation of U[−1, 1]. The paper's Gaussian innovations have the same.
_INNOVATION_STD = 3**-0.5


@dataclass(frozen=True)
class SimulatedPanel:
    """A simulated panel. Every array has shape (d, T)."""

    trend: Floats
    """U V Λ."""
    complete_values: Floats
    """U V Λ + ε + ξ, with no missing values."""
    missing_mask: Mask

    @property
    def observations(self) -> Floats:
        """The panel as it is observed, with NaN where missing."""
        return np.where(self.missing_mask, np.nan, self.complete_values)


def generate_panel(options: Simulation, grid: Grid) -> SimulatedPanel:
    """Simulate a panel on `grid`.

    The trend, ε, ξ and the gaps use independent random streams, so changing the options of one
    leaves the others unchanged.
    """
    trend_rng, eps_rng, xi_rng, gap_rng = np.random.default_rng(options.seed).spawn(4)
    basis = _build_basis(options, grid)
    max_rank = min(options.series, basis.size)
    rank = options.rank or min(PAPER_RANK, max_rank)
    if rank > max_rank:
        raise UsageError(
            f"--rank must be at most {max_rank} for {options.series} series and {basis.size} basis "
            f"functions, got {rank}; lower it, or raise --series, --period or --fourier"
        )
    factors = trend_rng.standard_normal((rank, basis.size))
    trend = trend_rng.standard_normal((options.series, rank)) @ basis.expand_coefficients(factors)
    values = trend.copy()
    for rows in iter_blocks(*values.shape):
        shape = values[rows].shape
        innovations = _INNOVATION_STD * _sample_noise(options.innovations, shape, eps_rng)
        values[rows] += options.sigma_eps * filter_ar1(innovations, options.ar)
        values[rows] += options.sigma_xi * _sample_noise(options.noise, shape, xi_rng)
    missing_mask = sample_gap_mask(values.shape, options.pattern, 1 - options.observed, gap_rng)
    return SimulatedPanel(trend, values, missing_mask)


def filter_ar1(innovations: Floats, coefficient: float) -> Floats:
    """Return x_t = `coefficient` x_(t−1) + e_t along each row of `innovations` (d, T).

    x_0 is scaled to the stationary variance. The recursion is a prefix scan: each pass doubles the
    number of past innovations in every sum, so it takes at most log2(T) vectorized passes.
    """
    values = innovations.copy()
    values[:, 0] /= np.sqrt(1 - coefficient**2)
    lag = 1
    while lag < values.shape[1] and abs(coefficient) ** lag > np.finfo(float).eps:
        values[:, lag:] += coefficient**lag * values[:, :-lag]
        lag *= 2
    return values


def _build_basis(options: Simulation, grid: Grid) -> Basis:
    default_period = max(options.steps // PAPER_CYCLES, SHORTEST_PERIOD)
    periods = options.period or (() if options.fourier else (default_period,))
    try:
        basis = build_specified_basis(grid, TrendOptions(period=periods, fourier=options.fourier))
    except InputError as error:
        raise UsageError(f"{error}; lower it, or raise --steps") from None
    assert basis
    return basis


def _sample_noise(distribution: str, shape: tuple[int, ...], rng: np.random.Generator) -> Floats:
    """Sample "gaussian" or "uniform" noise with mean 0 and variance 1."""
    is_gaussian = distribution == "gaussian"
    return rng.standard_normal(shape) if is_gaussian else rng.uniform(-1, 1, shape) * 3**0.5

"""The trend estimator's entry point, and the fitted trend."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tscomplete_cli.errors import InputError, UsageError
from tscomplete_cli.missing_data.gaps import sample_holdout_mask
from tscomplete_cli.model.standardization import Standardizer
from tscomplete_cli.model.trend.basis import Basis
from tscomplete_cli.model.trend.basis_selection import build_specified_basis, select_basis
from tscomplete_cli.model.trend.constrained_factorization import apply_constraints
from tscomplete_cli.model.trend.factorization import FactorizationProblem
from tscomplete_cli.model.trend.options import TrendOptions
from tscomplete_cli.model.trend.rank_selection import RankScore, RankSelection, select_rank
from tscomplete_cli.model.trend.sufficient_statistics import compute_statistics
from tscomplete_cli.panel import Floats, Grid, Ints

_HOLDOUT_FRACTION = 0.15  # Of the observations, for holdout rank selection. A judgement.


@dataclass(frozen=True)
class Trend:
    """A fitted trend: intercepts + U V Λ, in the units of the data."""

    basis: Basis
    intercepts: Floats
    """The intercept of each series, shape (d,)."""
    loadings: Floats
    """U, shape (d, k)."""
    temporal_factors: Floats
    """V, shape (k, τ), on the rescaled Λ that `basis` applies."""
    selection: RankSelection
    options: TrendOptions
    is_basis_specified: bool
    """Whether `options` determined the basis, as opposed to the data."""

    def evaluate_series(self, series: Ints | slice) -> Floats:
        """Return the trend of the rows `series` on the fitted span, shape (row_count, T)."""
        values = self.basis.expand_coefficients(self.loadings[series] @ self.temporal_factors)
        values += self.intercepts[series, None]
        return values

    def evaluate_at(self, series: Ints | slice, step_indices: Ints, local_steps: Ints) -> Floats:
        """Return the trend of the rows `series` at any s steps, shape (row_count, s).

        `step_indices` counts steps from the start of the fitted span. `local_steps` gives the same steps
        on the fitted grid's local clock; the two differ after a daylight saving transition. See
        `Basis.evaluate_at` for the bases that do not extend beyond the span.
        """
        coefficients = self.loadings[series] @ self.temporal_factors
        values = self.basis.evaluate_at(coefficients, local_steps if self.periods else step_indices)
        return values + self.intercepts[series, None]

    @property
    def rank(self) -> int:
        return self.selection.rank

    @property
    def criterion(self) -> list[RankScore]:
        return self.selection.criterion

    @property
    def periods(self) -> tuple[float, ...]:
        return self.basis.periods

    @property
    def exported_factors(self) -> tuple[Floats, Floats]:
        """U and V for the documented Λ, as `--factors` writes them."""
        return self.loadings, self.basis.export_coefficients(self.temporal_factors)

    @property
    def warnings(self) -> list[str]:
        message = f"rank {self.rank} is the best and also the largest tried; raise --max-rank"
        return [message] if self.selection.is_at_limit else []

    def build_report(self) -> dict[str, Any]:
        """Return the trend's fields of the JSON report."""
        return {
            "rank": self.rank,
            "rank_chosen_by": "flag" if self.options.rank else self.options.method,
            "criterion": self.criterion,
            "basis": self.basis.name,
            "basis_chosen_by": "flag" if self.is_basis_specified else "data",
            "tau": self.basis.size,
            "periods": list(self.periods),
            "harmonics": self.basis.harmonic_count,
            "penalty_constant": self.selection.penalty_constant,
            "penalty_chosen_by": self.options.method,
            "iterations": self.selection.fit.iteration_count,
            "converged": self.selection.fit.converged,
        }


def estimate_trend(
    values: Floats, grid: Grid, options: TrendOptions, *, remove_drift: bool, seed: int, basis: Basis | None = None
) -> Trend:
    """Fit the trend of `values` (d, T), which is NaN where missing and has no empty series.

    A caller that models the residuals enables drift removal: the seasonal component is then fitted
    after subtracting a moving average, which is not part of the result. Passing the `basis` of an
    earlier fit on `grid` skips basis selection.

    Under constraints or a fixed penalty the estimator is the paper's, with no intercepts, series
    weights or drift removal.
    """
    rng, is_extended = np.random.default_rng(seed), not options.as_published
    remove_drift = remove_drift and is_extended
    specified_basis = build_specified_basis(grid, options)
    basis = basis or specified_basis or select_basis(values, grid, options, remove_drift=remove_drift)
    _validate_rank(options, len(values), basis.size)
    has_intercepts = is_extended and basis.constant_coefficients is not None
    standardizer = Standardizer.from_values(values, centered=has_intercepts, shared_scale=not is_extended)
    centers, scales = standardizer.centers, standardizer.scales
    offsets = centers / np.where(scales > 0, scales, np.inf) if has_intercepts else None

    statistics = compute_statistics(values, standardizer, basis, remove_drift=remove_drift)
    problem = FactorizationProblem(statistics, offsets, heteroscedastic=is_extended)
    holdout_split = None
    if options.method == "holdout":
        holdout_mask = sample_holdout_mask(np.isnan(values), _HOLDOUT_FRACTION, rng)
        training = compute_statistics(values, standardizer, basis, remove_drift=remove_drift, holdout_mask=holdout_mask)
        holdout_split = replace(problem, statistics=training), statistics - training
    selection = select_rank(problem, scales, options, holdout_split, rng)

    U, V, fixed = selection.fit.loadings, selection.fit.factors, problem.fixed_row_count
    if options.constrained:
        U, V = apply_constraints(statistics, selection.fit, options, scales[0] or 1)
    U = U * scales[:, None]
    intercepts = centers + U[:, :fixed].sum(axis=1)
    # The intercept takes one of the τ dimensions, so at rank τ the last factor is zero.
    padding = selection.rank + fixed - len(V)
    U, V = np.pad(U[:, fixed:], ((0, 0), (0, padding))), np.pad(V[fixed:], ((0, padding), (0, 0)))
    return Trend(basis, intercepts, U, V, selection, options, specified_basis is not None)


def _validate_rank(options: TrendOptions, series_count: int, basis_size: int) -> None:
    rank, max_rank = options.rank or 1, min(series_count, basis_size)
    if rank > max_rank:
        options_conflict = rank > basis_size and (options.period or options.fourier)
        raise (UsageError if options_conflict else InputError)(
            f"--rank must be at most {max_rank} for {series_count} series and {basis_size} basis "
            f"functions, got {rank}; see 'tscomplete select-rank'"
        )

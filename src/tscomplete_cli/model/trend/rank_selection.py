"""Rank selection by the paper's section 4: minimize r_n(k) + c k (d + τ) log(n) / n over k.

r_n(k) is the mean squared error at the observations. It is computed for every k from the leading
factors of one fit at the largest candidate rank, K.
"""

from dataclasses import dataclass, replace

import numpy as np

from tscomplete_cli.model.trend import factorization
from tscomplete_cli.model.trend.factorization import MIN_NOISE_VARIANCE, Factorization, FactorizationProblem
from tscomplete_cli.model.trend.options import DEFAULT_MAX_RANK, TrendOptions
from tscomplete_cli.model.trend.sufficient_statistics import SufficientStatistics
from tscomplete_cli.panel import Floats, Ints

# These constants are judgements.
_SEARCH_ITERATIONS = 8  # Of ALS at rank K. Only the selected rank gets the full number.
_TIE_BREAK_PENALTY = 1e-10  # Per rank, in standardized units, so the lowest exact fit is selected.
_MAX_SEARCH_RANK = 160  # K stops doubling here, because the cost of ALS is quadratic in the rank.

type RankScore = dict[str, float]
"""One row of the criterion: `rank`, `risk`, `penalty`, and their sum `value`."""


@dataclass(frozen=True)
class RankSelection:
    rank: int
    criterion: list[RankScore]
    penalty_constant: float | None
    """c, in the squared units of the data. None for holdout selection."""
    is_at_limit: bool
    """Whether the selected rank is K although the data would allow a larger one."""
    fit: Factorization
    """The unconstrained factorization at the selected rank."""


def select_rank(
    problem: FactorizationProblem,
    scales: Floats,
    options: TrendOptions,
    holdout_split: tuple[FactorizationProblem, SufficientStatistics] | None,
    rng: np.random.Generator,
) -> RankSelection:
    """Select the rank, or take `options.rank`, and factorize `problem` at that rank.

    `scales` has shape (d,) and converts standardized series to the units of the data. For holdout
    selection, `holdout_split` is the training problem and the statistics of the holdout cells.
    Unless `options.max_rank` is set, K doubles while the selected rank equals it.
    """
    training, holdout = holdout_split or (problem, None)
    rank_limit = _compute_rank_limit(training.statistics)
    max_rank = options.rank or min(options.max_rank or DEFAULT_MAX_RANK, rank_limit)
    max_iterations = factorization.MAX_ALS_ITERATIONS if options.rank else _SEARCH_ITERATIONS
    while True:
        fit = factorization.fit_factorization(training, max_rank, rng, max_iterations)
        criterion, constant, rank = _score_ranks(training, fit, max_rank, scales, options, holdout)
        is_at_limit = rank == max_rank < rank_limit and not options.rank
        if not is_at_limit or options.max_rank or max_rank >= _MAX_SEARCH_RANK:
            break
        max_rank = min(2 * max_rank, rank_limit)
    row_count = rank + problem.fixed_row_count
    if not options.rank and (holdout or row_count < len(fit.factors) or not fit.converged):
        truncated = replace(fit, loadings=fit.loadings[:, :row_count], factors=fit.factors[:row_count])
        fit = factorization.run_als(problem, truncated, factorization.MAX_ALS_ITERATIONS)
    return RankSelection(rank, criterion, constant, is_at_limit, fit)


def _compute_rank_limit(statistics: SufficientStatistics) -> int:
    """Return the largest rank that has fewer than n parameters, or 1 if there is none."""
    ranks = np.arange(1, min(statistics.projections.shape) + 1)
    return max(1, int((_count_parameters(statistics, ranks) < statistics.counts.sum()).sum()))


def _score_ranks(
    problem: FactorizationProblem,
    fit: Factorization,
    max_rank: int,
    scales: Floats,
    options: TrendOptions,
    holdout: SufficientStatistics | None,
) -> tuple[list[RankScore], float | None, int]:
    """Return the criterion for ranks 1 to `max_rank`, the penalty constant and the best rank.

    The criterion is in the squared units of the data. With `options.rank` it has that row only.
    """
    statistics, n = problem.statistics, problem.statistics.counts.sum()
    weights, risk_scale = _compute_series_weights(fit.noise_variances, scales)
    ranks = np.arange(1, max_rank + 1)
    columns = np.minimum(ranks + problem.fixed_row_count, len(fit.factors)) - 1
    losses, holdout_losses = compute_nested_losses(statistics, fit, holdout)
    risks = (weights @ losses)[columns] / n
    penalty_shape = ranks * sum(statistics.projections.shape) * np.log(n) / n
    constant = None
    if holdout is not None and holdout_losses is not None:
        penalties = (weights @ holdout_losses)[columns] / max(holdout.counts.sum(), 1) - risks
        penalties += _TIE_BREAK_PENALTY * ranks
    elif options.method == "fixed":
        constant = 1.0 if options.penalty is None else options.penalty
        penalties = constant / risk_scale * penalty_shape
    else:
        # The slope heuristic: twice the constant below which the largest rank would be selected.
        min_constant = _estimate_slope(statistics, weights, n * risks) / np.log(n)
        constant, penalties = float(2 * min_constant) * risk_scale, 2 * min_constant * penalty_shape
    best_rank = options.rank or int(ranks[np.argmin(risks + penalties)])
    risks, penalties = risks * risk_scale, penalties * risk_scale
    rows = zip(ranks.tolist(), risks.tolist(), penalties.tolist(), strict=True)
    scores = [{"rank": k, "risk": r, "penalty": p, "value": r + p} for k, r, p in rows]
    return scores[-1:] if options.rank else scores, constant, best_rank


def _compute_series_weights(noise_variances: Floats, scales: Floats) -> tuple[Floats, float]:
    """Return weights proportional to 1 / σ_j², and the factor from their risk to data units.

    In the units of the data the weights of the nonconstant series have a geometric mean of 1, so
    the risk of series with equal noise is their unweighted mean squared error.
    """
    is_varying = scales > 0
    mean_noise = np.exp(np.log(noise_variances[is_varying]).mean()) if is_varying.any() else 1.0
    mean_scale = np.exp(np.log(scales[is_varying]).mean()) if is_varying.any() else 1.0
    return mean_noise / noise_variances, float(np.clip(mean_scale, 1e-150, 1e150)) ** 2


def compute_nested_losses(
    statistics: SufficientStatistics, fit: Factorization, holdout: SufficientStatistics | None
) -> tuple[Floats, Floats | None]:
    """Return the training and holdout losses of ridge regressions on the first 1, …, r factors.

    Both have shape (d, r); the training loss includes the ridge term. With L Lᵀ = V G_j Vᵀ + σ_j² I
    and z = L⁻¹ V b_j, the loss on i factors is |y_j|² − (z_1² + … + z_i²). One factorization serves
    every i, since the Cholesky factor of a leading block is the leading block of L.
    """
    V = fit.factors
    ridges = fit.noise_variances + MIN_NOISE_VARIANCE * statistics.counts
    L = np.linalg.cholesky(statistics.project_grams(V) + ridges[:, None, None] * np.eye(len(V)))
    z = statistics.projections @ V.T
    for row in range(len(V)):  # Forward substitution, for all series at once.
        z[:, row] -= np.vecdot(L[:, row, :row], z[:, :row])
        z[:, row] /= L[:, row, row]
    losses = np.maximum(statistics.squared_norms[:, None] - np.cumsum(z**2, axis=1), 0)
    if holdout is None:
        return losses, None
    # loadings[j, i] is u_j on the first i + 1 factors, padded with zeros.
    loadings = np.cumsum(np.linalg.inv(L) * z[:, :, None], axis=1)
    terms = loadings @ holdout.project_grams(V) - 2 * (holdout.projections @ V.T)[:, None]
    return losses, holdout.squared_norms[:, None] + np.vecdot(loadings, terms)


def _estimate_slope(statistics: SufficientStatistics, weights: Floats, losses: Floats) -> float:
    """Estimate the decrease in loss per parameter when additional factors fit only noise.

    `losses` has shape (K,) and is summed over the series with `weights`. The estimate is the median
    slope over the upper half of the ranks. Those may be few or may still fit signal, so it is
    clipped to between 1 and 2 times the residual variance (the limits are a judgement).
    """
    parameter_counts = _count_parameters(statistics, np.arange(1, len(losses) + 1))
    per_observation = losses / np.maximum(statistics.counts.sum() - parameter_counts, 1)
    # Autocorrelated noise has more variance per coefficient of a smooth basis than per observation.
    excess_losses = losses - weights @ statistics.compute_losses(statistics.fit_full_rank())
    coefficient_count = np.count_nonzero(statistics.gram_diagonals > 1e-9)
    dof = np.maximum(coefficient_count - parameter_counts, coefficient_count / 4)
    variance = max(np.maximum(per_observation, excess_losses / dof).min(), MIN_NOISE_VARIANCE)
    slopes = np.sort((-np.diff(losses) / np.diff(parameter_counts))[(len(losses) - 1) // 2 :])
    median_slope = slopes[len(slopes) // 2] if len(slopes) else variance
    return float(np.clip(median_slope, variance, 2 * variance))


def _count_parameters(statistics: SufficientStatistics, ranks: Ints) -> Ints:
    """Return k (d + τ − k), the degrees of freedom of a (d, τ) matrix of rank k."""
    return ranks * (sum(statistics.projections.shape) - ranks)

"""The factorization U V at a fixed rank: soft-impute, then alternating least squares (ALS).

ALS fits y_j = u_j V Λ + noise of variance σ_j², with the prior u_j ~ N(μ_j, Σ). As in the EM
algorithm for probabilistic PCA, each iteration computes the posterior of every u_j, and then V,
σ_j² and Σ from those posteriors, so the ridge penalties are estimated from the data.

With intercepts, the first row of V is fixed at the constant function and the first column of U
holds the intercepts. Shapes use r for the number of rows of V: k, plus 1 with intercepts.
"""

from dataclasses import dataclass, replace

import numpy as np

from tscomplete_cli.model.linear_solvers import compute_randomized_svd, solve_conjugate_gradients
from tscomplete_cli.model.trend.sufficient_statistics import SufficientStatistics
from tscomplete_cli.panel import Floats

# Losses are differences of sums of squares of standardized series, so smaller variances are rounding error.
MIN_NOISE_VARIANCE = 1e-12

# The remaining constants are judgements.
MAX_ALS_ITERATIONS = 30
_ALS_TOLERANCE = 0.03  # An iteration's squared change, relative to the estimation variance.
_MAX_SOFT_IMPUTE_ITERATIONS = 40
_SOFT_IMPUTE_TOLERANCE = 0.05  # The relative change below which ALS converges faster.
_SVD_OVERSAMPLING = 5
_NOISE_PRIOR_COUNT = 4  # The weight of the panel's median variance in σ_j², in observations.
_MAX_SERIES_WEIGHT = 10  # Relative to the median, so one noiseless series cannot determine V.
_MAX_INTERCEPT_OFFSET = 1e3  # In standard deviations. The prior is effectively flat by then.


@dataclass(frozen=True)
class FactorizationProblem:
    statistics: SufficientStatistics
    intercept_offsets: Floats | None
    """Each series' center divided by its scale, shape (d,). None fits no intercepts."""
    heteroscedastic: bool
    """Whether each series has its own noise variance."""

    @property
    def fixed_row_count(self) -> int:
        """The number of leading rows of V that are not estimated: 1 with intercepts, else 0."""
        return 0 if self.intercept_offsets is None else 1

    @property
    def intercept_row(self) -> Floats | None:
        """The fixed first row of V, shape (τ,), or None without intercepts."""
        return self.statistics.basis.constant_coefficients if self.fixed_row_count else None


@dataclass(frozen=True)
class Factorization:
    loadings: Floats
    """U, shape (d, r)."""
    factors: Floats
    """V, shape (r, τ). The rows are orthogonal, and each row of V Λ has a mean square near 1."""
    noise_variances: Floats
    """σ_j², shape (d,)."""
    iteration_count: int
    """Of soft-impute and ALS together."""
    converged: bool = False

    @property
    def coefficients(self) -> Floats:
        """U V, shape (d, τ)."""
        return np.asarray(self.loadings @ self.factors)


def fit_factorization(
    problem: FactorizationProblem, rank: int, rng: np.random.Generator, max_iterations: int
) -> Factorization:
    """Initialize by soft-impute, then run at most `max_iterations` iterations of ALS."""
    statistics, basis = problem.statistics, problem.statistics.basis
    # The intercept takes one of the τ dimensions.
    rank = min(rank, basis.size - problem.fixed_row_count)
    coefficients, V, iteration_count = run_soft_impute(statistics, rank, problem.intercept_row, rng)
    V = _orthogonalize_factors(problem, V)
    variances = _estimate_noise(problem, statistics.compute_losses(coefficients), statistics.counts)
    fit = Factorization(coefficients @ V.T / basis.unit_squared_norm, V, variances, iteration_count)
    return run_als(problem, fit, max_iterations)


def run_soft_impute(
    statistics: SufficientStatistics, rank: int, intercept_row: Floats | None, rng: np.random.Generator
) -> tuple[Floats, Floats, int]:
    """Return coefficients (d, τ), their right singular vectors (rank, τ) and the iteration count.

    Each iteration takes the gradient step x_j ← x_j + (b_j − G_j x_j) / L_j with Nesterov momentum,
    where L_j is the Lipschitz bound. It then soft-thresholds the singular values at singular value
    number `rank` + 1, which decreases as the fit improves. The component along `intercept_row` is
    not thresholded.
    """
    d, tau = statistics.projections.shape
    step_sizes = 1 / np.maximum(statistics.basis.compute_lipschitz_bounds(statistics.node_weights), 1e-12)[:, None]
    subspace: Floats = rng.standard_normal((min(rank + _SVD_OVERSAMPLING, d, tau), tau))
    fixed_rows = np.empty((0, tau))
    if intercept_row is not None:
        fixed_rows = intercept_row[None] / np.linalg.norm(intercept_row)
    # At τ = T these arrays are as large as the panel, so the loop updates them in place.
    current: Floats
    current, extrapolated = np.zeros((2, d, tau))
    for iteration in range(_MAX_SOFT_IMPUTE_ITERATIONS):
        updated = statistics.apply_grams(extrapolated)
        np.subtract(statistics.projections, updated, out=updated)
        updated *= step_sizes
        updated += extrapolated
        intercepts = updated @ fixed_rows.T
        updated -= np.matmul(intercepts, fixed_rows, out=extrapolated)
        left, singular_values, subspace = compute_randomized_svd(updated, subspace)
        threshold = singular_values[rank] if rank < len(singular_values) else 0
        loadings = np.hstack([intercepts, left[:, :rank] * (singular_values[:rank] - threshold)])
        np.matmul(loadings, np.vstack([fixed_rows, subspace[:rank]]), out=updated)
        previous, current = current, updated
        change = np.subtract(current, previous, out=extrapolated)
        if np.vdot(change, change) <= _SOFT_IMPUTE_TOLERANCE**2 * np.vdot(current, current):
            break
        extrapolated *= iteration / (iteration + 3)
        extrapolated += current
    return current, subspace[:rank], iteration + 1


def run_als(problem: FactorizationProblem, fit: Factorization, max_iterations: int) -> Factorization:
    """Refine `fit`, and return it with its factors in order of decreasing explained variance.

    The fit has converged when an iteration's sum of squared changes at the observations, in units
    of σ_j², is at most `_ALS_TOLERANCE` per parameter. Noise alone contributes 1 per parameter.
    """
    statistics, basis = problem.statistics, problem.statistics.basis
    d, r = fit.loadings.shape
    threshold = _ALS_TOLERANCE * (r * (d + basis.size)) * basis.unit_squared_norm
    prior: tuple[Floats, Floats] = np.eye(r), np.zeros_like(fit.loadings)
    previous = fit.coefficients
    for _ in range(max_iterations):
        fit, mean_covariance = _run_als_iteration(problem, fit, *prior)
        prior = _estimate_prior(problem, fit.loadings, mean_covariance)
        current = fit.coefficients
        change = np.subtract(previous, current, out=previous)
        if np.vecdot(change, change) @ (statistics.counts / fit.noise_variances) <= threshold:
            return _rotate_to_principal_axes(problem, replace(fit, converged=True))
        previous = current
    return _rotate_to_principal_axes(problem, fit)


def _run_als_iteration(
    problem: FactorizationProblem, fit: Factorization, precision: Floats, prior_term: Floats
) -> tuple[Factorization, Floats]:
    """Update U, V and σ_j². Also return the mean posterior covariance of the u_j, shape (r, r).

    `precision` is Σ⁻¹, shape (r, r), and `prior_term` holds Σ⁻¹ μ_j, shape (d, r). The posterior
    mean solves (V G_j Vᵀ / σ_j² + Σ⁻¹) u_j = V b_j / σ_j² + Σ⁻¹ μ_j.
    """
    statistics, V, variances = problem.statistics, fit.factors, fit.noise_variances[:, None]
    covariances = np.linalg.inv(statistics.project_grams(V) / variances[:, :, None] + precision)
    U = np.matvec(covariances, statistics.projections @ V.T / variances + prior_term)
    V, factor_leverages = _update_factors(problem, fit, U, covariances)

    # The effective number of parameters in u_j is r − trace(covariance_j Σ⁻¹).
    loading_leverages = len(precision) - covariances.reshape(len(U), -1) @ precision.ravel()
    degrees_of_freedom = np.maximum(statistics.counts - loading_leverages - factor_leverages, 0)
    variances = _estimate_noise(problem, statistics.compute_losses(U @ V), degrees_of_freedom)

    orthogonal = _orthogonalize_factors(problem, V[problem.fixed_row_count :])
    transform = V @ orthogonal.T / statistics.basis.unit_squared_norm
    updated = Factorization(U @ transform, orthogonal, variances, fit.iteration_count + 1)
    return updated, transform.T @ covariances.mean(axis=0) @ transform


def _update_factors(
    problem: FactorizationProblem, fit: Factorization, loadings: Floats, covariances: Floats
) -> tuple[Floats, Floats]:
    """Solve Σ_j E[u_j u_jᵀ] V G_j / σ_j² + ridge V = Σ_j u_j b_jᵀ / σ_j² for the free rows of V.

    `loadings` (d, r) and `covariances` (d, r, r) are the posteriors of the u_j. Returns V (r, τ)
    and each series' leverage on it (d,). Without that leverage in its degrees of freedom, a heavily
    weighted series would overfit V, and its noise variance would fall in every iteration.
    """
    statistics, basis, fixed = problem.statistics, problem.statistics.basis, problem.fixed_row_count
    (d, r), free_loadings = loadings.shape, loadings[:, fixed:]
    if (k := r - fixed) == 0:
        return fit.factors, np.zeros(d)
    moments = free_loadings[:, :, None] * loadings[:, None, :] + covariances[:, fixed:]
    moments = moments.reshape(d, -1) / fit.noise_variances[:, None]
    node_moments = (statistics.node_weights.T @ moments).reshape(-1, k, r)
    free_moments = node_moments[:, :, fixed:]
    ridge = basis.size / basis.unit_squared_norm  # The inverse mean square of an entry of V.

    # The block-Jacobi preconditioner is exact if every G_j is diagonal, and one iteration suffices.
    diagonal_blocks = basis.compute_gram_diagonals(free_moments.reshape(len(node_moments), -1).T).T
    inverses = np.linalg.inv(diagonal_blocks.reshape(-1, k, k) + ridge * np.eye(k))
    target = (free_loadings.T / fit.noise_variances) @ statistics.projections
    target -= basis.sum_gram_products(node_moments, fit.factors) + ridge * fit.factors[fixed:]
    correction = solve_conjugate_gradients(
        lambda v: basis.sum_gram_products(free_moments, v.reshape(k, -1)).ravel() + ridge * v,
        lambda v: np.matvec(inverses, v.reshape(k, -1).T).T.reshape(1, -1),
        target.reshape(1, -1),
        tolerance=1e-3,
    )
    factors = fit.factors.copy()
    factors[fixed:] += correction.reshape(k, -1)

    uncertainty = (statistics.gram_diagonals @ inverses.reshape(basis.size, -1)).reshape(-1, k, k)
    leverages = np.vecdot(free_loadings, np.matvec(uncertainty, free_loadings))
    # Changes of V within its own row space are already counted as parameters of U.
    return factors, leverages / fit.noise_variances * (1 - r / basis.size)


def _estimate_prior(problem: FactorizationProblem, loadings: Floats, mean_covariance: Floats) -> tuple[Floats, Floats]:
    """Return Σ⁻¹, shape (r, r), and Σ⁻¹ μ_j, shape (d, r).

    Σ is the mean of E[(u_j − μ_j)(u_j − μ_j)ᵀ] over the series. μ_j is 0, except that the prior
    mean of the intercept is 0 in the units of the data, before centering.
    """
    d, r = loadings.shape
    deviations, means = loadings.copy(), np.zeros_like(loadings)
    if (offsets := problem.intercept_offsets) is not None:
        means[:, 0] = -np.clip(offsets, -_MAX_INTERCEPT_OFFSET, _MAX_INTERCEPT_OFFSET)
        deviations -= means
    covariance = deviations.T @ deviations / d + mean_covariance
    diagonal = np.diag(np.diag(covariance) + MIN_NOISE_VARIANCE)
    # Few series cannot determine correlations, so Σ is diagonal for d ≤ 2r. A judgement.
    shrinkage = np.clip((2 * r / d) ** 4, 1e-9, 1)
    precision = np.linalg.inv((1 - shrinkage) * covariance + shrinkage * diagonal)
    return precision, means @ precision


def _estimate_noise(problem: FactorizationProblem, losses: Floats, dof: Floats) -> Floats:
    """Return σ_j² from the sums of squared errors and their degrees of freedom, all of shape (d,).

    σ_j² = (losses_j + c m) / (dof_j + c), where m is the median variance over the series and c is
    `_NOISE_PRIOR_COUNT`. A homoscedastic problem has Σ losses / Σ dof for every series.
    """
    is_informative = (problem.statistics.squared_norms > 0) & (dof >= 1)
    if not (problem.heteroscedastic and is_informative.any()):
        pooled = float(losses.sum()) / max(float(dof.sum()), 1)
        return np.full_like(losses, max(pooled, MIN_NOISE_VARIANCE))
    # The median of a χ² variable is about its degrees of freedom minus 0.6.
    variances = np.sort((losses / np.maximum(dof - 0.6, 0.4))[is_informative])
    median = max(variances[len(variances) // 2], MIN_NOISE_VARIANCE)
    shrunk = (losses + _NOISE_PRIOR_COUNT * median) / (dof + _NOISE_PRIOR_COUNT)
    return np.asarray(np.maximum(shrunk, median / _MAX_SERIES_WEIGHT))


def _orthogonalize_factors(problem: FactorizationProblem, free_rows: Floats) -> Floats:
    """Return V (r, τ): any intercept row, then `free_rows` (k, τ) orthogonalized and rescaled."""
    intercept_row, fixed = problem.intercept_row, problem.fixed_row_count
    rows = free_rows if intercept_row is None else np.vstack([intercept_row, free_rows])
    factors = np.linalg.qr(rows.T).Q.T * np.sqrt(problem.statistics.basis.unit_squared_norm)
    factors[:fixed] = rows[:fixed]  # QR may have changed its sign.
    return np.asarray(factors)


def _rotate_to_principal_axes(problem: FactorizationProblem, fit: Factorization) -> Factorization:
    """Rotate the free factors to the principal axes of the weighted loadings. U V is unchanged."""
    fixed, weights = problem.fixed_row_count, problem.statistics.counts / fit.noise_variances
    weighted = fit.loadings[:, fixed:] * np.sqrt(weights)[:, None]
    rotation = np.eye(len(fit.factors))
    rotation[fixed:, fixed:] = np.linalg.eigh(weighted.T @ weighted).eigenvectors[:, ::-1]
    return replace(fit, loadings=fit.loadings @ rotation, factors=rotation.T @ fit.factors)

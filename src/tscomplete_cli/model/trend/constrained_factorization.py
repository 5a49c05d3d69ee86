"""The estimator on the paper's constraint sets: nonnegative factors, a box, a Sobolev ellipsoid.

Each solver starts from the unconstrained fit. It returns factors of the same rank that satisfy the
constraint exactly, and minimize the loss approximately.
"""

import numpy as np

from tscomplete_cli.model.linear_solvers import LinearOperator, compute_randomized_svd
from tscomplete_cli.model.trend.basis import Basis
from tscomplete_cli.model.trend.factorization import Factorization
from tscomplete_cli.model.trend.options import TrendOptions
from tscomplete_cli.model.trend.sufficient_statistics import SufficientStatistics, sum_outer_products
from tscomplete_cli.panel import Floats
from tscomplete_cli.parallel import iter_blocks

# The iteration counts are judgements. Feasibility does not depend on them.
_ADMM_ITERATIONS = 40
_NEWTON_ITERATIONS = 12
_HALS_ITERATIONS = 300
_NONNEGATIVE_ALS_ITERATIONS = 12
_PROJECTED_GRADIENT_ITERATIONS = 30

_MAX_ROOT_WEIGHT = 1e60  # Effectively infinite, while its fourth power fits in a float64.
_MAX_GAUGE = 1 - 1e-12  # Below 1, so that rounding error cannot violate the constraint.

type ConvexSet = Box | SobolevEllipsoid
"""A set of coefficients x that contains 0.

`project_coefficients` maps (d, τ) to (d, τ). `compute_gauge` maps (d, τ) to (d,): the smallest g
such that x / g is in the set, so x itself is in the set if g ≤ 1.
"""


class Box:
    """The coefficients x with |x Λ| ≤ bound at every step."""

    def __init__(self, basis: Basis, bound: float) -> None:
        self._basis, self._bound = basis, bound
        full_weights = basis.compute_node_weights(np.ones((1, basis.step_count)))
        self._squared_norms = np.maximum(basis.compute_gram_diagonals(full_weights), 1)

    def project_coefficients(self, coefficients: Floats) -> Floats:
        """Project exactly for a seasonal dummy basis. For other bases, move toward the box."""
        projected = coefficients.copy()
        for rows in iter_blocks(len(projected), self._basis.step_count, min_block_size=self._basis.min_batch_size):
            values = self._basis.expand_coefficients(projected[rows])
            excess = values - np.clip(values, -self._bound, self._bound)
            projected[rows] -= self._basis.project_values(excess) / self._squared_norms
        return projected

    def compute_gauge(self, coefficients: Floats) -> Floats:
        row_blocks = iter_blocks(len(coefficients), self._basis.step_count, min_block_size=self._basis.min_batch_size)
        trends = (self._basis.expand_coefficients(coefficients[rows]) for rows in row_blocks)
        return np.concatenate([np.abs(trend).max(axis=1) / self._bound for trend in trends])


class SobolevEllipsoid:
    """The Fourier coefficients of the paper's W(β, L): the f with ∫ (f^(β))² ≤ L² over one cycle.

    By Parseval's identity that is Σ_i s_i x_i² ≤ 1, with s_i = (2π h_i)^(2β) / L² for the harmonic
    order h_i of coefficient i.
    """

    def __init__(self, basis_size: int, smoothness: float, radius: float) -> None:
        orders = (np.arange(basis_size) + 1) // 2
        root_weights = (2 * np.pi * orders) ** smoothness / max(radius, 1 / _MAX_ROOT_WEIGHT)
        self._weights = np.minimum(root_weights, _MAX_ROOT_WEIGHT) ** 2

    def project_coefficients(self, coefficients: Floats) -> Floats:
        """Return x_i / (1 + μ s_i). Newton's method on 1 / gauge = 1 finds each series' μ ≥ 0."""
        mu = np.zeros((len(coefficients), 1))
        for _ in range(_NEWTON_ITERATIONS):
            shrinkage = 1 / (1 + mu * self._weights)
            terms = self._weights * (coefficients * shrinkage) ** 2
            squared_gauge = terms.sum(axis=1, keepdims=True)
            slope = np.maximum(np.vecdot(terms, self._weights * shrinkage)[:, None], 1e-300)
            mu += np.maximum(np.sqrt(squared_gauge) - 1, 0) * squared_gauge / slope
        return np.asarray(coefficients / (1 + mu * self._weights))

    def compute_gauge(self, coefficients: Floats) -> Floats:
        return np.asarray(np.sqrt(coefficients**2 @ self._weights))


def apply_constraints(
    statistics: SufficientStatistics, fit: Factorization, options: TrendOptions, scale: float
) -> tuple[Floats, Floats]:
    """Return U (d, k) and V (k, τ) that satisfy the constraints in `options`.

    The limits in `options` are in the units of the data. `statistics`, `fit` and the result are in
    those units divided by `scale`.
    """
    sets: list[ConvexSet] = []
    if options.box:
        sets.append(Box(statistics.basis, options.box / scale))
    if options.sobolev:
        smoothness, radius = options.sobolev
        sets.append(SobolevEllipsoid(statistics.basis.size, smoothness, radius / scale))
    U, V = fit.loadings, fit.factors
    if options.nonnegative:
        U, V = _fit_nonnegative(statistics, fit)
    elif any(convex_set.compute_gauge(fit.coefficients).max() > 1 for convex_set in sets):
        U, V = _run_admm(statistics, fit, sets)
    # Dividing u_j by its gauge removes any remaining violation, and preserves rank and signs.
    for convex_set in sets:
        U = U / np.maximum(convex_set.compute_gauge(U @ V) / _MAX_GAUGE, 1)[:, None]
    return U, V


def _run_admm(statistics: SufficientStatistics, fit: Factorization, sets: list[ConvexSet]) -> tuple[Floats, Floats]:
    """Minimize the loss of X subject to X = Z, rank(X) ≤ k and Z in `sets`, by linearized ADMM.

    X is `low_rank` and Z is `feasible`, both of shape (d, τ). The ADMM penalty equals the Lipschitz
    bound, so the update of X is the truncated SVD of the mean of a gradient step and Z − dual.
    """
    lipschitz_bound = max(float(statistics.basis.compute_lipschitz_bounds(statistics.node_weights).max()), 1e-12)
    low_rank, subspace = fit.coefficients, fit.factors
    dual_variable = np.zeros_like(low_rank)
    for _ in range(_ADMM_ITERATIONS):
        feasible: Floats = low_rank + dual_variable
        for convex_set in sets:
            feasible = convex_set.project_coefficients(feasible)
        dual_variable += low_rank - feasible
        step = (statistics.projections - statistics.apply_grams(low_rank)) / lipschitz_bound
        target = (low_rank + step + feasible - dual_variable) / 2
        left, singular_values, subspace = compute_randomized_svd(target, subspace)
        low_rank = (left * singular_values) @ subspace
    left, singular_values, subspace = compute_randomized_svd(feasible, subspace)
    return left * singular_values, subspace


def _fit_nonnegative(statistics: SufficientStatistics, fit: Factorization) -> tuple[Floats, Floats]:
    """Alternate nonnegative ridge regressions for U and V (the paper's Remark 2.1)."""
    U, V = _initialize_nonnegative(fit.loadings, fit.factors)
    noise_variance = fit.noise_variances[0]  # A constrained problem is homoscedastic.
    for _ in range(_NONNEGATIVE_ALS_ITERATIONS):
        U = _solve_loadings(statistics, U, V, noise_variance)
        V = _solve_factors(statistics, U, V, noise_variance)
    return U, V


def _solve_loadings(statistics: SufficientStatistics, U: Floats, V: Floats, noise: float) -> Floats:
    """Minimize over U ≥ 0. The normal equations are (V G_j Vᵀ + ridge) u_j = V b_j."""
    grams, ridge = statistics.project_grams(V), _compute_ridge(noise, U)
    return _solve_nonnegative(lambda u: np.matvec(grams, u) + ridge * u, statistics.projections @ V.T, U)


def _solve_factors(statistics: SufficientStatistics, U: Floats, V: Floats, noise: float) -> Floats:
    """Minimize over V ≥ 0. The normal equations are Σ_j u_j u_jᵀ V G_j + ridge V = Σ_j u_j b_jᵀ."""
    basis, target = statistics.basis, U.T @ statistics.projections
    moments, ridge = sum_outer_products(statistics.node_weights.T, U), _compute_ridge(noise, V.T).T
    return _solve_nonnegative(lambda v: basis.sum_gram_products(moments, v) + ridge * v, target, V)


def _compute_ridge(noise_variance: float, columns: Floats) -> Floats:
    """Return σ² divided by the mean square of each of the k `columns`, shape (1, k)."""
    return np.asarray(noise_variance / ((columns**2).mean(axis=0, keepdims=True) + 1e-12))


def _solve_nonnegative(operator: LinearOperator, target: Floats, initial: Floats) -> Floats:
    """Minimize ½ x·operator(x) − x·target over x ≥ 0, by accelerated projected gradient descent.

    The row sums of `operator` serve as Lipschitz bounds. They are valid if it has no negative
    entries, which holds for nonnegative factors on a nonnegative basis.
    """
    lipschitz_bounds = np.abs(operator(np.ones_like(initial)))
    current = extrapolated = initial
    for iteration in range(_PROJECTED_GRADIENT_ITERATIONS):
        step = (target - operator(extrapolated)) / lipschitz_bounds
        previous, current = current, np.maximum(extrapolated + step, 0)
        extrapolated = current + iteration / (iteration + 3) * (current - previous)
    return current


def _initialize_nonnegative(loadings: Floats, factors: Floats) -> tuple[Floats, Floats]:
    """Approximate `loadings @ factors`, without forming it, by positive factors of the same shapes.

    Hierarchical alternating least squares (HALS) minimizes |P Qᵀ − W Hᵀ|² over one column of W at a
    time, in closed form, and then does the same for the transposed problem.
    """
    left, right = np.abs(loadings), np.abs(factors.T)
    for _ in range(_HALS_ITERATIONS):
        for W, H, P, Q in ((left, right, loadings, factors.T), (right, left, factors.T, loadings)):
            target, gram = P @ (Q.T @ H), H.T @ H
            for i in range(len(gram)):
                step = (target[:, i] - W @ gram[i]) / max(gram[i, i], 1e-30)
                W[:, i] = np.maximum(W[:, i] + step, 1e-9)  # A column of zeros would never recover.
    return left, right.T

"""The single pass over the panel. The solvers read only its result, whose size is set by τ."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tscomplete_cli.model.linear_solvers import solve_conjugate_gradients
from tscomplete_cli.model.standardization import Standardizer, split_missing
from tscomplete_cli.model.trend.basis import Basis
from tscomplete_cli.panel import Floats, Mask
from tscomplete_cli.parallel import iter_blocks, map_blocks

# In units of one observation, so it affects only undetermined coefficients. A judgement.
_FULL_RANK_RIDGE = 1e-3
_MIN_DRIFT_OBSERVATIONS = 12  # Expected observations per moving-average window. A judgement.


@dataclass(frozen=True)
class SufficientStatistics:
    """The terms of each series' squared loss: |y_j − o_j (x Λ)|² = |y_j|² − 2 x·b_j + xᵀ G_j x."""

    basis: Basis
    node_weights: Floats
    """w_j, shape (d, M), which represent G_j."""
    projections: Floats
    """b_j, shape (d, τ)."""
    squared_norms: Floats
    """|y_j|², shape (d,)."""
    counts: Floats
    """The number of observations of each series, shape (d,)."""

    @classmethod
    def from_values(cls, basis: Basis, values: Floats, observed: Floats) -> SufficientStatistics:
        """`values` holds y_j and `observed` holds o_j, both of shape (d, T)."""
        weights, projections = basis.compute_node_weights(observed), basis.project_values(values)
        return cls(basis, weights, projections, np.vecdot(values, values), observed.sum(axis=1))

    def __sub__(self, subset: SufficientStatistics) -> SufficientStatistics:
        """Return the statistics of the observations that are not in `subset`."""
        return SufficientStatistics(self.basis, *map(np.subtract, self.arrays, subset.arrays, strict=True))

    @property
    def arrays(self) -> tuple[Floats, ...]:
        return self.node_weights, self.projections, self.squared_norms, self.counts

    @cached_property
    def gram_diagonals(self) -> Floats:
        """The diagonal of each G_j, shape (d, τ)."""
        return np.maximum(self.basis.compute_gram_diagonals(self.node_weights), 0)

    def apply_grams(self, coefficients: Floats) -> Floats:
        """Return G_j x_j for each series: (d, τ) gives (d, τ)."""
        return self.basis.from_nodes(self.basis.to_nodes(coefficients) * self.node_weights)

    def project_grams(self, factors: Floats) -> Floats:
        """Return V G_j Vᵀ for each series: `factors` (k, τ) gives (d, k, k)."""
        return sum_outer_products(self.node_weights, self.basis.to_nodes(factors).T)

    def compute_losses(self, coefficients: Floats) -> Floats:
        """Return each series' sum of squared errors at its observations: (d, τ) gives (d,)."""
        node_values = self.basis.to_nodes(coefficients)
        quadratic = np.einsum("jm,jm,jm->j", node_values, node_values, self.node_weights)
        explained = 2 * np.vecdot(coefficients, self.projections) - quadratic
        return np.asarray(np.maximum(self.squared_norms - explained, 0))

    def fit_full_rank(self) -> Floats:
        """Solve (G_j + ridge I) x_j = b_j for each series independently. Returns shape (d, τ)."""
        ridge = _FULL_RANK_RIDGE / self.basis.unit_squared_norm
        return solve_conjugate_gradients(
            lambda x: self.apply_grams(x) + ridge * x,
            lambda x: x / (self.gram_diagonals + ridge),
            self.projections,
            tolerance=1e-4,
        )


def compute_statistics(
    values: Floats, standardizer: Standardizer, basis: Basis, *, remove_drift: bool, holdout_mask: Mask | None = None
) -> SufficientStatistics:
    """Standardize `values` (d, T), which is NaN where missing, and compute its statistics.

    `remove_drift` subtracts each series' moving average first, if the basis is seasonal. Cells in
    `holdout_mask` count toward that average but not toward the statistics, so that the full and
    the training statistics differ by exactly the holdout cells.
    """

    def process_block(rows: slice) -> SufficientStatistics:
        y, observed = split_missing(standardizer.select_series(rows).standardize_values(values[rows]))
        block = SufficientStatistics.from_values(basis, y, observed)
        if remove_drift and basis.periods:
            y -= estimate_deseasonalized_drift(block, y, observed)
            sums = basis.project_values(y), np.vecdot(y, y)
            block = SufficientStatistics(basis, block.node_weights, *sums, block.counts)
        if holdout_mask is None:
            return block
        training_mask = ~holdout_mask[rows]
        return SufficientStatistics.from_values(basis, y * training_mask, observed * training_mask)

    row_blocks = iter_blocks(len(values), values.shape[1], min_block_size=basis.min_batch_size)
    fields = zip(*(block.arrays for block in map_blocks(process_block, row_blocks)), strict=True)
    return SufficientStatistics(basis, *map(np.concatenate, fields))


def estimate_deseasonalized_drift(statistics: SufficientStatistics, values: Floats, observed: Floats) -> Floats:
    """Return `estimate_drift` of `values` minus their full-rank seasonal fit.

    A window that contains missing values covers the phases unevenly, so a moving average of
    `values` themselves would absorb part of the seasonal component.
    """
    seasonal = statistics.basis.expand_coefficients(statistics.fit_full_rank())
    return estimate_drift((values - seasonal) * observed, observed, max(statistics.basis.periods))


def estimate_drift(values: Floats, observed: Floats, period: float) -> Floats:
    """Return the centered moving average of each series over whole periods, minus its mean.

    `values`, `observed` and the result have shape (d, T) and are 0 where missing. The result is all
    0 if T is under 1.5 windows.
    """
    step_count = values.shape[1]
    cycle_count = np.ceil(_MIN_DRIFT_OBSERVATIONS / (period * max(observed.mean(), 1 / step_count)))
    width = round(cycle_count * period)
    margin, slope_lag = width // 2, (width + 1) // 2
    if 2 * margin + slope_lag >= step_count:
        return np.zeros_like(values)
    counts = _compute_moving_sums(observed, width)
    drift = np.empty_like(values)
    interior = drift[:, margin : step_count - margin]
    np.divide(_compute_moving_sums(values, width), np.maximum(counts, 1), out=interior)
    # Extrapolate linearly into the margins. A constant would leave a sawtooth from a linear trend.
    distances = np.arange(1, margin + 1) / slope_lag
    for end, inner, margin_view in (
        (0, slope_lag, drift[:, margin - 1 :: -1]),
        (-1, -1 - slope_lag, drift[:, step_count - margin :]),
    ):
        has_slope = (counts[:, end] > 0) & (counts[:, inner] > 0)
        change = has_slope * (interior[:, end] - interior[:, inner])
        margin_view[:] = interior[:, [end]] + np.outer(change, distances)
    drift -= (np.vecdot(drift, observed) / np.maximum(observed.sum(axis=1), 1))[:, None]
    return np.multiply(drift, observed, out=drift)


def _compute_moving_sums(values: Floats, width: int) -> Floats:
    """Sum every complete centered window: (d, T) gives (d, T − 2 (width // 2)).

    An even `width` has no center step, so the two adjacent windows are added.
    """
    cumulative = np.zeros((len(values), values.shape[1] + 1))
    np.cumsum(values, axis=1, out=cumulative[:, 1:])
    sums = cumulative[:, width:] - cumulative[:, :-width]
    return np.asarray(sums if width % 2 else sums[:, 1:] + sums[:, :-1])


def sum_outer_products(weights: Floats, vectors: Floats) -> Floats:
    """Return Σ_i weights[j, i] v_i v_iᵀ for each j: (m, p) and (p, q) give (m, q, q).

    One matrix product computes the upper triangles, which are then mirrored.
    """
    rows, columns = np.triu_indices(size := vectors.shape[1])
    indices = np.empty((size, size), np.intp)
    indices[rows, columns] = indices[columns, rows] = np.arange(len(rows))
    return np.asarray((weights @ (vectors[:, rows] * vectors[:, columns])).take(indices, axis=1))

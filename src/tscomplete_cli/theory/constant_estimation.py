"""Estimates of the theorems' inputs from a panel and its fitted trend."""

import numpy as np

from tscomplete_cli.model.standardization import split_missing
from tscomplete_cli.model.trend.estimation import Trend
from tscomplete_cli.panel import Floats
from tscomplete_cli.parallel import iter_blocks
from tscomplete_cli.theory.risk_bounds import MIN_INPUT


def count_sizes(values: Floats) -> dict[str, int]:
    """Return d, T and n for `values`, which has shape (d, T) and is NaN where missing."""
    d, T = values.shape
    return {"series": d, "steps": T, "observations": int(np.isfinite(values).sum())}


def estimate_constants(values: Floats, trend: Trend) -> dict[str, float]:
    """Estimate the constants of equation (3) and of Assumptions 3.2 and 3.3 from `values` (d, T).

    The residuals are ε + ξ, and the two terms are not identifiable. So m_ε is the largest absolute
    residual, and v_ξ is the residual variance with n − k (d + τ − k) degrees of freedom.
    """
    sum_of_squares = max_residual = 0.0
    for rows in iter_blocks(len(values), values.shape[1], min_block_size=trend.basis.min_batch_size):
        residuals, _ = split_missing(values[rows] - trend.evaluate_series(rows))
        sum_of_squares += float(np.vdot(residuals, residuals))
        max_residual = max(max_residual, float(np.abs(residuals).max()))
    observed = np.isfinite(values)
    n, tau = int(observed.sum()), trend.basis.size
    variance = sum_of_squares / max(n - trend.rank * (len(values) + tau - trend.rank), 1)
    # c_Π = d T max Π, with the sampling distribution Π estimated by the product of its marginals.
    # No cell is observed twice, so Π ≤ 1 / n.
    c_pi = observed.sum(axis=1).max() * int(observed.sum(axis=0).max()) * (observed.size / n**2)
    # The proofs divide by m0 and c_ξ, and either can be estimated as 0.
    return {
        "tau": tau,
        "rank": trend.rank,
        "m0": max(tau * trend.basis.max_abs_entry * _find_max_coefficient(trend), MIN_INPUT),
        "m_eps": max_residual,
        "v_xi": variance,
        "c_xi": max(variance**0.5, MIN_INPUT),
        "c_pi": float(np.clip(c_pi, 1, observed.size / n)),
        "sigma": variance**0.5,
    }


def _find_max_coefficient(trend: Trend) -> float:
    """Return max |U V| on the documented basis, with the intercepts included."""
    coefficients = trend.loadings @ trend.temporal_factors
    if trend.basis.constant_coefficients is not None:
        coefficients += np.outer(trend.intercepts, trend.basis.constant_coefficients)
    return float(np.abs(trend.basis.export_coefficients(coefficients)).max())

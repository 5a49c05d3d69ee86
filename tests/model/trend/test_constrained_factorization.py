"""Each constraint always holds, and reduces the error when the true trend satisfies it."""

import numpy as np
import pytest
from low_rank_data import (
    compute_trend_mse,
    evaluate_all_series,
    fit_low_rank_trend,
    sample_observations,
    simulate_panel,
)
from scipy.optimize import minimize

from tscomplete_cli.model.trend.constrained_factorization import SobolevEllipsoid

STEPS = np.arange(120)
HAT_FUNCTIONS = np.maximum(1 - np.abs(STEPS - np.linspace(0, 119, 9)[:, None]) / 15, 0)


@pytest.fixture
def values():
    return simulate_panel(series=20, steps=120, rank=2).observations


def compute_sobolev_seminorm(trend, order):
    """Return (∫ (f^(order))²)^½ over [0, 1], for each series f."""
    spectrum = np.fft.rfft(trend) * (2j * np.pi * np.arange(trend.shape[1] // 2 + 1)) ** order
    return np.sqrt((np.fft.irfft(spectrum, trend.shape[1]) ** 2).mean(axis=1))


def fit_unconstrained(values, **options):
    """Fit without intercepts or series weights, as a constrained fit does."""
    return fit_low_rank_trend(values, select="fixed", **options)


@pytest.mark.parametrize("options", [{"period": (12,)}, {"basis": "identity"}, {"basis": HAT_FUNCTIONS}, {}])
def test_both_factors_are_nonnegative(values, options):
    trend = fit_low_rank_trend(values + 0.5, rank=2, nonnegative=True, **options)
    assert min(factor.min() for factor in trend.exported_factors) >= 0
    assert 0 <= evaluate_all_series(trend).min() < evaluate_all_series(trend).max()


@pytest.mark.parametrize(("noise_std", "max_error_ratio"), [(1.0, 0.85), (0.01, 1)])
def test_nonnegativity_reduces_error_for_nonnegative_factors(noise_std, max_error_ratio):
    rng = np.random.default_rng(0)
    loadings, factors = (np.maximum(rng.normal(size=size), 0) for size in ((80, 3), (3, 40)))
    truth = (loadings @ factors)[:, STEPS % 40]
    values, options = sample_observations(truth, noise_std, 0.5, rng), {"period": (40,), "rank": 3}
    constrained = fit_low_rank_trend(values, nonnegative=True, **options)
    unconstrained = fit_unconstrained(values, **options)
    assert compute_trend_mse(constrained, truth) < max_error_ratio * compute_trend_mse(unconstrained, truth)


@pytest.mark.parametrize(
    "options", [{"period": (12,)}, {"fourier": 4}, {"basis": HAT_FUNCTIONS}, {"nonnegative": True, "period": (12,)}]
)
def test_box_bounds_the_trend_and_preserves_its_rank(values, options):
    trend = evaluate_all_series(fit_low_rank_trend(values, rank=2, box=0.2, **options))
    assert 0.19 < np.abs(trend).max() <= 0.2
    assert np.linalg.matrix_rank(trend, tol=1e-9) <= 2


def test_box_reduces_error_for_a_bounded_trend():
    rng = np.random.default_rng(0)
    truth = (rng.choice([-1.0, 1], (80, 1)) * rng.choice([-1.0, 1], 40))[:, STEPS % 40]
    values, options = sample_observations(truth, 1, 0.4, rng), {"period": (40,), "rank": 1}
    constrained = fit_low_rank_trend(values, box=1, **options)
    assert compute_trend_mse(constrained, truth) < 0.8 * compute_trend_mse(fit_unconstrained(values, **options), truth)


def test_inactive_box_equals_the_unconstrained_fit(values):
    np.testing.assert_allclose(
        evaluate_all_series(fit_low_rank_trend(values, box=100)), evaluate_all_series(fit_unconstrained(values))
    )


@pytest.mark.parametrize("order", [1, 2, 3])
def test_sobolev_constraint_holds_and_reduces_error_for_a_smooth_trend(order):
    rng = np.random.default_rng(0)
    truth = np.sin(2 * np.pi * (STEPS / 120 + rng.random((20, 1))))
    radius = compute_sobolev_seminorm(truth, order).max()
    values, options = sample_observations(truth, 1, 0.4, rng), {"fourier": 20, "rank": 2}
    constrained = fit_low_rank_trend(values, sobolev=(order, radius), **options)
    assert compute_sobolev_seminorm(evaluate_all_series(constrained), order).max() <= radius * (1 + 1e-9)
    assert compute_trend_mse(constrained, truth) < 0.6 * compute_trend_mse(fit_unconstrained(values, **options), truth)


def test_ellipsoid_projection_matches_scipy_minimize():
    ellipsoid, point = SobolevEllipsoid(7, 1, 3.0), np.random.default_rng(0).normal(size=7)
    constraint = {"type": "ineq", "fun": lambda x: 1 - ellipsoid.compute_gauge(x[None]) ** 2}
    expected = minimize(lambda x: ((x - point) ** 2).sum(), np.zeros(7), constraints=constraint, tol=1e-12).x
    np.testing.assert_allclose(ellipsoid.project_coefficients(point[None])[0], expected, atol=1e-5)

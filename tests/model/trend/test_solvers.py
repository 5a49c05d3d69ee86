"""The bases, the sufficient statistics and the solvers, each against dense linear algebra."""

import pickle

import numpy as np
import pytest
from low_rank_data import compute_trend_mse, evaluate_all_series, fit_low_rank_trend, sample_observations

from tscomplete_cli.model.linear_solvers import compute_randomized_svd
from tscomplete_cli.model.standardization import split_missing
from tscomplete_cli.model.trend.basis import DenseBasis, FourierBasis, SeasonalDummyBasis
from tscomplete_cli.model.trend.factorization import (
    MAX_ALS_ITERATIONS,
    FactorizationProblem,
    fit_factorization,
    run_soft_impute,
)
from tscomplete_cli.model.trend.rank_selection import compute_nested_losses
from tscomplete_cli.model.trend.sufficient_statistics import SufficientStatistics, estimate_drift

STEP_COUNT = 61
STEPS = np.arange(STEP_COUNT)
DAYLIGHT_SAVING_CLOCK = STEPS + (STEPS > 20) - (STEPS > 50)
MONOMIALS = STEPS ** np.arange(4.0)[:, None]
RANDOM_FUNCTIONS = np.random.default_rng(0).normal(size=(12, STEP_COUNT))


def build_fourier_matrix(local_steps, periods):
    angles = [2 * np.pi * local_steps / period for period in periods]
    return np.array([local_steps**0, *(trig(angle) for angle in angles for trig in (np.cos, np.sin))])


def build_fourier_case(basis, local_steps, periods):
    return basis, local_steps, lambda indices: build_fourier_matrix(indices, periods)


def build_dense_case(functions, **options):
    return DenseBasis("file", functions, **options), STEPS, lambda indices: functions[:, indices]


# Each case is a basis, the step indices of its span, and its documented Λ as a function of indices.
EXTENDABLE_CASES = {
    "period": (
        SeasonalDummyBasis.from_period(DAYLIGHT_SAVING_CLOCK, 7),
        DAYLIGHT_SAVING_CLOCK,
        lambda indices: np.eye(7)[:, indices % 7],
    ),
    "span": build_fourier_case(FourierBasis.from_span(STEP_COUNT, 3), STEPS, STEP_COUNT / np.arange(1, 4)),
    "integer_period": build_fourier_case(
        FourierBasis(DAYLIGHT_SAVING_CLOCK, 12, 5), DAYLIGHT_SAVING_CLOCK, 12 / np.arange(1, 6)
    ),
    "fractional_period": build_fourier_case(FourierBasis(STEPS, 17.3, 4), STEPS, 17.3 / np.arange(1, 5)),
    # Period 4 is shared, and the sine of period 2, the last row, is zero.
    "several_periods": (
        DenseBasis.from_periods(DAYLIGHT_SAVING_CLOCK, {4: 2, 12: 3}),
        DAYLIGHT_SAVING_CLOCK,
        lambda indices: build_fourier_matrix(indices, [12, 6, 4, 2])[:-1],
    ),
}
SPAN_ONLY_CASES = {
    "identity": (SeasonalDummyBasis.create_identity(STEP_COUNT), STEPS, lambda indices: np.eye(STEP_COUNT)[:, indices]),
    "pair_nodes": build_dense_case(MONOMIALS),
    "step_nodes": build_dense_case(RANDOM_FUNCTIONS),
    "not_orthogonalized": build_dense_case(RANDOM_FUNCTIONS[:5], orthogonalize=False),
}
CASES = EXTENDABLE_CASES | SPAN_ONLY_CASES
parametrize_basis = pytest.mark.parametrize("basis", [c[0] for c in CASES.values()], ids=CASES)


def to_matrix(basis):
    return basis.expand_coefficients(np.eye(basis.size))


def generate_panel(basis, series_count=15, rank=2, noise_std=0.1):
    rng = np.random.default_rng(1)
    loadings, factors = rng.normal(size=(series_count, rank)), rng.normal(size=(rank, basis.size))
    trend = loadings @ basis.expand_coefficients(factors)
    values, observed = split_missing(sample_observations(trend / trend.std(), noise_std, 0.7, rng))
    return values, observed, SufficientStatistics.from_values(basis, values, observed)


def fit_unweighted(statistics, rank):
    problem = FactorizationProblem(statistics, None, heteroscedastic=False)
    return fit_factorization(problem, rank, np.random.default_rng(0), MAX_ALS_ITERATIONS)


@pytest.mark.parametrize("case", CASES)
def test_basis_matches_its_documented_matrix(case):
    basis, local_steps, build_matrix = CASES[case]
    actual = basis.export_coefficients(np.eye(basis.size)) @ build_matrix(local_steps)
    np.testing.assert_allclose(actual, to_matrix(basis), atol=1e-9)
    assert basis.max_abs_entry == pytest.approx(np.abs(build_matrix(local_steps)).max())
    if basis.constant_coefficients is not None:
        np.testing.assert_allclose(basis.constant_coefficients @ to_matrix(basis), 1)


@pytest.mark.parametrize("window", [slice(None), slice(15, 45)])
@pytest.mark.parametrize("case", CASES)
def test_evaluate_at_matches_expansion_on_the_fitted_steps(case, window):
    basis, local_steps, _ = CASES[case]
    basis = pickle.loads(pickle.dumps(basis))
    actual = basis.evaluate_at(np.eye(basis.size), local_steps[window])
    np.testing.assert_allclose(actual, to_matrix(basis)[:, window], atol=1e-8)
    assert basis.evaluate_at(np.eye(basis.size), local_steps[:0]).shape == (basis.size, 0)


@pytest.mark.parametrize("case", CASES)
def test_sliced_basis_spans_the_same_functions(case):
    basis, window = CASES[case][0], slice(15, 45)
    sliced, expected = to_matrix(basis.slice_steps(window)).T, to_matrix(basis)[:, window].T
    np.testing.assert_allclose(sliced @ np.linalg.lstsq(sliced, expected)[0], expected, atol=1e-6)


@pytest.mark.parametrize("case", EXTENDABLE_CASES)
def test_evaluate_at_matches_the_documented_matrix_outside_the_span(case):
    basis, _, build_matrix = CASES[case]
    indices, identity = np.array([1000, -3, 61, 61, 5]), np.eye(basis.size)
    expected = basis.export_coefficients(identity) @ build_matrix(indices)
    np.testing.assert_allclose(basis.evaluate_at(identity, indices), expected, atol=1e-9)


@pytest.mark.parametrize("index", [-1, STEP_COUNT])
@pytest.mark.parametrize("case", SPAN_ONLY_CASES)
def test_evaluate_at_rejects_steps_where_the_basis_is_undefined(case, index):
    basis = CASES[case][0]
    with pytest.raises(ValueError, match=f"step_indices must be from 0 to 60 .* got {index}"):
        basis.evaluate_at(np.eye(basis.size), np.array([3, index]))


def test_dense_basis_drops_linearly_dependent_functions():
    assert DenseBasis("file", np.vstack([MONOMIALS, MONOMIALS[1] + MONOMIALS[2]])).size == 4


@parametrize_basis
def test_statistics_match_dense_gram_matrices(basis):
    values, observed, statistics = generate_panel(basis)
    matrix = to_matrix(basis)
    grams = np.einsum("at,jt,bt->jab", matrix, observed, matrix)
    coefficients = np.random.default_rng(2).normal(size=statistics.projections.shape)
    losses = (observed * (values - coefficients @ matrix) ** 2).sum(axis=1)
    np.testing.assert_allclose(statistics.projections, values @ matrix.T, atol=1e-9)
    np.testing.assert_allclose(statistics.project_grams(np.eye(basis.size)), grams, atol=1e-9)
    np.testing.assert_allclose(statistics.gram_diagonals, np.einsum("jaa->ja", grams), atol=1e-9)
    np.testing.assert_allclose(statistics.compute_losses(coefficients), losses)
    bounds = basis.compute_lipschitz_bounds(statistics.node_weights)
    assert (bounds >= np.linalg.eigvalsh(grams)[:, -1] - 1e-9).all()


@parametrize_basis
def test_full_rank_fit_matches_least_squares(basis):
    values, observed, statistics = generate_panel(basis)
    fitted = basis.expand_coefficients(statistics.fit_full_rank())
    for series, mask, actual in zip(values, observed > 0, fitted, strict=True):
        design = to_matrix(basis)[:, mask].T
        expected = design @ np.linalg.lstsq(design, series[mask])[0]
        np.testing.assert_allclose(actual[mask], expected, atol=0.01)


def test_randomized_svd_converges_to_dense_svd():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(60, 4)) @ rng.normal(size=(4, 30)) + 0.3 * rng.normal(size=(60, 30))
    subspace = rng.normal(size=(9, 30))
    for _ in range(6):
        left, singular_values, subspace = compute_randomized_svd(matrix, subspace)
    u, s, vt = np.linalg.svd(matrix)
    actual = left[:, :4] * singular_values[:4] @ subspace[:4]
    np.testing.assert_allclose(actual, u[:, :4] * s[:4] @ vt[:4], atol=1e-8)


def test_soft_impute_matches_iteration_with_dense_svd():
    basis = SeasonalDummyBasis.create_identity(STEP_COUNT)
    values, observed, statistics = generate_panel(basis, series_count=80)
    actual, _, iteration_count = run_soft_impute(statistics, 2, None, np.random.default_rng(0))
    expected = np.zeros_like(values)
    for _ in range(200):
        u, s, vt = np.linalg.svd(np.where(observed, values, expected), full_matrices=False)
        expected = u * np.maximum(s - s[2], 0) @ vt
    assert np.linalg.norm(actual - expected) < 0.1 * np.linalg.norm(expected)
    assert iteration_count < 15


@parametrize_basis
def test_factorization_matches_dense_alternating_least_squares(basis):
    values, observed, statistics = generate_panel(basis, noise_std=0.01)
    factorization = fit_unweighted(statistics, 2)
    matrix, masks = to_matrix(basis), observed > 0
    factors = np.linalg.svd(values @ np.linalg.pinv(matrix))[2][:2]
    for _ in range(25):
        design, rows = (factors @ matrix).T, zip(values, masks, strict=True)
        loadings = np.array([np.linalg.lstsq(design[mask], y[mask])[0] for y, mask in rows])
        design = np.kron(loadings, matrix.T)[masks.ravel()]
        factors = np.linalg.lstsq(design, values[masks])[0].reshape(2, -1)
    actual = basis.expand_coefficients(factorization.coefficients)
    np.testing.assert_allclose(actual, loadings @ factors @ matrix, atol=0.005)
    assert factorization.converged


def test_nested_losses_match_ridge_regression_at_every_rank():
    basis = SeasonalDummyBasis.from_period(STEPS, 7)
    values, observed, statistics = generate_panel(basis)
    holdout = SufficientStatistics.from_values(basis, 1 - observed, 1 - observed)
    factorization = fit_unweighted(statistics, 4)
    losses, holdout_losses = compute_nested_losses(statistics, factorization, holdout)
    mask, ridge = observed[0] > 0, factorization.noise_variances[0]
    for rank in range(1, 5):
        design = basis.expand_coefficients(factorization.factors[:rank]).T
        gram = design[mask].T @ design[mask] + ridge * np.eye(rank)
        loadings = np.linalg.solve(gram, design.T @ values[0])
        fitted = design @ loadings
        loss = ((values[0] - fitted)[mask] ** 2).sum() + ridge * loadings @ loadings
        assert losses[0, rank - 1] == pytest.approx(loss)
        assert holdout_losses[0, rank - 1] == pytest.approx(((1 - fitted)[~mask] ** 2).sum())


@pytest.mark.parametrize("period", [12, 13])
def test_drift_recovers_a_linear_trend_under_any_seasonal_component(period):
    linear = 0.3 * STEPS[None]
    seasonal = np.random.default_rng(0).normal(size=period)[STEPS % period]
    actual = estimate_drift(linear + seasonal, np.ones_like(linear), period)
    np.testing.assert_allclose(actual, linear - linear.mean(), atol=1e-9)


def test_drift_removal_reduces_seasonal_error_when_values_are_missing():
    rng, steps = np.random.default_rng(0), np.arange(480)
    seasonal = rng.normal(size=(6, 1)) * np.sin(2 * np.pi * steps / 24)
    values = sample_observations(seasonal + 0.05 * steps * rng.normal(size=(6, 1)), 0.05, 0.7, rng)
    seasonal += np.nanmean(values - seasonal, axis=1, keepdims=True)
    baseline, detrended = (
        fit_low_rank_trend(values, period=(24,)),
        fit_low_rank_trend(values, period=(24,), remove_drift=True),
    )
    assert compute_trend_mse(detrended, seasonal) < compute_trend_mse(baseline, seasonal) / 20
    assert evaluate_all_series(detrended).shape == values.shape

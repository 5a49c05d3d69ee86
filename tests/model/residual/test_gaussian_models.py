"""The fast Gaussian solvers, compared with dense linear algebra."""

import numpy as np
import pytest
from autoregressive_data import simulate_ar1

from tscomplete_cli.model.linear_solvers import TridiagonalSolver
from tscomplete_cli.model.residual.gaussian.conditioning import MissingIndices, solve_conditional
from tscomplete_cli.model.residual.gaussian.kronecker_model import KroneckerPrecision, impute_kronecker
from tscomplete_cli.model.residual.gaussian.spectral_density import estimate_spectra
from tscomplete_cli.model.residual.gaussian.spectral_precision import (
    CrossSpectralPrecision,
    UnivariateSpectralPrecision,
)


def build_dense_matrix(precision, shape):
    unit_vectors = np.eye(np.prod(shape), dtype=np.float32).reshape(-1, *shape)
    return np.array([precision.apply_precision(vector).ravel() for vector in unit_vectors], float)


def compute_dense_conditional(matrix, values, missing_mask):
    """Return the conditional mean and covariance of the missing cells, from S = `matrix`⁻¹."""
    S, m = np.linalg.inv(matrix), missing_mask.ravel()
    gain = S[np.ix_(m, ~m)] @ np.linalg.inv(S[np.ix_(~m, ~m)])
    return gain @ values[~missing_mask], S[np.ix_(m, m)] - gain @ S[np.ix_(~m, m)]


def make_panel(seed):
    """Return 3 correlated series of 48 steps, and a mask with points, edges and a blackout."""
    rng = np.random.default_rng(seed)
    values = (simulate_ar1(rng, 1, 48, 0.8) + 0.5 * simulate_ar1(rng, 3, 48, 0.5)).astype(np.float32)
    missing_mask = rng.random(values.shape) < 0.2
    missing_mask[:, 20:25] = missing_mask[0, :4] = missing_mask[1, -3:] = True
    return values, missing_mask


@pytest.mark.parametrize("size", [1, 2, 3, 8, 37])
def test_cyclic_reduction_matches_a_dense_solve(size):
    rng = np.random.default_rng(size)
    off_diagonal = rng.uniform(-1, 1, size - 1) * (rng.random(size - 1) < 0.8)
    diagonal, vector = rng.uniform(2, 3, size), rng.normal(size=size).astype(np.float32)
    matrix = np.diag(diagonal) + np.diag(off_diagonal, 1) + np.diag(off_diagonal, -1)
    solution = TridiagonalSolver(diagonal, off_diagonal).solve(vector)
    np.testing.assert_allclose(solution, np.linalg.solve(matrix, vector), atol=1e-5)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["cross-spectral", "univariate", "kronecker"])
def test_solution_matches_the_dense_conditional_mean(kind, seed):
    values, missing_mask = make_panel(seed)
    missing = MissingIndices.from_mask(missing_mask)
    precision = CrossSpectralPrecision(values, missing)
    if kind == "univariate":
        precision = UnivariateSpectralPrecision(precision.spectra, missing)
    if kind == "kronecker":
        values, missing_mask = values.reshape(1, 3, 4, 12), missing_mask.reshape(1, 3, 4, 12)
        precision = KroneckerPrecision(values, missing.indices)
    matrix = build_dense_matrix(precision, values.shape)
    np.testing.assert_allclose(matrix, matrix.T, atol=1e-4 * matrix.max())
    assert np.linalg.eigvalsh(matrix).min() > 0

    solution = solve_conditional(precision, np.where(missing_mask, 0, values), missing.indices, 200)
    expected, _ = compute_dense_conditional(matrix, values, missing_mask)
    np.testing.assert_allclose(solution[missing_mask], expected, atol=5e-3)
    np.testing.assert_array_equal(solution[~missing_mask], values[~missing_mask])


def test_samples_have_the_dense_conditional_covariance():
    values, missing_mask = make_panel(0)
    missing, rng = MissingIndices.from_mask(missing_mask), np.random.default_rng(1)
    precision = CrossSpectralPrecision(values, missing)
    perturbations = (precision.sample_perturbation(rng) for _ in range(600))
    samples = [solve_conditional(precision, 0 * values, missing.indices, 15, p) for p in perturbations]
    matrix = build_dense_matrix(precision, values.shape)
    _, expected = compute_dense_conditional(matrix, values, missing_mask)
    actual, std = np.cov(np.array(samples)[:, missing_mask].T), np.sqrt(np.diag(expected))
    assert np.abs((actual - expected) / np.outer(std, std)).max() < 0.25


def test_a_blackout_of_highly_correlated_series_converges_in_few_iterations():
    rng = np.random.default_rng(0)
    values = (simulate_ar1(rng, 1, 2000, 0.99) + 0.05 * simulate_ar1(rng, 12, 2000, 0.9)).astype(np.float32)
    missing_mask = rng.random(values.shape) < 0.05
    missing_mask[:, 500:520] = missing_mask[:, 900:905] = True
    missing, initial = MissingIndices.from_mask(missing_mask), np.where(missing_mask, 0, values)
    precision = CrossSpectralPrecision(values, missing)
    actual, expected = (solve_conditional(precision, initial, missing.indices, n) for n in (12, 300))
    assert np.abs(actual - expected).max() < 0.05


def test_estimated_spectrum_matches_that_of_an_ar1_process():
    values = simulate_ar1(np.random.default_rng(0), 20, 2048, 0.8)
    periodograms = np.abs(np.fft.rfft(values, norm="ortho")).astype(np.float32) ** 2
    expected = (1 - 0.8**2) / np.abs(1 - 0.8 * np.exp(2j * np.pi * np.fft.rfftfreq(2048))) ** 2
    assert np.abs(np.log(estimate_spectra(periodograms) / expected)).mean() < 0.15


@pytest.mark.parametrize("cycle_length", [4, 12, 17.3, 24, 200])
@pytest.mark.parametrize("phase", [0, 7])
def test_reshaping_into_blocks_preserves_every_step(cycle_length, phase):
    values = np.random.default_rng(0).normal(size=(2, 2003)).astype(np.float32)
    missing_mask = np.zeros(values.shape, dtype=bool)
    result = impute_kronecker(values, missing_mask, cycle_length, phase, rounds=1)
    np.testing.assert_array_equal(result, values)

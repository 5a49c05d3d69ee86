"""Coverage and width of the intervals, and the variance of posterior samples."""

import numpy as np
import pytest
from autoregressive_data import simulate_ar1, simulate_sensors

from tscomplete_cli.missing_data.gaps import sample_gap_mask
from tscomplete_cli.model.imputation import ImputationConfig, impute_panel
from tscomplete_cli.panel import Grid


@pytest.fixture
def rng():
    return np.random.default_rng(11)


def fill_masked_cells(truth, missing_mask, level=0.9, **options):
    observations = np.where(missing_mask, np.nan, truth)
    return impute_panel(
        observations, Grid.from_step_count(truth.shape[1]), ImputationConfig(confidence_level=level, **options)
    )


def is_covered(result, truth):
    return (result.lower <= truth) & (truth <= result.upper)


@pytest.mark.parametrize("pattern", ["points", "outages", "blackouts"])
@pytest.mark.parametrize("level", [0.5, 0.9, 0.99])
def test_coverage_matches_the_confidence_level(rng, pattern, level):
    truth = simulate_sensors(rng, 8, 2400)
    missing_mask = sample_gap_mask(truth.shape, pattern, 0.2, rng)
    coverage = is_covered(fill_masked_cells(truth, missing_mask, level), truth)[missing_mask].mean()
    assert coverage == pytest.approx(level, abs=0.16 * np.sqrt(level * (1 - level)))


def test_intervals_widen_with_gap_depth_and_in_blackouts(rng):
    missing_mask = sample_gap_mask((6, 1200), "outages", 0.1, rng)
    missing_mask[:, 280:360] = missing_mask[:, 680:760] = False
    missing_mask[0, 300:340] = missing_mask[:, 700:740] = True
    results = (fill_masked_cells(simulate_sensors(rng), missing_mask) for _ in range(5))
    widths = sum((result.upper - result.lower)[0] for result in results)
    assert widths[300] < 0.8 * widths[320]
    assert widths[320] < 0.7 * widths[720]


def test_coverage_holds_under_heteroscedastic_noise(rng):
    is_volatile = np.arange(4000) // 250 % 2 == 1
    truth = simulate_ar1(rng, 4, 4000, 0.5) * np.where(is_volatile, 4, 1)
    missing_mask = rng.random(truth.shape) < 0.2
    covered_mask = is_covered(fill_masked_cells(truth, missing_mask), truth)
    for regime_mask in (is_volatile, ~is_volatile):
        assert covered_mask[missing_mask & regime_mask].mean() == pytest.approx(0.9, abs=0.05)


def test_estimated_rmse_matches_the_actual_rmse_of_each_series(rng):
    truth = np.vstack([simulate_sensors(rng, 3, 2400), simulate_ar1(rng, 1, 2400, 0)]) * [[1], [100], [0.01], [5]]
    missing_mask = rng.random(truth.shape) < 0.2
    result = fill_masked_cells(truth, missing_mask)
    actual_rmse = np.sqrt(((result.values - truth) ** 2).sum(axis=1) / missing_mask.sum(axis=1))
    np.testing.assert_allclose(result.relative_rmse, actual_rmse / truth.std(axis=1), rtol=0.2)


def test_sample_variance_matches_the_error_of_gap_totals(rng):
    truth = simulate_sensors(rng, 6, 2400)
    missing_mask = (np.arange(2400) // 20 - 2 * np.arange(6)[:, None]) % 12 == 0
    results = (fill_masked_cells(truth, missing_mask, None, sample=True, seed=s) for s in range(8))
    samples = np.array([result.values for result in results])
    total_errors = (samples - truth)[:, missing_mask].reshape(8, -1, 20).sum(axis=2)
    variance = total_errors.var(axis=0, ddof=1).mean() * (1 + 1 / 8)  # Rubin's rule for 8 samples.
    assert np.mean(total_errors.mean(axis=0) ** 2) == pytest.approx(variance, rel=0.5)
    assert (samples[:, ~missing_mask] == truth[~missing_mask]).all()


def test_requesting_intervals_changes_no_fill(rng):
    truth = simulate_sensors(rng)
    missing_mask = sample_gap_mask(truth.shape, "outages", 0.2, rng)
    expected = fill_masked_cells(truth, missing_mask, None).values
    np.testing.assert_array_equal(fill_masked_cells(truth, missing_mask).values, expected)

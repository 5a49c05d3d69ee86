"""Period detection and basis selection."""

import numpy as np
import pytest
from low_rank_data import (
    compute_trend_mse,
    evaluate_all_series,
    fit_low_rank_trend,
    sample_observations,
    simulate_panel,
)

from tscomplete_cli.missing_data.gaps import sample_gap_mask
from tscomplete_cli.model.trend.basis_selection import detect_panel_periods
from tscomplete_cli.panel import Grid


def insert_gaps(values, rng, pattern="outages"):
    return np.where(sample_gap_mask(values.shape, pattern, 0.2, rng), np.nan, values)


def generate_sines(period, shape, rng):
    return np.sin(2 * np.pi * (np.arange(shape[1]) / period + rng.random((shape[0], 1))))


def detect_periods(values, *cycles):
    return detect_panel_periods(values, Grid(np.arange(values.shape[1]), cycles))


@pytest.mark.parametrize("step_count", [100, 300, 2000])
def test_fractional_period_is_detected_and_fitted(step_count):
    truth = generate_sines(17.3, (1, step_count), np.random.default_rng(step_count))
    values = truth.copy()
    values[0, 40:52] = np.nan
    trend = fit_low_rank_trend(values, remove_drift=True)
    assert trend.periods == pytest.approx([17.3], abs=0.002)
    assert np.abs(evaluate_all_series(trend) - truth).max() < 0.01


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("period", [7, 24, 52.18])
def test_noisy_sine_on_a_random_walk_is_detected(period, seed):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(2, 3, 1000))
    values = generate_sines(period, (3, 1000), rng) + 0.3 * noise[0] + 0.1 * noise[1].cumsum(axis=1)
    assert detect_periods(insert_gaps(values, rng)) == pytest.approx([period], rel=0.005)


@pytest.mark.parametrize("shape", [(1, 500), (4, 240), (40, 400)])
@pytest.mark.parametrize("pattern", ["points", "outages", "blackouts"])
def test_random_walks_have_a_low_false_detection_rate(shape, pattern):
    rng, false_positive_count = np.random.default_rng(0), 0
    for _ in range(10):
        increments = rng.normal(size=shape) + 3 * rng.integers(2) * rng.normal(size=shape[1])
        false_positive_count += bool(detect_periods(insert_gaps(increments.cumsum(axis=1), rng, pattern), 24, 168))
    assert false_positive_count <= 1


def test_aperiodic_panel_has_a_constant_trend_with_drift_removal():
    values = np.random.default_rng(0).normal(size=(5, 500)).cumsum(axis=1)
    trend = fit_low_rank_trend(values, remove_drift=True)
    assert (trend.basis.name, trend.periods, trend.rank) == ("constant", (), 1)
    np.testing.assert_allclose(trend.intercepts, values.mean(axis=1), rtol=0.02, atol=0.1)


def test_periodic_gaps_are_not_detected_as_a_period():
    values = np.random.default_rng(0).normal(size=(5, 1000)).cumsum(axis=1)
    values[:, np.arange(1000) % 24 < 8] = np.nan
    assert detect_periods(values) == []


@pytest.mark.parametrize("calendar", [(), (24, 168)])
@pytest.mark.parametrize(("weekend_scale", "period"), [(1, 24), (0.4, 168)])
def test_weekly_period_is_detected_only_if_the_days_differ(weekend_scale, period, calendar):
    rng, steps = np.random.default_rng(0), np.arange(6 * 168)
    seasonal = np.maximum(generate_sines(24, (1, len(steps)), rng), 0) * np.where(steps % 168 < 120, 1, weekend_scale)
    expected = sorted({period, *calendar[:1]})
    assert detect_periods(sample_observations(np.tile(seasonal, (4, 1)), 0.1, 0.8, rng), *calendar) == expected


def test_drift_removal_prefers_a_weekly_period_to_a_stronger_annual_one():
    rng, steps = np.random.default_rng(0), np.arange(27_000)
    weekly = np.maximum(generate_sines(24, (2, len(steps)), rng), 0) * np.where(steps % 168 < 120, 1, 0.3)
    values = sample_observations(weekly + 3 * generate_sines(8765.82, weekly.shape, rng), 0.1, 0.8, rng)
    grid = Grid(steps, (24, 168, 8765.82))
    assert fit_low_rank_trend(values, grid=grid, remove_drift=True).periods == (168,)
    assert fit_low_rank_trend(values, grid=grid).periods != (168,)


def test_long_span_is_searched_in_its_densest_window():
    rng = np.random.default_rng(0)
    truth = generate_sines(17.3, (8, 100_000), rng)
    values = sample_observations(truth, 0.1, 0.8, rng)
    values[:, :60_000] = np.nan
    trend = fit_low_rank_trend(values, remove_drift=True)
    assert trend.periods == pytest.approx([17.3], abs=1e-4)
    assert compute_trend_mse(trend, truth) < 1e-3


def test_long_fractional_period_is_fitted_by_nearest_phase():
    rng = np.random.default_rng(0)
    truth = generate_sines(1200.4, (3, 5000), rng)
    assert (
        compute_trend_mse(
            fit_low_rank_trend(sample_observations(truth, 0.01, 0.8, rng), period=(1200.4,), fourier=2), truth
        )
        < 1e-5
    )


def test_two_incommensurate_periods_share_one_basis():
    rng = np.random.default_rng(0)
    truth = generate_sines(7, (3, 1500), rng) + generate_sines(30.4, (3, 1500), rng)
    trend = fit_low_rank_trend(sample_observations(truth, 0.2, 0.7, rng), remove_drift=True)
    assert trend.periods == pytest.approx([7, 30.4], abs=0.02)
    assert compute_trend_mse(trend, truth) < 0.005


def test_period_is_detected_with_97_percent_missing():
    assert detect_periods(simulate_panel(series=50, steps=2000, period=(24,), observed=0.03).observations) == [24]


def test_smooth_trend_selects_span_harmonics_without_drift_removal():
    simulated = simulate_panel(series=40, steps=400, fourier=5, rank=3)
    trend = fit_low_rank_trend(simulated.observations)
    assert (trend.basis.harmonic_count, trend.periods, trend.rank) == (5, (), 3)


def test_detection_in_a_wide_panel_is_independent_of_series_order():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(300, 2000)).cumsum(axis=1)
    values[:100] = sample_observations(generate_sines(31.7, (100, 2000), rng), 0.5, 0.9, rng)
    assert detect_periods(values) == pytest.approx(detect_periods(rng.permutation(values)), rel=1e-9)
    assert detect_periods(values) == pytest.approx([31.7], abs=0.02)

"""The accuracy of `impute_panel` on panels with known values, and its invariances."""

import numpy as np
import pytest
from autoregressive_data import simulate_ar1, simulate_sensors

from tscomplete_cli.missing_data.gaps import interpolate_linear, sample_gap_mask
from tscomplete_cli.model.imputation import ImputationConfig, impute_panel
from tscomplete_cli.model.partitioning import split_time_windows
from tscomplete_cli.model.residual import hyperparameters, panel_prediction
from tscomplete_cli.model.trend.options import TrendOptions
from tscomplete_cli.panel import Grid

STEPS = np.arange(300.0)
DAILY_CYCLE = np.sin(2 * np.pi * STEPS / 24)


@pytest.fixture
def rng():
    return np.random.default_rng(5)


def impute_masked(truth, missing_mask, **options):
    observations = np.where(missing_mask, np.nan, truth)
    return impute_panel(observations, Grid.from_step_count(observations.shape[1]), ImputationConfig(**options))


def build_gap_mask(truth, *indices):
    missing_mask = np.zeros(truth.shape, dtype=bool)
    for index in indices:
        missing_mask[index] = True
    return missing_mask


def compute_errors(values, truth, missing_mask):
    """Return the errors at `missing_mask`, in standard deviations of each series."""
    magnitude = np.abs(truth).max()
    return ((values - truth) / magnitude / (truth / magnitude).std(axis=1, keepdims=True))[missing_mask]


def compute_rmse(truth, missing_mask, **options):
    values = impute_masked(truth, missing_mask, **options).values
    return np.sqrt(np.mean(compute_errors(values, truth, missing_mask) ** 2))


def compute_linear_rmse(truth, missing_mask):
    values = interpolate_linear(np.where(missing_mask, np.nan, truth))
    return np.sqrt(np.mean(compute_errors(values, truth, missing_mask) ** 2))


DETERMINISTIC_CASES = {
    "five rows": (np.arange(1.0, 6), np.s_[2]),
    "ramp": (STEPS, np.s_[100:130]),
    "falling ramp": (40 - STEPS[:100], np.s_[40:70]),
    "end of a ramp": (STEPS, np.s_[270:]),
    "start of a ramp": (-STEPS, np.s_[:30]),
    "parabola": ((STEPS - 130) ** 2, np.s_[115:145]),
    "period of 17.3": (np.sin(2 * np.pi * STEPS / 17.3), np.s_[150:162]),
    "period of 17.3, short": (5 + np.sin(2 * np.pi * STEPS[:100] / 17.3), np.s_[50:62]),
    "offset of 1e12": (1e12 + DAILY_CYCLE, np.s_[100:112]),
    "magnitude 1e300": (1e300 * DAILY_CYCLE, np.s_[100:112]),
    "magnitude 1e-300": (1e-300 * DAILY_CYCLE, np.s_[100:112]),
    "exponential growth": (np.exp(STEPS / 40), np.s_[280:295]),
    "end of exponential growth": (np.exp(STEPS / 40), np.s_[290:]),
    "beside a level shift": (5 * (STEPS >= 150) + 0.3 * DAILY_CYCLE, np.r_[135:148, 153:165]),
}


@pytest.mark.parametrize("case", DETERMINISTIC_CASES)
def test_deterministic_series_are_recovered(case):
    truth, gap = DETERMINISTIC_CASES[case][0][None], DETERMINISTIC_CASES[case][1]
    missing_mask = build_gap_mask(truth, np.s_[0, gap])
    assert np.abs(compute_errors(impute_masked(truth, missing_mask).values, truth, missing_mask)).max() < 0.04


def test_a_constant_series_is_filled_with_its_value():
    truth = np.array([np.full(300, 7.3), DAILY_CYCLE])
    result = impute_masked(truth, build_gap_mask(truth, np.s_[:, 50:90]), confidence_level=0.9)
    assert (result.values[0] == 7.3).all()
    assert result.relative_rmse[0] == 0


@pytest.mark.parametrize("other_count", [0, 30])
def test_a_linear_dependency_recovers_a_part_from_the_total(rng, other_count):
    parts = (10 + simulate_ar1(rng, 2, 300, 0.8)).round(2)
    truth = np.vstack([parts, parts.sum(axis=0), simulate_ar1(rng, other_count, 300, 0.8)])
    gap = build_gap_mask(truth, np.s_[0, 100:140])
    missing_mask = gap | (rng.random(truth.shape) < 0.25) & (np.arange(len(truth)) > 2)[:, None]
    for sample in (False, True):
        assert np.abs(compute_errors(impute_masked(truth, missing_mask, sample=sample).values, truth, gap)).max() < 0.01


def test_a_series_is_recovered_from_its_copy_in_other_units(rng):
    celsius = 15 + 4 * simulate_ar1(rng, 2, 300, 0.8)
    truth = np.vstack([celsius, 1.8 * celsius[0] + 32])
    assert compute_rmse(truth, build_gap_mask(truth, np.s_[0, 100:140], np.s_[2, 200:230])) < 0.01


@pytest.mark.parametrize(("series_count", "step_count"), [(8, 500), (60, 400)])
def test_correlated_series_are_recovered_to_their_noise_level(rng, series_count, step_count):
    noise = 0.02 * simulate_ar1(rng, series_count, step_count, 0.7)
    truth = rng.normal(1, 0.5, (series_count, 1)) * simulate_ar1(rng, 1, step_count, 0.97) + noise
    missing_mask = sample_gap_mask(truth.shape, "outages", 0.2, rng)
    assert np.sqrt(np.mean((impute_masked(truth, missing_mask).values - truth)[missing_mask] ** 2)) < 1.3 * 0.02


@pytest.mark.parametrize("pattern", ["points", "blackouts"])
def test_duplicated_series_do_not_increase_the_error(rng, pattern):
    truth = simulate_ar1(rng, 1, 1000, 0.95).repeat(72, axis=0)
    missing_mask = sample_gap_mask(truth.shape, pattern, 0.1, rng)
    assert compute_rmse(truth, missing_mask) < 1.1 * compute_rmse(truth[:1], missing_mask[:1])


def test_a_dependency_that_holds_only_at_the_complete_steps_is_rejected(rng):
    truth = simulate_ar1(rng, 3, 600, 0.9)
    truth[1, :60] = truth[0, :60]
    missing_mask = build_gap_mask(truth, np.s_[2, 60:]) | (rng.random(truth.shape) < 0.1)
    pair_mask = missing_mask & [[True], [True], [False]]
    assert np.sqrt(np.mean(compute_errors(impute_masked(truth, missing_mask).values, truth, pair_mask) ** 2)) < 0.5


def test_an_outlier_does_not_affect_the_fills_of_other_series(rng):
    truth = DAILY_CYCLE + 0.01 * rng.normal(size=(3, 300))
    truth[1, 105] = 1e4
    assert compute_rmse(truth, build_gap_mask(truth, np.s_[0, 100:110])) < 0.03


@pytest.mark.parametrize("gap", [np.s_[151:165], np.s_[136:150]])
@pytest.mark.parametrize("sign", [1, -1])
def test_an_isolated_spike_does_not_bias_the_adjacent_gap(rng, gap, sign):
    rainfall = rng.uniform(0.5, 3, 300) * (rng.random(300) < 0.05)
    rainfall[130:170], rainfall[150] = 0, 8
    truth = np.array([sign * rainfall, DAILY_CYCLE, DAILY_CYCLE + simulate_ar1(rng, 1, 300, 0.9)[0]])
    fills = np.abs(impute_masked(truth, build_gap_mask(truth, np.s_[0, gap])).values[0, gap])
    assert fills.max() < 3
    assert fills.sum() < 8


def test_a_noisy_level_shift_does_not_bias_adjacent_gaps(rng):
    truth = 5 * (STEPS[None] >= 150) + 0.05 * rng.normal(size=300)
    assert compute_rmse(truth, build_gap_mask(truth, np.s_[0, np.r_[50:70, 135:148, 153:165]])) < 0.03


@pytest.mark.parametrize("gap", [np.s_[:1600], np.s_[400:], np.s_[300:1700]])
def test_a_long_gap_is_filled_from_correlated_series(rng, gap):
    truth = simulate_ar1(rng, 1, 2000, 0.9) + 0.3 * simulate_ar1(rng, 5, 2000, 0.5)
    assert compute_rmse(truth, build_gap_mask(truth, np.s_[0, gap])) < 0.5  # The optimal RMSE is 0.32.


@pytest.mark.parametrize("gap", [np.s_[:200], np.s_[800:]])
def test_edge_gaps_of_a_random_walk_do_not_diverge(rng, gap):
    truth = rng.normal(size=(12, 1000)).cumsum(axis=1)
    missing_mask = build_gap_mask(truth, np.s_[:, gap])
    assert compute_rmse(truth, missing_mask) < 1.15 * compute_linear_rmse(truth, missing_mask)


def test_a_noisy_linear_trend_is_extrapolated(rng):
    truth = STEPS[None] + 3 * rng.normal(size=300)
    missing_mask = build_gap_mask(truth, np.s_[0, 240:])
    assert compute_rmse(truth, missing_mask) < 0.7 * compute_linear_rmse(truth, missing_mask)


@pytest.mark.parametrize(("step_count", "max_error_ratio"), [(40, 1.2), (1000, 1.07)])
def test_a_random_walk_has_nearly_the_error_of_linear_interpolation(rng, step_count, max_error_ratio):
    """Linear interpolation is optimal here, but a short series gives too little evidence to select it."""
    walks = [rng.normal(size=(1, step_count)).cumsum(axis=1) for _ in range(8)]
    cases = [(walk, sample_gap_mask(walk.shape, "outages", 0.2, rng)) for walk in walks]
    linear_error = sum(compute_linear_rmse(*case) for case in cases)
    assert sum(compute_rmse(*case) for case in cases) < max_error_ratio * linear_error


def test_a_stuck_run_does_not_degrade_other_fills(rng):
    truth = simulate_sensors(rng)
    missing_mask = build_gap_mask(truth, np.s_[0, 100:160], np.s_[0, 1000:1060])
    stuck = truth.copy()
    stuck[0, 400:800] = 3.0
    errors = compute_errors(impute_masked(stuck, missing_mask).values, truth, missing_mask)
    assert np.sqrt(np.mean(errors**2)) < 1.25 * compute_rmse(truth, missing_mask)


def test_a_sparse_low_rank_panel_has_less_error_than_linear_interpolation(rng):
    truth = rng.normal(size=(40, 3)) @ simulate_ar1(rng, 3, 2000, 0.98) + 0.1 * rng.normal(size=(40, 2000))
    missing_mask = rng.random(truth.shape) < 0.97
    assert compute_rmse(truth, missing_mask) < 0.75 * compute_linear_rmse(truth, missing_mask)


def test_accuracy_is_invariant_to_series_order_units_and_time_reversal(rng):
    truth = simulate_sensors(rng, 8, 2400)
    missing_mask = sample_gap_mask(truth.shape, "outages", 0.1, rng) | (rng.random(truth.shape) < 0.1)
    baseline_rmse, order = compute_rmse(truth, missing_mask), rng.permutation(8)
    assert baseline_rmse < 0.5 * compute_linear_rmse(truth, missing_mask)
    scales = 10.0 ** rng.integers(-6, 7, (8, 1))
    for variant in (
        (truth[order], missing_mask[order]),
        (truth * scales, missing_mask),
        (truth + 273.15, missing_mask),
        (truth[:, ::-1], missing_mask[:, ::-1]),
    ):
        assert compute_rmse(*variant) == pytest.approx(baseline_rmse, rel=0.04)


def test_partitioning_is_deterministic_and_preserves_accuracy(rng, monkeypatch):
    truth = np.vstack([simulate_sensors(rng, 16) for _ in range(3)])[rng.permutation(48)]
    missing_mask = sample_gap_mask(truth.shape, "outages", 0.2, rng)
    unsplit = compute_rmse(truth, missing_mask)
    for module in (hyperparameters, panel_prediction):
        monkeypatch.setattr(module, "MAX_ACCURATE_CELLS", 16 * 1200)
    assert compute_rmse(truth, missing_mask) < 1.1 * unsplit
    np.testing.assert_array_equal(impute_masked(truth, missing_mask).values, impute_masked(truth, missing_mask).values)


@pytest.mark.parametrize("periods", [(), (24,), (24, 60), (23.9,)])
def test_time_windows_preserve_accuracy_and_coverage(rng, monkeypatch, periods):
    truth = simulate_sensors(rng, 4, 6000)
    truth[3, :2500] = 0
    missing_mask = sample_gap_mask(truth.shape, "outages", 0.15, rng) | build_gap_mask(truth, np.s_[0, 1700:2200])
    missing_mask[:, 4700:] = False
    options = {"trend": TrendOptions(period=periods), "confidence_level": 0.9}
    unsplit = impute_masked(truth, missing_mask, **options)
    monkeypatch.setattr(hyperparameters, "_MIN_WINDOW_LENGTH", 1000)
    windowed = impute_masked(truth, missing_mask, **options)
    assert not np.array_equal(windowed.values, unsplit.values)
    losses = [np.mean(compute_errors(result.values, truth, missing_mask) ** 2) for result in (windowed, unsplit)]
    assert losses[0] < 1.15 * losses[1]
    assert ((windowed.lower <= truth) & (truth <= windowed.upper))[missing_mask].mean() > 0.83
    np.testing.assert_allclose(windowed.relative_rmse[1:3], unsplit.relative_rmse[1:3], rtol=0.35)


def test_time_windows_cover_the_span_and_include_the_boundaries_of_every_gap(rng):
    observations = np.where(sample_gap_mask((3, 9000), "outages", 0.3, rng), np.nan, 1.0)
    windows = split_time_windows(observations, 800)
    assert len(windows) > 4
    steps = np.arange(9000)
    np.testing.assert_array_equal(
        np.hstack([steps[input_steps][output_steps] for input_steps, output_steps in windows]), steps
    )
    interpolated = interpolate_linear(observations * steps**2)
    for input_steps, output_steps in windows:
        np.testing.assert_allclose(
            interpolate_linear((observations * steps**2)[:, input_steps])[:, output_steps],
            interpolated[:, input_steps][:, output_steps],
        )


def test_progress_is_reported_after_each_run_and_ends_at_one(rng):
    fractions = []
    observations = np.where(rng.random(300) < 0.2, np.nan, simulate_sensors(rng, 3, 300))
    impute_panel(observations, Grid.from_step_count(300), ImputationConfig(), fractions.append)
    assert len(fractions) == 3
    assert fractions[-1] == pytest.approx(1)


def test_the_residual_model_improves_on_a_constrained_trend(rng):
    truth = 5 + simulate_sensors(rng)
    missing_mask = rng.random(truth.shape) < 0.2
    trend = TrendOptions(period=(24,), rank=2, nonnegative=True)
    trend_only_rmse = compute_rmse(truth, missing_mask, trend=trend, trend_only=True)
    assert compute_rmse(truth, missing_mask, trend=trend) < 0.4 * trend_only_rmse


@pytest.mark.parametrize("offset", [0, 20])
@pytest.mark.parametrize("missing_fraction", [0, 0.2])
def test_denoising_reduces_the_error_and_preserves_the_mean(rng, missing_fraction, offset):
    signal = offset + simulate_ar1(rng, 1, 1500, 0.98) + 0.3 * simulate_ar1(rng, 4, 1500, 0.98)
    noisy = signal + 0.5 * rng.normal(size=signal.shape)
    denoised = impute_masked(noisy, rng.random(signal.shape) < missing_fraction, denoise=True).values
    assert np.sqrt(np.mean((denoised - signal) ** 2)) < 0.25
    assert denoised.mean() == pytest.approx(noisy.mean(), abs=0.02)


@pytest.mark.parametrize("seed", range(40))
def test_any_small_panel_has_finite_fills_inside_their_intervals(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 2, 5, 80]), rng.choice([4, 5, 9, 30, 120])
    truth = [
        rng.normal(size=shape),
        rng.poisson(0.3, shape).astype(float),
        np.exp(3 * rng.normal(size=shape)),
        rng.normal(size=shape[1]).cumsum() * rng.normal(size=(shape[0], 1)),
        rng.standard_cauchy(shape) * 10.0 ** rng.integers(-12, 12, (shape[0], 1)),
    ][seed % 5]
    missing_mask = rng.random(shape) < rng.choice([0.05, 0.3, 0.8])
    result, sampled = (
        impute_masked(truth, missing_mask, confidence_level=0.9, sample=sample) for sample in (False, True)
    )
    has_enough = (~missing_mask).sum(axis=1, keepdims=True) >= 3
    fill_mask = missing_mask & has_enough & ~np.isnan(result.values)
    unfilled = np.flatnonzero((missing_mask & has_enough & ~fill_mask).any(axis=1))
    assert set(unfilled) <= set(result.constraints.by_series)
    np.testing.assert_array_equal(result.values[~missing_mask], truth[~missing_mask])
    assert np.isnan(result.values[missing_mask & ~has_enough]).all()
    assert np.isfinite([result.lower[fill_mask], result.upper[fill_mask], sampled.values[fill_mask]]).all()
    assert ((result.lower <= result.values) & (result.values <= result.upper))[fill_mask].all()

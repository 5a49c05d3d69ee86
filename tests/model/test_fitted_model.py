"""The separation of `fit_model` from `predict_missing`."""

import pickle
from dataclasses import FrozenInstanceError, replace

import numpy as np
import pytest
from autoregressive_data import simulate_sensors

from tscomplete_cli.errors import InputError, UsageError
from tscomplete_cli.missing_data.gaps import interpolate_linear, sample_gap_mask
from tscomplete_cli.model.fitted_model import fit_model, predict_missing
from tscomplete_cli.model.imputation import ImputationConfig, impute_panel
from tscomplete_cli.model.prediction import PredictionOptions
from tscomplete_cli.model.residual import hyperparameters, panel_prediction
from tscomplete_cli.model.trend.options import TrendOptions
from tscomplete_cli.panel import Grid, Panel

ORIGIN = 480_005
TRAINING_STEPS, LATER_STEPS, EARLIER_STEPS = slice(400, 1600), slice(1607, 2400), slice(3, 400)
INTERVALS = PredictionOptions(confidence_level=0.9)
STEPS = np.arange(2400)
DAILY_CYCLE = np.sin(2 * np.pi * STEPS / 24)


def build_panel(values, steps=slice(0, None), series=None):
    """Return the hourly panel of `values[series, steps]`, in which series i is named str(i)."""
    series = list(range(len(values)) if series is None else series)
    values = values[series, steps].copy()
    grid = Grid(np.arange(values.shape[1]), (24.0,), 3600.0, origin=ORIGIN + steps.start)
    return Panel(values, [str(index) for index in series], grid)


def compute_rmse(actual, expected):
    return np.sqrt(np.mean((actual - expected) ** 2))


@pytest.fixture(scope="module")
def truth():
    """Six series, of which the last is the sum of the second and the third."""
    parts = 10 + simulate_sensors(np.random.default_rng(0), 5, STEPS.size)
    return np.vstack([parts, parts[1] + parts[2]])


@pytest.fixture(scope="module")
def observations(truth):
    return np.where(sample_gap_mask(truth.shape, "points", 0.2, np.random.default_rng(1)), np.nan, truth)


@pytest.fixture(scope="module")
def model(observations):
    return fit_model(build_panel(observations, TRAINING_STEPS), ImputationConfig(confidence_level=0.9))


def test_a_pickled_model_is_immutable_and_predicts_the_same(model, observations):
    panel, options = (
        build_panel(observations, LATER_STEPS),
        PredictionOptions(confidence_level=0.9, sample=True, denoise=True),
    )
    restored = pickle.loads(pickle.dumps(model, protocol=4))
    actual, expected = (predict_missing(candidate, panel, options) for candidate in (restored, model))
    np.testing.assert_array_equal(actual.arrays, expected.arrays)
    for candidate in (restored, model):
        ensemble, constraints = candidate.partitions[0].ensembles[0], candidate.constraints
        arrays = candidate.trend.loadings, constraints.lower_bounds, ensemble.weights, ensemble.calibration.scores
        assert not any(array.flags.writeable for array in arrays)
        with pytest.raises(TypeError):
            constraints.by_series[0] = ()
        with pytest.raises(FrozenInstanceError):
            candidate.partitions = ()


@pytest.mark.parametrize("trend_only", [False, True])
def test_fit_and_prediction_do_not_change_their_arguments(observations, trend_only):
    panel, config = build_panel(observations, EARLIER_STEPS), ImputationConfig(trend_only=trend_only, sample=True)
    serialized = pickle.dumps((panel, config))
    model = fit_model(panel, config)
    serialized_model = pickle.dumps(model)
    assert not np.isnan(predict_missing(model, panel, config).values).any()
    assert pickle.dumps((panel, config)) == serialized
    assert pickle.dumps(model) == serialized_model
    assert panel.grid.local_step_index.flags.writeable


@pytest.mark.parametrize("trend", [TrendOptions(), TrendOptions(period=(24,), rank=2, nonnegative=True)])
def test_the_training_panel_is_filled_as_accurately_as_by_impute_panel(truth, observations, trend):
    panel, config = build_panel(observations, TRAINING_STEPS), ImputationConfig(trend=trend)
    actual = predict_missing(fit_model(panel, config), panel, config).values
    reference, expected = impute_panel(panel.values, panel.grid, config).values, truth[:, TRAINING_STEPS]
    assert compute_rmse(actual, expected) == pytest.approx(compute_rmse(reference, expected), rel=0.03)


@pytest.mark.parametrize("trend", [TrendOptions(), TrendOptions(basis="identity"), TrendOptions(period=(24, 60))])
def test_a_trend_only_model_equals_impute_panel_across_daylight_saving(observations, trend):
    panel = build_panel(observations, EARLIER_STEPS)
    local_steps = panel.grid.local_step_index - (panel.grid.local_step_index > 100)
    panel = replace(panel, grid=replace(panel.grid, local_step_index=local_steps))
    config = ImputationConfig(trend=trend, trend_only=True, confidence_level=0.9)
    model, expected = fit_model(panel, config), impute_panel(panel.values, panel.grid, config)
    actual = predict_missing(model, panel, config)
    np.testing.assert_allclose(actual.arrays, [expected.values, expected.lower, expected.upper])
    tail = Panel(panel.values[:, 200:], panel.names, replace(panel.grid, local_step_index=local_steps[200:]))
    np.testing.assert_allclose(predict_missing(model, tail, config).values, expected.values[:, 200:])


def test_series_are_matched_by_name(model, observations):
    order, options = [3, 5, 0, 2, 4, 1], PredictionOptions(confidence_level=0.9, sample=True)
    expected = predict_missing(model, build_panel(observations, LATER_STEPS), options)
    actual = predict_missing(model, build_panel(observations, LATER_STEPS, order), options)
    np.testing.assert_array_equal(actual.arrays, np.array(expected.arrays)[:, order])
    np.testing.assert_array_equal(actual.rmse, expected.rmse[order])


@pytest.mark.parametrize("steps", [LATER_STEPS, EARLIER_STEPS])
@pytest.mark.parametrize(("series", "max_error_ratio"), [(range(6), 0.7), ([5, 1, 2], 0.7), ([4, 1], 1), ([3], 1)])
def test_any_series_are_filled_on_other_steps(model, truth, observations, steps, series, max_error_ratio):
    panel, expected = build_panel(observations, steps, series), build_panel(truth, steps, series).values
    values, lower, upper = predict_missing(model, panel, INTERVALS).arrays
    missing_mask = np.isnan(panel.values)
    np.testing.assert_array_equal(values[~missing_mask], expected[~missing_mask])
    assert compute_rmse(values, expected) < max_error_ratio * compute_rmse(interpolate_linear(panel.values), expected)
    assert 0.8 < ((lower <= expected) & (expected <= upper))[missing_mask].mean() < 0.99


def test_a_linear_dependency_holds_in_a_subset_that_has_its_members(model, observations):
    total, *parts = predict_missing(
        model, build_panel(observations, LATER_STEPS, [5, 1, 2]), PredictionOptions()
    ).values
    np.testing.assert_allclose(sum(parts), total, atol=1e-6)


@pytest.mark.parametrize("trend_only", [False, True])
@pytest.mark.parametrize(("step_count", "observed_count"), [(1, 0), (30, 0), (30, 2), (4, 3), (30, 12), (200, 150)])
def test_later_rows_are_filled_in_phase(trend_only, step_count, observed_count):
    signal = np.array([5 * DAILY_CYCLE, 3 * np.roll(DAILY_CYCLE, 5) - 1])
    values = signal + 0.05 * np.random.default_rng(0).normal(size=signal.shape)
    model = fit_model(build_panel(values, slice(0, 480)), ImputationConfig(trend_only=trend_only))
    steps = slice(1007, 1007 + step_count)
    values[:, steps.start + observed_count :] = np.nan
    actual = predict_missing(model, build_panel(values, steps), PredictionOptions()).values
    np.testing.assert_allclose(actual, signal[:, steps], atol=0.3)


def test_constraints_follow_the_timestamps():
    noise = np.random.default_rng(0).normal(size=STEPS.size)
    solar = (DAILY_CYCLE.round(6) * (700 + 50 * noise)).clip(0)
    daily_total = (2 + 0.2 * noise).reshape(-1, 24).cumsum(axis=1).ravel()
    stuck = 15 + DAILY_CYCLE + 0.1 * noise
    stuck[100:140] = 99
    truth = np.array([solar, daily_total, stuck, np.exp(STEPS / 500 + 0.001 * noise)])
    model = fit_model(build_panel(truth, slice(0, 480)), ImputationConfig())
    assert model.constraints.describe_series(2)[0] == "constant where it is stuck"

    steps = slice(1007, 1307)
    panel, expected = build_panel(truth, steps), truth[:, steps]
    panel.values[:, 5:9] = panel.values[:, 100:130] = np.nan
    values = predict_missing(model, panel, PredictionOptions()).values
    np.testing.assert_array_equal(values[0] == 0, expected[0] == 0)
    assert np.flatnonzero(np.isnan(values[1])).tolist() == list(range(100, 130))
    np.testing.assert_allclose(values[2:], expected[2:], rtol=0.04)

    panel.values[:, 1:] = panel.values[1] = np.nan
    values = predict_missing(model, panel, PredictionOptions()).values
    assert np.isnan(values).any(axis=1).tolist() == [False, True, False, False]


def test_constant_unmodeled_and_extreme_series_keep_their_own_parameters():
    truth = np.array([np.full(STEPS.size, np.nan), np.full(STEPS.size, 7.3), 1e300 * DAILY_CYCLE])
    model = fit_model(build_panel(truth, slice(0, 240)), ImputationConfig(confidence_level=0.9))
    panel = build_panel(truth, slice(300, 400), [2, 0, 1])
    panel.values[:, 50:55] = np.nan
    prediction = predict_missing(model, panel, INTERVALS)
    np.testing.assert_allclose(prediction.values[0] / 1e300, DAILY_CYCLE[300:400], atol=0.01)
    np.testing.assert_array_equal(prediction.values[1:], truth[:2, 300:400])
    assert 1e280 < prediction.rmse[0] < 1e299


def test_every_partition_and_time_window_has_an_ensemble(monkeypatch, truth, observations):
    monkeypatch.setattr(hyperparameters, "_MIN_WINDOW_LENGTH", 600)
    monkeypatch.setattr(panel_prediction, "_MAX_PARTITION_SIZE", 3)
    model = fit_model(build_panel(truth, TRAINING_STEPS), ImputationConfig())
    assert [(part.series.size, len(part.windows), len(part.ensembles)) for part in model.partitions] == [(3, 2, 2)] * 2
    actual = predict_missing(model, build_panel(observations), PredictionOptions()).values
    assert compute_rmse(actual, truth) < 0.9 * compute_rmse(interpolate_linear(observations), truth)


def test_prediction_rejects_a_panel_that_does_not_match_the_model(model, observations):
    panel = build_panel(observations, LATER_STEPS, [0, 1])
    with pytest.raises(InputError, match="series 'pressure' is not in the model"):
        predict_missing(model, replace(panel, names=["0", "pressure"]), INTERVALS)
    with pytest.raises(InputError, match="series '0' occurs twice"):
        predict_missing(model, replace(panel, names=["0", "0"]), INTERVALS)
    with pytest.raises(InputError, match=r"step_seconds must be the model's, 3600\.0, got 60\.0"):
        predict_missing(model, replace(panel, grid=replace(panel.grid, step_seconds=60.0)), INTERVALS)
    identity_model = fit_model(panel, ImputationConfig(trend=TrendOptions(basis="identity"), trend_only=True))
    with pytest.raises(UsageError, match="need a model that was fitted with one"):
        predict_missing(identity_model, panel, INTERVALS)
    with pytest.raises(InputError, match="must be from 0 to 792 for this basis"):
        predict_missing(identity_model, build_panel(observations, EARLIER_STEPS, [0]), PredictionOptions())


def test_fit_rejects_duplicate_names_and_an_empty_panel(observations):
    with pytest.raises(InputError, match="must be unique"):
        fit_model(build_panel(observations, series=[0, 0]), ImputationConfig())
    with pytest.raises(InputError, match="no series has enough observations"):
        fit_model(build_panel(observations, slice(0, 2)), ImputationConfig())


@pytest.fixture(scope="module")
def mixed_values():
    """One series for each constraint and power transform."""
    rng = np.random.default_rng(0)
    noise = rng.normal(size=STEPS.size)
    return np.array(
        [
            noise,
            np.exp(STEPS / 300 + 0.001 * noise) * (2 + DAILY_CYCLE),
            np.cumsum(2 + DAILY_CYCLE),
            (40 * np.sin(STEPS / 5) + noise) % 360,
            np.where(STEPS // 60 % 2, 16, 21),
            (DAILY_CYCLE * (7 + noise)).clip(0),
            rng.poisson(0.3, STEPS.size),
        ]
    )


@pytest.fixture(scope="module")
def mixed_model(mixed_values):
    return fit_model(build_panel(mixed_values, slice(500, 980)), ImputationConfig(confidence_level=0.9))


@pytest.mark.parametrize("seed", range(20))
def test_any_small_panel_has_finite_fills_inside_their_intervals(mixed_model, mixed_values, seed):
    rng = np.random.default_rng(seed)
    start, series = rng.integers(2000), rng.permutation(7)[: rng.choice([1, 3, 7])]
    panel = build_panel(mixed_values, slice(start, start + rng.choice([2, 4, 5, 9, 30, 120])), series)
    missing_mask = rng.random(panel.values.shape) < rng.choice([0.05, 0.3, 0.8])
    missing_mask[:, rng.integers(missing_mask.shape[1])] = False
    panel.values[missing_mask] = np.nan
    values, lower, upper = predict_missing(mixed_model, panel, INTERVALS).arrays
    sampled = predict_missing(mixed_model, panel, PredictionOptions(sample=True, denoise=True)).values
    assert np.isfinite([values, sampled]).all()
    assert ((lower <= values) & (values <= upper))[missing_mask].all()

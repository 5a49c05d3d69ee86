"""The complete estimator: accuracy, rank selection, extrapolation and degenerate inputs."""

import json

import numpy as np
import pytest
from low_rank_data import (
    compute_trend_mse,
    evaluate_all_series,
    fit_low_rank_trend,
    sample_observations,
    simulate_panel,
)

from tscomplete_cli.errors import InputError, UsageError
from tscomplete_cli.model.trend.options import TrendOptions
from tscomplete_cli.panel import Grid

# 100 × MSE in the Gaussian rows of the paper's Tables 1 to 3, for T = 100, 500 and 1000.
PUBLISHED_ERRORS = {2: (0.0976, 0.0072, 0.0051), 5: (0.5376, 0.0220, 0.0098), 9: (4.978, 0.0704, 0.0333)}
TABLE_6_NOISE = {"sigma_eps": 0.5, "sigma_xi": 0.5**0.5, "innovations": "gaussian"}
SMALL_PANEL = {"series": 60, "steps": 200, "period": (20,), "rank": 3, "observed": 0.6, "sigma_xi": 0.3}


@pytest.mark.parametrize("rank", PUBLISHED_ERRORS)
def test_error_is_far_below_the_published_error(rank):
    for step_count, published in zip((100, 500, 1000), PUBLISHED_ERRORS[rank], strict=True):
        simulated = simulate_panel(steps=step_count, rank=rank)
        trend = fit_low_rank_trend(simulated.observations, period=(step_count // 10,), rank=rank)
        # At rank 9 and τ = 10, some series have fewer observed phases than the rank.
        min_improvement = 2 if (rank, step_count) == (9, 100) else 20
        assert compute_trend_mse(trend, simulated.trend) < published / 100 / min_improvement


@pytest.mark.parametrize(("rank", "scale"), [(3, 1000), (9, 1), (14, 0.1)])
def test_slope_heuristic_recovers_the_rank_in_the_setting_of_table_6(rank, scale):
    trend = fit_low_rank_trend(scale * simulate_panel(rank=rank, **TABLE_6_NOISE).observations, remove_drift=True)
    assert (trend.rank, trend.periods) == (rank, (100,))


@pytest.mark.parametrize("select", ["slope", "fixed", "holdout"])
def test_selected_rank_minimizes_the_criterion(select):
    trend = fit_low_rank_trend(simulate_panel(**SMALL_PANEL).observations, period=(20,), select=select)
    assert trend.rank == 3 == min(trend.criterion, key=lambda score: score["value"])["rank"]
    assert [score["rank"] for score in trend.criterion] == list(range(1, 21))
    assert all(row["value"] == row["risk"] + row["penalty"] for row in trend.criterion)
    assert (np.diff([score["risk"] for score in trend.criterion]) <= 0).all()


def test_fixed_criterion_matches_the_papers_formula():
    values = simulate_panel(**SMALL_PANEL).observations
    trend, n = fit_low_rank_trend(values, period=(20,), penalty=0.5), np.isfinite(values).sum()
    score = trend.criterion[trend.rank - 1]
    assert score["penalty"] == pytest.approx(0.5 * trend.rank * (60 + 20) * np.log(n) / n)
    assert score["risk"] == pytest.approx(np.nanmean((values - evaluate_all_series(trend)) ** 2), rel=0.03)
    assert not trend.intercepts.any()


def test_rank_search_exceeds_the_default_limit_but_not_max_rank():
    values = simulate_panel(series=200, steps=600, period=(60,), rank=26, observed=0.8).observations
    default, limited = (fit_low_rank_trend(values, period=(60,)), fit_low_rank_trend(values, period=(60,), max_rank=5))
    assert (default.rank, default.warnings) == (26, [])
    assert limited.rank == 5
    assert "--max-rank" in limited.warnings[0]


def test_intercepts_do_not_increase_the_rank():
    simulated = simulate_panel(**SMALL_PANEL)
    intercepts = np.linspace(-50, 1e12, 60)[:, None]
    trend = fit_low_rank_trend(simulated.observations + intercepts, period=(20,))
    assert trend.rank == 3
    assert compute_trend_mse(trend, simulated.trend + intercepts) < 0.01


@pytest.mark.parametrize("drifting", [False, True])
def test_fit_is_equivariant_to_scaling_permutation_and_time_reversal(drifting):
    values, rng = simulate_panel(**SMALL_PANEL).observations, np.random.default_rng(0)
    scales, order = 10 ** rng.uniform(-9, 9, (60, 1)), rng.permutation(60)
    expected = evaluate_all_series(fit_low_rank_trend(values, remove_drift=drifting))
    actual = evaluate_all_series(fit_low_rank_trend((values * scales)[order, ::-1], remove_drift=drifting))
    np.testing.assert_allclose(actual[:, ::-1] / scales[order], expected[order], atol=0.02)


def test_series_weights_reduce_the_error_of_low_noise_series():
    simulated, rng = simulate_panel(**SMALL_PANEL | {"sigma_xi": 0.05}), np.random.default_rng(0)
    values = simulated.observations
    values[30:] += 3 * rng.normal(size=(30, 200))
    weighted, unweighted = (fit_low_rank_trend(values, period=(20,), rank=3, select=s) for s in ("slope", "fixed"))
    errors = [np.mean((evaluate_all_series(trend) - simulated.trend)[:30] ** 2) for trend in (weighted, unweighted)]
    assert errors[0] < errors[1] / 20


@pytest.mark.parametrize(
    ("options", "name", "size"),
    [
        ({"period": (7,)}, "periodic", 7),
        ({"period": (6, 24)}, "periodic", 24),
        ({"period": (8, 12)}, "periods", 16),
        ({"period": (17.3,)}, "fourier", 17),
        ({"period": (24,), "fourier": 3}, "fourier", 7),
        ({"period": (24, 36), "fourier": 3}, "periods", 11),
        ({"fourier": 4}, "fourier", 9),
    ],
)
def test_each_basis_recovers_a_trend_simulated_on_it(options, name, size):
    simulated = simulate_panel(series=30, steps=250, rank=2, observed=0.5, **options)
    trend = fit_low_rank_trend(simulated.observations, **options)
    assert (trend.basis.name, trend.basis.size, trend.rank) == (name, size, 2)
    assert compute_trend_mse(trend, simulated.trend) < 1e-4


def test_periodic_basis_has_lower_error_than_the_identity():
    simulated = simulate_panel(**SMALL_PANEL)
    identity, periodic = (
        fit_low_rank_trend(simulated.observations, basis="identity"),
        fit_low_rank_trend(simulated.observations, period=(20,)),
    )
    assert identity.basis.size == 200
    assert 2 * compute_trend_mse(periodic, simulated.trend) < compute_trend_mse(identity, simulated.trend) < 0.02


@pytest.mark.parametrize("first_power", [0, 1])
def test_exported_factors_reconstruct_the_trend_on_a_user_basis(first_power):
    rng = np.random.default_rng(0)
    functions = np.arange(100.0) ** np.arange(first_power, 5)[:, None]
    truth = rng.normal(size=(20, 2)) @ (rng.normal(size=(2, len(functions))) / functions[:, -1])
    trend = fit_low_rank_trend(sample_observations(truth @ functions, 0.001, 0.5, rng), basis=functions)
    loadings, factors = trend.exported_factors
    np.testing.assert_allclose(
        trend.intercepts[:, None] + loadings @ factors @ functions, evaluate_all_series(trend), atol=1e-9
    )
    assert compute_trend_mse(trend, truth @ functions) < 1e-6


def test_seasonal_phase_follows_the_local_clock():
    steps = np.arange(240)
    grid = Grid(steps + (steps > 100), calendar_periods=(24,))
    values = np.random.default_rng(0).normal(size=(2, 24))[:, grid.local_step_index % 24]
    assert compute_trend_mse(fit_low_rank_trend(values, grid=grid, remove_drift=True), values) < 1e-6


@pytest.mark.parametrize(
    "options", [{"period": (24,)}, {"period": (17.3,)}, {"period": (8, 12)}, {"period": (24,), "fourier": 3}]
)
def test_seasonal_trend_predicts_steps_after_a_daylight_saving_transition(options):
    truth = simulate_panel(series=10, steps=401, rank=2, **options).trend + np.arange(10)[:, None]
    steps = np.arange(400)
    local_steps = steps + (steps > 300)
    trend = fit_low_rank_trend(truth[:, :250], **options)
    actual = trend.evaluate_at(np.array([7, 2]), steps[250:], local_steps[250:])
    np.testing.assert_allclose(actual, truth[[7, 2]][:, local_steps[250:]], atol=1e-3)


@pytest.mark.parametrize("options", [{}, {"fourier": 3}, {"basis": "identity"}])
def test_nonseasonal_trend_is_evaluated_by_step_index_and_not_by_clock(options):
    steps = np.arange(100)
    grid = Grid(steps + (steps > 40))
    values = np.random.default_rng(0).normal(size=(4, 100)).cumsum(axis=1)
    trend = fit_low_rank_trend(values, grid=grid, remove_drift=True, **options)
    assert trend.periods == ()
    np.testing.assert_allclose(trend.evaluate_at(slice(None), steps, grid.local_step_index), evaluate_all_series(trend))


@pytest.mark.parametrize("seed", range(60))
def test_degenerate_panels_give_a_finite_trend_and_valid_json(seed):
    rng = np.random.default_rng(seed)
    shape = rng.choice([1, 2, 5, 30]), rng.choice([3, 4, 5, 9, 40, 150])
    values = rng.normal(size=shape).cumsum(axis=1) * (rng.random((shape[0], 1)) < 0.7)
    values = values * 10.0 ** rng.choice([-100, 0, 100]) + rng.choice([0, 1e12])
    values[rng.permuted(np.indices(shape)[1], axis=1) >= rng.integers(3, shape[1] + 1)] = np.nan
    options = [
        {},
        {"period": (3,)},
        {"period": (2.5,)},
        {"period": (2, 3)},
        {"fourier": 1, "rank": 1},
        {"basis": "identity"},
        {"select": "holdout"},
        {"select": "fixed"},
        {"nonnegative": True},
        {"box": 1.0},
        {"sobolev": (2, 10.0)},
        {"rank": min(len(values), 3)},
    ][seed % 12]
    trend = fit_low_rank_trend(values, remove_drift=rng.random() < 0.5, **options)
    assert np.isfinite(evaluate_all_series(trend)).all()
    assert trend.exported_factors[0].shape == (shape[0], trend.rank)
    json.dumps(trend.build_report(), allow_nan=False)


def test_constant_series_is_fitted_exactly():
    values = simulate_panel(**SMALL_PANEL).observations
    values[0] = 0 * values[0] + 7.5
    assert (fit_low_rank_trend(values, period=(20,)).evaluate_series(np.array([0])) == 7.5).all()


@pytest.mark.parametrize(
    ("options", "flag"),
    [
        ({"rank": 0}, "--rank"),
        ({"fourier": -1}, "--fourier"),
        ({"rank": 2, "max_rank": 5}, "--max-rank"),
        ({"rank": 2, "select": "holdout"}, "--select"),
        ({"select": "best"}, "--select"),
        ({"select": "slope", "penalty": 1}, "--penalty"),
        ({"penalty": -1}, "--penalty"),
        ({"box": 0}, "--box"),
        ({"sobolev": (0, 1)}, "--sobolev"),
        ({"sobolev": (1, 1), "period": (3, 4)}, "--period"),
        ({"basis": "identity", "period": (3,)}, "--period"),
        ({"nonnegative": True, "fourier": 2}, "--nonnegative"),
    ],
)
def test_invalid_option_error_names_the_flag(options, flag):
    with pytest.raises(UsageError, match=flag):
        TrendOptions(**options)


@pytest.mark.parametrize(
    ("options", "error_type", "message"),
    [
        ({"period": (1,)}, UsageError, "--period .* at least 2 steps, got 1"),
        ({"period": (31,)}, InputError, "--period .* 30 steps, got 31"),
        ({"period": (6,), "fourier": 4}, UsageError, "--fourier .* at most 3 .* got 4"),
        ({"fourier": 16}, InputError, "--fourier .* at most 15 .* got 16"),
        ({"rank": 4, "period": (3,)}, UsageError, "--rank .* at most 3 .* got 4"),
        ({"rank": 5}, InputError, "--rank .* at most 4 .* got 5"),
        ({"basis": np.ones((1, 29))}, InputError, "--basis must have 30 rows.* got 29"),
        ({"basis": np.zeros((1, 30))}, InputError, "function 1 of --basis"),
    ],
)
def test_option_incompatible_with_the_panel_is_rejected(options, error_type, message):
    with pytest.raises(error_type, match=message):
        fit_low_rank_trend(np.random.default_rng(0).normal(size=(4, 30)), **options)

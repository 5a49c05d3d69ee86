"""The inference and enforcement of constraints, with linear interpolation as the model."""

import numpy as np
import pytest

from tscomplete_cli.missing_data.gaps import interpolate_linear, sample_gap_mask
from tscomplete_cli.model.constraints.inference import UserConstraints, infer_constraints
from tscomplete_cli.model.constraints.saturation import SeasonalFloor
from tscomplete_cli.panel import Grid

STEPS = np.arange(480)
DAILY_CYCLE = np.sin((STEPS - 6) * np.pi / 12)
UNBOUNDED = (-np.inf, np.inf)


def sample_noise(seed=0, size=480):
    return np.random.default_rng(seed).normal(size=size)


def insert_gaps(row, *gaps):
    values = np.array([row], dtype=float)
    for gap in gaps:
        values[0, gap] = np.nan
    return values


def infer_hourly_constraints(values, **user_constraints):
    return infer_constraints(values, Grid(np.arange(values.shape[1]), (24.0,)), UserConstraints(**user_constraints))


def fill_constrained(values, offset=0.0, **user_constraints):
    """Return the first series, linearly interpolated with a bias of `offset` and then constrained."""
    constraints = infer_hourly_constraints(values, **user_constraints)
    fitted = interpolate_linear(constraints.transform(values)) + offset * np.isnan(values)
    return constraints.constrain_values(fitted, values)[0]


def simulate_unconstrained_series(seed):
    rng = np.random.default_rng(seed)
    return {
        "sine in 0..360": 180 + 180 * np.sin(STEPS / 2.75 + seed),
        "noise in 0..360": rng.uniform(0, 360, 480),
        "on or off near 360": np.where(DAILY_CYCLE > 0, 330, 3) + rng.uniform(-2, 2, 480),
        "spikes to 350": 350 * (spikes := rng.lognormal(size=480)) / spikes.max(),
        "price index": 100 * np.exp(np.cumsum(0.004 + 0.003 * sample_noise(seed))),
        "hour of the day": STEPS % 24,
        "temperature": (15 + 5 * DAILY_CYCLE + sample_noise(seed)).round(1),
        "random walk": 100 + sample_noise(seed).cumsum(),
    }


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("pattern", ["points", "outages"])
def test_unconstrained_positive_series_have_only_a_lower_bound(seed, pattern):
    names, rows = zip(*simulate_unconstrained_series(seed).items(), strict=True)
    values = np.array(rows, dtype=float)
    values[sample_gap_mask(values.shape, pattern, 0.2, np.random.default_rng(seed))] = np.nan
    constraints = infer_hourly_constraints(values)
    descriptions = {name: constraints.describe_series(index) for index, name in enumerate(names)}
    assert descriptions == {name: ["at least 0"] for name in names}
    assert constraints.transform(values) is values


def test_a_sign_bound_requires_a_constant_sign():
    assert fill_constrained(insert_gaps(5 + DAILY_CYCLE, 9), -100)[9] == 0
    assert fill_constrained(insert_gaps(-5 + DAILY_CYCLE, 9), 100)[9] == 0
    assert fill_constrained(insert_gaps(DAILY_CYCLE, 9), -100)[9] < -99


def test_a_sign_bound_needs_more_observations_if_few_series_have_one():
    values = sample_noise(size=(50, 480))
    values[:2] = np.abs(values[:2])
    values[:2, 30:], values[1, 0] = np.nan, 0
    assert infer_hourly_constraints(values).lower_bounds[:2].tolist() == [-np.inf, 0]
    assert infer_hourly_constraints(values[[0, 3]]).lower_bounds[0] == 0
    values[0] = np.abs(values[3])
    assert infer_hourly_constraints(values).lower_bounds[0] == 0


def test_sparse_z_scores_are_not_circular():
    values = sample_noise(size=(500, 500))
    values[sample_gap_mask(values.shape, "points", 0.7, np.random.default_rng(0))] = np.nan
    assert not infer_hourly_constraints(values).get_circular_periods().any()


def test_a_short_series_is_in_radians_only_if_declared_circular():
    values = insert_gaps((0.7 * np.sin(STEPS[:80] / 3)) % (2 * np.pi), 5)
    assert infer_hourly_constraints(values).get_circular_periods() == [0]
    assert infer_hourly_constraints(values, circular_series=frozenset({0})).get_circular_periods() == [2 * np.pi]


def test_rainfall_below_two_pi_is_not_circular():
    rainfall = [0.1, 0.2, 0.5, 1.2, 0, 0, 6.1, 0, 0, 6.2, 0.3, 0, 6.2, 0.4, *[0] * 40]
    assert not infer_hourly_constraints(insert_gaps(rainfall * 4, 20)).get_circular_periods().any()


def test_one_long_run_at_the_floor_is_not_a_seasonal_floor():
    rate = (3 * np.cos(STEPS / 76) + 0.05 * sample_noise()).clip(0.25)
    descriptions = infer_hourly_constraints(insert_gaps(rate, 9)).describe_series(0)
    assert not any("every" in description for description in descriptions)


def test_the_maximum_is_an_upper_bound_only_under_saturation():
    humidity = 85 + 20 * DAILY_CYCLE + sample_noise()
    assert fill_constrained(insert_gaps(humidity, 12), 50)[12] > humidity.max()
    assert fill_constrained(insert_gaps(humidity.clip(0, 100), 12), 50)[12] == 100
    assert fill_constrained(insert_gaps(humidity.clip(0, 100).round(), 12), 50)[12] == 100


def test_a_peak_that_is_always_missing_is_not_saturation():
    assert infer_hourly_constraints(insert_gaps(DAILY_CYCLE.round(6), slice(12, None, 24))).upper_bounds[0] == np.inf


def test_a_seasonal_floor_sets_solar_power_to_zero_at_night():
    solar = (DAILY_CYCLE.round(6) * (700 + 50 * sample_noise())).clip(0)
    result = fill_constrained(insert_gaps(solar, slice(40, 100)), 30)[40:100]
    assert np.array_equal(result == 0, solar[40:100] == 0)


@pytest.mark.parametrize(("open_days", "periods"), [(7, [24]), (5, [24, 168])])
def test_a_weekly_floor_is_added_only_if_the_days_differ(open_days, periods):
    steps = np.arange(8 * 168)
    is_open = (steps % 24 > 7) & (steps % 168 < 24 * open_days)
    values = insert_gaps(is_open * (9 + sample_noise(size=steps.size)), 9)
    constraints = infer_constraints(values, Grid(steps, (24.0, 168.0)), UserConstraints())
    floors = [constraint for constraint in constraints.by_series[0] if isinstance(constraint, SeasonalFloor)]
    assert [floor.phase_index.period for floor in floors] == periods


def test_a_seasonal_floor_follows_the_annual_shift_of_sunrise():
    steps = np.arange(24 * 365)
    irradiance = (-np.cos(steps * np.pi / 12) - 0.5 * np.cos(steps * 2 * np.pi / steps.size)).clip(0)
    winter, summer = 24 * 10 + 7, 24 * 180 + 7
    result = fill_constrained(insert_gaps(irradiance, winter, summer), 0.1)
    assert result[winter] == 0 < result[summer]


def test_zero_inflation_sets_small_fills_to_zero_and_preserves_the_total():
    rain = (4 * (np.convolve(sample_noise(size=2005), np.ones(6), "valid") / 2.4 - 1).clip(0)).round(1)
    values = insert_gaps(rain, slice(None, None, 3))
    gaps = np.isnan(values)
    fitted = np.where(gaps, rain + 0.2 * sample_noise(1, 2000), values)
    constraints = infer_hourly_constraints(values)
    assert constraints.describe_series(0) == ["often exactly 0", "at least 0"]
    constrained = constraints.constrain_values(fitted.copy(), values)
    assert np.mean(constrained[gaps & (rain == 0)] == 0) > 0.95
    assert constrained.sum() == pytest.approx(fitted.sum(), rel=0.01)


@pytest.mark.parametrize("row", [3 + 0.1 * STEPS, 100 - 0.1 * STEPS, STEPS - 700.0])
def test_a_ramp_is_recovered_exactly_including_its_edges(row):
    values = insert_gaps(row, slice(10), slice(100, 130), slice(460, None))
    np.testing.assert_allclose(fill_constrained(values), row, rtol=1e-7)


def test_exponential_growth_is_recovered():
    growth = np.exp(STEPS / 50)
    np.testing.assert_allclose(fill_constrained(insert_gaps(growth, slice(460, 475))), growth, rtol=1e-3)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("missing_fraction", [0.2, 0.9])
def test_a_counter_is_monotonic_for_any_prediction(seed, missing_fraction):
    counter = 5000 + np.cumsum(sample_noise(seed).clip(0))
    values = insert_gaps(counter, np.random.default_rng(seed).random(480) < missing_fraction)
    constrained = infer_hourly_constraints(values).constrain_values(5 * sample_noise(seed + 1)[None], values)
    assert (np.diff(constrained) >= 0).all()
    assert np.array_equal(constrained[~np.isnan(values)], values[~np.isnan(values)])


def test_a_counter_with_few_increments_stays_between_its_boundary_values():
    result = fill_constrained(insert_gaps(np.repeat([0, 0.2, 0.4, 1], [9, 5, 60, 9]), slice(20, 60)), 5)
    assert (result[20:60] == 0.4).all()


@pytest.mark.parametrize("restart_value", [0, 450])
def test_a_gap_across_a_reset_is_not_filled(restart_value):
    counter = np.cumsum(2 + DAILY_CYCLE)
    counter[300:] += restart_value - counter[299]
    result = fill_constrained(insert_gaps(counter, slice(100, 104), slice(298, 303), slice(400, 404)))
    assert np.flatnonzero(np.isnan(result)).tolist() == list(range(298, 303))
    assert np.nanmax(np.abs(result - counter)) < 0.5


def test_a_scheduled_reset_is_detected_inside_a_gap():
    daily_total = (2 + 0.2 * sample_noise()).reshape(-1, 24).cumsum(axis=1).ravel()
    # The value increases across the second gap, and decreases only slightly across the third.
    result = fill_constrained(insert_gaps(daily_total, slice(30, 34), slice(100, 130), slice(214, 236)))
    assert np.flatnonzero(np.isnan(result)).tolist() == [*range(100, 130), *range(214, 236)]


@pytest.mark.parametrize(("lower_bound", "period"), [(0, 360), (-180, 360), (0, 2 * np.pi)])
def test_a_circular_variable_follows_the_shorter_arc(lower_bound, period):
    direction = lower_bound + (period / 9 * np.sin(STEPS / 5)) % period
    result = fill_constrained(insert_gaps(direction, slice(14, 19), slice(61, 65)))
    assert np.abs((result - direction + period / 2) % period - period / 2).max() < period / 100
    assert lower_bound <= result.min() <= result.max() <= lower_bound + period


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("resolution", [0.1, 10, 22.5])
def test_a_noisy_quantized_direction_is_circular(seed, resolution):
    angles = 15 * sample_noise(seed) + 60 * np.sin(STEPS / 20) + 40 * sample_noise(seed + 1) * (DAILY_CYCLE < -0.8)
    values = insert_gaps((angles / resolution).round() * resolution % 360, slice(None, None, 7))
    assert infer_hourly_constraints(values).get_circular_periods().tolist() == [360]


def test_one_wraparound_inside_a_gap_suffices_for_a_smooth_direction():
    values = insert_gaps((300 + 2.0 * STEPS[:60]) % 360, slice(27, 34))
    assert fill_constrained(values)[27:34] == pytest.approx([354, 356, 358, 0, 2, 4, 6])


def test_a_series_can_be_declared_circular():
    values = insert_gaps([350, 0, 20, 30], 1)
    assert fill_constrained(values)[1] == 185
    assert fill_constrained(values, circular_series=frozenset({0}))[1] == 5


def test_a_short_gap_takes_only_its_boundary_states():
    set_point = np.repeat([16, 18, 21, 16, 21, 18, 16, 21], 60)
    result = fill_constrained(insert_gaps(set_point, slice(177, 183), slice(20, 30)), 0.3)
    assert result[177:183].tolist() == [21, 21, 21, 16, 16, 16]
    assert (result[20:30] == 16).all()


def test_sparse_counts_are_not_discrete_states():
    counts = np.random.default_rng(0).poisson(0.1, 480)
    assert fill_constrained(insert_gaps(counts, slice(100, 110)), 0.1)[100:110].min() > 0


def test_forward_fill_repeats_the_previous_observation():
    values = insert_gaps([0, 1, 0, 0, 7, 3, 0], 0, 2, 3, 6)
    assert fill_constrained(values, forward_filled_series=frozenset({0})).tolist() == [1, 1, 1, 1, 7, 3, 3]


def test_a_gap_inside_a_stuck_run_takes_its_value():
    row = 15 + DAILY_CYCLE + sample_noise()
    row[200:240] = 14.5
    result = fill_constrained(insert_gaps(row, slice(210, 220), slice(240, 243)), 3)
    assert (result[210:220] == 14.5).all()
    assert (result[240:243] > 16).all()


def test_user_bounds_override_inference_and_infinite_bounds_disable_it():
    values = insert_gaps((85 + 20 * DAILY_CYCLE + sample_noise()).clip(0, 100), 12)
    assert fill_constrained(values, 50, bounds={0: (-np.inf, 120)})[12] == 120
    assert fill_constrained(values, -500, bounds={0: (-np.inf, 120)})[12] == 0
    assert fill_constrained(values, bounds={0: (110, np.inf)})[12] == 110
    assert fill_constrained(values, 50, bounds={0: UNBOUNDED})[12] == 150
    assert infer_hourly_constraints(insert_gaps(STEPS, 5), bounds={0: UNBOUNDED}).describe_series(0) == []


@pytest.mark.parametrize("seed", range(10))
def test_intervals_contain_their_fills_and_respect_the_bounds(seed):
    rng = np.random.default_rng(seed)
    values = np.array(
        [
            np.cumsum(2 + DAILY_CYCLE),
            -np.cumsum(2 + DAILY_CYCLE),
            (40 * np.sin(STEPS / 5)) % 360,
            np.repeat([16, 21] * 4, 60),
            (DAILY_CYCLE * (7 + sample_noise())).clip(0),
            rng.poisson(0.3, 480),
            sample_noise(),
        ]
    )
    values[sample_gap_mask(values.shape, "outages", 0.2, rng)] = np.nan
    constraints = infer_hourly_constraints(values, forward_filled_series=frozenset({6}), bounds={6: (-1, 1)})
    fitted = interpolate_linear(constraints.transform(values)) + rng.normal(size=values.shape)
    lower, upper = fitted - 3, fitted + 3
    constraints.constrain_intervals(fitted, lower, upper, values)
    constrained, gaps = constraints.constrain_values(fitted, values), np.isnan(values)
    assert ((lower <= constrained) & (constrained <= upper))[gaps].all()
    assert ((constraints.lower_bounds[:, None] <= lower) & (upper <= constraints.upper_bounds[:, None]))[gaps].all()
    assert ((upper > lower) & gaps).any(axis=1).all()


def test_series_with_too_few_observations_have_no_constraints():
    values = np.array([[np.nan] * 4, [1, np.nan, np.nan, 2]])
    constraints = infer_hourly_constraints(values, circular_series=frozenset({1}), forward_filled_series=frozenset({0}))
    assert constraints.describe_series(0) == constraints.describe_series(1) == []

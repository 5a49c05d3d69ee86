import numpy as np
import pytest
from anomaly_data import STEPS, find_flagged_steps, generate_temperatures, generate_valid_panel

from tscomplete_cli.quality.outliers import find_outliers


@pytest.mark.parametrize("seed", range(10))
def test_valid_series_have_no_outliers(seed):
    assert np.argwhere(find_outliers(generate_valid_panel(seed))).tolist() == []


def test_empty_short_and_extreme_series_have_no_outliers():
    values = np.array([[np.nan] * 4, [1, np.nan, 9e9, np.nan], [51.1, 51, 58.2, np.nan], [1e308, -1e308] * 2])
    assert not find_outliers(values).any()


@pytest.mark.parametrize("indices", [[500], [0], [1199], [500, 501, 502], [500, 503], [40, 500, 777, 1100]])
@pytest.mark.parametrize("value", [9999, -80, 1e30])
def test_outliers_are_detected(indices, value):
    row = generate_temperatures()
    row[indices] = value
    assert find_flagged_steps(find_outliers, row) == indices


def test_outlier_adjacent_to_long_gap_is_detected():
    row = generate_temperatures()
    row[400:500], row[500] = np.nan, 300
    assert find_flagged_steps(find_outliers, row) == [500]


def test_outlier_within_range_of_cumulative_counter_is_detected():
    row = np.cumsum(generate_temperatures())
    row[600] = 5000
    assert find_flagged_steps(find_outliers, row) == [600]


def test_spike_in_constant_or_short_series_is_detected():
    assert find_flagged_steps(find_outliers, [21] * 30 + [850] + [21] * 30) == [30]
    assert find_flagged_steps(find_outliers, [1, 2, 3, 9999, 5, 6, 7]) == [3]
    assert find_flagged_steps(find_outliers, [1, 2, np.nan, 4, 5]) == []


def test_gradual_transient_is_not_an_outlier():
    row = 15 + 5 * np.sin(STEPS / 50) + 0.1 * np.random.default_rng(0).normal(size=1200)
    row[500] += 30
    assert find_flagged_steps(find_outliers, row) == [500]
    row[[499, 501]] += 6
    assert find_flagged_steps(find_outliers, row) == []


def test_periodic_spikes_are_not_outliers():
    row = generate_temperatures()
    row[100::288] = 500
    assert find_flagged_steps(find_outliers, row) == []


def test_first_observation_within_range_is_not_an_outlier():
    direction = (359 + 0.29 * STEPS + 5) % 360
    direction[0] = 359
    assert find_flagged_steps(find_outliers, direction) == []


def test_detection_is_invariant_to_affine_transform_and_time_reversal():
    row = generate_temperatures()
    row[200] = 90
    assert find_flagged_steps(find_outliers, 1e12 + row[::-1]) == [999]
    assert find_flagged_steps(find_outliers, -1e-9 * row[::-1]) == [999]

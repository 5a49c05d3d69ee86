import numpy as np
import pytest
from anomaly_data import STEPS, generate_temperatures, generate_valid_panel

from tscomplete_cli.model.imputation import ImputationConfig
from tscomplete_cli.model.outlier_detection import find_unexpected_observations
from tscomplete_cli.panel import Grid, Panel


def find_unexpected_cells(rows):
    values = np.array(rows, dtype=float)
    panel = Panel(values, list(map(str, range(len(values)))), Grid(np.arange(values.shape[1]), (24,)))
    return np.argwhere(find_unexpected_observations(panel, ImputationConfig())).tolist()


@pytest.fixture
def temperatures():
    return np.array([generate_temperatures(seed) for seed in range(3)])


@pytest.mark.parametrize("scale", [1, 1e-200, 1e300])
def test_ordinary_value_at_wrong_time_is_found(temperatures, scale):
    temperatures[0, 486], temperatures[2, 714] = 14, 16
    temperatures[:, 100:130] = np.nan
    assert find_unexpected_cells(scale * temperatures) == [[0, 486], [2, 714]]


def test_dropout_within_range_is_found_whole(temperatures):
    temperatures -= 12
    temperatures[1, 483:490] = 0
    assert find_unexpected_cells(temperatures) == [[1, step] for step in range(483, 490)]


def test_spike_does_not_implicate_neighbors_or_related_series():
    rng = np.random.default_rng(0)
    values = rng.normal(size=1200).cumsum() + rng.normal(0, 0.05, (2, 1200))
    values[0, 600] += 10
    assert find_unexpected_cells(values) == [[0, 600]]


def test_event_in_all_series_is_not_an_outlier():
    rng = np.random.default_rng(0)
    common = generate_temperatures()
    common[[300, 700]] += 4
    assert find_unexpected_cells(common + rng.normal(0, 0.2, (10, 1200))) == []


def test_scale_adapts_to_volatile_period(temperatures):
    temperatures[0, 400:600] += np.random.default_rng(9).normal(0, 3, 200)
    temperatures[0, 900] += 4
    assert find_unexpected_cells(temperatures) == [[0, 900]]


@pytest.mark.parametrize("seed", range(3))
def test_valid_series_have_almost_no_outliers(seed):
    values = generate_valid_panel(seed)
    cells = find_unexpected_cells(values)
    assert len(cells) <= 3
    assert [cell for cell in cells if cell[0] in (2, 3)] == [], "a level shift is not an outlier"


def test_rain_keeps_its_peaks():
    rng = np.random.default_rng(0)
    rain = (rng.gamma(0.6, 4, (4, 1200)) * (rng.random((4, 1200)) < [[0.02], [0.05], [0.15], [0.4]])).round(1)
    assert find_unexpected_cells(rain) == []


def test_wraparound_is_not_an_outlier():
    direction = (180 + 178 * np.sin(STEPS / 100) + np.random.default_rng(0).normal(0, 2, 1200)) % 360
    direction[630] += 40
    assert find_unexpected_cells([direction]) == [[0, 630]]


def test_series_with_few_changes_are_not_tested(temperatures):
    temperatures[0], temperatures[1, 20:] = np.nan, np.nan
    temperatures[1, 10] += 8
    assert find_unexpected_cells(temperatures) == []
    assert find_unexpected_cells(temperatures[:2]) == []


def test_counter_with_a_burst_has_no_outliers():
    increments = np.sin(STEPS * np.pi / 12).clip(0).round(2) * generate_temperatures()
    increments[[301, 708]] += 15
    assert find_unexpected_cells([increments.cumsum()]) == []

import numpy as np
import pytest
from anomaly_data import STEPS, find_flagged_steps, generate_temperatures, generate_valid_panel

from tscomplete_cli.quality.sentinels import count_sentinels, find_sentinels, find_unambiguous_sentinels


@pytest.mark.parametrize("seed", range(10))
def test_valid_series_have_no_sentinels(seed):
    assert np.argwhere(find_sentinels(generate_valid_panel(seed))).tolist() == []


def test_empty_short_and_extreme_series_have_no_sentinels():
    values = np.array([[np.nan] * 4, [1, np.nan, 9e9, np.nan], [51.1, 51, 58.2, np.nan], [1e308, -1e308] * 2])
    assert not find_sentinels(values).any()


DROPOUT_STEPS = [*range(40, 47), 130, *range(333, 336), 610, 611, *range(800, 807), 1011, *range(1150, 1155)]


def generate_load(level=50):
    return level + np.random.default_rng(0).normal(size=1200)


@pytest.mark.parametrize(("offset", "code"), [(1005, 0), (10, 0), (-1000, 0), (10, -1), (0, 85), (0, -127)])
def test_dropouts_are_detected(offset, code):
    row = offset + generate_temperatures() + 10
    row[DROPOUT_STEPS], row[200:260] = code, np.nan
    assert find_flagged_steps(find_sentinels, row) == DROPOUT_STEPS


@pytest.mark.parametrize("steps", [[300, 420], [300, 301], list(range(400, 900))])
def test_conventional_code_is_detected_in_any_pattern(steps):
    row = generate_temperatures()
    row[steps] = -127
    assert find_flagged_steps(find_sentinels, row) == steps
    assert find_unambiguous_sentinels(row) == [-127]


def test_code_in_wind_direction_is_detected_but_is_not_unambiguous():
    direction = np.random.default_rng(0).normal(0, 40, 1200).cumsum().round() % 360
    direction[DROPOUT_STEPS] = 990
    assert find_flagged_steps(find_sentinels, direction) == DROPOUT_STEPS
    assert find_unambiguous_sentinels(direction) == []


@pytest.mark.parametrize("value", [-50, 100, 9999])
def test_one_spike_does_not_hide_dropouts(value):
    row = 1005 + generate_temperatures()
    row[DROPOUT_STEPS], row[700] = 0, value
    assert find_flagged_steps(find_sentinels, row) == DROPOUT_STEPS


def test_several_codes_are_counted_by_series():
    values = np.tile(1005 + generate_temperatures(), (300, 1))
    values[250, DROPOUT_STEPS], values[250, [7, 900]], values[3, [5, 50, 51]] = 0, 65535, 0
    expected = [(3, 0, 3), (250, 0, len(DROPOUT_STEPS)), (250, 65535, 2)]
    assert count_sentinels(values, find_sentinels(values)) == expected


@pytest.mark.parametrize(
    "is_off",
    [
        pytest.param(STEPS % 7 == 6, id="every Sunday"),
        pytest.param((STEPS % 14 == 6) | np.isin(STEPS, [100, 358, 723]), id="alternate Sundays and holidays"),
        pytest.param(STEPS % 24 < 8, id="every night"),
        pytest.param(np.isin(STEPS // 20, [7, 22, 41]), id="three long stops"),
        pytest.param(np.random.default_rng(1).random(1200) < 0.3, id="frequent short stops"),
        pytest.param(STEPS < 5, id="before the start"),
    ],
)
def test_valid_zeros_are_not_sentinels(is_off):
    row = np.where(is_off, 0, generate_load())
    row[np.random.default_rng(2).random(1200) < 0.2] = np.nan
    assert find_flagged_steps(find_sentinels, row) == []


def test_stops_with_ramps_are_not_sentinels():
    is_running = ~np.isin(STEPS // 6, [7, 22, 41, 100, 170])
    row = generate_load() * np.convolve(is_running, np.ones(3) / 3, "same")
    assert find_flagged_steps(find_sentinels, row) == []


def test_leading_zeros_are_kept_beside_dropouts():
    row = 1005 + generate_temperatures()
    row[:10] = row[DROPOUT_STEPS] = 0
    assert find_flagged_steps(find_sentinels, row) == DROPOUT_STEPS


def test_counts_have_no_sentinels():
    rng = np.random.default_rng(0)
    rates = rng.lognormal(0, 1.5, (1000, 1)) * rng.gamma(2, 0.5, (1000, 200))
    assert np.argwhere(find_sentinels(rng.poisson(rates).astype(float))).tolist() == []

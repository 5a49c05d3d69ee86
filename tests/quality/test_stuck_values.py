import numpy as np
import pytest
from anomaly_data import STEPS, find_flagged_steps, generate_temperatures, generate_valid_panel

from tscomplete_cli.missing_data.observations import PackedObservations
from tscomplete_cli.quality.stuck_values import (
    find_stuck_candidates,
    find_stuck_runs,
    find_stuck_values,
    find_uninformative_values,
)


@pytest.mark.parametrize("seed", range(10))
def test_valid_series_have_no_stuck_values(seed):
    assert np.argwhere(find_stuck_values(generate_valid_panel(seed))).tolist() == []


def test_empty_short_and_extreme_series_have_no_stuck_values():
    values = np.array([[np.nan] * 4, [1, np.nan, 9e9, np.nan], [51.1, 51, 58.2, np.nan], [1e308, -1e308] * 2])
    assert not find_stuck_values(values).any()


def test_whole_run_is_flagged_beside_gap():
    row = generate_temperatures()
    row[100:130], row[130:135] = 14.2, np.nan
    assert find_flagged_steps(find_stuck_values, row) == list(range(100, 130))
    assert find_flagged_steps(find_stuck_values, -row[::-1]) == list(range(1070, 1100))


@pytest.mark.parametrize("value", [0, 14.2])
def test_stuck_run_is_detected_across_gap(value):
    row = generate_temperatures()
    row[100:130], row[110:115] = value, np.nan
    assert find_flagged_steps(find_stuck_values, row) == [*range(100, 110), *range(115, 130)]


def test_candidate_screening_keeps_every_series_with_stuck_run():
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(300, 200)).cumsum(axis=1) * rng.uniform(0.1, 3, (300, 1))).round()
    for row, length in zip(values, rng.integers(1, 60, 300), strict=True):
        row[70 : 70 + length] = row[70]
    expected_counts = np.array([find_stuck_runs(row)[1].sum() for row in values])
    assert 30 < np.count_nonzero(expected_counts) < 270
    assert find_stuck_candidates(PackedObservations(values, 0))[expected_counts > 0].all()


def test_week_of_zeros_is_stuck_but_nightly_zeros_are_not():
    row = np.sin(STEPS * np.pi / 12).clip(0).round(2) * generate_temperatures()
    row[480:648] = 0
    assert find_flagged_steps(find_stuck_values, row) == list(range(468, 649))


def test_runs_of_several_lengths_are_all_flagged():
    row = generate_temperatures()
    runs = [range(100, 112), range(300, 320), range(500, 530), range(700, 748)]
    for run in runs:
        row[run] = row[run.start]
    assert find_flagged_steps(find_stuck_values, row) == [step for run in runs for step in run]


def test_longest_run_of_continuous_tail_is_not_stuck():
    row = generate_temperatures()
    for index, length in enumerate([3, 4, 5, 6, 7, 8, 9, 12, 17]):
        row[100 * index : 100 * index + length] = 10 + index
    assert find_flagged_steps(find_stuck_values, row) == []
    row[1000:1060] = 14.2
    assert find_flagged_steps(find_stuck_values, row) == list(range(1000, 1060))


def test_leading_zeros_are_not_stuck_but_trailing_zeros_are():
    row = generate_temperatures()
    row[:5], row[5:60] = np.nan, 0
    assert find_flagged_steps(find_stuck_values, row) == []
    assert find_flagged_steps(find_stuck_values, row[::-1]) == list(range(1140, 1195))


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("idle_steps", [np.s_[:40], np.s_[500:600], np.s_[1100:]])
def test_idle_counter_is_not_stuck(sign, idle_steps):
    increments = generate_temperatures()
    increments[idle_steps] = 0
    counter = 5000 + sign * increments.cumsum()
    counter[600:900] = np.nan
    assert find_flagged_steps(find_stuck_values, counter) == []


def test_counter_that_catches_up_is_stuck():
    counter = generate_temperatures().cumsum()
    counter[500:540] = counter[500]
    assert find_flagged_steps(find_stuck_values, counter) == list(range(500, 540))


def test_nights_do_not_hide_stuck_run_at_another_value():
    row = np.sin(STEPS * np.pi / 12).clip(0).round(2) * generate_temperatures()
    row[486:510] = row[486]
    assert find_flagged_steps(find_stuck_values, row) == list(range(486, 510))


def test_fit_excludes_leading_zeros_and_stuck_values_but_not_gap_boundaries():
    row = generate_temperatures()
    row[:40], row[100:130], row[110:115], row[130:135] = 0, 14.2, np.nan, np.nan
    expected = [*range(40), *range(100, 110), *range(115, 129)]
    assert find_flagged_steps(find_uninformative_values, row) == expected
    assert find_flagged_steps(find_uninformative_values, row[::-1]) == [1199 - step for step in reversed(expected)]

"""The written fills are values that their series can take, and they keep its total."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import csv

from tscomplete_cli import UsageError, complete, complete_with_details
from tscomplete_cli.model.constraints.inference import UserConstraints
from tscomplete_cli.model.imputation import ImputationConfig, impute_panel
from tscomplete_cli.model.residual.hyperparameters import ResidualConfig
from tscomplete_cli.model.scaling import fit_power_transform
from tscomplete_cli.panel import Grid

pytestmark = pytest.mark.filterwarnings("ignore::tscomplete_cli.FillWarning")

STEPS = np.arange(600)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def build_gap_mask(gap_length, period, step_count=STEPS.size):
    return (np.arange(step_count) + period // 2) % period < gap_length


def complete_series(truth, gap_mask, **options):
    """Return the filled series and its fill log."""
    table = pa.table({"step": np.arange(len(truth)), "x": pa.array(truth, mask=gap_mask)})
    filled, log, _ = complete_with_details(table, **options)
    return filled["x"].to_numpy(), log


def simulate_counter(rng):
    return (5000 + np.cumsum(rng.exponential(1, STEPS.size) * (STEPS % 24 > 11))).round(2)


@pytest.mark.parametrize("rate", [0.1, 0.7, 1.3])
def test_counts_in_single_step_gaps_keep_their_total(rng, rate):
    truth, gap_mask = rng.poisson(rate, (STEPS.size, 10)), build_gap_mask(1, 4)
    fills = complete(np.where(gap_mask[:, None], np.nan, truth))[gap_mask]
    assert (fills == fills.round().clip(0)).all()
    assert fills.mean() == pytest.approx(truth[~gap_mask].mean(), rel=0.1)


def test_large_integers_are_rounded_to_the_nearest(rng):
    truth = (50 + 20 * np.sin(STEPS / 4) + rng.normal(size=STEPS.size)).round()
    data = np.where(build_gap_mask(1, 4), np.nan, truth)
    assert abs(complete(data) - complete(data, decimals=6)).max() <= 0.5


def test_repeated_runs_keep_previous_fills_and_the_total(run_in_process, rng):
    truth, gap_mask = rng.poisson(0.3, (210, 60)), build_gap_mask(1, 5, 210)
    previous = np.empty((0, 60))
    for step_count in (200, 205, 210):
        columns = {f"s{i}": pa.array(truth[:step_count, i], mask=gap_mask[:step_count]) for i in range(60)}
        csv.write_csv(pa.table({"step": np.arange(step_count), **columns}), "in.csv")
        run_in_process("in.csv", "-o", "out.csv", "--keep", "fills.csv", "--fills", "fills.csv")
        written = np.loadtxt(Path("out.csv"), delimiter=",", skiprows=1)[:, 1:]
        np.testing.assert_array_equal(written[: len(previous)], previous)
        previous = written
    assert written[200:][gap_mask[200:]].mean() == pytest.approx(0.3, abs=0.12)


def test_an_unpredictable_binary_state_keeps_its_total(rng):
    truth, gap_mask = (rng.random((400, 6)) < 0.2).repeat(5, axis=0), build_gap_mask(40, 150, 2000)
    fills = complete(np.where(gap_mask[:, None], np.nan, truth))[gap_mask]
    assert set(fills.ravel()) == {0, 1}
    assert fills.mean() == pytest.approx(truth.mean(), rel=0.25)


def test_a_scheduled_binary_state_is_recovered():
    truth = (STEPS % 24 < 5).astype(int)
    np.testing.assert_array_equal(complete_series(truth, build_gap_mask(30, 130))[0], truth)


@pytest.mark.parametrize("run_length", [1, 2])
@pytest.mark.parametrize(
    "codes", [[200, 404, 500], [10, 20, 30], [1, 2, 3, 9], [0, 255], [*range(4), *range(40, 99, 5)]]
)
def test_fills_of_category_codes_are_observed_codes(rng, codes, run_length):
    truth = rng.choice(codes, STEPS.size // run_length).repeat(run_length)
    filled, log = complete_series(truth, build_gap_mask(3, 17))
    assert set(filled) == set(codes)
    assert (log["lower"].to_numpy() <= log["value"].to_numpy()).all()


def test_scheduled_category_codes_are_recovered():
    truth = np.resize([10, 10, 90, 20, 35, 35, 10, 90], STEPS.size)
    np.testing.assert_array_equal(complete_series(truth, build_gap_mask(5, 37))[0], truth)


def test_a_quantity_with_a_coarse_resolution_is_not_categorical(rng):
    truth = 10 * (8 + 5 * np.sin(STEPS / 4) + rng.normal(size=STEPS.size)).round().astype(int)
    assert (complete_series(truth, build_gap_mask(3, 17))[0] % 10).any()


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize("correction_step", [293, 320])
def test_a_counter_with_a_small_correction_reverses_only_once(rng, sign, correction_step):
    truth, gap_mask = simulate_counter(rng), build_gap_mask(8, 40)
    truth[correction_step:] += truth[correction_step - 1] - truth[correction_step] - 0.01
    gap_mask[290:297] = correction_step == 293
    gap_mask[297:300] = False
    filled, _ = complete_series((sign * truth).round(2), gap_mask)
    assert np.count_nonzero(sign * np.diff(filled) < 0) == 1
    assert abs(sign * filled - truth).max() < 6


def test_a_declared_counter_is_monotonic_between_large_corrections(rng):
    truth, gap_mask = simulate_counter(rng) - 9 * (STEPS // 40), build_gap_mask(8, 40)
    gap_mask[119:122] = True
    filled, _ = complete_series(truth.round(2), gap_mask, cumulative="x")
    assert np.flatnonzero(np.diff(filled) < 0).tolist() == [39, 79, 121, *range(159, 599, 40)]


def test_a_declared_counter_with_three_observations_is_interpolated():
    filled, log = complete_series(np.arange(0.0, 14, 2), np.arange(7) % 3 > 0, cumulative="x")
    assert filled.tolist() == list(range(0, 14, 2))
    assert (log["lower"].to_numpy() < log["upper"].to_numpy()).all()


def test_a_column_cannot_be_both_cumulative_and_held():
    with pytest.raises(UsageError, match=r"hold.* and .*cumulative.* both name 'x'"):
        complete_series(STEPS, build_gap_mask(1, 9), cumulative="x", hold="x")


def test_a_gap_inside_a_stuck_run_has_an_interval_of_positive_width(rng):
    truth = (15 + 3 * np.sin(STEPS / 4) + rng.normal(size=STEPS.size)).round(2)
    truth[200:260] = 14.5
    _, log = complete_series(truth, (STEPS >= 220) & (STEPS < 226))
    assert log["value"].to_pylist() == [14.5] * 6
    assert (log["upper"].to_numpy() - log["lower"].to_numpy() > 2).all()


@pytest.mark.parametrize(("last_observation", "expected"), [(np.nan, [7, 7, 7, 7, 7]), (4, [7, 7, 7, 4, 4])])
def test_a_forward_fill_needs_one_observation(last_observation, expected):
    values = np.array([[np.nan, 7, np.nan, last_observation, np.nan]])
    config = ImputationConfig(constraints=UserConstraints(forward_filled_series=frozenset({0})), confidence_level=0.9)
    result = impute_panel(values, Grid(np.arange(5), ()), config)
    assert result.values[0].tolist() == expected
    assert (result.lower[0, 2], result.upper[0, 2]) == (min(expected), 7)


def test_a_time_window_of_zeros_has_a_positive_inverse_slope():
    transform = fit_power_transform(np.zeros((1, 50)))
    assert transform.compute_inverse_slope(np.zeros(1), np.zeros(1, int)) > 0


@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_series_that_is_zero_in_one_time_window_has_finite_intervals(rng, monkeypatch):
    monkeypatch.setattr(ResidualConfig, "min_window_length", 256)
    truth = rng.gamma(4, 1, (1100, 2)).round(2)
    truth[:400, 0] = truth[650:, 0] = 0
    data = np.where(build_gap_mask(2, 25, 1100)[:, None], np.nan, truth)
    _, log, _ = complete_with_details(data)
    is_varying = np.array(log["series"].to_pylist()) == "1"
    widths = (log["upper"].to_numpy() - log["lower"].to_numpy())[is_varying]
    assert ((widths > 2) & (widths < 20)).all()

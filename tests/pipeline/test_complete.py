"""The `complete` pipeline, through the Python interface."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pytest

from tscomplete_cli import FillWarning, InputError, LimitExceeded, UsageError, complete, complete_with_details
from tscomplete_cli.model.trend.estimation import Trend

STEP_COUNT = 240


@pytest.fixture
def truth():
    """Three series with a cycle of 24 steps, to two decimals."""
    rng = np.random.default_rng(1)
    wave = np.sin(2 * np.pi * np.arange(STEP_COUNT) / 24)[:, None]
    return (wave * [3, 2, -4] + [10, 0, 20] + rng.normal(0, 0.3, (STEP_COUNT, 3))).round(2)


@pytest.fixture
def data(truth):
    data = truth.copy()
    data[50:62, 0] = data[[7, 100], 1] = data[200:204, 2] = np.nan
    return data


def test_only_gaps_change_and_they_get_close_to_the_truth(data, truth):
    before, gaps = data.copy(), np.isnan(data)
    filled = complete(data)
    np.testing.assert_array_equal(data, before)
    np.testing.assert_array_equal(filled[~gaps], data[~gaps])
    np.testing.assert_array_equal(filled, filled.round(2))
    assert np.sqrt(np.mean((filled - truth)[gaps] ** 2)) < 0.5


def test_the_fills_table_lists_what_was_written(data):
    filled, fills, _ = complete_with_details(data)
    series, step = np.isnan(data).T.nonzero()
    assert fills.column_names[:6] == ["time", "series", "value", "lower", "upper", "gap_steps"]
    assert fills["fill_column"].equals(fills["series"])
    assert fills["fill_at_edge"].to_pylist() == [0] * 18
    assert list(map(int, fills["time"].to_pylist())) == step.tolist()
    assert fills["series"].to_pylist() == list(map(str, series))
    assert fills["value"].to_pylist() == filled[step, series].tolist()
    assert fills["gap_steps"].to_pylist() == [12] * 12 + [1, 1] + [4] * 4
    assert all(row["lower"] <= row["value"] <= row["upper"] for row in fills.to_pylist())


def test_intervals_do_not_change_the_fills(data):
    np.testing.assert_array_equal(complete_with_details(data).data, complete(data))


def test_a_higher_level_is_wider(data):
    def compute_mean_width(level):
        fills = complete_with_details(data, level=level).fills
        return np.subtract(fills["upper"], fills["lower"]).mean()

    assert compute_mean_width(0.95) > 2 * compute_mean_width(0.5)


def test_intervals_are_computed_only_if_an_option_needs_them(data, tmp_path):
    def get_reported_level(**options):
        complete(data, report=tmp_path / "run.json", **options)
        return json.loads((tmp_path / "run.json").read_text())["level"]

    assert get_reported_level() is None
    assert get_reported_level(max_error=5) == 0.9


def test_samples_depend_on_the_seed_and_preserve_observations(data):
    first, again, other = (complete(data, sample=True, seed=seed) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert (first != other)[np.isnan(data)].mean() > 0.8
    assert (first == data)[~np.isnan(data)].all()


@pytest.mark.parametrize("sample", [False, True])
def test_bounds_hold_even_between_two_last_digits(data, sample):
    with pytest.warns(FillWarning, match="outside bounds in '0'"):
        _, fills, _ = complete_with_details(data, bounds=["0=9.004:11.006", "-50:50"], sample=sample)
    rows = [row for row in fills.to_pylist() if row["series"] == "0"]
    assert max(row["value"] for row in rows) == 11.0
    assert all(9.004 <= row["lower"] <= row["value"] <= row["upper"] <= 11.006 for row in rows)


def test_other_series_inform_the_fit_unless_they_are_excluded():
    walk = np.random.default_rng(2).normal(size=STEP_COUNT).cumsum().round(2)
    data = np.c_[walk, 2 * walk + 1]
    data[100:140, 0] = data[10, 1] = np.nan
    selected, excluded = complete(data, columns=0), complete(data, exclude=1)
    assert np.isnan([selected[10, 1], excluded[10, 1]]).all()
    assert np.std(selected[:, 0] - walk) < np.std(excluded[:, 0] - walk) / 3


def test_denoise_replaces_the_observations_of_the_chosen_series_only(data):
    fitted = complete(data, denoise=True, trend_only=True, columns=[0])
    assert (fitted[:, 0] != data[:, 0]).mean() > 0.9
    np.testing.assert_array_equal(fitted[:, 1:], data[:, 1:])


def test_the_report_accounts_for_every_gap(data):
    counter = np.r_[np.arange(120) * 3 + 500, np.arange(120) * 3] + np.arange(STEP_COUNT) % 2
    counter = np.where(abs(np.arange(STEP_COUNT) - 120) < 2, np.nan, counter)
    data = np.c_[data, counter, np.full(STEP_COUNT, np.nan)]
    data[:2, 1] = np.nan
    report = complete_with_details(data, max_gap=5, edges="end", columns=[0, 1, 3, 4]).report
    assert [(series["filled"], series["left"]) for series in report["series"]] == [
        (0, {"too_long": 12}),
        (2, {"edge": 2}),
        (0, {"not_selected": 4}),
        (0, {"meter_reset": 3}),
        (0, {"too_few_readings": STEP_COUNT}),
    ]
    cells = report["cells"]
    assert cells["missing"] == np.isnan(data).sum() == 2 + sum(cells["left"].values())
    assert report["rank"] in [row["rank"] for row in report["criterion"]]
    json.dumps(report, allow_nan=False)


def test_a_table_with_too_few_observations_is_unchanged():
    data = np.array([1, np.nan, np.nan, 2])
    same, fills, report = complete_with_details(data)
    np.testing.assert_array_equal(same, data)
    assert (len(fills), report["rank"], report["criterion"]) == (0, None, [])


def test_a_failed_fit_is_not_reported_as_a_counter_reset(data, monkeypatch):
    monkeypatch.setattr(Trend, "evaluate_series", lambda *_: np.nan)
    with pytest.raises(InputError, match="overflowed"):
        complete(data, trend_only=True)


def test_a_long_edge_gets_a_warning_that_says_whether_it_is_filled(data):
    data[-40:, 1] = np.nan
    with pytest.warns(FillWarning, match="long edge, of up to 40 steps, was filled in '1'"):
        complete(data)
    with pytest.warns(FillWarning, match="'1' stopped reporting"):
        assert np.isnan(complete(data, edges="start")[-40:, 1]).all()


def test_a_stuck_sensor_gets_a_warning_and_na_fixes_it(data, truth):
    data[120:170, 2] = 0
    with pytest.warns(FillWarning, match="stuck in '2'"):
        assert (complete(data)[120:170, 2] == 0).all()
    assert np.abs(complete(data, na="2=0") - truth)[120:170, 2].max() < 1.5


def test_max_missing_is_judged_on_the_worst_chosen_series(data):
    complete(data, max_missing=12 / STEP_COUNT)
    complete(data, max_missing=0.02, columns=[1, 2])
    with pytest.raises(LimitExceeded, match=r"'0' lacks 5\.0%"):
        complete(data, max_missing=0.04)


def test_max_error_is_judged_on_the_worst_series_that_has_fills(data):
    noise = np.random.default_rng(3).normal(size=STEP_COUNT).round(2)
    data = np.c_[data, noise]
    complete(data, max_error=0.5)
    data[30:40, 3] = np.nan
    with pytest.raises(LimitExceeded, match="fills of '3'"):
        complete(data, max_error=0.5)


def test_the_factors_rebuild_the_trend(data, tmp_path):
    data = np.c_[np.full(STEP_COUNT, np.nan), data]
    options = {"period": 24, "rank": 2, "trend_only": True, "denoise": True, "decimals": 8}
    fitted = complete(data, factors=tmp_path / "factors", **options)
    u, v = (np.loadtxt(tmp_path / f"factors/{x}.csv", delimiter=",", skiprows=1) for x in "UV")
    assert u[:, 0].tolist() == [1, 2, 3]
    np.testing.assert_allclose(u[:, 1] + v[:, 1:] @ u[:, 2:].T, fitted[:24, 1:], atol=1e-4)


def test_a_basis_file_gives_the_shape_of_the_trend(tmp_path):
    shape = np.random.default_rng(4).normal(size=60)
    truth = np.outer(shape, [1, -2, 3]) + np.array([5, 6, 7])
    data = truth.copy()
    data[20:30, :] = np.nan
    pyarrow.csv.write_csv(pa.table({"one": np.ones(60), "shape": shape}), tmp_path / "basis.csv")
    filled = complete(data, basis=tmp_path / "basis.csv", trend_only=True)
    np.testing.assert_allclose(filled, truth, atol=0.02)


@pytest.mark.parametrize("text", ["a,b\n1,2\n3,\n", "a,b\n1,2\n3,x\n", "a,b\n", "a,b\n1,2\n3,4\n"])
def test_a_bad_basis_file_is_rejected(data, tmp_path, text):
    (tmp_path / "basis.csv").write_text(text)
    with pytest.raises(InputError, match=r"^basis "):
        complete(data, basis=tmp_path / "basis.csv")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("level", 90),
        ("edges", "left"),
        ("max_gap", "soon"),
        ("max_missing", 20),
        ("max_error", -1),
        ("decimals", -1),
        ("seed", -1),
        ("period", "daily"),
        ("bounds", "5"),
        ("bounds", "5:1"),
        ("bounds", "nan:"),
    ],
)
def test_a_wrong_value_names_its_keyword(data, name, value):
    with pytest.raises(UsageError, match=f"^{name} must be "):
        complete(data, **{name: value})

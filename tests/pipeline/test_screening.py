"""Which empty cells are gaps, and what happens to bad observations."""

import csv
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import tscomplete_cli
from tscomplete_cli import FillWarning, LimitExceeded, UsageError
from tscomplete_cli.cli.app import run_command

pytestmark = pytest.mark.filterwarnings("ignore::tscomplete_cli.FillWarning")

STEP_COUNT = 480
STEPS = np.arange(STEP_COUNT)
TIMES = np.datetime64("2024-05-06T00", "s") + STEPS * np.timedelta64(1, "h")


def build_columns():
    rng, cycle = np.random.default_rng(0), np.sin(STEPS * 2 * np.pi / 24)
    levels = {"a": 1000, "b": 20, "c": 50}
    return {name: (level + 5 * cycle + rng.normal(0, 0.3, STEP_COUNT)).round(2) for name, level in levels.items()}


def complete_columns(columns, times=TIMES, /, **options):
    table = pa.table({"time": times} | {name: pa.array(cells, from_pandas=True) for name, cells in columns.items()})
    details = tscomplete_cli.complete_with_details(table, **options)
    return {name: details.data[name].to_numpy() for name in columns}, details


def write_csv(columns, path="in.csv"):
    rows = zip(TIMES, *columns.values(), strict=True)
    lines = (",".join("" if str(cell) == "nan" else str(cell) for cell in row) for row in rows)
    Path(path).write_text("\n".join([",".join(["time", *columns]), *lines]) + "\n")


def read_csv(path):
    return list(csv.DictReader(Path(path).read_text().splitlines()))


@pytest.mark.parametrize("interval", [2, 3, 6, 24])
def test_a_slower_series_is_filled_only_at_its_own_times(interval):
    columns, is_sampled = build_columns(), interval - 1 == STEPS % interval
    columns["c"][~is_sampled | (7 * interval - 1 == STEPS)] = np.nan
    filled, details = complete_columns(columns)
    assert (np.isfinite(filled["c"]) == is_sampled).all()
    assert details.report["cells"]["left"]["unsampled"] == np.count_nonzero(~is_sampled)
    assert np.isfinite(complete_columns(columns, upsample="c")[0]["c"]).all()


def test_a_monthly_series_in_a_daily_table_follows_the_calendar():
    days = np.datetime64("2022-01-01") + STEPS.astype("m8[D]")
    is_month_end = days.astype("M8[M]") != (days + np.timedelta64(1, "D")).astype("M8[M]")
    columns = build_columns()
    columns["c"][~is_month_end | (days == np.datetime64("2022-02-28"))] = np.nan
    assert (np.isfinite(complete_columns(columns, days)[0]["c"]) == is_month_end).all()


@pytest.mark.parametrize(("max_gap", "is_filled"), [("2", True), ("1", False), ("8h", True), ("7h", False)])
def test_max_gap_counts_the_samples_of_a_slower_series(max_gap, is_filled):
    columns = build_columns()
    columns["c"][(STEPS % 4 != 0) | np.isin(STEPS, (100, 104))] = np.nan
    assert (np.isfinite(complete_columns(columns, max_gap=max_gap)[0]["c"][[100, 104]]) == is_filled).all()


def test_phases_that_are_never_observed_stay_empty():
    columns, is_night = build_columns(), STEPS % 24 < 8
    columns["b"][is_night] = columns["b"][132:135] = np.nan
    assert (np.isnan(complete_columns(columns)[0]["b"]) == is_night).all()


def test_a_weekly_schedule_with_several_short_pauses_stays_empty():
    steps = np.arange(6 * 168)
    is_peak = (steps % 168 < 120) & (steps % 24 >= 7) & (steps % 24 < 22)
    values = np.random.default_rng(0).normal(20, 1, steps.size).round(2)
    columns = {"total": values, "off_peak": np.where(is_peak | (steps == 300), np.nan, values)}
    filled = complete_columns(columns, TIMES[0] + steps.astype("m8[h]"))[0]
    assert (np.isnan(filled["off_peak"]) == is_peak).all()


@pytest.mark.parametrize("seed", range(5))
def test_random_sparsity_is_filled(seed):
    columns, rng = build_columns(), np.random.default_rng(seed)
    for values in columns.values():
        values[rng.random(STEP_COUNT) < 0.9] = np.nan
    assert np.isfinite(list(complete_columns(columns)[0].values())).all()


def test_a_column_of_one_mark_stays_as_it_is():
    columns = build_columns() | {"event": np.where(np.isin(STEPS, (5, 40, 41, 200, 333)), 1.0, np.nan)}
    np.testing.assert_array_equal(complete_columns(columns)[0]["event"], columns["event"])


def test_an_edge_longer_than_the_observed_span_needs_edges():
    columns = build_columns()
    columns["b"][100:] = columns["b"][:5] = np.nan
    with pytest.warns(FillWarning, match="'b' stopped reporting, and missed up to 380 observations"):
        assert (np.isfinite(complete_columns(columns)[0]["b"]) == (STEPS < 100)).all()
    assert np.isfinite(complete_columns(columns, edges="both")[0]["b"]).all()


def test_a_very_long_interior_gap_gets_a_warning():
    columns = build_columns()
    columns["b"][100:400] = np.nan
    with pytest.warns(FillWarning, match="a very long gap, of up to 300 steps, was filled in 'b'"):
        complete_columns(columns)


def test_max_missing_counts_from_the_first_observation():
    columns = build_columns()
    columns["b"][:460] = columns["b"][470] = np.nan
    assert np.isfinite(complete_columns(columns, max_missing=0.05)[0]["b"][470])
    with pytest.raises(LimitExceeded, match=r"'b' lacks 5\.0%"):
        complete_columns(columns, max_missing=0.04)


def test_dropouts_stay_in_the_table_and_out_of_the_fit():
    columns, expected = build_columns(), build_columns()["a"]
    dropouts, gaps = np.r_[30:37, 111:118, 260:266, 407:414], np.r_[37:40, 108:111, 300:303]
    columns["a"][dropouts], columns["a"][gaps] = 0, np.nan
    with pytest.warns(FillWarning, match="in 'a': the fit ignores 27 observations, the first 0 at 2024-05-07 06:00"):
        filled = complete_columns(columns)[0]["a"]
    assert (filled[dropouts] == 0).all()
    assert abs(filled - expected)[gaps].max() < 1.5
    assert abs(complete_columns(columns, replace="sentinel")[0]["a"] - expected).max() < 1.5


def test_replace_lists_each_original_and_reason():
    columns, expected = build_columns(), build_columns()
    columns["a"][50], columns["b"][200:240], columns["c"][300], columns["c"][10] = 6553.5, 21.37, 900, np.nan
    filled, details = complete_columns(columns, replace="all", bounds="c=0:100", flags=True)
    replacements = {(row["series"], row["original"], row["reason"]) for row in details.fills.to_pylist()}
    assert replacements == {
        ("a", 6553.5, "outlier"),
        ("b", 21.37, "stuck"),
        ("c", 900, "out-of-bounds"),
        ("c", None, "missing"),
    }
    for name in columns:
        is_bad = columns[name] != expected[name]
        assert ((filled[name] != columns[name]) <= is_bad).all()
        assert (details.data[f"{name}_filled"].to_numpy() == is_bad).all()
        assert abs(filled[name] - expected[name]).max() < 1.5
    assert details.report["series"][1]["replaced"] == {"stuck": 40}


def test_replace_keeps_the_observation_at_which_a_sensor_froze():
    columns = build_columns()
    columns["b"][200:240] = columns["b"][199]
    details = complete_columns(columns, replace="stuck")[1]
    np.testing.assert_array_equal(details.fills["time"].to_numpy(), TIMES[200:240])


def test_replace_finds_a_value_that_is_wrong_only_for_its_time():
    columns, expected = build_columns(), build_columns()["b"]
    columns["b"][246] = 20  # The peak of the cycle is 25.
    assert abs(complete_columns(columns, replace="outlier")[0]["b"][246] - expected[246]) < 1.5


@pytest.mark.parametrize("options", [{"keep_value": "6553.5"}, {"columns": "b"}, {"hold": "a"}, {"max_gap": "0"}])
def test_an_observation_that_is_not_replaced_stays(options):
    columns = build_columns()
    columns["a"][50] = 6553.5
    assert complete_columns(columns, replace="outlier", **options)[0]["a"][50] == 6553.5


@pytest.mark.parametrize(("good", "bad", "value"), [("V", "I", "i"), (0, 3, "3.0"), ("ok", "a:b=c", "a:b=c")])
def test_invalid_if_uses_a_quality_column(good, bad, value):
    columns, expected, is_invalid = build_columns(), build_columns(), (STEPS >= 100) & (STEPS < 110)
    columns["a"] += 3 * is_invalid
    columns["check"] = np.where(is_invalid, bad, good)
    filled = complete_columns(columns, invalid_if=f"a:check={value}", replace="invalid")[0]
    assert abs(filled["a"] - expected["a"]).max() < 1.5
    assert (filled["b"] == expected["b"]).all()


def test_an_unused_quality_column_gets_a_warning_unless_it_only_explains_gaps():
    columns = build_columns() | {"a_qc": np.where(STEPS == 100, "I", "V")}
    assert "'a_qc' went unused" in complete_columns(columns)[1].report["warnings"][0]
    assert not complete_columns(columns, exclude="a_qc")[1].report["warnings"]
    columns["a"][100] = np.nan
    assert not complete_columns(columns)[1].report["warnings"]


@pytest.mark.parametrize("options", [{"replace": "spike"}, {"invalid_if": "a"}, {"invalid_if": "a:status=1"}])
def test_an_invalid_option_is_rejected(options):
    with pytest.raises(UsageError):
        complete_columns(build_columns(), **options)


def test_replacements_survive_runs_in_place(run_in_process):
    columns = build_columns()
    columns["a"][50] = 6553.5
    is_censored = columns["b"] < 16
    write_csv(columns | {"b": np.where(is_censored, "<16", columns["b"].astype(str))})
    arguments = "in.csv", "-o", "in.csv", "--fills", "fills.csv", "--keep", "fills.csv"
    run_in_process(*arguments, "--replace", "outlier,censored")
    table, fills = read_csv("in.csv"), read_csv("fills.csv")
    censored_fills = [row for row in fills if row["reason"] == "censored"]
    assert len(censored_fills) == is_censored.sum()
    assert all(float(row["value"]) <= float(row["upper"]) <= 16 for row in censored_fills)
    assert [row["original"] for row in fills if row["reason"] == "outlier"] == ["6553.5"]
    for options in ((), ("--max-gap", "0"), ("--replace", "all")):
        run_in_process(*arguments, *options)
        assert (read_csv("in.csv"), read_csv("fills.csv")) == (table, fills)


def test_a_sentinel_in_one_row_of_a_step_does_not_enter_the_fit(run_in_process):
    columns = build_columns()
    expected = columns["b"].copy()
    columns["b"][[31, 100, 171, 260, 333]], columns["b"][102:104] = -999, np.nan
    write_csv(columns)
    run_in_process("in.csv", "-o", "out.csv", "--step", "2h", "--replace", "sentinel")
    actual = np.array([float(row["b"] or "nan") for row in read_csv("out.csv")])
    assert np.nanmax(abs(actual - expected)[102:104]) < 2.5
    assert actual[101] == expected[101]


def test_inspect_lists_each_bad_observation(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    columns = build_columns()
    columns["a"][[24, 49]], columns["c"][STEPS % 4 != 0] = (6553.5, -1), np.nan
    write_csv(columns)
    run_command(["inspect", "in.csv", "--json", "--bounds", "a=0:"])
    first, _, last = json.loads(capfd.readouterr().out)["series"]
    assert first["bad"] == [
        {"time": "2024-05-07T00:00:00", "value": 6553.5, "reason": "outlier"},
        {"time": "2024-05-08T01:00:00", "value": -1, "reason": "out-of-bounds"},
    ]
    assert (last["missing"], last["unscheduled"]) == (0, {"unsampled": 360})


def test_a_held_series_needs_only_one_observation():
    columns = build_columns() | {"valve": np.where(STEPS == 3, 40.0, np.nan)}
    assert (complete_columns(columns, hold="valve")[0]["valve"] == 40).all()

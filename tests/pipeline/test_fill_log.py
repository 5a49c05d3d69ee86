"""Incremental runs with --keep."""

import csv
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

from tscomplete_cli import InputError, complete, complete_with_details

CLOSED, OPEN = slice(40, 46), slice(97, 104)
FIRST_RUN = 100


@pytest.fixture(params=[("fills.csv", np.float32), ("fills.parquet", np.float64)])
def run_job(request, tmp_path):
    """Fills two series that start at the given hour, as one cron job does."""
    name, dtype = request.param

    def run_job(data, start=0, **options):
        times = np.datetime64("2024-05-06T00", "s") + (start + np.arange(len(data))).astype("m8[h]")
        columns = {"time": times, "=a": data[:, 0].astype(dtype), "007": data[:, 1].astype(dtype)}
        files = {"keep": tmp_path / name, "fills": tmp_path / name}
        table, fills, _ = complete_with_details(pa.table(columns), **files, **options)
        return np.c_[table["=a"], table["007"]].astype(float).round(2), fills

    return run_job


@pytest.fixture
def export():
    data = np.random.default_rng(5).normal(size=(160, 2)).cumsum(axis=0).round(2)
    data[CLOSED, 0] = data[OPEN, 1] = np.nan
    return data


def test_closed_gaps_keep_their_fills_and_open_gaps_are_refilled(run_job, export):
    first, listed = run_job(export[:FIRST_RUN])
    second, relisted = run_job(export)
    fresh = complete(export)
    assert relisted[:6].equals(listed[:6])
    np.testing.assert_array_equal(second[CLOSED, 0], first[CLOSED, 0])
    assert (fresh[CLOSED, 0] != first[CLOSED, 0]).any()
    np.testing.assert_allclose(second[OPEN, 1], fresh[OPEN, 1], atol=0.011)


def test_an_earlier_fill_in_the_input_is_not_an_observation(run_job, export):
    first, _ = run_job(export[:FIRST_RUN])
    appended, fills = run_job(np.r_[first, export[FIRST_RUN:]])
    assert fills["gap_steps"].to_pylist() == [6] * 6 + [7] * 7
    np.testing.assert_allclose(appended[OPEN, 1], complete(export)[OPEN, 1], atol=0.011)
    np.testing.assert_array_equal(run_job(appended)[0], appended)


def test_a_late_observation_replaces_its_fill(run_job, export):
    first, _ = run_job(export)
    first[42, 0] += 0.01
    second, fills = run_job(first)
    np.testing.assert_allclose(second, first)
    assert fills["gap_steps"].to_pylist()[:5] == [2, 2, 3, 3, 3]


def test_a_gap_that_outgrows_max_gap_loses_its_earlier_fills(run_job, export):
    first, _ = run_job(export[:FIRST_RUN], max_gap=6)
    assert not np.isnan(first).any()
    second, fills = run_job(np.r_[first, export[FIRST_RUN:]], max_gap=6)
    assert np.isnan(second[OPEN, 1]).all()
    assert len(fills) == 6


def test_a_rolling_export_keeps_the_fills_that_it_still_has(run_job, export):
    first, _ = run_job(export)
    np.testing.assert_array_equal(run_job(export[43:], start=43)[0], first[43:])


@pytest.mark.parametrize("text", ["a,b\n1,2\n", "time,series,value,lower,upper,gap_steps\n1,0,x,1,1,1\n"])
def test_another_kind_of_file_is_rejected(export, tmp_path, text):
    (tmp_path / "other.csv").write_text(text)
    with pytest.raises(InputError, match=r"other\.csv"):
        complete(export, keep=tmp_path / "other.csv")


def test_a_run_with_no_fills_leaves_a_file_that_the_next_can_read(run_job, export):
    assert len(run_job(export[:30])[1]) == 0
    assert len(run_job(export)[1]) == 13


IN_PLACE = "in.csv", "-o", "in.csv", "--keep", "fills.csv", "--fills", "fills.csv"


def read_rows(name):
    return list(csv.DictReader(Path(name).read_text().splitlines()))


def test_a_gap_that_closes_at_the_same_length_is_filled_as_in_a_single_run(run_job, export):
    first, _ = run_job(export[: OPEN.stop])
    second, _ = run_job(export)
    np.testing.assert_allclose(second[OPEN, 1], complete(export)[OPEN, 1], atol=0.011)
    assert abs(second[OPEN, 1] - first[OPEN, 1]).max() > 0.1


def test_intervals_follow_the_current_level(run_job, export):
    narrow, wide = (run_job(export, level=level)[1] for level in (0.5, 0.99))
    assert wide["value"].equals(narrow["value"])
    assert (wide["upper"].to_numpy() > narrow["upper"].to_numpy()).all()
    assert set(wide["fill_level"].to_pylist()) == {0.99}


@pytest.mark.filterwarnings("ignore:a value is outside bounds")
def test_only_the_gap_that_violates_a_new_constraint_is_filled_again(run_job, export):
    first, _ = run_job(export)
    limit = first[CLOSED, 0].max() - 0.05
    second, _ = run_job(export, bounds=f"=a=:{limit}")
    assert second[CLOSED, 0].max() <= limit
    np.testing.assert_array_equal(second[:, 1], first[:, 1])
    np.testing.assert_array_equal(run_job(export, hold="007")[0][OPEN, 1], export[OPEN.start - 1, 1])


def test_a_late_observation_that_equals_its_fill_stays_in_a_fresh_export(run_job, export):
    first, _ = run_job(export[:FIRST_RUN])
    export[OPEN.start, 1] = first[OPEN.start, 1]
    second, fills = run_job(export)
    assert second[OPEN.start, 1] == first[OPEN.start, 1]
    assert len(fills) == 6 + 6


@pytest.mark.parametrize("flags", [("--exclude", "x"), ("--exclude", "a/x"), ("--columns", "y")])
def test_a_long_table_remembers_fills_while_their_series_is_left_out(run_in_process, export, flags):
    rows = [f"{i},{site},{x + k:.2f},{y:.2f}\n" for k, site in enumerate("ab") for i, (x, y) in enumerate(export)]
    Path("in.csv").write_text("step,site,x,y\n" + "".join(rows).replace("nan", ""))
    run_in_process(*IN_PLACE)
    table, log = read_rows("in.csv"), read_rows("fills.csv")
    run_in_process(*IN_PLACE, *flags)
    assert read_rows("in.csv") == table
    run_in_process(*IN_PLACE)
    assert (read_rows("in.csv"), read_rows("fills.csv")) == (table, log)
    assert len(log) == 2 * 13


@pytest.mark.parametrize("is_absent", [True, False])
def test_a_late_row_that_equals_the_fill_is_an_observation(run_in_process, is_absent):
    lines = ["step,x", "0,1", "1,2", "2,3", "3,", "4,5", "5,6", "6,7"]
    Path("in.csv").write_text("\n".join([line for line in lines if line != "3," or not is_absent]) + "\n")
    run_in_process(*IN_PLACE, "--add-rows")
    assert read_rows("in.csv")[3] == {"step": "3", "x": "4"}
    with open("in.csv", "a") as file:
        file.write("3,4\n")
    expected = [line for line in lines if line != "3," or not is_absent] + ["3,4"]
    for _ in range(2):
        run_in_process(*IN_PLACE, "--add-rows")
        assert Path("in.csv").read_text().splitlines() == expected
        assert read_rows("fills.csv") == []
    assert sorted(path.name for path in Path().iterdir()) == ["fills.csv", "in.csv"]


def test_the_repeated_hour_of_autumn_is_found_again(run_in_process):
    hours = ["00", "01", "02", "02", "03", "04", "05"]
    cells = ["1.5", "2.5", "3.0", "", "2.0", "1.0", "2.5"]
    rows = map("2031-10-26 {}:00,{}\n".format, hours, cells, strict=True)
    Path("in.csv").write_text("time,x\n" + "".join(rows))
    run_in_process(*IN_PLACE, "--tz", "Europe/Paris")
    first = read_rows("in.csv"), read_rows("fills.csv")
    run_in_process(*IN_PLACE, "--tz", "Europe/Paris")
    assert (read_rows("in.csv"), read_rows("fills.csv")) == first
    assert len(first[1]) == 1


@pytest.mark.parametrize(("cell", "logged"), [("4.082e+04", 40822), ("4.090e+04", 40900), ("", 40900)])
def test_a_log_of_version_1_is_reused(run_in_process, cell, logged):
    cells = ["4.011e+04", "4.152e+04", cell, "4.033e+04", "4.124e+04"]
    Path("in.csv").write_text("step,x\n" + "".join(f"{i},{c}\n" for i, c in enumerate(cells)))
    Path("fills.csv").write_text(f"time,series,value,lower,upper,gap_steps\n2,x,{logged},1,9e9,1\n")
    run_in_process(*IN_PLACE)
    (fill,) = read_rows("fills.csv")
    assert read_rows("in.csv")[2]["x"] == f"{logged:.3e}" == f"{float(fill['value']):.3e}"
    assert 30_000 < float(fill["lower"]) < float(fill["upper"]) < 50_000

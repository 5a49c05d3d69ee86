import io
import json

import numpy as np
import pandas as pd
import pytest

SMALL = ("simulate", "--series", 12, "--steps", 120, "--rank", 2)


def read_frame(text):
    return pd.read_csv(io.StringIO(text), index_col=0)


def test_the_panel_is_its_truth_with_gaps(tscomplete, tmp_path):
    process = tscomplete(*SMALL, "--truth", "truth.csv", "--trend", "trend.parquet")
    panel, truth = read_frame(process.stdout), read_frame((tmp_path / "truth.csv").read_text())
    trend = pd.read_parquet(tmp_path / "trend.parquet").set_index("time")
    assert panel.shape == (120, 12)
    assert panel.equals(truth.where(panel.notna()))
    assert 0 < np.abs(truth - trend).to_numpy().max() < 0.1
    assert process.stdout == tscomplete(*SMALL).stdout != tscomplete(*SMALL, "--seed", 1).stdout


def test_complete_recovers_the_trend_through_a_pipe(tscomplete, tmp_path):
    panel = tscomplete(*SMALL, "--observed", 0.6, "--trend", "trend.csv").stdout
    filled = read_frame(tscomplete("complete", "--report", "run.json", stdin=panel).stdout)
    report = json.loads((tmp_path / "run.json").read_text())
    assert report["rank"] == 2
    assert np.abs(filled - read_frame((tmp_path / "trend.csv").read_text())).to_numpy().max() < 0.1


@pytest.mark.parametrize(
    ("flags", "times"),
    [
        ((), ["1", "2"]),
        (("--step", "15min"), ["2024-01-01 00:00:00", "2024-01-01 00:15:00"]),
        (("--start", "2020-12-15", "--step", "3mo"), ["2020-12-15", "2021-03-15"]),
        (("--start", "2020-01-01T01:00+01:00"), ["2020-01-01 00:00:00Z", "2020-01-01 01:00:00Z"]),
    ],
)
def test_start_and_step_set_the_time_column(tscomplete, flags, times):
    lines = tscomplete(*SMALL, *flags).stdout.splitlines()
    assert [line.split(",")[0] for line in lines[:3]] == ["time", *times]


@pytest.mark.parametrize(
    "flags",
    [
        ("--start", "noon"),
        ("--step", "0h"),
        ("--step", "100y"),
        ("--step", "1mo", "--start", "2020-01-31"),
        ("--period", "1d"),
        ("--truth", "a.csv", "-o", "a.csv"),
    ],
)
def test_a_bad_flag_is_named_and_nothing_is_written(tscomplete, tmp_path, flags):
    process = tscomplete(*SMALL, *flags, code=2)
    assert flags[0] in process.stderr
    assert (process.stdout, list(tmp_path.iterdir())) == ("", [])

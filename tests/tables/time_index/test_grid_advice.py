"""Following the advice in a message about the time grid gives the right output."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tscomplete_cli.errors import InputError
from tscomplete_cli.tables.options import ReadOptions
from tscomplete_cli.tables.reader import read_table

FLAG_PATTERN = r"--(?:step|id|bad-rows) (?:'[^']*'|[\w.]+)"


@pytest.fixture
def complete_frame(run_in_process):
    def complete_frame(frame, *flags):
        frame.to_csv("in.csv", index=False)
        run_in_process("in.csv", "-o", "out.csv", *flags)
        return pd.read_csv("out.csv")

    return complete_frame


@pytest.fixture
def get_advice(complete_frame):
    def get_advice(frame, cause, *flags):
        """Return the flags with values in the error message, which must match `cause`."""
        with pytest.raises(InputError, match=cause) as error:
            complete_frame(frame, *flags)
        advice = str(error.value).partition(";")[2]
        return shlex.split(" ".join(re.findall(FLAG_PATTERN, advice)))

    return get_advice


def build_frame(times, level=20.0):
    """Return a slow linear series with a gap in row 20, and its value there."""
    values = (level + np.arange(len(times)) / 100).round(2)
    return pd.DataFrame({"time": times, "x": np.where(np.arange(len(times)) == 20, np.nan, values)}), values[20]


def list_hours(count=60, start="2031-05-08"):
    return pd.date_range(start, periods=count, freq="h").strftime("%F %T").tolist()


@pytest.mark.parametrize(
    ("bad_time", "cause"), [("2031-05-09 99:00:00", "cannot be read"), ("1970-01-01 00:00:00", "is far from")]
)
def test_bad_time_is_passed_through(get_advice, complete_frame, bad_time, cause):
    frame, expected = build_frame([*list_hours(), bad_time])
    frame.loc[60, "x"] = 500
    output = complete_frame(frame, *get_advice(frame, cause))
    assert output["x"][20] == pytest.approx(expected, abs=0.02)
    assert output.loc[60].tolist() == [bad_time, 500]


def test_clock_without_daylight_saving_is_read_without_tz(get_advice, complete_frame):
    frame, expected = build_frame(list_hours(start="2031-03-29"))
    get_advice(frame, "omit --tz", "--tz", "Europe/Paris")
    assert complete_frame(frame)["x"][20] == pytest.approx(expected, abs=0.02)


def test_repeated_hour_is_resolved_by_tz(get_advice, complete_frame):
    times = pd.date_range("2018-02-17", periods=60, freq="h", tz="America/Sao_Paulo").strftime("%F %T")
    frame, expected = build_frame(times)
    get_advice(frame, "give --tz")
    assert complete_frame(frame, "--tz", "America/Sao_Paulo")["x"][20] == pytest.approx(expected, abs=0.02)


def test_single_repeated_date_is_passed_through(get_advice, complete_frame):
    frame, expected = build_frame(pd.date_range("2031-05-01", periods=60))
    frame.loc[60] = frame["time"][21], 500
    output = complete_frame(frame, *get_advice(frame, "remove one, or pass"))
    assert output["x"][20] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("repeated_count", [25, 200])
def test_repeated_times_name_every_id_column(get_advice, complete_frame, repeated_count):
    days = pd.date_range("2031-01-01", periods=200)
    monitors = [("north", 1, 200, 20), ("south", 1, 200, 40), ("south", 2, repeated_count, 60)]
    frame = pd.concat(
        build_frame(days[:count], level)[0].assign(**{"site name": site, "unit": unit})
        for site, unit, count, level in monitors
    )
    flags = get_advice(frame, "repeats the time", "--id", "site name")
    assert flags == ["--id", "site name", "--id", "unit"]
    assert complete_frame(frame, *flags)["x"][[20, 220, 420]].tolist() == pytest.approx([20.2, 40.2, 60.2], abs=0.05)


def test_replicates_are_averaged_at_their_own_step(get_advice, complete_frame):
    times = pd.date_range("2031-01-01", periods=60, freq="2h")
    frame = pd.concat(build_frame(times, level)[0] for level in (20, 22))
    flags = get_advice(frame, "repeats the time")
    assert flags[:2] == ["--step", "2h"]
    assert complete_frame(frame, *flags[:2])["x"][[20, 80]].tolist() == pytest.approx([21.2] * 2, abs=0.05)


def test_interleaved_sensors_name_their_id_column(get_advice, complete_frame):
    """Each probe is regular, and so is neither their union nor a site's."""
    probes = [("a", 1, "00:00", 20), ("a", 2, "00:07", 40), ("a", 3, "00:24", 60)]
    frame = pd.concat(
        build_frame(pd.date_range(f"2031-01-01 {start}:{probe * 13}", periods=60, freq="h"), level)[0].assign(
            site=site, probe=probe
        )
        for site, probe, start, level in probes
    )
    flags = get_advice(frame, "no regular grid", "--id", "site")
    assert flags == ["--id", "site", "--id", "probe"]
    assert complete_frame(frame, *flags)["x"][[20, 80, 140]].tolist() == pytest.approx([20.2, 40.2, 60.2], abs=0.05)


def test_step_for_bursts_is_affordable(get_advice, complete_frame):
    """The median spacing of seconds would give millions of steps."""
    rng = np.random.default_rng(0)
    seconds = np.cumsum(np.r_[rng.integers(20_000, 90_000, 100), rng.integers(1, 20, 400)])
    frame, expected = build_frame(pd.Timestamp("2031-01-01") + pd.to_timedelta(seconds, "s"))
    flag, step = get_advice(frame, "no regular grid")
    assert (flag, step) == ("--step", "5min")
    output = complete_frame(frame, flag, step, "--hold", "x")
    assert output["x"][20] == pytest.approx(expected - 0.01)


@pytest.mark.parametrize(
    ("times", "short_step", "expected_step"),
    [
        (pd.date_range("2031-01-01", periods=60), "1s", "1d"),
        (pd.date_range("2031-01-01", periods=60, freq="MS"), "1min", "1mo"),
        (np.arange(60) * 5, "0.0001", "5"),
    ],
)
def test_step_over_the_limit_suggests_the_spacing(get_advice, complete_frame, times, short_step, expected_step):
    frame, expected = build_frame(times)
    flags = get_advice(frame, "over the limit", "--step", short_step)
    assert flags == ["--step", expected_step]
    assert complete_frame(frame, *flags)["x"][20] == pytest.approx(expected, abs=0.02)


def test_step_restores_an_omitted_period(complete_frame):
    times = pd.date_range("2031-01-01", periods=60_000, freq="min")
    frame, _ = build_frame(times[np.r_[:100, -100:0]])
    assert len(complete_frame(frame, "--add-rows")) == 200
    (warning,) = read_table(Path("in.csv"), ReadOptions()).warnings
    flags = re.search(FLAG_PATTERN, warning)[0].split()
    output = complete_frame(frame, "--add-rows", "--hold", "x", *flags)
    assert output["time"].tolist() == times.strftime("%F %T").tolist()
    assert output["x"].notna().all()

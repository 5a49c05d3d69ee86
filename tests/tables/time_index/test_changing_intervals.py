"""Grids of tables whose sampling interval changes, and of logs that record only changes."""

import numpy as np
import pandas as pd
import pytest

START = pd.Timestamp("2031-01-06")


def build_csv(seconds):
    times = START + pd.to_timedelta(seconds, "s")
    return pd.DataFrame({"time": times, "x": np.arange(len(times))}).to_csv(index=False)


def build_schedule(day_count=14):
    """Return the seconds of four switches a day, each logged a little late."""
    seconds = (np.arange(day_count)[:, None] * 86400 + [21600, 30600, 61200, 81000]).ravel()
    return seconds + np.random.default_rng(0).integers(0, 20, seconds.size)


@pytest.mark.parametrize(
    ("spacings", "jitter", "step"),
    [
        ([900] * 190 + [60] * 120, 0, "1min"),
        ([900] * 200 + [600] * 200, 3, "5min"),
        ([1800] * 400 + [60] * 30, 0, "1min"),
        ([10800] * 300 + [5400] + [3600] * 100, 0, "1h"),
        ([86400] * 8 + [1] * 3000, 0, "1s"),
    ],
)
def test_each_row_gets_its_own_step(read, spacings, jitter, step):
    seconds = np.cumsum(spacings) + np.random.default_rng(0).integers(0, jitter + 1, len(spacings))
    table = read(build_csv(seconds))
    values = table.panel.values[0]
    assert table.description["step"] == step
    np.testing.assert_array_equal(values[~np.isnan(values)], np.arange(len(spacings)))


def test_added_rows_follow_the_phase_after_a_restart(read, fill):
    seconds = np.cumsum([3600] * 200 + [3000] + [3600] * 100)
    lines = build_csv(seconds).splitlines(keepends=True)
    assert fill(read("".join(np.delete(lines, [50, 250, 251]))), add_rows=True) == "".join(lines)


def test_schedule_gets_its_own_interval(read, fill):
    lines = build_csv(build_schedule()).splitlines(keepends=True)
    table = read("".join(np.delete(lines, 22)))
    assert table.description["step"] == "30min"
    assert fill(table, add_rows=True).splitlines()[22].startswith(lines[22][:16])


def test_log_of_changes_is_held_at_every_step(run_in_process, tmp_path):
    seconds = build_schedule()
    (tmp_path / "in.csv").write_text(build_csv(seconds))
    run_in_process("in.csv", "-o", "out.csv", "--step", "30min", "--add-rows", "--hold", "x")
    steps = seconds // 1800
    expected = np.searchsorted(steps, np.arange(steps[0], steps[-1] + 1), "right") - 1
    assert pd.read_csv("out.csv")["x"].tolist() == expected.tolist()


def test_step_as_long_as_the_spacing_keeps_closed_hours(read):
    seconds = (np.arange(14)[:, None] * 86400 + np.arange(9, 17) * 3600).ravel()
    assert read(build_csv(seconds), step="1h").panel.values.shape == (1, len(seconds))


def test_pause_in_a_log_of_changes_is_not_an_outlier(read):
    seconds = np.cumsum([*np.random.default_rng(0).uniform(1, 120, 50).round(), 2 * 86400])
    assert read(build_csv(seconds), step="30min").panel.values[0, -1] == 50

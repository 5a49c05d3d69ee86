"""A table whose rows cover little of the calendar has a small panel, and every output shows the true times."""

import io
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import date2num

from tscomplete_cli.cli.app import run_command
from tscomplete_cli.errors import InputError
from tscomplete_cli.plots.fills import draw_fills
from tscomplete_cli.plots.gap_map import draw_gap_map

START = pd.Timestamp("2031-01-06")
STARTS = {
    "consecutive": [START + pd.Timedelta(hours=77 * index) for index in range(30)],
    "overlapping": [START + pd.Timedelta(hours=31 * index) for index in range(45)],
    "years apart": [START + pd.Timedelta(hours=hours) for hours in (900_007, 13, 400_021, 400_030, 50_003)],
}
LIFETIME = 72


def build_devices(starts, lifetime=LIFETIME):
    """Return hourly series that share a daily cycle."""
    frames = []
    for index, start in enumerate(starts):
        times = pd.date_range(start, periods=lifetime, freq="h")
        values = 20 + index % 7 + 5 * np.sin(2 * np.pi * times.hour / 24)
        frames.append(pd.DataFrame({"time": times.strftime("%F %T"), "device": f"d{index}", "x": values.round(2)}))
    return pd.concat(frames, ignore_index=True)


def select_gaps(frame):
    return frame.index % LIFETIME == 10 + frame.index // LIFETIME


@pytest.fixture(params=STARTS.values(), ids=STARTS)
def devices(request):
    return build_devices(request.param)


def test_groups_overlay_in_phase(read, devices):
    table = read(devices.to_csv(index=False), id=("device",))
    assert table.panel.values.shape[1] <= 2 * LIFETIME + 24
    cycles = table.panel.values - np.arange(len(table.panel.values))[:, None] % 7
    np.testing.assert_allclose(np.nanmax(cycles, axis=0), np.nanmin(cycles, axis=0), atol=1e-9)
    assert not table.warnings


def test_simultaneous_groups_stay_simultaneous(read):
    table = read(build_devices(STARTS["years apart"]).to_csv(index=False), id=("device",))
    first_steps = (~np.isnan(table.panel.values)).argmax(axis=1)
    assert first_steps[3] - first_steps[2] == 9


def test_small_or_dense_tables_keep_the_calendar(read):
    for starts in (STARTS["consecutive"][:8], [START] * 400 + [START + pd.Timedelta(hours=100)]):
        table = read(build_devices(starts).to_csv(index=False), id=("device",))
        assert table.panel.values.shape[1] == (max(starts) - START) / pd.Timedelta(hours=1) + LIFETIME


@pytest.mark.parametrize("order", [["device", "time"], ["time", "device"]])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_added_rows_have_true_times(read, fill, devices, order, suffix):
    devices = devices.assign(device=devices["device"].str[1:].astype(int))
    text = devices[~select_gaps(devices)].sort_values(order).to_csv(index=False)
    output = fill(read(text, id=("device",)), format=suffix, add_rows=True)
    output = pd.read_csv(io.StringIO(output)) if suffix == "csv" else output.to_pandas()
    assert output["time"].astype(str).is_monotonic_increasing == (
        devices.sort_values(order)["time"].is_monotonic_increasing
    )
    assert sorted(zip(output["device"], output["time"].astype(str), strict=True)) == sorted(
        zip(devices["device"], devices["time"], strict=True)
    )


@pytest.mark.parametrize("edges", [(), ("--edges", "both")])
def test_fills_are_logged_and_kept_at_true_times(run_in_process, devices, edges):
    is_gap = select_gaps(devices)
    devices[~is_gap].to_csv("in.csv", index=False)
    flags = "--id", "device", "--add-rows", *edges, "--fills", "fills.csv"
    run_in_process("in.csv", "-o", "out.csv", *flags)
    output, fills = pd.read_csv("out.csv"), pd.read_csv("fills.csv")
    pd.testing.assert_frame_equal(output, devices, atol=0.3)
    assert fills[["time", "series"]].to_numpy().tolist() == devices[is_gap][["time", "device"]].to_numpy().tolist()

    # An earlier device changes every offset.
    earlier = build_devices([START - pd.Timedelta(hours=3001)]).assign(device="new")
    pd.concat([earlier, output]).to_csv("in.csv", index=False)
    run_in_process("in.csv", "-o", "out.csv", *flags, "--keep", "fills.csv")
    pd.testing.assert_frame_equal(pd.read_csv("fills.csv")[["time", "series", "value"]], fills.iloc[:, :3])


def test_truth_with_other_offsets_is_matched_by_time(tmp_path, capfd, devices):
    earlier = build_devices([START - pd.Timedelta(hours=3001)], 200).assign(device="new")
    pd.concat([earlier, devices]).to_csv(tmp_path / "truth.csv", index=False)
    devices.assign(x=devices["x"].mask(select_gaps(devices))).to_csv(tmp_path / "in.csv", index=False)
    run_command(
        ["evaluate", str(tmp_path / "in.csv"), "--truth", str(tmp_path / "truth.csv"), "--id", "device", "--json"]
    )
    result = json.loads(capfd.readouterr().out)
    assert result["cells"] == select_gaps(devices).sum()
    assert result["methods"]["tscomplete"]["rmse"] < 0.1


def test_plots_show_true_times(read, devices):
    table = read(devices.to_csv(index=False), id=("device",))
    values, names = table.panel.values, table.panel.names
    for index, axes in enumerate(draw_fills(names, table.time_axis, values, values, None, None).axes):
        times, observations = axes.lines[0].get_data()
        expected = devices["time"][devices["device"] == names[index]].to_numpy("M8[us]")
        np.testing.assert_array_equal(times[~np.isnan(observations)], expected)
    figure = draw_gap_map(names, table.time_axis, np.isnan(values) * 1.0, *map(np.arange, values.shape))
    expected = date2num(pd.to_datetime(devices["time"]).agg(["min", "max"]))
    np.testing.assert_allclose(figure.axes[0].dataLim.intervalx, expected, atol=0.1, rtol=0)


@pytest.mark.parametrize("session_count", [2, 12])
def test_sessions_years_apart_are_filled(run_in_process, read, session_count):
    starts = [START + pd.Timedelta(hours=60_007 * index) for index in range(session_count)]
    expected = build_devices(starts).drop(columns="device").assign(x=lambda frame: frame["x"] - frame.index // 72 % 7)
    is_gap = select_gaps(expected)
    expected[~is_gap].to_csv("in.csv", index=False)
    run_in_process("in.csv", "-o", "out.csv", "--add-rows")
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), expected, atol=0.3)
    table = read(Path("in.csv").read_text())
    assert table.panel.values.shape[1] <= 2 * len(expected)
    assert table.description["absent_rows"] == session_count


def test_plot_of_sessions_shows_one_of_them(read):
    frame = build_devices([START, START + pd.Timedelta(days=4000)]).drop(columns="device")
    table = read(frame.drop(100).to_csv(index=False))
    values = np.where(table.absent_mask, 20, table.panel.values)
    times = draw_fills(["x"], table.time_axis, table.panel.values, values, None, None).axes[0].lines[0].get_xdata()
    np.testing.assert_array_equal(times, frame["time"][LIFETIME:].to_numpy("M8[us]"))


def test_groups_with_own_clocks_keep_their_minute(read, fill):
    starts = [START + pd.Timedelta(minutes=minutes) for minutes in (7, 6_000_023, 9_000_041)]
    frame = build_devices(starts)
    output = fill(read(frame[~select_gaps(frame)].to_csv(index=False), id=("device",)), add_rows=True)
    assert [line.split(",")[0] for line in output.splitlines()[1:]] == frame["time"].tolist()


def test_short_group_in_another_year_is_not_an_outlier(read):
    frame = build_devices([START, START + pd.Timedelta(days=9000)])[: LIFETIME + 5]
    assert np.isfinite(read(frame.to_csv(index=False), id=("device",)).panel.values).sum() == len(frame)


def test_wrong_year_among_own_clocks_is_rejected(read):
    frame = build_devices(STARTS["years apart"])
    frame.loc[100, "time"] = "1970-01-01 00:00:00"
    with pytest.raises(InputError, match=r"line 102: .* is far from"):
        read(frame.to_csv(index=False), id=("device",))

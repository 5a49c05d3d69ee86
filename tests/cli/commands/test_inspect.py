import json

import numpy as np
import pytest


def format_csv(columns, skip=()):
    """An hourly table. A cell is text, a number, or NaN for a gap."""
    lines = [",".join(["time", *columns])]
    for step, row in enumerate(zip(*columns.values(), strict=True)):
        cells = [cell if isinstance(cell, str) else "" if np.isnan(cell) else f"{cell:.2f}" for cell in row]
        if step not in skip:
            time = np.datetime64("2031-03-01T00:00") + np.timedelta64(step, "h")
            lines.append(",".join([str(time), *cells]))
    return "\n".join(lines) + "\n"


def generate_temperatures(series, steps=240):
    noise = np.random.default_rng(0).normal(0, 0.3, (series, steps))
    return 20 + 3 * np.sin(np.arange(steps) * np.pi / 12) + noise


@pytest.fixture
def export():
    north, south, east, west = generate_temperatures(4)
    north[10:16], north[:2], north[100] = np.nan, np.nan, 400
    south[50:90] = south[50]
    east[[30, 120, 121]] = 0
    columns = {"north": north, "south[degC]": south, "east": east, "west": west}
    return format_csv(columns | {"note": ["fine"] * 240}, skip={200})


def test_json_lists_gaps_and_anomalies(tscomplete, export):
    result = json.loads(tscomplete("inspect", "--json", stdin=export).stdout)
    counts = [result[key] for key in ("steps", "cells", "missing", "absent", "gaps", "empty_steps")]
    assert counts == [240, 960, 12, 4, 6, 1]
    assert result["by_length"] == [
        {"length": "1", "gaps": 4, "missing": 4},
        {"length": "5-8", "gaps": 1, "missing": 6},
        {"length": "edge", "gaps": 1, "missing": 2},
    ]
    assert result["periods"] == [{"steps": 24, "length": "1d"}]
    north, south, east, west = result["series"]
    assert (north["longest_gap"], north["wild"]["value"]) == (6, 400)
    assert south["stuck"]["count"] == 39
    assert south["stuck"]["time"].startswith("2031-03-03")
    assert east["codes"] == [{"value": 0, "count": 3}]
    assert (west["codes"], west["wild"], west["stuck"]) == ([], None, None)


def test_text_output_lists_gaps_and_anomalies(tscomplete, export):
    output = tscomplete("inspect", stdin=export).stdout
    for expected_text in ("12 of 960 cells", "south[degC]: 39 stuck", "--na COLUMN=0", "note", "1d", "░"):
        assert expected_text in output


def test_text_that_complete_rejects_counts_as_missing(tscomplete):
    (values,) = generate_temperatures(1)
    table = format_csv({"flow": [*values[:99], "Eqp", *values[100:]]})
    process = tscomplete("inspect", "--json", stdin=table)
    assert "Eqp" in process.stderr
    assert json.loads(process.stdout)["missing"] == 1


def test_many_series_are_truncated_in_text_and_plotted(tscomplete, tmp_path):
    values = generate_temperatures(600, 48)
    values[417, 5:30] = np.nan
    names = [f"a rather long name for a sensor \x1b[31m{index}" for index in range(600)]
    table = format_csv(dict(zip(names, values, strict=True)))
    output = tscomplete("inspect", "--plot", "gaps.png", stdin=table).stdout
    assert max(map(len, output.splitlines())) <= 80
    assert len(output.splitlines()) < 70
    assert "417" in output
    assert "580 more series" in output
    assert "\x1b" not in output
    assert (tmp_path / "gaps.png").read_bytes().startswith(b"\x89PNG")


def test_a_table_of_three_rows(tscomplete):
    assert "No gaps" in tscomplete("inspect", stdin=format_csv({"a": [1, 2, 3]})).stdout
    assert "too few" in tscomplete("inspect", stdin=format_csv({"a": [1, np.nan, 3]})).stdout

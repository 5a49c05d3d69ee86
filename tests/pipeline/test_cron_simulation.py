"""A scheduled job on an export whose rows arrive late and out of order, and whose runs fail."""

import csv
import errno
import os
from contextlib import contextmanager
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest

from tscomplete_cli import InputError
from tscomplete_cli.tables.options import ReadOptions
from tscomplete_cli.tables.reader import read_table

SERIES_NAMES = ["heat", "count", "meter"]
RUN_COUNT, FIRST_STEP_COUNT, STEPS_PER_RUN = 7, 48, 6
TIMES = [str(datetime(2031, 5, 1) + timedelta(hours=hour)) for hour in range(100)]
OPTIONAL_FLAGS = [
    ["--add-rows"],
    ["--add-rows"],
    ["--columns", "count"],
    ["--exclude", "heat"],
    ["--max-gap", "3"],
    ["--level", "0.5"],
    ["--bounds", "count=:2"],
    ["--decimals", "1"],
]


def generate_rows(rng):
    """Return the cells of each row, and the run before which it arrives."""
    steps = np.arange(FIRST_STEP_COUNT + RUN_COUNT * STEPS_PER_RUN)
    heat = 20 + 3 * np.sin(steps * np.pi / 6) + rng.normal(0, 0.3, steps.size)
    meter = np.cumsum(rng.uniform(0.05, 2, steps.size))
    cells = np.array([np.char.mod("%.3f", heat), rng.poisson(2, steps.size), np.char.mod("%.3f", meter)])
    for series in cells:
        for start in rng.integers(2, steps.size, 5):
            series[start : start + rng.integers(1, 8)] = ""
    arrivals = np.maximum((steps - FIRST_STEP_COUNT) // STEPS_PER_RUN + 1, 0)
    arrivals[1:] += rng.integers(1, 3, steps.size - 1) * (rng.random(steps.size - 1) < 0.12)
    return [[TIMES[step], *cells[:, step].tolist()] for step in steps], arrivals


def read_directory():
    return {path.name: path.read_bytes() for path in Path().iterdir() if path.suffix != ".tmp"}


def restore_directory(files):
    for path in Path().iterdir():
        path.unlink()
    for name, content in files.items():
        Path(name).write_bytes(content)


@contextmanager
def intercept_file_operations(callback):
    """Call `callback` before each call that makes a write durable or changes a directory."""

    def wrap_function(function):
        def call_function(*args, **keywords):
            callback()
            return function(*args, **keywords)

        return call_function

    with pytest.MonkeyPatch.context() as patch:
        for name in ("fsync", "replace"):
            patch.setattr(os, name, wrap_function(getattr(os, name)))
        yield


def check_observations(delivered):
    """The next run takes every delivered number for an observation, and nothing else."""
    table = read_table(Path("in.csv"), ReadOptions(), keep=Path("fills.csv"))
    expected = np.full(table.panel.values.shape, np.nan)
    for time, *cells in delivered:
        expected[:, TIMES.index(time)] = [float(cell or "nan") for cell in cells]
    np.testing.assert_array_equal(table.panel.values, expected)


def check_output(output_name, delivered, flags, is_in_place):
    rows = list(csv.reader(Path(output_name).read_text().splitlines()))[1:]
    written = {time: cells for time, *cells in sorted(rows, key=lambda row: any(row[1:]))}
    # An added row that never held a fill is not in the log, and stays beside the late row.
    assert all(cells == written[time] or not any(cells) for time, *cells in rows)
    fills = {
        (time, name): cell for time in written for name, cell in zip(SERIES_NAMES, written[time], strict=True) if cell
    }
    for time, *cells in delivered:
        assert time in written
        for name, cell in zip(SERIES_NAMES, cells, strict=True):
            assert not cell or fills.pop((time, name)) == cell
    log = csv.DictReader(Path("fills.csv").read_text().splitlines())
    logged = {(row["time"], row["series"]): float(row["value"]) for row in log}
    if {"--columns", "--exclude"}.isdisjoint(flags):
        assert {key: float(cell) for key, cell in fills.items()} == logged
        meter = [float(written[time][2]) for time in sorted(written) if written[time][2]]
        assert meter == sorted(meter)
        assert "--bounds" not in flags or all(v <= 2 for k, v in logged.items() if k[1] == "count")
    elif not is_in_place:
        assert all(logged[key] == float(cell) for key, cell in fills.items())


@pytest.mark.parametrize("seed", range(10))
def test_no_row_is_lost_and_no_fill_becomes_an_observation(run_in_process, seed):
    rng, is_in_place = np.random.default_rng(seed), seed % 5 > 0
    rows, arrivals = generate_rows(rng)
    output_name, delivered = "in.csv" if is_in_place else "out.csv", []
    Path("in.csv").write_text(",".join(["time", *SERIES_NAMES]) + "\n")
    for run in range(RUN_COUNT):
        batch = [rows[index] for index in rng.permutation(np.flatnonzero(arrivals == run))]
        delivered += batch
        with open("in.csv", "a") as file:
            file.writelines(",".join(row) + "\n" for row in batch)
        flags = [flag for flags in OPTIONAL_FLAGS if rng.random() < 0.25 for flag in flags]
        files = "in.csv", "-o", output_name, "--keep", "fills.csv", "--fills", "fills.csv"

        # A kill leaves the directory as it is before one of the file operations.
        states = []
        with intercept_file_operations(lambda states=states: states.append(read_directory())):
            run_in_process(*files, "--trend-only", "--period", "12", *flags)
        check_output(output_name, delivered, flags, is_in_place)
        states.append(read_directory())
        states = [state for index, state in enumerate(states) if state not in states[:index]]
        for state in states:
            restore_directory(state)
            check_observations(delivered)
        restore_directory(states[rng.integers(len(states)) if rng.random() < 0.4 else -1])


def test_a_failure_of_any_write_or_rename_changes_no_file(run_in_process):
    rows, _ = generate_rows(np.random.default_rng(0))
    lines = [",".join(row) + "\n" for row in [["time", *SERIES_NAMES], *rows]]
    arguments = "in.csv", "-o", "in.csv", "--keep", "fills.csv", "--fills", "fills.csv"
    Path("in.csv").write_text("".join(lines[:60]))
    run_in_process(*arguments)
    with open("in.csv", "a") as file:
        file.writelines(lines[60:])
    before, calls = read_directory(), []
    with intercept_file_operations(lambda: calls.append(None)):
        run_in_process(*arguments, "--trend-only")
    assert len(calls) >= 6

    for failing_index in range(len(calls)):
        restore_directory(before)
        countdown = iter(range(failing_index, -100, -1))

        def raise_once(countdown=countdown):
            if next(countdown) == 0:
                raise OSError(errno.EIO, "Input/output error")

        with intercept_file_operations(raise_once), pytest.raises(InputError, match="Input/output"):
            run_in_process(*arguments, "--trend-only")
        assert {path.name: path.read_bytes() for path in Path().iterdir()} == before

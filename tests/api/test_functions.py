import doctest
import json
import runpy

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from conftest import ROOT
from threadpoolctl import threadpool_info, threadpool_limits

import tscomplete_cli
from tscomplete_cli import FillWarning, InputError, Options, UsageError, complete, complete_with_details
from tscomplete_cli.blas import limit_blas_threads
from tscomplete_cli.cli.app import run_command
from tscomplete_cli.cli.commands.complete import COMMAND


def test_the_options_are_the_flags():
    only_for_files = {"output", "format", "delimiter", "encoding", "quiet"}
    assert set(Options.__annotations__) == set(COMMAND.options) - only_for_files


def test_the_generated_options_type_is_current():
    expected = runpy.run_path(ROOT / "scripts/generate_keywords.py")["generate_source"]()
    actual = (ROOT / "src/tscomplete_cli/api/keywords.py").read_text()
    assert actual == expected, "run: python scripts/generate_keywords.py"


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("rank", 2.0),
        ("rank", True),
        ("rank", "2"),
        ("sample", "false"),
        ("denoise", 1),
        ("level", "0.9"),
        ("max_error", np.inf),
        ("columns", [1.5]),
        ("na", {"a": 1}),
        ("report", 3),
        ("report", ""),
        ("basis", 3),
        ("sobolev", 2),
        ("sobolev", ("2", "3")),
    ],
)
def test_a_value_of_the_wrong_type_is_rejected(name, value):
    with pytest.raises(UsageError, match=f"^{name} must be "):
        complete(np.ones(5), **{name: value})


def test_numpy_scalars_and_bare_numbers_are_accepted():
    expected = np.tile([1.0, 5, 2, 7], 6)
    data = np.c_[expected, expected]
    data[9, 0], data[14, 1] = -200, np.nan
    filled = complete(data, rank=np.int64(1), period=4, na=-200, columns=np.arange(1), trend_only=np.True_)
    np.testing.assert_array_equal(filled[:, 0], expected)
    assert np.isnan(filled[14, 1])


def test_both_interfaces_apply_the_same_range():
    with pytest.raises(UsageError, match=r"^max_rank must be an integer ≥ 1, got 0$"):
        complete(np.ones(5), max_rank=0)
    with pytest.raises(UsageError, match=r"^--max-rank must be an integer ≥ 1, got '0'$"):
        run_command(["complete", "--max-rank", "0"])


def test_messages_from_the_reader_and_the_model_name_keywords():
    table = pa.table({"t": [1, 2, 3, 4, 6], "a": [1, 2, None, 4, 6]})
    with pytest.raises(InputError, match=r"^period must be at most"):
        complete(table, period=99)
    with pytest.warns(FillWarning, match="; add_rows writes") as warnings:
        complete(table)
    assert warnings[0].filename == __file__


def test_user_text_that_contains_a_flag_is_not_translated(tmp_path):
    table = pa.table({"t": [1, 2, 3, 4], "it's --max-gap here": [1, 2, None, 4]})
    with pytest.raises(UsageError, match=r"named '--rank'.*'it's --max-gap here'"):
        complete(table, columns="--rank")
    path = tmp_path / "a --rank b.csv"
    path.write_text("a,b\n1,2\n")
    with pytest.raises(InputError, match=r"^keep .*a --rank b\.csv"):
        complete(table, keep=path)


def test_the_example_in_the_docstring():
    assert doctest.testmod(tscomplete_cli) == (0, 2)


def test_a_table_gets_the_results_of_the_command(tscomplete, tmp_path):
    source = ROOT / "examples/data/rooms.parquet"
    files = "-o", "out.parquet", "--fills", "fills.parquet", "--report", "run.json"
    tscomplete("complete", source, *files, "--period", "1d", "--max-gap", 8, "--flags", "--sample")
    table, fills, report = complete_with_details(pq.read_table(source), period="1d", max_gap=8, flags=True, sample=True)
    assert table.equals(pq.read_table(tmp_path / "out.parquet"))
    assert fills.to_pylist() == pq.read_table(tmp_path / "fills.parquet").to_pylist()
    written = json.loads((tmp_path / "run.json").read_text())
    assert all(report[field] == written[field] for field in ("criterion", "cells", "series"))


def test_an_array_gets_the_results_of_the_command(tscomplete):
    data = np.random.default_rng(0).normal(size=(80, 3)).cumsum(axis=0).round(3)
    data[20:26, 1] = data[50, 0] = np.nan
    table = pa.table({"step": np.arange(80), "a": data[:, 0], "b": data[:, 1], "c": data[:, 2]})
    pyarrow.csv.write_csv(table, sink := pa.BufferOutputStream())
    lines = tscomplete("complete", stdin=sink.getvalue().to_pybytes().decode()).stdout.splitlines()
    np.testing.assert_array_equal(complete(data), np.loadtxt(lines[1:], delimiter=",")[:, 1:])


@pytest.mark.parametrize(
    ("data", "dtype"),
    [
        (np.array([1, 2, np.nan, 4, 5], np.float32), np.float32),
        (np.array([[1], [2], [np.nan], [4], [5]], ">f8"), np.float64),
        (np.array([5, 0, 4, 0, np.nan, 0, 2, 0, 1])[::-2], np.float64),
        (np.ma.masked_equal([1, 2, 0, 4, 5], 0), np.float64),
        (np.arange(1, 6), np.float64),
        (np.c_[np.arange(1, 6), [1, 2, np.nan, 4, 5]], np.float64),
    ],
)
def test_arrays_of_every_kind_keep_their_shape(data, dtype):
    filled = complete(data)
    assert (filled.shape, filled.dtype) == (data.shape, dtype)
    assert (np.arange(1, 6) == filled.T).all()


@pytest.mark.parametrize("data", [np.zeros((3, 3, 3)), np.zeros(0), np.array(["a"]), np.array([1, np.inf, 3, 4])])
def test_an_invalid_array_is_rejected(data):
    with pytest.raises(InputError):
        complete(data)


def test_invalid_arguments_are_named():
    with pytest.raises(TypeError, match="got list"):
        complete([1, None, 3])
    with pytest.raises(TypeError, match="'perod'"):
        complete(np.ones(5), perod=2)
    with pytest.raises(UsageError, match="flags requires an Arrow table"):
        complete(np.ones(5), flags=True)


def get_blas_thread_counts():
    return {library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"}


def test_blas_has_one_thread_until_the_last_of_two_overlapping_calls_ends():
    with threadpool_limits(3, "blas"):
        first, second = limit_blas_threads(), limit_blas_threads()
        for call in (first, second):
            call.__enter__()
        first.__exit__(None, None, None)
        assert get_blas_thread_counts() == {1}
        second.__exit__(None, None, None)
        assert get_blas_thread_counts() == {3}


def test_the_model_runs_with_one_blas_thread(monkeypatch):
    thread_counts, invert = set(), np.linalg.inv

    def record_and_invert(matrix):
        thread_counts.update(get_blas_thread_counts())
        return invert(matrix)

    monkeypatch.setattr(np.linalg, "inv", record_and_invert)
    with threadpool_limits(3, "blas"):
        complete(np.array([1, 3, np.nan, 2, 5, 4]))
    assert thread_counts == {1}

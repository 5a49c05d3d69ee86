"""Whole runs while files change, standard output fails, or threads cannot start."""

import io
import os
import resource
import stat
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tscomplete_cli
from tscomplete_cli import parallel
from tscomplete_cli.api import functions
from tscomplete_cli.cli.app import run_command
from tscomplete_cli.cli.commands import complete as complete_command
from tscomplete_cli.errors import InputError
from tscomplete_cli.files.standard_output import StandardOutputWriter
from tscomplete_cli.tables.sources import byte_stream

INPUT = Path("in.csv")
FIVE_ROWS = "t,a\n10,1\n20,2\n30,\n40,4\n50,5\n"


@pytest.fixture(autouse=True)
def input_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    INPUT.write_text(FIVE_ROWS)


@pytest.fixture
def run_shell(environment):
    def run_shell(command, **options):
        options = {"env": environment, "stderr": subprocess.PIPE, "text": True} | options
        return subprocess.run(["sh", "-c", command], check=False, **options)

    return run_shell


def call_after(monkeypatch, module, function_name, action):
    function = getattr(module, function_name)

    def call_both(*args, **options):
        result = function(*args, **options)
        action()
        return result

    monkeypatch.setattr(module, function_name, call_both)


def append_row():
    with INPUT.open("a") as file:
        file.write("60,6\n")


def assert_failure(result, message):
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1
    assert message in result.stderr
    assert os.listdir() == ["in.csv"]


@pytest.mark.parametrize("input_name", ["in.csv", "-"])
def test_a_row_appended_during_the_fit_survives(monkeypatch, input_name):
    call_after(monkeypatch, complete_command, "complete_table", append_row)
    with INPUT.open() as stdin:
        monkeypatch.setattr(sys, "stdin", stdin)
        with pytest.raises(InputError, match=r"in\.csv: it changed during the run"):
            run_command(["complete", input_name, "-o", "in.csv", "--fills", "fills.csv"])
    assert INPUT.read_text() == FIVE_ROWS + "60,6\n"
    assert os.listdir() == ["in.csv"]


def test_a_file_that_changes_while_it_is_read_is_rejected(monkeypatch):
    call_after(monkeypatch, byte_stream, "_read_stream", append_row)
    with pytest.raises(InputError, match=r"in\.csv changed while it was being read"):
        run_command(["complete", "in.csv", "-o", "out.csv"])


@pytest.mark.skipif(sys.platform != "linux", reason="needs leases")
def test_a_last_line_that_another_process_is_still_writing_is_rejected():
    with INPUT.open("a") as file:
        writer = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file)
    with writer:
        assert byte_stream.load_source(INPUT, None) == FIVE_ROWS.encode()
        INPUT.write_text(FIVE_ROWS + "60,1")
        with pytest.raises(InputError, match="last line may be incomplete"):
            byte_stream.load_source(INPUT, None)
    assert byte_stream.load_source(INPUT, None).endswith(b"60,1")


@pytest.mark.parametrize("snapshot_threshold", [0, 1 << 20], ids=["temporary_file", "memory"])
def test_parquet_output_comes_from_the_bytes_that_were_fitted(monkeypatch, snapshot_threshold):
    def write_input(values):
        pq.write_table(pa.table({"t": [10, 20, 30, 40, 50], "a": values}), "in.parquet")

    write_input([1, 2, None, 4, 5])
    monkeypatch.setattr(byte_stream, "_MAX_IN_MEMORY_SNAPSHOT_BYTES", snapshot_threshold)
    call_after(monkeypatch, complete_command, "complete_table", lambda: write_input([9, 8, None, 6, 5]))
    run_command(["complete", "in.parquet", "-o", "out.parquet"])
    assert pq.read_table("out.parquet")["a"].to_pylist() == [1, 2, 3, 4, 5]


def test_the_python_interface_does_not_replace_a_changed_fills_file(monkeypatch):
    fills = Path("fills.csv")
    call_after(monkeypatch, functions, "complete_table", lambda: fills.write_text("other"))
    with pytest.raises(InputError, match="changed during the run"):
        tscomplete_cli.complete(np.array([1, 2, np.nan, 4, 5]), keep=fills, fills=fills)
    assert fills.read_text() == "other"


@pytest.mark.parametrize(
    "command",
    [
        "complete -o o.csv --fills f.csv --report r.json --plot p.svg --factors d",
        "inspect --plot p.svg",
        "evaluate --trend-only --plot p.svg",
        "select-rank --plot p.svg",
    ],
)
def test_every_output_of_a_private_input_is_private(sensors, command):
    INPUT.unlink()
    sensors.chmod(0o600)
    run_command([*command.split(), str(sensors)])
    assert Path("p.svg").exists()
    assert {stat.S_IMODE(path.stat().st_mode) & 0o077 for path in Path().rglob("*")} == {0}


def test_a_closed_fills_pipe_is_an_error_and_no_file_is_written(run_shell):
    reader, writer = os.pipe()
    os.close(reader)
    result = run_shell("tscomplete complete in.csv -o out.csv --fills -", stdout=writer)
    os.close(writer)
    assert_failure(result, "cannot write to standard output: Broken pipe")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("complete in.csv --fills fills.csv", "standard output is closed"),
        ("complete in.csv -o /dev/stdout", "cannot write /dev/stdout"),
        ("inspect in.csv", "standard output is closed"),
        ("--version", "standard output is closed"),
    ],
)
def test_a_closed_standard_output_is_an_error(run_shell, arguments, message):
    assert_failure(run_shell(f"tscomplete {arguments} >&-"), message)


def test_closed_standard_streams_do_not_affect_an_output_file(run_shell):
    assert run_shell("tscomplete complete in.csv -o out.csv <&- >&- 2>&-").returncode == 0
    assert Path("out.csv").read_text() == FIVE_ROWS.replace("30,", "30,3")


@pytest.mark.parametrize("arguments", ["complete in.csv", "inspect in.csv --json", "--version"])
def test_a_short_write_to_unbuffered_standard_output_is_an_error(run_shell, arguments):
    result = run_shell(
        f"PYTHONUNBUFFERED=1 PYTHONDONTWRITEBYTECODE=1 tscomplete {arguments} > out",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10, 10)),
    )
    Path("out").unlink()
    assert_failure(result, "File too large")


def test_a_non_blocking_standard_output_receives_all_the_data():
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    data, received = bytes(range(256)) * 4096, []
    with open(reader, "rb") as pipe:
        consumer = threading.Thread(target=lambda: received.append(pipe.read()))
        consumer.start()
        with io.TextIOWrapper(io.FileIO(writer, "w")) as stdout:
            StandardOutputWriter(stdout).write(data)
        consumer.join()
    assert received == [data]


@pytest.mark.parametrize("available_thread_count", [0, 1])
def test_each_block_runs_once_if_a_thread_cannot_start(monkeypatch, available_thread_count):
    start, started_threads, processed = threading.Thread.start, [], []

    def start_within_limit(thread):
        if len(started_threads) == available_thread_count:
            raise RuntimeError("can't start new thread")
        started_threads.append(thread)
        start(thread)

    monkeypatch.setattr(threading.Thread, "start", start_within_limit)
    monkeypatch.setattr(parallel, "_count_cpus", lambda: 4)
    parallel.run_blocks(processed.append, range(20))
    assert processed == list(range(20))


@pytest.mark.skipif(sys.platform != "linux", reason="needs glibc's default thread stack size")
def test_a_reader_without_a_thread_gives_one_error_line(run_shell):
    """Each thread's stack is larger than the address space limit."""
    command = "ulimit -s 64000000 && ulimit -v 32000000 && tscomplete complete in.csv -o out.csv"
    assert_failure(run_shell(command), "cannot start a thread")

"""The executable as a process: streams, exit codes, signals and failing disks."""

import gzip
import json
import os
import pty
import resource
import signal
import subprocess
import sys
from contextlib import suppress

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tscomplete_cli import __version__

FIVE_ROWS = "t,a\n10,1\n20,2\n30,\n40,4\n50,5\n"


@pytest.fixture
def start_process(tmp_path, environment):
    """Starts a command with pipes for its streams, unless others are given."""

    def start_process(*args, program=("tscomplete",), **options):
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        options = streams | {"cwd": tmp_path, "env": environment} | options
        return subprocess.Popen([*program, *map(str, args)], **options)

    return start_process


def read_files(directory):
    return {path.name: path.read_bytes() for path in directory.iterdir() if path.is_file()}


def assert_one_error(stderr, *expected_texts):
    assert stderr.startswith("error: ")
    assert stderr.count("\n") == 1
    assert all(expected_text in stderr for expected_text in expected_texts), stderr


def test_version(tscomplete):
    assert tscomplete("--version").stdout == f"tscomplete {__version__}\n"


def test_short_help_has_examples_and_fits_the_screen(tscomplete):
    text = tscomplete("complete", "-h").stdout
    assert "Examples:\n  tscomplete complete" in text
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize(
    ("line", "expected"),
    [("sel", ["select-rank"]), ("complete --max-g", ["--max-gap"]), ("complete --edges s", ["start"])],
)
def test_shell_completion(start_process, environment, line, expected):
    variables = {"COMP_WORDS": f"tscomplete {line}", "COMP_CWORD": str(len(line.split()))}
    process = start_process(env=environment | variables | {"_TSCOMPLETE_COMPLETE": "complete_bash"})
    assert process.communicate()[0].decode().split() == expected


def test_no_command_is_wrong_usage(tscomplete):
    result = tscomplete(code=2)
    assert result.stdout == ""
    assert "Commands:" in result.stderr


@pytest.mark.parametrize(
    ("args", "forbidden"),
    [
        (["--help"], {"numpy", "pyarrow", "pydantic"}),
        (["complete", "--help"], {"numpy", "pyarrow"}),
        # Typer converts option values with pydantic.
        (["complete", "sensors.csv", "--fills", "fills.parquet"], set()),
    ],
)
def test_startup_imports_no_unneeded_library(start_process, sensors, args, forbidden):
    process = start_process(*args, program=(sys.executable, "-X", "importtime", "-m", "tscomplete_cli"))
    lines = process.communicate()[1].decode().splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert process.returncode == 0
    assert "typer" in imported
    assert not imported & {"rich", "scipy", "pandas", "matplotlib", *forbidden}


def test_a_pipe_carries_data_and_one_plain_summary_line(tscomplete):
    result = tscomplete("complete", stdin=FIVE_ROWS)
    assert result.stdout == FIVE_ROWS.replace("30,", "30,3")
    assert result.stderr.startswith("filled 1 of 1 ")
    assert result.stderr[:-1].isprintable()


def test_quiet_leaves_only_warnings(tscomplete):
    result = tscomplete("complete", "-", "--quiet", stdin=FIVE_ROWS + "70,7\n")
    assert result.stderr == "warning: 1 row is absent; --add-rows writes them\n"


def test_gzip_and_parquet_go_through_pipes(tscomplete):
    compressed = gzip.compress(FIVE_ROWS.encode())
    parquet = tscomplete("complete", "--format", "parquet", stdin=compressed).stdout
    assert pq.read_table(pa.BufferReader(parquet))["a"].to_pylist() == [1, 2, 3, 4, 5]
    assert tscomplete("complete", stdin=parquet).stdout.startswith(b"PAR1")


def test_the_report_may_go_to_standard_output(tscomplete):
    result = tscomplete("complete", "-o", "out.csv", "--report", "-", stdin=FIVE_ROWS)
    assert json.loads(result.stdout)["cells"]["filled"] == 1


def test_progress_is_drawn_on_a_terminal_and_stays_out_of_the_data(start_process, sensors, environment):
    controller, terminal = pty.openpty()
    env = environment | {"TERM": "xterm"}
    with start_process("complete", sensors, stderr=terminal, env=env) as process:
        os.close(terminal)
        data, terminal_output = process.stdout.read(), b""
    with suppress(OSError):  # Linux raises EIO once the other end is closed.
        while chunk := os.read(controller, 4096):
            terminal_output += chunk
    os.close(controller)
    assert b"Filling" in terminal_output
    assert b"filled" in terminal_output
    assert data.startswith(b"time,")
    assert b"\x1b" not in data


def test_a_terminal_is_not_waited_on_for_a_table(start_process):
    controller, terminal = pty.openpty()
    process = start_process("complete", stdin=terminal)
    assert_one_error(process.communicate()[1].decode(), "name a file")
    assert process.returncode == 2
    os.close(controller)
    os.close(terminal)


@pytest.mark.parametrize(
    ("args", "expected_text"),
    [
        (["complet"], "complete"),
        (["complete", "--rnak", "2"], "--rank"),
        (["complete", "--rank", "two"], "--rank"),
        (["complete", "--rank"], "--rank"),
        (["complete", "--level", "nan"], "--level"),
        (["complete", "a.csv", "b.csv"], "b.csv"),
        (["complete", "-o", ""], "--output"),
        (["complete", "--plot", "x.doc"], "--plot"),
    ],
)
def test_wrong_usage_is_one_line_and_exit_2(tscomplete, args, expected_text):
    assert_one_error(tscomplete(*args, code=2).stderr, expected_text)


@pytest.mark.parametrize(
    ("text", "args", "expected_text"),
    [
        ("", [], "empty"),
        ("t,a\n", [], "row"),
        (FIVE_ROWS.replace("20,2", "20,2,7,7"), [], "line 3"),
        ("t,a\n1,x\n2,y\n3,z\n", [], "num"),
        (FIVE_ROWS.replace(",4", ",inf"), [], "line 5"),
        (FIVE_ROWS, ["--rank", 9], "--rank"),
        (FIVE_ROWS, ["--period", 99], "--period"),
        (FIVE_ROWS, ["nowhere\x1b.csv"], "nowhere\\x1b.csv"),
    ],
)
def test_bad_input_is_one_line_and_loses_nothing(tscomplete, tmp_path, text, args, expected_text):
    (tmp_path / "out.csv").write_text("old")
    result = tscomplete("complete", *args, "-o", "out.csv", stdin=text, code=1)
    assert_one_error(result.stderr, expected_text)
    assert read_files(tmp_path) == {"out.csv": b"old"}


@pytest.mark.parametrize("flag", ["-o", "--report", "--fills", "--plot", "--factors"])
def test_an_unwritable_output_is_found_before_the_input_is_read(tscomplete, flag):
    path = "nowhere/out.png" if flag == "--plot" else "nowhere/out.csv"
    assert_one_error(tscomplete("complete", flag, path, stdin="", code=1).stderr, path)


def test_a_full_disk_changes_no_file(tscomplete, tmp_path):
    """The table fits under the limit, and the report does not."""
    for name in ("out.csv", "fills.csv", "run.json"):
        (tmp_path / name).write_text("old")
    before = read_files(tmp_path)

    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300, 300))
        os.environ["PYTHONDONTWRITEBYTECODE"] = "1"

    args = "-o", "out.csv", "--fills", "fills.csv", "--report", "run.json"
    result = tscomplete("complete", *args, stdin=FIVE_ROWS, code=1, preexec_fn=limit_file_size)
    assert_one_error(result.stderr, "run.json")
    assert read_files(tmp_path) == before


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_standard_output_is_an_error(start_process):
    with open("/dev/full", "wb") as full:
        process = start_process("complete", stdout=full)
        assert_one_error(process.communicate(FIVE_ROWS.encode())[1].decode(), "No space")
    assert process.returncode == 1


def test_a_closed_pipe_is_quiet_and_the_report_is_still_written(start_process, sensors, tmp_path):
    with start_process("complete", sensors, "--report", "run.json") as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    assert process.returncode == 0
    assert json.loads((tmp_path / "run.json").read_text())["rank"] >= 1


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_run_killed_while_writing_leaves_the_old_output(start_process, tmp_path, number):
    """The run blocks after staging the table, because its fills exceed the pipe's buffer."""
    rows = (f"{step},{step % 7 if step % 4 == 0 else ''}\n" for step in range(6000))
    (tmp_path / "data.csv").write_text("t,a\n" + "".join(rows))
    before = read_files(tmp_path)
    args = "data.csv", "-o", "data.csv", "--trend-only", "--fills", "-"
    with start_process("complete", *args, preexec_fn=restore_default_sigint) as process:
        assert process.stdout.read(4) == b"time"
        process.send_signal(number)
        stderr = process.stderr.read().decode()
    assert process.returncode == -number
    after = read_files(tmp_path)
    assert after["data.csv"] == before["data.csv"]
    if number != signal.SIGKILL:
        assert after == before
        assert_one_error(stderr, number.name)


def restore_default_sigint():
    """Restore SIGINT, which a shell ignores in background jobs such as this test run."""
    signal.signal(signal.SIGINT, signal.SIG_DFL)


def test_past_a_limit_only_the_report_is_written(tscomplete, tmp_path):
    (tmp_path / "out.csv").write_text("old")
    args = "-o", "out.csv", "--fills", "fills.csv", "--report", "run.json", "--max-missing", 0.1
    result = tscomplete("complete", *args, stdin=FIVE_ROWS, code=3)
    assert_one_error(result.stderr, "'a' lacks 20.0%", "--max-missing 0.1")
    files = read_files(tmp_path)
    assert len(json.loads(files.pop("run.json"))["limits_exceeded"]) == 1
    assert files == {"out.csv": b"old"}


def test_a_redirection_counts_as_naming_the_file(start_process, sensors):
    with sensors.open("rb") as table:
        process = start_process("complete", "--report", sensors, stdin=table)
        assert_one_error(process.communicate()[1].decode(), "--report and the input")
    assert process.returncode == 2

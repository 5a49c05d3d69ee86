"""A transaction changes all of its files or none, and never loses another process's data."""

import errno
import gzip
import os
import stat
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest

from tscomplete_cli.errors import InputError
from tscomplete_cli.files.transaction import check_writable, open_transaction

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs locks and leases")

TABLE, FILLS, REPORT, OBSOLETE = map(Path, ("table", "fills", "report", "obsolete"))
OLD_FILES = {"table": b"old\n", "fills": b"old\n", "obsolete": b"old\n"}
NEW_FILES = {"table": b"new\n", "fills": b"new\n", "report": b"new\n"}


@pytest.fixture(autouse=True)
def old_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, content in OLD_FILES.items():
        Path(name).write_bytes(content)


def read_files(pattern="*"):
    return {path.name: path.read_bytes() for path in Path().glob(pattern)}


@contextmanager
def stage_and_commit():
    """Stage the table first, run the block, and commit."""
    with open_transaction([TABLE, FILLS, REPORT]) as outputs:
        with outputs.open_atomic_writer(TABLE, is_table=True) as sink:
            sink.write(b"new\n")
        with outputs.open_atomic_writer(REPORT) as sink:
            sink.write(b"new\n")
        outputs.stage_deletion(OBSOLETE)
        with outputs.open_atomic_writer(FILLS) as sink:
            sink.write(b"new\n")
        yield
        outputs.commit()


def run_transaction(before_commit=lambda: None):
    with stage_and_commit():
        before_commit()


def append_row(path=TABLE):
    with path.open("ab") as file:
        file.write(b"row\n")


def hook_table_rename(monkeypatch, before=lambda: None, after=lambda: None):
    replace = os.replace

    def replace_with_hooks(source, target):
        if target.name != TABLE.name:
            return replace(source, target)
        monkeypatch.setattr(os, "replace", replace)
        before()
        replace(source, target)
        return after()

    monkeypatch.setattr(os, "replace", replace_with_hooks)


@pytest.fixture
def deny_leases(monkeypatch):
    """Deny leases as the kernel does for a file of another owner."""
    fcntl = pytest.importorskip("fcntl")
    call_fcntl = fcntl.fcntl

    def deny_lease(descriptor, command, argument=0):
        if command == fcntl.F_SETLEASE:
            raise OSError(errno.EACCES, "Permission denied")
        return call_fcntl(descriptor, command, argument)

    monkeypatch.setattr(fcntl, "fcntl", deny_lease)


@contextmanager
def hold_open_in_child_process(path, mode):
    with path.open(mode) as file:
        process = subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file)
    with process:
        yield


def test_files_change_in_order_with_a_directory_sync_after_each(monkeypatch):
    snapshots, fsync = [], os.fsync

    def record_directory_sync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            files = read_files("[!.]*")
            names = {*OLD_FILES, *NEW_FILES}
            snapshots.append({name for name in names if files.get(name) != OLD_FILES.get(name)})
        fsync(descriptor)

    monkeypatch.setattr(os, "fsync", record_directory_sync)
    run_transaction()
    order = ["report", "obsolete", "fills", "table"]
    assert snapshots == [set(order[:count]) for count in (1, 2, 3, 4)]
    assert read_files() == NEW_FILES


@pytest.mark.parametrize("error", [OSError(errno.EIO, "I/O error"), KeyboardInterrupt()])
@pytest.mark.parametrize(
    ("function_name", "failing_call"),
    [("fsync", index) for index in range(7)] + [("replace", index) for index in range(3)],
)
def test_a_failure_at_any_step_changes_no_file(monkeypatch, function_name, failing_call, error):
    function, call_indices = getattr(os, function_name), iter(range(100))

    def fail_once(*args):
        if next(call_indices) == failing_call:
            raise error
        function(*args)

    monkeypatch.setattr(os, function_name, fail_once)
    with pytest.raises(InputError if isinstance(error, OSError) else KeyboardInterrupt):
        run_transaction()
    assert read_files() == OLD_FILES


def overwrite_and_restore_mtime():
    status = TABLE.stat()
    while TABLE.stat().st_ctime_ns == status.st_ctime_ns:
        TABLE.write_bytes(b"odd\n")
    os.utime(TABLE, ns=(status.st_atime_ns, status.st_mtime_ns))


def replace_by_rename():
    Path("other").write_bytes(b"odd\n")
    Path("other").replace(TABLE)


@pytest.mark.parametrize(
    ("change", "expected_changes"),
    [
        (append_row, {"table": b"old\nrow\n"}),
        (overwrite_and_restore_mtime, {"table": b"odd\n"}),
        (replace_by_rename, {"table": b"odd\n"}),
        (lambda: append_row(REPORT), {"report": b"row\n"}),
    ],
)
def test_a_file_that_changed_is_not_replaced(change, expected_changes):
    with pytest.raises(InputError, match="changed during the run"):
        run_transaction(change)
    assert read_files() == OLD_FILES | expected_changes


@linux_only
@pytest.mark.parametrize("has_leases", [True, False])
def test_a_file_that_another_process_has_open_for_writing_is_not_replaced(request, has_leases):
    if not has_leases:
        request.getfixturevalue("deny_leases")
    with (
        hold_open_in_child_process(TABLE, "ab"),
        pytest.raises(InputError, match="table: another process has it open for writing"),
    ):
        run_transaction()
    assert read_files() == OLD_FILES


@linux_only
def test_a_reader_and_a_descriptor_of_the_caller_do_not_prevent_replacement():
    with hold_open_in_child_process(TABLE, "rb"), FILLS.open("ab"):
        run_transaction()
    assert read_files() == NEW_FILES


@linux_only
def test_a_row_appended_between_the_last_check_and_the_rename_survives(monkeypatch):
    processes = []

    def start_blocked_writer():
        processes.append(subprocess.Popen(["sh", "-c", "echo row >> table"]))
        lease = f":{TABLE.stat().st_ino} "
        while processes[0].poll() is None:
            locks = Path("/proc/locks").read_text().splitlines()
            if any("BREAKING" in line and lease in line for line in locks):
                return
            time.sleep(0.005)

    hook_table_rename(monkeypatch, before=start_blocked_writer)
    with pytest.raises(InputError, match="cannot replace table"):
        run_transaction()
    assert processes[0].wait() == 0
    assert read_files() == OLD_FILES | {"table": b"old\nrow\n"}


@linux_only
@pytest.mark.usefixtures("deny_leases")
def test_rows_appended_on_both_sides_of_the_rename_survive_without_a_lease(monkeypatch):
    hook_table_rename(monkeypatch, before=append_row, after=append_row)
    with pytest.raises(InputError, match="changed during the run") as raised:
        run_transaction()
    files = read_files()
    retained_path = Path(str(raised.value).rpartition(" is in ")[2])
    assert files.pop(retained_path.name) == b"new\nrow\n"
    assert files == OLD_FILES | {"table": b"old\nrow\n"}


def test_a_file_system_without_hard_links_is_supported(monkeypatch):
    def reject_link(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    monkeypatch.setattr(os, "link", reject_link)
    run_transaction()
    assert read_files() == NEW_FILES


@linux_only
def test_overlapping_runs_conflict_only_on_the_same_path():
    Path("link").symlink_to(REPORT)
    with open_transaction([REPORT]):
        for path in (REPORT, Path("link")):
            with pytest.raises(InputError, match="another tscomplete run"):
                open_transaction([path]).__enter__()
        with open_transaction([TABLE]) as outputs:
            with outputs.open_atomic_writer(TABLE) as sink:
                sink.write(b"other\n")
            outputs.commit()
        assert TABLE.read_bytes() == b"other\n"
    Path("link").unlink()
    run_transaction()
    assert read_files() == NEW_FILES


def test_a_symbolic_link_is_followed_and_gzip_is_complete():
    link = Path("link.gz")
    link.symlink_to(TABLE)
    with open_transaction([link]) as outputs:
        with outputs.open_atomic_writer(link) as sink:
            sink.write(b"new\n")
        outputs.commit()
    assert link.is_symlink()
    assert gzip.decompress(TABLE.read_bytes()) == b"new\n"


def test_an_uncommitted_directory_is_removed():
    with open_transaction([]) as outputs:
        outputs.create_directory(Path("factors"))
        with outputs.open_atomic_writer(Path("factors/U.csv")) as sink:
            sink.write(b"new\n")
    assert read_files() == OLD_FILES


@linux_only
def test_a_bind_mounted_output_is_rejected_before_the_work():
    in_mount_namespace = ["unshare", "--map-root-user", "--mount", "sh", "-c"]
    mount = "mount --bind fills table"
    if subprocess.run([*in_mount_namespace, mount], capture_output=True, check=False).returncode:
        pytest.skip("needs a mount namespace")
    script = f'{mount} && "$0" -m tscomplete_cli complete absent.csv --report table'
    result = subprocess.run([*in_mount_namespace, script, sys.executable], capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert "cannot write table: a mount point" in result.stderr
    check_writable(TABLE)

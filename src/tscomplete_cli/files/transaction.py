"""Writes all the files of one run, so that either all of them change or none does."""

import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, cast
lazy import gzip

from tscomplete_cli.errors import InputError
from tscomplete_cli.files.atomic_file import AtomicFile, check_replaceable, sync_directory
from tscomplete_cli.files.open_writers import monitor_writers
from tscomplete_cli.files.path_lock import lock_path
from tscomplete_cli.files.permissions import Permissions
from tscomplete_cli.files.standard_output import StandardOutputWriter

# The default of 9 takes many times as long, for a few percent.
_GZIP_LEVEL = 3


@contextmanager
def open_transaction(
    paths: Iterable[Path | None], inputs: Iterable[Path | int | None] = ()
) -> Iterator[OutputTransaction]:
    """Lock the output `paths` and record their versions. Enter it before any input is read.

    New files are no more readable than `inputs`, which are paths or file descriptors. None is
    skipped in both lists. Whatever is not committed when the block ends is discarded.
    """
    with ExitStack() as resources:
        transaction = OutputTransaction(resources, _read_input_permissions(inputs))
        for path in paths:
            if path is not None and not is_stream(path):
                transaction.reserve_path(path)
        yield transaction


class OutputTransaction:
    """Stages files in full, and renames them in the order in which they were staged.

    The directory is synchronized after each rename, and a failure reverts the renames in reverse
    order. So after a kill or a power failure, the changed files are a prefix of that order.
    """

    def __init__(self, resources: ExitStack, input_permissions: list[Permissions]) -> None:
        self._resources = resources
        self._input_permissions = input_permissions
        self._reserved_files: dict[Path, AtomicFile] = {}
        self._staged_files: list[AtomicFile] = []
        self._table_files: list[AtomicFile] = []

    def reserve_path(self, path: Path) -> AtomicFile:
        """Lock `path` and record its version, unless this transaction has already done so."""
        if path not in self._reserved_files:
            with _translate_os_errors(path):
                lock_path(path, self._resources)
                file = self._reserved_files[path] = AtomicFile(path)
                self._resources.callback(file.remove_temporaries)
                if path.is_file():
                    with monitor_writers(path) as has_writer:
                        file.check_unchanged(has_writer)
        return self._reserved_files[path]

    @contextmanager
    def open_atomic_writer(self, path: Path | None, *, is_table: bool = False) -> Iterator[BinaryIO]:
        """Yield a sink for `path`, which changes at `commit`. A name in .gz is compressed.

        A stream, such as standard output (None), is written at once. The table is renamed last,
        and it alone raises BrokenPipeError: for any other output a closed pipe is an InputError.
        """
        with _translate_os_errors(path, allow_broken_pipe=is_table), ExitStack() as layers:
            file = None
            if path is None:
                sink = cast(BinaryIO, StandardOutputWriter(sys.stdout))
            elif is_stream(path):
                sink = layers.enter_context(path.open("ab"))
            else:
                file = self.reserve_path(path)
                sink = layers.enter_context(file.open_temporary(self._input_permissions))
            if path and path.suffix.lower() == ".gz":
                # With no name or time in the header, the same table is the same bytes.
                compressor = gzip.GzipFile("", "wb", _GZIP_LEVEL, sink, mtime=0)
                sink = cast(BinaryIO, layers.enter_context(compressor))
            yield sink
        if file:
            (self._table_files if is_table else self._staged_files).append(file)

    def stage_deletion(self, path: Path) -> None:
        """Delete `path`, if it exists, at this position in the order of renames."""
        self._staged_files.append(self.reserve_path(path))

    def create_directory(self, path: Path) -> None:
        """Create `path` if it is absent. It is removed again unless a file is committed in it."""
        if path.is_dir():
            return
        with _translate_os_errors(path):
            path.mkdir()
            self._resources.callback(_remove_if_empty, path)
            Permissions.from_file(path).restrict_to(self._input_permissions).apply_to(path)
            sync_directory(path.parent)

    def commit(self) -> None:
        """Rename the staged files, or raise InputError and leave every file as it was."""
        files = self._staged_files + self._table_files
        self._staged_files, self._table_files = [], []
        # The monitors stay open during a rollback, so that a blocked writer resumes after it.
        with ExitStack() as monitors:
            writer_checks = {}
            for file in files:
                with _translate_os_errors(file.path):
                    writer_checks[file] = monitors.enter_context(monitor_writers(file.path))
                    file.check_unchanged(writer_checks[file])
            try:
                for step in (AtomicFile.replace, AtomicFile.check_replaced_file):
                    for file in files:
                        with _translate_os_errors(file.path):
                            step(file, writer_checks[file])
            except BaseException as error:
                if (problems := _roll_back(files)) and isinstance(error, InputError):
                    raise InputError("; ".join([str(error), *problems])) from None
                raise


def check_writable(path: Path | None) -> None:
    """Raise before the work what a transaction would raise after it."""
    with _translate_os_errors(path):
        if path is not None and not is_stream(path):
            check_replaceable(path)


def is_stream(path: Path) -> bool:
    """Devices, named pipes and the shell's descriptors are written into, never replaced."""
    if str(path).startswith(("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")):
        return True
    return path.exists() and not path.is_file() and not path.is_dir()


def _roll_back(files: list[AtomicFile]) -> list[str]:
    """Restore `files` in reverse order, and describe whatever is not as it was."""
    problems = []
    for file in reversed(files):
        try:
            if retained_path := file.restore():
                problems.append(f"data written to {file.path} meanwhile is in {retained_path}")
        except OSError:
            # Restoring the earlier files without this one would break the order of renames.
            problems.append(f"{file.path} and the files renamed before it could not be restored")
            if file.backup_path:
                problems.append(f"its old content is in {file.backup_path}")
            break
    return problems


def _read_input_permissions(inputs: Iterable[Path | int | None]) -> list[Permissions]:
    """Skip a pipe, whose mode says nothing of its data, and a file that does not exist."""
    permissions = []
    for file in inputs:
        if file is not None:
            with suppress(OSError):
                permissions.append(Permissions.from_file(file))
    return [each for each in permissions if stat.S_ISREG(each.mode)]


def _remove_if_empty(directory: Path) -> None:
    with suppress(OSError):
        directory.rmdir()


@contextmanager
def _translate_os_errors(path: Path | None, *, allow_broken_pipe: bool = False) -> Iterator[None]:
    """Raise InputError with the path that the user gave, in place of a temporary file's."""
    try:
        yield
    except OSError as error:
        if allow_broken_pipe and isinstance(error, BrokenPipeError):
            raise
        name = path or "to standard output"
        raise InputError(f"cannot write {name}: {error.strerror or error}") from None

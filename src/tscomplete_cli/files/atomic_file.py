"""The reversible replacement of one file by a temporary file in the same directory."""

import errno
import os
import re
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from tscomplete_cli.errors import InputError
from tscomplete_cli.files.file_version import FileVersion
from tscomplete_cli.files.open_writers import monitor_writers
from tscomplete_cli.files.permissions import Permissions


class AtomicFile:
    """Replaces or deletes the file at `path`, provided that it is unchanged since construction.

    The sequence is `open_temporary` (omitted for a deletion), `check_unchanged`, `replace`,
    `check_replaced_file`, and always `remove_temporaries`. `restore` reverts `replace`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._target = path.resolve()
        self._old_version = FileVersion.from_file(self._target)
        self._new_version: FileVersion | None = None
        self._temporary = _generate_temporary_path(self._target)
        self._backup = _generate_temporary_path(self._target)
        self._retained_paths: set[Path] = set()

    @contextmanager
    def open_temporary(self, inputs: Sequence[Permissions]) -> Iterator[BinaryIO]:
        """Yield a sink for the new content, which is on disk when the block ends.

        It takes the old file's permissions, or else the default ones restricted to `inputs`.
        """
        if self._target.exists():
            permissions = Permissions.from_file(self._target)
        else:
            permissions = _probe_default_permissions(self._temporary, inputs).restrict_to(inputs)
        with _create_file(self._temporary, 0o600) as file:
            yield file
            file.flush()
            permissions.apply_to(file.fileno())
            os.fsync(file.fileno())
        self._new_version = FileVersion.from_file(self._temporary)

    def check_unchanged(self, has_writer: Callable[[], bool]) -> None:
        self._check_no_writer(has_writer)
        version = FileVersion.from_file(self._target)
        if version != self._old_version or self.path.resolve() != self._target:
            raise self._create_conflict_error()

    def replace(self, has_writer: Callable[[], bool]) -> None:
        self.check_unchanged(has_writer)
        if self._old_version:
            # Without hard links, as on FAT, the replacement is still atomic but is not reversible.
            with suppress(OSError):
                os.link(self._target, self._backup)
            if not self._old_version.has_same_content(FileVersion.from_file(self._target)):
                raise self._create_conflict_error()
        if self._new_version:
            os.replace(self._temporary, self._target)
        else:
            self._target.unlink(missing_ok=True)
        self.check_replaced_file(has_writer)
        sync_directory(self._target.parent)

    def check_replaced_file(self, has_writer: Callable[[], bool]) -> None:
        """Detect a writer that opened the old file between the last check and the rename."""
        self._check_no_writer(has_writer)
        backup_version = FileVersion.from_file(self._backup)
        if backup_version and not backup_version.has_same_content(self._old_version):
            raise self._create_conflict_error()

    def restore(self) -> Path | None:
        """Revert `replace`, however far it got.

        If another process has meanwhile written to the new file, retain it and return its path.
        """
        version = FileVersion.from_file(self._target)
        is_deleted = version is None and self._backup.exists()
        if not (self._new_version.is_same_file(version) if self._new_version else is_deleted):
            return None
        self._retained_paths.add(self._backup)
        if self._new_version:
            with suppress(OSError):
                os.link(self._target, self._temporary)
        if self._old_version:
            os.replace(self._backup, self._target)
        else:
            self._target.unlink()
        with suppress(OSError):
            sync_directory(self._target.parent)
        with monitor_writers(self._temporary) as has_writer:
            version = FileVersion.from_file(self._temporary)
            if version and (has_writer() or not version.has_same_content(self._new_version)):
                self._retained_paths.add(self._temporary)
                return self._temporary
        return None

    @property
    def backup_path(self) -> Path | None:
        """The old file, while it is displaced."""
        return self._backup if self._backup.exists() else None

    def remove_temporaries(self) -> None:
        for path in {self._temporary, self._backup} - self._retained_paths:
            with suppress(OSError):
                path.unlink()

    def _check_no_writer(self, has_writer: Callable[[], bool]) -> None:
        if has_writer():
            raise self._create_conflict_error("another process has it open for writing; run again when it is closed")

    def _create_conflict_error(self, problem: str = "it changed during the run; run again") -> InputError:
        return InputError(f"cannot replace {self.path}: {problem}, or write to a different file")


def check_replaceable(path: Path) -> None:
    """Raise the OSError that replacing `path` would raise, and leave no file behind."""
    target = path.resolve()
    with suppress(FileNotFoundError):
        status, directory = target.stat(), target.parent.stat()
        if stat.S_ISDIR(status.st_mode):
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        if not os.access(target, os.W_OK):
            raise OSError(errno.EACCES, os.strerror(errno.EACCES))
        # Unlike `os.path.ismount`, this detects a bind mount from the same file system.
        if _read_mount_id(target) != _read_mount_id(target.parent):
            raise OSError(errno.EBUSY, "a mount point cannot be replaced; mount its directory instead")
        owner_ids = (0, status.st_uid, directory.st_uid)
        if directory.st_mode & stat.S_ISVTX and os.geteuid() not in owner_ids:
            raise OSError(errno.EPERM, "another user owns it, and its directory is sticky")
    _probe_default_permissions(_generate_temporary_path(target), [])


def _read_mount_id(path: Path) -> list[str]:
    """Return the ID of the mount that holds `path`, or nothing where /proc is absent."""
    if sys.platform == "linux":
        with suppress(OSError), ExitStack() as resources:
            descriptor = os.open(path, os.O_PATH)
            resources.callback(os.close, descriptor)
            return re.findall(r"mnt_id:\s*(\d+)", Path(f"/proc/self/fdinfo/{descriptor}").read_text())
    return []


def sync_directory(directory: Path) -> None:
    """Make the renames in `directory` durable, so that a power failure cannot reorder them."""
    try:
        descriptor = os.open(directory, os.O_RDONLY)
    except PermissionError:  # Windows, or a directory that may be written but not read.
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)


def _generate_temporary_path(target: Path) -> Path:
    return target.parent / f".tscomplete-{os.urandom(6).hex()}.tmp"


def _create_file(path: Path, mode: int) -> BinaryIO:
    return open(path, "xb", opener=lambda name, flags: os.open(name, flags, mode))


def _probe_default_permissions(path: Path, inputs: Sequence[Permissions]) -> Permissions:
    """Return what the umask, the default ACL and the setgid bit give a new file at `path`.

    The probe never holds data, since a descriptor opened on it would outlast any restriction.
    """
    group_bits = 0o060 if all(each.readers for each in inputs) else 0
    other_bits = 0o006 if all(each.is_public for each in inputs) else 0
    try:
        with _create_file(path, 0o600 | group_bits | other_bits) as file:
            return Permissions.from_file(file.fileno())
    finally:
        path.unlink(missing_ok=True)

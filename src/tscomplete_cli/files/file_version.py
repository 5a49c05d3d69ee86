"""Detects changes to a file from its metadata."""

import os
from pathlib import Path
from typing import NamedTuple, Self


class FileVersion(NamedTuple):
    device: int
    inode: int
    size: int
    mtime_ns: int
    ctime_ns: int
    """Reveals a write after which the writer restored `mtime_ns`, as `cp -p` does."""

    @classmethod
    def from_file(cls, file: Path | int) -> Self | None:
        """Return the version of a path or file descriptor, or None if there is no such file."""
        try:
            status = os.stat(file)
        except FileNotFoundError:
            return None
        return cls(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)

    def is_same_file(self, other: FileVersion | None) -> bool:
        return other is not None and (self.device, self.inode) == (other.device, other.inode)

    def has_same_content(self, other: FileVersion | None) -> bool:
        """Compare all but `ctime_ns`, which a link, an unlink or a rename also changes."""
        return other is not None and self == other._replace(ctime_ns=self.ctime_ns)

"""An advisory lock on a path, whether or not the file exists, that needs no lock file.

Each file name hashes to one byte offset of its directory, and the lock is an open file description
lock on that byte. It survives a rename over the path, and the kernel releases it when the process
dies. A directory takes shared locks only, so a process locks and then tests for other holders.
"""

import os
import struct
import sys
import time
import zlib
from contextlib import ExitStack, suppress
from pathlib import Path
lazy import fcntl

from tscomplete_cli.errors import InputError

_FLOCK = struct.Struct("hhqqi0q")  # struct flock: type, whence, start, length, pid.
# Two processes that lock at the same instant detect each other, so each retries after a random
# delay of up to 25 ms.
_ATTEMPT_COUNT = 4
_BACKOFF_UNIT_SECONDS = 1e-4


def lock_path(path: Path, resources: ExitStack) -> None:
    """Hold the lock of `path` until `resources` closes, or raise InputError if another run holds it.

    Where the directory cannot be locked, the run continues unlocked. Of two overlapping runs, the
    later one to commit then fails the version check.
    """
    target = path.resolve()
    with suppress(OSError):
        directory = os.open(target.parent, os.O_RDONLY)
        resources.callback(os.close, directory)
        if not _acquire_byte_lock(directory, zlib.crc32(os.fsencode(target.name))):
            hint = "run again when that run has ended"
            raise InputError(f"cannot write {path}: another tscomplete run holds its lock; {hint}")


def _acquire_byte_lock(directory: int, offset: int) -> bool:
    """Return False if another open file description has a lock at `offset`."""
    if sys.platform != "linux":
        return True

    def call_fcntl(command: int, lock_type: int) -> int:
        result = fcntl.fcntl(directory, command, _FLOCK.pack(lock_type, os.SEEK_SET, offset, 1, 0))
        return int(_FLOCK.unpack(result)[0])

    for _ in range(_ATTEMPT_COUNT):
        call_fcntl(fcntl.F_OFD_SETLK, fcntl.F_RDLCK)
        if call_fcntl(fcntl.F_OFD_GETLK, fcntl.F_WRLCK) == fcntl.F_UNLCK:
            return True
        call_fcntl(fcntl.F_OFD_SETLK, fcntl.F_UNLCK)
        time.sleep(os.urandom(1)[0] * _BACKOFF_UNIT_SECONDS)
    return False

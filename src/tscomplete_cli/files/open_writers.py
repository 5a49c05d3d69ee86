"""Detects other processes that have a file open for writing, on Linux."""

import os
import re
import signal
import stat
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
lazy import fcntl


@contextmanager
def monitor_writers(path: Path) -> Iterator[Callable[[], bool]]:
    """Yield a predicate: does another process have the file open for writing, or wait to open it?

    The predicate follows the inode through renames. It uses a read lease (see fcntl(2)), which the
    kernel denies while the file has a writer, and which blocks a new writer's open() until the
    block ends. A lease needs ownership of the file and a local file system. Without one, only the
    processes whose descriptors this user may list are detected.
    """
    if sys.platform != "linux" or not path.exists():
        yield lambda: False
        return
    status = path.stat()
    with ExitStack() as resources:
        try:
            descriptor = os.open(path, os.O_RDONLY)
            resources.callback(os.close, descriptor)
            # A lease break sends SIGIO, which terminates a process. SIGURG is ignored by default,
            # and covers the interval until the signal's recipient is cleared.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            fcntl.fcntl(descriptor, fcntl.F_SETOWN, 0)
        except OSError as error:
            # NFS and SMB also give EAGAIN for a file that the server has not delegated. A Python
            # caller's own descriptor, such as a NamedTemporaryFile, is not another process.
            is_busy = isinstance(error, BlockingIOError) and not _is_network_device(status.st_dev)
            has_unlisted_writer = is_busy and os.getpid() not in _find_writer_pids(status)
        else:
            yield lambda: fcntl.fcntl(descriptor, fcntl.F_GETLEASE) != fcntl.F_RDLCK
            return
        yield lambda: has_unlisted_writer or bool(_find_writer_pids(status) - {os.getpid()})


def _is_network_device(device: int) -> bool:
    """In the mount table, the third field is the device, and the file system type follows a "-"; see proc(5)."""
    pattern = rb"(?m)^\d+ \d+ %d:%d .* - (nfs4?|cifs|smb3) " % (os.major(device), os.minor(device))
    with suppress(OSError):
        return bool(re.search(pattern, Path("/proc/self/mountinfo").read_bytes()))
    return False


def _find_writer_pids(status: os.stat_result) -> set[int]:
    pids = set()
    for link in Path("/proc").glob("[0-9]*/fd/*"):
        # The link's own permission bits give the descriptor's access mode.
        with suppress(OSError):
            if link.lstat().st_mode & stat.S_IWUSR and os.path.samestat(link.stat(), status):
                pids.add(int(link.parent.parent.name))
    return pids

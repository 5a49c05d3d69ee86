"""Standard output as a binary stream on which a write is complete or raises."""

import errno
import io
import select
from collections.abc import Buffer
from typing import TextIO


class StandardOutputWriter(io.BufferedIOBase):
    """Writes to the unbuffered stream under `stdout`, which is None if the descriptor is closed.

    That stream may accept only a part of the data, or none if it is non-blocking. With
    PYTHONUNBUFFERED set, `sys.stdout` discards the remainder without an error.
    """

    def __init__(self, stdout: TextIO | None) -> None:
        self._stdout = stdout

    def writable(self) -> bool:
        return True

    def isatty(self) -> bool:
        return self._stdout is not None and self._stdout.isatty()

    def fileno(self) -> int:
        return self._get_stdout().fileno()

    def write(self, data: Buffer, /) -> int:
        stdout = self._get_stdout()
        stdout.flush()
        stream = getattr(stdout.buffer, "raw", stdout.buffer)
        view = memoryview(data)
        remaining = view.cast("B") if view.nbytes else b""
        while remaining:
            if (byte_count := stream.write(remaining)) is None:
                select.select([], [stream], [])
            else:
                remaining = remaining[byte_count:]
        return view.nbytes

    def _get_stdout(self) -> TextIO:
        if self._stdout is None:
            raise OSError(errno.EBADF, "standard output is closed")
        return self._stdout

"""Limits BLAS to one thread in a process that has already loaded it.

The model runs its own threads, and BLAS threads would compete with them for the same cores.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from threadpoolctl import threadpool_limits

_lock = threading.Lock()
_limiters: list[threadpool_limits] = []
"""A stack with one limiter per active call. They are restored in reverse order, whichever call ends first."""


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Limit BLAS to one thread. The limit is process-wide, and lasts until all overlapping calls have ended."""
    with _lock:
        _limiters.append(threadpool_limits(1, "blas"))
    try:
        yield
    finally:
        with _lock:
            _limiters.pop().restore_original_limits()

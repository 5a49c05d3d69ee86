"""Allocator settings, and rejection of a job that would exceed the memory limit and be killed partway."""

import ctypes
import os
import sys
from collections.abc import Iterator
lazy import resource

from tscomplete_cli.control_groups import read_memory_limits
from tscomplete_cli.errors import InputError

BYTES_PER_CELL, BYTES_PER_STEP = 36, 250
"""An estimate of the peak memory of a large job, per cell and per time step of its panel."""
INTERVAL_BYTES_PER_CELL = 16
"""The additional memory for prediction intervals."""

OUT_OF_MEMORY_HINT = "split the table by series or by time, and fill each part"

_BYTES_PER_GB = 1e9
_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # From glibc's malloc.h.


def configure_allocator() -> None:
    """Make glibc keep freed blocks. By default it unmaps each block's temporaries, which costs 10% in page faults."""
    if sys.platform == "linux" and (mallopt := getattr(ctypes.CDLL(None), "mallopt", None)):
        mallopt(_M_MMAP_THRESHOLD, 16 << 20)
        mallopt(_M_TRIM_THRESHOLD, 64 << 20)


def check_memory(series_count: int, step_count: int, *, intervals: bool = False) -> None:
    """Raise InputError if the estimated peak memory exceeds the lowest limit on this process."""
    cell_bytes = BYTES_PER_CELL + intervals * INTERVAL_BYTES_PER_CELL
    required = step_count * (series_count * cell_bytes + BYTES_PER_STEP)
    limit = min((*_read_system_limits(), *read_memory_limits()), default=required)
    if required > limit:
        raise InputError(
            f"{series_count:,} series of {step_count:,} steps need about {required / _BYTES_PER_GB:.1f} GB of memory, "
            f"and the limit is {limit / _BYTES_PER_GB:.1f} GB; {OUT_OF_MEMORY_HINT}"
        )


def _read_system_limits() -> Iterator[int]:
    """Yield the physical memory and the `ulimit` limits, in bytes. Windows has neither interface."""
    if sys.platform == "win32":
        return
    yield os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    for limit_type in (resource.RLIMIT_AS, resource.RLIMIT_DATA):
        if (limit := resource.getrlimit(limit_type)[0]) != resource.RLIM_INFINITY:
            yield limit

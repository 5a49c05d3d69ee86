"""Block-wise processing of large arrays in a thread pool."""

import math
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import ContextVar, copy_context
from functools import cache
from threading import Event

import numpy as np

from tscomplete_cli.control_groups import read_cpu_quotas
from tscomplete_cli.panel import Ints

BLOCK_CELL_COUNT = 1 << 17
"""A block of float64 is then 1 MiB, so that its temporaries stay in the CPU cache. The value is a judgement."""
_MAX_THREADS = 8
_is_worker_thread = ContextVar("is_worker_thread", default=False)


def iter_blocks(item_count: int, cells_per_item: float, *, min_block_size: int = 1) -> Iterator[slice]:
    """Return consecutive slices of range(item_count), each of about BLOCK_CELL_COUNT cells."""
    block_size = max(min_block_size, int(BLOCK_CELL_COUNT / (cells_per_item or 1)))
    return (slice(start, min(start + block_size, item_count)) for start in range(0, item_count, block_size))


def map_blocks[Part, Result](
    function: Callable[[Part], Result], parts: Iterable[Part], max_workers: int = _MAX_THREADS
) -> Iterator[Result]:
    """Yield `function(part)` for each part in order, using threads, since NumPy and Arrow release the GIL.

    Of nested calls, only the outermost with several parts uses threads. If none can start, the calls are sequential.
    """
    parts = list(parts)
    thread_count = min(_count_cpus(), _MAX_THREADS, max_workers, len(parts))
    if thread_count < 2 or _is_worker_thread.get() or (pool := _start_thread_pool(thread_count)) is None:
        yield from map(function, parts)
        return
    # Tasks inherit context variables such as `np.errstate`. Each needs a copy, since a context runs in one thread.
    context = copy_context()
    context.run(_is_worker_thread.set, True)
    try:
        # The bounded buffer keeps results from accumulating in memory when the consumer is slow.
        yield from pool.map(lambda part: context.copy().run(function, part), parts, buffersize=2 * thread_count)
    finally:
        # Do not wait for running tasks, so that an interrupt takes effect immediately.
        pool.shutdown(wait=False, cancel_futures=True)


def _start_thread_pool(thread_count: int) -> ThreadPoolExecutor | None:
    """Return a pool whose threads are all running, or None if a process or memory limit prevents that.

    A pool starts its threads in `submit`, which queues the task even if it then raises. So they
    are started here, by tasks that do no work.
    """
    pool, all_started = ThreadPoolExecutor(thread_count), Event()
    try:
        for _ in range(thread_count):
            pool.submit(all_started.wait)
    except RuntimeError:
        pool.shutdown(wait=False, cancel_futures=True)
        return None
    finally:
        all_started.set()
    return pool


def run_blocks[Part](function: Callable[[Part], None], parts: Iterable[Part]) -> None:
    """Call `function` on each part for its side effects, as in `map_blocks`."""
    for _ in map_blocks(function, parts):
        pass


def sample_indices(count: int, max_count: int) -> Ints:
    """Return at most `max_count` evenly spaced indices from 0 to `count` - 1."""
    return np.linspace(0, count - 1, min(count, max_count)).round().astype(np.int64)


@cache
def _count_cpus() -> int:
    """Return the number of CPUs in this process's affinity mask, capped by its CPU quota rounded up."""
    return math.ceil(min([os.process_cpu_count() or 1, *read_cpu_quotas()]))

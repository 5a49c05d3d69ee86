import os
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tscomplete_cli import parallel


@pytest.fixture
def two_cpus(monkeypatch):
    monkeypatch.setattr(parallel, "_count_cpus", lambda: 2)


@pytest.mark.parametrize(
    ("cpu_count", "quotas", "expected"), [(8, [], 8), (8, [4, 1.5], 2), (8, [0.2], 1), (2, [6], 2), (None, [], 1)]
)
def test_cpu_count_is_capped_by_quota(monkeypatch, cpu_count, quotas, expected):
    monkeypatch.setattr(os, "process_cpu_count", lambda: cpu_count)
    monkeypatch.setattr(parallel, "read_cpu_quotas", lambda: quotas)
    assert parallel._count_cpus.__wrapped__() == expected


def test_results_are_ordered_and_submitted_tasks_are_bounded(two_cpus, monkeypatch):
    submit, futures = ThreadPoolExecutor.submit, []

    def record_submission(*arguments):
        futures.append(submit(*arguments))
        return futures[-1]

    monkeypatch.setattr(ThreadPoolExecutor, "submit", record_submission)
    results = parallel.map_blocks(str, range(100))
    assert next(results) == "0"
    assert 1 < len(futures) < 10
    assert list(results) == [str(number) for number in range(1, 100)]


def test_tasks_inherit_numpy_error_state(two_cpus):
    with np.errstate(divide="raise"), pytest.raises(FloatingPointError):
        list(parallel.map_blocks(np.log, [1.0, 0.0, 2.0]))


def test_nested_call_runs_in_the_calling_worker_thread(two_cpus):
    def list_thread_ids(_):
        return {threading.get_ident(), *parallel.map_blocks(lambda _: threading.get_ident(), range(5))}

    for thread_ids in parallel.map_blocks(list_thread_ids, range(4)):
        assert len(thread_ids) == 1
        assert threading.get_ident() not in thread_ids

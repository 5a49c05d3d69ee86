import numpy as np
import pytest

from tscomplete_cli import InputError, complete, memory_limits


def test_job_larger_than_physical_memory_is_rejected():
    with pytest.raises(InputError, match=r"GB of memory.*split"):
        memory_limits.check_memory(10**6, 10**7)


def test_interval_memory_counts_toward_control_group_limit(monkeypatch):
    data = np.array([1, 2, np.nan, 4, 5])
    required_bytes = data.size * (memory_limits.BYTES_PER_CELL + memory_limits.BYTES_PER_STEP)
    monkeypatch.setattr(memory_limits, "read_memory_limits", lambda: [required_bytes])
    complete(data)
    with pytest.raises(InputError, match="memory"):
        complete(data, max_error=1)

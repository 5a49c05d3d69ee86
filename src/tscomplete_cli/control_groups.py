"""The limits that Linux control groups (versions 1 and 2) put on this process, as a container runtime sets them.

The limit of a group also applies to its descendants, so each function yields the limits of all ancestors too.
A file that is absent or contains `max` sets no limit. `root` is the root of the file system.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path


def read_memory_limits(root: Path = Path("/")) -> Iterator[int]:
    """Yield the memory limits in bytes."""
    for directory, version in _iter_group_directories("memory", root):
        with suppress(OSError, ValueError):
            yield int((directory / ("memory.max" if version == 2 else "memory.limit_in_bytes")).read_text())


def read_cpu_quotas(root: Path = Path("/")) -> Iterator[float]:
    """Yield the CPU quotas in cores: the CPU time allowed per period, divided by the period."""
    for directory, version in _iter_group_directories("cpu", root):
        names = ["cpu.max"] if version == 2 else ["cpu.cfs_quota_us", "cpu.cfs_period_us"]
        with suppress(OSError, ValueError):
            quota, period = (int(field) for name in names for field in (directory / name).read_text().split())
            if quota > 0:  # Version 1 has -1 for no quota.
                yield quota / period


def _iter_group_directories(controller: str, root: Path) -> Iterator[tuple[Path, int]]:
    """Yield the directory and version of this process's group for `controller`, and of each ancestor."""
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, group_name = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                subdirectory, version = (controller, 1) if controllers else ("", 2)
                group = Path(group_name.lstrip("/"))
                for path in (group, *group.parents):
                    yield root / "sys/fs/cgroup" / subdirectory / path, version

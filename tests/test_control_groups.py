import pytest

from tscomplete_cli.control_groups import read_cpu_quotas, read_memory_limits


def write_group_files(root, membership, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": membership}).items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/a/b\n", {"a/b/memory.max": "max\n", "a/memory.max": "700\n"}, [700]),
        ("0::/\n", {"memory.max": "500\n"}, [500]),
        ("5:cpu:/x\n4:memory:/docker/1\n", {"memory/memory.limit_in_bytes": "300\n"}, [300]),
        ("0::/a\n", {}, []),
    ],
)
def test_memory_limits_are_read_from_both_versions(tmp_path, membership, files, expected):
    write_group_files(tmp_path, membership, files)
    assert list(read_memory_limits(tmp_path)) == expected


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/a/b\n", {"a/b/cpu.max": "max 100000\n", "a/cpu.max": "150000 100000\n"}, [1.5]),
        ("0::/a\n", {"a/cpu.max": "400000 100000\n", "cpu.max": "25000 50000\n"}, [4, 0.5]),
        ("3:cpu,cpuacct:/docker/1\n", {"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, [2]),
        ("3:cpu,cpuacct:/\n", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, []),
        ("3:cpuset:/\n", {"cpu/cpu.cfs_quota_us": "200000\n", "cpu/cpu.cfs_period_us": "100000\n"}, []),
    ],
)
def test_cpu_quotas_are_read_from_both_versions(tmp_path, membership, files, expected):
    write_group_files(tmp_path, membership, files)
    assert list(read_cpu_quotas(tmp_path)) == expected


def test_system_without_control_groups_has_no_limits(tmp_path):
    assert [*read_memory_limits(tmp_path), *read_cpu_quotas(tmp_path)] == []

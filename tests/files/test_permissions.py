"""A new output is no more readable than the input, and a replaced one keeps its metadata."""

import errno
import os
import stat
import struct
import sys
from pathlib import Path

import pytest

from tscomplete_cli.files.transaction import open_transaction

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs extended attributes")

INPUT, OUTPUT = Path("input"), Path("output")
ACCESS_ACL, DEFAULT_ACL = "system.posix_acl_access", "system.posix_acl_default"


@pytest.fixture(autouse=True)
def input_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    previous_umask = os.umask(0o022)
    INPUT.touch()
    yield
    os.umask(previous_umask)


@pytest.fixture
def other_group_id():
    group_ids = {4321} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    if not group_ids:
        pytest.skip("needs a second group")
    return min(group_ids)


def write_output():
    with open_transaction([OUTPUT], [INPUT]) as outputs:
        with outputs.open_atomic_writer(OUTPUT) as sink:
            assert get_mode(sink.fileno()) == 0o600
            sink.write(b"new")
        outputs.commit()


def get_mode(file):
    return stat.S_IMODE(os.stat(file).st_mode)


def encode_acl(users, *, group, mask, other):
    no_id = 0xFFFFFFFF
    entries = [(1, 6, no_id), *((2, bits, user_id) for user_id, bits in users.items())]
    entries += [(4, group, no_id), (16, mask, no_id), (32, other, no_id)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)


def set_attribute(path, name, value):
    try:
        os.setxattr(path, name, value)
    except OSError as error:
        pytest.skip(f"cannot set {name}: {error}")


@pytest.mark.parametrize(
    ("input_mode", "umask", "file_mode", "directory_mode"),
    [
        (0o600, 0o022, 0o600, 0o700),
        (0o400, 0o022, 0o600, 0o700),
        (0o640, 0o022, 0o640, 0o750),
        (0o604, 0o022, 0o600, 0o700),
        (0o644, 0o022, 0o644, 0o755),
        (0o444, 0o002, 0o664, 0o775),
        (0o644, 0o077, 0o600, 0o700),
    ],
)
def test_new_outputs_follow_the_input_and_the_umask(input_mode, umask, file_mode, directory_mode):
    INPUT.chmod(input_mode)
    os.umask(umask)
    write_output()
    assert get_mode(OUTPUT) == file_mode
    with open_transaction([], [INPUT]) as outputs:
        outputs.create_directory(Path("factors"))
        assert get_mode("factors") == directory_mode


def test_a_new_output_takes_the_group_of_a_group_readable_input(other_group_id):
    os.chown(INPUT, -1, other_group_id)
    INPUT.chmod(0o640)
    write_output()
    assert (OUTPUT.stat().st_gid, get_mode(OUTPUT)) == (other_group_id, 0o640)


def test_group_access_is_removed_if_the_group_cannot_be_set(other_group_id, monkeypatch):
    def reject_chown(*_):
        raise OSError(errno.EPERM, "Operation not permitted")

    os.chown(INPUT, -1, other_group_id)
    INPUT.chmod(0o640)
    monkeypatch.setattr(os, "chown", reject_chown)
    write_output()
    assert get_mode(OUTPUT) == 0o600


def test_a_default_acl_grants_only_what_the_input_grants():
    set_attribute(INPUT, ACCESS_ACL, encode_acl({1001: 4}, group=0, mask=4, other=0))
    set_attribute(".", DEFAULT_ACL, encode_acl({1001: 4, 1002: 4}, group=4, mask=4, other=4))
    write_output()
    expected = encode_acl({1001: 4, 1002: 0}, group=0, mask=4, other=0)
    assert os.getxattr(OUTPUT, ACCESS_ACL) == expected


@pytest.mark.parametrize(
    "input_acl",
    [encode_acl({1001: 4}, group=0, mask=4, other=0), encode_acl({1001: 0}, group=4, mask=4, other=4)],
    ids=["mask_is_not_group_access", "denied_user"],
)
def test_the_mode_of_an_input_with_an_acl_is_not_copied(input_acl):
    set_attribute(INPUT, ACCESS_ACL, input_acl)
    write_output()
    assert get_mode(OUTPUT) == 0o600


def test_a_replaced_file_keeps_its_acl_and_extended_attributes():
    acl = encode_acl({1001: 6}, group=0, mask=6, other=0)
    OUTPUT.touch()
    set_attribute(OUTPUT, ACCESS_ACL, acl)
    set_attribute(OUTPUT, "user.origin", b"logger")
    write_output()
    assert OUTPUT.read_bytes() == b"new"
    assert os.getxattr(OUTPUT, ACCESS_ACL) == acl
    assert os.getxattr(OUTPUT, "user.origin") == b"logger"


def test_a_replaced_file_keeps_its_mode_and_inherits_no_acl():
    OUTPUT.touch(0o640)
    set_attribute(".", DEFAULT_ACL, encode_acl({1001: 4}, group=4, mask=4, other=4))
    write_output()
    assert get_mode(OUTPUT) == 0o640
    assert ACCESS_ACL not in os.listxattr(OUTPUT)

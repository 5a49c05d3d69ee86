"""Reads, restricts and applies a file's owner, mode, POSIX ACL and extended attributes."""

import errno
import os
import stat
import struct
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple, Self

# The format of linux/posix_acl_xattr.h: a version number, then (tag, permission bits, id) entries.
_ACL_ATTRIBUTE = "system.posix_acl_access"
_ACL_HEADER, _ACL_ENTRY = struct.pack("<I", 2), struct.Struct("<HHI")
_OWNER, _USER, _OWNING_GROUP, _GROUP, _MASK, _OTHER = 1, 2, 4, 8, 16, 32
_NO_ID = 0xFFFFFFFF
_READ = 4
# These attributes certify the old content, and the kernel drops or recomputes them on a write.
_CONTENT_ATTRIBUTES = {"security.capability", "security.evm", "security.ima"}

type Principal = tuple[int, int]
"""An ACL tag and a user or group id."""

_EVERYONE = (_OTHER, _NO_ID)


class Permissions(NamedTuple):
    owner_id: int
    group_id: int
    mode: int
    attributes: Mapping[str, bytes]
    """The extended attributes, which include the ACL."""

    @classmethod
    def from_file(cls, file: Path | int) -> Self:
        status = os.stat(file)
        return cls(status.st_uid, status.st_gid, status.st_mode, _read_attributes(file))

    @property
    def readers(self) -> set[Principal]:
        """The principals, besides the owner, all of whose members may read the file."""
        entries = self._get_effective_entries()
        readers = {principal for principal, bits in entries.items() if bits & _READ}
        denied_tags = {tag for tag, _ in entries.keys() - readers}
        # A denied user may be in any group, and a denied group is a part of everyone.
        if _USER in denied_tags:
            return set()
        return readers - {_EVERYONE} if denied_tags else readers

    @property
    def is_public(self) -> bool:
        return _EVERYONE in self.readers

    def restrict_to(self, inputs: Sequence[Permissions]) -> Permissions:
        """Remove the access of every principal that cannot read all of `inputs`."""
        private_inputs = [each for each in inputs if not each.is_public]
        if not private_inputs:
            return self
        readers = set.intersection(*(each.readers for each in private_inputs))
        result, input_group_id = self, private_inputs[0].group_id
        if (_GROUP, self.group_id) not in readers and (_GROUP, input_group_id) in readers:
            result = self._replace(group_id=input_group_id)
        return result._revoke_access(result._get_effective_entries().keys() - readers)

    def apply_to(self, file: Path | int) -> None:
        """Set these permissions on a file that this process has created."""
        if sys.platform == "win32":
            return
        for owner_id in (-1, self.owner_id):
            with suppress(OSError):
                os.chown(file, owner_id, self.group_id)
        permissions = self
        if os.stat(file).st_gid != self.group_id and not self.is_public:
            # The access of the intended group must not pass to a different group.
            permissions = self._revoke_access({(_GROUP, self.group_id), _EVERYONE})
        _write_attributes(file, permissions.attributes)
        if os.stat(file).st_mode != permissions.mode:
            # FAT and some network file systems have fixed modes.
            with _suppress_unsupported():
                os.chmod(file, stat.S_IMODE(permissions.mode))

    def _get_acl(self) -> list[tuple[int, int, int]]:
        """Return the (tag, permission bits, id) entries. A mode alone is an ACL of three."""
        if acl := self.attributes.get(_ACL_ATTRIBUTE):
            return list(_ACL_ENTRY.iter_unpack(acl.removeprefix(_ACL_HEADER)))
        shifts = {_OWNER: 6, _OWNING_GROUP: 3, _OTHER: 0}
        return [(tag, self.mode >> shift & 7, _NO_ID) for tag, shift in shifts.items()]

    def _get_principal(self, tag: int, entry_id: int) -> Principal:
        return (_GROUP, self.group_id) if tag == _OWNING_GROUP else (tag, entry_id)

    def _get_effective_entries(self) -> dict[Principal, int]:
        """Return the permission bits of each principal but the owner, after the ACL's mask."""
        mask = self.mode >> 3 & 7
        return {
            self._get_principal(tag, entry_id): bits if tag == _OTHER else bits & mask
            for tag, bits, entry_id in self._get_acl()
            if tag not in (_OWNER, _MASK)
        }

    def _revoke_access(self, principals: set[Principal]) -> Permissions:
        entries = self._get_effective_entries() | dict.fromkeys(principals, 0)
        other_bits, mask = entries.pop(_EVERYONE), 0
        for bits in entries.values():
            mask |= bits
        entries |= {(_MASK, _NO_ID): mask, _EVERYONE: other_bits}
        attributes = dict(self.attributes)
        if _ACL_ATTRIBUTE in attributes:
            attributes[_ACL_ATTRIBUTE] = _ACL_HEADER + b"".join(
                _ACL_ENTRY.pack(tag, entries.get(self._get_principal(tag, id_), bits), id_)
                for tag, bits, id_ in self._get_acl()
            )
        mode = self.mode & ~0o077 | mask << 3 | other_bits
        return self._replace(mode=mode, attributes=attributes)


def _read_attributes(file: Path | int) -> dict[str, bytes]:
    attributes: dict[str, bytes] = {}
    if sys.platform == "linux":
        with _suppress_unsupported():
            for name in set(os.listxattr(file)) - _CONTENT_ATTRIBUTES:
                with _suppress_unsupported():
                    attributes[name] = os.getxattr(file, name)
    return attributes


def _write_attributes(file: Path | int, attributes: Mapping[str, bytes]) -> None:
    if sys.platform != "linux":
        return
    for name in attributes.keys() - {_ACL_ATTRIBUTE}:
        with _suppress_unsupported():
            os.setxattr(file, name, attributes[name])
    # A failure here is an error, since the mode's group bits mean something else without the ACL.
    if _ACL_ATTRIBUTE in attributes:
        os.setxattr(file, _ACL_ATTRIBUTE, attributes[_ACL_ATTRIBUTE])
    elif _ACL_ATTRIBUTE in _read_attributes(file):  # Inherited from the directory's default ACL.
        os.removexattr(file, _ACL_ATTRIBUTE)


@contextmanager
def _suppress_unsupported() -> Iterator[None]:
    """Ignore an operation that the file system lacks or that needs a privilege."""
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOTSUP, errno.ENOSYS, errno.EPERM, errno.EACCES):
            raise

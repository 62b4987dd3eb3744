"""Read which release built a stored engine from its first bytes, without TensorRT."""

import struct
from dataclasses import dataclass, field

from trtcompat.releases import Flavor, Release

__all__ = ["HEAD_SIZE", "EngineHeader", "is_lfs_pointer", "read_engine_header"]

HEAD_SIZE = 1 << 16
"""How much of a file to pass: the header has 28 bytes, but Ultralytics puts its metadata in front."""

_FLAVORS = {b"ftrt": Flavor.FULL, b"vtrt": Flavor.RTX, b"ptrt": Flavor.FULL}
_VERSIONED = struct.Struct("<16xQ4B")
_UNVERSIONED = struct.Struct("<8xI")


@dataclass(frozen=True)
class EngineHeader:
    """Whether the engine was built version-compatible is not known to be readable from the header."""

    flavor: Flavor
    version: str | None = None
    """None before 8.6, whose engines do not record it, and when the header itself is cut short."""
    size: int | None = None
    """What the whole file should measure, metadata in front included."""
    serialization_version: int | None = None
    """Before 8.6 only."""
    offset: int = field(default=0, compare=False)
    """Where the engine begins, after any metadata."""

    @property
    def release(self) -> Release | None:
        return None if self.version is None else Release(self.flavor, self.version)

    def is_truncated(self, file_size: int) -> bool:
        if self.size is None:
            return self.serialization_version is None
        return file_size < self.size


def is_lfs_pointer(head: bytes) -> bool:
    """Whether Git left a placeholder where an engine or a model should be."""
    return head.removeprefix(b"\xef\xbb\xbf").startswith(b"version https://git-lfs")


def read_engine_header(head: bytes) -> EngineHeader | None:
    """None when `head`, the start of a file, is not that of an engine."""
    start = 0
    if head[:4] not in _FLAVORS and head[4:5] == b"{":
        start = 4 + int.from_bytes(head[:4], "little")
    magic = head[start : start + 4]
    if magic not in _FLAVORS:
        return None
    layout = _UNVERSIONED if magic == b"ptrt" else _VERSIONED
    # The high bytes of the word after the magic are zero, which they never are in a text that starts with it.
    if any(head[start + 5 : start + 8]):
        return None
    if len(head) < start + layout.size:
        return EngineHeader(_FLAVORS[magic])
    first, *version = layout.unpack_from(head, start)
    if layout is _UNVERSIONED:
        return EngineHeader(Flavor.FULL, serialization_version=first, offset=start)
    return EngineHeader(_FLAVORS[magic], ".".join(map(str, version)), start + first, offset=start)

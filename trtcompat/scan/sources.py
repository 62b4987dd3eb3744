"""A source file as UTF-8 with plain newlines, whatever it was saved as, and places in it."""

import bisect
import codecs
import functools
import re
import stat
from dataclasses import dataclass, field
from pathlib import Path

from trtcompat.findings import Location

__all__ = [
    "MAX_BYTES",
    "Source",
    "Unreadable",
    "blank",
    "file_mentions_tensorrt",
    "mentions_tensorrt",
    "read_source",
    "why_unread",
    "words_of",
]

MAX_BYTES = 4 << 20
MAX_NOTEBOOK_BYTES = 64 << 20
_SHOWN = 400
_MENTIONS = (b"tensorrt", b"nvinfer", b"trtexec", b"nvonnxparser")
_TRT = re.compile(rb"trt(?<![a-z0-9]trt)\.")
_SEPARATORS = bytes(byte if chr(byte).isalnum() or byte == ord("_") or byte > 127 else 32 for byte in range(256))
_BLANKS = bytes(byte if byte == 10 else 32 for byte in range(256))


class Unreadable(Exception):
    """A file, or part of one, was not checked. The message says why."""


def why_unread(error: Exception) -> str:
    """No file is fatal: even a fault of the scan's own costs only that file, and is reported as such."""
    if isinstance(error, Unreadable):
        return str(error)
    if isinstance(error, OSError):
        return f"it cannot be read: {error.strerror or error}"
    if isinstance(error, RecursionError):
        return "it is nested too deeply"
    return f"trtcompat failed on it ({type(error).__name__}: {error}); please report this"


@dataclass(eq=False)
class Source:
    path: Path
    data: bytes
    cells: list[tuple[int, int]] = field(default_factory=list)
    """In a notebook, whose code cells `data` joins: the line on which each starts, and its number."""

    @functools.cached_property
    def starts(self) -> list[int]:
        """The offset of each line."""
        return [0, *(match.end() for match in re.finditer(rb"\n", self.data))]

    @functools.cached_property
    def mentions_tensorrt(self) -> bool:
        return mentions_tensorrt(self.data)

    def line_of(self, offset: int) -> int:
        return bisect.bisect_right(self.starts, offset)

    def offset(self, line: int, byte_column: int = 0) -> int:
        return self.starts[line - 1] + byte_column if line <= len(self.starts) else len(self.data)

    def locate(self, offset: int) -> Location:
        line = self.line_of(offset)
        start = self.starts[line - 1]
        column = len(self.data[start:offset].decode(errors="replace")) + 1
        end = min(self.offset(line + 1), start + 4 * _SHOWN)
        text = self.data[start:end].decode(errors="replace").rstrip("\n")[:_SHOWN]
        if not self.cells:
            return Location(str(self.path), line, column, text)
        first, cell = self.cells[bisect.bisect_right(self.cells, line, key=lambda entry: entry[0]) - 1]
        return Location(str(self.path), line - first + 1, column, text, cell)


def mentions_tensorrt(data: bytes) -> bool:
    lowered = data.lower()
    return any(word in lowered for word in _MENTIONS) or _TRT.search(lowered) is not None


def words_of(data: bytes) -> list[bytes]:
    """Every run of identifier characters. It is many times faster than a parser, so it decides which files get one."""
    return data.translate(_SEPARATORS).split()


def blank(data: bytes) -> bytes:
    """Spaces of the same length, with the line breaks kept, so that offsets stay true."""
    return data.translate(_BLANKS)


def read_source(path: Path, limit: int = MAX_BYTES) -> Source:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise Unreadable("it is not a regular file")
    if status.st_size > limit:
        raise Unreadable(f"it is larger than {limit >> 20} MiB")
    data = path.read_bytes()
    if not data.isascii():
        wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        try:
            data = data.decode("utf-16" if wide else "utf-8-sig").encode()
        except UnicodeError:
            data = data.decode("latin-1").encode()
    if b"\0" in data:
        raise Unreadable("it has NUL bytes, so it is not text, or is UTF-16 with no byte order mark")
    return Source(path, data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data)


def file_mentions_tensorrt(path: Path) -> bool:
    """For a file that could not be read as source. True if even this cannot be told."""
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            tail = b""
            while chunk := file.read(1 << 20):
                if mentions_tensorrt(tail := tail[-16:] + chunk.replace(b"\0", b"")):
                    return True
    except OSError:
        return True
    return False

"""Read a text file into UTF-8 with plain newlines, and turn offsets in it into lines and columns."""

import bisect
import functools
import io
import re
import stat
from dataclasses import dataclass, field
from pathlib import Path

from trtcompat.engine_header import is_lfs_pointer
from trtcompat.findings import Location

__all__ = [
    "MAX_BYTES",
    "MAX_NOTEBOOK_BYTES",
    "MAX_PARSED_BYTES",
    "Source",
    "TooLarge",
    "Unreadable",
    "blank",
    "mentions_tensorrt",
    "read_bytes",
    "read_python",
    "read_source",
    "refuse_placeholder",
    "words_of",
]

MAX_BYTES = 4 << 20
MAX_PARSED_BYTES = 1 << 20
"""The most Python or shell that is parsed at once. Their parsers take up to 900 bytes of memory for each."""
MAX_NOTEBOOK_BYTES = 64 << 20
# With every codec allowed, a few accented letters are enough for UTF-8 to be taken for something else.
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252", "latin_1", "cp932", "gb18030"]
_WEB_PAGE = re.compile(rb"\s*<(?:!doctype html|html[\s>])", re.IGNORECASE)
_SHOWN = 400
_TABLE_OF_NUMBERS = re.compile(rb"\{[\s\da-fA-FxXuU,]{200}")
_MENTIONS = (b"tensorrt", b"nvinfer", b"trtexec", b"nvonnxparser")
_TRT = re.compile(rb"trt(?<![a-z0-9]trt)\.")
_SEPARATORS = bytes(byte if chr(byte).isalnum() or byte == ord("_") or byte > 127 else 32 for byte in range(256))
_BLANKS = bytes(byte if byte == 10 else 32 for byte in range(256))


class Unreadable(Exception):
    """A file was not checked, and the message says why.

    `always_matters` is for a file whose real content is missing, so that searching it for TensorRT proves nothing.
    """

    def __init__(self, reason: str, *, always_matters: bool = False) -> None:
        super().__init__(reason)
        self.always_matters = always_matters


class TooLarge(Unreadable):
    def __init__(self, limit: int, *, always_matters: bool = False) -> None:
        super().__init__(
            f"it is larger than {limit >> 20} MiB; split it or --exclude it", always_matters=always_matters
        )


@dataclass(eq=False)
class Source:
    path: Path
    data: bytes
    cells: list[tuple[int, int]] = field(default_factory=list)
    """In a notebook, whose code cells `data` joins: the line on which each starts, and its number."""
    written_as: str = ""
    """For a notebook cell that writes a file, that file's name."""
    encoding: str = field(default="utf-8", kw_only=True)
    """The codec that the file was read with."""

    @functools.cached_property
    def name(self) -> str:
        return self.written_as or self.path.name

    @functools.cached_property
    def starts(self) -> list[int]:
        """The offset of each line."""
        return [0, *(match.end() for match in re.finditer(rb"\n", self.data))]

    @functools.cached_property
    def searchable(self) -> bytes:
        """The text in which to look for words. A large file's arrays of numbers are left out, so offsets shift."""
        return _without_tables(self.data) if len(self.data) > 100_000 else self.data

    @functools.cached_property
    def mentions_tensorrt(self) -> bool:
        return mentions_tensorrt(self.searchable)

    @functools.cached_property
    def distinct_words(self) -> bytes:
        """Each identifier once, between spaces. It is many times smaller than the text, or than a set."""
        return b" %s " % b" ".join(set(words_of(self.data)))

    @functools.cached_property
    def _is_ascii(self) -> bool:
        return self.data.isascii()

    def line_of(self, offset: int) -> int:
        return bisect.bisect_right(self.starts, offset)

    def offset(self, line: int, byte_column: int = 0) -> int:
        return self.starts[line - 1] + byte_column if line <= len(self.starts) else len(self.data)

    def locate(self, offset: int) -> Location:
        line = self.line_of(offset)
        start = self.starts[line - 1]
        column = (offset - start if self._is_ascii else len(self.data[start:offset].decode(errors="replace"))) + 1
        end = min(self.offset(line + 1), start + 4 * _SHOWN)
        text = self.data[start:end].decode(errors="replace").rstrip("\n")[:_SHOWN]
        if not self.cells:
            return Location(str(self.path), line, column, text)
        first, cell = self.cells[bisect.bisect_right(self.cells, line, key=lambda entry: entry[0]) - 1]
        return Location(str(self.path), line - first + 1, column, text, cell)


def mentions_tensorrt(data: bytes) -> bool:
    lowered = data.lower()
    return any(word in lowered for word in _MENTIONS) or _TRT.search(lowered) is not None


def _without_tables(data: bytes) -> bytes:
    """Remove arrays of numbers: compiled kernels and weights are often checked in as megabytes of them."""
    kept, position = [], 0
    while table := _TABLE_OF_NUMBERS.search(data, position):
        end = max(data.find(b"}", table.end()), table.end())
        only_numbers = data.find(b"(", table.end(), end) < 0 and data.find(b":", table.end(), end) < 0
        kept.append(data[position : table.start() if only_numbers else end])
        position = end
    return b"".join([*kept, data[position:]])


def words_of(data: bytes) -> list[bytes]:
    """Split text into identifiers. It is far faster than parsing, so it is used to choose the files to parse."""
    return data.translate(_SEPARATORS).split()


def blank(data: bytes) -> bytes:
    """Spaces of the same length, with the line breaks kept, so that offsets stay true."""
    return data.translate(_BLANKS)


def refuse_placeholder(head: bytes) -> None:
    """Raise Unreadable if a file starts like one of the things that stand in for a file that was not downloaded."""
    if is_lfs_pointer(head):
        raise Unreadable("it is a Git LFS pointer; run `git lfs pull`", always_matters=True)
    if head.startswith(b"/annex/objects/"):
        raise Unreadable("it is a git-annex pointer; run `git annex get`", always_matters=True)
    if _WEB_PAGE.match(head):
        raise Unreadable("it is a web page; download the file itself", always_matters=True)


def read_bytes(path: Path, limit: int) -> bytes:
    status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise Unreadable("it is not a regular file", always_matters=True)
    if status.st_size > limit:
        raise TooLarge(limit)
    data = path.read_bytes()
    refuse_placeholder(data[:200])
    return data


def read_source(path: Path, limit: int = MAX_BYTES, *, content: bytes | None = None) -> Source:
    """Read any text but Python. `content`, if given, stands for what is on disk."""
    data, encoding = read_bytes(path, limit) if content is None else content, "utf-8"
    if not data.isascii():
        from charset_normalizer import from_bytes

        match = from_bytes(data, cp_isolation=_ENCODINGS, threshold=100.0, preemptive_behaviour=False).best()
        if match is None:
            raise Unreadable("it is not text in a known encoding; save it as UTF-8", always_matters=True)
        data, encoding = str(match).encode(), match.encoding
    return _plain(path, data, encoding)


def read_python(path: Path, *, content: bytes | None = None) -> Source:
    """Read Python as the interpreter does: as UTF-8, unless a `coding` comment says otherwise."""
    import tokenize

    data = read_bytes(path, MAX_BYTES) if content is None else content
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(data).readline)
        return _plain(path, data.decode(encoding).encode(), encoding)
    except (SyntaxError, UnicodeError, LookupError) as error:
        reason = "Python cannot decode it; save it as UTF-8, or name its encoding in a `# coding:` comment"
        raise Unreadable(reason, always_matters=b"\0" in data) from error


def _plain(path: Path, data: bytes, encoding: str) -> Source:
    if b"\0" in data:
        reason = "it has NUL bytes, so it is not text, or is UTF-16 with no byte order mark"
        raise Unreadable(reason, always_matters=True)
    plain = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data
    return Source(path, plain, encoding=encoding)

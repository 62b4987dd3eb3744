"""Files that are whole or absent, and files named by their content."""

import contextlib
import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import msgspec

from trtcompat.errors import InputError

_DIGEST = re.compile(r"[0-9a-f]{64}")
CHUNK = 1 << 20
_SMALLEST_FREE_BYTES = 1 << 20


def digest_of(*values: object) -> str:
    """The SHA-256 of anything that can be written as JSON."""
    return hashlib.sha256(json.dumps(msgspec.to_builtins(values), sort_keys=True).encode()).hexdigest()


def encode_json(value: object) -> bytes:
    """As UTF-8. A byte of a file's name or a test's output that was not UTF-8 becomes a question mark."""
    return json.dumps(msgspec.to_builtins(value), ensure_ascii=False, separators=(",", ":")).encode(errors="replace")


def is_nearly_full(path: Path) -> bool:
    return shutil.disk_usage(path).free < _SMALLEST_FREE_BYTES


def file_digest(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(CHUNK):
            digest.update(chunk)
    return digest.hexdigest()


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that takes `path`'s place if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield scratch
        scratch.replace(path)
    except OSError as error:
        if error.filename in (None, str(scratch)):
            error.filename = str(path)
        raise
    finally:
        scratch.unlink(missing_ok=True)


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Write them all before replacing any, so that a full disk leaves the earlier set whole. They land in order."""
    with contextlib.ExitStack() as stack:
        for path, content in reversed(list(contents.items())):
            stack.enter_context(replacing(path)).write_bytes(content)


def link_or_copy(source: Path, destination: Path) -> None:
    try:
        os.link(source, destination)
    except OSError:
        shutil.copyfile(source, destination)


@dataclass(frozen=True)
class Blobs:
    """A folder of files named by their SHA-256."""

    folder: Path

    def path(self, digest: str) -> Path:
        if not _DIGEST.fullmatch(digest):
            raise InputError(f"{digest!r} is not a content hash: the record that names it is damaged.")
        return self.folder / digest

    def is_intact(self, digest: str) -> bool:
        try:
            return file_digest(self.path(digest)) == digest
        except FileNotFoundError:
            return False

    def adopt(self, file: Path) -> str:
        """Move in a file from the same file system, and return its digest."""
        digest = file_digest(file)
        self.folder.mkdir(parents=True, exist_ok=True)
        self.before_storing(digest, file)
        file.replace(self.path(digest))
        return digest

    def copy_in(self, digest: str, file: Path) -> None:
        """A copy and not a link, so that damage to one store never reaches another."""
        if self.is_intact(digest):
            return
        with replacing(self.path(digest)) as scratch:
            if file.is_file():
                shutil.copyfile(file, scratch)
            if not file.is_file() or file_digest(scratch) != digest:
                raise InputError(
                    f"{file} is missing, damaged or has changed since it was recorded: make the run again."
                )
            self.before_storing(digest, scratch)

    def before_storing(self, digest: str, file: Path) -> None:
        """Called when `file` is about to become the blob."""

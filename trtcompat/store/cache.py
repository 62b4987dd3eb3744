"""The cache of environments, engines and results. An entry that is damaged counts as absent."""

import contextlib
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from trtcompat.locks import held
from trtcompat.store.files import Blobs, digest_of, encode_json, file_digest, write_files

_T = TypeVar("_T")
_LAYOUT = "v1"
_REMEMBER_DIGEST_FROM = 4 << 20
_SETTLE_NS = 50_000_000  # Longer than a tick of the clock that stamps files.
_ABANDONED_AFTER_SECONDS = 60


def default_cache_folder() -> Path:
    if chosen := os.environ.get("TRTCOMPAT_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "trtcompat")


class Entries:
    """Records by key, each stored behind its own checksum."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def get(self, key: object, kind: type[_T]) -> _T | None:
        try:
            checksum, _, body = (self.folder / digest_of(key)).read_bytes().partition(b"\n")
            if checksum != hashlib.sha256(body).hexdigest().encode():
                return None
            return msgspec.json.decode(body, type=kind)
        except (FileNotFoundError, msgspec.MsgspecError):
            return None

    def put(self, key: object, record: object) -> None:
        body = encode_json(record)
        write_files({self.folder / digest_of(key): hashlib.sha256(body).hexdigest().encode() + b"\n" + body})

    def forget(self, key: object) -> None:
        (self.folder / digest_of(key)).unlink(missing_ok=True)


class Cache:
    def __init__(self, folder: Path | None = None) -> None:
        self.root = (folder or default_cache_folder()).absolute()
        self.folder = self.root / _LAYOUT
        self.results = Entries(self.folder / "results" / "entries")
        self.blobs = Blobs(self.folder / "results" / "blobs")
        self.facts = Entries(self.folder / "facts")

    def digest(self, path: Path) -> str:
        """A file's digest. That of a large file is remembered for as long as its inode is untouched."""
        status = path.stat()
        if status.st_size < _REMEMBER_DIGEST_FROM or time.time_ns() - status.st_ctime_ns < _SETTLE_NS:
            return file_digest(path)
        key = ("digest", file_state(path))
        if (digest := self.results.get(key, str)) is None:
            self.results.put(key, digest := file_digest(path))
        return digest

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        """A folder on the cache's file system, removed afterwards; also by a later run, if this one is killed."""
        parent = self.folder / "work"
        parent.mkdir(parents=True, exist_ok=True)
        for folder in parent.iterdir():
            with contextlib.suppress(OSError), held(folder):
                if time.time() - folder.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
                    shutil.rmtree(folder)
        folder = Path(tempfile.mkdtemp(dir=parent))
        try:
            with held(folder, wait=True):
                yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)


def file_state(path: Path) -> tuple[object, ...]:
    """Changes whenever the file is written to or replaced."""
    status = path.stat()
    return str(path.absolute()), status.st_ino, status.st_size, status.st_ctime_ns

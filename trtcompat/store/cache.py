"""The cache of environments, engines and results. An entry that is damaged counts as absent."""

import contextlib
import fcntl
import hashlib
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

import msgspec

from trtcompat.store.files import Blobs, digest_of, file_digest, write_files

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
        body = msgspec.json.encode(record)
        write_files({self.folder / digest_of(key): hashlib.sha256(body).hexdigest().encode() + b"\n" + body})


class Cache:
    def __init__(self, folder: Path | None = None) -> None:
        self.root = (folder or default_cache_folder()).absolute()
        self.folder = self.root / _LAYOUT
        self.results = Entries(self.folder / "results" / "entries")
        self.blobs = Blobs(self.folder / "results" / "blobs")
        self.facts = Entries(self.folder / "facts")

    def digest(self, path: Path, before_long_read: Callable[[], None] = lambda: None) -> str:
        """A file's digest. That of a large file is remembered for as long as its inode is untouched."""
        status = path.stat()
        if status.st_size < _REMEMBER_DIGEST_FROM or time.time_ns() - status.st_ctime_ns < _SETTLE_NS:
            return file_digest(path)
        key = ("digest", os.fsencode(path.absolute()), status.st_ino, status.st_size, status.st_ctime_ns)
        if (digest := self.results.get(key, str)) is None:
            before_long_read()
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


@contextlib.contextmanager
def held(path: Path, *, wait: bool = False) -> Iterator[None]:
    """Lock a file or a folder itself, with no lock file beside it."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
        yield
    finally:
        os.close(descriptor)

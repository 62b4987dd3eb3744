"""The cache of environments, engines and results. An entry that is damaged counts as absent."""

import contextlib
import hashlib
import re
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec

from trtcompat.caching import settings
from trtcompat.caching.contents import SCRATCH_NAME, is_abandoned
from trtcompat.caching.leases import temporary_lease, touch_results
from trtcompat.caching.pruning import Pruned, enforce_limit
from trtcompat.caching.settings import default_cache_folder
from trtcompat.locks import held
from trtcompat.store.files import Blobs, digest_of, encode_json, file_digest, write_files

_T = TypeVar("_T")
_REMEMBER_DIGEST_FROM = 4 << 20
_SETTLE_NS = 50_000_000  # Longer than a tick of the clock that stamps files.
_QUOTED_DIGEST = re.compile(rb'"([0-9a-f]{64})"')


class Entries:
    """Records by key, each stored behind its own checksum."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def get(self, key: object, kind: type[_T]) -> _T | None:
        try:
            checksum, _, body = self._read(self.folder / digest_of(key)).partition(b"\n")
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

    def _read(self, file: Path) -> bytes:
        return file.read_bytes()


class _Results(Entries):
    """Reading one is a use of it and of every blob that it names, which then stay until the job ends."""

    def _read(self, file: Path) -> bytes:
        content, results = file.read_bytes(), self.folder.parent
        blobs = (results / settings.BLOBS / digest.decode() for digest in set(_QUOTED_DIGEST.findall(content)))
        touch_results(results, [file, *blobs])
        return content


@dataclass(frozen=True)
class _CachedBlobs(Blobs):
    """One that a job has checked or added stays until the job ends."""

    on_growth: Callable[[int], None]

    def is_intact(self, digest: str) -> bool:
        touch_results(self.folder.parent, [self.path(digest)])
        return super().is_intact(digest)

    def before_storing(self, digest: str, file: Path) -> None:
        touch_results(self.folder.parent, [self.path(digest), file])
        if not self.path(digest).exists():
            self.on_growth(file.stat().st_size)


class Cache:
    def __init__(self, folder: Path | None = None) -> None:
        self.root = (folder or default_cache_folder()).absolute()
        self.folder = self.root / settings.LAYOUT
        self.results: Entries = _Results(self.folder / settings.RESULTS / settings.ENTRIES)
        self.blobs: Blobs = _CachedBlobs(self.folder / settings.RESULTS / settings.BLOBS, self.note_growth)
        self.facts = Entries(self.folder / "facts")
        self._limit = settings.size_limit()
        self._added: int | None = 0
        self._guard = threading.Lock()

    def note_growth(self, size: int | None = None) -> None:
        """Record that bytes were added, or with None an amount that only measuring can tell."""
        with self._guard:
            self._added = None if size is None or self._added is None else self._added + size

    def enforce_limit(self) -> Pruned | None:
        """Prune if what was added may have taken the cache past its limit."""
        with self._guard:
            added, self._added = self._added, 0
        return enforce_limit(self.folder, self._limit, added)

    def keeping_results(self) -> contextlib.AbstractContextManager[object]:
        """No result that is read or written within the block is pruned before its end."""
        return temporary_lease(self.folder / settings.RESULTS / settings.JOBS)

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
        parent = self.folder / settings.WORK
        parent.mkdir(parents=True, exist_ok=True)
        for folder in parent.iterdir():
            if SCRATCH_NAME.fullmatch(folder.name) and is_abandoned(folder):
                shutil.rmtree(folder, ignore_errors=True)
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

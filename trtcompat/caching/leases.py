"""How a process keeps parts of the cache from being pruned. Every lock here ends with its process.

A folder is leased by a shared lock on a file beside it, whose time of modification is the folder's last use.
Results are too many for a lock each. A job leases one name in `results/jobs` when it starts and touches each result
that it uses, and no result is removed that was touched after the oldest running job began.
"""

import contextlib
import errno
import os
import shutil
import threading
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path

from trtcompat.caching.settings import JOBS
from trtcompat.locks import PathLock, held

LEASE_SUFFIX, INSTALL_LOCK_SUFFIX = ".use", ".lock"
DISCARDED_PREFIX = ".discarded-"
_READ_ONLY = (errno.EACCES, errno.EPERM, errno.EROFS)


class Leases:
    """The folders that one job uses, until it is closed."""

    def __init__(self) -> None:
        self._locks: dict[Path, PathLock] = {}
        self._guard = threading.Lock()

    def hold(self, folder: Path) -> None:
        """Call it before looking into the folder, which need not exist. In a read-only cache it does nothing."""
        with self._guard:
            if folder in self._locks:
                return
            try:
                folder.parent.mkdir(parents=True, exist_ok=True)
                self._locks[folder] = _lock(lease_file(folder), shared=True)
                os.utime(lease_file(folder))
            except OSError as error:
                if error.errno not in _READ_ONLY:
                    raise

    def close(self) -> None:
        with self._guard:
            while self._locks:
                self._locks.popitem()[1].close()


def lease_file(folder: Path) -> Path:
    return folder.with_name(folder.name + LEASE_SUFFIX)


@contextlib.contextmanager
def temporary_lease(parent: Path, prefix: str = "") -> Iterator[Path]:
    """Lease a new name in `parent`, and leave no trace of the lease afterwards."""
    path = parent / f"{prefix}{uuid.uuid4().hex}"
    with contextlib.closing(Leases()) as leases:
        leases.hold(path)
        try:
            yield path
        finally:
            lease_file(path).unlink(missing_ok=True)


def is_leased(folder: Path) -> bool:
    return is_locked(lease_file(folder))


def is_locked(path: Path) -> bool:
    """What cannot be opened counts as locked."""
    try:
        with held(path):
            return False
    except OSError as error:
        return not isinstance(error, FileNotFoundError)


@contextlib.contextmanager
def without_users(folder: Path) -> Iterator[None]:
    """Keep every user out while the block removes the folder. Raises BlockingIOError if it is leased."""
    with contextlib.closing(_lock(lease_file(folder), shared=False)):
        yield
        folder.with_name(folder.name + INSTALL_LOCK_SUFFIX).unlink(missing_ok=True)
        lease_file(folder).unlink()


def discard(folder: Path) -> Path:
    """Take the folder from its place in one step, so that a half-removed one is never found. Returns where it went."""
    aside = folder.with_name(f"{DISCARDED_PREFIX}{uuid.uuid4().hex}")
    with contextlib.suppress(FileNotFoundError):
        folder.rename(aside)
    return aside


def remove_folder(folder: Path) -> None:
    shutil.rmtree(discard(folder), ignore_errors=True)


def touch_results(results: Path, files: Iterable[Path]) -> None:
    """Keep those of the files that exist for as long as the calling job runs. Call it before reading them."""
    with contextlib.suppress(FileNotFoundError), held(results, wait=True, shared=True):
        for file in files:
            with contextlib.suppress(FileNotFoundError, PermissionError):
                os.utime(file)


def oldest_job_start(results: Path) -> int | None:
    """In nanoseconds, by the clock of the file system. None if no job is running."""
    starts = []
    for file in (results / JOBS).glob(f"*{LEASE_SUFFIX}"):
        with contextlib.suppress(FileNotFoundError):
            if is_locked(file):
                starts.append(file.stat().st_mtime_ns)
    return min(starts, default=None)


def _lock(file: Path, *, shared: bool) -> PathLock:
    """A shared lock is waited for. Whoever removes a folder unlinks its lease file, so a waiter has to start again."""
    while True:
        with contextlib.ExitStack() as undo:
            lock = undo.enter_context(contextlib.closing(PathLock(file, create=True)))
            lock.take(wait=shared, shared=shared)
            if lock.is_in_place():
                undo.pop_all()
                return lock

"""Locks between processes, on a file or a folder itself. The kernel drops them when their process ends."""

import contextlib
import fcntl
import os
from collections.abc import Iterator
from pathlib import Path


class PathLock:
    """Closing it gives the lock up."""

    def __init__(self, path: Path, *, create: bool = False) -> None:
        self._path = path
        self._descriptor = os.open(path, os.O_RDONLY | (os.O_CREAT | os.O_NOFOLLOW if create else 0), 0o666)

    def take(self, *, wait: bool = False, shared: bool = False) -> None:
        """Raises BlockingIOError if another holds it, unless told to wait. A second call changes the kind of lock."""
        fcntl.flock(self._descriptor, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))

    def is_in_place(self) -> bool:
        """Whether the path still names the file that was opened."""
        with contextlib.suppress(FileNotFoundError):
            return os.path.samestat(os.fstat(self._descriptor), self._path.stat())
        return False

    def close(self) -> None:
        os.close(self._descriptor)


@contextlib.contextmanager
def held(path: Path, *, wait: bool = False, shared: bool = False) -> Iterator[PathLock]:
    with contextlib.closing(PathLock(path)) as lock:
        lock.take(wait=wait, shared=shared)
        yield lock

"""What the cache holds, as items that can each be removed alone. Only names that trtcompat gives are listed."""

import contextlib
import os
import re
import stat
import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from trtcompat.caching import settings
from trtcompat.caching.leases import DISCARDED_PREFIX, LEASE_SUFFIX, is_leased, is_locked, lease_file, oldest_job_start
from trtcompat.text import TextEnum

SCRATCH_NAME = re.compile(r"tmp\w{8}")
PARTIAL_PREFIX = "partial-"
_ABANDONED_AFTER_SECONDS = 60
_DISCARDED = re.compile(re.escape(DISCARDED_PREFIX) + "[0-9a-f]{32}")
_RESULT = re.compile(r"[0-9a-f]{64}")
_PARTIAL_RESULT = re.compile(r"\.[0-9a-f]{32}\.partial")


class Kind(TextEnum):
    ENVIRONMENT = "environments"
    RESULT = "engines and results"
    CONVERSION = "conversions"
    WORKER = "worker code and packages"
    BYTECODE = "bytecode"
    SCRATCH = "scratch of running jobs"
    LEFTOVER = "leftovers"


_LEASED_FOLDERS = (
    (settings.ENVIRONMENTS, r"[0-9a-f]{20}", Kind.ENVIRONMENT),
    (settings.WORKER, r"(code|packages)-[0-9a-f]{20}", Kind.WORKER),
    (settings.CONVERSIONS, r"[0-9a-f]{32}", Kind.CONVERSION),
    (settings.CONVERSIONS, PARTIAL_PREFIX + r"(\w{8}|[0-9a-f]{32})", Kind.LEFTOVER),
    (f"{settings.RESULTS}/{settings.JOBS}", r"[0-9a-f]{32}", Kind.LEFTOVER),
    ("", settings.BYTECODE, Kind.BYTECODE),
)


@dataclass(frozen=True)
class Stored:
    """A file or folder on the disk. Several items may hold hard links to it."""

    inode: tuple[int, int]
    size: int
    links: int


@dataclass(frozen=True)
class Item:
    kind: Kind
    path: Path
    last_used: int
    """In nanoseconds. For a leased folder, that of its lease."""
    in_use: bool
    files: list[Stored] = field(repr=False)
    needs_lease: bool = False
    bytecode: Path | None = None
    """What Python compiled from it, where that is kept apart. It is counted and removed with the item."""


@dataclass(frozen=True)
class Contents:
    items: list[Item]
    """The least recently used first."""
    linked: list[Path]
    """Parts that are symbolic links. What they lead to may be another cache's, so it is not listed."""


def total_size(items: Iterable[Item]) -> int:
    """Bytes on the disk. A file with several hard links counts once."""
    return sum({file.inode: file.size for item in items for file in item.files}.values())


def survey(folder: Path) -> Contents:
    """`folder` is the one named LAYOUT. Nothing is written, and no symbolic link in it is followed."""
    linked = [path for parent in (folder, folder / settings.RESULTS) for path in _names(parent, folder)]
    items = [*_leased_folders(folder), *_scratch_folders(folder), *_results(folder)]
    items.sort(key=lambda item: item.last_used)
    return Contents(items, sorted(path for path in linked if path.is_symlink()))


def is_abandoned(scratch: Path) -> bool:
    """Whether a job's scratch folder is unlocked, and too old for its job to be just about to lock it."""
    with contextlib.suppress(FileNotFoundError):
        return time.time() - scratch.stat().st_mtime > _ABANDONED_AFTER_SECONDS and not is_locked(scratch)
    return False


def last_use(folder: Path) -> int:
    return _modified(lease_file(folder)) or _modified(folder)


def _leased_folders(folder: Path) -> Iterator[Item]:
    compiled: set[Path] = set()
    for part, pattern, kind in _LEASED_FOLDERS:
        names = {path.name.removesuffix(LEASE_SUFFIX) for path in _names(folder / part, folder)}
        for path in (folder / part / name for name in names if re.fullmatch(pattern, name)):
            if path.is_symlink():
                continue
            bytecode = _bytecode_of(path, folder)
            used, in_use, files = last_use(path), is_leased(path), list(_files(path, compiled))
            if bytecode:
                compiled.add(bytecode)
                files += _files(bytecode)
            if files and kind is not Kind.LEFTOVER:
                yield Item(kind, path, used, in_use, files, True, bytecode)
            elif files or not in_use:
                yield Item(Kind.SCRATCH if in_use else Kind.LEFTOVER, path, used, in_use, files, True, bytecode)
    for part in {part for part, _, _ in _LEASED_FOLDERS}:
        for path in _names(folder / part, folder):
            if _DISCARDED.fullmatch(path.name) and not path.is_symlink():
                yield Item(Kind.LEFTOVER, path, _modified(path), False, list(_files(path)))


def _scratch_folders(folder: Path) -> Iterator[Item]:
    for path in _names(folder / settings.WORK, folder):
        if SCRATCH_NAME.fullmatch(path.name) and not path.is_symlink():
            in_use = not is_abandoned(path)
            yield Item(Kind.SCRATCH if in_use else Kind.LEFTOVER, path, _modified(path), in_use, list(_files(path)))


def _results(folder: Path) -> Iterator[Item]:
    results = folder / settings.RESULTS
    paths = [path for part in (settings.BLOBS, settings.ENTRIES) for path in _names(results / part, folder)]
    used = {path: _modified(path) for path in paths}
    since = oldest_job_start(results)  # Asked last, so that it knows every job that can have touched them.
    for path, time_ns in used.items():
        in_use = since is not None and time_ns >= since
        if _RESULT.fullmatch(path.name):
            yield Item(Kind.RESULT, path, time_ns, in_use, list(_files(path)))
        elif _PARTIAL_RESULT.fullmatch(path.name):
            yield Item(Kind.SCRATCH if in_use else Kind.LEFTOVER, path, time_ns, in_use, list(_files(path)))


def _bytecode_of(path: Path, folder: Path) -> Path | None:
    """Python mirrors a source's absolute path under PYTHONPYCACHEPREFIX."""
    mirror = folder / settings.BYTECODE / path.relative_to(path.anchor)
    return mirror if mirror.is_dir() and _has_no_link(mirror, folder) else None


def _has_no_link(path: Path, folder: Path) -> bool:
    return Path(os.path.realpath(path)) == Path(os.path.realpath(folder), path.relative_to(folder))


def _names(parent: Path, folder: Path) -> list[Path]:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError):
        return list(parent.iterdir()) if _has_no_link(parent, folder) else []
    return []


def _modified(path: Path) -> int:
    with contextlib.suppress(FileNotFoundError):
        return path.lstat().st_mtime_ns
    return 0


def _files(path: Path, skipped: Collection[Path] = ()) -> Iterator[Stored]:
    """`path` and all below it. A running job may remove some of them meanwhile."""
    waiting, skip = [str(path)], set(map(str, skipped))
    while waiting:
        if (name := waiting.pop()) in skip:
            continue
        with contextlib.suppress(FileNotFoundError, PermissionError):
            status = os.lstat(name)
            is_folder = stat.S_ISDIR(status.st_mode)
            yield Stored((status.st_dev, status.st_ino), status.st_blocks * 512, 1 if is_folder else status.st_nlink)
            if is_folder:
                waiting += [f"{name}/{child}" for child in os.listdir(name)]

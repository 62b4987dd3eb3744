"""Remove what has gone unused for longest, and never what is in use."""

import contextlib
import os
import shutil
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from trtcompat.caching.contents import Item, Kind, last_use, survey, total_size
from trtcompat.caching.leases import discard, lease_file, without_users
from trtcompat.locks import held

_ESTIMATE = "size"
_MEASURE_AFTER_SECONDS = 24 * 3600


@dataclass
class Pruned:
    size: int
    """What the cache holds afterwards, in bytes."""
    removed: list[Item] = field(default_factory=list)
    freed: int = 0
    linked_elsewhere: int = 0
    """The part of `freed` that stays on the disk, because it has hard links outside the cache."""
    in_use: int = 0
    """The bytes that would have gone, were they not in use."""
    failures: list[OSError] = field(default_factory=list)


def prune(folder: Path, limit: int | None, unused_days: float | None = None, *, dry_run: bool = False) -> Pruned:
    """Remove leftovers, what has not been used for `unused_days`, and the least recently used beyond `limit` bytes."""
    items = sorted(survey(folder).items, key=lambda item: item.kind is not Kind.LEFTOVER)
    links = Counter(file.inode for item in items for file in item.files)
    remaining, pruned, busy = links.copy(), Pruned(total_size(items)), []
    for item in items:
        is_old = unused_days is not None and time.time() - item.last_used / 1e9 > unused_days * 24 * 3600
        if not (item.kind is Kind.LEFTOVER or is_old or (limit is not None and pruned.size > limit)):
            continue
        try:
            if item.in_use or not (dry_run or _remove(item)):
                busy.append(item)
                continue
        except OSError as error:
            pruned.failures.append(error)
            continue
        pruned.removed.append(item)
        for file in item.files:
            remaining[file.inode] -= 1
            if not remaining[file.inode]:
                pruned.size -= file.size
                pruned.freed += file.size
                pruned.linked_elsewhere += file.size * (file.links > links[file.inode])
    pruned.in_use = total_size(busy)
    if not dry_run:
        with contextlib.suppress(OSError):
            (folder / _ESTIMATE).write_text(f"{pruned.size}\n")
    return pruned


def enforce_limit(folder: Path, limit: int | None, added: int | None) -> Pruned | None:
    """Prune if the cache may have passed its limit, after a job has `added` bytes to it, or an unknown amount.

    Measuring walks every environment, so a file keeps the last measure and what jobs have added since. A job that
    added nothing does nothing here. No job fails because the cache could not be pruned.
    """
    if limit is None or added == 0:
        return None
    with contextlib.suppress(OSError, ValueError):
        if added is not None and _add_to_estimate(folder / _ESTIMATE, added) <= limit:
            return None
    with contextlib.suppress(OSError):
        return prune(folder, limit)
    return None


def _add_to_estimate(file: Path, added: int) -> float:
    """The file keeps the time of the measure. It is not trusted for long, since a killed job adds nothing to it."""
    measured = file.stat().st_mtime
    with file.open("a") as lines:
        lines.write(f"{added}\n")
    os.utime(file, (measured, measured))
    return sum(map(int, file.read_text().split())) if time.time() - measured < _MEASURE_AFTER_SECONDS else float("inf")


def _remove(item: Item) -> bool:
    """False if a job has used it since the survey."""
    if item.needs_lease:
        return _remove_leased(item)
    if item.path.is_dir() and not item.path.is_symlink():
        _delete(item.path)
        return True
    with contextlib.suppress(FileNotFoundError), held(item.path.parents[1], wait=True):  # See `touch_results`.
        if item.path.lstat().st_mtime_ns != item.last_used:
            return False
        item.path.unlink()
    return True


def _remove_leased(item: Item) -> bool:
    if lease_file(item.path).exists() and last_use(item.path) != item.last_used:
        return False
    try:
        with without_users(item.path):
            aside = discard(item.path)
    except BlockingIOError:
        return False
    _delete(aside)
    if item.bytecode:
        shutil.rmtree(item.bytecode, ignore_errors=True)
    return True


def _delete(folder: Path) -> None:
    """Files are only unlinked, so their other hard links are unharmed. Another prune may be deleting it too."""
    shutil.rmtree(folder, ignore_errors=True)
    with contextlib.suppress(FileNotFoundError):
        shutil.rmtree(folder)  # To raise the reason, if it is still there.

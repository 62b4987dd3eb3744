"""The cache's place and size limit, as the environment variables give them."""

import os
import re
from pathlib import Path

from trtcompat.errors import InputError

LAYOUT = "v1"
"""The folder in the cache's root that holds everything."""
ENVIRONMENTS, WORKER, CONVERSIONS, BYTECODE, WORK = "environments", "worker", "conversions", "bytecode", "work"
RESULTS = "results"
BLOBS, ENTRIES, JOBS = "blobs", "entries", "jobs"
"""The folders in RESULTS."""
LIMIT_VARIABLE = "TRTCOMPAT_CACHE_LIMIT"
DEFAULT_LIMIT = "50GB"
_SIZE = re.compile(r"(\d{1,20}(?:\.\d+)?) *(?:([kmgt])(i?)b?|b)|0")


def default_cache_folder() -> Path:
    if chosen := os.environ.get("TRTCOMPAT_CACHE"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "trtcompat")


def size_limit() -> int | None:
    """In bytes. None if there is no limit."""
    return parse_size(os.environ.get(LIMIT_VARIABLE) or DEFAULT_LIMIT, LIMIT_VARIABLE)


def parse_size(text: str, setting: str) -> int | None:
    """Bytes, or None for "none". A bare number is refused: one who meant gigabytes would lose the whole cache."""
    if (spelled := text.strip().lower()) == "none":
        return None
    if not (match := _SIZE.fullmatch(spelled)):
        raise InputError(f'{setting} is "{text}": give a size with its unit, such as 20GB or 500MiB, or "none".')
    unit: int = (1024 if match[3] else 1000) ** " kmgt".index(match[2] or " ")
    return round(float(match[1] or 0) * unit)


def size_text(size: int) -> str:
    for unit, scale in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if size >= scale:
            return f"{size / scale:.1f} {unit}"
    return f"{size} B"

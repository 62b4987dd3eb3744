"""The copy of trtcompat that workers import, in a folder named by its content."""

import functools
import hashlib
import os
from pathlib import Path

from trtcompat.caching.leases import Leases
from trtcompat.caching.settings import WORKER
from trtcompat.store.cache import Cache
from trtcompat.store.files import write_files

PACKAGE = Path(__file__).parents[1]


@functools.cache
def _sources() -> dict[str, bytes]:
    """The whole package, so that no import that works on the controller can be missing in a worker."""
    files = [Path(folder, name) for folder, _, names in os.walk(PACKAGE) for name in names]
    wanted = sorted(file for file in files if file.suffix in (".py", ".json"))
    return {str(file.relative_to(PACKAGE.parent)): file.read_bytes() for file in wanted}


@functools.cache
def code_digest() -> str:
    content = b"\0".join(name.encode() + b"\0" + text for name, text in _sources().items())
    return hashlib.sha256(content).hexdigest()[:20]


def read_only_folder(cache: Cache) -> Path:
    """The folder that holds all that a worker imports from outside its own interpreter."""
    return cache.folder / WORKER


def code_folder(cache: Cache, leases: Leases) -> Path:
    """The folder for a worker's PYTHONPATH, with whatever is missing or damaged written again."""
    folder = read_only_folder(cache) / f"code-{code_digest()}"
    leases.hold(folder)
    wanted = {folder / name: text for name, text in _sources().items()}
    missing = {file: text for file, text in wanted.items() if not file.is_file() or file.read_bytes() != text}
    write_files(missing)
    cache.note_growth(sum(map(len, missing.values())))
    return folder

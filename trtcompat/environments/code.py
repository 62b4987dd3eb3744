"""The copy of trtcompat's shared and target tiers that workers import, in a folder named by its content."""

import functools
import hashlib
from pathlib import Path

from trtcompat.store.cache import Cache
from trtcompat.store.files import write_files

PACKAGE = Path(__file__).parents[1]
_FILES = (
    "__init__.py",
    "errors.py",
    "protocol.py",
    "pytest_plugin.py",
    "quirks.py",
    "releases.py",
    "releases.json",
    "text.py",
)
_PATTERNS = (
    *_FILES,
    "catalog/__init__.py",
    "catalog/surface.py",
    *(f"{folder}/*.py" for folder in ("models", "records", "runtime", "suites", "worker")),
)


@functools.cache
def _sources() -> dict[str, bytes]:
    files = sorted(file for pattern in _PATTERNS for file in PACKAGE.glob(pattern))
    return {str(file.relative_to(PACKAGE.parent)): file.read_bytes() for file in files}


@functools.cache
def code_digest() -> str:
    return hashlib.sha256(b"\0".join(name.encode() + b"\0" + text for name, text in _sources().items())).hexdigest()[
        :20
    ]


def read_only_folder(cache: Cache) -> Path:
    """All that a worker imports from outside its own interpreter."""
    return cache.folder / "worker"


def code_folder(cache: Cache) -> Path:
    """The folder for a worker's PYTHONPATH, with whatever is missing or damaged written again."""
    folder = read_only_folder(cache) / f"code-{code_digest()}"
    wanted = {folder / name: text for name, text in _sources().items()}
    write_files({file: text for file, text in wanted.items() if not file.is_file() or file.read_bytes() != text})
    return folder

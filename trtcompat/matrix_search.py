"""Find the matrix file without reading it. It is apart from `matrix`, which a scan cannot afford to import."""

import os
from pathlib import Path

_FILE_NAMES = ("trtcompat.toml", "matrix/trtcompat.toml", "pyproject.toml")


def named_matrix_file(given: Path | None) -> Path | None:
    """The file that the user chose, by an argument or by $TRTCOMPAT_MATRIX."""
    return given or (Path(chosen) if (chosen := os.environ.get("TRTCOMPAT_MATRIX")) else None)


def nearest_matrix_file(start: Path) -> Path | None:
    """From the folder `start` up to its repository's root."""
    start = start.resolve()
    for folder in (start, *start.parents):
        for file in (folder / name for name in _FILE_NAMES):
            if file.is_file() and (file.name != "pyproject.toml" or b"tool.trtcompat" in file.read_bytes()):
                return file
        if (folder / ".git").exists():
            break
    return None

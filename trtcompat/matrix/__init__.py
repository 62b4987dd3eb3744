"""The matrix file: environments, users' tests, per-model settings and waivers."""

from pathlib import Path

from trtcompat.errors import InputError
from trtcompat.matrix.loading import load_matrix
from trtcompat.matrix.model import Matrix
from trtcompat.releases import Release, parse_release

__all__ = ["Matrix", "load_matrix", "resolve_release"]


def resolve_release(text: str, matrix_file: Path | None = None) -> Release:
    """The release that a spelling or an environment's name stands for, without starting anything."""
    spec = load_matrix(matrix_file).environment(text)
    if not spec.tensorrt:
        raise InputError(f'environment "{text}" is an interpreter whose release is not stated: give the release.')
    return parse_release(spec.tensorrt)

"""A calibrator that only hands TensorRT 8 or 10 an existing calibration cache."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from trtcompat.converting.calibration_cache import check_cache_fits, read_cache
from trtcompat.errors import InputError
from trtcompat.runtime.lines import ApiLine

# TensorRT throws a cache away unless the calibrator is of the kind that wrote it.
_CLASS_OF_ALGORITHM = {
    "EntropyCalibration": "IInt8EntropyCalibrator",
    "EntropyCalibration2": "IInt8EntropyCalibrator2",
    "MinMaxCalibration": "IInt8MinMaxCalibrator",
}


def cache_calibrator(line: ApiLine, path: Path, operands: Sequence[str]) -> Any:
    """`operands` are the tensors that need a scale. For another model's cache TensorRT only warns, and uses FP32."""
    cache = read_cache(path)
    check_cache_fits(operands, cache.scales)
    if cache.algorithm not in _CLASS_OF_ALGORITHM:
        raise InputError(f"{path} is from {cache.algorithm}, which needs your own calibrator: set it in `configure`.")
    base = getattr(line.module, _CLASS_OF_ALGORITHM[cache.algorithm])

    class CacheCalibrator(base):  # type: ignore[misc,valid-type]
        def get_batch_size(self) -> int:
            return 1

        def get_batch(self, names: Sequence[str]) -> None:
            return None

        def read_calibration_cache(self) -> bytes:
            return cache.content

        def write_calibration_cache(self, content: object) -> None:
            """The user's file stays as it is."""

    return CacheCalibrator()

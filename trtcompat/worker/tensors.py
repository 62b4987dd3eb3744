"""Tensors as they cross the worker boundary: a file of raw bytes, a type and a shape."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from trtcompat.protocol import Job
from trtcompat.runtime.arrays import Array, dtype_named


def write_bytes(job: Job, content: Any) -> str:
    file = job.new_file()
    file.write_bytes(content)
    return file.name


def write_tensors(job: Job, arrays: Mapping[str, Array]) -> dict[str, dict[str, Any]]:
    return {
        name: {
            "blob": write_bytes(job, np.ascontiguousarray(array).reshape(-1).view(np.uint8).data),
            "dtype": array.dtype.name,
            "shape": array.shape,
        }
        for name, array in arrays.items()
    }


def read_tensors(job: Job, tensors: Mapping[str, Mapping[str, Any]]) -> dict[str, Array]:
    return {
        name: np.fromfile(job.folder / tensor["blob"], dtype_named(tensor["dtype"])).reshape(tensor["shape"])
        for name, tensor in tensors.items()
    }

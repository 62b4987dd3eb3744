"""numpy arrays of TensorRT's element types."""

import importlib
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trtcompat.errors import UnsupportedError
from trtcompat.records.listeners import DATA_TYPES

Array = NDArray[Any]


def dtype_name(data_type: Any) -> str:
    """numpy's name for a TensorRT DataType, or TensorRT's own in lower case where numpy has none."""
    return DATA_TYPES.get(data_type.name, (0, None))[1] or str(data_type.name).lower()


def dtype_named(name: str) -> "np.dtype[Any]":
    if name in np.sctypeDict:
        return np.dtype(name)
    try:
        importlib.import_module("ml_dtypes")  # Registers bfloat16 and the float8 types.
    except ImportError:
        raise UnsupportedError(f"{name} values need the ml_dtypes package: install it.") from None
    if name in ("int4", "uint4", "fp4") or name not in np.sctypeDict:
        raise UnsupportedError(f"{name} values cannot be held in a numpy array.")
    return np.dtype(name)


def empty(shape: tuple[int, ...], dtype: str) -> Array:
    return np.empty(shape, dtype_named(dtype))

"""Where each value of an input or output lies in device memory, for formats such as HWC8 that are not plain arrays."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from trtcompat.runtime.arrays import Array


@dataclass(frozen=True)
class Layout:
    """One axis may be split into vectors of `components` values. Strides then count whole vectors."""

    shape: tuple[int, ...]
    strides: tuple[int, ...]
    vectorised_axis: int = -1
    components: int = 1

    @property
    def size(self) -> int:
        """How many values the memory holds, padding included."""
        lengths = [
            math.ceil(length / self.components) if axis == self.vectorised_axis else length
            for axis, length in enumerate(self.shape)
        ]
        return self.components * max(length * stride for length, stride in zip(lengths, self.strides, strict=True))

    def pack(self, values: Array) -> Array:
        """The memory for these values. TensorRT requires the padding to be zero."""
        memory = np.zeros(self.size, values.dtype)
        memory[self._offsets()] = values
        return memory

    def unpack(self, memory: Array) -> Array:
        return np.asarray(memory[self._offsets()])

    def _offsets(self) -> Array:
        offsets: Array = np.zeros((), np.int64)
        for axis, index in enumerate(np.indices(self.shape, sparse=True)):
            vector, within = divmod(index, self.components if axis == self.vectorised_axis else 1)
            offsets = offsets + vector * self.strides[axis] * self.components + within
        return offsets


def layout_of(context: Any, name: str) -> Layout | None:
    """At the shapes that the context has now. None for a plain array."""
    engine = context.engine
    if engine.get_tensor_format(name).name == "LINEAR":
        return None
    axis = engine.get_tensor_vectorized_dim(name)
    components = engine.get_tensor_components_per_element(name) if axis >= 0 else 1
    return Layout(tuple(context.get_tensor_shape(name)), tuple(context.get_tensor_strides(name)), axis, components)

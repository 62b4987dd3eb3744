"""Run an engine on numpy arrays. A runner owns its context, stream and device memory."""

import math
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from trtcompat.errors import InputError, TensorRTError
from trtcompat.runtime import cuda
from trtcompat.runtime.allocators import output_allocator
from trtcompat.runtime.arrays import Array, dtype_name, dtype_named, empty
from trtcompat.runtime.engines import log_of
from trtcompat.runtime.layouts import layout_of
from trtcompat.runtime.lines import ApiLine
from trtcompat.runtime.profiles import io_names, is_input

_LONGEST_HOLD_SECONDS = 0.02


class Runner:
    def __init__(self, line: ApiLine, engine: Any, profile: int = 0) -> None:
        self.line, self.engine, self._log = line, engine, log_of(line)
        self._log.errors.clear()
        if profile >= engine.num_optimization_profiles:
            raise TensorRTError(f"the engine has no optimization profile {profile}.")
        self.context = self._create_context()
        self.stream = cuda.create_stream()
        self.inputs = [name for name in io_names(engine) if is_input(engine, name)]
        self.outputs = [name for name in io_names(engine) if name not in self.inputs]
        self._device: dict[str, int] = {}
        self._host: dict[str, Array] = {}
        self._allocated_late: set[str] = set()
        self._allocator = output_allocator(line=line)
        if profile:
            self.context.set_optimization_profile_async(profile, self.stream)

    def __enter__(self) -> "Runner":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.context = self.engine = None
        self._release()
        self._allocator.close()
        cuda.destroy_stream(self.stream)

    def infer(self, feeds: Mapping[str, Array]) -> dict[str, Array]:
        self.bind(feeds)
        self.execute()
        return {name: self.fetch(name) for name in self.outputs}

    def bind(self, feeds: Mapping[str, Array]) -> None:
        """Set every shape and address, and upload the inputs, cast to the engine's types."""
        self._release()
        for name in self.inputs:
            # An input that is also an output comes back from the parser with two underscores in front.
            given = feeds.get(name, feeds.get(name.removeprefix("__")))
            if given is None:
                raise InputError(f"the engine has an input {name!r} that was given no values.")
            values = np.asarray(given, dtype_named(self._dtype(name)), order="C")
            if not self.context.set_input_shape(name, values.shape):
                raise TensorRTError(f"{name}: shape {list(values.shape)} was refused: {self._log.first_error()}")
            if self._is_on_host(name):
                self._host[name] = values
            else:
                values = layout.pack(values) if (layout := layout_of(self.context, name)) else values
                self._device[name] = cuda.malloc(values.nbytes)
                cuda.copy(self._device[name], values.ctypes.data, values.nbytes, self.stream)
            self._set_address(name)
        for name in self.outputs:
            self._bind_output(name)

    def execute(self) -> None:
        self._enqueue()
        cuda.synchronize(self.stream)

    def fetch(self, name: str) -> Array:
        if name in self._host:
            return self._host[name].copy()
        if name in self._device:
            shape, address = tuple(self.context.get_tensor_shape(name)), self._device[name]
        else:
            shape, address = self._allocator.shapes[name], self._allocator.addresses.get(name, 0)
        layout = layout_of(self.context, name)
        values = empty((layout.size,) if layout else shape, self._dtype(name))
        cuda.copy(values.ctypes.data, address, values.nbytes, self.stream)
        return layout.unpack(values) if layout else values

    def time(self, seconds: float) -> list[float]:
        """Milliseconds between CUDA events around each of about `seconds` worth of inferences, at least five.

        The stream is held while each is enqueued. Otherwise a small engine outruns Python, which is then what is timed.
        """
        start, end = cuda.create_event(), cuda.create_event()
        samples: list[float] = []
        deadline, enqueue_seconds = time.perf_counter() + seconds, 0.0
        try:
            while len(samples) < 6 or time.perf_counter() < deadline:
                cuda.hold(self.stream, min(1.5 * enqueue_seconds + 1e-4, _LONGEST_HOLD_SECONDS))
                began = time.perf_counter()
                cuda.record(start, self.stream)
                self._enqueue()
                cuda.record(end, self.stream)
                enqueue_seconds = time.perf_counter() - began
                cuda.synchronize(self.stream)
                samples.append(cuda.elapsed_ms(start, end))
        finally:
            cuda.destroy_event(start)
            cuda.destroy_event(end)
        return samples[1:]

    def _create_context(self) -> Any:
        strategies = getattr(self.line.module, "DynamicShapesKernelSpecializationStrategy", None)
        if strategies is None:
            context = self.engine.create_execution_context()
        else:
            # RTX would otherwise run fallback kernels, and swap in the real ones at a moment of its own choosing.
            self._config = self.engine.create_runtime_config()
            self._config.dynamic_shapes_kernel_specialization_strategy = strategies.EAGER
            context = self.engine.create_execution_context(self._config)
        if context is None:
            raise self._log.failure_to_run("no execution context could be made")
        return context

    def _bind_output(self, name: str) -> None:
        try:
            shape = tuple(self.context.get_tensor_shape(name))
        except ValueError:  # An invalid Dims has rank -1.
            raise TensorRTError(f"{name} has no shape for these inputs: {self._log.first_error()}") from None
        aliased = hasattr(self.engine, "get_aliased_input_tensor") and self.engine.get_aliased_input_tensor(name)
        if aliased:
            self._device[name] = self._device[aliased]
        elif name in self._allocated_late or self._depends_on_data(shape):
            # Remembered, because after an inference the context gives that one's shape as if it were fixed.
            self._allocated_late.add(name)
            self.context.set_tensor_address(name, 0)
            self.context.set_output_allocator(name, self._allocator)
            return
        elif self._is_on_host(name):
            self._host[name] = empty(shape, self._dtype(name))
        else:
            size = layout.size if (layout := layout_of(self.context, name)) else math.prod(shape)
            self._device[name] = cuda.malloc(size * dtype_named(self._dtype(name)).itemsize)
        self._set_address(name)

    def _depends_on_data(self, shape: tuple[int, ...]) -> bool:
        return any(size < 0 for size in shape)

    def _set_address(self, name: str) -> None:
        address = self._host[name].ctypes.data if name in self._host else self._device[name]
        if not self.context.set_tensor_address(name, address):
            raise TensorRTError(f"{name}: its address was refused: {self._log.first_error()}")

    def _enqueue(self) -> None:
        if not self.context.execute_async_v3(self.stream):
            raise self._log.failure_to_run("enqueueing failed")

    def _dtype(self, name: str) -> str:
        return dtype_name(self.engine.get_tensor_dtype(name))

    def _is_on_host(self, name: str) -> bool:
        return bool(self.engine.get_tensor_location(name).name == "HOST")

    def _release(self) -> None:
        addresses, self._device, self._host = set(self._device.values()), {}, {}
        for address in addresses:
            cuda.free(address)

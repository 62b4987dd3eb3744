"""The few CUDA calls that trtcompat makes. Addresses, streams and events are plain integers."""

import contextlib
import ctypes
import functools
import importlib
import importlib.util
from typing import Any

from trtcompat.errors import TensorRTError, UnsupportedError


class OutOfMemoryError(TensorRTError):
    """The GPU has no room for an allocation."""


@functools.cache
def _api() -> Any:
    """Up to 12.6.0, cuda-python has the same calls under an older name, and hides any newer `cuda.bindings`."""
    try:
        is_old = importlib.util.find_spec("cuda.bindings") is None
        return importlib.import_module("cuda.cudart" if is_old else "cuda.bindings.runtime")
    except ImportError as error:
        raise UnsupportedError(
            f"CUDA's Python bindings do not import ({error}). Install cuda-bindings for TensorRT's CUDA major version."
        ) from None


def _call(function: str, *arguments: Any) -> Any:
    api = _api()
    status, *results = getattr(api, function)(*arguments)
    if status != api.cudaError_t.cudaSuccess:
        api.cudaGetLastError()  # Or TensorRT finds the error and takes it for its own.
        kind = OutOfMemoryError if status == api.cudaError_t.cudaErrorMemoryAllocation else TensorRTError
        raise kind(f"{function} failed: {status.name}")
    return results[0] if len(results) == 1 else results


def why_no_gpu() -> str:
    """Empty if there is a GPU to use. TensorRT cannot be asked: it makes a Runtime even with no driver."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "there is no NVIDIA driver"
    try:
        return "" if _call("cudaGetDeviceCount") else "CUDA sees no GPU"
    except (UnsupportedError, RuntimeError) as error:
        return f"CUDA sees no GPU: {error}"


def start() -> None:
    """Create the device's context now, rather than inside the first call that needs it."""
    _call("cudaFree", 0)


def start_driver() -> None:
    """The slow part of `start`, if there is a GPU. It loads only the driver, so TensorRT can load meanwhile."""
    with contextlib.suppress(OSError):
        driver = ctypes.CDLL("libcuda.so.1")
        if driver.cuInit(0) == 0:
            driver.cuDevicePrimaryCtxRetain(ctypes.byref(ctypes.c_void_p()), 0)


def malloc(size: int) -> int:
    return int(_call("cudaMalloc", max(size, 1)))


def free(address: int) -> None:
    _call("cudaFree", address)


def copy(destination: int, source: int, size: int, stream: int) -> None:
    """Copy between any two of host and device, after the stream's earlier work, and wait for it."""
    if size:
        _call("cudaMemcpyAsync", destination, source, size, _api().cudaMemcpyKind.cudaMemcpyDefault, stream)
        synchronize(stream)


def create_stream() -> int:
    return int(_call("cudaStreamCreate"))


def destroy_stream(stream: int) -> None:
    _call("cudaStreamDestroy", stream)


def synchronize(stream: int) -> None:
    _call("cudaStreamSynchronize", stream)


def create_event() -> int:
    return int(_call("cudaEventCreate"))


def destroy_event(event: int) -> None:
    _call("cudaEventDestroy", event)


def record(event: int, stream: int) -> None:
    _call("cudaEventRecord", event, stream)


def elapsed_ms(first: int, second: int) -> float:
    return float(_call("cudaEventElapsedTime", first, second))


def hold(stream: int, seconds: float) -> None:
    """Keep a stream waiting for a while, so that work enqueued meanwhile later runs back to back.

    The driver is called directly because cuda-python's host callbacks hold the GIL, which would stop the enqueueing.
    """
    sleep = ctypes.cast(ctypes.CDLL(None).usleep, ctypes.c_void_p)
    launch = ctypes.CDLL("libcuda.so.1").cuLaunchHostFunc
    if status := launch(ctypes.c_void_p(stream), sleep, ctypes.c_void_p(int(seconds * 1e6))):
        raise TensorRTError(f"cuLaunchHostFunc failed with status {status}")

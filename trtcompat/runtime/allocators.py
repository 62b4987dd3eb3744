"""Allocators to attach to TensorRT, which keep a ledger and can be made to run out of memory."""

import functools
import threading
from collections import Counter
from typing import Any, Protocol

from trtcompat.errors import InputError
from trtcompat.records.allocators import LedgerSnapshot
from trtcompat.runtime import cuda
from trtcompat.runtime.dry_run import allocator_base, stream_comes_first
from trtcompat.runtime.lines import ApiLine, detect


class Memory(Protocol):
    """Where a ledger's blocks come from. `allocate` returns 0 when there is no room."""

    def allocate(self, size: int, alignment: int, flags: int, stream: int) -> int: ...

    def free(self, address: int, stream: int) -> None: ...


class CudaMemory:
    """Plain device memory. cudaFree waits for the device, so a block is never freed under a stream that uses it."""

    def __init__(self) -> None:
        self._starts: dict[int, int] = {}

    def allocate(self, size: int, alignment: int, flags: int, stream: int) -> int:
        try:
            start = cuda.malloc(size)
            if start % alignment:
                cuda.free(start)
                start = cuda.malloc(size + alignment)
        except cuda.OutOfMemoryError:
            return 0
        address = start + -start % alignment
        self._starts[address] = start
        return address

    def free(self, address: int, stream: int) -> None:
        cuda.free(self._starts.pop(address))


class Ledger:
    """Hands out blocks and accounts for them. Thread-safe, and never raises into TensorRT.

    Out-of-memory is injected by `limit_bytes` (live at once) or `fail_after` (allocations); both may be changed.
    """

    def __init__(
        self, memory: Memory | None = None, *, limit_bytes: int | None = None, fail_after: int | None = None
    ) -> None:
        if min(limit_bytes or 0, fail_after or 0) < 0:
            raise InputError("limit_bytes and fail_after cannot be negative.")
        self.limit_bytes = limit_bytes
        self.fail_after = fail_after
        self._memory = memory or CudaMemory()
        self._lock = threading.RLock()
        self._live: dict[int, int] = {}
        self._freed: set[int] = set()
        self._counts: Counter[str] = Counter()
        self._errors: list[str] = []

    def allocate(self, size: int, alignment: int, flags: int = 0, stream: int = 0) -> int:
        """A block's address, or 0. As in TensorRT, alignment 0 means any, and size 0 gets no block."""
        if size == 0:
            return 0
        with self._lock:
            counts, address = self._counts, 0
            too_many = self.fail_after is not None and counts["allocations"] >= self.fail_after
            too_much = self.limit_bytes is not None and counts["live_bytes"] + size > self.limit_bytes
            try:
                if not (too_many or too_much):
                    address = self._memory.allocate(size, alignment or 1, flags, stream)
            except Exception as error:
                self._errors.append(f"allocating {size} bytes: {error}")
            if not address:
                counts["refusals"] += 1
                return 0
            self._live[address] = size
            self._freed.discard(address)
            counts.update(allocations=1, live_bytes=size, misalignments=int(address % (alignment or 1) != 0))
            counts["peak_bytes"] = max(counts["peak_bytes"], counts["live_bytes"])
            return address

    def free(self, address: int, stream: int = 0) -> bool:
        """Give a block back. A block that is not live is counted and left alone."""
        if not address:
            return True
        with self._lock:
            if address not in self._live:
                self._counts["double_frees" if address in self._freed else "unknown_frees"] += 1
                return False
            self._counts.update(frees=1, live_bytes=-self._live.pop(address))
            self._freed.add(address)
            try:
                self._memory.free(address, stream)
            except Exception as error:
                self._errors.append(f"freeing a block: {error}")
                return False
            return True

    def snapshot(self) -> LedgerSnapshot:
        with self._lock:
            return LedgerSnapshot(leaks=tuple(self._live.values()), errors=tuple(self._errors), **self._counts)


def tracking_allocator(ledger: Ledger | None = None, *, line: ApiLine | None = None) -> Any:
    """A GPU allocator for a runtime, a builder or a context's temporaries. Its accounts are in `.ledger`."""
    return _tracking_class(line or detect())(ledger or Ledger())


def output_allocator(ledger: Ledger | None = None, *, line: ApiLine | None = None) -> Any:
    """An output allocator with `.addresses` and `.shapes` by tensor name, and a `.ledger`. `close()` frees all."""
    return _output_class(line or detect())(ledger or Ledger())


@functools.cache
def _tracking_class(line: ApiLine) -> type:
    stream_first = stream_comes_first(line)

    class TrackingAllocator(allocator_base(line)):  # type: ignore[misc]
        def __init__(self, ledger: Ledger) -> None:
            super().__init__()
            self.ledger = ledger

        def allocate_async(self, size: int, alignment: int, third: int, fourth: int) -> int:
            flags, stream = (fourth, third) if stream_first else (third, fourth)
            return self.ledger.allocate(size, alignment, flags, stream)

        def allocate(self, size: int, alignment: int, flags: int) -> int:
            return self.ledger.allocate(size, alignment, flags)

        def deallocate(self, memory: int, stream: int = 0) -> bool:
            return self.ledger.free(memory, stream)

        deallocate_async = deallocate

        def reallocate(self, address: int, alignment: int, new_size: int) -> int:
            return 0  # TensorRT's word for "cannot resize"; the block stays valid.

    return TrackingAllocator


@functools.cache
def _output_class(line: ApiLine) -> type:
    class OutputAllocator(line.module.IOutputAllocator):  # type: ignore[misc,name-defined]
        def __init__(self, ledger: Ledger) -> None:
            super().__init__()
            self.ledger = ledger
            self.addresses: dict[str, int] = {}
            self.shapes: dict[str, tuple[int, ...]] = {}
            self._sizes: dict[str, int] = {}

        def reallocate_output(self, name: str, memory: int, size: int, alignment: int, stream: int = 0) -> int:
            size = max(size, 1)  # An empty output still needs a pointer that is not null.
            if self._sizes.get(name, 0) < size or self.addresses[name] % (alignment or 1):
                self.ledger.free(self.addresses.pop(name, 0), stream)
                self.addresses[name] = self.ledger.allocate(size, alignment, 0, stream)
                self._sizes[name] = size if self.addresses[name] else 0
            return self.addresses[name]

        reallocate_output_async = reallocate_output

        def notify_shape(self, name: str, shape: Any) -> None:
            self.shapes[name] = tuple(shape)

        def close(self) -> None:
            while self.addresses:
                self.ledger.free(self.addresses.popitem()[1])
            self._sizes.clear()

        def __enter__(self) -> "OutputAllocator":
            return self

        def __exit__(self, *_: object) -> None:
            self.close()

    return OutputAllocator

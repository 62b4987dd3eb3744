"""Allocators: through the C++ trampoline with no GPU, and attached to a runtime and a context."""

import ctypes
import gc
from typing import Any

import numpy as np
import pytest

from trtcompat.errors import TensorRTError
from trtcompat.pytest_plugin import Observe, RunnerFactory
from trtcompat.quirks import Quirk
from trtcompat.records.base import Status
from trtcompat.runtime import cuda
from trtcompat.runtime.allocators import Ledger, output_allocator, tracking_allocator
from trtcompat.runtime.dry_run import allocator_base, dry_run_allocator
from trtcompat.runtime.engines import Build, build_plan, load_engine
from trtcompat.runtime.lines import ApiLine, Capability
from trtcompat.runtime.runner import Runner
from trtcompat.suites import networks

needs_async = pytest.mark.trt_requires(Capability.ASYNC_ALLOCATOR)
needs_builder = pytest.mark.trt_requires(Capability.BUILDER)


class HostMemory:
    """Blocks of host memory, which is all that an allocator attached to nothing needs."""

    def __init__(self) -> None:
        self.blocks: dict[int, Any] = {}
        self.requests: list[dict[str, int]] = []

    def allocate(self, size: int, alignment: int, flags: int, stream: int) -> int:
        self.requests.append({"flags": flags, "stream": stream})
        block = ctypes.create_string_buffer(size + alignment)
        address = ctypes.addressof(block) + -ctypes.addressof(block) % alignment
        self.blocks[address] = block
        return address

    def free(self, address: int, stream: int) -> None:
        del self.blocks[address]


@pytest.mark.trt_depth("api")
def test_dry_run_goes_through_the_trampoline(observe: Observe) -> None:
    result = dry_run_allocator(4096, 256)
    observe("allocator is called with", f"({', '.join(result.argument_order)})")
    assert result.succeeded, result.diagnostic
    assert (result.invocation_count, result.last_size, result.last_alignment) == (1, 4096, 256)


@pytest.mark.trt_depth("api")
def test_dry_run_records_a_bad_alignment_before_refusing_it() -> None:
    result = dry_run_allocator(2**33, 0)
    assert (result.last_status, result.failure_count, result.succeeded) == (Status.INVALID_ARGUMENT, 1, False)
    assert (result.invocation_count, result.last_size, result.last_alignment) == (1, 2**33, 0)


@pytest.mark.trt_depth("api")
def test_dry_run_reports_an_allocator_that_raises(trt_line: ApiLine) -> None:
    def refuse(*_: object) -> int:
        raise MemoryError("pool is empty")

    methods = dict.fromkeys(("allocate", "deallocate", "allocate_async", "deallocate_async"), refuse)
    result = dry_run_allocator(64, 16, type("Raising", (allocator_base(trt_line),), methods))
    assert (result.last_status, result.invocation_count) == (Status.RUNTIME_ERROR, 1)
    assert "pool is empty" in result.diagnostic


@pytest.mark.trt_depth("api")
@needs_async
@pytest.mark.trt_fault(Quirk.STREAM_BEFORE_FLAGS)
def test_async_allocator_is_called_as_documented(trt_line: ApiLine) -> None:
    class Documented(allocator_base(trt_line)):  # type: ignore[misc]
        def allocate_async(self, size: int, alignment: int, flags: int, stream: int) -> int:
            return alignment

        def deallocate_async(self, memory: int, stream: int) -> bool:
            return True

    result = dry_run_allocator(64, 16, Documented)
    assert result.succeeded, result.diagnostic


@pytest.mark.trt_depth("api")
@needs_async
def test_plain_allocator_has_its_async_override_ignored(trt: Any, observe: Observe) -> None:
    called = []
    methods = {name: lambda *_, name=name: called.append(name) or 0 for name in ("allocate", "allocate_async")}  # type: ignore[func-returns-value]
    trt.IGpuAllocator.allocate_async(type("Plain", (trt.IGpuAllocator,), methods)(), 64, 16, 0, 0)
    observe("a plain IGpuAllocator receives", called)
    assert called == ["allocate"]


@pytest.mark.trt_depth("api")
@needs_async
def test_tracking_allocator_is_right_on_either_side_of_the_swap(trt: Any) -> None:
    memory = HostMemory()
    allocator = tracking_allocator(Ledger(memory, limit_bytes=1500))
    block = trt.IGpuAllocator.allocate_async(allocator, 1000, 512, 1, 0x5EED)
    assert memory.requests == [{"flags": 1, "stream": 0x5EED}]
    assert trt.IGpuAllocator.allocate_async(allocator, 1000, 512, 0, 0) is None
    assert allocator.ledger.snapshot().leaks == (1000,)
    assert trt.IGpuAllocator.deallocate_async(allocator, block, 0)
    assert not trt.IGpuAllocator.deallocate_async(allocator, block, 0)
    ledger = allocator.ledger.snapshot()
    assert (ledger.live_bytes, ledger.peak_bytes, ledger.refusals, ledger.double_frees) == (0, 1000, 1, 1)


@pytest.mark.trt_depth("build")
@needs_builder
def test_network_builds(trt_build: Build, observe: Observe) -> None:
    networks.perceptron()(trt_build)
    plan = bytes(trt_build.plan())
    observe("plan magic", plan[:4].decode())
    assert len(plan) > networks.X.shape[1] * networks.HIDDEN.shape[1]


@pytest.mark.trt_depth("execute")
@needs_builder
def test_runtime_frees_all_it_allocates(trt_line: ApiLine, observe: Observe) -> None:
    allocator = tracking_allocator()
    plan = build_plan(trt_line, networks.perceptron())
    with Runner(trt_line, load_engine(trt_line, plan, allocator=allocator)) as runner:
        np.testing.assert_array_equal(runner.infer({"x": networks.X})["y"], networks.Y)
        assert allocator.ledger.snapshot().live_bytes > 0
    gc.collect()
    ledger = allocator.ledger.snapshot()
    observe("allocations", ledger.allocations)
    observe("peak bytes", ledger.peak_bytes)
    assert ledger.balanced, ledger
    assert ledger.allocations == ledger.frees > 0


@pytest.mark.trt_depth("execute")
@needs_builder
def test_out_of_memory_is_a_clean_refusal(trt_line: ApiLine, observe: Observe) -> None:
    plan = build_plan(trt_line, networks.perceptron())
    allocator, engine = tracking_allocator(Ledger(fail_after=0)), None
    with pytest.raises(TensorRTError):
        Runner(trt_line, engine := load_engine(trt_line, plan, allocator=allocator))
    observe("refused at", "deserialization" if engine is None else "context creation")
    del engine
    gc.collect()
    ledger = allocator.ledger.snapshot()
    assert ledger.refusals > 0
    assert ledger.balanced, ledger
    with Runner(trt_line, load_engine(trt_line, plan)) as runner:
        np.testing.assert_array_equal(runner.infer({"x": networks.X})["y"], networks.Y)


@pytest.mark.trt_depth("execute")
@needs_builder
def test_output_allocator_receives_the_output(trt_runner: RunnerFactory, observe: Observe) -> None:
    runner = trt_runner(networks.perceptron())
    runner.bind({"x": networks.X})
    with output_allocator() as allocator:
        runner.context.set_tensor_address("y", 0)
        assert runner.context.set_output_allocator("y", allocator)
        runner.execute()
        runner.execute()
        y = np.empty(allocator.shapes["y"], np.float32)
        cuda.copy(y.ctypes.data, allocator.addresses["y"], y.nbytes, runner.stream)
        runner.context.set_output_allocator("y", None)
    ledger = allocator.ledger.snapshot()
    observe("bytes asked for beyond the output", ledger.peak_bytes - y.nbytes)
    np.testing.assert_array_equal(y, networks.Y)
    assert (ledger.allocations, ledger.balanced) == (1, True)
    assert runner.context.get_output_allocator("y") is None


@pytest.mark.trt_depth("execute")
@needs_builder
def test_output_allocator_out_of_memory_fails_the_enqueue(trt_runner: RunnerFactory) -> None:
    runner = trt_runner(networks.perceptron())
    runner.bind({"x": networks.X})
    with output_allocator(Ledger(limit_bytes=0)) as allocator:
        runner.context.set_tensor_address("y", 0)
        runner.context.set_output_allocator("y", allocator)
        with pytest.raises(TensorRTError, match="enqueueing failed"):
            runner.execute()
        runner.context.set_output_allocator("y", None)
    assert allocator.ledger.snapshot().refusals > 0
    np.testing.assert_array_equal(runner.infer({"x": networks.X})["y"], networks.Y)

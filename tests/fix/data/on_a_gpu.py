"""Run under each release, beside `old_runtime.py`, its rewritten copy `new_runtime.py`, and a model of y = relu(x)."""

import importlib
from pathlib import Path

import numpy as np
import pytest

from trtcompat.runtime import cuda

HERE = Path(__file__).parent
pytestmark = pytest.mark.trt_depth("execute")


@pytest.fixture
def codes(trt, monkeypatch):
    """The rewritten code, and the original where it runs. Each must give the same answers."""
    monkeypatch.syspath_prepend(HERE)
    names = ["new_runtime", *(["old_runtime"] if hasattr(trt.ICudaEngine, "num_bindings") else [])]
    return [importlib.import_module(name) for name in names]


@pytest.fixture
def engine(codes, trt_build):
    return codes[0].build(trt_build.builder.logger, str(HERE / "rows.onnx"))


def test_what_an_engine_says(codes, engine, trt_build):
    assert importlib.import_module("new").has_an_implicit_batch(engine) is False
    for code in codes:
        assert code.has_fast_half(trt_build.builder) is True
        assert (code.counts(engine), code.indexes(engine)) == ([2, 2, 1], [1, -1, 0])
        facts = ((-1, 4), "FLOAT", "DEVICE", "LINEAR", True, -1)
        assert [one[:8] for one in code.bindings(engine)] == [("x", True, *facts), ("y", False, *facts)]
        assert code.bindings(engine) == codes[0].bindings(engine)
        assert code.profile(engine, 0) == code.profile(engine, "x") == [(1, 4), (2, 4), (8, 4)]
        assert code.context_for(engine, 3)[1:] == ((3, 4), (4, 1))


def test_each_way_to_run_it(codes, engine):
    """One context at a time, since on 8.x each needs a profile of its own."""
    x, stream = np.arange(-6, 6, dtype=np.float32), cuda.create_stream()

    def check(context, run):
        y, addresses = np.ones_like(x), [cuda.malloc(x.nbytes), cuda.malloc(x.nbytes)]
        cuda.copy(addresses[0], x.ctypes.data, x.nbytes, stream)
        assert run(context, addresses, stream)
        cuda.copy(y.ctypes.data, addresses[1], y.nbytes, stream)
        assert np.array_equal(y, np.maximum(x, 0))

    def with_memory(context, size):
        if hasattr(context, "set_device_memory"):
            context.set_device_memory(cuda.malloc(size + 1), size)
        else:
            context.device_memory = cuda.malloc(size + 1)
        return context

    for code in codes:
        for run in (code.enqueue, code.enqueue_a_batch, code.execute_a_batch):
            check(code.context_for(engine, 3)[0], run)
        check(with_memory(*code.context_with_own_memory(engine, 3)), code.enqueue)

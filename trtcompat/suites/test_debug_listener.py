"""Debug listeners: capture, errors, detach, rollback and the proof that TensorRT calls them."""

from typing import Any

import numpy as np
import pytest

from trtcompat.pytest_plugin import Observe, RunnerFactory
from trtcompat.quirks import Quirk
from trtcompat.records.listeners import DATA_TYPES, DebugListenerCallbackRequest, DebugListenerProofResult
from trtcompat.runtime import attachments
from trtcompat.runtime.engines import Build
from trtcompat.runtime.lines import ApiLine, Capability
from trtcompat.runtime.listeners import CapturedTensor, capture_tensors, listener_class
from trtcompat.runtime.proof import prove_debug_listener
from trtcompat.runtime.runner import Runner
from trtcompat.runtime.snapshots import snapshot_context
from trtcompat.suites import networks

pytestmark = pytest.mark.trt_requires(Capability.DEBUG_LISTENER)
needs_builder = pytest.mark.trt_requires(Capability.BUILDER)
needs_unfused = pytest.mark.trt_requires(Capability.BUILDER, Capability.UNFUSED_DEBUG_TENSORS)


@pytest.fixture
def unfused(trt_runner: RunnerFactory) -> Runner:
    runner = trt_runner(networks.perceptron("unfused"))
    runner.bind({"x": networks.X})
    return runner


@pytest.fixture
def marked(trt_runner: RunnerFactory) -> Runner:
    runner = trt_runner(networks.perceptron("marked"))
    runner.bind({"x": networks.X})
    return runner


def assert_still_works(runner: Runner) -> None:
    assert snapshot_context(runner.context, "y").has_debug_listener is False
    assert not snapshot_context(runner.context, "y").unfused_tensors_debug_state
    np.testing.assert_array_equal(runner.infer({"x": networks.X})["y"], networks.Y)


@pytest.mark.trt_depth("api")
def test_every_type_and_location_can_be_copied(trt: Any, observe: Observe) -> None:
    observe("data types", ", ".join(sorted(trt.DataType.__members__)))
    for name, data_type in trt.DataType.__members__.items():
        for location in trt.TensorLocation.__members__.values():
            request = DebugListenerCallbackRequest("t", data_type, location, trt.Dims([2, 2**31 - 1]))
            assert (request.data_type, request.location, request.shape_rank) == (name, location.name, 2)
        assert data_type.itemsize in (DATA_TYPES[name][0] / 8, None)  # The bindings give E8M0 no size.


@pytest.mark.trt_depth("api")
def test_gate_checks_the_shape_of_a_listener(trt: Any) -> None:
    def ready(**members: Any) -> bool:
        listener = type("Candidate", (trt.IDebugListener,), members)()
        return prove_debug_listener(listener=listener).trampoline_shape_ready

    assert ready(process_debug_tensor=lambda self, addr, location, type, shape, name, stream: True)
    assert not ready(process_debug_tensor=lambda self, addr, name: True)
    assert not ready()
    with pytest.raises(TypeError, match="__init__"):
        ready(__init__=lambda self: None)
    assert not prove_debug_listener(listener=object()).trampoline_shape_ready


@pytest.mark.trt_depth("api")
def test_gate_never_promotes_without_tensorrt() -> None:
    assert prove_debug_listener().status == "skipped"
    result = prove_debug_listener(object(), opt_in=True)
    assert (result.status, result.trampoline_shape_ready, result.attach_attempted) == ("blocked", True, False)
    assert {"runtime-smoke", "invocation"} <= set(result.blocked_prerequisites)


@pytest.mark.trt_depth("build")
@needs_builder
def test_marked_network_builds(trt_build: Build) -> None:
    networks.perceptron("marked")(trt_build)
    network = trt_build.network
    tensors = [network.get_layer(index).get_output(0) for index in range(network.num_layers)]
    assert [tensor.name for tensor in tensors if network.is_debug_tensor(tensor)] == ["hidden"]
    assert trt_build.plan().nbytes > 0


@pytest.mark.trt_depth("execute")
@needs_unfused
def test_unfused_tensors_match_numpy(unfused: Runner, observe: Observe) -> None:
    with capture_tensors(unfused.context, values=True) as captured:
        unfused.execute()
    observe("unfused callbacks", len(captured))
    observe("locations", sorted({request.location for request in captured.requests}))
    expected = [array.ravel() for array in (networks.PRODUCT, networks.HIDDEN, networks.Y)]
    assert any(np.array_equal(tensor.values.ravel(), array) for tensor in captured for array in expected)
    np.testing.assert_array_equal(unfused.fetch("y"), networks.Y)
    assert_still_works(unfused)


@pytest.mark.trt_depth("execute")
@needs_unfused
def test_values_stay_within_the_budget(unfused: Runner) -> None:
    with capture_tensors(unfused.context, values=True, max_bytes=16) as captured:
        unfused.execute()
    assert captured.over_budget
    assert sum(tensor.values.nbytes for tensor in captured if tensor.values is not None) <= 16


@pytest.mark.trt_depth("execute")
@needs_unfused
def test_callback_error_is_raised_afterwards(unfused: Runner) -> None:
    def object_to(tensor: CapturedTensor) -> None:
        raise LookupError(tensor.name)

    with pytest.raises(LookupError), capture_tensors(unfused.context, callback=object_to):
        unfused.execute()
    assert_still_works(unfused)


@pytest.mark.trt_depth("execute")
@needs_unfused
def test_earlier_listener_is_put_back(trt_line: ApiLine, unfused: Runner) -> None:
    calls: list[object] = []
    earlier = listener_class(trt_line)(lambda *arguments: calls.append(arguments[4]))
    attachments.set_debug_listener(unfused.context, earlier)
    attachments.set_unfused_state(unfused.context, True)
    with capture_tensors(unfused.context) as captured:
        unfused.execute()
    assert (calls, unfused.context.get_debug_listener()) == ([], earlier)
    unfused.execute()
    assert calls == [tensor.name for tensor in captured] != []


@pytest.mark.trt_depth("execute")
@needs_unfused
@pytest.mark.trt_fault(Quirk.DETACH_BREAKS_ENQUEUE)
def test_enqueue_survives_a_bare_detach(trt_line: ApiLine, unfused: Runner, observe: Observe) -> None:
    attachments.set_debug_listener(unfused.context, listener_class(trt_line)(lambda *_: None))
    attachments.set_unfused_state(unfused.context, True)
    unfused.execute()
    unfused.context.set_debug_listener(None)
    survived = unfused.context.execute_async_v3(unfused.stream)
    observe("enqueue after a bare detach", survived)
    assert survived


@pytest.mark.trt_depth("execute")
@needs_unfused
def test_gate_promotes_on_real_callbacks(unfused: Runner, observe: Observe) -> None:
    assert prove_debug_listener(unfused.context, unfused.stream).status == "skipped"
    result = prove_debug_listener(unfused.context, unfused.stream, opt_in=True)
    observe("proof with unfused tensors", result.status)
    assert result.can_promote_real_callback_runtime, result.diagnostic
    assert result.native_vtable_installed
    assert DebugListenerProofResult.from_json(result.to_json()) == result
    assert_still_works(unfused)


@pytest.mark.trt_depth("execute")
@needs_unfused
def test_gate_rolls_back_when_the_enqueue_fails(trt_runner: RunnerFactory) -> None:
    unbound = trt_runner(networks.perceptron("unfused"))
    result = prove_debug_listener(unbound.context, unbound.stream, opt_in=True)
    assert (result.rollback_attempted, result.rollback_succeeded, result.real_callback_runtime) == (True, True, False)
    assert_still_works(unbound)


@pytest.mark.trt_depth("execute")
@needs_unfused
@pytest.mark.parametrize("fault", ["raises", "calls-from-python"])
def test_gate_refuses_a_faulty_listener(trt_line: ApiLine, unfused: Runner, fault: str) -> None:
    def receive(*arguments: object) -> None:
        if fault == "raises":
            raise ValueError("bad tensor")
        unfused.context.get_debug_listener().process_debug_tensor(*arguments)

    listener = listener_class(trt_line)(receive)
    result = prove_debug_listener(unfused.context, unfused.stream, opt_in=True, listener=listener)
    assert (result.status, result.blocked_prerequisites) == ("blocked", ("no-failures",))
    assert result.failure_count == result.invocation_count
    assert_still_works(unfused)


@pytest.mark.trt_depth("execute")
@needs_builder
def test_gate_promotes_mark_debug_only_if_it_calls_back(marked: Runner, observe: Observe) -> None:
    state = marked.context.get_debug_state("hidden")
    result = prove_debug_listener(marked.context, marked.stream, ["hidden"], opt_in=True)
    observe("proof with mark_debug", result.status)
    assert result.status == ("ready" if result.invocation_count else "attempted-no-invocation"), result.diagnostic
    assert (result.failure_count, result.detach_succeeded) == (0, True)
    assert marked.context.get_debug_state("hidden") == state


@pytest.mark.trt_depth("execute")
@needs_builder
@pytest.mark.trt_fault(Quirk.MARK_DEBUG_IS_SILENT)
def test_marked_tensor_reaches_the_listener(marked: Runner, observe: Observe) -> None:
    with capture_tensors(marked.context, ["hidden"], values=True) as captured:
        marked.execute()
    observe("mark_debug callbacks", len(captured))
    assert len(captured) > 0
    if not np.array_equal(captured["hidden"].values, networks.HIDDEN):
        pytest.fail("the listener was given the wrong values")

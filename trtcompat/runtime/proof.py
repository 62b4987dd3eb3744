"""Evidence that TensorRT itself calls a debug listener."""

import dataclasses
import inspect
import sys
import threading
from collections.abc import Iterable
from typing import Any

from trtcompat.errors import TensorRTError, TrtCompatError
from trtcompat.records.base import Status
from trtcompat.records.listeners import DebugListenerProofResult
from trtcompat.runtime import attachments, cuda
from trtcompat.runtime.lines import ApiLine, Capability, detect, line_of
from trtcompat.runtime.listeners import Attachment, Capture, listener_class


def prove_debug_listener(
    context: Any = None,
    stream: int = 0,
    names: Iterable[str] | None = None,
    *,
    opt_in: bool = False,
    unfused: bool | None = None,
    listener: Any = None,
    line: ApiLine | None = None,
) -> DebugListenerProofResult:
    """Attach, enqueue once, synchronise and detach. The context must have its shapes and addresses set.

    `names` and `unfused` are those of `capture_tensors`. Your own `listener`, if given, gets every callback too.
    """
    line = line_of(context, line) if context is not None else line or detect()
    misshapen = _why_misshapen(line, listener)
    result = DebugListenerProofResult(
        line=line.info,
        opt_in_enabled=bool(opt_in),
        trampoline_shape_ready=not misshapen,
        full_package_consumer_report=line.has_libraries,
        runtime_package_key=line.package_key,
    )

    def stop(status: Status, diagnostic: str) -> DebugListenerProofResult:
        return dataclasses.replace(result, last_status=status, last_diagnostic=diagnostic)

    if misshapen:
        return stop(Status.INVALID_ARGUMENT if line.has(Capability.DEBUG_LISTENER) else Status.NOT_SUPPORTED, misshapen)
    if not line.has_libraries:
        return stop(Status.DEPENDENCY_MISSING, "TensorRT's libraries are not loaded.")
    if type(context) is not line.module.IExecutionContext:
        return stop(Status.NOT_READY, "there is no execution context made by TensorRT.")
    if reason := cuda.why_no_gpu():
        return stop(Status.DEPENDENCY_MISSING, reason)
    try:
        attachment = Attachment(line, context, names, unfused)
    except TrtCompatError as error:
        return stop(Status.NOT_READY, str(error))
    result = dataclasses.replace(result, runtime_smoke_ready=True)
    if not opt_in:
        return stop(Status.NOT_READY, "the proof enqueues the context: pass opt_in=True to allow that.")
    return _attempt(result, attachment, _Witness(context.engine, listener), int(stream))


class _Witness:
    """Counts the callbacks that come from native code. One made from Python is a failure."""

    def __init__(self, engine: Any, listener: Any) -> None:
        self.capture = Capture(engine)
        self.listener = listener
        self.failures: list[str] = []
        self.in_flight = 0
        self._lock = threading.Lock()

    def receive(self, *arguments: Any) -> None:
        # Native code has no Python frame: above this one is our own enqueue or synchronise, or nothing on its threads.
        caller = sys._getframe().f_back
        if caller is not None and caller.f_code is not _enqueue.__code__ and caller.f_globals is not vars(cuda):
            self.failures.append("the listener was called from Python, not by TensorRT.")
            return
        with self._lock:
            self.in_flight += 1
        try:
            self.capture.receive(*arguments)
            if self.listener is not None:
                self.listener.process_debug_tensor(*arguments)
        except BaseException as error:  # TensorRT would print it and carry on.
            self.failures.append(f"the listener raised {type(error).__name__}: {error}")
        finally:
            with self._lock:
                self.in_flight -= 1


def _enqueue(context: Any, stream: int) -> None:
    if not context.execute_async_v3(stream):
        raise TensorRTError("enqueueing failed: set the context's shapes and addresses first.")
    cuda.synchronize(stream)


def _attempt(
    result: DebugListenerProofResult, attachment: Attachment, witness: _Witness, stream: int
) -> DebugListenerProofResult:
    line, context, failures = attachment.line, attachment.context, witness.failures
    attached = installed = restored = copied = False
    listener = None
    try:
        listener = attachment.attach(witness.receive)
        attached = True
        installed = attachments.get_debug_listener(line, context) is listener
        _enqueue(context, stream)
        copied = bool(witness.capture.requests)
    except (TrtCompatError, RuntimeError) as error:
        failures.append(str(error))
    finally:
        try:
            attachment.detach()
            restored = not attached or attachments.get_debug_listener(line, context) is not listener
        except (TrtCompatError, RuntimeError) as error:
            failures.append(str(error))
    calls = len(witness.capture)
    return dataclasses.replace(
        result,
        attach_attempted=True,
        attach_succeeded=attached,
        native_vtable_installed=installed,
        detach_attempted=attached,
        detach_succeeded=attached and restored,
        rollback_attempted=bool(failures),
        rollback_succeeded=bool(failures) and restored,
        invocation_count=calls,
        failure_count=len(failures),
        in_flight_callback_count=witness.in_flight,
        borrowed_debug_tensor_metadata_copied=copied,
        last_status=Status.RUNTIME_ERROR if failures else Status.OK if calls else Status.NOT_READY,
        last_diagnostic=failures[-1] if failures else f"TensorRT called the listener {calls} times.",
    )


def _why_misshapen(line: ApiLine, listener: Any) -> str:
    if not line.has(Capability.DEBUG_LISTENER):
        return line.lack(Capability.DEBUG_LISTENER)
    listener = listener_class(line)(lambda *_: None) if listener is None else listener
    if not isinstance(listener, line.module.IDebugListener):
        return f"the listener is not an instance of TensorRT {line.release}'s IDebugListener."
    # Its base is initialised: pybind11 refuses to construct an instance whose __init__ skips that.
    try:
        inspect.signature(listener.process_debug_tensor).bind(*range(6))
    except (TypeError, ValueError):
        return "the listener must define process_debug_tensor(addr, location, type, shape, name, stream)."
    return ""

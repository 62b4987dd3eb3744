"""Capture debug tensors for the length of a `with` block, and leave the context as it was found."""

import contextlib
import ctypes
import functools
import math
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from trtcompat.errors import InputError, TensorRTError, UnsupportedError
from trtcompat.records.listeners import DATA_TYPES, DebugListenerCallbackRequest
from trtcompat.runtime import attachments, cuda
from trtcompat.runtime.lines import ApiLine, Capability, line_of
from trtcompat.runtime.profiles import io_names, is_input

DEFAULT_BUDGET = 256 << 20


@dataclass(frozen=True)
class CapturedTensor:
    request: DebugListenerCallbackRequest
    values: Any = None
    """A numpy array (bytes, for 4-bit types), or None if values were not asked for or did not fit the budget."""

    @property
    def name(self) -> str:
        return self.request.tensor_name


class Capture:
    """What the listener has been given, in order. `capture[name]` is the latest tensor of that name."""

    def __init__(
        self, engine: Any, budget: int | None = None, callback: Callable[[CapturedTensor], None] | None = None
    ) -> None:
        self.errors: list[BaseException] = []
        self.over_budget: list[str] = []
        self._budget = budget
        self._callback = callback
        self._lock = threading.Lock()
        self._calls: list[tuple[str, Any, Any, Any, Any]] = []
        self._tensors: list[CapturedTensor] = []
        self._roles = {name: _roles(engine, name) for name in io_names(engine)}

    @property
    def tensors(self) -> tuple[CapturedTensor, ...]:
        with self._lock:
            while len(self._tensors) < len(self._calls):
                self._tensors.append(self._describe(*self._calls[len(self._tensors)]))
            return tuple(self._tensors)

    @property
    def requests(self) -> tuple[DebugListenerCallbackRequest, ...]:
        return tuple(tensor.request for tensor in self.tensors)

    def __len__(self) -> int:
        return len(self._calls)

    def __iter__(self) -> Iterator[CapturedTensor]:
        return iter(self.tensors)

    def __getitem__(self, name: str) -> CapturedTensor:
        return {tensor.name: tensor for tensor in self.tensors}[name]

    def receive(self, address: int, location: Any, data_type: Any, shape: Any, name: str, stream: int) -> None:
        """The callback. It runs inside inference, so records are made later, from the copies that pybind11 hands us."""
        if self._budget is None and self._callback is None:
            self._calls.append((name, data_type, location, shape, None))
            return
        try:
            values = self._copy(address, location, data_type, shape, name, stream)
            self._calls.append((name, data_type, location, shape, values))
            if self._callback:
                self._callback(self._describe(name, data_type, location, shape, values))
        except BaseException as error:  # TensorRT would print it and carry on.
            self.errors.append(error)

    def _describe(self, name: str, data_type: Any, location: Any, shape: Any, values: Any) -> CapturedTensor:
        roles = self._roles.get(name, {})
        return CapturedTensor(DebugListenerCallbackRequest(name, data_type, location, shape, "", **roles), values)

    def _copy(self, address: int, location: Any, data_type: Any, shape: Any, name: str, stream: int) -> Any:
        if self._budget is None:
            return None
        bits, dtype = DATA_TYPES[data_type.name]
        size = (math.prod(shape) * bits + 7) // 8
        with self._lock:
            if size > self._budget:
                self.over_budget.append(name)
                return None
            self._budget -= size
        from trtcompat.runtime.arrays import empty

        values = empty(tuple(shape), dtype) if dtype else empty((size,), "uint8")
        if size and not address:
            raise TensorRTError(f"TensorRT gave no data for the debug tensor {name!r}.")
        if location.name == "HOST":
            ctypes.memmove(values.ctypes.data, address, size)
        else:
            cuda.copy(values.ctypes.data, address, size, stream)
        return values


def _roles(engine: Any, name: str) -> dict[str, bool]:
    shape_tensor, reads = bool(engine.is_shape_inference_io(name)), is_input(engine, name)
    return {"is_input": reads, "is_output": not reads, "is_shape_tensor": shape_tensor}


@functools.cache
def listener_class(line: ApiLine) -> type:
    class Listener(line.module.IDebugListener):  # type: ignore[misc,name-defined]
        """Passes each callback on. TensorRT keeps it for the context's life, so the receiver is cut off at detach."""

        def __init__(self, receive: Callable[..., None]) -> None:
            super().__init__()
            self.__dict__["process_debug_tensor"] = receive  # One Python frame a callback rather than two.

        def process_debug_tensor(self, addr: int, location: Any, type: Any, shape: Any, name: str, stream: int) -> None:
            """Reached only after `retire`."""

        def retire(self) -> None:
            self.__dict__.pop("process_debug_tensor", None)

    return Listener


class Attachment:
    """A listener's stay on a context: the state found, the changes made, and the way back."""

    def __init__(self, line: ApiLine, context: Any, names: Iterable[str] | None, unfused: bool | None) -> None:
        line.require(Capability.DEBUG_LISTENER)
        self.line, self.context = line, context
        self.names = [names] if isinstance(names, str) else list(names or ())
        self.unfused = line.has(Capability.UNFUSED_DEBUG_TENSORS) and not self.names if unfused is None else unfused
        self._undo = contextlib.ExitStack()
        if self.unfused:
            line.require(Capability.UNFUSED_DEBUG_TENSORS)
        if unmarked := [name for name in self.names if not context.engine.is_debug_tensor(name)]:
            raise InputError(f"not debug tensors of this engine: {unmarked}. Call network.mark_debug before building.")
        if not (self.names or self.unfused):
            raise InputError("there is nothing to listen to: name the tensors that were marked with mark_debug.")

    def attach(self, receive: Callable[..., None]) -> Any:
        """Attach a listener for `receive`, and return it. Call `detach` afterwards even if this raises."""
        line, context = self.line, self.context
        listener, previous = listener_class(line)(receive), self._previous_listener()
        self._undo.callback(listener.retire)
        self._undo.callback(attachments.set_unfused_state, context, attachments.unfused_state(context))
        attachments.set_debug_listener(context, listener, line=line)
        self._undo.callback(attachments.set_debug_listener, context, previous, line=line)
        for name in self.names:
            self._undo.callback(self._set_state, name, context.get_debug_state(name))
            self._set_state(name, True)
        if self.unfused:
            attachments.set_unfused_state(context, True)
        return listener

    def detach(self) -> None:
        self._undo.close()

    def _set_state(self, name: str, state: bool) -> None:
        if not self.context.set_tensor_debug_state(name, state):
            raise TensorRTError(f"TensorRT refused to set the debug state of {name!r}.")

    def _previous_listener(self) -> Any:
        others = [kind for kind in self.line.module.IDebugListener.__subclasses__() if kind.__module__ != __name__]
        try:
            return attachments.get_debug_listener(self.line, self.context, may_probe=bool(others))
        except UnsupportedError as error:
            if others:
                warnings.warn(f"A listener that this context already has cannot be restored: {error}", stacklevel=5)
            return None


@contextlib.contextmanager
def capture_tensors(
    context: Any,
    names: Iterable[str] | None = None,
    *,
    unfused: bool | None = None,
    values: bool = False,
    max_bytes: int = DEFAULT_BUDGET,
    callback: Callable[[CapturedTensor], None] | None = None,
    line: ApiLine | None = None,
) -> Iterator[Capture]:
    """Listen to the marked tensors `names`, or with none to every unfused tensor. Synchronise inside the block.

    `values` also copies the data, up to `max_bytes` in all. An exception in a callback is raised when the block ends.
    """
    if max_bytes < 0:
        raise InputError(f"max_bytes is {max_bytes}: give 0 or more.")
    attachment = Attachment(line_of(context, line), context, names, unfused)
    capture = Capture(context.engine, max_bytes if values else None, callback)
    try:
        attachment.attach(capture.receive)
        yield capture
    finally:
        attachment.detach()
    if capture.errors:
        raise capture.errors[0]

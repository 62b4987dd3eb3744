"""The state of an execution context. `None` means that a field could not be read; `False`, that TensorRT said no."""

import dataclasses
from dataclasses import dataclass

from trtcompat.records.base import LineInfo, Record


@dataclass(frozen=True)
class InterfaceInfo(Record):
    kind: str
    major: int
    minor: int


@dataclass(frozen=True)
class CallbackState(Record):
    """Which callbacks are attached, with their interface info where Python exposes it."""

    has_output_allocator: bool | None = None
    has_temporary_storage_allocator: bool | None = None
    has_debug_listener: bool | None = None
    output_allocator_interface: InterfaceInfo | None = None
    temporary_storage_allocator_interface: InterfaceInfo | None = None
    debug_listener_interface: InterfaceInfo | None = None


@dataclass(frozen=True)
class RuntimeDiagnosticSummary(Record):
    """A snapshot without its addresses, so that two runs can be compared."""

    line: LineInfo
    output_tensor_name: str
    has_error_recorder: bool | None
    has_native_profiler: bool | None
    has_managed_profiler: bool
    has_runtime_config: bool | None
    has_output_allocator: bool | None
    has_temporary_storage_allocator: bool | None
    has_debug_listener: bool | None
    is_input_consumed_event_set: bool | None
    is_output_tensor_address_set: bool | None
    nvtx_verbosity: str | None
    unfused_tensors_debug_state: bool | None
    diagnostic_count: int

    def _brief(self) -> dict[str, object]:
        flags = {name: value for name, value in super()._brief().items() if name.startswith(("has_", "is_", "unf"))}
        return {
            "line": self.line,
            "output": self.output_tensor_name,
            "set": [name for name, value in flags.items() if value],
            "unread": [name for name, value in flags.items() if value is None],
            "diagnostics": self.diagnostic_count,
        }


@dataclass(frozen=True)
class RuntimeDiagnosticSnapshot(Record):
    """One execution context and one output tensor. The addresses are integers for diagnosis only."""

    line: LineInfo
    output_tensor_name: str
    callback_state: CallbackState = CallbackState()
    has_error_recorder: bool | None = None
    has_native_profiler: bool | None = None
    has_managed_profiler: bool = False
    has_runtime_config: bool | None = None
    input_consumed_event_address_value: int | None = None
    output_tensor_address_value: int | None = None
    nvtx_verbosity: str | None = None
    unfused_tensors_debug_state: bool | None = None
    diagnostics: tuple[str, ...] = ()

    @property
    def has_output_allocator(self) -> bool | None:
        return self.callback_state.has_output_allocator

    @property
    def has_temporary_storage_allocator(self) -> bool | None:
        return self.callback_state.has_temporary_storage_allocator

    @property
    def has_debug_listener(self) -> bool | None:
        return self.callback_state.has_debug_listener

    @property
    def is_input_consumed_event_set(self) -> bool | None:
        return _is_set(self.input_consumed_event_address_value)

    @property
    def is_output_tensor_address_set(self) -> bool | None:
        return _is_set(self.output_tensor_address_value)

    @property
    def diagnostic_count(self) -> int:
        return len(self.diagnostics)

    def to_summary(self) -> RuntimeDiagnosticSummary:
        names = [field.name for field in dataclasses.fields(RuntimeDiagnosticSummary)]
        return RuntimeDiagnosticSummary(**{name: getattr(self, name) for name in names})

    def _brief(self) -> dict[str, object]:
        return self.to_summary()._brief()


def _is_set(address: int | None) -> bool | None:
    return None if address is None else address != 0

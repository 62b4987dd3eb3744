"""Copy the state of an execution context, one field at a time."""

from collections.abc import Callable
from typing import Any

from trtcompat.errors import InputError, UnsupportedError, suggest
from trtcompat.records.contexts import CallbackState, InterfaceInfo, RuntimeDiagnosticSnapshot
from trtcompat.runtime import attachments
from trtcompat.runtime.lines import ApiLine, Capability, line_of
from trtcompat.runtime.profiles import io_names, is_input

_UNREAD: Any = object()


class _Reader:
    """Reads fields on their own, so that one refusal costs one field."""

    def __init__(self, line: ApiLine) -> None:
        self.line = line
        self.diagnostics: list[str] = []

    def value(self, field: str, read: Callable[[], Any], needs: Capability | None = None, unread: Any = None) -> Any:
        try:
            if needs:
                self.line.require(needs)
            return read()
        except (UnsupportedError, RuntimeError, TypeError) as error:
            self.diagnostics.append(f"{field}: {error}")
            return unread

    def attached(self, field: str, read: Callable[[], Any], needs: Capability | None = None) -> Any:
        """For objects, where None means that there is none."""
        return self.value(field, read, needs, _UNREAD)

    def interface(self, field: str, callback: Any) -> InterfaceInfo | None:
        if not hasattr(type(callback), "interface_info"):
            return None
        info = self.value(f"{field} interface", lambda: callback.interface_info)
        return None if info is None else InterfaceInfo(str(info.kind), int(info.major), int(info.minor))


def snapshot_context(context: Any, output_name: str, *, line: ApiLine | None = None) -> RuntimeDiagnosticSnapshot:
    """Copy a context's state as it concerns one output tensor. Changes nothing; an unreadable field is None."""
    line = line_of(context, line)
    if not isinstance(output_name, str) or not output_name.strip():
        raise InputError("the output tensor name is blank: name an output of the engine.")
    read = _Reader(line)
    outputs = [name for name in io_names(context.engine) if not is_input(context.engine, name)]
    address, output_allocator = None, _UNREAD
    if output_name in outputs:
        address = read.value("output address", lambda: int(context.get_tensor_address(output_name)))
        output_allocator = read.attached("output allocator", lambda: context.get_output_allocator(output_name))
    else:
        read.diagnostics.append(f"{output_name!r} is not an output of the engine. {suggest(output_name, outputs)}")
    temporary_allocator = read.attached("temporary allocator", lambda: context.temporary_allocator)
    listener = read.attached("debug listener", lambda: attachments.get_debug_listener(line, context))
    profiler = read.attached("profiler", lambda: context.profiler)
    return RuntimeDiagnosticSnapshot(
        line=line.info,
        output_tensor_name=output_name,
        callback_state=CallbackState(
            has_output_allocator=_present(output_allocator),
            has_temporary_storage_allocator=_present(temporary_allocator),
            has_debug_listener=_present(listener),
            output_allocator_interface=read.interface("output allocator", output_allocator),
            temporary_storage_allocator_interface=read.interface("temporary allocator", temporary_allocator),
            debug_listener_interface=read.interface("debug listener", listener),
        ),
        has_error_recorder=_present(read.attached("error recorder", lambda: context.error_recorder)),
        has_native_profiler=_present(profiler),
        has_managed_profiler=attachments.holds_profiler(context, profiler),
        has_runtime_config=_present(
            read.attached("runtime config", lambda: _runtime_config(context), Capability.RUNTIME_CONFIG)
        ),
        input_consumed_event_address_value=read.value("input event", lambda: int(context.get_input_consumed_event())),
        output_tensor_address_value=address,
        nvtx_verbosity=read.value("NVTX verbosity", lambda: str(context.nvtx_verbosity.name)),
        unfused_tensors_debug_state=read.value(
            "unfused debug state", lambda: attachments.unfused_state(context), Capability.UNFUSED_DEBUG_TENSORS
        ),
        diagnostics=tuple(read.diagnostics),
    )


def _runtime_config(context: Any) -> Any:
    return context.get_runtime_config() if hasattr(context, "get_runtime_config") else None


def _present(attached: Any) -> bool | None:
    return None if attached is _UNREAD else attached is not None

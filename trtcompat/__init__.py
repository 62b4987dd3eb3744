"""Find out, with evidence, what breaks when you change TensorRT version.

Public names are imported on first use, so `import trtcompat` loads neither TensorRT, CUDA nor numpy.
"""

from trtcompat import renamed

TYPE_CHECKING = False
if TYPE_CHECKING:
    from trtcompat.building.engine import build_engine
    from trtcompat.errors import (
        ConversionError,
        InputError,
        TensorRTError,
        TensorRTNotFoundError,
        TrtCompatError,
        UnsupportedError,
    )
    from trtcompat.records.allocators import AllocatorDryRunResult, LedgerSnapshot
    from trtcompat.records.base import LineInfo, Status
    from trtcompat.records.contexts import (
        CallbackState,
        InterfaceInfo,
        RuntimeDiagnosticSnapshot,
        RuntimeDiagnosticSummary,
    )
    from trtcompat.records.listeners import DebugListenerCallbackRequest, DebugListenerProofResult
    from trtcompat.records.profiles import ProfileTensorValuesSnapshot, Selector
    from trtcompat.runtime.allocators import Ledger, output_allocator, tracking_allocator
    from trtcompat.runtime.attachments import set_debug_listener, set_profiler
    from trtcompat.runtime.dry_run import dry_run_allocator
    from trtcompat.runtime.lines import ApiLine, Capability, detect
    from trtcompat.runtime.listeners import Capture, CapturedTensor, capture_tensors
    from trtcompat.runtime.profiles import get_shape_values, set_shape_values, snapshot_profile_values
    from trtcompat.runtime.proof import prove_debug_listener
    from trtcompat.runtime.snapshots import snapshot_context

__version__ = "0.1.0"

__all__ = [
    "AllocatorDryRunResult", "ApiLine", "CallbackState", "Capability", "Capture", "CapturedTensor", "ConversionError",
    "DebugListenerCallbackRequest", "DebugListenerProofResult", "InputError", "InterfaceInfo", "Ledger",
    "LedgerSnapshot", "LineInfo", "ProfileTensorValuesSnapshot", "RuntimeDiagnosticSnapshot",
    "RuntimeDiagnosticSummary", "Selector", "Status", "TensorRTError", "TensorRTNotFoundError", "TrtCompatError",
    "UnsupportedError", "build_engine", "capture_tensors", "detect", "dry_run_allocator", "get_shape_values",
    "output_allocator", "prove_debug_listener", "set_debug_listener", "set_profiler", "set_shape_values",
    "snapshot_context", "snapshot_profile_values", "tracking_allocator",
]  # fmt: skip

renamed.keep_old_names()

# Searched in order, so that a name costs no more imports than it needs.
_HOMES = (
    "errors", "records.base", "records.allocators", "records.contexts", "records.listeners", "records.profiles",
    "runtime.lines", "runtime.profiles", "runtime.attachments", "runtime.snapshots", "runtime.dry_run",
    "runtime.allocators", "runtime.listeners", "runtime.proof", "building.engine",
)  # fmt: skip


def __getattr__(name: str) -> object:
    import importlib

    if name == "api":
        return importlib.import_module(f"{__name__}.api")
    if name in __all__:
        for home in _HOMES:
            members = vars(importlib.import_module(f"{__name__}.{home}"))
            if name in members:
                globals()[name] = members[name]
                return members[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

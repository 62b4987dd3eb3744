"""One debug-listener callback, and the proof that TensorRT itself makes them."""

from dataclasses import dataclass

from trtcompat.errors import InputError, suggest
from trtcompat.records.base import LineInfo, Record, Status

MAX_RANK = 8
LOCATIONS = ("DEVICE", "HOST")
# TensorRT's DataType members: the bits of one element, and numpy's (or ml_dtypes') name where elements are whole bytes.
DATA_TYPES: dict[str, tuple[int, str | None]] = {
    "FLOAT": (32, "float32"),
    "HALF": (16, "float16"),
    "BF16": (16, "bfloat16"),
    "FP8": (8, "float8_e4m3fn"),
    "E8M0": (8, "float8_e8m0fnu"),
    "FP4": (4, None),
    "INT64": (64, "int64"),
    "INT32": (32, "int32"),
    "INT8": (8, "int8"),
    "UINT8": (8, "uint8"),
    "INT4": (4, None),
    "BOOL": (8, "bool"),
}


@dataclass(frozen=True)
class DebugListenerCallbackRequest(Record):
    """The copied metadata of one callback. The type and the location may be given as TensorRT enums or by name."""

    tensor_name: str
    data_type: str
    location: str
    shape_dimensions: tuple[int, ...] = ()
    reason: str = ""
    is_input: bool = False
    is_output: bool = False
    is_shape_tensor: bool = False
    is_execution_tensor: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.tensor_name, str) or not self.tensor_name.strip():
            raise InputError("the tensor name is blank.")
        for field, known in (("data_type", DATA_TYPES), ("location", LOCATIONS)):
            given = getattr(self, field)
            name = str(getattr(given, "name", given)).upper()
            if name not in known:
                raise InputError(f"unknown {field.replace('_', ' ')} {given!r}. {suggest(name, known)}")
            object.__setattr__(self, field, name)
        shape = () if self.shape_dimensions is None else tuple(int(size) for size in self.shape_dimensions)
        if len(shape) > MAX_RANK:
            raise InputError(f"rank {len(shape)} is above TensorRT's limit of {MAX_RANK}.")
        object.__setattr__(self, "shape_dimensions", shape)
        object.__setattr__(self, "reason", self.reason or "")

    @property
    def shape_rank(self) -> int:
        return len(self.shape_dimensions)

    def _brief(self) -> dict[str, object]:
        shape = list(self.shape_dimensions)
        return {"tensor": self.tensor_name, "type": self.data_type, "location": self.location, "shape": shape}


@dataclass(frozen=True)
class DebugListenerProofResult(Record):
    """The fields are evidence; promotion is derived from them and cannot be set."""

    line: LineInfo
    opt_in_enabled: bool = False
    trampoline_shape_ready: bool = False
    runtime_smoke_ready: bool = False
    full_package_consumer_report: bool = False
    runtime_package_key: str = ""
    attach_attempted: bool = False
    attach_succeeded: bool = False
    native_vtable_installed: bool = False
    detach_attempted: bool = False
    detach_succeeded: bool = False
    rollback_attempted: bool = False
    rollback_succeeded: bool = False
    invocation_count: int = 0
    failure_count: int = 0
    in_flight_callback_count: int = 0
    borrowed_debug_tensor_metadata_copied: bool = False
    pointer_free_surface_ready: bool = True
    last_status: Status = Status.NOT_READY
    last_diagnostic: str = ""

    @property
    def blocked_prerequisites(self) -> tuple[str, ...]:
        met = {
            "opt-in": self.opt_in_enabled,
            "trampoline-shape": self.trampoline_shape_ready,
            "real-libraries": self.full_package_consumer_report,
            "runtime-smoke": self.runtime_smoke_ready,
            "attach": self.attach_succeeded,
            "detach": self.detach_succeeded,
            "rollback": self.rollback_succeeded or not self.rollback_attempted,
            "invocation": self.process_debug_tensor_invoked,
            "no-failures": self.failure_count == 0,
            "none-in-flight": self.in_flight_callback_count == 0,
            "metadata-copied": self.borrowed_debug_tensor_metadata_copied,
            "pointer-free": self.pointer_free_surface_ready,
        }
        return tuple(name for name, holds in met.items() if not holds)

    @property
    def blocked_prerequisite_count(self) -> int:
        return len(self.blocked_prerequisites)

    @property
    def real_callback_runtime(self) -> bool:
        return not self.blocked_prerequisites

    @property
    def runtime_proof_blocked(self) -> bool:
        return not self.real_callback_runtime

    is_real_callback_runtime_proof = can_promote_real_callback_runtime = real_callback_runtime
    deferred_rows_still_required = runtime_proof_blocked

    @property
    def can_attempt_runtime_proof(self) -> bool:
        return self.opt_in_enabled and self.process_debug_tensor_runtime_ready

    @property
    def process_debug_tensor_runtime_ready(self) -> bool:
        return self.trampoline_shape_ready and self.runtime_smoke_ready and self.full_package_consumer_report

    @property
    def process_debug_tensor_invoked(self) -> bool:
        return self.invocation_count > 0

    @property
    def attempted_no_invocation(self) -> bool:
        return self.attach_succeeded and not self.process_debug_tensor_invoked

    @property
    def status(self) -> str:
        if self.real_callback_runtime:
            return "ready"
        if self.attempted_no_invocation:
            return "attempted-no-invocation"
        return "blocked" if self.opt_in_enabled else "skipped"

    @property
    def callback_kind(self) -> str:
        return "debug-listener-process-debug-tensor"

    @property
    def evidence_kind(self) -> str:
        return "debug-listener-real-callback-runtime-proof"

    @property
    def runtime_evidence_kind(self) -> str:
        return "real-callback-runtime" if self.real_callback_runtime else "no-runtime-evidence"

    @property
    def tensor_rt_line(self) -> int:
        return self.line.major

    tensorrt_line = tensor_rt_line

    @property
    def reason_runtime_proof_still_blocked(self) -> str:
        return f"unmet: {', '.join(self.blocked_prerequisites)}" if self.runtime_proof_blocked else ""

    @property
    def diagnostic(self) -> str:
        return "; ".join(filter(None, (self.status, self.reason_runtime_proof_still_blocked, self.last_diagnostic)))

    def _brief(self) -> dict[str, object]:
        return {
            "line": self.line,
            "status": self.status,
            "invocations": self.invocation_count,
            "failures": self.failure_count,
            "blocked": list(self.blocked_prerequisites),
        }

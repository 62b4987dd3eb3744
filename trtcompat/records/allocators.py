"""What an allocator did: in a dry run, or while attached."""

from dataclasses import dataclass

from trtcompat.records.base import LineInfo, Record, Status


@dataclass(frozen=True)
class AllocatorDryRunResult(Record):
    line: LineInfo
    invocation_count: int
    failure_count: int
    last_size: int
    last_alignment: int
    last_status: Status
    diagnostic: str = ""
    argument_order: tuple[str, ...] = ()
    """What each positional argument of the allocator's method held, as observed."""

    @property
    def is_attached(self) -> bool:
        """A dry run is never attached to TensorRT."""
        return False

    @property
    def succeeded(self) -> bool:
        return self.last_status is Status.OK and self.failure_count == 0


@dataclass(frozen=True)
class LedgerSnapshot(Record):
    allocations: int = 0
    frees: int = 0
    live_bytes: int = 0
    peak_bytes: int = 0
    leaks: tuple[int, ...] = ()
    """The sizes of the blocks that are still live."""
    double_frees: int = 0
    unknown_frees: int = 0
    misalignments: int = 0
    refusals: int = 0
    """Requests answered with a null pointer: out of memory, real or injected."""
    errors: tuple[str, ...] = ()

    @property
    def balanced(self) -> bool:
        """Every block was aligned and freed exactly once."""
        return not (self.leaks or self.double_frees or self.unknown_frees or self.misalignments or self.errors)

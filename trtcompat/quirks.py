"""The one table of behaviour that a release's names cannot reveal, each range with its evidence."""

import enum
from dataclasses import dataclass

from trtcompat.releases import Flavor, Release

_OLDEST, _NEWEST = (0, 0), (9999, 0)
_ENTERPRISE = (Flavor.FULL, Flavor.LEAN, Flavor.DISPATCH)
_RTX = (Flavor.RTX,)


class Quirk(enum.Enum):
    INT32_SHAPE_VALUES = "Shape-tensor values are 32 bits wide"
    FIRST_SHAPE_VALUE_ONLY = "The engine gives back only the first value of a shape tensor"
    ALWAYS_STRONGLY_TYPED = "Networks are strongly typed whatever the flags say"
    BUILDS_WITHOUT_GPU = "The builder needs no GPU"
    STREAM_BEFORE_FLAGS = "allocate_async is called with stream before flags, against its documentation"
    LISTENER_GETTER_CRASHES = "get_debug_listener() segfaults on a context that never had a listener"
    MARK_DEBUG_IS_SILENT = "Tensors marked with mark_debug never reach the debug listener"
    DETACH_BREAKS_ENQUEUE = "Enqueueing fails after the listener is detached while unfused debugging is on"
    NO_INT8_CONVOLUTIONS = "INT8 convolutions do not build before TensorRT-RTX 1.7"


@dataclass(frozen=True)
class Occurrence:
    """An inclusive range of minor versions. One that is not `confirmed` is a suspicion that nobody could test."""

    quirk: Quirk
    flavors: tuple[Flavor, ...]
    first: tuple[int, int]
    last: tuple[int, int]
    evidence: str
    confirmed: bool = True


def _seen_on_rtx_only(quirk: Quirk, last: tuple[int, int]) -> tuple[Occurrence, ...]:
    return (
        Occurrence(quirk, _RTX, (1, 4), last, "run on a Hopper GPU"),
        Occurrence(quirk, _RTX, (1, 7), _NEWEST, "seen on earlier RTX releases", confirmed=False),
        Occurrence(quirk, _ENTERPRISE, (10, 0), _NEWEST, "seen on TensorRT-RTX", confirmed=False),
    )


OCCURRENCES = (
    Occurrence(Quirk.INT32_SHAPE_VALUES, _ENTERPRISE, _OLDEST, (10, 10), "set_shape_input rejects 2**31"),
    Occurrence(Quirk.FIRST_SHAPE_VALUE_ONLY, _ENTERPRISE, _OLDEST, (9, 99), "read in the bindings' source"),
    Occurrence(Quirk.ALWAYS_STRONGLY_TYPED, _RTX, _OLDEST, _NEWEST, "the builder logs it"),
    Occurrence(Quirk.ALWAYS_STRONGLY_TYPED, _ENTERPRISE, (11, 0), _NEWEST, "the precision flags are gone"),
    Occurrence(Quirk.BUILDS_WITHOUT_GPU, _RTX, _OLDEST, _NEWEST, "engines built on a CPU"),
    Occurrence(Quirk.STREAM_BEFORE_FLAGS, _ENTERPRISE, (10, 0), (11, 1), "called through the C++ trampoline"),
    Occurrence(Quirk.STREAM_BEFORE_FLAGS, _RTX, _OLDEST, (1, 5), "called through the C++ trampoline"),
    Occurrence(
        Quirk.NO_INT8_CONVOLUTIONS,
        _RTX,
        (1, 4),
        (1, 6),
        "no Q/DQ convolution builds on a CPU, nor under 1.6 beside an H200",
    ),
    *_seen_on_rtx_only(Quirk.LISTENER_GETTER_CRASHES, (1, 6)),
    *_seen_on_rtx_only(Quirk.MARK_DEBUG_IS_SILENT, (1, 6)),
    *_seen_on_rtx_only(Quirk.DETACH_BREAKS_ENQUEUE, (1, 6)),
)

OPERATORS_THAT_RTX_LACKS = frozenset(
    {"NonZero", "NonMaxSuppression", "RoiAlign", "DeformConv", "DFT", "ScatterElements"}
)
"""Full TensorRT builds these, or some forms of them, with data-dependent shapes or with its own plugins."""


def occurrence(quirk: Quirk, release: Release) -> Occurrence | None:
    for entry in OCCURRENCES:
        if entry.quirk is quirk and release.flavor in entry.flavors and entry.first <= release.series <= entry.last:
            return entry
    return None


def has_quirk(quirk: Quirk, release: Release) -> bool:
    """Whether the quirk is confirmed in this release."""
    found = occurrence(quirk, release)
    return found is not None and found.confirmed


def times_tactics(release: Release | None) -> bool:
    """Whether its builder chooses each layer's kernel by timing candidates on the GPU. False if it is not known."""
    return release is not None and not has_quirk(Quirk.BUILDS_WITHOUT_GPU, release)

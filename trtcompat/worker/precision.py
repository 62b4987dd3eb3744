"""Choose how a network is typed and which precision flags its builder gets."""

from collections.abc import Iterable
from dataclasses import dataclass

from trtcompat.protocol.values import Precision, Typing
from trtcompat.runtime.lines import ApiLine

_FLAG_OF = {"fp16": "FP16", "bf16": "BF16", "int8": "INT8", "fp8": "FP8", "int4": "INT4", "fp4": "FP4"}
_NEED_STRONG_TYPING = {"fp8", "int4", "fp4"}
_HALF = {"fp16", "bf16"}


@dataclass(frozen=True)
class PrecisionPlan:
    typing: Typing
    flags: tuple[str, ...]
    """The names of the BuilderFlag members to set."""
    precisions: tuple[str, ...]
    """Those that the engine may then compute in."""


def plan_precision(
    line: ApiLine,
    in_graph: Iterable[str],
    asked: Precision | None,
    typing: Typing | None,
    calibrated: Iterable[str] = (),
) -> PrecisionPlan:
    """`typing` counts only on a release that can build both ways.

    There, by default, a graph that carries its own low precision is strongly typed, since a global flag would also
    lower the parts that it keeps in FP32. A graph that needs a flag to get the `asked` precision is weakly typed.
    So is one with a calibration cache, which makes a weakly typed builder able to use the `calibrated` precisions.
    """
    precisions = set(in_graph) - ({"tf32"} if asked == "fp32" else set())
    wanted = (_HALF & {str(asked)}) | set(calibrated)
    if line.is_strongly_typed:
        typing = "strong"
    elif not hasattr(line.module.NetworkDefinitionCreationFlag, "STRONGLY_TYPED"):
        typing = "weak"
    elif typing is None:
        carries_its_own = precisions & _NEED_STRONG_TYPING or (precisions & _HALF and wanted <= precisions)
        typing = "strong" if carries_its_own else "weak"
    flagged = [
        name
        for name, flag in _FLAG_OF.items()
        if typing == "weak" and name in precisions | wanted and hasattr(line.module.BuilderFlag, flag)
    ]
    return PrecisionPlan(typing, tuple(_FLAG_OF[name] for name in flagged), tuple(sorted({*precisions, *flagged})))

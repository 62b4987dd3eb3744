"""Compare every output of two runs of a model."""

from collections.abc import Iterable
from dataclasses import dataclass

from trtcompat.compare.tensors import TensorDiff, compare_tensors, tolerance_for
from trtcompat.store.files import Blobs
from trtcompat.store.observations import Ran, Side
from trtcompat.store.settings import ModelSettings


@dataclass(frozen=True)
class OutputDiff:
    output: str
    case: str
    diff: TensorDiff


def precisions_of(*sides: Side) -> set[str]:
    return {precision for side in sides for precision in side.built.precisions}


def compare_outputs(
    blobs: Blobs, expected: Ran, actual: Ran, settings: ModelSettings, precisions: Iterable[str]
) -> list[OutputDiff]:
    """For the outputs that both have, in each case that both ran."""
    return [
        OutputDiff(name, case, compare_tensors(blobs, tensor, others[name], precisions, tolerance_for(settings, name)))
        for case, tensors in expected.outputs.items()
        for others in [actual.outputs.get(case, {})]
        for name, tensor in tensors.items()
        if name in others
    ]


def worst_mismatches(diffs: Iterable[OutputDiff]) -> dict[str, OutputDiff]:
    """For each output that differs, the case whose fix would fix the others."""
    failing = [one for one in diffs if not one.diff.matches]
    failing.sort(key=lambda one: (bool(one.diff.shapes or one.diff.non_finite_mismatches), one.diff.passing_atol))
    return {one.output: one for one in failing}

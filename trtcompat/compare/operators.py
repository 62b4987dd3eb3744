"""Judge the operator suite: which of ONNX's node tests each release builds, and gets right."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trtcompat.compare.results import Gap, Item, OperatorRow
from trtcompat.compare.tests import JudgedCell
from trtcompat.findings import Finding, Severity
from trtcompat.protocol import Depth, Step
from trtcompat.store.files import Blobs
from trtcompat.store.observations import OperatorResult
from trtcompat.text import plural

OPERATOR_RULES = ("operator-lost", "operator-wrong", "operator-crash")


@dataclass(frozen=True)
class OperatorJudgement:
    rows: tuple[OperatorRow, ...]
    counts: dict[str, dict[str, int]]
    items: tuple[Item, ...]


@dataclass(frozen=True)
class _Case:
    operator: str
    step: Step
    is_right: bool | None
    """None unless it was executed."""

    @property
    def state(self) -> str:
        return (
            {None: "builds", True: "right", False: "wrong"}[self.is_right] if self.step is Step.OK else str(self.step)
        )


def judge_operators(cells: Sequence[JudgedCell], blobs: Blobs) -> OperatorJudgement:
    """Each environment is set beside the next on the same GPU, and a lone one beside itself."""
    cases: dict[str, dict[str, _Case]] = {}
    by_gpu: dict[str, list[str]] = defaultdict(list)
    for cell in cells:
        if results := cell.seen.operators:
            cases[cell.label] = {
                name: _Case(one.operator, one.step, _is_right(one, blobs)) for name, one in results.items()
            }
            by_gpu[cell.seen.place.gpu_name].append(cell.label)
    pairs = [pair for labels in by_gpu.values() for pair in itertools.pairwise(labels if labels[1:] else labels * 2)]
    rows = tuple(row for source, target in pairs for row in _rows(source, target, cases[source], cases[target]))
    return OperatorJudgement(
        rows=rows,
        counts={label: dict(Counter(case.state for case in named.values())) for label, named in cases.items()},
        items=(
            *(gap for cell in cells for gap in _gaps(cell)),
            *(finding for row in rows for finding in _findings(row)),
        ),
    )


def _is_right(result: OperatorResult, blobs: Blobs) -> bool | None:
    if not result.expected:
        return result.correct
    from trtcompat.compare.numerics.tensors import compare_tensors  # It brings numpy, which other suites do without.

    return all(
        name in result.outputs and compare_tensors(blobs, expected, result.outputs[name], result.precisions).matches
        for name, expected in result.expected.items()
    )


def _rows(source: str, target: str, old: dict[str, _Case], new: dict[str, _Case]) -> Iterator[OperatorRow]:
    by_operator: dict[str, list[str]] = defaultdict(list)
    for name in sorted(old.keys() & new.keys()):
        by_operator[new[name].operator].append(name)
    for operator, names in sorted(by_operator.items()):
        row = OperatorRow(
            operator=operator,
            source=source,
            target=target,
            gained=tuple(n for n in names if old[n].step.is_failure and new[n].step is Step.OK),
            lost=tuple(n for n in names if old[n].step is Step.OK and new[n].step.is_failure),
            wrong_in_source=tuple(n for n in names if old[n].is_right is False),
            wrong_in_target=tuple(n for n in names if new[n].is_right is False),
            newly_crashing=tuple(
                n for n in names if new[n].step is Step.CRASHED and (old[n].step is not Step.CRASHED or old is new)
            ),
        )
        if row.gained or row.lost or row.wrong_in_source or row.wrong_in_target or row.newly_crashing:
            yield row


def _findings(row: OperatorRow) -> Iterator[Finding]:
    newly_wrong = set(row.wrong_in_target) - set(row.wrong_in_source)
    only_in_target = f"{row.target} and not in {row.source}" if row.source != row.target else row.target
    for rule, names, what, cause in (
        ("operator-lost", row.lost, f"worked in {row.source} and not in {row.target}", "Lost operators"),
        ("operator-wrong", newly_wrong, f"silently wrong in {only_in_target}", "Silently wrong operators"),
        ("operator-crash", row.newly_crashing, f"crashed in {only_in_target}", "Operators that crash"),
    ):
        if names:
            remedy = "Check the models that use it with `trtcompat check`."
            yield Finding(
                rule, Severity.WARNING, row.operator, f"{plural(len(names), 'node test')} {what}", remedy, cause
            )


def _gaps(cell: JudgedCell) -> Iterator[Gap]:
    seen = cell.seen
    if not cell.planned.operators or seen.depth is None:
        return
    stuck = sum(result.step in (Step.TIMED_OUT, Step.NOT_RUN) for result in seen.operators.values())
    if not seen.depth.reaches(Depth.BUILD):
        yield Gap(subject=cell.label, reason=f"the operator suite needs a builder, and {seen.limit}")
    elif stuck == len(seen.operators):
        yield Gap(subject=cell.label, reason="no case of the operator suite ran", remedy="Check -k and --timeout.")
    elif stuck:
        yield Gap(
            subject=cell.label, reason=f"{plural(stuck, 'operator case')} timed out or did not run", blocking=False
        )

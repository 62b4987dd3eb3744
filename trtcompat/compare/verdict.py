"""Judge a whole run. It is compatible only if all that its plan lists was observed, and nothing observed breaks."""

from collections import Counter
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import msgspec

from trtcompat.compare import suites
from trtcompat.compare.changes import changes_since
from trtcompat.compare.coverage import Coverage, check_coverage
from trtcompat.compare.operators import judge_operators
from trtcompat.compare.programs import judge_program
from trtcompat.compare.removed_flags import judge_removed_flags
from trtcompat.compare.results import ApiDifference, CellResult, Gap, Item, ModelResult, ProjectInfo, Report
from trtcompat.compare.rules import model_finding
from trtcompat.compare.scope import describe_bisection, describe_scope
from trtcompat.compare.steps import next_steps
from trtcompat.compare.summary import summarize, summarize_model
from trtcompat.compare.tests import JudgedCell, judge_tests
from trtcompat.compare.todo import to_do_list
from trtcompat.compare.waivers import Waivers
from trtcompat.findings import Finding, Severity, Verdict, decide
from trtcompat.protocol import Depth
from trtcompat.store.files import Blobs
from trtcompat.store.implied_plan import plan_of
from trtcompat.store.observations import Run
from trtcompat.store.plan import PlannedCell, PlannedSession
from trtcompat.store.runs import SCHEMA_VERSION
from trtcompat.store.settings import Check

if TYPE_CHECKING:
    from trtcompat.compare.models import ModelJudgement


def judge_run(run: Run, blobs: Blobs) -> Report:
    coverage, labelled = check_coverage(run), suites.label_cells(run.cells)
    cells, models = _cells(run, coverage, labelled), _judge_models(run, coverage, blobs)
    differences, operators = tuple(suites.api_differences(labelled)), judge_operators(cells, blobs)
    of_tests = list(judge_tests(cells))
    items: list[Item] = [
        *coverage.gaps,
        *_scan_items(run),
        *judge_removed_flags(run),
        *_model_items(run, models),
        *dict.fromkeys(item for one in run.programs for item in judge_program(one, run.require or Depth.EXECUTE)),
        *of_tests,
        *operators.items,
        *(note for difference in differences if run.scan is None for note in _api_note(difference)),
    ]
    has_evidence = run.cells or (run.scan and run.command != "check") or any(model.depth for model in models)
    if not (has_evidence or any(isinstance(item, Gap) and item.blocking and not item.rule for item in items)):
        reason = "no engine was checked" if models or run.programs else "nothing was checked"
        items.append(Gap(subject="the run", reason=reason))
    waivers = Waivers(run.waivers, items)
    findings, gaps = waivers.apply(items)
    if run.command == "upgrade" and not run.unfinished:
        findings += waivers.unused()
    findings.sort(key=lambda finding: (bool(finding.waiver), finding.severity.rank))
    gaps.sort(key=lambda gap: not gap.blocking)
    report = Report(
        schema_version=SCHEMA_VERSION,
        verdict=_decide(findings, gaps),
        depth=_reached_by_all([*(cell.depth for cell in run.cells), *(model.depth for model in models)], run),
        scope="",
        command=run.command,
        source=run.source,
        target=run.target,
        created=run.created,
        trtcompat=run.trtcompat,
        todo=tuple(to_do_list(findings, {model.seen.model.name for model in models} | set(run.bad_inputs))),
        findings=tuple(findings),
        not_verified=tuple(gaps),
        api_differences=differences,
        behaviours=tuple(suites.behaviours(labelled)),
        vendor_faults=tuple(suites.vendor_faults(labelled)),
        cells=tuple(map(_cell_result, cells)),
        operators=operators.rows,
        operator_counts=operators.counts,
        models=tuple(_model_result(model, waivers) for model in models),
        bisections=run.bisections,
        project=_project(run),
        rewritable=_rewritable(run, findings),
    )
    summary = summarize(run, report, cells, [item for item in of_tests if isinstance(item, Gap)], coverage.gaps)
    report = msgspec.structs.replace(report, summary=summary, scope=describe_scope(summary))
    return msgspec.structs.replace(report, steps=next_steps(run, report), changes=changes_since(run, report, models))


def _project(run: Run) -> ProjectInfo | None:
    if (origin := run.origin) is None:
        return None
    return ProjectInfo(origin.project, origin.commit, origin.branch, origin.modified, origin.directory)


def _rewritable(run: Run, findings: Iterable[Finding]) -> tuple[int, ...] | None:
    if not (run.scan and run.scan.fix):
        return None
    cleared = set(run.scan.fix.clears)
    return tuple(index for index, finding in enumerate(findings) if finding in cleared)


def _decide(findings: Iterable[Finding], gaps: Iterable[Gap]) -> Verdict:
    return decide(findings, complete=not any(gap.blocking for gap in gaps))


def _reached_by_all(depths: list[Depth | None], run: Run) -> Depth | None:
    """None if nothing ran. A scan alone counts as the `api` depth."""
    if not any(depths):
        return Depth.API if run.scan and not depths else None
    return min((depth or Depth.API for depth in depths), key=lambda depth: depth.rank)


def _cells(run: Run, coverage: Coverage, labels: Iterable[str]) -> list[JudgedCell]:
    named = [item.environment for item in plan_of(run) if isinstance(item, PlannedCell | PlannedSession)]
    named += [cell.environment.name for cell in run.cells]
    return [
        JudgedCell(label, cell, planned, run.require or cell.allowed, named.index(cell.environment.name))
        for label, (planned, cell) in zip(labels, coverage.cells, strict=True)
    ]


def _cell_result(cell: JudgedCell) -> CellResult:
    seen = cell.seen
    return CellResult(cell.label, seen.environment, seen.place, seen.depth, cell.required, seen.tests)


def _judge_models(run: Run, coverage: Coverage, blobs: Blobs) -> "list[ModelJudgement]":
    if not run.comparisons:
        return []
    from trtcompat.compare.models import judge_model  # It brings numpy, which a suite run can do without.

    name_gpu = len({comparison.place.gpu_name for comparison in run.comparisons}) > 1
    return [
        judge_model(comparison, blobs, run.require or Depth.EXECUTE, name_gpu=name_gpu, planned=planned)
        for planned, comparison in coverage.comparisons
    ]


def _model_result(model: "ModelJudgement", waivers: Waivers) -> ModelResult:
    seen, (findings, gaps) = model.seen, waivers.apply(model.items)
    return ModelResult(
        name=seen.model.name,
        sha256=seen.model.source.file.digest,
        source=seen.source.environment,
        target=seen.target.environment,
        place=seen.place,
        verdict=_decide(findings, gaps) if model.depth else decide(findings, complete=False),
        depth=model.depth,
        outcome=model.outcome.value,
        answers=model.answers,
        trace=seen.trace,
        accuracy=model.accuracy,
        summary=summarize_model(model, findings),
    )


def _model_items(run: Run, models: "list[ModelJudgement]") -> Iterator[Item]:
    if run.command == "upgrade" and not (models or run.bad_inputs):
        remedy = "Export the ones that you deploy into the project, or give them to `trtcompat check`."
        yield Gap(subject="models", reason="no ONNX model was checked", remedy=remedy, blocking=False)
    for name, problem in run.bad_inputs.items():
        yield model_finding("bad-input", Severity.WARNING, name, problem)
        yield Gap(subject=name, reason=f"bad input: {problem}", rule="bad-input")
    for model in models:
        yield from model.items
    if models and (left := [check for check in Check if not any(check in one.checks for one in run.comparisons)]):
        reason = f"these checks were not selected: {', '.join(left)}"
        yield Gap(subject="models", reason=reason, remedy="Name them in --checks.", blocking=False)
    for bisection in (one for one in run.bisections if one.first_changed):
        message = describe_bisection(bisection)
        yield Finding("first-change", Severity.NOTE, bisection.model, message, release=bisection.first_changed)


def _scan_items(run: Run) -> Iterator[Item]:
    if run.scan:
        yield from run.scan.findings
        for reason in run.scan.gaps:
            yield Gap(subject="source", reason=reason, blocking=False)
        if not run.scan.complete:
            reason = "the scan could not check all of it"
            yield Gap(
                subject="source",
                reason=reason,
                remedy="Correct or exclude what it missed, or read that yourself and waive this.",
                rule="scan-incomplete",
            )


def _api_note(difference: ApiDifference) -> Iterator[Finding]:
    if counts := Counter(change.kind for change in difference.changes):
        yield Finding(
            "api-differs",
            Severity.NOTE,
            f"{difference.source} to {difference.target}",
            ", ".join(f"{count} {kind}" for kind, count in counts.items()),
            f"Run `trtcompat scan . --from {difference.source} --to {difference.target}` on your code.",
            "API changes",
            difference.target,
        )

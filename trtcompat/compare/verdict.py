"""Judge a whole run: findings, gaps, waivers, the to-do list and the verdict with its scope."""

import dataclasses
import fnmatch
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence, Sized

import msgspec

from trtcompat.compare import suites
from trtcompat.compare.results import ApiDifference, CellResult, Gap, ModelResult, Report, Todo
from trtcompat.compare.sheet import model_finding
from trtcompat.findings import Finding, Severity, Verdict, decide
from trtcompat.protocol import Depth, Outcome
from trtcompat.store.files import Blobs
from trtcompat.store.observations import Bisection, Run
from trtcompat.store.runs import SCHEMA_VERSION
from trtcompat.store.settings import Check, Waiver
from trtcompat.text import plural

_REMEDIES_SHOWN = 3


def judge_run(run: Run, blobs: Blobs) -> Report:
    cells = suites.label_cells(run.cells)
    cell_results = tuple(
        CellResult(
            label=label,
            environment=cell.environment,
            place=cell.place,
            depth=cell.depth,
            required=run.require or cell.allowed,
            tests=cell.tests,
        )
        for label, cell in cells.items()
    )
    differences, operators = tuple(suites.api_differences(cells)), tuple(suites.operator_rows(cells))
    models, model_items = _judge_models(run, blobs)
    items: list[Finding | Gap] = [
        *(Gap(subject="the run", reason=reason, remedy="Run it again.") for reason in run.unfinished),
        *_scan_items(run),
        *model_items,
        *(item for bisection in run.bisections for item in _bisection_items(bisection)),
        *suites.failures(cells, run.source if run.source != run.target else ""),
        *(gap for cell in cell_results for gap in suites.gaps(cell.label, cells[cell.label], cell.required)),
        *(finding for row in operators for finding in suites.operator_findings(row)),
        *(note for difference in differences if run.scan is None for note in _api_note(difference)),
    ]
    has_evidence = run.cells or run.scan or any(model.depth for model in models)
    if not (has_evidence or any(isinstance(item, Gap) and item.blocking and not item.rule for item in items)):
        items.append(Gap(subject="the run", reason="nothing was checked"))
    findings, gaps = _waive(items, run.waivers)
    if run.command == "upgrade":
        findings += _unused(run.waivers, items)
    findings.sort(key=lambda finding: (bool(finding.waiver), finding.severity.rank))
    gaps.sort(key=lambda gap: not gap.blocking)
    depths = [cell.depth for cell in cell_results] + [model.depth for model in models]
    depths = depths or ([Depth.API] if run.scan else [])
    reached = [depth or Depth.API for depth in depths] if any(depths) else []
    report = Report(
        schema_version=SCHEMA_VERSION,
        verdict=_decide(findings, gaps),
        depth=min(reached, key=lambda depth: depth.rank, default=None),
        scope="",
        command=run.command,
        source=run.source,
        target=run.target,
        created=run.created,
        trtcompat=run.trtcompat,
        todo=tuple(_todo(findings, {model.name for model in models} | set(run.bad_inputs))),
        findings=tuple(findings),
        not_verified=tuple(gaps),
        api_differences=differences,
        behaviours=tuple(suites.behaviours(cells)),
        vendor_faults=tuple(suites.vendor_faults(cells)),
        cells=cell_results,
        operators=operators,
        operator_counts=suites.operator_counts(cells),
        models=tuple(models),
        bisections=run.bisections,
    )
    return msgspec.structs.replace(report, scope="; ".join(_scope(run, report)))


def _decide(findings: Iterable[Finding], gaps: Iterable[Gap]) -> Verdict:
    return decide(findings, complete=not any(gap.blocking for gap in gaps))


def _judge_models(run: Run, blobs: Blobs) -> tuple[list[ModelResult], list[Finding | Gap]]:
    if not (run.comparisons or run.bad_inputs):
        remedy = "Export the ones that you deploy into the project, or give them to `trtcompat check`."
        none = Gap(subject="models", reason="no ONNX model was checked", remedy=remedy, blocking=False)
        return [], [none] if run.command == "upgrade" else []
    from trtcompat.compare.models import ModelJudge  # It brings numpy, which a suite run can do without.

    results: list[ModelResult] = []
    items: list[Finding | Gap] = []
    for name, problem in run.bad_inputs.items():
        items.append(model_finding("bad-input", Severity.WARNING, name, problem))
        items.append(Gap(subject=name, reason=f"bad input: {problem}", rule="bad-input"))
    several = len({comparison.place.gpu_name for comparison in run.comparisons}) > 1
    for comparison in run.comparisons:
        judge = ModelJudge(comparison, blobs, run.require or Depth.EXECUTE, name_gpu=several)
        items += [*judge.findings, *judge.gaps]
        findings, gaps = _waive([*judge.findings, *judge.gaps], run.waivers)
        results.append(
            ModelResult(
                name=comparison.model.name,
                sha256=comparison.model.source.file.digest,
                source=comparison.source.environment,
                target=comparison.target.environment,
                place=comparison.place,
                verdict=_decide(findings, gaps) if judge.depth else decide(findings, complete=False),
                depth=judge.depth,
                outcome=judge.outcome,
                answers=judge.answers,
                trace=comparison.trace,
            )
        )
    if run.comparisons and (left := [c for c in Check if not any(c in one.checks for one in run.comparisons)]):
        reason = f"these checks were not selected: {', '.join(left)}"
        items.append(Gap(subject="models", reason=reason, remedy="Name them in --checks.", blocking=False))
    return results, items


def _scan_items(run: Run) -> Iterator[Finding | Gap]:
    if run.scan:
        yield from run.scan.findings
        for reason in run.scan.gaps:
            yield Gap(subject="source", reason=reason, blocking=False)
        if not run.scan.complete:
            reason = "part of it could not be checked, as the other entries for the source say"
            yield Gap(
                subject="source", reason=reason, remedy="Fix, exclude or review that part.", rule="scan-incomplete"
            )


def describe_bisection(bisection: Bisection) -> str:
    if not bisection.first_changed:
        return "no change was found between the two releases"
    change = f"its {' and '.join(bisection.aspects)} first changed"
    if not bisection.untested:
        return f"{change} in {bisection.first_changed}; {bisection.last_same} is the last release without the change"
    untested = ", ".join(bisection.untested)
    return f"{change} after {bisection.last_same} and by {bisection.first_changed}; {untested} could not be tested"


def _bisection_items(bisection: Bisection) -> Iterator[Finding | Gap]:
    if bisection.first_changed:
        message = describe_bisection(bisection)
        yield Finding("first-change", Severity.NOTE, bisection.model, message, release=bisection.first_changed)


def _removed(differences: Iterable[ApiDifference]) -> set[str]:
    return {change.symbol for difference in differences for change in difference.changes if change.kind == "removed"}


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


def _accepts(waiver: Waiver, item: Finding | Gap) -> bool:
    file = item.location.file if isinstance(item, Finding) and item.location else item.subject
    pairs = ((item.rule, waiver.rule), (item.subject, waiver.subject), (file, waiver.file))
    return bool(item.rule) and all(text == pattern or fnmatch.fnmatchcase(text, pattern) for text, pattern in pairs)


def _waive(items: Iterable[Finding | Gap], waivers: Sequence[Waiver]) -> tuple[list[Finding], list[Gap]]:
    findings, gaps = [], []
    for item in items:
        reason = next((waiver.reason for waiver in waivers if _accepts(waiver, item)), "")
        if isinstance(item, Finding):
            findings.append(dataclasses.replace(item, waiver=reason) if reason else item)
        else:
            gaps.append(msgspec.structs.replace(item, waiver=reason, blocking=False) if reason else item)
    return findings, gaps


def _unused(waivers: Sequence[Waiver], items: Sequence[Finding | Gap]) -> Iterator[Finding]:
    for waiver in waivers:
        if not any(_accepts(waiver, item) for item in items):
            message = f"the waiver for subject {waiver.subject!r} in {waiver.file!r} matches nothing"
            yield Finding("unused-waiver", Severity.NOTE, waiver.rule, message, "Correct it or remove it.")


def _todo(findings: Iterable[Finding], models: set[str]) -> Iterator[Todo]:
    """Errors first, and among equals what touches most."""
    groups: dict[str, list[Finding]] = defaultdict(list)
    for finding in findings:
        if finding.severity is not Severity.NOTE and not finding.waiver:
            groups[finding.cause or finding.rule].append(finding)
    for cause, group in sorted(groups.items(), key=lambda item: (item[1][0].severity.rank, -len(item[1]))):
        places = {(f.location.file, f.location.cell, f.location.line) for f in group if f.location}
        subjects = {finding.subject for finding in group if not finding.location}
        tests = {finding.subject for finding in group if finding.rule.startswith("test-")}
        counts: dict[str, Sized] = {
            "place": places,
            "model": subjects & models,
            "test": tests,
            "operator": subjects - models - tests,
        }
        yield Todo(
            cause=cause,
            severity=group[0].severity,
            extent=", ".join(plural(len(members), noun) for noun, members in counts.items() if members),
            remedies=_remedies(group),
        )


def _remedies(findings: Iterable[Finding]) -> tuple[str, ...]:
    """The commonest. Advice that differs only in the replacement it names is given once, without that."""
    variants: dict[str, list[str]] = defaultdict(list)
    for finding in findings:
        remedy = finding.remedy or finding.message
        variants[remedy.partition(" Use ")[0]].append(remedy)
    commonest = sorted(variants.items(), key=lambda item: -len(item[1]))[:_REMEDIES_SHOWN]
    return tuple(advice if len(set(whole)) > 1 else whole[0] for advice, whole in commonest)


def _scope(run: Run, report: Report) -> Iterator[str]:
    """What the verdict speaks of."""
    if run.unfinished:
        yield "the run did not finish"
    if run.scan:
        errors = sum(f.severity is Severity.ERROR and not f.waiver for f in report.findings if f.location)
        yield f"{plural(run.scan.file_count, 'file')} scanned, {plural(errors, 'error')}"
    yield from map(describe_bisection, run.bisections)
    if report.models or run.bad_inputs:
        counts = [f"{n} {verdict}" for verdict, n in Counter(model.verdict for model in report.models).items()]
        counts += [f"{len(run.bad_inputs)} bad input"] if run.bad_inputs else []
        gpus = ", ".join(dict.fromkeys(model.place.gpu_name for model in report.models))
        yield f"models{f' on {gpus}' if gpus else ''}: {', '.join(counts)}"
        checks = [str(check) for check in Check if any(check in one.checks for one in run.comparisons)]
        if 0 < len(checks) < len(Check):
            yield f"checked only {', '.join(checks)}"
    elif run.command == "upgrade":
        yield "no models were checked"
    if report.cells:
        yield from _suite_scope(report)
    if run.scan is None and (removed := len(_removed(report.api_differences))):
        yield f"{plural(removed, 'name')} removed: run `trtcompat scan` on your code"
    if waived := sum(bool(finding.waiver) for finding in report.findings):
        yield f"{plural(waived, 'finding')} waived"


def _suite_scope(report: Report) -> Iterator[str]:
    tests = [(cell, test) for cell in report.cells for test in cell.tests]
    depths = sorted({cell.depth for cell in report.cells if cell.depth}, key=lambda depth: depth.rank)
    at = f"at {' to '.join(dict.fromkeys(depths[:1] + depths[-1:]))} depth"
    if failed := {test.id for _, test in tests if test.outcome.is_failure}:
        yield f"{plural(len(failed), 'test')} failed {at}"
    elif any(test.outcome is Outcome.PASSED for _, test in tests):
        yield f"suites pass {at}"
    if report.operator_counts:
        yield f"{plural(len({row.operator for row in report.operators}), 'operator')} changed or wrong"
    if short := [cell.label for cell in report.cells if not (cell.depth and cell.depth.reaches(cell.required))]:
        yield f"{', '.join(short)} did not reach the required depth"
    waiting = {
        test.id
        for cell, test in tests
        if test.outcome is Outcome.NOT_RUN and not cell.place.gpu and cell.depth and not cell.depth.reaches(test.needs)
    }
    if waiting:
        yield f"{plural(len(waiting), 'check')} need{'s' if len(waiting) == 1 else ''} a GPU"

"""The rows of a report's first screen. A row is fine only on evidence, however little --require asks for."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from trtcompat.compare.areas import MODEL_AREAS, area_of
from trtcompat.compare.removed_flags import FLAG_REMOVED
from trtcompat.compare.results import Area, Gap, Report, Row, State
from trtcompat.compare.suites import USE_A_GPU, remedy_for
from trtcompat.compare.tests import JudgedCell
from trtcompat.findings import Finding, Severity, Verdict
from trtcompat.protocol import Depth, Outcome, Step
from trtcompat.store.observations import Comparison, Run
from trtcompat.store.settings import Check
from trtcompat.text import plural

if TYPE_CHECKING:
    from trtcompat.compare.models import ModelJudgement

_WHAT_IT_DOES = {
    "build-regression": "no longer builds",
    "build-crash": "crashes the builder",
    "run-regression": "no longer runs",
    "run-crash": "crashes when it is run",
    "command-fails": "fails",
    "contract-changed": "has other inputs or outputs",
    "outputs-changed": "gives other outputs",
    "metric-dropped": "scores lower on your metric",
    "conversion-differs": "was harmed by its conversion",
    "precision-lost": "loses its low precision",
    "slower": "is slower",
}
_ALL_IS_WELL = {
    Area.BUILDS: "built",
    Area.ACCURACY: "compared, with no change beyond what is allowed",
    Area.SPEED: "timed, with no slowdown beyond what is allowed",
}
_CHECK_OF = {Area.ACCURACY: Check.OUTPUTS, Area.SPEED: Check.LATENCY}
_MOST_NAMED = 2


def summarize(
    run: Run, report: Report, cells: Sequence[JudgedCell], test_gaps: Sequence[Gap], missing: Sequence[Gap]
) -> tuple[Row, ...]:
    """`report` has no summary yet. `missing` is what the plan lists and the run lacks, which no row can rise above."""
    found: dict[Area, list[Finding]] = defaultdict(list)
    for finding in report.findings:
        found[area_of(finding)].append(finding)
    evidence = [
        *_scanned(run),
        *(_checked_models(area, run, report) for area in MODEL_AREAS),
        _your_tests(cells, [gap for gap in test_gaps if not gap.own_suites]),
        _own_suites(cells, report),
    ]
    if missing:
        reason = "the run did not finish" if run.unfinished else f"{missing[0].subject}: {missing[0].reason}"
        evidence = [
            Row(row.area, State.NOT_CHECKED, reason) if run.unfinished or row.state is State.FINE else row
            for row in evidence
        ]
    *rows, suites = (_with_findings(row, found[row.area]) for row in evidence)
    is_the_only_reason = report.verdict is not Verdict.COMPATIBLE and all(row.state is State.FINE for row in rows)
    were_asked_for = run.command != "upgrade" and any(cell.planned.suites or cell.planned.operators for cell in cells)
    return (*rows, suites) if suites.state is State.BREAKS or is_the_only_reason or were_asked_for else tuple(rows)


def summarize_model(model: "ModelJudgement", findings: Sequence[Finding]) -> tuple[Row, ...]:
    """`findings` are the model's own, with the waivers applied."""
    rows = []
    for area in MODEL_AREAS:
        errors = _errors(finding for finding in findings if area_of(finding) is area)
        if errors:
            rows.append(Row(area, State.BREAKS, _WHAT_IT_DOES.get(errors[0].rule, errors[0].message)))
        else:
            reason = why_unchecked(model, area)
            rows.append(Row(area, State.NOT_CHECKED if reason else State.FINE, reason))
    return tuple(rows)


def why_unchecked(model: "ModelJudgement", area: Area) -> str:
    """Empty if the model was fully checked in this respect. A waived gap is still something that was not checked."""
    seen, check = model.seen, _CHECK_OF.get(area)
    if check and check not in seen.checks:
        return f"the {check} check was not selected"
    if reason := _why_not_built(seen) or (_why_not_run(seen) if check else ""):
        return reason
    gaps = [gap for gap in model.gaps if _concerns(gap, area, seen)]
    if gaps:
        return gaps[0].reason
    return "there is no old engine to compare with" if area is Area.SPEED and check not in model.changed else ""


def _concerns(gap: Gap, area: Area, seen: Comparison) -> bool:
    if gap.rule == "no-reference" and seen.source.ran.step is Step.OK:
        return False  # The releases were compared with each other.
    if gap.rule == "conversion-unchecked" and not (gap.blocking or gap.waiver):
        return False  # So were the engines of the two models.
    if gap.rule == "precision-unchecked" and seen.target.built.is_stored and Check.LATENCY in seen.checks:
        return False  # A lost precision would show in the timings.
    return (area_of(gap) if gap.rule else Area.ACCURACY) is area


def _why_not_built(seen: Comparison) -> str:
    for side in (seen.target, seen.source):
        if side.built.step is Step.NOT_RUN:
            return side.built.message or "no engine was built"
        if side.built.step is Step.TIMED_OUT:
            return "the build timed out"
        if side is seen.target and side.built.step is not Step.OK:
            neither = seen.source.built.step.is_failure
            return f"the build fails under {'both releases' if neither else side.environment.name}"
    return ""


def _why_not_run(seen: Comparison) -> str:
    for side in (seen.target, seen.source):
        if side.built.step is Step.OK and side.ran.step is Step.NOT_RUN:
            return f"no engine was run: {side.ran.message}".removesuffix(": ")
        if side.ran.step is Step.TIMED_OUT or (side is seen.target and side.ran.step is not Step.OK):
            return f"the engine does not run under {side.environment.name}"
    return ""


def _errors(findings: Iterable[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.severity is Severity.ERROR and not finding.waiver]


def _with_findings(row: Row, findings: Sequence[Finding]) -> Row:
    """`row` says what was checked. An error outranks that, and warnings and waivers are added to it."""
    warnings = sum(finding.severity is Severity.WARNING and not finding.waiver for finding in findings)
    waived = sum(bool(finding.waiver) for finding in findings)
    besides = [plural(warnings, "warning")] * bool(warnings) + [f"{waived} waived"] * bool(waived)
    errors = _errors(findings)
    reason = "; ".join([_describe(row.area, errors) if errors else row.reason, *besides])
    return Row(row.area, State.BREAKS if errors else row.state, reason)


def _describe(area: Area, errors: Sequence[Finding]) -> str:
    if area is Area.CODE:
        files = {error.location.file for error in errors if error.location}
        return f"{plural(len(errors), 'error')} in {plural(len(files), 'file')}"
    subjects = {error.subject for error in errors}
    if len(subjects) > _MOST_NAMED and len({error.rule for error in errors}) == 1 and errors[0].rule in _WHAT_IT_DOES:
        return f"{_in_brief(errors[0])}, as do {len(subjects) - 1} more"
    told = list(dict.fromkeys(map(_in_brief, errors)))
    more = [f"{len(told) - _MOST_NAMED} more"] if len(told) > _MOST_NAMED else []
    return "; ".join([*told[:_MOST_NAMED], *more])


def _in_brief(error: Finding) -> str:
    if area_of(error) in (Area.TESTS, Area.SUITES):
        return f"{error.subject} fails"
    if error.rule == FLAG_REMOVED:
        return "a precision flag is gone with no converted model, which leaves FP32"
    return f"{error.subject} {_WHAT_IT_DOES[error.rule]}" if error.rule in _WHAT_IT_DOES else error.message


def _scanned(run: Run) -> Iterator[Row]:
    scan, areas = run.scan, (Area.CODE, Area.PLATFORM)
    if scan is None or run.command == "check":
        reason = "only `upgrade` scans a project" if scan is None else "only the trtexec line was scanned"
        yield from (Row(area, State.NOT_CHECKED, reason) for area in areas)
    elif not scan.complete:
        yield from (Row(area, State.NOT_CHECKED, "part of the project could not be scanned") for area in areas)
    else:
        yield Row(Area.CODE, State.FINE, f"no errors in {plural(scan.file_count, 'file')}")
        if scan.releases is None:
            yield Row(Area.PLATFORM, State.NOT_CHECKED, "the stored run is older than this check")
        elif scan.machines:
            yield Row(Area.PLATFORM, State.FINE, f"no errors in pins and images, or for {', '.join(scan.machines)}")
        else:
            yield Row(Area.PLATFORM, State.FINE, "no errors in pins and images; no deployment GPU is named")


def _checked_models(area: Area, run: Run, report: Report) -> Row:
    """What breaks is left to `_with_findings`."""
    reasons: dict[str, str] = {}
    for model in report.models:
        own = next(row for row in model.summary if row.area is area)
        reasons[model.name] = reasons.get(model.name) or (own.reason if own.state is State.NOT_CHECKED else "")
    reasons |= dict.fromkeys(run.bad_inputs, "the model or its inputs could not be read")
    commands = {program.command for program in run.programs}
    stopped = {gap.subject: gap.reason for gap in reversed(report.not_verified) if gap.subject in commands}
    unchecked = {name: reason for name, reason in (reasons | stopped).items() if reason}
    if not (reasons or stopped):
        reason = "no ONNX model was found" if run.command == "upgrade" else "no model was checked"
        return Row(area, State.NOT_CHECKED, reason)
    if not unchecked:
        gpus = ", ".join(dict.fromkeys(model.place.gpu.name for model in report.models if model.place.gpu))
        where = f" on {gpus}" if gpus and area is Area.BUILDS else ""
        if area is Area.BUILDS and all(one.target.built.is_stored for one in run.comparisons):
            return Row(area, State.FINE, "nothing was built: your own engines were loaded")
        without_inputs = {one.model.name for one in run.comparisons if not one.model.settings.inputs}
        if area is Area.ACCURACY and without_inputs:
            where = f"; {len(without_inputs)} on generated inputs only"
        return Row(area, State.FINE, f"{plural(len(reasons), 'model')} {_ALL_IS_WELL[area]}{where}")
    counts, trials = Counter(unchecked.values()), _trial_builds(run) if area is Area.BUILDS else ""
    reason = counts.most_common(1)[0][0]
    if counts[reason] == len(reasons | stopped):
        return Row(area, State.NOT_CHECKED, reason + trials)
    first = next(name for name in unchecked if unchecked[name] == reason)
    others = f" and {counts[reason] - 1} more" if counts[reason] > 1 else ""
    rest = f"; {len(unchecked) - counts[reason]} more for other reasons" if len(counts) > 1 else ""
    return Row(area, State.NOT_CHECKED, f"{first}{others}: {reason}{rest}{trials}")


def _trial_builds(run: Run) -> str:
    """What TensorRT-RTX built in place of a release that needs a GPU, to follow a row's reason."""
    tried = [one.target.stand_in.built.step for one in run.comparisons if one.target.stand_in]
    return f"; as a trial, TensorRT-RTX built {tried.count(Step.OK)} of {plural(len(tried), 'model')}" if tried else ""


def _your_tests(cells: Sequence[JudgedCell], gaps: Sequence[Gap]) -> Row:
    later = [cell for cell in cells if not cell.planned.is_baseline]
    results = [(cell, test) for cell in later for test in cell.seen.tests if not test.suite]
    if not (results or any(cell.planned.tests for cell in cells)):
        reason = 'none of yours are listed: add `tests = ["tests"]` to trtcompat.toml' if cells else "none were run"
        return Row(Area.TESTS, State.NOT_CHECKED, reason)
    names = {test.id for _, test in results}
    passed = names - {test.id for _, test in results if test.outcome is not Outcome.PASSED}
    releases = ", ".join(dict.fromkeys(cell.seen.environment.name for cell in later))
    share = plural(len(names), "test") if passed == names else f"{len(passed)} of {plural(len(names), 'test')}"
    told = f"{share} of yours passed under {releases}"
    # Where nothing can be executed, a test that skips itself may well do so for want of a GPU.
    waiting = {
        test.id for cell, test in results if test.outcome is Outcome.NOT_RUN and cell.seen.depth is not Depth.EXECUTE
    }
    if waiting:
        return Row(Area.TESTS, State.NOT_CHECKED, f"{told}; {len(waiting)} did not run here")
    if doubts := [gap for gap in gaps if gap.blocking or gap.rule]:
        return Row(Area.TESTS, State.NOT_CHECKED, f"{doubts[0].subject}: {doubts[0].reason}")
    return Row(Area.TESTS, State.FINE if passed else State.NOT_CHECKED, told)


def _own_suites(cells: Sequence[JudgedCell], report: Report) -> Row:
    results = [(cell, test) for cell in cells for test in cell.seen.tests if test.suite]
    waiting = {test.id for _, test in results if test.outcome is Outcome.NOT_RUN}
    passed = {test.id for _, test in results if test.outcome is Outcome.PASSED} - waiting
    told = [f"{plural(len(passed), 'test')} passed"] if results else []
    if report.operator_counts:
        told.append(f"{plural(len({row.operator for row in report.operators}), 'operator')} changed or wrong")
    if waiting:
        stopped = [cell.seen for cell, test in results if test.outcome is Outcome.NOT_RUN]
        faulty = [seen for seen in stopped if remedy_for(seen.environment, seen.place) != USE_A_GPU]
        why = f"did not run: {faulty[0].environment.shortfall or faulty[0].limit}".removesuffix(": ") if faulty else ""
        told.append(f"{len(waiting)} {why or 'need a GPU'}")
    blocking = [gap for gap in report.not_verified if gap.blocking]
    if blocking and not waiting:
        told.append(f"{blocking[0].subject}: {blocking[0].reason}")
    is_fine = told and not (waiting or blocking)
    return Row(Area.SUITES, State.FINE if is_fine else State.NOT_CHECKED, "; ".join(told) or "none were run")

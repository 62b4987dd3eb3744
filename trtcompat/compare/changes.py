"""What changed since the last run in an output folder. A finding is fixed only if this run looked for it again."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from trtcompat.compare.areas import area_of, is_from_the_scan
from trtcompat.compare.matching import match_findings
from trtcompat.compare.removed_flags import FLAG_REMOVED, has_conversion
from trtcompat.compare.results import Area, Changes, Report
from trtcompat.compare.summary import why_unchecked
from trtcompat.compare.tests import TEST_RULES
from trtcompat.findings import Finding, Severity
from trtcompat.protocol import Outcome, Step
from trtcompat.protocol.values import UNDISCLOSED
from trtcompat.store.observations import EarlierRun, Past, Run
from trtcompat.store.settings import Check

if TYPE_CHECKING:
    from trtcompat.compare.models import ModelJudgement

_FULL_PRECISIONS = {"fp32", "tf32"}
_CHECK_THAT_FINDS = {
    "contract-changed": Check.CONTRACT,
    "contract-departs": Check.CONTRACT,
    "slower": Check.LATENCY,
}
_CHECK_THAT_RUNS = {"bigger": Check.MEMORY, "precision-unused": Check.PRECISION, "engine-needs-rebuild": Check.ENGINE}


def as_earlier_run(run: Run, findings: Sequence[Finding]) -> EarlierRun:
    """What a later run needs of this one."""
    sides = [side.environment for one in run.comparisons for side in (one.source, one.target)]
    sides += [side.environment for one in run.programs for side in (one.source, one.target)]
    releases = {info.name: info.release for info in (*sides, *(cell.environment for cell in run.cells))}
    subjects = [*(one.model.name for one in run.comparisons), *run.bad_inputs, *(one.command for one in run.programs)]
    places = [one.place for kind in (run.cells, run.comparisons, run.programs) for one in kind]
    return EarlierRun(
        command=run.command,
        created=run.created,
        source=run.source,
        target=run.target,
        releases=(run.scan and run.scan.releases)
        or (releases.get(run.source) or run.source, releases.get(run.target) or run.target),
        commit=run.origin.commit if run.origin else "",
        subjects=tuple(dict.fromkeys([*subjects, *(cell.environment.name for cell in run.cells)])),
        gpus=tuple(dict.fromkeys(place.gpu.name for place in places if place.gpu)),
        machines=run.scan.machines if run.scan else (),
        defines=run.scan.defines if run.scan else {},
        findings=tuple(one for one in findings if one.severity is not Severity.NOTE and not one.waiver),
    )


def changes_since(run: Run, report: Report, models: "Sequence[ModelJudgement]") -> Changes | None:
    """None for the first run in a folder, and for one that did not finish."""
    if run.unfinished or not (run.past and (earlier := run.past.earlier)):
        return None
    if not run.past.is_comparable:
        move = f" from {earlier.source} to {earlier.target}" if earlier.target else ""
        reason = f"it was `{earlier.command}`{move}, and no run in this folder checked what this one does"
        return Changes(earlier.created, earlier.commit, not_compared=reason)
    open_now = {index: one for index, one in enumerate(report.findings) if one.severity is not Severity.NOTE}
    positions, deleted = list(open_now), set(run.past.deleted)
    pairs = match_findings(earlier.findings, list(open_now.values()), deleted.__contains__)
    seen_before = {positions[index] for index in pairs.values()}
    gone = [one for index, one in enumerate(earlier.findings) if index not in pairs]
    unconverted = _flags_without_conversion(run, run.past, report)
    rechecked = _Rechecked(run, earlier, as_earlier_run(run, ()), models, deleted)
    rest = [one for one in gone if _place(one) not in unconverted or one.rule == FLAG_REMOVED]
    return Changes(
        since=earlier.created,
        commit=earlier.commit,
        new=tuple(index for index, one in open_now.items() if index not in seen_before and not one.waiver),
        left=tuple(index for index, one in open_now.items() if index in seen_before and not one.waiver),
        waived=tuple(index for index, one in open_now.items() if index in seen_before and one.waiver),
        fixed=tuple(one for one in rest if rechecked(one)),
        not_rechecked=tuple(one for one in rest if not rechecked(one)),
        unconverted=tuple(one for one in gone if _place(one) in unconverted and one.rule != FLAG_REMOVED),
    )


def _place(finding: Finding) -> tuple[str, str]:
    return finding.location.file if finding.location else "", finding.subject


def _flags_without_conversion(run: Run, past: Past, report: Report) -> set[tuple[str, str]]:
    """Their places. A waiver, or a recorded FP32, says that no conversion is wanted."""
    waived = {_place(one) for one in report.findings if one.rule == FLAG_REMOVED and one.waiver}
    raised = {_place(one) for one in report.findings if one.rule == FLAG_REMOVED}
    wanted = set(run.scan.recorded_precisions.values()) - _FULL_PRECISIONS if run.scan else set()
    lacking = {_place(flag.finding) for flag in past.removed_flags if not has_conversion(flag, run)}
    return (lacking if wanted else raised) - waived


class _Rechecked:
    """Whether the run did what would have shown an earlier finding again."""

    def __init__(
        self, run: Run, earlier: EarlierRun, now: EarlierRun, models: "Sequence[ModelJudgement]", deleted: set[str]
    ) -> None:
        self._run, self._models = run, models
        self._same_gpus = set(earlier.gpus) <= set(now.gpus)
        self._same_machines = set(earlier.machines) <= set(now.machines)
        self._same_defines = earlier.defines == now.defines
        self._files: set[str] = set()
        if scan := run.scan:
            # A model that is absent may only not have been downloaded.
            gone = {file for file in deleted if scan.complete and not file.lower().endswith(".onnx")}
            unread = set() if scan.complete else {gap.partition(": ")[0] for gap in scan.gaps}
            self._files = {*scan.accounted, *gone} - unread

    def __call__(self, finding: Finding) -> bool:
        if finding.rule == FLAG_REMOVED:
            return True
        if is_from_the_scan(finding):
            if finding.rule == "unsupported-platform" and not self._same_machines:
                return False
            if finding.location is None:
                return self._run.scan is not None
            return finding.location.file in self._files and self._same_defines
        if not self._same_gpus:
            return False
        if finding.rule in TEST_RULES:
            cells = [cell for cell in self._run.cells if cell.environment.release == finding.release]
            outcomes = {test.outcome for cell in cells for test in cell.tests if test.id == finding.subject}
            return outcomes == {Outcome.PASSED}
        if area_of(finding) is Area.SUITES:
            cases = [case for cell in self._run.cells for case in cell.operators.values()]
            own = [case for case in cases if case.operator == finding.subject]
            return bool(own) and all(case.step is Step.OK and case.outputs for case in own)
        if programs := [one for one in self._run.programs if one.command == finding.subject]:
            return all(one.source.step is one.target.step is Step.OK for one in programs)
        models = [model for model in self._models if model.seen.model.name == finding.subject]
        if finding.rule == "precision-lost":  # Merely no longer asking for the precision does not bring it back.
            is_given_up = self._run.scan and self._run.scan.recorded_precisions.get(finding.subject) in _FULL_PRECISIONS
            return bool(models) and all(is_given_up or _has_low_precision(model) for model in models)
        return bool(models) and all(_was_model_checked(model, finding) for model in models)


def _has_low_precision(model: "ModelJudgement") -> bool:
    target = model.seen.target
    used = {*model.seen.model.target.precisions, *target.built.precisions, *target.ran.layer_precisions}
    return Check.PRECISION in model.changed and bool(used - {*_FULL_PRECISIONS, UNDISCLOSED})


def _was_model_checked(model: "ModelJudgement", finding: Finding) -> bool:
    seen, rule = model.seen, finding.rule
    built, ran = seen.target.built.step is Step.OK, seen.target.ran.step is Step.OK
    if rule == "bad-input":
        return True
    if rule == "stand-in-fails":
        return built or bool(seen.target.stand_in and seen.target.stand_in.built.step is Step.OK)
    if rule == "conversion-differs":
        return bool(seen.conversion) and not any(gap.rule == "conversion-unchecked" for gap in model.gaps)
    if rule in _CHECK_THAT_FINDS:
        return _CHECK_THAT_FINDS[rule] in model.changed
    if rule in _CHECK_THAT_RUNS:
        return (
            ran
            and _CHECK_THAT_RUNS[rule] in seen.checks
            and not any(gap.rule == "engine-untried" for gap in model.gaps)
        )
    if area_of(finding) is Area.ACCURACY:
        return not why_unchecked(model, Area.ACCURACY) and (rule != "metric-dropped" or bool(seen.target.score))
    if rule in ("build-regression", "build-crash"):
        return built
    return ran or (built and seen.place.gpu is None and rule in ("fails-in-both", "fails-on-target"))

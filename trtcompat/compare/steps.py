"""What to do next, in order: each step with its command, and whether a tool or a person does it."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePath
from typing import get_args

from trtcompat.compare.areas import area_of, is_from_the_scan
from trtcompat.compare.commands import Commands
from trtcompat.compare.removed_flags import FLAG_REMOVED
from trtcompat.compare.results import Area, Doer, NextStep, Report, State
from trtcompat.compare.suites import USE_A_GPU
from trtcompat.compare.todo import cause_of
from trtcompat.findings import Finding, Severity, Verdict
from trtcompat.protocol.conversion import LowPrecision
from trtcompat.store.observations import Model, Run
from trtcompat.text import plural

_MAY_END_THE_MOVE = ("unsupported-platform", "broken-release", "held-back")
_REDUCIBLE = ("build-regression", "build-crash", "run-regression", "run-crash", "outputs-changed")
_ON_MODELS = {
    Area.BUILDS: "Make {} build and run as before",
    Area.ACCURACY: "Accept or correct the changed outputs of {}",
    Area.SPEED: "Accept or correct the slowdown of {}",
}
_MOST_NAMED, _LONGEST_LIST = 3, 70


def next_steps(run: Run, report: Report) -> tuple[NextStep, ...]:
    return tuple(_Steps(run, report).in_order())


def _causes(findings: Iterable[Finding]) -> tuple[str, ...]:
    return tuple(cause for cause, _ in Counter(map(cause_of, findings)).most_common())


def _some(names: Iterable[str]) -> str:
    every = list(dict.fromkeys(names))
    more = f" and {len(every) - _MOST_NAMED} more" if len(every) > _MOST_NAMED else ""
    return ", ".join(every[:_MOST_NAMED]) + more


def _models(names: Iterable[str]) -> str:
    """For a title, which has to fit on a line."""
    every = list(dict.fromkeys(names))
    return _some(every) if len(every) == 1 or len(_some(every)) <= _LONGEST_LIST else plural(len(every), "model")


def _first(findings: Sequence[Finding]) -> str:
    one, more = findings[0], f" ({len(findings) - 1} more)" if findings[1:] else ""
    return f"{one.message}{more}" if is_from_the_scan(one) else f"{one.subject}: {one.message}{more}"


class _Steps:
    """Each step takes its findings out of `_open`, so that every error is in exactly one."""

    def __init__(self, run: Run, report: Report) -> None:
        self._run, self._report, self._commands = run, report, Commands(run)
        self._models = {one.model.name: one.model for one in run.comparisons}
        self._plain_models = {
            one.model.name
            for one in run.comparisons
            if PurePath(one.model.name).name == PurePath(one.model.source.file.path).name
            and not one.target.built.is_stored
        }
        """Those that are an ONNX file as it stands, and not a further profile, a program's engine or a stored one."""
        rewritable = set(report.rewritable or ())
        active = {
            n: one for n, one in enumerate(report.findings) if one.severity is not Severity.NOTE and not one.waiver
        }
        self._rewritable = [one for index, one in active.items() if index in rewritable]
        rest = [one for index, one in active.items() if index not in rewritable]
        self._open = [one for one in rest if one.severity is Severity.ERROR]
        self._warnings = [one for one in rest if one.severity is Severity.WARNING]
        self._to_model: tuple[str, ...] = ()
        """The option by which the last step names what an earlier one has converted."""

    def in_order(self) -> Iterator[NextStep]:
        work = [*self._platform(), *self._add_models(), *self._fix(), *self._by_hand(), *self._convert()]
        work += [*self._on_models(), *self._tests(), *self._close_gaps(), *self._review()]
        yield from work
        yield from self._run_again(after_work=bool(work))

    def _take(self, findings: Iterable[Finding]) -> list[Finding]:
        taken = list(findings)
        identities = set(map(id, taken))
        self._open = [one for one in self._open if id(one) not in identities]
        return taken

    def _platform(self) -> Iterator[NextStep]:
        if found := self._take(one for one in self._open if one.rule in _MAY_END_THE_MOVE):
            title = f"Find out whether your platform can move to {self._run.target} at all"
            yield NextStep(title, Doer.PERSON, _first(found), self._commands.on_the_source("scan"), _causes(found))

    def _fix(self) -> Iterator[NextStep]:
        if found := self._rewritable:
            files = plural(len({one.location.file for one in found if one.location}), "file")
            title = f"Rewrite {plural(len(found), 'place')} in {files}"
            detail = "Add `--diff` to see the patch first."
            yield NextStep(title, Doer.FIX, detail, self._commands.on_the_source("fix"), _causes(found))

    def _by_hand(self) -> Iterator[NextStep]:
        if found := self._take(filter(is_from_the_scan, self._open)):
            which = " that `fix` cannot" if self._report.rewritable is not None else " in the source"
            title = f"Correct {plural(len(found), 'error')}{which}"
            detail = _first(found) if len(found) == 1 or self._run.command != "upgrade" else ""
            commands = self._commands.on_the_source("scan") or self._in_detail()
            if reasons := self._run.scan.fix.reasons if self._run.scan and self._run.scan.fix else ():
                which = "it" if len(found) == 1 else "some"
                why = f"`fix` leaves {which} because {reasons[0]}. This command shows each place, and changes nothing."
                detail = f"{detail.rstrip('.')}. {why}" if detail else why
                commands = self._commands.on_the_source("fix", "--diff") or commands
            yield NextStep(title, Doer.PERSON, detail, commands, _causes(found))
        if found := self._take(one for one in self._open if one.rule == FLAG_REMOVED):
            places = _some(f"{one.subject} in {one.location.file}" for one in found if one.location)
            detail = (
                f'Gone: {places}. In trtcompat.toml, give each model its precision, as `precision = "fp16"` under '
                '`[model."PATH.onnx"]`. Then run this.'
            )
            commands = self._commands.again("--convert")
            yield NextStep("Give the models back their low precision", Doer.PERSON, detail, commands, _causes(found))

    def _convert(self) -> Iterator[NextStep]:
        files = {name: model.source.file.path for name, model in self._models.items()}
        lost = [one for one in self._open if one.rule == "precision-lost" and one.subject in files]
        preview = self._run.scan.fix if self._run.scan and self._rewritable else None
        wanted = dict(preview.precisions) if preview else {}
        wanted |= {one.subject: self._models[one.subject].settings.precision or "" for one in lost}
        due = {
            name: precision
            for name, precision in wanted.items()
            if name in self._plain_models and _needs_conversion(self._models[name], precision)
        }
        if not due:
            return
        found = self._take(one for one in lost if files[one.subject] in {files[name] for name in due})
        title = f"Convert {_models(due)} to {' and '.join(sorted({one.upper() for one in due.values()}))}"
        each = tuple(
            line for name in list(due)[:_MOST_NAMED] for line in self._commands.convert(self._models[name], due[name])
        )
        if self._commands.has("--convert") and found:
            detail = "`--convert` could not do it. This command says why; `--keep` or real `--inputs` may help."
            yield NextStep(title, Doer.PERSON, detail, each, _causes(found))
        elif self._run.command == "upgrade":
            detail = "Each conversion is verified on the CPU, and recorded in trtcompat.toml."
            if any(not self._models[name].settings.inputs for name in due):
                detail += " First name real `inputs` there, since they decide which nodes must stay in FP32."
            yield NextStep(title, Doer.CONVERT, detail, self._commands.again("--convert"), _causes(found))
        else:
            detail = "Then name each converted file with `--to-model`, or as `to_model` in trtcompat.toml."
            yield NextStep(title, Doer.CONVERT, detail, each, _causes(found))
            if len(self._models) == 1 and self._run.command == "check":
                [(name, precision)] = due.items()
                self._to_model = ("--to-model", self._commands.conversion_of(self._models[name], precision))

    def _on_models(self) -> Iterator[NextStep]:
        for area, title in _ON_MODELS.items():
            if found := self._take(one for one in self._open if area_of(one) is area):
                first_of = {one.subject: one for one in reversed(found)}
                names = list(dict.fromkeys(one.subject for one in found))
                commands = tuple(line for name in names[:_MOST_NAMED] for line in self._look_into(first_of[name]))
                yield NextStep(title.format(_models(names)), Doer.PERSON, _first(found), commands, _causes(found))

    def _look_into(self, finding: Finding) -> tuple[str, ...]:
        model = self._models[finding.subject] if finding.subject in self._plain_models else None
        if model and finding.rule in _REDUCIBLE and not model.is_converted:
            return self._commands.reduce(model)
        return self._commands.check(model) if model and self._run.command == "upgrade" else self._in_detail()

    def _in_detail(self) -> tuple[str, ...]:
        return self._commands.again("--verbose", without=["--convert"])

    def _tests(self) -> Iterator[NextStep]:
        if found := self._take(one for one in self._open if area_of(one) is Area.TESTS):
            title = f"Make {plural(len({one.subject for one in found}), 'test')} of yours pass"
            commands = self._commands.your_tests() if self._run.command == "upgrade" else self._in_detail()
            yield NextStep(title, Doer.PERSON, _first(found), commands, _causes(found))
        if found := self._take(self._open):
            title = "Find out why trtcompat's own tests fail"
            yield NextStep(title, Doer.PERSON, _first(found), self._in_detail(), _causes(found))

    def _review(self) -> Iterator[NextStep]:
        if found := [one for one in self._warnings if one.rule != "bad-input"]:  # The step before has those.
            only_source = all(map(is_from_the_scan, found))
            commands = (only_source and self._commands.on_the_source("scan")) or self._in_detail()
            detail = _first(found) if len(found) == 1 else ""
            yield NextStep(f"Review {plural(len(found), 'warning')}", Doer.PERSON, detail, commands, _causes(found))

    def _close_gaps(self) -> Iterator[NextStep]:
        """Those that running it again on a GPU does not close."""
        gaps = [gap for gap in self._report.not_verified if gap.blocking and gap.remedy != USE_A_GPU]
        others = [gap for gap in gaps if gap.rule != "scan-incomplete"]
        if len(others) < len(gaps) and self._run.scan:
            missed = "; ".join(gap.rstrip(".") for gap in self._run.scan.gaps[:_MOST_NAMED])
            title = "Correct, exclude or waive what the scan could not check"
            yield NextStep(title, Doer.PERSON, missed, self._commands.on_the_source("scan") or self._in_detail())
        if others and not self._run.unfinished:
            subjects: dict[tuple[str, str], list[str]] = defaultdict(list)
            for gap in others:
                subjects[gap.reason, gap.remedy].append(gap.subject)
            ((reason, remedy), names), more = next(iter(subjects.items())), len(subjects) - 1
            detail = f"{_some(names)}: {reason.rstrip('.')}. {remedy}".strip() + (f" ({more} more)" if more else "")
            yield NextStep("Correct what stopped the checks", Doer.PERSON, detail, self._in_detail())

    def _add_models(self) -> Iterator[NextStep]:
        """It comes before `fix`, which removes a precision flag only if it has a model to record the precision for."""
        if self._run.command == "upgrade" and not (self._models or self._run.bad_inputs or self._run.unfinished):
            detail = "None was found. Put the models that you deploy in the project. This command lists what it finds."
            yield NextStep("Add your ONNX models", Doer.PERSON, detail, self._commands.again("--dry-run"))

    def _run_again(self, *, after_work: bool) -> Iterator[NextStep]:
        report, unchecked = self._report, {row.area for row in self._report.summary if row.state is State.NOT_CHECKED}
        needs_gpu = any(gap.remedy == USE_A_GPU for gap in report.not_verified)
        if report.models and not any(model.place.gpu for model in report.models):
            needs_gpu = needs_gpu or Area.ACCURACY in unchecked
        was_narrowed = self._commands.has("--checks") and bool(unchecked & _ON_MODELS.keys())
        if self._run.unfinished:
            yield NextStep("Run it again", Doer.CHECK, self._run.unfinished[0], self._commands.again())
        elif needs_gpu or was_narrowed:
            title = "Run it on a machine with an NVIDIA GPU" if needs_gpu else "Run the checks that were left out"
            narrowing = ("--require", "--checks", "--convert", *(["--gpus"] if needs_gpu else []))
            yield NextStep(title, Doer.CHECK, commands=self._commands.again(*self._to_model, without=narrowing))
        elif after_work and report.verdict is not Verdict.COMPATIBLE:
            commands = self._commands.again(*self._to_model, without=["--convert"])
            yield NextStep("Run it again to confirm", Doer.CHECK, commands=commands)


def _needs_conversion(model: Model, precision: str) -> bool:
    """Whether it lacks that precision, and `convert` is the tool to add it."""
    return precision in get_args(LowPrecision) and not model.is_converted and precision not in model.source.precisions

"""Judge one model under two releases: an answer to each check, with the findings and the gaps behind it."""

import shlex
from pathlib import PurePath

from trtcompat.compare.contracts import contract_changes, departures
from trtcompat.compare.latency import Speed, judge_latency
from trtcompat.compare.outputs import OutputDiff, compare_outputs, precisions_of, worst_mismatches
from trtcompat.compare.results import Gap, plural
from trtcompat.compare.suites import NEEDS_A_GPU
from trtcompat.findings import Finding, Severity
from trtcompat.protocol import Depth, Step
from trtcompat.quirks import Quirk, has_quirk
from trtcompat.store.files import Blobs
from trtcompat.store.observations import Built, Comparison, ModelFile, Ran, Side
from trtcompat.store.settings import Check

ERROR, WARNING, NOTE = Severity.ERROR, Severity.WARNING, Severity.NOTE
_REPORT_IT = "Change the model to avoid it, or report it to NVIDIA; `trtcompat bisect` finds the first release."
# By rule: the cause that groups it in a to-do list, and what to do.
RULES = {
    "build-regression": ("Models that no longer build", _REPORT_IT),
    "build-crash": ("Models that crash the builder", _REPORT_IT),
    "run-regression": ("Models that no longer run", _REPORT_IT),
    "run-crash": ("Models that crash when run", _REPORT_IT),
    "newly-working": ("Models that newly work", ""),
    "fails-in-both": ("Models that fail under both releases", "Fix the model or its settings, and check it again."),
    "fails-on-target": ("Models that fail under the target", "Check it where the old release can run too."),
    "contract-changed": (
        "Changed inputs and outputs",
        "Update the code that binds them, or restore them in the model.",
    ),
    "contract-departs": ("Engines that differ from their ONNX file", "Bind by what the engine says, not the file."),
    "outputs-changed": ("Changed outputs", "Validate the new outputs on real data; then set a tolerance, or waive it."),
    "outputs-wrong": ("Outputs that differ from onnxruntime", "Validate the outputs on real data."),
    "precision-lost": ("Precision flags", "Check the right file with --to-model."),
    "slower": ("Slower models", "Profile both engines with trtexec, or allow it with --max-slowdown."),
    "bigger": ("Models that take more memory", "Make sure that the deployment has the room."),
    "engine-needs-rebuild": ("Stored engines", "Rebuild stored engines with the target release."),
    "bad-input": ("Unreadable models", ""),
}
_GROWTH, _SMALLEST_GROWTH = 1.1, 16 << 20
_LOW_PRECISIONS = {"fp16", "bf16", "int8"}


def finding(rule: str, severity: Severity, subject: str, message: str, release: str = "", remedy: str = "") -> Finding:
    cause, usual = RULES[rule]
    return Finding(rule, severity, subject, message, remedy or usual, cause, release)


class ModelJudge:
    def __init__(self, comparison: Comparison, blobs: Blobs, required: Depth, *, name_gpu: bool = False) -> None:
        self.seen, self.blobs, self.required = comparison, blobs, required
        self.model, self.source, self.target = comparison.model, comparison.source, comparison.target
        self.old, self.new = self.source.environment.name, self.target.environment.name
        if self.old == self.new:
            self.old, self.new = f"{self.old} (before)", f"{self.new} (after)"
        self._where = f"on {comparison.place.gpu_name}: " if name_gpu else ""
        self.findings: list[Finding] = []
        self.gaps: list[Gap] = []
        self.answers: dict[str, str] = dict.fromkeys(map(str, comparison.checks), "not run")
        self.changed: dict[Check, bool] = {}
        """For each check that reached an answer, whether the releases differ."""
        self.outcome = self._stage("build", self.source.built, self.target.built)
        self.answers[str(Check.BUILD)] = self._tell(self.outcome, self.source.built, self.target.built)
        if self.outcome in ("builds", "regression", "crashed", "newly-working"):
            self.changed[Check.BUILD] = self.outcome != "builds"
        if self.outcome in ("builds", "newly-working") and self._wants_execution:
            self._execution()
        judges = {
            Check.CONTRACT: self._contract,
            Check.OUTPUTS: self._outputs,
            Check.PRECISION: self._precision,
            Check.LATENCY: self._latency,
            Check.MEMORY: self._memory,
            Check.ENGINE: self._engine,
        }
        for check in comparison.checks:
            if check in judges and (answer := judges[check]()):
                self.answers[str(check)] = answer

    @property
    def depth(self) -> Depth | None:
        """A side that failed has gone as deep as it can, so the other side decides."""
        depths = []
        for side in (self.source, self.target):
            if side.built.step in (Step.NOT_RUN, Step.TIMED_OUT):
                return None
            if side.built.step is Step.OK:
                depths.append(Depth.BUILD if side.ran.step in (Step.NOT_RUN, Step.TIMED_OUT) else Depth.EXECUTE)
        return min(depths, key=lambda depth: depth.rank, default=Depth.BUILD)

    @property
    def _wants_execution(self) -> bool:
        return self.required is Depth.EXECUTE or any(check.needs is Depth.EXECUTE for check in self.seen.checks)

    @property
    def _both_ran(self) -> bool:
        return self.source.ran.step is self.target.ran.step is Step.OK

    def _find(self, rule: str, severity: Severity, message: str, remedy: str = "") -> None:
        release = self.target.environment.release
        self.findings.append(finding(rule, severity, self.model.name, self._where + message, release, remedy))

    def _gap(self, reason: str, remedy: str, needs: Depth, rule: str = "") -> None:
        reason, blocking = self._where + reason, self.required.reaches(needs)
        self.gaps.append(Gap(subject=self.model.name, reason=reason, remedy=remedy, blocking=blocking, rule=rule))

    def _tell(self, outcome: str, old: Built | Ran, new: Built | Ran) -> str:
        if old.step is new.step is Step.NOT_RUN and old.message == new.message:
            return f"not run: {new.message}"
        told = [
            f"{name}: {step.step}{f' at {step.node}' if isinstance(step, Built) and step.node else ''}: {step.message}"
            for name, step in ((self.old, old), (self.new, new))
            if step.step is not Step.OK
        ]
        return "; ".join([*([] if outcome == "not-run" else [outcome]), *told]) if told else "builds under both"

    def _stage(self, stage: str, old: Built | Ran, new: Built | Ran) -> str:
        """Judge building or running, and name the outcome."""
        needs = Depth.BUILD if stage == "build" else Depth.EXECUTE
        steps = (old.step, new.step)
        if steps == (Step.OK, Step.OK):
            return "builds"
        if old.step is Step.OK and new.step.is_failure:
            crashed = new.step is Step.CRASHED
            outcome = "crashed" if crashed else "regression"
            told = self._tell(f"{stage}s under {self.old}", old, new)
            self._find(f"{stage}-{'crash' if crashed else 'regression'}", ERROR, told)
            return outcome
        if old.step.is_failure and new.step is Step.OK:
            self._find("newly-working", NOTE, self._tell(f"{stage}s under {self.new}", old, new))
            return "newly-working"
        if old.step.is_failure and new.step.is_failure:
            self._find("fails-in-both", WARNING, self._tell("not a regression", old, new))
            self._gap(f"it does not {stage} under either release", RULES["fails-in-both"][1], needs, "fails-in-both")
            return "fails-in-both"
        if new.step.is_failure:
            self._find("fails-on-target", WARNING, self._tell("not known to be a regression", old, new))
        if Step.TIMED_OUT in steps:
            self._gap(self._tell("inconclusive", old, new), "Allow more time with --timeout.", needs, "timed-out")
            return "timed-out"
        stuck = {
            step.message: side for side, step in ((self.target, new), (self.source, old)) if step.step is Step.NOT_RUN
        }
        for reason, side in stuck.items():
            who = "" if old.message == new.message else f" under {side.environment.name}"
            self._gap(f"it was not {'built' if stage == 'build' else 'run'}{who}: {reason}", self._remedy(side), needs)
        return "not-run"

    def _remedy(self, side: Side) -> str:
        usual = "Use a GPU and a driver that this release supports." if self.seen.place.gpu else NEEDS_A_GPU
        return side.environment.remedy or usual

    def _execution(self) -> None:
        old, new = self.source.ran, self.target.ran
        if self.outcome == "newly-working":
            # There is no old engine, so the new one is held only to running at all.
            old = Ran(step=Step.OK) if not new.step.is_failure else Ran(step=self.source.built.step)
        outcome = self._stage("run", old, new)
        if outcome in ("regression", "crashed", "newly-working"):
            self.changed[Check.OUTPUTS] = True
        if outcome != "builds" and Check.OUTPUTS in self.seen.checks:
            self.answers[str(Check.OUTPUTS)] = self._tell(outcome, old, new)

    def _contract(self) -> str:
        sides = (self.source, self.target)
        loaded = all(side.ran.ports for side in sides)
        old, new = (side.ran.ports if loaded else side.built.ports for side in sides)
        changes = list(contract_changes(old, new)) if old and new else []
        for change in changes:
            self._find("contract-changed", ERROR, change)
        before = set(departures(self.model.source.ports, old)) if old else set()
        now = list(departures(self.model.target.ports, new)) if new else []
        for departure in now:
            blame = "; the same under both releases, so not caused by the upgrade" if departure in before else ""
            self._find("contract-departs", WARNING, f"under {self.new}, {departure}{blame}")
        if not (old and new):
            return "; ".join(now) or ("as ONNX declares" if new else "")
        self.changed[Check.CONTRACT] = bool(changes)
        read = "engines" if loaded else "parsed networks"
        return "; ".join(changes) or "; ".join([f"the same in both {read}", *(now or ["as ONNX declares"])])

    def _against_reference(self, side: Side) -> dict[str, list[OutputDiff]]:
        found: dict[str, list[OutputDiff]] = {}
        if self.seen.reference:
            for one in compare_outputs(
                self.blobs, self.seen.reference, side.ran, self.model.settings, precisions_of(side)
            ):
                found.setdefault(one.output, []).append(one)
        return found

    def _outputs(self) -> str:
        if self.target.ran.step is not Step.OK or not (self._both_ran or self._is_newly_working):
            return ""
        source, target, settings = self.source, self.target, self.model.settings
        diffs = compare_outputs(self.blobs, source.ran, target.ran, settings, precisions_of(source, target))
        mismatches, truth = worst_mismatches(diffs), self._against_reference(target)
        told = [self._explain(one, truth) for one in mismatches.values()]
        wrong = worst_mismatches(one for name, cases in truth.items() if name not in mismatches for one in cases)
        for name, one in wrong.items():
            blame = "; so does the old release, so the upgrade is not the cause" if self._both_ran else ""
            self._find("outputs-wrong", WARNING, f"{name} at {one.case} differs from onnxruntime{blame}: {one.diff}")
        if self.seen.reference and self.seen.reference.step is not Step.OK:
            reason = f"onnxruntime gave no reference: {self.seen.reference.message}"
            self.gaps.append(
                Gap(
                    subject=self.model.name,
                    reason=self._where + reason,
                    blocking=not self._both_ran,
                    rule="no-reference",
                )
            )
        if not self._both_ran:
            return "only the target ran; " + (
                "it differs from onnxruntime" if wrong else "it agrees with onnxruntime" if truth else "no reference"
            )
        told += self._lost_outputs()
        self.changed[Check.OUTPUTS] = bool(told)
        self._divergence(bool(told))
        self._check_informative([one for one in diffs if one.output not in mismatches])
        if told:
            return "; ".join(told)
        largest = max((one.diff.error for one in diffs), default=0)
        third = "both differ from onnxruntime" if wrong else "onnxruntime agrees" if truth else "no reference"
        cases = ", ".join(target.ran.outputs)
        return "; ".join([f"the same at {cases} (relative error {largest:.2g})", third, *self.model.feeds.notes])

    @property
    def _is_newly_working(self) -> bool:
        return self.source.built.step.is_failure or self.source.ran.step.is_failure

    def _lost_outputs(self) -> list[str]:
        old, new = (next(iter(side.ran.outputs.values()), {}) for side in (self.source, self.target))
        lost = [f"{name} is gone" for name in old if name not in new]
        lost += [
            f"{name} was {old[name].dtype} and is {new[name].dtype}"
            for name in old
            if name in new and old[name].dtype != new[name].dtype
        ]
        if Check.CONTRACT not in self.seen.checks:
            for change in lost:
                self._find("contract-changed", ERROR, f"output {change}")
        return lost

    def _check_informative(self, diffs: list[OutputDiff]) -> None:
        for name in dict.fromkeys(one.output for one in diffs):
            if not any(one.diff.finite for one in diffs if one.output == name):
                reason = f"{name} is empty or all NaN or infinity under both releases, so its agreement shows nothing"
                self._gap(reason, "Give real inputs with --inputs, or --input-range.", Depth.EXECUTE, "uninformative")

    def _explain(self, one: OutputDiff, truth: dict[str, list[OutputDiff]]) -> str:
        message = f"{one.output} at {one.case}: {one.diff}"
        old, new = (
            next((other.diff for other in side.get(one.output, ()) if other.case == one.case), None)
            for side in (self._against_reference(self.source), truth)
        )
        if old and new:
            right = {
                (True, False): f"{self.old} agrees with onnxruntime, and {self.new} is the wrong one",
                (False, True): f"{self.new} agrees with onnxruntime, so the old release, {self.old}, was the wrong one",
                (True, True): "Each is within tolerance of onnxruntime",
                (False, False): "Neither agrees with onnxruntime",
            }[old.matches, new.matches]
            message += f". {right} (relative error {old.error:.2g} before, {new.error:.2g} after)"
        if self.seen.trace and self.seen.trace.suspects:
            message += f". It begins at {_suspects(self.seen.trace.suspects)}"
        self._find("outputs-changed", ERROR, message)
        return message

    def _divergence(self, differs: bool) -> None:
        if Check.DIVERGENCE not in self.seen.checks:
            return
        trace = self.seen.trace if differs else None
        found = [f"begins at {_suspects(trace.suspects)}, found by {trace.method}"] if trace and trace.suspects else []
        told = "; ".join(filter(None, [*found, trace.remark if trace else ""]))
        self.answers[str(Check.DIVERGENCE)] = told or ("not traced" if differs else "there is no difference to trace")

    def _precision(self) -> str:
        settings = self.model.settings
        old, new = _computes_in(self.source, self.model.source), _computes_in(self.target, self.model.target)
        if new is None:
            return ""
        asked, had = _LOW_PRECISIONS & {str(settings.precision)}, _LOW_PRECISIONS & set(old or ())
        lost = sorted(asked - set(new)) or ([] if _LOW_PRECISIONS & set(new) else sorted(had))
        self.changed[Check.PRECISION] = bool(lost)
        before, after = (", ".join(names or ()) or "no floating point" for names in (old, new))
        if not lost:
            return f"{after} after" if old is None else f"{before} before, {after} after"
        kind, model = lost[0], PurePath(settings.to_model or self.model.name)
        converted = shlex.quote(str(model.with_suffix(f".{kind}.onnx")))
        tool = "quantization" if kind == "int8" else f"autocast --low_precision_type {kind}"
        command = f"python -m modelopt.onnx.{tool} --onnx_path {shlex.quote(str(model))} --output_path {converted}"
        message = f"{kind} is lost: the graph has none and {self.new} adds none, so it would compute in {after}"
        self._find("precision-lost", ERROR, message, f"Convert it with `{command}`, then pass --to-model {converted}.")
        return message

    def _latency(self) -> str:
        if not self._both_ran:
            return ""
        timings = self.seen.timings
        latency = judge_latency(timings, self.model.settings.max_slowdown) if timings else None
        if latency is None or latency.speed is Speed.INCONCLUSIVE:
            answer = str(
                latency or f"inconclusive: {timings.problem if timings else 'the releases were not timed together'}"
            )
            remedy = "Time both releases in one run on an idle GPU, with more --builds."
            self._gap(f"latency is {answer}", remedy, Depth.EXECUTE, "latency-inconclusive")
            return answer
        self.changed[Check.LATENCY] = latency.speed is not Speed.SAME
        if latency.speed is Speed.SLOWER:
            self._find("slower", ERROR, str(latency))
        return f"{latency}, over {plural(len(timings.source if timings else ()), 'build')} each"

    def _memory(self) -> str:
        if self.outcome != "builds":
            return ""
        old, new = self.source, self.target
        sizes = {"engine": (old.built.plan_bytes, new.built.plan_bytes)}
        if self._both_ran:
            sizes["device memory"] = (old.ran.device_bytes, new.ran.device_bytes)
        for what, (before, after) in sizes.items():
            if after > max(before * _GROWTH, before + _SMALLEST_GROWTH):
                self._find("bigger", WARNING, f"{what} grew from {_mib(before)} to {_mib(after)}")
        sizes["host memory to build"] = (old.built.host_bytes, new.built.host_bytes)
        if self._both_ran:
            sizes["host memory to run"] = (old.ran.host_bytes, new.ran.host_bytes)
        told = [f"{what} {_mib(before)} to {_mib(after)}" for what, (before, after) in sizes.items()]
        return "; ".join([*told, f"build time {old.built.seconds:.2f} s to {new.built.seconds:.2f} s"])

    def _engine(self) -> str:
        load = self.seen.engine_load
        if not self._both_ran:
            return ""
        if load is None or not (load.step is Step.OK or load.step.is_failure):
            reason = f"the old engine was not tried in {self.new}: {load.message if load else 'it was not at hand'}"
            self._gap(reason, "Run both releases together.", Depth.EXECUTE, "engine-untried")
            return ""
        if load.step is Step.OK:
            return f"{self.old}'s engine loads in {self.new}"
        message = f"{self.old}'s engine does not load in {self.new}: {load.message}"
        self._find("engine-needs-rebuild", ERROR if self.model.settings.version_compatible else NOTE, message)
        return message


def _computes_in(side: Side, file: ModelFile) -> tuple[str, ...] | None:
    """As observed; or the graph's own types under a strongly typed release, which takes no GPU to know."""
    if side.built.ports:
        return side.built.precisions
    release = side.environment.parsed_release
    return file.precisions if release and has_quirk(Quirk.ALWAYS_STRONGLY_TYPED, release) else None


def _suspects(labels: tuple[str, ...]) -> str:
    return f"node {labels[0]}" if len(labels) == 1 else f"one of {len(labels)} nodes from {labels[0]} to {labels[-1]}"


def _mib(size: int) -> str:
    return f"{size / 2**20:,.2f} MiB"

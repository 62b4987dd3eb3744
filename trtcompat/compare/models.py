"""Judge one model under two releases: an answer to each check, with the findings and the gaps behind it."""

import shlex
from pathlib import PurePath

from trtcompat.compare.contracts import contract_changes, departures
from trtcompat.compare.latency import Speed, judge_latency
from trtcompat.compare.sheet import ERROR, NOTE, RULES, WARNING, Sheet
from trtcompat.compare.suites import remedy_for
from trtcompat.compare.values import judge_values
from trtcompat.protocol import Depth, Step
from trtcompat.quirks import Quirk, has_quirk
from trtcompat.store.files import Blobs
from trtcompat.store.observations import Built, Comparison, ModelFile, Ran, Side
from trtcompat.store.settings import Check
from trtcompat.text import plural

_GROWTH, _SMALLEST_GROWTH = 1.1, 16 << 20
_LOW_PRECISIONS = {"fp16", "bf16", "int8"}


class ModelJudge(Sheet):
    def __init__(self, comparison: Comparison, blobs: Blobs, required: Depth, *, name_gpu: bool = False) -> None:
        super().__init__(comparison, blobs, required, name_gpu=name_gpu)
        self.outcome = self._stage("build", self.source.built, self.target.built)
        self.answers[str(Check.BUILD)] = self._tell(self.outcome, self.source.built, self.target.built)
        if self.outcome in ("builds", "regression", "crashed", "newly-working"):
            self.changed[Check.BUILD] = self.outcome != "builds"
        if self.outcome in ("builds", "newly-working") and self._wants_execution:
            self._execution()
        judges = {
            Check.CONTRACT: self._contract,
            Check.OUTPUTS: lambda: judge_values(self),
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
        """An engine that was loaded only for its contract, and failed, counts too."""
        asked = Depth.EXECUTE in (self.required, *(check.needs for check in self.seen.checks))
        return asked or self.target.ran.step.is_failure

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
            self.find(f"{stage}-{'crash' if crashed else 'regression'}", ERROR, told)
            return outcome
        if old.step.is_failure and new.step is Step.OK:
            self.find("newly-working", NOTE, self._tell(f"{stage}s under {self.new}", old, new))
            return "newly-working"
        if old.step.is_failure and new.step.is_failure:
            self.find("fails-in-both", WARNING, self._tell("not a regression", old, new))
            self.gap(f"it does not {stage} under either release", RULES["fails-in-both"][1], needs, "fails-in-both")
            return "fails-in-both"
        if new.step.is_failure:
            self.find("fails-on-target", WARNING, self._tell("not known to be a regression", old, new))
        if Step.TIMED_OUT in steps:
            self.gap(self._tell("inconclusive", old, new), "Allow more time with --timeout.", needs, "timed-out")
            return "timed-out"
        stuck = {
            step.message: side for side, step in ((self.target, new), (self.source, old)) if step.step is Step.NOT_RUN
        }
        for reason, side in stuck.items():
            who = "" if old.message == new.message else f" under {side.environment.name}"
            self.gap(
                f"it was not {'built' if stage == 'build' else 'run'}{who}: {reason}",
                remedy_for(side.environment, self.seen.place),
                needs,
            )
        return "not-run"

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
            self.find("contract-changed", ERROR, change)
        before = set(departures(self.model.source.ports, old)) if old else set()
        now = list(departures(self.model.target.ports, new)) if new else []
        for departure in now:
            blame = "; the same under both releases, so not caused by the upgrade" if departure in before else ""
            self.find("contract-departs", WARNING, f"under {self.new}, {departure}{blame}")
        if not (old and new):
            return "; ".join(now) or ("as ONNX declares" if new else "")
        self.changed[Check.CONTRACT] = bool(changes)
        read = "engines" if loaded else "parsed networks"
        return "; ".join(changes) or "; ".join([f"the same in both {read}", *(now or ["as ONNX declares"])])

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
        tool = "quantization" if kind == "int8" else f"autocast --keep_io_types --low_precision_type {kind}"
        command = f"python -m modelopt.onnx.{tool} --onnx_path {shlex.quote(str(model))} --output_path {converted}"
        message = f"{kind} is lost: the graph has none and {self.new} adds none, so it would compute in {after}"
        self.find(
            "precision-lost",
            ERROR,
            message,
            f"Convert it with `{command}`, and name the result with --to-model or to_model.",
        )
        return message

    def _latency(self) -> str:
        if not self.both_ran:
            return ""
        timings = self.seen.timings
        latency = judge_latency(timings, self.model.settings.max_slowdown) if timings else None
        if latency is None or latency.speed is Speed.INCONCLUSIVE:
            answer = str(
                latency or f"inconclusive: {timings.problem if timings else 'the releases were not timed together'}"
            )
            remedy = "Time both releases in one run on an idle GPU, with more --builds."
            self.gap(f"latency is {answer}", remedy, Depth.EXECUTE, "latency-inconclusive")
            return answer
        self.changed[Check.LATENCY] = latency.speed is not Speed.SAME
        if latency.speed is Speed.SLOWER:
            self.find("slower", ERROR, str(latency))
        return f"{latency}, over {plural(len(timings.source if timings else ()), 'build')} each"

    def _memory(self) -> str:
        if self.outcome != "builds":
            return ""
        old, new = self.source, self.target
        sizes = {"engine": (old.built.plan_bytes, new.built.plan_bytes)}
        if self.both_ran:
            sizes["device memory"] = (old.ran.device_bytes, new.ran.device_bytes)
        for what, (before, after) in sizes.items():
            if after > max(before * _GROWTH, before + _SMALLEST_GROWTH):
                self.find("bigger", WARNING, f"{what} grew from {_mib(before)} to {_mib(after)}")
        sizes["host memory to build"] = (old.built.host_bytes, new.built.host_bytes)
        if self.both_ran:
            sizes["host memory to run"] = (old.ran.host_bytes, new.ran.host_bytes)
        told = [f"{what} {_mib(before)} to {_mib(after)}" for what, (before, after) in sizes.items()]
        return "; ".join([*told, f"build time {old.built.seconds:.2f} s to {new.built.seconds:.2f} s"])

    def _engine(self) -> str:
        load = self.seen.engine_load
        if not self.both_ran:
            return ""
        if load is None or not (load.step is Step.OK or load.step.is_failure):
            reason = f"the old engine was not tried in {self.new}: {load.message if load else 'it was not at hand'}"
            self.gap(reason, "Run both releases together.", Depth.EXECUTE, "engine-untried")
            return ""
        if load.step is Step.OK:
            return f"{self.old}'s engine loads in {self.new}"
        message = f"{self.old}'s engine does not load in {self.new}: {load.message}"
        self.find("engine-needs-rebuild", ERROR if self.model.settings.version_compatible else NOTE, message)
        return message


def _computes_in(side: Side, file: ModelFile) -> tuple[str, ...] | None:
    """As observed; or the graph's own types under a strongly typed release, which takes no GPU to know."""
    if side.built.ports:
        return side.built.precisions
    release = side.environment.parsed_release
    return file.precisions if release and has_quirk(Quirk.ALWAYS_STRONGLY_TYPED, release) else None


def _mib(size: int) -> str:
    return f"{size / 2**20:,.2f} MiB"

"""`trtcompat check`: ONNX models under two releases."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from trtcompat.errors import InputError, suggest
from trtcompat.execution.tasks import ModelTask, Task, Work
from trtcompat.protocol import Depth
from trtcompat.store.observations import Comparison, Gpu, Model, Side
from trtcompat.store.runs import RunDirectory, new_run
from trtcompat.store.settings import Check, EnvironmentSpec
from trtcompat.workflows.models import find_models, prepare_models
from trtcompat.workflows.session import Options, Published, Session, open_session

_NEED_BOTH_RELEASES = (Check.DIVERGENCE, Check.LATENCY, Check.ENGINE)


@dataclass(frozen=True)
class ModelChoices:
    checks: str = ""
    overrides: dict[str, Any] = field(default_factory=dict)
    """Model settings that outrank the matrix file's."""
    fresh: bool = False

    def selected(self, default: Sequence[Check] = tuple(Check)) -> tuple[Check, ...]:
        """Everything rests on the build, and tracing on the outputs."""
        names = {name.strip() for name in self.checks.split(",") if name.strip()} or {check.value for check in default}
        for name in names - set(Check):
            raise InputError(f'--checks: there is no check "{name}". {suggest(name, map(str, Check))}')
        names |= {Check.BUILD.value} | ({Check.OUTPUTS.value} if Check.DIVERGENCE in names else set())
        return tuple(check for check in Check if check in names)


def required_depth(options: Options, checks: Sequence[Check]) -> Depth:
    """Execute, unless no selected check executes anything."""
    return options.require or max((check.needs for check in checks), key=lambda depth: depth.rank)


def model_task(
    model: Model,
    source: EnvironmentSpec | None,
    target: EnvironmentSpec,
    checks: tuple[Check, ...],
    options: Options,
    fresh: bool,
) -> ModelTask:
    # A contract is best read from the engines, where there is a GPU to load them.
    execute = options.require is Depth.EXECUTE or bool(set(checks) - {Check.BUILD, Check.PRECISION})
    return ModelTask(model=model, source=source, target=target, checks=checks, execute=execute, fresh=fresh)


def check(
    paths: Sequence[Path],
    source: str,
    target: str,
    choices: ModelChoices,
    options: Options,
    baseline: Path | None = None,
) -> Published:
    files, new = find_models(paths), options.matrix.environment(target)
    if choices.overrides.get("to_model") and len(files) > 1:
        raise InputError("--to-model goes with one model. For several, set to_model for each in the matrix file.")
    stored = _Baseline(baseline, source, options) if baseline else None
    if not (stored or source):
        raise InputError("say what to compare with: --from RELEASE, or --baseline RUN.")
    old = None if stored else options.matrix.environment(source)
    checks = choices.selected([one for one in Check if not (stored and one in _NEED_BOTH_RELEASES)])
    with open_session(options) as session:
        models, problems = prepare_models(
            session, files, choices.overrides, options.matrix.project, lambda: session.executor.warm_up(old, new)
        )
        tasks: list[Task] = [model_task(model, old, new, checks, options, choices.fresh) for model in models]
        work = session.everywhere(tasks)
        _, comparisons = session.carry_out(stored.stand_in(work, session, problems) if stored else work)
        run = new_run(
            "check",
            source=stored.source if stored else source,
            target=target,
            require=required_depth(options, checks),
            comparisons=comparisons,
            bad_inputs=problems,
        )
        return session.publish(run)


def is_side(side: Side, name: str) -> bool:
    """Whether a user means this side by an environment's name, or by a release spelled in full or in part."""
    return name == side.environment.name or f"{side.environment.release}.".startswith(f"{name}.")


class _Baseline:
    """A stored run that speaks for the old release."""

    def __init__(self, path: Path, source: str, options: Options) -> None:
        self.directory = RunDirectory.holding(path)
        if self.directory.folder.resolve() == options.out.resolve():
            raise InputError(f"this run would replace its own baseline in {options.out}: give another --out.")
        self.run = self.directory.load()
        self.source = source or self.run.target
        sides = [side for one in self.run.comparisons for side in (one.source, one.target)]
        if not any(is_side(side, self.source) for side in sides):
            known = dict.fromkeys(side.environment.name for side in sides)
            raise InputError(f'{path} has no model results for "{self.source}". {suggest(self.source, known)}')

    def stand_in(self, work: Work, session: Session, problems: dict[str, str]) -> Work:
        usable = []
        for task, gpu in work:
            assert isinstance(task, ModelTask)
            try:
                usable.append((self._task(task, gpu, session), gpu))
            except InputError as error:
                problems[task.model.name] = str(error)
                session.say(f"{task.model.name}: {error}")
        return usable

    def _task(self, task: ModelTask, gpu: Gpu | None, session: Session) -> ModelTask:
        model = task.model
        found: list[tuple[Comparison, Side]] = [
            (one, side)
            for one in self.run.comparisons
            for side, file in ((one.target, one.model.target), (one.source, one.model.source))
            if is_side(side, self.source) and file.identity == model.source.identity
        ]
        if not found:
            raise InputError(
                f"the baseline has no results under {self.source} for this file: it was made from another."
            )
        found = [pair for pair in found if _has_same_inputs(pair[0].model, model)]
        if not found:
            raise InputError("the baseline was run on other inputs: give the shapes, seed and inputs that it had.")
        stored, side = max(found, key=lambda pair: bool(gpu) and pair[0].place.gpu_name == (gpu and gpu.name))
        if gpu and stored.place.gpu_name != gpu.name:
            session.say(f"{model.name}: the baseline ran on {stored.place.gpu_name}, and this is {gpu.name}")
        for digest in stored.blobs():
            session.cache.blobs.copy_in(digest, self.directory.tensors.path(digest))
        # Its own inputs, whatever this version of trtcompat would generate.
        return msgspec.structs.replace(
            task, model=msgspec.structs.replace(model, feeds=stored.model.feeds), baseline=side
        )


def _has_same_inputs(stored: Model, model: Model) -> bool:
    if stored.settings.inputs or model.settings.inputs:
        return list(stored.feeds.cases.values()) == list(model.feeds.cases.values())
    return stored.settings.input_choices == model.settings.input_choices

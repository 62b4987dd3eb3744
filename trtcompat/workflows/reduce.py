"""`trtcompat reduce`: the smallest part of a model that still fails, as a report that NVIDIA can act on."""

import dataclasses
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from trtcompat.compare.numerics.shrinking import shrink
from trtcompat.errors import InputError, MachineError
from trtcompat.execution.host import TOOLS
from trtcompat.execution.model_reader import ModelReader
from trtcompat.protocol import Step
from trtcompat.protocol.jobs import CutPart, Failure
from trtcompat.report.reproducer import FILES, Fault, Reproducer, render_reproducer
from trtcompat.store.observations import Model
from trtcompat.store.owned import OwnedFiles
from trtcompat.store.settings import ModelSettings
from trtcompat.text import plural, printable
from trtcompat.workflows.faults import FaultFinder, Inconclusive
from trtcompat.workflows.models import settings_of
from trtcompat.workflows.options import Options
from trtcompat.workflows.publishing import locking
from trtcompat.workflows.session import Session, open_session

DEFAULT_TIME_LIMIT = 1800
_CASES_TRIED_ALONE = 3
# The settings that are about the whole model's inputs and outputs, or that the script does not apply.
_LEFT_OUT = (
    *("tolerances", "metric", "profiles", "input_formats", "output_formats"),
    *("tactic_sources", "hardware_compatibility", "not_honoured", "calibration_cache", "int8_fallback"),
)


def reduce(
    path: Path,
    source: str,
    target: str,
    out: Path,
    options: Options,
    overrides: dict[str, Any] | None = None,
    time_limit: float = DEFAULT_TIME_LIMIT,
) -> Reproducer:
    """Write the reproducer to `out`. Raises InputError if there is no fault, and MachineError if that is unknown."""
    if path.is_dir():
        raise InputError(f"{path} is a folder: reduce takes one model.")
    old, new = options.matrix.environment(source), options.matrix.environment(target)
    with locking(out), open_session(dataclasses.replace(options, scheduler="")) as session:
        files, host = OwnedFiles(out, tuple), session.executor.home
        files.check(FILES)
        if files.has("run.json") or (out / "model.onnx").resolve() == path.resolve():
            raise InputError(f"{out} holds {'a report' if files.has('run.json') else path}: give another --out.")
        session.executor.warm_up(old, new)
        finder, model = FaultFinder(host, old, new), _read(session, path, overrides or {})
        try:
            fault = finder.find(model)
        except Inconclusive as error:
            raise MachineError(
                f"{model.name} cannot be reduced here: {error}. Run it on a GPU, or `check` it."
            ) from None
        if fault is None:
            raise InputError(f"{model.name} has no fault to reduce under {new.name}. Give the settings that show it.")
        session.say(f"{model.name}: {fault.description}")
        reproducer = _Search(session, finder, model, fault, time.monotonic() + time_limit).find()
        contents = render_reproducer(reproducer, lambda blob: host.blob_path(blob).read_bytes())
        files.write(contents)
        files.remove(name for name in files.names if name not in contents)
        return reproducer


def _read(session: Session, path: Path, overrides: dict[str, Any]) -> Model:
    try:
        settings = settings_of(session, path, overrides)
        model = ModelReader(session.executor.home, fresh=False).read(printable(str(path)), path, settings)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if model.is_converted:
        raise InputError(
            f"{model.name} has a `to_model`, and reduce takes one file: give it {model.settings.to_model}."
        )
    own = {
        name: default for name in _LEFT_OUT if getattr(settings, name) != (default := getattr(ModelSettings(), name))
    }
    if own:
        session.say(f"{model.name}: reducing without its {', '.join(own)}")
    source, target = (replace(file, calibration_cache=None) for file in (model.source, model.target))
    return replace(model, settings=replace(settings, **own), source=source, target=target)


@dataclass
class _Search:
    session: Session
    finder: FaultFinder
    model: Model
    fault: Fault
    deadline: float
    trials: int = 0
    best: tuple[Reproducer, Model] | None = None
    """The last part that had the fault."""
    must_build_before: bool = False
    """Whether a part counts only if the old release builds it."""

    def find(self) -> Reproducer:
        """The part of a regression must be a regression. That seldom takes asking the old release about every part."""
        reproducer, part = self._shrink()
        if self.fault.comparison:
            return reproducer
        old = self.finder.build_under_the_old_release(part)
        if old.step is not Step.OK and self.finder.build_under_the_old_release(self.model).step is Step.OK:
            self.must_build_before = True
            return self._shrink()[0]
        return dataclasses.replace(reproducer, fault=dataclasses.replace(reproducer.fault, old=old))

    def _shrink(self) -> tuple[Reproducer, Model]:
        """Fix the shapes, then drop nodes, then replace weights, each as far as the fault survives."""
        whole = CutPart(self.model.target.file.path, self.model.feeds.cases)
        fixed = [dataclasses.replace(whole, only_case=case) for case in list(whole.cases)[:_CASES_TRIED_ALONE]]
        request = next((one for one in (*fixed, whole) if self._fails(one)), None)
        if request is None or self.best is None:
            raise MachineError(
                f"the fault of {self.model.name} does not show in a copy of it, so it cannot be reduced. That happens "
                "if it comes and goes, or if the model is over 2 GB. Report the model as it is."
            )
        whole_count = len(self.best[0].part.nodes)
        nodes = shrink(
            self._start(request, self.best[0]), self._trying(lambda some: dataclasses.replace(request, nodes=some))
        )
        cut = dataclasses.replace(request, nodes=nodes)
        is_smallest = time.monotonic() < self.deadline
        self._fails(cut)
        real = self.best[0].part.weights
        if real and not self._fails(dataclasses.replace(cut, real_weights=())):
            real = shrink(real, self._trying(lambda some: dataclasses.replace(cut, real_weights=some)))
            self._fails(dataclasses.replace(cut, real_weights=real))
        reproducer, part = self.best
        return dataclasses.replace(
            reproducer, whole_nodes=whole_count, is_smallest=is_smallest, trials=self.trials
        ), part

    def _start(self, request: CutPart, whole: Reproducer) -> tuple[int, ...]:
        """The nodes that TensorRT's message names, if they alone have the fault, and otherwise all."""
        names = {
            node: label.rpartition(" (")[0] for node, label in zip(whole.part.nodes, whole.part.labels, strict=True)
        }
        named = tuple(node for node, name in names.items() if name in whole.fault.description)
        return named if named and self._fails(dataclasses.replace(request, nodes=named)) else whole.part.nodes

    def _trying(self, request_for: Callable[[Any], CutPart]) -> Callable[[Any], bool]:
        return lambda some: time.monotonic() < self.deadline and self._fails(request_for(some))

    def _fails(self, request: CutPart) -> bool:
        """Whether that part has the model's fault. If so, it becomes the best so far."""
        host, whole = self.finder.host, self.model
        self.trials += 1
        part = host.ask(None, TOOLS, request, whole.settings.timeout)
        if isinstance(part, Failure):
            self.session.say(f"a part could not be cut out: {part.message}")
            return False
        if not request.only_case:  # The profile that was given can be wider than the cases.
            given = {name: one for name, one in whole.feeds.shapes.items() if name in part.feeds.shapes}
            part = dataclasses.replace(part, feeds=dataclasses.replace(part.feeds, shapes=part.feeds.shapes | given))
        host.say(f"trial {self.trials}: {plural(len(part.nodes), 'node')}", passing=True)
        try:
            file = ModelReader(host, fresh=False).describe(host.blob_path(part.model), None, ())[0]
        except InputError:
            return False
        source, target = (replace(file, plugins=one.plugins) for one in (whole.source, whole.target))
        model = replace(whole, source=source, target=target, feeds=part.feeds)
        fault = self.finder.find_like(model, self.fault)
        if fault and self.must_build_before:
            old = self.finder.build_under_the_old_release(model)
            fault = dataclasses.replace(fault, old=old) if old.step is Step.OK else None
        if fault:
            reproducer = Reproducer(
                part=part,
                fault=fault,
                settings=whole.settings,
                source=host.environment(self.finder.source).info,
                target=host.environment(self.finder.target).info,
                gpu=host.gpu,
                real_weights=part.weights if request.real_weights is None else request.real_weights,
            )
            self.best = reproducer, model
        return fault is not None

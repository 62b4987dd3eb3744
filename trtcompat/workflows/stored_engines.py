"""`check --engines`: two engines that exist already, each under the release that built it."""

import dataclasses
import shutil
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from trtcompat.engine_header import EngineHeader, read_engine_header
from trtcompat.errors import InputError
from trtcompat.execution.comparisons import ModelTask
from trtcompat.execution.model_reader import ModelReader, head_of
from trtcompat.execution.stored_engines import EnginesRead, ReadEnginesTask, StoredEngine
from trtcompat.execution.tasks import Work
from trtcompat.matrix.model import override
from trtcompat.protocol import Step
from trtcompat.protocol.jobs import EngineDescription
from trtcompat.protocol.values import UNDISCLOSED, Blob
from trtcompat.releases import Release
from trtcompat.store.observations import Built, Gpu, Model, ModelFile, Place
from trtcompat.store.plan import PlannedModelFile
from trtcompat.store.settings import Check, EnvironmentSpec, ModelSettings
from trtcompat.workflows.given_engines import GivenEngine, has_the_same_tensors, model_for, name_at, task_for
from trtcompat.workflows.models import name_of, settings_of
from trtcompat.workflows.session import Session, of_kind

_FIRST_WITH_A_RELEASE_IN_ITS_ENGINES = (8, 6)
_WHY_ENGINES_DO_NOT_LOAD = (
    "An engine needs the kind of GPU that built it (--gpus), its plugins (--plugin, --to-plugin) and, if it was built "
    "version-compatible, --version-compatible."
)


@dataclass(frozen=True)
class StoredEngines:
    """What `check --engines` was given."""

    paths: tuple[Path, Path]
    reference: Path | None
    releases: tuple[EnvironmentSpec, EnvironmentSpec]
    checks: tuple[Check, ...]
    overrides: dict[str, Any]
    fresh: bool

    def prepare(self, session: Session) -> tuple[Work, dict[str, str]]:
        """Load both engines on each GPU. Returns the checks that are to be done, and what is wrong with the input."""
        old, new = (name_of(path, session.options.matrix.project) for path in self.paths)
        name, work = f"{old} -> {new}", list[tuple[ModelTask, Gpu | None]]()
        settings = (
            settings_of(session, self.reference, self.overrides)
            if self.reference
            else override(ModelSettings(), self.overrides)
        )
        try:
            task = self._reading_task(session, (old, new), settings)
            for gpu in session.executor.gpus:
                if engines := _load(session, task, gpu):
                    work += [(one, gpu) for one in self._tasks(session, name, engines, settings)]
        except InputError as error:
            session.plan.append(PlannedModelFile(name))
            session.say(f"{name}: {error}")
            return (), {name: str(error)}
        return work, {}

    def _reading_task(self, session: Session, names: Sequence[str], settings: ModelSettings) -> ReadEnginesTask:
        reader, releases = ModelReader(session.executor.home, fresh=False), list(map(session.release_of, self.releases))
        headers = [_header(path, name) for path, name in zip(self.paths, names, strict=True)]
        for side, option in enumerate(("--from", "--to")):
            if not (
                _can_load(releases[side], headers[side]) or (settings.version_compatible and headers[side].release)
            ):
                are_swapped = all(map(_can_load, releases, reversed(headers)))
                remedy = "give the old engine first" if are_swapped else f"give {option} {headers[side].release or 8.5}"
                raise InputError(
                    f"{names[side]} was built by TensorRT {headers[side].release or 'before 8.6'}, and {option} names "
                    f"{releases[side]}: {remedy}."
                )
        plugins = (settings.plugins, settings.to_plugins or settings.plugins)
        old, new = (
            StoredEngine(name, *_keep_plan(session, path, header), spec, reader.plugins(libraries))
            for name, path, header, spec, libraries in zip(
                names, self.paths, headers, self.releases, plugins, strict=True
            )
        )
        return ReadEnginesTask(old, new, settings)

    def _tasks(
        self, session: Session, name: str, engines: tuple[GivenEngine, GivenEngine], settings: ModelSettings
    ) -> Iterator[ModelTask]:
        """One for each profile of the old engine."""
        old, new = engines
        try:
            declared = (
                self.reference and ModelReader(session.executor.home, fresh=False).inspect(self.reference)[1].ports
            )
        except InputError as error:
            raise InputError(f"the reference {self.reference}: {error}") from None
        if declared and not has_the_same_tensors(declared, old):
            ours, theirs = (", ".join(port.name for port in ports) for ports in (declared, old.built.ports))
            raise InputError(
                f"{self.reference} has the inputs and outputs {ours}, and the old engine has {theirs}: give the model "
                "that it was built from, or none."
            )
        for profile in range(len(old.profiles)):
            model = model_for(session, name_at(name, profile), old, profile, self.reference, settings, self.overrides)
            pair = _with_precisions(old, model, model.source), _with_precisions(new, model, model.target)
            yield task_for(model, pair, self.releases, self.checks, fresh=self.fresh)


def _header(path: Path, name: str) -> EngineHeader:
    header = read_engine_header(head_of(path, name))
    if header is None:
        raise InputError(f"{name} is not a TensorRT engine: give the file that --saveEngine or your program wrote.")
    if header.is_truncated(path.stat().st_size):
        raise InputError(f"{name} is cut short: copy or build it again.")
    return header


def _can_load(release: Release, header: EngineHeader) -> bool:
    if header.release:
        return release.agrees_with(header.release)
    return release.flavor is header.flavor and release.series < _FIRST_WITH_A_RELEASE_IN_ITS_ENGINES


def _keep_plan(session: Session, path: Path, header: EngineHeader) -> tuple[Blob, int]:
    """Copy the engine into the cache, without the metadata that some exporters put in front. Also returns its size."""
    copy = session.executor.home.work / uuid.uuid4().hex
    with path.open("rb") as file, copy.open("wb") as plan:
        file.seek(header.offset)
        shutil.copyfileobj(file, plan)
    return Blob(session.cache.blobs.adopt(copy)), path.stat().st_size - header.offset


def _load(session: Session, task: ReadEnginesTask, gpu: Gpu | None) -> tuple[GivenEngine, GivenEngine] | None:
    """None if they could not be tried, which leaves the session unfinished."""
    if gpu is None:
        session.unfinished.append(f"{task.source.name} and {task.target.name} were not compared: that takes a GPU")
        return None
    for seen in of_kind(EnginesRead, session.observe([(task, gpu)], planned=False)):
        for engine, read in ((task.source, seen.source), (task.target, seen.target)):
            if read.failure is None:
                continue
            where = f"under {engine.environment.name} on {Place(gpu=gpu).gpu_name}: {read.failure.message.rstrip('.')}"
            if read.failure.kind.is_failure:
                raise InputError(f"{engine.name} does not load {where}. {_WHY_ENGINES_DO_NOT_LOAD}")
            session.unfinished.append(f"{engine.name} was not loaded {where}")
        if seen.source.description and seen.target.description:
            return _given(task.source, seen.source.description), _given(task.target, seen.target.description)
    return None


def _given(engine: StoredEngine, found: EngineDescription) -> GivenEngine:
    """Its precisions are still only what its layers say, and may include UNDISCLOSED."""
    precisions = tuple(found.layer_precisions) or (UNDISCLOSED,)
    built = Built(
        Step.OK,
        ports=found.ports,
        precisions=precisions,
        plan=engine.plan,
        plan_bytes=engine.plan_bytes,
        is_stored=True,
    )
    return GivenEngine(built, found.profiles)


def _with_precisions(engine: GivenEngine, model: Model, file: ModelFile) -> GivenEngine:
    """Those that its outputs are judged by. Where it does not disclose them, the settings and the ONNX file say."""
    asked, precisions = model.settings.precision, set(engine.built.precisions)
    if UNDISCLOSED in precisions:
        precisions = (precisions - {UNDISCLOSED}) | {"fp32", *file.precisions, *filter(None, [asked])}
    precisions = precisions - {"tf32"} if asked == "fp32" else precisions | {"tf32"}
    return dataclasses.replace(engine, built=replace(engine.built, precisions=tuple(sorted(precisions))))

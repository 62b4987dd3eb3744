"""Build and run one model under one release. Nothing here is cached."""

import dataclasses
from collections.abc import Iterable, Sequence
from pathlib import PurePath

import msgspec

from trtcompat.execution.host import Host
from trtcompat.execution.supervisor import OnEvent
from trtcompat.protocol import Step
from trtcompat.protocol.jobs import (
    BeginBuild,
    BuildEngine,
    EngineFile,
    EngineLoaded,
    Event,
    Failure,
    NetworkParsed,
    Reply,
    Request,
    RunEngine,
)
from trtcompat.protocol.values import Blob, Feeds, Tensors
from trtcompat.quirks import times_tactics
from trtcompat.store.files import Blobs
from trtcompat.store.observations import Built, File, ModelFile, Ran
from trtcompat.store.settings import EnvironmentSpec, ModelSettings


def model_paths(host: Host, file: ModelFile, spec: EnvironmentSpec | None) -> tuple[str, tuple[str, ...]]:
    """The model and its plugin libraries, where the environment can see them."""
    model = f"model/{PurePath(file.file.path).name}"
    weights = {f"model/{name}": one for name, one in file.weights.items()}
    if folder := host.stage({model: file.file, **weights}, spec):
        return str(folder / model), visible_paths(host, file.plugins, spec)
    return file.file.path, visible_paths(host, file.plugins, spec)


def visible_paths(host: Host, files: Sequence[File], spec: EnvironmentSpec | None) -> tuple[str, ...]:
    """Where the environment can see these files of the user's. If they must be copied, they lie in one folder."""
    named = {PurePath(file.path).name: file for file in files}
    folder = host.stage(named, spec)
    return tuple(str(folder / name) for name in named) if folder else tuple(file.path for file in files)


def failed_run(failure: Failure) -> Ran:
    return Ran(step=failure.kind, message=failure.message)


class EngineJobs:
    """The jobs for one model file in one environment. They all go to the worker named `slot`."""

    def __init__(
        self, host: Host, spec: EnvironmentSpec, slot: str, file: ModelFile, feeds: Feeds, settings: ModelSettings
    ) -> None:
        self.host, self.spec, self.slot = host, spec, slot
        self.file, self.feeds, self.settings = file, feeds, settings

    @property
    def times_tactics(self) -> bool:
        """Whether its builder chooses each layer's kernel by timing candidates on the GPU, which makes builds slow."""
        return times_tactics(self.host.environment(self.spec).release)

    def build(self, keep: Blobs) -> tuple[Built, Failure | None]:
        """Build the model as it would be shipped, with the engine going to `keep`. A failure is also given whole."""
        return self._build(keep, self._request())

    def build_for_search(
        self, *, part: Blob | None = None, mark_unfused: bool = False, mark_outputs: Iterable[str] = ()
    ) -> tuple[Built, Failure | None]:
        """Build a piece or a marked form of the model, only to locate a fault. Such builds share tactic timings."""
        request = dataclasses.replace(
            self._request(), part=part, mark_unfused=mark_unfused, mark_outputs=tuple(mark_outputs), reuse_timings=True
        )
        return self._build(self.host.scratch, request)

    def failure_before_timing(self, part: Blob | None = None) -> Failure | None:
        """How a build of the model, or of a piece of it, fails before any tactic is timed. It goes no further."""
        request = BeginBuild(dataclasses.replace(self._request(), part=part))
        reply = self.host.ask(self.spec, self.slot, request, self.settings.timeout)
        return reply if isinstance(reply, Failure) else None

    def run(self, plan: str, cases: dict[str, Tensors], keep: Blobs, *, thorough: bool = False) -> Ran:
        events: list[Event] = []
        reply = self.use(RunEngine(self.engine(plan), cases, thorough), keep, events.append)
        loaded = next((event for event in events if isinstance(event, EngineLoaded)), EngineLoaded((), {}))
        ran = failed_run(reply) if isinstance(reply, Failure) else Ran(step=Step.OK, thorough=thorough, **vars(reply))
        return msgspec.structs.replace(ran, **vars(loaded))

    def engine(self, plan: str) -> EngineFile:
        plugins = visible_paths(self.host, self.file.plugins, self.spec)
        return EngineFile(Blob(plan), plugins, self.settings.version_compatible, self.feeds.profile)

    def use(
        self, request: Request[Reply], keep: Blobs | None = None, on_event: OnEvent | None = None
    ) -> Reply | Failure:
        """Do a job on an engine."""
        reply = self.host.ask(self.spec, self.slot, request, self.settings.timeout, keep=keep, on_event=on_event)
        if isinstance(reply, Failure):
            self.stop()  # A CUDA error can stay with its process.
        return reply

    def stop(self) -> None:
        if self.host.environment(self.spec).python:
            self.host.worker(self.spec, self.slot).stop()

    def _request(self) -> BuildEngine:
        settings, cache = self.settings, self.file.calibration_cache
        return BuildEngine(
            *model_paths(self.host, self.file, self.spec),
            version_compatible=settings.version_compatible,
            shapes=self.feeds.shapes,
            values=self.feeds.values,
            graph_precisions=self.file.precisions,
            precision=settings.precision,
            typing=settings.typing,
            options=settings.build_options,
            calibration_cache=visible_paths(self.host, [cache], self.spec)[0] if cache else "",
        )

    def _build(self, keep: Blobs, request: BuildEngine) -> tuple[Built, Failure | None]:
        events: list[Event] = []
        reply = self.host.ask(self.spec, self.slot, request, self.settings.timeout, keep=keep, on_event=events.append)
        parsed = next((vars(event) for event in events if isinstance(event, NetworkParsed)), {})
        if not isinstance(reply, Failure):
            return Built(step=Step.OK, **parsed, **vars(reply)), None
        shortfall = self.host.environment(self.spec).info.shortfall if reply.kind is Step.NOT_RUN else ""
        return Built(step=reply.kind, message=shortfall or reply.message, node=reply.node, **parsed), reply

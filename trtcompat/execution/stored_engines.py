"""The task that loads two engines of the user's, each under its own release, to learn how they are run."""

from collections.abc import Iterable

from trtcompat.execution.engines import visible_paths
from trtcompat.execution.host import NEW, OLD, Host
from trtcompat.execution.tasks import Task
from trtcompat.protocol.jobs import DescribeEngine, EngineDescription, EngineFile, Failure
from trtcompat.protocol.values import Blob
from trtcompat.store.observations import File, Observation
from trtcompat.store.settings import EnvironmentSpec, ModelSettings, Stored


class StoredEngine(Stored, frozen=True):
    name: str
    plan: Blob
    plan_bytes: int
    environment: EnvironmentSpec
    plugins: tuple[File, ...]


class EngineRead(Stored, frozen=True):
    """One of the two is set."""

    description: EngineDescription | None = None
    failure: Failure | None = None


class EnginesRead(Observation, frozen=True):
    """It only informs the workflow. What a run stores is the comparison of the two engines."""

    source: EngineRead
    target: EngineRead


class ReadEnginesTask(Task[EnginesRead], frozen=True):
    source: StoredEngine
    target: StoredEngine
    settings: ModelSettings

    def __str__(self) -> str:
        return f"loading {self.source.name} and {self.target.name}"

    def files(self) -> Iterable[File]:
        return *self.source.plugins, *self.target.plugins

    def blobs(self) -> set[str]:
        return {self.source.plan, self.target.plan}

    def observe(self, host: Host) -> EnginesRead:
        return EnginesRead(self._read(host, self.source, OLD), self._read(host, self.target, NEW))

    def _read(self, host: Host, engine: StoredEngine, slot: str) -> EngineRead:
        spec = engine.environment
        file = EngineFile(engine.plan, visible_paths(host, engine.plugins, spec), self.settings.version_compatible)
        reply = host.ask(spec, slot, DescribeEngine(file), self.settings.timeout)
        if engine.plugins or isinstance(reply, Failure):  # Neither a plugin nor a CUDA error may reach the next job.
            host.stop_workers()
        if isinstance(reply, Failure):
            return EngineRead(failure=Failure(reply.kind, host.environment(spec).info.shortfall or reply.message))
        return EngineRead(description=reply)

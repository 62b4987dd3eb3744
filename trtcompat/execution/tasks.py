"""The units of work that an executor places on hosts. Each is plain data, so it can be listed, hashed and sent."""

from collections.abc import Callable, Iterator, Sequence
from typing import Protocol

from trtcompat.errors import MachineError
from trtcompat.execution.host import Host
from trtcompat.store.observations import Cell, Comparison, File, Gpu, Model, Side, blobs_of
from trtcompat.store.settings import Check, EnvironmentSpec, Stored

SUITES = ("snapshot", "allocator", "debug_listener")


class UserTests(Stored, frozen=True):
    root: str
    paths: tuple[str, ...]
    """Relative to `root`."""
    files: dict[str, File] = {}
    """The project by relative path, for a host or a container that cannot see `root`."""


class SuiteTask(Stored, frozen=True, tag=True):
    environment: EnvironmentSpec
    suites: tuple[str, ...]
    timeout: float
    tests: UserTests | None = None
    keyword: str = ""
    operators: bool = False

    def __str__(self) -> str:
        return f"the tests under {self.environment.name}"

    def files(self) -> Iterator[File]:
        yield from self.tests.files.values() if self.tests else ()

    def blobs(self) -> set[str]:
        return set()


class ModelTask(Stored, frozen=True, tag=True):
    """Both releases are in one task, so that they are timed on one GPU."""

    model: Model
    source: EnvironmentSpec | None
    target: EnvironmentSpec
    checks: tuple[Check, ...]
    execute: bool
    baseline: Side | None = None
    """Stored observations that stand in for `source`."""
    fresh: bool = False

    def __str__(self) -> str:
        return self.model.name

    def files(self) -> Iterator[File]:
        yield from (*self.model.source.files, *self.model.target.files)

    def blobs(self) -> set[str]:
        stored = self.baseline.ran.blobs() if self.baseline else set()
        return {*blobs_of(self.model.feeds.cases), *stored, self.model.source.nodes, self.model.target.nodes}


Task = SuiteTask | ModelTask
Observation = Cell | Comparison
Work = Sequence[tuple[Task, Gpu | None]]


class WorkLost(MachineError):
    """Some tasks could not be done anywhere. The others have been."""


class Executor(Protocol):
    home: Host
    """This machine, where models are read. Every result's tensors end up in its cache."""
    gpus: list[Gpu | None]
    problem: str
    """Why a machine that has GPUs offers none."""

    def warm_up(self, source: EnvironmentSpec | None, target: EnvironmentSpec) -> None: ...

    def run(self, work: Work, receive: Callable[[int, Observation], None]) -> None:
        """Do the work, and pass on each result with its index as it comes, also those that an interruption leaves."""

    def close(self) -> None: ...


def perform(task: Task, host: Host) -> Observation:
    try:
        if isinstance(task, SuiteTask):
            from trtcompat.execution.suites import run_suites

            return run_suites(task, host)
        from trtcompat.execution.comparisons import run_comparison

        return run_comparison(task, host)
    finally:
        host.finish_task()

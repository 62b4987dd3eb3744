"""A run in progress: its executor, the plan that it has made so far, and the work that it could not do."""

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec

from trtcompat.environments.installer import Say
from trtcompat.errors import InputError
from trtcompat.execution.local import LocalExecutor
from trtcompat.execution.tasks import Executor, Task, Work, WorkLost
from trtcompat.releases import Release, parse_release
from trtcompat.store.cache import Cache
from trtcompat.store.observations import Observation, Place, Run
from trtcompat.store.plan import Planned
from trtcompat.store.settings import EnvironmentSpec
from trtcompat.workflows.options import Options
from trtcompat.workflows.origin import origin_of
from trtcompat.workflows.publishing import Interrupted, Published, as_unfinished, begin, claiming, publish

_Seen = TypeVar("_Seen", bound=Observation)


@dataclass
class Session:
    options: Options
    cache: Cache
    executor: Executor
    run: Run | None = None
    """What was asked for, with no observations yet. None if the session publishes nothing."""
    plan: list[Planned] = field(default_factory=list)
    unfinished: list[str] = field(default_factory=list)
    interrupted: bool = False

    @property
    def say(self) -> Say:
        return self.options.progress

    def release_of(self, spec: EnvironmentSpec) -> Release:
        """As it is stated, or else as its interpreter says."""
        if spec.tensorrt:
            return parse_release(spec.tensorrt)
        environment = self.executor.home.environment(spec)
        if environment.release is None:
            raise InputError(
                f"the release of {spec.name} is unknown: {environment.info.shortfall}. State `tensorrt` for it."
            )
        return environment.release

    def everywhere(self, tasks: Iterable[Task[Any]]) -> Work:
        """Each task once on each selected GPU."""
        return [(task, gpu) for task in tasks for gpu in self.executor.gpus]

    def observe(self, work: Work, *, planned: bool = True) -> list[Observation]:
        """Add the work to the stored plan, and do it. After Ctrl-C it returns what is done, and sets `interrupted`.

        Work that is not `planned` only informs the workflow, and its observations stay out of the run.
        """
        results: dict[int, Observation] = {}

        def receive(index: int, result: Observation) -> None:
            (task, gpu), results[index] = work[index], result
            self.say(f"[{len(results)}/{len(work)}] {task} on {Place(gpu=gpu).gpu_name}")

        try:
            if planned:
                self.plan += [task.planned(Place(gpu=gpu).gpu_name) for task, gpu in work]
            if planned and self.run and self.options.out:
                publish(as_unfinished(self.conclude(self.run)), self.cache.blobs, self.options.out)
            self.executor.run(work, receive)
        except WorkLost as error:
            self.unfinished.append(str(error))
        except KeyboardInterrupt:
            self.interrupted = True
            self.unfinished.append("it was interrupted")
        return [results[index] for index in sorted(results)]

    def conclude(self, run: Run) -> Run:
        """The run as it is judged: with its plan, the work that was left undone, and the waivers."""
        matrix = self.options.matrix
        return msgspec.structs.replace(
            run,
            plan=tuple(self.plan),
            unfinished=(*run.unfinished, *self.unfinished),
            waivers=matrix.waivers,
            matrix_file=str(matrix.file.absolute()) if matrix.file else "",
        )

    def publish(self, **observations: Any) -> Published:
        """Judge and store the run with these fields. Raises `Interrupted` afterwards if it was interrupted."""
        assert self.run is not None
        run = self.conclude(msgspec.structs.replace(self.run, **observations))
        published = publish(run, self.cache.blobs, self.options.out)
        if self.interrupted:
            raise Interrupted(published)
        return published


def of_kind(kind: type[_Seen], observations: Sequence[Observation]) -> tuple[_Seen, ...]:
    return tuple(one for one in observations if isinstance(one, kind))


@contextlib.contextmanager
def open_session(options: Options, run: Run | None = None) -> Iterator[Session]:
    """With a `run`, the output folder is claimed for it, and shows it as unfinished until it is published."""
    with claiming(options.out if run else None):
        if run:
            run = msgspec.structs.replace(run, origin=run.origin or origin_of(options.matrix.project))
            begin(run, options.out)
        cache = Cache()
        with contextlib.closing(_executor(options, cache)) as executor:
            if executor.problem:
                options.progress(executor.problem)
            yield Session(options, cache, executor, run)


def _executor(options: Options, cache: Cache) -> Executor:
    gpus = options.gpus or options.matrix.gpus
    if not options.scheduler:
        return LocalExecutor(cache, gpus, options.wheels, options.progress)
    from trtcompat.execution.fleet.client import FleetExecutor

    return FleetExecutor(cache, options.scheduler, gpus, options.tls, options.progress)

"""The task that observes one environment: its API, its depth, trtcompat's suites and the user's tests."""

from collections.abc import Iterable

from trtcompat.catalog.surface import Surface
from trtcompat.environments.children import Cancelled
from trtcompat.environments.plans import allowed_depth
from trtcompat.execution.host import TESTS, Host
from trtcompat.execution.tasks import Task
from trtcompat.execution.testing import PytestRun
from trtcompat.protocol import Depth
from trtcompat.protocol.jobs import DepthReached, DescribeEnvironment, Event, Failure, SurfaceRead
from trtcompat.store.observations import Cell, File, Gpu, OperatorResult
from trtcompat.store.plan import PlannedCell
from trtcompat.store.settings import EnvironmentSpec, Stored

_DESCRIBE_SECONDS = 600
INTERRUPTED = "the run was interrupted"


class UserTests(Stored, frozen=True):
    root: str
    paths: tuple[str, ...]
    """Relative to `root`."""
    files: dict[str, File] = {}
    """The project by relative path, for a host or a container that cannot see `root`."""


class SuiteTask(Task[Cell], frozen=True):
    environment: EnvironmentSpec
    suites: tuple[str, ...]
    timeout: float
    tests: UserTests | None = None
    keyword: str = ""
    operators: bool = False
    is_baseline: bool = False
    baseline: str = ""
    """These two place it in an upgrade. See `PlannedCell`."""
    known_problems: tuple[str, ...] = ()
    """What is wrong before it starts, such as a GPU whose driver does not answer."""

    def __str__(self) -> str:
        whose = "the" if self.tests else "trtcompat's own"
        return f"{whose} tests under {self.environment.name}"

    def planned(self, gpu_name: str) -> PlannedCell:
        return PlannedCell(
            environment=self.environment.name,
            gpu=gpu_name,
            release=self.environment.tensorrt,
            suites=self.suites,
            tests=self.tests.paths if self.tests else (),
            keyword=self.keyword,
            operators=self.operators,
            is_baseline=self.is_baseline,
            baseline=self.baseline,
        )

    def files(self) -> Iterable[File]:
        return self.tests.files.values() if self.tests else ()

    def cores_when_sharing(self, gpu: Gpu | None) -> int | None:
        return None if gpu else 1

    def observe(self, host: Host) -> Cell:
        """An interruption keeps the results of the tests that have run."""
        cell = _CellInProgress(self, host)
        host.stop_workers()
        try:
            cell.run()
        except Cancelled:
            if not any(run.results for run in cell.pytest_runs):
                raise
            cell.problems.append(INTERRUPTED)
        finally:
            host.stop_workers()
        return cell.record()


class _CellInProgress:
    def __init__(self, task: SuiteTask, host: Host) -> None:
        self.task, self.host, self.spec = task, host, task.environment
        self.depth: Depth | None = None
        self.limit = ""
        self.surface: Surface = {}
        self.problems = list(task.known_problems)
        self.pytest_runs: list[PytestRun] = []
        self.operator_names: list[str] = []
        self.operators: dict[str, OperatorResult] = {}

    def record(self) -> Cell:
        environment = self.host.environment(self.spec)
        return Cell(
            environment=environment.info,
            place=self.host.place,
            allowed=allowed_depth(environment.release, self.host.gpu),
            depth=self.depth,
            limit=self.limit,
            problems=(*self.problems, *(problem for run in self.pytest_runs for problem in run.problems)),
            tests=tuple(result for run in self.pytest_runs for result in run.results),
            operators=self.operators,
            surface=self.surface,
            collected=(*(name for run in self.pytest_runs for name in run.collected), *self.operator_names),
        )

    def run(self) -> None:
        task = self.task
        reply = self.host.ask(self.spec, TESTS, DescribeEnvironment(), _DESCRIBE_SECONDS, on_event=self._note)
        if isinstance(reply, Failure):
            self.limit = f"trying to build and run failed: {reply.message}" if self.depth else reply.message
        if self.depth is None:
            return
        max_depth = self.depth if isinstance(reply, Failure) else Depth.EXECUTE
        if task.suites:
            self._pytest("", task.suites, max_depth)
        if task.tests:
            self._pytest(
                str(self.host.stage(task.tests.files, self.spec) or task.tests.root), task.tests.paths, max_depth
            )
        if task.operators and self.depth.reaches(Depth.BUILD):
            self._operators()

    def _note(self, event: Event) -> None:
        if isinstance(event, SurfaceRead):
            self.surface = event.surface
        elif isinstance(event, DepthReached):
            self.depth, self.limit = event.depth, event.reason

    def _pytest(self, root: str, paths: tuple[str, ...], max_depth: Depth) -> None:
        self.pytest_runs.append(run := PytestRun(self.host, self.spec, root, paths))
        run.run(self.task.keyword, max_depth, self.task.timeout)

    def _operators(self) -> None:
        from trtcompat.execution.operators import run_operator_cases, select_operator_cases

        cases = select_operator_cases(self.host, self.task.keyword)
        self.operator_names = [case.name for case in cases]
        execute = self.depth is Depth.EXECUTE
        self.operators = run_operator_cases(self.host, self.spec, cases, self.task.timeout, execute=execute)

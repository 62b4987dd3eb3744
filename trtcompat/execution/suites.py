"""Run the suites and users' tests in one environment. A crash or a hang is blamed on its test, and the rest go on."""

import contextlib

import msgspec

from trtcompat.catalog.surface import Surface
from trtcompat.environments.children import Cancelled
from trtcompat.environments.plans import allowed_depth
from trtcompat.execution.host import Host
from trtcompat.execution.supervisor import Event, Reply
from trtcompat.execution.tasks import SuiteTask
from trtcompat.protocol import Depth, Outcome, Step
from trtcompat.store.observations import Cell, OperatorResult, TestResult

_ROLE = "tests"
_DESCRIBE_SECONDS = 600
_PYTEST_USAGE_ERROR, _PYTEST_FOUND_NOTHING = 4, 5
INTERRUPTED = "the run was interrupted"


def run_suites(task: SuiteTask, host: Host) -> Cell:
    cell = _CellRun(task, host)
    host.stop_workers()
    try:
        cell.run()
    except Cancelled:
        if not cell.results:
            raise
        cell.problems.append(INTERRUPTED)
    finally:
        host.stop_workers()
    return cell.record()


class _CellRun:
    def __init__(self, task: SuiteTask, host: Host) -> None:
        self.task, self.host, self.spec = task, host, task.environment
        self.depth: Depth | None = None
        self.max_depth = Depth.EXECUTE
        self.limit = ""
        self.surface: Surface = {}
        self.problems: list[str] = []
        self.results: dict[str, TestResult] = {}
        self.operators: dict[str, OperatorResult] = {}

    def record(self) -> Cell:
        environment = self.host.environment(self.spec)
        return Cell(
            environment=environment.info,
            place=self.host.place,
            allowed=allowed_depth(environment.release, self.host.gpu),
            depth=self.depth,
            limit=self.limit,
            problems=tuple(self.problems),
            tests=tuple(self.results.values()),
            operators=self.operators,
            surface=self.surface,
        )

    def run(self) -> None:
        self._describe()
        if self.depth is None:
            return
        task = self.task
        if task.suites:
            self._pytest("", task.suites)
        if task.tests:
            self.host.stop_workers()  # pytest can run only once in a process.
            self._pytest(str(self.host.stage(task.tests.files, self.spec) or task.tests.root), task.tests.paths)
        if task.operators and not self.depth.reaches(Depth.BUILD):
            self.problems.append(f"the operator suite needs build depth, and {self.limit}")
        elif task.operators:
            from trtcompat.execution.operators import run_operators

            self.operators = run_operators(task, self.host, execute=self.depth is Depth.EXECUTE)
            if not self.operators:
                self.problems.append("no case of the operator suite was selected")

    def _describe(self) -> None:
        reply = self.host.ask(self.spec, _ROLE, {"job": "testing.describe"}, _DESCRIBE_SECONDS)
        self.surface = msgspec.convert(reply.last("surface").get("surface", {}), Surface)
        reached = reply.last("reach")
        self.depth, self.limit = Depth(reached["depth"]) if reached else None, reached.get("reason", "")
        if reply.step is not Step.OK:
            self.max_depth = self.depth or Depth.API
            self.limit = f"going deeper failed: {reply.message}" if reached else reply.message

    def _pytest(self, root: str, paths: tuple[str, ...]) -> None:
        finished: list[str] = []
        request = {
            "job": "testing.run_tests",
            "root": root,
            "paths": paths,
            "keyword": self.task.keyword,
            "max_depth": self.max_depth,
            "finished": finished,
        }
        while True:
            before, launch = len(finished), _Launch(self, root, finished)
            reply = self.host.ask(self.spec, _ROLE, request, self.task.timeout, on_event=launch.take)
            launch.blame(reply)
            if len(finished) == before or (reply.step is Step.OK and not launch.waiting):
                break
            self.host.stop_workers()
        code = reply.result["exit_code"] if reply.result else None
        if reply.step is not Step.OK or launch.waiting or code == _PYTEST_USAGE_ERROR:
            self.problems.append(f"pytest could not run {', '.join(paths)}: {reply.message or reply.log[-600:]}")
        elif root and code == _PYTEST_FOUND_NOTHING and not (finished or self.task.keyword):
            self.problems.append(f"pytest found no tests in {', '.join(paths)}")


class _Launch:
    """Follows the events of one pytest process."""

    def __init__(self, cell: _CellRun, root: str, finished: list[str]) -> None:
        self.cell, self.is_shipped, self.finished = cell, not root, finished
        self.waiting: dict[str, Depth] = {}
        self.current = ""

    def take(self, event: Event) -> None:
        kind = event["event"]
        if kind == "collected":
            self.waiting = {test: Depth(needs) for test, needs in event["tests"].items()}
            for test in self.waiting:
                self._store({"id": test, "outcome": Outcome.NOT_RUN, "detail": "its turn never came"})
        elif kind == "end":
            self._finish(event)
        self.current = event["id"] if kind == "start" else ""
        if self.current in self.waiting:
            progress = f"{len(self.finished) + 1} of {len(self.finished) + len(self.waiting)}"
            self.cell.host.say(f"{self.cell.spec.name} on {self.cell.host.place.gpu_name}: test {progress}\r")

    def blame(self, reply: Reply) -> None:
        if self.current and reply.step is not Step.OK:
            outcome = Outcome.TIMED_OUT if reply.step is Step.TIMED_OUT else Outcome.CRASHED
            self._finish({"id": self.current, "outcome": outcome, "detail": f"{reply.message}\n{_stack(reply.log)}"})

    def _finish(self, fields: Event) -> None:
        self._store(fields)
        self.finished.append(fields["id"])
        self.waiting.pop(fields["id"], None)

    def _store(self, fields: Event) -> None:
        name = fields["id"]
        shown = name.removeprefix("test_").replace(".py::", "::", 1) if self.is_shipped else name
        needs = self.waiting.get(name, Depth.API)
        self.cell.results[shown] = msgspec.convert({**fields, "id": shown, "needs": needs}, TestResult)


def _stack(log: str) -> str:
    """The crash report without pytest's own frames."""
    with contextlib.suppress(ValueError):
        log = log[log.rindex("Fatal Python error") :]
    return "\n".join(line for line in log.splitlines() if "/_pytest/" not in line and "/pluggy/" not in line)

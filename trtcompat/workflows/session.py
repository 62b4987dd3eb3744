"""What every workflow shares: its options, an executor, and the way from planned work to a published run."""

import contextlib
import importlib
import signal
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from trtcompat.compare.results import Report
from trtcompat.compare.verdict import judge_run
from trtcompat.environments.code import code_digest
from trtcompat.environments.installer import Say
from trtcompat.errors import ExitCode, InputError
from trtcompat.execution.local import LocalExecutor
from trtcompat.execution.tasks import Executor, Observation, Task, Work, WorkLost
from trtcompat.findings import Verdict
from trtcompat.matrix import Matrix
from trtcompat.protocol import Depth
from trtcompat.report import render_files
from trtcompat.report.html import template
from trtcompat.report.progress import Progress
from trtcompat.store.cache import Cache, Entries
from trtcompat.store.files import Blobs
from trtcompat.store.observations import Cell, Comparison, Gpu, Run
from trtcompat.store.runs import RunDirectory

DEFAULT_OUT = Path("trtcompat-report")
_CLEAN_UP_SECONDS = 5


@dataclass(frozen=True)
class Options:
    matrix: Matrix
    out: Path = DEFAULT_OUT
    require: Depth | None = None
    gpus: str = ""
    wheelhouse: Path | None = None
    scheduler: str = ""
    tls: dict[str, str] = field(default_factory=dict)

    @property
    def wheels(self) -> Path | None:
        folder = self.wheelhouse or self.matrix.wheelhouse
        if folder and not folder.is_dir():
            raise InputError(f"the wheelhouse {folder} is not a folder: name the folder that holds the wheels.")
        return folder


@dataclass(frozen=True)
class Published:
    report: Report
    exit_code: ExitCode
    folder: Path


@dataclass
class Session:
    options: Options
    cache: Cache
    executor: Executor
    say: Say
    interrupted: bool = False
    unfinished: list[str] = field(default_factory=list)

    def everywhere(self, tasks: list[Task]) -> Work:
        return [(task, gpu) for task in tasks for gpu in self.executor.gpus]

    def carry_out(self, work: Work, journal: Entries | None = None) -> tuple[tuple[Cell, ...], tuple[Comparison, ...]]:
        """Do the work, less what the journal of an interrupted run holds. Ctrl-C keeps what is done."""
        results: dict[int, Observation] = {}
        for index, (task, gpu) in enumerate(work if journal else ()):
            if journal and (known := self._recall(journal, task, gpu)):
                results[index] = known
        if results:
            self.say(f"resuming: {len(results)} of {len(work)} tasks are done")
        left = [index for index in range(len(work)) if index not in results]

        def receive(position: int, result: Observation) -> None:
            task, gpu = work[left[position]]
            results[left[position]] = result
            if journal and _is_worth_keeping(result):
                journal.put((task, gpu, code_digest()), (result, None) if isinstance(result, Cell) else (None, result))
            self.say(f"[{len(results)}/{len(work)}] {task} on {result.place.gpu_name}")

        try:
            self.executor.run([work[index] for index in left], receive)
        except WorkLost as error:
            self.unfinished.append(str(error))
        except KeyboardInterrupt:
            self.interrupted = True
            missed = [str(task) for index, (task, _) in enumerate(work) if index not in results]
            self.unfinished.append(f"it was interrupted{' before ' + ', '.join(missed[:10]) if missed else ''}")
        ordered = [results[index] for index in sorted(results)]
        cells = tuple(self._with_driver_problem(result) for result in ordered if isinstance(result, Cell))
        return cells, tuple(result for result in ordered if isinstance(result, Comparison))

    def conclude(self, run: Run) -> Run:
        """The run as it is judged: with the work that was left undone, and the waivers."""
        return msgspec.structs.replace(
            run, unfinished=(*run.unfinished, *self.unfinished), waivers=self.options.matrix.waivers
        )

    def publish(self, run: Run) -> Published:
        published = publish(self.conclude(run), self.cache.blobs, self.options.out)
        return Published(published.report, ExitCode.INTERRUPTED, published.folder) if self.interrupted else published

    def _recall(self, journal: Entries, task: Task, gpu: Gpu | None) -> Observation | None:
        cell, comparison = journal.get((task, gpu, code_digest()), tuple[Cell | None, Comparison | None]) or (
            None,
            None,
        )
        whole = comparison and all(map(self.cache.blobs.is_intact, comparison.blobs()))
        return comparison if whole else cell

    def _with_driver_problem(self, cell: Cell) -> Cell:
        """A GPU that cannot be used is a fault of the machine, not a reason to ask for less."""
        if not self.executor.problem or self.options.require not in (None, Depth.EXECUTE):
            return cell
        return msgspec.structs.replace(cell, problems=(*cell.problems, self.executor.problem))


def _is_worth_keeping(result: Observation) -> bool:
    if isinstance(result, Cell):
        return not result.problems and result.depth is result.allowed
    return not any(side.environment.remedy for side in (result.source, result.target))


@contextlib.contextmanager
def open_session(options: Options, *, writes: bool = True) -> Iterator[Session]:
    if writes:
        RunDirectory(options.out).check_writable()
    cache, gpus = Cache(), options.gpus or options.matrix.gpus
    executor: Executor
    with _one_interruption(), Progress() as say:
        if options.scheduler:
            from trtcompat.execution.fleet import FleetExecutor

            executor = FleetExecutor(cache, options.scheduler, gpus, options.tls, say)
        else:
            executor = LocalExecutor(cache, gpus, options.wheels, say)
        with contextlib.closing(executor):
            if executor.problem:
                say(executor.problem)
            yield Session(options, cache, executor, say)


@contextlib.contextmanager
def _one_interruption() -> Iterator[None]:
    """Take SIGTERM, which CI runners send, as Ctrl-C; and let no echo of either, as from tox, spoil the clean-up."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    deaf_until = 0.0

    def interrupt(*_: object) -> None:
        nonlocal deaf_until
        if time.monotonic() > deaf_until:
            deaf_until = time.monotonic() + _CLEAN_UP_SECONDS
            raise KeyboardInterrupt

    previous = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def load_ahead() -> None:
    """While workers start, load what judging and reporting will need."""
    for module in ("execution.comparisons", "compare.models", "report.terminal"):
        importlib.import_module(f"trtcompat.{module}")
    template()


def publish(run: Run, tensors: Blobs, out: Path) -> Published:
    report = judge_run(run, tensors)
    ignore = {".gitignore": "*\n"} if out.name == DEFAULT_OUT.name else {}
    RunDirectory(out).save(run, tensors, {**render_files(report), **ignore})
    was_given_bad_input = run.command != "upgrade" and run.bad_inputs and report.verdict is Verdict.INCOMPLETE
    return Published(report, ExitCode.BAD_INPUT if was_given_bad_input else report.verdict.exit_code, out)


def print_summary(report: Report, folder: Path) -> None:
    from trtcompat.report.layout import lay_out
    from trtcompat.report.terminal import print_document

    print_document(lay_out(report), f"Report: {folder / 'report.html'}")

"""The --out folder through the life of a run. It never shows an earlier run's verdict as this run's."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import msgspec

from trtcompat.compare.results import Report
from trtcompat.compare.verdict import judge_run
from trtcompat.errors import ExitCode, InputError
from trtcompat.findings import Verdict
from trtcompat.locks import PathLock, held
from trtcompat.report import render_files
from trtcompat.store.files import Blobs
from trtcompat.store.observations import Run
from trtcompat.store.runs import RUN_FILE, RunDirectory
from trtcompat.workflows.history import History

DEFAULT_OUT = Path("trtcompat-report")
NOT_FINISHED = "it has not finished: it is still running, or it was killed"


@dataclass(frozen=True)
class Published:
    report: Report
    exit_code: ExitCode
    folder: Path | None


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, raised again once the results so far have been published."""

    def __init__(self, published: Published) -> None:
        super().__init__()
        self.published = Published(published.report, ExitCode.INTERRUPTED, published.folder)


class FolderInUse(InputError):
    def __init__(self, out: Path) -> None:
        super().__init__(f"another run is writing to {out}: wait for it to end, or give another --out.")


@contextlib.contextmanager
def claiming(out: Path | None, *, shared: bool = False) -> Iterator[PathLock | None]:
    """Keep other runs out of the folder, and refuse it if a report would replace one of the user's files."""
    if out is None:
        yield None
        return
    with locking(out, shared=shared) as lock:
        if not shared:
            RunDirectory(out).check_writable()
        yield lock


@contextlib.contextmanager
def locking(out: Path, *, shared: bool = False) -> Iterator[PathLock]:
    """Make the folder if need be, and keep other runs out of it."""
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file: --out takes a folder.")
    out.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(PathLock(out)) as lock:
        try:
            lock.take(shared=shared)
        except BlockingIOError:
            raise FolderInUse(out) from None
        yield lock


def begin(run: Run, out: Path | None) -> None:
    """Set the earlier result aside, and store in its place a run that has not finished."""
    if out is not None:
        directory = RunDirectory(out)
        directory.set_aside()
        directory.save(as_unfinished(run), directory.tensors, {}, keep_previous=True)


def as_unfinished(run: Run, reason: str = NOT_FINISHED) -> Run:
    return msgspec.structs.replace(run, unfinished=(reason,))


def publish(
    run: Run, tensors: Blobs, out: Path | None, *, keep_previous: bool = False, keep_past: bool = False
) -> Published:
    """Judge the run and, if there is a folder, store it there with its reports.

    The previous run's observations are deleted once a run has finished, unless told otherwise. The run is compared
    with what the folder remembers, unless it is to keep the past that it was stored with.
    """
    history = History(out) if out is not None and run.has_observations and not keep_previous else None
    if history and not keep_past:
        run = msgspec.structs.replace(run, past=history.past_of(run))
    report = judge_run(run, tensors)
    if out is not None:
        directory = RunDirectory(out)
        ignore = directory.replaceable({".gitignore": "*\n"}) if out.name == DEFAULT_OUT.name else {}
        directory.save(
            run, tensors, {**render_files(report), **ignore}, keep_previous=keep_previous or bool(run.unfinished)
        )
    if history:
        history.remember(run, report)
    was_given_bad_input = run.command != "upgrade" and run.bad_inputs and report.verdict is Verdict.INCOMPLETE
    return Published(report, ExitCode.BAD_INPUT if was_given_bad_input else report.verdict.exit_code, out)


def withdraw(run: Run, out: Path) -> None:
    """After a refusal or an error, replace the report that the folder shows by `run`, which says what happened.

    A folder that trtcompat never wrote to is left alone. So is one that another run is using, and one that other
    sessions of this nox or tox invocation have written to, where this session already counts as missing.
    """
    directory = RunDirectory(out)
    if not out.is_dir():
        return
    with contextlib.suppress(BlockingIOError), held(out):
        if not directory.written() or (run.joined and directory.joined_as() == run.joined):
            return
        directory.set_aside()
        if directory.replaceable({RUN_FILE: ""}):
            reports = directory.replaceable(render_files(judge_run(run, directory.tensors)))
            directory.save(run, directory.tensors, reports, keep_previous=True)


def print_summary(report: Report, folder: Path | None, *, verbose: bool = False) -> None:
    from trtcompat.report.layout import lay_out
    from trtcompat.report.terminal import print_document

    print_document(lay_out(report), f"Report: {folder / 'report.html'}" if folder else "", verbose=verbose)

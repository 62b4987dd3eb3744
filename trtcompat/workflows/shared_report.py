"""One report for all the sessions of a nox or tox invocation, each of which is a `trtcompat run` of its own."""

import atexit
import contextlib
import os
import uuid
from collections.abc import Iterator, Sequence
from pathlib import Path

import msgspec

from trtcompat.compare.results import Report
from trtcompat.compare.suites import in_release_order
from trtcompat.compare.tests import NO_LONGER_RUNS
from trtcompat.compare.verdict import judge_run
from trtcompat.errors import ExitCode
from trtcompat.locks import held
from trtcompat.store.files import Blobs
from trtcompat.store.implied_plan import plan_of
from trtcompat.store.observations import Run
from trtcompat.store.owned import BOOKKEEPING_PREFIX
from trtcompat.store.plan import PlannedSession
from trtcompat.store.runs import RunDirectory, new_run
from trtcompat.workflows.origin import origin_of
from trtcompat.workflows.publishing import (
    DEFAULT_OUT,
    FolderInUse,
    Published,
    as_unfinished,
    claiming,
    print_summary,
    publish,
    withdraw,
)

JOIN_VARIABLE = "TRTCOMPAT_JOIN"
_UPDATE_LOCK = f"{BOOKKEEPING_PREFIX}sessions.lock"


def join_token() -> str:
    """Names this invocation of nox or tox. It lives in the environment, where parallel sessions inherit it."""
    if JOIN_VARIABLE not in os.environ:
        os.environ[JOIN_VARIABLE] = f"{os.getpid()}-{uuid.uuid4().hex}"
    return os.environ[JOIN_VARIABLE]


def session_arguments(name: str, selected: Sequence[str], matrix: Path | None) -> list[str]:
    """The `trtcompat` command line of the session `name`, one of those `selected`."""
    chosen = ["--matrix", str(matrix)] if matrix else []
    return ["run", name, *chosen, "--join", join_token(), *(f"--session={one}" for one in selected)]


class SharedReport:
    def __init__(self, out: Path, token: str, sessions: Sequence[str]) -> None:
        self._out, self._token, self._directory = out, token, RunDirectory(out)
        self._sessions = tuple(map(PlannedSession, sessions))

    @contextlib.contextmanager
    def joining(self) -> Iterator[None]:
        """Share the folder with this invocation's other sessions. The first of them stores the plan for all."""
        with claiming(self._out, shared=True) as lock:
            assert lock is not None
            with self._updating():
                self._directory.check_writable()
                if self._directory.joined_as() != self._token:
                    try:  # The sessions of another invocation may be sharing it.
                        lock.take()
                    except BlockingIOError:
                        raise FolderInUse(self._out) from None
                    self._directory.set_aside()
                    publish(self._so_far(), self._directory.tensors, self._out, keep_previous=True)
                    lock.take(shared=True)
            yield

    def add(self, own: Run, tensors: Blobs) -> Published:
        """Add one session's results. The exit code is that session's alone."""
        with self._updating():
            earlier = self._so_far()
            for digest in earlier.blobs():
                tensors.copy_in(digest, self._directory.tensors.path(digest))
            sessions = [item for item in self._sessions if item not in plan_of(earlier)]
            whole = msgspec.structs.replace(
                own,
                plan=(*plan_of(earlier), *sessions, *plan_of(own)),
                cells=in_release_order([*earlier.cells, *own.cells]),
                unfinished=(*earlier.unfinished, *own.unfinished),
                origin=msgspec.structs.replace(origin_of(Path.cwd()), invocation=None),  # That is one session's alone.
            )
            waiting = {item.environment for item in self._sessions} - {cell.environment.name for cell in whole.cells}
            report = publish(whole, tensors, self._out, keep_previous=bool(waiting)).report
        code = judge_run(own, tensors).verdict.exit_code
        if code is ExitCode.COMPATIBLE and _lost_tests(report) - _lost_tests(judge_run(earlier, tensors)):
            code = ExitCode.INCOMPLETE  # It shows only beside another session.
        return Published(report, code, self._out)

    def _so_far(self) -> Run:
        if self._directory.joined_as() == self._token:
            return self._directory.load()
        return new_run("run", joined=self._token, plan=self._sessions)

    @contextlib.contextmanager
    def _updating(self) -> Iterator[None]:
        (self._out / _UPDATE_LOCK).touch()
        with held(self._out / _UPDATE_LOCK, wait=True):
            yield


def _lost_tests(report: Report) -> set[tuple[str, str]]:
    return {(gap.subject, gap.reason) for gap in report.not_verified if gap.blocking and gap.rule == NO_LONGER_RUNS}


def out_folder(arguments: Sequence[str]) -> Path:
    """The --out among the arguments of nox or tox."""
    out = str(DEFAULT_OUT)
    for before, word in zip(["", *arguments], arguments, strict=False):
        out = word if before == "--out" else word.removeprefix("--out=") if word.startswith("--out=") else out
    return Path(out).absolute()


def refuse_invocation(arguments: Sequence[str], error: Exception) -> None:
    """For an error that stops nox or tox before any session, such as a bad matrix file."""
    withdraw(as_unfinished(new_run("run"), f"it was refused: {error}"), out_folder(arguments))


def report_at_exit(arguments: list[str]) -> None:
    """Print the shared report when the process that began the invocation ends. `arguments` may hold its options."""
    if (token := join_token()).startswith(f"{os.getpid()}-"):
        atexit.unregister(_print_report)
        atexit.register(_print_report, out_folder(arguments), token, verbose=bool({"--verbose", "-v"} & {*arguments}))


def _print_report(out: Path, token: str, *, verbose: bool) -> None:
    directory = RunDirectory(out)
    if directory.joined_as() == token:
        print_summary(judge_run(directory.load(), directory.tensors), out, verbose=verbose)

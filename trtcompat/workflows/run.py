"""`trtcompat run`: the suites, and users' tests, across the matrix."""

import itertools
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec

from trtcompat.compare.suites import in_release_order
from trtcompat.errors import InputError, suggest
from trtcompat.execution.suites import SuiteTask, UserTests
from trtcompat.protocol import Depth
from trtcompat.store.observations import SUITES, Cell, File
from trtcompat.store.owned import BOOKKEEPING_PREFIX
from trtcompat.store.runs import RunDirectory, new_run
from trtcompat.store.settings import EnvironmentSpec
from trtcompat.workflows.options import Options
from trtcompat.workflows.publishing import Interrupted, Published
from trtcompat.workflows.session import Session, of_kind, open_session
from trtcompat.workflows.shared_report import SharedReport

OPERATORS, NO_SUITE = "operators", "none"
_LARGEST_PROJECT_FILE = 256 << 20


@dataclass(frozen=True)
class Selection:
    suites: Sequence[str] = ()
    tests: Sequence[Path] = ()
    keyword: str = ""
    timeout: float | None = None


def run(
    names: Sequence[str], selection: Selection, options: Options, join: str = "", sessions: Sequence[str] = ()
) -> Published:
    """Runs that `join` under one token add up to one report, which needs a result for each of the `sessions`."""
    specs = [options.matrix.environment(name) for name in dict.fromkeys(names or options.matrix.default)]
    asked = new_run("run", require=options.require, joined=join)

    def cells(session: Session) -> tuple[Cell, ...]:
        work = session.everywhere(suite_tasks(session, specs, selection))
        return in_release_order(of_kind(Cell, session.observe(work)))

    if not join or options.out is None:
        with open_session(options, asked) as session:
            return session.publish(cells=cells(session))
    shared = SharedReport(options.out, join, list(dict.fromkeys([*sessions, *(spec.name for spec in specs)])))
    with shared.joining(), open_session(options) as session:
        own = session.conclude(msgspec.structs.replace(asked, cells=cells(session)))
        published = shared.add(own, session.cache.blobs)
    if session.interrupted:
        raise Interrupted(published)
    return published


def suite_tasks(session: Session, specs: Sequence[EnvironmentSpec], selection: Selection) -> list[SuiteTask]:
    suites = [name.strip().replace("-", "_") for names in selection.suites for name in names.split(",")] or list(SUITES)
    for name in set(suites) - {*SUITES, OPERATORS, NO_SUITE}:
        raise InputError(f'there is no suite "{name}". {suggest(name, (*SUITES, OPERATORS, NO_SUITE))}')
    options = session.options
    for spec, gpu in itertools.product(specs, session.executor.gpus):
        session.executor.home.reserve(spec, gpu)
    tests = _user_tests(session, selection.tests, must_copy=bool(options.scheduler) or any(s.prefix for s in specs))
    # A GPU that cannot be used is a fault of the machine, not a reason to ask for less.
    driver_problem = session.executor.problem if options.require in (None, Depth.EXECUTE) else ""
    return [
        SuiteTask(
            environment=spec,
            suites=tuple(name for name in SUITES if name in suites),
            timeout=selection.timeout or options.matrix.test_timeout,
            tests=tests,
            keyword=selection.keyword,
            operators=OPERATORS in suites,
            known_problems=(driver_problem,) if driver_problem else (),
        )
        for spec in specs
    ]


def _user_tests(session: Session, given: Sequence[Path], *, must_copy: bool) -> UserTests | None:
    matrix = session.options.matrix
    paths = [path.resolve() for path in given or matrix.tests]
    if not paths:
        return None
    on_disk = [Path(str(path).partition("::")[0]) for path in paths]
    for path in on_disk:
        if not path.exists():
            raise InputError(f"the tests {path} do not exist: check --tests, or `tests` in the matrix file.")
    root = matrix.project
    if not all(path.is_relative_to(root) for path in on_disk):
        root = Path(os.path.commonpath([path if path.is_dir() else path.parent for path in on_disk]))
    files = _project_files(session, root, on_disk) if must_copy else {}
    return UserTests(root=str(root), paths=tuple(os.path.relpath(path, root) for path in paths), files=files)


def _project_files(session: Session, root: Path, tests: list[Path]) -> dict[str, File]:
    """What goes to a container or another host with the tests: the project, without the run's own files."""
    from trtcompat.scan.files import discover

    out, files = session.options.out, {}
    own = {out.resolve() / name for name in RunDirectory(out).written()} if out else set()
    for file in (found.absolute() for found in discover([root, *tests])):
        if file in own or file.name.startswith(BOOKKEEPING_PREFIX) or not file.is_file():
            continue
        if file.stat().st_size > _LARGEST_PROJECT_FILE:
            session.say(f"{file} is too large to be copied for the tests")
        else:
            files[os.path.relpath(file, root)] = File(path=str(file), digest=session.cache.digest(file))
    return files

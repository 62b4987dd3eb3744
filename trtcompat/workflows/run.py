"""`trtcompat run`: the suites, and users' tests, across the matrix."""

import contextlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from packaging.version import Version

from trtcompat.compare.verdict import judge_run
from trtcompat.errors import InputError, suggest
from trtcompat.execution.tasks import SUITES, SuiteTask, Task, UserTests
from trtcompat.store.cache import held
from trtcompat.store.observations import Cell, File, Run
from trtcompat.store.runs import RunDirectory, new_run
from trtcompat.store.settings import EnvironmentSpec
from trtcompat.workflows.session import Options, Published, Session, open_session

OPERATORS, NO_SUITE = "operators", "none"
_LARGEST_PROJECT_FILE = 256 << 20


@dataclass(frozen=True)
class Selection:
    suites: Sequence[str] = ()
    tests: Sequence[Path] = ()
    keyword: str = ""
    timeout: float | None = None


def run(names: Sequence[str], selection: Selection, options: Options, join: str = "") -> Published:
    """Runs that `join` under one token add up to one report; the exit code is still that of this part."""
    specs = [options.matrix.environment(name) for name in dict.fromkeys(names or options.matrix.default)]
    with open_session(options) as session:
        cells, _ = session.carry_out(session.everywhere(suite_tasks(session, specs, selection)))
        own = new_run("run", require=options.require, joined=join, cells=in_release_order(cells))
        if not join:
            return session.publish(own)
        with held(options.out, wait=True):
            published = session.publish(_joined(own, RunDirectory(options.out)))
        verdict = judge_run(session.conclude(own), session.cache.blobs).verdict
        return published if session.interrupted else Published(published.report, verdict.exit_code, options.out)


def in_release_order(cells: Sequence[Cell]) -> tuple[Cell, ...]:
    def order(cell: Cell) -> tuple[str, Version, str]:
        name, release = cell.environment.name, cell.environment.parsed_release
        return (release.flavor.prefix, release.number, name) if release else ("", Version("0"), name)

    return tuple(sorted(cells, key=order))


def _joined(own: Run, directory: RunDirectory) -> Run:
    with contextlib.suppress(InputError):
        if (earlier := directory.load()).joined == own.joined:
            names = {cell.environment.name for cell in own.cells}
            kept = [cell for cell in earlier.cells if cell.environment.name not in names]
            cells = in_release_order([*kept, *own.cells])
            return msgspec.structs.replace(own, cells=cells, unfinished=earlier.unfinished)
    return own


def suite_tasks(
    session: Session, specs: Sequence[EnvironmentSpec], selection: Selection, *, list_files: bool = False
) -> list[Task]:
    suites = [name.strip().replace("-", "_") for names in selection.suites for name in names.split(",")] or list(SUITES)
    for name in set(suites) - {*SUITES, OPERATORS, NO_SUITE}:
        raise InputError(f'there is no suite "{name}". {suggest(name, (*SUITES, OPERATORS, NO_SUITE))}')
    must_copy = bool(session.options.scheduler) or any(spec.prefix for spec in specs)
    tests = _user_tests(session, selection.tests, list_files or must_copy)
    return [
        SuiteTask(
            environment=spec,
            suites=tuple(name for name in SUITES if name in suites),
            timeout=selection.timeout or session.options.matrix.test_timeout,
            tests=tests,
            keyword=selection.keyword,
            operators=OPERATORS in suites,
        )
        for spec in specs
    ]


def _user_tests(session: Session, given: Sequence[Path], list_files: bool) -> UserTests | None:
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
    files = {}
    if list_files:
        from trtcompat.scan.files import discover

        out = session.options.out.resolve()
        for file in (found.absolute() for found in discover([root, *on_disk])):
            if file.is_file() and file.stat().st_size <= _LARGEST_PROJECT_FILE and not file.is_relative_to(out):
                files[os.path.relpath(file, root)] = File(path=str(file), digest=session.cache.digest(file))
    return UserTests(root=str(root), paths=tuple(os.path.relpath(path, root) for path in paths), files=files)

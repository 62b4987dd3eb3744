"""What an output folder remembers of its runs, so that a report can say what has changed."""

import contextlib
import os
from pathlib import Path

import msgspec

from trtcompat.compare.changes import as_earlier_run
from trtcompat.compare.matching import match_findings
from trtcompat.compare.results import Report
from trtcompat.compare.verdict import judge_run
from trtcompat.compare.waivers import Waivers
from trtcompat.errors import InputError
from trtcompat.findings import Finding
from trtcompat.releases import parse_release
from trtcompat.store.files import encode_json, write_files
from trtcompat.store.observations import EarlierRun, Origin, Past, PrecisionFlag, Run
from trtcompat.store.owned import BOOKKEEPING_PREFIX
from trtcompat.store.runs import PREVIOUS_RUN_FILE, RunDirectory
from trtcompat.store.settings import Stored

_FILE = f"{BOOKKEEPING_PREFIX}history.json"
_MOST_RUNS = 10


class _Project(Stored, frozen=True):
    root: str
    from_folder: str
    """The root as seen from the output folder, which stays the same when the two are moved together."""
    runs: list[EarlierRun]
    """The last of each command and move, newest first."""
    flags: dict[str, list[PrecisionFlag]]
    """Every precision flag that was ever seen, by the flavor of the target."""
    removed: dict[str, tuple[PrecisionFlag, ...]]
    """Those of them that were found to be gone. They stay so even if their file is then left out of the scan."""


class History:
    """The caller holds the folder's lock."""

    def __init__(self, out: Path) -> None:
        self._out, self._projects = out, list[_Project]()
        try:
            self._projects = msgspec.json.decode((out / _FILE).read_bytes(), type=list[_Project])
        except (FileNotFoundError, msgspec.DecodeError):  # A copy of the folder often leaves out hidden files.
            previous = RunDirectory(out, PREVIOUS_RUN_FILE)
            with contextlib.suppress(InputError):
                if (run := previous.load()).origin:
                    self._add(run, judge_run(run, previous.tensors))

    def past_of(self, run: Run) -> Past | None:
        if run.origin is None:
            return run.past
        project, now, root = self._project(run.origin), as_earlier_run(run, ()), Path(run.origin.root)

        def is_gone(file: str) -> bool:
            return os.path.isdir(root) and not os.path.lexists(root / file)

        read = set(run.scan.accounted if run.scan else ())
        carried = run.past.removed_flags if run.past else ()
        unseen = self._unseen_flags(run, project, carried)
        known_gone = {*project.removed.get(_flavor(run), ()), *carried}
        removed = tuple(
            flag for flag in unseen if flag in known_gone or _file(flag.finding) in read or is_gone(_file(flag.finding))
        )
        alike = [one for one in project.runs if _is_same_task(one, now)]
        if earlier := next(
            (one for one in alike if set(one.subjects) & set(now.subjects) or run.command == "upgrade"), None
        ):
            deleted = sorted(filter(is_gone, {_file(one) for one in earlier.findings if one.location}))
            return Past(earlier, True, tuple(deleted), removed)
        last = next((runs[0] for one in self._projects if (runs := one.runs)), None)
        return Past(last and msgspec.structs.replace(last, subjects=(), findings=()), removed_flags=removed)

    def remember(self, run: Run, report: Report) -> None:
        if run.origin:
            self._add(run, report)
            write_files({self._out / _FILE: encode_json(self._projects)})

    def _add(self, run: Run, report: Report) -> None:
        """Of a run that did not finish, only the flags are kept."""
        assert run.origin is not None
        project = self._project(run.origin)
        if run.scan and run.scan.precision_flags is not None:
            seen = [flag.finding for flag in run.scan.precision_flags]
            judged, _ = Waivers(run.waivers, seen).apply(seen)
            present = [flag for flag, one in zip(run.scan.precision_flags, judged, strict=True) if not one.waiver]
            carried = run.past.removed_flags if run.past else ()
            project.flags[_flavor(run)] = [*self._unseen_flags(run, project, carried), *present]
            project.removed[_flavor(run)] = carried
        if not run.unfinished:
            now = as_earlier_run(run, report.findings)
            project.runs[:] = [now, *(one for one in project.runs if not _is_same_task(one, now))][:_MOST_RUNS]
        moved = msgspec.structs.replace(project, root=run.origin.root, from_folder=self._from_folder(run.origin))
        self._projects = [moved, *(other for other in self._projects if other is not project)]

    def _unseen_flags(self, run: Run, project: _Project, carried: tuple[PrecisionFlag, ...]) -> list[PrecisionFlag]:
        """The known flags that this run's scan does not have. `carried` are known from the folders of its parts."""
        if not (run.scan and run.origin) or run.scan.precision_flags is None:
            return []
        known = list(dict.fromkeys([*project.flags.get(_flavor(run), ()), *carried]))
        before, now = ([flag.finding for flag in flags] for flags in (known, run.scan.precision_flags))
        still_there = match_findings(before, now, lambda file: True)
        return [flag for index, flag in enumerate(known) if index not in still_there]

    def _project(self, origin: Origin) -> _Project:
        new = _Project(origin.root, self._from_folder(origin), runs=[], flags={}, removed={})
        return next((one for one in self._projects if one.root == new.root or one.from_folder == new.from_folder), new)

    def _from_folder(self, origin: Origin) -> str:
        return os.path.relpath(origin.root, self._out.resolve())


def _is_same_task(one: EarlierRun, other: EarlierRun) -> bool:
    return (one.command, one.releases) == (other.command, other.releases)


def _flavor(run: Run) -> str:
    return str(parse_release(run.scan.releases[1]).flavor) if run.scan and run.scan.releases else ""


def _file(finding: Finding) -> str:
    return finding.location.file if finding.location else ""

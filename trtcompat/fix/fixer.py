"""Rewrite a project in memory, scanning it again after each round, until nothing more can be fixed."""

import contextlib
import dataclasses
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

from trtcompat.compare.waivers import Waivers
from trtcompat.findings import Finding, Severity
from trtcompat.fix.changes import Change, LeftAlone
from trtcompat.fix.context import Context
from trtcompat.fix.documents import Document
from trtcompat.fix.models import Models
from trtcompat.fix.move import Move
from trtcompat.fix.pins import STALE_PIN, pins_to_move, rewrite_pin
from trtcompat.fix.project import Project
from trtcompat.fix.result import FileChange, FixResult, Left
from trtcompat.fix.rounds import Proposal, compatible, place_of, propose, replacements
from trtcompat.matrix.editing import with_model_settings
from trtcompat.matrix.model import Matrix
from trtcompat.scan import ScanResult, scan_paths
from trtcompat.scan.files import Kind, kind_of
from trtcompat.scan.python.modules import Module
from trtcompat.scan.sources import Unreadable
from trtcompat.scan.waivers import IgnoreComments

__all__ = ["plan_fixes"]

_MAX_ROUNDS = 12
_MAY_HAVE_PINS = (Kind.REQUIREMENTS, Kind.SHELL, Kind.BATCH, Kind.DOCKERFILE, Kind.MAKEFILE, Kind.YAML, Kind.NOTEBOOK)


def plan_fixes(paths: Sequence[Path], move: Move, matrix: Matrix, exclude: Sequence[str] = ()) -> FixResult:
    """Work out the new content of every file that can be fixed, and what is left then. Nothing is written."""
    return _Fixer(paths, move, matrix, exclude).run()


class _Fixer:
    def __init__(self, paths: Sequence[Path], move: Move, matrix: Matrix, exclude: Sequence[str]) -> None:
        self._paths, self._move, self._matrix, self._exclude = paths, move, matrix, exclude
        self._first = self._scan({})
        self._project = Project(self._first.planned)
        self._models = Models(matrix, paths, exclude)
        self._fixed: dict[Path, list[tuple[Finding, Change]]] = defaultdict(list)
        self._refused: dict[Path, str] = {}
        """The files that are not rewritten at all, and why."""

    def run(self) -> FixResult:
        scanned, proposals = self._rewrite_code()
        has_errors = any(finding.severity is Severity.ERROR for finding in scanned.active)
        pins = self._propose_pins(hold=has_errors and not self._move.drop_old)
        if self._apply(pins):
            scanned = self._rescan()
        left = [one for by_file in (proposals, pins) for own in by_file.values() for one in own]
        return self._result(scanned, [one for one in left if self._reason(one)])

    def _scan(self, contents: dict[Path, bytes]) -> ScanResult:
        upgrade, defines = self._move.upgrade, self._move.defines
        result = scan_paths(
            self._paths, upgrade.source, upgrade.target, exclude=self._exclude, defines=defines, contents=contents
        )
        return dataclasses.replace(result, findings=tuple(self._waived(result.findings)))

    def _rescan(self) -> ScanResult:
        return self._scan({path.resolve(): one.content for path, one in self._project.edited.items()})

    def _waived(self, findings: Sequence[Finding]) -> list[Finding]:
        """Apply the matrix file's waivers, which name files from the project's root."""
        if not self._matrix.waivers:
            return list(findings)

        def from_root(finding: Finding) -> Finding:
            file = os.path.relpath(place_of(finding).file or os.curdir, self._matrix.project)
            return dataclasses.replace(finding, location=dataclasses.replace(place_of(finding), file=file))

        portable = list(map(from_root, findings))
        judged, _ = Waivers(self._matrix.waivers, portable).apply(portable)
        return [dataclasses.replace(one, waiver=other.waiver) for one, other in zip(findings, judged, strict=True)]

    def _rewrite_code(self) -> tuple[ScanResult, dict[Path, list[Proposal]]]:
        scanned, rounds = self._first, 0
        while True:
            proposals = propose(Context(self._move, self._project, self._models, scanned.evidence), scanned.findings)
            rounds += 1
            if not self._apply(proposals, give_up=rounds > _MAX_ROUNDS):
                return scanned, proposals
            scanned = self._rescan()

    def _apply(self, proposals: dict[Path, list[Proposal]], *, give_up: bool = False) -> bool:
        """Make the changes in memory, and return whether any file is different now."""
        before = dict(self._project.edited)
        for path, own in proposals.items():
            chosen = [] if path in self._refused else compatible(own)
            if chosen := [
                (one, change) for one, change in chosen if self._models.claim(change.models, change.precision)
            ]:
                try:
                    if give_up:
                        raise LeftAlone("rewriting this file did not clear its findings")
                    self._require_own(path)
                    document = self._project.document(path)
                    edited = document.edited(replacements(chosen))
                    if _syntax_problems(edited) > _syntax_problems(document):
                        raise LeftAlone("the file would not parse after its rewrites")
                except LeftAlone as left:
                    self._refused[path] = str(left)
                    self._project.revert(path)
                    self._fixed.pop(path, None)
                else:
                    self._project.update(edited)
                    self._fixed[path] += [(one.finding, change) for one, change in chosen]
        return before != self._project.edited

    def _require_own(self, path: Path) -> None:
        """A file that is reached by two names is rewritten under one, and a link out of the project is not followed."""
        real = path.resolve()
        if not any(real.is_relative_to(given.resolve()) for given in self._paths):
            raise LeftAlone(f"it is a link to {real}, outside the given paths; name that file to rewrite it")
        if path not in self._project.edited and any(other.resolve() == real for other in self._project.edited):
            raise LeftAlone(f"it is another name for {real}")

    def _propose_pins(self, *, hold: bool) -> dict[Path, list[Proposal]]:
        """With `hold`, a pin that keeps the target out stays, since the next install would break the project."""
        proposals: dict[Path, list[Proposal]] = defaultdict(list)
        for path in self._project.files:
            if kind_of(path) in _MAY_HAVE_PINS or path.name == "setup.py":
                with contextlib.suppress(OSError, Unreadable):  # The scan has named the file.
                    proposals[path] += self._pins_in(self._project.document(path), hold)
        return proposals

    def _pins_in(self, document: Document, hold: bool) -> Iterable[Proposal]:
        for source, kind in document.parts:
            for finding, pin in pins_to_move(source, self._move):
                comments = IgnoreComments()
                comments.read(source, kind or Kind.SHELL)
                if self._waived([comments.apply(finding)])[0].waiver:
                    continue
                try:
                    change = rewrite_pin(source, pin, self._move)
                    if hold and finding.rule == STALE_PIN:
                        reason = "errors remain, and the next install would take the target"
                        raise LeftAlone(reason, pin.name + change.edits[0].text)
                    yield Proposal(finding, source, change)
                except LeftAlone as left:
                    yield Proposal(finding, source, left)

    def _reason(self, proposal: Proposal) -> str:
        is_left = isinstance(proposal.outcome, LeftAlone)
        return str(proposal.outcome) if is_left else self._refused.get(proposal.source.path, "")

    def _result(self, scanned: ScanResult, left: Sequence[Proposal]) -> FixResult:
        edited = self._project.edited
        files = [FileChange(path, self._project.stored(path).content, edited[path].content) for path in sorted(edited)]
        precisions = self._precisions([one.outcome for one in left if isinstance(one.outcome, LeftAlone)])
        if precisions:
            files = self._with_matrix_file(files, precisions)
        return FixResult(
            before=self._first,
            after=scanned,
            fixed=tuple(finding for path in sorted(self._fixed) for finding, _ in self._fixed[path]),
            left=tuple(Left(one.finding, self._reason(one), getattr(one.outcome, "after", "")) for one in left),
            files=tuple(files),
            precisions=precisions,
        )

    def _precisions(self, left: Sequence[LeftAlone]) -> dict[Path, str]:
        """Return the precision of each model. A flag that a person has yet to remove counts too, but comes second."""
        made = [change for own in self._fixed.values() for _, change in own]
        asking: list[Change | LeftAlone] = [*reversed(left), *made]
        return dict(sorted({model: one.precision for one in asking for model in one.models}.items()))

    def _with_matrix_file(self, files: list[FileChange], precisions: dict[Path, str]) -> list[FileChange]:
        """The matrix file comes first, so that no flag is gone before its precision is recorded."""
        file = self._matrix.file or self._matrix.root / "trtcompat.toml"
        stored = file.read_bytes() if file.exists() else None
        same = [one for one in files if one.path.resolve() == file.resolve()]
        settings = {model: {"precision": precision} for model, precision in precisions.items()}
        content = with_model_settings(file, settings, same[0].after if same else None)
        others = [one for one in files if one not in same]
        return others if content == stored else [FileChange(file, stored, content), *others]


def _syntax_problems(document: Document) -> int:
    if document.kind not in (Kind.PYTHON, Kind.NOTEBOOK):
        return 0
    module = Module(document.parts[0][0], scanned=True)
    module.tree  # noqa: B018
    return len(module.problems)

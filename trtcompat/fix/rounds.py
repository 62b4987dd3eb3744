"""One round of rewriting: ask a rewriter about each finding of a scan, and apply the changes that do not collide."""

import bisect
import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from trtcompat.findings import Finding, Location, Severity
from trtcompat.fix.changes import Change, Edit, LeftAlone
from trtcompat.fix.context import Context
from trtcompat.fix.cpp import CppRewriter
from trtcompat.fix.documents import Document, offset_of, replacement
from trtcompat.fix.python import PythonRewriter
from trtcompat.fix.trtexec import TrtexecRewriter
from trtcompat.scan.files import Kind
from trtcompat.scan.result import Replacement
from trtcompat.scan.rules import Rule
from trtcompat.scan.sources import Source

__all__ = ["Proposal", "compatible", "place_of", "propose", "replacements"]

Rewrite = Callable[[Finding, int], Change | None]
_OF_TRTEXEC = (Rule.TRTEXEC_FLAG.id, Rule.TRTEXEC_VALUE.id)
_OF_CODE = (Rule.REMOVED.id, Rule.UNAVAILABLE.id, Rule.SIGNATURE.id, Rule.RENUMBERED.id, Rule.LOGGER_HEADER.id)


@dataclass(frozen=True)
class Proposal:
    finding: Finding
    source: Source
    outcome: Change | LeftAlone


def place_of(finding: Finding) -> Location:
    return finding.location or Location("")


def propose(context: Context, findings: Iterable[Finding]) -> dict[Path, list[Proposal]]:
    """Return, by file, what can be done about each finding of a kind that has a rewrite."""
    by_file, scanned = defaultdict(list), set(context.project.files)
    for finding in findings:
        if Path(place_of(finding).file) not in scanned:
            continue  # It is in an installed dependency.
        if finding.rule in (*_OF_TRTEXEC, *_OF_CODE) and finding.severity is not Severity.NOTE and not finding.waiver:
            by_file[Path(place_of(finding).file)].append(finding)
    return {path: list(_in_file(context, context.project.document(path), own)) for path, own in by_file.items()}


def _in_file(context: Context, document: Document, findings: Sequence[Finding]) -> Iterator[Proposal]:
    by_part = defaultdict(list)
    for finding in findings:
        source, kind = document.part_at(place_of(finding))
        by_part[source, kind, finding.rule in _OF_TRTEXEC].append((finding, offset_of(source, place_of(finding))))
    for (source, kind, of_trtexec), located in by_part.items():
        offsets = [offset for _, offset in located]
        if any(source.locate(offset).source != place_of(finding).source for finding, offset in located):
            changed = LeftAlone("the file changed while it was read; run this again")
            yield from (Proposal(finding, source, changed) for finding, _ in located)
            continue
        rewrite: Rewrite
        if of_trtexec:
            rewrite = TrtexecRewriter(context, source, kind).rewrite
        elif kind is Kind.CPP:
            rewrite = CppRewriter(context, source, offsets).rewrite
        else:
            rewrite = PythonRewriter(context, source, offsets).rewrite
        for finding, offset in located:
            try:
                if change := rewrite(finding, offset):
                    yield Proposal(finding, source, change)
            except LeftAlone as left:
                yield Proposal(finding, source, left)


def compatible(proposals: Iterable[Proposal]) -> list[tuple[Proposal, Change]]:
    """Return changes that can be made together. The others have their turn in the next round."""
    changes = [(one, one.outcome) for one in proposals if isinstance(one.outcome, Change)]
    chosen = []
    taken: dict[Source, list[Edit]] = defaultdict(list)
    thinned: set[tuple[Source, int | None]] = set()
    made: set[tuple[Source, Change]] = set()
    # A precision's guard also covers the platform query in front of it, so it goes first.
    for proposal, change in sorted(changes, key=lambda pair: not pair[1].precision):
        earlier, block = taken[proposal.source], (proposal.source, change.thins)
        if (proposal.source, change) in made:  # One change can clear several findings.
            chosen.append((proposal, dataclasses.replace(change, edits=(), helpers=())))
        elif block not in thinned and not any(_collides(edit, earlier) for edit in change.edits):
            chosen.append((proposal, change))
            made.add((proposal.source, change))
            for edit in change.edits:
                bisect.insort(earlier, edit)
            thinned |= set() if change.thins is None else {block}
    return chosen


def _collides(edit: Edit, others: Sequence[Edit]) -> bool:
    """`others` are sorted and do not overlap, so only the nearest can collide."""
    at = bisect.bisect_left(others, edit)
    return any(edit.collides_with(other) for other in others[max(0, at - 2) : at + 2])


def replacements(chosen: Sequence[tuple[Proposal, Change]]) -> list[Replacement]:
    """Return the edits of these changes by line and column, with each helper once and before its blank lines."""
    helpers = dict.fromkeys((one.source, edit) for one, change in chosen for edit in change.helpers)
    edits = [(one.source, edit) for one, change in chosen for edit in change.edits]
    return [replacement(*pair) for pair in (*sorted(helpers, key=lambda pair: pair[1].text.isspace()), *edits)]

"""A report's findings grouped by cause, with each remedy said once."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from trtcompat.catalog.history import OFFER_OF_FIX
from trtcompat.compare.results import Report
from trtcompat.compare.todo import cause_of, sentences_of, shared_opening
from trtcompat.findings import Finding
from trtcompat.report.document import Badge, Batch, Entry, Group
from trtcompat.text import plural

_MOST_OPEN = 15
"""Groups start open, errors first, while they hold no more findings than this. A longer report is a list of causes."""


def group_findings(report: Report) -> list[Group]:
    """The gravest first, and among equals the largest."""
    return _Grouping(report).groups()


def describe(finding: Finding) -> tuple[str, str]:
    """Where it is, and what is wrong there."""
    if finding.location is None:
        return finding.subject, finding.message
    is_named = finding.subject in finding.message
    return str(finding.location), finding.message if is_named else f"{finding.subject}: {finding.message}"


def _badge(finding: Finding) -> Badge:
    return Badge("waived" if finding.waiver else str(finding.severity))


class _Grouping:
    """It handles findings by their positions in the report, which is in order of severity."""

    def __init__(self, report: Report) -> None:
        self._findings, self._knows_fix = report.findings, report.rewritable is not None
        self._rewritable, self._new = set(report.rewritable or ()), set(report.changes.new if report.changes else ())
        self._test_outputs = {
            (test.id, cell.environment.release): test.detail
            for cell in report.cells
            for test in cell.tests
            if test.outcome.is_failure
        }

    def groups(self) -> list[Group]:
        by_cause: dict[str, list[int]] = defaultdict(list)
        for index, finding in enumerate(self._findings):
            if finding.rule not in ("api-differs", "first-change"):  # They are notes under the summary.
                by_cause[cause_of(finding)].append(index)

        causes = sorted(by_cause, key=lambda cause: (self._gravity_of(by_cause[cause][0]), -len(by_cause[cause])))
        so_far = itertools.accumulate(len(by_cause[cause]) for cause in causes)
        return [
            self._group(cause, by_cause[cause], has_room=count <= _MOST_OPEN)
            for cause, count in zip(causes, so_far, strict=True)
        ]

    def _group(self, cause: str, members: Sequence[int], *, has_room: bool) -> Group:
        first, counts = self._findings[members[0]], Counter(_badge(self._findings[one]).text for one in members)
        extent = ", ".join(f"{n} waived" if kind == "waived" else plural(n, kind) for kind, n in counts.items())
        rewritten = len(self._rewritable.intersection(members))
        if rewritten:
            share = f"{rewritten} of them" if rewritten < len(members) else "them all" if rewritten > 1 else "it"
            extent += f"; `fix` rewrites {share}"
        by_hand_first = sorted(members, key=lambda one: (self._gravity_of(one), one in self._rewritable))
        batches = list(self._batches(by_hand_first, mark_fix=rewritten < len(members)))
        return Group(_badge(first), cause, extent, batches, has_room and _badge(first).tone != "plain")

    def _gravity_of(self, index: int) -> tuple[bool, int]:
        return bool(self._findings[index].waiver), self._findings[index].severity.rank

    def _batches(self, members: Sequence[int], *, mark_fix: bool) -> Iterator[Batch]:
        """Remedies that begin alike share their opening, and then each says what it adds."""
        families: dict[str, dict[tuple[str, ...], list[Entry]]] = defaultdict(lambda: defaultdict(list))
        for index, remedy in zip(members, self._remedies(members), strict=True):
            sentences = sentences_of(remedy)
            families[sentences[0]][sentences].append(self._entry(index, mark_fix=mark_fix))
        for opening in sorted(families, key=bool):  # Those with no remedy must not seem to share another's.
            family = families[opening]
            shared = tuple(shared_opening(family))
            yield Batch(" ".join(shared), family.pop(shared, []))
            for sentences, entries in family.items():
                yield Batch(" ".join(sentences[len(shared) :]), entries, continues=True)

    def _remedies(self, members: Sequence[int]) -> list[str]:
        """Those that differ only in the model that they name become one. Each finding says whether `fix` clears it."""
        findings = [self._findings[index] for index in members]
        own = [one.remedy.replace(OFFER_OF_FIX, "") if self._knows_fix else one.remedy for one in findings]
        general = [
            remedy.replace(one.subject, "MODEL") if one.subject.endswith(".onnx") else remedy
            for remedy, one in zip(own, findings, strict=True)
        ]
        variants = Counter(text for text, _ in set(zip(general, own, strict=True)))
        return [text if variants[text] > 1 else remedy for text, remedy in zip(general, own, strict=True)]

    def _entry(self, index: int, *, mark_fix: bool) -> Entry:
        finding = self._findings[index]
        marks = {"new": index in self._new, "fix rewrites it": mark_fix and index in self._rewritable}
        output = self._test_outputs.get((finding.subject, finding.release), "")
        return Entry(
            _badge(finding),
            *describe(finding),
            tag=finding.rule,
            code=finding.location.source.strip() if finding.location else output,
            marks=[Badge(text) for text, applies in marks.items() if applies],
            waiver=finding.waiver,
        )

"""Group a run's findings into a list of things to do."""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence, Sized

from trtcompat.compare.results import Todo
from trtcompat.compare.tests import TEST_RULES
from trtcompat.findings import Finding, Severity
from trtcompat.text import plural

_REMEDIES_SHOWN = 3


def cause_of(finding: Finding) -> str:
    return finding.cause or finding.rule


def to_do_list(findings: Iterable[Finding], models: set[str]) -> Iterator[Todo]:
    """Errors first, and among equals what touches most. `findings` must be in order of severity."""
    groups: dict[str, list[Finding]] = defaultdict(list)
    for finding in findings:
        if finding.severity is not Severity.NOTE and not finding.waiver:
            groups[cause_of(finding)].append(finding)
    for cause, group in sorted(groups.items(), key=lambda item: (item[1][0].severity.rank, -len(item[1]))):
        places = {(f.location.file, f.location.cell, f.location.line) for f in group if f.location}
        subjects = {finding.subject for finding in group if not finding.location}
        tests = {finding.subject for finding in group if finding.rule in TEST_RULES}
        counts: dict[str, Sized] = {
            "place": places,
            "model": subjects & models,
            "test": tests,
            "operator": subjects - models - tests,
        }
        yield Todo(
            cause=cause,
            severity=group[0].severity,
            extent=", ".join(plural(len(members), noun) for noun, members in counts.items() if members),
            remedies=_remedies(group),
        )


def _remedies(findings: Iterable[Finding]) -> tuple[str, ...]:
    """The commonest. Remedies that begin with the same sentence are given once, as far as their sentences agree."""
    alike: dict[str, list[Sequence[str]]] = defaultdict(list)
    for finding in findings:
        sentences = sentences_of(finding.remedy or finding.message)
        alike[sentences[0]].append(sentences)
    commonest = sorted(alike.values(), key=len, reverse=True)[:_REMEDIES_SHOWN]
    return tuple(" ".join(shared_opening(group)) for group in commonest)


def sentences_of(text: str) -> tuple[str, ...]:
    return tuple(text.replace(". ", ".\n").split("\n"))


def shared_opening(texts: Iterable[Sequence[str]]) -> list[str]:
    """The sentences that all the texts begin with."""
    return [column[0] for column in itertools.takewhile(lambda one: len(set(one)) == 1, zip(*texts, strict=False))]

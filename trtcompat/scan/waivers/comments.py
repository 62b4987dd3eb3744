"""Waive findings by `trtcompat: ignore` comments."""

import re
from collections.abc import Iterator
from dataclasses import replace

from trtcompat.errors import suggest
from trtcompat.findings import Finding
from trtcompat.scan.coverage import ScanGap
from trtcompat.scan.files import Kind
from trtcompat.scan.rules import Rule
from trtcompat.scan.sources import Source

__all__ = ["BY_COMMENT", "IgnoreComments"]

BY_COMMENT = "ignored by a comment"
# It opens the comment, or follows another tool's directive and a marker of its own, as `# trtcompat: ...`.
_DIRECTIVE = re.compile(r"(?:^(?:#+|//+|/\*+|::|@?(?i:rem))|\s(?:#|//))[ \t]*trtcompat:[ \t]*(.*?)\s*(?:\*/)?$")
_IGNORE = re.compile(r"ignore(?:[ \t]*\[(?P<rules>[^\[\]]*)\].*|[ \t]+(?:--|#|//)[ \t].*)?")
_EVERY_RULE = frozenset(rule.id for rule in Rule)


class IgnoreComments:
    """A comment covers its own line or, if it stands alone, the next line with its continuation lines."""

    def __init__(self) -> None:
        self._rules: dict[tuple[str, int | None, int], set[str]] = {}
        self.gaps: list[ScanGap] = []
        """One for each malformed comment, which waives nothing."""

    def read(self, source: Source, kind: Kind) -> None:
        if b"trtcompat:" not in source.searchable:
            return
        from trtcompat.scan.waivers.lexing import comments_of

        for comment in comments_of(source, kind):
            if not (directive := _DIRECTIVE.search(comment.text.decode(errors="replace").rstrip())):
                continue
            here = source.locate(source.offset(comment.line))
            try:
                rules = _rules_of(directive[1])
            except ValueError as error:
                self.gaps.append(ScanGap(f"{here}: this comment waives nothing: {error}", False))
                continue
            stands_alone = _line(source, comment.line).strip() == comment.text.strip()
            for line in (comment.line, *(_next_statement(source, comment.line) if stands_alone else ())):
                place = source.locate(source.offset(line))
                if place.cell == here.cell:
                    self._rules.setdefault((place.file, place.cell, place.line), set()).update(rules)

    def apply(self, finding: Finding) -> Finding:
        place = finding.location
        rules = self._rules.get((place.file, place.cell, place.line), ()) if place else ()
        return replace(finding, waiver=BY_COMMENT) if finding.rule in rules else finding


def _rules_of(directive: str) -> frozenset[str]:
    """Return the rules that the text after `trtcompat:` waives. Raise ValueError if it is malformed."""
    parsed = _IGNORE.fullmatch(directive)
    if parsed is None:
        raise ValueError("write `trtcompat: ignore[RULE, ...] reason`, or `trtcompat: ignore -- reason` for every rule")
    if parsed["rules"] is None:
        return _EVERY_RULE
    rules = frozenset(parsed["rules"].replace(",", " ").split() or [""])
    for unknown in sorted(rules - _EVERY_RULE):
        raise ValueError(f'there is no rule "{unknown}". {suggest(unknown, sorted(_EVERY_RULE))}')
    return rules


def _line(source: Source, number: int) -> bytes:
    return source.data[source.offset(number) : source.offset(number + 1)]


def _next_statement(source: Source, line: int) -> Iterator[int]:
    """Yield the line after this one, and those that backslashes join to it."""
    while line < len(source.starts):
        line += 1
        yield line
        if not _line(source, line).rstrip().endswith(b"\\"):
            break

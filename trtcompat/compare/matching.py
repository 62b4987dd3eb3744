"""Recognise a finding in another version of a project, where its line may have moved or been edited."""

from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Sequence

from trtcompat.findings import Finding, Location


def _parts(finding: Finding) -> tuple[str, str]:
    """Its file, and its line's text without regard to spacing. With no place in the source, its message stands in."""
    place = finding.location or Location("", source=finding.message)
    return place.file, "".join(place.source.split())


def match_findings(
    before: Sequence[Finding], after: Sequence[Finding], is_gone: Callable[[str], bool] = lambda file: False
) -> dict[int, int]:
    """Pair findings of one rule and subject, each at most once. Returns positions in `after` by position in `before`.

    The same text in the same file is paired first, and then any two in one file. Last, a finding whose file `is_gone`
    is paired with the same text in another file.
    """
    pairs: dict[int, int] = {}

    def pair_by(key: Callable[[str, str], Hashable], may_move: Callable[[str], bool] = lambda file: True) -> None:
        taken, waiting = set(pairs.values()), defaultdict[Hashable, deque[int]](deque)
        for index, finding in enumerate(after):
            if index not in taken:
                waiting[finding.rule, finding.subject, key(*_parts(finding))].append(index)
        for index, finding in enumerate(before):
            file, text = _parts(finding)
            if (
                index not in pairs
                and (alike := waiting[finding.rule, finding.subject, key(file, text)])
                and may_move(file)
            ):
                pairs[index] = alike.popleft()

    pair_by(lambda file, text: (file, text))
    pair_by(lambda file, text: file)
    pair_by(lambda file, text: text, is_gone)
    return pairs

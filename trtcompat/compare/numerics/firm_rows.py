"""Decide whether a release has lost or gained detections that no near tie explains.

A count of differing rows cannot say that when a model has many doubtful detections: their ties would excuse as many
confident ones. So the reference's rows are told apart. A firm row is one that magnified rounding leaves as it is.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from trtcompat.compare.numerics.detections import Places, RowDistances
from trtcompat.compare.numerics.yardstick import Change, Decision

ByCase = Mapping[str, RowDistances]
"""From the reference."""
_TIES_FOR_EACH_MISSED_TIE = 6
_TIES_FOR_EACH_EXTRA_ROW = 2
_ONE_CASE_SLACK = 2


class _Counts(NamedTuple):
    lost: int
    """The firm rows that only the old release has."""
    regained: int
    """Those that only the new one has."""
    old_growth: int
    new_growth: int
    ties: int


def decide_firm_rows(old: ByCase, new: ByCase, magnified: Sequence[ByCase]) -> Decision:
    counts = {case: _count(old[case], new[case], [one[case] for one in magnified]) for case in old}
    whole = _Counts(*map(sum, zip(*counts.values(), strict=True)))
    for case, one in {"": whole, **counts}.items():
        slack = _ONE_CASE_SLACK if case else 1
        # Rounding is magnified in only two directions, so a few rows seem firm and are not.
        missed_ties = (1 + one.ties / _TIES_FOR_EACH_MISSED_TIE) * slack
        if one.lost > missed_ties:
            return Decision(Change.FOUND, case=case)
        if one.regained > missed_ties:
            return Decision(Change.FOUND, is_toward_reference=True, case=case)
        if abs(one.new_growth - one.old_growth) > (2 + one.ties / _TIES_FOR_EACH_EXTRA_ROW) * slack:
            return Decision(Change.FOUND, is_toward_reference=abs(one.new_growth) < abs(one.old_growth), case=case)
    return Decision(Change.NONE)


def _count(old: RowDistances, new: RowDistances, magnified: list[RowDistances]) -> _Counts:
    doubtful = Places().union(*(one.absent for one in magnified))
    lost_to_ties = Places().union(*(one.plainly_absent for one in magnified))
    return _Counts(
        lost=len(new.plainly_absent - old.absent - doubtful),
        regained=len(old.plainly_absent - new.absent - doubtful),
        old_growth=old.growth,
        new_growth=new.growth,
        ties=len(lost_to_ties) + sum(max(one.growth, 0) for one in magnified),
    )

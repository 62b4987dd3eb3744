"""Decide whether an output has changed, from its errors under the two releases and from what rounding alone does.

The question is whether the new release is further from the reference than the old one was, and than rounding at its
own precision explains. docs/accuracy.md gives the measurements behind the factors.
"""

import enum
import math
from dataclasses import dataclass, replace

from trtcompat.compare.numerics.distances import Distance, Series, pooled
from trtcompat.compare.numerics.levels import FP32, LEVELS, TF32, Level, level_of

_TIMES_THE_OLD_ERROR = 2
_TIMES_FOR_A_MOVE_TOWARD_THE_REFERENCE = 4
_TIMES_WHEN_MORE_LAYERS_ARE_LOWERED = 4
_TIMES_FOR_A_CONVERSION = 6  # For each doubling of the typical error.
_TIMES_THE_ESTIMATE_BESIDE_A_LIKE_ENGINE = 1.25
_LIKE_ENGINE_ROUNDS_FROM = 0.25
_ONE_TF32_TRUNCATION = 2**-11  # Half of the last of its ten bits, relative to the value.
_WORST_VALUE_SLACK, _WRONG_SLACK = 2, 3
_FEW_VALUES, _FEW_VALUES_SLACK = 10, 10
_MOST_LABELS_THAT_TIES_MOVE = 0.6


class Change(enum.IntEnum):
    NONE = 0
    UNKNOWN = 1
    """The data cannot tell a fault from rounding."""
    FOUND = 2


@dataclass(frozen=True)
class Engine:
    """One release's result for one output."""

    precisions: frozenset[str]
    error: Series | None
    """From the reference, if there is one."""
    rounding: Series | None
    """The distance from the reference to the rounding estimate for these precisions, if one was made."""
    near_ties: int | None = None
    """How many labels change when that rounding is made many times coarser."""
    has_timed_kernels: bool = False
    """Whether its builder chose the kernels by timing them, so that another build can get others."""

    @property
    def level(self) -> Level:
        return level_of(self.precisions)


@dataclass(frozen=True)
class Decision:
    change: Change
    is_toward_reference: bool = False
    case: str = ""
    """Set if it shows in that case and not in all of them together."""
    is_one_value: bool = False
    """Whether it shows in the worst value of that case and not overall."""


def decide_values(old: Engine, new: Engine, between: Series, slack: float = 1) -> Decision:
    """For an output of numbers. Every limit is widened by `slack`."""
    if clashing := [case for case, distance in between.items() if distance.clashes]:
        return Decision(Change.FOUND, case=clashing[0], is_one_value=True)
    if not pooled(between).squares:
        return Decision(Change.NONE)
    if old.error is None or new.error is None or (values_are_wrong(old) and values_are_wrong(new)):
        return _without_a_guide(min(old, new, key=lambda engine: LEVELS.index(engine.level)), between, slack)
    away = _further_than(new, old, between, _TIMES_THE_OLD_ERROR, slack)
    toward = _further_than(old, new, between, _TIMES_FOR_A_MOVE_TOWARD_THE_REFERENCE, slack)
    return away if away.change >= toward.change else replace(toward, is_toward_reference=True)


def values_are_wrong(engine: Engine) -> bool:
    """Whether it is much further from the reference than its precision can explain."""
    if engine.error is None:
        return False
    error = pooled(engine.error)
    if error.clashes:
        return True
    if engine.rounding is None:
        return _is_gross(error, engine.level)
    times = _WRONG_SLACK * engine.level.times_the_estimate
    return _exceeds(engine.error, [(times, _at_least(engine.rounding, FP32))]).change is Change.FOUND


def _further_than(suspect: Engine, other: Engine, between: Series, times: float, slack: float) -> Decision:
    assert suspect.error is not None
    assert other.error is not None
    level = suspect.level
    rounding = _at_least(suspect.rounding, FP32) if suspect.rounding else _at_least(_blank(other.error), level)
    # The other engine can be all but exact by luck, if its builder chose kernels of a higher precision.
    other_rounds = pooled(other.error).rms >= _LIKE_ENGINE_ROUNDS_FROM * pooled(rounding).rms
    times_rounding = level.times_the_estimate
    if other_rounds and suspect.precisions == other.precisions and times == _TIMES_THE_OLD_ERROR:
        times_rounding = _times_beside_a_like_engine(suspect, pooled(rounding))
    if suspect.rounding is None:
        times = max(times, _times_without_an_estimate(suspect, other))
    decision = _exceeds(suspect.error, [(times * slack, other.error), (times_rounding * slack, rounding)])
    is_all_but_exact = pooled(other.error).relative < _LIKE_ENGINE_ROUNDS_FROM * min(level.typical, TF32.typical)
    if decision.change and suspect.rounding is None and is_all_but_exact:
        return replace(decision, change=min(decision.change, _without_a_guide(suspect, between, slack).change))
    return decision


def _times_beside_a_like_engine(suspect: Engine, rounding: Distance) -> float:
    """How many times rounding an engine may err, when the other has the same precisions and does round.

    A TF32 kernel that truncates its operands errs always in one direction, which no sum averages out as it does the
    estimate's errors. So where timing picks the kernels, an error within one truncation gets the wider limit.
    """
    if not (suspect.has_timed_kernels and suspect.level is TF32 and rounding.relative):
        return _TIMES_THE_ESTIMATE_BESIDE_A_LIKE_ENGINE
    times = min(_ONE_TF32_TRUNCATION / rounding.relative, TF32.times_the_estimate)
    return max(times, _TIMES_THE_ESTIMATE_BESIDE_A_LIKE_ENGINE)


def _times_without_an_estimate(suspect: Engine, other: Engine) -> float:
    """How many times the other engine's error a change of precision can explain."""
    if suspect.level.typical > other.level.typical:
        return _TIMES_FOR_A_CONVERSION * suspect.level.typical / max(other.level.typical, TF32.typical)
    return _TIMES_WHEN_MORE_LAYERS_ARE_LOWERED if suspect.precisions != other.precisions else 0


def _without_a_guide(coarser: Engine, between: Series, slack: float) -> Decision:
    """Judge the distance between the releases itself, because their errors say nothing about rounding."""
    level = coarser.level
    if coarser.rounding:
        return _exceeds(between, [(2 * level.times_the_estimate * slack, _at_least(coarser.rounding, FP32))])
    usual = level.typical * level.times_the_estimate * slack
    for case, distance in between.items():
        if _is_gross(distance, level):
            return Decision(Change.FOUND, case=case)
    is_usual = all(one.relative <= usual and one.worst <= 10 * usual * one.typical_value for one in between.values())
    return Decision(Change.NONE if is_usual else Change.UNKNOWN)


def _is_gross(distance: Distance, level: Level) -> bool:
    return distance.relative > level.ceiling or distance.worst > 8 * level.ceiling * distance.largest


def _exceeds(error: Series, guides: list[tuple[float, Series]]) -> Decision:
    """Whether the error is beyond every guide times its factor: overall, in one case, or in one value."""
    whole, totals = pooled(error), [(times, pooled(series)) for times, series in guides]
    spread = sum((total for _, total in totals), Distance()).spread
    margin = 1 + 1 / spread
    overall = max(times * total.rms for times, total in totals) * margin
    doubt = _FEW_VALUES_SLACK if whole.count < _FEW_VALUES else 1
    if whole.rms > overall * doubt:
        return Decision(Change.FOUND)
    # Cases differ widely in how much they round, so each is held to the largest figure of any.
    per_case = max(times * one.rms for times, series in guides for one in series.values())
    per_value = max(times * total.worst for times, total in totals) * _WORST_VALUE_SLACK * margin
    for case, distance in error.items():
        case_margin = 1 + 4 / sum((series[case] for _, series in guides), Distance()).spread
        if distance.rms > per_case * case_margin * doubt:
            return Decision(Change.FOUND, case=case)
        if distance.worst > per_value * doubt:
            return Decision(Change.FOUND, case=case, is_one_value=True)
    return Decision(Change.UNKNOWN if whole.rms > overall else Change.NONE)


def _blank(series: Series) -> Series:
    return {case: Distance(one.count, one.scale, one.largest) for case, one in series.items()}


def _at_least(series: Series, level: Level) -> Series:
    """No smaller than the level's typical error, spread evenly over the values."""

    def raised(one: Distance) -> Distance:
        floor = level.typical**2 * one.scale
        even = replace(one, squares=floor, fourth_powers=floor**2 / max(one.count, 1))
        return replace(one if one.squares >= floor else even, worst=max(one.worst, level.typical * one.largest))

    return {case: raised(one) for case, one in series.items()}


def decide_labels(old: Engine, new: Engine, between: Series) -> Decision:
    """For labels, indexes and detections, which differ wherever rounding tips a near tie."""
    apart = pooled(between)
    if not apart.squares:
        return Decision(Change.NONE)
    if old.error is None or new.error is None or (labels_are_wrong(old) and labels_are_wrong(new)):
        if new.rounding and old.rounding:
            explained = sum(_explained_labels(engine, Distance(apart.count), 0, False) for engine in (old, new))
            return Decision(Change.FOUND if apart.squares > explained else Change.NONE)
        return Decision(Change.FOUND if apart.share > _MOST_LABELS_THAT_TIES_MOVE else Change.UNKNOWN)
    away = _more_labels_than(new, old, _TIMES_THE_OLD_ERROR)
    toward = _more_labels_than(old, new, _TIMES_FOR_A_MOVE_TOWARD_THE_REFERENCE)
    return away if away.change >= toward.change else replace(toward, is_toward_reference=True)


def labels_are_wrong(engine: Engine) -> bool:
    if engine.error is None:
        return False
    error = pooled(engine.error)
    if engine.rounding is None:
        return error.share > _MOST_LABELS_THAT_TIES_MOVE
    return error.squares > max(_explained_labels(engine, Distance(error.count), 0, False), engine.near_ties or 0)


def _more_labels_than(suspect: Engine, other: Engine, times: float) -> Decision:
    assert suspect.error is not None
    assert other.error is not None
    error, guide = pooled(suspect.error), pooled(other.error)
    if suspect.rounding is None and not guide.squares:  # Nothing shows whether there are near ties.
        is_few = error.squares <= max(3, error.count / 20) and error.share <= _MOST_LABELS_THAT_TIES_MOVE
        return Decision(Change.NONE if not error.squares else Change.UNKNOWN if is_few else Change.FOUND)
    is_like = suspect.precisions == other.precisions and times == _TIMES_THE_OLD_ERROR
    if suspect.rounding is None:
        times = max(times, _times_without_an_estimate(suspect, other))
    if error.squares > _explained_labels(suspect, guide, times, is_like):
        return Decision(Change.FOUND)
    usual = max(one.share for series in (other.error, suspect.rounding or {}) for one in series.values())
    for case, distance in suspect.error.items():
        limit = _scaled(usual, distance.count, _WORST_VALUE_SLACK * max(times, suspect.level.times_the_estimate))
        if distance.squares > max(limit, _with_chance(usual * distance.count, suspect.near_ties)):
            return Decision(Change.FOUND, case=case)
    return Decision(Change.NONE)


def _explained_labels(engine: Engine, guide: Distance, times: float, is_like: bool) -> float:
    """How many labels may differ from the reference, given another engine's differences and the rounding estimate's."""
    rounding = pooled(engine.rounding or {})
    times_rounding = engine.level.times_the_estimate
    if is_like and guide.squares >= _LIKE_ENGINE_ROUNDS_FROM * rounding.squares:
        times_rounding = _TIMES_THE_ESTIMATE_BESIDE_A_LIKE_ENGINE
    count = max(guide.count, rounding.count)
    expected = max(guide.squares, rounding.squares * (1 if is_like else times_rounding / 2))
    return max(
        _scaled(guide.share, count, times),
        _scaled(rounding.share, count, times_rounding),
        min(_with_chance(expected, engine.near_ties), _scaled(_MOST_LABELS_THAT_TIES_MOVE, count, 2)),
    )


def _scaled(share: float, count: int, times: float) -> float:
    """How many of `count` labels differ if each is `times` as exposed to a tie as when `share` of them differed."""
    return count * (1 - (1 - min(share, 1)) ** times) if times else 0.0


def _with_chance(expected: float, near_ties: int | None) -> float:
    """A small count varies by chance, but by no more than there are near ties."""
    return expected + min(4 * math.sqrt(expected) + 3, math.inf if near_ties is None else near_ties)

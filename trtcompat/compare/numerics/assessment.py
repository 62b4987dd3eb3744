"""Measure each of a model's outputs under two releases, and decide whether it has changed."""

import functools
import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from numpy.typing import NDArray

from trtcompat.compare.numerics import detections, yardstick
from trtcompat.compare.numerics.detections import Replacing
from trtcompat.compare.numerics.distances import Distance, Series, label_distance, pooled, value_distance
from trtcompat.compare.numerics.firm_rows import ByCase, decide_firm_rows
from trtcompat.compare.numerics.levels import rounding_precisions
from trtcompat.compare.numerics.outputs import OutputDiff, compare_outputs, is_within, worst_mismatches
from trtcompat.compare.numerics.tensors import is_integer, load, pieces, tolerance_for
from trtcompat.compare.numerics.yardstick import Change, Decision, Engine
from trtcompat.protocol import Step
from trtcompat.protocol.values import OutputKind, Shape, Tensor, Tensors
from trtcompat.quirks import times_tactics
from trtcompat.store.files import Blobs
from trtcompat.store.observations import Comparison, Ran, Rounding, Side
from trtcompat.store.settings import Tolerance

Outputs = Mapping[str, Tensors]
"""By case."""
_PartOfRows = Callable[[detections.RowDistances], Distance]
_SMALL_VALUE_BANDS = (1.0, 100.0)
_BAND_SEPARATION, _BAND_SLACK, _BAND_FLOOR = 16, 3, 1e-2


@dataclass(frozen=True)
class Assessment:
    outputs: tuple[str, ...]
    """One output, or those that make up a list of detections."""
    kind: OutputKind
    decision: Decision
    old: Engine
    new: Engine
    between: Series
    shapes: tuple[Shape, Shape] | None = None
    """Set if the releases give different shapes, in the decision's case."""
    tolerance: OutputDiff | None = None
    """Set if the user gave a tolerance, and the releases differ by more."""
    compared_within: Shape | None = None
    """Set if both releases give more values than ONNX defines."""
    small_values: float | None = None
    """Set if the change shows only among the values up to this size, to which the figures then belong."""
    is_of_matched_rows: bool = False
    """Whether these are the values of those detections that both have. Another assessment counts the rows."""

    @property
    def name(self) -> str:
        return ", ".join(self.outputs)

    @property
    def counts_differences(self) -> bool:
        return self.kind in (OutputKind.LABELS, OutputKind.EXACT, OutputKind.DETECTIONS)

    @property
    def shows_nothing(self) -> bool:
        """Whether both results are empty, or all NaN or infinity."""
        return bool(self.between) and not (pooled(self.between).count or self.is_of_matched_rows)

    def is_wrong(self, engine: Engine) -> bool:
        """Whether one of its two engines is far from the reference."""
        if self.kind is OutputKind.EXACT:
            return bool(pooled(engine.error or {}).squares)
        return (yardstick.labels_are_wrong if self.counts_differences else yardstick.values_are_wrong)(engine)


def assess_outputs(blobs: Blobs, seen: Comparison) -> list[Assessment]:
    """For the outputs that both releases gave, in the cases that both ran."""
    return _Assessor(blobs, seen, seen.source, seen.source.ran.outputs, seen.target, seen.target.ran.outputs).all()


def assess_conversion(blobs: Blobs, seen: Comparison) -> list[Assessment]:
    """For the outputs of a converted model and its original, if both were run on the CPU."""
    return assess_outputs(blobs, seen.conversion.in_place_of_engines(seen)) if seen.conversion else []


def assess_side(blobs: Blobs, seen: Comparison, side: Side, other_run: Outputs) -> list[Assessment]:
    """Set one release's usual outputs against those of another run of the same engine, in the cases that this has."""
    return _Assessor(blobs, seen, side, side.ran.outputs, side, {**side.ran.outputs, **other_run}).all()


class _Assessor:
    def __init__(self, blobs: Blobs, seen: Comparison, old_side: Side, old: Outputs, new_side: Side, new: Outputs):
        self._blobs, self._seen, self._sides, self._old, self._new = blobs, seen, (old_side, new_side), old, new
        self._truth: Outputs = seen.reference.outputs if seen.reference else {}

    def all(self) -> list[Assessment]:
        names = [name for name in dict.fromkeys(n for one in self._old.values() for n in one) if self._cases(name)]
        chosen = [name for name in names if tolerance_for(self._seen.model.settings, name) != Tolerance()]
        listed = [name for name in names if self._kind(name) is OutputKind.DETECTIONS and name not in chosen]
        found: list[Assessment] = []
        while listed:
            group, assessments = self._detections(listed)
            listed, found = [name for name in listed if name not in group], found + assessments
        done = {name for one in found for name in one.outputs}
        found += [self._by_tolerance(name) if name in chosen else self._one(name) for name in names if name not in done]
        return sorted(found, key=lambda one: names.index(one.outputs[0]))

    def _cases(self, *names: str) -> list[str]:
        return [c for c, old in self._old.items() if all(n in old and n in self._new.get(c, {}) for n in names)]

    def _kind(self, name: str) -> OutputKind:
        """As the graph says. A run of format 1 does not say, so there the types decide."""
        if kind := self._seen.model.source.output_kinds.get(name):
            return kind
        if not is_integer(self._old[self._cases(name)[0]][name]):
            return OutputKind.VALUES
        return OutputKind.LABELS if any(side.built.precisions for side in self._sides) else OutputKind.EXACT

    def _engines(
        self,
        names: list[str],
        measure: Callable[[Tensors, Tensors], Distance],
        fits: Callable[[Tensors, Tensors], bool],
    ) -> tuple[Engine, Engine, Series]:
        """Both releases' errors and rounding estimates, and the distance between them.

        `measure` takes the expected and the actual tensors of one case, and `fits` says whether it can.
        """
        cases = self._cases(*names)

        def from_truth(outputs: Outputs) -> Series | None:
            pairs = {case: (self._truth.get(case, {}), outputs.get(case, {})) for case in cases}
            usable = all(set(names) <= a.keys() & b.keys() and fits(a, b) for a, b in pairs.values())
            return {case: measure(*pair) for case, pair in pairs.items()} if usable else None

        def engine(side: Side, outputs: Outputs) -> Engine:
            estimate = self._seen.roundings.get(side.rounding, Rounding())
            coarse = [from_truth(one) for one in estimate.coarse]
            ties = sum(pooled(one).squares for one in coarse if one) if coarse and all(coarse) else None
            return Engine(
                rounding_precisions(self._seen.model, side),
                from_truth(outputs),
                from_truth(estimate.outputs),
                near_ties=None if ties is None else int(ties),
                has_timed_kernels=times_tactics(side.environment.parsed_release),
            )

        between = {case: measure(self._old[case], self._new[case]) for case in cases}
        return engine(self._sides[0], self._old), engine(self._sides[1], self._new), between

    def _one(self, name: str) -> Assessment:
        kind, cases = self._kind(name), self._cases(name)
        if kind is OutputKind.DETECTIONS:  # They could not be matched as rows, or the user gave a tolerance.
            kind = OutputKind.LABELS if is_integer(self._old[cases[0]][name]) else OutputKind.VALUES
        for case in cases:
            if (shapes := (self._old[case][name].shape, self._new[case][name].shape))[0] != shapes[1]:
                old, new = (Engine(rounding_precisions(self._seen.model, side), None, None) for side in self._sides)
                return Assessment((name,), kind, Decision(Change.FOUND, case=case), old, new, {}, shapes=shapes)
        corners = {  # Where both give more than the reference, ONNX defines no value for the surplus.
            self._old[case][name].shape: truth.shape
            for case in cases
            if (truth := self._truth.get(case, {}).get(name)) and is_within(truth.shape, self._old[case][name].shape)
        }

        def measured(up_to: float = math.inf) -> tuple[Engine, Engine, Series]:
            def measure(a: Tensors, b: Tensors) -> Distance:
                as_labels, corner = kind in (OutputKind.LABELS, OutputKind.EXACT), corners.get(b[name].shape)
                return _distance(self._blobs, a[name], b[name], as_labels, corner, up_to)

            return self._engines(
                [name], measure, lambda a, b: a[name].shape in (b[name].shape, corners.get(b[name].shape))
            )

        old, new, between = measured()
        if kind is OutputKind.EXACT:
            decision = Decision(Change.FOUND if pooled(between).squares else Change.NONE)
        elif kind is OutputKind.LABELS:
            decision = yardstick.decide_labels(old, new, between)
        else:
            if is_integer(self._old[cases[0]][name]):
                old, new = map(_within_one_step, (old, new))
            decision = yardstick.decide_values(old, new, between)
        whole = Assessment(
            (name,), kind, decision, old, new, between, compared_within=next(iter(corners.values()), None)
        )
        if kind is not OutputKind.VALUES or decision.change is Change.FOUND or not pooled(between).squares:
            return whole
        return max([whole, *_among_small_values(whole, measured)], key=lambda one: one.decision.change)

    def _by_tolerance(self, name: str) -> Assessment:
        """The user's tolerance decides, value by value. The figures are measured all the same."""
        old, new = (
            Ran(Step.OK, outputs={case: {name: outputs[case][name]} for case in self._cases(name)})
            for outputs in (self._old, self._new)
        )
        precisions = {precision for side in self._sides for precision in side.built.precisions}
        diffs = compare_outputs(self._blobs, old, new, self._seen.model.settings, precisions, self._seen.reference)
        worst = worst_mismatches(diffs).get(name)
        decision = Decision(Change.FOUND, case=worst.case) if worst else Decision(Change.NONE)
        return replace(self._one(name), decision=decision, tolerance=worst)

    def _detections(self, candidates: list[str]) -> tuple[list[str], list[Assessment]]:
        """Take one list of detections out of the candidates. It gets no assessment if its rows cannot be matched."""
        cases = self._cases(*candidates)
        if not cases:
            return candidates, []
        ports = {port.name: port.shape or () for port in self._sides[0].built.ports}
        # NonZero gives one column for each match.
        in_columns = {n for n in candidates if len(shape := ports.get(n, ())) == 2 and shape[0] > 0 > shape[1]}
        fullest = max((self._old[case] for case in cases), key=lambda one: math.prod(one[candidates[0]].shape))
        floats = {name for name in candidates if not is_integer(fullest[name])}
        in_columns -= floats

        def shape_of(tensors: Tensors, name: str) -> Shape:
            return tensors[name].shape[:: -1 if name in in_columns else 1]

        rank, names = detections.row_axes({name: shape_of(fullest, name) for name in candidates}, floats)

        def fits(*sides: Tensors) -> bool:
            leads = [{shape_of(side, name)[:rank] for name in names} for side in sides]
            others = {tuple(s[: rank - 1] + s[rank:] for s in (shape_of(side, n) for n in names)) for side in sides}
            most = detections.MOST_ROWS if floats & set(names) else math.inf
            return len(others) == 1 and all(
                len(one) == 1 and len(s := min(one)) == rank and s[-1] <= most for one in leads
            )

        if not (names and all(fits(self._old[case], self._new[case]) for case in cases)):
            return names or candidates, []

        def distances(a: Tensors, b: Tensors, replacing: Replacing) -> detections.RowDistances:
            layout = tuple((name, a[name], b[name], name in in_columns) for name in names)
            return _row_distances(self._blobs, layout, rank, replacing)

        def measured(part: _PartOfRows, replacing: Replacing) -> tuple[Engine, Engine, Series]:
            return self._engines(names, lambda a, b: part(distances(a, b, replacing)), fits)

        def from_truth(outputs: Outputs, replacing: Replacing) -> ByCase:
            return {case: distances(self._truth[case], outputs[case], replacing) for case in self._cases(*names)}

        def of_firm_rows(replacing: Replacing) -> Decision:
            estimates = (self._seen.roundings[name] for name in {side.rounding for side in self._sides})
            magnified = [
                from_truth(one, detections.UNDER_MAGNIFIED_ROUNDING)
                for estimate in estimates
                for one in estimate.coarse
            ]
            return decide_firm_rows(from_truth(self._old, replacing), from_truth(self._new, replacing), magnified)

        return names, _assess_rows(names, floats, measured, of_firm_rows)


def _assess_rows(
    names: list[str],
    floats: set[str],
    measured: Callable[[_PartOfRows, Replacing], tuple[Engine, Engine, Series]],
    of_firm_rows: Callable[[Replacing], Decision],
) -> list[Assessment]:
    """A tie that only reorders rows explains no row that is lost or has moved, so the rows are also judged as a set."""
    old, new, _ = measured(lambda rows: rows.members, detections.UNDER_MAGNIFIED_ROUNDING)
    ties = None if old.near_ties is None or new.near_ties is None else max(old.near_ties, new.near_ties)
    replacing = Replacing(most_rows=ties)

    def count(part: _PartOfRows, decision: Decision | None = None) -> Assessment:
        old, new, between = measured(part, replacing)
        if ties is not None:
            old, new = (replace(one, near_ties=max(one.near_ties or 0, ties)) for one in (old, new))
        decision = decision or yardstick.decide_labels(old, new, between)
        return Assessment(tuple(names), OutputKind.DETECTIONS, decision, old, new, between)

    counted = [count(lambda rows: rows.rows)]
    if ties is not None:
        counted.append(count(lambda rows: rows.members))
        if old.error and new.error:
            # First, so that its figures are given unless another finds more. They leave out the order of the rows,
            # which is no error: TensorRT's NonMaxSuppression sorts by score, and onnxruntime's by class.
            counted.insert(0, count(lambda rows: rows.plainly_other, of_firm_rows(replacing)))
    found = [max(counted, key=lambda one: one.decision.change)]
    for name in (name for name in names if name in floats):
        values = measured(lambda rows, name=name: rows.values[name], replacing)  # type: ignore[misc]
        decision = yardstick.decide_values(*values)
        found.append(Assessment((name,), OutputKind.VALUES, decision, *values, is_of_matched_rows=True))
    return found


def _among_small_values(
    whole: Assessment, measured: Callable[[float], tuple[Engine, Engine, Series]]
) -> Iterator[Assessment]:
    """Where an output mixes scales, as scores beside coordinates, the large values can hide a fault in the small."""
    for up_to in _SMALL_VALUE_BANDS:
        if pooled(whole.between).largest > _BAND_SEPARATION * up_to:
            old, new, between = measured(up_to)
            if pooled(between).worst > _BAND_FLOOR * up_to:
                decision = yardstick.decide_values(old, new, between, _BAND_SLACK)
                has_guide = new.error is not None and (new.rounding is not None or pooled(old.error or {}).squares > 0)
                change = min(decision.change, Change.FOUND if has_guide else Change.UNKNOWN)
                yield Assessment(
                    whole.outputs, whole.kind, replace(decision, change=change), old, new, between, small_values=up_to
                )


def _within_one_step(engine: Engine) -> Engine:
    """For integers that are rounded from floats, where the least rounding can tip a few values by one."""
    if engine.rounding is None:
        return engine
    ties = min(engine.near_ties or 0, 3)
    raised = {
        case: replace(
            one, squares=one.squares + ties, fourth_powers=one.fourth_powers + ties, worst=max(one.worst, bool(ties))
        )
        for case, one in engine.rounding.items()
    }
    return replace(engine, rounding=raised)


# Blobs are named by their content, so what execution has measured, to know whether to trace, serves the judge too.
@functools.lru_cache(maxsize=4096)
def _distance(blobs: Blobs, a: Tensor, b: Tensor, as_labels: bool, corner: Shape | None, up_to: float) -> Distance:
    expected, actual = (
        iter([load(blobs, one)[tuple(map(slice, corner))]]) if corner else pieces(blobs, one) for one in (a, b)
    )
    return label_distance(expected, actual) if as_labels else value_distance(expected, actual, up_to)


@functools.lru_cache(maxsize=1024)
def _row_distances(
    blobs: Blobs, layout: tuple[tuple[str, Tensor, Tensor, bool], ...], rank: int, replacing: Replacing
) -> detections.RowDistances:
    def rows(tensor: Tensor, in_columns: bool) -> NDArray[Any]:
        array = load(blobs, tensor)
        return detections.as_rows(array.T if in_columns else array, rank)

    return detections.row_distances(
        {name: rows(a, in_columns) for name, a, _, in_columns in layout},
        {name: rows(b, in_columns) for name, _, b, in_columns in layout},
        replacing,
    )

"""Judge a model's output values: did they change, which release is right, and where does the difference begin."""

from collections.abc import Iterator

from trtcompat.compare.accuracy_text import accuracy_of, describe, error_in
from trtcompat.compare.contracts import contract_finding
from trtcompat.compare.metric import judge_metric
from trtcompat.compare.numerics.assessment import Assessment, assess_conversion, assess_outputs, assess_side
from trtcompat.compare.numerics.distances import pooled
from trtcompat.compare.numerics.yardstick import Change
from trtcompat.compare.pair import Answer, Pair
from trtcompat.compare.results import Item
from trtcompat.compare.rules import CONVERT_AGAIN, ERROR, WARNING
from trtcompat.protocol import Depth, Step
from trtcompat.protocol.values import OutputKind
from trtcompat.text import percent, plural

_MOST_CASES_NAMED = 5


def judge_values(pair: Pair) -> Answer | None:
    seen = pair.seen
    if seen.target.built.step is not Step.OK or seen.target.ran.step is not Step.OK:
        return None
    if seen.source.built.step.is_failure or seen.source.ran.step.is_failure:
        return _only_the_target_ran(pair)
    if not pair.both_ran:
        return None
    assessments, metric = assess_outputs(pair.blobs, seen), judge_metric(pair)
    instability, unstable = _instability(pair, assessments)
    comparable = [one for one in assessments if one.name not in unstable]
    changed = [one for one in comparable if one.decision.change is Change.FOUND]
    rest = [one for one in comparable if one.decision.change is not Change.FOUND]
    lost, (third_party, reference_items) = list(_lost_outputs(pair)), _against_the_reference(pair, rest)
    items: list[Item] = [
        *not_compared(pair),
        *(contract_finding(pair, change) for change in lost),
        *(_change(pair, one, is_accepted=metric.accepts(one.outputs)) for one in changed),
        *(gap for one in rest for gap in _open_questions(pair, one, is_accepted=metric.accepts(one.outputs))),
        *instability,
        *reference_items,
        *metric.items,
    ]
    is_same = not (changed or lost or unstable or any(one.decision.change for one in rest))
    parts = [
        f"the same at {_cases(pair)}" if is_same else "",
        *(_explain(pair, one) for one in changed),
        *(describe(pair, one) for one in rest),
        *lost,
        *(f"{name} cannot be compared" for name in unstable),
        third_party if rest else "",
        metric.text,
        *(
            f"{one.name} was compared only within ONNX's {list(one.compared_within)}"
            for one in rest
            if one.compared_within
        ),
        *seen.model.feeds.notes,
    ]
    has_changed = True if changed or lost else False if is_same else None
    return Answer("; ".join(filter(None, parts)), tuple(items), has_changed, tuple(map(accuracy_of, assessments)))


def judge_divergence(pair: Pair) -> Answer | None:
    if not pair.both_ran:
        return None
    if (trace := pair.seen.trace) is None:
        changed = any(one.decision.change is Change.FOUND for one in assess_outputs(pair.blobs, pair.seen))
        return Answer("not traced" if changed else "there is no difference to trace")
    found = f"begins at {_suspects(trace.suspects)}, found by {trace.method}" if trace.suspects else ""
    return Answer("; ".join(filter(None, (found, trace.remark))) or "not found")


def _cases(pair: Pair) -> str:
    names = list(pair.seen.target.ran.outputs)
    more = f" and {plural(len(names) - 3, 'more input')}" if len(names) > _MOST_CASES_NAMED else ""
    return ", ".join(names[:3] if more else names) + more


def _only_the_target_ran(pair: Pair) -> Answer:
    seen = pair.seen
    third_party, items = _against_the_reference(pair, assess_side(pair.blobs, seen, seen.target, {}))
    return Answer(f"only the target ran; {third_party}", (*not_compared(pair), *items))


def not_compared(pair: Pair) -> Iterator[Item]:
    """Every output in every case of the plan must have been recorded, by each release that ran and by the reference."""
    seen, planned = pair.seen, pair.planned
    runs = {pair.new: seen.target.ran, **({pair.old: seen.source.ran} if pair.both_ran else {})}
    cases = dict.fromkeys([*planned.cases, *(case for ran in runs.values() for case in ran.outputs)])
    if not cases:
        yield pair.missing("any output")
    for release, ran in runs.items():
        names = {name for tensors in ran.outputs.values() for name in tensors}
        names |= {port.name for port in ran.ports if not port.is_input}
        for case in cases:
            if lost := sorted(names - ran.outputs.get(case, {}).keys()) or (
                case not in ran.outputs and ["the outputs"]
            ):
                yield pair.missing(f"{', '.join(lost)} at {case} under {release}")
    given = {name for ran in runs.values() for tensors in ran.outputs.values() for name in tensors}
    for name in (name for name in planned.outputs if name not in given):
        reason = f"its output {name} is in no engine's results, so it was not compared"
        yield pair.gap(reason, "See what the contract check says of it.", Depth.EXECUTE, "output-not-compared")
    if seen.reference and seen.reference.step is Step.OK:
        expected = given.intersection(seen.model.source.output_names)
        for case in cases:
            if case not in seen.reference.outputs or expected - seen.reference.outputs[case].keys():
                yield pair.missing(f"the reference at {case}")


def _lost_outputs(pair: Pair) -> Iterator[str]:
    """An output that cannot be compared is a break, also when the contract check was not selected."""
    old, new = (
        {name: tensor.dtype for tensors in side.ran.outputs.values() for name, tensor in tensors.items()}
        for side in (pair.seen.source, pair.seen.target)
    )
    for name, dtype in old.items():
        if name not in new:
            yield f"output {name} is gone"
        elif dtype != new[name]:
            yield f"output {name} was {dtype} and is {new[name]}"


def _explain(pair: Pair, one: Assessment) -> str:
    suspects = pair.seen.trace.suspects if pair.seen.trace else ()
    where = f"It begins at {_suspects(suspects)}" if suspects else ""
    return ". ".join(filter(None, (describe(pair, one), _who_is_right(pair, one), where)))


def _change(pair: Pair, one: Assessment, *, is_accepted: bool) -> Item:
    """The user's metric can accept a change, but not one beyond their own tolerance, nor a NaN."""
    if is_accepted and not (one.tolerance or pooled(one.between).clashes):
        return pair.finding("outputs-changed", WARNING, f"{_explain(pair, one)}. Your metric accepts it")
    remedy = CONVERT_AGAIN if _is_caused_by_the_conversion(pair, one) else ""
    return pair.finding("outputs-changed", ERROR, _explain(pair, one), remedy)


def _is_caused_by_the_conversion(pair: Pair, one: Assessment) -> bool:
    on_cpu = assess_conversion(pair.blobs, pair.seen)
    # A detection's box, score and label come from the same layers, so a change in any of them counts for all.
    related = {name for other in on_cpu if set(other.outputs) & set(one.outputs) for name in other.outputs}
    return any(other.decision.change is Change.FOUND and related.intersection(other.outputs) for other in on_cpu)


def _who_is_right(pair: Pair, one: Assessment) -> str:
    if _is_caused_by_the_conversion(pair, one):
        return f"{pair.converted_file} differs from its original on the CPU too, so the conversion is the cause"
    if one.old.error is None or one.new.error is None:
        return "" if one.shapes else "There is no reference to say which is right"
    old_is_wrong, new_is_wrong = one.is_wrong(one.old), one.is_wrong(one.new)
    if old_is_wrong and new_is_wrong:
        return "Neither agrees with onnxruntime"
    if one.tolerance and not (old_is_wrong or new_is_wrong):
        before, after = (percent(error_in(one, series)) for series in (one.old.error, one.new.error))
        return f"Each is within rounding of onnxruntime (error {before} -> {after})"
    if old_is_wrong or one.decision.is_toward_reference:
        return f"{pair.new} agrees with onnxruntime, so the old release, {pair.old}, was the wrong one"
    return f"{pair.old} agrees with onnxruntime, and {pair.new} is the wrong one"


def _open_questions(pair: Pair, one: Assessment, *, is_accepted: bool) -> Iterator[Item]:
    if one.decision.change is Change.UNKNOWN and not is_accepted:
        lacking = "with so few values"
        if one.new.error is None or one.new.rounding is None:
            lacking = "with no reference" if one.new.error is None else "with no rounding estimate"
        remedy = "Give more --inputs, or say what you accept: a tolerance, or a `metric`."
        reason = f"{describe(pair, one)}. That cannot be told from rounding {lacking}"
        yield pair.gap(reason, remedy, Depth.EXECUTE, "outputs-inconclusive")
    if one.shows_nothing:
        reason = f"{one.name} is empty or all NaN or infinity under both releases, so its agreement shows nothing"
        yield pair.gap(reason, "Give real inputs with --inputs, or --input-range.", Depth.EXECUTE, "uninformative")


def _against_the_reference(pair: Pair, unchanged: list[Assessment]) -> tuple[str, list[Item]]:
    """What onnxruntime says of the outputs that the upgrade did not change."""
    seen, items = pair.seen, list[Item]()
    if seen.reference is None or seen.reference.step is not Step.OK:
        reason = f"onnxruntime gave no reference: {seen.reference.message if seen.reference else 'it was not asked'}"
        needs = None if pair.both_ran else Depth.EXECUTE
        return "there is no reference, so the releases were compared with each other", [
            pair.gap(reason, "", needs, "no-reference")
        ]
    for one in unchanged:
        if one.new.error is None:
            message = f"{one.name} does not have the shape that onnxruntime gives it"
            items += [] if one.kind is OutputKind.DETECTIONS else [pair.finding("outputs-wrong", WARNING, message)]
        elif one.is_wrong(one.new):
            has_clashes = " and in NaN or infinity" if pooled(one.new.error).clashes else ""
            blame = (
                ", under the old release too, so the upgrade is not the cause"
                if pair.both_ran and one.is_wrong(one.old)
                else ""
            )
            message = (
                f"{one.name} differs from onnxruntime by {percent(error_in(one, one.new.error))}{has_clashes}{blame}"
            )
            items.append(pair.finding("outputs-wrong", WARNING, message))
    text = "onnxruntime disagrees" if items else "onnxruntime agrees"
    if (estimate := seen.roundings.get(seen.target.rounding)) and estimate.problem:
        items.append(pair.gap(f"rounding could not be estimated: {estimate.problem}", "", None, "no-reference"))
    return text, items


def _instability(pair: Pair, assessments: list[Assessment]) -> tuple[list[Item], list[str]]:
    """Report the outputs on which a release disagrees with itself, and name those that this makes incomparable."""
    old, new = (
        {
            one.name: one
            for one in (assess_side(pair.blobs, pair.seen, side, side.ran.variants) if side.ran.variants else ())
            if one.decision.change
        }
        for side in (pair.seen.source, pair.seen.target)
    )
    changed, items = [one.name for one in assessments if one.decision.change is Change.FOUND], list[Item]()
    for name, one in {**old, **new}.items():
        who = pair.old if name not in new else pair.new if name not in old else "both releases"
        size = f", by {percent(error_in(one, one.between))}" if one.between else ""
        items.append(pair.finding("outputs-unstable", WARNING, f"{name} varies from run to run under {who}{size}"))
        if name in new and (name not in old or name in changed):
            reason = f"{name} varies from run to run under {who}, so it is not known to be unharmed"
            items.append(
                pair.gap(reason, "Check it on an idle GPU that NVIDIA lists for it.", Depth.EXECUTE, "outputs-unstable")
            )
    return items, [name for name in changed if name in old and name in new]


def _suspects(labels: tuple[str, ...]) -> str:
    return f"node {labels[0]}" if len(labels) == 1 else f"one of {len(labels)} nodes from {labels[0]} to {labels[-1]}"

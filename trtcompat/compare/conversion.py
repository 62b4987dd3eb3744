"""Judge a converted model against its original, from the two files and from both run on the CPU.

This needs no TensorRT, so it is done at every depth. What the engines themselves showed outranks it.
"""

from collections.abc import Iterator
from dataclasses import replace

from trtcompat.compare.accuracy_text import describe, error_in
from trtcompat.compare.contracts import contract_finding, file_changes
from trtcompat.compare.metric import MetricJudgement, judge_metric
from trtcompat.compare.numerics.assessment import Assessment, assess_conversion, assess_outputs
from trtcompat.compare.numerics.distances import pooled
from trtcompat.compare.numerics.tensors import tolerance_for
from trtcompat.compare.numerics.yardstick import Change
from trtcompat.compare.pair import Answer, Pair
from trtcompat.compare.results import Item
from trtcompat.compare.rules import ERROR, WARNING
from trtcompat.compare.values import not_compared
from trtcompat.protocol import Depth
from trtcompat.store.settings import Check, Tolerance
from trtcompat.text import percent

_GIVE_INPUTS = "Give real inputs with --inputs, or say what you accept: a tolerance, or a `metric`."


def judge_conversion(pair: Pair) -> Answer | None:
    """None if both releases build the same file."""
    seen = pair.seen
    if not (seen.model.is_converted or pair.planned.conversion):
        return None
    engines_were_compared = pair.both_ran and Check.OUTPUTS in pair.planned.checks
    has_both_contracts = Check.CONTRACT in pair.planned.checks and seen.source.built.ports and seen.target.built.ports
    changes = [] if has_both_contracts else file_changes(seen.model)
    items: list[Item] = [contract_finding(pair, change) for change in changes]
    if seen.conversion is None and pair.planned.conversion:
        return Answer("not run", (*items, pair.missing("the converted model's outputs on the CPU")))
    if seen.conversion is None and engines_were_compared:  # The run is older than this check, and does not need it.
        return None
    if seen.conversion is None or seen.conversion.problem:
        cause = seen.conversion.problem if seen.conversion else "the run is older than this check"
        reason = f"{pair.converted_file} was not compared with its original on the CPU: {cause}"
        remedy, needs = ("", None) if engines_were_compared else ("Compare their outputs on a GPU.", Depth.API)
        items.append(pair.gap(reason, remedy, needs, "conversion-unchecked"))
        return Answer("; ".join([*changes, reason]), tuple(items))
    # Whatever the CPU leaves open blocks the verdict at any depth, hence `required`.
    on_cpu = replace(pair, seen=seen.conversion.in_place_of_engines(seen), required=Depth.EXECUTE)
    assessments, metric = assess_conversion(pair.blobs, seen), judge_metric(on_cpu)
    items += not_compared(on_cpu)
    if engines_were_compared:
        items += _beside_the_engines(pair, on_cpu, assessments)
    else:
        items += [*metric.items, *(item for one in assessments for item in _judge_output(on_cpu, one, metric))]
    told = [*changes, *(describe(on_cpu, one) for one in assessments), metric.text]
    return Answer(f"{pair.converted_file}, on the CPU: {'; '.join(filter(None, told))}", tuple(items))


def _difference(on_cpu: Pair, one: Assessment) -> str:
    return f"{on_cpu.converted_file} differs from its original on the CPU, with no TensorRT: {describe(on_cpu, one)}"


def _judge_output(on_cpu: Pair, one: Assessment, metric: MetricJudgement) -> Iterator[Item]:
    is_accepted = metric.accepts(one.outputs) and not (one.tolerance or pooled(one.between).clashes)
    if one.decision.change is Change.FOUND:
        acceptance = ". Your metric accepts it" if is_accepted else ""
        severity = WARNING if is_accepted else ERROR
        yield on_cpu.finding("conversion-differs", severity, _difference(on_cpu, one) + acceptance)
    elif is_accepted:
        return
    elif one.decision.change is Change.UNKNOWN:
        reason = f"{_difference(on_cpu, one)}. That cannot be told from rounding"
        yield on_cpu.gap(reason, _GIVE_INPUTS, Depth.API, "conversion-unchecked")
    elif one.shows_nothing:
        reason = f"{one.name} is empty or all NaN or infinity in both models, so its agreement shows nothing"
        yield on_cpu.gap(reason, "Give real inputs with --inputs, or --input-range.", Depth.API, "uninformative")
    else:
        yield from _too_coarse(on_cpu, one)


def _beside_the_engines(pair: Pair, on_cpu: Pair, assessments: list[Assessment]) -> Iterator[Item]:
    """An output that has changed in the engines too is reported by the outputs check, which names the conversion."""
    in_engines, metric = assess_outputs(pair.blobs, pair.seen), judge_metric(pair)
    changed = {name for one in in_engines if one.decision.change is Change.FOUND for name in one.outputs}
    for one in assessments:
        if one.decision.change is Change.FOUND and changed.isdisjoint(one.outputs):
            message = f"{_difference(on_cpu, one)}. The engine of {pair.new} does not show it, but another engine may"
            yield pair.finding("conversion-differs", WARNING, message)
    for one in in_engines:
        if changed.isdisjoint(one.outputs) and not metric.accepts(one.outputs):
            yield from _too_coarse(pair, one)


def _too_coarse(pair: Pair, one: Assessment) -> Iterator[Item]:
    """Rounding can explain an error that is too large all the same, if the conversion lowered a sensitive node."""
    settings = pair.seen.model.settings
    if one.counts_differences or not (one.old.error and one.new.error):
        return
    before, after = error_in(one, one.old.error), error_in(one, one.new.error)
    if after > max(one.new.level.ceiling, 2 * before) and tolerance_for(settings, one.name) == Tolerance():
        message = (
            f"{pair.converted_file} gives {one.name} an error of {percent(after)}, because it computes in "
            f"{one.new.level.name.upper()} what needs more precision"
        )
        if settings.inputs:
            yield pair.finding("conversion-differs", ERROR, message)
        else:
            reason = f"on generated inputs, {message}"
            yield pair.gap(reason, _GIVE_INPUTS, Depth.API, "conversion-unchecked")

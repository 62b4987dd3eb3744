"""Judge the two stages that every check rests on: building the model, and running it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from trtcompat.compare.pair import Pair
from trtcompat.compare.results import Item
from trtcompat.compare.rules import ERROR, NOTE, RULES, WARNING
from trtcompat.compare.suites import remedy_for
from trtcompat.protocol import Depth, Step
from trtcompat.quirks import Quirk, has_quirk
from trtcompat.store.observations import Built, Ran
from trtcompat.text import TextEnum

_PLACES_IN_TENSORRT = re.compile(r" In \S+ at /\S+:\d+")
"""Lines of NVIDIA's source, which differ between releases for one error. run.json keeps them."""


class StageOutcome(TextEnum):
    WORKS = "builds"
    REGRESSION = "regression"
    CRASHED = "crashed"
    NEWLY_WORKING = "newly-working"
    FAILS_IN_BOTH = "fails-in-both"
    TIMED_OUT = "timed-out"
    NOT_RUN = "not-run"

    @property
    def works_on_target(self) -> bool:
        return self in (StageOutcome.WORKS, StageOutcome.NEWLY_WORKING)

    @property
    def changed(self) -> bool | None:
        if self in (StageOutcome.REGRESSION, StageOutcome.CRASHED, StageOutcome.NEWLY_WORKING):
            return True
        return False if self is StageOutcome.WORKS else None


@dataclass(frozen=True)
class Stage:
    outcome: StageOutcome
    text: str
    items: tuple[Item, ...]


def judge_build(pair: Pair) -> Stage:
    stage = _judge(pair, "build", Depth.BUILD, pair.seen.source.built, pair.seen.target.built)
    return replace(stage, text="your own engines; each loads") if pair.seen.target.built.is_stored else stage


def options_not_honoured(pair: Pair) -> Iterator[Item]:
    """Where the engines that were checked are not the ones that the user's own build makes."""
    seen = pair.seen
    remedy = "Check the engine that you ship some other way, and then waive this."
    for option in seen.model.settings.not_honoured:
        if option.removeprefix("--") not in seen.target.built.precisions:  # The graph itself may ask for --int8.
            yield pair.gap(f"it was built without {option}", remedy, Depth.BUILD, "option-not-honoured")
    for name, side, needs in ((pair.new, seen.target, Depth.BUILD), (pair.old, seen.source, None)):
        for setting in side.built.unapplied:
            yield pair.gap(f"under {name} it was built without {setting}", remedy, needs, "option-not-honoured")


def judge_execution(pair: Pair) -> Stage:
    """For a model that builds under the target."""
    source, new = pair.seen.source, pair.seen.target.ran
    old = source.ran
    if source.built.step is not Step.OK:  # There is no old engine, so the new one is held only to running at all.
        old = Ran(step=source.built.step if new.step.is_failure else Step.OK)
    return _judge(pair, "run", Depth.EXECUTE, old, new)


def _judge(pair: Pair, verb: str, needs: Depth, old: Built | Ran, new: Built | Ran) -> Stage:
    outcome, failures = _outcome(old.step, new.step), _failures(pair, old, new)
    if outcome is StageOutcome.WORKS:
        return Stage(outcome, f"{verb}s under both", ())
    items: list[Item] = []
    if outcome in (StageOutcome.REGRESSION, StageOutcome.CRASHED):
        rule = f"{verb}-{'crash' if outcome is StageOutcome.CRASHED else 'regression'}"
        items.append(
            pair.finding(rule, ERROR, f"{verb}s under {pair.old}; {failures}", _remedy_for_a_regression(pair, rule))
        )
    elif outcome is StageOutcome.NEWLY_WORKING:
        items.append(pair.finding("newly-working", NOTE, f"{verb}s under {pair.new}; {failures}"))
    elif outcome is StageOutcome.FAILS_IN_BOTH:
        remedy = " ".join(pair.seen.model.feeds.doubts) or RULES["fails-in-both"][1]
        items.append(pair.finding("fails-in-both", WARNING, f"not a regression; {failures}", remedy))
        reason = f"it does not {verb} under either release"
        items.append(pair.gap(reason, "", needs, "fails-in-both"))
    else:
        if new.step.is_failure:
            items.append(pair.finding("fails-on-target", WARNING, f"not known to be a regression; {failures}"))
        if outcome is StageOutcome.TIMED_OUT:
            items.append(pair.gap(f"inconclusive; {failures}", "Allow more time with --timeout.", needs, "timed-out"))
        else:
            items += _not_attempted(pair, needs, old, new)
    # The error itself is in the finding or the gap.
    node = next((result.node for result in (new, old) if isinstance(result, Built) and result.node), "")
    text = failures if outcome is StageOutcome.NOT_RUN else f"{outcome} at {node}" if node else str(outcome)
    return Stage(outcome, text, tuple(items))


def _remedy_for_a_regression(pair: Pair, rule: str) -> str:
    remedy = RULES[rule][1]
    file, release = pair.seen.model.target, pair.seen.target.environment.parsed_release
    has_int8_convolutions = "int8" in file.precisions and "Conv" in file.operators
    if has_int8_convolutions and release and has_quirk(Quirk.NO_INT8_CONVOLUTIONS, release):
        remedy = f"{Quirk.NO_INT8_CONVOLUTIONS.value}: move to a later release, or use FP16."
    elif pair.seen.model.is_converted:
        remedy = (
            f"{pair.new} was given {pair.converted_file}, so suspect the conversion first: check the original without "
            "--to-model or to_model, and if that works, convert it with `trtcompat convert`."
        )
    return " ".join([remedy, *pair.seen.model.feeds.doubts])


def _outcome(old: Step, new: Step) -> StageOutcome:
    if old is Step.OK and new is Step.OK:
        return StageOutcome.WORKS
    if old is Step.OK and new.is_failure:
        return StageOutcome.CRASHED if new is Step.CRASHED else StageOutcome.REGRESSION
    if old.is_failure and new is Step.OK:
        return StageOutcome.NEWLY_WORKING
    if old.is_failure and new.is_failure:
        return StageOutcome.FAILS_IN_BOTH
    return StageOutcome.TIMED_OUT if Step.TIMED_OUT in (old, new) else StageOutcome.NOT_RUN


def describe_failure(result: Built | Ran) -> str:
    where = f" at {result.node}" if isinstance(result, Built) and result.node else ""
    return f"{result.step}{where}: {_PLACES_IN_TENSORRT.sub('', result.message)}"


def _failures(pair: Pair, old: Built | Ran, new: Built | Ran) -> str:
    if old.step is new.step is Step.NOT_RUN and old.message == new.message:
        return f"not run: {new.message}"
    sides = ((pair.old, old), (pair.new, new))
    told = {name: describe_failure(result) for name, result in sides if result.step is not Step.OK}
    if len(told) == 2 and told[pair.old] == told[pair.new]:
        return f"{pair.old} and {pair.new}: {told[pair.new]}"
    return "; ".join(f"{name}: {text}" for name, text in told.items())


def _not_attempted(pair: Pair, needs: Depth, old: Built | Ran, new: Built | Ran) -> Iterator[Item]:
    """A gap for each distinct reason."""
    sides = ((pair.seen.target, new), (pair.seen.source, old))
    reasons = {result.message: side for side, result in sides if not (result.step is Step.OK or result.step.is_failure)}
    for reason, side in reasons.items():
        who = "" if old.message == new.message else f" under {side.environment.name}"
        remedy = remedy_for(side.environment, pair.seen.place)
        yield pair.gap(f"it was not {'built' if needs is Depth.BUILD else 'run'}{who}: {reason}", remedy, needs)

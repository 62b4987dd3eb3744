"""Judge what an engine costs and where it loads: latency, memory, and the old engine in the new release."""

from trtcompat.compare.numerics.latency import Speed, judge_latency
from trtcompat.compare.pair import Answer, Pair
from trtcompat.compare.rules import ERROR, NOTE, WARNING
from trtcompat.protocol import Depth, Step
from trtcompat.text import plural

_GROWTH, _SMALLEST_GROWTH = 1.1, 16 << 20


def judge_speed(pair: Pair) -> Answer | None:
    if not pair.both_ran:
        return None
    timings = pair.seen.timings
    latency = judge_latency(timings, pair.seen.model.settings.max_slowdown) if timings else None
    if timings is None or latency is None or latency.speed is Speed.INCONCLUSIVE:
        why = (timings.problem or "too few builds were timed") if timings else "the releases were not timed together"
        text, remedy = (
            str(latency or f"inconclusive: {why}"),
            "Time both releases in one run on an idle GPU, with more --builds.",
        )
        return Answer(text, (pair.gap(f"latency is {text}", remedy, Depth.EXECUTE, "latency-inconclusive"),))
    rounds = plural(len(timings.source), "load" if pair.seen.target.built.is_stored else "build")
    text = "; ".join(filter(None, (f"{latency}, over {rounds} each", timings.remark)))
    slower = (pair.finding("slower", ERROR, str(latency)),) if latency.speed is Speed.SLOWER else ()
    return Answer(text, slower, changed=latency.speed is not Speed.SAME)


def judge_memory(pair: Pair) -> Answer | None:
    if not pair.both_built:
        return None
    old, new = pair.seen.source, pair.seen.target
    sizes = {"engine": (old.built.plan_bytes, new.built.plan_bytes)}
    if pair.both_ran:
        sizes["device memory"] = (old.ran.device_bytes, new.ran.device_bytes)
    grown = tuple(
        pair.finding("bigger", WARNING, f"{what} grew from {_mib(before)} to {_mib(after)}")
        for what, (before, after) in sizes.items()
        if after > max(before * _GROWTH, before + _SMALLEST_GROWTH)
    )
    if old.built.host_bytes:  # It is not measured in a program of the user's.
        sizes["host memory to build"] = (old.built.host_bytes, new.built.host_bytes)
    if pair.both_ran:
        sizes["host memory to run"] = (old.ran.host_bytes, new.ran.host_bytes)
    told = [f"{what} {_mib(before)} to {_mib(after)}" for what, (before, after) in sizes.items()]
    if not new.built.is_stored:
        told.append(f"build time {old.built.seconds:.2f} s to {new.built.seconds:.2f} s")
    return Answer("; ".join(told), grown)


def judge_engine_load(pair: Pair) -> Answer | None:
    if not pair.both_ran:
        return None
    load = pair.seen.engine_load
    if load is None or not (load.step is Step.OK or load.step.is_failure):
        reason = f"the old engine was not tried in {pair.new}: {load.message if load else 'it was not at hand'}"
        return Answer("not run", (pair.gap(reason, "Run both releases together.", Depth.EXECUTE, "engine-untried"),))
    if load.step is Step.OK:
        return Answer(f"{pair.old}'s engine loads in {pair.new}")
    message = f"{pair.old}'s engine does not load in {pair.new}: {load.message}"
    severity = ERROR if pair.seen.model.settings.version_compatible else NOTE
    return Answer(message, (pair.finding("engine-needs-rebuild", severity, message),))


def _mib(size: int) -> str:
    return f"{size / 2**20:,.2f} MiB"

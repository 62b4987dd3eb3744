"""Time two releases of one model in turns, on one otherwise idle GPU, over several builds."""

import json
import statistics
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from trtcompat.environments.gpus import ask_driver
from trtcompat.execution.engines import Subject
from trtcompat.protocol import Step
from trtcompat.store.cache import held
from trtcompat.store.observations import Cases, Gpu, Timings

# Each side goes first as often as second, so that a drifting clock favours neither.
_TURNS = (0, 1, 1, 0, 1, 0, 0, 1)
_TURN_SECONDS = 0.04
_WARM_UP_SECONDS = 0.02


class _Unusable(Exception):
    pass


def time_pair(old: Subject, new: Subject, pool: ThreadPoolExecutor, is_settled: Callable[[Timings], bool]) -> Timings:
    """Up to twice the builds that were asked for, while the answer is still open."""
    builds, medians = new.settings.builds, []
    timings = Timings()
    try:
        for number in range(2 * builds):
            new.host.say(f"timing build {number + 1} on {new.host.place.gpu_name}\r")
            plans = list(pool.map(_load, (old, new), [number == 0] * 2))
            medians.append(_take_turns((old, new), plans))
            timings = Timings(source=tuple(pair[0] for pair in medians), target=tuple(pair[1] for pair in medians))
            if len(medians) >= builds and is_settled(timings):
                break
    except _Unusable as error:
        return Timings(source=timings.source, target=timings.target, problem=str(error))
    return timings


def _load(subject: Subject, is_first: bool) -> str:
    if not is_first:
        subject.stop()  # Identical engines differ by up to 3% between processes, so each build gets its own.
    built = subject.first_build() if is_first else subject.build(subject.host.scratch)
    if built.step is not Step.OK:
        raise _Unusable(f"building it again under {subject.spec.name} failed: {built.message}")
    cases = subject.feeds.cases
    case = "opt" if "opt" in cases else list(cases)[len(cases) // 2]
    _samples(subject, built.plan, {case: cases[case]}, _WARM_UP_SECONDS)
    return built.plan


def _take_turns(subjects: tuple[Subject, Subject], plans: list[str]) -> list[float]:
    host = subjects[0].host
    assert host.gpu is not None
    samples: tuple[list[float], list[float]] = ([], [])
    with held(host.gpu_lock, wait=True):
        _require_idle(host.gpu)
        for side in _TURNS:
            samples[side].extend(_samples(subjects[side], plans[side], {}, _TURN_SECONDS))
    return [statistics.median(side) for side in samples]


def _samples(subject: Subject, plan: str, cases: Cases, seconds: float) -> list[float]:
    reply = subject.on_engine("time", plan, cases, seconds=seconds)
    if not reply.result or reply.result["step"] != Step.OK:
        raise _Unusable(f"timing it under {subject.spec.name} failed: {reply.message or reply.result['message']}")
    return list(reply.result["samples"])


def _require_idle(gpu: Gpu) -> None:
    code, answer = ask_driver(gpu.uuid)
    if code == 0 and (busy := json.loads(answer)):
        raise _Unusable(f"something else keeps the GPU {busy}% busy")

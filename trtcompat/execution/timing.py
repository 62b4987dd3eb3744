"""Time two releases of one model in turns, on one otherwise idle GPU, over several builds."""

import json
import statistics
from concurrent.futures import ThreadPoolExecutor

import msgspec

from trtcompat.compare.numerics.latency import Speed, judge_latency
from trtcompat.environments.gpus import ask_driver
from trtcompat.execution.cached_engine import CachedEngine
from trtcompat.execution.engines import EngineJobs
from trtcompat.locks import held
from trtcompat.protocol import Step
from trtcompat.protocol.jobs import Failure, TimeEngine
from trtcompat.protocol.values import Tensors
from trtcompat.store.observations import Gpu, Timings

# Each side goes first as often as second, so that a drifting clock favours neither.
_TURNS = (0, 1, 1, 0, 1, 0, 0, 1)
_TURN_SECONDS = 0.04
_WARM_UP_SECONDS = 0.02


class UnusableTimings(Exception):
    """The timings would say nothing about the releases."""


def is_conclusive(timings: Timings, max_slowdown: float) -> bool:
    latency = judge_latency(timings, max_slowdown)
    return latency is not None and latency.speed is not Speed.INCONCLUSIVE


def time_pair(old: CachedEngine, new: CachedEngine, pool: ThreadPoolExecutor) -> Timings:
    """Time the builds that the settings ask for, and up to as many again while the answer is still open."""
    host, settings, timings = new.jobs.host, new.jobs.settings, Timings()
    assert host.gpu is not None
    try:
        for number in range(1, 2 * settings.builds + 1):
            host.say(f"timing build {number} on {host.place.gpu_name}", passing=True)
            sides = list(pool.map(_load, (old, new), [number == 1] * 2))
            with held(host.build_lock, wait=True, shared=True), held(host.gpu_lock, wait=True):
                remark = require_idle(host.gpu)
                before, after = _take_turns(sides)
            timings = Timings(source=(*timings.source, before), target=(*timings.target, after), remark=remark)
            if number >= settings.builds and is_conclusive(timings, settings.max_slowdown):
                break
    except UnusableTimings as error:
        return msgspec.structs.replace(timings, problem=str(error))
    return timings


def require_idle(gpu: Gpu) -> str:
    """Raise unless the GPU is idle. Returns a remark for the report where the driver has no such figure to give."""
    code, answer = ask_driver(gpu.uuid)
    if code:
        raise UnusableTimings(f"asking the driver whether the GPU is idle failed: {answer or f'exit code {code}'}")
    if busy := json.loads(answer):
        raise UnusableTimings(f"something else keeps the GPU {busy}% busy")
    return "the driver does not say whether the GPU was otherwise idle" if busy is None else ""


def _load(engine: CachedEngine, is_first: bool) -> tuple[EngineJobs, str]:
    """Have an engine loaded and warmed up. Returns the worker that holds it, and its plan."""
    jobs = engine.jobs
    built = engine.with_engine() if is_first else engine.build_again()
    if built.step is not Step.OK:
        raise UnusableTimings(f"building it again under {jobs.spec.name} failed: {built.message}")
    if not is_first:
        # Identical engines differ by up to 3% between processes, so each gets a new one. The builder's stays warm.
        jobs = EngineJobs(jobs.host, jobs.spec, f"{jobs.slot}-timing", jobs.file, jobs.feeds, jobs.settings)
        jobs.stop()
    cases = jobs.feeds.cases
    _samples(jobs, built.plan, cases["opt" if "opt" in cases else list(cases)[len(cases) // 2]], _WARM_UP_SECONDS)
    return jobs, built.plan


def _take_turns(sides: list[tuple[EngineJobs, str]]) -> list[float]:
    samples: tuple[list[float], list[float]] = ([], [])
    for side in _TURNS:
        samples[side].extend(_samples(*sides[side], None, _TURN_SECONDS))
    return [statistics.median(side) for side in samples]


def _samples(jobs: EngineJobs, plan: str, inputs: Tensors | None, seconds: float) -> tuple[float, ...]:
    reply = jobs.use(TimeEngine(jobs.engine(plan), inputs, seconds))
    if isinstance(reply, Failure):
        raise UnusableTimings(f"timing it under {jobs.spec.name} failed: {reply.message}")
    return reply.milliseconds

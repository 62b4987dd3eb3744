"""Observe one model under two releases and onnxruntime, side by side on one host."""

import contextlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from trtcompat.compare.latency import Speed, judge_latency
from trtcompat.compare.outputs import compare_outputs, precisions_of, worst_mismatches
from trtcompat.execution.engines import Subject, as_ran, cached_ran, is_repeatable, model_paths
from trtcompat.execution.host import SOURCE, TARGET, TOOLS, Host
from trtcompat.execution.tasks import ModelTask
from trtcompat.protocol import Step
from trtcompat.store.files import Blobs, digest_of
from trtcompat.store.observations import Comparison, Model, Ran, Side, Tensors, Timings, Trace, blobs_of
from trtcompat.store.settings import Check

_T = TypeVar("_T")


def run_comparison(task: ModelTask, host: Host) -> Comparison:
    model = task.model
    wanted = {(digest_of(task.source), SOURCE), (digest_of(task.target), TARGET)}
    host.stop_workers(keep=lambda spec, role: role == TOOLS or (spec, role) in wanted)
    host.say(f"{model.name} on {host.place.gpu_name}\r")
    with contextlib.ExitStack() as stack:
        pool = stack.enter_context(ThreadPoolExecutor(3))
        if model.source.plugins or model.target.plugins:  # Or they would serve the next model too.
            stack.callback(host.stop_workers)
        return _Pair(task, host, pool).observe()


def reference(host: Host, model: Model, cases: dict[str, Tensors], keep: Blobs, expose: list[str] | None = None) -> Ran:
    path = model_paths(host, model.source, None)[0]
    request = {"job": "preparing.reference", "model": path, "cases": cases, "expose": expose or []}
    return as_ran(
        host.ask(None, TOOLS, request, model.settings.timeout, files=host.blob_files(blobs_of(cases)), keep=keep)
    )


class _Pair:
    def __init__(self, task: ModelTask, host: Host, pool: ThreadPoolExecutor) -> None:
        self.task, self.host, self.pool, self.model = task, host, pool, task.model
        model = task.model
        self.new = Subject(host, task.target, TARGET, model.target, model.feeds, model.settings)
        self.old = (
            Subject(host, task.source, SOURCE, model.source, model.feeds, model.settings) if task.source else None
        )

    def observe(self) -> Comparison:
        task, old, new = self.task, self.old, self.new
        can_run = task.execute and self.host.gpu is not None
        truth = self.pool.submit(self._reference) if can_run and Check.OUTPUTS in task.checks else None
        if old:
            before = self.pool.submit(old.observe, execute=task.execute, fresh=task.fresh)
        replica = old is not None and new.key == old.key
        target = new.observe(execute=task.execute, fresh=task.fresh, replica=replica)
        source = before.result() if old else task.baseline
        assert source is not None
        if old and target.ran.variants and source.ran.step is Step.OK and not source.ran.variants:
            # Before the upgrade is blamed for outputs that vary, the old release gets as many chances to vary.
            source = old.observe(execute=True, fresh=task.fresh, thorough=True)
        together = old if source.ran.step is target.ran.step is Step.OK else None
        answer = truth.result() if truth else None  # Awaited here, so that it does not compete with the timing.
        return Comparison(
            model=self.model,
            place=self.host.place,
            checks=task.checks,
            source=source,
            target=target,
            reference=answer,
            timings=self._timings(together) if together and Check.LATENCY in task.checks else None,
            trace=self._trace(together, source, target, answer)
            if together and Check.DIVERGENCE in task.checks
            else None,
            engine_load=self._engine_load(together) if together and Check.ENGINE in task.checks else None,
        )

    def _recall(self, what: object, kind: type[_T], make: Callable[[], _T], is_settled: Callable[[_T], bool]) -> _T:
        key = (what, self.old and self.old.key, self.new.key, self.model.feeds.cases)
        if self.task.fresh or (known := self.host.cache.results.get(key, kind)) is None:
            known = make()
            if is_settled(known):
                self.host.cache.results.put(key, known)
        return known

    def _reference(self) -> Ran:
        key = ("reference", self.model.source.identity, self.model.feeds.cases, self.host.environment(None).fingerprint)
        if self.task.fresh or (ran := cached_ran(self.host, key)) is None:
            ran = reference(self.host, self.model, self.model.feeds.cases, self.host.cache.blobs)
            if ran.step is Step.OK or "ONNXRuntimeError" in ran.message:
                self.host.cache.results.put(key, ran)
        return ran

    def _timings(self, old: Subject) -> Timings:
        from trtcompat.execution.timing import time_pair

        settings = self.model.settings

        def is_settled(timings: Timings) -> bool:
            latency = judge_latency(timings, settings.max_slowdown)
            return latency is not None and latency.speed is not Speed.INCONCLUSIVE

        what = ("timings", settings.builds, settings.max_slowdown)
        return self._recall(what, Timings, lambda: time_pair(old, self.new, self.pool, is_settled), is_settled)

    def _trace(self, old: Subject, source: Side, target: Side, truth: Ran | None) -> Trace | None:
        from trtcompat.execution.tracing import Tracer

        settings, precisions = self.model.settings, precisions_of(source, target)
        differing = worst_mismatches(
            compare_outputs(self.host.cache.blobs, source.ran, target.ran, settings, precisions, truth)
        )
        if not differing:
            return None

        def expose(cases: dict[str, Tensors], names: list[str]) -> Ran:
            return reference(self.host, self.model, cases, self.host.scratch, names)

        tracer = Tracer(self.model, (old, self.new), self.pool, differing, precisions, expose)
        what = ("trace", settings.atol, settings.rtol, settings.tolerances)
        return self._recall(what, Trace, tracer.trace, lambda trace: bool(trace.suspects))

    def _engine_load(self, old: Subject) -> Ran:
        def load() -> Ran:
            built = old.first_build()
            if built.step is not Step.OK:
                return Ran(step=Step.NOT_RUN, message=built.message)
            return as_ran(self.new.on_engine("load", built.plan, {}))

        return self._recall("load", Ran, load, lambda ran: is_repeatable(ran) or ran.step is Step.LOAD_ERROR)

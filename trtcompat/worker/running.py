"""Jobs that load an engine, run it and time it. The last engine stays loaded, since loading can take seconds."""

import functools
from dataclasses import dataclass, replace
from typing import Any

from trtcompat.errors import TrtCompatError
from trtcompat.protocol import BUILD_LOCK, GPU_LOCK, Depth, Step
from trtcompat.protocol.jobs import (
    CapturedTensors,
    CaptureTensors,
    DescribeEngine,
    Done,
    EngineDescription,
    EngineFile,
    EngineLoaded,
    EngineOutputs,
    Failure,
    InferenceTimes,
    LoadEngine,
    RunEngine,
    TimeEngine,
)
from trtcompat.runtime import cuda
from trtcompat.runtime.allocators import Ledger, tracking_allocator
from trtcompat.runtime.depth import reach
from trtcompat.runtime.engines import load_engine
from trtcompat.runtime.lines import detect
from trtcompat.runtime.listeners import capture_tensors
from trtcompat.runtime.runner import Runner
from trtcompat.worker import footprint
from trtcompat.worker.inspecting import engine_ports, layer_precisions
from trtcompat.worker.job import Job, JobFailed
from trtcompat.worker.plugins import load_plugins
from trtcompat.worker.repeats import usual_and_odd


@dataclass
class _Loaded:
    file: EngineFile
    runner: Runner
    ledger: Ledger


_loaded: list[_Loaded] = []


def use_engine(
    request: LoadEngine | DescribeEngine | RunEngine | CaptureTensors | TimeEngine, job: Job
) -> Done | EngineDescription | EngineOutputs | CapturedTensors | InferenceTimes:
    if reason := cuda.why_no_gpu():
        raise JobFailed(Failure(Step.NOT_RUN, reason))
    step = Step.LOAD_ERROR
    with job.holding(BUILD_LOCK, shared=True):
        try:
            if isinstance(request, LoadEngine):
                _deserialize(request.engine, job)
                return Done()
            if isinstance(request, DescribeEngine):
                return _describe(request.engine, job)
            loaded = _load(request.engine, job)
            step = Step.RUN_ERROR
            if isinstance(request, RunEngine):
                return _run(request, job, loaded)
            if isinstance(request, CaptureTensors):
                return _capture(request, job, loaded.runner)
            return _time(request, job, loaded.runner)
        except TrtCompatError as error:
            raise JobFailed(_failure(step, error, cacheable=isinstance(request, LoadEngine))) from None


def _failure(step: Step, error: TrtCompatError, *, cacheable: bool) -> Failure:
    """The engine is to blame only if there was room, and the release can run anything at all here."""
    if isinstance(error, cuda.OutOfMemoryError):
        return Failure(Step.NOT_RUN, f"the GPU has no room for it: {error}")
    if step is Step.LOAD_ERROR and (reached := reach(detect())).depth is not Depth.EXECUTE:
        return Failure(Step.NOT_RUN, reached.reason)
    return Failure(step, str(error), cacheable)


def _deserialize(file: EngineFile, job: Job, allocator: Any = None) -> Any:
    line = detect()
    load_plugins(line, file.plugins, Step.LOAD_ERROR)
    return load_engine(line, job.map_bytes(file.plan), allocator=allocator, host_code=file.version_compatible)


def _describe(file: EngineFile, job: Job) -> EngineDescription:
    engine = _deserialize(file, job)
    ports = [engine_ports(engine, profile) for profile in range(engine.num_optimization_profiles)]
    return EngineDescription(
        ports=tuple(replace(port, profile=None) for port in ports[0]),
        profiles=tuple({port.name: port.profile for port in each if port.profile} for each in ports),
        layer_precisions=layer_precisions(detect(), engine),
    )


def _load(file: EngineFile, job: Job) -> _Loaded:
    if not (_loaded and _loaded[0].file == file):
        while _loaded:
            _loaded.pop().runner.close()
        footprint.reset_peak()
        ledger = Ledger()
        engine = _deserialize(file, job, tracking_allocator(ledger))
        _loaded.append(_Loaded(file, Runner(detect(), engine, file.profile), ledger))
    return _loaded[0]


def _run(request: RunEngine, job: Job, loaded: _Loaded) -> EngineOutputs:
    runner, outputs, variants = loaded.runner, {}, {}
    ports = engine_ports(runner.engine, request.engine.profile)
    job.send(EngineLoaded(ports, layer_precisions(runner.line, runner.engine)))
    for case, tensors in request.cases.items():
        infer = functools.partial(runner.infer, job.read_tensors(tensors))
        try:
            infer()  # The first run at a shape may compile kernels, which needs no turn on the GPU.
            with job.holding(GPU_LOCK):
                usual, odd = usual_and_odd(infer, thorough=request.thorough)
        except TrtCompatError as error:
            raise type(error)(f"at {case}: {error}") from None
        outputs[case] = job.write_tensors(usual)
        if odd:
            variants[case] = job.write_tensors(odd)
    return EngineOutputs(outputs, variants, loaded.ledger.snapshot().peak_bytes, footprint.peak_bytes())


def _capture(request: CaptureTensors, job: Job, runner: Runner) -> CapturedTensors:
    runner.bind(job.read_tensors(request.inputs))
    with capture_tensors(runner.context, values=True, max_bytes=request.max_bytes) as captured:
        runner.execute()
    unfused = {str(index): tensor.values for index, tensor in enumerate(captured) if tensor.values is not None}
    outputs = {name: runner.fetch(name) for name in runner.outputs}
    return CapturedTensors(job.write_tensors(unfused), job.write_tensors(outputs))


def _time(request: TimeEngine, job: Job, runner: Runner) -> InferenceTimes:
    if request.inputs is not None:
        runner.bind(job.read_tensors(request.inputs))
        runner.execute()
    return InferenceTimes(tuple(runner.time(request.seconds)))

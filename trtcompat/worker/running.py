"""Jobs that load an engine, run it and time it. The last engine stays loaded, since loading can take seconds."""

import contextlib
import fcntl
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from trtcompat.errors import TrtCompatError
from trtcompat.protocol import GPU_LOCK, Depth, Job, Step
from trtcompat.runtime import cuda
from trtcompat.runtime.allocators import Ledger, tracking_allocator
from trtcompat.runtime.arrays import dtype_name
from trtcompat.runtime.depth import reach
from trtcompat.runtime.engines import load_engine
from trtcompat.runtime.lines import detect
from trtcompat.runtime.listeners import capture_tensors
from trtcompat.runtime.profiles import io_names, is_input, snapshot_profile_values
from trtcompat.runtime.runner import Runner
from trtcompat.worker import footprint
from trtcompat.worker.building import is_out_of_memory, load_plugins
from trtcompat.worker.repeats import usual_and_odd
from trtcompat.worker.tensors import read_tensors, write_tensors

Result = dict[str, Any]


@dataclass
class _Loaded:
    plan: str
    runner: Runner
    ledger: Ledger


_loaded: list[_Loaded] = []


def _unload() -> None:
    while _loaded:
        _loaded.pop().runner.close()


def _engine(job: Job, allocator: Any = None) -> Any:
    line, request = detect(), job.request
    if problem := load_plugins(line, request["plugins"]):
        raise TrtCompatError(problem)
    plan = (job.folder / request["plan"]).read_bytes()
    return load_engine(line, plan, allocator=allocator, host_code=request["version_compatible"])


def _failure(step: Step, error: Exception) -> Result:
    """The engine is to blame only if the release can run anything at all here."""
    if is_out_of_memory(error):
        return {"step": Step.NOT_RUN, "message": f"the GPU has no room for it: {error}"}
    if step is Step.LOAD_ERROR and (reached := reach(detect())).depth is not Depth.EXECUTE:
        return {"step": Step.NOT_RUN, "message": reached.reason}
    return {"step": step, "message": str(error)}


def _with_engine(work: Callable[[Job, _Loaded], Result]) -> Callable[[Job], Result]:
    @functools.wraps(work)
    def handler(job: Job) -> Result:
        if reason := cuda.why_no_gpu():
            return {"step": Step.NOT_RUN, "message": reason}
        step = Step.LOAD_ERROR
        try:
            if not (_loaded and _loaded[0].plan == job.request["plan"]):
                _unload()
                footprint.reset_peak()
                ledger = Ledger()
                runner = Runner(detect(), _engine(job, tracking_allocator(ledger)))
                _loaded.append(_Loaded(job.request["plan"], runner, ledger))
            step = Step.RUN_ERROR
            return {"step": Step.OK, **work(job, _loaded[0])}
        except TrtCompatError as error:
            return _failure(step, error)

    return handler


def load(job: Job) -> Result:
    """Only deserialize: for an engine that another release built."""
    if reason := cuda.why_no_gpu():
        return {"step": Step.NOT_RUN, "message": reason}
    try:
        _engine(job)
    except TrtCompatError as error:
        return _failure(Step.LOAD_ERROR, error)
    return {"step": Step.OK}


@_with_engine
def run(job: Job, loaded: _Loaded) -> Result:
    job.emit("loaded", ports=_ports(loaded.runner.engine))
    outputs, variants, thorough = {}, {}, job.request.get("thorough", False)
    for case, tensors in job.request["cases"].items():
        infer = functools.partial(loaded.runner.infer, read_tensors(job, tensors))
        try:
            infer()  # The first run at a shape may compile kernels, which needs no turn.
            with _turn_on_the_gpu(job):
                usual, odd = usual_and_odd(infer, thorough=thorough)
        except TrtCompatError as error:
            raise type(error)(f"at {case}: {error}") from None
        outputs[case] = write_tensors(job, usual)
        if odd:
            variants[case] = write_tensors(job, odd)
    sizes = {"device_bytes": loaded.ledger.snapshot().peak_bytes, "host_bytes": footprint.peak_bytes()}
    return {"outputs": outputs, "variants": variants, "thorough": thorough, **sizes}


@contextlib.contextmanager
def _turn_on_the_gpu(job: Job) -> Iterator[None]:
    with (job.folder.parent / GPU_LOCK).open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


@_with_engine
def listen(job: Job, loaded: _Loaded) -> Result:
    """What the debug listener is given, by position, beside the outputs."""
    runner, (tensors,) = loaded.runner, job.request["cases"].values()
    runner.bind(read_tensors(job, tensors))
    with capture_tensors(runner.context, values=True, max_bytes=job.request["budget"]) as captured:
        runner.execute()
    heard = {str(index): tensor.values for index, tensor in enumerate(captured) if tensor.values is not None}
    outputs = {name: runner.fetch(name) for name in runner.outputs}
    return {"outputs": {"heard": write_tensors(job, heard), "outputs": write_tensors(job, outputs)}}


@_with_engine
def time(job: Job, loaded: _Loaded) -> Result:
    for tensors in job.request["cases"].values():  # Given once, ahead of the rounds that count.
        loaded.runner.bind(read_tensors(job, tensors))
        loaded.runner.execute()
    return {"samples": loaded.runner.time(job.request["seconds"])}


def _ports(engine: Any) -> list[Result]:
    def profile(name: str) -> Any:
        if not is_input(engine, name):
            return None
        if engine.is_shape_inference_io(name):
            return [snapshot_profile_values(engine, name, 0, selector).values for selector in ("min", "opt", "max")]
        if -1 in tuple(engine.get_tensor_shape(name)):
            return [tuple(shape) for shape in engine.get_tensor_profile_shape(name, 0)]
        return None

    return [
        {
            "name": name,
            "is_input": is_input(engine, name),
            "dtype": dtype_name(engine.get_tensor_dtype(name)),
            "shape": tuple(engine.get_tensor_shape(name)),
            "profile": profile(name),
        }
        for name in io_names(engine)
    ]

"""Jobs that parse an ONNX model and build its engine."""

import ctypes
import functools
import re
import time
from collections.abc import Iterator
from typing import Any

from trtcompat.errors import TensorRTError, TrtCompatError
from trtcompat.protocol import Depth, Job, Step
from trtcompat.runtime.arrays import dtype_name
from trtcompat.runtime.depth import reach, why_no_builds
from trtcompat.runtime.engines import Build, log_of, meaningful
from trtcompat.runtime.lines import ApiLine, Capability, detect
from trtcompat.runtime.profiles import set_shape_values
from trtcompat.worker import footprint
from trtcompat.worker.tensors import write_bytes

_FLAGS = {"fp16": "FP16", "bf16": "BF16", "int8": "INT8"}


class _Refused(Exception):
    def __init__(self, step: Step, message: str, node: str = "") -> None:
        self.result = {"step": step, "message": message, "node": node}


def build(job: Job) -> dict[str, Any]:
    line = detect()
    if obstacle := why_no_builds(line):
        return {"step": Step.NOT_RUN, "message": obstacle}
    footprint.reset_peak()
    began = time.perf_counter()
    try:
        parsed = _Parsed(line, job)
        job.emit("parsed", ports=parsed.ports(), precisions=parsed.configure())
        if job.request.get("instrument"):
            parsed.instrument(job.request["instrument"])
        plan = parsed.plan()
    except _Refused as refusal:
        return refusal.result
    except TrtCompatError as error:
        # The model is to blame only if the release can build anything at all here.
        reached = reach(line, Depth.BUILD)
        if reached.depth is Depth.API or is_out_of_memory(error):
            return {"step": Step.NOT_RUN, "message": reached.reason if reached.depth is Depth.API else str(error)}
        return {"step": Step.BUILD_ERROR, "message": str(error)}
    return {
        "step": Step.OK,
        "seconds": time.perf_counter() - began,
        "plan": write_bytes(job, plan),
        "plan_bytes": plan.nbytes,
        "host_bytes": footprint.peak_bytes(),
    }


def is_out_of_memory(error: Exception) -> bool:
    """Both releases share the machine, so this is no evidence against either."""
    return bool(re.search(r"out ?of ?memory|cudaErrorMemoryAllocation", str(error), re.IGNORECASE))


@functools.cache
def _start_plugins(line: ApiLine) -> None:
    if hasattr(line.module, "init_libnvinfer_plugins"):
        line.module.init_libnvinfer_plugins(log_of(line).logger, "")


def load_plugins(line: ApiLine, paths: list[str]) -> str:
    """Register TensorRT's own plugins and the user's. Returns what went wrong, if anything."""
    _start_plugins(line)
    for path in paths:
        try:
            library = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)  # Most libraries register their plugins as they load.
        except OSError as error:
            return f"the plugin library does not load: {error}"
        if hasattr(library, "getCreators") or hasattr(library, "getPluginCreators"):
            line.module.get_plugin_registry().load_library(path)
    return ""


class _Parsed(Build):
    def __init__(self, line: ApiLine, job: Job) -> None:
        request = job.request
        if problem := load_plugins(line, request["plugins"]):
            raise _Refused(Step.PARSE_ERROR, problem)
        super().__init__(line)
        self.request = request
        self.parser = line.module.OnnxParser(self.network, self.log.logger)  # It owns the weights.
        if request["version_compatible"]:
            self.config.set_flag(line.module.BuilderFlag.VERSION_COMPATIBLE)
        # A part of the graph still finds its external weights beside the whole.
        self.part = (job.folder / request["part"]).read_bytes() if request.get("part") else b""
        path = request["model"]
        if not (self.parser.parse(self.part, path) if self.part else self.parser.parse_from_file(path)):
            raise self._parse_error()
        self.inputs = [self.network.get_input(index) for index in range(self.network.num_inputs)]
        self.outputs = [self.network.get_output(index) for index in range(self.network.num_outputs)]

    def _parse_error(self) -> _Refused:
        if not self.parser.num_errors:
            return _Refused(Step.PARSE_ERROR, self.log.first_error())
        error = self.parser.get_error(0)
        node = f"node #{error.node()}"
        if hasattr(error, "node_name"):
            node = f"{error.node_name() or node} ({error.node_operator()})"
        return _Refused(Step.PARSE_ERROR, meaningful(error.desc().splitlines()), node if error.node() >= 0 else "")

    def ports(self) -> list[dict[str, Any]]:
        return [
            {
                "name": tensor.name,
                "is_input": is_input,
                "dtype": dtype_name(tensor.dtype),
                "shape": _shape(tensor),
                "profile": self._bounds(tensor) if is_input else None,
            }
            for is_input, tensors in ((True, self.inputs), (False, self.outputs))
            for tensor in tensors
        ]

    def configure(self) -> list[str]:
        """Set the profile and the flags. Returns the precisions that the engine may compute in."""
        profile, flags = self.builder.create_optimization_profile(), self.line.module.BuilderFlag
        ranged = [(tensor, bounds) for tensor in self.inputs if (bounds := self._bounds(tensor))]
        for tensor, bounds in ranged:
            if tensor.is_shape_tensor:
                set_shape_values(profile, tensor.name, *bounds, line=self.line)
                continue
            try:
                profile.set_shape(tensor.name, *bounds)
            except RuntimeError as error:
                raise TensorRTError(f"{tensor.name}: the shapes {bounds} were refused: {error}") from None
        if ranged:
            self.config.add_optimization_profile(profile)
        precisions, asked = set(self.request["precisions"]), self.request["precision"]
        if asked == "fp32":
            self.config.clear_flag(flags.TF32)
            precisions.discard("tf32")
        if not self.line.is_strongly_typed:
            for name in (precisions | {asked}) & set(_FLAGS):
                if hasattr(flags, _FLAGS[name]):
                    self.config.set_flag(getattr(flags, _FLAGS[name]))
                    precisions.add(name)
        return sorted(precisions)

    def instrument(self, wanted: str | list[str]) -> None:
        """Expose intermediate tensors: to the debug listener, or the named ones as outputs."""
        if wanted == "listener":
            self.line.require(Capability.UNFUSED_DEBUG_TENSORS)
            if hasattr(self.network, "mark_unfused_tensors_as_debug_tensors"):
                self.network.mark_unfused_tensors_as_debug_tensors()
            return
        names = set(wanted)
        for tensor in self._tensors():
            if tensor.name in names and not (tensor.is_network_output or tensor.is_shape_tensor):
                self.network.mark_output(tensor)

    def _tensors(self) -> Iterator[Any]:
        for layer in (self.network.get_layer(index) for index in range(self.network.num_layers)):
            yield from filter(None, (layer.get_output(index) for index in range(layer.num_outputs)))

    def _bounds(self, tensor: Any) -> Any:
        if not (tensor.is_shape_tensor or -1 in (_shape(tensor) or ())):
            return None
        known = self.request["values" if tensor.is_shape_tensor else "shapes"]
        return known.get(tensor.name, known.get(tensor.name.removeprefix("__")))


def _shape(tensor: Any) -> list[int] | None:
    try:
        return list(tensor.shape)
    except ValueError:  # A Dims of rank -1.
        return None

"""The jobs that parse an ONNX model and build its engine."""

import contextlib
import functools
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from trtcompat.errors import InputError, TensorRTError, TrtCompatError
from trtcompat.protocol import BUILD_LOCK, Depth, Step
from trtcompat.protocol.jobs import BeginBuild, BuildEngine, Done, EngineBuilt, Failure, NetworkParsed
from trtcompat.protocol.values import Bounds, Port
from trtcompat.quirks import times_tactics
from trtcompat.runtime.cuda import OutOfMemoryError
from trtcompat.runtime.depth import reach, why_no_builds
from trtcompat.runtime.engines import Build, meaningful, origin_of
from trtcompat.runtime.lines import ApiLine, Capability, detect
from trtcompat.runtime.profiles import set_shape_values
from trtcompat.worker import footprint
from trtcompat.worker.calibrator import cache_calibrator
from trtcompat.worker.configuring import apply_formats, apply_options
from trtcompat.worker.job import Job, JobFailed
from trtcompat.worker.networks import ports_of, shape_of
from trtcompat.worker.plugins import load_plugins
from trtcompat.worker.precision import plan_precision
from trtcompat.worker.stopping import build_up_to_timing


def build_engine(request: BuildEngine, job: Job) -> EngineBuilt:
    with _turn_to_build(request, job) as line:
        footprint.reset_peak()
        began = time.perf_counter()
        build = _configured_build(line, request, job)
        is_timed = times_tactics(line.release)
        with _timing_cache(build, reuse=request.reuse_timings) if is_timed else contextlib.nullcontext():
            plan = build.plan()
        seconds = time.perf_counter() - began
    return EngineBuilt(job.write_bytes(plan), plan.nbytes, seconds, footprint.peak_bytes())


def begin_build(request: BeginBuild, job: Job) -> Done:
    with _turn_to_build(request.build, job) as line:
        build_up_to_timing(_configured_build(line, request.build, job))
    return Done()


@contextlib.contextmanager
def _turn_to_build(request: BuildEngine, job: Job) -> Iterator[ApiLine]:
    """Load the plugins and wait until the builder may start. An error in the block becomes the job's failure."""
    line = detect()
    if obstacle := why_no_builds(line):
        raise JobFailed(Failure(Step.NOT_RUN, obstacle))
    if request.version_compatible and not hasattr(line.module.BuilderFlag, "VERSION_COMPATIBLE"):
        raise JobFailed(Failure(Step.NOT_RUN, f"TensorRT {line.release.short} cannot build version-compatible engines"))
    load_plugins(line, request.plugins, Step.PARSE_ERROR)
    # Such a builder chooses its tactics by timing them, which other work on the GPU would disturb.
    with job.holding(BUILD_LOCK) if times_tactics(line.release) else contextlib.nullcontext():
        try:
            yield line
        except TrtCompatError as error:
            raise JobFailed(_build_failure(line, error)) from None


def _configured_build(line: ApiLine, request: BuildEngine, job: Job) -> "OnnxBuild":
    build = OnnxBuild(line, request, job.read_bytes(request.part) if request.part else b"")
    can_debug = line.has(Capability.UNFUSED_DEBUG_TENSORS)
    unapplied, precision = build.apply_options(), build.precision
    job.send(NetworkParsed(build.ports(), precision.precisions, precision.typing, can_debug, unapplied))
    build.configure()
    return build


def _build_failure(line: ApiLine, error: TrtCompatError) -> Failure:
    """The model is to blame only if there was room, and the release can build anything at all here."""
    if isinstance(error, OutOfMemoryError):
        return Failure(Step.NOT_RUN, f"there is not enough memory to build it: {error}")
    if isinstance(error, InputError):
        return Failure(Step.NOT_RUN, str(error))
    if (reached := reach(line, Depth.BUILD)).depth is Depth.API:
        return Failure(Step.NOT_RUN, reached.reason)
    # What else is on the GPU can decide whether a build there succeeds.
    cacheable = not times_tactics(line.release)
    return Failure(Step.BUILD_ERROR, str(error), cacheable=cacheable, origin=origin_of(str(error)))


@dataclass
class _TacticTimings:
    serialized: bytes = b""


@functools.cache
def _last_timings() -> _TacticTimings:
    return _TacticTimings()


@contextlib.contextmanager
def _timing_cache(build: Build, *, reuse: bool) -> Iterator[None]:
    """Start from the last build's timings or from none, and keep this build's for the next, even if it fails."""
    last = _last_timings()
    cache = build.config.create_timing_cache(last.serialized if reuse else b"")
    build.config.set_timing_cache(cache, False)
    try:
        yield
    finally:
        last.serialized = bytes(cache.serialize())


class OnnxBuild(Build):
    """A build whose network has been parsed from an ONNX model."""

    def __init__(self, line: ApiLine, request: BuildEngine, part: bytes) -> None:
        self.request = request
        calibrated = filter(None, ("int8", request.options.int8_fallback)) if request.calibration_cache else ()
        self.precision = plan_precision(line, request.graph_precisions, request.precision, request.typing, calibrated)
        super().__init__(line, strongly_typed=self.precision.typing == "strong")
        self.parser = line.module.OnnxParser(self.network, self.log.logger)  # It owns the weights.
        if request.version_compatible and hasattr(line.module, "OnnxParserFlag"):
            self.parser.set_flag(line.module.OnnxParserFlag.NATIVE_INSTANCENORM)  # 8.6 would use a plugin instead.
        if not (self.parser.parse(part, request.model) if part else self.parser.parse_from_file(request.model)):
            raise JobFailed(self._parse_failure())
        self.inputs = [self.network.get_input(index) for index in range(self.network.num_inputs)]
        self.outputs = [self.network.get_output(index) for index in range(self.network.num_outputs)]

    def ports(self) -> tuple[Port, ...]:
        bounds = {tensor.name: self._bounds(tensor) for tensor in self.inputs}
        return tuple(
            replace(port, profile=bounds[port.name]) if port.is_input else port for port in ports_of(self.network)
        )

    def apply_options(self) -> tuple[str, ...]:
        """Returns those that the release cannot take. It comes before `ports`, since formats can change types."""
        options, is_weak = self.request.options, self.precision.typing == "weak"
        unapplied = [
            *apply_options(self, options),
            *apply_formats(self, "input_formats", options.input_formats, self.inputs, can_retype=is_weak),
            *apply_formats(self, "output_formats", options.output_formats, self.outputs, can_retype=is_weak),
        ]
        if options.int8_fallback and options.int8_fallback not in self.precision.precisions:
            unapplied.append(f"int8_fallback = {options.int8_fallback}")
        return tuple(dict.fromkeys(unapplied))

    def configure(self) -> None:
        trt = self.line.module
        for changes in ({}, *self.request.options.other_profiles):
            self._add_profile(changes)
        for flag in self.precision.flags:
            self.config.set_flag(getattr(trt.BuilderFlag, flag))
        if self.request.calibration_cache and "INT8" in self.precision.flags:
            self._calibrate()
        if self.request.precision == "fp32":
            self.config.clear_flag(trt.BuilderFlag.TF32)
        self.config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED  # Or the inspector gives only layers' names.
        if self.request.version_compatible:
            self._make_version_compatible()
        if self.request.mark_unfused:
            self.line.require(Capability.UNFUSED_DEBUG_TENSORS)
            if hasattr(self.network, "mark_unfused_tensors_as_debug_tensors"):
                self.network.mark_unfused_tensors_as_debug_tensors()
        if self.request.mark_outputs:
            self._mark_outputs(set(self.request.mark_outputs))

    def _add_profile(self, changes: dict[str, Bounds]) -> None:
        """Even an empty one: without it, full TensorRT refuses operators whose output shape depends on the data."""
        profile = self.builder.create_optimization_profile()
        for tensor in self.inputs:
            if bounds := self._bounds(tensor):
                bounds = changes.get(tensor.name, bounds)
            if bounds and tensor.is_shape_tensor:
                set_shape_values(profile, tensor.name, *bounds, line=self.line)
            elif bounds:
                try:
                    profile.set_shape(tensor.name, *bounds)
                except RuntimeError as error:
                    raise TensorRTError(f"{tensor.name}: the shapes {bounds} were refused: {error}") from None
        self.config.add_optimization_profile(profile)

    def _calibrate(self) -> None:
        layers = map(self.network.get_layer, range(self.network.num_layers))
        convolved = [layer.get_input(0).name for layer in layers if layer.type.name == "CONVOLUTION"]
        self._calibrator = cache_calibrator(self.line, Path(self.request.calibration_cache), convolved)
        if hasattr(self.config, "int8_calibrator"):
            self.config.int8_calibrator = self._calibrator

    def _make_version_compatible(self) -> None:
        """As trtexec does, embed the libraries of the plugins that the parser chose."""
        flags = self.line.module.BuilderFlag
        if hasattr(flags, "VERSION_COMPATIBLE"):
            self.config.set_flag(flags.VERSION_COMPATIBLE)
        if hasattr(self.parser, "get_used_vc_plugin_libraries") and hasattr(self.config, "plugins_to_serialize"):
            self.config.plugins_to_serialize = self.parser.get_used_vc_plugin_libraries()

    def _mark_outputs(self, names: set[str]) -> None:
        for layer in (self.network.get_layer(index) for index in range(self.network.num_layers)):
            for tensor in filter(None, (layer.get_output(index) for index in range(layer.num_outputs))):
                if tensor.name in names and not (tensor.is_network_output or tensor.is_shape_tensor):
                    self.network.mark_output(tensor)

    def _parse_failure(self) -> Failure:
        if not self.parser.num_errors:
            return Failure(Step.PARSE_ERROR, self.log.first_error())
        error = self.parser.get_error(0)
        node = f"node #{error.node()}"
        if hasattr(error, "node_name"):
            node = f"{error.node_name() or node} ({error.node_operator()})"
        message = meaningful(error.desc().splitlines())
        return Failure(Step.PARSE_ERROR, message, cacheable=True, node=node if error.node() >= 0 else "")

    def _bounds(self, tensor: Any) -> Bounds | None:
        if not (tensor.is_shape_tensor or -1 in (shape_of(tensor) or ())):
            return None
        known = self.request.values if tensor.is_shape_tensor else self.request.shapes
        return known.get(tensor.name, known.get(tensor.name.removeprefix("__")))

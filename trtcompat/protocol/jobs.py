"""Every job that a worker does: its request, its reply, and the events that it sends on the way."""

import typing
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from trtcompat.catalog.surface import Symbol
from trtcompat.protocol import Depth, Outcome, Step
from trtcompat.protocol.conversion import ConversionChoices, ConvertedModel, Profile
from trtcompat.protocol.programs import CapturedEngine, UncaughtError
from trtcompat.protocol.values import (
    Blob,
    Bounds,
    BuildOptions,
    Feeds,
    InputChoices,
    OutputKind,
    Port,
    Precision,
    Tensors,
    Typing,
)

Reply = TypeVar("Reply")


class Request(Generic[Reply]):
    """A job, which ends with a `Reply` or a `Failure`."""

    @classmethod
    def reply_type(cls) -> type[Reply]:
        return typing.cast(type[Reply], typing.get_args(typing.cast(Any, cls).__orig_bases__[0])[0])


class Event:
    """Sent while a job runs, so that a crash still leaves what was seen before it. Each renews the job's deadline."""


@dataclass(frozen=True)
class StillWorking(Event):
    """The job has begun, or is waiting for its turn, or has more to do."""


@dataclass(frozen=True)
class Done:
    """The reply of a job that has nothing to add to its events."""


@dataclass(frozen=True)
class Failure:
    """Why a job has no reply. `kind` is NOT_RUN if the cause says nothing about the model or the release."""

    kind: Step
    message: str
    cacheable: bool = False
    """Whether the same job would fail in the same way next time."""
    node: str = ""
    """The node that the ONNX parser refused."""
    origin: str = ""
    """Where in TensorRT a build error arose. Unlike the message it names no layer, so parts of a graph share it."""


@dataclass(frozen=True)
class WorkerBug(Failure):
    """trtcompat's own code raised an exception."""

    traceback: str = ""


@dataclass(frozen=True)
class WorkerDidNotStart(Failure):
    """The environment is damaged, or does not hold the release that it should."""


# In an environment: its description and its tests.


@dataclass(frozen=True)
class DescribeEnvironment(Request[Done]):
    """Sends `SurfaceRead`, and then `DepthReached` for each depth in turn."""


@dataclass(frozen=True)
class SurfaceRead(Event):
    surface: dict[str, Symbol]


@dataclass(frozen=True)
class DepthReached(Event):
    depth: Depth
    reason: str
    """Why it is no deeper."""


@dataclass(frozen=True)
class PytestEnded:
    problem: str
    """Why pytest stopped before its normal end; empty if it did not."""


@dataclass(frozen=True)
class RunTests(Request[PytestEnded]):
    root: str
    """The user's project, to which `paths` are relative. If it is empty, `paths` name trtcompat's own suites."""
    paths: tuple[str, ...]
    keyword: str
    max_depth: Depth
    finished: tuple[str, ...]
    """The tests and modules to leave out, because an earlier process has dealt with them."""


@dataclass(frozen=True)
class TestsCollected(Event):
    needs: dict[str, Depth]


@dataclass(frozen=True)
class TestStarted(Event):
    """Also sent before a test module is imported, since that can crash too."""

    id: str


@dataclass(frozen=True)
class TestEnded(Event):
    id: str
    outcome: Outcome
    detail: str
    seconds: float = 0
    observed: dict[str, str] = field(default_factory=dict)


# In an environment: building and running engines.


@dataclass(frozen=True)
class EngineBuilt:
    plan: Blob
    plan_bytes: int
    seconds: float
    host_bytes: int


@dataclass(frozen=True)
class BuildEngine(Request[EngineBuilt]):
    model: str
    plugins: tuple[str, ...]
    version_compatible: bool
    shapes: dict[str, Bounds]
    values: dict[str, Bounds]
    graph_precisions: tuple[str, ...]
    precision: Precision | None
    typing: Typing | None
    options: BuildOptions = field(default_factory=BuildOptions)
    part: Blob | None = None
    """A piece of the model to build instead. It finds its external weights beside `model`."""
    mark_unfused: bool = False
    """Expose the unfused tensors to a debug listener."""
    mark_outputs: tuple[str, ...] = ()
    """Intermediate tensors to make outputs."""
    reuse_timings: bool = False
    """Start from the tactic timings of this worker's last build. Never set for an engine that will be timed."""
    calibration_cache: str = ""


@dataclass(frozen=True)
class BeginBuild(Request[Done]):
    """Build only until tactics would be timed, which is enough to see a failure that comes before that."""

    build: BuildEngine


@dataclass(frozen=True)
class NetworkParsed(Event):
    ports: tuple[Port, ...]
    precisions: tuple[str, ...]
    """Those that the engine may compute in."""
    typing: Typing
    has_unfused_debugging: bool
    unapplied: tuple[str, ...]
    """The build options that this release could not take."""


@dataclass(frozen=True)
class EngineFile:
    plan: Blob
    plugins: tuple[str, ...]
    version_compatible: bool
    profile: int = 0
    """The optimization profile to run it at."""


@dataclass(frozen=True)
class LoadEngine(Request[Done]):
    """Only deserialize an engine, which another release has built."""

    engine: EngineFile


@dataclass(frozen=True)
class EngineDescription:
    ports: tuple[Port, ...]
    """With no profiles."""
    profiles: tuple[dict[str, Bounds], ...]
    layer_precisions: dict[str, int]


@dataclass(frozen=True)
class DescribeEngine(Request[EngineDescription]):
    """Deserialize an engine of the user's, and read what it says of itself."""

    engine: EngineFile


@dataclass(frozen=True)
class EngineLoaded(Event):
    ports: tuple[Port, ...]
    layer_precisions: dict[str, int]


@dataclass(frozen=True)
class EngineOutputs:
    outputs: dict[str, Tensors]
    variants: dict[str, Tensors]
    """Another result, for the cases in which repeated runs differed."""
    device_bytes: int
    host_bytes: int


@dataclass(frozen=True)
class RunEngine(Request[EngineOutputs]):
    engine: EngineFile
    cases: dict[str, Tensors]
    thorough: bool = False
    """Repeat each case many times, even if the first few results agree."""


@dataclass(frozen=True)
class CapturedTensors:
    unfused: Tensors
    """What the debug listener was given, by position."""
    outputs: Tensors


@dataclass(frozen=True)
class CaptureTensors(Request[CapturedTensors]):
    engine: EngineFile
    inputs: Tensors
    max_bytes: int


@dataclass(frozen=True)
class InferenceTimes:
    milliseconds: tuple[float, ...]


@dataclass(frozen=True)
class TimeEngine(Request[InferenceTimes]):
    engine: EngineFile
    inputs: Tensors | None
    """Given once, with a warm-up. Later rounds leave them out, and use those that are on the GPU."""
    seconds: float


@dataclass(frozen=True)
class ProgramEnded:
    exit_code: int
    """Below zero for a signal."""
    last_words: str
    logged_error: str
    """The cause among the errors that TensorRT printed, if the program failed."""
    error: UncaughtError | None
    engines: tuple[CapturedEngine, ...]
    problems: tuple[str, ...]
    """Why engines that it built could not be recorded."""


@dataclass(frozen=True)
class RunProgram(Request[ProgramEnded]):
    """Run a user's program from `folder`, which lies in `project`, and record the engines that it builds."""

    words: tuple[str, ...]
    project: str
    folder: str


# On the controller's Python: ONNX files and onnxruntime.


@dataclass(frozen=True)
class ModelDescription:
    ports: tuple[Port, ...]
    precisions: tuple[str, ...]
    weights: dict[str, int]
    """How many bytes each external weights file must have."""
    nodes: Blob
    output_kinds: dict[str, OutputKind]
    feeds: Feeds
    operators: tuple[str, ...]
    custom_operators: tuple[str, ...]
    metadata: dict[str, str]
    """What trtcompat has written into the file, if it converted it."""


@dataclass(frozen=True)
class InspectModel(Request[ModelDescription]):
    model: str
    choices: InputChoices | None
    """None if no inputs are wanted."""


@dataclass(frozen=True)
class ModelPart:
    model: Blob


@dataclass(frozen=True)
class CutModel(Request[ModelPart]):
    """Make a model of the first `count` nodes."""

    model: str
    count: int


@dataclass(frozen=True)
class MakePlaceholder(Request[ModelPart]):
    """Make a model that only declares these inputs and outputs."""

    ports: tuple[Port, ...]
    shape_tensors: tuple[str, ...]


@dataclass(frozen=True)
class PartCut:
    model: Blob
    feeds: Feeds
    nodes: tuple[int, ...]
    """Those that were asked for, and any others that they cannot be parted from."""
    labels: tuple[str, ...]
    weights: tuple[str, ...]
    small_constants: tuple[str, ...]
    has_real_inputs: bool
    """False if onnxruntime cannot run the model as far as a cut, so that ones stand for the tensors there."""


@dataclass(frozen=True)
class CutPart(Request[PartCut]):
    """Make a model of some of the nodes, or of all. Its inputs are what reaches them in each case."""

    model: str
    cases: dict[str, Tensors]
    only_case: str = ""
    """If it is given, the part has the fixed shapes of that case."""
    nodes: tuple[int, ...] | None = None
    real_weights: tuple[str, ...] | None = None
    """If it is given, all other weights are replaced by random ones."""


@dataclass(frozen=True)
class ReferenceOutputs:
    outputs: dict[str, Tensors]


@dataclass(frozen=True)
class RunReference(Request[ReferenceOutputs]):
    model: str
    cases: dict[str, Tensors]
    expose: tuple[str, ...] = ()
    """Intermediate tensors to return beside the outputs."""


@dataclass(frozen=True)
class EmulateModel(Request[ReferenceOutputs]):
    """Run a model in onnxruntime with the rounding and the range that its types have on a GPU."""

    model: str
    cases: dict[str, Tensors]
    input_types: dict[str, str]
    """What the model declares. The cases may have been made for its original, which declares others."""


@dataclass(frozen=True)
class RoundedOutputs:
    outputs: dict[str, Tensors]
    coarse: tuple[dict[str, Tensors], ...]
    """The labels and detections with each rounding error made many times larger: once each way."""


@dataclass(frozen=True)
class EstimateRounding(Request[RoundedOutputs]):
    """Run the model in onnxruntime with its operands rounded to a precision."""

    model: str
    cases: dict[str, Tensors]
    precision: str
    typed_like: str = ""
    """The graph that was built, if it is strongly typed. The nodes that it keeps in FP32 are rounded only to TF32."""


@dataclass(frozen=True)
class ConversionEnded:
    converted: ConvertedModel
    profile: Profile
    original_weights: tuple[str, ...]
    """The original's files of external weights, relative to its folder."""
    replaced_weights: tuple[str, ...]
    """Those that trtcompat wrote for the earlier conversion at `output`."""


@dataclass(frozen=True)
class ConvertModel(Request[ConversionEnded]):
    """Convert and verify a model, into a file in `folder` that has the name of `output`."""

    model: str
    output: str
    """Where the file is meant to go. The job only makes sure that what is there may be replaced."""
    folder: str
    choices: ConversionChoices
    inputs: InputChoices


@dataclass(frozen=True)
class ConversionStep(Event):
    doing: str


@dataclass(frozen=True)
class MetricValue:
    value: float
    outputs_read: tuple[str, ...]


@dataclass(frozen=True)
class ComputeMetric(Request[MetricValue]):
    file: str
    function: str
    inputs: tuple[Tensors, ...]
    outputs: tuple[Tensors, ...]


@dataclass(frozen=True)
class OperatorCase:
    name: str
    operator: str
    model: Blob
    precisions: tuple[str, ...]
    feeds: Feeds
    expected: Tensors


@dataclass(frozen=True)
class OperatorCases:
    cases: tuple[OperatorCase, ...]


@dataclass(frozen=True)
class ExportOperatorCases(Request[OperatorCases]):
    """Collect the node tests of the installed onnx package."""

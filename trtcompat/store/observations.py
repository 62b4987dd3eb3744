"""What workers saw, with no judgement. run.json holds these, so a run can be judged again."""

from msgspec.structs import replace

from trtcompat.catalog.surface import Symbol
from trtcompat.findings import Finding
from trtcompat.protocol import Depth, Outcome, Step
from trtcompat.protocol.programs import CapturedEngine, UncaughtError
from trtcompat.protocol.values import Feeds, OutputKind, Port, Tensors, Typing, blobs_of
from trtcompat.releases import Release
from trtcompat.store.plan import Planned
from trtcompat.store.settings import Check, ModelSettings, Stored, Waiver

SUITES = ("snapshot", "allocator", "debug_listener")


class Observation(Stored, frozen=True):
    """What one task yields."""

    def blobs(self) -> set[str]:
        """The blobs that it names, which must travel and be stored with it."""
        return set()


class Gpu(Stored, frozen=True):
    name: str
    index: int = 0
    selector: str = ""
    """Its entry in CUDA_VISIBLE_DEVICES."""
    uuid: str = ""
    compute_capability: tuple[int, int] = (0, 0)
    memory: int = 0
    driver: str = ""
    cuda: int = 0
    """The newest CUDA that the driver supports, as 1000 * major + 10 * minor."""


class Place(Stored, frozen=True):
    host: str = ""
    gpu: Gpu | None = None

    @property
    def gpu_name(self) -> str:
        return self.gpu.name if self.gpu else "no GPU"


class EnvironmentInfo(Stored, frozen=True):
    name: str
    release: str = ""
    python: str = ""
    packages: dict[str, str] = {}
    shortfall: str = ""
    """Why it has less than the whole release."""
    remedy: str = ""

    @property
    def parsed_release(self) -> Release | None:
        return Release.from_exact(self.release) if self.release else None


class TestResult(Stored, frozen=True):
    __test__ = False

    id: str
    outcome: Outcome
    needs: Depth = Depth.API
    detail: str = ""
    seconds: float = 0
    observed: dict[str, str] = {}

    @property
    def suite(self) -> str:
        """Which of trtcompat's suites it belongs to. Empty for one of the user's tests."""
        return prefix if (prefix := self.id.partition("::")[0]) in SUITES else ""


class OperatorResult(Stored, frozen=True):
    operator: str
    step: Step
    correct: bool | None = None
    """Only in format 1, which stored this verdict in place of the tensors."""
    detail: str = ""
    expected: Tensors = {}
    outputs: Tensors = {}
    """Both are empty unless the case was executed."""
    precisions: tuple[str, ...] = ()


class Cell(Observation, frozen=True):
    """One environment on one GPU, or on none."""

    environment: EnvironmentInfo
    place: Place
    allowed: Depth
    """The deepest that the hardware allows for this release."""
    depth: Depth | None = None
    limit: str = ""
    """Why the depth is no greater."""
    problems: tuple[str, ...] = ()
    tests: tuple[TestResult, ...] = ()
    operators: dict[str, OperatorResult] = {}
    surface: dict[str, Symbol] = {}
    collected: tuple[str, ...] = ()
    """The tests and operator cases that were found to run. Each must have a result."""

    def blobs(self) -> set[str]:
        return {
            one.blob for case in self.operators.values() for one in (*case.expected.values(), *case.outputs.values())
        }


class File(Stored, frozen=True):
    path: str
    """Where the controller found it."""
    digest: str


class ModelFile(Stored, frozen=True):
    file: File
    weights: dict[str, File] = {}
    """External weights, by the relative path that the model gives."""
    plugins: tuple[File, ...] = ()
    ports: tuple[Port, ...] = ()
    precisions: tuple[str, ...] = ()
    """The types that the graph's heavy operators compute in; "tf32" where TensorRT may use it for FP32."""
    nodes: str = ""
    """The blob that lists the graph's nodes."""
    output_kinds: dict[str, OutputKind] = {}
    operators: tuple[str, ...] = ()
    """Those of all its nodes, in subgraphs and functions too."""
    custom_operators: tuple[str, ...] = ()
    """Those of them that neither ONNX nor the model defines."""
    calibration_cache: File | None = None

    @property
    def identity(self) -> tuple[object, ...]:
        return self.file.digest, {name: file.digest for name, file in self.weights.items()}

    @property
    def output_names(self) -> tuple[str, ...]:
        return tuple(port.name for port in self.ports if not port.is_input)

    @property
    def files(self) -> tuple[File, ...]:
        return self.file, *self.weights.values(), *self.plugins, *filter(None, [self.calibration_cache])


class Model(Stored, frozen=True):
    name: str
    settings: ModelSettings
    source: ModelFile
    target: ModelFile
    feeds: Feeds

    @property
    def is_converted(self) -> bool:
        """Whether the new release builds another file than the old one."""
        return self.source.identity != self.target.identity


class Built(Stored, frozen=True):
    step: Step
    message: str = ""
    node: str = ""
    ports: tuple[Port, ...] = ()
    """As the parser left them."""
    precisions: tuple[str, ...] = ()
    plan: str = ""
    plan_bytes: int = 0
    seconds: float = 0
    host_bytes: int = 0
    typing: Typing | None = None
    has_unfused_debugging: bool = False
    unapplied: tuple[str, ...] = ()
    """The build options that this release could not take."""
    is_stored: bool = False
    """Whether the user gave the engine as a file. Its `precisions` are then assumed where its layers do not say."""


class Ran(Stored, frozen=True):
    step: Step
    message: str = ""
    ports: tuple[Port, ...] = ()
    """As the engine has them."""
    outputs: dict[str, Tensors] = {}
    """By case: the most frequent result of several runs."""
    variants: dict[str, Tensors] = {}
    """Another result, for the cases where the runs differed."""
    thorough: bool = False
    """Whether it was run many times even though the first few agreed."""
    device_bytes: int = 0
    host_bytes: int = 0
    layer_precisions: dict[str, int] = {}
    """How many of the engine's layers compute in each precision, if its inspector says."""

    def blobs(self) -> set[str]:
        return blobs_of(self.outputs) | blobs_of(self.variants)


class Score(Stored, frozen=True):
    """What the user's own metric gave, or the `problem` that it had."""

    value: float | None = None
    outputs_read: tuple[str, ...] = ()
    problem: str = ""


class StandIn(Stored, frozen=True):
    """A build under TensorRT-RTX, in place of a release that cannot build without a GPU."""

    name: str
    built: Built


class Side(Stored, frozen=True):
    environment: EnvironmentInfo
    built: Built
    ran: Ran
    score: Score | None = None
    rounding: str = ""
    """The name of the comparison's rounding estimate that suits this engine."""
    stand_in: StandIn | None = None


class Rounding(Stored, frozen=True):
    """The reference's outputs with its operands rounded to one precision, or the `problem` in making them."""

    outputs: dict[str, Tensors] = {}
    coarse: tuple[dict[str, Tensors], ...] = ()
    """The labels and detections with each rounding error made many times larger, which shows the near ties."""
    problem: str = ""

    def blobs(self) -> set[str]:
        return blobs_of(self.outputs).union(*map(blobs_of, self.coarse))


class Conversion(Stored, frozen=True):
    """A converted model and its original, both run on the CPU as if they were engines."""

    original: Side
    converted: Side
    reference: Ran
    roundings: dict[str, Rounding]

    @property
    def problem(self) -> str:
        """Why they could not both be run."""
        failed = [side for side in (self.original, self.converted) if side.ran.step is not Step.OK]
        return f"onnxruntime cannot run {failed[0].environment.name}: {failed[0].ran.message}" if failed else ""

    def in_place_of_engines(self, seen: "Comparison") -> "Comparison":
        """A comparison of the two models, which is measured as one of two engines is."""
        release = seen.target.environment.release
        converted = replace(self.converted, environment=replace(self.converted.environment, release=release))
        return Comparison(
            seen.model, seen.place, seen.checks, self.original, converted, self.reference, roundings=self.roundings
        )

    def blobs(self) -> set[str]:
        outputs = self.original.ran.blobs() | self.converted.ran.blobs() | self.reference.blobs()
        return outputs.union(*(one.blobs() for one in self.roundings.values()))


class Timings(Stored, frozen=True):
    """Median milliseconds of each build. With a `problem`, they decide nothing."""

    source: tuple[float, ...] = ()
    target: tuple[float, ...] = ()
    problem: str = ""
    remark: str = ""


class TracePoint(Stored, frozen=True):
    node: str
    error: float
    """The relative L2 difference between the releases at that node."""


class Trace(Stored, frozen=True):
    """Where along the graph a difference begins: in one of `suspects`."""

    method: str = ""
    suspects: tuple[str, ...] = ()
    points: tuple[TracePoint, ...] = ()
    remark: str = ""


class Comparison(Observation, frozen=True):
    """One model under two releases on one GPU."""

    model: Model
    place: Place
    checks: tuple[Check, ...]
    source: Side
    target: Side
    reference: Ran | None = None
    timings: Timings | None = None
    engine_load: Ran | None = None
    trace: Trace | None = None
    roundings: dict[str, Rounding] = {}
    conversion: Conversion | None = None

    def blobs(self) -> set[str]:
        runs = (self.source.ran, self.target.ran, self.reference, *self.roundings.values())
        on_cpu = self.conversion.blobs() if self.conversion else ()
        return blobs_of(self.model.feeds.cases).union(on_cpu, *(ran.blobs() for ran in runs if ran))


class ProgramRun(Stored, frozen=True):
    environment: EnvironmentInfo
    step: Step
    message: str
    error: UncaughtError | None = None
    engines: tuple[CapturedEngine, ...] = ()
    problems: tuple[str, ...] = ()
    logged_error: str = ""


class Program(Observation, frozen=True):
    """One of the user's commands under two releases on one GPU."""

    command: str
    place: Place
    source: ProgramRun
    target: ProgramRun

    def blobs(self) -> set[str]:
        """They stay in the cache: a run directory holds no engines."""
        engines = (*self.source.engines, *self.target.engines)
        return {blob for engine in engines for blob in (engine.plan, engine.onnx) if blob}


class Bisection(Stored, frozen=True):
    """The change came after `last_same` and no later than `first_changed`; `untested` lie between."""

    model: str
    aspects: tuple[Check, ...] = ()
    last_same: str = ""
    first_changed: str = ""
    untested: tuple[str, ...] = ()
    steps: tuple[tuple[str, str], ...] = ()


class PrecisionFlag(Stored, frozen=True):
    """A place in the source that asks for a low precision which the target takes only from the model."""

    finding: Finding
    precision: str
    models: tuple[str, ...] = ()
    """Those that it may apply to. Empty if the source names none."""


class FixPreview(Stored, frozen=True):
    """What `fix` would do, as found by running it in memory."""

    clears: tuple[Finding, ...] = ()
    precisions: dict[str, str] = {}
    """The precision that it would record, by model."""
    reasons: tuple[str, ...] = ()
    """Why it would leave errors of a kind that it can rewrite, the commonest first. Each follows "because"."""


class Scan(Stored, frozen=True):
    findings: tuple[Finding, ...] = ()
    gaps: tuple[str, ...] = ()
    complete: bool = True
    file_count: int = 0
    accounted: tuple[str, ...] = ()
    """The files that were read, or that a gap names."""
    releases: tuple[str, str] | None = None
    """From and to. This and the rest are set in the scan of a whole project."""
    machines: tuple[str, ...] = ()
    """The GPUs, driver and so on that the project is said to be deployed on."""
    defines: dict[str, str] = {}
    fix: FixPreview | None = None
    precision_flags: tuple[PrecisionFlag, ...] | None = None
    """None if the target takes such flags."""
    recorded_precisions: dict[str, str] = {}
    """By model: the `precision` that the matrix file or the command line gives it."""


class Invocation(Stored, frozen=True):
    """A command line. Each word is quoted for a shell already."""

    program: str
    arguments: tuple[str, ...] = ()
    options: tuple[tuple[str, ...], ...] = ()
    """Each is a flag, and its value if it takes one."""


class Origin(Stored, frozen=True):
    """Where a run was made, and of what."""

    project: str
    root: str
    """The folder that the run's names are relative to."""
    directory: str
    """The working folder."""
    commit: str = ""
    branch: str = ""
    modified: bool = False
    """Whether tracked files differ from the commit."""
    invocation: Invocation | None = None
    needs_cd: bool = False
    """Whether the run is being reported from another working folder."""


class EarlierRun(Stored, frozen=True):
    """What an output folder remembers of a finished run, for a later one to be compared with."""

    command: str
    created: str
    source: str
    target: str
    releases: tuple[str, str]
    commit: str = ""
    subjects: tuple[str, ...] = ()
    """Its models, programs and environments."""
    gpus: tuple[str, ...] = ()
    machines: tuple[str, ...] = ()
    defines: dict[str, str] = {}
    findings: tuple[Finding, ...] = ()
    """Its errors and warnings that were not waived."""


class Past(Stored, frozen=True):
    """What the output folder remembered when the run was published."""

    earlier: EarlierRun | None = None
    is_comparable: bool = False
    """If not, `earlier` only says which run came last."""
    deleted: tuple[str, ...] = ()
    """The files of its findings that no longer exist."""
    removed_flags: tuple[PrecisionFlag, ...] = ()
    """Those that any earlier run saw, and that are gone from the source."""


class Run(Stored, frozen=True):
    schema_version: int
    command: str
    created: str
    trtcompat: str
    source: str = ""
    target: str = ""
    require: Depth | None = None
    joined: str = ""
    """Shared by the sessions of one nox or tox invocation, which add to one run."""
    unfinished: tuple[str, ...] = ()
    """The work that was planned and not done, each with the reason."""
    bad_inputs: dict[str, str] = {}
    cells: tuple[Cell, ...] = ()
    comparisons: tuple[Comparison, ...] = ()
    bisections: tuple[Bisection, ...] = ()
    scan: Scan | None = None
    waivers: tuple[Waiver, ...] = ()
    matrix_file: str = ""
    """Where the waivers came from."""
    plan: tuple[Planned, ...] | None = None
    """What the run must observe. See `implied_plan` for a run that does not say."""
    programs: tuple[Program, ...] = ()
    origin: Origin | None = None
    past: Past | None = None

    @property
    def has_observations(self) -> bool:
        return bool(self.cells or self.comparisons or self.programs or self.scan)

    def blobs(self) -> set[str]:
        return {blob for observation in (*self.cells, *self.comparisons) for blob in observation.blobs()}

"""What workers saw, with no judgement. run.json holds these, so a run can be judged again."""

from collections.abc import Mapping

from trtcompat.catalog.surface import Symbol
from trtcompat.findings import Finding
from trtcompat.protocol import Depth, Outcome, Step
from trtcompat.releases import Flavor, Release
from trtcompat.store.settings import Check, ModelSettings, Stored, Waiver

Bounds = tuple[tuple[int, ...], tuple[int, ...], tuple[int, ...]]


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
        flavor, _, version = self.release.rpartition("-")
        return Release(Flavor(flavor or "full"), version) if version else None


class TestResult(Stored, frozen=True):
    __test__ = False

    id: str
    outcome: Outcome
    needs: Depth = Depth.API
    detail: str = ""
    seconds: float = 0
    observed: dict[str, str] = {}


class OperatorResult(Stored, frozen=True):
    operator: str
    step: Step
    correct: bool | None = None
    """None unless the case was executed."""
    detail: str = ""


class Cell(Stored, frozen=True):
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


class Tensor(Stored, frozen=True):
    blob: str
    dtype: str
    shape: tuple[int, ...]


Tensors = dict[str, Tensor]
Cases = Mapping[str, Tensors]


def blobs_of(cases: Cases) -> set[str]:
    return {tensor.blob for tensors in cases.values() for tensor in tensors.values()}


class Port(Stored, frozen=True):
    """An input or an output. -1 is a dynamic dimension; no shape means no declared rank."""

    name: str
    is_input: bool
    dtype: str
    shape: tuple[int, ...] | None
    profile: Bounds | None = None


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

    @property
    def identity(self) -> tuple[object, ...]:
        return self.file.digest, {name: file.digest for name, file in self.weights.items()}

    @property
    def files(self) -> tuple[File, ...]:
        return self.file, *self.weights.values(), *self.plugins


class Feeds(Stored, frozen=True):
    """The inputs that a model is run on, and the optimization profile that admits them."""

    cases: dict[str, Tensors] = {}
    shapes: dict[str, Bounds] = {}
    values: dict[str, Bounds] = {}
    """For the inputs that TensorRT may take as shape tensors."""
    notes: tuple[str, ...] = ()


class Model(Stored, frozen=True):
    name: str
    settings: ModelSettings
    source: ModelFile
    target: ModelFile
    feeds: Feeds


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

    def blobs(self) -> set[str]:
        return blobs_of(self.outputs) | blobs_of(self.variants)


class Side(Stored, frozen=True):
    environment: EnvironmentInfo
    built: Built
    ran: Ran


class Timings(Stored, frozen=True):
    """Median milliseconds of each build. With a `problem`, they decide nothing."""

    source: tuple[float, ...] = ()
    target: tuple[float, ...] = ()
    problem: str = ""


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


class Comparison(Stored, frozen=True):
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

    def blobs(self) -> set[str]:
        runs = (self.source.ran, self.target.ran, self.reference)
        return blobs_of(self.model.feeds.cases).union(*(ran.blobs() for ran in runs if ran))


class Bisection(Stored, frozen=True):
    """The change came after `last_same` and no later than `first_changed`; `untested` lie between."""

    model: str
    aspects: tuple[Check, ...] = ()
    last_same: str = ""
    first_changed: str = ""
    untested: tuple[str, ...] = ()
    steps: tuple[tuple[str, str], ...] = ()


class Scan(Stored, frozen=True):
    findings: tuple[Finding, ...] = ()
    gaps: tuple[str, ...] = ()
    complete: bool = True
    file_count: int = 0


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

    def blobs(self) -> set[str]:
        return {blob for comparison in self.comparisons for blob in comparison.blobs()}

"""The judged form of a run: report.json, field for field."""

from trtcompat.catalog.surface import ApiChange
from trtcompat.findings import Finding, Severity, Verdict
from trtcompat.protocol import Depth
from trtcompat.protocol.values import OutputKind
from trtcompat.store.observations import Bisection, EnvironmentInfo, Place, TestResult, Trace
from trtcompat.store.settings import Stored
from trtcompat.text import TextEnum


class Area(TextEnum):
    """A row of the summary. The last is trtcompat's own suites, which have a row only where they matter."""

    CODE = "code"
    PLATFORM = "platform"
    BUILDS = "builds"
    ACCURACY = "accuracy"
    SPEED = "speed"
    TESTS = "tests"
    SUITES = "suites"


class State(TextEnum):
    BREAKS = "breaks"
    NOT_CHECKED = "not-checked"
    """Wholly or in part."""
    FINE = "fine"


class Row(Stored, frozen=True):
    area: Area
    state: State
    reason: str


class Doer(TextEnum):
    FIX = "fix"
    CONVERT = "convert"
    PERSON = "person"
    CHECK = "check"
    """The step changes nothing: it runs the checks again."""


class NextStep(Stored, frozen=True):
    title: str
    by: Doer
    detail: str = ""
    commands: tuple[str, ...] = ()
    """Shell lines. In a step for a person, they help with the work or show whether it is done."""
    causes: tuple[str, ...] = ()
    """Of the findings that it deals with."""


class ProjectInfo(Stored, frozen=True):
    name: str
    commit: str
    branch: str
    modified: bool
    directory: str
    """Where the steps' commands are to be run."""


class Changes(Stored, frozen=True):
    """The errors and warnings of a run against those of the last one in its folder."""

    since: str
    """When that run was made."""
    commit: str = ""
    not_compared: str = ""
    """Why the two cannot be compared. The rest is then empty."""
    new: tuple[int, ...] = ()
    left: tuple[int, ...] = ()
    waived: tuple[int, ...] = ()
    """These three are positions in the report's `findings`. The others are findings of the earlier run."""
    fixed: tuple[Finding, ...] = ()
    not_rechecked: tuple[Finding, ...] = ()
    unconverted: tuple[Finding, ...] = ()
    """Precision flags that are gone, with no converted model to take their place."""


class Gap(Stored, frozen=True):
    """Something that was not verified. One that is `blocking` keeps the verdict from being compatible."""

    subject: str
    reason: str
    remedy: str = ""
    blocking: bool = True
    rule: str = ""
    """Set where a waiver may accept the gap."""
    waiver: str = ""
    own_suites: bool = False
    """Whether it is only about trtcompat's own suites."""


Item = Finding | Gap


class Todo(Stored, frozen=True):
    cause: str
    severity: Severity
    extent: str
    remedies: tuple[str, ...]


class ApiDifference(Stored, frozen=True):
    source: str
    target: str
    changes: tuple[ApiChange, ...]


class Behaviour(Stored, frozen=True):
    """A fact that a test observed, where the cells disagree."""

    test: str
    fact: str
    values: dict[str, str]


class VendorFault(Stored, frozen=True):
    test: str
    reason: str
    cells: tuple[str, ...]


class CellResult(Stored, frozen=True):
    label: str
    environment: EnvironmentInfo
    place: Place
    depth: Depth | None
    required: Depth
    tests: tuple[TestResult, ...]


class OperatorRow(Stored, frozen=True):
    """An operator that changed between two cells or is wrong in one, with the node tests that show it."""

    operator: str
    source: str
    target: str
    gained: tuple[str, ...]
    lost: tuple[str, ...]
    wrong_in_source: tuple[str, ...]
    wrong_in_target: tuple[str, ...]
    newly_crashing: tuple[str, ...] = ()


class OutputAccuracy(Stored, frozen=True):
    """Over all cases: relative L2 errors for values, and otherwise the share that differs. Null where not measured."""

    output: str
    kind: OutputKind
    changed: bool | None
    old_error: float | None
    new_error: float | None
    rounding: float | None
    """These three are distances from onnxruntime's result."""
    difference: float | None
    """Between the two releases."""


class ModelResult(Stored, frozen=True):
    name: str
    sha256: str
    source: EnvironmentInfo
    target: EnvironmentInfo
    place: Place
    verdict: Verdict
    depth: Depth | None
    outcome: str
    """Of the build: builds, regression, newly-working, fails-in-both, crashed, timed-out or not-run."""
    answers: dict[str, str]
    """By check."""
    trace: Trace | None = None
    accuracy: tuple[OutputAccuracy, ...] = ()
    summary: tuple[Row, ...] = ()
    """Its builds, accuracy and speed."""


class Report(Stored, frozen=True):
    schema_version: int
    verdict: Verdict
    depth: Depth | None
    """The stage that every environment and model got to; null if nothing ran."""
    scope: str
    command: str
    source: str
    target: str
    created: str
    trtcompat: str
    todo: tuple[Todo, ...]
    findings: tuple[Finding, ...]
    not_verified: tuple[Gap, ...]
    api_differences: tuple[ApiDifference, ...]
    behaviours: tuple[Behaviour, ...]
    vendor_faults: tuple[VendorFault, ...]
    cells: tuple[CellResult, ...]
    operators: tuple[OperatorRow, ...]
    operator_counts: dict[str, dict[str, int]]
    models: tuple[ModelResult, ...]
    bisections: tuple[Bisection, ...]
    project: ProjectInfo | None = None
    summary: tuple[Row, ...] = ()
    steps: tuple[NextStep, ...] = ()
    changes: Changes | None = None
    rewritable: tuple[int, ...] | None = None
    """The positions in `findings` of those that `fix` clears. Null if that was not tried."""

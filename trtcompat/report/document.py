"""The parts that a report is made of, in no format yet. Every string in them is plain text."""

from collections.abc import Sequence
from dataclasses import dataclass

from trtcompat.store.observations import TracePoint

_TONES = {
    "good": ("compatible", "fine", "passed", "fixed"),
    "bad": ("breaks", "error", "failed", "crashed", "timed-out", "removed", "new", "not fixed"),
    "unsure": (
        *("incomplete", "compatible as far as checked", "not checked", "not checked again"),
        *("warning", "vendor-fault", "required", "renumbered", "changed"),
    ),
}


def as_sentence(text: str) -> str:
    """With a capital first letter, and the rest as it is."""
    return text[:1].upper() + text[1:]


@dataclass(frozen=True)
class Badge:
    text: str

    @property
    def tone(self) -> str:
        return next((tone for tone, words in _TONES.items() if self.text in words), "plain")


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str | Badge]]
    caption: str = ""


@dataclass(frozen=True)
class Plot:
    caption: str
    points: Sequence[TracePoint]
    marked: Sequence[str]


@dataclass(frozen=True)
class Bar:
    label: str
    value: float
    tone: str


@dataclass(frozen=True)
class BarChart:
    """Fractions, drawn as percentages on a logarithmic scale."""

    caption: str
    bars: Sequence[Bar]


@dataclass(frozen=True)
class Entry:
    """A finding, or something that was not verified."""

    badge: Badge
    title: str
    text: str = ""
    remedy: str = ""
    tag: str = ""
    """The rule."""
    code: str = ""
    marks: Sequence[Badge] = ()
    waiver: str = ""


@dataclass(frozen=True)
class Batch:
    """A remedy, and the findings that it is for."""

    remedy: str
    entries: Sequence[Entry]
    continues: bool = False
    """Whether its remedy only adds to that of an earlier batch."""


@dataclass(frozen=True)
class Group:
    """The findings that have one cause."""

    badge: Badge
    cause: str
    extent: str
    batches: Sequence[Batch]
    is_open: bool


@dataclass(frozen=True)
class Status:
    """A row of the summary."""

    title: str
    badge: Badge
    reason: str


@dataclass(frozen=True)
class Step:
    title: str
    by: str
    is_automatic: bool
    detail: str
    commands: Sequence[str]
    causes: Sequence[str]


@dataclass(frozen=True)
class ChangeList:
    badge: Badge
    title: str
    lines: Sequence[str]


@dataclass(frozen=True)
class Since:
    """What has changed since the last run."""

    when: str
    gist: str
    lists: Sequence[ChangeList] = ()


@dataclass(frozen=True)
class Panel:
    """One model on one GPU."""

    gpu: str
    move: str
    statuses: Sequence[Status]
    facts: Sequence[tuple[str, str]]
    plot: Plot | None
    charts: Sequence[BarChart]


@dataclass(frozen=True)
class GridRow:
    model: str
    cells: Sequence[Sequence[Panel]]
    """One for each of the grid's GPUs. It is empty where the model was not tried."""
    is_open: bool


@dataclass(frozen=True)
class Grid:
    gpus: Sequence[str]
    rows: Sequence[GridRow]


@dataclass(frozen=True)
class Document:
    """The parts are in the order in which they are shown."""

    project: str
    move: str
    commit: str
    verdict: Badge
    scope: str
    statuses: Sequence[Status]
    notes: Sequence[str]
    steps: Sequence[Step]
    directory: str
    since: Since | None
    bisections: Sequence[Table]
    groups: Sequence[Group]
    grid: Grid
    gaps: Sequence[Entry]
    reference: Sequence[Table]
    footer: str

    @property
    def title(self) -> str:
        return ": ".join(filter(None, (self.project, self.move)))

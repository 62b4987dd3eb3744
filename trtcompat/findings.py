"""Findings and verdicts: what every kind of analysis yields and every report shows."""

from collections.abc import Iterable
from dataclasses import dataclass

from trtcompat.errors import ExitCode
from trtcompat.text import TextEnum


class Severity(TextEnum):
    """Most important first."""

    ERROR = "error"
    WARNING = "warning"
    NOTE = "note"


class Verdict(TextEnum):
    COMPATIBLE = "compatible"
    BREAKS = "breaks"
    INCOMPLETE = "incomplete"

    @property
    def exit_code(self) -> ExitCode:
        return ExitCode[self.name]


@dataclass(frozen=True)
class Location:
    """A place in a user's file. Lines and columns count from 1; in a notebook, `line` is within `cell`."""

    file: str
    line: int = 1
    column: int = 1
    source: str = ""
    cell: int | None = None

    def __str__(self) -> str:
        cell = "" if self.cell is None else f":cell {self.cell}"
        return f"{self.file}{cell}:{self.line}:{self.column}"


@dataclass(frozen=True)
class Finding:
    """An error will fail on the target; a warning may, or changes behaviour; a note is information."""

    rule: str
    severity: Severity
    subject: str
    message: str
    remedy: str = ""
    cause: str = ""
    """A short title shared by the findings that one piece of work fixes, such as "Precision flags"."""
    release: str = ""
    """The release that made the change."""
    location: Location | None = None
    waiver: str = ""
    """Why the team accepts it. A waived finding stays visible and no longer decides the verdict."""
    already_broken: bool = False
    """Whether the source release fails in the same way, so that the move is not the cause."""


def decide(findings: Iterable[Finding], *, complete: bool) -> Verdict:
    """A known break outranks a gap, and only a complete run can be compatible."""
    if any(finding.severity is Severity.ERROR and not finding.waiver for finding in findings):
        return Verdict.BREAKS
    return Verdict.COMPATIBLE if complete else Verdict.INCOMPLETE

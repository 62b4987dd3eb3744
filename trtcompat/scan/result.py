"""What a scan found, and how much of the project it speaks for."""

from dataclasses import dataclass

from trtcompat.findings import Finding, Verdict, decide
from trtcompat.releases import Release

__all__ = ["ScanResult"]


@dataclass(frozen=True)
class ScanResult:
    source: Release
    target: Release
    findings: tuple[Finding, ...]
    """In order of file and position. Those accepted by a comment or the baseline are here too, with their `waiver`."""
    gaps: tuple[str, ...]
    """Each thing that was not verified, with the reason."""
    complete: bool
    """False if a gap could hide a break. A file that cannot be read but has nothing to do with TensorRT cannot."""
    file_count: int
    unread_count: int

    @property
    def active(self) -> tuple[Finding, ...]:
        return tuple(finding for finding in self.findings if not finding.waiver)

    @property
    def verdict(self) -> Verdict:
        return decide(self.findings, complete=self.complete)

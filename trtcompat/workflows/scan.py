"""Scan a project, and record or apply its baseline. It imports no other workflow, to keep start-up fast."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from trtcompat.catalog.machines import Platform
from trtcompat.findings import Finding
from trtcompat.matrix_search import named_matrix_file, nearest_matrix_file
from trtcompat.releases import Release
from trtcompat.scan import ScanResult, default_source, scan_paths
from trtcompat.scan.result import Replacement
from trtcompat.scan.upgrade import Upgrade
from trtcompat.scan.waivers import BY_BASELINE, Baseline

__all__ = ["ScanOutcome", "platform_of", "scan", "suggested_fixes"]


@dataclass(frozen=True)
class ScanOutcome:
    result: ScanResult
    source_reason: str
    """Why the source release was chosen. Empty if the caller gave it."""
    written: int | None
    """The number of findings in the baseline that was written, if one was."""


def scan(
    paths: Sequence[Path],
    source: Release | None,
    target: Release,
    *,
    exclude: Sequence[str] = (),
    defines: Mapping[str, str] | None = None,
    baseline: Path | None = None,
    write_baseline: Path | None = None,
    platform: Platform | None = None,
) -> ScanOutcome:
    """Scan the paths, or the working folder if there are none. Without `source`, the project's release is inferred.

    With `write_baseline`, every finding is recorded in that file and counts as accepted.
    """
    paths = paths or [Path()]
    new = Baseline(write_baseline, target) if write_baseline else None
    if new:
        new.require_replaceable()
    source, reason = (source, "") if source else default_source(paths, target)
    result = scan_paths(paths, source, target, exclude=exclude, defines=defines, baseline=baseline, platform=platform)
    if new is None:
        return ScanOutcome(result, reason, None)
    written = new.write(result.findings)
    accepted = tuple(dataclasses.replace(one, waiver=one.waiver or BY_BASELINE) for one in result.findings)
    return ScanOutcome(dataclasses.replace(result, findings=accepted), reason, written)


def platform_of(paths: Sequence[Path], matrix: Path | None) -> Platform:
    """Return the machines that the matrix file states. Loading one is slow, so the bytes are searched first."""
    start = paths[0] if len(paths) == 1 and os.path.isdir(paths[0]) else Path()
    if not named_matrix_file(matrix):
        try:
            file = nearest_matrix_file(start)
            if not (file and b"platform" in file.read_bytes()):
                return Platform()
        except PermissionError:  # If it is among the paths, the scan names it as unread.
            return Platform()
    from trtcompat.matrix import load_matrix

    return load_matrix(matrix, start).platform


def suggested_fixes(result: ScanResult, defines: Mapping[str, str]) -> Mapping[Finding, Sequence[Replacement]]:
    """Return the edits with which `fix` would rewrite each finding."""
    from trtcompat.fix import Move
    from trtcompat.fix.suggestions import suggestions

    return suggestions(result, Move(Upgrade(result.source, result.target), defines=defines))

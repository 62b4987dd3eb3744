"""The scan of a whole project as a run stores it, with what `fix` would do and the precision flags that it holds."""

import dataclasses
import os
import re
import traceback
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath

from trtcompat.catalog.families import PRECISION_FLAGS
from trtcompat.compare.matching import match_findings
from trtcompat.errors import InputError
from trtcompat.findings import Finding, Location, Severity
from trtcompat.quirks import Quirk, has_quirk
from trtcompat.releases import Release
from trtcompat.scan import ScanResult, scan_paths
from trtcompat.scan.files import Kind, kind_of
from trtcompat.store.bug_log import log_bug
from trtcompat.store.observations import FixPreview, PrecisionFlag, Scan
from trtcompat.store.plan import PlannedScan
from trtcompat.text import printable
from trtcompat.workflows.models import name_of
from trtcompat.workflows.options import Options
from trtcompat.workflows.project import Project
from trtcompat.workflows.trtexec_lines import TrtexecLine

_LOW_PRECISION = re.compile(r"(?i)fp16|bf16|int8|fp8|int4|fp4")
_ONLY_ASKS = re.compile(r"(?i)platform_?has")
"""Such a name asks what the GPU can do, and turns nothing on."""


def scan_project(
    project: Project, source: Release, target: Release, options: Options
) -> tuple[PlannedScan, Scan, list[TrtexecLine]]:
    paths, platform = [project.path, *project.models, *project.engines], project.platform
    result = scan_paths(paths, source, target, exclude=project.exclude, defines=project.defines, platform=platform)
    versions = {"driver": platform.driver, "Python": platform.python, "glibc": platform.glibc}
    scan = Scan(
        findings=tuple(_portable(finding, project) for finding in result.findings),
        gaps=_relative_all(result.gaps, project),
        complete=result.complete,
        file_count=result.file_count,
        accounted=_relative_all(result.accounted, project),
        releases=(str(source), str(target)),
        machines=(*platform.gpus, *(f"{name} {version}" for name, version in versions.items() if version)),
        defines=dict(project.defines),
        fix=_preview_fix(project, result, options),
        precision_flags=tuple(_flags(project, result)) if has_quirk(Quirk.ALWAYS_STRONGLY_TYPED, target) else None,
    )
    return PlannedScan(_relative_all(result.planned, project)), scan, result.evidence.trtexec_lines


def _relative(text: str, project: Project) -> str:
    """So that waivers, and runs on other machines, do not depend on where the project lies."""
    return printable(text.replace(os.path.join(project.root, ""), ""))


def _relative_all(texts: Iterable[str], project: Project) -> tuple[str, ...]:
    return tuple(_relative(text, project) for text in texts)


def _portable(finding: Finding, project: Project) -> Finding:
    place = None if finding.location == Location(str(project.path)) else finding.location
    if place:
        file = _relative(os.path.abspath(place.file), project)
        place = dataclasses.replace(place, file=file, source=printable(place.source))
    texts = {name: _relative(getattr(finding, name), project) for name in ("subject", "message", "remedy")}
    return dataclasses.replace(finding, location=place, **texts)  # type: ignore[arg-type]


def _preview_fix(project: Project, scanned: ScanResult, options: Options) -> FixPreview | None:
    """Run `fix` in memory, so that the report promises only what it does. None if it fails."""
    if not any(finding.severity is not Severity.NOTE and finding.location for finding in scanned.active):
        return FixPreview()
    from trtcompat.workflows.fix import fix

    options.progress("finding out what `fix` would rewrite")
    matrix = options.matrix
    try:
        result = fix(
            [project.path],
            scanned.source,
            scanned.target,
            write=False,
            exclude=project.exclude,
            defines=project.defines,
            matrix=matrix.file if matrix.was_named else None,
        ).result
    except Exception as error:  # The checks do not depend on it, so they go on.
        cause = f"{type(error).__name__}: {error}"
        why = str(error) if isinstance(error, InputError | OSError) else log_bug(cause, traceback.format_exc())
        options.progress(f"what `fix` would rewrite is not known: {why}")
        return None
    before = [finding for finding in result.before.active if finding.severity is not Severity.NOTE]
    staying = match_findings(before, [one for one in result.after.findings if one.severity is not Severity.NOTE])
    reasons = Counter(one.reason for one in result.left if one.finding.severity is Severity.ERROR)
    return FixPreview(
        clears=tuple(_portable(finding, project) for index, finding in enumerate(before) if index not in staying),
        precisions={name_of(model, project.root): precision for model, precision in result.precisions.items()},
        reasons=_relative_all((reason for reason, _ in reasons.most_common()), project),
    )


def _flags(project: Project, scanned: ScanResult) -> Iterator[PrecisionFlag]:
    """A command that a document only shows is not the product's."""
    for finding in scanned.findings:
        is_flag = finding.cause == PRECISION_FLAGS.cause
        place = finding.location
        if not (is_flag and place) or finding.severity is Severity.NOTE or _ONLY_ASKS.search(finding.subject):
            continue
        if kind_of(Path(place.file)) is not Kind.DOCUMENT:
            named = _LOW_PRECISION.search(f"{finding.subject} {place.source}")
            precision = named[0].lower() if named else "fp16"
            yield PrecisionFlag(_portable(finding, project), precision, _models_near(place, project, scanned))


def _models_near(place: Location, project: Project, scanned: ScanResult) -> tuple[str, ...]:
    """The models that the flag's trtexec command names, or else those that its file does."""
    words = [word.text for command in scanned.evidence.commands.get(place, ()) for word in command]
    given = {PurePath(word.removeprefix("--onnx=")).name for word in words if word.startswith("--onnx=")}
    named = [model for model in project.models if model.name in given]
    if not given and project.models and os.path.isfile(place.file):
        content = Path(place.file).read_bytes()
        named = [model for model in project.models if os.fsencode(model.name) in content]
    return tuple(name_of(model, project.root) for model in named)

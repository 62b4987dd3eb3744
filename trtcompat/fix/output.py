"""The result of `fix` as a patch, and as text for a person."""

import dataclasses
import difflib
import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from trtcompat.catalog.history import OFFER_OF_FIX
from trtcompat.findings import Finding, Severity
from trtcompat.fix.result import FileChange, FixResult, Left
from trtcompat.matrix.editing import converted_path
from trtcompat.scan.output import diagnostic
from trtcompat.text import plural, printable

__all__ = ["render_patch", "render_text"]

_LINE = re.compile(rb"[^\n]*\n|[^\n]+")


def _shown(path: Path) -> str:
    absolute = Path(os.path.abspath(path))
    return str(absolute.relative_to(Path.cwd()) if absolute.is_relative_to(Path.cwd()) else path)


def render_patch(result: FixResult) -> bytes:
    """Return a unified diff of the stored bytes, which `git apply` and `patch -p1` take in the working folder."""
    return b"".join(line for change in result.files for line in _diff(change))


def _diff(change: FileChange) -> Iterator[bytes]:
    name = os.fsencode(_shown(change.path.resolve() if change.path.is_symlink() else change.path)).lstrip(b"/")
    old = b"/dev/null" if change.before is None else _quoted(b"a/" + name)
    before, after = _LINE.findall(change.before or b""), _LINE.findall(change.after)
    for line in difflib.diff_bytes(difflib.unified_diff, before, after, old, _quoted(b"b/" + name)):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _quoted(name: bytes) -> bytes:
    """Write a file's name as git does."""
    escaped = re.sub(rb'[\x00-\x1f\x7f"\\]', lambda found: b"\\%03o" % found[0][0], name)
    return b'"%s"' % escaped if escaped != name else name + b"\t" * (b" " in name)


def render_text(result: FixResult, *, written: bool, colour: bool = False) -> str:
    left = {(one.finding.location, one.finding.subject): one for one in result.left}
    remaining = [one for one in result.after.active if one.severity is not Severity.NOTE]
    lines: list[str] = []
    for finding in remaining:
        lines += _left(finding, left.pop((finding.location, finding.subject), None), colour)
    for one in left.values():
        lines += _left(one.finding, one, colour)
    lines += [f"not verified: {printable(gap)}" for gap in result.after.gaps]
    lines += _changed_files(result, "rewrote" if written else "would rewrite")
    for model, precision in result.precisions.items():
        if not (converted := converted_path(model, precision)).exists():
            command = ["trtcompat", "convert", _shown(model), "--precision", precision, "--output", _shown(converted)]
            lines.append(printable(f"still to convert: {shlex.join(command)}"))
    return "\n".join([*lines, _summary(result, remaining, written)])


def _left(finding: Finding, left: Left | None, colour: bool) -> Iterator[str]:
    yield from diagnostic(dataclasses.replace(finding, remedy=finding.remedy.replace(OFFER_OF_FIX, "")), colour)
    if left:
        yield f"{'':>5} = Left to you because {printable(left.reason)}."
        if left.after:
            yield f"{'':>5} = before: {printable(finding.location.source.strip() if finding.location else '')}"
            yield f"{'':>5} = after:  {printable(' '.join(left.after.split()))}"


def _changed_files(result: FixResult, verb: str) -> Iterator[str]:
    for change in result.files:
        own = (one.subject for one in result.fixed if one.location and Path(one.location.file) == change.path)
        counts = [subject if count == 1 else f"{subject} ({count})" for subject, count in Counter(own).items()]
        yield printable(f"{verb} {_shown(change.path)}: {', '.join(counts) or 'the precision of its models'}")


def _summary(result: FixResult, remaining: list[Finding], written: bool) -> str:
    errors = sum(one.severity is Severity.ERROR for one in remaining)
    files = {one.location.file for one in result.fixed if one.location}
    done = f"{plural(len(result.fixed), 'rewrite')} in {plural(len(files), 'file')}"
    return (
        f"{result.verdict}: {result.after.source.short} to {result.after.target.short}, source only: "
        f"{done}{'' if written else ' (not written)'}; "
        f"{plural(errors, 'error')} and {plural(len(remaining) - errors, 'warning')} left"
    )

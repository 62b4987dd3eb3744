"""A scan's result as compiler-style text, JSON, SARIF and GitHub annotations."""

import json
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from trtcompat import __version__
from trtcompat.findings import Finding, Location, Severity
from trtcompat.scan.result import Replacement, ScanResult
from trtcompat.scan.rules import Rule
from trtcompat.scan.waivers import BY_COMMENT
from trtcompat.text import plural, printable

__all__ = ["diagnostic", "render", "render_github", "render_json", "render_sarif", "render_text"]

SCHEMA_VERSION = 1
_COLOURS = {Severity.ERROR: "1;31", Severity.WARNING: "1;33", Severity.NOTE: "1;36"}
_RULE_SUMMARIES = {rule.id: rule.value for rule in Rule}


Fixes = Mapping[Finding, Sequence[Replacement]]


def render(result: ScanResult, form: str, *, colour: bool = False, fixes: Fixes | None = None) -> str:
    """`form` is text, json, sarif or github. Only text has colour, and only SARIF has fixes."""
    if form == "sarif":
        return render_sarif(result.findings, result.gaps, complete=result.complete, fixes=fixes)
    if form == "text":
        return render_text(result, colour=colour)
    return {"json": render_json, "github": render_github}[form](result)


def _summary(result: ScanResult) -> str:
    counts = Counter(finding.severity for finding in result.active)
    parts = [plural(counts[severity], severity.value) for severity in Severity]
    errors = (one for one in result.active if one.severity is Severity.ERROR)
    if earlier := sum(one.already_broken for one in errors):
        parts[0] += f" ({earlier} on {result.source.short} too)"
    if waived := len(result.findings) - len(result.active):
        parts.append(f"{waived} waived")
    unread = f"; {plural(result.unread_count, 'file')} not read" if result.unread_count else ""
    scope = f"{result.source.short} to {result.target.short}, {plural(result.file_count, 'file')}, source only"
    return f"{result.verdict}: {scope}: {', '.join(parts)}{unread}"


def render_text(result: ScanResult, *, colour: bool = False) -> str:
    lines = [line for finding in result.active for line in diagnostic(finding, colour)]
    lines += [f"not verified: {printable(gap)}" for gap in result.gaps]
    return "\n".join([*lines, _summary(result)])


def diagnostic(finding: Finding, colour: bool) -> Iterator[str]:
    """Yield the lines that show a finding as a compiler would."""
    place = finding.location or Location("")
    severity = f"\x1b[{_COLOURS[finding.severity]}m{finding.severity}\x1b[0m" if colour else finding.severity.value
    yield f"{printable(str(place))}: {severity}: {printable(finding.message)} [{finding.rule}]"
    if place.source:
        yield f"{place.line:>5} | {printable(place.source)}"
        if place.column <= len(place.source):
            yield f"{'':>5} | {' ' * len(printable(place.source[: place.column - 1]))}^"
    yield f"{'':>5} = {printable(finding.remedy)}"


def _record(finding: Finding, result: ScanResult) -> dict[str, Any]:
    place = finding.location or Location("")
    return {
        "rule": finding.rule,
        "severity": finding.severity.value,
        "subject": finding.subject,
        "message": finding.message,
        "file": place.file,
        "line": place.line,
        "column": place.column,
        "cell": place.cell,
        "source": place.source,
        "release": finding.release,
        "remedy": finding.remedy,
        "cause": finding.cause,
        "already_broken": finding.already_broken,
    }


def render_json(result: ScanResult) -> str:
    document = {
        "schema_version": SCHEMA_VERSION,
        "verdict": result.verdict.value,
        "depth": "api",
        "source": str(result.source),
        "target": str(result.target),
        "complete": result.complete,
        "file_count": result.file_count,
        "unread_count": result.unread_count,
        "gaps": list(result.gaps),
        "left_out": [{"path": str(one.path), "reason": one.reason.value} for one in result.left_out],
        "findings": [_record(finding, result) for finding in result.active],
        "waived": [
            {**_record(finding, result), "waiver": finding.waiver} for finding in result.findings if finding.waiver
        ],
    }
    return json.dumps(document, indent=2)


def _relative(file: str) -> Path:
    """Code hosts want paths from the checkout's root, which is where CI runs."""
    path = Path(os.path.abspath(file))
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def _advice(finding: Finding) -> str:
    place = finding.location
    cell = f"Cell {place.cell}, line {place.line}: " if place and place.cell is not None else ""
    return f"{cell}{finding.message}. {finding.remedy}".strip()


def render_sarif(
    findings: Sequence[Finding], gaps: Sequence[str] = (), *, complete: bool = True, fixes: Fixes | None = None
) -> str:
    """SARIF 2.1.0. Waived findings are marked as suppressed, and gaps are the tool's notifications."""
    rules = sorted({finding.rule for finding in findings})
    described = [{"id": rule, "shortDescription": {"text": _RULE_SUMMARIES.get(rule, rule)}} for rule in rules]
    notifications = [{"level": "warning", "message": {"text": printable(gap)}} for gap in gaps]
    run = {
        "tool": {"driver": {"name": "trtcompat", "version": __version__, "rules": described}},
        "invocations": [{"executionSuccessful": complete, "toolExecutionNotifications": notifications}],
        "columnKind": "unicodeCodePoints",
        "results": [
            _sarif_result(finding, rules.index(finding.rule), (fixes or {}).get(finding, ())) for finding in findings
        ],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2)


def _sarif_result(finding: Finding, rule_index: int, fix: Sequence[Replacement]) -> dict[str, Any]:
    # In SARIF's plain text, square brackets make links.
    text = printable(_advice(finding)).replace("[", r"\[").replace("]", r"\]")
    result: dict[str, Any] = {
        "ruleId": finding.rule,
        "ruleIndex": rule_index,
        "level": finding.severity.value,
        "message": {"text": text},
        "properties": {"subject": finding.subject, "release": finding.release, "cause": finding.cause},
    }
    if place := finding.location:
        path = _relative(place.file)
        uri = path.as_uri() if path.is_absolute() else quote(os.fsencode(path))
        region = {"startLine": place.line, "startColumn": place.column} if place.cell is None else {"startLine": 1}
        result["locations"] = [{"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}]
        if fix:
            change = {"artifactLocation": {"uri": uri}, "replacements": list(map(_sarif_replacement, fix))}
            result["fixes"] = [
                {"description": {"text": "Rewrite it as trtcompat fix does"}, "artifactChanges": [change]}
            ]
    if finding.waiver:
        kind = "inSource" if finding.waiver == BY_COMMENT else "external"
        result["suppressions"] = [{"kind": kind, "justification": finding.waiver}]
    return result


def _sarif_replacement(edit: Replacement) -> dict[str, Any]:
    region = dict(zip(("startLine", "startColumn", "endLine", "endColumn"), (*edit.start, *edit.end), strict=True))
    return {"deletedRegion": region, "insertedContent": {"text": edit.text}}


def _escaped(text: str, *, in_property: bool = False) -> str:
    text = printable(text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A"))
    return text.replace(":", "%3A").replace(",", "%2C") if in_property else text


def render_github(result: ScanResult) -> str:
    lines = []
    for finding in result.active:
        place = finding.location or Location("")
        where = f"line={place.line},col={place.column}," if place.cell is None else ""
        file = _escaped(str(_relative(place.file)), in_property=True)
        level = "notice" if finding.severity is Severity.NOTE else finding.severity.value
        lines.append(f"::{level} file={file},{where}title=trtcompat {finding.rule}::{_escaped(_advice(finding))}")
    lines += [f"::warning title=trtcompat not verified::{_escaped(gap)}" for gap in result.gaps]
    return "\n".join([*lines, _summary(result)])

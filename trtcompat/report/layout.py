"""What a report says and in which order, for every format that people read."""

import dataclasses
from collections import defaultdict
from collections.abc import Iterator, Sequence

from trtcompat.compare.results import Changes, Doer, Report
from trtcompat.compare.scope import describe_bisection, headline
from trtcompat.findings import Finding
from trtcompat.report.document import Badge, ChangeList, Document, Entry, Since, Step, Table
from trtcompat.report.grid import model_grid, statuses
from trtcompat.report.groups import describe, group_findings
from trtcompat.report.reference import reference_tables
from trtcompat.text import plural

_DOERS = {
    Doer.FIX: "`fix` does it",
    Doer.CONVERT: "`convert` does it",
    Doer.PERSON: "needs a person",
    Doer.CHECK: "checks only",
}
_SHORT_COMMIT = 10
_MOST_SUBJECTS = 8


def lay_out(report: Report) -> Document:
    project = report.project
    return Document(
        project=project.name if project else "",
        move=_move(report),
        commit=_commit(report),
        verdict=Badge(headline(report)),
        scope=report.scope,
        statuses=statuses(report.summary),
        notes=list(_notes(report)),
        steps=[
            Step(one.title, _DOERS[one.by], one.by in (Doer.FIX, Doer.CONVERT), one.detail, one.commands, one.causes)
            for one in report.steps
        ],
        directory=project.directory if project else "",
        since=_since(report.changes, report.findings) if report.changes else None,
        bisections=[Table(("Release", "Result"), one.steps, one.model) for one in report.bisections if one.steps],
        groups=group_findings(report),
        grid=model_grid(report),
        gaps=list(_gaps(report)),
        reference=reference_tables(report),
        footer=f"trtcompat {report.trtcompat}, `{report.command}`, {_time(report.created)}",
    )


def _move(report: Report) -> str:
    if report.target:
        return f"TensorRT {_release(report.source, report)} to {_release(report.target, report)}"
    names = ", ".join(dict.fromkeys(cell.environment.name for cell in report.cells))
    return f"TensorRT {names}" if names else f"trtcompat {report.command}"


def _release(name: str, report: Report) -> str:
    """With the release that it stands for, if it is only the name of an environment."""
    used = [*(cell.environment for cell in report.cells), *(s for m in report.models for s in (m.source, m.target))]
    release = next((info.parsed_release for info in used if info.name == name), None)
    return f"{release.short} ({name})" if release and not str(release).startswith(name) else name


def _commit(report: Report) -> str:
    if not (project := report.project):
        return ""
    if not project.commit:
        return "no commit is known"
    commits = [commit[:_SHORT_COMMIT] for commit in project.commit.split()]
    named = f"commit {commits[0]}" if len(commits) == 1 else f"merged from the commits {', '.join(commits)}"
    return named + f" on {project.branch}" * bool(project.branch) + ", with uncommitted changes" * project.modified


def _time(created: str) -> str:
    return f"{created[:16].replace('T', ' ')} UTC" if created.endswith("+00:00") else created


def _notes(report: Report) -> Iterator[str]:
    """What `bisect` and `run` were asked, which no row answers."""
    for bisection in report.bisections:
        yield f"{bisection.model}: {describe_bisection(bisection)}."
    for finding in report.findings:
        if finding.rule == "api-differs":
            yield f"Names in the API, {finding.subject}: {finding.message}. {finding.remedy}"
    if report.behaviours and report.command != "upgrade":
        yield f"The tests saw {plural(len(report.behaviours), 'difference')} in behaviour, listed under Reference."


def _since(changes: Changes, findings: Sequence[Finding]) -> Since:
    when = _time(changes.since) + f", commit {changes.commit[:_SHORT_COMMIT]}" * bool(changes.commit)
    if changes.not_compared:
        return Since(when, f"not compared: {changes.not_compared}")
    new, left, waived = ([findings[index] for index in one] for one in (changes.new, changes.left, changes.waived))
    reported = {finding.location for finding in new}
    unconverted = [
        dataclasses.replace(flag, message=f"{flag.subject} is gone")
        for flag in changes.unconverted
        if flag.location not in reported
    ]
    kinds = (
        ("new", "", new),
        ("not fixed", "Precision flags that are gone, while their model is not converted yet", unconverted),
        ("fixed", "", changes.fixed),
        ("not checked again", "This run did not look for these, so they may still be there", changes.not_rechecked),
        ("waived", "", waived),
        ("left", "", left),
    )
    gist = [f"{len(changes.fixed)} fixed", f"{len(new)} new", f"{len(left)} left"]
    gist += [f"{len(waived)} waived"] * bool(waived)
    gist += [f"{len(changes.not_rechecked)} not checked again"] * bool(changes.not_rechecked)
    lost = f"; {plural(len(changes.unconverted), 'precision flag')} gone with no converted model"
    lists = [
        ChangeList(Badge(kind), title or plural(len(own), "finding"), [": ".join(describe(one)) for one in own])
        for kind, title, own in kinds
        if own
    ]
    return Since(when, ", ".join(gist) + lost * bool(changes.unconverted), lists)


def _gaps(report: Report) -> Iterator[Entry]:
    """Each reason once, and each remedy once. What is only about trtcompat's own suites comes last."""
    subjects: dict[tuple[str, str, str, str], list[str]] = defaultdict(list)
    remedies: dict[tuple[str, str, str, str], str] = {}
    for gap in sorted(report.not_verified, key=lambda gap: gap.own_suites):
        key = ("waived" if gap.waiver else "required" if gap.blocking else "noted", gap.reason, gap.rule, gap.waiver)
        subjects[key].append(gap.subject)
        remedies[key] = gap.remedy
    said = ""
    for key, names in subjects.items():
        (kind, reason, rule, waiver), names = key, list(dict.fromkeys(names))
        title, rest = ", ".join(names[:_MOST_SUBJECTS]), names[_MOST_SUBJECTS:]
        title += f" and {len(rest)} more" * bool(rest)
        remedy, said = "" if remedies[key] == said else remedies[key], remedies[key]
        yield Entry(Badge(kind), title, reason, remedy, tag=rule, code="\n".join(rest), waiver=waiver)

"""Markdown that fits a pull request's comment."""

import re
from collections.abc import Iterator, Sequence

from trtcompat.report.document import Badge, Document, Entry, Grid, Group, Since, Step, Table, as_sentence
from trtcompat.report.plot import sparkline
from trtcompat.text import printable

_LONGEST = 60_000  # GitHub refuses a comment of more than 65,536 characters.
_LONGEST_TEXT = 2000
_SIGNS = {"good": "🟢", "bad": "🔴", "unsure": "🟡", "plain": "⚪"}
_SPECIAL = re.compile(r"[\\`*\[\]|#~$]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def _text(text: str) -> str:
    escaped = _SPECIAL.sub(r"\\\g<0>", printable(text[:_LONGEST_TEXT])).translate(_ENTITIES)
    return escaped.replace("@", "@&#8203;")  # No name may notify a person.


def _prose(text: str) -> str:
    """Our own sentences put commands between backticks."""
    pieces = text.split("`")
    if len(pieces) % 2 == 0 or "" in pieces[1:-1]:
        return _text(text)
    return "".join(f"`{printable(p)}`" if n % 2 else _text(p) for n, p in enumerate(pieces))


def _in_a_cell(text: str) -> str:
    """A bar ends a table's cell even between backticks."""
    return _text(text) if "|" in text else _prose(text)


def render_markdown(document: Document) -> str:
    """Lists are cut ever shorter until it fits. The summary and the steps stay."""
    for limit in (400, 100, 30, 10, 3, 1, 0):
        markdown = "\n".join(_lines(document, limit)) + "\n"
        if len(markdown) <= _LONGEST:
            break
    return markdown


def _signed(badge: Badge) -> str:
    return f"{_SIGNS[badge.tone]} {badge.text}"


def _lines(document: Document, limit: int) -> Iterator[str]:
    verdict = document.verdict
    yield f"## {_SIGNS[verdict.tone]} {verdict.text.capitalize()}\n"
    yield f"**{_text(document.title)}**" + f" ({_text(document.commit)})" * bool(document.commit) + "\n"
    if document.statuses:
        yield "| Area | Result | Why |\n|---|---|---|"
        yield from (f"| {one.title} | {_signed(one.badge)} | {_in_a_cell(one.reason)} |" for one in document.statuses)
    else:
        yield _prose(document.scope)
    yield from (f"\n{_prose(note)}" for note in document.notes[: max(limit, 3)])
    if document.steps:
        yield "\n### Next steps\n"
        yield from (line for number, step in enumerate(document.steps, start=1) for line in _step(number, step))
    if document.since:
        yield from _since(document.since, limit)
    for table in document.bisections:
        yield f"\n### Bisection of {_text(table.caption)}\n"
        yield from _table(table, limit)
    if document.groups:
        yield "\n### Findings"
        yield from (line for group in document.groups[: 10 * limit] for line in _group(group, limit))
        yield from _more(len(document.groups), 10 * limit)
    if document.grid.rows:
        yield "\n### Models\n"
        yield from _grid(document.grid, limit)
    if document.gaps:
        yield "\n### Not verified\n"
        yield from _entries(document.gaps, limit)
    if document.reference:
        yield "\n### Reference"
        for table in document.reference[: 10 * limit]:
            yield from _folded(table.caption, _table(table, limit))
    yield f"\n<sub>{_prose(document.footer)}</sub>"


def _more(count: int, limit: int) -> list[str]:
    return [f"\n{count - limit} more are in report.html."] if count > limit else []


def _folded(title: str, lines: Iterator[str]) -> Iterator[str]:
    """The title is HTML, where a backslash escapes nothing."""
    escaped = printable(title[:_LONGEST_TEXT]).translate(_ENTITIES).replace("@", "@&#8203;")
    yield from (f"\n<details><summary>{escaped}</summary>\n", *lines, "\n</details>")


def _step(number: int, step: Step) -> Iterator[str]:
    marker = f"{number}. "
    indent, about = " " * len(marker), _text(", ".join(step.causes)) + "." * bool(step.causes)
    yield f"{marker}**{_prose(step.title)}** ({_prose(step.by)}). {_prose(step.detail) or about}".rstrip()
    if step.commands:
        longest = max(map(len, re.findall("`+", " ".join(step.commands))), default=0)
        fence = "`" * max(3, longest + 1)
        yield from (indent + line for line in (f"{fence}sh", *map(printable, step.commands), fence))


def _since(since: Since, limit: int) -> Iterator[str]:
    yield f"\n### Since the last run\n\n{_prose(as_sentence(since.gist))} ({_text(since.when)})."
    for one in since.lists:
        lines = [*(f"- {_text(line)}" for line in one.lines[:limit]), *_more(len(one.lines), limit)]
        yield from _folded(f"{one.badge.text}: {one.title}", iter(lines))


def _group(group: Group, limit: int) -> Iterator[str]:
    def body() -> Iterator[str]:
        for batch in group.batches[: 2 * limit]:
            yield from [f"\n> {_prose(batch.remedy)}\n"] * bool(batch.remedy)
            yield from _entries(batch.entries, limit)
        yield from _more(sum(len(batch.entries) for batch in group.batches[2 * limit :]), 0)

    if group.is_open:
        yield from (f"\n#### {_text(group.cause)}: {_prose(group.extent)}", *body())
    else:
        yield from _folded(f"{group.cause}: {group.extent.replace('`', '')}", body())


def _entries(entries: Sequence[Entry], limit: int) -> Iterator[str]:
    for entry in entries[:limit]:
        aside = ", ".join(filter(None, (entry.tag, *(mark.text for mark in entry.marks))))
        yield f"- **{entry.badge.text}** {_text(entry.title)}: {_text(entry.text)}" + f" ({_text(aside)})" * bool(aside)
        yield from [f"  - {_prose(entry.remedy)}"] * bool(entry.remedy)
        yield from [f"  - Waived: {_text(entry.waiver)}"] * bool(entry.waiver)
    yield from _more(len(entries), limit)


def _grid(grid: Grid, limit: int) -> Iterator[str]:
    yield f"| Model | {' | '.join(map(_text, grid.gpus))} |\n" + "|---" * (len(grid.gpus) + 1) + "|"
    for row in grid.rows[:limit]:
        cells = (
            "<br>".join(f"{_SIGNS[one.badge.tone]} {one.title}: {one.badge.text}" for p in cell for one in p.statuses)
            for cell in row.cells
        )
        yield f"| {_text(row.model)} | {' | '.join(cells)} |"
    yield from _more(len(grid.rows), limit)
    for row in grid.rows[:limit]:
        for panel in (panel for cell in row.cells for panel in cell):
            lines = [f"- {_text(name)}: {_text(fact)}" for name, fact in panel.facts]
            lines += [f"- {_text(panel.plot.caption)}: {sparkline(panel.plot)}"] if panel.plot else []
            yield from _folded(f"{row.model} on {panel.gpu}, {panel.move}", iter(lines))


def _table(table: Table, limit: int) -> Iterator[str]:
    def row(values: list[str]) -> str:
        return f"| {' | '.join(map(_text, values))} |"

    yield row(list(table.header))
    yield "|---" * len(table.header) + "|"
    for values in table.rows[:limit]:
        yield row([value.text if isinstance(value, Badge) else value for value in values])
    yield from _more(len(table.rows), limit)

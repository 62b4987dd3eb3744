"""The summary that a command ends with, and with --verbose the whole report."""

import math
import textwrap
from collections.abc import Iterable, Iterator, Sized
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from trtcompat.report.document import Badge, Document, Entry, Panel, Table
from trtcompat.report.plot import sparkline
from trtcompat.text import plural, printable, printable_lines

_STYLES = {"good": "bold green", "bad": "bold red", "unsure": "bold yellow", "plain": "dim"}
_MOST_ROWS = 60
_WIDTH_OF_A_LOG, _HEIGHT_OF_A_LOG, _SMALLEST_SCREEN = 120, 32, 24
_LINES_AROUND = 2
"""The closing line and the blank one before it. The summary's own first line, also blank, may scroll away."""


class _Room(NamedTuple):
    """How much of each part the summary shows. None is no limit."""

    reason_lines: int | None
    detail_lines: int | None
    commands: int | None
    steps: int | None


_ALL = _Room(None, None, None, None)
_ROOMS = (
    _Room(3, 3, 3, 9),
    _Room(2, 2, 1, 9),
    _Room(2, 1, 1, 9),
    *(_Room(2, 0, 1, n) for n in (9, 4, 3, 2)),
    _Room(1, 0, 1, 1),
)


def _console() -> Console:
    chosen = Console(markup=False, highlight=False, emoji=False)
    if not chosen.is_terminal:
        chosen.width = max(chosen.width, _WIDTH_OF_A_LOG)
    return chosen


def print_document(document: Document, location: str, *, verbose: bool = False) -> None:
    """Print the summary, cut to fit one screen; with `verbose`, the whole report."""
    out = _console()
    height = max(out.height, _SMALLEST_SCREEN) if out.is_terminal else _HEIGHT_OF_A_LOG
    for room in [_ALL] if verbose else _ROOMS:
        lines = list(_summary(document, out.width, room))
        if sum(math.ceil(max(line.cell_len, 1) / out.width) for line in lines) + _LINES_AROUND <= height:
            break
    for line in lines:
        _print(out, line)
    if verbose:
        _print_the_rest(out, document)
    hint = "" if verbose else "  (--verbose prints it all)"
    _print(out, Text.assemble("\n", _badge(document.verdict), ". ", printable(location), (hint, "dim")))


def _print(out: Console, line: Text | str) -> None:
    """Long lines are left to the terminal, so that a command can be copied whole."""
    out.print(line, soft_wrap=True)


def _wrapped(text: str, width: int, most: int | None) -> list[str]:
    return textwrap.wrap(printable(text), max(width, 20), max_lines=most, placeholder=" ...", break_on_hyphens=False)


def _summary(document: Document, width: int, room: _Room) -> Iterator[Text]:
    commit = f" ({printable(document.commit)})" if document.commit else ""
    yield Text()
    yield Text.assemble((printable(document.title), "bold"), (commit, "dim"))
    titles = max((len(status.title) for status in document.statuses), default=0)
    states = max((len(status.badge.text) for status in document.statuses), default=0)
    for status in document.statuses:
        head = Text.assemble(f"  {status.title:{titles}}  ", _badge(status.badge))
        head.pad_right(states - len(status.badge.text) + 2)
        for number, line in enumerate(_wrapped(status.reason, width - len(head), room.reason_lines)):
            yield Text.assemble(" " * len(head) if number else head, line)
    for note in [*([] if document.statuses else [document.scope]), *document.notes][: room.steps]:
        yield from (
            Text(f"  {line}") for line in _wrapped(note, width - 2, room.reason_lines and room.reason_lines + 1)
        )
    if document.since:
        gist = f"Since the last run: {document.since.gist}."
        yield from map(Text, _wrapped(gist, width, None))
    if document.steps:
        yield from (Text(), Text("Next steps", style="bold"))
    shown = document.steps[: room.steps]
    for number, step in enumerate(shown, start=1):
        yield Text.assemble(f"  {number}. ", printable(step.title), (f" ({step.by})", "dim"))
        if room.detail_lines != 0 and (room is _ALL or not step.is_automatic):
            causes = ", ".join(step.causes) if step.causes[1:] or not step.detail else ""
            detail = ". ".join(filter(None, (causes, step.detail)))
            yield from (Text(f"     {line}") for line in _wrapped(detail, width - 5, room.detail_lines))
        yield from (Text(f"     {printable(line)}", style="cyan") for line in step.commands[: room.commands])
    if rest := len(document.steps) - len(shown):
        yield Text(f"  ... and {plural(rest, 'more step')}")


def _print_the_rest(out: Console, document: Document) -> None:
    def heading(text: str, parts: Sized) -> None:
        if parts:
            out.print(f"\n{text}", style="bold underline")

    changes = document.since.lists if document.since else ()
    heading("Since the last run", changes)
    for one in changes:
        _print(out, Text.assemble(_badge(one.badge), f" {one.title}", *(f"\n    {printable(x)}" for x in one.lines)))
    heading("Bisection", document.bisections)
    for table in document.bisections:
        _print_table(out, table)
    heading("Findings", document.groups)
    for group in document.groups:
        _print(out, Text.assemble((printable(group.cause), "bold"), f": {group.extent}"))
        for batch in group.batches:
            lines = [Text(f"  -> {printable(batch.remedy)}")] * bool(batch.remedy) + list(map(_entry, batch.entries))
            _print(out, Text("\n").join(lines))
    heading("Models", document.grid.rows)
    for row in document.grid.rows:
        for panel in (panel for cell in row.cells for panel in cell):
            _print(out, _panel(row.model, panel, can_draw="utf" in out.encoding))
    heading("Not verified", document.gaps)
    for gap in document.gaps:
        _print(out, _entry(gap))
    heading("Reference", document.reference)
    for table in document.reference:
        _print_table(out, table, most_rows=None)


def print_tables(tables: Iterable[Table]) -> None:
    out = _console()
    for table in list(tables):
        _print_table(out, table)
        out.print()


def _print_table(out: Console, table: Table, most_rows: int | None = _MOST_ROWS) -> None:
    if table.caption:
        out.print(printable(table.caption), style="bold", soft_wrap=True)
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in table.header:
        drawn.add_column(Text(printable(name)), overflow="fold")
    for row in table.rows[:most_rows]:
        drawn.add_row(*(_badge(value) if isinstance(value, Badge) else Text(printable_lines(value)) for value in row))
    out.print(Padding(drawn, (0, 0, 0, 2), expand=False))
    if most_rows and len(table.rows) > most_rows:
        out.print(f"  ... and {len(table.rows) - most_rows} more")


def _badge(badge: Badge) -> Text:
    return Text(badge.text, style=_STYLES[badge.tone])


def _entry(entry: Entry) -> Text:
    aside = "".join(f" [{printable(text)}]" for text in (entry.tag, *(mark.text for mark in entry.marks)) if text)
    lines = [entry.text, *(f"| {code}" for code in entry.code.splitlines())]
    lines += [entry.waiver and f"waived: {entry.waiver}", entry.remedy and f"-> {entry.remedy}"]
    below = (f"\n      {printable(line)}" for line in lines if line)
    return Text.assemble("  ", _badge(entry.badge), f" {printable(entry.title)}", (aside, "dim"), *below)


def _panel(model: str, panel: Panel, *, can_draw: bool) -> Text:
    states = (Text.assemble(f"{one.title.lower()} ", _badge(one.badge)) for one in panel.statuses)
    lines = [f"{name}: {fact}" for name, fact in panel.facts]
    lines += [f"along the graph: {sparkline(panel.plot)}"] if panel.plot and can_draw else []
    head = (printable(model), "bold"), printable(f" on {panel.gpu}, {panel.move}: ")
    return Text.assemble(*head, Text(", ").join(states), *(f"\n    {printable(line)}" for line in lines))

"""The summary that a command ends with."""

from collections.abc import Iterable

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from trtcompat.report.document import Badge, Document, Entry, Table
from trtcompat.report.plot import sparkline
from trtcompat.text import printable, printable_lines

_STYLES = {"good": "bold green", "bad": "bold red", "unsure": "bold yellow", "plain": "dim"}
_MOST_ENTRIES, _MOST_ROWS, _MOST_CODE_LINES = 20, 60, 12
_WIDTH_OF_A_LOG = 120


def _console() -> Console:
    chosen = Console(markup=False, highlight=False, emoji=False)
    if not chosen.is_terminal:
        chosen.width = max(chosen.width, _WIDTH_OF_A_LOG)
    return chosen


def print_document(document: Document, location: str) -> None:
    out = _console()
    out.print(
        Text.assemble("\n", _badge(document.verdict), f" {document.depth}: ", printable(document.scope)), soft_wrap=True
    )
    for section in document.sections:
        out.print(f"\n{section.title}", style="bold underline")
        for entry in section.entries[:_MOST_ENTRIES]:
            _print_entry(out, entry)
        if len(section.entries) > _MOST_ENTRIES:
            out.print(f"... and {len(section.entries) - _MOST_ENTRIES} more")
        for table in section.tables:
            if not table.folded:
                _print_table(out, table)
    out.print(
        Text.assemble("\n", _badge(document.verdict), f" {document.depth}. ", printable(location)), soft_wrap=True
    )


def print_tables(tables: Iterable[Table]) -> None:
    out = _console()
    for table in list(tables):
        _print_table(out, table)
        out.print()


def _print_table(out: Console, table: Table) -> None:
    if table.caption:
        out.print(printable(table.caption), style="bold", soft_wrap=True)
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in table.header:
        drawn.add_column(Text(printable(name)), overflow="fold")
    for row in table.rows[:_MOST_ROWS]:
        drawn.add_row(*(_badge(value) if isinstance(value, Badge) else Text(printable_lines(value)) for value in row))
    out.print(Padding(drawn, (0, 0, 0, 2), expand=False))
    if len(table.rows) > _MOST_ROWS:
        out.print(f"  ... and {len(table.rows) - _MOST_ROWS} more")


def _badge(badge: Badge) -> Text:
    return Text(badge.text, style=_STYLES[badge.tone])


def _print_entry(out: Console, entry: Entry) -> None:
    aside = " ".join(filter(None, (entry.where, entry.tag and f"[{entry.tag}]")))
    out.print(
        Text.assemble(
            _badge(entry.badge),
            " ",
            (printable(entry.title), "bold"),
            (f"  {printable(aside)}" if aside else "", "dim"),
        ),
        soft_wrap=True,
    )
    lines = [entry.text, *(f"| {code}" for code in entry.code.splitlines()[:_MOST_CODE_LINES])]
    lines += [f"{name}: {fact}" for name, fact in entry.facts]
    lines += [f"-> {remedy}" for remedy in entry.remedy.splitlines()]
    if entry.plot and "utf" in out.encoding:
        lines.append(f"along the graph: {sparkline(entry.plot)}")
    for text in filter(None, lines):
        out.print(f"    {printable(text)}", soft_wrap=True)

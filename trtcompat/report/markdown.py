"""Markdown that fits a pull request's comment."""

import re
from collections.abc import Iterator

from trtcompat.report.document import Badge, Document, Entry, Table
from trtcompat.report.plot import sparkline
from trtcompat.text import printable

_LONGEST = 60_000  # GitHub refuses a comment of more than 65,536 characters.
_SPECIAL = re.compile(r"[\\`*\[\]|#~$]|(?<![^\W_])_|_(?![^\W_])")
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def _text(text: str) -> str:
    escaped = _SPECIAL.sub(r"\\\g<0>", printable(text)).translate(_ENTITIES)
    return escaped.replace("@", "@&#8203;")  # No name may notify a person.


def _prose(text: str) -> str:
    """Our own sentences put commands between backticks."""
    pieces = text.split("`")
    if len(pieces) % 2 == 0 or "" in pieces[1:-1]:
        return _text(text)
    return "".join(f"`{printable(p)}`" if n % 2 else _text(p) for n, p in enumerate(pieces))


def render_markdown(document: Document) -> str:
    for limit in (400, 100, 30, 10, 3):
        markdown = "\n".join(_lines(document, limit)) + "\n"
        if len(markdown) <= _LONGEST:
            break
    return markdown


def _lines(document: Document, limit: int) -> Iterator[str]:
    yield f"## {document.verdict.text.capitalize()} {document.depth}\n"
    yield f"{_text(document.title)}: {_prose(document.scope)}"
    for section in document.sections:
        yield f"\n### {section.title}\n"
        for entry in section.entries[:limit]:
            yield from _entry(entry)
        yield from _more(len(section.entries), limit)
        for table in section.tables:
            yield from _table(table, limit)
    yield f"\n<sub>{_text(document.footer)}</sub>"


def _more(count: int, limit: int) -> list[str]:
    return [f"\n{count - limit} more are in report.html."] if count > limit else []


def _entry(entry: Entry) -> Iterator[str]:
    aside = ", ".join(filter(None, (entry.where, entry.tag)))
    head = f"- **{entry.badge.text}** {_text(entry.title[:2000])}" + (f" ({_text(aside)})" if aside else "")
    yield f"{head}: {_text(entry.text[:2000])}" if entry.text else head
    yield from (f"  - To do: {_prose(line)}" for line in entry.remedy.splitlines())
    yield from (f"  - {_text(name)}: {_text(fact[:2000])}" for name, fact in entry.facts)
    if entry.plot:
        yield f"  - {_text(entry.plot.caption)}: {sparkline(entry.plot)}"


def _table(table: Table, limit: int) -> Iterator[str]:
    def row(values: list[str]) -> str:
        return f"| {' | '.join(map(_text, values))} |"

    if table.caption:
        caption = _text(table.caption)
        yield f"<details><summary>{caption}</summary>\n" if table.folded else f"**{caption}**\n"
    yield row(list(table.header))
    yield "|---" * len(table.header) + "|"
    for values in table.rows[:limit]:
        yield row([value.text if isinstance(value, Badge) else value for value in values])
    yield from _more(len(table.rows), limit)
    yield "\n</details>\n" if table.folded else ""

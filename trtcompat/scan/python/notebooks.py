"""A notebook's code cells, as Python and as shell. Either keeps each byte at its offset."""

import json
import re
import textwrap
from dataclasses import dataclass, field

from trtcompat.scan.sources import Source, Unreadable, blank

__all__ = ["Notebook", "as_python", "read_notebook"]

_SHELL_CELL = re.compile(rb"\s*%%(?:bash|sh|script +(?:ba)?sh|(?:write)?file +\S+\.sh)\b[^\n]*")
_PYTHON_CELL = re.compile(rb"\s*%%(?:time|timeit|capture|prun|python3?|(?:write)?file +(?:-a +)?\S+\.py)\b[^\n]*")
_TEXT = re.compile(rb"""(?s)#[^\n]*|("{3}|'{3}).*?\1|"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*'""")
_TIMED = re.compile(rb"(?m)^([ \t]*)%(?:time|timeit|prun)(?: +-\w+(?: +\d+)?)* +(?=\S)")
_MAGIC = re.compile(
    rb"(?m)^([ \t]*)((?:[\w, ]+=[ \t]*)?[!%]|\?|[\w.]+\?+[ \t]*$|(?:pip|cd|ls) (?=[\w./-]))((?:\\\n|[^\n])*)"
)


@dataclass(eq=False)
class Notebook(Source):
    texts: list[bytes] = field(default_factory=list)
    """The cells as the user wrote them; `data` joins them."""

    @property
    def shell(self) -> bytes:
        return b"".join(map(_as_shell, self.texts))


def read_notebook(file: Source) -> Notebook:
    notebook, line = Notebook(file.path, b""), 1
    for number, text in _code_cells(file.data):
        notebook.cells.append((line, number))
        notebook.texts.append(text)
        line += text.count(b"\n")
    notebook.data = b"".join(notebook.texts)
    return notebook


def _code_cells(data: bytes) -> list[tuple[int, bytes]]:
    """Cells are numbered from 1, those of every type counted."""
    try:
        stored = json.loads(data)
        cells = (
            stored["cells"]
            if "cells" in stored
            else [cell for sheet in stored["worksheets"] for cell in sheet["cells"]]
        )
        texts = [
            "".join(cell.get("source", cell.get("input", ""))) if cell["cell_type"] == "code" else "" for cell in cells
        ]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise Unreadable("it is not a notebook's JSON") from error
    plain = (re.sub("\r\n?", "\n", text).encode(errors="replace") + b"\n" for text in texts)
    return [(number, text) for number, text in enumerate(plain, 1) if text.strip()]


def _magics(text: bytes) -> list[re.Match[bytes]]:
    """A line that starts with % or ! inside brackets or a string is Python's."""
    masked = _TEXT.sub(lambda literal: blank(literal[0]), text)
    found, depth, position = [], 0, 0
    for magic in _MAGIC.finditer(text):
        between = masked[position : magic.start()]
        depth += sum(map(between.count, b"([{")) - sum(map(between.count, b")]}"))
        position = magic.start()
        if depth <= 0 and masked[magic.start(2) : magic.end(2)].strip():
            found.append(magic)
            position = magic.end()
    return found


def as_python(text: bytes) -> bytes:
    if header := _PYTHON_CELL.match(text):
        text = blank(header[0]) + text[header.end() :]
    elif text.lstrip().startswith(b"%%"):
        return b""
    python = bytearray(_TIMED.sub(lambda timed: timed[1] + b"0;".ljust(len(timed[0]) - len(timed[1])), text))
    for magic in _magics(bytes(python)):
        python[magic.start(2) : magic.end()] = b"0" + blank(text[magic.start(2) + 1 : magic.end()])
    # IPython takes a cell that is indented as a whole.
    indented = re.match(rb"(?:[ \t]*\n)*[ \t]+\S", python)
    return textwrap.dedent(python.decode()).encode() if indented else bytes(python)


def _as_shell(text: bytes) -> bytes:
    if header := _SHELL_CELL.match(text):
        return blank(header[0]) + text[header.end() :]
    shell = bytearray(blank(text))
    for magic in _magics(text):
        shell[magic.start(3) : magic.end(3)] = magic[3]
    return bytes(shell)

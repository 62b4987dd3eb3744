"""A notebook's code cells as one Python module, and its shell lines as a script with the same offsets."""

import json
import re
import textwrap
from dataclasses import dataclass, field

from trtcompat.scan.python.modules import syntax_problem
from trtcompat.scan.sources import Source, Unreadable, blank, mentions_tensorrt
from trtcompat.scan.upgrade import Gap

__all__ = ["Notebook", "read_notebook"]

_SHELL_CELL = re.compile(rb"\s*%%(?:bash|sh|script +(?:ba)?sh|(?:write)?file +\S+\.sh)\b[^\n]*")
_PYTHON_CELL = re.compile(rb"\s*%%(?:time|timeit|capture|prun|python3?|(?:write)?file +(?:-a +)?\S+\.py)\b[^\n]*")
_TIMED = re.compile(rb"(?m)^([ \t]*)%(?:time|timeit|prun)(?: +-\w+(?: +\d+)?)* +(?=\S)")
_MAGIC = re.compile(
    rb"(?m)^([ \t]*)((?:[\w, ]+=[ \t]*)?[!%]|\?|[\w.]+\?+[ \t]*$|(?:pip|cd|ls) (?=[\w./-]))((?:\\\n|[^\n])*)"
)


@dataclass(eq=False)
class Notebook(Source):
    """`data` is the cells as the user wrote them."""

    python: bytes = b""
    shell: bytes = b""
    gaps: list[Gap] = field(default_factory=list)


def read_notebook(file: Source) -> Notebook:
    notebook, line = Notebook(file.path, b""), 1
    texts, pythons, shells = [], [], []
    for number, text in _code_cells(file.data):
        python, shell = _split(text)
        if problem := syntax_problem(python):
            notebook.gaps.append(Gap(f"cell {number}: {problem}", mentions_tensorrt(file.data), str(file.path)))
            python = blank(text)
        notebook.cells.append((line, number))
        line += text.count(b"\n")
        texts.append(text)
        pythons.append(python)
        shells.append(shell)
    notebook.data, notebook.python, notebook.shell = b"".join(texts), b"".join(pythons), b"".join(shells)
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


def _split(text: bytes) -> tuple[bytes, bytes]:
    if header := _SHELL_CELL.match(text):
        return blank(text), blank(header[0]) + text[header.end() :]
    if header := _PYTHON_CELL.match(text):
        text = blank(header[0]) + text[header.end() :]
    elif text.lstrip().startswith(b"%%"):
        return blank(text), blank(text)
    if not syntax_problem(text):
        return text, blank(text)
    text = _TIMED.sub(lambda timed: timed[1] + b"0;".ljust(len(timed[0]) - len(timed[1])), text)
    shell = bytearray(blank(text))
    for magic in _MAGIC.finditer(text):
        shell[magic.start(3) : magic.end(3)] = magic[3]
    python = _MAGIC.sub(lambda magic: magic[1] + b"0" + blank(magic[0])[len(magic[1]) + 1 :], text)
    # IPython takes a cell that is indented as a whole.
    return textwrap.dedent(python.decode()).encode() if re.match(rb"(?:[ \t]*\n)*[ \t]+\S", python) else python, bytes(
        shell
    )

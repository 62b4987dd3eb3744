"""Read a Jupyter notebook, and sort its cells by the language that each `%%magic` gives them."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trtcompat.scan.coverage import ScanGap, could_use_tensorrt
from trtcompat.scan.files.kinds import Kind, kind_of, kind_of_script
from trtcompat.scan.python.notebooks import Notebook, unread_magics
from trtcompat.scan.sources import MAX_NOTEBOOK_BYTES, MAX_PARSED_BYTES, Source, Unreadable, blank, read_bytes

__all__ = ["NotebookParts", "read_notebook"]

_MAX_JSON_VALUES = 4_000_000
# Colab lets comments, such as `#@title`, stand before the magic.
_CELL_MAGIC = re.compile(rb"(?:[ \t]*(?:#[^\n]*)?\n)*[ \t]*(%%(\S*)([^\n]*))")
_OPTIONS = re.compile(rb"(?: +-\w+(?: +\d+)?)* *")
_RUN_THEIR_LINE = frozenset({"time", "timeit", "prun", "memit"})
"""Magics whose own line may hold Python too."""
_WRAPPERS = _RUN_THEIR_LINE | {"capture", "debug", "mprun", "pyinstrument", "snakeviz", "px", "wandb"}
"""Magics that hand the rest of the cell back to IPython, so that another magic may follow."""
_LANGUAGES = {
    Kind.PYTHON: re.compile(r"i?python[\d.]*|pypy3?"),
    Kind.SHELL: re.compile(r"(?:ba|z|k|da)?sh|shell|system|sx|!"),
    Kind.BATCH: re.compile(r"cmd|powershell|pwsh"),
    Kind.CPP: re.compile(r"c|cpp|c\+\+\d*|cu|cuda|cuda_group_save"),
}
_NEVER_RUN = frozenset({"markdown", "html", "latex", "svg", "javascript", "js", "sql", "false", "true", "echo", "skip"})
"""Magics for text, and those that are used to switch a cell off, as in `%%script false`."""
_PROSE_SUFFIXES = (".md", ".rst", ".html")
_NEED_THEIR_OWN_READER = (
    Kind.CPP,
    Kind.BATCH,
    Kind.DOCKERFILE,
    Kind.MAKEFILE,
    Kind.YAML,
    Kind.BUILD,
    Kind.REQUIREMENTS,
    Kind.TRITON,
    Kind.CONFIG,
    Kind.JSON,
    Kind.LOCK,
)


@dataclass
class NotebookParts:
    code: Notebook
    others: list[tuple[Source, Kind]] = field(default_factory=list)
    """The cells that are neither Python nor shell, each as a file of its own."""
    gaps: list[ScanGap] = field(default_factory=list)


@dataclass(frozen=True)
class _Cell:
    kind: Kind | None
    body: bytes
    """With its magics blanked out."""
    magic: str = ""
    program: str = ""
    """The magic's name or, for `%%script`, the program that it runs."""
    written_as: str = ""


def read_notebook(path: Path, *, content: bytes | None = None) -> NotebookParts:
    """`content`, if given, stands for what is on disk."""
    language, texts = _code_cells(read_bytes(path, MAX_NOTEBOOK_BYTES) if content is None else content)
    parts, line, joined = NotebookParts(Notebook(path, b"")), 1, []
    uses_tensorrt = any(Source(path, text).mentions_tensorrt for _, text in texts)

    def gap(number: int, reason: str, matters: bool) -> None:
        parts.gaps.append(ScanGap(f"cell {number}: {reason}", matters, str(path)))

    for number, text in texts:
        if len(text) > MAX_PARSED_BYTES:
            gap(number, f"it is larger than {MAX_PARSED_BYTES >> 20} MiB; move its data to a file", True)
            continue
        cell = _classify(text, language)
        if cell.kind in (Kind.PYTHON, Kind.SHELL):
            parts.code.cells.append((line, number))
            parts.code.texts.append(cell.body)
            joined.append(text)
            line += text.count(b"\n")
            if cell.kind is Kind.SHELL:
                parts.code.shell_cells.add(number)
            for magic in unread_magics(cell.body) if cell.kind is Kind.PYTHON else ():
                gap(number, f"the scan does not read the code that {magic} runs", True)
        elif cell.kind in _NEED_THEIR_OWN_READER:
            parts.others.append((Source(path, cell.body, [(1, number)], cell.written_as), cell.kind))
        else:
            gap(number, f"the scan does not read {cell.magic or language} cells", _matters(cell, uses_tensorrt))
    parts.code.data = b"".join(joined)
    return parts


def _matters(cell: _Cell, notebook_uses_tensorrt: bool) -> bool:
    """Whether a cell that was not read could hide a break."""
    if cell.program in _NEVER_RUN or cell.written_as.endswith(_PROSE_SUFFIXES):
        return False
    if cell.written_as:
        # As on disk, a data or configuration file is outside the scan; Cython is code.
        return cell.kind is not None and could_use_tensorrt(cell.body)
    # An unknown magic may run the cell with the notebook's variables.
    return notebook_uses_tensorrt or could_use_tensorrt(cell.body)


def _language(name: str) -> Kind | None:
    return next((kind for kind, names in _LANGUAGES.items() if names.fullmatch(name)), None)


def _classify(text: bytes, language: str) -> _Cell:
    while magic := _CELL_MAGIC.match(text):
        name, words = magic[2].decode().lower(), [word.strip("\"'") for word in magic[3].decode().split()]
        options = _OPTIONS.match(text, magic.start(3)) if name in _RUN_THEIR_LINE else None
        if options and options.end() < magic.end() and not magic[3].lstrip().startswith(b"#"):
            # The line's own code stays where it is, behind a statement that takes the magic's place.
            text = text[: magic.start(1)] + b"0;".ljust(options.end() - magic.start(1)) + text[options.end() :]
            break
        text = text[: magic.start(1)] + blank(magic[1]) + text[magic.end() :]
        if name in _WRAPPERS:
            continue
        operands = [word.rpartition("/")[2] for word in words if not word.startswith(("-", "#"))]
        if name in ("writefile", "file") and operands:
            file = next(word for word in words if not word.startswith(("-", "#")))
            return _Cell(_kind_of_file(file, text), text, f"%%{name} {file}", name, operands[0])
        if name == "script":
            program = next((word for word in operands if word != "env"), "")
            return _Cell(_language(program), text, f"%%script {program}", program)
        return _Cell(_language(name), text, f"%%{name}", name)
    return _Cell(_language(language), text)


def _kind_of_file(name: str, text: bytes) -> Kind | None:
    kind = kind_of(name)
    if kind is Kind.UNMARKED or "$" in name or "{" in name:
        return kind_of_script(text.lstrip()) or kind or Kind.UNMARKED
    return kind


def _code_cells(data: bytes) -> tuple[str, list[tuple[int, bytes]]]:
    """Return the kernel's language and the code cells. Cells are numbered from 1, those of every type counted."""
    if not data.strip():
        return "python", []
    if len(data) > _MAX_JSON_VALUES and sum(map(data.count, b",[{")) > _MAX_JSON_VALUES:
        raise Unreadable(f"it holds more than {_MAX_JSON_VALUES:,} values; clear its outputs", always_matters=True)
    try:
        stored = json.loads(data)
        language = ((stored.get("metadata") or {}).get("kernelspec") or {}).get("language") or "python"
        return language.lower(), list(_texts(stored))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        raise Unreadable("it is not a notebook's JSON", always_matters=True) from error


def _texts(stored: dict[str, Any]) -> Iterator[tuple[int, bytes]]:
    # Version 3 of the format has worksheets, and calls a cell's source its input.
    cells = (
        stored["cells"] if "cells" in stored else [cell for sheet in stored["worksheets"] for cell in sheet["cells"]]
    )
    for number, cell in enumerate(cells, 1):
        if cell["cell_type"] == "code":
            source = cell.get("source", cell.get("input", ""))
            text = (source if isinstance(source, str) else "".join(source)).encode(errors="replace")
            if text.strip():
                yield number, text.replace(b"\r\n", b"\n").replace(b"\r", b"\n") + b"\n"

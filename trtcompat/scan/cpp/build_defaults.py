"""Read the macros that a project's CMakeLists.txt or Makefile defines when it is given no options."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from trtcompat.scan.sources import Unreadable, read_source

__all__ = ["default_macros"]

_CMAKE_COMMAND = re.compile(r"^[ \t]*(\w+)[ \t]*\(([^()]*(?:\([^()]*\)[^()]*)*)\)", re.MULTILINE)
_DEFINITION = re.compile(r"(?:-D)?([A-Za-z_]\w*)(?:=(\d+))?")
_BY_OPTION = re.compile(r"\$<\$<BOOL:\$\{(\w+)\}>:(.*)>")
_FLAGS = re.compile(r"(?:CMAKE_)?(?:CXX|CPP|C|NVCC|CUDA)_?FLAGS|DEFINES|DEFS")
_MAKE_ASSIGNMENT = re.compile(r"(\w+)\s*[:+?]?=(.*)")
_OPENERS, _CLOSERS = ("if", "function", "macro", "foreach"), ("endif", "endfunction", "endmacro", "endforeach")

Defaults = dict[str, str | None]
"""Each macro's value, or None for one that only an option which is off would define."""


def default_macros(file: Path) -> Defaults:
    """Return the definitions of the nearest Makefile above a source file, or of every CMakeLists.txt above it."""
    scripts: list[str] = []
    for folder in Path(os.path.abspath(file)).parents[:4]:
        with contextlib.suppress(OSError, Unreadable):
            if os.path.isfile(folder / "CMakeLists.txt"):
                text = _read(folder / "CMakeLists.txt")
                if scripts and "add_subdirectory" not in text.lower():
                    break
                scripts.insert(0, text)
            elif not scripts and os.path.isfile(folder / "Makefile"):
                return dict(_make(_read(folder / "Makefile")))
        if os.path.exists(folder / ".git"):
            break
    script = "\n".join(scripts)
    return _cmake(script, file.name) if "_definitions" in script.lower() or "-D" in script else {}


def _read(path: Path) -> str:
    return re.sub(r"#.*", "", read_source(path).data.decode(errors="replace"))


def _definitions(words: list[str]) -> Iterator[tuple[str, str]]:
    yield from ((found[1], found[2] or "1") for found in map(_DEFINITION.fullmatch, words) if found)


def _cmake(text: str, file_name: str) -> Defaults:
    commands = [(name.lower(), rest.replace('"', " ").split()) for name, rest in _CMAKE_COMMAND.findall(text)]
    targets = {
        words[0]: words for name, words in commands if name.endswith(("add_executable", "add_library")) and words
    }
    options = {words[0]: words[-1] in ("ON", "TRUE") for name, words in commands if name == "option" and words}
    for name, words in commands:
        if name == "set" and words:
            options.pop(words[0], None)
    given: list[tuple[bool | None, str]] = []
    runs: list[bool | None] = []
    for name, words in commands:
        if name in _OPENERS:
            runs.append(options.get(" ".join(words).strip("${}")) if name == "if" else None)
        elif name in (*_CLOSERS, "else", "elseif"):
            is_other_side = name == "else" and runs and runs[-1] is not None
            runs[-1:] = [] if name in _CLOSERS else [not runs[-1] if is_other_side else None]
        else:
            applies, listed = _defined_by(name, words, targets, file_name)
            for word in listed:
                chosen = _BY_OPTION.fullmatch(word)
                tests = [*runs, applies, options.get(chosen[1]) if chosen else True]
                given.append((False if False in tests else all(tests) or None, chosen[2] if chosen else word))
    off, unsure, on = (
        dict(_definitions([word for one, word in given if one is state])) for state in (False, None, True)
    )
    return {**dict.fromkeys(off.keys() - unsure.keys()), **on}


def _defined_by(
    name: str, words: list[str], targets: dict[str, list[str]], file_name: str
) -> tuple[bool | None, list[str]]:
    """Return True if the command certainly applies to the file, and the definitions that it makes."""
    if name in ("add_definitions", "add_compile_definitions"):
        return True, words
    if name == "add_compile_options" or (name == "set" and words and _FLAGS.fullmatch(words[0])):
        return True, [word for word in words if word.startswith("-D")]
    if name == "target_compile_definitions" and words:
        listed = any(word.rpartition("/")[2] == file_name for word in targets.get(words[0], ()))
        return listed or len(targets) == 1 or None, words[2:]
    return True, []


def _make(text: str) -> Iterator[tuple[str, str]]:
    depth = 0
    values: dict[str, str] = {}
    for line in text.replace("\\\n", " ").splitlines():
        depth += line.lstrip().startswith(("ifeq", "ifneq", "ifdef", "ifndef")) - line.lstrip().startswith("endif")
        if not depth and (assigned := _MAKE_ASSIGNMENT.match(line)):
            value = re.sub(r"\$[({](\w+)[)}]", lambda name: values.get(name[1], name[0]), assigned[2].strip())
            values[assigned[1]] = value[:1000]
            if _FLAGS.fullmatch(assigned[1]):
                yield from _definitions([word for word in value.split() if word.startswith("-D")])

"""Read trtexec's options and the names of the built-in plugins from TensorRT's public sources."""

import re
from collections.abc import Iterable

from trtcompat.catalog.surface import Surface, Symbol

_COMMENT = re.compile(r'("(?:\\.|[^"\\\n])*")|//[^\n]*|/\*.*?\*/', re.DOTALL)
# Other programs share the file, and take options that trtexec does not.
_OTHER_PROGRAMS = re.compile(r"^void (?:SafeBuilder|TaskInference)Options::parse\(.*?^\}", re.DOTALL | re.MULTILINE)
_OPTION = re.compile(r'\bget\w+\(\s*(?:\w+,\s*)+"(--?\w+)"')
_DEPRECATED = re.compile(r'"(--\w+) (?:flag has been|is) deprecated|"  (--\w+)\S* +\[Deprecated\]')
_DEPRECATED_TOGETHER = re.compile(r"(--\w+(?:, --\w+)+) are deprecated")
# For each option that takes named values: the variable that its parser compares them with.
_COMPARED = {
    "--tacticSources": "t",
    "--preview": "featureName",
    "--memPoolSize": "memPoolName",
    "--profilingVerbosity": "profilingVerbosityString",
}
_IO_FORMAT = re.compile(r"stringToValue<IOFormat>\([^)]*\)\s*\{.*?^\}", re.DOTALL | re.MULTILINE)
_PLUGIN_NAME = re.compile(r"\bgetPluginName\(\)[^{;]*\{\s*return ([^;]+);|\bmPluginName = ([^;]+);")


def _without_comments(text: str) -> str:
    return _COMMENT.sub(lambda match: match[1] or "", text)


def read_trtexec(options_source: str) -> Surface:
    """Options by name; their named values as `--option=value`."""
    text = _OTHER_PROGRAMS.sub("", _without_comments(options_source))
    deprecated = {first or second for first, second in _DEPRECATED.findall(text)}
    deprecated.update(name for listed in _DEPRECATED_TOGETHER.findall(text) for name in listed.split(", "))
    surface = {name: Symbol("option", deprecated=name in deprecated) for name in _OPTION.findall(text)}
    for option, variable in _COMPARED.items():
        values = re.findall(rf'\b{variable} == "(\w+)"', text)
        if not values:
            raise ValueError(f"found no values of {option}: its parser has changed, so update _COMPARED")
        surface |= {f"{option}={value}": Symbol("value") for value in values}
    parser = _IO_FORMAT.search(text)
    if parser is None:
        raise ValueError("found no parser of I/O formats: update _IO_FORMAT")
    form = "type:format" if "DataType" in parser[0] else "format"
    return surface | {f"--{side}IOFormats={form}": Symbol("value") for side in ("input", "output")}


def read_plugins(folders: Iterable[str]) -> Surface:
    """The names that creators answer to. Each item is the source text of one plugin's folder."""
    surface = {}
    for source in map(_without_comments, folders):
        for returned, assigned in _PLUGIN_NAME.findall(source):
            surface |= dict.fromkeys(_strings(returned or assigned, source), Symbol("plugin"))
    return surface


def _strings(expression: str, source: str) -> list[str]:
    """The literals that an expression can stand for."""
    if literals := re.findall(r'"(\w+)"', expression):
        return literals
    constant = re.match(r"\w+", expression)
    definitions = (
        re.findall(rf'\b{constant[0]}(?:\[\d*\])?\s*(?:=\s*)?(\{{[^}}]*\}}|"\w+")', source) if constant else []
    )
    return [name for definition in definitions for name in re.findall(r'"(\w+)"', definition)]

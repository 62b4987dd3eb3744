"""Check the command lines of Polygraphy and torchtrtc, and the settings of onnxruntime's provider."""

import itertools
import re
from collections.abc import Iterator, Sequence

from trtcompat.catalog.libraries import NAMED_OPTIONS, ONNXRUNTIME, POLYGRAPHY, TORCH_TENSORRT
from trtcompat.findings import Finding
from trtcompat.scan.commands.trtexec import UNKNOWN, Word
from trtcompat.scan.library_options import Setting, check_setting, spellings
from trtcompat.scan.sources import Source
from trtcompat.scan.upgrade import Upgrade, doubted

__all__ = ["check_library_command", "check_provider_settings"]

_PROGRAMS = {library.program: library for library in (POLYGRAPHY, TORCH_TENSORRT)}
_SETTING = re.compile(
    rb"(?m)^[^#\n]*?(?<![$\w{])(ORT_TENSORRT_\w+|trt_\w+)"
    rb"(?:[\"'](?:\]\s*=|,(?= *\"(?!trt_)))|[\"']?(?:\s*\n\s*value:|[ \t]*[:?]?=|:|(?=[ \t]+[\d\"])))"
    rb"[ \t]*([^\s,\]};]*)"
)


def check_library_command(source: Source, words: Sequence[Word], upgrade: Upgrade) -> Iterator[Finding]:
    """Check a command if it runs one of the programs, itself or through the likes of `sudo`."""
    names = [word.text.rpartition("/")[2].removesuffix(".exe") for word in words]
    start = next((index for index, name in enumerate(names) if name in _PROGRAMS), None)
    if start is None:
        return
    library, arguments = _PROGRAMS[names[start]], words[start + 1 :]
    if library is POLYGRAPHY and not _builds_engine([word.text for word in arguments]):
        return
    known = spellings(library)
    for index, word in enumerate(arguments):
        name, _, attached = word.text.partition("=")
        if name.startswith("-") and name in known:
            following = itertools.takewhile(lambda one: not one.text.startswith("-"), arguments[index + 1 :])
            value = attached or " ".join(["on", *(one.text for one in following)])
            is_known = UNKNOWN not in value or not name.endswith(("-constraints", "-sources", "-precision", "-p"))
            setting = Setting(library, name, value if is_known else None, source.locate(word.offset))
            yield from (doubted(one, word.doubt or words[start].doubt) for one in check_setting(setting, upgrade))


def _builds_engine(arguments: list[str]) -> bool:
    if arguments[:1] == ["run"]:
        return "--trt" in arguments
    return arguments[:1] in (["convert"], ["debug"])


def check_provider_settings(source: Source, upgrade: Upgrade, *, only_variables: bool = False) -> Iterator[Finding]:
    """Check the provider's environment variables and options that a script or a configuration file sets."""
    for given in _SETTING.finditer(source.data):
        name, value = given[1].decode(), None if b"$" in given[2] else given[2].decode(errors="replace")
        if name in NAMED_OPTIONS and (name.isupper() or not only_variables):
            yield from check_setting(Setting(ONNXRUNTIME, name, value, source.locate(given.start(1))), upgrade)

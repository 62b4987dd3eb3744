"""Check C, C++ and CUDA files. Only those that hold a word that matters to this upgrade are parsed."""

import bisect
import functools
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence

from trtcompat.catalog.milestones import (
    FORMER_LOGGER_HEADERS,
    INT64_DIMS,
    LOGGER_MOVED,
    PARSER_HEADER,
    PARSER_INCLUDES,
    PARSER_INCLUDES_DROPPED,
    UNLISTED_HEADERS,
    VERSION_MACRO_RESCALED,
    is_version_on_another_scale,
)
from trtcompat.catalog.tables import Domain
from trtcompat.findings import Finding, Severity
from trtcompat.scan.absences import absent
from trtcompat.scan.coverage import ScanGap, recording_failures
from trtcompat.scan.cpp.dims import check_dims, has_extents
from trtcompat.scan.cpp.headers import check_lost_includes, check_unlisted_headers
from trtcompat.scan.cpp.literal_flags import check_literal_flags, has_literal_flags
from trtcompat.scan.cpp.logger_header import check_logger_header
from trtcompat.scan.cpp.plugins import PLUGIN_WORDS, check_entry_point, check_handles
from trtcompat.scan.cpp.precision import OPTION_WORDS, check_library_options, check_skipped_flags
from trtcompat.scan.cpp.removed_types import check_removed_type
from trtcompat.scan.cpp.types import Types
from trtcompat.scan.cpp.units import Tree, Unit, is_tensorrt_header
from trtcompat.scan.cpp.uses import OTHER_BASE, PLUGIN_METHODS, Uses, watched_names
from trtcompat.scan.rules import Rule
from trtcompat.scan.sources import Source, words_of
from trtcompat.scan.upgrade import Api, Upgrade, doubted

__all__ = ["check_cpp"]

_INCLUDE = re.compile(rb'include[ \t]*["<](?:[^">\n]*/)?([^">\n]+)')
_DECLARES = rb"\b(?:class|struct|enum)\s+(?:[A-Z_]+\s+)?%s\s*[:{]|\b%s\s*[;=]|[\s*]%s\s*\("
_VERSION_TEST = re.compile(
    rb"\bNV_TENSORRT_VERSION\s*\)?\s*[<>=!]=?\s*(\d{1,9})\b(?!\s*[*/%+])"
    rb"|\b(\d{1,9})L?\s*[<>=!]=?\s*NV_TENSORRT_VERSION\b(?!\s*[*/%])"
)


def check_cpp(
    sources: Sequence[Source],
    upgrade: Upgrade,
    defines: Mapping[str, str],
    on_finished: Callable[[Source], None] = lambda source: None,
) -> list[Finding]:
    """Return the findings. `on_finished` is called for each source that was checked; a gap names each of the others."""
    checker = _Checker(sources, upgrade, defines)
    findings: list[Finding] = []
    for source in sources:
        with recording_failures(upgrade.gaps, source.path, functools.partial(checker.could_hide_a_break, source)):
            findings += checker.check(source)
            on_finished(source)
    if copies := [str(source.path) for source in sources if is_tensorrt_header(source.path)]:
        upgrade.gaps.append(ScanGap(f"left out (copies of NVIDIA's headers): {', '.join(copies)}", False))
    upgrade.gaps += checker.tree.gaps
    return findings


class _Checker:
    def __init__(self, sources: Sequence[Source], upgrade: Upgrade, defines: Mapping[str, str]) -> None:
        self._upgrade = upgrade
        api = self._api = upgrade.api(Domain.CPP)
        self.tree, self._types, self._watched = Tree(sources, api, defines), Types(api), watched_names(api)
        self._others = {b"NV_TENSORRT_VERSION", *(name[:-2].encode() for name in api.missing if name.endswith(".h"))}
        self._moves_logger = LOGGER_MOVED.is_reached(upgrade.source, upgrade.target)
        self._others |= {name[:-2].encode() for name in FORMER_LOGGER_HEADERS if self._moves_logger}
        self._others |= {b"ILogger"} if self._moves_logger and self._has_former_logger_header(sources) else set()
        self._others |= {*PLUGIN_WORDS, *OPTION_WORDS, *(name[:-2].encode() for name in UNLISTED_HEADERS)}
        drops_includes = PARSER_INCLUDES_DROPPED.is_reached(upgrade.source, upgrade.target)
        self._parser_users = _includers(sources, PARSER_HEADER) if drops_includes else set()
        self._sources, self._defines = sources, defines
        self._interesting = {b"nvinfer1", b"NvInfer", *self._others, *self._watched}
        self._lost_types = {name for name in api.missing if api.ever[name].kind in ("class", "enum")}
        self._widens = INT64_DIMS.is_reached(upgrade.source, upgrade.target)

    @staticmethod
    def _has_former_logger_header(sources: Sequence[Source]) -> bool:
        own = (one for one in sources if not is_tensorrt_header(one.path))
        return any(name.encode() in one.searchable for one in own for name in FORMER_LOGGER_HEADERS)

    @functools.cached_property
    def _source_tree(self) -> Tree:
        """The files as the source release's preprocessor leaves them."""
        return Tree(self._sources, Api(Domain.CPP, self._api.source, self._api.source), self._defines)

    def could_hide_a_break(self, source: Source) -> bool:
        return source.mentions_tensorrt or not self._watched.keys().isdisjoint(words_of(source.data))

    def check(self, source: Source) -> list[Finding]:
        if is_tensorrt_header(source.path):
            return []
        data = source.searchable
        words = self._interesting.intersection(words_of(data))
        present = sorted(word for word in words & self._watched.keys() if _may_be_used(word, data))
        dims = self._widens and has_extents(data)
        if b"nvinfer1" in words or b"NvInfer" in words:
            self._upgrade.relies_on(Domain.CPP)
        literal = has_literal_flags(data)
        includes = source in self._parser_users and _may_lack_include(data)
        if not (present or dims or literal or includes or words & self._others):
            return []
        unit = self.tree.unit(source)
        uses = Uses(unit, self._api, self._types)
        located = [found for word in present for found in uses.check(word, self._watched[word])]
        lost = (name for name in map(bytes.decode, present) if name in self._lost_types and not self._is_own(name))
        dependent = [found for name in lost for found in check_removed_type(unit, name, self._api, self._types)]
        if dims and any(other.source.mentions_tensorrt for other in unit.visible()):
            located += check_dims(unit, self._types)
        located += check_literal_flags(unit, self._api) if literal else ()
        located += check_logger_header(unit) if self._moves_logger else ()
        located += _directives(unit, self._api)
        located += check_unlisted_headers(unit, self._api)
        located += check_lost_includes(unit, self._api) if includes else ()
        located += check_library_options(unit, self._upgrade) if words & OPTION_WORDS else ()
        located += check_skipped_flags(unit, self._api, lambda: self._source_tree.unit(source)) if present else ()
        if words & PLUGIN_WORDS:
            located += [*check_entry_point(unit, self._api), *check_handles(unit, self._api, self._types)]
        found = [*((unit, offset, one) for offset, one in located), *dependent]
        return [doubted(one, _doubt(where, offset)) for where, offset, one in found if not self._is_own(one.subject)]

    def _is_own(self, subject: str) -> bool:
        """Whether the name is a header that the project implements, or is declared in one."""
        owner, _, member = subject.encode().partition(b"::")
        return any(
            subject == header or (member in text and re.search(_DECLARES % ((re.escape(owner),) * 3), text))
            for header, text in self.tree.implemented.items()
        )


def _includers(sources: Sequence[Source], header: str) -> set[Source]:
    """Return the files that may include a header, directly or through others, going by names alone."""
    by_included: dict[bytes, list[Source]] = defaultdict(list)
    for source in sources if any(header.encode() in one.searchable for one in sources) else ():
        for name in _INCLUDE.findall(source.searchable):
            by_included[name].append(source)
    found: set[Source] = set()
    pending = [header.encode()]
    while pending:
        added = by_included.pop(pending.pop(), [])
        found.update(added)
        pending += [os.fsencode(one.name) for one in added]
    return found


def _may_lack_include(data: bytes) -> bool:
    return any(name.encode() in data and b"<%s>" % name.encode() not in data for name in PARSER_INCLUDES)


def _may_be_used(word: bytes, data: bytes) -> bool:
    return word.decode() not in PLUGIN_METHODS or bool(
        re.search(rb"%s(?<=[.>]%s)\b" % (word, word), data) or OTHER_BASE.search(data)
    )


def _doubt(unit: Unit, offset: int) -> str:
    if unknown := [name for name in unit.unknown_at(offset) if name not in unit.tensorrt_switches]:
        return f"if it is compiled, which depends on {', '.join(unknown)}: pass -D to say"
    if index := bisect.bisect_right(unit.definitions, offset, key=lambda definition: definition[1]):
        name, _, end = unit.definitions[index - 1]
        if offset < end and len(re.findall(rb"\b%s\b" % re.escape(name), unit.text)) < 2:
            users = (other for other in unit.tree.units_with({name}) if unit in other.visible())
            is_used = any(re.search(rb"\b%s\b" % re.escape(name), other.code) for other in users)
            return "" if is_used else f"wherever {name.decode()} is used"
    return ""


def _directives(unit: Unit, api: Api) -> Iterator[tuple[int, Finding]]:
    for header, offset in unit.includes:
        if (name := header.rpartition("/")[2]) in api.missing and name.endswith(".h"):
            yield offset, absent(api, name, unit.source.locate(offset))
    for text, offset in [*unit.conditions, (unit.text, 0)] if b"NV_TENSORRT_VERSION" in unit.source.data else ():
        for test in _VERSION_TEST.finditer(text):
            number = int(test[1] or test[2])
            # TensorRT-RTX 1.1 is 10100.
            if is_version_on_another_scale(number) and b"_RTX" not in text[max(0, test.start() - 60) : test.start()]:
                yield (
                    offset + test.start(),
                    Finding(
                        Rule.VERSION_MACRO.id,
                        Severity.WARNING,
                        "NV_TENSORRT_VERSION",
                        "NV_TENSORRT_VERSION is major * 10000 + minor * 100 + patch, so every release from "
                        f"{VERSION_MACRO_RESCALED.since} is above {number}",
                        "Test NV_TENSORRT_MAJOR, or compare with NV_TENSORRT_VERSION_INT(major, minor, patch).",
                        "Version checks",
                        VERSION_MACRO_RESCALED.since,
                        unit.source.locate(offset + test.start()),
                    ),
                )

"""Check the options of one trtexec command against the target release, whichever language it was found in."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from trtcompat.catalog.milestones import (
    POOL_UNIT_IS_LAST_LETTER,
    POOL_UNITS_CHECKED,
    TRTEXEC_DEFAULTS,
    TRTEXEC_DEFAULTS_REVERSED,
)
from trtcompat.catalog.tables import Domain
from trtcompat.findings import Finding, Location, Severity
from trtcompat.scan.absences import absent
from trtcompat.scan.result import Argument
from trtcompat.scan.rules import Rule
from trtcompat.scan.sources import Source
from trtcompat.scan.upgrade import Api, Upgrade, doubted
from trtcompat.text import UNKNOWN

__all__ = ["MAY_REACH", "UNKNOWN", "Word", "check_command", "check_options", "is_trtexec", "names_trtexec"]

MAY_REACH = "if these arguments reach trtexec"
_PROGRAM = re.compile(r"(?:.*[/\\\0])?trtexec(?:\.exe)?")
_VARIABLE = re.compile(r"(?:\w*_)?trt_?exec(?:_?(?:bin|binary|path|exe|executable|cmd|command))?", re.IGNORECASE)
_SIZE = re.compile(r":[\d.\0]+([A-Za-z]+)(?=,|$)")
_TIMING = frozenset(
    {"--loadEngine", "--iterations", "--duration", "--avgRuns", "--warmUp", "--percentile", "--exportTimes"}
    | {"--dumpProfile", "--exportProfile"}
)


@dataclass(frozen=True)
class Word:
    text: str
    offset: int
    doubt: str = ""
    """Why this word may not be passed on the target, such as an unknown version test. Empty if it is."""


def is_trtexec(word: str) -> bool:
    return _PROGRAM.fullmatch(word) is not None


def names_trtexec(variable: str) -> bool:
    """Whether a variable, whose value is not known, is named as one that holds the program."""
    return _VARIABLE.fullmatch(variable) is not None


def check_command(source: Source, program: Word, arguments: Sequence[Word], upgrade: Upgrade) -> Iterator[Finding]:
    upgrade.relies_on(Domain.TRTEXEC)
    upgrade.evidence.trtexec_lines.append((source.locate(program.offset), tuple(word.text for word in arguments)))
    for location, finding in check_options(source, arguments, upgrade):
        command = tuple(Argument(one.text, one.offset) for one in arguments)
        upgrade.evidence.commands.setdefault(location, []).append(command)
        yield doubted(finding, program.doubt)
    options = {word.text.partition("=")[0] for word in arguments}
    if (
        TRTEXEC_DEFAULTS_REVERSED.is_crossed(upgrade.source, upgrade.target)
        and options & _TIMING
        and not options & {"--skipInference", "--buildOnly"}
        and not program.doubt
    ):
        yield from _timing(options, source.locate(program.offset))


def check_options(source: Source, arguments: Sequence[Word], upgrade: Upgrade) -> Iterator[tuple[Location, Finding]]:
    """Check each option alone, without recording the command as one that the project runs."""
    api = upgrade.api(Domain.TRTEXEC)
    for word in arguments:
        if word.text.startswith("--"):
            location = source.locate(word.offset)
            yield from ((location, doubted(one, word.doubt)) for one in _check_option(api, word.text, location))


def _check_option(api: Api, text: str, location: Location) -> Iterator[Finding]:
    option, _, value = text.partition("=")
    if option in api.missing:
        yield _rejected(api, option, location, Rule.TRTEXEC_FLAG)
    elif option in api.new:
        if api.new[option].deprecated:
            yield api.deprecated(option, location)
        lost = [key for key in _value_keys(option, value) if key in api.missing]
        for key in lost[:1]:
            yield replace(_rejected(api, key, location, Rule.TRTEXEC_VALUE), subject=text.replace(UNKNOWN, "..."))
        if option == "--memPoolSize":
            yield from _pool_sizes(api, value, location)


def _pool_sizes(api: Api, value: str, location: Location) -> Iterator[Finding]:
    """Older releases read the number as MiB and ignored what followed it. Newer ones go by the last letter."""
    for size in _SIZE.finditer(value):
        unit = size[1].upper()
        if unit[-1] not in "BKMG" and POOL_UNITS_CHECKED.is_reached(api.source, api.target):
            severity, since, outcome = Severity.ERROR, POOL_UNITS_CHECKED.since, "refuses this size"
        elif unit[-1] == "B" and unit != "B" and POOL_UNIT_IS_LAST_LETTER.is_reached(api.source, api.target):
            severity, since, outcome = Severity.WARNING, POOL_UNIT_IS_LAST_LETTER.since, "reads this size as bytes"
        else:
            continue
        message = f"from {since} trtexec takes the last letter of {size[1]} for the unit, and {outcome}"
        remedy = "Give the size in MiB as a plain number, which every release reads alike."
        yield Finding(
            Rule.TRTEXEC_VALUE.id, severity, "--memPoolSize", message, remedy, "Workspace size", since, location
        )


def _rejected(api: Api, name: str, location: Location, rule: Rule) -> Finding:
    finding = absent(api, name, location, rule)
    return replace(finding, message=f"trtexec {finding.message}")


def _value_keys(option: str, value: str) -> Iterator[str]:
    for item in filter(None, value.split(",")):
        if option.endswith("IOFormats"):
            if ":" in item or UNKNOWN not in item:
                yield f"{option}={'type:format' if ':' in item else 'format'}"
        else:
            name = item.lstrip("+-").partition(":")[0]
            yield f"{option}={name.upper() if option == '--tacticSources' else name}"


def _timing(options: set[str], location: Location) -> Iterator[Finding]:
    if unset := [name for name, switches in TRTEXEC_DEFAULTS.items() if options.isdisjoint(switches)]:
        since, major = TRTEXEC_DEFAULTS_REVERSED.since, TRTEXEC_DEFAULTS_REVERSED.major
        before = TRTEXEC_DEFAULTS_REVERSED.previous_major
        old, new = (" ".join(switches) for switches in zip(*TRTEXEC_DEFAULTS.values(), strict=True))
        yield Finding(
            Rule.BENCHMARK_DEFAULTS.id,
            Severity.WARNING,
            "trtexec",
            f"{since} reversed trtexec's defaults for {', '.join(unset)}, so this command times something else",
            f"To time what {before} did, add {old} on {major}; to time what {major} does, add {new} on {before}.",
            "Benchmark settings",
            since,
            location,
        )

"""Word the findings that Python and C++ share: names that the target lacks, and flags that it refuses or skips."""

from dataclasses import replace

from trtcompat.catalog.families import PRECISION_FLAGS
from trtcompat.catalog.history import absence
from trtcompat.catalog.milestones import FLAGS_THAT_RTX_REFUSES
from trtcompat.catalog.surface import resolve
from trtcompat.findings import Finding, Location, Severity
from trtcompat.releases import Flavor
from trtcompat.scan.rules import Rule
from trtcompat.scan.upgrade import Api, doubted

__all__ = ["absent", "mark_from_before", "precision_dropped", "refused_flag", "refused_flags"]


def absent(api: Api, name: str, location: Location, rule: Rule | None = None) -> Finding:
    """Report a name that the target lacks, and say so if the source lacks it too."""
    finding = api.absent(name, location, rule)
    return finding if resolve(api.old, name) else mark_from_before(api, finding)


def mark_from_before(api: Api, finding: Finding) -> Finding:
    if api.source == api.target:
        return finding
    return replace(
        finding, message=f"{finding.message}; not new, as {api.source.short} refuses it too", already_broken=True
    )


def precision_dropped(api: Api, key: str, location: Location) -> Finding:
    name, release = api.domain.spell(key), absence(api.domain, key, api.target).release
    precision = key.rpartition(".")[2].removeprefix("k")
    message = f"{name} is skipped on {api.target.short}, so a model in FP32 builds as FP32, not {precision}"
    remedy = "Where the flag is missing, convert the model to that precision first (`trtcompat convert`), or fail."
    return Finding(
        Rule.PRECISION_DROPPED.id, Severity.WARNING, name, message, remedy, PRECISION_FLAGS.cause, release, location
    )


def refused_flags(api: Api) -> frozenset[str]:
    """Return the builder flags that the target still has, but does not build with."""
    return FLAGS_THAT_RTX_REFUSES.intersection(api.new) if api.target.flavor is Flavor.RTX else frozenset()


def refused_flag(api: Api, key: str, location: Location, statement: bytes) -> Finding | None:
    """Report a use of one of `refused_flags`. `statement` is the code that leads up to it."""
    code = statement.lower().replace(b"_", b"")
    if any(word in code for word in (b"clearflag", b"getflag", b"~")):
        return None
    message = f"{api.target.short} has {api.domain.spell(key)}, but refuses to build when it is set"
    finding = api.finding(Rule.REFUSED_FLAG, Severity.ERROR, key, message, location, api.target.short)
    return doubted(finding, "" if b"setflag" in code or b".flags" in code else "if it is set")

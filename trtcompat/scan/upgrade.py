"""Look names up in the catalog for one move from a source release to a target, and word the resulting findings."""

import functools
from collections import defaultdict
from dataclasses import dataclass, field, replace

from trtcompat.catalog.history import absence, advice
from trtcompat.catalog.surface import Surface, Symbol, lineage, parse_signature, resolve
from trtcompat.catalog.tables import Domain, load_table
from trtcompat.findings import Finding, Location, Severity
from trtcompat.releases import Flavor, Release
from trtcompat.scan.coverage import ScanGap
from trtcompat.scan.result import Evidence
from trtcompat.scan.rules import Rule

__all__ = ["UNKNOWN_GUARD", "UNKNOWN_TYPE", "Api", "Upgrade", "doubted"]

UNKNOWN_GUARD = "under a version test that could not be evaluated"
UNKNOWN_TYPE = "if this is TensorRT's object: its type is not known here"


def doubted(finding: Finding, reason: str) -> Finding:
    """Lower an error to a warning and append `reason`, which says what is unknown. An empty reason changes nothing.

    It is only a note if the source refuses it too: a project that works today does not get there.
    """
    if finding.severity is not Severity.ERROR or not reason:
        return finding
    is_idle = finding.already_broken and reason in (UNKNOWN_GUARD, UNKNOWN_TYPE)
    severity = Severity.NOTE if is_idle else Severity.WARNING
    return replace(finding, severity=severity, message=f"{finding.message} ({reason})")


def _parameters(symbol: Symbol) -> set[tuple[tuple[str, bool], ...]]:
    """Each overload's parameters: their names, and whether they are optional."""
    overloads = (parse_signature(text).parameters for text in symbol.signatures)
    return {tuple((one.name, one.default is not None) for one in overload) for overload in overloads}


def _covers(new: Symbol, old: Symbol) -> bool:
    """Whether `new` takes every call that `old` does, going by the parameters' names."""
    return all(
        any(
            len(now) >= len(was)
            and all(
                name == other and optional <= still for (name, optional), (other, still) in zip(was, now, strict=False)
            )
            and all(optional for _, optional in now[len(was) :])
            for now in _parameters(new)
        )
        for was in _parameters(old)
    )


class Api:
    """The names of one domain (Python, C++, trtexec or plugins) in the source (`old`), the target (`new`) and ever."""

    def __init__(self, domain: Domain, source: Release, target: Release) -> None:
        self.domain, self.source, self.target = domain, source, target
        self.table = load_table(domain)
        self.old: Surface = self.table.surface(source)
        self.new: Surface = self.table.surface(target)
        self.ever: Surface = {**self.table.union({Flavor.FULL, source.flavor, target.flavor}), **self.old, **self.new}

    @functools.cached_property
    def missing(self) -> frozenset[str]:
        """Names that some release has and the target lacks. The members of a missing class are not listed."""
        absent = {name for name in self.ever if name not in self.new and resolve(self.new, name) is None}
        return frozenset(name for name in absent if name.rpartition(".")[0] not in absent)

    @functools.cached_property
    def missing_members(self) -> frozenset[str]:
        return frozenset(name.rpartition(".")[2] for name in self.missing)

    @functools.cached_property
    def reshaped(self) -> frozenset[str]:
        """The target's names for which another release has an overload, or a setter, that the target lacks."""
        found = set()
        for name, form in self.table.variants(self.source.flavor):
            symbol = self.new.get(name)
            if symbol and (form.writable > symbol.writable or not _covers(symbol, form)):
                found.add(name)
        return frozenset(found)

    @functools.cached_property
    def owners(self) -> dict[str, list[str]]:
        """For each method's or property's name, the target's classes that define it, or once did."""
        found = defaultdict(list)
        for name, symbol in self.ever.items():
            owner, _, member = name.rpartition(".")
            if symbol.kind in ("method", "property") and owner in self.new:
                found[member].append(owner)
        return dict(found)

    def is_a(self, name: str, base: str) -> bool:
        return base in lineage(self.ever, name)

    def lookup(self, name: str) -> tuple[str, Symbol | None]:
        """The key that defines `name`, in whichever release has it, and its form in the target."""
        if key := resolve(self.new, name):
            return key, self.new[key]
        return resolve(self.old, name) or resolve(self.ever, name) or name, None

    def absent(self, name: str, location: Location, rule: Rule | None = None) -> Finding:
        why, subject = absence(self.domain, name, self.target), self.domain.spell(name)
        message = f"{subject} {why.describe(self.target)}"
        if not why.release and resolve(self.ever, name) is None:
            message += f", nor in any release back to {self.table.releases[0].short}"
        rule = rule or (Rule.REMOVED if why.removed else Rule.UNAVAILABLE)
        return self.finding(rule, Severity.ERROR, name, message, location, why.release or self.target.short)

    def deprecated(self, name: str, location: Location) -> Finding:
        forms = self.table.forms(name, self.target.flavor)
        first = next(release.short for release, symbol in forms if symbol and symbol.deprecated)
        since = self.new[name].deprecated_in or first
        message = f"{self.domain.spell(name)} is deprecated since {since}"
        finding = self.finding(Rule.DEPRECATED, Severity.NOTE, name, message, location, since)
        generic = advice(self.domain, name, self.target).is_generic
        remedy = "It still works: move off it before the next major release." if generic else finding.remedy
        return replace(finding, cause="Deprecated API", remedy=remedy)

    def changed_in(self, name: str, before: object, aspect: str) -> str:
        """The release at which `aspect` of the name stopped being `before`, on the way to the target."""
        forms = [(release, symbol) for release, symbol in self.table.forms(name, self.target.flavor) if symbol]
        same = [index for index, (_, symbol) in enumerate(forms) if getattr(symbol, aspect) == before]
        earlier = [index for index in same if forms[index][0].series < self.target.series]
        index = earlier[-1] + 1 if earlier else same[0] if same else len(forms)
        return forms[index][0].short if index < len(forms) else self.target.short

    def overloads(self, name: str) -> list[tuple[str, ...]]:
        """The sets of signatures that the name has had, the source's first."""
        forms = [symbol.signatures for _, symbol in self.table.forms(name, self.source.flavor) if symbol]
        return list(dict.fromkeys([*([self.old[name].signatures] if name in self.old else []), *forms]))

    def finding(
        self, rule: Rule, severity: Severity, name: str, message: str, location: Location, release: str
    ) -> Finding:
        advised = advice(self.domain, name, self.target)
        subject = self.domain.spell(name)
        return Finding(rule.id, severity, subject, message, advised.remedy, advised.cause, release, location)


@dataclass
class Upgrade:
    """The move that is being checked, and the gaps that its readers have found so far."""

    source: Release
    target: Release
    gaps: list[ScanGap] = field(default_factory=list)
    evidence: Evidence = field(default_factory=Evidence)
    _relied_on: set[Domain] = field(default_factory=set)
    _apis: dict[Domain, Api] = field(default_factory=dict)

    def api(self, domain: Domain) -> Api:
        if domain not in self._apis:
            self._apis[domain] = Api(domain, self.source, self.target)
        return self._apis[domain]

    def relies_on(self, domain: Domain) -> None:
        """Record that the project uses this domain, and add a gap if the catalog has only another release's data.

        Within a major version NVIDIA keeps the public headers compatible, so an older branch is evidence enough.
        """
        if domain in self._relied_on:
            return
        self._relied_on.add(domain)
        table = load_table(domain)
        if self.source.is_unlisted_patch:
            self.gaps.append(ScanGap(table.stand_in_notice(self.source), matters=False))
        if notice := table.stand_in_notice(self.target):
            stored = table.nearest(self.target)
            other_flavor = self.target.flavor is Flavor.RTX and stored.flavor is not Flavor.RTX
            other_api = other_flavor or stored.line != self.target.line
            gap = ScanGap(notice, matters=other_api or self.target.is_newer_than_known)
            self.gaps.append(gap)

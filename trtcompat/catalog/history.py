"""Answers about one name: when it came and went, and what to do about it."""

import functools
from dataclasses import dataclass
from fnmatch import fnmatchcase

from trtcompat.catalog.families import FAMILIES, Family
from trtcompat.catalog.surface import ApiChange, Symbol, diff_surfaces, resolve
from trtcompat.catalog.tables import Domain, load_table
from trtcompat.releases import Flavor, Release

__all__ = ["OFFER_OF_FIX", "Absence", "Advice", "Event", "absence", "advice", "events", "family_of"]

OFFER_OF_FIX = " `trtcompat fix` does this where it is safe."


@dataclass(frozen=True)
class Advice:
    cause: str
    remedy: str
    replacements: tuple[str, ...] = ()
    is_generic: bool = False
    """The name is still there and the catalog has no advice for it: the remedy only says where to read more."""


@dataclass(frozen=True)
class Absence:
    """Why a release lacks a name."""

    release: str
    """The release that removed it or that adds it. Empty if no release of the flavor has it."""
    removed: bool

    def describe(self, target: Release) -> str:
        if self.removed:
            return f"was removed in {self.release}"
        return f"needs {self.release} or later" if self.release else f"is not in {target.short}"


@dataclass(frozen=True)
class Event:
    release: Release
    change: ApiChange


@functools.cache
def family_of(name: str) -> tuple[Family, tuple[str, ...]] | None:
    """The name's family and replacements. A member that has none of its own takes those of its class."""
    for family in FAMILIES:
        for patterns, replacements in family.names.items():
            for pattern in patterns.split():
                if pattern == name or _is_glob_match(name, pattern):
                    return family, tuple(replacements.split())
    owner = name.rpartition(".")[0]
    return family_of(owner) if owner else None


def _is_glob_match(name: str, pattern: str) -> bool:
    return (
        any(mark in pattern for mark in "*?[") and name.count(".") == pattern.count(".") and fnmatchcase(name, pattern)
    )


@functools.cache
def absence(domain: Domain, name: str, target: Release) -> Absence:
    table = load_table(domain)
    forms = table.forms(name, target.flavor)
    here = [release for release, _ in forms].index(table.nearest(target))
    present = [index for index, (_, symbol) in enumerate(forms) if symbol]
    if before := [index for index in present if index < here]:
        return Absence(forms[before[-1] + 1][0].short, removed=True)
    return Absence(forms[present[0]][0].short if present else "", removed=False)


@functools.cache
def advice(domain: Domain, name: str, target: Release) -> Advice:
    """What to do about a name that `target` lacks, has changed or deprecates. Replacements are in the target."""
    surface = load_table(domain).surface(target)
    missing = absence(domain, name, target) if resolve(surface, name) is None else None
    if missing and missing.release and not missing.removed and not name.endswith(("=format", "=type:format")):
        return Advice("Newer API", f"Guard it by version, or require {missing.release} or later.")
    if found := family_of(name):
        family, candidates = found
        replacements = tuple(domain.spell(other) for other in _available(domain, candidates, target))
        use = f" Use {' and '.join(replacements)}." if replacements else ""
        return Advice(family.cause, family.remedy + use + (_offer_of_fix(name) if missing else ""), replacements)
    if missing is None:
        return Advice(
            "Changed API", f"Run `trtcompat api show {domain.spell(name)}` for its forms by release.", is_generic=True
        )
    if not missing.release and target.flavor is not Flavor.FULL:
        return Advice(f"Not in {target.flavor}", "Do without it on this flavor, or keep this code on full TensorRT.")
    return Advice("Removed API", "It has no direct replacement: delete it, or guard it by version.")


def _offer_of_fix(name: str) -> str:
    from trtcompat.catalog.fixable import has_rewrite  # A scan with no errors does not wait for the recipes.

    return OFFER_OF_FIX if has_rewrite(name) else ""


def _available(domain: Domain, names: tuple[str, ...], target: Release) -> list[str]:
    """Return the names that the target has. One that was removed too gives way to its own replacements."""
    table = load_table(domain)
    found = []
    for name in names:
        if table.find(name, target):
            found.append(name)
        elif absence(domain, name, target).removed and (successor := family_of(name)):
            found += _available(domain, tuple(other for other in successor[1] if other not in names), target)
    return found


def events(domain: Domain, name: str, flavor: Flavor) -> list[Event]:
    """Each change to the name, oldest first. One that the oldest release has counts as added there."""
    previous: Symbol | None = None
    found = []
    for release, symbol in load_table(domain).forms(name, flavor):
        old, new = ({name: form} if form else {} for form in (previous, symbol))
        found += [Event(release, change) for change in diff_surfaces(old, new)]
        if symbol and symbol.deprecated and not previous:
            found.append(
                Event(
                    release, ApiChange("deprecated", name, "", symbol.deprecated_in and f"since {symbol.deprecated_in}")
                )
            )
        previous = symbol
    return found

"""Judge the requirements on TensorRT itself."""

import os
from collections.abc import Iterator
from dataclasses import replace

from trtcompat.catalog.machines import Doubt, object_to_cuda, object_to_driver
from trtcompat.catalog.support import admits, admits_series, row_for, rows, series_of
from trtcompat.findings import Finding, Severity
from trtcompat.releases import Flavor, Release, known_releases
from trtcompat.scan.rules import Rule
from trtcompat.scan.stack.facts import Manager, Requirement, Runtime
from trtcompat.scan.stack.rules.stack import Stack
from trtcompat.scan.upgrade import doubted

__all__ = ["judge_pins"]


def judge_pins(stack: Stack) -> Iterator[Finding]:
    for pin in stack.all(Requirement):
        if pin.is_dependent:
            continue
        twins = (one for one in stack.all(Requirement, pin) if (one.place.line, one.name) == (pin.place.line, pin.name))
        if not any(one.is_bounded for one in twins):
            yield _unbounded(stack, pin)
        if _is_like(pin, stack.target):
            yield from _stale(stack, pin)
            yield from _broken(stack, pin)
            yield from _cuda(stack, pin)


def _is_like(pin: Requirement, release: Release) -> bool:
    return (pin.flavor is Flavor.RTX) == (release.flavor is Flavor.RTX)


def _unbounded(stack: Stack, pin: Requirement) -> Finding:
    newest = known_releases(pin.flavor)[-1]
    message = f"{pin.written} has no upper bound, so a fresh install takes the newest: {newest.short} or later"
    remedy = "Bound it to the release that you have tested."
    if (
        pin.manager is not Manager.SYSTEM
        and _is_like(pin, stack.source)
        and admits_series(pin.specifier or "", stack.source.series)
    ):
        major, minor = stack.source.series
        remedy = f"Bound it to what you run today, {pin.name}>={major}.{minor},<{major}.{minor + 1}, until you move."
    return stack.finding(Rule.UNBOUNDED_PIN, pin.place, pin.name, message, remedy, certain=False, since=newest.short)


def _stale(stack: Stack, pin: Requirement) -> Iterator[Finding]:
    if pin.specifier is None or admits_series(pin.specifier, stack.target.series):
        return
    # A file that also names the target chooses between releases. A lock file lists every part of one release.
    others = [one for one in stack.all(Requirement, pin) if one.project == pin.project and one.manager is pin.manager]
    if any(one.specifier and admits_series(one.specifier, stack.target.series) for one in others):
        return
    is_locked = pin.manager is Manager.LOCK
    if is_locked and pin is not next(one for one in stack.all(Requirement, pin) if not one.is_dependent):
        return
    remedy = f"{'Lock again' if is_locked else 'Change it'} when the rest is ready for {stack.target.short}."
    message = f"{pin.written} does not admit {stack.target.short}"
    finding = stack.finding(Rule.STALE_PIN, pin.place, pin.name, message, remedy, certain=False)
    # An upper bound is what `unbounded-pin` asks for, so it must not draw a warning in its turn.
    yield replace(finding, severity=Severity.NOTE) if "<" in pin.written else finding


def _broken(stack: Stack, pin: Requirement) -> Iterator[Finding]:
    if pin.specifier is None or pin.manager not in (Manager.PIP, Manager.LOCK):
        return
    for row in rows("broken"):
        takes_it = admits(pin.specifier, row["version"]) and not admits(pin.specifier, row["fixed"])
        cuda = pin.cuda or _plain_cuda(stack.target)
        if takes_it and series_of(row["version"]) == stack.target.series and row.get("cuda", cuda) == cuda:
            message = f"{pin.written} takes {row['version']}, which is broken: {row['why']}"
            remedy = f"Require {row['fixed']}, which replaced it."
            yield stack.finding(Rule.BROKEN_RELEASE, pin.place, pin.name, message, remedy, certain=row["certain"])


def _plain_cuda(release: Release) -> int | None:
    """The CUDA major version of the build that a requirement with no `-cu` suffix installs."""
    return (row_for("cuda", release) or {}).get("plain")


def _cuda(stack: Stack, pin: Requirement) -> Iterator[Finding]:
    target, driver = stack.target, stack.platform.driver_branch
    is_plain = pin.manager is Manager.PIP and pin.project == pin.flavor.module.replace("_", "-")
    cuda = _plain_cuda(target) if is_plain else pin.cuda
    if cuda is None:
        return
    objection = object_to_cuda(target, cuda) or (object_to_driver(target, driver, cuda) if driver else None)
    if objection and objection.doubt is Doubt.CERTAIN:
        message = f"{pin.name} is the build for CUDA {cuda}, and {objection.message}"
        remedy = (
            f"Require a build that the machine can run, such as {target.distribution('libs').removesuffix('-libs')}."
        )
        finding = stack.finding(Rule.UNSUPPORTED_PLATFORM, pin.place, pin.name, message, remedy, certain=True)
        builds = {one.cuda for one in stack.all(Requirement) if not one.is_dependent and one.cuda}
        yield doubted(finding, "unless another of the project's builds is chosen" if builds - {cuda} else "")
    elif is_plain and target.line >= 10:
        yield from _switch(stack, pin, cuda)


def _switch(stack: Stack, pin: Requirement, cuda: int) -> Iterator[Finding]:
    """A stated driver that can run the new build is enough, unless a file names an older CUDA."""
    used = _cuda_around(stack, pin) or (None if stack.platform.driver else _plain_cuda(stack.source))
    is_new = _plain_cuda(stack.source) != cuda or any(one.is_image for one in stack.all(Runtime, pin))
    if used is None or used >= cuda or not is_new:
        return
    needs = row_for("drivers", stack.target, cuda=cuda)
    message = f"at {stack.target.short} plain {pin.name} installs the build for CUDA {cuda}, not {used}"
    message += f", which needs driver {needs['lowest']}" if needs else ""
    remedy = f"Require {pin.name}-cu{cuda - 1}, or move the machines to CUDA {cuda}."
    yield stack.finding(Rule.CUDA_SWITCH, pin.place, pin.name, message, remedy, certain=False)


def _cuda_around(stack: Stack, pin: Requirement) -> int | None:
    """The CUDA of the image that the pin is installed in, else the oldest in its file, else the newest nearby."""
    own = [one for one in stack.all(Runtime, pin) if one.part == "CUDA"]
    images = [one for one in own if one.is_image and one.place.line <= pin.place.line]
    if named := images[-1:] or own:
        return min(int(one.version) for one in named)
    elsewhere = [one for one in stack.all(Runtime) if one.part == "CUDA"]
    near = [one for one in elsewhere if os.path.dirname(one.place.file) == os.path.dirname(pin.place.file)]
    return max((int(one.version) for one in near or elsewhere), default=None)

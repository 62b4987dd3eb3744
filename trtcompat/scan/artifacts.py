"""Check stored engines by their header, and ONNX models for what the target has lost or refuses."""

import re
import stat
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from trtcompat.catalog.milestones import VERSION_IN_ENGINE_HEADER
from trtcompat.catalog.tables import Domain
from trtcompat.engine_header import HEAD_SIZE, EngineHeader, read_engine_header
from trtcompat.findings import Finding, Location, Severity
from trtcompat.releases import Flavor, Release
from trtcompat.scan.rules import Rule
from trtcompat.scan.sources import Source, Unreadable, refuse_placeholder
from trtcompat.scan.upgrade import Upgrade, doubted

__all__ = ["check_engine", "check_model", "check_plugin_names", "read_head"]

_CAUSE = "Stored engines"
# The parser has its own of these, so it never looks for the plugins of the same names.
_ONNX_OPERATORS = {"Split", "ScatterND", "ScatterElements"}


def read_head(path: Path) -> bytes:
    if not stat.S_ISREG(path.stat().st_mode):
        raise Unreadable("it is not a regular file", always_matters=True)
    with path.open("rb") as file:
        return file.read(HEAD_SIZE)


def check_engine(path: Path, target: Release, source: Release | None = None) -> Iterator[Finding]:
    head = read_head(path)
    refuse_placeholder(head)
    header = read_engine_header(head)
    if header is None:
        raise Unreadable("it does not start with an engine's header")
    location, size = Location(str(path)), path.stat().st_size
    if header.is_truncated(size):
        expected = f"the {header.size:,} that its header gives" if header.size else "even a header"
        message = f"the engine is truncated: {size:,} bytes is less than {expected}"
        remedy = "Copy it again, or rebuild it."
        yield Finding(
            Rule.ENGINE_TRUNCATED.id, Severity.ERROR, path.name, message, remedy, _CAUSE, target.short, location
        )
    if header.version or header.serialization_version is not None:
        severity, message, remedy = _portability(header, source or target, target)
        yield Finding(Rule.ENGINE_REBUILD.id, severity, path.name, message, remedy, _CAUSE, target.short, location)


def _portability(header: EngineHeader, source: Release, target: Release) -> tuple[Severity, str, str]:
    built, rebuild = header.release, f"Rebuild it from its model with {target.short}."
    if built is None:
        origin = (
            f"a release before {VERSION_IN_ENGINE_HEADER.since} (serialization version {header.serialization_version})"
        )
        if VERSION_IN_ENGINE_HEADER.is_in(target):
            return Severity.ERROR, f"the engine was built by {origin}, so {target.short} cannot load it", rebuild
        message = f"the engine was built by {origin}; {target} loads it only if that was the very same release"
        is_the_sources = not (VERSION_IN_ENGINE_HEADER.is_in(source) or source.agrees_with(target))
        return Severity.ERROR if is_the_sources else Severity.WARNING, message, rebuild
    if (built.flavor is Flavor.RTX) != (target.flavor is Flavor.RTX) or built.series > target.series:
        return Severity.ERROR, f"the engine was built by {built}, so {target.short} cannot load it", rebuild
    if all(ours == theirs for ours, theirs in zip(built.number.release, target.number.release, strict=False)):
        return Severity.NOTE, f"the engine was built by {built}, the target", "It needs no rebuilding for this release."
    message = (
        f"the engine was built by {built}, so {target} refuses it unless it was built version-compatible, "
        "which its header does not show"
    )
    return Severity.ERROR, message, rebuild


def check_model(path: Path, upgrade: Upgrade) -> Iterator[Finding]:
    """It also records the model's inputs and outputs in the evidence, for the rules on serving configuration."""
    from trtcompat.scan.graphs.reading import read_model
    from trtcompat.scan.graphs.rules import io_types, judge_io, judge_nodes, judge_opset

    head = read_head(path)
    refuse_placeholder(head)
    if not head:
        raise Unreadable("it is empty")
    model, place = read_model(path), Location(str(path))
    upgrade.evidence.model_tensors[str(path)] = io_types(model)
    yield from judge_io(model, place, upgrade)
    yield from judge_opset(model, place, upgrade)
    yield from judge_nodes(model, place, upgrade)
    operators = Counter(node.operator for node in model.nodes() if node.operator not in model.functions)
    yield from _lost_plugins(path, operators, upgrade)


def _lost_plugins(path: Path, operators: Counter[str], upgrade: Upgrade) -> Iterator[Finding]:
    api = upgrade.api(Domain.PLUGINS)
    if named := (operators.keys() & api.ever.keys()) - _ONNX_OPERATORS:
        upgrade.relies_on(Domain.PLUGINS)
    lost = named & api.missing
    for name, count in operators.items():
        if name in lost:
            finding = api.absent(name, Location(str(path)), Rule.PLUGIN_REMOVED)
            message = f"{count} node{'s need' if count > 1 else ' needs'} a plugin: {finding.message}"
            found = api.finding(
                Rule.PLUGIN_REMOVED, Severity.ERROR, name, message, Location(str(path)), finding.release
            )
            # Projects give their own plugins names such as LayerNorm, and must have one if the source lacks it too.
            may_be_own = name not in api.old and not name.endswith("_TRT")
            yield doubted(found, "unless you register a plugin of that name" if may_be_own else "")


def check_plugin_names(source: Source, upgrade: Upgrade) -> Iterator[Finding]:
    """Warn where code names a removed plugin. It is no error, since the project may register its own."""
    if b"_TRT" not in source.searchable or b"getPluginName" in source.data:
        return
    api = upgrade.api(Domain.PLUGINS)
    for quoted in re.finditer(rb"[\"'](?:\w+::)?(\w+_TRT)[\"']", source.data):
        location = source.locate(quoted.start(1))
        if (name := quoted[1].decode()) in api.missing and not location.source.lstrip().startswith(("#", "//", "*")):
            yield doubted(api.absent(name, location, Rule.PLUGIN_REMOVED), "unless you register a plugin of that name")

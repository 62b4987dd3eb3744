"""Report on the libraries through which a project uses TensorRT: what breaks in them, and which were not checked."""

import ast
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from trtcompat.catalog.libraries import OTHER_USERS
from trtcompat.findings import Finding, Severity
from trtcompat.scan.coverage import ScanGap
from trtcompat.scan.python.frames import Observation
from trtcompat.scan.python.installed import Installed, top_level_names
from trtcompat.scan.python.modules import Module
from trtcompat.scan.python.reachability import chains
from trtcompat.scan.sources import Source
from trtcompat.scan.upgrade import Upgrade, doubted

__all__ = ["dependency_findings", "unchecked_libraries"]

_COMMENT = re.compile(rb"[ \t]*#")
_WITH_KNOWN_OPTIONS = {
    "Polygraphy": ("polygraphy", r"\bpolygraphy\.backend\b.*\btrt\b"),
    "Torch-TensorRT": ("torch_tensorrt", r"\btorch_tensorrt\b"),
    "onnxruntime": ("TensorrtEx", r"\bTensorrtExecutionProvider\b"),
}


def dependency_findings(
    observations: Iterable[Observation], installed: Installed, project: Sequence[Source], upgrade: Upgrade
) -> Iterator[Finding]:
    """Yield the breaks in installed modules. One is an error only if the project imports or names its code."""
    words = {word for source in project for word in source.distinct_words.split()}
    doubtful = set()
    for seen in observations:
        finding, path = seen.finding, seen.module.source.path
        if finding.severity is Severity.NOTE or finding.already_broken or path not in installed.packages:
            continue
        names = [getattr(node, "name", "lambda") for node in seen.origin]
        if all(isinstance(node, ast.ClassDef) for node in seen.origin):
            runs = path in installed.always_imported
        else:
            runs = all(name == "__init__" or name.encode() in words for name in names)
        package = installed.packages[path]
        placed = replace(
            finding,
            message=f"in the installed package {package}, {finding.message}",
            remedy=f"Upgrade {package} to a version that supports {upgrade.target.short}, or do without it.",
            cause="Installed dependencies",
        )
        if runs:
            yield placed
        elif finding.severity is Severity.ERROR and (package, finding.subject) not in doubtful:
            doubtful.add((package, finding.subject))
            yield doubted(placed, "if the project reaches this code")


def unchecked_libraries(modules: Sequence[Module], installed: Installed, upgrade: Upgrade) -> Iterator[ScanGap]:
    """Name each library through which the project uses TensorRT, and whose own code was not scanned."""
    users = [module for module in modules if _may_use_library(module)]
    if not users:
        return
    read = set(map(_plain, (*installed.packages.values(), *top_level_names([module.source for module in modules]))))
    is_major = upgrade.source.line != upgrade.target.line or upgrade.source.flavor is not upgrade.target.flavor
    for library, signs in {**_WITH_KNOWN_OPTIONS, **OTHER_USERS}.items():
        first = None if _plain(library) in read else next((one for one in users if _uses(one, *signs)), None)
        if first is None:
            continue
        through = f"{first.source.path} uses TensorRT through {library}"
        if library in _WITH_KNOWN_OPTIONS:
            yield ScanGap(f"{through}: its options were checked, but not its own code", False)
        else:
            yield ScanGap(f"{through}, whose code and options were not checked", is_major)


def _plain(name: str) -> str:
    return name.lower().replace("-", "_")


def _may_use_library(module: Module) -> bool:
    data = module.source.distinct_words
    return (
        module.selected
        or module.source.mentions_tensorrt
        or b"polygraphy" in data
        or b"2trt" in data
        or b"trt_convert" in data
        or b" export " in data
    )


def _uses(module: Module, hint: str, pattern: str) -> bool:
    source = module.source
    lines = [source.line_of(found.start()) for found in re.finditer(hint.encode(), source.data)]
    lines = [line for line in lines if not _COMMENT.match(source.data, source.offset(line))]
    return any(re.search(pattern, code) for code in _code_on(module, lines))


def _code_on(module: Module, lines: list[int]) -> Iterator[str]:
    """Yield the imports, calls and names of providers on the lines. Prose does not count."""
    for *_, node in chains(module.tree, lines) if lines else ():
        if isinstance(node, ast.Call):
            formats = " ".join(ast.unparse(one) for one in node.keywords if one.arg == "format")
            yield f"{module.text(node.func).decode(errors='replace')[-80:]}({formats})"
        elif isinstance(node, ast.Import | ast.ImportFrom) and not getattr(node, "level", 0):
            yield ast.unparse(node)
        elif isinstance(node, ast.Constant) and str(node.value).endswith("ExecutionProvider"):
            yield str(node.value)

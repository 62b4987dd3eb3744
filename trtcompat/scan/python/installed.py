"""Find the installed modules that a project imports, directly or not, and that use TensorRT.

Only import statements are followed, so the size of the environment costs nothing.
"""

import contextlib
import os
import re
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from trtcompat.scan.coverage import ScanGap
from trtcompat.scan.python.imports import is_unrelated_package
from trtcompat.scan.sources import MAX_BYTES, Source, Unreadable, read_bytes, read_python, words_of

__all__ = ["Installed", "find_installed", "top_level_names"]

MAX_FOLLOWED = 2500
_IMPORT = re.compile(rb"\n([ \t]*)(?:from +(\.*)([\w.]*) +import *(\([^)]*|[^\n#;]*)|import +([\w., ]*))")
_UNCONDITIONAL = re.compile(rb"(def [^\n]*:\n)[ \t]+(?=import |from )")
_BY_NAME = re.compile(rb"import_module\(\s*[\"']([\w.]+)[\"']\s*\)")
_USES_TENSORRT = re.compile(rb"(?:import|from) +tensorrt(?:_rtx|_lean|_dispatch)?\b|[\"']tensorrt[\"'>]|\btrt\.[A-Z]")
_NOT_FOLLOWED = re.compile(r"tensorrt(?:_(?!llm)\w+)?|trtcompat")


@dataclass
class Installed:
    sources: list[Source] = field(default_factory=list)
    """The modules that use TensorRT."""
    always_imported: set[Path] = field(default_factory=set)
    """Those of them that an unconditional chain of imports reaches."""
    packages: dict[Path, str] = field(default_factory=dict)
    """The top-level package of each."""
    gaps: list[ScanGap] = field(default_factory=list)


def find_installed(project: Sequence[Source]) -> Installed:
    found = Installed()
    folders = list(_site_packages(project))
    if not folders:
        return found
    own = top_level_names(project)
    scanned = {os.path.abspath(source.path) for source in project}
    pending = deque(
        entry for source in project for entry in _own_imports(source.data) if entry[0].partition(".")[0] not in own
    )
    seen: dict[str, bool] = {}
    budget = MAX_FOLLOWED
    while pending and budget:
        dotted, always = pending.popleft()
        package = dotted.partition(".")[0]
        if seen.get(dotted, -1) >= always or is_unrelated_package(package) or _NOT_FOLLOWED.fullmatch(package):
            continue
        seen[dotted] = always
        if (path := _locate(folders, dotted)) is None or os.path.abspath(path) in scanned:
            continue
        budget -= 1
        data = _read(path, package, always, found)
        inside = dotted if path.stem == "__init__" else dotted.rpartition(".")[0]
        for name, at_top in _imports(data, inside):
            # What another package is asked for only now and then is most of an environment.
            if at_top or name.partition(".")[0] == package:
                (pending.appendleft if always and at_top else pending.append)((name, always and at_top))
    if left := sorted({name.partition(".")[0] for name, _ in pending if name not in seen and _locate(folders, name)}):
        reason = f"imports were followed into {MAX_FOLLOWED} installed modules, and no further in {', '.join(left)}"
        found.gaps.append(ScanGap(reason, any(package in found.packages.values() for package in left)))
    return found


def top_level_names(project: Sequence[Source]) -> set[str]:
    """Return the names by which the project's own code can be imported, and which hide installed packages."""
    files = [Path(os.path.abspath(source.path)) for source in project]
    packages = {file.parent for file in files if file.stem == "__init__"}
    return {one.stem for one in (*files, *packages) if one.parent not in packages}


def _read(path: Path, package: str, always: bool, found: Installed) -> bytes:
    """Return the module's text, and add it to `found` if it uses TensorRT."""
    uses = False
    try:
        data = read_bytes(path, MAX_BYTES)
        uses = (b"trt." in data or b"tensorrt" in data) and _USES_TENSORRT.search(data) is not None
        if uses and path not in found.packages:
            found.sources.append(read_python(path))
            found.packages[path] = package
    except (OSError, Unreadable) as error:
        reason = error.strerror if isinstance(error, OSError) else error
        found.gaps.append(ScanGap(f"the installed module {path} was not read: {reason}", uses))
        return b""
    found.always_imported |= {path} if uses and always else set()
    return data


def _own_imports(data: bytes) -> Iterator[tuple[str, bool]]:
    """The project's functions are there to be run, so an import that opens one counts as unconditional."""
    yield from _imports(_UNCONDITIONAL.sub(rb"\1", data), "")
    yield from _imports(b"\n".join(b"import " + name for name in _BY_NAME.findall(data)), "")


def _imports(data: bytes, package: str) -> Iterator[tuple[str, bool]]:
    """Yield each module that the code may import, after its parents, and whether the statement is unconditional."""
    for indent, dots, source, names, plain in _IMPORT.findall(b"\n" + data):
        if dots and not package:
            continue
        base = [*(package.rsplit(".", len(dots) - 1)[:1] if dots else []), *filter(None, [source.decode()])]
        modules = [".".join([*base, name.decode(errors="replace")]) for name in words_of(names)] or [".".join(base)]
        for module in modules if base else [part.split()[0].decode() for part in plain.split(b",") if part.strip()]:
            parts = module.split(".")
            yield from ((".".join(parts[: count + 1]), not indent) for count in range(len(parts)))


def _locate(folders: Sequence[str], dotted: str) -> Path | None:
    stems = (os.path.join(folder, *dotted.split(".")) for folder in folders)
    files = (file for stem in stems for file in (os.path.join(stem, "__init__.py"), f"{stem}.py"))
    return next((Path(file) for file in files if os.path.isfile(file)), None)


def _site_packages(project: Sequence[Source]) -> Iterator[str]:
    """Yield the package folders of the environments in the project's top folders, or else of the active one."""
    if not project:
        return
    common = Path(os.path.commonpath({os.path.dirname(os.path.abspath(source.path)) for source in project}))
    chain = [common, *common.parents]
    top = next((one for one in chain if os.path.exists(one / ".git")), Path.cwd())
    environments = [one for folder in chain[: chain.index(top) + 1 if top in chain else 1] for one in _beside(folder)]
    active = [Path(prefix) for prefix in map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")) if prefix]
    for environment in environments or active[:1]:
        patterns = ("lib/python*/site-packages", "lib64/python*/site-packages", "Lib/site-packages")
        for folder in (folder for pattern in patterns for folder in sorted(environment.glob(pattern))):
            is_near = not project[0].path.is_absolute() and environments
            yield os.path.relpath(folder) if is_near else str(folder)


def _beside(folder: Path) -> Iterator[Path]:
    with contextlib.suppress(OSError):
        for child in (*sorted(folder.iterdir()), folder / ".pixi" / "envs" / "default"):
            if os.path.isfile(child / "pyvenv.cfg") or os.path.isdir(child / "conda-meta"):
                yield child

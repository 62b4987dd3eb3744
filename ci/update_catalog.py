"""Regenerate the catalog from real releases. CONTRIBUTING.md has the steps.

python ci/update_catalog.py 11.5.0.12 rtx-1.8.0.3 --tensorrt ~/TensorRT --onnx-parser ~/onnx-tensorrt
"""

import dataclasses
import json
import os
import re
import subprocess
import sys
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path, PurePosixPath

import click
import msgspec
from catalog_headers import read_headers
from catalog_tools import read_plugins, read_trtexec
from packaging.version import Version

from trtcompat.catalog.surface import Surface
from trtcompat.catalog.tables import DATA_FOLDER, Domain, load_table, write_table
from trtcompat.environments.installer import path_with_pyenv
from trtcompat.errors import TrtCompatError
from trtcompat.releases import KNOWN_RELEASES_FILE, Flavor, Release, known_releases, parse_release
from trtcompat.runtime.bindings import import_without_libraries
from trtcompat.runtime.surface import read_surface

Reading = tuple[Surface, dict[str, str]]
_BRANCH = re.compile(r"(?:^|/)release/(\d+\.\d+(?:\.\d+)?)$")
_UV = (sys.executable, "-m", "uv", "--quiet")
_PARSER_HEADER = "NvOnnxParser.h"
_CHECKOUT = click.Path(exists=True, file_okay=False, path_type=Path)


def _run(*command: str | Path) -> str:
    variables = {**os.environ, "PATH": path_with_pyenv()}
    done = subprocess.run(command, capture_output=True, timeout=1800, check=False, env=variables)
    if done.returncode:
        raise click.ClickException(f"{' '.join(map(str, command))} failed:\n{done.stderr.decode(errors='replace')}")
    return done.stdout.decode(errors="replace")


def read_bindings(release: Release) -> Reading:
    """Install the release's bindings in a scratch folder, and read them in a process of their own."""
    with tempfile.TemporaryDirectory() as folder:
        wheel = f"{release.distribution('bindings')}=={release.version}"
        python = _python_for(release, Path(folder, "venv"))
        _run(*_UV, "pip", "install", "--python", python, "--no-deps", "--target", folder, wheel)
        printed = _run(python, __file__, "--print-surface", release.flavor.value, folder)
    return msgspec.json.decode(printed, type=Reading)


def _python_for(release: Release, venv: Path) -> Path:
    """This interpreter or, if the release has no wheel for it, an older one in which this script runs too."""
    newest = release.newest_python
    if newest is None or sys.version_info[:2] <= newest:
        return Path(sys.executable)
    python = venv / "bin" / "python"
    _run(*_UV, "venv", "--no-project", "--python", "{}.{}".format(*newest), venv)
    _run(*_UV, "pip", "install", "--python", python, "--editable", Path(__file__).resolve().parents[1])
    return python


def _print_surface(flavor: str, folder: str) -> None:
    sys.path.insert(0, folder)
    module = import_without_libraries(Flavor(flavor))
    surface = {name: dataclasses.asdict(symbol) for name, symbol in read_surface(module).items()}
    print(json.dumps([surface, {"__version__": module.__version__}]))


def release_branches(checkout: Path) -> dict[Release, str]:
    """The branches of the minor versions that releases.json lists."""
    listed = {Version(version).release[:2] for version in json.loads(KNOWN_RELEASES_FILE.read_bytes())["full"]}
    refs = _run("git", "-C", checkout, "for-each-ref", "--format=%(refname)", "refs/heads", "refs/remotes").split()
    branches = {Release(Flavor.FULL, found[1]): ref for ref in refs if (found := _BRANCH.search(ref))}
    return {release: ref for release, ref in branches.items() if release.series in listed}


def _files(checkout: Path, ref: str, folder: str, pattern: str) -> dict[PurePosixPath, str]:
    names = _run("git", "-C", checkout, "ls-tree", "-r", "--name-only", ref, "--", folder).splitlines()
    wanted = [name for name in names if re.fullmatch(pattern, name)]
    return {PurePosixPath(name): _run("git", "-C", checkout, "show", f"{ref}:{name}") for name in wanted}


def _parser_header(checkout: Path, ref: str, onnx_parser: Path | None) -> str:
    """Older branches keep it in a submodule. Empty where the submodule's commit is not to be had."""
    if included := _files(checkout, ref, f"include/{_PARSER_HEADER}", ".*"):
        return "".join(included.values())
    if onnx_parser is None:
        raise click.ClickException(f"{ref} keeps {_PARSER_HEADER} in a submodule: pass --onnx-parser.")
    commit = _run("git", "-C", checkout, "rev-parse", f"{ref}:parsers/onnx").strip()
    shown = subprocess.run(
        ["git", "-C", onnx_parser, "show", f"{commit}:{_PARSER_HEADER}"], capture_output=True, timeout=60
    )
    return shown.stdout.decode()


def _bridge_parser_header(parsers: dict[Release, Surface], readings: dict[Release, Reading]) -> None:
    """A branch without the header gets what the branches on either side have, so that none of it is called missing."""
    complete = sorted((release for release in parsers if parsers[release]), key=lambda release: release.number)
    for release in parsers.keys() - complete:
        before = [other for other in complete if other.number < release.number][-1:]
        after = [other for other in complete if other.number > release.number][:1]
        for neighbour in after + before:
            readings[release][0].update(parsers[neighbour])
        click.echo(f"{release}: no {_PARSER_HEADER}; took the names of {' and '.join(map(str, before + after))}")


def read_branch(checkout: Path, ref: str) -> dict[Domain, Reading]:
    headers = {path.name: text for path, text in _files(checkout, ref, "include", r"include/\w+\.h").items()}
    plugins: dict[PurePosixPath, str] = defaultdict(str)
    for path, text in _files(
        checkout, ref, "plugin", r"plugin/(?!common/)(?!.*(?:cubin|fused_)).*\.(?:cpp|h|cu)"
    ).items():
        plugins[path.parent] += text
    options = _run("git", "-C", checkout, "show", f"{ref}:samples/common/sampleOptions.cpp")
    return {
        Domain.CPP: read_headers(headers),
        Domain.TRTEXEC: (read_trtexec(options), {}),
        Domain.PLUGINS: (read_plugins(plugins.values()), {}),
    }


def _stored(domain: Domain) -> dict[Release, Reading]:
    if not (DATA_FOLDER / f"{domain.value}.json").exists():
        return {}
    table = load_table(domain)
    return {release: (table.surface(release), table.facts(release)) for release in table.releases}


def _with_siblings(release: Release) -> list[Release]:
    """Full TensorRT, lean and dispatch are released together."""
    flavors = [Flavor.FULL, Flavor.LEAN, Flavor.DISPATCH] if release.flavor is Flavor.FULL else [release.flavor]
    return [Release(flavor, release.version) for flavor in flavors if flavor is Flavor.FULL or release.line >= 10]


def update_python(added: list[Release], *, everything: bool) -> None:
    releases = list(dict.fromkeys([*(known for flavor in Flavor for known in known_releases(flavor)), *added]))
    readings = {} if everything else _stored(Domain.PYTHON)
    missing = [release for release in releases if release not in readings or release in added]
    with ThreadPoolExecutor(4) as pool:
        readings |= zip(missing, pool.map(read_bindings, missing), strict=True)
    write_table(DATA_FOLDER / "python.json", readings)
    listed = {
        flavor.value: sorted((release.version for release in releases if release.flavor is flavor), key=Version)
        for flavor in Flavor
    }
    KNOWN_RELEASES_FILE.write_text(json.dumps(listed, indent=1) + "\n", encoding="utf-8")
    click.echo(f"python: read {len(missing)} of {len(releases)} releases")


def update_sources(checkout: Path, onnx_parser: Path | None, *, everything: bool) -> None:
    domains = (Domain.CPP, Domain.TRTEXEC, Domain.PLUGINS)
    readings = {domain: {} if everything else _stored(domain) for domain in domains}
    branches = release_branches(checkout)
    if not branches:
        raise click.ClickException(
            f"{checkout} has no release/X.Y branch: clone NVIDIA/TensorRT with all its branches."
        )
    missing = {release: ref for release, ref in branches.items() if release not in readings[Domain.CPP]}
    parsers = {}
    for release, ref in missing.items():
        for domain, reading in read_branch(checkout, ref).items():
            readings[domain][release] = reading
        header = _parser_header(checkout, ref, onnx_parser)
        parsers[release] = read_headers({_PARSER_HEADER: header})[0] if header else {}
        readings[Domain.CPP][release][0].update(parsers[release])
    _bridge_parser_header(parsers, readings[Domain.CPP])
    for domain in domains:
        write_table(DATA_FOLDER / f"{domain.value}.json", readings[domain])
    click.echo(f"cpp, trtexec, plugins: read {len(missing)} of {len(branches)} branches")


@click.command()
@click.argument("releases", nargs=-1)
@click.option("--tensorrt", type=_CHECKOUT, help="A clone of NVIDIA/TensorRT, for C++, trtexec and plugins.")
@click.option("--onnx-parser", type=_CHECKOUT, help="A clone of onnx/onnx-tensorrt, which older branches need.")
@click.option("--all", "everything", is_flag=True, help="Read every release again.")
def main(releases: tuple[str, ...], tensorrt: Path | None, onnx_parser: Path | None, everything: bool) -> None:
    """Add RELEASES, each spelled as the version of its wheels, and any release branch that the catalog lacks."""
    try:
        added = [sibling for text in releases for sibling in _with_siblings(parse_release(text))]
    except TrtCompatError as error:
        raise click.UsageError(str(error)) from None
    update_python(added, everything=everything)
    if tensorrt:
        update_sources(tensorrt, onnx_parser, everything=everything)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--print-surface"]:
        _print_surface(*sys.argv[2:])
    else:
        main()

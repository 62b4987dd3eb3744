"""Refresh the rows of trtcompat/support.json that a package index or a public repository can give.

python ci/update_support.py [TORCH_TENSORRT_VERSION]... [--triton CLONE] [--navigator CLONE]

The clones are of triton-inference-server/server and triton-inference-server/model_navigator, with their history.
"""

import json
import re
import subprocess
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import click
from packaging.requirements import Requirement
from packaging.version import Version

from trtcompat.releases import SUPPORT_FILE, support_table

Row = dict[str, Any]
_NAME = "torch-tensorrt"
_MACHINE = {"sys_platform": "linux", "platform_machine": "x86_64", "platform_release": "6.0", "extra": ""}
_VERSION = r"\d+(?:\.\d+){1,3}"
_CLONE = click.Path(exists=True, file_okay=False, path_type=Path)


def _output(command: list[str], failure: str) -> str:
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=600, check=False)
    if done.returncode:
        raise click.ClickException(f"{failure}:\n{done.stderr.strip()}")
    return done.stdout


def _requirements(version: str) -> list[Requirement]:
    """Ask pip for the metadata of the Linux wheel. Nothing is installed or run."""
    tags = [f"--platform={tag}_x86_64" for tag in ("linux", *(f"manylinux_2_{minor}" for minor in range(17, 40)))]
    options = ["--quiet", "--dry-run", "--no-deps", "--only-binary=:all:", "--python-version=3.11", "--target=unused"]
    command = [sys.executable, "-m", "pip", "install", *options, *tags, "--report=-", f"{_NAME}=={version}"]
    report = json.loads(_output(command, f"pip could not read {_NAME} {version}"))
    return [Requirement(text) for text in report["install"][0]["metadata"]["requires_dist"]]


def _series(version: str) -> str:
    return "{}.{}".format(*Version(version).release)


def _torch_tensorrt(version: str) -> Row:
    for requirement in _requirements(version):
        is_tensorrt = re.fullmatch(r"tensorrt(?:[-_]cu\d+)?", requirement.name)
        if is_tensorrt and (not requirement.marker or requirement.marker.evaluate(_MACHINE)):
            accepts = ",".join(sorted(map(str, requirement.specifier), reverse=True))
            return _dependent(_NAME, version, accepts, certain=True, source="metadata")
    raise click.ClickException(f"{_NAME} {version} does not require tensorrt; add its row yourself.")


def _dependent(name: str, version: str, accepts: str, *, certain: bool, source: str) -> Row:
    return {"name": name, "versions": [_series(version)], "accepts": accepts, "certain": certain, "source": source}


def _history(clone: Path, path: str) -> list[str]:
    """Return every version of a file on the clone's current branch, oldest first."""
    git, failure = ["git", "-C", str(clone)], f"git could not read {path} in {clone}"
    commits = _output([*git, "log", "--reverse", "--diff-filter=AM", "--format=%H", "--", path], failure).split()
    if not commits:
        raise click.ClickException(f"{clone} has no {path}: is it a clone of the right repository?")
    return [_output([*git, "show", f"{commit}:{path}"], failure) for commit in commits]


def images_in(pages: Iterable[str], source: str) -> Iterator[Row]:
    """Yield the NGC tag and the TensorRT of each page that lists the contents of one image."""
    for page in pages:
        tag = re.search(r"(?:Release |`)(2\d\.[01]\d)\b", page)
        if tag and (release := re.search(rf"(?<![-\w])TensorRT™? ({_VERSION})\]", page)):
            yield {"kind": "ngc", "version": tag[1], "tensorrt": release[1], "source": source}


def llm_images_in(page: str) -> Iterator[tuple[Row, Row]]:
    """Yield, from Triton's compatibility table, each TensorRT-LLM image and what its TensorRT-LLM is built with."""
    cells = rf"tritonserver:(\d\d\.\d\d)-trtllm[^|]*\|[^|]*\|[^|]*\| *({_VERSION})[^|]*\| *({_VERSION})"
    found = re.findall(cells, page)
    for tag, release, llm in found:
        used = sorted(Version(other) for _, other, version in found if _series(version) == _series(llm))
        accepts = f">={used[0].major}.{used[0].minor},<{used[-1].major}.{used[-1].minor + 1}"
        image = {"kind": "ngc-trtllm", "version": tag, "tensorrt": release, "source": "triton"}
        yield image, _dependent("tensorrt-llm", llm, accepts, certain=False, source="triton")


def _merged(rows: Iterable[Row], name: str, version: str) -> list[Row]:
    """Sort the rows. Of two for one version the later wins."""
    keyed = {(row[name], Version(row[version][0] if version == "versions" else row[version])): row for row in rows}
    return [keyed[key] for key in sorted(keyed)]


def _text(table: dict[str, Any]) -> str:
    """One row to a line, so that a change is easy to review."""
    sections = []
    for name, rows in table.items():
        is_list = isinstance(rows, list)
        lines = map(json.dumps, rows) if is_list else (json.dumps(dict([pair]))[1:-1] for pair in rows.items())
        opening, closing = "[]" if is_list else "{}"
        sections.append(f'  "{name}": {opening}\n    ' + ",\n    ".join(lines) + f"\n  {closing}")
    return "{\n" + ",\n".join(sections) + "\n}\n"


@click.command(help=__doc__, no_args_is_help=True)
@click.argument("versions", nargs=-1)
@click.option("--triton", type=_CLONE, help="For NGC tags and TensorRT-LLM.")
@click.option("--navigator", type=_CLONE, help="For older NGC tags.")
def main(versions: tuple[str, ...], triton: Path | None, navigator: Path | None) -> None:
    table = support_table()
    bundles, dependents = table["bundles"], [*table["dependents"], *map(_torch_tensorrt, versions)]
    if navigator:
        bundles += images_in(_history(navigator, "docs/support_matrix.md"), "navigator")
    if triton:
        bundles += images_in(_history(triton, "docs/introduction/release_notes.md"), "triton")
        for image, llm in llm_images_in(_history(triton, "docs/introduction/compatibility.md")[-1]):
            bundles.append(image)
            dependents.append(llm)
    table["bundles"] = _merged(bundles, "kind", "version")
    table["dependents"] = _merged(dependents, "name", "versions")
    SUPPORT_FILE.write_text(_text(table), encoding="utf-8")


if __name__ == "__main__":
    main()

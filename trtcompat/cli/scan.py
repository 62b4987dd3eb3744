"""`trtcompat scan`: check a project's files against the catalog."""

import dataclasses
import os
import re
import sys
from pathlib import Path

import click

from trtcompat.errors import InputError
from trtcompat.releases import Release, parse_release
from trtcompat.text import printable

matrix_option = click.option(
    "--matrix",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The matrix file, if a release is given as the name of one of its environments.",
)


def release_argument(text: str, matrix: Path | None) -> Release:
    """A release, or the name of an environment of the matrix."""
    try:
        return parse_release(text)
    except InputError:
        from trtcompat.matrix import resolve_release

        return resolve_release(text, matrix)


def parse_defines(options: tuple[str, ...]) -> dict[str, str]:
    macros = {}
    for option in options:
        name, has_value, value = option.partition("=")
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise InputError(f"-D {option!r} does not name a macro. Write -D NAME or -D NAME=VALUE.")
        macros[name] = value if has_value else "1"
    return macros


@click.command("scan")
@click.argument("paths", nargs=-1, type=click.Path(path_type=Path, readable=False), metavar="PATH...")
@click.option(
    "--from",
    "source",
    metavar="A",
    help="The release in use. Default: the installed or pinned one, else the major version before B.",
)
@click.option("--to", "target", metavar="B", required=True, help="The release to move to: 11, 10.16, rtx-1.6.")
@click.option(
    "--format", "form", type=click.Choice(["text", "json", "sarif", "github"]), default="text", show_default=True
)
@click.option("--exclude", multiple=True, metavar="PATTERN", help="Leave out what this .gitignore pattern matches.")
@click.option("-D", "defines", multiple=True, metavar="NAME[=VALUE]", help="A C macro that your build defines.")
@click.option("--baseline", type=click.Path(path_type=Path), metavar="FILE", help="Accept the findings listed in FILE.")
@click.option(
    "--write-baseline", type=click.Path(path_type=Path), metavar="FILE", help="Accept today's findings in FILE."
)
@matrix_option
def command(
    paths: tuple[Path, ...],
    source: str | None,
    target: str,
    form: str,
    exclude: tuple[str, ...],
    defines: tuple[str, ...],
    baseline: Path | None,
    write_baseline: Path | None,
    matrix: Path | None,
) -> None:
    """Find what moving from A to B breaks in source code.

    Reads Python, notebooks, C, C++, CUDA, trtexec commands, requirements, ONNX models and stored engines under each
    PATH (default: the working folder). It needs no GPU and no TensorRT, and runs none of your code.
    """
    from trtcompat.scan import default_source, output, scan_paths
    from trtcompat.scan.waivers import Baseline

    paths = paths or (Path(),)
    wanted = release_argument(target, matrix)
    current, reason = default_source(paths, wanted) if source is None else (release_argument(source, matrix), "")
    result = scan_paths(paths, current, wanted, exclude=exclude, defines=parse_defines(defines), baseline=baseline)
    if reason and form == "text":
        click.echo(f"Taking --from {current.short}: {printable(reason)}.", err=True)
    if write_baseline:
        count = Baseline(write_baseline).write(result.findings)
        click.echo(f"Accepted {count} findings in {write_baseline}.", err=True)
        accepted = Baseline(write_baseline).load()
        result = dataclasses.replace(result, findings=tuple(map(accepted.apply, result.findings)))
    if form == "text":
        text = output.render_text(result, colour=sys.stdout.isatty() and not os.environ.get("NO_COLOR"))
    elif form == "sarif":
        text = output.render_sarif(result.findings, result.gaps, complete=result.complete)
    else:
        text = output.render_json(result) if form == "json" else output.render_github(result)
    encoding = sys.stdout.encoding or "utf-8"
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding))
    sys.exit(result.verdict.exit_code)

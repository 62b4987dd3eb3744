"""`trtcompat fix`: rewrite a project's files for another release."""

import os
import sys
from pathlib import Path
from typing import Any

import click

from trtcompat import api
from trtcompat.cli.scan import (
    defines_option,
    echo_progress,
    echo_text,
    exclude_option,
    paths_argument,
    source_option,
    target_option,
)
from trtcompat.text import printable_lines


@click.command("fix")
@paths_argument
@source_option
@target_option
@click.option("--diff", is_flag=True, help="Print the changes as a patch, and write nothing.")
@click.option("--drop-old", is_flag=True, help="The code need not work on A afterwards, so it gets no version guards.")
@exclude_option
@defines_option
@click.option(
    "--matrix",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The settings file, to record precisions in. Default: the nearest trtcompat.toml, or a new one.",
)
def command(paths: tuple[Path, ...], source: str | None, target: str, diff: bool, **given: Any) -> None:
    """Rewrite source code so that it works on both A and B.

    Rewrites Python, notebooks, C++, trtexec commands and requirements under each PATH (default: the working folder),
    and lists what it leaves to you. It exits with 1 if an error is left. It runs none of your code.
    """
    from trtcompat.fix.output import render_patch, render_text

    result = api.fix(paths or ".", source, target, apply=not diff, progress=echo_progress, **given)
    if diff and sys.stdout.isatty():
        echo_text(printable_lines(render_patch(result).replace(b"\r\n", b"\n").decode(errors="replace")))
    elif diff:
        click.echo(render_patch(result), nl=False)
    colour = (sys.stderr if diff else sys.stdout).isatty() and not os.environ.get("NO_COLOR")
    echo_text(render_text(result, written=not diff, colour=colour), err=diff)
    sys.exit(result.verdict.exit_code)

"""`trtcompat scan`: check a project's files against the catalog."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from trtcompat import api
from trtcompat.api.arguments import Message, parse_defines
from trtcompat.text import printable

source_option = click.option(
    "--from",
    "source",
    metavar="A",
    help="The release in use. Default: the installed or pinned one, else the major version before B.",
)
target_option = click.option(
    "--to", "target", metavar="B", required=True, help="The release to move to: 11, 10.16, rtx-1.6."
)
exclude_option = click.option(
    "--exclude", multiple=True, metavar="PATTERN", help="Leave out what this .gitignore pattern matches."
)
defines_option = click.option(
    "-D", "defines", multiple=True, metavar="NAME[=VALUE]", help="A C macro that your build defines."
)
paths_argument = click.argument("paths", nargs=-1, type=click.Path(path_type=Path, readable=False), metavar="[PATH]...")
matrix_option = click.option(
    "--matrix",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The settings file, for its [platform] and [env] tables. Default: the nearest trtcompat.toml.",
)


def platform_options(command: Callable[..., Any]) -> Callable[..., Any]:
    gpu_help = "A GPU that you deploy on, such as T4 or sm_86. It need not be here. Repeatable."
    gpu = click.option("--deploy-gpu", "deploy_gpus", multiple=True, metavar="NAME", help=gpu_help)
    driver = click.option(
        "--deploy-driver", default="", metavar="VERSION", help="The oldest driver that you deploy on."
    )
    return gpu(driver(command))


def echo_progress(message: Message) -> None:
    if not message.passing:
        click.echo(printable(message), err=True)


def echo_text(text: str, *, err: bool = False) -> None:
    """Print text, with escapes for what the terminal's encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    click.echo(text.encode(encoding, "backslashreplace").decode(encoding), err=err)


@click.command("scan")
@paths_argument
@source_option
@target_option
@click.option(
    "--format",
    "form",
    type=click.Choice(["text", "json", "sarif", "github"]),
    default="text",
    show_default=True,
    help="How findings are printed. github annotates a pull request.",
)
@exclude_option
@defines_option
@click.option("--baseline", type=click.Path(path_type=Path), metavar="FILE", help="Accept the findings listed in FILE.")
@click.option(
    "--write-baseline",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Accept today's findings in FILE, which must be new or a baseline.",
)
@platform_options
@matrix_option
def command(
    paths: tuple[Path, ...], source: str | None, target: str, form: str, defines: tuple[str, ...], **given: Any
) -> None:
    """Find what moving from A to B breaks in source code.

    Reads Python, notebooks, C, C++, CUDA, trtexec commands, requirements, build and deployment files, ONNX models and
    stored engines under each PATH (default: the working folder). It needs no GPU and no TensorRT, and runs none of
    your code.
    """
    from trtcompat.scan.output import render
    from trtcompat.workflows.scan import suggested_fixes

    progress = echo_progress if form == "text" or given["write_baseline"] else None
    result = api.scan(paths or ".", source, target, defines=defines, progress=progress, **given)
    fixes = suggested_fixes(result, parse_defines(defines)) if form == "sarif" and result.active else None
    echo_text(render(result, form, fixes=fixes, colour=sys.stdout.isatty() and not os.environ.get("NO_COLOR")))
    sys.exit(result.verdict.exit_code)

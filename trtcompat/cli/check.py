"""`trtcompat check`."""

from pathlib import Path
from typing import Any

import click

from trtcompat.cli import options
from trtcompat.cli.reporting import ReportingCommand
from trtcompat.workflows.check import check
from trtcompat.workflows.publishing import Published


@click.command("check", cls=ReportingCommand)
@click.argument("models", nargs=-1, type=options.PATH, metavar="[MODEL]...")
@options.releases(source_required=False)
@click.option("--baseline", type=options.PATH, help="Take the old release's results from this stored run.")
@click.option("--trtexec", default="", metavar="LINE", help="Build as this trtexec command does. It can name MODEL.")
@click.option(
    "--command", "commands", multiple=True, help="Run this program under each release, and check the engines it builds."
)
@click.option(
    "--engines",
    nargs=2,
    type=options.PATH,
    metavar="OLD NEW",
    help="Compare two engines that exist already, each under its own release. A MODEL is then their reference.",
)
@click.option("--to-model", help="The converted file that the target release builds instead.")
@options.one_model
@options.checking
@options.executing
def command(
    models: tuple[Path, ...],
    source: str | None,
    target: str,
    baseline: Path | None,
    trtexec: str,
    commands: tuple[str, ...],
    engines: tuple[Path, Path] | None,
    **given: Any,
) -> Published:
    """Validate ONNX models, or folders of them, from one release to another."""
    shared = options.take_options(given)
    choices = options.model_choices(given)
    return check(
        models, source or "", target, choices, shared, baseline, trtexec=trtexec, commands=commands, engines=engines
    )

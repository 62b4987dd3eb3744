"""`trtcompat check`."""

from pathlib import Path
from typing import Any

import click

from trtcompat import api
from trtcompat.cli import options
from trtcompat.cli.reporting import ReportingCommand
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
def command(models: tuple[Path, ...], out: Path, **given: Any) -> Published:
    """Validate ONNX models, or folders of them, from one release to another."""
    try:
        report = api.check(models, out=out, **options.api_arguments(given))
    except api.UnusableModels as error:
        return Published(error.report, error.exit_code, out)
    return Published(report, report.verdict.exit_code, out)

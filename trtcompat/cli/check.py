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
@click.option(
    "--baseline",
    type=options.PATH,
    help="In place of --from: take the old release's results from the --out folder of an earlier run.",
)
@click.option(
    "--trtexec",
    default="",
    metavar="LINE",
    help="Build with the options of this trtexec command. Its --onnx can stand for MODEL.",
)
@click.option(
    "--command",
    "commands",
    multiple=True,
    metavar="LINE",
    help="Run your own Python build, such as 'python build.py', under each release, and check its engines.",
)
@click.option(
    "--engines",
    nargs=2,
    type=options.PATH,
    metavar="OLD NEW",
    help="Compare two engine files that you built, each under its own release. Add their MODEL if you have it.",
)
@click.option("--to-model", metavar="FILE", help="The converted model, which B builds in place of MODEL.")
@options.one_model
@options.checking
@options.executing
def command(models: tuple[Path, ...], out: Path, **given: Any) -> Published:
    """Build and run ONNX models, or folders of them, under TensorRT A and B, and compare the engines.

    Running needs a GPU, and so does building, except under TensorRT-RTX.
    """
    try:
        report = api.check(models, out=out, **options.api_arguments(given))
    except api.UnusableModels as error:
        return Published(error.report, error.exit_code, out)
    return Published(report, report.verdict.exit_code, out)

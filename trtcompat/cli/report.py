"""`trtcompat report`."""

from pathlib import Path
from typing import Any

import click

from trtcompat.cli import options
from trtcompat.cli.reporting import ReportingCommand
from trtcompat.workflows.merge import merge
from trtcompat.workflows.publishing import Published


@click.command("report", cls=ReportingCommand)
@click.argument("runs", nargs=-1, required=True, type=options.PATH, metavar="RUN...")
@options.releases(source_required=False, target_required=False)
@options.judging
@options.reporting
def command(runs: tuple[Path, ...], source: str | None, target: str | None, **given: Any) -> Published:
    """Merge earlier runs into one report, or judge them again with other tolerances and waivers.

    A RUN is the --out folder of an earlier command. Nothing is built or run again.
    """
    shared = options.take_options(given)
    return merge(runs, source or "", target or "", options.model_choices(given).overrides, shared)

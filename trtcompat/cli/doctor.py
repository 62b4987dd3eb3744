"""`trtcompat doctor`."""

from typing import Any

import click

from trtcompat.cli import options
from trtcompat.cli.reporting import progress_and_signals
from trtcompat.report.terminal import print_tables
from trtcompat.workflows.doctor import doctor


@click.command("doctor")
@click.argument("names", nargs=-1, metavar="[ENVIRONMENT]...")
@options.matrix
@options.gpus
@options.wheelhouse
def command(names: tuple[str, ...], **given: Any) -> None:
    """Show the GPUs, what is installed, and whether each environment can build and execute engines."""
    with progress_and_signals(click.get_current_context()):
        tables = list(doctor(names, options.take_options(given)))
    print_tables(tables)

"""`trtcompat worker`."""

from pathlib import Path
from typing import Any

import click

from trtcompat.api.options import tls_files
from trtcompat.cli import options
from trtcompat.execution.fleet.server import LOOPBACK, serve_workers


@click.command("worker")
@click.option("--scheduler", metavar="ADDRESS", required=True, help="The Dask scheduler to join.")
@click.option("--host", default=LOOPBACK, show_default=True, help="The address to listen on.")
@click.option("--gpus", default="", help="The GPUs to offer: none, or a list such as 0,1 or H100. Default: all.")
@options.wheelhouse
@options.tls
def command(scheduler: str, host: str, gpus: str, wheelhouse: Path | None, **given: Any) -> None:
    """Offer this host's GPUs to a `trtcompat scheduler`, with one Dask worker for each."""
    serve_workers(scheduler, host, gpus, wheelhouse, tls_files(given), click.echo)

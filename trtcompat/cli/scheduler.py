"""`trtcompat scheduler`."""

from typing import Any

import click

from trtcompat.api.options import tls_files
from trtcompat.cli import options
from trtcompat.execution.fleet.server import LOOPBACK, serve_scheduler


@click.command("scheduler")
@click.option("--host", default=LOOPBACK, show_default=True, help="The address to listen on.")
@click.option("--port", type=click.IntRange(0, 65535), default=8786, show_default=True, help="0 picks a free one.")
@options.tls
def command(host: str, port: int, **given: Any) -> None:
    """Start a Dask scheduler, to share work among several hosts. Only this host can reach it unless you give --host."""
    serve_scheduler(host, port, tls_files(given), click.echo)

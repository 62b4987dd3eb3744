"""`trtcompat run`."""

from pathlib import Path
from typing import Any

import click

from trtcompat.cli import options
from trtcompat.cli.reporting import ReportingCommand
from trtcompat.workflows.publishing import Published
from trtcompat.workflows.run import Selection, run


@click.command("run", cls=ReportingCommand)
@click.argument("names", nargs=-1, metavar="[ENVIRONMENT]...")
@click.option(
    "--suite",
    "suites",
    multiple=True,
    metavar="NAME",
    help="trtcompat's own tests: snapshot, allocator, debug-listener (by default these three), operators or none.",
)
@click.option("--tests", multiple=True, type=options.PATH, help="Your own pytest files or folders, run as well.")
@click.option("-k", "keyword", default="", help="Only the tests that match, as in pytest.")
@click.option("--timeout", type=options.SECONDS, help="The limit for one test. Default: 300.")
@options.executing
@click.option("--join", default="", hidden=True, help="Add to the report that has this token, and print no summary.")
@click.option("--session", "sessions", multiple=True, hidden=True, help="Each session that that report waits for.")
def command(
    names: tuple[str, ...],
    suites: tuple[str, ...],
    tests: tuple[Path, ...],
    keyword: str,
    timeout: float | None,
    join: str,
    sessions: tuple[str, ...],
    **given: Any,
) -> Published:
    """Run trtcompat's tests of TensorRT, and yours, under several releases, and compare the results.

    An ENVIRONMENT is a release (10.16, 11, rtx-1.6), or the NAME of an [env.NAME] in trtcompat.toml.
    """
    return run(names, Selection(suites, tests, keyword, timeout), options.take_options(given), join, sessions)

"""`trtcompat reduce`."""

from pathlib import Path
from typing import Any

import click

from trtcompat.cli import options
from trtcompat.cli.reporting import progress_and_signals
from trtcompat.text import plural, printable
from trtcompat.workflows.reduce import DEFAULT_TIME_LIMIT, reduce

_MOST_NODES_SHOWN = 5


@click.command("reduce")
@click.argument("model", type=options.PATH)
@options.releases()
@click.option("--out", "folder", type=options.PATH, required=True, help="The folder for the model and the script.")
@click.option(
    "--time-limit",
    type=options.SECONDS,
    default=DEFAULT_TIME_LIMIT,
    show_default=True,
    help="After these seconds, keep the smallest model found so far.",
)
@options.model_inputs
@options.precision
@options.seed
@options.timeout
@options.machine
def command(model: Path, source: str, target: str, folder: Path, time_limit: float, **given: Any) -> None:
    """Cut a model that fails under B down to the fewest nodes that still fail, and write a report for NVIDIA.

    Exit codes: 0 written, 2 bad input or a model with no fault, 3 it could not be tried on this machine.
    """
    with progress_and_signals(click.get_current_context()):
        shared = options.take_options(given)
        done = reduce(model, source, target, folder, shared, options.model_choices(given).overrides, time_limit)
    labels = done.part.labels
    named = f": {', '.join(labels)}" if len(labels) <= _MOST_NODES_SHOWN else ""
    trials, stopped = plural(done.trials, "trial"), "" if done.is_smallest else ", until the --time-limit"
    for line in (
        f"Reduced {plural(done.whole_nodes, 'node')} to {len(labels)} in {trials}{stopped}{named}",
        *done.what_remains(),
        f"Read {folder / 'README.md'}, and send the folder to NVIDIA if you can share it.",
    ):
        click.echo(printable(line))

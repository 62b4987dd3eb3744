"""`trtcompat check`."""

from pathlib import Path
from typing import Any

import click

from trtcompat.cli import options
from trtcompat.workflows.check import check


@click.command("check")
@click.argument("models", nargs=-1, required=True, type=options.PATH, metavar="MODEL...")
@options.releases(source_required=False)
@click.option("--baseline", type=options.PATH, help="A stored run that stands in for the old release.")
@click.option("--to-model", help="The converted file that the target release builds instead.")
@options.one_model
@options.checking
@options.executing
def command(models: tuple[Path, ...], source: str | None, target: str, baseline: Path | None, **given: Any) -> None:
    """Validate ONNX models, or folders of them, from one release to another."""
    shared = options.take_options(given)
    options.finish(check(models, source or "", target, options.model_choices(given), shared, baseline))

"""`trtcompat api`: ask the catalog what differs between releases."""

import json
from pathlib import Path
from typing import Any

import click

from trtcompat.api.arguments import release_argument
from trtcompat.catalog.listings import diff_text, histories_text
from trtcompat.catalog.queries import release_diff, symbol_histories
from trtcompat.catalog.tables import Domain
from trtcompat.cli.scan import matrix_option

SCHEMA_VERSION = 1
_format_option = click.option(
    "--format", "form", type=click.Choice(["text", "json"]), default="text", show_default=True
)


@click.group("api")
def command() -> None:
    """Look up when a name of TensorRT's API came or went. Needs no TensorRT."""


@command.command()
@click.argument("a")
@click.argument("b")
@click.option(
    "--domain",
    type=click.Choice([domain.value for domain in Domain]),
    default="python",
    show_default=True,
    help="Which API to compare.",
)
@_format_option
@matrix_option
def diff(a: str, b: str, domain: str, form: str, matrix: Path | None) -> None:
    """List what differs from release A to release B, in either direction. Either may be TensorRT-RTX."""
    source, target = release_argument(a, matrix), release_argument(b, matrix)
    found = release_diff(Domain(domain), source, target)
    click.echo(_as_json(found) if form == "json" else diff_text(found, source, target))


@command.command(context_settings={"ignore_unknown_options": True})
@click.argument("symbol")
@_format_option
def show(symbol: str, form: str) -> None:
    """Tell when SYMBOL came, was deprecated and went, and what replaces it.

    SYMBOL is a Python or C++ name, with or without its class, a trtexec option or a plugin's name:
    BuilderFlag.FP16, num_bindings, ILayer::setPrecision, --fp16, BatchedNMS_TRT.
    """
    found = symbol_histories(symbol)
    click.echo(_as_json({"symbols": found}) if form == "json" else histories_text(found))


def _as_json(document: dict[str, Any]) -> str:
    return json.dumps({"schema_version": SCHEMA_VERSION, **document}, indent=2)

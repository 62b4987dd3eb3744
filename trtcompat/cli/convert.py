"""`trtcompat convert`."""

import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import click

from trtcompat import api
from trtcompat.cli import options
from trtcompat.cli.reporting import progress_and_signals
from trtcompat.matrix.editing import converted_path
from trtcompat.protocol import Depth
from trtcompat.protocol.conversion import DEFAULT_MAX_ERROR, KeepReason, KeptNode, LowPrecision
from trtcompat.text import percent, plural, printable
from trtcompat.workflows.convert import Conversion

_MOST_NAMES = 3
_DEFAULT_ERRORS = ", ".join(f"{limit:g} for {name}" for name, limit in DEFAULT_MAX_ERROR.items())


@click.command("convert")
@click.argument("model", type=options.PATH)
@click.option("--precision", type=click.Choice(get_args(LowPrecision)), required=True, help="What to convert it to.")
@click.option("--output", "-o", type=options.PATH, help="The file to write. Default: NAME.fp16.onnx beside the model.")
@click.option(
    "--calibration-cache",
    type=options.PATH,
    metavar="FILE",
    help="For int8: use the scales in this file, which your TensorRT calibrator wrote.",
)
@click.option("--max-error", type=options.AMOUNT, help=f"The relative error allowed. Default: {_DEFAULT_ERRORS}.")
@click.option("--keep", multiple=True, metavar="PATTERN", help="Leave the nodes of this name or operator in FP32.")
@click.option("--verbose", "-v", is_flag=True, help="List every node that stays in FP32.")
@options.model_inputs
@options.seed
@click.option(
    "--to",
    "target",
    default="",
    metavar="B",
    help="The release that builds the result as a trial. Default: the newest TensorRT-RTX, which needs no GPU.",
)
@click.option(
    "--require",
    type=click.Choice([str(Depth.API), str(Depth.BUILD)]),
    help="api: skip the trial build. build: exit with 3 unless it succeeds, even if the original fails too.",
)
@options.timeout
@options.machine
def command(model: Path, precision: LowPrecision, output: Path | None, verbose: bool, **given: Any) -> None:
    """Convert an FP32 ONNX model to FP16, BF16 or INT8, for releases that have no precision flags.

    Exit codes: 0 written and verified, 1 it cannot be made accurate or does not build, 2 bad usage or input,
    3 it could not be verified or tried in a build.
    """
    output = output or (converted_path(model, precision) if model.name else None)
    with progress_and_signals(click.get_current_context()):
        done = api.convert(model, precision, out=output, **options.api_arguments(given))
    for line in _summary(done, verbose):
        click.echo(printable(line))
    sys.exit(done.exit_code)


def _summary(done: Conversion, verbose: bool) -> Iterator[str]:
    result, precision, trial = done.converted, done.precision.upper(), done.trial
    if done.written:
        yield f"Wrote {done.output}" + (f", with its weights in {result.weights_file}" if result.weights_file else "")
    else:
        yield f"Nothing was written for {done.model}: {done.problem}"
        if result.could_run:
            yield _remedy(done)
    if done.written and result.products:
        yield f"{precision}: {result.lowered_products} of {result.products} convolutions and matrix products"
    if done.written and result.error is not None:
        samples = plural(result.samples, "generated input" if result.inputs_generated else "sample")
        error, limit = percent(result.error), percent(result.max_error)
        yield f"Relative error: {error} in {result.worst_tensor}, the worst of {samples} (limit {limit})"
    if done.written:
        under = f" under {trial.release}" if trial.release else ""
        yield f"Trial build{under}: {trial.status}" + (f": {trial.detail}" if trial.detail else "")
    if result.kept:
        yield f"Kept in FP32: {plural(len(result.kept), 'node')}"
        yield from _kept_lines(result.kept, verbose)
    yield from (f"Note: {note}" for note in result.notes)
    if done.written:
        yield from (f"Warning: {warning}" for warning in result.warnings(done.precision))


def _remedy(done: Conversion) -> str:
    result = done.converted
    if not result.problem:
        return "Leave the nodes at fault in FP32 with --keep, or name the release that you deploy with --to."
    is_out_of_range = any(node.reason in (KeepReason.OVERFLOW, KeepReason.UNDERFLOW) for node in result.kept)
    remedies = (
        ("It ran on generated data: give yours with --inputs.", result.inputs_generated),
        ("--precision bf16 has a wider range.", is_out_of_range and done.precision == "fp16"),
        ("--max-error sets the limit on the error.", result.error is not None),
    )
    return " ".join(remedy for remedy, applies in remedies if applies) or "Build it as it is."


def _kept_lines(kept: tuple[KeptNode, ...], verbose: bool) -> Iterator[str]:
    by_reason = defaultdict(list)
    for node in kept:
        by_reason[node.reason].append(f"{node.name} ({': '.join(filter(None, (node.operator, node.detail)))})")
    for reason in filter(by_reason.__contains__, KeepReason):
        nodes = by_reason[reason]
        if verbose:
            yield from (f"  {reason}: {node}" for node in nodes)
        else:
            more = f" and {len(nodes) - _MOST_NAMES} more" if len(nodes) > _MOST_NAMES else ""
            yield f"  {reason}: {', '.join(nodes[:_MOST_NAMES])}{more}"

"""The options that several commands share, and their way into a workflow's arguments."""

import functools
import math
from collections.abc import Callable
from pathlib import Path
from typing import Any, get_args

import click

from trtcompat.api import options as api_options
from trtcompat.api.options import TLS_SETTINGS, WHEELHOUSE_VARIABLE
from trtcompat.errors import InputError
from trtcompat.protocol import Depth
from trtcompat.protocol.values import Precision, Typing
from trtcompat.workflows.check import ModelChoices
from trtcompat.workflows.options import Options
from trtcompat.workflows.publishing import DEFAULT_OUT

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
PATH = click.Path(path_type=Path)
VERBOSE = "trtcompat.verbose"
"""The key of --verbose in click's `Context.meta`. It only changes what is printed, so no command is given it."""


class _Number(click.ParamType):  # type: ignore[type-arg]  # It is not generic in every version of click.
    """A finite number within limits, which the help does not print."""

    def __init__(self, name: str, limits: click.FloatRange) -> None:
        self.name, self._limits = name, limits

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = float(self._limits.convert(value, param, ctx))
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


AMOUNT = _Number("number", click.FloatRange(min=0))
SECONDS = _Number("seconds", click.FloatRange(min=0, max=1e9, min_open=True))


def together(*decorators: Decorator) -> Decorator:
    return lambda function: functools.reduce(lambda inner, outer: outer(inner), reversed(decorators), function)


def releases(*, source_required: bool = True, target_required: bool = True) -> Decorator:
    about = "a release (10.16, 11, rtx-1.6), or the NAME of an [env.NAME] in trtcompat.toml."
    return together(
        click.option("--from", "source", metavar="A", required=source_required, help=f"What you have: {about}"),
        click.option("--to", "target", metavar="B", required=target_required, help=f"What you move to: {about}"),
    )


matrix = click.option(
    "--matrix",
    type=PATH,
    metavar="FILE",
    help="The settings file. Default: the nearest trtcompat.toml, if there is one. It can name commands and code to "
    "run, so use trtcompat only in a project that you trust.",
)
gpus = click.option(
    "--gpus",
    metavar="LIST",
    help="The GPUs to use: all, none, or a list such as 0,1 or H100. Default: one of each kind.",
)
wheelhouse = click.option(
    "--wheelhouse", type=PATH, envvar=WHEELHOUSE_VARIABLE, help="Install TensorRT offline, from this folder of wheels."
)
tls = together(
    *(
        click.option(f"--{name.replace('_', '-')}", metavar="FILE", help=f"For TLS between hosts: {what}.")
        for name, what in zip(TLS_SETTINGS, ("the CA's certificate", "this host's certificate", "its key"), strict=True)
    )
)
reporting = together(
    click.option("--out", type=PATH, default=DEFAULT_OUT, show_default=True, help="The folder for the reports."),
    click.option(
        "--require",
        type=click.Choice(list(map(str, Depth))),
        help="How much must really run for exit 0. api: only TensorRT's Python module, which needs no GPU. build: "
        "engines are built. execute: they are run too. Default: execute; for `run`, all that this machine can do.",
    ),
    click.option(
        "--verbose",
        "-v",
        is_flag=True,
        expose_value=False,
        callback=lambda ctx, _, value: ctx.meta.update({VERBOSE: value}),
        help="Print the whole report, and not only its summary.",
    ),
    matrix,
)
executing = together(
    reporting,
    gpus,
    wheelhouse,
    click.option("--scheduler", metavar="ADDRESS", help="Run on other hosts, through this `trtcompat scheduler`."),
    tls,
)
judging = together(
    click.option(
        "--atol",
        type=AMOUNT,
        help="Judge each output value by this absolute tolerance. Default: allow what rounding explains.",
    ),
    click.option("--rtol", type=AMOUNT, help="Judge each output value by this relative tolerance."),
    click.option(
        "--tolerance",
        "tolerances",
        multiple=True,
        metavar="OUTPUT:atol=A,rtol=R",
        help="The tolerances of one output. Repeatable.",
    ),
    click.option("--max-metric-drop", type=AMOUNT, help="How far the score of your own `metric` may fall. Default: 0."),
    click.option("--max-slowdown", type=AMOUNT, help="How much slower B may be. Default: 0.05, which is 5%."),
)
precision = together(
    click.option(
        "--precision",
        type=click.Choice(get_args(Precision)),
        help="The precision that you build in today, as with --fp16.",
    ),
    click.option(
        "--typing",
        type=click.Choice(get_args(Typing)),
        help="How 10.x builds. Default: strongly typed if the model has FP16 or the like in it, else weakly.",
    ),
)
seed = click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), metavar="N", help="The seed of generated inputs. Default: 0."
)
timeout = click.option("--timeout", type=SECONDS, help="The limit for one build, run or other step. Default: 1800.")
_CHECKS = (
    "Run only these, with commas between: build, contract (names, types and shapes of inputs and outputs), outputs, "
    "divergence (the node where outputs begin to differ), precision, latency, memory, engine (whether A's loads in B)."
)
machine = together(matrix, gpus, wheelhouse)
checking = together(
    click.option("--checks", default="", metavar="LIST", help=_CHECKS),
    precision,
    seed,
    judging,
    click.option(
        "--builds",
        type=click.IntRange(3, 100),
        metavar="N",
        help="How many builds of each release are timed. Default: 3.",
    ),
    timeout,
    click.option("--no-cache", is_flag=True, help="Build and run again, and replace what is cached."),
)
model_inputs = together(
    click.option(
        "--shapes",
        multiple=True,
        metavar="NAME:1x3x224x224",
        help="Fixed input shapes, as for trtexec. For a shape tensor, its values.",
    ),
    *(
        click.option(
            f"--{end}-shapes",
            f"--{end}Shapes",
            f"{end}_shapes",
            multiple=True,
            metavar="SHAPES",
            help=f"The optimization profile's {end} shapes, written as for --shapes.",
        )
        for end in ("min", "opt", "max")
    ),
    click.option(
        "--inputs",
        multiple=True,
        metavar="PATH",
        help="Real inputs: .npy or .npz files, a folder of them, or Polygraphy's JSON. Default: generated values.",
    ),
    click.option(
        "--input-range",
        "input_ranges",
        multiple=True,
        metavar="NAME:LOW:HIGH",
        help="The range of the values that are generated for an input.",
    ),
    click.option("--plugin", "plugins", multiple=True, metavar="FILE", help="A plugin library to load. Repeatable."),
    click.option(
        "--to-plugin",
        "to_plugins",
        multiple=True,
        metavar="FILE",
        help="A plugin library that B loads in place of those.",
    ),
    click.option("--version-compatible", is_flag=True, default=None, help="Build version-compatible engines."),
)
one_model = together(
    model_inputs,
    click.option("--metric", metavar="FILE.py:FUNCTION", help="Your own measure of the outputs, such as mAP."),
)


def api_arguments(given: dict[str, Any]) -> dict[str, Any]:
    """A command's arguments as the functions of `trtcompat.api` take them, with its progress display."""
    arguments, show = dict(given), click.get_current_context().obj
    for name, read in (("tolerances", _tolerance), ("input_ranges", _range)):
        if name in arguments:
            arguments[name] = dict(map(read, arguments[name]))
    return {**arguments, "progress": lambda message: show(message, passing=message.passing)}


def take_options(given: dict[str, Any], start: Path | None = None) -> Options:
    """Remove the options of `reporting` and `executing` from a command's arguments."""
    taken = {name: given.pop(name) for name in api_options.RUN_OPTIONS if name in given}
    return api_options.run_options(api_arguments(taken), given.pop("out", DEFAULT_OUT), start)


def model_choices(given: dict[str, Any]) -> ModelChoices:
    """From the arguments that are left, which are all model settings."""
    return api_options.model_choices(api_arguments(given))


def _tolerance(text: str) -> tuple[str, dict[str, float]]:
    name, _, limits = text.rpartition(":")
    try:
        values = {key.strip(): float(value) for key, value in (limit.split("=") for limit in limits.split(","))}
        if name and all(key in ("atol", "rtol") and 0 <= value < math.inf for key, value in values.items()):
            return name, values
    except ValueError:
        pass
    raise InputError(f'cannot read the tolerance "{text}": write it as logits:atol=1e-3,rtol=1e-2.')


def _range(text: str) -> tuple[str, tuple[float, float]]:
    try:
        name, low, high = text.rsplit(":", 2)
        if math.isfinite(float(high) - float(low)):
            return name, (float(low), float(high))
    except ValueError:
        pass
    raise InputError(f'cannot read the range "{text}": write it as input_ids:0:999.')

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
from trtcompat.store.settings import Check
from trtcompat.workflows.check import ModelChoices
from trtcompat.workflows.options import Options
from trtcompat.workflows.publishing import DEFAULT_OUT

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
PATH = click.Path(path_type=Path)
VERBOSE = "trtcompat.verbose"
"""The key of --verbose in click's `Context.meta`. It only changes what is printed, so no command is given it."""


class _Number(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        number = float(super().convert(value, param, ctx))
        if not math.isfinite(number):
            self.fail(f"{value} is not a finite number.", param, ctx)
        return number


AMOUNT, SECONDS = _Number(min=0), _Number(min=0, max=1e9, min_open=True)


def together(*decorators: Decorator) -> Decorator:
    return lambda function: functools.reduce(lambda inner, outer: outer(inner), reversed(decorators), function)


def releases(*, source_required: bool = True, target_required: bool = True) -> Decorator:
    about = "a release (10.16, 11, rtx-1.6) or an environment of the matrix file."
    return together(
        click.option("--from", "source", metavar="A", required=source_required, help=f"What you have: {about}"),
        click.option("--to", "target", metavar="B", required=target_required, help=f"What you move to: {about}"),
    )


matrix = click.option(
    "--matrix",
    type=PATH,
    help="The matrix file. Default: the nearest one, else the shipped one. Like a noxfile it can name commands and "
    "code to run, so use trtcompat only in a project that you trust.",
)
gpus = click.option("--gpus", help="all, none, or indexes and model names. Default: one of each model.")
wheelhouse = click.option(
    "--wheelhouse", type=PATH, envvar=WHEELHOUSE_VARIABLE, help="Install from this folder of wheels, offline."
)
tls = together(*(click.option(f"--{name.replace('_', '-')}", help="Passed on to Dask.") for name in TLS_SETTINGS))
reporting = together(
    click.option("--out", type=PATH, default=DEFAULT_OUT, show_default=True, help="The folder for the reports."),
    click.option(
        "--require",
        type=click.Choice(list(map(str, Depth))),
        help="What must be done for exit 0: load the bindings (api), build engines, or execute them too.",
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
    click.option("--scheduler", metavar="ADDRESS", help="Send the work to the workers of this Dask scheduler."),
    tls,
)
judging = together(
    click.option("--atol", type=AMOUNT, help="Compare each value instead, with this absolute tolerance."),
    click.option("--rtol", type=AMOUNT, help="Compare each value instead, with this relative tolerance."),
    click.option("--tolerance", "tolerances", multiple=True, metavar="OUTPUT:atol=A,rtol=R", help="For one output."),
    click.option("--max-metric-drop", type=AMOUNT, help="How far your metric may fall. Default: 0."),
    click.option("--max-slowdown", type=AMOUNT, help="The slowdown that is still no break. Default: 0.05."),
)
precision = together(
    click.option("--precision", type=click.Choice(get_args(Precision)), help="What the engine should compute in."),
    click.option(
        "--typing",
        type=click.Choice(get_args(Typing)),
        help="For 10.x, which builds both ways. Default: suits the graph.",
    ),
)
seed = click.option("--seed", type=click.IntRange(0, 2**32 - 1), help="For generated inputs. Default: 0.")
timeout = click.option("--timeout", type=SECONDS, help="Seconds for one build, run or other step. Default: 1800.")
machine = together(matrix, gpus, wheelhouse)
checking = together(
    click.option("--checks", default="", help=f"Some of {', '.join(Check)}."),
    precision,
    seed,
    judging,
    click.option("--builds", type=click.IntRange(3, 100), help="Builds to time for each release. Default: 3."),
    timeout,
    click.option("--no-cache", is_flag=True, help="Build and run again, and replace what is cached."),
)
model_inputs = together(
    click.option("--shapes", multiple=True, metavar="NAME:1x3x224x224", help="Input shapes; a shape tensor's values."),
    *(
        click.option(f"--{end}-shapes", f"--{end}Shapes", f"{end}_shapes", multiple=True, help=f"The profile's {end}.")
        for end in ("min", "opt", "max")
    ),
    click.option("--inputs", multiple=True, help="Your inputs: .npy, .npz, a test-data folder or Polygraphy's JSON."),
    click.option("--input-range", "input_ranges", multiple=True, metavar="NAME:LOW:HIGH", help="For generated values."),
    click.option("--plugin", "plugins", multiple=True, help="A plugin library."),
    click.option("--to-plugin", "to_plugins", multiple=True, help="One for the target, if it needs its own."),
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

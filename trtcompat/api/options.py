"""The keyword options of `check`, `upgrade` and `convert`. Each means what the command's option of that name does."""

import inspect
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, TypedDict

from trtcompat.api import arguments
from trtcompat.api.arguments import FilePath, OnProgress, Paths, Texts
from trtcompat.errors import InputError, suggest
from trtcompat.matrix import load_matrix
from trtcompat.matrix.loading import read_model_settings
from trtcompat.protocol import Depth
from trtcompat.protocol.values import Precision, Typing
from trtcompat.workflows.check import ModelChoices
from trtcompat.workflows.options import Options

if sys.version_info >= (3, 11):
    from typing import Unpack as Unpack
else:
    from typing_extensions import Unpack as Unpack

Shapes = Mapping[str, Sequence[int]] | Texts
"""By input name, or as trtexec spells them."""
TLS_SETTINGS = ("tls_ca_file", "tls_cert", "tls_key")
WHEELHOUSE_VARIABLE = "TRTCOMPAT_WHEELHOUSE"
_BY_TENSOR = {"tolerances": (dict, '{"logits": {"atol": 1e-3}}'), "input_ranges": (list, '{"ids": (0, 999)}')}


class _Machine(TypedDict, total=False):
    require: Literal["api", "build", "execute"] | Depth | None
    matrix: FilePath | None
    gpus: str | int | Iterable[str | int] | None
    wheelhouse: FilePath | None
    progress: OnProgress | None


class _Fleet(TypedDict, total=False):
    scheduler: str | None
    tls_ca_file: FilePath | None
    tls_cert: FilePath | None
    tls_key: FilePath | None


class _AnyModel(TypedDict, total=False):
    seed: int | None
    timeout: float | None


class _OneModel(TypedDict, total=False):
    shapes: Shapes | None
    min_shapes: Shapes | None
    opt_shapes: Shapes | None
    max_shapes: Shapes | None
    inputs: Paths | None
    input_ranges: Mapping[str, tuple[float, float]] | None
    plugins: Paths | None
    to_plugins: Paths | None
    version_compatible: bool | None


class ConvertOptions(_Machine, _AnyModel, _OneModel, total=False):
    pass


class UpgradeOptions(_Machine, _Fleet, _AnyModel, total=False):
    checks: Texts | None
    no_cache: bool
    precision: Precision | None
    typing: Typing | None
    atol: float | None
    rtol: float | None
    tolerances: Mapping[str, Mapping[Literal["atol", "rtol"], float]] | None
    max_metric_drop: float | None
    max_slowdown: float | None
    builds: int | None


class CheckOptions(UpgradeOptions, _OneModel, total=False):
    to_model: FilePath | None
    metric: str | None


RUN_OPTIONS = (*_Machine.__annotations__, *_Fleet.__annotations__)
"""The options that are not about a model."""


def refuse_unknown(given: Mapping[str, object], known: type, function: Callable[..., object]) -> None:
    for name in given.keys() - known.__annotations__.keys():
        own = [one for one in inspect.signature(function).parameters if one != "options"]
        raise InputError(f'{function.__name__} has no option "{name}". {suggest(name, [*own, *known.__annotations__])}')


def run_options(given: Mapping[str, Any], out: Path | None, start: Path | None = None) -> Options:
    """The matrix file is looked for from `start` upward."""
    require = given.get("require")
    if require not in (None, *Depth):
        raise InputError(f"`require` cannot be {require!r}. {suggest(str(require), map(str, Depth))}")
    gpus = _plain(given.get("gpus"))
    chosen = [str(gpu) if type(gpu) is int else gpu for gpu in (gpus if isinstance(gpus, list) else [gpus])]
    wheelhouse = given.get("wheelhouse") or os.environ.get(WHEELHOUSE_VARIABLE) or None
    return Options(
        matrix=load_matrix(arguments.optional_path(given.get("matrix"), "matrix"), start),
        out=out,
        require=Depth(require) if require else None,
        gpus=",".join(arguments.many_texts(chosen, "gpus")) if chosen else "none",
        wheelhouse=arguments.optional_path(wheelhouse, "wheelhouse"),
        scheduler=arguments.one_text(given.get("scheduler"), "scheduler"),
        tls=tls_files(given),
        progress=arguments.Reporter(given.get("progress")),
    )


def tls_files(given: Mapping[str, Any]) -> dict[str, str]:
    return {name: str(arguments.one_path(given[name], name)) for name in TLS_SETTINGS if given.get(name)}


def model_choices(given: Mapping[str, Any]) -> ModelChoices:
    """The settings are checked as those of a matrix file are. Their paths start from the working folder."""
    settings = {name: value for name, value in given.items() if name not in (*RUN_OPTIONS, "checks", "no_cache")}
    inputs = settings.get("inputs")
    if isinstance(inputs, Mapping) or hasattr(inputs, "dtype"):
        raise InputError("`inputs` takes paths, not arrays: save each sample with numpy.savez, by the inputs' names.")
    for name in settings.keys() & {"inputs", "plugins", "to_plugins"}:
        settings[name] = arguments.many_paths(settings[name], name)
    plain = {name: _plain(value) for name, value in settings.items()}
    for name, (kind, example) in _BY_TENSOR.items():
        table = plain.get(name) or {}
        if not (isinstance(table, dict) and all(isinstance(one, kind) for one in table.values())):
            raise arguments.wrong_argument(name, f"a mapping such as {example}", settings[name])
    return ModelChoices(
        ",".join(arguments.many_texts(given.get("checks"), "checks")),
        read_model_settings({name: value for name, value in plain.items() if value not in (None, [], {})}),
        arguments.flag(given.get("no_cache"), "no_cache"),
    )


def _plain(value: Any) -> Any:
    """As TOML would give it."""
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if hasattr(value, "tolist"):  # numpy's numbers and arrays
        return value.tolist()
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    return list(map(_plain, value)) if isinstance(value, Iterable) and not isinstance(value, str | bytes) else value

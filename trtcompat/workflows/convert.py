"""`trtcompat convert`: an FP32 ONNX model to FP16, BF16 or INT8, verified on the CPU and tried in a build."""

import dataclasses
import os
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from trtcompat.errors import ExitCode, InputError, suggest
from trtcompat.execution.converting import TrialBuild, TrialStatus, convert_in_worker, trial_build
from trtcompat.findings import Verdict
from trtcompat.matrix.editing import converted_path
from trtcompat.protocol import Depth
from trtcompat.protocol.conversion import ConversionChoices, ConvertedModel, LowPrecision
from trtcompat.protocol.jobs import ConversionEnded, ConvertModel
from trtcompat.protocol.values import InputChoices
from trtcompat.releases import Flavor, known_series
from trtcompat.store.cache import file_state
from trtcompat.store.files import link_or_copy, replacing
from trtcompat.store.settings import EnvironmentSpec, ModelSettings
from trtcompat.workflows.models import settings_of
from trtcompat.workflows.options import Options
from trtcompat.workflows.session import Session, open_session


@dataclass(frozen=True)
class Conversion:
    model: Path
    output: Path | None
    """The file that was asked for, if one was."""
    precision: LowPrecision
    problem: str
    """Why the model cannot be converted. Empty if it can."""
    converted: ConvertedModel
    """The error, the nodes that stay in FP32, and the inputs that it was measured on."""
    trial: TrialBuild
    exit_code: ExitCode

    @property
    def written(self) -> bool:
        return self.output is not None and not self.problem

    @property
    def verdict(self) -> Verdict:
        return Verdict[self.exit_code.name]


def trial_environment(options: Options, target: str = "") -> EnvironmentSpec:
    """By default the newest TensorRT-RTX, which builds without a GPU. It runs none of the project's code."""
    matrix = dataclasses.replace(options.matrix, packages=())
    return matrix.environment(target or known_series(Flavor.RTX)[-1].short)


def convert(
    model: Path,
    choices: ConversionChoices,
    options: Options,
    *,
    output: Path | None = None,
    overrides: dict[str, Any] | None = None,
    target: str = "",
) -> Conversion:
    """Convert a model in a session of its own, with the settings that `check` would use for it.

    `target` is the release or environment of the trial build, by default the newest TensorRT-RTX. If `options` require
    only the depth `api`, there is no trial build.
    """
    if choices.precision not in get_args(LowPrecision):
        advice = suggest(str(choices.precision).lower(), get_args(LowPrecision))
        raise InputError(f'a model cannot be converted to "{choices.precision}". {advice}')
    if options.require is Depth.EXECUTE:
        raise InputError("convert executes no engine: require api or build, and run `check --to-model` on a GPU.")
    trial_under = trial_environment(options, target)
    with open_session(dataclasses.replace(options, scheduler="")) as session:
        settings = settings_of(session, model, overrides or {})
        return convert_in_session(
            session, model, choices, settings, None if options.require is Depth.API else trial_under, output
        )


def convert_in_session(
    session: Session,
    model: Path,
    choices: ConversionChoices,
    settings: ModelSettings,
    trial_under: EnvironmentSpec | None,
    output: Path | None = None,
) -> Conversion:
    """Convert a model on this machine, and write it if there is an `output`. It adds nothing to the session's run.

    With no environment in `trial_under` there is no trial build. Raises InputError for a bad model, bad inputs, or an
    `output` that is there already and is not a conversion. Raises MachineError if the worker is lost.
    """
    host = session.executor.home
    destination = output or converted_path(host.work / model.name, choices.precision)
    _check(model, choices, destination, settings)
    if choices.calibration_cache:
        choices = dataclasses.replace(choices, calibration_cache=os.path.abspath(choices.calibration_cache))
    inputs = InputChoices(**settings.input_choices, inputs=tuple(map(os.path.abspath, settings.inputs)))
    before = _state(destination)
    with tempfile.TemporaryDirectory(dir=host.work, ignore_cleanup_errors=True) as folder:
        request = ConvertModel(str(model.absolute()), str(destination.absolute()), folder, choices, inputs)
        try:
            ended = convert_in_worker(host, request, settings.timeout)
        except InputError as error:
            raise InputError(f"{model}: {error}") from None
        problem = ended.converted.problem
        if problem or trial_under is None:
            trial = TrialBuild(
                TrialStatus.NOT_RUN, detail="there is nothing to build" if problem else "none was asked for"
            )
        else:
            trial = trial_build(host, trial_under, request, ended, settings)
        if trial.status is TrialStatus.FAILED:
            problem = f"TensorRT {trial.release} does not build the converted model: {trial.detail}"
        if output and not problem:
            _put_in_place(Path(folder), output, ended, before)
    code = _exit_code(problem, ended.converted, trial, session.options.require if trial_under else Depth.API)
    return Conversion(model, output, choices.precision, problem, ended.converted, trial, code)


def _check(model: Path, choices: ConversionChoices, output: Path, settings: ModelSettings) -> None:
    precision = choices.precision
    if choices.calibration_cache and precision != "int8":
        raise InputError("a calibration cache holds INT8 scales: give it with --precision int8, or leave it out.")
    if output.is_dir():
        raise InputError(f"{output} is a folder: name the file to write, as in {output / model.stem}.{precision}.onnx.")
    if output.exists() and model.exists() and output.samefile(model):
        raise InputError(f"{output} is the model itself, which is never replaced: give another --output.")
    nearest = next(folder for folder in output.absolute().parents if folder.exists())
    if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
        raise InputError(f"{output} cannot be written, since {nearest} is no folder that you may write in.")
    for path in map(str, (model.absolute(), output.name)):
        if path.encode(errors="replace").decode() != path:
            raise InputError(f"the path {path} is not UTF-8, which TensorRT needs: rename it.")
    for plugin in settings.to_plugins or settings.plugins:
        if not os.path.isfile(plugin):
            raise InputError(f"{model}: its plugin {plugin} is not a file: check the path.")


def _state(path: Path) -> tuple[object, ...] | None:
    return file_state(path) if path.exists() else None


def _put_in_place(folder: Path, output: Path, ended: ConversionEnded, before: tuple[object, ...] | None) -> None:
    """The weights go first, under a name of their own, so that `output` is a whole model at every moment."""
    if _state(output) != before:
        raise InputError(f"something else wrote {output} during the conversion, so it was left alone. Run it again.")
    weights = ended.converted.weights_file
    for name in filter(None, (weights, output.name)):
        with replacing(output.with_name(name)) as scratch:
            link_or_copy(folder / name, scratch)
    for name in set(ended.replaced_weights) - {weights}:
        output.with_name(name).unlink(missing_ok=True)


def _exit_code(problem: str, converted: ConvertedModel, trial: TrialBuild, require: Depth | None) -> ExitCode:
    if problem:
        return ExitCode.BREAKS if converted.could_run else ExitCode.INCOMPLETE
    is_excused = require is Depth.API or (trial.original_fails and require is None)
    return ExitCode.COMPATIBLE if trial.status is TrialStatus.PASSED or is_excused else ExitCode.INCOMPLETE

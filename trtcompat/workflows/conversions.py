"""For `upgrade`: give each model the converted file that a strongly typed release is to build, found or made."""

from dataclasses import dataclass
from pathlib import Path
from typing import get_args

import msgspec

from trtcompat.errors import InputError
from trtcompat.execution.converting import TrialStatus
from trtcompat.execution.model_reader import ModelReader, ReaderBug
from trtcompat.matrix.editing import converted_path, set_model_settings
from trtcompat.protocol.conversion import ORIGINAL_NAME, ORIGINAL_SHA256, PRECISION, ConversionChoices, LowPrecision
from trtcompat.store.settings import EnvironmentSpec, ModelSettings
from trtcompat.workflows.convert import convert_in_session
from trtcompat.workflows.models import name_of
from trtcompat.workflows.session import Session

Settings = dict[Path, ModelSettings]
_NOTHING_TO_CONVERT = (
    "nothing to convert: no model has a low `precision`. Run `trtcompat fix` first, or write "
    '`precision = "fp16"` under `[model."PATH.onnx"]` in trtcompat.toml'
)


@dataclass(frozen=True)
class _Facts:
    """What a model's file says of itself. All are empty for one that cannot be read, which its check then reports."""

    sha256: str = ""
    precisions: tuple[str, ...] = ()
    original_sha256: str = ""
    """This and the rest are set in a file that `convert` wrote."""
    original_name: str = ""
    converted_to: str = ""


class Conversions:
    def __init__(self, session: Session, root: Path) -> None:
        """Names in messages are relative to `root`."""
        self._session, self._root = session, root
        self._reader = ModelReader(session.executor.home, fresh=False)

    def pair(self, settings: Settings) -> Settings:
        """Set `to_model` where the settings leave it open and one of the other models is the conversion."""
        if len(settings) < 2:
            return settings
        facts = {path: self._facts(path) for path in settings}
        paired = dict(settings)
        for path, own in settings.items():
            if not own.to_model and (found := _conversion_of(path, own, facts)):
                self._session.say(f"{self._name(path)}: its conversion is {self._name(found)}")
                paired[path] = msgspec.structs.replace(own, to_model=str(found))
        return paired

    def make_missing(self, settings: Settings, trial_under: EnvironmentSpec | None) -> Settings:
        """Convert each model whose `precision` needs it, and record the result in the matrix file.

        A model that cannot be converted keeps its settings, so its check says that the precision is lost.
        """
        conversions = {Path(one.to_model).resolve() for one in settings.values() if one.to_model}
        wanted = {
            path: precision
            for path, own in settings.items()
            for precision in get_args(LowPrecision)
            if own.precision == precision and path.resolve() not in conversions
        }
        if not wanted:
            self._session.say(_NOTHING_TO_CONVERT)
        made = dict(settings)
        for path, precision in wanted.items():
            output = Path(settings[path].to_model or converted_path(path, precision))
            if self._is_due(path, precision, output) and self._make(
                path, precision, settings[path], output, trial_under
            ):
                made[path] = msgspec.structs.replace(settings[path], to_model=str(output))
        return made

    def _is_due(self, model: Path, precision: str, output: Path) -> bool:
        """Whether its conversion is missing, or is ours and was made from another version of it."""
        own = self._facts(model)
        if not own.sha256 or own.original_sha256 or precision in own.precisions:
            return False
        return not output.exists() or self._facts(output).original_sha256 not in ("", own.sha256)

    def _make(
        self,
        model: Path,
        precision: LowPrecision,
        settings: ModelSettings,
        output: Path,
        trial_under: EnvironmentSpec | None,
    ) -> bool:
        say, name = self._session.say, self._name(model)
        choices = ConversionChoices(
            precision, calibration_cache=settings.calibration_cache if precision == "int8" else ""
        )
        say(f"converting {name} to {precision.upper()}")
        try:
            done = convert_in_session(self._session, model, choices, settings, trial_under, output)
        except InputError as error:
            say(f"{name} was not converted: {str(error).removeprefix(f'{model}: ')}")
            return False
        if not done.written:
            say(f"{name} was not converted: {done.problem}")
            return False
        say(f"{name}: wrote {self._name(output)}")
        if done.trial.status is TrialStatus.NOT_RUN:
            say(f"{name}: the trial build of its conversion did not run: {done.trial.detail}")
        for warning in done.converted.warnings(precision):
            say(f"{name}: {warning}")
        file = self._session.options.matrix.file or self._root / "trtcompat.toml"
        if set_model_settings(file, model, {"precision": precision, "to_model": output}):
            say(f"{name}: recorded its conversion in {self._name(file)}")
        return True

    def _facts(self, path: Path) -> _Facts:
        try:
            file, found = self._reader.inspect(path)
        except (InputError, ReaderBug):
            return _Facts()
        origin = (found.metadata.get(key, "") for key in (ORIGINAL_SHA256, ORIGINAL_NAME, PRECISION))
        return _Facts(file.digest, found.precisions, *origin)

    def _name(self, path: Path) -> str:
        return name_of(path, self._root)


def _conversion_of(model: Path, settings: ModelSettings, facts: dict[Path, _Facts]) -> Path | None:
    """The file that has the usual name for the model's `precision`, or else the only one that says it came from it."""
    if settings.precision in facts[model].precisions:
        return None
    if settings.precision and (usual := converted_path(model, settings.precision)) in facts:
        return usual
    claims = [
        path
        for path, other in facts.items()
        if other.original_sha256
        and path != model
        and settings.precision in (None, other.converted_to)
        and (
            other.original_sha256 == facts[model].sha256
            or (path.parent, other.original_name) == (model.parent, model.name)
        )
    ]
    return claims[0] if len(claims) == 1 else None

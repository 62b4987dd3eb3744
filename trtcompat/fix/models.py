"""Find the models whose precision a build asks for, so that the matrix file can keep what the code gives up."""

import fnmatch
import functools
import os
import re
from collections.abc import Sequence
from pathlib import Path

from trtcompat.catalog.recipes import CONVERTIBLE_PRECISIONS
from trtcompat.fix.changes import LeftAlone
from trtcompat.matrix.model import Matrix
from trtcompat.scan.files import Kind, discover, kind_of
from trtcompat.text import UNKNOWN

__all__ = ["NETWORK_EDITS", "Models"]

NETWORK_EDITS = re.compile(rb"(?i)(?<=[.>])(?:get_?layer|mark_?output)\b|network\w*(?:\.|->)add\w+|network\[")
"""Code, in either language, that reaches into a parsed network or adds to it."""
_CONVERTED = re.compile(rf".*\.({'|'.join(CONVERTIBLE_PRECISIONS)})\.onnx")


class Models:
    def __init__(self, matrix: Matrix, paths: Sequence[Path], exclude: Sequence[str] = ()) -> None:
        self._matrix, self._paths, self._exclude = matrix, paths, exclude
        self._claimed: dict[Path, str] = {}

    @functools.cached_property
    def _models(self) -> list[Path]:
        """Also those that git ignores, as it does most models. The scan names a folder that cannot be read."""
        matrix = self._matrix
        files = discover(self._paths, self._exclude, lambda error: None, known_kinds=True, gitignore=False)
        named = [model for pattern in matrix.models for model in matrix.named_models(pattern)]
        found = {Path(os.path.abspath(path)) for path in (*files, *named) if kind_of(path) is Kind.ONNX}
        replacements = {matrix.settings_for(model, {}).to_model for model in found}
        return sorted(one for one in found if not _CONVERTED.fullmatch(one.name) and str(one) not in replacements)

    def built_by(self, file: Path, written: str | None, precision: str) -> tuple[Path, ...]:
        """Return the models that a build in `file` may be given, and that can be recorded with this precision.

        `written` is the model's path as the code gives it, with a NUL for each part that is known only at run time.
        """
        if written and _CONVERTED.fullmatch(written):
            raise LeftAlone("its model is named like a converted one; if it is, delete the flag yourself")
        if written and UNKNOWN not in written:
            model = self._named(file, written)
            if (recorded := self._precision_of(model)) not in (None, precision):
                raise LeftAlone(f"{model.name} is recorded with the precision {recorded}, not {precision}")
            return (model,)
        models = [model for model in self._matching(written) if self._precision_of(model) in (None, precision)]
        if not models:
            raise LeftAlone(
                f"no ONNX model was found whose precision could be recorded as {precision}. Put yours in the project, "
                'or name it as `[model."PATH.onnx"]` in trtcompat.toml, and run `fix` again'
            )
        return tuple(models)

    def choice_among(self, file: Path, written: str | None, precisions: Sequence[str]) -> str:
        """Return which of its several precisions a build is used with. Only the user can say, in the matrix file."""
        models = [self._named(file, written)] if written and UNKNOWN not in written else self._matching(written)
        recorded = {self._precision_of(model) for model in models}
        if None not in recorded and (chosen := next((one for one in precisions if one in recorded), None)):
            return chosen
        raise LeftAlone(
            f"the function can ask for {' or '.join(map(str.upper, precisions))}. Write the one that you deploy in "
            f'trtcompat.toml, as `precision = "{precisions[-1]}"` under `[model."*.onnx"]`, and run `fix` again'
        )

    def claim(self, models: Sequence[Path], precision: str) -> bool:
        """Reserve these models for one precision, since only one can be recorded. Return False if another has one."""
        if any(self._claimed.get(model, precision) != precision for model in models):
            return False
        self._claimed |= dict.fromkeys(models, precision)
        return True

    def _matching(self, written: str | None) -> list[Path]:
        pattern = "*" + re.sub(r"[*?[]", r"[\g<0>]", written or "").replace(UNKNOWN, "*").lstrip("./")
        return [model for model in self._models if fnmatch.fnmatchcase(model.as_posix(), pattern)]

    def _precision_of(self, model: Path) -> str | None:
        return self._claimed.get(model) or self._matrix.settings_for(model, {}).precision

    def _named(self, file: Path, written: str) -> Path:
        """The working folder is not known: try the project's root, the file's folder, and then the name alone."""
        places = [Path(os.path.abspath(folder / written)) for folder in (self._matrix.project, file.parent)]
        namesakes = [model for model in self._models if model.name == places[0].name]
        return next(filter(os.path.isfile, places), namesakes[0] if len(namesakes) == 1 else places[0])

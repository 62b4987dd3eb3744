"""A matrix that has been read and checked."""

import fnmatch
import glob
import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from trtcompat.catalog.machines import Platform
from trtcompat.errors import InputError, suggest
from trtcompat.releases import name_contradicts, parse_release
from trtcompat.store.settings import EnvironmentSpec, ModelSettings, Waiver

DEFAULT_TEST_TIMEOUT = 300.0
_PER_NAME = ("shapes", "min_shapes", "opt_shapes", "max_shapes", "input_ranges", "tolerances")


@dataclass(frozen=True)
class Matrix:
    root: Path
    """What the file's relative paths start from."""
    environments: dict[str, EnvironmentSpec]
    default: tuple[str, ...]
    file: Path | None = None
    shipped: dict[str, EnvironmentSpec] = field(default_factory=dict)
    """trtcompat's own environments, whose names work with any file."""
    tests: tuple[Path, ...] = ()
    test_timeout: float = DEFAULT_TEST_TIMEOUT
    wheelhouse: Path | None = None
    gpus: str = ""
    exclude: tuple[str, ...] = ()
    models: dict[str, dict[str, Any]] = field(default_factory=dict)
    """The settings given for each path pattern."""
    waivers: tuple[Waiver, ...] = ()
    was_named: bool = False
    """Whether the user chose the file, rather than leaving it to be found."""
    commands: tuple[str, ...] = ()
    """The project's own build commands, which `upgrade` runs under both releases."""
    platform: Platform = field(default_factory=Platform)
    """The machines that the project is deployed on."""
    packages: tuple[str, ...] = ()
    """What the project's tests and commands import, under whichever release."""

    @property
    def project(self) -> Path:
        """Where users' tests are run from."""
        return self.root.parent if self.root.name == "matrix" else self.root

    def environment(self, text: str) -> EnvironmentSpec:
        """An environment by name, or one made up for a release. One with no `packages` of its own gets the file's."""
        spec = self._environment(text)
        return spec if spec.packages or spec.python else msgspec.structs.replace(spec, packages=self.packages)

    def _environment(self, text: str) -> EnvironmentSpec:
        named = {**self.shipped, **self.environments}
        if spec := named.get(text):
            if spec.tensorrt and name_contradicts(text, parse_release(spec.tensorrt)):
                raise InputError(
                    f'{self.file}: the environment "{text}" is TensorRT {spec.tensorrt}, but its name reads as another '
                    "release, so a report on it would mislead. Rename it, or correct its `tensorrt`."
                )
            return spec
        try:
            return EnvironmentSpec(name=text, tensorrt=str(parse_release(text)))
        except InputError as error:
            if text[:1].isdigit() or text.startswith(("rtx-", "lean-", "dispatch-", "jetpack-", "ngc-")):
                raise
            raise InputError(f'"{text}" is neither an environment nor a release. {suggest(text, named)}') from error

    def matches(self, pattern: str, model: Path) -> bool:
        """Only `*` and `?` are special. A model that is a link matches by either of its paths."""
        anchored = os.path.normpath(self.root / pattern).replace("[", "[[]")
        spellings = (os.path.abspath(model), model.parent.resolve() / model.name, model.resolve())
        return any(fnmatch.fnmatchcase(str(path), anchored) for path in spellings)

    def named_models(self, pattern: str) -> list[Path]:
        """The ONNX files that a pattern leads to, also through links to folders."""
        found = glob.glob(pattern.replace("[", "[[]"), root_dir=self.root)
        return sorted(Path(os.path.normpath(self.root / name)) for name in found if name.lower().endswith(".onnx"))

    def settings_for(self, model: Path, overrides: dict[str, Any], start: ModelSettings | None = None) -> ModelSettings:
        """Apply every matching pattern in the file's order, and then the overrides, to `start` or to the defaults."""
        settings = start or ModelSettings()
        for pattern, given in self.models.items():
            if self.matches(pattern, model):
                settings = override(settings, given)
        return override(settings, overrides)


def override(settings: ModelSettings, given: dict[str, Any]) -> ModelSettings:
    merged = {key: {**getattr(settings, key), **value} if key in _PER_NAME else value for key, value in given.items()}
    return msgspec.structs.replace(settings, **merged)

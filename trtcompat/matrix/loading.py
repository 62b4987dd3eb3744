"""Find and read a matrix file. Every problem in it is reported at once, by file and key."""

import dataclasses
import functools
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec

from trtcompat.catalog.machines import Platform
from trtcompat.errors import InputError, suggest
from trtcompat.matrix.model import DEFAULT_TEST_TIMEOUT, Matrix
from trtcompat.matrix.shapes import parse_shapes
from trtcompat.matrix_search import named_matrix_file, nearest_matrix_file
from trtcompat.releases import parse_release
from trtcompat.store.settings import EnvironmentSpec, ModelSettings, Profile, Seconds, Tolerance, Waiver

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

SCHEMA_VERSION = 1
_NAME = re.compile(r"[A-Za-z0-9][\w.-]*", re.ASCII)


class _File(msgspec.Struct):
    schema_version: int = SCHEMA_VERSION
    default: tuple[str, ...] = ()
    tests: tuple[str, ...] = ()
    commands: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    test_timeout: Seconds = DEFAULT_TEST_TIMEOUT
    wheelhouse: str = ""
    gpus: str = ""
    exclude: tuple[str, ...] = ()
    env: dict[str, Any] = {}
    model: dict[str, Any] = {}
    waive: list[Any] = []
    platform: dict[str, Any] = {}


class _Platform(msgspec.Struct):
    gpus: tuple[str, ...] = ()
    driver: str = ""
    python: str = ""
    glibc: str = ""


class _Number(float):
    """A TOML float that remembers its spelling, so that the release 10.10 is never taken for 10.1."""

    def __init__(self, text: str) -> None:
        self.text = text


def load_matrix(file: Path | None = None, start: Path | None = None) -> Matrix:
    """Read `file`, else $TRTCOMPAT_MATRIX, else the nearest matrix file from `start` upward, else the shipped one."""
    start = (start or Path.cwd()).resolve()
    if file := named_matrix_file(file):
        return dataclasses.replace(_Reader(file).matrix(_shipped()), was_named=True)
    return nearest_matrix(start) or dataclasses.replace(_shipped(), root=start, file=None)


def nearest_matrix(start: Path, unless: Path | None = None) -> Matrix | None:
    """Read the nearest matrix file from `start` up to its repository's root, if there is one but `unless`."""
    file = nearest_matrix_file(start)
    return _Reader(file).matrix(_shipped()) if file and not (unless and file.samefile(unless)) else None


def read_model_settings(given: dict[str, Any]) -> dict[str, Any]:
    """Check and convert a caller's settings as those of a `[model]` table are. Paths start from the working folder."""
    reader = _Reader(None)
    settings = reader.model("", given)
    reader.raise_problems()
    return settings


@functools.cache
def _shipped() -> Matrix:
    in_wheel = Path(__file__).with_name("trtcompat.toml")
    return _Reader(in_wheel if in_wheel.exists() else Path(__file__).parents[2] / "matrix/trtcompat.toml").matrix(None)


def _parse(file: Path) -> Any:
    try:
        table = tomllib.loads(file.read_text(encoding="utf-8-sig"), parse_float=_Number)
    except OSError as error:
        raise InputError(f"{file}: {error.strerror}. Name a matrix file.") from None
    except UnicodeDecodeError:
        raise InputError(f"{file}: not UTF-8, which TOML requires. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{file}: not valid TOML: {error}.") from None
    if file.name == "pyproject.toml" or "tool" in table:
        tool = table.get("tool")
        return tool.get("trtcompat", {}) if isinstance(tool, dict) else tool or {}
    return table


def _text(value: Any) -> Any:
    return value.text if isinstance(value, _Number) else str(value) if type(value) is int else value


def _listed(value: Any) -> Any:
    return [_text(item) for item in value] if isinstance(value, list) else [_text(value)]


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return float(value) if isinstance(value, _Number) else value


def _shapes(value: Any) -> Any:
    if isinstance(value, dict):
        return value
    return {name: shape for text in _listed(value) for name, shape in parse_shapes(str(text)).items()}


def _requirements(value: Any) -> list[str]:
    from packaging.requirements import InvalidRequirement, Requirement

    try:
        return [str(Requirement(str(text))) for text in _listed(value)]
    except InvalidRequirement as error:
        raise InputError(f"not a package requirement: {str(error).splitlines()[0]}.") from None


class _Reader:
    def __init__(self, file: Path | None) -> None:
        self.file = file
        self.root = file.resolve().parent if file else Path.cwd()
        self.problems: list[str] = []

    def matrix(self, shipped: Matrix | None) -> Matrix:
        assert self.file is not None
        listed = dict.fromkeys(("default", "tests", "commands", "exclude"), _listed)
        top = _File(**self._table("", _parse(self.file), _File, gpus=_text, packages=_requirements, **listed))
        if top.schema_version > SCHEMA_VERSION:
            raise InputError(f"{self.file}: schema_version {top.schema_version} needs a newer trtcompat: upgrade it.")
        own = {name: self._environment(name, table) for name, table in _undotted(top.env).items()}
        matrix = Matrix(
            root=self.root,
            file=self.file,
            environments=own or (shipped.environments if shipped else {}),
            shipped=shipped.environments if shipped else {},
            default=top.default or tuple(own) or (shipped.default if shipped else ()),
            tests=tuple(self.root / path for path in top.tests),
            test_timeout=top.test_timeout,
            wheelhouse=self.root / top.wheelhouse if top.wheelhouse else None,
            gpus=top.gpus,
            exclude=top.exclude,
            commands=top.commands,
            packages=top.packages,
            models={pattern: self.model(f'model."{pattern}"', table) for pattern, table in top.model.items()},
            waivers=tuple(self._waiver(f"waive[{index}]", table) for index, table in enumerate(top.waive)),
            platform=self._platform(top.platform),
        )
        for name in top.default:
            try:
                matrix.environment(name)
            except InputError as error:
                self._problem("default", str(error))
        self.raise_problems()
        return matrix

    def raise_problems(self) -> None:
        if self.problems:
            raise InputError("\n".join(self.problems))

    def _problem(self, key: str, message: str) -> None:
        self.problems.append(": ".join(map(str, filter(None, (self.file, key.removeprefix("."), message)))))

    def _table(self, where: str, table: Any, kind: Any, **adapt: Callable[[Any], Any]) -> dict[str, Any]:
        """The table's valid entries, converted to the types of `kind`'s fields."""
        if not isinstance(table, dict):
            self._problem(where, f"expected a table, such as [{where or 'tool.trtcompat'}].")
            return {}
        types = {field.name: field.type for field in msgspec.structs.fields(kind) if field.name != "name"}
        values = {}
        for spelled, value in table.items():
            key = spelled.replace("-", "_")
            path = f"{where}.{spelled}" if where else spelled
            if key not in types:
                self._problem(where, f'unknown key "{spelled}". {suggest(key, types)}')
                continue
            try:
                nested = key in ("env", "model", "platform")  # Their numbers must keep their spelling a little longer.
                adapted = adapt[key](value) if key in adapt else value
                values[key] = msgspec.convert(adapted if nested else _plain(adapted), types[key])
            except msgspec.ValidationError as error:
                choices = [str(choice) for choice in _choices(types[key])]
                self._problem(path, f"{error}." + (f" {suggest(str(value), choices)}" if choices else ""))
            except InputError as error:
                self._problem(path, str(error))
        return values

    def _path(self, value: Any) -> Any:
        return os.path.normpath(self.root / os.path.expanduser(value)) if isinstance(value, str) else value

    def _paths(self, value: Any) -> list[Any]:
        return [self._path(item) for item in _listed(value)]

    def _environment(self, name: str, table: Any) -> EnvironmentSpec:
        where, before = f"env.{name}", len(self.problems)
        given = self._table(
            where,
            table,
            EnvironmentSpec,
            tensorrt=lambda value: str(parse_release(str(_text(value)))),
            python_version=_text,
            packages=_requirements,
        )
        spec = EnvironmentSpec(name=name, **given)
        if not _NAME.fullmatch(name):
            self._problem(where, "a name may hold only letters, digits, dots, dashes and underscores.")
        if spec.prefix and not spec.python:
            spec = msgspec.structs.replace(spec, python="python3")
        elif "/" in spec.python and not spec.prefix:
            spec = msgspec.structs.replace(spec, python=self._path(spec.python))
        if not (spec.tensorrt or spec.python) and len(self.problems) == before:
            self._problem(where, 'say what it is: tensorrt = "10.16", or python = "/path/to/python".')
        if (
            spec.tensorrt
            and spec.cuda
            and not spec.python
            and spec.cuda not in parse_release(spec.tensorrt).cuda_majors
        ):
            self._problem(
                f"{where}.cuda", f"TensorRT {spec.tensorrt} has no wheels for CUDA {spec.cuda}: leave it out."
            )
        return spec

    def model(self, where: str, table: Any) -> dict[str, Any]:
        shapes = dict.fromkeys(("shapes", "min_shapes", "opt_shapes", "max_shapes"), _shapes)

        def profiles(value: Any) -> Any:
            rows = enumerate(value if isinstance(value, list) else [value])
            return [self._table(f"{where}.profiles[{index}]", row, Profile, **shapes) for index, row in rows]

        def tolerances(value: Any) -> Any:
            if not isinstance(value, dict):
                return value
            return {name: self._table(f"{where}.tolerances.{name}", row, Tolerance) for name, row in value.items()}

        return self._table(
            where,
            table,
            ModelSettings,
            tolerances=tolerances,
            to_model=self._path,
            metric=self._path,
            calibration_cache=self._path,
            profiles=profiles,
            **shapes,
            **dict.fromkeys(("input_formats", "output_formats", "tactic_sources", "not_honoured"), _listed),
            **dict.fromkeys(("inputs", "plugins", "to_plugins"), self._paths),
        )

    def _platform(self, table: Any) -> Platform:
        versions = dict.fromkeys(("driver", "python", "glibc"), _text)
        try:
            return Platform(**self._table("platform", table, _Platform, gpus=_listed, **versions))
        except InputError as error:
            self._problem("platform", str(error))
            return Platform()

    def _waiver(self, where: str, table: Any) -> Waiver:
        waiver = Waiver(**self._table(where, table, Waiver))
        if not (waiver.rule.strip() and waiver.reason.strip()):
            self._problem(where, 'a waiver needs rule = "..." and reason = "...".')
        if not (waiver.subject.strip() and waiver.file.strip()):
            self._problem(where, "an empty subject or file matches nothing: give a pattern, or leave the key out.")
        return waiver


def _choices(kind: Any) -> list[Any]:
    """The values that a Literal, or an optional one, allows."""
    arguments = getattr(kind, "__args__", ())
    return [value for item in arguments for value in ([item] if isinstance(item, str | int) else _choices(item))]


def _undotted(tables: dict[str, Any]) -> dict[str, Any]:
    """TOML reads [env.rtx-1.4] as the table 4 inside rtx-1. No setting starts with a digit, so join them again."""
    joined = {}
    for name, table in tables.items():
        inner = {key: value for key, value in table.items() if key[:1].isdigit()} if isinstance(table, dict) else {}
        if not inner or len(inner) < len(table):
            joined[name] = {key: value for key, value in table.items() if key not in inner} if inner else table
        joined.update(_undotted({f"{name}.{key}": value for key, value in inner.items()}))
    return joined

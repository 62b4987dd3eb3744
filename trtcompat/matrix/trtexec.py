"""Read the model and its settings from a trtexec command line. What shapes the engine and has no setting is listed."""

import itertools
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from trtcompat.catalog.tables import Domain, load_table
from trtcompat.errors import InputError, suggest
from trtcompat.matrix.shapes import parse_shapes
from trtcompat.protocol.values import MEMORY_POOLS
from trtcompat.releases import Flavor
from trtcompat.store.settings import ModelSettings, Profile
from trtcompat.text import UNKNOWN

# These say how an engine is run, timed, logged or stored, and leave what it computes alone.
_IRRELEVANT = re.compile(
    r"--(dump|export|save|time|timing|avg|percentile|warmUp|duration|iterations|sleep|idle|streams|infStreams|threads"
    r"|verbose|profilingVerbosity|nvtxMode|(use|no)(CudaGraph|SpinWait|DataTransfers|ManagedMemory|BuilderCache"
    r"|CompilationCache|Profile)|includeDataTransfers|exposeDMA|separateProfileRun|skipInference|buildOnly|device$"
    r"|explicitBatch|loadInputs|loadRefOutputs|refPair|atol|rtol|accuracy|monitorMemory|minTiming|temp|asyncFileReader"
    r"|allocationStrategy|persistentCacheRatio|cpuOnly)"
)
_MEBIBYTES = {"B": 2**-20, "K": 2**-10, "M": 1, "G": 2**10}
_COMPATIBILITY = {"none": None, "ampere+": "ampere+", "samecomputecapability": "same-compute-capability"}
_SHAPES = {"--minShapes": "min_shapes", "--optShapes": "opt_shapes", "--maxShapes": "max_shapes"}
_ALL_SHAPES = ("shapes", *_SHAPES.values(), "profiles")
_HALF_FLAGS = ("--fp16", "--bf16")
_PRECISION_FLAGS = (*_HALF_FLAGS, "--int8", "--fp8", "--int4", "--best", "--noTF32")


@dataclass(frozen=True)
class TrtexecBuild:
    model: Path
    settings: dict[str, Any]

    def under(self, own: Mapping[str, Any]) -> dict[str, Any]:
        """Its settings with the user's `own` on top. Any shapes or inputs of theirs replace all its shapes."""
        gives_shapes = not own.keys().isdisjoint((*_ALL_SHAPES, "inputs"))
        return {name: one for name, one in self.settings.items() if not (gives_shapes and name in _ALL_SHAPES)} | {
            **own
        }


def split_line(line: str) -> list[str]:
    """The arguments of a line as it is typed in a shell, with or without the program's name."""
    try:
        words = shlex.split(re.sub(r"\\\r?\n", " ", line))
    except ValueError as error:
        raise InputError(f"the trtexec line cannot be read: {str(error).lower()}. Check its quotes.") from None
    words = list(itertools.takewhile(lambda word: not word.startswith("#"), words))
    if variable := next((word for word in words if "$" in word), None):
        raise InputError(f"the trtexec line has a shell variable in {variable}: write its value there.")
    return words[1:] if words and not words[0].startswith("-") else words


def read_arguments(arguments: Sequence[str], folder: Path) -> TrtexecBuild:
    """Paths are relative to `folder`. Raises InputError for a mistyped line, or one that builds nothing."""
    reader = _Reader(folder)
    for argument in arguments:
        option, _, value = argument.partition("=")
        try:
            reader.read(option, value)
        except InputError:
            raise
        except (ValueError, KeyError):
            raise InputError(f"cannot read {argument}: see `trtexec --help` for its values.") from None
    if reader.model is None:
        raise InputError("the trtexec line builds no ONNX model: it needs --onnx=FILE.")
    settings = reader.settings()
    try:
        msgspec.convert(msgspec.to_builtins(settings), ModelSettings)
    except msgspec.ValidationError as error:
        raise InputError(f"the trtexec line has a value that is not allowed: {error}.") from None
    return TrtexecBuild(reader.model, settings)


class _Reader:
    def __init__(self, folder: Path) -> None:
        self.model: Path | None = None
        self._folder, self._flags = folder, set[str]()
        self._given: dict[str, Any] = {"typing": "weak"}
        self._profiles: dict[int, dict[str, Any]] = {}
        self._profile = 0
        self._not_honoured: list[str] = []

    def read(self, option: str, value: str) -> None:
        spelled = "=".join(filter(None, (option, value)))
        if UNKNOWN not in option and option not in (known := _known_options()):
            hint = "Join a value to its option with =." if option[:1] != "-" else suggest(option, known)
            raise InputError(f'trtexec has no option "{option}". {hint}')
        if _IRRELEVANT.match(option):
            return
        if UNKNOWN in spelled or not self._take(option, value):
            self._not_honoured.append(spelled.replace(UNKNOWN, "..."))

    def _take(self, option: str, value: str) -> bool:
        """Whether a setting stands for all that the option says."""
        given, items = self._given, [item for item in value.split(",") if item]
        match option:
            case "--onnx":
                self.model = Path(self._path(value))
            case "--profile":
                self._profile = int(value)
            case "--minShapes" | "--optShapes" | "--maxShapes":
                self._profiles.setdefault(self._profile, {})[_SHAPES[option]] = parse_shapes(value)
            case "--shapes":
                given["shapes"] = parse_shapes(value)
            case "--stronglyTyped":
                given["typing"] = "strong"
            case "--workspace" | "--memPoolSize":
                pools = dict(item.split(":") for item in items) if option == "--memPoolSize" else {"workspace": value}
                sizes = {name: _mebibytes(size) for name, size in pools.items() if name in MEMORY_POOLS}
                given["memory_pools"] = given.get("memory_pools", {}) | sizes
                return len(sizes) == len(pools)
            case "--builderOptimizationLevel":
                given["optimization_level"] = int(value)
            case "--inputIOFormats" | "--outputIOFormats":
                given[f"{option[2:].removesuffix('IOFormats')}_formats"] = tuple(item.lower() for item in items)
            case "--tacticSources":
                given["tactic_sources"] = tuple(item.upper().replace("CUBLASLT", "CUBLAS_LT") for item in items)
            case "--sparsity":
                given["sparsity"] = {"disable": False, "enable": True, "force": True}[value]
                return value != "force"  # That one overwrites the weights.
            case "--plugins" | "--staticPlugins" | "--dynamicPlugins":
                given["plugins"] = (*given.get("plugins", ()), self._path(value))
            case "--versionCompatible" | "--vc":
                given["version_compatible"] = True
            case "--hardwareCompatibilityLevel":
                given["hardware_compatibility"] = _COMPATIBILITY[value.lower()]
            case "--calib":
                given["calibration_cache"] = self._path(value)
            case _:
                self._flags.add(option)
                return option in _PRECISION_FLAGS
        return True

    def settings(self) -> dict[str, Any]:
        given, (precision, other_flags) = dict(self._given), self._precision()
        if profiles := [self._profiles[index] for index in sorted(self._profiles)]:
            given.pop("shapes", None)  # Beside a profile, those are only the shapes that trtexec times.
            given |= {**profiles[0], "profiles": tuple(Profile(**one) for one in profiles[1:])}
        if precision == "int8" and (fallback := next((one for one in other_flags if one in _HALF_FLAGS), None)):
            given["int8_fallback"] = fallback[2:]
            other_flags.remove(fallback)
        given |= {"precision": precision, "not_honoured": (*self._not_honoured, *other_flags)}
        return {name: value for name, value in given.items() if value not in (None, ())}

    def _precision(self) -> tuple[str | None, list[str]]:
        """A build is checked at one precision. Without a calibration cache, --int8 leaves INT8 to the graph's Q/DQ."""
        flags = self._flags | ({"--fp16", "--int8"} if "--best" in self._flags else set())
        order = [*(["--int8"] if "calibration_cache" in self._given else []), *_HALF_FLAGS, "--int8", "--noTF32"]
        chosen = next((flag for flag in order if flag in flags), None)
        others = [flag for flag in _PRECISION_FLAGS if flag in flags and flag not in (chosen, "--best")]
        return "fp32" if chosen == "--noTF32" else chosen and chosen[2:], others

    def _path(self, value: str) -> str:
        if not value:
            raise ValueError(value)
        return os.path.normpath(self._folder / os.path.expanduser(value))


def _known_options() -> list[str]:
    """Those of any release."""
    return [name for name in load_table(Domain.TRTEXEC).union([Flavor.FULL]) if "=" not in name]


def _mebibytes(size: str) -> float:
    unit = size[-1:].upper()
    return float(size[:-1]) * _MEBIBYTES[unit] if unit.isalpha() else float(size)

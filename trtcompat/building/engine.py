"""Build an engine in a precision: by a builder flag where TensorRT has one, and from a converted model where not."""

import contextlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, cast, get_args

from trtcompat.building.profiles import GivenProfile, add_profile, read_profiles
from trtcompat.building.routes import Route, choose_route, plan_for
from trtcompat.building.timing_cache import using_timing_cache
from trtcompat.caching.leases import Leases
from trtcompat.errors import InputError, TensorRTError, UnsupportedError, suggest
from trtcompat.protocol.conversion import ConversionChoices, LowPrecision
from trtcompat.protocol.values import Precision
from trtcompat.quirks import Quirk, times_tactics
from trtcompat.runtime.depth import why_no_builds
from trtcompat.runtime.engines import Build, meaningful
from trtcompat.runtime.lines import ApiLine, detect
from trtcompat.worker.calibrator import cache_calibrator
from trtcompat.worker.plugins import register_built_in

FilePath = str | os.PathLike[str]
_PRECISIONS = get_args(Precision)
_NEEDED_PACKAGES = ("onnx", "onnx_ir", "onnxruntime")


def build_engine(
    model: FilePath,
    precision: Precision = "tf32",
    *,
    inputs: FilePath | Mapping[str, Any] | Iterable[Any] | None = None,
    profiles: GivenProfile | Sequence[GivenProfile] = (),
    calibration_cache: FilePath | None = None,
    timing_cache: FilePath | None = None,
    configure: Callable[[Any, Any], object] | None = None,
    max_error: float | None = None,
    keep: Sequence[str] = (),
    line: ApiLine | None = None,
) -> bytes:
    """Build an ONNX file under the installed TensorRT, and return the serialized engine.

    On TensorRT 8 and 10, `precision` sets a builder flag. On 11 and RTX, which have none, the model is converted and
    verified as `trtcompat convert` does, and the result is cached. So is INT8 without a `calibration_cache` everywhere.

    `inputs` are samples for the conversion: a path as for `--inputs`, a mapping from input names to arrays, or any
    number of those. For a model with one input, a sample may be an array. `max_error` and `keep` are `convert`'s.
    `profiles` is one or more mappings from an input's name to its (min, opt, max) shapes, or to its values if it is a
    shape tensor. The default is the narrowest that admits `inputs`.
    `timing_cache` is a file that is read if it exists, and written afterwards. RTX times nothing, and ignores it.
    `configure(config, network)` is called last before the build.

    Raises InputError for a bad argument or file, ConversionError if the model cannot be made accurate,
    UnsupportedError if this TensorRT cannot build here, and TensorRTError if it refuses the model.
    """
    path, given_profiles = _checked_model(model), read_profiles(profiles)
    _check_precision(precision, calibration_cache)
    line = line or detect()
    if obstacle := why_no_builds(line):
        raise UnsupportedError(f"TensorRT {line.release} cannot build here: {obstacle}.")
    if missing := [name for name in _NEEDED_PACKAGES if not importlib.util.find_spec(name)]:
        raise UnsupportedError(f"build_engine needs {', '.join(missing)}: install trtcompat in {sys.executable}.")
    from trtcompat.building.source import open_source

    cache = os.fspath(calibration_cache or "")
    with contextlib.closing(Leases()) as leases:  # A conversion is not pruned from the cache before it is parsed.
        with open_source(path, inputs, given_profiles) as source:
            in_graph, route = source.precisions, choose_route(line, precision, source.precisions, bool(cache))
            if route is Route.CONVERSION:
                patterns = (keep,) if isinstance(keep, str) else tuple(keep)
                choices = ConversionChoices(cast(LowPrecision, precision), max_error, patterns, cache)
                path = source.converted(choices, leases)
            chosen_profiles, convolved = source.profiles, source.convolved
        plan = plan_for(line, route, precision, in_graph)
        register_built_in(line)
        build = Build(line, strongly_typed=plan.typing == "strong")
        parser = line.module.OnnxParser(build.network, build.log.logger)  # It owns the weights until the build ends.
        is_parsed = parser.parse_from_file(str(path))
    if not is_parsed:
        cause = meaningful(parser.get_error(0).desc().splitlines()) if parser.num_errors else build.log.first_error()
        raise TensorRTError(f"TensorRT {line.release} cannot parse {path}: {cause}")
    for profile in chosen_profiles:
        add_profile(build, profile)
    for flag in plan.flags:
        build.config.set_flag(getattr(line.module.BuilderFlag, flag))
    if precision == "fp32":
        build.config.clear_flag(line.module.BuilderFlag.TF32)
    if route is Route.FLAG and cache:
        calibrator = cache_calibrator(line, Path(cache), convolved)  # Held here: `config` may not keep it alive.
        build.config.int8_calibrator = calibrator
    if configure:
        configure(build.config, build.network)
    is_timed = times_tactics(line.release)
    with using_timing_cache(build, Path(timing_cache)) if timing_cache and is_timed else contextlib.nullcontext():
        try:
            return bytes(build.plan())
        except TensorRTError as error:
            is_known = "int8" in plan.precisions and convolved and line.has_quirk(Quirk.NO_INT8_CONVOLUTIONS)
            hint = f" ({Quirk.NO_INT8_CONVOLUTIONS.value}.)" if is_known else ""
            raise type(error)(f"TensorRT {line.release} cannot build {path}: {error}{hint}") from None


def _checked_model(model: object) -> Path:
    if not isinstance(model, str | os.PathLike):
        raise InputError(f"the model must be the path of an ONNX file, not a {type(model).__name__}: save it first.")
    return Path(model)


def _check_precision(precision: str, calibration_cache: FilePath | None) -> None:
    if precision not in _PRECISIONS:
        raise InputError(f'there is no precision "{precision}". {suggest(str(precision).lower(), _PRECISIONS)}')
    if calibration_cache and precision != "int8":
        raise InputError('a calibration cache holds INT8 scales: give it with precision="int8", or leave it out.')

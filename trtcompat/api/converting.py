"""`api.convert`."""

import math
from numbers import Real

from trtcompat.api import arguments
from trtcompat.api.arguments import FilePath, Texts
from trtcompat.api.options import ConvertOptions, Unpack, model_choices, refuse_unknown, run_options
from trtcompat.errors import InputError
from trtcompat.protocol.conversion import ConversionChoices, LowPrecision
from trtcompat.releases import Release
from trtcompat.workflows import convert as workflow
from trtcompat.workflows.convert import Conversion

__all__ = ["Conversion", "convert"]


@arguments.own_errors()
def convert(
    model: FilePath,
    precision: LowPrecision,
    *,
    out: FilePath | None = None,
    calibration_cache: FilePath | None = None,
    max_error: float | None = None,
    keep: Texts = (),
    target: str | Release | None = None,
    **options: Unpack[ConvertOptions],
) -> Conversion:
    """Convert an FP32 ONNX model, verify the result on the CPU, and try it in a build under `target`.

    The converted model is written to the file `out`, unless the result has a `problem`. With no `out` all the work is
    done, and only the result is kept. `keep` names the nodes or operators that stay in FP32.
    """
    refuse_unknown(options, ConvertOptions, convert)
    if (path := arguments.one_path(model, "model")).is_dir():
        raise InputError(f"{path} is a folder: convert takes one .onnx file.")
    if not (max_error is None or (isinstance(max_error, Real) and 0 <= max_error < math.inf)):
        raise arguments.wrong_argument("max_error", "a number from 0", max_error)
    choices = ConversionChoices(
        precision,
        None if max_error is None else float(max_error),
        arguments.many_texts(keep, "keep"),
        str(arguments.optional_path(calibration_cache, "calibration_cache") or ""),
    )
    return workflow.convert(
        path,
        choices,
        run_options(options, None),
        output=arguments.optional_path(out, "out"),
        overrides=model_choices(options).overrides,
        target=arguments.release_name(target or "", "target"),
    )

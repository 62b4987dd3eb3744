"""Judge the precision flags that are gone since an earlier run. With nothing in their place, engines are FP32."""

import dataclasses
from collections.abc import Iterator
from pathlib import Path

from trtcompat.compare.rules import ERROR, model_finding
from trtcompat.findings import Finding
from trtcompat.matrix.editing import converted_path
from trtcompat.store.observations import PrecisionFlag, Run

FLAG_REMOVED = "precision-flag-removed"
_REMEDY = (
    'Record the precision in trtcompat.toml, as `precision = "{}"` under `[model."NAME.onnx"]`. Then run `upgrade '
    '--convert`, and make the build load the converted file. If FP32 is what you want, record `precision = "fp32"`. '
    f"If the model is converted elsewhere, waive `{FLAG_REMOVED}`."
)


def judge_removed_flags(run: Run) -> Iterator[Finding]:
    """A run that did not finish may lack the very models that would answer for a flag, and is never compatible."""
    recorded = run.scan.recorded_precisions if run.scan else {}
    for flag in run.past.removed_flags if run.past and not run.unfinished else ():
        if not (has_conversion(flag, run) or recorded.keys() & _models_of(flag, run)):
            kind, models = flag.precision.upper(), " or ".join(flag.models) or "any model"
            message = (
                f"{flag.finding.subject} asked for {kind} here in an earlier run, and no longer does. There is no "
                f"conversion or recorded precision for {models}, so its engine would silently compute in FP32"
            )
            finding = model_finding(
                FLAG_REMOVED, ERROR, flag.finding.subject, message, flag.finding.release, _REMEDY.format(flag.precision)
            )
            yield dataclasses.replace(finding, location=flag.finding.location)


def has_conversion(flag: PrecisionFlag, run: Run) -> bool:
    """Whether a model that the flag may have applied to has a converted file, or is in low precision itself."""
    names, files = _models_of(flag, run), {one.model.name: one.model for one in run.comparisons}
    models = [model for name, model in files.items() if name in names]
    return any(
        model.is_converted or str(converted_path(Path(model.name), flag.precision)) in files for model in models
    ) or bool(models and all(flag.precision in model.target.precisions for model in models))


def _models_of(flag: PrecisionFlag, run: Run) -> set[str]:
    """All the project's models, unless the flag named some that are still there."""
    every = {*(one.model.name for one in run.comparisons), *(run.scan.recorded_precisions if run.scan else ())}
    return every.intersection(flag.models) or every

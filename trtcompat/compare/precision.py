"""Judge whether a model keeps the low precision that it had, or that was asked for."""

import shlex
from pathlib import PurePath
from typing import get_args

from trtcompat.compare.numerics.levels import QUANTIZED
from trtcompat.compare.pair import Answer, Pair
from trtcompat.compare.rules import ERROR, WARNING
from trtcompat.protocol import Depth
from trtcompat.protocol.conversion import LowPrecision
from trtcompat.protocol.values import UNDISCLOSED
from trtcompat.quirks import Quirk, has_quirk
from trtcompat.store.observations import Model, ModelFile, Side
from trtcompat.store.settings import Check
from trtcompat.text import plural

_BELOW_FP32 = {"fp16", "bf16", *QUANTIZED}


def judge_precision(pair: Pair) -> Answer | None:
    seen = pair.seen
    if seen.target.built.is_stored:
        return _judge_stored_engines(pair)
    old, new = _allowed(seen.source, seen.model.source), _allowed(seen.target, seen.model.target)
    if new is None:
        return None
    asked, had = _BELOW_FP32 & {str(seen.model.settings.precision)}, _BELOW_FP32 & set(old or ())
    is_calibrated = "int8" in asked - set(new) and not _is_always_strongly_typed(seen.target)
    if is_calibrated:
        reason = f"{pair.new} would get its INT8 from your calibrator, and the engine that was checked has none"
        remedy = "Name the file that your calibrator wrote as the model's `calibration_cache` in trtcompat.toml."
        return Answer(reason, (pair.gap(reason, remedy, Depth.BUILD, "precision-unchecked"),))
    if lost := sorted(asked - set(new)) or ([] if _BELOW_FP32 & set(new) else sorted(had)):
        return _lost(pair, lost[0], _describe(seen.target, new))
    before = "" if old is None else f"{_describe(seen.source, old)} -> "
    text, layers = (
        before + _describe(seen.target, new),
        [side.ran.layer_precisions for side in (seen.source, seen.target)],
    )
    if _BELOW_FP32 & layers[0].keys() and layers[1].keys() == {"fp32"}:
        message = f"{pair.new} was allowed a low precision, but its builder gave it to no layer: {text}"
        return Answer(text, (pair.finding("precision-unused", WARNING, message),), changed=True)
    return Answer(text, changed=False)


def _judge_stored_engines(pair: Pair) -> Answer | None:
    """Only their layers can say, and those do only in an engine that was built with detailed profiling verbosity."""
    if not pair.both_ran:
        return None
    sides, asked = (pair.seen.source, pair.seen.target), _BELOW_FP32 & {str(pair.seen.model.settings.precision)}
    old, new = (set(side.ran.layer_precisions) or {UNDISCLOSED} for side in sides)
    text = " -> ".join(_describe(side, (UNDISCLOSED,)) for side in sides)
    lost = (asked - new) or (set() if _BELOW_FP32 & new else _BELOW_FP32 & old)
    if lost and UNDISCLOSED not in new:
        kind = min(lost)
        remedy = f"Build it from a model that is in {kind.upper()} itself, which `trtcompat convert` makes."
        finding = pair.finding("precision-lost", ERROR, f"{kind.upper()} is lost: {text}", remedy)
        return Answer(finding.message, (finding,), changed=True)
    if lost or (UNDISCLOSED in old and not _BELOW_FP32 & new):
        # The harm of a lost precision is a slower engine, which the latency check sees for itself.
        needs = None if Check.LATENCY in pair.planned.checks else Depth.EXECUTE
        reason = "the engines do not say which precision they compute in"
        remedy = "Build them with detailed profiling verbosity, which trtexec calls --profilingVerbosity=detailed."
        return Answer(reason, (pair.gap(reason, remedy, needs, "precision-unchecked"),))
    return Answer(text, changed=False)


def _allowed(side: Side, file: ModelFile) -> tuple[str, ...] | None:
    """The precisions that the engine may compute in. Under a strongly typed release that takes no build to know."""
    if side.built.ports:
        return side.built.precisions
    return file.precisions if _is_always_strongly_typed(side) else None


def _is_always_strongly_typed(side: Side) -> bool:
    release = side.environment.parsed_release
    return bool(release and has_quirk(Quirk.ALWAYS_STRONGLY_TYPED, release))


def _describe(side: Side, allowed: tuple[str, ...]) -> str:
    """Such as "FP16 (63 of 64 layers), FP32 (1)" if the engine was inspected, and "FP16 and FP32" if not."""
    layers = sorted(side.ran.layer_precisions.items(), key=lambda item: (item[0] == UNDISCLOSED, -item[1]))
    if not layers or layers[0][0] == UNDISCLOSED:
        names = [_spelled(name) for name in allowed if not (name == "fp32" and "tf32" in allowed)]
        return " and ".join(names) or "no floating point"
    (commonest, count), total = layers[0], sum(count for _, count in layers)
    others = "".join(f", {_spelled(name)} ({count})" for name, count in layers[1:])
    return f"{commonest.upper()} ({count} of {plural(total, 'layer')}){others}"


def _spelled(precision: str) -> str:
    return precision if precision == UNDISCLOSED else precision.upper()


def _model_file(model: Model) -> str:
    """The ONNX file as the user would type it. A model's name can say more, such as a profile or a command."""
    path = PurePath(model.source.file.path)
    spellings = (str(PurePath(*path.parts[start:])) for start in range(len(path.parts)))
    name = next((one for one in spellings if one in model.name), "MODEL.onnx")
    return f"./{name}" if name[0] == "-" else name


def _lost(pair: Pair, kind: str, instead: str) -> Answer:
    message = (
        f"{kind.upper()} is lost: {pair.new} takes precision from the model alone, and would build it in {instead}"
    )
    remedy = f"Quantize it to {kind.upper()} with NVIDIA's ModelOpt, and name the result with --to-model or to_model."
    if kind in get_args(LowPrecision):
        command = shlex.join(["trtcompat", "convert", _model_file(pair.seen.model), "--precision", kind])
        remedy = f"Run `{command}` and give the result to `check` as `--to-model`. Or let `upgrade --convert` do both."
    return Answer(message, (pair.finding("precision-lost", ERROR, message, remedy),), changed=True)

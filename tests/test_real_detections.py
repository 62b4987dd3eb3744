"""Edits to a real detector's outputs, in which many rows are doubtful and the order is not the reference's.

The data is PaddleDetection's PicoDet on the page that benchmarks/public_models.py draws: the 55 detections of two TF32
builds by full TensorRT 8.5 on an H200, onnxruntime's, and the rounding estimates.
"""

from pathlib import Path

import msgspec
import numpy as np
import pytest

from trtcompat.protocol.values import OutputKind
from trtcompat.store.observations import Conversion, File

NAMES = ("boxes", "scores", "labels")
with np.load(Path(__file__).parent / "data/picodet-detections.npz") as stored:
    OLD, NEW, REFERENCE, ROUNDED, *MAGNIFIED = (
        {name: stored[f"{source}.{name}"] for name in NAMES}
        for source in ("old", "new", "reference", "rounded", "magnified_up", "magnified_down")
    )


def comparison(see, old, new, reference=REFERENCE, rounded=ROUNDED, coarse=MAGNIFIED):
    kinds = dict.fromkeys(NAMES, OutputKind.DETECTIONS)
    return see.comparison(old, new, reference, precisions=("tf32", "tf32"), rounded=rounded, coarse=coarse, kinds=kinds)


def rows(found, chosen):
    return {name: values[chosen] for name, values in found.items()}


def with_best_changed(name, count, by):
    values = NEW[name].copy()
    values[:count] += by
    return {**NEW, name: values}


def with_extra_rows(count):
    extra = rows(NEW, slice(-count, None))
    extra["boxes"] = extra["boxes"] + 1000
    return {name: np.concatenate([NEW[name], extra[name]]) for name in NAMES}


def test_two_sound_builds_agree_with_the_reference(see):
    report = see.judge(comparison(see, OLD, NEW))
    assert (report.verdict, report.findings) == ("compatible", ())
    assert "0% -> 0% of 55 detections differ" in report.models[0].answers["outputs"]


def test_the_references_order_is_no_error_even_if_nothing_is_near_a_tie(see):
    by_score = rows(REFERENCE, np.argsort(-REFERENCE["scores"]))
    report = see.judge(comparison(see, by_score, by_score, rounded=REFERENCE, coarse=[REFERENCE] * 2))
    assert (report.verdict, report.findings) == ("compatible", ())


@pytest.mark.parametrize("is_in_the_new_release", [True, False])
@pytest.mark.parametrize(
    "faulty",
    [
        pytest.param(rows(NEW, slice(6, None)), id="the-best-are-lost"),
        pytest.param(rows(NEW, slice(-9)), id="the-worst-are-lost"),
        pytest.param(with_best_changed("labels", 6, 1), id="relabelled"),
        pytest.param(with_best_changed("boxes", 6, 15), id="moved"),
        pytest.param(with_extra_rows(14), id="added"),
    ],
)
def test_doubtful_rows_do_not_excuse_a_change_in_the_others(see, faulty, is_in_the_new_release):
    old, new = (OLD, faulty) if is_in_the_new_release else (faulty, OLD)
    (found,) = see.judge(comparison(see, old, new)).findings
    blame = "B is the wrong one" if is_in_the_new_release else "the old release, A, was the wrong one"
    assert (found.rule, blame in found.message) == ("outputs-changed", True)


def test_another_order_under_the_new_release_is_a_break(see):
    assert see.judge(comparison(see, OLD, rows(NEW, slice(None, None, -1)))).verdict == "breaks"


def test_rows_that_magnified_rounding_loses_may_be_lost(see):
    fewer = rows(NEW, slice(6, None))
    assert see.judge(comparison(see, OLD, fewer, coarse=[fewer, MAGNIFIED[1]])).verdict == "compatible"


def test_a_row_is_not_matched_with_a_like_row_of_another_class(see):
    rescored = {**REFERENCE, "scores": REFERENCE["scores"] * np.float32(1.015)}
    (found,) = see.judge(comparison(see, REFERENCE, rescored)).findings
    assert found.message.startswith("scores: error 0% -> 1.5%")


def test_rows_that_are_lost_at_one_input_of_many_are_caught(see):
    def cases(found, last=None):
        return {**dict.fromkeys("abcdefg", found), "h": last or found}

    estimate = cases(REFERENCE), cases(ROUNDED), [cases(one) for one in MAGNIFIED]
    (found,) = see.judge(comparison(see, cases(OLD), cases(NEW, rows(NEW, slice(12, None))), *estimate)).findings
    assert " at h: 0% -> 22% of 55 detections" in found.message


def test_a_conversion_that_changes_the_scores_on_the_cpu_is_the_cause_of_moved_boxes_too(see):
    seen = comparison(see, OLD, with_best_changed("boxes", 55, 0.3))
    on_cpu = comparison(see, REFERENCE, {**REFERENCE, "scores": REFERENCE["scores"] * np.float32(1.015)})
    converted = msgspec.structs.replace(seen.model.target, file=File("converted.onnx", "1" * 64))
    seen = msgspec.structs.replace(
        seen,
        model=msgspec.structs.replace(seen.model, target=converted),
        conversion=Conversion(on_cpu.source, on_cpu.target, on_cpu.reference, on_cpu.roundings),
    )
    (moved,) = (one.message for one in see.judge(seen).findings if one.rule == "outputs-changed")
    assert (moved.startswith("boxes"), "the conversion is the cause" in moved) == (True, True)

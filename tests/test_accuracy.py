"""The yardstick for outputs: rounding passes, and faults do not."""

import msgspec
import numpy as np
import pytest
from observing import TRUTH, flipped, noise, off, with_engines

from trtcompat.protocol import Step
from trtcompat.protocol.values import OutputKind, Port
from trtcompat.report import render_files
from trtcompat.store.observations import Conversion, File, Score
from trtcompat.store.settings import Check, ModelSettings, Tolerance
from trtcompat.worker.inspecting import count_precisions

HALF, TO_HALF, FLAG_TO_GRAPH = ("fp16", "fp16"), ("fp32 tf32", "fp16"), ("fp16 fp32 tf32", "fp16")
replace = msgspec.structs.replace


def outcome(see, *arguments, **options):
    """The verdict, and the rules of the findings and of the gaps that block."""
    report = see.judge(see.comparison(*arguments, **options))
    rules = [one.rule for one in report.findings] + [gap.rule for gap in report.not_verified if gap.blocking]
    return " ".join([report.verdict, *rules])


SAME, CHANGED, UNKNOWN = "compatible", "breaks outputs-changed", "incomplete outputs-inconclusive"


@pytest.mark.parametrize(
    ("old", "new", "rounding", "precisions", "expected"),
    [
        (3e-3, 5.4e-3, 1e-3, HALF, SAME),
        (3e-3, 6.6e-3, 1e-3, HALF, CHANGED),
        (4e-4, 1.1e-3, 1e-3, HALF, SAME),  # The old one was only a little lucky.
        (4e-4, 1.4e-3, 1e-3, HALF, CHANGED),
        (0, 6e-3, 1e-3, HALF, SAME),  # The old one was exact.
        (0, 8e-3, 1e-3, HALF, CHANGED),
        (0, 2.7e-3, 1e-3, ("tf32", "tf32"), SAME),
        (0, 3.3e-3, 1e-3, ("tf32", "tf32"), CHANGED),
        (5e-4, 6e-3, 1e-3, TO_HALF, SAME),
        (5e-4, 8e-3, 1e-3, TO_HALF, CHANGED),
        (1e-3, 6e-3, 1e-3, FLAG_TO_GRAPH, SAME),
        (6e-3, 1e-3, 1e-3, HALF, SAME),  # A better release is no break,
        (1e-2, 3e-3, 1e-3, HALF, SAME),
        (1e-2, 2e-3, 1e-3, HALF, CHANGED),  # unless the old one was beyond rounding and far worse.
        (0, 8e-5, 0, ("fp32", "fp32"), SAME),
        (0, 1.2e-4, 0, ("fp32", "fp32"), CHANGED),
        # With no estimate, as in format 1.
        (3e-3, 5.4e-3, None, HALF, SAME),
        (3e-3, 7.5e-3, None, HALF, CHANGED),
        (1.7e-2, 1.7e-2, None, HALF, SAME),
        (1e-3, 1.1e-2, None, TO_HALF, SAME),
        (1e-3, 1.3e-2, None, TO_HALF, CHANGED),
        (3e-3, 1.1e-2, None, FLAG_TO_GRAPH, SAME),
        (3e-3, 1.3e-2, None, FLAG_TO_GRAPH, CHANGED),
        (0, 5e-3, None, HALF, SAME),
        (0, 2e-2, None, HALF, UNKNOWN),
        (0, 6e-2, None, HALF, CHANGED),
        (1.4e-2, 8e-4, None, HALF, CHANGED),
    ],
)
def test_errors_are_held_to_the_old_error_and_to_rounding(see, old, new, rounding, precisions, expected):
    rounded = None if rounding is None else off(rounding, 3)
    assert outcome(see, off(old, 1), off(new, 2), TRUTH, rounded=rounded, precisions=precisions) == expected


@pytest.mark.parametrize(
    ("release", "old", "new", "rounding", "precision", "expected"),
    [
        ("8.5.3.1", 4.3e-5, 9.5e-5, 4.9e-5, "tf32", SAME),  # As two builds of BlazeFace differ.
        ("10.16.1.11", 1.5e-4, 4.4e-4, 2e-4, "tf32", SAME),
        ("10.16.1.11", 1.5e-4, 5.4e-4, 2e-4, "tf32", CHANGED),  # Beyond one truncation.
        ("10.16.1.11", 4.3e-5, 1.7e-4, 4.9e-5, "tf32", CHANGED),  # Beyond three times rounding.
        ("10.16.1.11", 5e-4, 1.3e-3, 5e-4, "tf32", CHANGED),
        ("10.16.1.11", 4.3e-5, 9.5e-5, 4.9e-5, "fp16", CHANGED),
        ("rtx-1.6.1.120", 4.3e-5, 9.5e-5, 4.9e-5, "tf32", CHANGED),
    ],
)
def test_a_builder_that_times_tf32_kernels_may_pick_one_that_truncates(
    see, release, old, new, rounding, precision, expected
):
    seen = see.comparison(off(old, 1), off(new, 2), TRUTH, rounded=off(rounding, 3), precisions=(precision,) * 2)
    source, target = (
        replace(side, environment=replace(side.environment, release=release)) for side in (seen.source, seen.target)
    )
    report = see.judge(replace(seen, source=source, target=target))
    assert " ".join([report.verdict, *(one.rule for one in report.findings)]) == expected


@pytest.mark.parametrize("rounding", [1e-3, None])
def test_two_wrong_releases_are_compared_with_each_other(see, rounding):
    options, wrong = {"rounded": rounding and off(rounding, 3), "precisions": HALF}, off(0.5, 4)
    assert outcome(see, off(2e-3, 1, wrong), off(2e-3, 2, wrong), TRUTH, **options) == "compatible outputs-wrong"
    assert outcome(see, wrong, off(0.5, 5), TRUTH, **options) == CHANGED
    assert outcome(see, wrong, off(0.02, 5, wrong), TRUTH, **options) == (
        CHANGED if rounding else "incomplete outputs-wrong outputs-inconclusive"
    )


@pytest.mark.parametrize("rounding", [1e-3, None])
@pytest.mark.parametrize("value", [0.1, np.nan, np.inf])
def test_a_single_wrong_value_in_a_large_tensor_is_caught_and_placed(see, rounding, value):
    truth = noise(0, (3, 200_000))
    new = off(1e-3, 2, truth)
    new[2, 150_000] += value
    rounded = rounding and off(rounding, 3, truth)
    report = see.judge(see.comparison(off(1e-3, 1, truth), new, truth, rounded=rounded, precisions=HALF))
    assert (report.verdict, "[2, 150000]" in report.findings[0].message) == ("breaks", True)


def test_a_value_that_the_reference_lacks_is_still_compared(see):
    assert outcome(see, [1, 2], [1, 3], [1, np.nan]) == CHANGED


@pytest.mark.parametrize("settings", [ModelSettings(), ModelSettings(atol=4e-3, rtol=0)])
def test_a_fault_at_one_shape_only_is_caught(see, settings):
    def cases(error_at_max, seed):
        return {"min": {"y": off(5e-4, seed, noise(9, 400_000))}, "max": {"y": off(error_at_max, seed)}}

    truth = {"min": {"y": noise(9, 400_000)}, "max": {"y": TRUTH}}
    report = see.judge(see.comparison(cases(5e-4, 1), cases(1.6e-3, 2), truth, precisions=HALF, settings=settings))
    assert report.verdict == "breaks"
    assert report.findings[0].message.startswith("y at max: ")


def test_a_fault_among_scores_is_not_hidden_by_the_coordinates_beside_them(see):
    def output(seed, shift=0):
        truth = np.concatenate([300 + 100 * TRUTH, np.abs(TRUTH) / 5]).astype(np.float32)
        return truth * (1 + (seed > 0) * 1e-3 * noise(seed, 8000)) + np.repeat(np.float32([0, shift]), 4000)

    assert outcome(see, output(1), output(2), output(0), rounded=output(3), precisions=HALF) == SAME
    assert outcome(see, output(1), output(2, 0.1), output(0), rounded=output(3), precisions=HALF) == CHANGED


def test_too_few_values_leave_the_question_open_unless_the_change_is_gross(see):
    truth, old = [0.4, 0.6], [0.401, 0.599]
    found = [outcome(see, old, new, truth, precisions=HALF) for new in ([0.402, 0.598], [0.41, 0.59], [0.5, 0.5])]
    assert found == [SAME, UNKNOWN, CHANGED]


@pytest.mark.parametrize(("apart", "expected"), [(3e-3, SAME), (2e-2, UNKNOWN), (0.1, CHANGED)])
def test_with_no_reference_only_clear_cases_are_decided(see, apart, expected):
    assert outcome(see, TRUTH, off(apart, 1), Step.NOT_RUN, precisions=HALF) == expected


def test_a_tolerance_keeps_its_meaning_in_both_directions(see):
    def judged(old, new, **tolerance):
        return outcome(see, old, new, old, settings=ModelSettings(**tolerance), precisions=HALF).split()[0]

    assert [judged([100, 1], [109, 1], atol=0, rtol=rtol) for rtol in (0.1, 0.08)] == ["compatible", "breaks"]
    assert [judged([100, 1], [109, 1], atol=atol, rtol=0) for atol in (10, 8)] == ["compatible", "breaks"]
    assert judged(TRUTH, off(1e-5, 1), atol=1e-7, rtol=0) == "breaks"
    assert judged([100, 1], [109, 1], rtol=0, tolerances={"y": Tolerance(atol=0, rtol=0.1)}) == "compatible"


@pytest.mark.parametrize(
    ("old", "new", "rounding", "ties", "expected"),
    [
        (100, 190, 80, 1000, SAME),
        (100, 250, 80, 1000, CHANGED),
        (4, 12, 4, 100, SAME),  # Small counts vary by chance.
        (4, 30, 4, 100, CHANGED),
        (0, 1, 0, 2, SAME),
        (0, 1, 0, 0, CHANGED),  # Nothing is near a tie.
        (0, 300, 100, 1000, SAME),
        (0, 900, 100, 1000, CHANGED),
        (900, 20, 20, 400, CHANGED),
        (1200, 1160, None, None, SAME),
        (1200, 2500, None, None, CHANGED),
        (0, 2, None, None, UNKNOWN),
        (0, 400, None, None, CHANGED),
        (400, 0, None, None, CHANGED),
    ],
)
def test_labels_may_differ_as_much_as_near_ties_explain(see, old, new, rounding, ties, expected):
    estimate = {} if rounding is None else {"rounded": flipped(rounding, 700), "coarse": [flipped(ties), flipped(0)]}
    report = outcome(see, flipped(old), flipped(new, 1400), flipped(0), precisions=HALF, **estimate)
    assert report == expected


def test_labels_that_differ_at_one_shape_only_are_caught(see):
    def cases(small, start):
        return {"min": {"y": flipped(small, size=20)}, "max": {"y": flipped(40, start)}}

    truth = {"min": {"y": flipped(0, size=20)}, "max": {"y": flipped(0)}}
    assert [outcome(see, cases(0, 0), cases(n, 50), truth, precisions=HALF) for n in (1, 15)] == [SAME, CHANGED]


@pytest.mark.parametrize(("count", "expected"), [(0, SAME), (5, UNKNOWN), (3000, CHANGED)])
def test_labels_with_no_reference(see, count, expected):
    assert outcome(see, flipped(0), flipped(count), Step.NOT_RUN, precisions=HALF) == expected


def test_labels_that_both_releases_get_wrong_are_a_warning_unless_they_differ(see):
    estimate = {"rounded": flipped(10), "coarse": [flipped(100), flipped(0)], "precisions": HALF}
    assert outcome(see, flipped(2000), flipped(2005), flipped(0), **estimate) == "compatible outputs-wrong"
    assert outcome(see, flipped(2000), flipped(2000, 1000), flipped(0), **estimate) == CHANGED


@pytest.mark.parametrize("options", [{"kinds": {"y": OutputKind.EXACT}, "precisions": HALF}, {"precisions": ("", "")}])
def test_an_integer_that_no_float_feeds_must_be_equal(see, options):
    assert outcome(see, flipped(100), flipped(101), flipped(0), **options) == CHANGED
    assert outcome(see, np.array([2**62]), np.array([2**62 + 1]), **options) == CHANGED
    assert outcome(see, flipped(1), flipped(1), flipped(0), **options) == "compatible outputs-wrong"


def test_pixels_may_move_by_one_but_no_further(see):
    def pixels(count, by=1):
        return (np.full(4000, 100) + by * (flipped(count) > 0)).astype(np.uint8)

    options = {
        "rounded": pixels(0),
        "coarse": [pixels(5), pixels(0)],
        "kinds": {"y": OutputKind.VALUES},
        "precisions": HALF,
    }
    assert [outcome(see, pixels(0), new, pixels(0), **options) for new in (pixels(2), pixels(1, 90))] == [SAME, CHANGED]


def detections(seed, rows=range(60), moved=0, relabelled=0):
    boxes = np.random.default_rng(7).uniform(0, 600, (80, 4)).astype(np.float32)
    scores, labels, rows = np.linspace(0.95, 0.3, 80, dtype=np.float32), np.arange(80) % 5, list(rows)
    scores[11] = scores[10]
    labels[:relabelled] += 1
    found = {"boxes": off(0.3 * (seed > 0), seed, boxes) + moved, "scores": off(5e-4 * (seed > 0), seed, scores)}
    return {name: values[rows] for name, values in {**found, "labels": labels}.items()}


@pytest.mark.parametrize(
    ("new", "expected"),
    [
        (detections(2), SAME),
        (detections(2, [*range(10), 11, 10, *range(12, 59)]), SAME),  # A tie has swapped, and the last has dropped out.
        (detections(2, [*range(30), *range(31, 62)]), SAME),
        (detections(2, range(0, 60, 2)), CHANGED),
        (detections(2, range(80)), CHANGED),
        (detections(2, []), CHANGED),
        (detections(2, range(59, -1, -1)), CHANGED),
        (detections(2, moved=3), CHANGED),
        (detections(2, moved=200), CHANGED),
        (detections(2, relabelled=20), CHANGED),
    ],
)
def test_detections_are_matched_as_rows(see, new, expected):
    options = {
        "rounded": detections(3),
        "coarse": [detections(4, range(57)), detections(5, range(61))],
        "precisions": HALF,
    }
    kinds = dict.fromkeys(new, OutputKind.DETECTIONS)
    assert outcome(see, detections(1), new, detections(0), kinds=kinds, **options) == expected


def with_boxes_moved(found, count, pixels):
    return {**found, "boxes": found["boxes"] + np.float32(pixels) * (np.arange(len(found["boxes"])) < count)[:, None]}


REORDERED = detections(4, [*range(0, 60, 2), *range(1, 60, 2)])
WITH_NEIGHBOURS = with_boxes_moved(detections(4), 2, 1.5)


@pytest.mark.parametrize(
    ("new", "under_magnified_rounding", "expected"),
    [
        (detections(2, [1, 0, *range(2, 60)]), REORDERED, SAME),
        (detections(2, range(58)), REORDERED, CHANGED),
        (with_boxes_moved(detections(2), 1, 8), REORDERED, CHANGED),
        (with_boxes_moved(detections(2), 2, 8), WITH_NEIGHBOURS, SAME),
        (with_boxes_moved(detections(2), 3, 8), WITH_NEIGHBOURS, CHANGED),
    ],
)
def test_near_ties_explain_only_as_many_lost_or_moved_rows_as_they_replace(
    see, new, under_magnified_rounding, expected
):
    options = {"rounded": detections(3), "coarse": [under_magnified_rounding, detections(5)], "precisions": HALF}
    kinds = dict.fromkeys(new, OutputKind.DETECTIONS)
    assert outcome(see, detections(1), new, detections(0), kinds=kinds, **options) == expected


def test_a_row_whose_score_has_moved_with_its_box_is_no_near_tie(see):
    options = {"rounded": detections(3), "coarse": [WITH_NEIGHBOURS, detections(5)], "precisions": HALF}
    new = with_boxes_moved(detections(2), 1, 8)
    new["scores"][0] += 0.02
    kinds = dict.fromkeys(new, OutputKind.DETECTIONS)
    assert outcome(see, detections(1), new, detections(0), kinds=kinds, **options) == CHANGED


def test_a_neighbours_box_stands_out_even_if_the_scores_err_far_more_than_the_boxes(see):
    def found(seed):
        return {**detections(seed), "scores": off(4e-3, seed, detections(0)["scores"])}

    options = {"rounded": found(3), "coarse": [detections(4, range(57)), detections(5)], "precisions": HALF}
    kinds = dict.fromkeys(found(1), OutputKind.DETECTIONS)
    assert outcome(see, found(1), with_boxes_moved(found(2), 1, 8), detections(0), kinds=kinds, **options) == SAME


def test_a_conversion_that_moves_boxes_on_the_cpu_is_the_cause_of_lost_rows_in_the_engine(see):
    truth = detections(0)
    options = {"rounded": detections(3), "precisions": HALF, "kinds": dict.fromkeys(truth, OutputKind.DETECTIONS)}
    seen = see.comparison(detections(1), detections(2, range(30)), truth, **options)
    on_cpu = see.comparison(truth, detections(0, moved=5), truth, **options)
    converted = replace(seen.model.target, file=File("converted.onnx", "1" * 64))
    conversion = Conversion(on_cpu.source, on_cpu.target, on_cpu.reference, on_cpu.roundings)
    (found,) = see.judge(replace(seen, model=replace(seen.model, target=converted), conversion=conversion)).findings
    assert (found.rule, "the conversion is the cause" in found.message) == ("outputs-changed", True)


def test_nonzeros_columns_are_matched_as_a_set(see):
    def indexes(numbers):
        return np.array(np.unravel_index(list(numbers), (40, 40)))

    def judged(new):
        options = {"rounded": truth, "coarse": [indexes(range(3, 300)), truth], "kinds": {"y": OutputKind.DETECTIONS}}
        seen = see.comparison(truth, new, truth, **options)
        built = replace(seen.source.built, ports=(Port("y", False, "int64", (2, -1)),))
        return see.judge(replace(seen, source=replace(seen.source, built=built))).verdict

    truth = indexes(range(300))
    assert [judged(indexes(numbers)) for numbers in (range(1, 301), range(1, 300), range(30, 300))] == [
        SAME,
        SAME,
        "breaks",
    ]


def test_the_report_speaks_in_the_users_terms_and_plots_them(see):
    def named(error, seed):
        return {name: off(error, seed, TRUTH.reshape(4, 1000)) for name in ("logits", "embedding")}

    report = see.judge(
        see.comparison(named(8e-4, 1), named(0.014, 2), named(0, 0), rounded=named(8.2e-4, 3), precisions=HALF)
    )
    logits, embedding = (one.message for one in report.findings)
    assert logits.startswith("logits: error 0.08% -> 1.4%, 17 times rounding; top-1 agrees on 4 of 4. A agrees")
    assert "lowest cosine 0.9998" in embedding
    figures = report.models[0].accuracy[0]
    assert (figures.old_error, figures.new_error, figures.rounding) == pytest.approx((8e-4, 0.014, 8.2e-4), rel=0.05)
    assert render_files(report)["report.html"].count('class="bar ') == 6


@pytest.mark.parametrize(
    ("new", "score", "expected"),
    [
        (TRUTH, Score(0.495, ("y",)), SAME),
        (TRUTH, Score(0.48, ("y",)), "breaks metric-dropped"),
        (off(0.1, 1), Score(0.5, ("y",)), "compatible outputs-changed"),
        (off(0.1, 1), Score(0.5, ("other",)), CHANGED),
        (TRUTH * np.nan, Score(0.5, ("y",)), CHANGED),
        (TRUTH, Score(problem="KeyError"), "incomplete "),
        (TRUTH, None, "incomplete "),
    ],
)
def test_the_users_metric_decides_for_the_outputs_that_it_reads(see, new, score, expected):
    seen = see.comparison(TRUTH, new, TRUTH, settings=ModelSettings(metric="m.py:ap", max_metric_drop=0.01))
    report = see.judge(
        replace(seen, source=replace(seen.source, score=Score(0.5)), target=replace(seen.target, score=score))
    )
    rules = [one.rule for one in report.findings] + [gap.rule for gap in report.not_verified if gap.blocking]
    assert " ".join([report.verdict, *rules]) == expected


@pytest.mark.parametrize(
    ("new", "change"),
    [
        ({"y": [1]}, "output z is gone"),
        ({"y": [1], "z": np.array([2], np.float16)}, "output z was float32 and is float16"),
    ],
)
def test_a_lost_output_breaks_without_the_contract_check(see, new, change):
    report = see.judge(see.comparison({"y": [1], "z": [2]}, new))
    assert [(one.rule, one.message) for one in report.findings] == [("contract-changed", change)]


def test_the_order_of_inputs_and_a_profile_are_part_of_the_contract(see):
    def changes(old, new):
        seen = with_engines(see.comparison([1], [1], checks=[Check.CONTRACT]), ports=(old, new))
        return [one.message for one in see.judge(seen).findings if one.rule == "contract-changed"]

    a, b = (Port(name, True, "float32", (-1,), ((1,), (2,), (4,))) for name in "ab")
    assert changes((a, b), (a, b)) == []
    assert changes((a, b), (b, a)) == ["the order was input a, input b and is input b, input a"]
    assert "had the profile" in changes((a,), (Port("a", True, "float32", (-1,), ((1,), (2,), (8,))),))[0]


@pytest.mark.parametrize("unread", [None, ((), (), ())])
def test_shape_values_that_an_engine_cannot_give_back_are_no_change(see, unread):
    size = Port("size", True, "int32", (2,), ((1, 1), (2, 2), (4, 4)))
    seen = with_engines(
        see.comparison([1], [1], checks=[Check.CONTRACT]), ports=((Port("size", True, "int32", (2,), unread),), (size,))
    )
    seen = replace(seen, source=replace(seen.source, built=replace(seen.source.built, ports=(size,))))
    assert see.judge(seen).models[0].answers["contract"].startswith("the same in both engines")


def test_precision_is_what_the_layers_really_got(see):
    def judged(old, new):
        seen = see.comparison([1], [1], checks=[Check.PRECISION], precisions=HALF)
        report = see.judge(with_engines(seen, layer_precisions=(old, new)))
        return report.models[0].answers["precision"], [one.rule for one in report.findings]

    assert judged({"fp32": 64}, {"fp32": 1, "fp16": 63}) == (
        "FP32 (64 of 64 layers) -> FP16 (63 of 64 layers), FP32 (1)",
        [],
    )
    assert judged({"fp16": 2}, {"fp32": 2})[1] == ["precision-unused"]
    assert judged({"fp16": 1}, {"undisclosed": 1}) == ("FP16 (1 of 1 layer) -> FP16", [])


def test_int8_from_a_calibrator_is_unchecked_until_the_graph_holds_it(see):
    def judged(precisions):
        settings = ModelSettings(precision="int8")
        report = see.judge(see.comparison([1], [1], [1], "m", [Check.PRECISION], settings, precisions))
        return report.verdict, [gap.rule for gap in report.not_verified if gap.blocking]

    assert judged(("fp32", "fp32")) == ("incomplete", ["precision-unchecked"])
    assert judged(("fp32", "int8")) == ("compatible", [])


def test_each_spelling_of_the_inspector_is_read():
    def layer(kind, key, *types):
        return {"LayerType": kind, "Inputs": [{key: types[0]}], "Outputs": [{key: types[1]}]}

    layers = [
        layer(
            "Reformat", "Format/Datatype", "Row major linear FP32", "Channel major FP16 format where channel % 8 == 0"
        ),
        layer("CaskConvolution", "Format/Datatype", *["Channel major FP16 format where channel % 8 == 0"] * 2),
        layer("correlation", "Format/Datatype", "Float", "Float"),
        layer("kgen", "Datatype", "Half", "Float"),
        layer("gemm", "Datatype", "FP8", "BFloat16"),
        layer("kgen", "Datatype", "Int64", "Int64"),
        layer("Myelin", "Format/Datatype", "Row major linear FP32", "Row major linear FP32"),
    ]
    counts = count_precisions(msgspec.json.encode({"Layers": layers}).decode())
    assert (counts, count_precisions("")) == ({"fp16": 2, "fp32": 1, "fp8": 1, "undisclosed": 1}, {})

import itertools
import random

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from trtcompat.compare.numerics.bisection import first_change
from trtcompat.compare.numerics.divergence import Lineage, name_captured_tensors, trace
from trtcompat.compare.numerics.latency import Speed, judge_latency
from trtcompat.compare.numerics.tensors import TensorDiff, compare_tensors
from trtcompat.findings import Finding, Location, Severity
from trtcompat.protocol import Depth, Step
from trtcompat.store.nodes import Node
from trtcompat.store.observations import Ran, Scan, Timings
from trtcompat.store.settings import Check, ModelSettings, Tolerance, Waiver
from trtcompat.worker.repeats import usual_and_odd

NAN, INF = float("nan"), float("inf")


def diff(see, old, new, precision="fp32", **tolerance):
    return compare_tensors(see.blobs, see.tensor(old), see.tensor(new), [precision], Tolerance(**tolerance))


@pytest.mark.parametrize(
    ("old", "new", "matches"),
    [
        ([1, NAN, INF, -INF], [1, NAN, INF, -INF], True),
        ([1, 2], [1, NAN], False),
        ([1, NAN], [1, 2], False),
        ([1, INF], [1, -INF], False),
        ([1, INF], [1, NAN], False),
        ([1, 2], [[1, 2]], False),
        ([0, 0], [0, 1e-9], False),
        ([1e-9, 2e-9], [-1e-9, 2e-9], False),
        ([-1e9, -1e9, -1e9, 0.5], [-1e9, -1e9, -1e9, 0.6], False),
        ([1e9, 1e9, 0], [1e9, 1e9, 5], False),
        (np.array([2**62, 1]), np.array([2**62 + 1, 1]), False),
        (np.array([3], np.uint8), np.array([5], np.uint8), False),
        (np.array([True, False]), np.array([True, True]), False),
        (np.float32(2), np.float32(2), True),
        (np.float32(2), np.float32(3), False),
        (np.zeros((0, 3), np.float32), np.zeros((0, 3), np.float32), True),
    ],
)
def test_special_values(see, old, new, matches):
    assert diff(see, old, new, "fp16").matches is matches


def test_default_tolerances_suit_the_precision(see):
    rng = np.random.default_rng(0)
    old = rng.normal(size=(3, 200_000)).astype(np.float32)
    noisy = old + rng.normal(size=old.shape).astype(np.float32) * 1e-3
    assert [diff(see, old, noisy, precision).matches for precision in ("fp32", "tf32", "fp16")] == [False, True, True]
    noisy[2, 150_000] += 0.5
    found = diff(see, old, noisy, "fp16")
    assert (found.outside, found.worst_index) == (1, (2, 150_000))
    assert not diff(see, old, old * np.float32(1.02), "tf32").matches


finite = st.floats(-1e6, 1e6, width=32)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(finite, finite), min_size=1, max_size=6))
def test_the_tolerance_that_a_mismatch_states_does_pass(see, pairs):
    old, new = map(list, zip(*pairs, strict=True))
    found = diff(see, old, new)
    assert found.matches or diff(see, old, new, atol=float(str(found).split("; atol=")[1].split()[0])).matches


@pytest.mark.parametrize(
    ("old", "new", "reference", "verdict", "words"),
    [
        ([1], [1], [1], "compatible", "onnxruntime agrees"),
        ([1], [2], [1], "breaks", "B is the wrong one"),
        ([1], [2], [2], "breaks", "the old release, A, was the wrong one"),
        ([1], [2], [3], "breaks", "Neither agrees"),
        ([1], [1], [3], "compatible", "onnxruntime disagrees"),
        ([1], [1], Step.NOT_RUN, "compatible", "no reference"),
        ([NAN], [NAN], [NAN], "incomplete", "the same"),
        ([1], Step.CRASHED, [1], "breaks", "crashed"),
        ([1], Step.LOAD_ERROR, [1], "breaks", "regression"),
        ([1], Step.TIMED_OUT, [1], "incomplete", "timed-out"),
        ([1], Step.NOT_RUN, [1], "incomplete", "why"),
        (Step.NOT_RUN, [1], [1], "incomplete", "why"),
        (Step.NOT_RUN, Step.CRASHED, [1], "incomplete", "crashed"),
        (Step.RUN_ERROR, Step.RUN_ERROR, [1], "incomplete", "fails-in-both"),
        (Step.RUN_ERROR, [1], [1], "compatible", "only the target ran"),
        (Step.RUN_ERROR, [1], Step.NOT_RUN, "incomplete", "no reference"),
        ([[1, 0], [0, 0]], [[1, NAN], [NAN, 7]], [[1]], "compatible", "only within ONNX's [1, 1]"),
        ([[1, 0], [0, 0]], [[2, 0], [0, 0]], [[1]], "breaks", "error 0% -> 100%"),
        ([[1, 0], [0, 0]], [[1, NAN], [0, 0]], Step.NOT_RUN, "breaks", "NaN"),
    ],
)
def test_verdicts_on_outputs(see, old, new, reference, verdict, words):
    report = see.judge(see.comparison(old, new, reference))
    assert (report.verdict, report.models[0].verdict) == (verdict, verdict)
    assert words in report.models[0].answers["outputs"]


@pytest.mark.parametrize(
    ("old", "new", "verdict", "warned"),
    [
        (([1], [1.00001]), ([1], [1.00001]), "compatible", False),
        (([1], [5]), ([1], [7]), "compatible", True),
        (([1], [5]), [1], "compatible", True),
        ([1], ([1], [5]), "incomplete", True),
        (([1], [5]), ([2], [7]), "incomplete", True),
        ([1], ([2], [7]), "breaks", True),
    ],
)
def test_outputs_that_vary_from_run_to_run(see, old, new, verdict, warned):
    report = see.judge(see.comparison(old, new))
    assert (report.verdict, "outputs-unstable" in [finding.rule for finding in report.findings]) == (verdict, warned)


def test_the_usual_result_wins_over_odd_ones():
    def results(*first):
        stream = itertools.chain(first, itertools.repeat(1))
        return lambda: {"y": np.array([next(stream)], np.float32)}

    assert usual_and_odd(results(), thorough=False)[1] is None
    usual, odd = usual_and_odd(results(2, 9, 3, 4, 5, 6), thorough=False)
    assert (usual["y"][0], odd["y"][0]) == (1, 9)
    assert usual_and_odd(results(1, 1, 1, 1, NAN), thorough=True)[1] is not None


def test_an_engine_that_is_right_only_after_a_rest_shows_both_its_result_and_its_fault(monkeypatch):
    errors = [itertools.chain([1], itertools.count(2))]
    monkeypatch.setattr("time.sleep", lambda seconds: errors.append(itertools.count(0)))
    usual, odd = usual_and_odd(lambda: {"y": np.array([next(errors[-1])], np.float32)}, thorough=False)
    assert (usual["y"][0], odd["y"][0]) == (0, 4)


def test_a_tolerance_for_one_output_outranks_the_general_one(see):
    chosen = ModelSettings(atol=0, tolerances={"y": Tolerance(atol=2)})
    assert see.judge(see.comparison([1], [2], settings=chosen)).verdict == "compatible"


@pytest.mark.parametrize(
    ("timings", "verdict"),
    [
        (Timings(source=(1, 1.01, 0.99), target=(1.01, 1, 1.02)), "compatible"),
        (Timings(source=(1, 1.01, 0.99), target=(1.2, 1.21, 1.19)), "breaks"),
        (Timings(source=(1, 1.01, 0.99), target=(0.5, 0.5, 0.5)), "compatible"),
        (Timings(source=(1, 1.3, 0.8), target=(1.2, 0.9, 1.4)), "incomplete"),
        (Timings(source=(0.003,) * 3, target=(0.004,) * 3), "compatible"),
        (Timings(source=(1, 1, 1), target=(1, 1, 1), problem="busy"), "incomplete"),
        (None, "incomplete"),
    ],
)
def test_verdicts_on_latency(see, timings, verdict):
    assert see.judge(see.comparison([1], [1], checks=[Check.LATENCY], timings=timings)).verdict == verdict


def test_latency_seldom_cries_wolf_and_never_passes_a_real_slowdown():
    rng = random.Random(0)

    def speeds(factor):
        draws = [[tuple(rng.gauss(mean, 0.015) for _ in range(3)) for mean in (1, factor)] for _ in range(25)]
        return {judge_latency(Timings(source=old, target=new), 0.05).speed for old, new in draws}

    assert Speed.SLOWER not in speeds(1)
    assert speeds(1.1) <= {Speed.SLOWER, Speed.INCONCLUSIVE}


@pytest.mark.parametrize(("promised", "verdict"), [(False, "compatible"), (True, "breaks")])
def test_an_engine_that_does_not_load_breaks_only_if_it_was_meant_to(see, promised, verdict):
    fields = {"engine_load": Ran(step=Step.LOAD_ERROR), "settings": ModelSettings(version_compatible=promised)}
    assert see.judge(see.comparison([1], [1], checks=[Check.ENGINE], **fields)).verdict == verdict


def test_a_waived_finding_stays_visible_and_covers_nothing_else(see):
    both = [see.comparison([1], [2], name=name) for name in ("a.onnx", "b.onnx")]
    waiver = Waiver(rule="outputs-changed", subject="a.*", reason="approved")
    assert see.judge(*both, waivers=(waiver,)).verdict == "breaks"
    report = see.judge(both[0], waivers=(waiver,))
    assert (report.verdict, report.findings[0].waiver, report.todo) == ("compatible", "approved", ())
    everything = (Waiver(rule="*", reason="no"),)
    assert see.judge(see.comparison([1], Step.NOT_RUN), waivers=everything).verdict == "incomplete"
    assert see.judge(require=Depth.API).verdict == "incomplete"


def test_the_to_do_list_puts_errors_first_and_repeats_no_advice(see):
    def finding(line, severity, cause, remedy):
        return Finding("rule", severity, "name", "gone", remedy, cause, location=Location("a.py", line))

    findings = [finding(line, Severity.WARNING, "Pins", "Bound it.") for line in range(5)]
    findings += [finding(line, Severity.ERROR, "Bindings", f"Go by name. Use f{line}.") for line in range(2)]
    todo = see.judge(command="upgrade", scan=Scan(findings=tuple(findings))).todo
    assert [(one.cause, one.extent, one.remedies) for one in todo] == [
        ("Bindings", "2 places", ("Go by name.",)),
        ("Pins", "5 places", ("Bound it.",)),
    ]


@given(st.integers(2, 30), st.data())
def test_bisection_brackets_the_change(count, data):
    change = data.draw(st.integers(1, count - 1))
    untestable = data.draw(st.sets(st.integers(1, count)))
    same, changed = first_change(count, lambda index: None if index in untestable else index >= change)
    assert same < change <= changed
    assert set(range(same + 1, changed)) <= untestable


CHAIN = Lineage([Node(f"n{n}", (f"t{n}", "weights"), (f"t{n + 1}",)) for n in range(4)], ["t0"])


@pytest.mark.parametrize(
    ("errors", "suspects"),
    [
        ({"t1": 0, "t2": 0, "t3": 0.5, "t4": 0.5}, ("n2",)),
        ({"t1": 0, "t4": 0.5}, ("n1", "n2", "n3")),
        ({"t1": 0.001, "t2": 0.5, "t4": 0.5}, ("n1",)),
        ({"t1": 0, "t4": 0}, ()),
    ],
)
def test_a_trace_suspects_only_what_nothing_vouches_for(errors, suspects):
    diffs = {name: TensorDiff(1, outside=int(error > 0), error=error) for name, error in errors.items()}
    assert trace(CHAIN, "a method", diffs, 0.5).suspects == suspects


def test_marking_starts_with_the_tensors_that_leave_fusion_alone():
    operators = ["Conv", "Relu", "Conv", "Add", "Relu", "Gemm"]
    lineage = Lineage([Node(f"n{n}", (f"t{n}",), (f"t{n + 1}",), one) for n, one in enumerate(operators)], ["t0"])
    assert lineage.read_by_products() == {"t0", "t2", "t5"}
    diffs = {"t2": TensorDiff(1, outside=0, error=0), "t5": TensorDiff(1, outside=1, error=0.5)}
    assert lineage.outputs_of(trace(lineage, "a method", diffs, 0.5).suspects) == {"t3", "t4", "t5"}


def test_captured_tensors_are_named_by_whichever_side_is_right(see):
    first, second, wrong = (see.tensor(values) for values in ([1, 2], [3, 4], [9, 9]))
    reference = {"a": first, "b": second}
    named = name_captured_tensors(see.blobs, {"0": first, "1": wrong}, {"0": first, "1": second}, reference)
    assert named == {"a": (first, first), "b": (wrong, second)}
    assert name_captured_tensors(see.blobs, {"0": first}, {"0": first, "1": second}, reference) == {}

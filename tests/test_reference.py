"""What runs on the controller's own Python: the reference, the rounding estimate, and the user's metric."""

import contextlib
import os

import graphs
import ml_dtypes
import numpy as np
import onnx
import pytest
from graphs import node, tensor

from trtcompat.compare.numerics.levels import rounding_kind
from trtcompat.environments.installer import say_nothing
from trtcompat.errors import InputError
from trtcompat.execution import timing
from trtcompat.execution.host import TOOLS, Host
from trtcompat.execution.model_reader import ModelReader
from trtcompat.execution.reference import reference_outputs, rounding_estimate
from trtcompat.execution.results_cache import ResultsCache
from trtcompat.execution.scoring import with_scores
from trtcompat.models.graph import Graph
from trtcompat.models.output_kinds import output_kinds
from trtcompat.models.reference import Reference, RoundedModel
from trtcompat.protocol import Step
from trtcompat.store.cache import Cache
from trtcompat.store.observations import Built, Comparison, EnvironmentInfo, Gpu, Place, Side
from trtcompat.store.settings import ModelSettings

X = {"x": graphs.normal(32, 64, seed=5)}


@pytest.fixture
def host(tmp_path):
    with contextlib.closing(Host(Cache(tmp_path / "cache"), None, None, say_nothing)) as made:
        yield made


def test_workers_start_in_the_same_folder_in_every_run(host):
    with contextlib.closing(Host(host.cache, None, None, say_nothing)) as later:
        first, second = (os.readlink(f"/proc/{one.worker(None, TOOLS).start().pid}/cwd") for one in (host, later))
    assert first == second


def cut_to(dtype, array):
    return array.astype(dtype).astype(np.float32)


@pytest.mark.parametrize(
    ("precision", "dtype"), [("tf32", np.float16), ("fp16", np.float16), ("bf16", ml_dtypes.bfloat16)]
)
def test_the_estimate_is_what_rounding_the_operands_gives(tmp_path, precision, dtype):
    product = cut_to(dtype, X["x"]) @ cut_to(dtype, graphs.normal(64, 64))
    expected = product if precision == "tf32" else cut_to(dtype, product)
    path = graphs.save(tmp_path, "m", graphs.matmul(batch=32), save_as_external_data=True)
    rounded, exact = RoundedModel(path, precision).run(X)["y"], Reference(path).run(X)["y"]
    assert np.linalg.norm(rounded - expected) < 0.1 * np.linalg.norm(exact - expected)


def test_rounding_keeps_the_range_and_leaves_shapes_alone(tmp_path):
    nodes = [
        node("Add", ["x", "mask"], ["masked"]),
        node("Shape", ["x"], ["size"]),
        node("Cast", ["size"], ["real"], to=1),
    ]
    nodes.append(node("Mul", ["real", "odd"], ["scaled"]))
    constants = {"mask": np.float32([-3e38, -np.inf, 1e6]), "odd": np.float32(4097)}
    built = graphs.model(nodes, [tensor("x", [3])], [tensor("masked", [3]), tensor("scaled", [1])], constants)
    found = RoundedModel(graphs.save(tmp_path, "m", built), "fp16").run({"x": np.zeros(3, np.float32)})
    assert found["masked"].tolist() == pytest.approx([-3e38, -np.inf, 1e6], rel=1e-3)
    assert found["scaled"].tolist() == [3 * 4097]


def test_nodes_that_the_built_graph_keeps_in_fp32_are_not_lowered(tmp_path):
    path = graphs.save(tmp_path, "m", graphs.chain("Exp", shape=(32, 64)))
    exact = Reference(path).run({"t0": X["x"]})["t1"]
    lowered, kept = (RoundedModel(path, "fp16", like).run({"t0": X["x"]})["t1"] for like in (None, path))
    assert (np.array_equal(lowered, exact), np.array_equal(kept, exact)) == (False, True)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_a_half_precision_graph_is_computed_in_fp32_subgraphs_included(tmp_path, dtype):
    kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    small = onnx.numpy_helper.from_array(np.array([2**-14], dtype))
    inner = [node("Constant", [], ["small"], value=small), node("Add", ["big", "small"], ["sum"])]
    branch = onnx.helper.make_graph(inner, "branch", [], [tensor("sum", [1], kind)])
    nodes = [node("Mul", ["x", "w"], ["big"]), node("If", ["yes"], ["y"], then_branch=branch, else_branch=branch)]
    built = graphs.model(
        nodes, [tensor("x", [1], kind)], [tensor("y", [1], kind)], {"w": np.array([2], dtype), "yes": np.array(True)}
    )
    path, feeds = graphs.save(tmp_path, "m", built), {"x": np.array([4], dtype)}
    assert (Reference(path).run(feeds)["y"][0], RoundedModel(path, "fp16").run(feeds)["y"][0]) == (8 + 2**-14, 8)


def unary_to(operator, dtype, source=1, **attributes):
    return graphs.model(
        [node(operator, ["x"], ["y"], **attributes)], [tensor("x", [4], source)], [tensor("y", None, dtype)]
    )


@pytest.mark.parametrize(
    ("built", "kinds"),
    [
        (graphs.classifier(), "labels"),
        (graphs.classifier("TopK"), "labels values"),
        (graphs.detector(), "detections detections"),
        (graphs.detector(plugin=True), "detections detections detections detections"),
        (graphs.positives(), "detections"),
        (graphs.embedding(), "values"),
        (unary_to("Cast", 2, to=2), "values"),
        (unary_to("Shape", graphs.INT64), "exact"),
        (unary_to("ArgMax", graphs.INT64, graphs.INT32), "exact"),
    ],
)
def test_the_graph_says_how_each_output_is_compared(built, kinds):
    assert " ".join(output_kinds(Graph(built)).values()) == kinds


def observed(host, path, **settings):
    """A comparison in which both releases gave the reference's own outputs."""
    model = ModelReader(host, fresh=False).read("m", path, ModelSettings(**settings))
    truth = reference_outputs(host, ResultsCache(host.cache, fresh=False), model)
    side = Side(EnvironmentInfo("A"), Built(Step.OK), truth)
    return Comparison(model, Place(), (), side, side, truth)


def test_magnified_rounding_finds_the_labels_that_true_rounding_tips(host, tmp_path):
    seen = observed(host, graphs.save(tmp_path, "m", graphs.classifier("TopK", 512)), precision="fp16")
    kind = rounding_kind(seen.model, seen.model.source)
    estimate = rounding_estimate(host, ResultsCache(host.cache, fresh=False), seen.model, kind)
    truth, rounded, *coarse = (
        np.fromfile(host.cache.blobs.path(one["opt"]["labels"].blob), np.int64)
        for one in (seen.reference.outputs, estimate.outputs, *estimate.coarse)
    )
    tipped, near_a_tie = rounded != truth, (coarse[0] != truth) | (coarse[1] != truth)
    assert (kind.name, tipped.sum() > 20, near_a_tie.mean() < 0.6) == ("fp16", True, True)
    assert near_a_tie[tipped].mean() > 0.9


METRICS = """
import neighbour
def agreement(inputs, outputs):
    return sum((one["y"] == given["x"] * neighbour.SIGN).mean() for given, one in zip(inputs, outputs)) / len(inputs)
def fails(inputs, outputs):
    return outputs[0]["boxes"]
def is_nan(inputs, outputs):
    return float("nan")
"""


@pytest.mark.parametrize(
    ("function", "value", "problem"),
    [
        ("agreement", 1, ""),
        ("fails", None, "KeyError at line 6: 'boxes'"),
        ("is_nan", None, "nan"),
        ("typo", None, "no function"),
    ],
)
def test_the_users_metric_is_called_with_every_case(host, tmp_path, function, value, problem):
    (tmp_path / "metrics.py").write_text(METRICS)
    (tmp_path / "neighbour.py").write_text("SIGN = -1")
    path = graphs.save(tmp_path, "m", graphs.unary("Neg"))
    score = with_scores(host, observed(host, path, metric=f"{tmp_path}/metrics.py:{function}")).target.score
    assert (score.value, score.outputs_read, problem in score.problem) == (value, ("y",) if value else (), True)
    with pytest.raises(InputError, match="names no function in a file"):
        observed(host, path, metric=f"{tmp_path}/absent.py:{function}")


def test_a_fresh_result_replaces_the_stored_one_even_if_it_cannot_be_kept(tmp_path):
    def recall(result, is_repeatable, fresh=False):
        return ResultsCache(Cache(tmp_path), fresh).recall("key", str, lambda: (result, is_repeatable))

    steps = [recall("a", True), recall("b", True), recall("c", True, fresh=True), recall("d", True)]
    assert [*steps, recall("crashed", False, fresh=True), recall("e", True)] == ["a", "a", "c", "c", "crashed", "e"]


@pytest.mark.parametrize(("answer", "words"), [((1, "Segmentation fault"), "failed"), ((0, "80"), "80% busy")])
def test_a_gpu_counts_as_idle_only_if_the_driver_says_so(monkeypatch, answer, words):
    monkeypatch.setattr(timing, "ask_driver", lambda uuid: answer)
    with pytest.raises(timing.UnusableTimings, match=words):
        timing.require_idle(Gpu("card"))
    monkeypatch.undo()
    assert "does not say" in timing.require_idle(Gpu("card", uuid="GPU-absent"))

"""The searches for a failing node and for a divergence, against the same searches made with plain builds. Needs a GPU.

python benchmarks/searching.py RELEASE [--matrix FILE]

RELEASE is an environment or a release of full TensorRT. Each search follows the ordinary builds, as it does in `check`.
A plain build shares no timing cache and is never stopped early.
"""

import argparse
import dataclasses
import itertools
import sys
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from unittest.mock import patch

import networks
import numpy as np
import onnx
from onnx import helper, numpy_helper
from timing import seconds, state

from trtcompat.execution import cached_engine, tracing
from trtcompat.execution.engines import EngineJobs
from trtcompat.matrix import load_matrix
from trtcompat.workflows.check import ModelChoices, check
from trtcompat.workflows.options import Options

_WIDTHS = (3, 16, 24, 32, 48, 64)
_DEPTHS = (0.3, 0.7)
"""How far along ResNet-50's nodes it is made to fail."""
_TIGHT_WORKSPACE = {"memory_pools": {"workspace": 0.1}}
"""In MiB: enough for the convolutions, and not for a TopK."""


def convolutions(path: Path, *, gain: float = 1, unbuildable: bool = False) -> Path:
    """Five convolutions. `gain` scales the third, and `unbuildable` adds a node that parses but does not build."""
    random, nodes, constants = np.random.default_rng(0), [], {}
    for index, (before, after) in enumerate(itertools.pairwise(_WIDTHS)):
        weights = random.normal(size=(after, before, 3, 3)) / np.sqrt(4.5 * before) * (gain if index == 2 else 1)
        constants[f"w{index}"] = weights.astype(np.float32)
        nodes.append(helper.make_node("Conv", [f"t{index}", f"w{index}"], [f"c{index}"], f"conv{index}", pads=[1] * 4))
        nodes.append(helper.make_node("Relu", [f"c{index}"], [f"t{index + 1}"], f"relu{index}"))
    last = nodes[-1].output[0]
    if unbuildable:  # It parses, but the profile's batch of two does not fit.
        constants["one_image"] = np.array([1, _WIDTHS[-1] * 64 * 64])
        nodes.append(helper.make_node("Reshape", [last, "one_image"], ["flat"], "refused"))
        last = "flat"
    graph = helper.make_graph(
        nodes,
        "search",
        [helper.make_tensor_value_info("t0", onnx.TensorProto.FLOAT, ["batch", 3, 64, 64])],
        [helper.make_tensor_value_info(last, onnx.TensorProto.FLOAT, None)],
        [numpy_helper.from_array(array, name) for name, array in constants.items()],
    )
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8), path)
    return path


def add_misfit(graph: onnx.GraphProto, index: int) -> None:
    """Reshape a node's output to one image, which the builder refuses as it checks the profile's batch of two."""
    name = graph.node[index].output[0]
    sizes = next(value for value in graph.value_info if value.name == name).type.tensor_type.shape.dim
    graph.initializer.append(numpy_helper.from_array(np.array([1, *(one.dim_value for one in sizes[1:])]), "one_image"))
    graph.node[index].output[0] = "batch_of_two"
    graph.node.insert(index + 1, helper.make_node("Reshape", ["batch_of_two", "one_image"], [name], "refused"))


def add_node_without_tactic(graph: onnx.GraphProto, index: int) -> None:
    """Rank a node's outputs, which no tactic can do in the tight workspace. The builder finds that as it times them."""
    graph.initializer.append(numpy_helper.from_array(np.array([1000]), "k"))
    graph.node.insert(index + 1, helper.make_node("Flatten", graph.node[index].output[:1], ["row"], "flatten"))
    graph.node.insert(index + 2, helper.make_node("TopK", ["row", "k"], ["top", "where"], "refused"))
    graph.output.append(helper.make_tensor_value_info("top", onnx.TensorProto.FLOAT, ["batch", 1000]))


def broken_resnet50(folder: Path, damage: Callable[[onnx.GraphProto, int], None], depth: float) -> tuple[Path, Path]:
    """Its first layer, which is quick to build, and the whole with the damage."""
    model = onnx.load(networks.resnet50(whole := folder / "resnet50.onnx"))
    for port in (*model.graph.input, *model.graph.output):
        port.type.tensor_type.shape.dim[0].dim_param = "batch"
    model = onnx.shape_inference.infer_shapes(model)
    first = folder / "first_layer.onnx"
    onnx.save(onnx.utils.Extractor(model).extract_model(["x"], list(model.graph.node[1].output)), first)
    damage(model.graph, int(len(model.graph.node) * depth))
    onnx.save(model, whole)
    return first, whole


def time_search(what: str, model: Path, changed: Path, release: str, options: Options, **settings: object) -> None:
    """Run `check` once, and make its search twice."""
    build = EngineJobs._build
    both_built = threading.Barrier(2)
    times, found = [], []

    def building(self, keep, request):
        result = build(self, keep, request)
        if not request.reuse_timings:  # Or the search would wait for the other side's turn on the GPU, and be timed.
            both_built.wait()
        return result

    def building_plainly(self, keep, request):
        return build(self, keep, dataclasses.replace(request, reuse_timings=False))

    def twice(search):
        def both_ways(*arguments):
            # The real search goes first, so that any cost of first use counts against it.
            real = seconds(lambda: found.append(search(*arguments)))
            with patch.multiple(EngineJobs, _build=building_plainly, failure_before_timing=lambda *_: None):
                times.extend((seconds(lambda: found.append(search(*arguments))), real))
            return found[0]

        return both_ways

    (image,) = onnx.load(model).graph.input
    shape = (2, *(size.dim_value for size in image.type.tensor_type.shape.dim[1:]))
    settings |= {"to_model": str(changed), "shapes": {image.name: shape}}
    with (
        patch.object(EngineJobs, "_build", building),
        patch.object(cached_engine, "locate_failure", twice(cached_engine.locate_failure)),
        patch.object(tracing.Tracer, "trace", twice(tracing.Tracer.trace)),
    ):
        ended = check([model], release, release, ModelChoices("divergence", settings, fresh=True), options)
    answers = ended.report.models[0].answers
    print(f"    {answers['build'][:150]}; {answers['divergence']}", flush=True)
    if not times:
        sys.exit("no search was made, so there is nothing to time: this needs a GPU and a release of full TensorRT")
    real, plain = (getattr(answer, "suspects", answer) for answer in found)
    if real != plain:
        sys.exit(f"the search found {real}, but with plain builds {plain}, so their times cannot be compared")
    state(f"Search for {what}, with plain builds / as it is", *times, "at least 2")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("release")
    parser.add_argument("--matrix", type=Path)
    given = parser.parse_args()
    where = given.release, Options(load_matrix(given.matrix), out=None)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for depth in _DEPTHS:
            place = f"{depth:.0%} into ResNet-50"
            time_search(f"a misfit {place}", *broken_resnet50(folder, add_misfit, depth), *where)
            models = broken_resnet50(folder, add_node_without_tactic, depth)
            time_search(f"a node without a tactic {place}", *models, *where, **_TIGHT_WORKSPACE)
        small = convolutions(folder / "model.onnx")
        refused = convolutions(folder / "refused.onnx", unbuildable=True)
        time_search("a misfit after five convolutions", small, refused, *where)
        time_search("a divergence in five convolutions", small, convolutions(folder / "other.onnx", gain=1.5), *where)


if __name__ == "__main__":
    main()

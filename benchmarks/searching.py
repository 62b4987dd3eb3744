"""How much the shared timing cache speeds up the search for a failing node and for a divergence. Needs a GPU.

python benchmarks/searching.py RELEASE [--matrix FILE]

RELEASE is an environment or a release of full TensorRT. Each search follows the ordinary builds, as it does in `check`.
"""

import argparse
import dataclasses
import itertools
import sys
import tempfile
import threading
from pathlib import Path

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
_DEPTHS = (0.1, 0.3, 0.5, 0.7, 0.9)
"""Where ResNet-50 is made to fail. That decides how many of the search's builds succeed, which are the slow ones."""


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


def resnet50_refused_at(depth: float, folder: Path) -> tuple[Path, Path]:
    """Its first layer, which is quick to build, and the whole with a node that does not build, `depth` along it."""
    model = onnx.load(networks.resnet50(whole := folder / "resnet50.onnx"))
    for port in (*model.graph.input, *model.graph.output):
        port.type.tensor_type.shape.dim[0].dim_param = "batch"
    model = onnx.shape_inference.infer_shapes(model)
    graph = model.graph
    first = folder / "first_layer.onnx"
    onnx.save(onnx.utils.Extractor(model).extract_model(["x"], list(graph.node[1].output)), first)
    index = int(len(graph.node) * depth)
    reshaped = next(value for value in graph.value_info if value.name == graph.node[index].output[0])
    one_image = [1, *(size.dim_value for size in reshaped.type.tensor_type.shape.dim[1:])]
    graph.initializer.append(numpy_helper.from_array(np.array(one_image), "one_image"))
    graph.node[index].output[0] = "batch_of_two"
    graph.node.insert(index + 1, helper.make_node("Reshape", ["batch_of_two", "one_image"], [reshaped.name], "refused"))
    onnx.save(model, whole)
    return first, whole


def time_search(model: Path, changed: Path, release: str, options: Options, *, share: bool) -> float:
    """The seconds that `check` spends searching, with or without the shared timings."""
    spent = []
    build, locate, trace = EngineJobs._build, cached_engine.locate_failure, tracing.Tracer.trace
    both_built = threading.Barrier(2)

    def building(self, keep, request):
        result = build(self, keep, dataclasses.replace(request, reuse_timings=request.reuse_timings and share))
        if not request.reuse_timings:  # Or the search would wait for the other side's turn on the GPU, and be timed.
            both_built.wait()
        return result

    def timed(search):
        def wrapper(*arguments):
            found = []
            spent.append(seconds(lambda: found.append(search(*arguments))))
            return found[0]

        return wrapper

    EngineJobs._build, cached_engine.locate_failure, tracing.Tracer.trace = building, timed(locate), timed(trace)
    try:
        (image,) = onnx.load(model).graph.input
        shape = (2, *(size.dim_value for size in image.type.tensor_type.shape.dim[1:]))
        settings = {"to_model": str(changed), "shapes": {image.name: shape}}
        choices = ModelChoices("divergence", settings, fresh=True)
        answers = check([model], release, release, choices, options).report.models[0].answers
    finally:
        EngineJobs._build, cached_engine.locate_failure, tracing.Tracer.trace = build, locate, trace
    print(f"    {answers['build'][:150]}; {answers['divergence']}", flush=True)
    if not spent:
        sys.exit("no search was made, so there is nothing to time: this needs a GPU and a release of full TensorRT")
    return sum(spent)


def report(what: str, alone: float, shared: float) -> None:
    state(f"Search for {what}, without / with shared timings", alone, shared, "at least 2")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("release")
    parser.add_argument("--matrix", type=Path)
    given = parser.parse_args()
    options = Options(load_matrix(given.matrix), out=None)
    with tempfile.TemporaryDirectory() as name:

        def compare(what: str, model: Path, changed: Path) -> tuple[float, float]:
            # The shared timings go first, so that any cost of first use counts against them.
            shared, alone = (time_search(model, changed, given.release, options, share=one) for one in (True, False))
            report(what, alone, shared)
            return alone, shared

        times = [
            compare(f"a failing node {depth:.0%} into ResNet-50", *resnet50_refused_at(depth, Path(name)))
            for depth in _DEPTHS
        ]
        report("all of those together", *np.sum(times, axis=0))
        small = convolutions(Path(name, "model.onnx"))
        refused = convolutions(Path(name, "refused.onnx"), unbuildable=True)
        compare("a failing node after five convolutions", small, refused)
        compare("a divergence in five convolutions", small, convolutions(Path(name, "changed.onnx"), gain=1.5))


if __name__ == "__main__":
    main()

"""Make a model of some of another's nodes, whose inputs are the tensors that reach those nodes in the whole."""

import bisect
import copy
import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

from trtcompat.models.emulating import graphs_within
from trtcompat.models.graph import Graph, nodes_within, reads
from trtcompat.models.output_kinds import varying_tensors
from trtcompat.models.reference import Reference, ReferenceFailure, load_inlined
from trtcompat.runtime.arrays import Array

Sample = dict[str, Array]
# Smaller constants are settings rather than weights: bounds, scales, axes and shapes.
_FEWEST_FLOAT_WEIGHTS, _FEWEST_INTEGER_WEIGHTS = 5, 65


@dataclass(frozen=True)
class Part:
    model: onnx.ModelProto
    samples: list[Sample]
    nodes: list[int]
    """Those that were asked for, and those before them whose results cannot be given as inputs."""
    has_real_inputs: bool


class Cutter:
    """Nodes are numbered without the Constant nodes, which count as weights. Functions are inlined."""

    def __init__(self, path: Path, samples: Sequence[Sample]) -> None:
        self._model, self._samples = load_inlined(path), samples
        self._graph = Graph(copy.deepcopy(self._model))
        self._varying = varying_tensors(self._graph)
        onnx.load_external_data_for_model(self._model, str(path.parent))
        top = self._model.graph
        self.nodes = [node for node in top.node if node.op_type != "Constant"]
        self._reads = list(map(reads, self.nodes))
        self._producers = {name: index for index, node in enumerate(self.nodes) for name in node.output if name}
        self._reference = self._longest_reference(path)
        self._real = set(self._reference.run(samples[0]) if self._reference else ())
        self._types = {name: self._type_of(name, array) for name, array in self._tensors(samples[0]).items()}

    def part(self, wanted: Collection[int], only_sample: int | None = None) -> Part:
        """With `only_sample`, a position among those that the cutter was given, the part has its fixed shapes."""
        kept, top = self._completed(set(wanted)), self._model.graph
        samples = self._samples if only_sample is None else [self._samples[only_sample]]
        read = {name for index in kept for name in self._reads[index]}
        made = [name for index in kept for name in self.nodes[index].output if name]
        cut = [name for name, index in self._producers.items() if name in read and index not in kept]
        own = [port.name for port in self._graph.inputs if port.name in read]
        fed = [self._feed(sample, own, cut) for sample in samples]
        fixed = {name: fed[0][name] for name in cut if self._is_constant(name, fed)}
        declared = {value.name: value for value in top.input if only_sample is None}
        foreseen = self._graph.tensors if only_sample is None else {}
        graph = helper.make_graph(
            [
                *(node for node in top.node if node.op_type == "Constant" and node.output[0] in read),
                *(self.nodes[index] for index in kept),
            ],
            "reduced",
            [
                declared.get(name) or _input(name, fed, foreseen.get(name, (0, None))[1])
                for name in (*own, *cut)
                if name not in fixed
            ],
            [
                helper.make_tensor_value_info(name, self._output_type(name), None)
                for name in made
                if name not in read or any(name == value.name for value in top.output)
            ],
            [
                *(tensor for tensor in top.initializer if tensor.name in read),
                *(numpy_helper.from_array(array, name) for name, array in fixed.items()),
            ],
            sparse_initializer=[tensor for tensor in top.sparse_initializer if tensor.values.name in read],
        )
        for node in nodes_within(graph.node):  # Exporters put the source's paths and stack traces here.
            node.ClearField("doc_string")
            node.ClearField("metadata_props")
        model = helper.make_model(
            graph, opset_imports=self._model.opset_import, ir_version=max(self._model.ir_version, 4)
        )
        inputs = [{name: array for name, array in sample.items() if name not in fixed} for sample in fed]
        return Part(model, inputs, kept, self._real.issuperset(cut))

    def _completed(self, kept: set[int]) -> list[int]:
        for index in reversed(range(len(self.nodes))):
            if index in kept:
                made = self._reads[index] & self._producers.keys()
                kept.update(self._producers[name] for name in made if name not in self._types)
        return sorted(kept)

    def _feed(self, sample: Sample, own: list[str], cut: list[str]) -> Sample:
        inner = self._tensors(sample) if cut else {}
        return {name: sample[name] for name in own} | {
            name: inner[name].astype(helper.tensor_dtype_to_np_dtype(self._types[name])) for name in cut
        }

    def _longest_reference(self, path: Path) -> Reference | None:
        """For as many of the first nodes as onnxruntime can run: up to a plugin, or to where the graph is invalid."""
        nodes = self._model.graph.node

        def up_to(count: int) -> Reference | None:
            try:
                reference = Reference(path, [name for node in nodes[:count] for name in node.output if name], count)
                for sample in self._samples:
                    reference.run(sample)
            except ReferenceFailure:
                return None
            return reference

        return up_to(len(nodes)) or up_to(bisect.bisect(range(1, len(nodes)), False, key=lambda n: not up_to(n)))

    def _tensors(self, sample: Sample) -> Sample:
        """Beyond the reference, ones stand for each tensor that depends on the inputs and whose shape ONNX foresees."""
        real = self._reference.run(sample) if self._reference else {}
        if real.keys() >= self._producers.keys():
            return real
        foreseen = self._graph.tensors_at({name: array.shape for name, array in sample.items()})
        return {
            name: np.broadcast_to(np.ones((), helper.tensor_dtype_to_np_dtype(kind)), shape)
            for name, (kind, shape) in foreseen.items()
            if name in self._varying and kind and shape is not None and -1 not in shape
        } | real

    def _is_constant(self, name: str, fed: list[Sample]) -> bool:
        """TensorRT needs weights and many shapes to be constants, also where nodes compute them."""
        return name not in self._varying and all(np.array_equal(fed[0][name], sample[name]) for sample in fed)

    def _type_of(self, name: str, array: Array) -> int:
        """As ONNX says, since the reference computes half types in FP32."""
        return self._graph.tensors.get(name, (0, None))[0] or helper.np_dtype_to_tensor_dtype(array.dtype)

    def _output_type(self, name: str) -> int:
        """TensorRT's parser wants a type for each."""
        return self._types.get(name) or self._graph.tensors.get(name, (0, None))[0] or onnx.TensorProto.FLOAT


def _input(name: str, fed: list[Sample], foreseen: tuple[int, ...] | None) -> onnx.ValueInfoProto:
    """A dimension is dynamic if it differs between the samples, or from what ONNX foresees."""
    sizes = zip(*(sample[name].shape for sample in fed), *([foreseen] if foreseen else []), strict=False)
    shape = [column[0] if len(set(column)) == 1 else None for column in sizes]
    return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(fed[0][name].dtype), shape)


def constants_of(model: onnx.ModelProto) -> Iterator[tuple[str, onnx.TensorProto]]:
    """Every stored tensor with its name, in subgraphs too."""
    for graph in graphs_within(model.graph):
        yield from ((tensor.name, tensor) for tensor in graph.initializer)
        yield from ((tensor.values.name, tensor.values) for tensor in graph.sparse_initializer)
        for node in graph.node:
            yield from ((node.output[0], attribute.t) for attribute in node.attribute if attribute.HasField("t"))


def is_weights(tensor: onnx.TensorProto) -> bool:
    is_float = "float" in helper.tensor_dtype_to_np_dtype(tensor.data_type).name
    return math.prod(tensor.dims) >= (_FEWEST_FLOAT_WEIGHTS if is_float else _FEWEST_INTEGER_WEIGHTS)


def randomise(tensor: onnx.TensorProto, random: np.random.RandomState) -> None:
    """Of the old values, only their order of magnitude is kept, and whether any was negative."""
    old = numpy_helper.to_array(tensor)
    wide = np.nan_to_num(old.astype(np.float64), posinf=0, neginf=0)
    if "float" in old.dtype.name:
        new = random.standard_normal(old.shape) * 2.0 ** math.floor(math.log2(np.sqrt(np.mean(wide**2)) or 1))
    else:
        limit = 2 ** math.floor(math.log2(np.abs(wide).max() or 1))
        new = random.randint(1 - limit, limit, old.shape, np.int64).astype(np.float64)
    tensor.CopyFrom(numpy_helper.from_array((new if wide.min() < 0 else np.abs(new)).astype(old.dtype), tensor.name))

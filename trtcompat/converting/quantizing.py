"""Put QuantizeLinear and DequantizeLinear (Q/DQ) pairs where TensorRT fuses them into INT8 kernels.

They are symmetric, with one scale for an activation and one for each output channel of the weights. The weights stay
FP32 in the file, which is the form that every release from 8.0 on accepts.
"""

import copy
from collections.abc import Collection, Mapping

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from trtcompat.converting.calibrating import LARGEST_INT8
from trtcompat.converting.flow import REARRANGING, Flow, Node, Verdict, key_of
from trtcompat.converting.weights import WeightStore, drop_unused_weights
from trtcompat.models.graph import subgraphs_of
from trtcompat.models.widening import replace_nodes
from trtcompat.protocol.conversion import KeepReason
from trtcompat.runtime.arrays import Array

_WITH_INT8_KERNELS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
_SMALLEST_SCALE = 2.0**-100  # TensorRT refuses a scale of 0, which a pruned channel would get.


class Placement:
    """Which products can be INT8, and which activations then need a scale."""

    def __init__(self, flow: Flow) -> None:
        self._flow = flow
        self.candidates = [node for node in flow.nodes if key_of(node) in flow.products]
        self.kept = {key_of(node): verdict for node in self.candidates if (verdict := self._obstacle(node))}
        self.operands = {key_of(node): node.input[0] for node in self.candidates if key_of(node) not in self.kept}
        """The activation that each of the other products reads."""
        self.shortcuts = self._find_shortcuts()
        """For each Add of a residual block: the convolution that it is fused with, and its other operand. Unless that
        is quantized too, the fused kernel has to give FP32."""

    @property
    def activations(self) -> list[str]:
        return list(dict.fromkeys([*self.operands.values(), *(name for _, name in self.shortcuts.values())]))

    def with_rearranged(self, scales: Mapping[str, float]) -> dict[str, float]:
        """A calibration cache may name a tensor only as it was before a Reshape or the like."""
        found = dict(scales)
        for node in self._flow.nodes:
            if node.op_type in REARRANGING and node.input[0] in found:
                found.setdefault(node.output[0], found[node.input[0]])
        return found

    def _obstacle(self, node: Node) -> Verdict | None:
        flow = self._flow
        if key_of(node) not in flow.verified:
            return flow.why_unverified(node), ""
        if flow.varying.isdisjoint(node.output):
            return KeepReason.CONSTANT, ""
        if node.op_type not in _WITH_INT8_KERNELS or not flow.is_fp32(node.input[0]):
            return KeepReason.NO_LOW_FORM, ""
        return None if _path_to_weights(flow, node.input[1])[0] in flow.weights else (KeepReason.NO_WEIGHTS, "")

    def _find_shortcuts(self) -> dict[str, tuple[str, str]]:
        flow, depth, found = self._flow, dict[str, int](), {}
        for node in flow.nodes:
            depth.update(dict.fromkeys(node.output, 1 + max((depth.get(name, 0) for name in node.input), default=0)))
            if node.op_type == "Add" and flow.varying.issuperset(node.input) and key_of(node) in flow.verified:
                shortcut, main = sorted(node.input, key=lambda name: depth.get(name, 0))
                if convolution := self._convolution_giving(main):
                    found[key_of(node)] = convolution, shortcut
        return found

    def _convolution_giving(self, name: str) -> str:
        """The key of the convolution whose result this is, perhaps normalised, if nothing else reads that."""
        node = self._flow.producers.get(name)
        if node is None or len(self._flow.users(name)) > 1:
            return ""
        if node.op_type == "BatchNormalization":
            return self._convolution_giving(node.input[0])
        return name if node.op_type == "Conv" and name in self.operands else ""


class Quantizer:
    """Call it with the keys of the products to quantize, whose activations must be among `scales`."""

    def __init__(self, flow: Flow, store: WeightStore, placement: Placement, scales: Mapping[str, float]) -> None:
        self._flow, self._store, self._shortcuts, self._scales = flow, store, placement.shortcuts, scales
        self._constants: list[TensorProto] = []
        self._parameters: dict[tuple[str, int | None], tuple[str, str, str]] = {}

    def __call__(self, lowered: Collection[str]) -> onnx.ModelProto:
        model, self._fresh = copy.deepcopy(self._flow.model), self._flow.fresh_names(self._constants)
        self._rewrite(model.graph, set(lowered))
        model.graph.initializer.extend(self._constants)
        drop_unused_weights(model)
        return model

    def _rewrite(self, graph: onnx.GraphProto, lowered: set[str]) -> None:
        nodes, shared = list[Node](), dict[str, str]()

        def pair(name: str, axis: int | None = None) -> str:
            source, *parameters = self._parameters_of(name, axis)
            narrow, wide = self._fresh(f"{name}/int8"), self._fresh(f"{name}/dequantized")
            for operator, operand, result in (("QuantizeLinear", source, narrow), ("DequantizeLinear", narrow, wide)):
                nodes.append(helper.make_node(operator, [operand, *parameters], [result], result, axis=axis))
            return wide

        def activation(name: str) -> str:
            if name not in shared:
                shared[name] = pair(name)
            return shared[name]

        for node in graph.node:
            convolution, shortcut = self._shortcuts.get(key_of(node), ("", ""))
            if key_of(node) in lowered:
                self._state_kernel_shape(node)
                # TensorRT does not let two layers share the Q/DQ of their weights.
                node.input[0], node.input[1] = activation(node.input[0]), pair(node.input[1], self._axis(node))
            elif convolution in lowered and shortcut in self._scales:
                node.input[list(node.input).index(shortcut)] = activation(shortcut)
            for subgraph in subgraphs_of(node):
                self._rewrite(subgraph, lowered)
            nodes.append(node)
        replace_nodes(graph, nodes)

    def _state_kernel_shape(self, node: Node) -> None:
        """ONNX lets a convolution leave it out, but TensorRT 8 cannot then parse one with dequantized weights."""
        if node.op_type.startswith("Conv") and all(one.name != "kernel_shape" for one in node.attribute):
            source, transposes = _path_to_weights(self._flow, node.input[1])
            sizes = list(self._flow.weights[source].dims)
            for order in transposes:
                sizes = [sizes[axis] for axis in order] or sizes[::-1]
            node.attribute.append(helper.make_attribute("kernel_shape", sizes[2:]))

    def _axis(self, node: Node) -> int | None:
        """That of the output channels in a product's weights. None where TensorRT takes only one scale."""
        numbers = {attribute.name: attribute.i for attribute in node.attribute}
        if node.op_type == "ConvTranspose":
            return 1 if numbers.get("group", 1) == 1 else None
        if node.op_type == "MatMul":
            return 1 if len(self._flow.weights[_path_to_weights(self._flow, node.input[1])[0]].dims) == 2 else None
        return 0 if node.op_type == "Conv" or numbers.get("transB") else 1

    def _parameters_of(self, name: str, axis: int | None) -> tuple[str, str, str]:
        """The tensor to quantize, its scale and its zero point."""
        if (name, axis) not in self._parameters:
            source, transposes = _path_to_weights(self._flow, name)
            if source in self._flow.weights:
                values = self._store.read(self._flow.weights[source])
                for order in transposes:
                    values = values.transpose(order or None)
                if transposes:
                    source = self._fresh(f"{source}/transposed")
                    self._constants.append(self._store.add(source, values, TensorProto.FLOAT))
                others = tuple(one for one in range(values.ndim) if one != axis)
                scale = np.abs(values).max(others, initial=0) / LARGEST_INT8
            else:
                source, scale = name, self._scales[name]
            scale = np.asarray(np.maximum(scale, _SMALLEST_SCALE), np.float32)
            zero = np.zeros(scale.shape, np.int8)
            self._parameters[name, axis] = source, self._add(f"{name}/scale", scale), self._add(f"{name}/zero", zero)
        return self._parameters[name, axis]

    def _add(self, name: str, values: Array) -> str:
        self._constants.append(numpy_helper.from_array(values, self._fresh(name)))
        return str(self._constants[-1].name)


def _path_to_weights(flow: Flow, name: str) -> tuple[str, list[list[int]]]:
    """The tensor that `name` is a copy of, and the transpositions that lead from that to it."""
    transposes: list[list[int]] = []
    while (node := flow.producers.get(name)) is not None and node.op_type in ("Identity", "Transpose"):
        if node.op_type == "Transpose":
            transposes.insert(0, [axis for attribute in node.attribute for axis in attribute.ints])
        name = node.input[0]
    return name, transposes

"""Decide which nodes must stay in FP32 when a model goes to FP16 or BF16, from its graph and its tensors' ranges."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import onnx
from onnx import TensorProto

from trtcompat.converting.flow import Flow, Node, Verdict, key_of
from trtcompat.converting.ranges import Range
from trtcompat.models.emulating import COPYING
from trtcompat.models.graph import nodes_within, reads
from trtcompat.protocol.conversion import KeepReason

HEADROOM = 8
"""How many times larger than on the samples a value may get on other inputs, without overflow."""


@dataclass(frozen=True)
class HalfType:
    onnx_type: int
    spelling: str
    """As in ONNX's schemas."""
    largest: float
    smallest_normal: float
    refused: frozenset[str] = frozenset()
    """The operators that ONNX allows this type for, and TensorRT does not build in it."""


HALF_TYPES = {
    "fp16": HalfType(TensorProto.FLOAT16, "tensor(float16)", 65504.0, 2.0**-14),
    "bf16": HalfType(
        TensorProto.BFLOAT16,
        "tensor(bfloat16)",
        2.0**128 - 2.0**120,
        2.0**-126,
        frozenset({"ConvTranspose", "GRU", "HardSwish", "LpPool", "Mish"}),
    ),
}

TAKING_ANY_TYPE = {"Cast", "Shape", "Size"}
# Their inputs and outputs stay FP32, and the nodes inside them are judged one by one.
_CONTROL_FLOW = {"If", "Loop", "Scan"}
_NEVER_LOWERED = TAKING_ANY_TYPE | _CONTROL_FLOW
# Only the first input of these is data. The others are parameters, and stay FP32.
_WITH_PARAMETERS = {"Resize", "Upsample", "Dropout"}
# ONNX allows half types for these, but an attribute fixes the result's type, or TensorRT does not build them so.
_ONLY_FP32 = {
    *("Bernoulli", "BitCast", "EyeLike", "Multinomial", "RandomNormalLike", "RandomUniformLike"),
    *("Celu", "DFT", "STFT", "TensorScatter"),
}
# Given sequence lengths as this input, TensorRT's parser mixes an FP32 zero into these.
_RECURRENT, _SEQUENCE_LENGTHS = {"GRU", "LSTM", "RNN"}, slice(4, 5)
# These add up many values, so they can overflow inside even where their inputs and outputs fit.
_REDUCTIONS = {
    *("CumSum", "GlobalAveragePool", "GlobalLpPool", "ReduceL1", "ReduceL2", "ReduceLogSum", "ReduceLogSumExp"),
    *("ReduceMean", "ReduceProd", "ReduceSum", "ReduceSumSquare"),
}
_NORMALISATIONS = {
    *("GroupNormalization", "InstanceNormalization", "LayerNormalization", "LpNormalization", "LRN"),
    *("MeanVarianceNormalization", "RMSNormalization"),
}
# What makes a divisor out of a sum of squares, and what then applies it.
_SHAPING_A_STATISTIC = {"Add", "Clip", "Expand", "Max", "Pow", "Reciprocal", "Sqrt"}
_APPLYING_A_STATISTIC = {"Div", "Log", "Sub"}
_CARRYING_A_MASK = COPYING | {"Add", "Cast", "Max", "Min", "Mul", "Sub", "Trilu"}
# The first input from which on an operator reads positions, angles or whole numbers. In FP16, 2049 is 2048.
_FIRST_COORDINATE = {
    **dict.fromkeys(
        ("AffineGrid", "Ceil", "Cos", "Equal", "Floor", "Mod", "OneHot", "Range", "Round", "Sin", "Tan"), 0
    ),
    **dict.fromkeys(("GridSample", "MaxRoiPool", "Resize", "RoiAlign", "Upsample"), 1),
}
_FLOATS = {TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16, TensorProto.BFLOAT16}


def data_slots(flow: Flow, node: Node) -> list[int]:
    """The positions of the inputs that are lowered with the node."""
    inputs = node.input[:1] if node.op_type in _WITH_PARAMETERS else node.input
    return [slot for slot, name in enumerate(inputs) if flow.is_fp32(name)]


def candidates(flow: Flow) -> list[Node]:
    """The nodes that compute on FP32 values, and the products whose type a custom operator hides."""
    return [
        node
        for node in flow.nodes
        if key_of(node) in flow.products or (node.op_type not in _NEVER_LOWERED and data_slots(flow, node))
    ]


def nodes_to_keep(flow: Flow, ranges: dict[str, Range], half: HalfType) -> dict[str, Verdict]:
    """By the node's key. Where several rules apply, the first gives the reason."""
    by_structure = (
        (KeepReason.QUANTIZED, _quantized(flow)),
        (KeepReason.MASK, _masking(flow, ranges, half)),
        (KeepReason.NORMALISATION, _normalising(flow, ranges, half)),
        (KeepReason.COORDINATES, _computing_coordinates(flow)),
        (KeepReason.BETWEEN, _in_light_loops(flow)),
    )
    tail, kept = _tail(flow), {}
    for node in candidates(flow):
        key = key_of(node)
        if key not in flow.verified:
            kept[key] = flow.why_unverified(node), ""
        elif flow.varying.isdisjoint(node.output):
            kept[key] = KeepReason.CONSTANT, ""
        elif reason := next((reason for reason, keys in by_structure if key in keys), None):
            kept[key] = reason, ""
        elif not _has_half_form(flow, node, half):
            kept[key] = KeepReason.NO_LOW_FORM, ""
        elif verdict := next(_range_problems(flow, node, ranges, half), None):
            kept[key] = verdict
        elif key in tail:
            kept[key] = KeepReason.TAIL, ""
    return kept | dict.fromkeys(_between(flow, set(kept)), (KeepReason.BETWEEN, ""))


def _has_half_form(flow: Flow, node: Node, half: HalfType) -> bool:
    """Whether the operator takes the half type, and then gives it in place of each FP32 result."""
    if node.op_type in _ONLY_FP32 or node.op_type in half.refused:
        return False
    if not all(map(flow.type_of, filter(None, (*node.input, *node.output)))):
        return False
    if node.op_type in _RECURRENT and any(node.input[_SEQUENCE_LENGTHS]):
        return False
    inputs, outputs = _half_parameters(node.op_type, flow.opset, half.spelling)
    if not (inputs and outputs):
        return False
    taken = {inputs[min(slot, len(inputs) - 1)] for slot in data_slots(flow, node)}
    given = {outputs[min(slot, len(outputs) - 1)] for slot, name in enumerate(node.output) if flow.is_fp32(name)}
    return bool(taken) and "" not in taken and given <= taken


@functools.cache
def _half_parameters(operator: str, opset: int, spelling: str) -> tuple[list[str], list[str]]:
    """The type parameter of each input and output, such as T, or nothing where it cannot be the half type."""
    try:
        schema = onnx.defs.get_schema(operator, opset)
    except onnx.defs.SchemaError:
        return [], []
    inputs, outputs = (
        [one.type_str if spelling in one.types else "" for one in side] for side in (schema.inputs, schema.outputs)
    )
    return inputs, outputs


def _range_problems(flow: Flow, node: Node, ranges: dict[str, Range], half: HalfType) -> Iterator[Verdict]:
    operands = [(slot, node.input[slot]) for slot in data_slots(flow, node)]
    for slot, name in (*operands, *((-1, name) for name in filter(flow.is_fp32, node.output))):
        is_weight = name in flow.weights
        if name not in ranges:
            yield KeepReason.NOT_REACHED, ""
        elif is_weight and node.op_type == "Clip":
            continue  # A bound beyond the range becomes the end of the range, and means the same.
        elif (peak := ranges[name].peak) * (1 if is_weight else HEADROOM) > half.largest:
            yield KeepReason.OVERFLOW, f"{name} reaches {peak:.3g}"
        elif 0 < peak < half.smallest_normal and not (is_weight and _is_bias(node, slot)):
            yield KeepReason.UNDERFLOW, f"{name} is at most {peak:.3g}"


def _is_bias(node: Node, slot: int) -> bool:
    """A tiny bias is lost in the sum at any precision."""
    return node.op_type == "Add" or (
        node.op_type in ("BatchNormalization", "Conv", "ConvTranspose", "Gemm") and slot == 2
    )


def _quantized(flow: Flow) -> set[str]:
    """TensorRT fuses a product with the Q/DQ nodes around it only if no cast lies between them."""
    dequantized, found = set[str](), set()
    for node in flow.nodes:
        is_fed = not dequantized.isdisjoint(node.input)
        if is_fed or node.op_type.endswith(("QuantizeLinear", "DequantizeLinear")):
            found.add(key_of(node))
        if node.op_type.endswith("DequantizeLinear") or (is_fed and node.op_type in COPYING):
            dequantized.update(node.output)
    return found


def _masking(flow: Flow, ranges: dict[str, Range], half: HalfType) -> set[str]:
    """The nodes from a huge negative constant to the softmax that it masks, even if no sample masks anything."""
    masks = {name for name, seen in ranges.items() if name not in flow.varying and seen.low < -half.largest}
    found = set()
    for node in flow.nodes:
        fed = masks.intersection(node.input)
        if fed and (node.op_type in _CARRYING_A_MASK or not flow.weights.keys() >= fed):
            found.add(key_of(node))
            masks.update(filter(flow.is_fp32, node.output) if node.op_type in _CARRYING_A_MASK else ())
    return found


def _normalising(flow: Flow, ranges: dict[str, Range], half: HalfType) -> set[str]:
    """Reductions, and normalisations both as one operator and spelled out from the squares to the division."""
    epsilons = {
        name
        for name, tensor in flow.weights.items()
        if math.prod(tensor.dims) == 1 and name in ranges and 0 < ranges[name].peak < half.smallest_normal
    }
    statistics, found = set(epsilons), set()
    for node in flow.nodes:
        operator, is_fed = node.op_type, not statistics.isdisjoint(node.input)
        others = [name for name in node.input if name not in statistics and name in flow.varying]
        shapes_one = is_fed and operator in _SHAPING_A_STATISTIC and not (others and epsilons.isdisjoint(node.input))
        if operator in _REDUCTIONS or shapes_one:
            statistics.update(node.output)
        is_square = operator == "Pow" or (operator == "Mul" and node.input[0] == node.input[1])
        if (
            operator in _REDUCTIONS | _NORMALISATIONS
            or shapes_one
            or (is_fed and operator in _APPLYING_A_STATISTIC)
            or (is_square and any(user.op_type in _REDUCTIONS for user in flow.users(node.output[0])))
        ):
            found.add(key_of(node))
    return found


def _computing_coordinates(flow: Flow) -> set[str]:
    """The nodes that read coordinates, and those that compute them, back to the last product."""
    coordinates, found = set[str](), set[str]()
    for node in reversed(flow.nodes):
        first = _FIRST_COORDINATE.get(node.op_type)
        if node.op_type == "Cast" and flow.type_of(node.output[0]) not in {*_FLOATS, TensorProto.BOOL}:
            first = 0
        if first is not None:
            coordinates.update(filter(flow.is_fp32, node.input[first:]))
            found.update(() if node.op_type in _WITH_PARAMETERS else [key_of(node)])
        if key_of(node) not in flow.products and not coordinates.isdisjoint(node.output):
            coordinates.update(filter(flow.is_fp32, node.input))
            found.add(key_of(node))
    return found


def _in_light_loops(flow: Flow) -> set[str]:
    """The nodes of loops with no product. They would only gain casts in each iteration, which can fail to build."""
    loops = [set(map(key_of, nodes_within([node]))) for node in flow.nodes if node.op_type in ("Loop", "Scan")]
    return {key for keys in loops if keys.isdisjoint(flow.products) for key in keys}


def _tail(flow: Flow) -> set[str]:
    """The nodes that no product follows. They decode boxes and scores, cost little, and end in FP32 anyway."""
    feeding, found = set[str](), set()
    for node in reversed(flow.model.graph.node if flow.products else []):
        if feeding.isdisjoint(node.output) and flow.products.isdisjoint(map(key_of, nodes_within([node]))):
            found.add(key_of(node))
        else:
            feeding |= reads(node)
    return found


def _between(flow: Flow, kept: set[str]) -> set[str]:
    """The nodes that only copy values from one FP32 node to another, where lowering would round for nothing."""
    in_fp32 = {name for node in flow.nodes if key_of(node) in kept for name in node.output} & flow.varying
    copying = []
    for node in flow.nodes:
        operands = [name for name in node.input if flow.is_fp32(name) and name in flow.varying]
        if node.op_type in COPYING and key_of(node) not in kept and operands and in_fp32.issuperset(operands):
            copying.append(node)
            in_fp32.update(node.output)
    found = set[str]()
    for node in reversed(copying):
        if any(key_of(user) in kept or key_of(user) in found for name in node.output for user in flow.users(name)):
            found.add(key_of(node))
    return found

"""Follow element types through a graph, and name what each node does that a release might refuse.

A node has the trait `Operator:TYPE`, for the type of its first input, and may have others, such as `mixed-integers`.
"""

from collections import defaultdict
from collections.abc import Iterator

from trtcompat.scan.graphs.operators import STANDARD_OPERATORS
from trtcompat.scan.graphs.reading import STANDARD_DOMAINS, Graph, Model, Node, Tensor, type_name

__all__ = ["traits_of"]

_COMPARISONS = {"Equal", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"}
_ARITHMETIC = {"Add", "Sub", "Mul", "Div", "Mod", "Min", "Max", "Sum", "Concat", "MatMul", "Range"}
_KEEPS_TYPE = _ARITHMETIC | set(
    "Abs AveragePool BatchNormalization Clip Conv ConvTranspose CumSum Erf Exp Expand Flatten Floor Gather "  # noqa: SIM905
    "GatherElements GatherND Gelu Gemm GlobalAveragePool Identity LayerNormalization LeakyRelu Log MaxPool Neg Pad Pow "
    "ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum Relu Reshape Resize ScatterElements ScatterND Sigmoid Slice "
    "Softmax Split Sqrt Squeeze Tanh Tile TopK Transpose Unsqueeze".split()
)
_OPERANDS = {"Where": slice(1, None), "ScatterND": slice(0, 3, 2), "ScatterElements": slice(0, 3, 2)}
"""The inputs that share a type, for the operators that have others too."""
_GIVES_INT64 = {"Shape", "Size", "ArgMax", "ArgMin", "NonZero", "NonMaxSuppression"}
_FLOATS = {"FLOAT", "FLOAT16", "BFLOAT16"}
_NEVER_QUANTIZED = {"INT16", "UINT16", "INT32"}
_OTHER_RUNTIMES = ("ai.onnx.", "com.microsoft")


def traits_of(model: Model) -> dict[str, list[Node]]:
    """Return the nodes that have each trait."""
    found: dict[str, list[Node]] = defaultdict(list)
    for trait, node in _Walk(model.functions, set()).graph(model.graph):
        found[trait].append(node)
    return found


class _Walk:
    def __init__(self, functions: dict[str, Graph], calls: set[tuple[str, ...]]) -> None:
        self._functions, self._calls = functions, calls
        self._types: dict[str, str] = {}
        self._constants: dict[str, Tensor] = {}
        self._plugins: dict[str, Node] = {}
        """For a tensor that has its type from a plugin, the plugin's node."""

    def graph(self, graph: Graph) -> Iterator[tuple[str, Node]]:
        self._constants |= graph.constants
        self._types |= graph.inputs | {name: tensor.type for name, tensor in graph.constants.items()}
        declared = graph.declared | graph.outputs
        for node in graph.nodes:
            for inner in node.graphs:
                yield from self.graph(inner)
            if self._is_plugin(node):
                self._plugins |= dict.fromkeys(node.outputs, node)
                if any(declared.get(name) == "INT64" for name in node.outputs):
                    yield "plugin-int64", node
                for name in node.outputs:
                    self._types.pop(name, None)
            elif node.operator in self._functions:
                yield from self._call(node, self._functions[node.operator])
            elif node.domain in STANDARD_DOMAINS:
                yield from self._traits(node)
                self._infer(node, declared)

    def _call(self, node: Node, function: Graph) -> Iterator[tuple[str, Node]]:
        """Walk a function once for each list of types that it is called with."""
        types = [self._types.get(name, "") for name in node.inputs]
        if (call := (node.operator, *types)) not in self._calls:
            self._calls.add(call)
            inputs = dict(zip(function.inputs, types, strict=False))
            yield from _Walk(self._functions, self._calls).graph(Graph(function.nodes, inputs=inputs))

    def _is_plugin(self, node: Node) -> bool:
        if node.operator in self._functions or node.domain.startswith(_OTHER_RUNTIMES):
            return False
        return node.domain not in STANDARD_DOMAINS or node.operator not in STANDARD_OPERATORS

    def _type(self, names: list[str], index: int) -> str:
        return self._types.get(names[index], "") if index < len(names) else ""

    def _traits(self, node: Node) -> Iterator[tuple[str, Node]]:
        is_weighted = node.operator in ("Conv", "ConvTranspose")
        yield f"{node.operator}:{self._type(node.inputs, 0) or self._type(node.inputs, int(is_weighted))}", node
        if node.operator in _ARITHMETIC or node.operator in _COMPARISONS or node.operator in _OPERANDS:
            operands = node.inputs[_OPERANDS.get(node.operator, slice(None))]
            types = {self._types.get(name) for name in operands}
            if {"INT32", "INT64"} <= types:
                yield "mixed-integers", node
            elif len(types & _FLOATS) > 1:
                yield "mixed-floats", node
            elif "INT64" in types:
                yield from (("plugin-int64", self._plugins[name]) for name in operands if name in self._plugins)
        elif node.operator in ("QuantizeLinear", "DequantizeLinear"):
            zero = self._constants.get(node.inputs[2]) if len(node.inputs) > 2 else None
            stored = self._type(node.inputs, 2 if node.operator == "QuantizeLinear" else 0)
            if zero and zero.has_non_zero:
                yield "asymmetric-quantization", node
            elif stored in _NEVER_QUANTIZED or (stored == "UINT8" and node.inputs[0] in self._constants):
                yield "quantized-type", node

    def _infer(self, node: Node, declared: dict[str, str]) -> None:
        operator = node.operator
        if operator in _KEEPS_TYPE or operator == "Where":
            passed = node.inputs[operator == "Where" :][:1]
            first = self._type(passed, 0)
            if passed and passed[0] in self._plugins:
                self._plugins |= dict.fromkeys(node.outputs[:1], self._plugins[passed[0]])
        elif operator in ("Constant", "ConstantOfShape"):
            first = (
                node.value.type if node.value else "INT64" if node.numbers.keys() & {"value_int", "value_ints"} else ""
            )
            if node.value:
                self._constants |= dict.fromkeys(node.outputs, node.value)
        elif operator == "CastLike":
            first = self._type(node.inputs, 1)
        elif operator == "Cast":
            first = type_name(node.numbers.get("to", 0))
        else:
            first = "INT64" if operator in _GIVES_INT64 else "BOOL" if operator in _COMPARISONS else ""
        for index, name in enumerate(node.outputs):
            inferred = "INT64" if index and operator in ("TopK", "MaxPool") else first
            # An edit of a graph often leaves the recorded floating-point types stale, and TensorRT ignores them.
            recorded = declared.get(name, "")
            self._types[name] = inferred or ("" if recorded in _FLOATS or name in self._plugins else recorded)

"""ONNX models for the benchmarks, with seeded weights, so that nothing is downloaded."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


class Graph:
    def __init__(self, seed: int = 0) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.random = np.random.default_rng(seed)

    def add(self, operator: str, *inputs: str, **attributes: object) -> str:
        name = f"{operator.lower()}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, inputs, [name], name=name, **attributes))
        return name

    def weight(self, *shape: int, scale: float) -> str:
        values = self.random.standard_normal(shape, np.float32) * np.float32(scale)
        self.weights.append(numpy_helper.from_array(values, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def conv(self, x: str, inputs: int, outputs: int, size: int, stride: int = 1, gain: float = 2.0) -> str:
        kernel = self.weight(outputs, inputs, size, size, scale=(gain / (inputs * size * size)) ** 0.5)
        bias = self.weight(outputs, scale=0.05)
        return self.add("Conv", x, kernel, bias, strides=[stride] * 2, pads=[size // 2] * 4)

    def save(self, path: Path, input_shape: list[int], output: str, output_shape: list[int]) -> Path:
        inputs = [helper.make_tensor_value_info("x", TensorProto.FLOAT, input_shape)]
        outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, output_shape)]
        graph = helper.make_graph(self.nodes, path.stem, inputs, outputs, self.weights)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=10), path)
        return path


def resnet50(path: Path) -> Path:
    """ResNet-50 as it is exported, with batch normalization folded into the convolutions."""
    graph = Graph()
    x = graph.add("Relu", graph.conv("x", 3, 64, 7, stride=2))
    x, channels = graph.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4), 64
    for width, blocks in ((64, 3), (128, 4), (256, 6), (512, 3)):
        for block in range(blocks):
            stride = 2 if block == 0 and width > 64 else 1
            y = graph.add("Relu", graph.conv(x, channels, width, 1))
            y = graph.add("Relu", graph.conv(y, width, width, 3, stride))
            y = graph.conv(y, width, 4 * width, 1, gain=0.2)
            shortcut = x if block else graph.conv(x, channels, 4 * width, 1, stride, gain=1.0)
            x, channels = graph.add("Relu", graph.add("Add", y, shortcut)), 4 * width
    x = graph.add("Flatten", graph.add("GlobalAveragePool", x))
    logits = graph.add("Gemm", x, graph.weight(2048, 1000, scale=0.02), graph.weight(1000, scale=0.05))
    return graph.save(path, [1, 3, 224, 224], logits, [1, 1000])


def small_models(folder: Path, count: int) -> list[Path]:
    """Two convolutions and an activation each, no two alike."""
    folder.mkdir(parents=True, exist_ok=True)
    paths = []
    for index in range(count):
        graph, width = Graph(index), 8 + 4 * (index % 20)
        x = graph.add(("Relu", "Tanh", "Sigmoid", "Elu")[index % 4], graph.conv("x", 3, width, 3))
        y = graph.conv(x, width, 8, 1)
        paths.append(graph.save(folder / f"small{index:03}.onnx", [1, 3, 32, 32], y, [1, 8, 32, 32]))
    return paths

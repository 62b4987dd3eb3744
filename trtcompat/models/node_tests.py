"""ONNX's own node tests, as far as they are about tensors of numbers and have one right answer."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx

from trtcompat.runtime.arrays import Array

_RANDOM = ("random", "bernoulli", "training_dropout", "multinomial")


@dataclass(frozen=True)
class NodeTest:
    name: str
    operator: str
    model: onnx.ModelProto
    serialized: bytes
    inputs: dict[str, Array]
    outputs: dict[str, Array]


def node_tests() -> Iterator[NodeTest]:
    from onnx.backend.test.case.node import collect_testcases

    np.random.seed(0)  # The cases draw their data as they are collected.
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = [case for case in collect_testcases(None) if case.model and case.data_sets]
    operators = {case.name: case.model.graph.node[-1].op_type for case in cases if case.model}
    for case in cases:
        assert case.model and case.data_sets  # noqa: PT018
        graph, (inputs, outputs) = case.model.graph, case.data_sets[0]
        arrays = [_named(graph.input, inputs), _named(graph.output, outputs)]
        if arrays[0] is None or arrays[1] is None or any(word in case.name for word in _RANDOM):
            continue
        # An expanded case spells an operator out in simpler ones; it still belongs to that operator.
        operator = operators.get(case.name.partition("_expanded")[0], operators[case.name])
        yield NodeTest(case.name, operator, case.model, case.model.SerializeToString(), arrays[0], arrays[1])


def _named(values: Any, data: Any) -> dict[str, Array] | None:
    arrays = {}
    for value, item in zip(values, data, strict=False):
        item = onnx.numpy_helper.to_array(item) if isinstance(item, onnx.TensorProto) else item
        if not (value.type.HasField("tensor_type") and isinstance(item, np.ndarray | np.generic)):
            return None
        if item.dtype.kind in "OUSc":
            return None
        arrays[value.name] = np.asarray(item)
    return arrays

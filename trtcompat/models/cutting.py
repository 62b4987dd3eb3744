"""Cut a model down to its first nodes, to find the node at which a build begins to fail."""

from pathlib import Path

import onnx
import onnx_ir as ir

from trtcompat.models.graph import Graph


class Beginnings:
    """One model, read once, to be cut after any of its nodes."""

    def __init__(self, path: Path) -> None:
        self._whole, self._model = Graph.read(path), onnx.load(path, load_external_data=False)

    def first_nodes(self, count: int) -> bytes:
        """The model up to a node. Its outputs are the tensors that none of those nodes uses."""
        whole = self._whole
        nodes = whole.node_list()[:count]
        used = {name for node in nodes for name in node["inputs"]} - {port.name for port in whole.outputs}
        ends = [name for node in nodes for name in node["outputs"] if name not in used]
        model = ir.from_proto(self._model)
        model.graph = ir.convenience.extract(model.graph, [port.name for port in whole.inputs], ends)
        for value, name in zip(model.graph.outputs, ends, strict=True):  # TensorRT's parser wants a type for each.
            value.dtype = ir.DataType(whole.tensors.get(name, (0, None))[0] or ir.DataType.FLOAT)
        return bytes(ir.to_proto(model).SerializeToString())


def first_nodes(path: Path, count: int) -> bytes:
    """The model up to a node, for a single cut."""
    return Beginnings(path).first_nodes(count)

"""onnxruntime on the CPU: the third party that says which release is right."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import onnx
import onnxruntime

from trtcompat.runtime.arrays import Array


class ReferenceFailure(Exception):
    """onnxruntime cannot run the model, which says nothing about TensorRT."""


@contextlib.contextmanager
def _asking() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # Its exceptions share no base but this.
        raise ReferenceFailure(" ".join(str(error).split())[:500]) from None


class Reference:
    def __init__(self, path: Path, expose: Sequence[str] = ()) -> None:
        """`expose` names intermediate tensors to return besides the outputs."""
        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # TensorRT is compiling meanwhile.
        source: str | bytes = str(path)
        if expose:
            model = onnx.load(path, load_external_data=False)
            outputs = {value.name for value in model.graph.output}
            model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in expose if name not in outputs)
            options.add_session_config_entry("session.model_external_initializers_file_folder_path", str(path.parent))
            source = model.SerializeToString()
        with _asking():
            self.session = onnxruntime.InferenceSession(source, options, providers=["CPUExecutionProvider"])

    def run(self, feeds: dict[str, Array]) -> dict[str, Array]:
        with _asking():
            results = self.session.run(None, feeds)
        named = zip(self.session.get_outputs(), results, strict=True)
        return {port.name: array for port, array in named if getattr(array, "dtype", object) != object}  # noqa: E721

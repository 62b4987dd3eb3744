"""What a loaded engine says of itself: its inputs and outputs, and the precision that its layers really got."""

import json
import re
from collections import Counter
from typing import Any

from trtcompat.protocol.values import UNDISCLOSED, Bounds, Port
from trtcompat.runtime.arrays import dtype_name
from trtcompat.runtime.lines import ApiLine
from trtcompat.runtime.profiles import io_names, is_input, snapshot_profile_values

# The inspector's spellings differ between releases, and between kinds of layer in one release. Lowest first.
_PRECISION_WORDS = {
    "fp4": {"fp4"},
    "int4": {"int4"},
    "fp8": {"fp8"},
    "int8": {"int8"},
    "bf16": {"bf16", "bfloat16"},
    "fp16": {"fp16", "half"},
    "fp32": {"fp32", "float"},
}
_LAYERS_THAT_ONLY_MOVE_DATA = {"reformat", "noop", "constant", "shuffle", "identity", "cast", "memcpy"}
_SUBGRAPH = "myelin"


def engine_ports(engine: Any, profile: int) -> tuple[Port, ...]:
    return tuple(
        Port(
            name,
            is_input(engine, name),
            dtype_name(engine.get_tensor_dtype(name)),
            tuple(engine.get_tensor_shape(name)),
            _bounds(engine, name, profile) if is_input(engine, name) else None,
        )
        for name in io_names(engine)
    )


def _bounds(engine: Any, name: str, profile: int) -> Bounds | None:
    if engine.is_shape_inference_io(name):
        snapshots = [snapshot_profile_values(engine, name, profile, end) for end in ("min", "opt", "max")]
        if any(snapshot.diagnostics for snapshot in snapshots):
            return None  # The release cannot give them all, so the contract check takes those that it was built with.
        low, best, high = (snapshot.values for snapshot in snapshots)
    elif -1 in tuple(engine.get_tensor_shape(name)):
        low, best, high = map(tuple, engine.get_tensor_profile_shape(name, profile))
    else:
        return None
    return low, best, high


def layer_precisions(line: ApiLine, engine: Any) -> dict[str, int]:
    """How many of the engine's layers compute in each precision. Empty if the release has no engine inspector."""
    inspector = engine.create_engine_inspector() if hasattr(engine, "create_engine_inspector") else None
    text = inspector.get_engine_information(line.module.LayerInformationFormat.JSON) if inspector else ""
    return count_precisions(text)


def count_precisions(engine_information: str) -> dict[str, int]:
    """A layer's precision is the lowest among its inputs and outputs, unless it is a whole subgraph."""
    try:
        layers = json.loads(engine_information, strict=False).get("Layers", ())
    except ValueError:  # Old releases do not escape layers' names. The report then says that the layers are unknown.
        return {}
    counts: Counter[str] = Counter()
    for layer in layers:
        kind = layer.get("LayerType", "").lower() if isinstance(layer, dict) else _SUBGRAPH
        if kind == _SUBGRAPH:
            counts[UNDISCLOSED] += 1
        elif kind not in _LAYERS_THAT_ONLY_MOVE_DATA:
            tensors = [*layer.get("Inputs", ()), *layer.get("Outputs", ())]
            types = " ".join(value for tensor in tensors for key, value in tensor.items() if key.endswith("Datatype"))
            words = set(re.findall(r"\w+", types.lower()))
            counts.update([name for name, spellings in _PRECISION_WORDS.items() if words & spellings][:1])
    return dict(counts)

"""The model that is being converted: its graph, its samples, and what it computes on them."""

import copy
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx

from trtcompat.converting.calibrating import LARGEST_INT8
from trtcompat.converting.calibration_cache import read_cache
from trtcompat.converting.flow import Flow, expose
from trtcompat.converting.loading import at_opset, opset_of, read_model, weights_files, without_weights
from trtcompat.converting.ranges import Range, RangeRecorder
from trtcompat.converting.samples import Samples
from trtcompat.converting.verifying import Verifier
from trtcompat.converting.weights import WeightStore, sha256_of
from trtcompat.errors import InputError
from trtcompat.models.emulating import EmulatedModel
from trtcompat.models.graph import nodes_within
from trtcompat.protocol.conversion import ORIGINAL_NAME, ConversionChoices, LowPrecision
from trtcompat.protocol.values import InputChoices

Say = Callable[[str], None]
_OLDEST_OPSET_OF_ONNXRUNTIME = 7
_BF16_FROM_OPSET_22 = {"Conv", "DeformConv", "LSTM", "RNN"}
_MOST_NAMES = 3


class Original:
    """Making it reads and checks all that the user gave, and raises InputError for what is wrong."""

    def __init__(self, path: Path, scratch: Path, choices: ConversionChoices, inputs: InputChoices, say: Say) -> None:
        self.path, self.say, self.store = path, say, WeightStore(scratch)
        say(f"reading {path.name}")
        model = read_model(path)
        with ThreadPoolExecutor(1) as beside:
            # Now, or a file that is exported again meanwhile would pass for the original.
            digest = beside.submit(sha256_of, path)
            self.weights_files = weights_files(model, path.parent)
            self.as_given = model = without_weights(model, path.parent, self.store)
        self.sha256 = digest.result()
        oldest = _oldest_opset(model, choices.precision)
        self.flow = Flow(at_opset(model, oldest) if 0 < opset_of(model) < oldest else model)
        _check_is_fp32(self.flow, choices.precision)
        self.cached_scales = read_cache(Path(choices.calibration_cache)).scales if choices.calibration_cache else None
        if choices.precision == "int8" and self.cached_scales is None and not inputs.inputs:
            raise InputError(
                "INT8 scales from generated data would not fit real inputs. Give your inputs, or the calibration cache "
                "that you build with today."
            )
        self.flow.described.path = path  # So that guessed shapes are tried on the file.
        self.samples = Samples(self.flow.described, self._within_cached_ranges(inputs))
        self.verifier = Verifier(self.flow, self.samples, scratch)

    @property
    def notes(self) -> tuple[str, ...]:
        flow, notes = self.flow, list(self.samples.notes)
        if flow.model is not self.as_given:
            notes.append(f"its opset was raised from {opset_of(self.as_given)} to {flow.opset}")
        if inner := [name for name in flow.compared if name not in {port.name for port in flow.described.outputs}]:
            more = f" and {len(inner) - _MOST_NAMES} more" if len(inner) > _MOST_NAMES else ""
            notes.append(f"it was compared at {', '.join(inner[:_MOST_NAMES])}{more}; later nodes are unchanged")
        return tuple(notes)

    def runnable(self, model: onnx.ModelProto, outputs: Sequence[str] = ()) -> EmulatedModel:
        """Takes over a form of the model whose weights are in the store. By default it gives the verifier's names."""
        expose(model, outputs or self.verifier.names)
        return EmulatedModel(self.store.file, model)

    def each_sample(self, doing: str, first: int = 0) -> Iterator[int]:
        """The samples' indexes, with a word on the progress before each."""
        for count, index in enumerate([first, *range(first), *range(first + 1, len(self.samples))], start=1):
            self.say(f"{doing} on sample {count} of {len(self.samples)}")
            yield index

    def measure(self) -> dict[str, Range]:
        """Run it on the samples. Its results go to the verifier, and its tensors' ranges are returned."""
        model = copy.deepcopy(self.flow.model)
        expose(model, self.verifier.names)
        recorder = RangeRecorder(self.flow, model)
        measured, as_given = EmulatedModel(self.store.file, model), None
        # Raising an opset can change what a model computes, so the truth is the model as it was given.
        if self.flow.model is not self.as_given and opset_of(self.as_given) >= _OLDEST_OPSET_OF_ONNXRUNTIME:
            known = {name for node in self.as_given.graph.node for name in node.output}
            as_given = self.runnable(copy.deepcopy(self.as_given), [one for one in self.verifier.names if one in known])
        for index in self.each_sample("measuring ranges"):
            recorder.record(results := measured.run(self.samples[index]))
            self.verifier.expect(index, results | (as_given.run(self.samples[index]) if as_given else {}))
        self.verifier.check_expected()
        return recorder.ranges(self.store)

    def _within_cached_ranges(self, inputs: InputChoices) -> InputChoices:
        """Generated values must be of the size that a calibration cache was made for, or all would be rounded away."""
        scales = self.cached_scales or {}
        names = [port.name for port in self.flow.described.inputs if port.dtype == "float32" and port.name in scales]
        limits = {name: scales[name] * LARGEST_INT8 / 2 for name in names}
        ranges = {name: (-limit, limit) for name, limit in limits.items()} | inputs.input_ranges
        return dataclasses.replace(inputs, input_ranges=ranges)


def _oldest_opset(model: onnx.ModelProto, precision: LowPrecision) -> int:
    """TensorRT reads none before 9. Scales by channel come with 13, as does BF16 for all but a few operators."""
    if precision == "bf16" and any(node.op_type in _BF16_FROM_OPSET_22 for node in nodes_within(model.graph.node)):
        return 22
    return 9 if precision == "fp16" else 13


def _check_is_fp32(flow: Flow, precision: LowPrecision) -> None:
    properties = {entry.key: entry.value for entry in flow.model.metadata_props}
    if original := properties.get(ORIGINAL_NAME):
        raise InputError(f"it is a conversion of {original}: convert that instead.")
    if found := {precision, "fp16", "bf16"}.intersection(flow.described.precisions()):
        raise InputError(f"it computes in {min(found).upper()} already. Build it so, or convert its FP32 original.")

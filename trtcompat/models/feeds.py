"""Choose the shapes that a model is run at, and make or check its inputs."""

import math
import os
import re
import shlex
import zlib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from trtcompat.errors import InputError, suggest
from trtcompat.models import roles
from trtcompat.models.graph import DeclaredPort, Graph
from trtcompat.models.guessing import Guesses, Runs, unequal_namesakes
from trtcompat.models.input_files import read_samples
from trtcompat.models.output_kinds import output_kinds
from trtcompat.protocol.values import Bounds, InputChoices, OutputKind, Shape
from trtcompat.runtime.arrays import Array, dtype_named

Sample = dict[str, Array]
_CASES = ("min", "opt", "max")
_MOST_VALUES_TRIED = 1 << 22
_LONGEST_SHAPE_TENSOR = 64
_ENOUGH_VALUES, _MOST_EXTRA_SAMPLES, _MOST_EXTRA_BYTES = 128, 31, 32 << 20


@dataclass
class InputArrays:
    """`Feeds`, while its tensors are still in memory."""

    cases: dict[str, Sample] = field(default_factory=dict)
    shapes: dict[str, Bounds] = field(default_factory=dict)
    values: dict[str, Bounds] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)


def make_feeds(graph: Graph, choices: InputChoices) -> InputArrays:
    ports = {port.name: port for port in graph.inputs}
    for table in (choices.shapes, choices.min_shapes, choices.opt_shapes, choices.max_shapes, choices.input_ranges):
        for name in table.keys() - ports.keys():
            raise InputError(f"it has no input {name!r}. {suggest(name, ports)}")
    for port in graph.inputs:
        if port.dtype in ("", "object"):
            raise InputError(f"the input {port.name!r} is not a tensor of numbers, which is all that TensorRT takes.")
        if re.match(r"(u?int|float)[1-7](_|$)", port.dtype):
            raise InputError(f"the input {port.name!r} is {port.dtype}: inputs of less than a byte cannot be checked.")
    given = InputArrays()
    for port in graph.inputs:
        if bounds := choices.bounds(port.name):
            is_shape_tensor = bool(roles.shape_role(graph, port))
            check_bounds(port, bounds, is_shape_tensor)
            (given.values if is_shape_tensor else given.shapes)[port.name] = bounds
    feeds = _own(graph, choices, given) if choices.inputs else _generated(graph, choices, given)
    feeds.doubts += unequal_namesakes(graph.inputs, feeds.shapes)
    return feeds


def profile_of(samples: list[Sample]) -> tuple[dict[str, Bounds], dict[str, Bounds]]:
    """The narrowest profile that admits the samples: of shapes, and of the values of what may be shape tensors."""

    def span(rows: list[Shape]) -> Bounds:
        columns = list(zip(*rows, strict=True))
        return tuple(map(min, columns)), rows[len(rows) // 2], tuple(map(max, columns))

    shapes = {name: span([sample[name].shape for sample in samples]) for name in samples[0]}
    values = {
        name: span([tuple(sample[name].reshape(-1).tolist()) for sample in samples])
        for name, array in samples[0].items()
        if array.dtype.kind in "iu" and array.size <= _LONGEST_SHAPE_TENSOR and shapes[name][0] == shapes[name][2]
    }
    return shapes, values


def _spell(shape: Any) -> str:
    return "x".join(map(str, shape)) or "scalar"


def _fits(port: DeclaredPort, shape: Shape) -> bool:
    if port.shape is None:
        return True
    return len(shape) == len(port.shape) and all(
        wanted in (-1, size) for wanted, size in zip(port.shape, shape, strict=True)
    )


def check_bounds(port: DeclaredPort, bounds: Bounds, is_shape_tensor: bool) -> None:
    for shape in bounds:
        if is_shape_tensor and len(shape) != (count := math.prod(port.shape or ())):
            raise InputError(f"{port.name!r} is a shape tensor: give its {count} values, not {_spell(shape)}.")
        if not is_shape_tensor and (not _fits(port, shape) or min(shape, default=0) < 0):
            raise InputError(
                f"the shape {_spell(shape)} does not fit {port.name!r}, which is {_spell(port.shape or ())}."
            )
    if not (_at_most(bounds[0], bounds[1]) and _at_most(bounds[1], bounds[2])):
        raise InputError(f"{port.name!r}: min <= opt <= max must hold, but they are {', '.join(map(_spell, bounds))}.")


def _at_most(smaller: Shape, larger: Shape) -> bool:
    return len(smaller) == len(larger) and all(a <= b for a, b in zip(smaller, larger, strict=True))


def _own(graph: Graph, choices: InputChoices, given: InputArrays) -> InputArrays:
    feeds = InputArrays()
    for label, sample in read_samples([Path(path) for path in choices.inputs], [port.name for port in graph.inputs]):
        feeds.cases[label] = {port.name: _checked(label, port, sample[port.name]) for port in graph.inputs}
    try:
        feeds.shapes, feeds.values = profile_of(list(feeds.cases.values()))
    except ValueError:
        raise InputError("the samples give one input different ranks: a TensorRT engine takes only one.") from None
    for spans, chosen in ((feeds.shapes, given.shapes), (feeds.values, given.values)):
        for name, (low, _, high) in chosen.items():
            if not (_at_most(low, spans[name][0]) and _at_most(spans[name][2], high)):
                found = f"{_spell(spans[name][0])} to {_spell(spans[name][2])}"
                raise InputError(
                    f"the samples of {name!r}, {found}, lie outside its shapes, {_spell(low)} to {_spell(high)}. "
                    "Widen the shapes, or leave those samples out."
                )
        spans.update(chosen)
    return feeds


def _checked(label: str, port: DeclaredPort, array: Array) -> Array:
    if array.dtype.name != port.dtype:
        raise InputError(f"{label}: {port.name!r} is {array.dtype.name}, but the model takes {port.dtype}. Convert it.")
    if not _fits(port, array.shape):
        raise InputError(f"{label}: {port.name!r} is {_spell(array.shape)}, but the model takes {_spell(port.shape)}.")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _generated(graph: Graph, choices: InputChoices, feeds: InputArrays) -> InputArrays:
    guesses = Guesses(graph.inputs, feeds.shapes)
    for port in graph.inputs:
        if port.shape is None and port.name not in feeds.shapes:
            feeds.notes.append(f"{port.name} declares no rank, so TensorRT takes it for a scalar")
        if port.name not in feeds.values and (role := roles.shape_role(graph, port)):
            feeds.values[port.name] = _default_values(port, role, feeds.notes)
    feeds.shapes = guesses.bounds()
    _check_memory(graph, {name: bounds[2] for name, bounds in feeds.shapes.items()})
    if guesses.guessed_inputs:
        _settle_guesses(graph, choices, guesses, feeds)
    seen = []
    for index in (1, 0, 2):
        sizes = [bounds[index] for bounds in (*feeds.shapes.values(), *feeds.values.values())]
        if sizes not in seen:
            seen.append(sizes)
            feeds.cases[_CASES[index]] = {
                port.name: _values(graph, port, choices, feeds, index) for port in graph.inputs
            }
    feeds.cases = {case: feeds.cases[case] for case in _CASES if case in feeds.cases}
    for number in range(2, 2 + _extra_samples(graph, feeds)):
        feeds.cases[f"opt {number}"] = {
            port.name: _values(graph, port, choices, feeds, 1, number) for port in graph.inputs
        }
    feeds.values = {**profile_of(list(feeds.cases.values()))[1], **feeds.values}
    return feeds


def _extra_samples(graph: Graph, feeds: InputArrays) -> int:
    """How many more inputs to make at the opt shapes, so that even the smallest output has enough values to judge."""
    opt, kinds = feeds.cases["opt"], output_kinds(graph)
    tensors = graph.tensors_at({name: array.shape for name, array in opt.items()})
    shapes = [tensors[name][1] for name, kind in kinds.items() if kind is not OutputKind.EXACT and not feeds.values]
    # A dimension that cannot be foreseen may be 1.
    smallest = min((math.prod(map(abs, shape)) for shape in shapes if shape is not None), default=_ENOUGH_VALUES)
    wanted = math.ceil(_ENOUGH_VALUES / max(smallest, 1)) - len(feeds.cases)
    room = _MOST_EXTRA_BYTES // max(sum(array.nbytes for array in opt.values()), 1)
    return max(min(wanted, _MOST_EXTRA_SAMPLES, room), 0) if opt else 0


def _settle_guesses(graph: Graph, choices: InputChoices, guesses: Guesses, feeds: InputArrays) -> None:
    """Try the guessed shapes on onnxruntime, search for others if they fail, and say what came of it."""
    kind, doubt = "the default shapes", ""
    if (runs := _trial(graph, choices, feeds)) and not guesses.work(runs):
        if guesses.search(runs):
            kind, feeds.shapes = "shapes that were found by trial,", guesses.bounds()
        else:
            doubt = " onnxruntime does not run the model at them, nor at any other that was tried."
    guessed = {name: feeds.shapes[name] for name in guesses.guessed_inputs}
    for name, (low, best, high) in guessed.items():
        feeds.notes.append(f"{name} ran at {kind} {_spell(low)}, {_spell(best)} and {_spell(high)}")
    options = [
        f"--{case}-shapes {shlex.quote(','.join(f'{name}:{_spell(one[index])}' for name, one in guessed.items()))}"
        for index, case in enumerate(_CASES)
    ]
    feeds.doubts.append(
        f"Its shapes were guessed: {' '.join(options)}.{doubt} Give those that you deploy, with these options or in "
        "the matrix file."
    )


def _trial(graph: Graph, choices: InputChoices, feeds: InputArrays) -> Runs | None:
    """None if onnxruntime cannot load the model, as with a plugin."""
    from trtcompat.models.reference import Reference, ReferenceFailure  # Only a model with guesses needs onnxruntime.

    if graph.path is None:
        return None
    try:
        reference = Reference(graph.path)
    except ReferenceFailure:
        return None
    most_values = max(_MOST_VALUES_TRIED, sum(math.prod(bounds[2]) for bounds in feeds.shapes.values()))
    known: dict[object, bool] = {}

    def runs(shapes: dict[str, Shape], index: int) -> bool:
        if sum(map(math.prod, shapes.values())) > most_values:
            return False
        key = (*shapes.values(), *(bounds[index] for bounds in feeds.values.values()))
        if key not in known:
            tried = InputArrays(shapes={name: (one, one, one) for name, one in shapes.items()}, values=feeds.values)
            try:
                reference.run({port.name: _values(graph, port, choices, tried, index) for port in graph.inputs})
                known[key] = True
            except ReferenceFailure:
                known[key] = False
        return known[key]

    return runs


def _default_values(port: DeclaredPort, role: str, notes: list[str]) -> Bounds:
    count = math.prod(port.shape or ())
    if role == "constrained":
        example = f"--shapes {port.name}:{_spell([2] * count)}"
        raise InputError(f"{port.name!r} is a shape tensor whose values cannot be guessed: give them, as in {example}.")
    notes.append(f"the shape tensor {port.name} was given no values, so it ran with all ones, twos and fours")
    return (1,) * count, (2,) * count, (4,) * count


def _check_memory(graph: Graph, shapes: dict[str, Shape]) -> None:
    # Both releases and onnxruntime each hold a tensor at once.
    room = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4
    inputs = [(port.name, math.prod(shapes[port.name]) * dtype_named(port.dtype).itemsize) for port in graph.inputs]
    name, size = max(inputs, key=lambda item: item[1], default=("", 0))
    if size <= room:
        name, size = graph.largest_tensor(shapes)
    if size > room:
        raise InputError(
            f"at the largest shapes {name!r} takes {size / 2**30:,.1f} GiB, and this machine's memory has room for "
            f"{room / 2**30:,.1f} GiB a tensor. Give smaller shapes."
        )


def _values(
    graph: Graph, port: DeclaredPort, choices: InputChoices, feeds: InputArrays, index: int, sample: int = 1
) -> Array:
    """For the min, opt or max at `index`. Each `sample` has other values."""
    shape, dtype = feeds.shapes[port.name][index], dtype_named(port.dtype)
    if port.name in feeds.values:
        return np.array(feeds.values[port.name][index], dtype).reshape(shape)
    # RandomState, because numpy promises that its streams never change.
    random = np.random.RandomState([choices.seed, index + 3 * (sample - 1), zlib.crc32(port.name.encode())])
    chosen = choices.input_ranges.get(port.name)
    if chosen and not (chosen[0] <= chosen[1] and math.isfinite(chosen[1] - chosen[0])):
        raise InputError(f"the range of {port.name!r} must go from a lower number to a higher one, not {chosen}.")
    if not chosen and "mask" in port.name.lower() and shape and (len(shape) <= 2 or dtype.kind != "f"):
        lengths = random.randint((shape[-1] + 1) // 2, shape[-1] + 1, (*shape[:-1], 1))
        return np.asarray(np.arange(shape[-1]) < lengths, dtype)
    if port.dtype == "bool" or roles.is_integer(port):
        low, high = chosen or ((0, 1) if port.dtype == "bool" else roles.integer_range(graph, port))
        try:
            return np.asarray(random.randint(int(low), int(high) + 1, shape, dtype))
        except ValueError:
            raise InputError(
                f"the range {low:g} to {high:g} does not fit {port.name!r}, which is {port.dtype}."
            ) from None
    values = np.empty(math.prod(shape), dtype)
    for start in range(0, values.size, 1 << 20):  # In pieces, since the generator makes float64.
        piece = values[start : start + (1 << 20)]
        piece[:] = random.uniform(chosen[0], chosen[1], piece.size) if chosen else random.standard_normal(piece.size)
    if not chosen and values.size > 1 and (values > 0).all():
        values[0] = -values[0]  # Even the smallest input has a negative value, or Relu would pass for Abs.
    return values.reshape(shape)

"""The model that `build_engine` was given, with its samples and profiles."""

import contextlib
import functools
import os
import tempfile
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from trtcompat.building.conversions import cached_conversion
from trtcompat.caching.leases import Leases
from trtcompat.converting.loading import read_model, weights_files
from trtcompat.converting.samples import Samples
from trtcompat.errors import InputError, suggest
from trtcompat.models import roles
from trtcompat.models.feeds import check_bounds
from trtcompat.models.graph import Graph
from trtcompat.protocol.conversion import ConversionChoices, Profile
from trtcompat.protocol.values import Bounds, InputChoices


class Source:
    """Its errors speak of the model as "it"."""

    def __init__(self, path: Path, inputs: Any, profiles: list[dict[str, Bounds]], scratch: Path) -> None:
        model = read_model(path)
        self._path, self._weights = path, weights_files(model, path.parent)  # A truncated one can crash TensorRT.
        self._graph = graph = Graph(model)
        self.precisions = graph.precisions()
        self.convolved = [node.input[0] for node in graph.model.graph.node if node.op_type == "Conv"]
        """The tensors that its convolutions read."""
        self._given_profiles, self._given_inputs, self._scratch = profiles, inputs, scratch
        ports = {port.name: port for port in graph.inputs}
        for name, bounds in (item for profile in profiles for item in profile.items()):
            if name not in ports:
                raise InputError(f"it has no input {name!r}. {suggest(name, ports)}")
            check_bounds(ports[name], bounds, bool(roles.shape_role(graph, ports[name])))

    @property
    def profiles(self) -> list[Profile]:
        if self._given_profiles or self._given_inputs is None:
            return [Profile(bounds, bounds) for bounds in self._given_profiles or [{}]]
        return [self._samples.profile]

    def converted(self, choices: ConversionChoices, leases: Leases) -> Path:
        """Convert it, unless that has been done with the same weights, samples and choices."""
        path, report = cached_conversion(self._path, self._weights, choices, self._input_choices, self._samples, leases)
        for warning in report.warnings(choices.precision):
            warnings.warn(f"{self._path}: {warning}", stacklevel=3)
        return path

    @functools.cached_property
    def _samples(self) -> Samples:
        return Samples(self._graph, self._input_choices)

    @functools.cached_property
    def _input_choices(self) -> InputChoices:
        """Without samples, values are generated at the shapes of the first profile."""
        if self._given_inputs is not None:
            return InputChoices({}, {}, {}, {}, {}, 0, self._input_files())
        first = self._given_profiles[0] if self._given_profiles else {}
        for port in self._graph.inputs:
            if -1 in (port.shape or ()) and port.name not in first:
                raise InputError(f"its input {port.name!r} has a dynamic shape: give `profiles`, or `inputs`.")
        low, best, high = ({name: bounds[end] for name, bounds in first.items()} for end in range(3))
        return InputChoices({}, low, best, high, {}, 0, ())

    def _input_files(self) -> tuple[str, ...]:
        """Samples that are in memory are saved one at a time, so they may come from a generator."""
        given, files = self._given_inputs, []
        is_one = isinstance(given, str | os.PathLike | Mapping) or hasattr(given, "__array__")
        for number, sample in enumerate([given] if is_one or not isinstance(given, Iterable) else given, start=1):
            if isinstance(sample, str | os.PathLike):
                files.append(os.fspath(sample))
            else:
                files.append(str(self._scratch / f"sample {number}.npz"))
                _save(self._by_name(sample), files[-1])
        if not files:
            raise InputError("`inputs` holds no samples. If it is a generator, it has been used up.")
        return tuple(files)

    def _by_name(self, sample: Any) -> Mapping[str, Any]:
        names = [port.name for port in self._graph.inputs]
        if isinstance(sample, Mapping):
            return sample
        if len(names) != 1 or not hasattr(sample, "__array__"):
            raise InputError(f"a sample maps {', '.join(map(repr, names))} to arrays, but one is {type(sample)}.")
        return {names[0]: sample}


@contextlib.contextmanager
def open_source(path: Path, inputs: Any, profiles: list[dict[str, Bounds]]) -> Iterator[Source]:
    """An InputError from within is given the model's path."""
    with tempfile.TemporaryDirectory() as scratch:
        try:
            yield Source(path, inputs, profiles, Path(scratch))
        except InputError as error:
            raise InputError(f"{path}: {error}") from None


def _save(sample: Mapping[str, Any], file: str) -> None:
    """As numpy.savez would, which cannot take an input named "file"."""
    with zipfile.ZipFile(file, "w") as archive:
        for name, values in sample.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                try:
                    np.save(member, np.asarray(values), allow_pickle=False)
                except (RuntimeError, TypeError, ValueError) as error:
                    raise InputError(f"a sample of {name!r} is not an array in the CPU's memory ({error}).") from None

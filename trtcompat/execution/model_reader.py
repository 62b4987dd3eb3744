"""Read a user's model on the controller's machine, and make its inputs. Bad input is found here, before any build."""

import os
from collections.abc import Sequence
from pathlib import Path

import msgspec

from trtcompat.engine_header import HEAD_SIZE, is_lfs_pointer, read_engine_header
from trtcompat.errors import InputError, MachineError, TrtCompatError, suggest
from trtcompat.execution.host import TOOLS, Host
from trtcompat.execution.results_cache import ResultsCache
from trtcompat.protocol import Step, wire
from trtcompat.protocol.jobs import Failure, InspectModel, ModelDescription, WorkerBug, WorkerDidNotStart
from trtcompat.protocol.values import Feeds, InputChoices
from trtcompat.store.cache import file_state
from trtcompat.store.observations import File, Model, ModelFile
from trtcompat.store.settings import ModelSettings

_INSPECT_SECONDS = 1800


class ReaderBug(TrtCompatError):
    """trtcompat's own code failed on a model, which may be sound."""


class ModelReader:
    def __init__(self, host: Host, *, fresh: bool) -> None:
        self._host, self._cache, self._results = host, host.cache, ResultsCache(host.cache, fresh)

    def has_read_before(self, path: Path) -> bool:
        """Whether this very file was read in an earlier run. If not, there will be builds to do."""
        return path.is_file() and bool(self._cache.results.get(("read", file_state(path)), bool))

    def start(self) -> None:
        """Start the worker that reads models, ahead of its first job."""
        self._host.worker(None, TOOLS).start()

    def read(self, name: str, path: Path, settings: ModelSettings) -> Model:
        """Raises InputError, with a message that speaks of the model as "it"."""
        choices = InputChoices(**settings.input_choices, inputs=settings.inputs)
        source, feeds = self.describe(path, choices, settings.plugins)
        if settings.calibration_cache and settings.precision == "int8" and "int8" not in source.precisions:
            head_of(cache := Path(settings.calibration_cache), f"its calibration cache {cache}")
            source = msgspec.structs.replace(source, calibration_cache=self._file(cache))
        plugins = settings.to_plugins or settings.plugins
        target = msgspec.structs.replace(source, plugins=self.plugins(plugins))
        if settings.to_model:
            try:
                target = self.describe(Path(settings.to_model), None, plugins)[0]
            except InputError as error:
                raise InputError(f"its target model {settings.to_model}: {error}") from None
        for output in settings.tolerances.keys() - set(source.output_names):
            advice = suggest(output, source.output_names)
            raise InputError(f"a tolerance is set for {output!r}, which is not an output. {advice}")
        file, _, function = settings.metric.rpartition(":")
        if settings.metric and not (function.isidentifier() and Path(file).is_file()):
            raise InputError(
                f"its metric {settings.metric} names no function in a file: write it as metrics.py:mean_ap."
            )
        self._cache.results.put(("read", file_state(path)), True)
        return Model(name=name, settings=settings, source=source, target=target, feeds=feeds)

    def inspect(self, path: Path, choices: InputChoices | None = None) -> tuple[File, ModelDescription]:
        """What the file itself holds. Inputs are made only with `choices`. Raises InputError, as `read` does."""
        if engine := read_engine_header(head_of(path, "it")):
            raise InputError(f"it is an engine of TensorRT {engine.release or 'before 8.6'}: give its ONNX model.")
        file = self._file(path)
        own_inputs = [self._digests(Path(one)) for one in choices.inputs] if choices else []
        key = ("description", file.digest, choices, own_inputs, self._host.environment(None).fingerprint)
        found = self._results.recall(key, ModelDescription, lambda: (self._ask(file, choices), True), wire.blobs_in)
        return file, found

    def describe(self, path: Path, choices: InputChoices | None, plugins: Sequence[str]) -> tuple[ModelFile, Feeds]:
        """As `inspect`, with the files that go with the model checked and digested."""
        file, found = self.inspect(path, choices)
        described = ModelFile(
            file=file,
            weights={name: self._weights(path.parent / name, size) for name, size in found.weights.items()},
            plugins=self.plugins(plugins),
            ports=found.ports,
            precisions=found.precisions,
            nodes=found.nodes,
            output_kinds=found.output_kinds,
            operators=found.operators,
            custom_operators=found.custom_operators,
        )
        return described, found.feeds

    def _ask(self, file: File, choices: InputChoices | None) -> ModelDescription:
        if not Path(file.path).is_relative_to(self._host.work):  # Only the user's own files are worth naming.
            self._host.say(f"reading {file.path}", passing=True)
        reply = self._host.ask(None, TOOLS, InspectModel(file.path, choices), _INSPECT_SECONDS, keep=self._cache.blobs)
        if isinstance(reply, WorkerDidNotStart):
            raise MachineError(f"models cannot be read, because {reply.message}. Reinstall trtcompat.")
        if isinstance(reply, WorkerBug):
            raise ReaderBug(reply.message)
        if isinstance(reply, Failure):
            unexplained = f"it could not be read: {reply.message}. Check it with onnx.checker."
            raise InputError(reply.message if reply.kind is Step.BAD_INPUT else unexplained)
        return reply

    def _file(self, path: Path) -> File:
        spelled = os.path.join(os.path.realpath(path.parent), path.name)
        if spelled.encode(errors="replace").decode() != spelled:
            raise InputError(f"the path {spelled} is not UTF-8, which TensorRT needs: rename it.")
        return File(path=spelled, digest=self._cache.digest(path))

    def _weights(self, path: Path, needed: int) -> File:
        title = f"its external weights file {path.name}"
        head_of(path, title)
        if (size := path.stat().st_size) < needed:
            raise InputError(f"{title} has {size:,} of its {needed:,} bytes: download or export it again.")
        return self._file(path)

    def plugins(self, paths: Sequence[str]) -> tuple[File, ...]:
        for path in paths:
            if not head_of(Path(path), f"its plugin {path}").startswith(b"\x7fELF"):
                raise InputError(f"its plugin {path} is not a shared library: name the .so file.")
        return tuple(self._file(Path(path)) for path in paths)

    def _digests(self, path: Path) -> dict[str, str]:
        """Of an inputs file, or of those in a folder, also behind links."""
        walked = [Path(folder, name) for folder, _, names in os.walk(path, followlinks=True) for name in names]
        files = sorted(file for file in walked if file.suffix.lower() in (".pb", ".npy", ".npz"))
        digests = {}
        for file in files if path.is_dir() else [path]:
            head_of(file, f"its inputs file {file}")
            digests[str(file)] = self._cache.digest(file)
        return digests


def head_of(path: Path, title: str) -> bytes:
    """The start of a file that can be read, is not empty and is not a placeholder. `title` names it in errors."""
    if not path.is_file():
        raise InputError(f"{title} {'is not a file' if path.exists() else 'does not exist'}: check the path.")
    try:
        with path.open("rb") as file:
            head = file.read(HEAD_SIZE)
    except OSError as error:
        raise InputError(f"{title} cannot be read: {error.strerror}.") from None
    if not head:
        raise InputError(f"{title} is empty: download or export it again.")
    if is_lfs_pointer(head):
        raise InputError(f"{title} is a Git LFS pointer, not the file itself: run `git lfs pull`.")
    return head

"""From the paths that users give to models that are ready to check. Bad input is found here, before any build."""

import os
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from trtcompat.engine_header import HEAD_SIZE, is_lfs_pointer, read_engine_header
from trtcompat.errors import InputError, MachineError, suggest
from trtcompat.execution.host import TOOLS
from trtcompat.protocol import Step
from trtcompat.store.observations import Feeds, File, Model, ModelFile, Port, blobs_of
from trtcompat.store.settings import ModelSettings
from trtcompat.text import printable
from trtcompat.workflows.session import Session, load_ahead

_INSPECT_SECONDS = 1800


class _Inspection(msgspec.Struct):
    problem: str = ""
    ports: tuple[Port, ...] = ()
    precisions: tuple[str, ...] = ()
    weights: dict[str, int] = msgspec.field(default_factory=dict)
    nodes: str = ""
    feeds: Feeds = msgspec.field(default_factory=Feeds)


def find_models(paths: Iterable[Path]) -> list[Path]:
    """Files as given, and the .onnx files under folders."""
    found: list[Path] = []
    for path in paths:
        inside = _models_under(path) if path.is_dir() else []
        if path.is_dir() and not inside:
            raise InputError(f"{path} holds no .onnx files: name a model, or a folder of them.")
        found += inside or [path]
    return list({file.resolve(): file for file in found}.values())


def _models_under(folder: Path) -> list[Path]:
    """But not those in virtual environments, where the onnx package keeps its own."""
    from trtcompat.scan.files import Kind, discover, kind_of

    return [file for file in discover([folder], gitignore=False) if kind_of(file) is Kind.ONNX]


def name_of(path: Path, root: Path) -> str:
    """Relative to the project where it can be, so that runs on different machines agree."""
    spellings = (Path(os.path.abspath(path)), path.parent.resolve() / path.name)
    return printable(str(next((one.relative_to(root) for one in spellings if one.is_relative_to(root)), path)))


def prepare_models(
    session: Session, paths: Sequence[Path], overrides: dict[str, Any], root: Path, on_miss: Callable[[], None]
) -> tuple[list[Model], dict[str, str]]:
    """The usable models, and what is wrong with each of the others. `on_miss` is told that builds will follow."""
    matrix, models, problems = session.options.matrix, [], {}
    settings = {path: matrix.settings_for(path, overrides) for path in paths}
    conversions = {Path(one.to_model).resolve() for one in settings.values() if one.to_model}
    for path in paths:
        if len(paths) > 1 and path.resolve() in conversions and not settings[path].to_model:
            continue  # It is checked as its original's target.
        name = name_of(path, root)
        try:
            models.append(_Preparation(session, on_miss).model(name, path, settings[path]))
        except InputError as error:
            problems[name] = printable(str(error))
            session.say(f"{name}: {error}")
    return models, problems


class _Preparation:
    def __init__(self, session: Session, on_miss: Callable[[], None]) -> None:
        self.session, self.host, self.cache, self.on_miss = session, session.executor.home, session.cache, on_miss

    def model(self, name: str, path: Path, settings: ModelSettings) -> Model:
        source, feeds = self._read(path, settings, settings.plugins)
        plugins = settings.to_plugins or settings.plugins
        target = msgspec.structs.replace(source, plugins=self._plugins(plugins))
        if settings.to_model:
            try:
                target = self._read(Path(settings.to_model), None, plugins)[0]
            except InputError as error:
                raise InputError(f"its target model {settings.to_model}: {error}") from None
        outputs = [port.name for port in source.ports if not port.is_input]
        for output in settings.tolerances.keys() - set(outputs):
            raise InputError(f"a tolerance is set for {output!r}, which is not an output. {suggest(output, outputs)}")
        return Model(name=name, settings=settings, source=source, target=target, feeds=feeds)

    def _read(self, path: Path, settings: ModelSettings | None, plugins: Sequence[str]) -> tuple[ModelFile, Feeds]:
        if engine := read_engine_header(_head(path, "it")):
            raise InputError(f"it is an engine of TensorRT {engine.release or 'before 8.6'}: give its ONNX model.")
        file = self._file(path, "it")
        choices = {**settings.input_choices, "inputs": settings.inputs} if settings else None
        own_inputs = [self._digests(Path(one)) for one in settings.inputs] if settings else []
        key = ("inspection", file.digest, choices, own_inputs, self.host.environment(None).fingerprint)
        found = self.cache.results.get(key, _Inspection)
        if found is None or not all(map(self.cache.blobs.is_intact, {found.nodes, *blobs_of(found.feeds.cases)})):
            found = self._inspect(file, choices)
            self.cache.results.put(key, found)
        weights = {name: self._weights(path.parent / name, size) for name, size in found.weights.items()}
        described = ModelFile(
            file=file,
            weights=weights,
            plugins=self._plugins(plugins),
            ports=found.ports,
            precisions=found.precisions,
            nodes=found.nodes,
        )
        return described, found.feeds

    def _inspect(self, file: File, choices: dict[str, object] | None) -> _Inspection:
        self.session.say(f"reading {file.path}\r")
        self._start_workers()
        load_ahead()
        request = {"job": "preparing.inspect", "model": file.path, "settings": choices}
        reply = self.host.ask(None, TOOLS, request, _INSPECT_SECONDS, keep=self.cache.blobs)
        if not reply.started:
            raise MachineError(f"models cannot be read, because {reply.message}. Reinstall trtcompat.")
        if reply.step is not Step.OK:
            raise InputError(f"it could not be read: {reply.message}. Check it with onnx.checker.")
        found = msgspec.convert(reply.result, _Inspection)
        if found.problem:
            raise InputError(found.problem)
        return found

    def _start_workers(self) -> None:
        self.host.worker(None, TOOLS).start()
        self.on_miss()

    def _file(self, path: Path, title: str) -> File:
        spelled = os.path.join(os.path.realpath(path.parent), path.name)
        if spelled.encode(errors="replace").decode() != spelled:
            raise InputError(f"{title} has a path that is not plain UTF-8: rename it.")
        _head(path, title)
        return File(path=spelled, digest=self.cache.digest(path, self._start_workers))

    def _weights(self, path: Path, needed: int) -> File:
        title = f"its external weights file {path.name}"
        _head(path, title)
        if (size := path.stat().st_size) < needed:
            raise InputError(f"{title} has {size:,} of its {needed:,} bytes: download or export it again.")
        return self._file(path, title)

    def _plugins(self, paths: Sequence[str]) -> tuple[File, ...]:
        for path in paths:
            if not _head(Path(path), f"its plugin {path}").startswith(b"\x7fELF"):
                raise InputError(f"its plugin {path} is not a shared library: name the .so file.")
        return tuple(self._file(Path(path), f"its plugin {path}") for path in paths)

    def _digests(self, path: Path) -> dict[str, str]:
        files = sorted(file for file in path.rglob("*") if file.is_file()) if path.is_dir() else [path]
        wanted = [file for file in files if file == path or file.suffix.lower() in (".pb", ".npy", ".npz")]
        return {str(file): self._file(file, f"its inputs file {file}").digest for file in wanted}


def _head(path: Path, title: str) -> bytes:
    """The start of a file that can be read, is not empty and is not a placeholder."""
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

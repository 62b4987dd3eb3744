"""Inside a user's program: watch TensorRT's import, and record each engine that is built and the error that ends it.

Every Python that the program starts imports this, so it needs only the standard library until TensorRT is imported.
"""

import functools
import importlib
import importlib.machinery
import importlib.util
import os
import shutil
import sys
import time
import traceback
import uuid
from collections.abc import Callable, Sequence
from pathlib import Path
from types import ModuleType, TracebackType
from typing import Any

from trtcompat.protocol import wire
from trtcompat.protocol.programs import (
    CAPTURE_FOLDER,
    PROJECT_FOLDER,
    RELEASE_MODULE,
    CapturedEngine,
    CaptureProblem,
    CodeLine,
    UncaughtError,
)
from trtcompat.protocol.values import Blob

_BUILDS = ("build_serialized_network", "build_engine", "build_engine_with_config", "build_serialized_network_to_stream")
_PARSES = ("parse", "parse_from_file", "parse_with_weight_descriptors")
After = Callable[[Any, list[Any], float], None]
"""Takes a call's result, its arguments and its seconds."""


def install() -> None:
    if CAPTURE_FOLDER in os.environ:
        sys.meta_path.insert(0, _ImportWatcher(os.environ[RELEASE_MODULE]))
        sys.excepthook = functools.partial(_record_error, sys.excepthook)


class _ImportWatcher:
    """Finds TensorRT's modules as usual, and has them recorded. Under RTX, `tensorrt` is `tensorrt_rtx`."""

    def __init__(self, module: str) -> None:
        self._module, self._is_recording = module, False

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> importlib.machinery.ModuleSpec | None:
        if name == "tensorrt" and name != self._module:
            return importlib.util.spec_from_loader(name, _Alias(self._module))  # type: ignore[arg-type]
        if name not in (self._module, f"{self._module}_bindings"):
            return None
        others = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, others), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module
            spec.loader.exec_module = lambda module: self._execute(execute, module)  # type: ignore[method-assign]
        return spec

    def _execute(self, execute: Callable[[ModuleType], None], module: ModuleType) -> None:
        execute(module)
        if not self._is_recording and hasattr(module, "Builder"):
            self._is_recording = True
            _Recorder(module).watch()


class _Alias:
    def __init__(self, real: str) -> None:
        self._real = real

    def create_module(self, spec: object) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = importlib.import_module(self._real)


class _Recorder:
    """TensorRT's objects are known by `id`, so that none lives longer than the program means it to."""

    def __init__(self, trt: Any) -> None:
        self._trt = trt
        self._networks_of_parsers: dict[int, int] = {}
        self._models: dict[int, tuple[Blob, str]] = {}
        self._profiles: dict[int, list[Any]] = {}
        self._serialize = trt.Builder.build_serialized_network

    def watch(self) -> None:
        trt = self._trt
        _after(trt.Builder, ["create_network"], lambda network, _, __: self._forget(self._models, network))
        _after(trt.Builder, ["create_builder_config"], lambda config, _, __: self._forget(self._profiles, config))
        _after(trt.OnnxParser, ["__init__"], self._made_a_parser)
        _after(trt.OnnxParser, _PARSES, self._parsed)
        _after(trt.IBuilderConfig, ["add_optimization_profile"], self._added_a_profile)
        _after(trt.Builder, _BUILDS, self._built)

    def _forget(self, table: dict[int, Any], native: object) -> None:
        table.pop(id(native), None)

    def _made_a_parser(self, _: None, arguments: list[Any], seconds: float) -> None:
        self._networks_of_parsers[id(arguments[0])] = id(self._one(arguments, "INetworkDefinition"))

    def _parsed(self, is_parsed: bool, arguments: list[Any], seconds: float) -> None:
        parser, model, copy = arguments[0], arguments[1], _new_file()
        if isinstance(model, str) and is_parsed:
            shutil.copyfile(model, copy)
        elif is_parsed:
            copy.write_bytes(model)
        if is_parsed:
            paths = [one for one in arguments[1:] if isinstance(one, str)]
            self._models[self._networks_of_parsers[id(parser)]] = Blob(copy.name), _relative("".join(paths[:1]))

    def _added_a_profile(self, index: int, arguments: list[Any], seconds: float) -> None:
        if index >= 0:
            self._profiles.setdefault(id(arguments[0]), []).append(arguments[1])

    def _built(self, result: Any, arguments: list[Any], seconds: float) -> None:
        from trtcompat.worker import networks  # It brings numpy.

        if result is None or result is False:
            return
        network, config = self._one(arguments, "INetworkDefinition"), self._one(arguments, "IBuilderConfig")
        if result is True:  # The engine went to a stream of the program's.
            result = self._serialize(arguments[0], network, config)
        plan = _new_file()
        plan.write_bytes(result.serialize() if hasattr(result, "serialize") else result)
        flags, typing = networks.flags_of(self._trt, config), networks.typing_of(self._trt, network)
        onnx, path = self._models.get(id(network), (None, ""))
        _record(
            CapturedEngine(
                plan=Blob(plan.name),
                plan_bytes=plan.stat().st_size,
                seconds=seconds,
                ports=networks.ports_of(network),
                profiles=tuple(networks.bounds_in(one, network) for one in self._profiles.get(id(config), ())),
                flags=flags,
                typing=typing,
                precisions=networks.precisions_of(network, flags, typing),
                onnx=onnx,
                onnx_path=path,
                line=_users_line(traceback.extract_stack()),
            )
        )

    def _one(self, arguments: list[Any], kind: str) -> Any:
        return next(one for one in arguments if isinstance(one, getattr(self._trt, kind)))


def _after(owner: type, names: Sequence[str], record: After) -> None:
    """Have `record` called after each of these methods that the class has. Its failure is ours, not the program's."""

    def watched(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            began = time.perf_counter()
            result = method(*arguments, **keywords)
            try:
                record(result, [*arguments, *keywords.values()], time.perf_counter() - began)
            except Exception as error:
                _record(CaptureProblem(f"{type(error).__name__}: {error}"))
            return result

        return call

    for name in names:
        if hasattr(owner, name):
            setattr(owner, name, watched(getattr(owner, name)))


def _record_error(
    usual: Callable[..., Any], kind: type[BaseException], error: BaseException, trace: TracebackType | None
) -> None:
    usual(kind, error, trace)
    line = _users_line(traceback.extract_tb(trace))
    _record(UncaughtError(f"{kind.__name__}: {error}"[:1000], line, _missing_symbol(error)))


def _missing_symbol(error: BaseException) -> str:
    if not (isinstance(error, AttributeError) and error.name):
        return ""
    if isinstance(error.obj, ModuleType):
        return error.name if error.obj.__name__.startswith("tensorrt") else ""
    owner = error.obj if isinstance(error.obj, type) else type(error.obj)
    return f"{owner.__qualname__}.{error.name}" if owner.__module__.startswith("tensorrt") else ""


def _users_line(frames: Sequence[traceback.FrameSummary]) -> CodeLine | None:
    own = [frame for frame in frames if os.path.isfile(frame.filename) and _relative(frame.filename)]
    return CodeLine(_relative(own[-1].filename), own[-1].lineno or 1, own[-1].line or "") if own else None


def _relative(path: str) -> str:
    """Empty for a file outside the project."""
    full, project = Path(path).absolute(), os.environ[PROJECT_FOLDER]
    return os.path.relpath(full, project) if path and Path(os.path.normpath(full)).is_relative_to(project) else ""


def _new_file() -> Path:
    return Path(os.environ[CAPTURE_FOLDER], uuid.uuid4().hex)


def _record(what: object) -> None:
    """In a file of its own, since processes can record at once. The names sort by time."""
    scratch = _new_file()
    scratch.write_text(wire.encode(what), encoding="ascii")
    scratch.rename(scratch.with_name(f"{time.time_ns()}-{scratch.name}.json"))

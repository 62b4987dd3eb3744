"""What an import binds: TensorRT, a module of the project, or something foreign."""

from __future__ import annotations

import ast
import re
import sys
from functools import partial
from typing import TYPE_CHECKING

from trtcompat.releases import Flavor
from trtcompat.scan.python import idioms
from trtcompat.scan.python.frames import Frame
from trtcompat.scan.python.modules import Module
from trtcompat.scan.python.values import MODULE, UNKNOWN, Deferred, Foreign, Imported, Name, Value, force

if TYPE_CHECKING:
    from trtcompat.scan.python.interpreter import Interpreter

_PACKAGE = re.compile(r"(tensorrt(?:_lean|_dispatch|_rtx)?)(?:_bindings)?(?:\.tensorrt\w*)?")
_UNRELATED = frozenset(sys.stdlib_module_names) | {
    *("numpy", "torch", "torchvision", "onnx", "onnxruntime", "tensorflow", "keras", "jax", "cv2", "PIL", "scipy"),
    *("pandas", "sklearn", "sqlalchemy", "yaml", "pytest", "transformers", "cupy", "pycuda", "paddle", "openvino"),
}
_OPEN_TYPES = re.compile(r"typing\.|.*Proxy|ctypes\.")


def is_unrelated_package(dotted: str) -> bool:
    """Whether an absolute import names the standard library, or a well-known package that is not TensorRT."""
    return dotted.partition(".")[0] in _UNRELATED


class Imports:
    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter = interpreter
        self._project, self._trace, self._api = interpreter.project, interpreter.trace, interpreter.api
        self._resolving: set[tuple[Module, str]] = set()
        self._dotted: dict[str, Module] = {}

    def tensorrt(self, frame: Frame, node: ast.AST, dotted: str) -> Value | None:
        package = _PACKAGE.fullmatch(dotted)
        if package is None:
            return None
        self._trace.probe()
        finding = idioms.other_package(self._api, package[1], frame.module.locate(node))
        if finding and self._api.target.flavor.module.encode() + b" " not in frame.module.source.data:
            self._trace.report(frame, finding)
        untouched = package[1] == Flavor.RTX.module and Flavor.RTX not in (
            self._api.source.flavor,
            self._api.target.flavor,
        )
        # A file that falls back from one package to the other serves the target too.
        return (
            Foreign(dotted) if untouched and not re.search(rb"import tensorrt\b", frame.module.source.data) else MODULE
        )

    def plain(self, node: ast.Import, frame: Frame) -> None:
        for alias in node.names:
            dotted = alias.name if alias.asname else alias.name.partition(".")[0]
            later = Deferred(partial(self._module, frame.module, dotted))
            frame.names[alias.asname or dotted] = self.tensorrt(frame, node, dotted) or later
            if dotted != alias.name:
                self._dotted[alias.name] = frame.module

    def from_module(self, node: ast.ImportFrom, frame: Frame) -> None:
        dotted = node.module or ""
        module = None if node.level else self.tensorrt(frame, node, dotted)
        for alias in node.names:
            if alias.name == "*":
                frame.stars.append(module or Deferred(partial(self._module, frame.module, dotted, node.level)))
            elif isinstance(module, Name):
                value = self._interpreter.members.read(frame, alias, module, alias.name, "ImportError")
                frame.names[alias.asname or alias.name] = value
            else:
                later = Deferred(partial(self._member, frame.module, dotted, node.level, alias.name))
                frame.names[alias.asname or alias.name] = later

    def _member(self, importer: Module, dotted: str, level: int, name: str) -> Value:
        module = self._module(importer, dotted, level)
        if isinstance(module, Imported):
            return self.lookup(module.module, name)
        return self._module(importer, f"{dotted}.{name}".lstrip("."), level)  # A package needs no __init__.py.

    def _module(self, importer: Module, dotted: str, level: int = 0) -> Value:
        root = dotted.partition(".")[0]
        if not level and (root in _UNRELATED or _PACKAGE.fullmatch(root)):
            return Foreign(dotted)
        found = self._project.find(importer, dotted, level)
        if found:
            return Imported(found)
        return UNKNOWN if level or dotted.endswith(".trt") else Foreign(dotted)

    def find(self, importer: Module, dotted: str, level: int) -> Module | None:
        """Return the project's module that an import means, if it means one."""
        found = self._module(importer, dotted, level)
        return found.module if isinstance(found, Imported) else None

    def foreign(self, dotted: str) -> Value:
        """`import a.b` may name a module of the project though `a` is only a folder."""
        return self._module(self._dotted[dotted], dotted) if dotted in self._dotted else Foreign(dotted)

    def lookup(self, module: Module, name: str) -> Value:
        """The value of a name in another module, which is evaluated now if it has not been."""
        if (module, name) in self._resolving or not self._may_define(module, name):
            return self._submodule(module, name)
        self._resolving.add((module, name))
        try:
            frame = self._interpreter.module_frame(module)
            value = force(frame.names.get(name) or self._starred(frame, name) or UNKNOWN)
            return self._submodule(module, name) if value == UNKNOWN else value
        finally:
            self._resolving.discard((module, name))

    def _may_define(self, module: Module, name: str) -> bool:
        return b" %s " % name.encode() in module.source.distinct_words or module.has_star_import

    def _submodule(self, package: Module, name: str) -> Value:
        found = self._project.submodule(package, name)
        return Imported(found) if found else UNKNOWN

    def _starred(self, frame: Frame, name: str) -> Value | None:
        for star in map(force, reversed(frame.stars)):
            if isinstance(star, Imported) and (value := self.lookup(star.module, name)) != UNKNOWN:
                return value
        return None

    def from_stars(self, scope: Frame, node: ast.Name, frame: Frame) -> Value | None:
        if MODULE in scope.stars and node.id in self._api.ever and node.id != "bool":
            return self._interpreter.members.read(frame, node, MODULE, node.id, "NameError")
        return self._starred(scope, node.id)

    def is_unrelated_type(self, dotted: str) -> bool:
        """Whether the name is a class, or an array's factory, of a library that never hands out TensorRT's objects."""
        root, last = dotted.partition(".")[0], dotted.rpartition(".")[2]
        makes_own = (
            last[:1].isupper() or root == "numpy" or last in ("zeros", "empty", "ones", "tensor", "create_engine")
        )
        return root in _UNRELATED and makes_own and not _OPEN_TYPES.match(dotted)

"""What an import binds: TensorRT, a module of the project, or something foreign."""

from __future__ import annotations

import ast
import re
import sys
from typing import TYPE_CHECKING

from trtcompat.releases import Flavor
from trtcompat.scan.python import idioms
from trtcompat.scan.python.frames import Frame
from trtcompat.scan.python.modules import Module
from trtcompat.scan.python.values import MODULE, UNKNOWN, Foreign, Imported, Name, Value

if TYPE_CHECKING:
    from trtcompat.scan.python.interpreter import Interpreter

_PACKAGE = re.compile(r"(tensorrt(?:_lean|_dispatch|_rtx)?)(?:_bindings)?(?:\.tensorrt\w*)?")
_UNRELATED = frozenset(sys.stdlib_module_names) | {
    *("numpy", "torch", "torchvision", "onnx", "onnxruntime", "tensorflow", "keras", "jax", "cv2", "PIL", "scipy"),
    *("pandas", "sklearn", "sqlalchemy", "yaml", "pytest", "transformers", "cupy", "pycuda", "paddle", "openvino"),
}
_OPEN_TYPES = re.compile(r"typing\.|.*\.(?:Any|Magic)?Mock$|.*Proxy|ctypes\.")


class Imports:
    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter = interpreter
        self._project, self._trace, self._api = interpreter.project, interpreter.trace, interpreter.api
        self._resolving: set[Imported] = set()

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
            value = self.tensorrt(frame, node, dotted) or self._module(frame.module, dotted)
            if (
                isinstance(value, Foreign)
                and not alias.asname
                and (leaf := self._module(frame.module, alias.name)) != Foreign(alias.name)
            ):
                self._interpreter.namespaces[alias.name] = leaf
            frame.names[alias.asname or dotted] = value

    def from_module(self, node: ast.ImportFrom, frame: Frame) -> None:
        dotted = node.module or ""
        module = None if node.level else self.tensorrt(frame, node, dotted)
        module = module or self._module(frame.module, dotted, node.level)
        for alias in node.names:
            if alias.name == "*":
                frame.stars.append(module)
            elif isinstance(module, Name):
                value = self._interpreter.members.read(frame, alias, module, alias.name, "ImportError")
                frame.names[alias.asname or alias.name] = value
            elif isinstance(module, Imported):
                frame.names[alias.asname or alias.name] = Imported(module.module, alias.name)
            else:  # A package needs no __init__.py.
                frame.names[alias.asname or alias.name] = self._module(
                    frame.module, f"{dotted}.{alias.name}".lstrip("."), node.level
                )

    def _module(self, importer: Module, dotted: str, level: int = 0) -> Value:
        if not level and dotted.partition(".")[0] in _UNRELATED:
            return Foreign(dotted)
        found = self._project.find(importer, dotted, level)
        if found:
            return Imported(found)
        return UNKNOWN if level or dotted.endswith(".trt") else Foreign(dotted)

    def foreign(self, dotted: str) -> Value:
        return self._interpreter.namespaces.get(dotted) or Foreign(dotted)

    def resolve(self, imported: Imported) -> Value:
        """The value of a name in another module, which is evaluated now if it has not been."""
        if not imported.name:
            return imported
        if imported in self._resolving:
            return self._submodule(imported)
        self._resolving.add(imported)
        try:
            frame = self._interpreter.module_frame(imported.module)
            value = frame.names.get(imported.name) or self._starred(frame, imported.name) or self._submodule(imported)
            return self.resolve(value) if isinstance(value, Imported) else value
        finally:
            self._resolving.discard(imported)

    def _submodule(self, imported: Imported) -> Value:
        found = self._project.submodule(imported.module, imported.name)
        return Imported(found) if found else UNKNOWN

    def _starred(self, frame: Frame, name: str) -> Value | None:
        for star in reversed(frame.stars):
            if isinstance(star, Imported) and (value := self.resolve(Imported(star.module, name))) != UNKNOWN:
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

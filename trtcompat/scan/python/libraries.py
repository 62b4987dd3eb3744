"""Find the options that Python code gives to Polygraphy, Torch-TensorRT and onnxruntime's TensorRT provider."""

import ast
import re
from collections import defaultdict
from collections.abc import Iterator

from trtcompat.catalog.libraries import CONFIGURES, NAMED_OPTIONS, PACKAGES, TORCH_TENSORRT, Library
from trtcompat.findings import Finding
from trtcompat.scan.library_options import Setting, check_setting
from trtcompat.scan.python.definitions import parameter_defaults
from trtcompat.scan.python.frames import EvaluationLog, Origin
from trtcompat.scan.python.lost_precision import converts_model
from trtcompat.scan.python.members import receiver_name
from trtcompat.scan.python.modules import Module
from trtcompat.scan.python.syntax import inner_nodes
from trtcompat.scan.python.values import Constant
from trtcompat.scan.upgrade import Upgrade, doubted

__all__ = ["check_library_options"]

_SETS = (ast.Call, ast.Dict, ast.Assign)
_SETTERS = frozenset({"setdefault", "putenv", "setenv"})
_KEEPS_TYPES = re.compile(rb"(?:use_explicit_typing|enable_autocast)[\"']?\s*[=:]\s*True")

_Entry = tuple[str, ast.AST, ast.expr]
"""A name that is given a value, where, and the value."""


def check_library_options(module: Module, trace: EvaluationLog, upgrade: Upgrade) -> Iterator[tuple[Finding, Origin]]:
    """Yield each finding with the definitions around it. Code that the target skips is left out."""
    reader = _Reader(module, trace)
    for node, (origin, _) in reader.live.items():
        for library, (name, place, value) in reader.settings(node) if isinstance(node, _SETS) else ():
            if library is TORCH_TENSORRT and _KEEPS_TYPES.search(module.text(origin[-1] if origin else module.tree)):
                continue
            setting = Setting(library, name, reader.value(value, origin), module.locate(place))
            if setting.value is None and converts_model(module, node):
                continue  # Code that converts the model itself has a path on which the option is off.
            doubt = reader.live[node][1] or trace.entered.get(value, "")
            yield from ((doubted(finding, doubt), origin) for finding in check_setting(setting, upgrade))


def _entries(node: ast.AST) -> Iterator[_Entry]:
    """Yield what one node sets by name: keyword arguments, the items of a dict, or an item or attribute."""
    pairs: list[tuple[ast.expr | None, ast.expr]] = []
    if isinstance(node, ast.Call):
        yield from ((one.arg, one, one.value) for one in node.keywords if one.arg)
        pairs = [(node.args[0], node.args[1])] if len(node.args) == 2 and receiver_name(node) in _SETTERS else []
    elif isinstance(node, ast.Dict):
        pairs = list(zip(node.keys, node.values, strict=True))
    elif isinstance(node, ast.Assign):
        yield from ((one.attr, one, node.value) for one in node.targets if isinstance(one, ast.Attribute))
        pairs = [(one.slice, node.value) for one in node.targets if isinstance(one, ast.Subscript)]
    yield from ((str(key.value), key, value) for key, value in pairs if isinstance(key, ast.Constant))


def _imported_by_name(value: ast.expr) -> str:
    """Return the package in a call such as `lazy_import("polygraphy.backend.trt")`, or nothing."""
    is_import = isinstance(value, ast.Call) and "import" in receiver_name(value)
    first = next(iter(getattr(value, "args", ())), None) if is_import else None
    return str(first.value).partition(".")[0] if isinstance(first, ast.Constant) else ""


def _key(variable: ast.expr, origin: Origin) -> tuple[Origin, str]:
    """An attribute is shared by the whole class."""
    return origin[:1] if isinstance(variable, ast.Attribute) else origin, ast.unparse(variable)


class _Reader:
    def __init__(self, module: Module, trace: EvaluationLog) -> None:
        self._module, self._trace = module, trace
        self.live: dict[ast.AST, tuple[Origin, str]] = {}
        """Each node that may run on the target, with the definitions around it and any doubt that it runs."""
        self._imported: dict[str, tuple[Library, str]] = {}
        self._assigned: dict[tuple[Origin, str], list[ast.expr]] = defaultdict(list)
        self._filled: dict[tuple[Origin, str], list[_Entry]] = defaultdict(list)
        self._visit(module.tree, (), "")

    def _visit(self, node: ast.AST, origin: Origin, doubt: str) -> None:
        if self._trace.is_dead(self._module, node):
            return
        doubt = self._trace.entered.get(node) or doubt
        self.live[node] = origin, doubt
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            if not self._module.may_set_options_in(node) and b"import" not in self._module.text(node):
                return
            origin = (*origin, node)
        elif isinstance(node, (ast.Import, ast.ImportFrom)):
            for alias in node.names:
                package = (getattr(node, "module", None) or alias.name).partition(".")[0]
                if package in PACKAGES:
                    self._imported[alias.asname or alias.name.partition(".")[0]] = PACKAGES[package], alias.name
        elif isinstance(node, (ast.Assign, ast.AnnAssign)) and node.value:
            for target in node.targets if isinstance(node, ast.Assign) else [node.target]:
                if isinstance(target, ast.Name) and (package := _imported_by_name(node.value)) in PACKAGES:
                    self._imported[target.id] = PACKAGES[package], package
                if isinstance(target, (ast.Subscript, ast.Attribute)):
                    self._filled[_key(target.value, origin)] += _entries(node)
                self._assigned[_key(target, origin)].append(node.value)
        elif isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "update":
            given = [entry for part in (node, *node.args) for entry in _entries(part)]
            self._filled[_key(node.func.value, origin)] += given
        for child in inner_nodes(node):
            self._visit(child, origin, doubt)

    def settings(self, node: ast.AST) -> Iterator[tuple[Library, _Entry]]:
        yield from ((NAMED_OPTIONS[entry[0]], entry) for entry in _entries(node) if entry[0] in NAMED_OPTIONS)
        if not isinstance(node, ast.Call):
            return
        if called := self._library_function(
            node.args[0] if node.args and receiver_name(node) == "partial" else node.func
        ):
            library, name = called
            if name in CONFIGURES:
                yield from ((library, entry) for entry in self._arguments(node))
            else:
                yield library, (name, node.func, ast.Constant(True))

    def _library_function(self, function: ast.expr) -> tuple[Library, str] | None:
        root = function
        while isinstance(root, ast.Attribute):
            root = root.value
        if not isinstance(root, ast.Name):
            return None
        if root.id not in self._imported:
            starred = self._imported.get("*")
            return (starred[0], root.id) if starred and root is function else None
        library, name = self._imported[root.id]
        return library, getattr(function, "attr", name)

    def _arguments(self, call: ast.Call) -> Iterator[_Entry]:
        """Yield the keyword arguments, with those of `**options` and the attributes that the result is given."""
        origin = self.live[call][0]
        yield from _entries(call)
        for unpacked in (one.value for one in call.keywords if not one.arg):
            key = self._variable(unpacked, origin)
            yield from (entry for value in self._assigned.get(key, [unpacked]) for entry in _entries(value))
            yield from self._filled.get(key, ())
        for key, values in self._assigned.items():
            yield from self._filled.get(key, ()) if values == [call] else ()

    def _variable(self, node: ast.expr, origin: Origin) -> tuple[Origin, str]:
        name = ast.unparse(node)
        keys = [(origin[:depth], name) for depth in range(len(origin), -1, -1)]
        return next((key for key in keys if key in self._assigned), keys[0])

    def value(self, node: ast.expr, origin: Origin) -> str | None:
        """Return the value as text, or None if it is not known. A parameter stands for a default that is true."""
        seen = self._trace.values.get(node, [])
        if seen and all(isinstance(one, Constant) for one in seen):
            return str(next((one.value for one in seen if isinstance(one, Constant) and one.value), False))
        if isinstance(node, ast.Name):
            parameters = parameter_defaults(origin[-1]) if origin else {}
            assigned = self._assigned.get(self._variable(node, origin), [])
            if node.id in parameters:
                default = parameters[node.id]
                is_kept = (origin, node.id) not in self._assigned
                return "True" if is_kept and isinstance(default, ast.Constant) and default.value is True else None
            node = assigned[0] if len(assigned) == 1 else node
        items = getattr(node, "elts", [node])
        is_plain = all(isinstance(one, ast.Constant) or ast.unparse(one).startswith(("torch", "trt.")) for one in items)
        return ast.unparse(node) if is_plain else None

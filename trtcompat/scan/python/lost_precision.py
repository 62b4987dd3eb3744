"""Find Python guards that skip a precision flag on the target and leave the model in FP32."""

import ast
import bisect
import builtins
import functools
import re
from collections.abc import Callable, Iterator, Sequence

from trtcompat.findings import Finding
from trtcompat.scan.absences import precision_dropped
from trtcompat.scan.python.idioms import PRECISIONS
from trtcompat.scan.python.model_loads import model_loads, own_nodes
from trtcompat.scan.python.modules import Module
from trtcompat.scan.upgrade import Api

__all__ = ["converts_model", "deals_with_it", "skipped_precisions"]

_CONVERTS_MODEL = re.compile(
    r"autocast|modelopt|quantize_(?:static|onnx|model)|(?:convert|cast|(?<![a-z])to_)\w*(?:float16|fp16|bf16|half|mixed_precision)"
    r"|(?:fp16|float16)_\w*graph",
    re.IGNORECASE,
)
_TESTS_DATA_TYPE = re.compile(rb"== *trt\.(?:float16|bfloat16|int8|DataType\.)")
_ONLY_TALKS = re.compile(
    r"(?:\w*_)?(?:log|warn(?:ing)?|print|info|debug|error|critical|exception|s?echo|notify)(?:_\w*)?|write|format|append"
)


def deals_with_it(api: Api, nodes: Sequence[ast.AST]) -> bool:
    """Whether code raises, exits, or calls something that may convert the model. A message changes nothing."""
    pending = list(nodes)
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Raise | ast.Assert):
            return True
        if isinstance(node, ast.Call):
            name = _called(node)
            if _ONLY_TALKS.fullmatch(name):
                continue
            if name == "exit" or not (name in api.owners or hasattr(builtins, name)):
                return True
        pending += ast.iter_child_nodes(node)
    return False


def _called(call: ast.Call) -> str:
    return call.func.attr if isinstance(call.func, ast.Attribute) else getattr(call.func, "id", "")


def skipped_precisions(
    api: Api, module: Module, dead: ast.AST, instead: Sequence[ast.AST], is_dead: Callable[[ast.AST], bool]
) -> Iterator[Finding]:
    """Report the precision flags in `dead`, code that the target skips, unless what runs `instead` deals with them."""
    text = module.text(dead)
    if b"BuilderFlag" not in text and b"set_flag" not in text:
        return
    lost = [
        key for key in PRECISIONS if key in api.old and key not in api.new and key.rpartition(".")[2].encode() in text
    ]
    if not lost or deals_with_it(api, instead) or converts_model(module, dead) or _types_its_network(module, dead):
        return
    for node in ast.walk(dead):
        if (
            isinstance(node, ast.Attribute)
            and f"BuilderFlag.{node.attr}" in lost
            and b"DataType" not in module.text(node)
            and not _loads_converted_model(module, dead, node.attr.lower(), is_dead)
        ):
            yield precision_dropped(api, f"BuilderFlag.{node.attr}", module.locate(node))


def _types_its_network(module: Module, dead: ast.AST) -> bool:
    """Whether the flag follows a tensor's data type, in code that adds the network's inputs itself."""
    scope, line = module.text(_top_level_scope(module, dead)), getattr(dead, "lineno", 1)
    above = module.source.data[module.source.offset(max(1, line - 1)) : module.start(dead)]
    return b".add_input(" in scope and b".parse" not in scope and _TESTS_DATA_TYPE.search(above) is not None


def converts_model(module: Module, near: ast.AST) -> bool:
    """Whether the model's precision is lowered around a node: in its top-level definition, a caller or a callee."""
    if not _may_convert(module):
        return False
    scope = _top_level_scope(module, near)
    names = _names_in(scope)
    related = [
        one
        for one in module.tree.body
        if getattr(one, "name", None) in names or getattr(scope, "name", None) in _names_in(one)
    ]
    return any(_CONVERTS_MODEL.search(name) for one in (scope, *related) for name in _names_in(one))


@functools.lru_cache(maxsize=16)
def _may_convert(module: Module) -> bool:
    return _CONVERTS_MODEL.search(module.source.distinct_words.decode()) is not None


@functools.lru_cache(maxsize=256)
def _names_in(scope: ast.AST) -> frozenset[str]:
    """Return what the code calls or imports, and the programs that it names. The words of a message do not count."""
    names = set()
    for node in ast.walk(scope):
        if isinstance(node, ast.Call):
            names.add(_called(node))
        elif isinstance(node, ast.Import | ast.ImportFrom):
            names.add(ast.unparse(node))
        elif isinstance(node, ast.Constant) and str(node.value).startswith("modelopt."):
            names.add(str(node.value))
    return frozenset(names)


def _top_level_scope(module: Module, near: ast.AST) -> ast.AST:
    body = module.tree.body
    around = body[max(0, bisect.bisect_right(body, module.start(near), key=module.start) - 1)]
    return around if isinstance(around, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef) else module.tree


def _loads_converted_model(module: Module, near: ast.AST, precision: str, is_dead: Callable[[ast.AST], bool]) -> bool:
    """Whether every model that the function around a node parses on the target is one converted to this precision.

    Its path is then a text that ends in `.fp16.onnx` or the like, comes from a function of the module that is
    given the precision and makes an ONNX file's name, or is made from a variable that the target sets to such a text.
    """
    scope, start = _top_level_scope(module, near), module.start(near)
    if b".onnx" not in module.source.data or b".parse" not in module.text(scope):
        return False
    functions = (
        one
        for one in ast.walk(scope)
        if isinstance(one, ast.FunctionDef) and module.start(one) <= start < module.end(one)
    )
    naming = {one.name for one in module.tree.body if isinstance(one, ast.FunctionDef) and b".onnx" in module.text(one)}

    def is_converted(path: ast.AST | None) -> bool:
        if isinstance(path, ast.Call) and isinstance(path.func, ast.Name) and path.func.id in naming:
            return any(isinstance(one, ast.Constant) and one.value == precision for one in path.args)
        if isinstance(path, ast.IfExp):
            return all(is_converted(side) for side in (path.body, path.orelse) if not is_dead(side))
        return path is not None and any(
            isinstance(one, ast.Constant) and str(one.value).endswith(f".{precision}.onnx")
            for one in (path, *own_nodes(path, is_dead), *assigned_to_names_in(path))
        )

    def assigned_to_names_in(path: ast.AST) -> Iterator[ast.AST]:
        names = {one.id for one in ast.walk(path) if isinstance(one, ast.Name)}
        for node in own_nodes(function, is_dead):
            if isinstance(node, ast.Assign) and not names.isdisjoint(map(ast.unparse, node.targets)):
                yield from own_nodes(node, is_dead)

    function = [scope, *functions][-1]
    loads = model_loads(function, is_dead)
    return bool(loads) and all(is_converted(load.path) for load in loads)

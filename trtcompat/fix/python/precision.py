"""Take a precision flag out of a Python build, and make the same build load the converted model instead."""

import ast
import dataclasses
import itertools
import re
from collections.abc import Iterator
from pathlib import Path

from trtcompat.catalog.recipes import CONVERTIBLE_PRECISIONS
from trtcompat.fix.changes import Change, Edit, LeftAlone, indent_at, line_span
from trtcompat.fix.models import NETWORK_EDITS, Models
from trtcompat.fix.move import Move
from trtcompat.fix.python.files import PythonFile, is_pure
from trtcompat.matrix.editing import converted_path
from trtcompat.scan.python.idioms import PRECISIONS
from trtcompat.scan.python.model_loads import model_loads, own_nodes
from trtcompat.text import UNKNOWN

__all__ = ["rewrite_precision"]

_PLATFORM_QUERY = re.compile(r"(?:[\w.]+\.|getattr\([\w.]+, ')platform_has_fast_\w+(?:', True\))?")
_SETS_FLAG = re.compile(
    r"[\w.]+\.(?:set_flag\((?:flag=)?[\w.]+\)|flags \|= 1 << int\([\w.]+\)|(?P<with_others>flags \|?= [^~]*))"
)
_LOWEST_FIRST = ("int8", "fp16", "bf16")
"""Of several flags that are set, the first decides the model, as it does for a trtexec line that `check` is given."""
_BUILDS = re.compile(r"build_(?:serialized_network|engine)\w*|_trt_build_engine|clear_flag")


def rewrite_precision(file: PythonFile, move: Move, models: Models, flag: ast.Attribute) -> Change:
    """Rewrite `config.set_flag(trt.BuilderFlag.FP16)`, or say why not. Either way, name the models that it is for.

    The change covers every precision flag of the function, since together they decide which model it loads.
    """
    scope = file.scope(flag)
    flags = [flag, *(one for one in own_nodes(scope) if one is not flag and _is_precision(one))]
    flags.sort(key=lambda one: file.span(one).start)
    statements = {one: _setting(file, one) for one in flags if isinstance(one, ast.Attribute)}
    named = [name for name in _LOWEST_FIRST if any(one.attr.lower() == name for one in statements)]
    after = f'parser.parse_from_file("MODEL.{flag.attr.lower()}.onnx"), with no flag'
    if not move.drop_old:
        after += f', unless hasattr(trt.BuilderFlag, "{flag.attr}"): then as before'
    loads = model_loads(scope)
    path = loads[0].path if len(loads) == 1 else None
    written = _written(file, path) if path else None
    precision = models.choice_among(file.source.path, written, named) if named[1:] else named[0]
    built = models.built_by(file.source.path, written, precision)
    try:
        if any(_sets_other_flags(one) for one in statements.values()):
            raise LeftAlone("the statement sets or clears other flags too")
        if path is None:
            raise LeftAlone("this function does not parse exactly one model, from a path that can be seen")
        tests = {
            name: _either([_conditions(file, one, path) for own, one in statements.items() if own.attr.lower() == name])
            for name in named
        }
        if always := next((name for name in named[: named.index(precision)] if not tests[name]), None):
            raise LeftAlone(f"it always asks for {always.upper()}, and its models are recorded as {precision}")
        loading = _load_converted(file, move, path, tests)
        dropping = _delete_all(file, list(statements.values())) if move.drop_old else _guard_all(file, statements)
    except LeftAlone as left:
        raise LeftAlone(str(left), after, precision, built) from None
    edits = loading.edits + dropping.edits
    return dataclasses.replace(dropping, edits=edits, helpers=loading.helpers, precision=precision, models=built)


def _setting(file: PythonFile, flag: ast.Attribute) -> ast.stmt:
    """Return the statement that sets a flag."""
    statement = next(one for one in file.ancestors(flag) if isinstance(one, ast.stmt))
    if flag.attr.lower() not in CONVERTIBLE_PRECISIONS:
        raise LeftAlone(f"the function names {flag.attr}, and `trtcompat convert` does not make {flag.attr} models")
    if not _SETS_FLAG.fullmatch(ast.unparse(statement)):
        raise LeftAlone(f"the function uses {flag.attr} other than in a plain call of set_flag")
    return statement


def _sets_other_flags(statement: ast.stmt) -> bool:
    setting = _SETS_FLAG.fullmatch(ast.unparse(statement))
    return bool(setting and setting["with_others"])


def _either(alternatives: list[str]) -> str:
    """Join tests with `or`. An empty one is always true."""
    return " or ".join(dict.fromkeys(alternatives)) if all(alternatives) else ""


def _is_precision(node: ast.AST) -> bool:
    return isinstance(node, ast.Attribute) and ".".join(ast.unparse(node).split(".")[-2:]) in PRECISIONS


def _written(file: PythonFile, path: ast.AST, depth: int = 0) -> str:
    """Return the path's text, with a NUL for each part that is known only at run time."""
    if isinstance(path, ast.Constant) and isinstance(path.value, str):
        return path.value
    if isinstance(path, ast.JoinedStr):
        return "".join(_written(file, part, depth) for part in path.values)
    if isinstance(path, ast.BinOp) and isinstance(path.op, ast.Add | ast.Div):
        return UNKNOWN + ("/" if isinstance(path.op, ast.Div) else "") + _written(file, path.right, depth)
    if isinstance(path, ast.Call) and path.args and ast.unparse(path.func) in ("str", "Path", "os.path.join"):
        return (f"{UNKNOWN}/" if len(path.args) > 1 else "") + _written(file, path.args[-1], depth)
    if isinstance(path, ast.Name) and depth < 3:
        targets = file.bindings(path.id, file.scope(path)) or file.bindings(path.id, file.tree)
        if len(targets) == 1 and isinstance(assignment := file.parents[targets[0]], ast.Assign):
            return _written(file, assignment.value, depth + 1)
    return UNKNOWN


def _conjuncts(test: ast.expr) -> list[ast.expr]:
    return test.values if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And) else [test]


def _conditions(file: PythonFile, statement: ast.stmt, path: ast.expr) -> str:
    """Return the test under which the flag is set, as code that gives the same answer where the model is loaded."""
    shared = set(file.ancestors(path))
    tests: list[str] = []
    inner: ast.AST = statement
    for outer in file.ancestors(statement):
        if outer in shared:
            if isinstance(outer, ast.If | ast.Try) and not shared.intersection(file.block_of(_statement(inner))):
                raise LeftAlone("the flag is set and the model is loaded in different branches")
            break
        if isinstance(outer, ast.If):
            tests[:0] = _branch_tests(file, outer, inner in outer.body, statement, path)
        elif not isinstance(outer, ast.With):
            raise LeftAlone("the flag is set in a loop or a `try` that the model is not loaded in")
        inner = outer
    _require_plain_load(file, statement, path)
    if any(_may_skip_the_flag(file, node, path) for node in _between(file, statement, path)):
        raise LeftAlone("the function may build or return between loading the model and setting the flag")
    return " and ".join(tests)


def _builds(node: ast.AST) -> bool:
    return isinstance(node, ast.Call) and _BUILDS.fullmatch(ast.unparse(node.func).rpartition(".")[2]) is not None


def _may_skip_the_flag(file: PythonFile, node: ast.AST, path: ast.expr) -> bool:
    """A return with no result builds nothing if the function is the one that builds, or if the parser failed."""
    if not isinstance(node, ast.Return):
        return _builds(node) or isinstance(node, ast.Continue)
    has_failed = any(isinstance(one, ast.If) and path in ast.walk(one.test) for one in file.ancestors(node))
    gives_up = has_failed or any(map(_builds, own_nodes(file.scope(node))))
    return not (gives_up and ast.unparse(node) in ("return", "return None", "return False"))


def _require_plain_load(file: PythonFile, statement: ast.stmt, path: ast.expr) -> None:
    """The flag holds for the whole network, and the conversion only for what the model puts in it."""
    shared, chain = set(file.ancestors(statement)), [path, *file.ancestors(path)]
    for inner, outer in itertools.pairwise(chain):
        is_branch = isinstance(outer, ast.If | ast.For | ast.While | ast.IfExp) and inner is not getattr(
            outer, "test", None
        )
        if outer not in shared and (is_branch or isinstance(outer, ast.ExceptHandler | ast.match_case)):
            raise LeftAlone("the model is not always loaded where the flag is set")
    if edit := NETWORK_EDITS.search(file.module.uncommented(file.scope(statement))):
        raise LeftAlone(
            f"the function also works on the network's layers ({edit[0].decode()}), whose types would change"
        )


def _statement(node: ast.AST) -> ast.stmt:
    if not isinstance(node, ast.stmt):
        raise LeftAlone("the flag is set in an exception handler")
    return node


def _branch_tests(file: PythonFile, branch: ast.If, taken: bool, statement: ast.stmt, path: ast.expr) -> list[str]:
    """A query for fast FP16 or INT8 is left out, since it is true on every GPU that the target supports."""
    test = branch.test
    if not taken and isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        test, taken = test.operand, True
    parts = [one for one in _conjuncts(test) if not _PLATFORM_QUERY.fullmatch(ast.unparse(one))] if taken else [test]
    for part in parts:
        if "platform_has" in file.text(part) or not _is_settled(file, part, statement, path):
            raise LeftAlone(f"the test `{ast.unparse(part)}` cannot be repeated where the model is loaded")
    texts = [file.text(one) if "\n" not in file.text(one) else ast.unparse(one) for one in parts]
    loose = [isinstance(one, ast.BoolOp | ast.IfExp | ast.Lambda) for one in parts]
    return [
        ("" if taken else "not ") + (f"({text})" if wrap else text) for text, wrap in zip(texts, loose, strict=True)
    ]


def _between(file: PythonFile, first: ast.AST, second: ast.AST) -> Iterator[ast.AST]:
    start, end = sorted(file.span(one).start for one in (first, second))
    return (
        one for one in own_nodes(file.scope(first)) if hasattr(one, "lineno") and start < file.span(one).start < end
    )


def _is_settled(file: PythonFile, test: ast.expr, statement: ast.stmt, path: ast.expr) -> bool:
    """Whether a test has no effect, and nothing that it reads is assigned between the load and the flag."""
    read = {ast.unparse(one) for one in ast.walk(test) if isinstance(one, ast.Name | ast.Attribute | ast.Subscript)}
    lookups = [one for one in ast.walk(test) if _is_lookup(one)]
    mappings = {ast.unparse(one.func).removesuffix(".get") for one in lookups if isinstance(one, ast.Call)}
    for node in _between(file, statement, path):
        is_target = isinstance(getattr(node, "ctx", None), ast.Store | ast.Del)
        name = (node.asname or node.name) if isinstance(node, ast.alias) else ast.unparse(node) if is_target else ""
        if name in read or _may_change_a_setting(node, mappings):
            return False
    # The network is empty before the model is parsed.
    return is_pure(test, lookups) and not any(re.search("network|parser", name, re.IGNORECASE) for name in read)


def _is_lookup(node: ast.AST) -> bool:
    """Whether it reads a setting by its name, as `options.get("fp16", True)` does."""
    if not (isinstance(node, ast.Call) and isinstance(node.func, ast.Attribute) and node.func.attr == "get"):
        return False
    return bool(node.args) and isinstance(node.args[0], ast.Constant) and isinstance(node.args[0].value, str)


def _may_change_a_setting(node: ast.AST, mappings: set[str]) -> bool:
    """Whether code writes to one of these mappings, calls a method of it other than `get`, or passes it on."""
    if isinstance(node, ast.Call):
        owner = [node.func.value] if isinstance(node.func, ast.Attribute) and node.func.attr != "get" else []
        return any(ast.unparse(one) in mappings for one in (*owner, *node.args, *(one.value for one in node.keywords)))
    is_part = isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(node.ctx, ast.Load)
    return is_part and ast.unparse(getattr(node, "value", node)) in mappings


def _load_converted(file: PythonFile, move: Move, path: ast.expr, tests: dict[str, str]) -> Change:
    """`tests` says when each precision is asked for, the one that outranks the others first."""
    (precision, test), *others = tests.items()
    text, quote = file.text(path), file.quote_for(path)
    if move.drop_old and not test and isinstance(path, ast.Constant) and text[:-1].endswith(".onnx"):
        end = file.span(path).end - 1
        return Change((Edit(end - len(".onnx"), end, "".join(converted_path(Path("m.onnx"), precision).suffixes)),))
    helper = "_trt_converted_model" if move.drop_old else "_trt_model_to_build"
    if not others:
        wanted = f", wanted={test}" if test else ""
        return file.replace(path, [f"{helper}(", file.span(path), f", {quote}{precision}{quote}{wanted})"])
    choices = "".join(f", {quote}{name}{quote}, {own or True}" for name, own in tests.items())
    change = file.replace(path, [f"{helper}_for_flags(", file.span(path), f"{choices})"])
    return dataclasses.replace(change, helpers=file.helpers(path, [helper, f"{helper}_for_flags"]))


def _sole_branch(file: PythonFile, statement: ast.stmt) -> ast.If | None:
    """Return the `if` that is there only for this statement."""
    parent = file.parents[statement]
    return parent if isinstance(parent, ast.If) and parent.body == [statement] and not parent.orelse else None


def _delete_all(file: PythonFile, statements: list[ast.stmt]) -> Change:
    deleted = [_with_its_branch(file, one) for one in statements]
    if any(file.block_of(one)[1:] and set(file.block_of(one)) <= set(deleted) for one in deleted):
        raise LeftAlone("deleting the flags would leave a block empty")
    changes = [file.delete(one) for one in deleted]
    return dataclasses.replace(changes[0], edits=tuple(sorted(edit for one in changes for edit in one.edits)))


def _guard_all(file: PythonFile, settings: dict[ast.Attribute, ast.stmt]) -> Change:
    return Change(tuple(edit for flag, statement in settings.items() for edit in _guard(file, statement, flag).edits))


def _with_its_branch(file: PythonFile, statement: ast.stmt) -> ast.stmt:
    branch = _sole_branch(file, statement)
    is_whole = branch and file.text(branch).startswith("if") and "#" not in file.text(branch)
    return branch if branch and is_whole else statement


def _guard(file: PythonFile, statement: ast.stmt, flag: ast.Attribute) -> Change:
    test = f'hasattr({file.text(flag.value)}, "{flag.attr}")'
    if any(isinstance(one, ast.If) and test in file.text(one.test) for one in file.ancestors(statement)):
        raise LeftAlone("it is already guarded in a way that the scan cannot evaluate")
    if branch := _sole_branch(file, statement):
        span = file.span(branch.test)
        is_loose = isinstance(branch.test, ast.IfExp | ast.BoolOp) and _conjuncts(branch.test) == [branch.test]
        # The edit spans the whole test, so that a platform query in it is not rewritten as well.
        old = f"({span.of(file.data)})" if is_loose else span.of(file.data)
        return Change((Edit(span.start, span.end, f"{test} and {old}"),))
    if not file.has_own_lines(statement):
        raise LeftAlone("it shares its line with other code")
    span = file.span(statement)
    lines = line_span(file.data, span)
    starts = [lines.start + found.end() for found in re.finditer(rb"\n(?=.)", file.data[lines.start : lines.end])]
    opening = Edit(span.start, span.start, f"if {test}:\n{indent_at(file.data, span.start)}{file.indent_step}")
    return Change((opening, *(Edit(start, start, file.indent_step) for start in starts)))

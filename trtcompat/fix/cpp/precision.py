"""Take a precision flag out of a C++ build, and make the same build load the converted model instead."""

import itertools
import re
from pathlib import Path

from tree_sitter import Node

from trtcompat.catalog.recipes import CONVERTIBLE_PRECISIONS
from trtcompat.fix.changes import Change, Edit, LeftAlone, Piece, Span
from trtcompat.fix.cpp.files import CppFile, arguments_of, descendants, is_pure, span_of
from trtcompat.fix.models import NETWORK_EDITS, Models
from trtcompat.matrix.editing import converted_path
from trtcompat.scan.cpp.types import ancestors, text_of

__all__ = ["PRECISION_FLAG", "rewrite_precision"]

PRECISION_FLAG = re.compile(r"BuilderFlag\s*(?:\.|::)\s*k(FP16|BF16|INT8|FP8|INT4|FP4)\b")
_PLATFORM_QUERY = re.compile(r"[\w.>-]+platformHasFast\w+\(\)|trtHasFastFp16\(\*?[\w.>-]+\)|true")
_BRANCHES = frozenset(
    {"if_statement", "switch_statement", "for_statement", "for_range_loop", "while_statement", "conditional_expression"}
)
_LEAVES = re.compile(
    rb"\breturn\b(?!\s*(?:false|nullptr|NULL|-\d+|\{\}|EXIT_FAILURE)\s*;)|\bgoto\b|[bB]uild(?:Serialized|Engine)"
)


def rewrite_precision(file: CppFile, models: Models, flag: Node | None, major: int | None, drop_old: bool) -> Change:
    """Rewrite `config->setFlag(BuilderFlag::kFP16);`, or say why not. Either way, name the models that it is for."""
    outer = list(ancestors(flag)) if flag else []
    statement = next((one for one in outer if one.type.endswith(("statement", "declaration"))), None)
    function = next((one for one in outer if one.type in ("function_definition", "lambda_expression")), None)
    precision = text_of(flag)[1:].lower()
    if not (statement and function and re.fullmatch(r"[\w.>\s-]+setFlag\s*\([\w:\s]+\)\s*;", text_of(statement))):
        raise LeftAlone("it is not a plain call of setFlag")
    if precision not in CONVERTIBLE_PRECISIONS:
        raise LeftAlone(f"`trtcompat convert` does not make {precision.upper()} models")
    after = f'parser->parseFromFile("MODEL.{precision}.onnx", verbosity), with no flag'
    if major and not drop_old:
        after += f", under #if NV_TENSORRT_MAJOR >= {major}; in its #else, as before"
    if len(PRECISION_FLAG.findall(span_of(function).of(file.uncommented))) > 1:
        raise LeftAlone("the same function names other precision flags, and one model has one precision", after)
    loads = [one for one in descendants(function) if _called(one) == "parseFromFile" and len(arguments_of(one)) == 2]
    path = arguments_of(loads[0])[0] if len(loads) == 1 else None
    literal = re.fullmatch(r'"([^"\\]*)"', file.text(path)) if path else None
    built = models.built_by(file.unit.source.path, literal[1] if literal else None, precision)
    try:
        if path is None:
            raise LeftAlone("this function does not parse exactly one model with parseFromFile")
        if edit := NETWORK_EDITS.search(file.unit.code, function.start_byte, function.end_byte):
            raise LeftAlone(
                f"the function also works on the network's layers ({edit[0].decode()}), whose types would change"
            )
        loading = _load_converted(file, path, precision, _conditions(file, statement, path), drop_old)
        whole = _sole_branch(statement) or statement
        dropping = (
            file.delete(whole if "//" not in file.text(whole) else statement)
            if drop_old
            else _guard(file, whole, major)
        )
    except LeftAlone as left:
        raise LeftAlone(str(left), after, precision, built) from None
    return Change(loading.edits + dropping.edits, loading.helpers, precision=precision, models=built)


def _called(node: Node) -> str:
    function = node.child_by_field_name("function") if node.type == "call_expression" else None
    return text_of(function.child_by_field_name("field")) if function else ""


def _conjuncts(test: Node) -> list[Node]:
    if test.type == "binary_expression" and text_of(test.child_by_field_name("operator")) == "&&":
        return [part for side in test.named_children for part in _conjuncts(side)]
    return [test]


def _conditions(file: CppFile, statement: Node, path: Node) -> list[str]:
    """Return the tests under which the flag is set, as code that gives the same answer where the model is loaded."""
    start, end = sorted((statement.start_byte, path.start_byte))
    between, shared = file.unit.code[start:end], list(ancestors(path))
    if file.has_directive(start, end):
        raise LeftAlone("there are directives between loading the model and setting the flag")
    if _LEAVES.search(between):
        raise LeftAlone("the function may build or return between loading the model and setting the flag")
    for inner, outer in itertools.pairwise(shared):
        is_branch = outer.type in _BRANCHES and inner != outer.child_by_field_name("condition")
        if is_branch and not outer.start_byte <= statement.start_byte < outer.end_byte:
            raise LeftAlone("the model is not always loaded where the flag is set")
    tests: list[str] = []
    inner = statement
    for outer in ancestors(statement):
        if outer in shared:
            if outer.type != "compound_statement":
                raise LeftAlone("the flag is set and the model is loaded in different branches")
            break
        condition = outer.child_by_field_name("condition")
        if outer.type == "if_statement" and condition and inner == outer.child_by_field_name("consequence"):
            parts = [part for child in condition.named_children for part in _conjuncts(child)]
            tests[:0] = [
                _repeated(file, one, Span(start, end)) for one in parts if not _PLATFORM_QUERY.fullmatch(text_of(one))
            ]
        elif outer.type != "compound_statement":
            raise LeftAlone("the flag is set in a loop, a `switch` or an `else` that the model is not loaded in")
        inner = outer
    return tests


def _repeated(file: CppFile, test: Node, between: Span) -> str:
    """Return a test's code, if it has no effect and nothing else between the load and the flag names its variables."""
    text = file.text(test)
    names = [
        text_of(one)
        for one in descendants(test)
        if one.type == "identifier" and one.parent and one.parent.type != "qualified_identifier"
    ]
    code = file.unit.code
    rest = (
        code[between.start : min(test.start_byte, between.end)] + code[max(test.end_byte, between.start) : between.end]
    )
    changes = (
        rb"\b%s\b[\w.>-]*\s*(?:[|&^+-]?=(?!=)|[;{(])|[&(,]\s*%s\s*[,)]" % ((name.encode(),) * 2) for name in names
    )
    if (
        not test.type.endswith(("expression", "identifier"))
        or not is_pure(test)
        or any(re.search(one, rest) for one in changes)
    ):
        raise LeftAlone(f"the test `{text}` cannot be repeated where the model is loaded")
    return f"({text})" if "||" in text or "?" in text else text


def _load_converted(file: CppFile, path: Node, precision: str, conditions: list[str], drop_old: bool) -> Change:
    if drop_old and not conditions and path.type == "string_literal" and file.text(path).endswith('.onnx"'):
        suffix = "".join(converted_path(Path("m.onnx"), precision).suffixes)
        return Change((Edit(path.end_byte - len('.onnx"'), path.end_byte - 1, suffix),))
    helper = "trtConvertedModel" if drop_old else "trtModelToBuild"
    wanted = f", {' && '.join(conditions)}" if conditions else ""
    pieces: list[Piece] = [f"{helper}(", span_of(path), f', "{precision}"{wanted}).c_str()']
    return file.replace(path, pieces)


def _sole_branch(statement: Node) -> Node | None:
    """Return the `if` that is there only for this statement."""
    body = statement.parent
    body = body if body and body.type == "compound_statement" and body.named_child_count == 1 else statement
    branch = body.parent
    is_sole = branch and branch.type == "if_statement" and not branch.child_by_field_name("alternative")
    return branch if is_sole and branch and branch.parent and branch.parent.type == "compound_statement" else None


def _guard(file: CppFile, statement: Node, major: int | None) -> Change:
    span = span_of(statement)
    lines = file.lines_around(statement, span)
    around = file.uncommented[lines.start : span.start] + file.uncommented[span.end : lines.end]
    if major is None or around.strip() or not statement.parent or statement.parent.type != "compound_statement":
        raise LeftAlone("the statement cannot be put under an #if; guard it yourself, or pass --drop-old")
    return Change((Edit(lines.start, lines.end, f"#if NV_TENSORRT_MAJOR < {major}\n{lines.of(file.data)}#endif\n"),))

"""Find the places where an extent of `Dims`, or its address, meets a declared `int` that it no longer matches."""

import re
from collections.abc import Iterator

from tree_sitter import Node

from trtcompat.scan.cpp.types import Types, text_of
from trtcompat.scan.cpp.units import Unit

__all__ = ["INT", "mismatched_addresses", "undeducible_calls"]

INT = rb"(?:const\s+)?(?:std::)?(?:int|int32_t)(?:\s+const)?"
_NARROW, _WIDE = "int", "int64_t"
_IS_INT = re.compile(INT.decode())
_ADDRESS = re.compile(
    rb"(?<=[(,=\s])(?P<address>&[\s(]*)?[A-Za-z_](?:[\w.:\[\]]|->|\([^()]*\))*(?:\.|->)(?P<d>d)\b"
    rb"(?P<index>\s*\[[^\]]*\])?(?(address)[\s)]*?)(?(index)|(?:\s*\+\s*\w+)?)\s*(?=[,);])"
)
_CALLEE = re.compile(rb"(\w+)\s*(?:<<<[^;]*>>>|<[^;()]*>)?\s*$")
_INT_POINTER = re.compile(
    rb"\s*%s\s*(?:\*(?:\s*(?:const|__restrict__))*\s*\w*|\s\w*\[\w*\])\s*(?:=.*)?" % INT, re.DOTALL
)
_INT_REFERENCE = re.compile(rb"\s*(?:int|int32_t)\s*&\s*\w*\s*")
_SAME_TYPE_TEMPLATE = re.compile(
    rb"template\s*<\s*(?:typename|class)\s+(\w+)\s*>[^;{}()]*?\b(\w+)\s*\(%s(?:,%s)+\)"
    % ((rb"\s*(?:const\s+)?\1\b(?:\s*const)?\s*&?\s*\w*\s*",) * 2)
)
_OPENS_STD = re.compile(rb"using\s+(?:namespace\s+std\b|std::m(?:in|ax)\b)")
_INT_ITEMS = re.compile(rf"{INT.decode()}|(?:std::)?(?:vector|array)\s*<\s*{INT.decode()}\s*(?:,[^>]*)?>")
_GETTERS = frozenset({"getConstantValue"})
_LOOKBACK = 1500
_MAX_DEPTH = 6


def mismatched_addresses(unit: Unit, types: Types) -> Iterator[tuple[int, int]]:
    """Yield the span of each `d` that is passed, assigned or returned as an int pointer or reference."""
    code = unit.code
    for place in _ADDRESS.finditer(code):
        is_pointer = bool(place["address"]) == bool(place["index"])
        before = code[max(0, place.start() - _LOOKBACK) : place.start()].rstrip()
        if before.endswith((b"(", b",")):
            wanted = _INT_POINTER if is_pointer else _INT_REFERENCE
            declared = [_unaliased(unit, types, one) for one in _parameters_at(unit, before)]
            if declared and all(map(wanted.fullmatch, declared)):
                yield place.span("d")
        elif is_pointer and before.endswith((b"=", b"return")) and _is_int_pointer(unit, types, place, before):
            yield place.span("d")


def _unaliased(unit: Unit, types: Types, parameter: bytes) -> bytes:
    """Return the declaration with `int` in place of the project's own name for it."""
    name = re.match(rb"\s*(?:const\s+)?(\w+)", parameter)
    if name and (defined := types.definition(unit, name[1].decode())):
        aliased = (defined[1]["using"] or defined[1]["typedef"] or b"").strip()
        return parameter.replace(name[1], aliased, 1) if re.fullmatch(INT, aliased) else parameter
    return parameter


def _parameters_at(unit: Unit, before: bytes) -> list[bytes]:
    """Return how each of the project's declarations of the function declares the argument that follows `before`."""
    depth = position = 0
    for index in range(len(before) - 1, -1, -1):
        character = before[index : index + 1]
        depth += (character in b")]}") - (character in b"([{")
        position += character == b"," and not depth
        if depth < 0 or character == b";":
            break
    callee = _CALLEE.search(before, max(0, index - 200), index) if character == b"(" else None
    if callee is None:
        return []
    # In `Shape shape(...)` the function is the class's constructor.
    typed = re.search(rb"([A-Z]\w*)\s+$", before[max(0, callee.start() - 80) : callee.start()])
    name = typed[1] if typed else callee[1]
    start = rb"(?:\b(\w+)[\s>*&]+(?:\w+::)*|[:;{}]\s*(?=[A-Z]\w*\s*\([^;{}()]*[\w*&]\s+\*?\w+\s*[,)]))"
    pattern = re.compile(start + rb"%s\s*\(((?:<[^;{}<>]*>|[^;{}()])*)\)" % name)
    found = (one for other in unit.visible() if name in other.code for one in pattern.findall(other.code))
    lists = [
        re.sub(rb"<[^<>]*>", b"", text).split(b",") for word, text in found if word not in (b"return", b"else", b"new")
    ]
    return [one[position] for one in lists if position < len(one) and not re.search(rb"\.|->", one[position])]


def _is_int_pointer(unit: Unit, types: Types, place: re.Match[bytes], before: bytes) -> bool:
    node = types.node_at(unit, *place.span("d"))
    while node and node.type not in ("assignment_expression", "function_definition", "lambda_expression"):
        node = node.parent
    if node is None or before.endswith(b"return") != (node.type == "function_definition"):
        return False
    left = node.child_by_field_name("left")
    if left is None:
        return re.match(rb"(?:\w+\s+)*?%s\s*\*" % INT, node.text or b"") is not None
    member = left.child_by_field_name("field")
    declarations = types.declarations_of(unit, left, text_of(member or left), member=member is not None)
    return bool(declarations) and all(
        _IS_INT.fullmatch(text_of(one.node.child_by_field_name("type")))
        and one.name.parent is not None
        and one.name.parent.type == "pointer_declarator"
        for one in declarations
    )


def undeducible_calls(unit: Unit, types: Types) -> Iterator[int]:
    """Yield where std::min, or a like template whose arguments share one type, is given an extent and an int."""
    own = {name for other in unit.visible() for _, name in _SAME_TYPE_TEMPLATE.findall(other.code)}
    own = {name for name in own if sum(len(_declared(name, other.code)) for other in unit.visible()) == 1}
    # Without its namespace, min may be CUDA's, which has overloads for mixed types.
    is_opened = unit.source.path.suffix in (".cpp", ".cc") and bool(_OPENS_STD.search(unit.code))
    is_opened = is_opened and not any(unit.macro(name) for name in ("min", "max"))
    prefix = rb"(?<![.>:])(?:std::)?" if is_opened else rb"std::"
    names = b"|".join([prefix + rb"(?:min|max|minmax|clamp|swap)", *own])
    for call in re.finditer(rb"\b(?:%s)\s*(\()" % names, unit.code):
        listed = types.node_at(unit, *call.span(1))
        if listed is not None and listed.type == "argument_list":
            arguments = listed.named_children
            if len(arguments) == 1 and arguments[0].type == "initializer_list":
                arguments = arguments[0].named_children
            if {_NARROW, _WIDE} <= {_width(unit, types, one, 0) for one in arguments}:
                yield call.start()


def _declared(name: bytes, code: bytes) -> list[bytes]:
    return re.findall(rb"(?<!return)(?<=[\w&])\s+%s\s*\(" % name, code) if name in code else []


def _width(unit: Unit, types: Types, node: Node | None, depth: int) -> str:
    """Return _WIDE for a value whose type follows an extent's, _NARROW for an int, and nothing for anything else."""
    if node is None or depth > _MAX_DEPTH:
        return ""
    field = node.child_by_field_name
    if node.type == "number_literal":
        return _NARROW if text_of(node).lstrip("-").isdigit() else ""
    if node.type in ("parenthesized_expression", "unary_expression"):
        return _width(unit, types, node.named_children[0], depth + 1)
    if node.type == "binary_expression" and text_of(field("operator")) in ("+", "-", "*", "/", "%"):
        sides = {_width(unit, types, field(side), depth + 1) for side in ("left", "right")}
        return "" if "" in sides else _WIDE if _WIDE in sides else _NARROW
    if node.type == "cast_expression":
        return _NARROW if _IS_INT.fullmatch(text_of(field("type"))) else ""
    if node.type == "call_expression":
        function = text_of(field("function"))
        if re.split(r"\.|->", function)[-1] in _GETTERS:
            return _WIDE
        if re.fullmatch(r"(?:static_cast\s*<\s*)?int(?:32_t)?[\s>]*", function):
            return _NARROW
        return _NARROW if _is_declared(unit, types, field("function"), _IS_INT) else ""
    if node.type == "subscript_expression" and (array := field("argument")):
        if text_of(array.child_by_field_name("field")) == "d":
            return _WIDE if types.is_dims(unit, array) else ""
        return _NARROW if _is_declared(unit, types, array, _INT_ITEMS) else ""
    if node.type == "identifier" and (macro := unit.macro(text_of(node))):
        return _NARROW if (macro.body or "").strip("()").isdigit() else ""
    return _of_variable(unit, types, node, depth) if node.type in ("identifier", "field_expression") else ""


def _is_declared(unit: Unit, types: Types, name: Node | None, written: re.Pattern[str]) -> bool:
    """Whether every declaration of a variable, or of a function's result, has a type that is written so."""
    declarations = types.declarations_of(unit, name, text_of(name)) if name else []
    spelled = [text_of(one.node.child_by_field_name("type")) for one in declarations]
    return bool(spelled) and all(map(written.fullmatch, spelled))


def _of_variable(unit: Unit, types: Types, node: Node, depth: int) -> str:
    member = node.child_by_field_name("field")
    if text_of(member) == "nbDims":
        return _NARROW
    widths = set()
    for one in types.declarations_of(unit, node, text_of(member or node), member=member is not None):
        written = text_of(one.node.child_by_field_name("type"))
        widths.add(
            _width(one.unit, types, one.value, depth + 1)
            if written == "auto"
            else _NARROW * bool(_IS_INT.fullmatch(written))
        )
    return widths.pop() if len(widths) == 1 else ""

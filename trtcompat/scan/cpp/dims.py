"""Code that takes the extents of `Dims` for 32 bits wide. They are `int64_t` from 10.0."""

import re
from collections.abc import Iterator

from trtcompat.findings import Finding, Severity
from trtcompat.scan.cpp.types import OWN, Types
from trtcompat.scan.cpp.units import Unit
from trtcompat.scan.rules import Rule
from trtcompat.scan.upgrade import Api

__all__ = ["EXTENTS", "check_dims"]

EXTENTS = re.compile(rb"d(?<=[.>]d)\b")
_INT = rb"(?:const\s+)?(?:std::)?(?:int|int32_t)(?:\s+const)?"
_OPERAND = rb"[\w.:>()\[\]-]*"
_VARIABLE = rb"\s*[\w.:>\[\]-]*"
_INDEX = rb"\[[^\]]*\]\s*"
_NUMBER = rb"\s*-?\d+\s*"
_POINTER = _INT + rb"\s*\*\s*(?:const\s+)?\w+\s*[={(]\s*"
_EXTREME = rb"std::(?:max|min)\s*\("
_BRACES = rb"(?:<\s*%s\s*(?:,\s*\d+\s*)?>\s*\w*|\b%s\s+\w+(?:\[\w*\])?)\s*=?\s*\{(?:[^{}()]*,)?" % (_INT, _INT)
# By what comes of it: what stands before `.d` in the statement, and what after.
_SHAPES = {
    (Severity.ERROR, "an int pointer or reference to them does not compile"): (
        (_POINTER + _OPERAND, rb"\s*(?:[})+,]|$)"),
        (_POINTER + rb"&" + _OPERAND, _INDEX),
        (rb"(?<!const )\b(?:int|int32_t)\s*&\s*\w+\s*=\s*" + _OPERAND, _INDEX),
        (rb"(?:static|const)_cast\s*<\s*%s\s*\*\s*>\s*\(\s*" % _INT + _OPERAND, rb"\s*\)"),
    ),
    (Severity.ERROR, "std::max and std::min do not take one with an int"): (
        (_EXTREME + _VARIABLE, _INDEX + rb"," + _NUMBER + rb"\)"),
        (_EXTREME + _NUMBER + rb"," + _VARIABLE, _INDEX + rb"\)"),
    ),
    (Severity.WARNING, "through an int pointer every other value is 0"): (
        (rb"[<(]\s*%s\s*\*\s*(?:>\s*\(|\))[\s(&]*" % _INT + _OPERAND, rb"\s*(?:[\[),+]|$)"),
    ),
    (Severity.WARNING, "this takes half of their bytes"): (
        (rb"(?i:memcpy|memcmp|memmove)\w*\s*\([^;]*", rb"(?!\[)[^;]*sizeof\s*\(\s*%s\s*\)" % _INT),
    ),
    (Severity.WARNING, "braces narrow one to int, which Clang rejects"): ((_BRACES + _VARIABLE, _INDEX + rb"[,}]"),),
}
_PRINTF = re.compile(rb"printf\s*\(")
_REMEDY = "Keep extents in int64_t, or convert each with static_cast."


def check_dims(unit: Unit, api: Api, types: Types) -> Iterator[tuple[int, Finding]]:
    text, reported = unit.code, -1
    for place in EXTENTS.finditer(text):
        window = max(0, place.start() - 300)
        start = max(text.rfind(b";", window, place.start()), window - 1) + 1
        before, after = text[start : place.start()], text[place.end() : place.end() + 300].partition(b";")[0]
        if start == reported or not re.search(rb"int|std::m|(?i:mem)", before):
            continue
        matched = (
            problem
            for problem, shapes in _SHAPES.items()
            for first, last in shapes
            if re.match(last, after) and re.search(first + rb"$", before)
        )
        problem = next(matched, None) or _printed(unit, start, place.start(), after)
        if problem and _is_dims(unit, api, types, place):
            reported, message = start, f"the extents of Dims are int64_t from 10.0, so {problem[1]}"
            location = unit.source.locate(place.start())
            yield (
                place.start(),
                Finding(
                    Rule.DIMS_WIDTH.id, problem[0], "Dims::d", message, _REMEDY, "64-bit dimensions", "10.0", location
                ),
            )


def _printed(unit: Unit, start: int, offset: int, after: bytes) -> tuple[Severity, str] | None:
    call = _PRINTF.search(unit.code, start, offset)
    if (
        call is None
        or not after.startswith(b"[")
        or re.search(rb"(?:int\w*\)|cast<\w+>\()[\s\w.:>\[\]-]*$", unit.code[start:offset])
    ):
        return None
    written = unit.source.data[call.end() : offset]
    narrow = re.search(rb"%\d*[di]", written) and not re.search(rb"%\d*l|PRI", written)
    return (Severity.WARNING, "%d no longer matches one") if narrow else None


def _is_dims(unit: Unit, api: Api, types: Types, place: re.Match[bytes]) -> bool:
    node = types.node_at(unit, *place.span())
    holder = node.parent.child_by_field_name("argument") if node and node.parent else None
    owner = types.of(unit, holder)
    if owner:
        return owner != OWN and owner.startswith("Dims") and owner != "DimsExprs" and owner in api.ever
    return re.search(rb"(?i:dim|shape)", unit.code[max(0, place.start() - 40) : place.start()]) is not None

"""Work out the types of C++ expressions from the declarations in a file and in the project's headers."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass

import tree_sitter
import tree_sitter_cpp
from tree_sitter import Node

from trtcompat.catalog.surface import parse_signature
from trtcompat.scan.cpp.units import Unit
from trtcompat.scan.receivers import Rarity, rarity
from trtcompat.scan.upgrade import Api

__all__ = ["OWN", "Declaration", "Types", "ancestors", "text_of"]

OWN = "?own"
"""A type that is known not to be TensorRT's. An unknown one is the empty string."""
_NAMESPACES = frozenset({"nvinfer1", "nvonnxparser", "nvcaffeparser1", "nvuffparser"})
_QUALIFIED = re.compile(r"(?:\w+\s*::\s*)*\w+")
_KEYWORDS = frozenset({"const", "volatile", "struct", "class", "typename", "static", "mutable"})
_AFTER_DEFINED_NAME = re.compile(rb"\s*(?:final|:(?!:)|[{=;])")
_OPENS = re.compile(rb"namespace\s+nvinfer1")
_DEFINES = re.compile(rb"class|struct|enum|union|using|namespace|typedef")
_DECLARATORS = frozenset(
    {"pointer_declarator", "reference_declarator", "init_declarator", "array_declarator", "function_declarator"}
)
_DECLARATIONS = frozenset(
    {"declaration", "field_declaration", "parameter_declaration", "optional_parameter_declaration"}
    | {"for_range_loop", "function_definition"}
)
_UNWRAPPING = frozenset({"get", "release", "at", "back", "front", "value", "lock", "second"})
_DISTINCTIVE = re.compile(r"I[A-Z]\w+|BuilderFlag|TacticSource|NetworkDefinitionCreationFlag|create\w+Parser|NV_\w+")
_MAX_DEPTH = 12


@functools.cache
def _parser() -> tree_sitter.Parser:
    return tree_sitter.Parser(tree_sitter.Language(tree_sitter_cpp.language()))


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def ancestors(node: Node) -> Iterator[Node]:
    parent = node.parent
    while parent is not None:
        yield parent
        parent = parent.parent


@dataclass(frozen=True)
class Declaration:
    unit: Unit
    node: Node
    value: Node | None
    scope: range
    owner: str
    """The class, if it declares a member."""
    name: Node


class Types:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._roots: dict[Unit, Node] = {}
        self._declared: dict[tuple[Unit, str], list[Declaration]] = {}
        self._defined: dict[tuple[Unit, str], re.Match[bytes] | None] = {}
        self._named: dict[tuple[Unit, str], str] = {}

    def node_at(self, unit: Unit, start: int, end: int) -> Node | None:
        if unit not in self._roots:
            self._roots[unit] = _parser().parse(unit.code).root_node
        return self._roots[unit].named_descendant_for_byte_range(start, end)

    def definition(self, unit: Unit, name: str) -> tuple[Unit, re.Match[bytes]] | None:
        """Where the project defines a type or namespace of this name. The match has an alias's target or the bases."""
        word = name.encode()
        for other in unit.visible():
            if (other, name) not in self._defined:
                self._defined[other, name] = _find_definition(other.code, word)
            if found := self._defined[other, name]:
                return other, found
        return None

    def named(self, unit: Unit, qualified: str, depth: int = 0) -> str:
        """The catalog's key for a type's or a function's name as this file means it; else OWN, or "" if unknown."""
        if (unit, qualified) not in self._named:
            self._named[unit, qualified] = ""
            self._named[unit, qualified] = self._resolve(unit, qualified, depth)
        return self._named[unit, qualified]

    def _resolve(self, unit: Unit, qualified: str, depth: int) -> str:
        *qualifiers, name = re.findall(r"\w+", qualified)
        ours = any(self._is_tensorrt_namespace(unit, qualifier) for qualifier in qualifiers)
        defined = self.definition(unit, name) if qualifiers[:1] != ["std"] else None
        if defined and (not ours or b"namespace nvinfer1" in defined[0].code):
            aliased = defined[1]["using"] or defined[1]["typedef"]
            # An alias that a header adds to TensorRT's namespace is not what the bare name means outside it.
            if (
                not ours
                and name in self._api.missing
                and not _OPENS.search(unit.code)
                and _OPENS.search(defined[0].code)
            ):
                return ""
            if aliased and re.findall(rb"\w+", aliased)[-1:] == [name.encode()] and b"nv" in aliased:
                return name if name in self._api.ever else ""
            return self.spelled(defined[0], aliased.decode(), depth + 1) if aliased and depth < _MAX_DEPTH else OWN
        if name not in self._api.ever:
            return OWN if qualifiers[:1] in (["std"], ["cv"], ["at"], ["torch"]) else ""
        if qualifiers:
            return name if ours else OWN
        opened = re.compile(rb"namespace\s+(?:nvinfer1|nv\w*parser)|using\s+nv\w+::%s\b" % name.encode())
        return (
            name if _DISTINCTIVE.fullmatch(name) or any(opened.search(other.code) for other in unit.visible()) else ""
        )

    def _is_tensorrt_namespace(self, unit: Unit, name: str) -> bool:
        if name in _NAMESPACES:
            return True
        defined = self.definition(unit, name)
        return bool(defined and (defined[1]["using"] or b"").strip(b": \t").decode() in _NAMESPACES)

    def spelled(self, unit: Unit, text: str, depth: int = 0) -> str:
        """Return the catalog's key for a written type. A smart pointer or a container counts as what it holds."""
        names = [name for name in _QUALIFIED.findall(text) if name not in _KEYWORDS and not name.isdigit()]
        meanings = [self.named(unit, name, depth) for name in names]
        if found := next((meaning for meaning in meanings if meaning not in ("", OWN)), None):
            return found
        return meanings[-1] if meanings else ""

    def bases(self, unit: Unit, clause: str, depth: int = 0) -> Iterator[str]:
        """The classes of TensorRT that a class with this base clause derives from."""
        for name in _QUALIFIED.findall(clause):
            meaning = self.named(unit, name)
            if meaning not in ("", OWN):
                yield meaning
            elif (
                depth < _MAX_DEPTH
                and (defined := self.definition(unit, name.rpartition(":")[2].strip()))
                and defined[1]["bases"]
            ):
                yield from self.bases(defined[0], defined[1]["bases"].decode(), depth + 3)

    def of(self, unit: Unit, node: Node | None, depth: int = 0) -> str:
        if node is None or depth > _MAX_DEPTH:
            return ""
        field = node.child_by_field_name
        if node.type in ("identifier", "qualified_identifier"):
            return self._of_name(unit, node, text_of(node).rpartition("::")[2], depth)
        if node.type == "field_expression":
            name = text_of(field("field"))
            holder = self.of(unit, field("argument"), depth + 1)
            if holder not in ("", OWN):
                return holder if name in _UNWRAPPING else self._result(f"{holder}.{name}")
            return (
                ""
                if name in _UNWRAPPING and not holder
                else self._of_name(unit, node, name, depth, member=True) or self._by_method(name)
            )
        if node.type == "call_expression":
            return self._of_call(unit, node, depth)
        if node.type in ("cast_expression", "new_expression", "compound_literal_expression"):
            return self.spelled(unit, text_of(field("type"))) or self.of(unit, field("value"), depth + 1)
        if node.type == "this":
            return OWN
        if node.type in ("parenthesized_expression", "initializer_list", "argument_list"):
            return self.of(unit, next(iter(node.named_children), None), depth + 1)
        return self.of(unit, field("argument") or field("consequence"), depth + 1)

    def _of_call(self, unit: Unit, node: Node, depth: int) -> str:
        function = node.child_by_field_name("function")
        spelling = text_of(function)
        if function is None or function.type == "field_expression":
            return self.of(unit, function, depth + 1)
        if "<" in spelling:
            return self.spelled(unit, spelling.partition("<")[2])
        if not _QUALIFIED.fullmatch(spelling.lstrip(":")):
            return ""
        last = spelling.rpartition(":")[2]
        if (symbol := self._api.ever.get(last)) and symbol.kind == "function":
            return self._result(last)
        declared = self.named(unit, spelling) or self.of(unit, function, depth + 1)
        wraps = re.search(r"unique|shared|ptr|move|wrap", last, re.IGNORECASE)
        return (
            self.of(unit, node.child_by_field_name("arguments"), depth + 1)
            if wraps and declared in ("", OWN)
            else declared
        )

    def _result(self, name: str) -> str:
        symbol = self._api.ever.get(self._api.lookup(name)[0])
        if symbol is None:
            return ""
        spelled = (parse_signature(symbol.signatures[0]).returns if symbol.signatures else symbol.type).rstrip("*&")
        return spelled if spelled in self._api.ever else OWN

    def is_dims(self, unit: Unit, access: Node) -> bool:
        """Whether `holder.d` is the array of a Dims: by the holder's type or, if that is unknown, by its name."""
        holder = access.child_by_field_name("argument")
        if owner := self.of(unit, holder):
            return owner != OWN and owner.startswith("Dims") and owner != "DimsExprs" and owner in self._api.ever
        return re.search(r"(?i:dim|shape)", text_of(holder)[-40:]) is not None

    def is_tensorrt_function(self, name: str) -> bool:
        """Whether TensorRT has, or once had, a function or a method of this name."""
        return name in self._api.owners or name in self._api.ever

    def _by_method(self, name: str) -> str:
        """Return a method's result type from its name alone, if the name is unique to TensorRT."""
        results = {self._result(f"{owner}.{name}") for owner in self._api.owners.get(name, ())}
        return results.pop() if len(results) == 1 and rarity(name) is Rarity.UNIQUE else ""

    def _of_name(self, unit: Unit, use: Node, name: str, depth: int, *, member: bool = False) -> str:
        kinds = {self._of_declaration(one, depth) for one in self.declarations_of(unit, use, name, member=member)}
        return kinds.pop() if len(kinds) == 1 else ""

    def declarations_of(self, unit: Unit, use: Node, name: str, *, member: bool = False) -> list[Declaration]:
        """Return the declarations that a use of a variable may mean. With `member`, `use` is `object.name`."""
        if not name.isidentifier():
            return []
        local = [
            one
            for one in self._declarations(unit, name)
            if use.start_byte in one.scope and not (member and not one.owner)
        ]
        earlier = [one for one in local if one.owner or one.node.start_byte <= use.start_byte]
        if earlier and not (member and text_of(use.child_by_field_name("argument")) != "this"):
            return [min(reversed(earlier), key=lambda one: len(one.scope))]
        shared = [
            one
            for other in unit.visible()
            for one in self._declarations(other, name)
            if one.owner or (not member and len(one.scope) >= len(other.code))
        ]
        owner = _enclosing_class(use)
        return [one for one in shared if one.owner == owner and not member] or shared

    def _of_declaration(self, declaration: Declaration, depth: int) -> str:
        declared = declaration.node.child_by_field_name("type")
        if declared is None:
            return ""
        if declared.type == "placeholder_type_specifier":
            return self.of(declaration.unit, declaration.value, depth + 1)
        if declared.type in ("primitive_type", "sized_type_specifier") or declared.child_by_field_name("body"):
            return OWN
        return self.spelled(declaration.unit, text_of(declared))

    def _declarations(self, unit: Unit, name: str) -> list[Declaration]:
        if (unit, name) not in self._declared:
            word = re.escape(name.encode())
            places = re.finditer(
                rb"%s(?<=[\s*&>,]%s)(?<!->%s)(?=\s*[=;,)({\[:]|\s+[A-Z_]{4})" % (word, word, word), unit.code
            )
            nodes = (self.node_at(unit, *place.span()) for place in places)
            self._declared[unit, name] = [found for node in nodes if node and (found := _declaration(unit, node))]
        return self._declared[unit, name]


def _find_definition(code: bytes, name: bytes) -> re.Match[bytes] | None:
    """The full pattern is slow to compile and to run, so it is tried only on a statement that looks like one."""
    position = -1
    while (position := code.find(name, position + 1)) >= 0:
        if _AFTER_DEFINED_NAME.match(code, position + len(name)):
            start, end = code.rfind(b";", 0, position) + 1, code.find(b";", position) % (len(code) + 1) + 1
            if _DEFINES.search(code, start, position) and (found := _definition_pattern(name).search(code, start, end)):
                return found
    return None


@functools.cache
def _definition_pattern(name: bytes) -> re.Pattern[bytes]:
    return re.compile(
        rb"\b(?:(?:class|struct|enum|union)\s+(?:[A-Z_]+\s+)?%s\s*(?:final\s*)?(?::(?!:)(?P<bases>[^{;]*))?\{"
        rb"|(?:using|namespace)\s+%s\s*=(?P<using>[^;]*);|typedef\s(?P<typedef>[^;]*?)\b%s\s*;)"
        % ((re.escape(name),) * 3)
    )


def _declaration(unit: Unit, name: Node) -> Declaration | None:
    declarator, parent, value = name, name.parent, None
    while parent is not None and parent.type in _DECLARATORS:
        if parent.type != "reference_declarator" and parent.child_by_field_name("declarator") != declarator:
            return None
        value = value or parent.child_by_field_name("value")
        declarator, parent = parent, parent.parent
    if (
        parent is None
        or parent.type not in _DECLARATIONS
        or declarator not in parent.children_by_field_name("declarator")
    ):
        return None
    scope = _scope(parent)
    is_member = scope is not None and scope.type == "field_declaration_list" and scope.parent is not None
    owner = text_of(scope.parent.child_by_field_name("name")) or "?" if is_member and scope and scope.parent else ""
    span = range(scope.start_byte, scope.end_byte) if scope else range(len(unit.code))
    value = value or parent.child_by_field_name("value") or parent.child_by_field_name("right")
    return Declaration(unit, parent, value, span, owner, name)


def _scope(declaration: Node) -> Node | None:
    """None at the level of a file or a namespace."""
    if declaration.type == "for_range_loop":
        return declaration
    kinds: tuple[str, ...] = (
        "compound_statement",
        "field_declaration_list",
        "for_statement",
        "if_statement",
        "while_statement",
    )
    if "parameter" in declaration.type:
        kinds += ("function_definition", "lambda_expression", "declaration", "field_declaration", "catch_clause")
    return next((node for node in ancestors(declaration) if node.type in kinds), None)


def _enclosing_class(node: Node) -> str:
    for ancestor in ancestors(node):
        if ancestor.type == "function_definition":
            qualified = re.search(r"(\w+)\s*::\s*~?\w+\s*\(", text_of(ancestor.child_by_field_name("declarator")))
            if qualified:
                return qualified[1]
        elif ancestor.type in ("class_specifier", "struct_specifier"):
            return text_of(ancestor.child_by_field_name("name"))
    return ""

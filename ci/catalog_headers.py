"""Read the C++ surface from TensorRT's public headers: names, parameter types and enum values, never comments."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

import tree_sitter
import tree_sitter_cpp
from tree_sitter import Node

from trtcompat.catalog.surface import Surface, Symbol

# Implementation detail, and the safety runtime, which is a product of its own.
_SKIPPED_HEADERS = re.compile(r"Impl|Consistency|SafeRuntime|PythonPlugin")
_SKIPPED_NAMESPACES = frozenset({"impl", "apiv", "safe", "consistency", "detail", "anonymous"})
_DEPRECATION = re.compile(rb"\bTRT_DEPRECATED(?:_API|_ENUM)?\b")
_NOISE = re.compile(
    rb"^[ \t]*#(?:.*\\\n)*.*|= delete\b|\bTRT_(?:DEPRECATED\w*|NODISCARD|NOEXCEPT)\b|"
    rb'\b(?:TENSORRTAPI|NVONNXPARSER_API)\b|extern "C"(?! *\n?\{)',
    re.MULTILINE,
)
_SINCE = re.compile(rb"[Dd]eprecated in (?:TensorRT|TRT) (\d+\.\d+)")
_VERSION_MACRO = re.compile(
    r"^#define ((?:NV_TENSORRT|TRT_\w+_ENTERPRISE)\w*(?:\([^)]*\))?)[ \t]+((?:.*\\\n)*.*)", re.M
)
_QUALIFIERS = re.compile(r"\b(?:nv\w+|v_\d_\d|plugin)::|\bconst\b")
_PARSER = tree_sitter.Parser(tree_sitter.Language(tree_sitter_cpp.language()))


def read_headers(headers: Mapping[str, str]) -> tuple[Surface, dict[str, str]]:
    """The surface of the headers, given by file name, and their version macros."""
    surface: Surface = {}
    macros = {}
    for name, text in sorted(headers.items()):
        if _SKIPPED_HEADERS.search(name):
            continue
        surface[name] = Symbol("header")
        macros |= {
            head: " ".join(body.split("//")[0].replace("\\", " ").split())
            for head, body in _VERSION_MACRO.findall(text)
        }
        _Header(text.encode(), surface).read()
    for head in macros:
        surface[head.partition("(")[0]] = Symbol("macro")
    return surface, macros


def _text(node: Node | None) -> str:
    return " ".join((node.text or b"").decode().split()) if node else ""


def _innermost(declarator: Node | None, kind: str) -> Node | None:
    while declarator is not None and declarator.type != kind:
        inner = declarator.child_by_field_name("declarator")
        declarator = inner or (declarator.named_children[-1] if declarator.type == "reference_declarator" else None)
    return declarator


def _type(declaration: Node) -> str:
    declarator = _text(declaration.child_by_field_name("declarator"))
    stars = re.match(r"[*&\s]*", declarator)
    name = _QUALIFIERS.sub("", _text(declaration.child_by_field_name("type"))).strip()
    return name + (stars[0].replace(" ", "") if stars else "")


def _signature(declaration: Node, function: Node) -> str:
    listed = function.child_by_field_name("parameters")
    parameters = [
        f"arg{index}: {_type(node)}{' = ...' if node.type.startswith('optional') else ''}"
        for index, node in enumerate(
            child for child in (listed.named_children if listed else ()) if "declaration" in child.type
        )
        if _text(node) != "void"
    ]
    return f"({', '.join(parameters)}) -> {_type(declaration)}"


class _Header:
    def __init__(self, text: bytes, surface: Surface) -> None:
        self._text = text
        self._surface = surface

    def read(self) -> None:
        blanked = _NOISE.sub(lambda match: re.sub(rb"[^\n]", b" ", match[0]), self._text)
        root = _PARSER.parse(blanked).root_node
        if root.has_error:
            raise ValueError("a header does not parse, so names may be lost: add its new macro to _NOISE")
        self._scope(root, "")

    def _scope(self, body: Node, owner: str, *, public: bool = True) -> None:
        previous_end = body.start_byte
        for node in body.named_children:
            if node.type == "access_specifier":
                public = _text(node) == "public"
            elif node.type == "comment":
                continue
            elif public or re.search(r"^virtual\b|\boverride\b", _text(node)):
                self._declaration(node, owner, previous_end)
            previous_end = node.end_byte

    def _declaration(self, node: Node, owner: str, lead: int) -> None:
        name, body = _text(node.child_by_field_name("name")), node.child_by_field_name("body")
        if node.type in ("namespace_definition", "linkage_specification"):
            if body and name not in _SKIPPED_NAMESPACES:
                self._scope(body, owner)
        elif node.type in ("class_specifier", "struct_specifier") and body and "<" not in name:
            clauses = [child for child in node.children if child.type == "base_class_clause"]
            bases = [_QUALIFIERS.sub("", _text(base)) for clause in clauses for base in clause.named_children]
            bases = [base for base in bases if base not in ("public", "protected", "private", name)]
            self._add(owner + name, Symbol("class", bases=tuple(bases)), lead, body.start_byte)
            self._scope(body, f"{owner}{name}.", public=node.type == "struct_specifier")
        elif node.type == "enum_specifier" and body:
            self._add(owner + name, Symbol("enum"), lead, body.start_byte)
            self._enumerators(body, f"{owner}{name}.")
        elif node.type in ("alias_declaration", "type_definition"):
            name = name or _text(node.child_by_field_name("declarator"))
            aliased = _QUALIFIERS.sub("", _text(node.child_by_field_name("type"))).strip()
            if aliased != name and name.isidentifier():
                bases = [aliased] if aliased in self._surface else []
                self._add(owner + name, Symbol("class", bases=tuple(bases)), lead, node.end_byte)
        elif node.type in ("declaration", "field_declaration", "function_definition"):
            self._member(node, owner, lead)

    def _member(self, node: Node, owner: str, lead: int) -> None:
        declarator, declared = node.child_by_field_name("declarator"), node.child_by_field_name("type")
        if declared is None:
            return
        if declarator is None:
            self._declaration(declared, owner, lead)
        elif function := _innermost(declarator, "function_declarator"):
            name = _text(function.child_by_field_name("declarator"))
            if name.isidentifier():
                symbol = Symbol("method" if owner else "function", (_signature(node, function),))
                self._add(owner + name, symbol, lead, function.start_byte)
        elif field := _innermost(declarator, "field_identifier"):
            symbol = Symbol("property", type=_type(node), writable=True)
            self._add(owner + _text(field), symbol, lead, field.start_byte)

    def _enumerators(self, body: Node, owner: str) -> None:
        values: dict[str, int | None] = {}
        value: int | None = -1
        for node, end in _with_ends(body):
            name, given = _text(node.child_by_field_name("name")), _text(node.child_by_field_name("value"))
            value = values[name] = _enum_value(given, values) if given or value is None else value + 1
            self._add(owner + name, Symbol("member", value=value), node.start_byte, end)

    def _add(self, name: str, symbol: Symbol, start: int, end: int) -> None:
        if _DEPRECATION.search(self._text, start, end):
            since = _SINCE.search(self._text, start, end)
            symbol = replace(symbol, deprecated=True, deprecated_in=since[1].decode() if since else "")
        if (earlier := self._surface.get(name)) and symbol.signatures:
            # One deprecated overload does not deprecate the name.
            kept = earlier if symbol.deprecated else symbol
            symbol = replace(kept, signatures=tuple(dict.fromkeys(earlier.signatures + symbol.signatures)))
        self._surface[name] = symbol


def _with_ends(body: Node) -> Iterator[tuple[Node, int]]:
    """Each enumerator, and where the next token starts: its deprecation mark stands before that."""
    for node in body.named_children:
        if node.type == "enumerator":
            yield node, node.next_sibling.start_byte if node.next_sibling else node.end_byte


def _enum_value(text: str, earlier: Mapping[str, int | None]) -> int | None:
    """None for a value that is computed from other constants."""
    literal = re.fullmatch(r"(-?\d\w*)(?:<<(\d+))?", re.sub(r"[()uU ]", "", text))
    return int(literal[1], 0) << int(literal[2] or 0) if literal else earlier.get(text)

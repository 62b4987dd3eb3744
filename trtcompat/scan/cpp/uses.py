"""Check a unit's uses of TensorRT's names.

Uses are found in the text and only then looked up in the syntax tree, so one that the parser cannot make sense of,
as in a macro, is still judged by its name.
"""

import functools
import re
from collections import defaultdict
from collections.abc import Iterator

from tree_sitter import Node

from trtcompat.catalog.milestones import INT32_SHAPE_CALLS, INT64_SHAPE_VALUES
from trtcompat.catalog.surface import parse_signature
from trtcompat.findings import Finding, Severity
from trtcompat.quirks import Quirk, has_quirk
from trtcompat.scan.absences import absent, refused_flag, refused_flags
from trtcompat.scan.cpp.deleters import classes_given_to, generic_owner, instantiated_with
from trtcompat.scan.cpp.types import OWN, Types, ancestors, text_of
from trtcompat.scan.cpp.units import Unit
from trtcompat.scan.receivers import Confidence, Context, guess_owner
from trtcompat.scan.rules import Rule
from trtcompat.scan.upgrade import UNKNOWN_TYPE, Api, doubted

__all__ = ["OTHER_BASE", "PLUGIN_METHODS", "Uses", "watched_names"]

_QUALIFIER = re.compile(rb"((?:\w+\s*::\s*)+)$")
_RECEIVER = re.compile(rb"(\w*)\s*(?:\[[^\]]*\]|\.get\(\)|\([^()]*\)|\))*\s*(\.|->)\s*$")
_OVERRIDE = re.compile(rb"\s*\([^{};]*\)[\w\s]*\b(?:override|final)\b")
# Every plugin overrides these, which only other classes have lost.
PLUGIN_METHODS = frozenset({"destroy", "enqueue"})
OTHER_BASE = re.compile(rb"public\s+(?:nv\w+::)?I(?!Plugin|Logger|Int8)[A-Z]")
_USING_ENUM = re.compile(rb"using\s+enum")
_CALL = re.compile(rb"\s*\(")
_POINTED_TO = re.compile(rb"\s*(?:const\s*)?[*&]")
_LOOKBACK = 200

Located = tuple[int, Finding]


def watched_names(api: Api) -> dict[bytes, list[str]]:
    """By its last part, each name whose use may be worth a finding."""
    deprecated = {key for key, symbol in api.new.items() if symbol.deprecated and symbol.kind != "property"}
    narrowed = {
        key
        for key in api.reshaped
        if any(_counts(form) - _counts(api.new[key].signatures) for form in api.overloads(key))
    }
    watched = defaultdict(list)
    for key in sorted(api.missing | deprecated | narrowed | refused_flags(api) | (INT32_SHAPE_CALLS & api.new.keys())):
        if not key.endswith(".h"):
            watched[key.rpartition(".")[2].encode()].append(key)
    return dict(watched)


def _counts(signatures: tuple[str, ...]) -> set[int]:
    """The numbers of arguments that the overloads take."""
    lists = [parse_signature(text).parameters for text in signatures]
    return {count for one in lists for count in range(sum(part.default is None for part in one), len(one) + 1)}


class Uses:
    def __init__(self, unit: Unit, api: Api, types: Types) -> None:
        self._unit, self._api, self._types = unit, api, types
        self._own_methods: dict[str, bool] = {}

    @functools.cached_property
    def _members_by_receiver(self) -> dict[bytes, set[str]]:
        members = defaultdict(set)
        for receiver, member in re.findall(rb"\b(\w+)\s*->\s*(?=(\w+))", self._unit.text):
            members[receiver].add(member.decode())
        return members

    def _is_own_method(self, name: str) -> bool:
        """Whether the project declares a function of this name, in the unit or a header that it includes."""
        if name not in self._own_methods:
            declared = re.compile(rb"[\w>*&]\s+%s\s*\([^;{}]*\)[\w\s=]*[;{]" % name.encode())
            codes = (other.code for other in self._unit.visible() if name.encode() in other.code)
            self._own_methods[name] = any(declared.search(code.replace(b"return", b"      ;")) for code in codes)
        return self._own_methods[name]

    def check(self, word: bytes, keys: list[str]) -> Iterator[Located]:
        unit, name = self._unit, word.decode()
        if name in unit.macros:
            return
        for place in re.finditer(rb"%s\b(?<!\w%s)" % (word, word), unit.text):
            before = unit.text[max(0, place.start() - _LOOKBACK) : place.start()].rstrip()
            if before.endswith((b".", b"->")):
                findings = self._member(name, place, before) if name in self._api.owners else iter(())
            elif name in self._api.owners and not before.endswith(b"::"):
                findings = self._override(name, place)
            else:
                findings = self._qualified(name, keys, place, before)
            for finding in findings:
                if finding.severity is Severity.ERROR and name not in self._api.ever and unit.macro(name):
                    return  # The project renames it.
                yield place.start(), finding
                if finding.severity is Severity.NOTE and len(keys) == 1:
                    return

    def _judge(self, key: str, offset: int, call: Node | None = None) -> Iterator[Finding]:
        api, location = self._api, self._unit.source.locate(offset)
        key, symbol = api.lookup(key)
        if symbol is None:
            if key in api.ever:
                yield absent(api, key, location)
        elif key in INT32_SHAPE_CALLS and not has_quirk(Quirk.INT32_SHAPE_VALUES, api.target):
            since = INT64_SHAPE_VALUES.since
            message = (
                f"from {since} shape values are int64: {api.domain.spell(key)} does not see those of the V2 calls, "
                "and its getters return null for them"
            )
            severity = Severity.ERROR if self._returns_null(key) else Severity.WARNING
            yield api.finding(Rule.SHAPE_VALUES, severity, key, message, location, since)
        elif key in refused_flags(api):
            statement = self._unit.text[max(0, offset - _LOOKBACK) : offset].rpartition(b";")[2]
            yield from filter(None, [refused_flag(api, key, location, statement)])
        elif (
            call is not None
            and (count := _argument_count(call)) is not None
            and count not in _counts(symbol.signatures)
        ):
            if older := next((form for form in api.overloads(key) if count in _counts(form)), None):
                message = f"{api.domain.spell(key)} does not take {count} arguments in {api.target.short}"
                yield api.finding(
                    Rule.SIGNATURE, Severity.ERROR, key, message, location, api.changed_in(key, older, "signatures")
                )
        elif symbol.deprecated:
            yield api.deprecated(key, location)

    def _returns_null(self, key: str) -> bool:
        """Whether an int32 getter reads values that were set by the V2 call, as trtexec and Python set them."""
        old, new = (
            any(re.search(rb"\b%s\b" % name, other.code) for other in self._unit.tree.units_with({name}))
            for name in (b"setShapeValues", b"setShapeValuesV2")
        )
        return ".get" in key and not old and (new or key.startswith("ICudaEngine."))

    def _qualified(self, name: str, keys: list[str], place: re.Match[bytes], before: bytes) -> Iterator[Finding]:
        unit, types = self._unit, self._types
        qualifier = _QUALIFIER.search(before) if before.endswith(b"::") else None
        prefix = qualifier[1].decode() if qualifier else ""
        if name in keys:
            declares = re.search(rb"\b(?:class|struct)$", before) and unit.text[place.end() :].lstrip().startswith(b";")
            if (
                not declares
                and types.named(unit, prefix + name) == name
                and not self._is_declared_here(name, prefix, place)
            ):
                yield from self._judge(name, place.start())
        elif prefix and f"{(owner := types.named(unit, prefix))}.{name}" in keys:
            yield from self._judge(f"{owner}.{name}", place.start())
        elif not prefix and _USING_ENUM.search(unit.text):
            opened = [
                key
                for key in keys
                if re.search(rb"using\s+enum\s+[\w:]*\b%s\b" % key.partition(".")[0].encode(), unit.text)
            ]
            yield from (finding for key in opened for finding in self._judge(key, place.start()))

    def _is_declared_here(self, name: str, prefix: str, place: re.Match[bytes]) -> bool:
        """Whether the project's own declaration serves: of a function, or of a class that is only pointed to."""
        if self._api.ever[name].kind == "function" and not prefix and not name.startswith("create"):
            declared = re.compile(rb"[\w>*&]\s+%s\s*\(" % name.encode())
        elif name not in self._api.new and _POINTED_TO.match(self._unit.text, place.end()):
            declared = re.compile(rb"class\s+%s\s*;" % name.encode())
        else:
            return False
        return any(declared.search(other.code) for other in self._unit.visible())

    def _override(self, name: str, place: re.Match[bytes]) -> Iterator[Finding]:
        """`override` on a method that the base no longer has does not compile."""
        unit = self._unit
        if name in PLUGIN_METHODS and not OTHER_BASE.search(unit.text):
            return
        node = self._types.node_at(unit, *place.span()) if _OVERRIDE.match(unit.text, place.end()) else None
        owner = (
            next((one for one in ancestors(node) if one.type in ("class_specifier", "struct_specifier")), None)
            if node
            else None
        )
        clauses = [text_of(child) for child in owner.children if child.type == "base_class_clause"] if owner else []
        forms = [
            self._api.lookup(f"{base}.{name}")
            for clause in clauses
            for base in self._types.bases(unit, clause)
            if base in self._api.new
        ]
        if forms and all(symbol is None for _, symbol in forms):
            yield from (finding for key, _ in forms for finding in self._judge(key, place.start()))

    def _member(self, name: str, place: re.Match[bytes], before: bytes) -> Iterator[Finding]:
        unit = self._unit
        if not _CALL.match(unit.text, place.end()):
            return
        node = self._types.node_at(unit, *place.span())
        access = node.parent if node and node.parent and node.parent.type == "field_expression" else None
        call = access.parent if access and access.parent and access.parent.type == "call_expression" else None
        owner = self._types.of(unit, access.child_by_field_name("argument")) if access else ""
        if owner:
            yield from self._judge(f"{owner}.{name}", place.start(), call) if owner != OWN else ()
        elif name == "destroy" and access and (generic := generic_owner(access.named_children[0])):
            if given := instantiated_with(generic, unit, self._api, self._types):
                yield from self._judge(f"{given}.{name}", place.start())
            elif any(other.source.mentions_tensorrt for other in unit.visible()):
                yield from (
                    doubted(one, UNKNOWN_TYPE)
                    for one in self._judge("ICudaEngine.destroy", place.start())
                    if one.severity is not Severity.NOTE
                )
        elif given := self._given_to_macro(name, place, before):
            yield from self._judge(f"{given}.{name}", place.start())
        elif guessed := self._guess(name, place, before):
            findings = self._judge(f"{guessed[0]}.{name}", place.start(), call)
            if guessed[1] > Confidence.POSSIBLE:
                yield from findings
            else:
                yield from (
                    doubted(finding, UNKNOWN_TYPE) for finding in findings if finding.severity is not Severity.NOTE
                )

    def _given_to_macro(self, name: str, place: re.Match[bytes], before: bytes) -> str:
        """For a macro's first parameter, return a class that it is given and that has lost the member."""
        unit, receiver = self._unit, re.search(rb"(\w+)[\s)]*(?:\.|->)$", before)
        macro = next((one for one, start, end in unit.definitions if start <= place.start() < end), b"")
        definition = unit.macros.get(macro.decode())
        if not (receiver and definition and (definition.parameters or ())[:1] == (receiver[1].decode(),)):
            return ""
        classes = (one for user in unit.tree.units_with({macro}) for one in classes_given_to(macro, user, self._types))
        return next((one for one in classes if one in self._api.new and f"{one}.{name}" in self._api.missing), "")

    def _guess(self, name: str, place: re.Match[bytes], before: bytes) -> tuple[str, Confidence] | None:
        unit, found = self._unit, _RECEIVER.search(before)
        receiver = found[1] if found else b""
        local = any(other.source.mentions_tensorrt for other in unit.visible())
        arguments = unit.text[place.end() : place.end() + _LOOKBACK].partition(b";")[0]
        context = Context(
            receiver.decode(),
            local,
            lambda: self._members_by_receiver.get(receiver, ()),
            lambda: self._is_own_method(name),
            re.search(rb"nvinfer1::|DataType::k|DimsHW", arguments) is not None,
        )
        return guess_owner(self._api, name, context)


def _argument_count(call: Node) -> int | None:
    arguments = call.child_by_field_name("arguments")
    if (
        arguments is None
        or arguments.has_error
        or any(child.type == "parameter_pack_expansion" for child in arguments.children)
    ):
        return None
    return arguments.named_child_count

"""Find the uses of a variable whose type the target has lost: its replacement must serve them."""

import re
from collections.abc import Iterator
from dataclasses import replace

from trtcompat.findings import Finding
from trtcompat.scan.absences import absent
from trtcompat.scan.cpp.types import Types, ancestors, text_of
from trtcompat.scan.cpp.units import Unit
from trtcompat.scan.upgrade import Api

__all__ = ["check_fields_of_removed_types", "check_members_of_removed_types", "check_overrides_of_removed_base"]

_OVERRIDE = re.compile(rb"(~?\w+)\s*\([^(){};]*\)[\w\s]*\b(?:override|final)\b")


def check_members_of_removed_types(unit: Unit, name: str, api: Api, types: Types) -> Iterator[tuple[int, Finding]]:
    """`name` is a class or struct that the target lacks. There is one finding for each line."""
    declared = re.compile(rb"%s\b(?:[\s*&>]|const\b)+(\w+)\s*[;,=)({]" % name.encode())
    variables = {one for other in unit.visible() for one in declared.findall(other.code)}
    lines = set()
    # A struct is copied and serialized whole, so those uses need its replacement too.
    whole = rb"|(?<=[(, ])\b(%s)(?=\s*[,)])" % b"|".join(variables) if not name.startswith("I") else b""
    pattern = rb"\b(%s)\s*(?:\.|->)\s*(\w+)" % b"|".join(variables) + whole
    for use in re.finditer(pattern, unit.code) if variables else ():
        variable, member = 1 if use[1] else 3, (use[2] or b"").decode()
        node, line = types.node_at(unit, *use.span(variable)), unit.source.line_of(use.start())
        if node is None or line in lines:
            continue
        is_use = f"{name}.{member}" in api.ever if member else node.parent and node.parent.type == "argument_list"
        if is_use and types.of(unit, node.parent if node.type == "field_identifier" else node) == name:
            lines.add(line)
            finding = absent(api, name, unit.source.locate(use.start(2 if member else 3)))
            what = f"{member} is a member of" if member else f"{use[3].decode()} has"
            yield use.start(), replace(finding, message=f"{what} a lost type: {finding.message}")


def check_overrides_of_removed_base(unit: Unit, name: str, api: Api, types: Types) -> Iterator[tuple[int, Finding]]:
    """Report each method marked `override` in a class whose only base is `name`, which the target lacks."""
    derives = rb":\s*(?:(?:public|virtual)\s+)+((?:\w+::)*%s)\s*(\{)" % name.encode()
    for base in re.finditer(derives, unit.code):
        brace = types.node_at(unit, *base.span(2))
        around = (brace, *ancestors(brace)) if brace and types.named(unit, base[1].decode()) == name else ()
        body = next((one for one in around if one.type == "field_declaration_list"), None)
        for method in _OVERRIDE.finditer(unit.code, body.start_byte, body.end_byte) if body else ():
            finding = absent(api, name, unit.source.locate(method.start()))
            message = f"{method[1].decode()} overrides a method of a lost class: {finding.message}"
            yield method.start(), replace(finding, message=message)


def check_fields_of_removed_types(unit: Unit, name: str, api: Api, types: Types) -> Iterator[tuple[Unit, int, Finding]]:
    """Report each use, in any file, of a field that `unit` declares with the lost type `name`, as in `layer->mode`."""
    for field in re.finditer(rb"nv\w+::%s\s+(\w+)\s*[;={]" % name.encode(), unit.code):
        node = types.node_at(unit, *field.span(1))
        declared = types.declarations_of(unit, node, field[1].decode()) if node else []
        owner = next((one.owner for one in declared if one.name == node), "")
        for user in unit.tree.units_with({owner.encode()}) if owner.isidentifier() else ():
            for use in re.finditer(rb"\b(\w+)\s*(?:\.|->)\s*(%s)\b" % field[1], user.code):
                holder = types.node_at(user, *use.span(1))
                written = (
                    [text_of(one.node) for one in types.declarations_of(user, holder, text_of(holder))]
                    if holder
                    else []
                )
                if written and all(re.search(rf"\b{owner}\b", text) for text in written) and unit in user.visible():
                    finding = absent(api, name, user.source.locate(use.start(2)))
                    message = f"{owner}::{field[1].decode()} has a lost type: {finding.message}"
                    yield user, use.start(2), replace(finding, message=message)

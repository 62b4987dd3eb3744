"""Find the members that code uses on a variable whose type the target has lost: its replacement must have them."""

import re
from collections.abc import Iterator
from dataclasses import replace

from trtcompat.findings import Finding
from trtcompat.scan.absences import absent
from trtcompat.scan.cpp.types import Types
from trtcompat.scan.cpp.units import Unit
from trtcompat.scan.upgrade import Api

__all__ = ["check_members_of_removed_types"]


def check_members_of_removed_types(unit: Unit, name: str, api: Api, types: Types) -> Iterator[tuple[int, Finding]]:
    """`name` is a class or struct that the target lacks. There is one finding for each line."""
    declared = re.compile(rb"%s\b(?:[\s*&>]|const\b)+(\w+)\s*[;,=)({]" % name.encode())
    variables = {one for other in unit.visible() for one in declared.findall(other.code)}
    lines = set()
    uses = re.finditer(rb"\b(%s)\s*(?:\.|->)\s*(\w+)" % b"|".join(variables), unit.code) if variables else ()
    for use in uses:
        node, line = types.node_at(unit, *use.span(1)), unit.source.line_of(use.start())
        is_member = f"{name}.{use[2].decode()}" in api.ever
        holder = node.parent if node and node.type == "field_identifier" else node
        if is_member and line not in lines and types.of(unit, holder) == name:
            lines.add(line)
            finding = absent(api, name, unit.source.locate(use.start(2)))
            yield (
                use.start(),
                replace(finding, message=f"{use[2].decode()} is a member of a lost type: {finding.message}"),
            )

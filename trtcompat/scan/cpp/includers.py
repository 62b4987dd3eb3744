"""What a header can count on from the files that include it."""

import os
from collections.abc import Callable, Iterator

from trtcompat.scan.cpp.units import Unit

__all__ = ["is_always_included_after"]


def is_always_included_after(header: Unit, supplies: Callable[[str], bool]) -> bool:
    """Whether the project includes this header, and each time after an outside header whose name `supplies` accepts."""
    seen, pending = {header}, [header]
    while pending:
        places = list(_places_that_include(pending.pop()))
        if not places:
            return False
        for includer, offset in places:
            if includer not in seen and not any(map(supplies, _outside_headers_before(includer, offset))):
                seen.add(includer)
                pending.append(includer)
    return True


def _places_that_include(header: Unit) -> Iterator[tuple[Unit, int]]:
    for unit in header.tree.units_with({os.fsencode(header.source.name)}):
        yield from ((unit, offset) for name, offset in unit.includes if unit.tree.include(unit, name) is header)


def _outside_headers_before(unit: Unit, place: int) -> Iterator[str]:
    """The headers that are not the project's, and that a build with TensorRT is sure to include before this place."""
    seen, pending = {unit}, [(unit, name, offset) for name, offset in unit.includes if offset < place]
    while pending:
        includer, name, offset = pending.pop()
        if not unit.tensorrt_switches.issuperset(includer.unknown_at(offset)):
            continue
        if (own := unit.tree.include(includer, name)) is None:
            yield name
        elif own not in seen:
            seen.add(own)
            pending += ((own, *include) for include in own.includes)

"""Shapes in trtexec's spelling: `x:1x3x224x224,mask:1x128`."""

import re

from trtcompat.errors import InputError
from trtcompat.store.settings import Shapes

_ENTRY = re.compile(r"\s*(?:'(?P<quoted>[^']+)'|(?P<plain>[^,]+)):\s*(?P<sizes>[^,:]*?)\s*(?:,|$)")
_SIZES = re.compile(r"-?\d{1,18}(x-?\d{1,18})*", re.ASCII)


def parse_shapes(text: str) -> Shapes:
    """For a shape tensor the numbers are its values. A name may hold colons, and in single quotes commas too."""
    shapes: Shapes = {}
    position = 0
    while position < len(text) or not shapes:
        entry = _ENTRY.match(text, position)
        sizes = entry["sizes"].lower() if entry else ""
        if entry is None or not (sizes == "scalar" or _SIZES.fullmatch(sizes)):
            raise InputError(f'cannot read the shape "{text[position:]}": write it as NAME:1x3x224x224 or NAME:scalar.')
        shapes[entry["quoted"] or entry["plain"].strip()] = (
            () if sizes == "scalar" else tuple(map(int, sizes.split("x")))
        )
        position = entry.end()
    return shapes

"""Values as people read them."""

import enum
import math

UNKNOWN = "\0"
"""Stands in a path or a command's argument for a part that is known only at run time."""


class TextEnum(str, enum.Enum):
    """Equal to its value, and printed as it on every Python."""

    def __str__(self) -> str:
        return str(self.value)

    @property
    def rank(self) -> int:
        """Its position among the members."""
        return list(type(self)).index(self)


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def percent(fraction: float) -> str:
    if not math.isfinite(fraction):
        return "infinite"
    if 0 < fraction < 1e-6:
        return "under 0.0001%"
    return f"{100 * fraction:.0f}%" if fraction >= 0.1 else f"{100 * fraction:.2g}%"


def printable(text: str) -> str:
    """Users' text must not move the cursor, start a line, reorder its neighbours or fail to encode."""
    if text.isprintable():
        return text
    return "".join(mark if mark.isprintable() else " " if mark == "\t" else ascii(mark)[1:-1] for mark in text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))

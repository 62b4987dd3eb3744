"""Values as people read them."""

import enum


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


def printable(text: str) -> str:
    """Users' text must not move the cursor, start a line, reorder its neighbours or fail to encode."""
    if text.isprintable():
        return text
    return "".join(mark if mark.isprintable() else " " if mark == "\t" else ascii(mark)[1:-1] for mark in text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))

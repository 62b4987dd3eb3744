"""Evaluate `#if` expressions in which some macros are unknown."""

import operator
import re
from collections.abc import Callable
from dataclasses import dataclass

from trtcompat.catalog.tables import SymbolTable
from trtcompat.releases import Release

__all__ = ["UNDEFINED", "Condition", "Macro", "evaluate", "parse_macro", "version_macros"]

_TOKEN = re.compile(r"\w+|&&|\|\||<<|>>|[<>=!]=|##|\S")
_NUMBER = re.compile(r"(0[xX][\da-fA-F]{1,16}|\d{1,20})[uUlL]*")
_MAX_STEPS = 5000
_LEVELS: tuple[dict[str, Callable[[int, int], int]], ...] = (
    {"||": lambda a, b: bool(a or b)},
    {"&&": lambda a, b: bool(a and b)},
    {"|": operator.or_},
    {"^": operator.xor},
    {"&": operator.and_},
    {"==": operator.eq, "!=": operator.ne},
    {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge},
    {"<<": lambda a, b: a << min(b, 64), ">>": operator.rshift},
    {"+": operator.add, "-": operator.sub},
    {"*": operator.mul, "/": lambda a, b: int(a / b), "%": operator.mod},
)
_PRECEDENCE = {symbol: level for level, symbols in enumerate(_LEVELS) for symbol in symbols}
_UNARY: dict[str, Callable[[int], int]] = {
    "!": operator.not_,
    "-": operator.neg,
    "+": operator.pos,
    "~": operator.invert,
}


@dataclass(frozen=True)
class Macro:
    body: str | None
    """None if it is defined, but as what is not known."""
    parameters: tuple[str, ...] | None = None
    is_default: bool = False
    """The project defines it so unless its build is told otherwise."""


UNDEFINED = Macro("0")
Lookup = Callable[[str], Macro | None]
"""None for a macro that the build may or may not define."""


@dataclass(frozen=True)
class Condition:
    value: bool | None
    unknown: tuple[str, ...]
    """The macros that kept it from being decided."""


def parse_macro(definition: str) -> tuple[str, Macro]:
    """Parse the text after `#define` into the macro's name and definition."""
    head = re.match(r"\s*(\w*)(?:\(([^)]*)\))?", definition)
    assert head is not None
    parameters = None if head[2] is None else tuple(re.findall(r"\w+", head[2]))
    return head[1], Macro(definition[head.end() :].strip(), parameters)


def version_macros(table: SymbolTable, release: Release) -> dict[str, Macro]:
    macros = dict(parse_macro(f"{head} {body}") for head, body in table.version_macros(release).items())
    # 8.x defines NV_TENSORRT_VERSION as a C++ constant, which the preprocessor takes for 0.
    return {name: Macro("0") if "::" in (macro.body or "") else macro for name, macro in macros.items()}


def evaluate(text: str, lookup: Lookup) -> Condition:
    expander = _Expander(lookup)
    try:
        parser = _Parser(expander.expand(_TOKEN.findall(text), frozenset()))
        value = parser.whole()
    except (ValueError, IndexError, ArithmeticError, RecursionError):
        value = None
    return Condition(None, tuple(dict.fromkeys(expander.unknown))) if value is None else Condition(bool(value), ())


class _Expander:
    """Expands the macros in a condition, until only numbers, operators and `?unknown` are left."""

    def __init__(self, lookup: Lookup) -> None:
        self._lookup = lookup
        self._steps = 0
        self.unknown: list[str] = []

    def expand(self, tokens: list[str], active: frozenset[str]) -> list[str]:
        result: list[str] = []
        index = 0
        while index < len(tokens):
            token, index = tokens[index], index + 1
            self._steps += 1
            if self._steps > _MAX_STEPS:
                raise ValueError("the macros expand without end")
            if token == "defined":
                name, index = (tokens[index + 1], index + 3) if tokens[index] == "(" else (tokens[index], index + 1)
                macro = self._lookup(name)
                result.append(self._not_known(name) if macro is None else str(int(macro is not UNDEFINED)))
            elif token in ("true", "false"):
                result.append(str(int(token == "true")))
            elif token.isidentifier():
                macro = UNDEFINED if token in active else self._lookup(token)
                called = tokens[index : index + 1] == ["("] and (macro is None or macro.parameters is not None)
                arguments, index = _arguments(tokens, index) if called else ([], index)
                result += self._replace(token, macro, arguments, active)
            else:
                result.append(token)
        return result

    def _replace(self, name: str, macro: Macro | None, arguments: list[list[str]], active: frozenset[str]) -> list[str]:
        if macro is None or macro.body is None:
            return [self._not_known(name)]
        given = dict(
            zip(macro.parameters or (), (self.expand(argument, active) for argument in arguments), strict=False)
        )
        body = [part for token in _TOKEN.findall(macro.body) for part in given.get(token, [token])]
        return self.expand(body, active | {name})

    def _not_known(self, name: str) -> str:
        self.unknown.append(name)
        return "?unknown"


def _arguments(tokens: list[str], index: int) -> tuple[list[list[str]], int]:
    """Return the arguments of the call whose parenthesis is at `index`, and the index after the call."""
    arguments: list[list[str]] = [[]]
    depth = 1
    while True:
        index += 1
        depth += {"(": 1, ")": -1}.get(tokens[index], 0)
        if not depth:
            return arguments, index + 1
        if tokens[index] == "," and depth == 1:
            arguments.append([])
        else:
            arguments[-1].append(tokens[index])


class _Parser:
    def __init__(self, tokens: list[str]) -> None:
        self._tokens = ["", *reversed(tokens)]

    def whole(self) -> int | None:
        value = self._conditional()
        self._expect("")
        return value

    def _expect(self, token: str) -> None:
        if self._tokens.pop() != token:
            raise ValueError(f"expected {token!r}")

    def _conditional(self) -> int | None:
        test = self._binary(0)
        if self._tokens[-1] != "?":
            return test
        self._expect("?")
        first = self._conditional()
        self._expect(":")
        second = self._conditional()
        return None if test is None else first if test else second

    def _binary(self, lowest: int) -> int | None:
        left = self._operand()
        while (level := _PRECEDENCE.get(self._tokens[-1], -1)) >= lowest:
            symbol = self._tokens.pop()
            right = self._binary(level + 1)
            if left is not None and right is not None:
                left = int(_LEVELS[level][symbol](left, right))
            elif symbol == "||" and (left or right):
                left = 1
            else:
                left = 0 if symbol == "&&" and 0 in (left, right) else None
        return left

    def _operand(self) -> int | None:
        token = self._tokens.pop()
        if token == "(":
            value = self._conditional()
            self._expect(")")
            return value
        if token in _UNARY:
            value = self._operand()
            return None if value is None else int(_UNARY[token](value))
        if number := _NUMBER.fullmatch(token):
            return int(number[1], 8 if re.fullmatch(r"0\d+", number[1]) else 0)
        if token != "?unknown":
            raise ValueError(f"unexpected {token!r}")
        return None

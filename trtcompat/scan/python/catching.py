"""Evaluate `try` and `with`, which code also uses to find out what the installed release has."""

from __future__ import annotations

import ast
from functools import partial
from typing import TYPE_CHECKING

from trtcompat.scan.python.bindings import Bindings, bound_names, mark_versioned
from trtcompat.scan.python.frames import Frame, Trap
from trtcompat.scan.python.members import receiver_name
from trtcompat.scan.python.values import UNKNOWN, Name, force

if TYPE_CHECKING:
    from trtcompat.scan.python.interpreter import Interpreter

__all__ = ["Catching"]

_BROAD = frozenset({"Exception", "BaseException"})
_PROBING = frozenset({"AttributeError", "ImportError", "TypeError", "NameError"})
_MAX_PROBE_LINES = 4


class Catching:
    """Its public methods return True if the statement always leaves its block."""

    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter = interpreter

    def with_block(self, node: ast.With | ast.AsyncWith, frame: Frame) -> bool:
        caught: list[ast.expr] = []
        for item in node.items:
            value = self._interpreter.evaluate(item.context_expr, frame)
            if item.optional_vars:
                self._interpreter.assignments.assign(
                    item.optional_vars, UNKNOWN if isinstance(value, Name) else value, frame
                )
            if isinstance(item.context_expr, ast.Call) and receiver_name(item.context_expr) in (
                "suppress",
                "raises",
                "assertRaises",
            ):
                caught += item.context_expr.args
        if not caught:
            return self._interpreter.block(node.body, frame)
        return self._guarded(node.body, [ast.ExceptHandler(ast.Tuple(caught), None, [])], [], frame)

    def try_block(self, node: ast.Try, frame: Frame) -> bool:
        ends = self._guarded(node.body, node.handlers, node.orelse, frame)
        return self._interpreter.block(node.finalbody, frame) or ends

    def _guarded(
        self, body: list[ast.stmt], handlers: list[ast.ExceptHandler], orelse: list[ast.stmt], frame: Frame
    ) -> bool:
        path = self._interpreter.trace.path
        trap = Trap(self._guards_against(body, handlers), handlers, path.undecided)
        if "AttributeError" in trap.catches:
            self._interpreter.trace.shielded.update(body)
        before = {name: frame.names.get(name) for name in bound_names([*body, *orelse])}
        path.traps += [trap] if trap.catches else []
        ends = self._interpreter.block(body, frame)
        del path.traps[len(path.traps) - bool(trap.catches) :]
        if trap.sprung:
            frame.names.update(
                {
                    name: value or UNKNOWN
                    for name, value in before.items()
                    if name not in bound_names(body[:-1]) or value
                }
            )
            self._interpreter.trace.skip(frame, orelse, handlers)
            catching = [handler for handler in handlers if _caught(handler) & (_PROBING | _BROAD | {"ValueError"})]
            ends = self._interpreter.block(catching[0].body, frame) if catching else False
        else:
            ends = self._unsprung(trap, handlers, ends or self._interpreter.block(orelse, frame), frame)
        if trap.sprung or (trap.probes and not trap.may_spring):
            frame.saw_version = True
            overwritten = [name for name, value in before.items() if value is not None]
            mark_versioned(frame, [*overwritten, *(name for handler in handlers for name in bound_names(handler.body))])
        return ends

    def _unsprung(self, trap: Trap, handlers: list[ast.ExceptHandler], ends: bool, frame: Frame) -> bool:
        outcomes: list[Bindings | None] = [None if ends else {}]
        for handler in handlers:
            if trap.probes and not trap.may_spring and self._is_fallback(handler):
                self._interpreter.trace.skip(frame, handler.body, [ast.Raise()])
                continue
            outcome = self._interpreter.branch(frame, partial(self._interpreter.block, handler.body, frame))
            # A handler's fallback does not replace what the body has worked out.
            unset = {
                name: value
                for name, value in (outcome or {}).items()
                if ends or force(frame.names.get(name, UNKNOWN)) == UNKNOWN
            }
            outcomes.append(None if outcome is None else unset)
        return self._interpreter.merge(frame, outcomes)

    def _is_fallback(self, handler: ast.ExceptHandler) -> bool:
        """Whether a handler is there for other releases. A broad one may as well be there for a failure at run time."""
        names = {part.attr for part in ast.walk(handler) if isinstance(part, ast.Attribute)}
        return bool(
            _caught(handler) & _PROBING or (_caught(handler) & _BROAD and names & self._interpreter.api.missing_members)
        )

    def _guards_against(self, body: list[ast.stmt], handlers: list[ast.ExceptHandler]) -> frozenset[str]:
        """Return the exceptions that the handlers catch as a test of the version.

        A broad handler counts around a few lines, or if it falls back on other API. Around a whole job it only
        turns a failure into a log line.
        """
        catches: set[str] = set()
        for handler in handlers:
            caught, last = _caught(handler), handler.body[-1] if handler.body else None
            if isinstance(last, ast.Raise) and (last.exc is None or caught & _BROAD):
                continue
            attributes = {part.attr for part in ast.walk(handler) if isinstance(part, ast.Attribute)}
            short = (body[-1].end_lineno or 0) - body[0].lineno < _MAX_PROBE_LINES
            if caught & _BROAD and (
                short or any(name in self._interpreter.api.owners and "_" in name for name in attributes)
            ):
                catches.add("Exception")
            catches |= caught - _BROAD
        return frozenset(catches & (_PROBING | {"Exception", "ValueError", "IndexError"}))


def _caught(handler: ast.ExceptHandler) -> set[str]:
    kinds = handler.type.elts if isinstance(handler.type, ast.Tuple) else [handler.type] if handler.type else []
    return {receiver_name(kind) for kind in kinds} or {"Exception"}

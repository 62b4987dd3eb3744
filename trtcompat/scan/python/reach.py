"""Tell which functions, classes and modules the project uses only in code that the target does not run."""

import ast
import bisect
import functools
import itertools
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from trtcompat.scan.python.definitions import decorator_names
from trtcompat.scan.python.frames import Origin
from trtcompat.scan.python.interpreter import Interpreter
from trtcompat.scan.python.modules import Module
from trtcompat.scan.sources import words_of

__all__ = ["Reach"]

# A name in more files than this is too common for its uses to be told from those of its namesakes.
_MAX_FILES = 8
_MAX_SEARCHES = 60
_MAX_DEPTH = 4
_PLAIN_DECORATORS = frozenset(
    {"staticmethod", "classmethod", "property", "cached_property", "no_grad", "contextmanager"}
)
_GUARDS = re.compile(rb"__version__|hasattr|getattr|AttributeError|ImportError|(?i:version|major|trt_?\d|legacy)")


class Reach:
    """What is never mentioned counts as used: it may be the project's public face."""

    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter = interpreter
        self._unused: dict[tuple[Module, str], bool] = {}

    @functools.cached_property
    def _index(self) -> Mapping[bytes, Sequence[Module]]:
        index: dict[bytes, list[Module]] = defaultdict(list)
        for module in self._interpreter.project.modules:
            for word in set(words_of(module.source.data)):
                index[word].append(module)
        return index

    def _users(self, word: bytes) -> Sequence[Module]:
        """A few names are quicker searched for than indexed."""
        if len(self._unused) > _MAX_SEARCHES:
            return self._index.get(word, ())
        whole = re.compile(rb"%s\b(?<!\w%s)" % (re.escape(word), re.escape(word)))
        modules = self._interpreter.project.modules
        found = (module for module in modules if word in module.source.data and whole.search(module.source.data))
        return list(itertools.islice(found, _MAX_FILES + 1))

    def is_dead(self, module: Module, origin: Origin, depth: int = 0) -> bool:
        names = [getattr(node, "name", "") for node in origin if decorator_names(node) <= _PLAIN_DECORATORS]
        if any(self._is_unused(module, name, depth) for name in names if name and not name.startswith("__")):
            return True
        return b"__main__" not in module.source.data and self._is_unused(module, "", depth)

    def _is_unused(self, module: Module, name: str, depth: int) -> bool:
        """The empty name stands for the module itself."""
        if (module, name) not in self._unused:
            self._unused[module, name] = False
            users = self._users((name or module.name).encode(errors="replace"))
            if (
                len(users) <= _MAX_FILES
                and depth < _MAX_DEPTH
                and any(_GUARDS.search(user.source.data) for user in users)
            ):
                uses = (
                    dead
                    for user in sorted(users, key=lambda user: user is not module)
                    for dead in self._uses(user, module, name, depth)
                )
                self._unused[module, name] = next(uses, False) and all(uses)
        return self._unused[module, name]

    def _uses(self, user: Module, module: Module, name: str, depth: int) -> Iterator[bool]:
        """For each use in `user`, whether it is dead."""
        word = name or module.name
        pattern = rb"\b%s\b" if name else rb"import[^\n]*\b%s\b|\b%s\b[^\n]*import"
        found = re.finditer(pattern.replace(b"%s", re.escape(word.encode(errors="replace"))), user.source.data)
        lines = [user.source.line_of(match.start()) for match in found]
        trace = self._interpreter.trace
        for chain in _chains(user.tree, lines):
            if _is_use(chain[-1], word, of_module=not name):
                origin = tuple(
                    node
                    for node in chain[:-1]
                    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef)
                )
                if name and any(getattr(node, "name", "") == name for node in origin):
                    continue
                bisect.insort(user.spots, user.start(chain[-1]))
                self._interpreter.check(user)
                guarded = any(trace.is_dead(user, node) or node in trace.shielded for node in chain)
                yield guarded or self.is_dead(user, origin, depth + 1)


def _chains(node: ast.AST, lines: list[int], above: tuple[ast.AST, ...] = ()) -> Iterator[tuple[ast.AST, ...]]:
    """Each node that touches one of the lines, after its ancestors."""
    for child in ast.iter_child_nodes(node) if lines else ():
        first = min(getattr(part, "lineno", 0) for part in (child, *getattr(child, "decorator_list", ())))
        index = bisect.bisect_left(lines, first)
        if index < len(lines) and lines[index] <= (getattr(child, "end_lineno", None) or lines[-1]):
            yield (*above, child)
            yield from _chains(child, lines, (*above, child))


def _is_use(node: ast.AST, name: str, *, of_module: bool) -> bool:
    if of_module:
        imported = [alias.name for alias in node.names] if isinstance(node, ast.Import | ast.ImportFrom) else []
        return any(name in dotted.split(".") for dotted in (*imported, getattr(node, "module", None) or ""))
    if isinstance(node, ast.alias):
        return node.name == name and node.asname is not None
    if isinstance(node, ast.Constant):
        return node.value == name
    return (isinstance(node, ast.Name) and node.id == name) or (isinstance(node, ast.Attribute) and node.attr == name)

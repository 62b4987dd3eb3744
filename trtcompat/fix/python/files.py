"""A Python file that is being rewritten: its syntax tree by offsets, its name for TensorRT, and where helpers go."""

import ast
import functools
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from trtcompat.catalog.python_recipes import PYTHON_HELPERS
from trtcompat.fix.changes import Change, Edit, LeftAlone, Piece, Span, edits_for, indent_at, line_span, spell
from trtcompat.releases import Flavor
from trtcompat.scan.python.model_loads import own_nodes
from trtcompat.scan.python.modules import Module
from trtcompat.scan.sources import Source

__all__ = ["FUNCTIONS", "PythonFile", "is_pure"]

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_COMMENT = re.compile(rb"#[^\n]*")
_PACKAGES = frozenset(flavor.module for flavor in Flavor)
_PURE_FUNCTIONS = frozenset({"int", "len", "min", "max", "str", "bool", "tuple", "float", "getattr", "hasattr"})
_IMPURE = (ast.NamedExpr, ast.Await, ast.Yield, ast.YieldFrom)
_TELLING_NAMES = frozenset(
    {"Builder", "BuilderFlag", "Runtime", "OnnxParser", "NetworkDefinitionCreationFlag", "nptype"}
)


def is_pure(node: ast.AST, harmless: Sequence[ast.AST] = ()) -> bool:
    """Whether an expression can be evaluated twice, or not at all, to no effect. The `harmless` calls have none."""
    return not any(
        isinstance(part, _IMPURE) or (isinstance(part, ast.Call) and ast.unparse(part.func) not in _PURE_FUNCTIONS)
        for part in ast.walk(node)
        if part not in harmless
    )


class PythonFile:
    def __init__(self, source: Source, offsets: Sequence[int]) -> None:
        """`offsets` are those of all the findings that may be rewritten. Helpers go before the first."""
        self.source, self.data, self._offsets = source, source.data, sorted(offsets)
        self.module = Module(source, scanned=True)
        self.tree = self.module.tree
        self._bindings: dict[ast.AST, dict[str, list[ast.AST]]] = {}
        self.parents = {child: node for node in ast.walk(self.tree) for child in ast.iter_child_nodes(node)}

    def span(self, node: ast.AST) -> Span:
        return Span(self.module.start(node), self.module.end(node))

    def text(self, node: ast.AST) -> str:
        return self.module.text(node).decode()

    def name_span(self, node: ast.Attribute) -> Span:
        end = self.module.end(node)
        return Span(end - len(node.attr.encode()), end)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def scope(self, node: ast.AST) -> ast.AST:
        return next((one for one in self.ancestors(node) if isinstance(one, FUNCTIONS)), self.tree)

    @functools.cached_property
    def _by_offset(self) -> dict[int, list[ast.AST]]:
        found: dict[int, list[ast.AST]] = {}
        for node in ast.walk(self.tree):
            if isinstance(node, ast.expr | ast.alias):
                start = self.name_span(node).start if isinstance(node, ast.Attribute) else self.module.start(node)
                found.setdefault(start, []).append(node)
        return found

    def nodes_at(self, offset: int) -> list[ast.AST]:
        """Return the expressions that the scan locates at an offset, outermost first."""
        nodes = self._by_offset.get(offset, [])
        for node in nodes:
            outer = next((one for one in self.ancestors(node) if isinstance(one, ast.stmt)), node)
            if outer in self.tree.body and self.source.cells and indent_at(self.data, self.module.start(outer)):
                raise LeftAlone("its whole cell is indented")
        return nodes

    def bindings(self, name: str, scope: ast.AST) -> list[ast.AST]:
        """Return what gives a name a value in a function, or at the top level: parameters, targets and imports."""
        if scope not in self._bindings:
            found = self._bindings[scope] = defaultdict(list)
            for node in own_nodes(scope):
                if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
                    found[node.id].append(node)
                elif isinstance(node, ast.arg | ast.alias):
                    found[node.arg if isinstance(node, ast.arg) else node.asname or node.name].append(node)
        return self._bindings[scope].get(name, [])

    @functools.cached_property
    def _calls(self) -> dict[str, list[ast.Call]]:
        calls = defaultdict(list)
        for node in ast.walk(self.tree):
            if isinstance(node, ast.Call):
                calls[self.text(node)].append(node)
        return calls

    def calls_of(self, code: str) -> list[ast.Call]:
        """Return the calls that are written just so."""
        return self._calls.get(code, [])

    @functools.cached_property
    def _package_names(self) -> list[str]:
        nodes = list(ast.walk(self.tree))
        imported = [one.asname or one.name for one in nodes if isinstance(one, ast.alias) and one.name in _PACKAGES]
        used = (one.value for one in nodes if isinstance(one, ast.Attribute) and one.attr in _TELLING_NAMES)
        others = (one.id for one in used if isinstance(one, ast.Name) and re.search("trt|tensorrt", one.id))
        return list(dict.fromkeys([*imported, *others]))

    def package_name(self, near: ast.AST) -> str | None:
        """Return the name that the TensorRT package has, by the time a node runs."""
        scopes = [one for one in self.ancestors(near) if isinstance(one, (*FUNCTIONS, ast.Module))]
        for name in self._package_names:
            for scope in scopes:
                if bound := self.bindings(name, scope):
                    is_later = scope is not scopes[0]
                    if any(
                        self._runs(one) and (is_later or self.span(one).end <= self.span(near).start) for one in bound
                    ):
                        return name
                    break
        return None

    def _runs(self, node: ast.AST) -> bool:
        return not any(
            isinstance(one, ast.If) and "TYPE_CHECKING" in self.text(one.test) for one in self.ancestors(node)
        )

    def replace(self, node: ast.AST, pieces: Sequence[Piece]) -> Change:
        """Return the change that puts new code in a node's place, with the helpers that the code calls."""
        if any(isinstance(one, ast.JoinedStr) for one in self.ancestors(node)):
            self._check_in_f_string(node, pieces)
        edits = edits_for(self.data, self.span(node), pieces, _COMMENT)
        new = "".join(piece for piece in pieces if isinstance(piece, str))
        return Change(edits, self.helpers(node, [name for name in PYTHON_HELPERS if f"{name}(" in new]))

    def _check_in_f_string(self, node: ast.AST, pieces: Sequence[Piece]) -> None:
        field = next(one for one in self.ancestors(node) if isinstance(one, ast.FormattedValue))
        if re.match(rb"\s*=", self.data[self.span(field.value).end :]):
            raise LeftAlone("the f-string prints the code itself", spell(self.data, pieces))

    def quote_for(self, node: ast.AST) -> str:
        """Return a quotation mark that new code may use at a node, which inside an f-string is not the string's own."""
        strings = [self.text(one) for one in self.ancestors(node) if isinstance(one, ast.JoinedStr)]
        taken = {mark for text in strings for mark in re.findall(r"""(?i)\b(?:rf|fr?)(["'])""", text)}
        if len(taken) > 1:
            raise LeftAlone("it is in an f-string that uses both kinds of quotation mark")
        return "'" if '"' in taken else '"'

    def block_of(self, statement: ast.stmt) -> list[ast.stmt]:
        fields = (getattr(self.parents[statement], name, []) for name in ("body", "orelse", "finalbody"))
        return next(block for block in fields if statement in block)

    def has_own_lines(self, statement: ast.stmt) -> bool:
        span = self.span(statement)
        lines = line_span(self.data, span)
        after = self.data[span.end : lines.end].strip()
        return not self.data[lines.start : span.start].strip() and after[:1] in (b"", b"#")

    def delete(self, statement: ast.stmt) -> Change:
        """Return the change that deletes a statement, and keeps a comment behind it."""
        span, block = self.span(statement), self.block_of(statement)
        lines = line_span(self.data, span)
        if _COMMENT.search(self.data, span.start, span.end):
            raise LeftAlone("deleting it would drop a comment")
        if len(block) == 1 or not self.has_own_lines(statement):
            edit = Edit(span.start, span.end, "pass")
        elif comment := _COMMENT.search(self.data, span.end, lines.end):
            edit = Edit(span.start, comment.start(), "")
        else:
            edit = Edit(lines.start, lines.end, "")
        return Change((edit,), thins=self.span(block[0]).start)

    @functools.cached_property
    def indent_step(self) -> str:
        found = re.search(rb"(?m)^(?:def|class|if|for|with|try)\b[^\n]*:\n+([ \t]+)\S", self.data)
        return found[1].decode() if found else "    "

    def helpers(self, near: ast.AST, names: Sequence[str]) -> tuple[Edit, ...]:
        """Return the insertions of those helpers that the file, or the node's cell of a notebook, does not yet have."""
        if not names:
            return ()
        cell = self.source.locate(self.span(near).start).cell
        body = [one for one in self.tree.body if self.source.locate(self.span(one).start).cell == cell]
        defined = {one.name for one in body if isinstance(one, ast.FunctionDef)}
        first = next(
            offset for offset in self._offsets if offset >= self.span(body[0]).start or offset == self._offsets[-1]
        )
        before = [one for one in body if self.span(one).end <= min(first, self.span(near).start)]
        heads = [one for one in before if self._imports(one) or (one is body[0] and self._is_docstring(one))]
        texts = [self._helper_text(name, before) for name in names if name not in defined]
        if not heads:
            decorators = getattr(body[0], "decorator_list", ())
            start = line_span(self.data, self.span(decorators[0] if decorators else body[0])).start
            return tuple(Edit(start, start, f"{text}\n\n") for text in texts)
        if not self.has_own_lines(heads[-1]):
            raise LeftAlone("the imports share a line with other code, so a helper has no place after them")
        end = line_span(self.data, self.span(heads[-1])).end
        spacing = [Edit(end, end, "\n" * missing) for missing in [2 - self._blank_lines(end)] if missing > 0 and texts]
        return (*(Edit(end, end, f"\n\n{text}") for text in texts), *spacing)

    def _blank_lines(self, offset: int) -> int:
        following = self.data[offset : offset + 200]
        return following[: len(following) - len(following.lstrip())].count(b"\n")

    def _imports(self, statement: ast.stmt) -> bool:
        """Whether a statement is an import, or a `try` or `if` around one."""
        parts = statement.body if isinstance(statement, ast.Try | ast.If) else [statement]
        return any(isinstance(part, ast.Import | ast.ImportFrom) for part in parts)

    def _is_docstring(self, statement: ast.stmt) -> bool:
        return isinstance(statement, ast.Expr) and self.text(statement).endswith(('"', "'"))

    def _helper_text(self, name: str, before: Sequence[ast.stmt]) -> str:
        text = PYTHON_HELPERS[name]
        imports = {
            f"import {ast.unparse(alias)}" for one in before if isinstance(one, ast.Import) for alias in one.names
        }
        text = re.sub(r"(?m)^    (import .*)\n", lambda line: "" if line[1] in imports else line[0], text)
        if "import tensorrt as trt" in text:
            packages = re.findall(rb"\b(?:import|from) (tensorrt(?:_lean|_dispatch|_rtx)?)\b", self.data)
            package = packages[0].decode() if packages else Flavor.FULL.module
            line = "" if f"import {package} as trt" in imports else f"    import {package} as trt\n"
            text = text.replace("    import tensorrt as trt\n", line)
        text = re.sub(r"(?m)(^    import .*\n)(?!    import)", r"\1\n", text)
        return re.sub(r"(?m)^(?:    )+", lambda indent: self.indent_step * (len(indent[0]) // 4), text)

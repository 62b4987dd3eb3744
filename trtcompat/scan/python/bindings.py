"""The variables that a branch sets, and whether their values depend on the release."""

import ast
from collections.abc import Iterable, Mapping, Sequence

from trtcompat.scan.python.frames import Frame
from trtcompat.scan.python.values import UNKNOWN, Constant, Unknown, Value, force

__all__ = ["Bindings", "bound_names", "mark_versioned"]

Bindings = Mapping[str, Value]


def bound_names(statements: Sequence[ast.stmt]) -> list[str]:
    """The variables and `self.attributes` that these statements themselves bind."""
    targets = [target for one in statements if isinstance(one, ast.Assign) for target in one.targets]
    targets += [one.target for one in statements if isinstance(one, ast.AnnAssign)]
    targets += [part for target in targets if isinstance(target, ast.Tuple) for part in target.elts]
    names = [ast.unparse(target) for target in targets if isinstance(target, ast.Name | ast.Attribute)]
    for one in statements:
        if isinstance(one, ast.ClassDef | ast.FunctionDef):
            names.append(one.name)
        elif isinstance(one, ast.Import | ast.ImportFrom):
            names += [alias.asname or alias.name for alias in one.names]
    return names


def mark_versioned(frame: Frame, names: Iterable[str]) -> None:
    """Mark these variables' constants as depending on the release, so that a test of them decides a branch."""
    for name in names:
        if isinstance(value := force(frame.names.get(name, UNKNOWN)), Constant):
            frame.names[name] = Constant(value.value, versioned=True)
            owner, _, attribute = name.partition(".")
            if attribute and (stored := getattr(getattr(frame.names.get(owner), "cls", None), "stored", None)):
                stored[attribute] = (
                    frame.names[name] if isinstance(stored.get(attribute), Constant) else Unknown(versioned=True)
                )

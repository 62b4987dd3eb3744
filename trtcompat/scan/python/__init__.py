"""Check Python modules and notebooks. Only those that hold a word that matters to this upgrade are evaluated."""

import re
from collections.abc import Iterator, Sequence

from trtcompat.catalog.tables import Domain
from trtcompat.findings import Finding, Severity
from trtcompat.scan.python import idioms
from trtcompat.scan.python.frames import Observation
from trtcompat.scan.python.interpreter import Interpreter
from trtcompat.scan.python.members import ANCIENT
from trtcompat.scan.python.modules import Module, Project, syntax_problem
from trtcompat.scan.python.reach import Reach
from trtcompat.scan.receivers import Rarity, rarity
from trtcompat.scan.sources import Source, words_of
from trtcompat.scan.upgrade import Api, Gap, Upgrade

__all__ = ["check_python"]

SYNTAX_CHECK_BYTES = 1 << 19
"""How much unrelated code is parsed only to name what does not parse. Past it, only files that look odd are."""
_ODD_SYNTAX = re.compile(
    rb"\n[ \t]*(?:print +[^\s(=]|exec +[\"']|except(?:\*| +[\w.]+ *,)|raise +\w+ *,"
    rb"|type +\w+ *[=\[]|(?:def|class) +\w+\[|<<<<<<<)"
)
_THROUGH_MODULE = re.compile(rb"trt\.(\w+(?:\.\w+)?)")


def check_python(sources: Sequence[Source], upgrade: Upgrade) -> list[Finding]:
    api = upgrade.api(Domain.PYTHON)
    project = Project(sources)
    interpreter, triage = Interpreter(api, project), _Triage(api)
    relevant = [module for module in project.modules if triage.is_relevant(module)]
    observations: list[Observation] = []
    for module in relevant:
        try:
            interpreter.check(module)
        except RecursionError:
            module.problem = "it is nested too deeply"
    interpreter.recheck_with_version_arguments()
    for module in relevant:
        try:
            observations += _afterwards(module, interpreter, upgrade)
        except RecursionError:
            module.problem = "it is nested too deeply"
    upgrade.gaps += _gaps(project.modules, set(relevant))
    if any(module.source.mentions_tensorrt for module in project.modules):
        upgrade.relies_on(Domain.PYTHON)
    observations += [seen for seen in interpreter.trace.observations if seen.key not in interpreter.trace.patched]
    reach = Reach(interpreter)
    return [
        seen.finding
        for seen in observations
        if seen.finding.severity is Severity.NOTE or not reach.is_dead(seen.module, seen.origin)
    ]


def _afterwards(module: Module, interpreter: Interpreter, upgrade: Upgrade) -> Iterator[Observation]:
    """The checks that need to know what the target runs."""
    trace, data = interpreter.trace, module.source.data
    for node, instead in list(trace.skipped[module].items()):
        if trace.is_dead(module, node):
            for finding in idioms.skipped_precisions(interpreter.api, module, node, instead):
                yield Observation(finding, module, ())
    if b"trtexec" in data.lower():
        from trtcompat.scan.python.commands import check_commands

        yield from (Observation(finding, module, origin) for finding, origin in check_commands(module, trace, upgrade))


def _gaps(modules: Sequence[Module], relevant: set[Module]) -> Iterator[Gap]:
    budget = SYNTAX_CHECK_BYTES
    for module in modules:
        problem = module.problem
        if not module.is_parsed:
            budget -= len(module.code)
            if budget >= 0 or _ODD_SYNTAX.search(b"\n" + module.code):
                problem = syntax_problem(module.code)
        if problem:
            yield Gap(problem, module.source.mentions_tensorrt or module in relevant, str(module.source.path))


class _Triage:
    """A file with none of these words cannot have a finding."""

    def __init__(self, api: Api) -> None:
        self._api = api
        keys = (
            api.missing
            | api.reshaped
            | {key for key, symbol in api.new.items() if symbol.deprecated}
            | idioms.MASKS.keys()
        )
        names = {key.rpartition(".")[2] for key in keys} | ANCIENT.keys()
        self._anywhere = {name.encode() for name in names if rarity(name) > Rarity.EVERYDAY} | {b"BuilderFlag"}
        self._nearby = {name.encode() for name in names}

    def is_relevant(self, module: Module) -> bool:
        data = module.source.data
        return module.source.mentions_tensorrt or not self._anywhere.isdisjoint(words_of(data))

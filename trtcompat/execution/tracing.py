"""Build a model again with its insides exposed, to find where two releases begin to differ."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import msgspec

from trtcompat.compare.divergence import LISTENER, MARKED_OUTPUTS, Lineage, Node, name_heard_tensors, trace
from trtcompat.compare.outputs import OutputDiff
from trtcompat.compare.tensors import TensorDiff, compare_tensors, tolerance_for
from trtcompat.execution.engines import Subject
from trtcompat.protocol import Step
from trtcompat.store.observations import Model, Ran, Tensor, Tensors, Trace

_LISTENER_BUDGET = 2 << 30


class Tracer:
    def __init__(
        self,
        model: Model,
        subjects: tuple[Subject, Subject],
        pool: ThreadPoolExecutor,
        differing: dict[str, OutputDiff],
        precisions: set[str],
        reference: Callable[[dict[str, Tensors], list[str]], Ran],
    ) -> None:
        self.model, self.subjects, self.pool, self.precisions = model, subjects, pool, precisions
        self.host, self.reference = subjects[0].host, reference
        self.worst = max(differing.values(), key=lambda one: one.diff.error)
        self.outputs = [name for name, one in differing.items() if one.case == self.worst.case]
        self.cases = {self.worst.case: model.feeds.cases[self.worst.case]}

    def trace(self) -> Trace:
        """The listener leaves fusion alone, but hears only unfused tensors. Marking sees all, but can hide a fault."""
        self.host.say(f"tracing {self.model.name}\r")
        nodes = msgspec.json.decode(self.host.cache.blobs.path(self.model.target.nodes).read_bytes(), type=list[Node])
        lineage = Lineage(nodes, self.cases[self.worst.case])
        names = lineage.tensors_behind(self.outputs)
        heard = self._listen(lineage, names) if self.model.source.identity == self.model.target.identity else Trace()
        if len(heard.suspects) == 1:
            return heard
        marked = self._mark(lineage, names)
        if marked.suspects or not heard.suspects:
            return marked
        return msgspec.structs.replace(heard, remark=marked.remark)

    def _listen(self, lineage: Lineage, names: list[str]) -> Trace:
        old, new = self._both("listener", "listen")
        if not (old.step is new.step is Step.OK) or self._is_hidden(old.outputs["outputs"], new.outputs["outputs"]):
            return Trace()
        known = self.reference(self.cases, names).outputs.get(self.worst.case, {})
        in_order = {name: known[name] for name in names if name in known}
        pairs = name_heard_tensors(self.host.scratch, old.outputs["heard"], new.outputs["heard"], in_order)
        pairs.update(_paired(old.outputs["outputs"], new.outputs["outputs"], self.outputs))
        return trace(lineage, LISTENER, self._diffs(pairs), self.worst.diff.error)

    def _mark(self, lineage: Lineage, names: list[str]) -> Trace:
        runs = self._both(names, "run")
        if failed := next((ran for ran in runs if ran.step is not Step.OK), None):
            return Trace(
                method=MARKED_OUTPUTS, remark=f"the model does not work with its tensors marked: {failed.message}"
            )
        old, new = (ran.outputs[self.worst.case] for ran in runs)
        found = trace(lineage, MARKED_OUTPUTS, self._diffs(_paired(old, new, names)), self.worst.diff.error)
        if self._is_hidden(old, new):
            remark = "marking tensors as outputs hides the difference, so it arises where nodes are fused"
            return Trace(method=MARKED_OUTPUTS, points=found.points, remark=remark)
        return found

    def _both(self, instrument: str | list[str], job: str) -> list[Ran]:
        def one(subject: Subject) -> Ran:
            built = subject.build(self.host.scratch, instrument)
            if built.step is not Step.OK:
                return Ran(step=built.step, message=built.message)
            return subject.run(built.plan, self.cases, self.host.scratch, job, budget=_LISTENER_BUDGET)

        return list(self.pool.map(one, self.subjects))

    def _diffs(self, pairs: dict[str, tuple[Tensor, Tensor]]) -> dict[str, TensorDiff]:
        settings, blobs = self.model.settings, self.host.scratch
        return {
            name: compare_tensors(blobs, old, new, self.precisions, tolerance_for(settings, name))
            for name, (old, new) in pairs.items()
        }

    def _is_hidden(self, old: Tensors, new: Tensors) -> bool:
        return all(diff.matches for diff in self._diffs(_paired(old, new, self.outputs)).values())


def _paired(old: Tensors, new: Tensors, names: list[str]) -> dict[str, tuple[Tensor, Tensor]]:
    return {name: (old[name], new[name]) for name in names if name in old and name in new}

"""The operator suite: ONNX's node tests, built and run by several workers at once."""

import os
import queue
from concurrent.futures import ThreadPoolExecutor

import msgspec
from filelock import FileLock

from trtcompat.compare.tensors import compare_tensors
from trtcompat.errors import MachineError
from trtcompat.execution.engines import Subject
from trtcompat.execution.host import TOOLS, Host
from trtcompat.execution.tasks import SuiteTask
from trtcompat.protocol import Step
from trtcompat.store.observations import Feeds, File, ModelFile, OperatorResult, Tensors, blobs_of
from trtcompat.store.settings import ModelSettings

_EXPORT_SECONDS = 1200
_MOST_WORKERS = 12


class _Case(msgspec.Struct):
    name: str
    operator: str
    model: str
    precisions: tuple[str, ...]
    feeds: Feeds
    expected: Tensors

    def blobs(self) -> set[str]:
        return {self.model} | blobs_of({**self.feeds.cases, "": self.expected})


def run_operators(task: SuiteTask, host: Host, *, execute: bool) -> dict[str, OperatorResult]:
    """With a keyword, only the cases whose name or operator holds one of its words."""
    words = [word for word in task.keyword.lower().split() if word != "or"] or [""]
    cases = [case for case in _export(host) if any(word in f"{case.name} {case.operator}".lower() for word in words)]
    roles: queue.SimpleQueue[str] = queue.SimpleQueue()
    count = min(len(os.sched_getaffinity(0)), _MOST_WORKERS)
    for number in range(count):
        roles.put(f"operators-{number}")

    def attempt(number: int, case: _Case) -> OperatorResult:
        host.say(f"{task.environment.name}: operator case {number + 1} of {len(cases)}\r")
        role = roles.get()
        try:
            return _attempt(task, host, role, case, execute)
        finally:
            roles.put(role)

    with ThreadPoolExecutor(count) as pool:
        return dict(zip((case.name for case in cases), pool.map(attempt, range(len(cases)), cases), strict=True))


def _export(host: Host) -> list[_Case]:
    """From this machine's onnx package, so that every release is given the same cases."""
    cache, key = host.cache, ("operators", host.environment(None).fingerprint)
    with FileLock(cache.folder / "operators.lock"):
        cases = cache.results.get(key, list[_Case])
        if cases is None or not all(map(cache.blobs.is_intact, set().union(*(case.blobs() for case in cases)))):
            host.say("collecting ONNX's node tests")
            reply = host.ask(None, TOOLS, {"job": "preparing.export_operators"}, _EXPORT_SECONDS, keep=cache.blobs)
            if reply.step is not Step.OK:
                raise MachineError(f"ONNX's node tests could not be collected: {reply.message}")
            cache.results.put(key, cases := msgspec.convert(reply.result, list[_Case]))
    return cases


def _attempt(task: SuiteTask, host: Host, role: str, case: _Case, execute: bool) -> OperatorResult:
    file = ModelFile(
        file=File(path=str(host.cache.blobs.path(case.model)), digest=case.model), precisions=case.precisions
    )
    subject = Subject(host, task.environment, role, file, case.feeds, ModelSettings(timeout=task.timeout))
    built = subject.build(host.scratch)
    if built.step is not Step.OK or not execute:
        return OperatorResult(operator=case.operator, step=built.step, detail=built.message[:200])
    ran = subject.run(built.plan, case.feeds.cases, host.scratch)
    if ran.step is not Step.OK:
        return OperatorResult(operator=case.operator, step=ran.step, detail=ran.message[:200])
    problems = list(filter(None, (_problem(host, case, name, ran.outputs["test"]) for name in case.expected)))
    return OperatorResult(operator=case.operator, step=Step.OK, correct=not problems, detail="; ".join(problems)[:200])


def _problem(host: Host, case: _Case, name: str, outputs: Tensors) -> str:
    if name not in outputs:
        return f"{name} is missing"
    expected = case.expected[name]
    host.scratch.copy_in(expected.blob, host.cache.blobs.path(expected.blob))
    diff = compare_tensors(host.scratch, expected, outputs[name], case.precisions)
    return "" if diff.matches else f"{name}: {diff}"

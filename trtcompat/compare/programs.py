"""Judge a user's own program under two releases. The engines that it built are judged as models are."""

import dataclasses
from collections.abc import Iterator

from trtcompat.catalog.history import advice
from trtcompat.catalog.tables import Domain, load_table
from trtcompat.compare.results import Gap, Item
from trtcompat.compare.rules import ERROR, WARNING, model_finding
from trtcompat.compare.suites import remedy_for
from trtcompat.findings import Finding, Location
from trtcompat.protocol import Depth, Step
from trtcompat.protocol.programs import CodeLine
from trtcompat.releases import Flavor
from trtcompat.store.observations import Program, ProgramRun
from trtcompat.text import plural

_ADD_PACKAGES = (
    "It runs in an environment that has little but TensorRT. List what it imports at the top of trtcompat.toml, "
    'as `packages = ["torch", "opencv-python-headless"]`.'
)
_RTX_AND_FLAGS = (
    " If it sets the FP16 or BF16 flag, that is the cause: {} has those flags, but refuses to build with them. "
    "To see only what it builds under the new release, give that one as both --from and --to."
)


def judge_program(seen: Program, required: Depth) -> Iterator[Item]:
    old, new = seen.source, seen.target

    def gap(reason: str, remedy: str, rule: str = "", *, blocking: bool = True) -> Gap:
        return Gap(subject=seen.command, reason=reason, remedy=remedy, blocking=blocking, rule=rule)

    broke = old.step is Step.OK and new.step.is_failure
    if broke:
        yield _failure(seen)
    elif old.step is new.step is Step.OK:
        yield from _engine_counts(seen)
        if not (old.engines or new.engines):
            remedy = "Name a command that builds one through TensorRT's Python API, and does not reuse a stored one."
            yield gap("it built no engine under either release", remedy)
    for run in () if broke else (old, new):
        name = run.environment.name
        if run.step.is_failure:
            rule = "fails-in-both" if old.step.is_failure and new.step.is_failure else "command-fails"
            yield gap(f"it fails under {name}: {_cause(run)}", _how_to_repair(run), rule)
        elif run.step is Step.TIMED_OUT:
            yield gap(f"it did not end under {name}: {run.message}", "Allow more time with --timeout.", "timed-out")
        elif run.step is Step.BAD_INPUT:
            yield gap(run.message, "Correct the command. It is run without a shell.")
        elif run.step is not Step.OK:
            reason, remedy = f"it was not run under {name}: {run.message}", remedy_for(run.environment, seen.place)
            yield gap(reason, remedy, blocking=required.reaches(Depth.BUILD))
    for problem in dict.fromkeys((*old.problems, *new.problems)):
        yield gap(f"an engine that it built could not be recorded: {problem}", "Report this to trtcompat.")


def _cause(run: ProgramRun) -> str:
    own = run.error.message if run.error else run.message
    return own if run.logged_error in own else f"{own.rstrip('.')}. Before that, TensorRT logged: {run.logged_error}"


def _how_to_repair(run: ProgramRun) -> str:
    if _cause(run).startswith(("ModuleNotFoundError", "ImportError")):
        return _ADD_PACKAGES
    release = run.environment.parsed_release
    remedy = f"Make it work under {run.environment.name} first."
    if release and release.flavor is Flavor.RTX and "BuilderFlag.FP16" in load_table(Domain.PYTHON).surface(release):
        return remedy + _RTX_AND_FLAGS.format(release.short)
    return remedy


def _failure(seen: Program) -> Finding:
    old, new, release = seen.source.environment, seen.target.environment, seen.target.environment.parsed_release
    error, message = seen.target.error, f"works under {old.name}; under {new.name}: {_cause(seen.target)}"
    finding = _at(
        error.line if error else None, model_finding("command-fails", ERROR, seen.command, message, new.release)
    )
    if error and error.symbol and release:
        known = advice(Domain.PYTHON, error.symbol, release)
        return dataclasses.replace(finding, remedy=known.remedy, cause=known.cause)
    return finding


def _engine_counts(seen: Program) -> Iterator[Item]:
    old, new = seen.source, seen.target
    if len(old.engines) != len(new.engines):
        counts = f"{plural(len(old.engines), 'engine')} under {old.environment.name} and {len(new.engines)}"
        message = f"builds {counts} under {new.environment.name}, where it ends with {new.message}"
        severity = ERROR if len(old.engines) > len(new.engines) else WARNING
        yield model_finding("command-fails", severity, seen.command, message, new.environment.release)
        if severity is WARNING:
            reason = f"the engines that only {new.environment.name} builds were not checked"
            yield Gap(
                subject=seen.command, reason=reason, remedy="Check their models with `check`.", rule="command-fails"
            )
    for number, (before, after) in enumerate(zip(old.engines, new.engines, strict=False), start=1):
        if len(before.profiles[1:]) != len(after.profiles[1:]):  # The contract check compares each.
            message = f"engine {number} had the profiles {list(before.profiles)} and has {list(after.profiles)}"
            yield _at(after.line, model_finding("contract-changed", ERROR, seen.command, message))


def _at(line: CodeLine | None, finding: Finding) -> Finding:
    return dataclasses.replace(finding, location=Location(line.file, line.number, 1, line.text)) if line else finding

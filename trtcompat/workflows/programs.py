"""Run the user's own build commands under both releases, and put the engines that they build through the checks."""

import dataclasses
import os
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from trtcompat.errors import InputError
from trtcompat.execution.model_reader import ModelReader
from trtcompat.execution.programs import ProgramTask, ProjectFiles
from trtcompat.execution.tasks import Work
from trtcompat.matrix.model import override
from trtcompat.protocol import Step
from trtcompat.protocol.programs import CapturedEngine
from trtcompat.store.observations import Built, File, Model, Program
from trtcompat.store.plan import PlannedModelFile
from trtcompat.store.settings import Check, EnvironmentSpec, ModelSettings
from trtcompat.workflows.given_engines import GivenEngine, has_the_same_tensors, model_for, name_at, task_for
from trtcompat.workflows.session import Session, of_kind

_LARGEST_PROJECT = 20 << 30


@dataclass(frozen=True)
class Captured:
    programs: tuple[Program, ...] = ()
    work: Work = ()
    """The checks of their engines, which are still to be done."""
    problems: dict[str, str] = dataclasses.field(default_factory=dict)
    """By engine, why it cannot be checked."""


def capture(
    session: Session,
    commands: Sequence[str],
    folder: Path,
    releases: tuple[EnvironmentSpec, EnvironmentSpec],
    checks: tuple[Check, ...],
    overrides: dict[str, Any],
) -> Captured:
    """The commands are run from `folder`, in copies of the matrix file's project, or else of that folder."""
    if not commands:
        return Captured()
    for command in commands:
        _check_syntax(command)
    matrix, folder = session.options.matrix, folder.resolve()
    root = matrix.project if matrix.file and folder.is_relative_to(matrix.project) else folder
    project, timeout = _project_files(session, root), override(ModelSettings(), overrides).timeout
    tasks = [ProgramTask(one, project, os.path.relpath(folder, root), *releases, timeout) for one in commands]
    programs, work, problems = of_kind(Program, session.observe(session.everywhere(tasks))), [], {}
    for program in programs if not session.interrupted else ():
        gpu = next(
            one for one in session.executor.gpus if (one and one.name) == (program.place.gpu and program.place.gpu.name)
        )
        for name, old, new, profile in _engine_pairs(program):
            session.plan.append(PlannedModelFile(name))
            try:
                model = _model(session, root, name, old, new, profile, overrides)
            except InputError as error:
                problems[name] = str(error)
                continue
            work.append((task_for(model, (_given(old), _given(new)), releases, checks), gpu))
    return Captured(programs, work, problems)


def _check_syntax(command: str) -> None:
    try:
        words = shlex.split(command)
    except ValueError as error:
        raise InputError(f"the command `{command}` cannot be read: {str(error).lower()}. Check its quotes.") from None
    if not words or not {"&&", "||", "|", ";", ">", "<"}.isdisjoint(words):
        raise InputError(f"`{command}` is not one program with its arguments. For a shell, write sh -c '...'.")


def _project_files(session: Session, root: Path) -> ProjectFiles:
    """Stored engines are left out, since many programs build nothing if they find one."""
    from trtcompat.scan.files import Kind, Skipped, SkipReason, discover, kind_of

    # The output folder changes during the run. If it is the project itself, there is no telling its files apart.
    out = session.options.out.resolve() if session.options.out else None
    out = None if out and root.is_relative_to(out) else out
    skipped, files, size = list[Skipped](), {}, 0
    for path in discover([root], session.options.matrix.exclude, gitignore=False, on_skip=skipped.append):
        if path.is_file() and kind_of(path) is not Kind.ENGINE and not (out and path.is_relative_to(out)):
            files[os.path.relpath(path, root)] = path
            if (size := size + path.stat().st_size) > _LARGEST_PROJECT:
                raise InputError(
                    f"a command runs in a copy of {root}, which holds over {_LARGEST_PROJECT >> 30} GiB. Run it from a "
                    "smaller folder, or leave out what it does not need with `exclude` in trtcompat.toml."
                )
    return ProjectFiles(
        root=str(root),
        files={name: File(str(path), session.cache.digest(path)) for name, path in files.items()},
        executables=tuple(name for name, path in files.items() if os.access(path, os.X_OK)),
        links={
            os.path.relpath(one.path, root): os.path.realpath(one.path)
            for one in skipped
            if one.reason is SkipReason.LINK
        },
    )


def _engine_pairs(program: Program) -> Iterator[tuple[str, CapturedEngine, CapturedEngine, int]]:
    """With a name and the index of a profile: once for each profile that both engines have."""
    if program.source.step is not Step.OK or program.target.step is not Step.OK:
        return
    for number, (old, new) in enumerate(zip(program.source.engines, program.target.engines, strict=False), start=1):
        name = f"{program.command}: engine {number}" + (f" ({old.onnx_path})" if old.onnx_path else "")
        for index in range(min(len(old.profiles), len(new.profiles)) or 1):
            yield name_at(name, index), old, new, index


def _given(engine: CapturedEngine) -> GivenEngine:
    built = Built(
        Step.OK,
        ports=engine.ports,
        precisions=engine.precisions,
        plan=engine.plan,
        plan_bytes=engine.plan_bytes,
        seconds=engine.seconds,
        typing=engine.typing,
    )
    return GivenEngine(built, engine.profiles)


def _model(
    session: Session,
    root: Path,
    name: str,
    old: CapturedEngine,
    new: CapturedEngine,
    profile: int,
    overrides: dict[str, Any],
) -> Model:
    """The ONNX file gives the inputs and the reference, unless there is none or the program has changed the network."""
    own = (
        session.options.matrix.settings_for(root / old.onnx_path, overrides)
        if old.onnx_path
        else override(ModelSettings(), overrides)
    )
    source, target = (_onnx_file(session, root, engine) for engine in (old, new))
    is_another_file = source and old.onnx != new.onnx
    settings = replace(
        own,
        to_model=str(target) if is_another_file and target else "",
        version_compatible="VERSION_COMPATIBLE" in old.flags,
    )
    model = model_for(session, name, _given(old), profile, source, settings, overrides)
    if is_another_file and not target:
        note = "The new release's network has no ONNX file to compare with the old one's on the CPU."
        return replace(model, feeds=dataclasses.replace(model.feeds, notes=(*model.feeds.notes, note)))
    return model


def _onnx_file(session: Session, root: Path, engine: CapturedEngine) -> Path | None:
    """The user's own file where that is what was parsed, since any external weights lie beside it."""
    if engine.onnx is None:
        return None
    own = root / engine.onnx_path
    path = own if own.is_file() and session.cache.digest(own) == engine.onnx else session.cache.blobs.path(engine.onnx)
    try:
        declared = ModelReader(session.executor.home, fresh=False).describe(path, None, ())[0].ports
    except InputError as error:
        session.say(f"the model of an engine gives no reference: {error}")
        return None
    return path if has_the_same_tensors(declared, _given(engine)) else None

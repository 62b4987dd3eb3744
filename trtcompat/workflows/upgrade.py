"""`trtcompat upgrade`: the scan, the suites and the model checks on a whole project, in one report."""

import os
from pathlib import Path

import msgspec

from trtcompat.protocol import Depth
from trtcompat.quirks import Quirk, has_quirk
from trtcompat.store.observations import Cell, Invocation
from trtcompat.store.plan import PlannedModelFile
from trtcompat.store.runs import new_run
from trtcompat.store.settings import EnvironmentSpec, ModelSettings
from trtcompat.workflows.check import ModelChoices, model_task, scored
from trtcompat.workflows.conversions import Conversions
from trtcompat.workflows.convert import trial_environment
from trtcompat.workflows.models import name_of, read_models, settings_of
from trtcompat.workflows.options import Options
from trtcompat.workflows.origin import invocation, origin_of
from trtcompat.workflows.programs import capture
from trtcompat.workflows.project import Project
from trtcompat.workflows.project_scan import scan_project
from trtcompat.workflows.publishing import Published
from trtcompat.workflows.run import Selection, suite_tasks
from trtcompat.workflows.session import Session, of_kind, open_session
from trtcompat.workflows.trtexec_lines import with_trtexec_lines

_NO_SUCH_MODEL = "the matrix file has settings for it, but there is no such model: fetch it, or correct the path."


def upgrade(
    project: Project, source: str, target: str, choices: ModelChoices, options: Options, *, convert: bool = False
) -> Published:
    """With `convert`, it first makes the converted models that the target needs and the project lacks."""
    old, new, checks = options.matrix.environment(source), options.matrix.environment(target), choices.selected()
    origin = origin_of(project.root, within=project.path, called_as=_as_a_command(project, source, target, options))
    asked = new_run("upgrade", source=source, target=target, require=options.require or Depth.EXECUTE, origin=origin)
    with open_session(options, asked) as session:
        before, after = suite_tasks(session, [old, new], Selection())
        tests = [msgspec.structs.replace(before, is_baseline=True), msgspec.structs.replace(after, baseline=old.name)]
        session.say("scanning the project")
        planned, scan, lines = scan_project(project, session.release_of(old), session.release_of(new), options)
        session.plan += [planned, *map(PlannedModelFile, project.missing)]
        settings = {path: settings_of(session, path, choices.overrides) for path in project.models}
        scan = msgspec.structs.replace(scan, recorded_precisions=_recorded_precisions(project, settings, options))
        settings = with_trtexec_lines(settings, lines, project.root, session.say)
        settings = _with_conversions(session, project, settings, new, convert=convert)
        models, problems = read_models(session, settings, project.root, fresh=choices.fresh)
        comparisons = [model_task(model, old, new, checks, options, choices.fresh) for model in models]
        captured = capture(session, options.matrix.commands, project.root, (old, new), checks, choices.overrides)
        work = [*session.everywhere([*([after] if old == new else tests), *comparisons]), *captured.work]
        seen = [] if session.interrupted else session.observe(work)
        return session.publish(
            scan=scan,
            cells=of_kind(Cell, seen),
            comparisons=scored(session, seen),
            bad_inputs=dict.fromkeys(project.missing, _NO_SUCH_MODEL) | problems | captured.problems,
            programs=captured.programs,
        )


def _as_a_command(project: Project, source: str, target: str, options: Options) -> Invocation:
    """For a caller that is not the command line: the command that scans the same files."""
    matrix = options.matrix
    given = [("--from", source), ("--to", target)]
    given += [("--exclude", pattern) for pattern in project.exclude if pattern not in matrix.exclude]
    given += [("-D", f"{name}={value}") for name, value in project.defines.items()]
    given += [("--matrix", str(matrix.file))] if matrix.was_named else []
    given += [("--out", str(options.out))] if options.out else []
    return invocation("trtcompat", [os.path.relpath(project.path)], given)


def _recorded_precisions(project: Project, settings: dict[Path, ModelSettings], options: Options) -> dict[str, str]:
    """Also of the models that the matrix file names and that are not there."""
    given = {name_of(path, project.root): own.precision for path, own in settings.items()}
    given |= {pattern: options.matrix.models[pattern].get("precision") for pattern in project.missing}
    return {name: precision for name, precision in given.items() if precision}


def _with_conversions(
    session: Session, project: Project, settings: dict[Path, ModelSettings], target: EnvironmentSpec, *, convert: bool
) -> dict[Path, ModelSettings]:
    """Only a release that has no precision flags is given conversions that nobody named."""
    release, conversions = session.release_of(target), Conversions(session, project.root)
    if not has_quirk(Quirk.ALWAYS_STRONGLY_TYPED, release):
        if convert:
            session.say(f"nothing to convert: {target.name} takes precision flags")
        return settings
    settings = conversions.pair(settings)
    if not convert:
        return settings
    trial_under = target if has_quirk(Quirk.BUILDS_WITHOUT_GPU, release) else trial_environment(session.options)
    return conversions.make_missing(settings, None if session.options.require is Depth.API else trial_under)

"""`trtcompat upgrade`: the scan, the suites and the model checks on a whole project, in one report."""

import dataclasses
import os
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from trtcompat.environments.plans import allowed_depth, installs
from trtcompat.environments.provision import cached_install
from trtcompat.errors import InputError
from trtcompat.execution.tasks import SUITES
from trtcompat.findings import Finding
from trtcompat.protocol import Depth
from trtcompat.releases import Release, parse_release
from trtcompat.report.document import Table
from trtcompat.scan import scan_paths
from trtcompat.scan.files import Kind, discover, kind_of
from trtcompat.store.cache import Entries
from trtcompat.store.observations import Gpu, Place, Scan
from trtcompat.store.runs import new_run
from trtcompat.store.settings import EnvironmentSpec
from trtcompat.text import printable
from trtcompat.workflows.check import ModelChoices, model_task
from trtcompat.workflows.models import name_of, prepare_models
from trtcompat.workflows.run import Selection, suite_tasks
from trtcompat.workflows.session import Options, Published, Session, open_session

JOURNAL = ".unfinished"
_NO_SUCH_MODEL = "the matrix file has settings for it, but there is no such model: fetch it, or correct the path."


@dataclass(frozen=True)
class Project:
    path: Path
    root: Path
    """What names in the report are relative to."""
    exclude: tuple[str, ...]
    defines: Mapping[str, str]
    models: list[Path]
    missing: list[str]
    """The matrix file's model patterns that no file matches."""
    engines: list[Path]


def find_project(path: Path, exclude: tuple[str, ...], defines: Mapping[str, str], options: Options) -> Project:
    if not path.is_dir():
        raise InputError(f"{path} is not a folder: upgrade takes a project. For single files use `scan` or `check`.")
    path, matrix = path.resolve(), options.matrix
    patterns = (*matrix.exclude, *exclude)
    # Models and engines are large, so git usually ignores them; they are part of the project all the same.
    every = _kinds(path, patterns, gitignore=False)
    models = [file for file, kind in every.items() if kind is Kind.ONNX]
    # A model that the matrix file names must not go unchecked in silence, because it was never downloaded, say.
    named = {pattern: matrix.named_models(pattern) for pattern in matrix.models}
    within = [file for files in named.values() for file in files if file.is_relative_to(path)]
    models += discover([file for file in within if file not in models and file.exists()], patterns)
    return Project(
        path=path,
        root=matrix.project if path.is_relative_to(matrix.project) else path,
        exclude=patterns,
        defines=defines,
        models=models,
        missing=[
            pattern
            for pattern, files in named.items()
            if not (files or any(matrix.matches(pattern, model) for model in models))
        ],
        engines=[file for file, kind in every.items() if kind is Kind.ENGINE],
    )


def _kinds(path: Path, exclude: tuple[str, ...], *, gitignore: bool) -> dict[Path, Kind | None]:
    # The scan names a folder that cannot be read.
    found = discover([path], exclude, lambda error: None, known_kinds=True, gitignore=gitignore)
    return {file: kind_of(file) for file in found}


def upgrade(project: Project, source: str, target: str, choices: ModelChoices, options: Options) -> Published:
    old, new, checks = options.matrix.environment(source), options.matrix.environment(target), choices.selected()
    journal = Entries(options.out / JOURNAL)
    with open_session(options) as session:
        tasks = suite_tasks(session, [old] if old == new else [old, new], Selection(), list_files=True)
        session.say("scanning the project")
        scan = _scan(project, _release(session, old), _release(session, new))
        models, problems = prepare_models(session, project.models, choices.overrides, project.root, lambda: None)
        tasks += [model_task(model, old, new, checks, options, choices.fresh) for model in models]
        cells, comparisons = session.carry_out(session.everywhere(tasks), journal)
        run = new_run(
            "upgrade",
            source=source,
            target=target,
            require=options.require or Depth.EXECUTE,
            scan=scan,
            cells=cells,
            comparisons=comparisons,
            bad_inputs=dict.fromkeys(project.missing, _NO_SUCH_MODEL) | problems,
        )
        published = session.publish(run)
    if not session.unfinished:
        shutil.rmtree(journal.folder, ignore_errors=True)
    return published


def _release(session: Session, spec: EnvironmentSpec) -> Release:
    if spec.tensorrt:
        return parse_release(spec.tensorrt)
    environment = session.executor.home.environment(spec)
    if environment.release is None:
        raise InputError(
            f"the release of {spec.name} is unknown: {environment.info.shortfall}. State `tensorrt` for it."
        )
    return environment.release


def _scan(project: Project, source: Release, target: Release) -> Scan:
    def relative(text: str) -> str:
        """So that waivers, and runs on other machines, do not depend on where the project lies."""
        return printable(text.replace(os.path.join(project.root, ""), ""))

    def portable(finding: Finding) -> Finding:
        place = finding.location
        if place:
            place = dataclasses.replace(
                place, file=relative(os.path.abspath(place.file)), source=printable(place.source)
            )
        texts = {name: relative(getattr(finding, name)) for name in ("subject", "message", "remedy")}
        return dataclasses.replace(finding, location=place, **texts)  # type: ignore[arg-type]

    paths = [project.path, *project.models, *project.engines]
    result = scan_paths(paths, source, target, exclude=project.exclude, defines=project.defines)
    return Scan(
        findings=tuple(map(portable, result.findings)),
        gaps=tuple(map(relative, result.gaps)),
        complete=result.complete,
        file_count=result.file_count,
    )


def plan(project: Project, source: str, target: str, options: Options) -> Iterator[Table]:
    """What `upgrade` would do and download. It installs, builds and writes nothing."""
    matrix = options.matrix
    specs = {name: matrix.environment(name) for name in (source, target)}
    kinds = _kinds(project.path, project.exclude, gitignore=True).values()
    sources = sum(kind not in (Kind.ONNX, Kind.ENGINE, Kind.UNMARKED) for kind in kinds)

    def names(paths: list[Path] | tuple[Path, ...]) -> str:
        return "\n".join(name_of(path, project.root) for path in paths) or "none"

    yield Table(
        ("Step", "On"),
        [
            ("scan", f"{sources} source files"),
            ("read engine headers", names(project.engines)),
            ("run the suites", ", ".join(SUITES)),
            ("run your tests", names(matrix.tests)),
            ("check models", names(project.models)),
        ],
        f"Plan for {project.path}, {source} to {target}",
    )
    with open_session(options, writes=False) as session:
        rows = [_installation(session, spec, gpu) for spec in specs.values() for gpu in session.executor.gpus]
    yield Table(("Environment", "GPU", "Deepest", "Download"), rows, "Environments")


def _installation(session: Session, spec: EnvironmentSpec, gpu: Gpu | None) -> tuple[str, ...]:
    if spec.python:
        download = f"only what {spec.python} lacks for the tests"
    elif session.options.scheduler:
        download = f"TensorRT {spec.tensorrt}, on each host that has not cached it"
    elif cached_install(spec, gpu, session.executor.home.installer):
        download = "nothing: it is cached"
    else:
        first = installs(spec, gpu)[0]
        download = f"{first.download}: {', '.join(first.requirements)}"
    depth = allowed_depth(parse_release(spec.tensorrt) if spec.tensorrt else None, gpu)
    return spec.name, Place(gpu=gpu).gpu_name, str(depth), download

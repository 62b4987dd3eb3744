"""`api.check`, `api.upgrade` and `api.load_report`: the functions that give a `Report`."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from trtcompat.api import arguments
from trtcompat.api.arguments import Defines, FilePath, Paths, Texts
from trtcompat.api.options import CheckOptions, Unpack, UpgradeOptions, model_choices, refuse_unknown, run_options
from trtcompat.compare.results import Report
from trtcompat.errors import ExitCode, InputError
from trtcompat.releases import Release
from trtcompat.store.runs import PREVIOUS_RUN_FILE, RUN_FILE, RunDirectory, new_run, read_stored
from trtcompat.workflows import check as checking
from trtcompat.workflows.publishing import FolderInUse, Interrupted, as_unfinished, publish, withdraw

__all__ = ["Report", "UnusableModels", "check", "load_report", "upgrade"]


class UnusableModels(InputError):
    """A model or its inputs could not be read, and nothing else breaks. `report` holds what was checked."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report

    def __str__(self) -> str:
        return "\n".join(f"{one.subject}: {one.message}" for one in self.report.findings if one.rule == "bad-input")


@arguments.own_errors()
def check(
    models: Paths | None = None,
    source: str | Release | None = None,
    target: str | Release | None = None,
    *,
    trtexec: str = "",
    commands: Texts = (),
    engines: tuple[FilePath, FilePath] | None = None,
    baseline: FilePath | None = None,
    out: FilePath | None = None,
    **options: Unpack[CheckOptions],
) -> Report:
    """Build and run ONNX models, or folders of them, under both releases, and compare.

    In place of `models` or beside them, give a `trtexec` line, `commands` that build engines, or the old and the new
    of two stored `engines`. A stored run as `baseline` takes the place of `source`. `out` is a folder for the reports.
    """
    folder, stored = arguments.optional_path(out, "out"), arguments.optional_path(baseline, "baseline")
    is_own_input = folder and stored and RunDirectory.holding(stored).folder.resolve() == folder.resolve()
    with _no_stale_report("check", None if is_own_input else folder):
        refuse_unknown(options, CheckOptions, check)
        pair = arguments.many_paths(engines, "engines")
        if len(pair) not in (0, 2):
            raise arguments.wrong_argument("engines", "two paths, the old engine's and the new one's", engines)
        published = checking.check(
            arguments.many_paths(models, "models"),
            arguments.release_name(source or "", "source"),
            arguments.release_name(target, "target"),
            model_choices(options),
            run_options(options, folder),
            stored,
            trtexec=arguments.one_text(trtexec, "trtexec"),
            commands=arguments.many_texts(commands, "commands"),
            engines=(pair[0], pair[1]) if pair else None,
        )
    if published.exit_code is ExitCode.BAD_INPUT:
        raise UnusableModels(published.report)
    return published.report


@arguments.own_errors()
def upgrade(
    path: FilePath,
    source: str | Release,
    target: str | Release,
    *,
    convert: bool = False,
    exclude: Texts = (),
    defines: Defines = (),
    deploy_gpus: Texts = (),
    deploy_driver: str = "",
    out: FilePath | None = None,
    **options: Unpack[UpgradeOptions],
) -> Report:
    """Scan a project's folder, run its tests and check its models under both releases.

    `out` is a folder for the reports. `convert` writes into the project: the converted models that `target` needs, and
    their names in the matrix file.
    """
    from trtcompat.workflows import upgrade as upgrading
    from trtcompat.workflows.project import find_project

    with _no_stale_report("upgrade", folder := arguments.optional_path(out, "out")):
        refuse_unknown(options, UpgradeOptions, upgrade)
        root = arguments.one_path(path, "path")
        shared = run_options(options, folder, start=root if root.is_dir() else None)
        patterns, macros = arguments.many_texts(exclude, "exclude"), arguments.parse_defines(defines)
        return upgrading.upgrade(
            find_project(root, patterns, macros, shared, arguments.stated_platform(deploy_gpus, deploy_driver)),
            arguments.release_name(source, "source"),
            arguments.release_name(target, "target"),
            model_choices(options),
            shared,
            convert=arguments.flag(convert, "convert"),
        ).report


@arguments.own_errors()
def load_report(path: FilePath) -> Report:
    """Read a report.json, or the one in a folder that was given as `out`. A run.json is judged again."""
    file = arguments.one_path(path, "path")
    if file.is_dir() and (file / "report.json").exists():
        file /= "report.json"
    if file.is_dir() or (file.is_file() and file.name in (RUN_FILE, PREVIOUS_RUN_FILE)):
        directory = RunDirectory.holding(file)
        return publish(directory.load(), directory.tensors, None).report
    return read_stored(file, Report)


@contextlib.contextmanager
def _no_stale_report(command: str, out: Path | None) -> Iterator[None]:
    """If the block gives no report, an earlier one is not left standing in `out`."""
    try:
        yield
    except (FolderInUse, Interrupted):
        raise
    except (Exception, KeyboardInterrupt) as error:
        if out:
            with contextlib.suppress(OSError):
                withdraw(as_unfinished(new_run(command), f"it was stopped: {str(error) or type(error).__name__}"), out)
        raise

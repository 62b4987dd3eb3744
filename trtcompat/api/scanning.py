"""`api.scan`."""

from trtcompat.api import arguments
from trtcompat.api.arguments import Defines, FilePath, OnProgress, Paths, Texts
from trtcompat.releases import Release
from trtcompat.scan import ScanResult
from trtcompat.text import plural
from trtcompat.workflows import scan as workflow

__all__ = ["ScanResult", "scan"]


@arguments.own_errors()
def scan(
    paths: Paths,
    source: str | Release | None,
    target: str | Release,
    *,
    exclude: Texts = (),
    defines: Defines = (),
    baseline: FilePath | None = None,
    write_baseline: FilePath | None = None,
    deploy_gpus: Texts = (),
    deploy_driver: str = "",
    matrix: FilePath | None = None,
    progress: OnProgress | None = None,
) -> ScanResult:
    """Find what moving from `source` to `target` breaks in files and folders. It runs none of their code.

    With no `source`, the installed or pinned release is taken. `baseline` accepts the findings that a file lists, and
    `write_baseline` records today's in one.
    """
    say, places = arguments.Reporter(progress), arguments.some_paths(paths)
    file = arguments.optional_path(matrix, "matrix")
    say("scanning the project", passing=True)
    outcome = workflow.scan(
        places,
        None if source is None else arguments.release_argument(source, file, "source"),
        arguments.release_argument(target, file, "target"),
        exclude=arguments.many_texts(exclude, "exclude"),
        defines=arguments.parse_defines(defines),
        baseline=arguments.optional_path(baseline, "baseline"),
        write_baseline=arguments.optional_path(write_baseline, "write_baseline"),
        platform=workflow.platform_of(places, file).overridden_by(
            arguments.stated_platform(deploy_gpus, deploy_driver)
        ),
    )
    if outcome.source_reason:
        say(f"Taking --from {outcome.result.source.short}: {outcome.source_reason}.")
    if outcome.written is not None:
        say(f"Accepted {plural(outcome.written, 'finding')} in {write_baseline}.")
    return outcome.result

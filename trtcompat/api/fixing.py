"""`api.fix`."""

from trtcompat.api import arguments
from trtcompat.api.arguments import Defines, FilePath, OnProgress, Paths, Texts
from trtcompat.errors import InputError
from trtcompat.fix import FixResult
from trtcompat.fix.output import render_patch
from trtcompat.releases import Release
from trtcompat.store.files import write_files
from trtcompat.workflows import fix as workflow

__all__ = ["FixResult", "fix"]


@arguments.own_errors()
def fix(
    paths: Paths,
    source: str | Release | None,
    target: str | Release,
    *,
    apply: bool = False,
    out: FilePath | None = None,
    drop_old: bool = False,
    exclude: Texts = (),
    defines: Defines = (),
    matrix: FilePath | None = None,
    progress: OnProgress | None = None,
) -> FixResult:
    """Work out the rewrites that make files and folders work on both releases, or with `drop_old` on `target` alone.

    The files are changed only with `apply`, or by the result's `write()`. `out` is a file for the changes as a patch.
    """
    say, file = arguments.Reporter(progress), arguments.optional_path(matrix, "matrix")
    patch, must_apply = arguments.optional_path(out, "out"), arguments.flag(apply, "apply")
    if patch and patch.exists() and not (patch.is_file() and patch.read_bytes()[:4] in (b"", b"--- ")):
        raise InputError(f"{patch} is there already, and is not a patch: give `out` the name of a new file.")
    say("rewriting the project", passing=True)
    outcome = workflow.fix(
        arguments.some_paths(paths),
        None if source is None else arguments.release_argument(source, file, "source"),
        arguments.release_argument(target, file, "target"),
        write=False,
        drop_old=arguments.flag(drop_old, "drop_old"),
        exclude=arguments.many_texts(exclude, "exclude"),
        defines=arguments.parse_defines(defines),
        matrix=file,
    )
    if outcome.source_reason:
        say(f"Taking --from {outcome.result.after.source.short}: {outcome.source_reason}.")
    if patch:
        write_files({patch: render_patch(outcome.result)})
    if must_apply:
        outcome.result.write()
    return outcome.result

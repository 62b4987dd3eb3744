"""Where a run is made and of what: the project, its commit, and the command line."""

import contextlib
import contextvars
import subprocess
from collections.abc import Iterable, Iterator
from pathlib import Path

from trtcompat.compare.commands import shell_word
from trtcompat.store.observations import Invocation, Origin
from trtcompat.text import printable

_GIT_STATUS = "git -c core.fsmonitor=false --no-optional-locks status --porcelain=v2 --branch -uno --no-ahead-behind ."
_GIT_SECONDS = 10
_invocation = contextvars.ContextVar[Invocation | None]("invocation", default=None)


def invocation(program: str, arguments: Iterable[str], options: Iterable[Iterable[str]]) -> Invocation:
    """`program` is quoted already, and the other words are not."""
    return Invocation(program, tuple(map(shell_word, arguments)), tuple(tuple(map(shell_word, one)) for one in options))


@contextlib.contextmanager
def invoked_as(given: Invocation) -> Iterator[None]:
    """Have the runs that are made meanwhile record this command line."""
    token = _invocation.set(given)
    try:
        yield
    finally:
        _invocation.reset(token)


def origin_of(root: Path, *, within: Path | None = None, called_as: Invocation | None = None) -> Origin:
    """`within` is the part of the project that is checked. `called_as` stands in where there is no command line."""
    folder = (within or root).resolve()
    lines = _git_status(folder)
    headers = dict(line[2:].partition(" ")[::2] for line in lines if line.startswith("# "))
    commit, branch = headers.get("branch.oid", ""), headers.get("branch.head", "")
    return Origin(
        project=printable(folder.name),
        root=str(root.resolve()),
        directory=str(Path.cwd()),
        commit="" if commit == "(initial)" else commit,
        branch="" if branch == "(detached)" else branch,
        modified=any(not line.startswith("#") for line in lines),
        invocation=_invocation.get() or called_as,
    )


def _git_status(folder: Path) -> list[str]:
    """Empty outside a repository, and where git is absent or does not answer."""
    try:
        done = subprocess.run(_GIT_STATUS.split(), cwd=folder, capture_output=True, timeout=_GIT_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError):
        return []
    return done.stdout.decode(errors="replace").splitlines()

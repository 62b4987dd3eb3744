"""What the nox and tox adapters share: many sessions, one report, shown once at the end."""

import atexit
import contextlib
import os
import uuid
from pathlib import Path

from trtcompat.errors import InputError

JOIN_VARIABLE = "TRTCOMPAT_JOIN"


def join_token() -> str:
    """Names this invocation of nox or tox. It lives in the environment, where parallel sessions inherit it."""
    if JOIN_VARIABLE not in os.environ:
        os.environ[JOIN_VARIABLE] = f"{os.getpid()}-{uuid.uuid4().hex}"
    return os.environ[JOIN_VARIABLE]


def report_at_exit(arguments: list[str]) -> None:
    """Print the joined report when the process that began the invocation ends. `arguments` may hold --out."""
    token, out = join_token(), "trtcompat-report"
    for before, word in zip(["", *arguments], arguments, strict=False):
        out = word if before == "--out" else word.removeprefix("--out=") if word.startswith("--out=") else out
    if token.startswith(f"{os.getpid()}-"):
        atexit.unregister(_print_report)
        atexit.register(_print_report, Path(out).absolute(), token)


def _print_report(out: Path, token: str) -> None:
    if not (out / "run.json").exists():
        return
    from trtcompat.compare.verdict import judge_run
    from trtcompat.store.runs import RunDirectory
    from trtcompat.workflows.session import print_summary

    directory = RunDirectory(out)
    with contextlib.suppress(InputError):
        if (run := directory.load()).joined == token:
            print_summary(judge_run(run, directory.tensors), out)

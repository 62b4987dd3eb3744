"""nox sessions for a matrix file. In a noxfile: `trtcompat.nox.add_sessions()`."""

import sys
from pathlib import Path

import click
import nox
from nox.command import CommandFailed

from trtcompat.cli import main
from trtcompat.errors import ExitCode, InputError
from trtcompat.matrix import load_matrix
from trtcompat.store.settings import EnvironmentSpec
from trtcompat.workflows.joining import join_token, report_at_exit

__all__ = ["add_sessions"]


def add_sessions(matrix: str | Path | None = None) -> None:
    """Register a session for each environment. Arguments after `--` are those of `trtcompat run`."""
    try:
        loaded = load_matrix(Path(matrix) if matrix else None)
    except InputError as error:
        click.echo(f"trtcompat: {error}", err=True)
        sys.exit(error.exit_code)
    report_at_exit(sys.argv)
    for spec in loaded.environments.values():
        _register(spec, loaded.file, default=spec.name in loaded.default)


def _register(spec: EnvironmentSpec, matrix: Path | None, *, default: bool) -> None:
    def session(session: nox.Session) -> None:
        chosen = ["--matrix", str(matrix)] if matrix else []
        try:
            main(["run", spec.name, *chosen, "--join", join_token(), *session.posargs], prog_name="trtcompat")
        except SystemExit as ended:
            if ended.code == ExitCode.INTERRUPTED:
                raise KeyboardInterrupt from None
            if ended.code:
                raise CommandFailed(f"trtcompat run gave exit code {ended.code}") from None

    session.__doc__ = f"The suites under TensorRT {spec.tensorrt or 'in ' + spec.python}."
    nox.session(name=spec.name, venv_backend="none", default=default, tags=["trtcompat"])(session)

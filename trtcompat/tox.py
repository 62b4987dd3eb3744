"""tox environments for a matrix file. In a toxfile.py: `from trtcompat.tox import *`."""

import sys
from pathlib import Path

import click
from tox.config.loader.memory import MemoryLoader
from tox.config.sets import ConfigSet
from tox.config.types import Command
from tox.plugin import impl
from tox.session.state import State

from trtcompat.errors import InputError
from trtcompat.matrix import Matrix, load_matrix
from trtcompat.workflows.joining import join_token, report_at_exit

__all__ = ["tox_add_core_config", "tox_extend_envs"]


def _matrix(start: Path | None = None) -> Matrix:
    try:
        return load_matrix(start=start)
    except InputError as error:
        click.echo(f"trtcompat: {error}", err=True)
        sys.exit(error.exit_code)


@impl
def tox_extend_envs() -> tuple[str, ...]:
    return tuple(_matrix().environments)


@impl
def tox_add_core_config(core_conf: ConfigSet, state: State) -> None:
    """Arguments after `--` are those of `trtcompat run`."""
    matrix, arguments = _matrix(), list(state.conf.pos_args(None) or ())
    report_at_exit(arguments)
    chosen = ["--matrix", str(matrix.file)] if matrix.file else []
    for name, spec in matrix.environments.items():
        command = [sys.executable, "-m", "trtcompat", "run", name, *chosen, "--join", join_token(), *arguments]
        loader = MemoryLoader(
            description=f"the suites under TensorRT {spec.tensorrt or 'in ' + spec.python}",
            labels=["trtcompat"],
            package="skip",
            deps="",
            change_dir=Path.cwd(),
            # trtcompat makes the environments, and needs CUDA_VISIBLE_DEVICES and the installer's settings for that.
            pass_env=["*"],
            allowlist_externals=[sys.executable],
            interrupt_timeout=10.0,  # Time to write the results so far.
            commands=[Command(command)],
        )
        state.conf.memory_seed_loaders[name].append(loader)

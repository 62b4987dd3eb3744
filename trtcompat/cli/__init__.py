"""The `trtcompat` command. Each subcommand is the `command` of a module here, imported only when it is used."""

import atexit
import gc
import importlib
import os
import sys
import traceback
from typing import Any

import click

from trtcompat import __version__
from trtcompat.errors import ExitCode, TrtCompatError, explain_os_error
from trtcompat.text import printable_lines

_COMMANDS = {
    "upgrade": "Check a whole project, and list the steps of its move.",
    "scan": "Find what breaks in source code, pins and images.",
    "fix": "Rewrite source code to work on both releases.",
    "convert": "Make an FP16, BF16 or INT8 model for TensorRT 11.",
    "check": "Build and run models under two releases, and compare.",
    "bisect": "Find the first release at which a model changes.",
    "reduce": "Cut a failing model down, for a bug report to NVIDIA.",
    "api": "Look up when a name of TensorRT's API came or went.",
    "run": "Run tests under several releases.",
    "report": "Merge earlier runs, or judge them with other limits.",
    "doctor": "Show what this machine can build and run.",
    "cache": "Show or shrink the cache.",
    "scheduler": "Start a scheduler, to share work among several hosts.",
    "worker": "Offer this host's GPUs to that scheduler.",
}
"""Each with its line in the help, in the order in which a user comes to need them."""


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(_COMMANDS.items()))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> Any:
        # A short command is mostly imports, whose objects the collector would walk again and again, and at exit.
        gc.set_threshold(100_000)
        atexit.register(gc.freeze)
        try:
            return super().invoke(ctx)
        except TrtCompatError as error:
            message, code = str(error), error.exit_code
        except KeyboardInterrupt:
            message, code = "interrupted", ExitCode.INTERRUPTED
        except BrokenPipeError:  # click would exit with 1, which means that something breaks.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(ExitCode.INCOMPLETE)
        except OSError as error:
            explained = explain_os_error(error)
            message, code = str(explained), explained.exit_code
        except (click.ClickException, click.exceptions.Exit):
            raise
        except Exception as error:
            from trtcompat.store.bug_log import log_bug

            message, code = log_bug(f"{type(error).__name__}: {error}", traceback.format_exc()), ExitCode.INCOMPLETE
        click.echo(f"trtcompat: {printable_lines(message)}", err=True)
        sys.exit(code)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(__version__, prog_name="trtcompat")
def main() -> None:
    """Find out what breaks when you change TensorRT version. Start in your project with:

    \b
      trtcompat upgrade . --from 10.16 --to 11

    Exit codes: 0 compatible, 1 something breaks, 2 bad usage or input, 3 incomplete: something could not be checked,
    often for want of a GPU, or trtcompat has a bug.
    """

"""What the commands that write a report share: progress, signals, the summary, and what a refusal leaves behind."""

import contextlib
import shutil
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import click

from trtcompat.cli.options import VERBOSE
from trtcompat.compare.commands import shell_word
from trtcompat.errors import TrtCompatError
from trtcompat.report.progress import Progress
from trtcompat.store.observations import Invocation
from trtcompat.store.runs import RunDirectory, new_run
from trtcompat.workflows.origin import invocation, invoked_as
from trtcompat.workflows.publishing import (
    DEFAULT_OUT,
    FolderInUse,
    Interrupted,
    Published,
    as_unfinished,
    print_summary,
    withdraw,
)

_CLEAN_UP_SECONDS = 5
_INVOCATION = "trtcompat.invocation"


class ReportingCommand(click.Command):
    """Its function returns what it has `Published`. If it ends without, no earlier report is left standing in --out."""

    def make_context(
        self, info_name: str | None, args: list[str], parent: click.Context | None = None, **extra: Any
    ) -> click.Context:
        try:
            ctx = super().make_context(info_name, list(args), parent, **extra)
        except click.UsageError as error:
            lenient: dict[str, Any] = {"resilient_parsing": True, "ignore_unknown_options": True}
            given = super().make_context(info_name, list(args), parent, **{**extra, **lenient}).params
            self._withdraw(given, f"it was refused: {error.format_message()}")
            raise
        ctx.meta[_INVOCATION] = self._invocation(ctx, args)
        return ctx

    def _invocation(self, ctx: click.Context, args: list[str]) -> Invocation:
        """The command line as it was typed, taken apart so that a report's steps can repeat and vary it."""
        typed, _, order = self.make_parser(ctx).parse_args(list(args))
        arguments, options = list[str](), list[tuple[str, ...]]()
        for param in dict.fromkeys(order):
            value = typed.get(str(param.name))
            values: list[Any] = list(value) if isinstance(value, list | tuple) else [value]
            if isinstance(param, click.Option):
                options += [(param.opts[0],) if param.is_flag else (param.opts[0], one) for one in values]
            else:
                arguments += [one for one in values if isinstance(one, str)]
        return invocation(_program(), arguments, options)

    def invoke(self, ctx: click.Context) -> None:
        try:
            with progress_and_signals(ctx), invoked_as(ctx.meta[_INVOCATION]):
                published: Published | None = super().invoke(ctx)
        except Interrupted as interrupted:
            published = interrupted.published
        except (FolderInUse, BrokenPipeError):
            raise
        except (Exception, KeyboardInterrupt) as error:
            cause = error if isinstance(error, TrtCompatError | OSError) else type(error).__name__
            self._withdraw(ctx.params, f"it was stopped: {cause}")
            raise
        if published is not None:
            if not ctx.params.get("join"):  # nox and tox print one summary for all their sessions.
                print_summary(published.report, published.folder, verbose=ctx.meta.get(VERBOSE, False))
            sys.exit(published.exit_code)

    def _withdraw(self, given: Mapping[str, Any], reason: str) -> None:
        out = given["out"] if isinstance(given.get("out"), Path) else DEFAULT_OUT
        runs = given.get("runs") if isinstance(given.get("runs"), tuple) else ()
        read = [RunDirectory.holding(path) for path in (*(runs or ()), given.get("baseline")) if isinstance(path, Path)]
        if given.get("dry_run") is True or any(one.folder.resolve() == out.resolve() for one in read):
            return  # The folder was not going to be written, or it is the command's own input.
        names = {name: given[name] for name in ("source", "target") if isinstance(given.get(name), str)}
        joined = given["join"] if isinstance(given.get("join"), str) else ""
        try:
            withdraw(as_unfinished(new_run(str(self.name), joined=joined, **names), reason), out)
        except OSError as error:
            click.echo(f"trtcompat: {out} could not be brought up to date: {error.strerror}.", err=True)


def _program() -> str:
    """The words that start this trtcompat from the user's shell, which may not have it on its PATH."""
    script, found = Path(sys.argv[0]), shutil.which("trtcompat")
    if found and (Path(found) == script or Path(found).parent == Path(sys.executable).parent):
        return "trtcompat"
    if script.name == "trtcompat":
        return shell_word(sys.argv[0])
    python = Path(sys.executable).name
    return f"{shell_word(python if shutil.which(python) == sys.executable else sys.executable)} -m trtcompat"


@contextlib.contextmanager
def progress_and_signals(ctx: click.Context) -> Iterator[None]:
    """Show progress, which `take_options` finds in the context, and take SIGTERM as Ctrl-C."""
    with _one_interruption(), Progress() as ctx.obj:
        yield


@contextlib.contextmanager
def _one_interruption() -> Iterator[None]:
    """CI runners send SIGTERM. tox passes a signal on a second time, which must not spoil the clean-up."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    ignore_until = 0.0

    def interrupt(*_: object) -> None:
        nonlocal ignore_until
        if time.monotonic() > ignore_until:
            ignore_until = time.monotonic() + _CLEAN_UP_SECONDS
            raise KeyboardInterrupt

    previous = {number: signal.signal(number, interrupt) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)

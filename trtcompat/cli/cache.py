"""`trtcompat cache`."""

import sys
import time
from pathlib import Path

import click

from trtcompat.caching.contents import Item, Kind, survey, total_size
from trtcompat.caching.pruning import prune
from trtcompat.caching.settings import LAYOUT, LIMIT_VARIABLE, default_cache_folder, parse_size, size_limit, size_text
from trtcompat.environments.installer import installed_versions
from trtcompat.errors import ExitCode, InputError
from trtcompat.text import plural, printable


@click.group("cache")
def command() -> None:
    """Show or shrink the cache of environments, engines, results and conversions."""


@command.command("info")
def info() -> None:
    """Show what the cache holds, and what is in use."""
    folder, limit = _folder(), size_limit()
    contents = survey(folder)
    allowed = "no limit" if limit is None else f"a limit of {size_text(limit)}"
    _say(f"{folder.parent}: {size_text(total_size(contents.items))}, with {allowed} ({LIMIT_VARIABLE})")
    _list(contents.items)
    for path in contents.linked:
        _say(f"{path} is a link to {path.readlink()}: it is neither counted nor pruned.")


@command.command("prune")
@click.option("--max-size", metavar="SIZE", help=f"Shrink it to this, such as 10GB. [default: ${LIMIT_VARIABLE}]")
@click.option("--older-than", metavar="DAYS", type=click.FloatRange(0), help="Also remove what is unused for so long.")
@click.option("--all", "everything", is_flag=True, help="Remove all that is not in use.")
@click.option("--dry-run", is_flag=True, help="List what would be removed.")
def prune_command(max_size: str | None, older_than: float | None, everything: bool, dry_run: bool) -> None:
    """Shrink the cache to its limit, least recently used first. What a running job uses stays."""
    if everything and (max_size is not None or older_than is not None):
        raise InputError("--all keeps nothing: give it without --max-size and --older-than.")
    limit = -1 if everything else size_limit() if max_size is None else parse_size(max_size, "--max-size")
    pruned = prune(_folder(), limit, older_than, dry_run=dry_run)
    verb = "Would remove" if dry_run else "Removed"
    _say(f"{verb} {size_text(pruned.freed)}, which leaves {size_text(pruned.size)}.")
    _list(pruned.removed)
    if pruned.in_use:
        _say(f"Kept {size_text(pruned.in_use)} that running jobs are using.")
    if pruned.linked_elsewhere:
        _say(
            f"{size_text(pruned.linked_elsewhere)} of it stays on the disk through hard links outside this cache, "
            "which uv makes: `uv cache clean` removes uv's."
        )
    for error in pruned.failures:
        click.echo(printable(f"trtcompat: {error.filename} could not be removed: {error.strerror}."), err=True)
    if pruned.failures:
        sys.exit(ExitCode.INCOMPLETE)


def _folder() -> Path:
    root = default_cache_folder().absolute()
    if root.exists() and not root.is_dir():
        raise InputError(f"{root} is a file: set TRTCOMPAT_CACHE to a folder.")
    return root / LAYOUT


def _list(items: list[Item]) -> None:
    """A line for each kind, and under it one for each environment that is still there."""
    for kind in Kind:
        if chosen := [item for item in items if item.kind is kind]:
            _row(chosen, f"{kind} ({len(chosen)})")
        for item in reversed(chosen) if kind is Kind.ENVIRONMENT else ():
            if item.path.exists():
                _row([item], f"  {item.path.name} {_tensorrt_in(item.path)}")


def _row(items: list[Item], label: str) -> None:
    days = int((time.time() - max(item.last_used for item in items) / 1e9) / (24 * 3600))
    used = f"used {plural(days, 'day')} ago" if days > 0 else "used in the last day"
    _say(f"{size_text(total_size(items)):>10}  {label:<60}  {'in use' if any(one.in_use for one in items) else used}")


def _tensorrt_in(environment: Path) -> str:
    """The package of TensorRT's libraries, or else that of its bindings."""
    found = {name: version for name, version in installed_versions(environment).items() if name.startswith("tensorrt")}
    return f"{max(found)} {found[max(found)]}" if found else "(not installed yet)"


def _say(text: str) -> None:
    click.echo(printable(text))

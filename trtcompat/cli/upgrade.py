"""`trtcompat upgrade`."""

from pathlib import Path
from typing import Any

import click

from trtcompat import api
from trtcompat.api.arguments import parse_defines
from trtcompat.catalog.machines import Platform
from trtcompat.cli import options
from trtcompat.cli.reporting import ReportingCommand
from trtcompat.cli.scan import defines_option, exclude_option, platform_options
from trtcompat.report.terminal import print_tables
from trtcompat.workflows.dry_run import describe_upgrade
from trtcompat.workflows.project import find_project
from trtcompat.workflows.publishing import Published


@click.command("upgrade", cls=ReportingCommand)
@click.argument("path", type=options.PATH, default=".")
@options.releases()
@click.option("--dry-run", is_flag=True, help="Print the plan and what would be downloaded, and stop.")
@click.option(
    "--convert",
    is_flag=True,
    help="First convert each model that has a low `precision` in trtcompat.toml, which `fix` writes.",
)
@exclude_option
@defines_option
@platform_options
@options.checking
@options.executing
def command(path: Path, dry_run: bool, **given: Any) -> Published | None:
    """Find out what moving a project from TensorRT A to B breaks, and list the steps to take.

    Scans the source under PATH (default: the working folder), builds and compares its ONNX models under both
    releases, runs the tests that trtcompat.toml lists, and writes one report. The releases are installed in a cache,
    and your own TensorRT is left alone. With no GPU it does what it can, and says what it could not check.
    """
    if dry_run:
        _print_plan(path, given)
        return None
    report = api.upgrade(path, **options.api_arguments(given))
    return Published(report, report.verdict.exit_code, given["out"])


def _print_plan(path: Path, given: dict[str, Any]) -> None:
    shared = options.take_options(given, start=path if path.is_dir() else None)
    platform = Platform(given["deploy_gpus"], given["deploy_driver"])
    project = find_project(path, given["exclude"], parse_defines(given["defines"]), shared, platform)
    print_tables(describe_upgrade(project, given["source"], given["target"], shared, convert=given["convert"]))

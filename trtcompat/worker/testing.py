"""Jobs that describe an environment and run pytest in it."""

import dataclasses
import os
import sys
from pathlib import Path
from typing import Any

import pytest

from trtcompat.protocol import Depth, Job, Outcome
from trtcompat.runtime.depth import reach
from trtcompat.runtime.lines import detect
from trtcompat.runtime.surface import read_surface

_PLUGIN = "trtcompat.pytest_plugin"
_SUITES = Path(__file__).parents[1] / "suites"
_LONGEST_DETAIL = 6000


def describe(job: Job) -> None:
    """Each event is a step deeper, so a crash on the way still leaves the depth that was reached."""
    line = detect()
    job.emit("surface", surface={name: vars(symbol) for name, symbol in read_surface(line.module).items()})
    job.emit("reach", depth=Depth.API, reason="")
    for limit in (Depth.BUILD, Depth.EXECUTE):
        reached = reach(line, limit)
        job.emit("reach", **dataclasses.asdict(reached))
        if reached.depth is not limit:
            break


def run_tests(job: Job) -> dict[str, Any]:
    request = job.request
    arguments = ["-p", _PLUGIN, "-p", "no:cacheprovider", f"--trt-max-depth={request['max_depth']}"]
    arguments += ["--capture=no", "--tb=short", "--color=no", "--continue-on-collection-errors", "-q"]
    if request["keyword"]:
        arguments += ["-k", request["keyword"]]
    if request["root"]:
        os.chdir(request["root"])
        sys.path.insert(0, request["root"])  # As `python -m pytest` does.
        arguments += ["--rootdir", request["root"], *request["paths"]]
    else:
        os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
        arguments += ["-c", os.devnull, "--rootdir", str(_SUITES), "--noconftest", "--pyargs"]
        arguments += [f"trtcompat.suites.test_{name}" for name in request["paths"]]
    return {"exit_code": int(pytest.main(arguments, plugins=[_Recorder(job)]))}


class _Recorder:
    """Sends each test's start and end as events, and leaves out those that an earlier process has dealt with."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.reports: list[pytest.TestReport] = []

    @pytest.hookimpl(trylast=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        plugin, finished = sys.modules[_PLUGIN], set(self.job.request["finished"])
        items[:] = [item for item in items if item.nodeid not in finished]
        self.job.emit("collected", tests={item.nodeid: plugin.needed_depth(item) for item in items})

    def pytest_collectstart(self, collector: pytest.Collector) -> None:
        if isinstance(collector, pytest.Module):
            self.job.emit("start", id=collector.nodeid)

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.passed:
            self.job.emit("imported")
        else:
            outcome, detail = _judge(report)
            self.job.emit("end", id=report.nodeid or "collection", outcome=outcome, detail=detail)

    def pytest_ignore_collect(self, collection_path: Path, config: pytest.Config) -> bool | None:
        return True if os.path.relpath(collection_path, config.rootpath) in self.job.request["finished"] else None

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self.reports = []
        self.job.emit("start", id=nodeid)

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.reports.append(report)

    def pytest_runtest_logfinish(self, nodeid: str) -> None:
        judged = [_judge(report) for report in self.reports]
        outcome, detail = max(judged, key=lambda pair: (pair[0].is_failure, pair[0] is not Outcome.PASSED))
        key = sys.modules[_PLUGIN].OBSERVED
        facts: list[Any] = [fact for name, fact in self.reports[-1].user_properties if name == key]
        seconds = round(sum(report.duration for report in self.reports), 3)
        self.job.emit("end", id=nodeid, outcome=outcome, detail=detail, seconds=seconds, observed=dict(facts))


def _judge(report: pytest.TestReport | pytest.CollectReport) -> tuple[Outcome, str]:
    plugin = sys.modules[_PLUGIN]
    if report.failed:
        return Outcome.FAILED, report.longreprtext[-_LONGEST_DETAIL:]
    if report.passed:
        return Outcome.PASSED, ""
    if hasattr(report, "wasxfail"):
        known = report.wasxfail.startswith(plugin.VENDOR_FAULT)
        detail = report.wasxfail.removeprefix(plugin.VENDOR_FAULT)
        return Outcome.VENDOR_FAULT if known else Outcome.EXPECTED_FAILURE, detail
    reason = str(report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr).removeprefix(
        "Skipped: "
    )
    if reason.startswith(plugin.UNSUPPORTED):
        return Outcome.UNSUPPORTED, reason.removeprefix(plugin.UNSUPPORTED)
    if reason.startswith(plugin.NOT_RUN):
        return Outcome.NOT_RUN, reason.removeprefix(plugin.NOT_RUN)
    return Outcome.NOT_RUN, f"skipped: {reason}"

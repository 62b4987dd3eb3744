"""Fixtures and markers for tests that run across TensorRT releases. Loading it imports no TensorRT."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, Any

import pytest

from trtcompat.errors import TensorRTNotFoundError
from trtcompat.protocol import Depth

if TYPE_CHECKING:
    from trtcompat.runtime.engines import Build
    from trtcompat.runtime.lines import ApiLine
    from trtcompat.runtime.runner import Runner

Observe = Callable[[str, object], None]
RunnerFactory = Callable[[Callable[["Build"], object]], "Runner"]

# Skip and xfail reasons start with these, which is how a report tells the outcomes apart.
NOT_RUN, UNSUPPORTED, VENDOR_FAULT = "not run: ", "unsupported: ", "vendor fault: "
OBSERVED = "trt_observed"
_FIXTURE_DEPTHS = {"trt_build": Depth.BUILD, "trt_runner": Depth.EXECUTE}
_NO_NATIVE_OBJECT = "factory function returned nullptr"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("trtcompat").addoption(
        "--trt-max-depth",
        choices=[depth.value for depth in Depth],
        default="execute",
        help="use only the bindings (api), also build engines, or also execute them",
    )


def pytest_configure(config: pytest.Config) -> None:
    for marker in (
        "trt_depth(depth): the test needs the bindings (api), a builder (build) or a GPU (execute)",
        "trt_requires(*capabilities): the test is unsupported on a release that lacks a trtcompat.Capability",
        "trt_fault(quirk): a strict expected failure on the releases that have this trtcompat.quirks.Quirk",
    ):
        config.addinivalue_line("markers", marker)


def needed_depth(item: pytest.Item) -> Depth:
    """The deepest of what the test's markers and fixtures ask for."""
    depths = [Depth.API, *(_FIXTURE_DEPTHS.get(name, Depth.API) for name in getattr(item, "fixturenames", ()))]
    for marker in item.iter_markers("trt_depth"):
        spelled = (*marker.args, *marker.kwargs.values())
        if len(spelled) != 1 or spelled[0] not in list(Depth):
            raise pytest.UsageError(f'{item.nodeid}: trt_depth takes "api", "build" or "execute", not {spelled}.')
        depths.append(Depth(spelled[0]))
    return max(depths, key=lambda depth: depth.rank)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    needed = needed_depth(item)
    if needed is Depth.API and not any(marker.name.startswith("trt_") for marker in item.iter_markers()):
        return
    from trtcompat.quirks import occurrence
    from trtcompat.runtime.depth import reach

    line = _line()
    for capability in (wanted for marker in item.iter_markers("trt_requires") for wanted in marker.args):
        if not line.has(capability):
            pytest.skip(UNSUPPORTED + line.lack(capability))
    if needed is not Depth.API:
        reached = reach(line, Depth(item.config.getoption("--trt-max-depth")))
        if not reached.depth.reaches(needed):
            pytest.skip(f"{NOT_RUN}needs to {needed} an engine, and {reached.reason}")
    for marker in list(item.iter_markers("trt_fault")):
        if found := occurrence(marker.args[0], line.release):
            # A fault that nobody could try on this release is neither demanded nor held against it.
            reason = VENDOR_FAULT + found.quirk.value
            item.add_marker(pytest.mark.xfail(reason=reason, strict=found.confirmed, raises=AssertionError))


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, None]:
    """An unmarked test that makes a Builder or a Runtime where that cannot work has not failed: it has not run."""
    report = (yield).get_result()
    if report.failed and call.excinfo and _NO_NATIVE_OBJECT in str(call.excinfo.value):
        from trtcompat.runtime.depth import reach

        reached = reach(_line(), Depth(item.config.getoption("--trt-max-depth")))
        if reached.depth is Depth.API:
            report.outcome = "skipped"
            report.longrepr = (str(item.path), 0, f"{NOT_RUN}needs to build an engine, and {reached.reason}")


def _line() -> ApiLine:
    from trtcompat.runtime.lines import detect

    try:
        return detect()
    except TensorRTNotFoundError as error:
        pytest.skip(f"{NOT_RUN}{error}")


@pytest.fixture(scope="session")
def trt_line() -> ApiLine:
    """The API line of the release under test."""
    return _line()


@pytest.fixture(scope="session")
def trt(trt_line: ApiLine) -> Any:
    """The TensorRT module under test, whichever flavor it is."""
    return trt_line.module


@pytest.fixture
def observe(request: pytest.FixtureRequest) -> Observe:
    """`observe(name, value)` records a fact. The report shows the facts that differ between releases."""
    return lambda name, value: request.node.user_properties.append((OBSERVED, (str(name), str(value))))


@pytest.fixture
def trt_build(trt_line: ApiLine) -> Build:
    """A fresh `.builder`, `.network` and `.config`; `.plan()` builds them. Needs build depth."""
    from trtcompat.runtime.engines import Build

    return Build(trt_line)


@pytest.fixture
def trt_runner(trt_line: ApiLine) -> Iterator[RunnerFactory]:
    """`trt_runner(define)` builds what `define(build)` describes, and gives a runner for it. Needs execute depth."""
    from trtcompat.runtime.engines import build_plan, load_engine
    from trtcompat.runtime.runner import Runner

    with contextlib.ExitStack() as runners:
        yield lambda define: runners.enter_context(
            Runner(trt_line, load_engine(trt_line, build_plan(trt_line, define)))
        )

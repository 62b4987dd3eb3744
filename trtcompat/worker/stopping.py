"""Stop a build when it begins to time tactics. By then it has checked the graph, and most of its work is to come."""

from collections.abc import Callable
from typing import Any

from trtcompat.errors import TensorRTError
from trtcompat.runtime.engines import Build

_TIMING_PHASE = "Timing graph nodes"


def build_up_to_timing(build: Build) -> None:
    """Raise as `build.plan` would, but only for a failure that comes before the first tactic is timed."""
    has_begun = _cancel_by_monitor(build) if hasattr(build.config, "progress_monitor") else _refuse_every_tactic(build)
    try:
        build.plan()
    except TensorRTError:
        if not has_begun():
            raise


def _cancel_by_monitor(build: Build) -> Callable[[], bool]:
    trt = build.line.module

    class Monitor(trt.IProgressMonitor):  # type: ignore[misc,name-defined]
        has_begun = False

        def phase_start(self, phase_name: str, parent_phase: str | None, num_steps: int) -> None:
            self.has_begun |= phase_name == _TIMING_PHASE

        def step_complete(self, phase_name: str, step: int) -> bool:
            return not self.has_begun

        def phase_finish(self, phase_name: str) -> None:
            """TensorRT requires the method."""

    monitor = Monitor()
    build.config.progress_monitor = monitor
    return lambda: monitor.has_begun


def _refuse_every_tactic(build: Build) -> Callable[[], bool]:
    """TensorRT 8 cannot cancel a build, but it gives up at the first layer that is left without a tactic."""
    trt = build.line.module

    class Selector(trt.IAlgorithmSelector):  # type: ignore[misc,name-defined]
        has_begun = False

        def select_algorithms(self, context: Any, choices: Any) -> list[int]:
            self.has_begun = True
            return []

        def report_algorithms(self, contexts: Any, choices: Any) -> None:
            """TensorRT requires the method."""

    selector = Selector()
    build.config.algorithm_selector = selector
    build.config.set_flag(trt.BuilderFlag.REJECT_EMPTY_ALGORITHMS)
    return lambda: selector.has_begun

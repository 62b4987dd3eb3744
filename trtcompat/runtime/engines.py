"""Build and load engines, the same way on every flavor, with TensorRT's own words for what went wrong."""

import functools
import re
import sys
from collections import deque
from collections.abc import Callable
from typing import Any

from trtcompat.errors import TensorRTError
from trtcompat.runtime.lines import ApiLine, Capability

# With no driver, RTX logs these beside any error, whatever its cause.
_NOISE = re.compile(r"catchCudaError|cudaError 35")


class Log:
    """The errors that TensorRT has logged. It has one logger for the life of a process."""

    def __init__(self, line: ApiLine) -> None:
        trt = line.module
        errors: deque[str] = deque(maxlen=1000)
        warning = int(trt.ILogger.Severity.WARNING)

        class Logger(trt.ILogger):  # type: ignore[misc,name-defined]
            def log(self, severity: Any, message: str) -> None:
                if int(severity) < warning:
                    errors.append(message)
                    print(f"TensorRT: {message}", file=sys.stderr)

        self.errors = errors
        self.logger = Logger()

    def first_error(self) -> str:
        """The first meaningful error since the list was cleared."""
        first = next((message for message in self.errors if not _NOISE.search(message)), None)
        return meaningful([first] if first else list(self.errors)[:1]) or "TensorRT logged no error."


def meaningful(lines: list[str]) -> str:
    """As one line, without the noise unless that is all there is."""
    return " ".join(" ".join([line for line in lines if not _NOISE.search(line)] or lines).split())


@functools.cache
def log_of(line: ApiLine) -> Log:
    return Log(line)


class Build:
    """A builder with its network and configuration."""

    def __init__(self, line: ApiLine) -> None:
        line.require(Capability.BUILDER)
        self.line, self.log = line, log_of(line)
        self.log.errors.clear()
        try:
            self.builder = line.module.Builder(self.log.logger)
        except TypeError:  # pybind11's answer to a null pointer
            raise TensorRTError(f"no builder could be made: {self.log.first_error()}") from None
        explicit = getattr(line.module.NetworkDefinitionCreationFlag, "EXPLICIT_BATCH", None)
        self.network = self.builder.create_network(
            1 << int(explicit) if explicit is not None and line.major < 10 else 0
        )
        self.config = self.builder.create_builder_config()

    def plan(self) -> Any:
        """The serialized engine, as a buffer."""
        plan = self.builder.build_serialized_network(self.network, self.config)
        if plan is None:
            raise TensorRTError(self.log.first_error())
        return plan


def build_plan(line: ApiLine, define: Callable[[Build], object]) -> bytes:
    build = Build(line)
    define(build)
    return bytes(build.plan())


def smallest_plan(line: ApiLine) -> bytes:
    """y = relu(x), for finding out whether anything builds and runs."""

    def define(build: Build) -> None:
        x = build.network.add_input("x", line.module.float32, (2,))
        y = build.network.add_activation(x, line.module.ActivationType.RELU).get_output(0)
        y.name = "y"
        build.network.mark_output(y)

    return build_plan(line, define)


def load_engine(line: ApiLine, plan: Any, *, allocator: Any = None, host_code: bool = False) -> Any:
    """Deserialize a plan. The engine keeps its runtime, and the runtime its allocator, alive."""
    log = log_of(line)
    log.errors.clear()
    try:
        runtime = line.module.Runtime(log.logger)
    except TypeError:
        raise TensorRTError(f"no runtime could be made: {log.first_error()}") from None
    if allocator is not None:
        runtime.gpu_allocator = allocator
    if host_code:
        runtime.engine_host_code_allowed = True
    engine = runtime.deserialize_cuda_engine(plan)
    if engine is None:
        raise TensorRTError(log.first_error())
    return engine

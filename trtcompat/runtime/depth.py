"""Find out, by trying, how deep this process can go."""

import functools
from dataclasses import dataclass

from trtcompat.errors import TrtCompatError
from trtcompat.protocol import Depth
from trtcompat.quirks import Quirk
from trtcompat.runtime import bindings, cuda, engines
from trtcompat.runtime.lines import ApiLine, Capability


@dataclass(frozen=True)
class Reach:
    depth: Depth
    reason: str = ""
    """Why it is not deeper."""


def why_no_builds(line: ApiLine) -> str:
    """Empty if a builder may be tried."""
    if not line.has(Capability.BUILDER):
        return f"the {line.flavor} runtime has no builder"
    if not line.has_libraries:
        return bindings.why_no_libraries(line.flavor)
    return "" if line.has_quirk(Quirk.BUILDS_WITHOUT_GPU) else cuda.why_no_gpu()


@functools.cache
def reach(line: ApiLine, limit: Depth = Depth.EXECUTE) -> Reach:
    if obstacle := why_no_builds(line):
        return Reach(Depth.API, obstacle)
    no_gpu = cuda.why_no_gpu()
    if limit is Depth.API:
        return Reach(limit, "only the bindings may be used here")
    try:
        plan = engines.smallest_plan(line)
    except TrtCompatError as error:
        return Reach(Depth.API, f"the smallest network does not build: {error}")
    if no_gpu or limit is Depth.BUILD:
        return Reach(Depth.BUILD, no_gpu or "no engine may be run here")
    try:
        context = engines.load_engine(line, plan).create_execution_context()
    except TrtCompatError as error:
        return Reach(Depth.BUILD, f"{line.release.short} refuses this GPU: {error}")
    if context is None:
        return Reach(Depth.BUILD, f"{line.release.short} refuses this GPU: {engines.log_of(line).first_error()}")
    return Reach(Depth.EXECUTE)

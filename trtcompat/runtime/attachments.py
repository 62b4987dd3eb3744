"""What trtcompat has attached to each execution context, and the safe way to ask TensorRT for a listener.

`get_debug_listener()` can segfault on a context that never had a listener. It is called only on a context that is
known to have had one, or once a child process has survived the call on this release.
"""

import functools
import os
import subprocess
import sys
import weakref
from dataclasses import dataclass
from typing import Any

from trtcompat.errors import TensorRTError, UnsupportedError
from trtcompat.quirks import Quirk
from trtcompat.runtime.lines import ApiLine, Capability, line_of

_PROBE_SECONDS = 120
_PROBE = """\
import resource, sys
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
from trtcompat.releases import Flavor
from trtcompat.runtime import engines, lines
line = lines.detect(lines.import_flavor(Flavor(sys.argv[1])))
engine = engines.load_engine(line, engines.smallest_plan(line))
contexts = [engine.create_execution_context() for _ in range(8)]
print("calling", flush=True)
print("returned", {context.get_debug_listener() for context in contexts}, flush=True)
"""


@dataclass
class _Attached:
    had_listener: bool = False
    listener: Any = None  # Kept alive here, because TensorRT 10.0 to 10.11 does not.
    profiler: Any = None


_contexts: "weakref.WeakKeyDictionary[Any, _Attached]" = weakref.WeakKeyDictionary()


def set_debug_listener(context: Any, listener: Any, *, line: ApiLine | None = None) -> None:
    """Attach a listener (None detaches), keep it alive, and let snapshots and captures know of it."""
    line = line_of(context, line)
    line.require(Capability.DEBUG_LISTENER)
    if listener is None:
        set_unfused_state(context, False)  # Or the next enqueue fails.
    attached = _contexts.setdefault(context, _Attached())
    if not context.set_debug_listener(listener):
        raise TensorRTError(f"TensorRT refused to {'detach' if listener is None else 'attach'} the debug listener.")
    attached.had_listener |= listener is not None
    attached.listener = listener


def get_debug_listener(line: ApiLine, context: Any, *, may_probe: bool = True) -> Any:
    """The attached listener or None. Raises UnsupportedError where asking could crash the process."""
    line.require(Capability.DEBUG_LISTENER)
    if _contexts.get(context, _Attached()).had_listener:
        return context.get_debug_listener()
    if not may_probe or line.has_quirk(Quirk.LISTENER_GETTER_CRASHES) or probe_listener_getter(line) != "returns":
        raise UnsupportedError(
            f"get_debug_listener() is not known to be safe on TensorRT {line.release} until the context has had a "
            "listener. Attach yours with trtcompat.set_debug_listener() and it can be read."
        )
    return context.get_debug_listener()


@functools.cache
def probe_listener_getter(line: ApiLine) -> str:
    """Call the getter on a fresh context in a child process: "returns", "crashes" or "untested".

    A faulty getter can survive by luck, so it gets several contexts, on a heap that glibc fills with garbage.
    """
    if not (line.has_libraries and line.has(Capability.BUILDER)):
        return "untested"
    try:
        child = subprocess.run(
            [sys.executable, "-c", _PROBE, line.flavor.value],
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "MALLOC_PERTURB_": "165"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_PROBE_SECONDS,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired):
        return "untested"
    if b"returned {None}" in child.stdout:
        return "returns"
    return "crashes" if b"calling" in child.stdout and child.returncode < 0 else "untested"


def unfused_state(context: Any) -> bool:
    """Whether unfused tensors go to the listener. A release without that feature sends none."""
    return hasattr(context, "unfused_tensors_debug_state") and bool(context.unfused_tensors_debug_state)


def set_unfused_state(context: Any, state: bool) -> None:
    if unfused_state(context) != state and hasattr(context, "unfused_tensors_debug_state"):
        context.unfused_tensors_debug_state = state
    if unfused_state(context) != state:
        raise TensorRTError(
            "TensorRT refused to debug unfused tensors. "
            "Call network.mark_unfused_tensors_as_debug_tensors() before building."
        )


def set_profiler(context: Any, profiler: Any) -> None:
    """Attach a profiler and hold it, so that snapshots report it as managed."""
    context.profiler = profiler
    _contexts.setdefault(context, _Attached()).profiler = profiler


def holds_profiler(context: Any, profiler: Any) -> bool:
    return profiler is not None and _contexts.get(context, _Attached()).profiler is profiler

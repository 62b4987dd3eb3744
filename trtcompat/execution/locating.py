"""Find the node at which a build fails, since the builder seldom names one."""

import time

from trtcompat.compare.numerics.bisection import first_change
from trtcompat.execution.engines import EngineJobs, model_paths
from trtcompat.protocol.jobs import CutModel, Failure
from trtcompat.store.nodes import read_nodes

_LONGEST_SEARCH_SECONDS = 120


def locate_failure(engine: EngineJobs, failure: Failure) -> str:
    """Name the last node of the shortest beginning of the graph that fails in the same way, or a range of nodes."""
    host, model = engine.host, model_paths(engine.host, engine.file, None)[0]
    labels = [node.label for node in read_nodes(host.cache.blobs, engine.file)]

    def is_the_same(other: Failure | None) -> bool:
        return other is not None and (other.kind, other.origin) == (failure.kind, failure.origin)

    # A failure during timing has filled the timing cache for the search. One before it has not, but needs no timing.
    comes_before_timing = is_the_same(engine.failure_before_timing())
    deadline = time.monotonic() + _LONGEST_SEARCH_SECONDS

    def fails(count: int) -> bool | None:
        if time.monotonic() > deadline:
            return None
        cut = host.ask(None, engine.slot, CutModel(model, count), engine.settings.timeout)
        if isinstance(cut, Failure):
            host.say(f"the first {count} nodes could not be cut out of the model: {cut.message}")
            return None
        if comes_before_timing:
            other = engine.failure_before_timing(cut.model)
        else:
            _, other = engine.build_for_search(part=cut.model)
        if other is None:
            return False
        return True if is_the_same(other) else None

    good, bad = first_change(len(labels) + 1, fails)
    host.worker(None, engine.slot).stop()  # It holds the model, and another may come to have the same path.
    first, last = (labels[good], labels[bad - 1]) if labels else ("", "")
    return last if first == last else f"one of {first} to {last}"

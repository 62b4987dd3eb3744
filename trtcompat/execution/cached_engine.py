"""One model under one release, built and run only if the cache does not hold the result."""

from collections.abc import Callable, Iterable
from typing import TypeVar

import msgspec

from trtcompat.execution.engines import EngineJobs
from trtcompat.execution.locating import locate_failure
from trtcompat.execution.results_cache import ResultsCache
from trtcompat.protocol import Step
from trtcompat.store.observations import Built, Ran, Side

_T = TypeVar("_T")


def build_key(engine: EngineJobs) -> tuple[object, ...]:
    """All that a build depends on, plugins aside."""
    gpu, settings, cache = engine.host.gpu, engine.settings, engine.file.calibration_cache
    return (
        engine.host.environment(engine.spec).fingerprint,
        (gpu.uuid, gpu.name, gpu.driver) if gpu else None,
        engine.file.identity,
        (engine.feeds.shapes, engine.feeds.values, settings.precision, settings.typing, settings.version_compatible),
        (settings.build_options, engine.feeds.profile, cache.digest if cache else None),
    )


class CachedEngine:
    def __init__(
        self, jobs: EngineJobs, results: ResultsCache, *, is_second_build: bool = False, given: Built | None = None
    ) -> None:
        """`is_second_build` is for a release that is compared with itself, so that two engines are compared.

        A `given` engine, which the user built, is used in place of every build.
        """
        self.jobs, self._results, self._is_second_build = jobs, results, is_second_build
        self._blobs = jobs.host.cache.blobs
        self._built, self.is_given = given, given is not None
        self._has_engine = self.is_given
        """Whether the engine is known to be in the cache, which saves reading it through."""

    @property
    def built(self) -> Built:
        self._built = self._built or self._recall_build(needs_engine=False)
        return self._built

    def with_engine(self) -> Built:
        """The build, with its engine at hand: it is built again if the cache has lost that."""
        if self.built.step is Step.OK and not self._has_engine and not self._blobs.is_intact(self.built.plan):
            self._built = self._recall_build(needs_engine=True)
        return self.built

    def build_again(self) -> Built:
        """For timing, since builds differ. It lasts until the end of the task."""
        return self.built if self.is_given else self.jobs.build(self.jobs.host.scratch)[0]

    def observe(self, *, execute: bool, thorough: bool = False) -> Side:
        host = self.jobs.host
        if self.built.step is not Step.OK:
            ran = Ran(step=Step.NOT_RUN, message="it was not built")
        elif execute and host.gpu:
            key = ("ran", self.built.plan, self.jobs.feeds.cases, thorough)
            ran = self.recall(key, Ran, lambda: self._run(thorough), Ran.blobs)
        else:
            ran = Ran(step=Step.NOT_RUN, message="there is no GPU" if execute else "not selected")
        return Side(environment=host.environment(self.jobs.spec).info, built=self.built, ran=ran)

    def recall(
        self,
        what: object,
        kind: type[_T],
        make: Callable[[], tuple[_T, bool]],
        needed_blobs: Callable[[_T], Iterable[str]] = lambda _: (),
    ) -> _T:
        """A result that depends on this build and on `what`. See `ResultsCache.recall`."""
        if self.jobs.file.plugins:  # A plugin can load any other file as it runs, so no key could cover it.
            return make()[0]
        return self._results.recall((what, build_key(self.jobs), self._is_second_build), kind, make, needed_blobs)

    def _recall_build(self, *, needs_engine: bool) -> Built:
        return self.recall("built", Built, self._build, lambda built: [built.plan] * bool(needs_engine and built.plan))

    def _build(self) -> tuple[Built, bool]:
        built, failure = self.jobs.build(self._blobs)
        self._has_engine = True
        if failure and failure.kind is Step.BUILD_ERROR and built.ports:
            built = msgspec.structs.replace(built, node=locate_failure(self.jobs, failure))
        return built, failure is None or failure.cacheable

    def _run(self, thorough: bool) -> tuple[Ran, bool]:
        plan = self.built.plan
        if (built := self.with_engine()).step is not Step.OK:
            return Ran(step=Step.NOT_RUN, message="it was not built"), False
        ran = self.jobs.run(built.plan, self.jobs.feeds.cases, self._blobs, thorough=thorough)
        return ran, ran.step is Step.OK and built.plan == plan

"""One model under one release: the build and run jobs, and what is cached of them."""

import json
import re
import time
from collections.abc import Iterable
from pathlib import Path, PurePath

import msgspec

from trtcompat.compare.bisection import first_change
from trtcompat.execution.host import Host
from trtcompat.execution.supervisor import Reply
from trtcompat.protocol import Step
from trtcompat.store.files import Blobs
from trtcompat.store.observations import Built, Cases, Feeds, ModelFile, Ran, Side, blobs_of
from trtcompat.store.settings import EnvironmentSpec, ModelSettings

_LOCATE_SECONDS = 120
# Where in TensorRT an error arose. The rest of its text names layers, which differ between parts of a graph.
_ORIGIN = re.compile(r"Error Code \d+|\w+\.(?:cpp|h)\b")


def model_paths(host: Host, file: ModelFile, spec: EnvironmentSpec | None) -> tuple[str, list[str]]:
    """The model and its plugin libraries, where the environment can see them."""
    plugins = {f"plugins/{PurePath(plugin.path).name}": plugin for plugin in file.plugins}
    model = f"model/{PurePath(file.file.path).name}"
    weights = {f"model/{name}": one for name, one in file.weights.items()}
    if folder := host.stage({model: file.file, **weights, **plugins}, spec):
        return str(folder / model), [str(folder / name) for name in plugins]
    return file.file.path, [plugin.path for plugin in file.plugins]


def as_ran(reply: Reply) -> Ran:
    fields = reply.result or {"step": reply.step, "message": reply.message}
    return msgspec.convert({**reply.last("loaded"), **fields}, Ran)


def is_repeatable(result: Built | Ran) -> bool:
    """Whether it would come out the same next time, and so may be cached."""
    settled = result.step not in (Step.CRASHED, Step.TIMED_OUT, Step.NOT_RUN)
    return settled and not any(word in result.message.lower() for word in ("memory", "cuda", "space", "plugin library"))


def cached_ran(host: Host, key: object) -> Ran | None:
    ran = host.cache.results.get(key, Ran)
    return ran if ran and all(map(host.cache.blobs.is_intact, ran.blobs())) else None


class Subject:
    """A model file in an environment. `role` names its worker."""

    def __init__(
        self, host: Host, spec: EnvironmentSpec, role: str, file: ModelFile, feeds: Feeds, settings: ModelSettings
    ) -> None:
        self.host, self.spec, self.role = host, spec, role
        self.file, self.feeds, self.settings = file, feeds, settings
        self._plan = ""

    @property
    def key(self) -> tuple[object, ...]:
        """All that a build depends on."""
        gpu, settings = self.host.gpu, self.settings
        return (
            self.host.environment(self.spec).fingerprint,
            (gpu.uuid, gpu.name, gpu.driver) if gpu else None,
            self.file.identity,
            [plugin.digest for plugin in self.file.plugins],
            (self.feeds.shapes, self.feeds.values, settings.precision, settings.version_compatible),
        )

    def observe(self, *, execute: bool, fresh: bool, replica: bool = False, thorough: bool = False) -> Side:
        """Build and run, or recall having done so. A `replica` is a second build of what the other side builds too."""
        results, key = self.host.cache.results, (self.key, replica)
        built = None if fresh and not self._plan else results.get(("built", key), Built)
        ran = None if fresh or built is None else cached_ran(self.host, ("ran", key, self.feeds.cases))
        if thorough and ran and not ran.thorough:
            ran = None
        must_run = execute and ran is None and self.host.gpu is not None
        if built is None or (must_run and built.step is Step.OK and not self.host.cache.blobs.is_intact(built.plan)):
            built = self._locate_failure(self.build(self.host.cache.blobs))
            if is_repeatable(built):
                results.put(("built", key), built)
        self._plan = built.plan
        if built.step is Step.OK and must_run:
            ran = self.run(built.plan, self.feeds.cases, self.host.cache.blobs, thorough=thorough)
            if is_repeatable(ran):
                results.put(("ran", key, self.feeds.cases), ran)
        if built.step is not Step.OK or ran is None or not execute:
            reason = (
                "it was not built" if built.step is not Step.OK else "there is no GPU" if execute else "not selected"
            )
            ran = Ran(step=Step.NOT_RUN, message=reason)
        return Side(environment=self.host.environment(self.spec).info, built=built, ran=ran)

    def first_build(self) -> Built:
        """The engine that `observe` used, or a new one if the cache has lost it."""
        if self._plan and self.host.cache.blobs.is_intact(self._plan):
            return Built(step=Step.OK, plan=self._plan)
        return self.build(self.host.scratch)

    def build(self, keep: Blobs, instrument: str | list[str] | None = None, part: str = "") -> Built:
        """`part` is a blob that holds a piece of the graph to build instead."""
        reply = self._ask(
            "building.build",
            filter(None, [part]),
            keep,
            part=part,
            instrument=instrument,
            shapes=self.feeds.shapes,
            values=self.feeds.values,
            precision=self.settings.precision,
            precisions=self.file.precisions,
        )
        fields = reply.result or {"step": reply.step, "message": reply.message}
        built = msgspec.convert({**reply.last("parsed"), **fields}, Built)
        shortfall = self.host.environment(self.spec).info.shortfall
        return msgspec.structs.replace(built, message=shortfall) if built.step is Step.NOT_RUN and shortfall else built

    def run(self, plan: str, cases: Cases, keep: Blobs, job: str = "run", **fields: object) -> Ran:
        return as_ran(self.on_engine(job, plan, cases, keep, **fields))

    def on_engine(self, job: str, plan: str, cases: Cases, keep: Blobs | None = None, **fields: object) -> Reply:
        reply = self._ask(f"running.{job}", [plan, *blobs_of(cases)], keep, plan=plan, cases=cases, **fields)
        if reply.result and reply.result["step"] != Step.OK:
            self.stop()  # A CUDA error can stay with its process.
        return reply

    def stop(self) -> None:
        if self.host.environment(self.spec).python:
            self.host.worker(self.spec, self.role).stop()

    def _locate_failure(self, built: Built) -> Built:
        """The builder seldom names a node, so find the shortest beginning of the graph that fails the same way."""
        if built.step is not Step.BUILD_ERROR or not built.ports:
            return built
        labels = [node["label"] for node in json.loads(self.host.cache.blobs.path(self.file.nodes).read_bytes())]
        deadline = time.monotonic() + _LOCATE_SECONDS

        def fails(count: int) -> bool | None:
            if time.monotonic() > deadline:
                return None
            request = {"job": "preparing.cut", "model": model_paths(self.host, self.file, None)[0], "count": count}
            cut = self.host.ask(None, self.role, request, self.settings.timeout, keep=self.host.scratch).result
            if not cut:
                return None
            part = self.build(self.host.scratch, part=cut["model"])
            is_same = part.step is built.step and _ORIGIN.findall(part.message) == _ORIGIN.findall(built.message)
            return False if part.step is Step.OK else True if is_same else None

        good, bad = first_change(len(labels) + 1, fails)
        first, last = (labels[good], labels[bad - 1]) if labels else ("", "")
        return msgspec.structs.replace(built, node=last if first == last else f"one of {first} to {last}")

    def _ask(self, job: str, blobs: Iterable[str] = (), keep: Blobs | None = None, **fields: object) -> Reply:
        model, plugins = model_paths(self.host, self.file, self.spec)
        shared = {"model": model, "plugins": plugins, "version_compatible": self.settings.version_compatible}
        files: dict[str, Path] = self.host.blob_files(blobs)
        request = {"job": job, **shared, **fields}
        return self.host.ask(self.spec, self.role, request, self.settings.timeout, files=files, keep=keep)

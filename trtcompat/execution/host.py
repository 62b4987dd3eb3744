"""A host: one GPU (or none) on this machine, with its cache, its environments and their warm workers."""

import contextlib
import functools
import os
import shutil
import threading
from collections import defaultdict
from collections.abc import Callable, Mapping
from pathlib import Path

from trtcompat.caching.contents import Kind
from trtcompat.caching.settings import BYTECODE, LIMIT_VARIABLE, size_text
from trtcompat.environments.children import Children
from trtcompat.environments.code import code_folder
from trtcompat.environments.installer import Installer, Say
from trtcompat.environments.provision import Environment, cached_install, fill_prefix, own_environment, provision
from trtcompat.errors import InputError
from trtcompat.execution.supervisor import OnEvent, Worker
from trtcompat.protocol import BUILD_LOCK, GPU_LOCK, Step, wire
from trtcompat.protocol.jobs import Failure, Reply, Request, WorkerDidNotStart
from trtcompat.store.cache import Cache
from trtcompat.store.files import Blobs, digest_of, link_or_copy
from trtcompat.store.observations import File, Gpu, Place
from trtcompat.store.settings import EnvironmentSpec

OLD, NEW, STAND_IN, TOOLS, ROUNDING, TESTS = "old", "new", "stand-in", "tools", "rounding", "tests"
"""Slots: the names that tell apart the workers that one environment has at once."""


class Host:
    def __init__(
        self, cache: Cache, gpu: Gpu | None, wheelhouse: Path | None, say: Say, *, remote: bool = False
    ) -> None:
        """On a `remote` host, users' files are in the cache by digest and not at their paths."""
        self.cache, self.gpu, self.say, self.remote = cache, gpu, say, remote
        self.place = Place(host=os.uname().nodename, gpu=gpu)
        self.children = Children()
        self.installer = Installer(cache, wheelhouse, self.children, say)
        self._resources = contextlib.ExitStack()
        self._resources.enter_context(cache.keeping_results())
        self._resources.callback(self.installer.leases.close)
        self._resources.callback(self._enforce_cache_limit)  # Before the leases end, so that the next run is warm.
        self.work = self._resources.enter_context(cache.scratch())
        self.scratch = Blobs(self.work / "task" / "blobs")
        self.gpu_lock, self.build_lock = self._lock_file(GPU_LOCK), self._lock_file(BUILD_LOCK)
        self._environments: dict[str, Environment] = {}
        self._repaired: set[str] = set()
        self._workers: dict[tuple[str, str], Worker] = {}
        self._locks: dict[str, threading.RLock] = defaultdict(threading.RLock)

    def close(self) -> None:
        self.children.cancel()
        for worker in self._workers.values():
            # The driver takes a third of a second to clear up after a killed worker, and no job is left to need that.
            worker.stop(wait=self.gpu is None)
        self._resources.close()

    def environment(self, spec: EnvironmentSpec | None) -> Environment:
        """Provisioned if need be. None is the controller's own Python."""
        if spec is None:
            return own_environment()
        with self._locks[key := digest_of(spec)]:
            if key not in self._environments:
                self._environments[key] = provision(spec, self.gpu, self.installer, self.work)
            return self._environments[key]

    def reserve(self, spec: EnvironmentSpec, gpu: Gpu | None) -> bool:
        """Keep an environment that will be needed from being pruned. False if it would take installing."""
        return not spec.python and cached_install(spec, gpu, self.installer) is not None

    def warm_up(self, spec: EnvironmentSpec, slot: str) -> None:
        """Start a worker ahead of its first job, if that takes no installing."""
        if self.reserve(spec, self.gpu):
            self.worker(spec, slot).start()

    def worker(self, spec: EnvironmentSpec | None, slot: str) -> Worker:
        with self._locks[key := digest_of(spec)]:
            if (key, slot) not in self._workers:
                self._workers[key, slot] = self._new_worker(self.environment(spec))
            return self._workers[key, slot]

    def ask(
        self,
        spec: EnvironmentSpec | None,
        slot: str,
        request: Request[Reply],
        timeout: float,
        *,
        keep: Blobs | None = None,
        on_event: OnEvent | None = None,
    ) -> Reply | Failure:
        """Do a job. The blobs of its reply go to `keep`, or else last until the end of the task.

        If a provisioned environment cannot even start it, that environment is installed again, once.
        """
        environment = self.environment(spec)
        if not environment.python:
            return Failure(Step.NOT_RUN, environment.info.shortfall)
        files = {digest: self.blob_path(digest) for digest in wire.blobs_in(request)}

        def attempt() -> Reply | Failure:
            return self.worker(spec, slot).ask(request, timeout, files, keep or self.scratch, on_event)

        reply = attempt()
        if spec is None or not (isinstance(reply, WorkerDidNotStart) and environment.is_provisioned):
            return reply
        with self._locks[key := digest_of(spec)]:
            if key not in self._repaired:
                self._repaired.add(key)
                self._environments[key] = provision(spec, self.gpu, self.installer, self.work, repair=True)
        return attempt() if self._environments[key].python else reply

    def stop_workers(self, keep: Callable[[str, str], bool] = lambda spec_digest, slot: False) -> None:
        for key, worker in list(self._workers.items()):
            if not keep(*key):
                worker.stop()

    def stage(self, files: Mapping[str, File], spec: EnvironmentSpec | None) -> Path | None:
        """Copy users' files, by relative path, to where the environment can see them. None if it sees the originals."""
        if not (self.remote or (spec and spec.prefix)):
            return None
        folder = self.work / "task" / digest_of(files)
        with self._locks[folder.name]:
            for name, file in files.items():
                if not (copy := folder / name).resolve().is_relative_to(folder.resolve()):
                    raise InputError(f"{name} leads outside its folder.")
                if not copy.exists():
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(self.cache.blobs.path(file.digest) if self.remote else file.path, copy)
        return folder

    def finish_task(self) -> None:
        shutil.rmtree(self.work / "task", ignore_errors=True)

    @functools.cached_property
    def _code_folder(self) -> Path:
        return code_folder(self.cache, self.installer.leases)

    def _enforce_cache_limit(self) -> None:
        if (pruned := self.cache.enforce_limit()) and any(item.kind is not Kind.LEFTOVER for item in pruned.removed):
            self.say(f"removed {size_text(pruned.freed)} from the cache, which had passed {LIMIT_VARIABLE}")

    def _lock_file(self, name: str) -> Path:
        """One for each GPU in the cache. Workers reach it by a link, as a container sees only `work`."""
        path = self.cache.folder / f"{self.gpu.uuid if self.gpu else 'none'}-{name}"
        path.touch()
        link_or_copy(path, self.work / name)
        return path

    def blob_path(self, digest: str) -> Path:
        """Among this task's scratch files, or in the cache."""
        return path if (path := self.scratch.path(digest)).exists() else self.cache.blobs.path(digest)

    def _new_worker(self, environment: Environment) -> Worker:
        search_path = [self._code_folder, *environment.search_path]
        own = environment.variables.get("PYTHONPATH")
        variables = {
            **environment.variables,
            "PYTHONPATH": os.pathsep.join([*map(str, search_path), *filter(None, [own])]),
            "PYTHONUNBUFFERED": "1",
            "CUDA_VISIBLE_DEVICES": (self.gpu.uuid if environment.prefix else self.gpu.selector) if self.gpu else "",
        }
        command = [environment.python, "-m", "trtcompat.worker"]
        if environment.release:
            command += [str(environment.release), *(["bindings-only"] if environment.bindings_only else [])]
        if not environment.prefix:
            if os.environ.get("PYTHONDONTWRITEBYTECODE"):
                # Common in images, and it triples a worker's start. Honour it by writing only into our own cache.
                self.installer.leases.hold(bytecode := self.cache.folder / BYTECODE)
                variables |= {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(bytecode)}
            return Worker(command, variables, self.work, self.children)
        settings = [f"{name}={value}" for name, value in variables.items()]
        prefix = fill_prefix(environment.prefix, self.installer, self.work, self.gpu)
        return Worker([*prefix, "env", *settings, *command], {}, self.work, self.children)

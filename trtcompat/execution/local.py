"""The executor for this machine: its GPUs work in parallel, each on one task at a time."""

import os
import queue
import threading
from collections import deque
from collections.abc import Callable
from pathlib import Path

from trtcompat.environments.children import Cancelled
from trtcompat.environments.gpus import Inventory, find_gpus, select_gpus
from trtcompat.environments.installer import Say
from trtcompat.execution.host import Host
from trtcompat.execution.tasks import Observation, SuiteTask, Task, Work, perform
from trtcompat.store.cache import Cache
from trtcompat.store.observations import Gpu
from trtcompat.store.settings import EnvironmentSpec

_MOST_LANES_WITHOUT_GPU = 4
_Message = tuple[int, Observation] | BaseException | None


class LocalExecutor:
    def __init__(self, cache: Cache, gpus: str, wheelhouse: Path | None, say: Say) -> None:
        inventory = Inventory() if gpus.strip().lower() == "none" else find_gpus(cache)
        self.gpus = select_gpus(inventory.gpus, gpus)
        self.problem = inventory.problem
        self._new_host: Callable[[Gpu | None], Host] = lambda gpu: Host(cache, gpu, wheelhouse, say)
        self._hosts = [self._new_host(gpu) for gpu in self.gpus]
        self.home = self._hosts[0]

    def warm_up(self, source: EnvironmentSpec | None, target: EnvironmentSpec) -> None:
        for host in self._hosts:
            for spec, role in ((source, "source"), (target, "target")):
                if spec:
                    host.warm_up(spec, role)

    def close(self) -> None:
        for host in self._hosts:
            host.close()

    def run(self, work: Work, receive: Callable[[int, Observation], None]) -> None:
        if self.gpus == [None]:  # With no GPU to share, suites can run side by side.
            suites = sum(isinstance(task, SuiteTask) for task, _ in work)
            lanes = min(suites, len(os.sched_getaffinity(0)), _MOST_LANES_WITHOUT_GPU)
            self._hosts += [self._new_host(None) for _ in range(lanes - len(self._hosts))]
        waiting = {gpu: deque((i, task) for i, (task, where) in enumerate(work) if where == gpu) for gpu in self.gpus}
        messages: queue.SimpleQueue[_Message] = queue.SimpleQueue()
        threads = [threading.Thread(target=_serve, args=(host, waiting[host.gpu], messages)) for host in self._hosts]
        for thread in threads:
            thread.start()
        try:
            for _ in threads:
                while (message := messages.get()) is not None:
                    if isinstance(message, BaseException):
                        raise message
                    receive(*message)
        except BaseException:
            for host in self._hosts:
                host.children.cancel()
            for thread in threads:
                thread.join()
            while not messages.empty():
                if isinstance(message := messages.get(), tuple):
                    receive(*message)
            raise


def _serve(host: Host, waiting: deque[tuple[int, Task]], messages: "queue.SimpleQueue[_Message]") -> None:
    try:
        while True:
            host.children.check()
            try:
                index, task = waiting.popleft()
            except IndexError:
                break
            messages.put((index, perform(task, host)))
    except Cancelled:
        pass
    except BaseException as error:
        messages.put(error)
    finally:
        messages.put(None)

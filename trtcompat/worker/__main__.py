"""`python -m trtcompat.worker [FLAVOR [bindings-only]]`: do the jobs that are named on standard input, one a line."""

import contextlib
import faulthandler
import importlib
import os
import queue
import resource
import signal
import sys
import threading
import traceback
from pathlib import Path
from typing import BinaryIO

from trtcompat.errors import TrtCompatError, is_disk_full
from trtcompat.protocol import DISK_FULL_EXIT, DONE, STARTED, Job

# A request's "job" is "module.function", for a module of this package.
_JOB_MODULES = ("testing", "building", "running", "preparing")


def _listen(orders: BinaryIO, folders: "queue.SimpleQueue[Path]") -> None:
    for line in orders:
        folders.put(Path(os.fsdecode(line.rstrip(b"\n"))))
    # The controller has gone. This also reaches us inside a container, where its signals may not.
    if os.getpgid(0) == os.getpid():
        os.killpg(0, signal.SIGKILL)
    os._exit(0)


def _load(flavor: str = "", bindings_only: str = "") -> None:
    """Do the slow starts while the controller is still busy with other things."""
    if not flavor:
        importlib.import_module("trtcompat.worker.preparing")
        return
    from trtcompat.releases import Flavor
    from trtcompat.runtime import bindings, cuda, lines

    def start_cuda() -> None:
        with contextlib.suppress(TrtCompatError):
            if not cuda.why_no_gpu():
                cuda.start()

    load = bindings.import_without_libraries if bindings_only else lines.import_flavor
    if lines.detect(load(Flavor(flavor))).has_libraries:
        threading.Thread(target=start_cuda, daemon=True).start()
        importlib.import_module("trtcompat.worker.running")


def _do(job: Job) -> None:
    module, _, function = job.request["job"].partition(".")
    if module not in _JOB_MODULES:
        raise ValueError(f"unknown job {job.request['job']!r}")
    handler = getattr(importlib.import_module(f"trtcompat.worker.{module}"), function)
    job.emit(STARTED)
    try:
        result = handler(job)
    except Exception as error:
        if is_disk_full(error):
            raise
        traceback.print_exc()
        job.emit(DONE, error=f"{type(error).__name__}: {error}")
    else:
        job.emit(DONE, result=result)


def main() -> None:
    faulthandler.enable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    orders = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    folders: queue.SimpleQueue[Path] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(orders, folders), daemon=True).start()
    try:
        _load(*sys.argv[1:])
        while True:
            _do(Job(folders.get()))
    except BaseException as error:
        with contextlib.suppress(OSError):
            traceback.print_exc()
        os._exit(DISK_FULL_EXIT if is_disk_full(error) else 1)


if __name__ == "__main__":
    main()

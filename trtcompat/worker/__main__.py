"""`python -m trtcompat.worker [RELEASE [bindings-only]]`: do the jobs whose folders are named on standard input."""

import contextlib
import faulthandler
import gc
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

from trtcompat.errors import TensorRTNotFoundError, TrtCompatError, is_disk_full
from trtcompat.protocol import DISK_FULL_EXIT, REQUEST, Step, wire
from trtcompat.protocol.jobs import Request, StillWorking, WorkerBug
from trtcompat.worker import dispatch
from trtcompat.worker.job import Job, JobFailed


def _listen(orders: BinaryIO, folders: "queue.SimpleQueue[Path]") -> None:
    for line in orders:
        folders.put(Path(os.fsdecode(line.rstrip(b"\n"))))
    # The controller has gone. This also reaches us inside a container, where its signals may not.
    if os.getpgid(0) == os.getpid():
        os.killpg(0, signal.SIGKILL)
    os._exit(0)


def _start(release: str = "", bindings_only: str = "") -> None:
    """Import TensorRT, refuse any release but the expected one, and begin the slow starts ahead of the first job."""
    if not release:
        importlib.import_module("trtcompat.worker.preparing")
        return
    from trtcompat.releases import Release
    from trtcompat.runtime import bindings, cuda, lines

    if not bindings_only:
        threading.Thread(target=cuda.start_driver, daemon=True).start()

    def start_cuda() -> None:
        with contextlib.suppress(TrtCompatError):  # The first job that needs CUDA meets the same error, and reports it.
            if not cuda.why_no_gpu():
                cuda.start()

    expected = Release.from_exact(release)
    load = bindings.import_without_libraries if bindings_only else lines.import_flavor
    line = lines.detect(load(expected.flavor))
    for part, found in (("bindings", line.release), ("libraries", bindings.release_of_libraries(expected.flavor))):
        if found and not found.agrees_with(expected):
            raise TensorRTNotFoundError(f"it should be TensorRT {expected}, but the {part} that load are {found}")
    if line.has_libraries:
        threading.Thread(target=start_cuda, daemon=True).start()
        importlib.import_module("trtcompat.worker.building")
        importlib.import_module("trtcompat.worker.running")


def _do(job: Job) -> None:
    job.send(StillWorking())
    try:
        request = wire.decode((job.folder / REQUEST).read_bytes(), Request.__subclasses__())
        job.send(dispatch.do(request, job))
    except JobFailed as failed:
        job.send(failed.failure)
    except Exception as error:
        if is_disk_full(error):
            raise
        job.send(WorkerBug(Step.NOT_RUN, f"{type(error).__name__}: {error}", traceback=traceback.format_exc()))


def main() -> None:
    faulthandler.enable()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    orders = os.fdopen(os.dup(0), "rb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    folders: queue.SimpleQueue[Path] = queue.SimpleQueue()
    threading.Thread(target=_listen, args=(orders, folders), daemon=True).start()
    try:
        gc.disable()  # Imports make many objects and little garbage.
        _start(*sys.argv[1:])
        gc.freeze()
        gc.enable()
        while True:
            _do(Job(folders.get()))
    except BaseException as error:
        with contextlib.suppress(OSError):
            print(error if isinstance(error, TrtCompatError) else traceback.format_exc(), file=sys.stderr, flush=True)
        os._exit(DISK_FULL_EXIT if is_disk_full(error) else 1)


if __name__ == "__main__":
    main()

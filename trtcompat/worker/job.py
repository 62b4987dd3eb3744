"""The worker's side of a job folder: its events, and the files that tensors and engines travel in."""

import contextlib
import fcntl
import mmap
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from trtcompat.protocol import EVENTS, wire
from trtcompat.protocol.jobs import Failure, StillWorking
from trtcompat.protocol.values import Blob, Tensor, Tensors

if TYPE_CHECKING:
    from trtcompat.runtime.arrays import Array

_LOCK_POLL_SECONDS = 0.002
_POLLS_BETWEEN_EVENTS = 250


class JobFailed(Exception):
    """Ends a job with a failure in place of its reply."""

    def __init__(self, failure: Failure) -> None:
        super().__init__(failure.message)
        self.failure = failure


class Job:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._files = 0

    def send(self, message: object) -> None:
        with (self.folder / EVENTS).open("a", encoding="ascii") as events:
            events.write(wire.encode(message) + "\n")

    def read_bytes(self, blob: Blob) -> bytes:
        return (self.folder / blob).read_bytes()

    def map_bytes(self, blob: Blob) -> mmap.mmap:
        """As `read_bytes`, without the copy, for a large file that is not empty."""
        with (self.folder / blob).open("rb") as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def write_bytes(self, content: Any) -> Blob:
        """Return a file name, which the controller replaces by the content's digest."""
        self._files += 1
        file = self.folder / f"{self._files}.out"
        file.write_bytes(content)
        return Blob(file.name)

    def read_tensors(self, tensors: Tensors) -> "dict[str, Array]":
        import numpy as np

        from trtcompat.runtime.arrays import dtype_named

        return {
            name: np.fromfile(self.folder / tensor.blob, dtype_named(tensor.dtype)).reshape(tensor.shape)
            for name, tensor in tensors.items()
        }

    def write_tensors(self, arrays: "Mapping[str, Array]") -> Tensors:
        return {
            name: Tensor(self.write_bytes(array.ravel().view("uint8").data), array.dtype.name, array.shape)
            for name, array in arrays.items()
        }

    @contextlib.contextmanager
    def holding(self, lock_name: str, *, shared: bool = False) -> Iterator[None]:
        """Hold one of the GPU's locks. The wait for it does not count against the job's deadline."""
        with (self.folder.parent / lock_name).open("a+") as lock:
            polls = 0
            while True:
                try:
                    fcntl.flock(lock, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
                    break
                except BlockingIOError:
                    polls += 1
                    if polls % _POLLS_BETWEEN_EVENTS == 0:
                        self.send(StillWorking())
                    time.sleep(_LOCK_POLL_SECONDS)
            yield

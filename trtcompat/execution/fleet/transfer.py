"""How a Dask worker and the controller exchange files and results: by content hash, through the scheduler's queues.

The worker asks and the controller answers, so the controller needs no open port and there is no shared file system.
"""

import asyncio
import contextlib
import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

import msgspec
from distributed import Queue
from filelock import FileLock

from trtcompat.environments.installer import Say
from trtcompat.errors import MachineError
from trtcompat.store.files import Blobs, encode_json, file_digest, replacing
from trtcompat.store.observations import Observation
from trtcompat.text import printable

_PIECE = 8 << 20
_PATIENCE_SECONDS = 600
_POLL_SECONDS = 0.5
_CHATTER_SECONDS = 1


class _Message(msgspec.Struct, tag=True):
    sender: str


class _Say(_Message):
    text: str
    passing: bool


class _Get(_Message):
    digest: str
    offset: int


class _Offer(_Message):
    digest: str


class _Put(_Message):
    digest: str
    piece: bytes
    is_first: bool


class _Result(_Message):
    index: int
    observation: bytes


def _take(queue: Any) -> bytes | None:
    with contextlib.suppress(TimeoutError, asyncio.TimeoutError):
        return bytes(queue.get(timeout=_POLL_SECONDS))
    return None


def _queue(name: str, client: Any) -> Any:
    return Queue(name, client=client)  # type: ignore[no-untyped-call]


class WorkerEnd:
    """Fetches a task's files and delivers its result. `check` raises if the task has been cancelled."""

    def __init__(self, worker: str, channel: str, client: Any, check: Callable[[], None]) -> None:
        self._worker, self._name, self._check = worker, f"{channel}-{uuid.uuid4().hex}", check
        self._requests, self._answers = _queue(channel, client), _queue(self._name, client)
        self._last_said = 0.0

    def close(self) -> None:
        self._answers.close()
        self._requests.close()

    def say(self, message: str, /, *, passing: bool = False) -> None:
        if not passing or time.monotonic() - self._last_said > _CHATTER_SECONDS:
            self._last_said = time.monotonic()
            self._requests.put(
                msgspec.msgpack.encode(_Say(self._name, printable(f"{self._worker}: {message}"), passing))
            )

    def fetch(self, digests: Iterable[str], blobs: Blobs) -> None:
        """Under a lock, so that a host's workers fetch each file once between them."""
        blobs.folder.mkdir(parents=True, exist_ok=True)
        for digest in digests:
            with FileLock(blobs.folder.with_name("fetching.lock")):
                if not blobs.is_intact(digest):
                    self._download(digest, blobs)

    def deliver(self, index: int, result: Observation, blobs: Blobs) -> None:
        for digest in result.blobs():
            if self._ask(_Offer(self._name, digest)):
                with blobs.path(digest).open("rb") as file:
                    while piece := file.read(_PIECE):
                        self._ask(_Put(self._name, digest, piece, file.tell() == len(piece)))
                    self._ask(_Put(self._name, digest, b"", file.tell() == 0))
        self._ask(_Result(self._name, index, encode_json(result)))

    def _download(self, digest: str, blobs: Blobs) -> None:
        with replacing(blobs.path(digest)) as scratch:
            with scratch.open("wb") as file:
                while piece := self._ask(_Get(self._name, digest, file.tell())):
                    file.write(piece)
            if file_digest(scratch) != digest:
                raise MachineError("a file changed while it was being sent to a worker: run it again.")
            blobs.before_storing(digest, scratch)

    def _ask(self, message: _Message) -> bytes:
        self._requests.put(msgspec.msgpack.encode(message))
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while (answer := _take(self._answers)) is None:
            self._check()
            if time.monotonic() > deadline:
                raise MachineError("the controller has stopped answering.")
        return answer


class ControllerEnd:
    """Answers the workers. It gives out only the files that it was told to."""

    def __init__(self, client: Any, files: Mapping[str, Path], blobs: Blobs, inbox: Path, say: Say) -> None:
        self.channel = f"trtcompat-{uuid.uuid4().hex}"
        self._client, self._files, self._blobs, self._inbox, self._say = client, files, blobs, inbox, say
        self._requests = _queue(self.channel, client)
        self._answers: dict[str, Any] = {}

    def close(self) -> None:
        for queue in (self._requests, *self._answers.values()):
            queue.close()

    def serve(self) -> tuple[int, bytes] | None:
        """Answer the next message, if one comes soon. If it brought a result, return its task's index and its JSON."""
        if (raw := _take(self._requests)) is None:
            return None
        message = msgspec.msgpack.decode(raw, type=_Say | _Get | _Offer | _Put | _Result)
        if isinstance(message, _Say):
            self._say(message.text, passing=message.passing)
            return None
        if message.sender not in self._answers:
            self._answers[message.sender] = _queue(message.sender, self._client)
        self._answers[message.sender].put(self._answer(message))
        if not isinstance(message, _Result):
            return None
        self._answers.pop(message.sender).close()
        return message.index, message.observation

    def _answer(self, message: _Message) -> bytes:
        if isinstance(message, _Get) and message.digest in self._files:
            with self._files[message.digest].open("rb") as file:
                file.seek(message.offset)
                return file.read(_PIECE)
        if isinstance(message, _Offer):
            return b"" if self._blobs.is_intact(message.digest) else b"wanted"
        if isinstance(message, _Put):
            arriving = self._inbox / uuid.uuid5(uuid.NAMESPACE_URL, message.sender).hex
            with arriving.open("wb" if message.is_first else "ab") as incoming:
                incoming.write(message.piece)
            if not message.piece and self._blobs.adopt(arriving) != message.digest:
                raise MachineError("a worker's result was damaged on its way: run it again.")
        return b""

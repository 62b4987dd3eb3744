"""One worker process, given one job at a time, with deadlines enforced from outside."""

import contextlib
import json
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from trtcompat.environments.children import Children, signal_group
from trtcompat.environments.provision import clean_variables
from trtcompat.errors import MachineError
from trtcompat.protocol import DISK_FULL_EXIT, DONE, EVENTS, REQUEST, Step
from trtcompat.store.files import Blobs, link_or_copy

Event = dict[str, Any]
_START_SECONDS = 600
_STACK_SECONDS = 3
_LOG_BYTES = 20_000
_SMALLEST_FREE_BYTES = 1 << 20
_RESULT_FILE = re.compile(r"\d+\.out")
_FILE_KEYS = ("blob", "plan", "nodes", "model")


@dataclass
class Reply:
    """`step` is OK if the job gave a result, and NOT_RUN if what stopped it says nothing about TensorRT."""

    step: Step = Step.OK
    message: str = ""
    result: Any = None
    events: list[Event] = field(default_factory=list)
    log: str = ""

    @property
    def started(self) -> bool:
        return bool(self.events)

    def last(self, kind: str) -> Event:
        return next((event for event in reversed(self.events) if event["event"] == kind), {})


class Worker:
    """Started on demand, and again after it has died."""

    def __init__(self, command: list[str], variables: Mapping[str, str], work: Path, children: Children) -> None:
        self._command, self._variables, self._work, self._children = command, variables, work, children
        self._process: subprocess.Popen[bytes] | None = None
        self._log = Path()

    def start(self) -> "subprocess.Popen[bytes]":
        if self._process is not None and self._process.poll() is not None:
            self.stop()
        if self._process is None:
            with tempfile.NamedTemporaryFile(dir=self._work, suffix=".log", delete=False) as log:
                self._log = Path(log.name)
                self._process = self._children.start(
                    self._command,
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    bufsize=0,
                    cwd=self._work,
                    env={**clean_variables(), **self._variables},
                )
        return self._process

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None and process.stdin is not None:
            process.stdin.close()
            self._children.stop(process)

    def run(
        self,
        request: Mapping[str, object],
        timeout: float,
        *,
        files: Mapping[str, Path] | None = None,
        keep: Blobs | None = None,
        on_event: Callable[[Event], None] | None = None,
    ) -> Reply:
        """Do a job. `files` are put in its folder; its own files go to `keep`, and the result names their digests.

        Each event renews the `timeout`.
        """
        folder = Path(tempfile.mkdtemp(prefix="job-", dir=self._work))
        try:
            for name, path in (files or {}).items():
                link_or_copy(path, folder / name)
            (folder / REQUEST).write_bytes(msgspec.json.encode(request))
            (folder / EVENTS).touch()
            reply = self._supervise(folder, timeout, on_event)
            if keep is not None:
                reply.result = _adopt(reply.result, folder, keep)
            return reply
        except BaseException:
            self.stop()
            raise
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def _supervise(self, folder: Path, timeout: float, on_event: Callable[[Event], None] | None) -> Reply:
        is_warm = self._process is not None
        process, reply = self.start(), Reply()
        log_start = self._log.stat().st_size if is_warm else 0
        with contextlib.suppress(BrokenPipeError):
            assert process.stdin is not None
            process.stdin.write(bytes(folder) + b"\n")
        heard, unfinished = time.monotonic(), b""
        with (folder / EVENTS).open("rb") as events:
            while True:
                exited = process.poll() is not None  # Asked first, so that its last events are read below.
                *lines, unfinished = (unfinished + events.read()).split(b"\n")
                for event in (json.loads(line, object_hook=_printable) for line in lines):
                    reply.events.append(event)
                    heard = time.monotonic()
                    if on_event:
                        on_event(event)
                self._children.check()
                quiet = time.monotonic() - heard
                if (lines and reply.events[-1]["event"] == DONE) or exited:
                    break
                if quiet > (timeout if reply.started else _START_SECONDS):
                    reply.step, reply.message = Step.TIMED_OUT, f"no progress in {quiet:.0f} s"
                    signal_group(process, signal.SIGABRT)  # faulthandler prints the stack.
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        process.wait(_STACK_SECONDS)
                    break
                time.sleep(min(0.001 + quiet / 100, 0.05))
        return self._conclude(reply, process, log_start)

    def _conclude(self, reply: Reply, process: "subprocess.Popen[bytes]", log_start: int) -> Reply:
        done = reply.last(DONE)
        if "result" in done:
            reply.result, reply.log = done["result"], self._read_log(log_start)
            return reply
        self.stop()
        if process.returncode == DISK_FULL_EXIT or shutil.disk_usage(self._work).free < _SMALLEST_FREE_BYTES:
            raise MachineError(f"the disk that holds {self._work} is full. Free some space; finished work is kept.")
        reply.log = self._read_log(log_start if reply.started else 0)
        ending = _ending(process.returncode)
        if not reply.started:
            last_words = reply.log.rpartition("\n")[2] or reply.message or ending
            reply.step, reply.message = Step.NOT_RUN, f"its worker did not start: {last_words}"
        elif done:
            reply.step, reply.message = Step.NOT_RUN, f"its worker raised {done['error']}"
        elif reply.step is not Step.TIMED_OUT:
            killed = process.returncode == -signal.SIGKILL
            reply.step = Step.NOT_RUN if killed else Step.CRASHED
            reply.message = "its worker was killed, perhaps for want of memory" if killed else ending
            if last_words := reply.log.partition("Fatal Python error")[0].strip().rpartition("\n")[2]:
                reply.message += f", after: {last_words[:300]}"
        return reply

    def _read_log(self, start: int) -> str:
        with self._log.open("rb") as log:
            log.seek(max(start, self._log.stat().st_size - _LOG_BYTES))
            return log.read().decode(errors="replace").partition("\nExtension modules:")[0].strip()


def _ending(code: int) -> str:
    number = -code if code < 0 else code - 128  # A launcher passes a signal on as 128 plus its number.
    names = {member.value: member.name for member in signal.Signals}
    return f"the process died of {names[number]}" if number in names else f"the process exited with code {code}"


def _printable(table: Event) -> Event:
    """Tests may put lone surrogates in their messages, and no report could be encoded with them."""
    return {
        key: text.encode(errors="replace").decode() if isinstance(text, str) else text for key, text in table.items()
    }


def _adopt(value: Any, folder: Path, keep: Blobs, key: str = "") -> Any:
    if isinstance(value, dict):
        return {name: _adopt(item, folder, keep, name) for name, item in value.items()}
    if isinstance(value, list):
        return [_adopt(item, folder, keep) for item in value]
    is_file = key in _FILE_KEYS and isinstance(value, str) and _RESULT_FILE.fullmatch(value)
    return keep.adopt(folder / value) if is_file else value

"""One worker process, given one job at a time, with deadlines enforced from outside."""

import contextlib
import re
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from trtcompat.environments.children import Children, signal_group
from trtcompat.environments.provision import clean_variables
from trtcompat.errors import MachineError
from trtcompat.protocol import DISK_FULL_EXIT, EVENTS, REQUEST, Step, wire
from trtcompat.protocol.jobs import Event, Failure, Reply, Request, WorkerBug, WorkerDidNotStart
from trtcompat.store.bug_log import log_bug
from trtcompat.store.files import Blobs, is_nearly_full, link_or_copy

OnEvent = Callable[[Event], None]
_START_SECONDS = 600
_STACK_SECONDS = 3
_LOG_BYTES = 20_000
_RESULT_FILE = re.compile(r"\d+\.out")


class Worker:
    """Started on demand, and again after it has died."""

    def __init__(self, command: list[str], variables: Mapping[str, str], work: Path, children: Children) -> None:
        self._command, self._variables, self._work, self._children = command, variables, work, children
        self._process: subprocess.Popen[bytes] | None = None
        self._log: Path | None = None
        self._log_start = 0

    def start(self) -> "subprocess.Popen[bytes]":
        if self._process is not None and self._process.poll() is not None:
            self.stop()
        if self._process is None:
            with tempfile.NamedTemporaryFile(dir=self._work, suffix=".log", delete=False) as log:
                self._log, self._log_start = Path(log.name), 0
                self._process = self._children.start(
                    self._command,
                    stdin=subprocess.PIPE,
                    stdout=log,
                    stderr=log,
                    bufsize=0,
                    # The same in every run, because the folder's path is compiled into TensorRT-RTX's kernels, and the
                    # driver's cache of them would otherwise never be hit.
                    cwd=self._work.parent,
                    env={**clean_variables(), **self._variables},
                )
        return self._process

    def stop(self, *, wait: bool = True) -> None:
        process, self._process = self._process, None
        if process is not None and process.stdin is not None:
            process.stdin.close()
            self._children.stop(process, wait=wait)

    def ask(
        self, request: Request[Reply], timeout: float, files: Mapping[str, Path], keep: Blobs, on_event: OnEvent | None
    ) -> Reply | Failure:
        """Do a job. `files` are put in its folder, and the files that its reply names are moved to `keep`.

        Each event renews the `timeout`.
        """
        folder = Path(tempfile.mkdtemp(prefix="job-", dir=self._work))

        def adopt(name: str) -> str:
            if not _RESULT_FILE.fullmatch(name):
                raise wire.ProtocolError(f"a reply names {name!r}, which is not a file that its job wrote")
            return keep.adopt(folder / name)

        try:
            for name, path in files.items():
                link_or_copy(path, folder / name)
            (folder / REQUEST).write_text(wire.encode(request), encoding="ascii")
            (folder / EVENTS).touch()
            kinds = [request.reply_type(), Failure, WorkerBug, *Event.__subclasses__()]
            answer: Reply | Failure = self._supervise(
                folder, timeout, lambda line: wire.decode(line, kinds, adopt), on_event
            )
        except BaseException:
            self.stop()
            raise
        finally:
            shutil.rmtree(folder, ignore_errors=True)
        if isinstance(answer, WorkerBug):
            self.stop()
            return WorkerBug(answer.kind, log_bug(answer.message, answer.traceback))
        return answer

    def output(self) -> str:
        """The end of what the process has printed since its latest job began."""
        if self._log is None:
            return ""
        with self._log.open("rb") as log:
            log.seek(max(self._log_start, self._log.stat().st_size - _LOG_BYTES))
            return log.read().decode(errors="replace").partition("\nExtension modules:")[0].strip()

    def _supervise(self, folder: Path, timeout: float, read: Callable[[bytes], Any], on_event: OnEvent | None) -> Any:
        process = self.start()
        assert process.stdin is not None
        assert self._log is not None
        printed_before = self._log.stat().st_size
        with contextlib.suppress(BrokenPipeError):  # The process has died, which is reported below.
            process.stdin.write(bytes(folder) + b"\n")
        last_event, unfinished, has_started = time.monotonic(), b"", False
        self._log_start = 0
        with (folder / EVENTS).open("rb") as events:
            while True:
                has_exited = process.poll() is not None  # Asked first, so that its last events are read below.
                *lines, unfinished = (unfinished + events.read()).split(b"\n")
                for message in map(read, lines):
                    last_event, has_started, self._log_start = time.monotonic(), True, printed_before
                    if not isinstance(message, Event):
                        return message
                    if on_event:
                        on_event(message)
                self._children.check()
                quiet = time.monotonic() - last_event
                if has_exited:
                    return self._death(process, has_started)
                if quiet > (timeout if has_started else _START_SECONDS):
                    return self._time_out(process, has_started, quiet)
                time.sleep(min(0.001 + quiet / 100, 0.05))

    def _time_out(self, process: "subprocess.Popen[bytes]", has_started: bool, quiet: float) -> Failure:
        signal_group(process, signal.SIGABRT)  # faulthandler prints the stack.
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(_STACK_SECONDS)
        self.stop()
        if not has_started:
            return WorkerDidNotStart(Step.NOT_RUN, f"its worker did not start in {quiet:.0f} s")
        return Failure(Step.TIMED_OUT, f"no progress in {quiet:.0f} s")

    def _death(self, process: "subprocess.Popen[bytes]", has_started: bool) -> Failure:
        self.stop()
        if process.returncode == DISK_FULL_EXIT or is_nearly_full(self._work):
            raise MachineError(f"the disk that holds {self._work} is full. Free some space; finished work is kept.")
        ending = _ending(process.returncode)
        last_words = self.output().partition("Fatal Python error")[0].strip().rpartition("\n")[2]
        if not has_started:
            return WorkerDidNotStart(Step.NOT_RUN, f"its worker did not start: {last_words or ending}")
        after = f", after: {last_words[:300]}" if last_words else ""
        if process.returncode == -signal.SIGKILL:
            return Failure(Step.NOT_RUN, f"its worker was killed, perhaps for want of memory{after}")
        return Failure(Step.CRASHED, ending + after)


def _ending(code: int) -> str:
    number = -code if code < 0 else code - 128  # A launcher passes a signal on as 128 plus its number.
    names = {member.value: member.name for member in signal.Signals}
    return f"the process died of {names[number]}" if number in names else f"the process exited with code {code}"

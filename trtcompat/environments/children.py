"""Child processes, each in a process group of its own, and the one switch that stops them all."""

import contextlib
import os
import signal
import subprocess
import threading
from collections.abc import Sequence
from typing import Any


class Cancelled(BaseException):
    """The run is being stopped. Not an Exception, so that nothing takes it for a result."""


class Children:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._live: set[subprocess.Popen[bytes]] = set()
        self._cancelled = False

    def start(self, command: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
        with self._lock:
            self.check()
            process = subprocess.Popen(command, start_new_session=True, **options)
            self._live.add(process)
        return process

    def stop(self, process: "subprocess.Popen[bytes]", *, wait: bool = True) -> None:
        signal_group(process, signal.SIGKILL)
        if wait:
            process.wait()
        else:
            threading.Thread(target=process.wait, daemon=True).start()
        with self._lock:
            self._live.discard(process)

    def run(self, command: Sequence[str], timeout: float, **options: Any) -> tuple[int, str]:
        """The exit code and all output. A program that is missing or too slow has failed like any other."""
        try:
            process = self.start(
                command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, **options
            )
        except OSError as error:
            return 127, f"{command[0]}: {error.strerror}"
        with process:
            try:
                output = process.communicate(timeout=timeout)[0].decode(errors="replace")
            except subprocess.TimeoutExpired:
                output = f"{command[0]} did not finish in {timeout:g} s"
            finally:
                self.stop(process)
        self.check()
        return process.returncode, output

    def cancel(self) -> None:
        with self._lock:
            self._cancelled = True
            for process in self._live:
                signal_group(process, signal.SIGKILL)

    def check(self) -> None:
        if self._cancelled:
            raise Cancelled


def signal_group(process: "subprocess.Popen[bytes]", number: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)

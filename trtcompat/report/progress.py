"""Signs of life on standard error during long work."""

import sys
import threading
import time

from trtcompat.text import printable

_LOG_EVERY_SECONDS = 10


class Progress:
    """Call it with a message. One that ends in a carriage return is passing: the next takes its place.

    A terminal shows the latest beside a clock. A log gets a line every few seconds.
    """

    def __init__(self) -> None:
        self._latest, self._began = "", time.monotonic()
        self._is_terminal = sys.stderr.isatty()
        self._lock, self._stopped = threading.Lock(), threading.Event()
        self._ticker = threading.Thread(target=self._tick, daemon=True)

    def __enter__(self) -> "Progress":
        self._ticker.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stopped.set()
        self._ticker.join()
        self._write("")

    def __call__(self, message: str) -> None:
        self._latest = printable(message.removesuffix("\r"))
        if not message.endswith("\r"):
            self._write(f"{self._latest}\n")

    def _tick(self) -> None:
        while not self._stopped.wait(0.25 if self._is_terminal else _LOG_EVERY_SECONDS):
            status = f"[{time.monotonic() - self._began:.0f} s] {self._latest}"
            self._write(status[:78] if self._is_terminal else f"{status}\n")

    def _write(self, text: str) -> None:
        with self._lock:
            sys.stderr.write(f"\r\x1b[K{text}" if self._is_terminal else text)
            sys.stderr.flush()

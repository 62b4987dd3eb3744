"""What the controller and a worker say to each other.

A job is a folder. The controller writes `request.json` and names the folder on the worker's standard input; the worker
appends lines to `events.jsonl` and writes numbered files of raw bytes. The last event is `done`: a job that ends
without it has crashed, whatever the exit code. Standard output is only a log, and nothing is ever pickled.
"""

import json
from pathlib import Path
from typing import Any

from trtcompat.text import TextEnum

REQUEST = "request.json"
EVENTS = "events.jsonl"
GPU_LOCK = "gpu.lock"
"""Beside the job folders. A worker holds it while it needs the GPU to itself."""
STARTED, DONE = "started", "done"
DISK_FULL_EXIT = 75
"""A worker's exit code when it cannot write, so that a full disk is not taken for a crash."""


class Depth(TextEnum):
    """How much of TensorRT was really exercised."""

    API = "api"
    BUILD = "build"
    EXECUTE = "execute"

    def reaches(self, other: "Depth") -> bool:
        return self.rank >= other.rank


class Outcome(TextEnum):
    """How a test ended."""

    PASSED = "passed"
    FAILED = "failed"
    VENDOR_FAULT = "vendor-fault"
    EXPECTED_FAILURE = "expected-failure"
    UNSUPPORTED = "unsupported"
    NOT_RUN = "not-run"
    CRASHED = "crashed"
    TIMED_OUT = "timed-out"

    @property
    def is_failure(self) -> bool:
        return self in (Outcome.FAILED, Outcome.CRASHED, Outcome.TIMED_OUT)


class Step(TextEnum):
    """How one step of checking a model ended."""

    OK = "ok"
    BAD_INPUT = "bad-input"
    PARSE_ERROR = "parse-error"
    BUILD_ERROR = "build-error"
    LOAD_ERROR = "load-error"
    RUN_ERROR = "run-error"
    CRASHED = "crashed"
    TIMED_OUT = "timed-out"
    NOT_RUN = "not-run"

    @property
    def is_failure(self) -> bool:
        """The release tried and failed. A time-out says nothing either way."""
        return self not in (Step.OK, Step.BAD_INPUT, Step.TIMED_OUT, Step.NOT_RUN)


class Job:
    """The worker's side of a job folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.request: dict[str, Any] = json.loads((folder / REQUEST).read_text(encoding="utf-8"))
        self._files = 0

    def emit(self, event: str, **fields: object) -> None:
        with (self.folder / EVENTS).open("a", encoding="utf-8") as events:
            events.write(json.dumps({"event": event, **fields}) + "\n")

    def new_file(self) -> Path:
        """Files are numbered because tensor names are not safe file names."""
        self._files += 1
        return self.folder / f"{self._files}.out"

"""The peak of this process's resident memory over a stretch of work."""

import contextlib
import re
from pathlib import Path


def reset_peak() -> None:
    with contextlib.suppress(OSError):  # Where the kernel does not allow it, the peak is that of the process's life.
        Path("/proc/self/clear_refs").write_text("5")


def peak_bytes() -> int:
    status = Path("/proc/self/status").read_text()
    found = re.search(r"VmHWM:\s*(\d+)", status) or re.search(r"VmRSS:\s*(\d+)", status)
    return int(found[1]) * 1024 if found else 0

"""What the benchmarks share: timing whole commands, and stating a ratio beside its target."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path

TRTCOMPAT = [sys.executable, "-m", "trtcompat"]


def run(command: Sequence[object], ok: Sequence[int] = (0,), cwd: object = None, **variables: object) -> str:
    env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", **{name: str(value) for name, value in variables.items()}}
    ended = subprocess.run(list(map(str, command)), env=env, cwd=cwd, capture_output=True, text=True, check=False)
    if ended.returncode not in ok:
        sys.exit(f"{command} gave exit code {ended.returncode}:\n{ended.stdout}\n{ended.stderr}")
    return ended.stdout


def has_executed(folder: Path, out: str = "trtcompat-report") -> bool:
    """Whether the last command in this folder ran its engines. `out` is where it wrote, from that folder."""
    return json.loads((folder / out / "report.json").read_text())["depth"] == "execute"


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def medians(rounds: int, *works: Callable[[], object]) -> list[float]:
    """Each in turn, so that a busy spell falls on all alike."""
    return [
        statistics.median(times) for times in zip(*([seconds(w) for w in works] for _ in range(rounds)), strict=True)
    ]


def state(what: str, measured: float, baseline: float, target: str, unit: str = "s") -> None:
    print(
        f"{what}: {measured:.4g} {unit} / {baseline:.4g} {unit} = {measured / baseline:.3g} (target {target})",
        flush=True,
    )

"""How fast `trtcompat scan` is, as ratios measured in one run.

python benchmarks/scan.py [REPOSITORY...] [--from 10.16] [--to 11] [--repeat 5] [--against CHECKOUT]

With --against, each repository is only compared with the scan in another checkout of trtcompat, in CPU seconds.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from trtcompat.scan.files import discover

BARE_PARSE = """
import ast, pathlib, sys, warnings
warnings.simplefilter("ignore")
for file in pathlib.Path(sys.argv[1]).rglob("*.py"):
    try:
        ast.parse(file.read_bytes())
    except (SyntaxError, ValueError, OSError):
        pass
"""
ONE_FILE = Path(__file__).parents[1] / "tests/scan/data/cases/precision-flags.py"
FACTOR = 10
NAMESAKE = "import tensorrt as trt\ndef build(config):\n    config.set_flag(trt.BuilderFlag.FP16)\n"


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float


def measure(command: list[str]) -> Cost:
    """Of a whole process, start-up included."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *command], stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode not in (0, 1, 3):
        raise SystemExit(f"{command} failed with exit code {process.returncode}")
    return Cost(time.perf_counter() - start, usage.ru_maxrss / 1024)


def alternate(first: list[str], second: list[str], repeat: int) -> tuple[Cost, Cost]:
    """Medians. The two take turns, so that a busy machine slows both alike; the first turn only warms the caches."""
    turns = [(measure(first), measure(second)) for _ in range(repeat + 1)][1:]
    one, other = (
        Cost(statistics.median(cost.seconds for cost in costs), statistics.median(cost.megabytes for cost in costs))
        for costs in zip(*turns, strict=True)
    )
    return one, other


def cpu_seconds(checkout: Path, repository: Path, source: str, target: str) -> float:
    command = [sys.executable, "-m", "trtcompat", "scan", ".", "--from", source, "--to", target]
    variables = {**os.environ, "PYTHONPATH": str(checkout.resolve())}
    before = os.times()
    ended = subprocess.run(command, cwd=repository, env=variables, stdout=subprocess.DEVNULL, check=False)
    if ended.returncode not in (0, 1, 3):
        raise SystemExit(f"the scan in {checkout} failed with exit code {ended.returncode}")
    return sum(os.times()[2:4]) - sum(before[2:4])


def copy_project(repository: Path, folder: Path) -> None:
    for file in discover([repository], known_kinds=True):
        if file.is_file():
            copy = folder / file.relative_to(repository)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)


def row(title: str, ours: float, theirs: float, unit: str, limit: float) -> None:
    ratio = ours / theirs
    verdict = "within" if ratio <= limit else "OVER"
    print(f"{title:<58}{ours:8.2f} /{theirs:7.2f} {unit:<2} = {ratio:5.2f}  {verdict} {limit:g}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repositories", nargs="*", type=Path, help="the first is also scanned at ten times its size")
    parser.add_argument("--from", dest="source", default="10.16")
    parser.add_argument("--to", dest="target", default="11")
    parser.add_argument("--repeat", type=int, default=5)
    parser.add_argument("--against", type=Path)
    options = parser.parse_args()
    if options.against:
        for repository in options.repositories:
            checkouts, move = (Path(__file__).parents[1], options.against), (options.source, options.target)
            turns = [[cpu_seconds(one, repository, *move) for one in checkouts] for _ in range(options.repeat)]
            now, before = map(statistics.median, zip(*turns, strict=True))
            row(f"{repository.name} / the other checkout", now, before, "s", 1.5)
        return

    def scan(path: Path) -> list[str]:
        return ["-m", "trtcompat", "scan", str(path), "--from", options.source, "--to", options.target]

    ours, numpy = alternate(scan(ONE_FILE), ["-c", "import numpy"], 3 * options.repeat)
    row("one file / import numpy", ours.seconds, numpy.seconds, "s", 3)
    with tempfile.TemporaryDirectory() as many, tempfile.TemporaryDirectory() as few:
        for folder, count in ((many, 5000), (few, 500)):
            for index in range(count):
                Path(folder, f"m{index}.py").write_text(NAMESAKE)
        large, small = alternate(scan(Path(many)), scan(Path(few)), min(options.repeat, 3))
    row("5,000 files that share a function name / 500", large.seconds, small.seconds, "s", 12)
    if not options.repositories:
        return
    for repository in options.repositories:
        ours, parse = alternate(scan(repository), ["-c", BARE_PARSE, str(repository)], options.repeat)
        size = sum(file.stat().st_size for file in repository.rglob("*.py") if file.is_file()) / 1e6
        row(f"{repository.name} ({size:.1f} MB of Python) / ast.parse", ours.seconds, parse.seconds, "s", 1)
    with tempfile.TemporaryDirectory() as folder:
        for index in range(FACTOR):
            copy_project(options.repositories[0], Path(folder, f"copy{index}"))
        large, small = alternate(scan(Path(folder)), scan(Path(folder, "copy0")), min(options.repeat, 3))
    title = f"{options.repositories[0].name}, {FACTOR} copies / one"
    row(f"{title}: time", large.seconds, small.seconds, "s", FACTOR)
    row(f"{title}: peak memory", large.megabytes, small.megabytes, "MB", FACTOR)


if __name__ == "__main__":
    main()

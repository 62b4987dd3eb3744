"""The controller's peak memory: from 10 to 100 models, and with a large output. The last needs a GPU.

python benchmarks/memory.py
"""

import sys
import tempfile
from pathlib import Path

import networks
from timing import has_executed, run, state

# The process's own peak, without its workers'.
CONTROLLER = """
import atexit, pathlib
from trtcompat.cli import main
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]))
main()
"""
LARGE_MIB = 512


def peak_mib(folder: Path, *arguments: object) -> tuple[float, bool]:
    check = ["check", *arguments, "--from", "rtx-1.4", "--to", "rtx-1.6", "--no-cache", "--require", "build"]
    output = run([sys.executable, "-c", CONTROLLER, *check, "--checks", "outputs"], cwd=folder)
    return int(output.split()[-1]) / 1024, has_executed(folder)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        models = networks.small_models(folder / "small", 100)
        (few, executed), (many, _) = peak_mib(folder, *models[:10]), peak_mib(folder, *models)
        state(f"100 models / 10 models, {'executed' if executed else 'built only'}", many, few, "flat", "MiB")
        if not executed:
            print("large output: not run, since there is no GPU")
            return
        graph, shape = networks.Graph(), [LARGE_MIB, 1024, 256]
        large, _ = peak_mib(folder, graph.save(folder / "large.onnx", shape, graph.add("Tanh", "x"), shape))
        state("growth with a large output / that output", large - few, LARGE_MIB, "under 2", "MiB")


if __name__ == "__main__":
    main()

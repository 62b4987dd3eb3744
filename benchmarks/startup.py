"""The cost of importing trtcompat, and of a warm `nox -s trt10 trt11` with no GPU.

python benchmarks/startup.py
"""

import statistics
import sys
import tempfile
from pathlib import Path

from timing import medians, run, state

REPOSITORY = Path(__file__).parents[1]
IMPORT = """
import sys, time
began = time.perf_counter()
import {0}
print(time.perf_counter() - began, *(name for name in sys.modules if name.startswith(("tensorrt", "cuda", "numpy"))))
"""


def import_seconds(module: str) -> tuple[float, list[str]]:
    answers = [run([sys.executable, "-c", IMPORT.format(module)]).split() for _ in range(15)]
    return statistics.median(float(answer[0]) for answer in answers), answers[0][1:]


def main() -> None:
    (ours, heavy), (numpy, _) = import_seconds("trtcompat"), import_seconds("numpy")
    state("import trtcompat / import numpy", ours, numpy, "at most 0.5")
    print(f"TensorRT, CUDA and numpy modules that it imports: {heavy or 'none'}")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "test_one.py").write_text("def test_one():\n    assert 1 + 1 == 2\n")

        def nox() -> None:
            command = [sys.executable, "-m", "nox", "-s", "trt10", "trt11", "--", "--out", f"{folder}/out"]
            run(command, cwd=REPOSITORY, CUDA_VISIBLE_DEVICES="")

        def pytest() -> None:
            # Without plugins, which only makes the baseline faster.
            run([sys.executable, "-m", "pytest", "-q"], cwd=folder, PYTEST_DISABLE_PLUGIN_AUTOLOAD=1)

        nox()
        whole, one_test = medians(9, nox, pytest)
    state("warm nox, per session / one-test pytest", whole / 2, one_test, "at most 4")


if __name__ == "__main__":
    main()

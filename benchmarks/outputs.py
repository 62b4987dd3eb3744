"""Comparing outputs from RTX 1.4 to 1.6: trtcompat, Polygraphy and the bare TensorRT calls. Needs a GPU.

Environments are warm and result caches cold.

python benchmarks/outputs.py [ROUNDS [resnet]]
"""

import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import networks
from timing import TRTCOMPAT, has_executed, run, seconds, state

MATRIX = "".join(
    f'[env.{name}]\ntensorrt = "rtx-{v}"\npackages = ["polygraphy"]\n' for name, v in (("a", 1.4), ("b", 1.6))
)


class Bench:
    def __init__(self, folder: Path) -> None:
        self.folder, self.cache = folder, folder / "cache"
        (folder / "trtcompat.toml").write_text(MATRIX)
        warm_up = networks.small_models(folder / "warm", 1)
        self.check(warm_up)
        environments = self.cache / "v1" / "environments"
        found = (next(environments.glob(f"*/lib/*/site-packages/tensorrt_rtx_cu*_libs-{v}.*")) for v in ("1.4", "1.6"))
        self.programs = [path.parents[3] / "bin" for path in found]
        self.polygraphy(warm_up)

    def check(self, models: list[Path]) -> None:
        command = [*TRTCOMPAT, "check", *models, "--from", "a", "--to", "b", "--checks", "outputs"]
        summary = run(command, ok=(0, 3), cwd=self.folder, TRTCOMPAT_CACHE=self.cache)
        if not has_executed(self.folder):
            sys.exit(summary)

    def polygraphy(self, models: list[Path]) -> None:
        for model in models:
            for programs, verb in zip(self.programs, ("save", "load"), strict=True):
                files = [f"--{verb}-inputs", "inputs.json", f"--{verb}-outputs", "outputs.json"]
                command = [programs / "polygraphy", "run", model, "--trt", *files, "--atol", "1"]
                log = run(command, ok=(0, 1), cwd=self.folder, POLYGRAPHY_USE_TENSORRT_RTX=1)
            if "Accuracy Comparison" not in log:  # A mismatch is as good for timing; a failure to run is not.
                sys.exit(log)

    def bare(self, models: list[Path]) -> None:
        script, env = (
            Path(__file__).with_name("bare.py"),
            {**os.environ, "PYTHONPATH": "", "PYTHONDONTWRITEBYTECODE": ""},
        )
        both = [subprocess.Popen([programs / "python", script, *models], env=env) for programs in self.programs]
        if any(process.wait() for process in both):
            sys.exit("the bare calls failed")

    def measure(self, models: list[Path], rounds: int) -> list[float]:
        def one_round() -> list[float]:
            shutil.rmtree(self.cache / "v1" / "results")
            return [
                seconds(lambda work=work: work(models)) for work in (self.check, self.check, self.bare, self.polygraphy)
            ]

        return [statistics.median(times) for times in zip(*(one_round() for _ in range(rounds)), strict=True)]


def main() -> None:
    rounds = int(sys.argv[1]) if sys.argv[1:] else 3
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        resnet, small = [networks.resnet50(folder / "resnet50.onnx")], networks.small_models(folder / "small", 20)
        bench = Bench(folder)
        first, again, bare, polygraphy = bench.measure(resnet, rounds)
        state("ResNet-50, trtcompat / bare calls", first, bare, "at most 1.2")
        state("ResNet-50, Polygraphy / trtcompat", polygraphy, first, "none")
        state("ResNet-50, rerun / first run", again, first, "at most 0.1")
        if sys.argv[2:]:
            return
        first, again, bare, polygraphy = bench.measure(small, 1)
        state("20 small models, trtcompat / bare calls", first, bare, "none")
        state("20 small models, Polygraphy / trtcompat", polygraphy, first, "none")
        state("20 small models, rerun / first run", again, first, "at most 0.1")


if __name__ == "__main__":
    main()

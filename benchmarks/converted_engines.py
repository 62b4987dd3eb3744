"""Whether the engines of `trtcompat convert`'s FP16 models match their originals, and how much faster they are.

    python benchmarks/converted_engines.py DIR WORK [NAME ...]

It needs a GPU. DIR is what converting_models.py wrote, and the runs are kept in WORK. Both engines are built by
TensorRT-RTX 1.6, and run on inputs that the conversion has not seen.
"""

import argparse
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import onnx
from timing import TRTCOMPAT, run

ITSELF = ("--from", "rtx-1.6", "--to", "rtx-1.6")


def without_unnamed_dimensions(model: Path, work: Path) -> Path:
    """Paddle's exporter calls every open dimension `?`, and TensorRT takes dimensions of one name to be equal."""
    loaded = onnx.load(model)
    unnamed = [size for one in loaded.graph.input for size in one.type.tensor_type.shape.dim if size.dim_param == "?"]
    for size in unnamed:
        size.Clear()
    if unnamed:
        onnx.save(loaded, work / model.name)
    return work / model.name if unnamed else model


def check(given: Path, work: Path, checks: str) -> str:
    model = without_unnamed_dimensions(given, work)
    converted, out = work / f"{model.stem}.fp16.onnx", work / model.stem
    if not converted.exists():
        samples = given.with_suffix(".seen")
        run(
            [
                *TRTCOMPAT,
                "convert",
                model,
                "--precision",
                "fp16",
                "--inputs",
                samples,
                "--output",
                converted,
                *ITSELF[2:],
            ]
        )
    options = ["--to-model", converted, "--inputs", given.with_suffix(".unseen"), "--checks", checks, "--out", out]
    run([*TRTCOMPAT, "check", model, *ITSELF, *options], ok=(0, 1, 3))
    report = json.loads((out / "report.json").read_text())
    answers, rules = report["models"][0]["answers"], sorted({one["rule"] for one in report["findings"]})
    return f"{model.stem}: {report['verdict']} {rules}; " + "; ".join(answers[one] for one in checks.split(","))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("work", type=Path, metavar="WORK")
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--checks", default="outputs,precision,latency")
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)
    names = given.names or sorted(folder.stem for folder in given.folder.glob("*.seen"))
    with ThreadPoolExecutor(len(names)) as pool:  # The checks take turns on the GPU by themselves.
        for line in pool.map(lambda name: check(given.folder / f"{name}.onnx", given.work, given.checks), names):
            print(line, flush=True)


if __name__ == "__main__":
    main()

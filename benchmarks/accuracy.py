"""How often `trtcompat check` is right about real models' outputs, with Polygraphy's comparator beside it. Needs a GPU.

python benchmarks/accuracy.py MODELS WORK [--full ENVIRONMENT --matrix FILE] [--only NAME...]

MODELS is what public_models.py wrote, and the runs are kept in WORK. A model that TensorRT-RTX cannot build is checked
only if --full names an environment or a release of full TensorRT. Polygraphy must be installed.
"""

import argparse
import itertools
import json
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import model_edits
import numpy as np
import onnx
from timing import TRTCOMPAT, has_executed, run

OLD, NEW = "rtx-1.4", "rtx-1.6"
MUST_CATCH_FROM = 2.5
"""A planted fault must be caught if it makes the error this many times the old one."""
_TOLERANCES = [factor * 10.0**power for power in range(-5, 1) for factor in (1, 2, 5)]
_VIEWS = {
    "mirrored": lambda images: images[..., ::-1],
    "shifted": lambda images: np.roll(images, (5, 3), axis=(-2, -1)),
    "dimmed": lambda images: images * np.float32(0.7),
}
"""Other inputs for a pair of engines that took long to build."""


@dataclass(frozen=True)
class Pair:
    model: str
    label: str
    source: str
    target: str
    old_file: str
    new_file: str
    precision: str = ""
    is_faulty: bool = False
    view: str = ""


@dataclass(frozen=True)
class Result:
    pair: Pair
    folder: Path
    alarm: str
    """"break", "doubt" for a warning or an open question about the values, or empty."""
    ratio: float
    """The new error over the old, at the output where that is largest."""
    answer: str


def write_variants(models: Path, work: Path, name: str) -> list[str]:
    """Write the model in FP32 and FP16, and each with each planted fault. Returns the faults' names."""
    model = onnx.load(models / f"{name}.onnx")
    faults: list[str] = []
    for precision, graph in (
        ("tf32", model),
        ("fp16", model_edits.to_fp16(model, dict(np.load(models / f"{name}.npz")))),
    ):
        edited = model_edits.planted_faults(graph)
        faults = list(edited)
        for variant, content in {precision: graph, **{f"{precision}-{k}": v for k, v in edited.items()}}.items():
            if not (work / f"{name}.{variant}.onnx").exists():
                onnx.save(content, work / f"{name}.{variant}.onnx")
    return faults


def pairs_under_rtx(name: str, faults: list[str]) -> Iterator[Pair]:
    for precision in ("tf32", "fp16"):
        yield Pair(name, f"{precision} upgrade", OLD, NEW, precision, precision)
        yield Pair(name, f"{precision} downgrade", NEW, OLD, precision, precision)
        for fault in faults:
            yield Pair(name, f"{precision} {fault}", OLD, NEW, precision, f"{precision}-{fault}", is_faulty=True)
    yield Pair(name, "conversion to fp16", OLD, NEW, "tf32", "fp16")


def pairs_under_full(name: str, faults: list[str], full: str) -> Iterator[Pair]:
    """Fewer, since each build takes long. Two builds of one release differ, because their tactics are timed."""
    for label, flag in (("tf32", ""), ("fp16 flag", "fp16")):
        for pair in (
            Pair(name, f"{label}, built twice", full, full, "tf32", "tf32", flag),
            Pair(name, f"{label} {faults[0]}", full, full, "tf32", f"tf32-{faults[0]}", flag, is_faulty=True),
        ):
            yield pair
            yield from (replace(pair, label=f"{pair.label}, {view}", view=view) for view in _VIEWS)


def inputs_of(pair: Pair, models: Path, work: Path) -> Path:
    original = models / f"{pair.model}.npz"
    if not pair.view:
        return original
    altered = work / f"{pair.model}.{pair.view}.npz"
    np.savez(altered, **{name: _VIEWS[pair.view](images) for name, images in np.load(original).items()})
    return altered


def check(pair: Pair, models: Path, work: Path, options: list[str]) -> Result:
    out = work / "runs" / f"{pair.model} {pair.label}".replace(",", "").replace(" ", "-")
    command = [
        *TRTCOMPAT,
        "check",
        work / f"{pair.model}.{pair.old_file}.onnx",
        "--from",
        pair.source,
        "--to",
        pair.target,
    ]
    command += ["--inputs", inputs_of(pair, models, work), "--checks", "outputs", "--out", out, *options]
    command += ["--to-model", work / f"{pair.model}.{pair.new_file}.onnx"] if pair.new_file != pair.old_file else []
    summary = run([*command, *(["--precision", pair.precision] if pair.precision else [])], ok=(0, 1, 3))
    if not has_executed(out.parent, out.name):
        sys.exit(f"{pair.model}, {pair.label}: its engines did not run, so there is nothing to measure.\n{summary}")
    return read_result(pair, out)


def read_result(pair: Pair, out: Path) -> Result:
    report = json.loads((out / "report.json").read_text())
    (model,) = report["models"]
    rules = [(one["rule"], one["severity"]) for one in report["findings"]]
    alarm = (
        "break"
        if ("outputs-changed", "error") in rules
        else "doubt"
        if rules or report["verdict"] != "compatible"
        else ""
    )
    ratios = [
        one["new_error"] / one["old_error"] if one["old_error"] else np.inf
        for one in model["accuracy"]
        if one["new_error"]
    ]
    return Result(pair, out, alarm, max(ratios, default=1), model["answers"]["outputs"])


def stored_outputs(folder: Path) -> list[dict[str, np.ndarray]]:
    """The old release's outputs and the new one's."""
    (seen,) = json.loads((folder / "run.json").read_text())["comparisons"]
    return [
        {
            name: np.fromfile(folder / "tensors" / tensor["blob"], tensor["dtype"]).reshape(tensor["shape"])
            for tensors in seen[side]["ran"]["outputs"].values()
            for name, tensor in tensors.items()
        }
        for side in ("source", "target")
    ]


def best_tolerance(results: list[Result]) -> tuple[float, float]:
    """The atol and rtol with which a value-by-value comparison would be wrong least often, chosen with hindsight."""
    mistakes = dict.fromkeys(itertools.product(_TOLERANCES, [0, *_TOLERANCES]), 0)
    for result in results:
        old, new = stored_outputs(result.folder)
        for rtol in (0, *_TOLERANCES):
            needed = max(
                (np.abs(old[name] - new[name]) - rtol * np.abs(new[name])).max(initial=0)
                if old[name].shape == new[name].shape
                else np.inf
                for name in old
            )
            for atol in _TOLERANCES:
                mistakes[atol, rtol] += (not needed <= atol) != result.pair.is_faulty
    return min(mistakes, key=mistakes.__getitem__)


def polygraphy_objects(result: Result, **tolerance: float) -> bool:
    from polygraphy.comparator import IterationResult, SimpleCompareFunc
    from polygraphy.logger import G_LOGGER

    G_LOGGER.module_severity = G_LOGGER.CRITICAL
    old, new = (IterationResult(outputs, runner_name="release") for outputs in stored_outputs(result.folder))
    with np.errstate(all="ignore"):
        return not all(SimpleCompareFunc(**tolerance)(old, new).values())


def summarise(results: list[Result]) -> None:
    harmless = [one for one in results if not one.pair.is_faulty]
    large = [one for one in results if one.pair.is_faulty and one.ratio >= MUST_CATCH_FROM]
    small = [one for one in results if one.pair.is_faulty and one.ratio < MUST_CATCH_FROM]
    atol, rtol = best_tolerance(harmless + large)
    judges = {
        "trtcompat": lambda one: one.alarm == "break" if one.pair.is_faulty else bool(one.alarm),
        "Polygraphy, defaults": polygraphy_objects,
        f"Polygraphy, atol={atol:g} rtol={rtol:g}": lambda one: polygraphy_objects(one, atol=atol, rtol=rtol),
    }
    for name, objects in judges.items():
        false, caught, also = (sum(map(objects, group)) for group in (harmless, large, small))
        print(
            f"{name}: {false} false alarms in {len(harmless)} harmless pairs; caught {caught} of {len(large)} faults "
            f"of {MUST_CATCH_FROM} times the old error or more, and {also} of {len(small)} smaller ones"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path)
    parser.add_argument("work", type=Path)
    parser.add_argument("--full", default="")
    parser.add_argument("--matrix")
    parser.add_argument("--only", nargs="+")
    given = parser.parse_args()
    given.work.mkdir(parents=True, exist_ok=True)

    def one_model(entry: dict[str, str]) -> list[Result]:
        name, options = entry["name"], ["--matrix", given.matrix] if given.matrix else []
        if entry["needs_full_tensorrt"] and not given.full:
            print(f"{name}: not run, because it needs --full")
            return []
        faults = write_variants(given.models, given.work, name)
        pairs = (
            pairs_under_full(name, faults, given.full)
            if entry["needs_full_tensorrt"]
            else pairs_under_rtx(name, faults)
        )
        results = []
        for pair in pairs:
            results.append(result := check(pair, given.models, given.work, options))
            print(f"{name}, {pair.label}: {result.alarm or 'same'}, {result.ratio:.2f}x; {result.answer}", flush=True)
        return results

    entries = json.loads((given.models / "models.json").read_text())
    chosen = [entry for entry in entries if not given.only or entry["name"] in given.only]
    with ThreadPoolExecutor(len(chosen)) as pool:
        summarise([result for results in pool.map(one_model, chosen) for result in results])


if __name__ == "__main__":
    main()

"""`trtcompat report`: merge stored runs, and judge them again."""

import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec

from trtcompat.compare.results import Report
from trtcompat.errors import InputError
from trtcompat.matrix.model import override
from trtcompat.protocol import Depth
from trtcompat.report import render_files
from trtcompat.store.files import Blobs
from trtcompat.store.observations import Cell, Comparison, Model, Run, Scan
from trtcompat.store.runs import RUN_FILE, RunDirectory, new_run, read_stored
from trtcompat.workflows.check import is_side
from trtcompat.workflows.run import in_release_order
from trtcompat.workflows.session import Options, Published, publish


def merge(paths: Sequence[Path], source: str, target: str, overrides: dict[str, Any], options: Options) -> Published:
    if len(paths) == 1 and paths[0].is_file() and paths[0].name != RUN_FILE and not _has_its_run(paths[0]):
        return _render_again(paths[0], bool(source or target or overrides or options.require), options.out)
    directories = [RunDirectory.holding(path) for path in paths]
    runs = [directory.load() for directory in directories]
    pairs = list(dict.fromkeys((run.source, run.target) for run in runs if run.target)) or [("", "")]
    source, target = source or pairs[0][0], target or pairs[-1][1]
    comparisons = [one for run in runs for one in run.comparisons]
    _require_same_models(comparisons)
    comparisons = [_with_settings(one, overrides) for one in _paired(comparisons, source, target)]
    commands = {run.command for run in runs}
    scan = _merged_scan(runs, source, target)
    merged = new_run(
        commands.pop() if len(commands) == 1 else "upgrade" if scan else "report",
        source=source,
        target=target,
        require=options.require or _merged_requirement(runs),
        unfinished=_distinct(reason for run in runs for reason in run.unfinished),
        bad_inputs={name: problem for run in runs for name, problem in run.bad_inputs.items()},
        cells=_merged_cells(runs),
        comparisons=tuple(comparisons),
        bisections=_distinct(bisection for run in runs for bisection in run.bisections),
        scan=scan,
        waivers=_distinct([*options.matrix.waivers, *(waiver for run in runs for waiver in run.waivers)]),
    )
    out = RunDirectory(options.out)
    if len(runs) > 1 and any(directory.folder.resolve() == options.out.resolve() for directory in directories):
        raise InputError(f"the merged run would replace {options.out}, one of its parts: give another --out.")
    out.check_writable()
    with tempfile.TemporaryDirectory(dir=options.out, prefix=".merging-") as scratch:
        tensors = Blobs(Path(scratch))
        for directory, run in zip(directories, runs, strict=True):
            for digest in run.blobs():
                tensors.copy_in(digest, directory.tensors.path(digest))
        return publish(merged, tensors, options.out)


def _has_its_run(file: Path) -> bool:
    return file.name in ("report.json", "report.html", "report.md", "junit.xml") and file.with_name(RUN_FILE).exists()


def _render_again(file: Path, is_judging: bool, out: Path) -> Published:
    """A report.json on its own holds judgements but no observations."""
    report = read_stored(file, Report)
    if is_judging:
        raise InputError(f"{file} can be shown, but judging it again needs the {RUN_FILE} that was beside it.")
    if (out / RUN_FILE).exists():
        raise InputError(f"{out} holds another run: give another --out.")
    RunDirectory(out).write(render_files(report))
    return Published(report, report.verdict.exit_code, out)


def _distinct(items: Iterable[Any]) -> tuple[Any, ...]:
    return tuple({msgspec.json.encode(item): item for item in items}.values())


def _merged_requirement(runs: Sequence[Run]) -> Depth | None:
    """The deepest that a part stated, or that a cell was held to by its hardware and missed."""
    stated = [run.require for run in runs if run.require]
    missed = [
        cell.allowed
        for run in runs
        for cell in run.cells
        if not run.require and cell.depth and not cell.depth.reaches(cell.allowed)
    ]
    return max(stated + missed, key=lambda depth: depth.rank) if stated else None


def _merged_cells(runs: Sequence[Run]) -> tuple[Cell, ...]:
    cells = _distinct(cell for run in runs for cell in run.cells)
    return cells if any(run.target for run in runs) else in_release_order(cells)


def _merged_scan(runs: Sequence[Run], source: str, target: str) -> Scan | None:
    scans = [run.scan for run in runs if run.scan]
    for run in runs:
        if run.scan and (run.source, run.target) != (source, target):
            raise InputError(
                f"one run scanned for {run.source} to {run.target}, not {source} to {target}: leave it out."
            )
    if not scans:
        return None
    return Scan(
        findings=_distinct(finding for scan in scans for finding in scan.findings),
        gaps=_distinct(gap for scan in scans for gap in scan.gaps),
        complete=all(scan.complete for scan in scans),
        file_count=max(scan.file_count for scan in scans),
    )


def _require_same_models(comparisons: Sequence[Comparison]) -> None:
    first: dict[str, Model] = {}
    for model in (one.model for one in comparisons):
        known = first.setdefault(model.name, model)
        if (known.source.identity, known.target.identity) != (model.source.identity, model.target.identity):
            raise InputError(f"the runs checked different files as {model.name}: make them again from one commit.")
        if list(known.feeds.cases.values()) != list(model.feeds.cases.values()):
            raise InputError(f"the runs gave {model.name} different inputs: make them with the same shapes and seed.")


def _paired(comparisons: Sequence[Comparison], source: str, target: str) -> list[Comparison]:
    """Comparisons from `source` to `target`. Where no run made one, its halves are taken from two runs."""
    direct = list(_distinct(one for one in comparisons if is_side(one.source, source) and is_side(one.target, target)))
    for name in dict.fromkeys(one.model.name for one in comparisons):
        covered = {one.place.gpu_name for one in direct if one.model.name == name}
        own = [one for one in comparisons if one.model.name == name]
        olds = [(one, side) for one in own for side in (one.source, one.target) if is_side(side, source)]
        news = {
            one.place.gpu_name: (one, side) for one in own for side in (one.source, one.target) if is_side(side, target)
        }
        if not (olds and news):
            missing = target if olds else source
            raise InputError(f"no run has {name} under {missing}, so these runs are of different models or releases.")
        for gpu_name, (comparison, new) in news.items():
            if gpu_name not in covered:
                old = next((side for one, side in olds if one.place.gpu_name == gpu_name), olds[0][1])
                apart = {"timings": None, "engine_load": None, "trace": None}
                direct.append(msgspec.structs.replace(comparison, source=old, target=new, **apart))
    return direct


def _with_settings(comparison: Comparison, overrides: dict[str, Any]) -> Comparison:
    model = msgspec.structs.replace(comparison.model, settings=override(comparison.model.settings, overrides))
    return msgspec.structs.replace(comparison, model=model)

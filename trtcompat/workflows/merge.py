"""`trtcompat report`: merge stored runs, and judge them again."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from trtcompat.compare.results import Report
from trtcompat.compare.suites import in_release_order
from trtcompat.errors import InputError
from trtcompat.matrix import Matrix, load_matrix
from trtcompat.matrix.loading import nearest_matrix
from trtcompat.matrix.model import override
from trtcompat.protocol import Depth
from trtcompat.report import render_files
from trtcompat.store.files import Blobs, encode_json
from trtcompat.store.implied_plan import plan_of, planned_as
from trtcompat.store.observations import Cell, Comparison, Model, Origin, Past, PrecisionFlag, Run, Scan, Side
from trtcompat.store.runs import PREVIOUS_RUN_FILE, REPORT_FILES, RUN_FILE, RunDirectory, new_run, read_stored
from trtcompat.store.settings import Waiver
from trtcompat.workflows.baseline import is_side
from trtcompat.workflows.options import Options
from trtcompat.workflows.publishing import Published, begin, claiming, publish

_T = TypeVar("_T")


def merge(paths: Sequence[Path], source: str, target: str, overrides: dict[str, Any], options: Options) -> Published:
    """Every part's plan and observations go into the merged run, so it is compatible only if each part is."""
    if len(paths) == 1 and _is_a_lone_report(paths[0]):
        return _render_again(paths[0], bool(source or target or overrides or options.require), options.out)
    directories = [RunDirectory.holding(path) for path in paths]
    in_place = options.out and any(one.folder.resolve() == options.out.resolve() for one in directories)
    if in_place and len(paths) > 1:
        raise InputError(f"the merged run would replace {options.out}, one of its parts: give another --out.")
    with claiming(options.out):
        if not in_place:
            begin(new_run("report", source=source, target=target), options.out)
        parts = [(directory, directory.load()) for directory in directories]
        merged = _merged(_distinct(run for _, run in parts), source, target, overrides, options.require)
        merged = msgspec.structs.replace(merged, waivers=_current_waivers(parts, options.matrix))
        if options.matrix.file:
            merged = msgspec.structs.replace(merged, matrix_file=str(options.matrix.file.absolute()))
        with tempfile.TemporaryDirectory(dir=options.out, prefix=".merging-") as scratch:
            tensors = Blobs(Path(scratch))
            for directory, run in parts:
                for digest in run.blobs():
                    tensors.copy_in(digest, directory.tensors.path(digest))
            return publish(merged, tensors, options.out, keep_past=len(parts) == 1)


def _merged(runs: Sequence[Run], source: str, target: str, overrides: dict[str, Any], require: Depth | None) -> Run:
    """Unless told, the move is from the first part's release to the last other one that a part moves to."""
    source = source or next((run.source for run in runs if run.target), "")
    target = target or next((run.target for run in reversed(runs) if run.target not in ("", source)), source)
    stored = [one for run in runs for one in run.comparisons]
    _require_same_models(stored)
    crossed = list(_across_runs(stored, source, target))
    commands, scan = {run.command for run in runs}, _merged_scan(runs, source, target)
    return new_run(
        commands.pop() if len(commands) == 1 else "upgrade" if scan else "report",
        source=source,
        target=target,
        require=require or _merged_requirement(runs),
        plan=(*(item for run in runs for item in plan_of(run)), *map(planned_as, crossed)),
        unfinished=_distinct(reason for run in runs for reason in run.unfinished),
        bad_inputs={name: problem for run in runs for name, problem in run.bad_inputs.items()},
        cells=_merged_cells(runs),
        comparisons=tuple(_with_settings(one, overrides) for one in (*crossed, *stored)),
        bisections=_distinct(bisection for run in runs for bisection in run.bisections),
        scan=scan,
        programs=tuple(program for run in runs for program in run.programs),
        matrix_file=runs[0].matrix_file,
        origin=_merged_origin(runs, source, target),
        past=runs[0].past if len(runs) == 1 else Past(removed_flags=_removed_flags(runs)),
    )


def _merged_origin(runs: Sequence[Run], source: str, target: str) -> Origin | None:
    """That of the part with the scan, or of the first. It keeps only what is true of the merged run too."""
    origins = [(run, run.origin) for run in sorted(runs, key=lambda run: run.scan is None) if run.origin]
    if not origins:
        return None
    run, origin = origins[0]
    if commits := [other.commit for _, other in origins if other.commit not in ("", origin.commit)]:
        origin = msgspec.structs.replace(
            origin, commit=" ".join(dict.fromkeys([origin.commit, *commits])).strip(), branch=""
        )
    is_whole = (run.source, run.target) == (source, target) and (run.command == "upgrade" or len(runs) == 1)
    return msgspec.structs.replace(
        origin,
        modified=any(other.modified for _, other in origins),
        invocation=origin.invocation if is_whole else None,
        needs_cd=os.path.isdir(origin.directory) and not Path.cwd().samefile(origin.directory),
    )


def _removed_flags(runs: Sequence[Run]) -> tuple[PrecisionFlag, ...]:
    return _distinct(flag for run in runs if run.past for flag in run.past.removed_flags)


def _current_waivers(parts: Sequence[tuple[RunDirectory, Run]], matrix: Matrix) -> tuple[Waiver, ...]:
    """Those of the matrix file as it is now. A run's stored waivers count only where its project is not at hand."""

    def of_part(directory: RunDirectory, run: Run) -> tuple[Waiver, ...]:
        recorded = Path(run.matrix_file)
        if run.matrix_file and recorded.parent.is_dir():
            return load_matrix(recorded).waivers if recorded.is_file() else ()
        nearby = nearest_matrix(directory.folder)
        return nearby.waivers if nearby else run.waivers

    if matrix.file:
        return matrix.waivers
    first, *others = [of_part(*part) for part in parts]
    return tuple(waiver for waiver in first if all(waiver in other for other in others))


def _is_a_lone_report(path: Path) -> bool:
    has_its_run = path.name in REPORT_FILES and path.with_name(RUN_FILE).exists()
    return path.is_file() and path.name not in (RUN_FILE, PREVIOUS_RUN_FILE) and not has_its_run


def _render_again(file: Path, is_judging: bool, out: Path | None) -> Published:
    """A report.json on its own holds judgements but no observations."""
    report = read_stored(file, Report)
    if is_judging:
        raise InputError(f"{file} can be shown, but judging it again needs the {RUN_FILE} that was beside it.")
    with claiming(out):
        if out and (out / RUN_FILE).exists():
            raise InputError(f"{out} holds another run: give another --out.")
        if out:
            RunDirectory(out).write(render_files(report))
    return Published(report, report.verdict.exit_code, out)


def _distinct(items: Iterable[_T]) -> tuple[_T, ...]:
    return tuple({encode_json(item): item for item in items}.values())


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
    cells = tuple(cell for run in runs for cell in run.cells)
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
    return msgspec.structs.replace(
        max(scans, key=lambda scan: (scan.releases is not None, scan.file_count)),
        machines=_distinct(machine for scan in scans for machine in scan.machines),
        findings=_distinct(finding for scan in scans for finding in scan.findings),
        gaps=_distinct(gap for scan in scans for gap in scan.gaps),
        complete=all(scan.complete for scan in scans),
        file_count=max(scan.file_count for scan in scans),
        accounted=_distinct(file for scan in scans for file in scan.accounted),
    )


def _require_same_models(comparisons: Sequence[Comparison]) -> None:
    first: dict[str, Model] = {}
    for model in (one.model for one in comparisons):
        known = first.setdefault(model.name, model)
        if (known.source.identity, known.target.identity) != (model.source.identity, model.target.identity):
            raise InputError(f"the runs checked different files as {model.name}: make them again from one commit.")
        ours, theirs = list(known.feeds.cases.values()), list(model.feeds.cases.values())
        # Format 1 made fewer inputs for a model with small outputs. Those that it made are the same.
        common = min(len(ours), len(theirs)) if not (known.settings.inputs or model.settings.inputs) else None
        if ours[:common] != theirs[:common]:
            raise InputError(f"the runs gave {model.name} different inputs: make them with the same shapes and seed.")


def _across_runs(comparisons: Sequence[Comparison], source: str, target: str) -> Iterator[Comparison]:
    """Comparisons from `source` to `target` that no run made, each from one run's old side and another's new side."""
    for name in dict.fromkeys(one.model.name for one in comparisons):
        own = [one for one in comparisons if one.model.name == name]
        covered = {one.place.gpu_name for one in own if is_side(one.source, source) and is_side(one.target, target)}
        olds = [(one, side) for one in own for side in (one.source, one.target) if is_side(side, source)]
        news = {
            one.place.gpu_name: (one, side) for one in own for side in (one.source, one.target) if is_side(side, target)
        }
        if not (olds and news):
            missing = target if olds else source
            raise InputError(f"no run has {name} under {missing}, so these runs are of different models or releases.")
        for gpu_name, (comparison, new) in news.items():
            if gpu_name not in covered:
                yield _crossed(
                    next((pair for pair in olds if pair[0].place.gpu_name == gpu_name), olds[0]), (comparison, new)
                )


def _crossed(old: tuple[Comparison, Side], new: tuple[Comparison, Side]) -> Comparison:
    """One run's side against another's, in the cases that both runs have."""
    (first, source), (second, target) = old, new
    model = min(second.model, first.model, key=lambda one: len(one.feeds.cases))

    def shared(side: Side) -> Side:
        if len(side.ran.outputs) <= len(model.feeds.cases):
            return side
        outputs = {case: tensors for case, tensors in side.ran.outputs.items() if case in model.feeds.cases}
        return msgspec.structs.replace(side, ran=msgspec.structs.replace(side.ran, outputs=outputs), score=None)

    return Comparison(
        model=msgspec.structs.replace(second.model, feeds=model.feeds),
        place=second.place,
        checks=second.checks,
        source=shared(source),
        target=shared(target),
        reference=second.reference or first.reference,
        roundings={**first.roundings, **second.roundings},
        conversion=second.conversion or first.conversion,
    )


def _with_settings(comparison: Comparison, overrides: dict[str, Any]) -> Comparison:
    model = msgspec.structs.replace(comparison.model, settings=override(comparison.model.settings, overrides))
    return msgspec.structs.replace(comparison, model=model)

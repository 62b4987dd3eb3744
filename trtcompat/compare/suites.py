"""Judge the cells of a matrix run. A difference between releases is information; only a failure is an error."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from trtcompat.catalog.surface import diff_surfaces
from trtcompat.compare.results import ApiDifference, Behaviour, Gap, OperatorRow, VendorFault
from trtcompat.findings import Finding, Severity
from trtcompat.protocol import Depth, Outcome, Step
from trtcompat.store.observations import Cell, EnvironmentInfo, OperatorResult, Place, TestResult
from trtcompat.text import plural

Labelled = dict[str, Cell]


def label_cells(cells: Sequence[Cell]) -> Labelled:
    """Each cell under the shortest name that tells it from the others."""
    for detail in range(5):
        labels = [_label(cell, detail, number) for number, cell in enumerate(cells, start=1)]
        if len(set(labels)) == len(labels):
            break
    return dict(zip(labels, cells, strict=True))


def _label(cell: Cell, detail: int, number: int) -> str:
    place = cell.place
    parts = [f" on {place.gpu_name}", f" #{place.gpu.index}" if place.gpu else "", f" at {place.host}", f" ({number})"]
    return cell.environment.name + "".join(parts[:detail])


def remedy_for(environment: EnvironmentInfo, place: Place) -> str:
    """How to make it go deeper."""
    if environment.remedy:
        return environment.remedy
    if (release := environment.parsed_release) and not release.flavor.has_builder:
        return "Use full TensorRT or TensorRT-RTX."
    return (
        "Use a GPU and a driver that this release supports." if place.gpu else "Run it on a machine with an NVIDIA GPU."
    )


def failures(cells: Labelled, source: str) -> Iterator[Finding | Gap]:
    """In an upgrade from the environment `source`, a test that already fails there is not the upgrade's doing."""
    old = {
        (cell.place.gpu_name, test.id)
        for cell in cells.values()
        if cell.environment.name == source
        for test in cell.tests
        if test.outcome.is_failure
    }
    for label, cell in cells.items():
        for test in (test for test in cell.tests if test.outcome.is_failure):
            message, release = f"{test.outcome} in {label}: {_gist(test)}", cell.environment.release
            remedy = "Read the test's output in the report, and fix the code or the test."
            if (cell.place.gpu_name, test.id) not in old:
                yield Finding(
                    f"test-{test.outcome}", Severity.ERROR, test.id, message, remedy, "Failing tests", release
                )
            elif cell.environment.name == source:
                rule, cause = "test-fails-before", "Tests that fail before the upgrade"
                yield Finding(rule, Severity.WARNING, test.id, message, remedy, cause, release)
            else:
                reason = f"it fails under both releases, so it says nothing of {label}"
                yield Gap(subject=test.id, reason=reason, remedy="Make it pass first.", rule="test-fails-before")


def _gist(test: TestResult) -> str:
    lines = test.detail.strip().splitlines() or ["no output"]
    return next((line[1:].strip() for line in lines if line.startswith("E ")), lines[0])[:300]


def gaps(label: str, cell: Cell, required: Depth) -> Iterator[Gap]:
    limit, remedy = cell.environment.shortfall or cell.limit, remedy_for(cell.environment, cell.place)
    for problem in cell.problems:
        yield Gap(subject=label, reason=problem, remedy="Remove the cause, and run it again.")
    if cell.depth is None:
        if limit:
            yield Gap(subject=label, reason=f"nothing ran: {limit}", remedy=remedy)
        return
    not_run = [test for test in cell.tests if test.outcome is Outcome.NOT_RUN]
    too_deep = [test for test in not_run if not cell.depth.reaches(test.needs)]
    if too_deep or not cell.depth.reaches(required):
        reason = f"it reached {cell.depth} depth, because {limit}; {plural(len(too_deep), 'test')} did not run"
        yield Gap(subject=label, reason=reason, remedy=remedy, blocking=not cell.depth.reaches(required))
    for reason, count in Counter(test.detail for test in not_run if test not in too_deep).items():
        yield Gap(subject=label, reason=f"{plural(count, 'test')} did not run: {reason}", blocking=False)
    stuck = sum(result.step in (Step.TIMED_OUT, Step.NOT_RUN) for result in cell.operators.values())
    if not (cell.problems or len(cell.operators) > stuck) and all(
        test.outcome in (Outcome.NOT_RUN, Outcome.UNSUPPORTED) for test in cell.tests
    ):
        yield Gap(subject=label, reason="no test ran", remedy="Select tests that this environment can run.")
    if stuck:
        yield Gap(subject=label, reason=f"{plural(stuck, 'operator case')} timed out or did not run", blocking=False)


def api_differences(cells: Labelled) -> Iterator[ApiDifference]:
    """Between each release and the next, as read from their real bindings. Among many, flavors are kept apart."""
    surfaces = {cell.environment.parsed_release: cell.surface for cell in cells.values() if cell.surface}
    for (source, old), (target, new) in itertools.pairwise(surfaces.items()):
        if source and target and (source.flavor is target.flavor or len(surfaces) == 2):
            yield ApiDifference(source=str(source), target=str(target), changes=tuple(diff_surfaces(old, new)))


def behaviours(cells: Labelled) -> Iterator[Behaviour]:
    facts: dict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for label, cell in cells.items():
        for test in cell.tests:
            for fact, value in test.observed.items():
                facts[test.id, fact][label] = value
    for (test_id, fact), values in facts.items():
        if len(set(values.values())) > 1:
            yield Behaviour(test=test_id, fact=fact, values=values)


def vendor_faults(cells: Labelled) -> Iterator[VendorFault]:
    seen: dict[tuple[str, str], list[str]] = defaultdict(list)
    for label, cell in cells.items():
        for test in cell.tests:
            if test.outcome is Outcome.VENDOR_FAULT:
                seen[test.id, test.detail].append(label)
    for (test_id, reason), labels in seen.items():
        yield VendorFault(test=test_id, reason=reason, cells=tuple(labels))


def _state(result: OperatorResult) -> str:
    if result.step is not Step.OK:
        return str(result.step)
    return {None: "builds", True: "right", False: "wrong"}[result.correct]


def operator_counts(cells: Labelled) -> dict[str, dict[str, int]]:
    return {label: Counter(map(_state, cell.operators.values())) for label, cell in cells.items() if cell.operators}


def operator_rows(cells: Labelled) -> Iterator[OperatorRow]:
    """Between each environment and the next on the same GPU; a lone one is set beside itself."""
    by_gpu: dict[str, list[str]] = defaultdict(list)
    for label, cell in cells.items():
        if cell.operators:
            by_gpu[cell.place.gpu_name].append(label)
    for labels in by_gpu.values():
        for source, target in itertools.pairwise(labels if len(labels) > 1 else labels * 2):
            old, new = cells[source].operators, cells[target].operators
            cases: dict[str, list[str]] = defaultdict(list)
            for name in sorted(old.keys() & new.keys()):
                cases[new[name].operator].append(name)
            for operator, names in sorted(cases.items()):
                row = OperatorRow(
                    operator=operator,
                    source=source,
                    target=target,
                    gained=tuple(n for n in names if old[n].step.is_failure and new[n].step is Step.OK),
                    lost=tuple(n for n in names if old[n].step is Step.OK and new[n].step.is_failure),
                    wrong_in_source=tuple(n for n in names if old[n].correct is False),
                    wrong_in_target=tuple(n for n in names if new[n].correct is False),
                )
                if row.gained or row.lost or row.wrong_in_source or row.wrong_in_target:
                    yield row


def operator_findings(row: OperatorRow) -> Iterator[Finding]:
    remedy = "Check the models that use it with `trtcompat check`."
    if row.lost:
        message = f"{plural(len(row.lost), 'node test')} worked in {row.source} and not in {row.target}"
        yield Finding("operator-lost", Severity.WARNING, row.operator, message, remedy, "Lost operators")
    if newly := set(row.wrong_in_target) - set(row.wrong_in_source):
        message = f"{plural(len(newly), 'node test')} silently wrong in {row.target} and not in {row.source}"
        yield Finding("operator-wrong", Severity.WARNING, row.operator, message, remedy, "Silently wrong operators")

"""The reference tables that end a report: what differs between the releases, every test, and the environments."""

from collections import Counter
from collections.abc import Iterator

from trtcompat.catalog.surface import CHANGE_KINDS
from trtcompat.compare.results import ApiDifference, Report
from trtcompat.protocol import Depth, Outcome
from trtcompat.report.document import Badge, Table
from trtcompat.store.observations import EnvironmentInfo, Place

_NEEDS = {Depth.API: "the bindings", Depth.BUILD: "a builder", Depth.EXECUTE: "a GPU"}
_COULD = {
    None: "do nothing",
    Depth.API: "load the bindings",
    Depth.BUILD: "build engines",
    Depth.EXECUTE: "run engines",
}


def reference_tables(report: Report) -> list[Table]:
    return [*_tests(report), *_differences(report), *_environments(report)]


def _differences(report: Report) -> Iterator[Table]:
    for difference in report.api_differences:
        yield from _api(difference)
    labels = [cell.label for cell in report.cells]
    if report.behaviours:
        rows = [[one.fact, *(one.values.get(label, "") for label in labels)] for one in report.behaviours]
        yield Table(("Observed", *labels), rows, "Behaviour that differs between the releases")
    if report.vendor_faults:
        faults = [(fault.reason, ", ".join(fault.cells)) for fault in report.vendor_faults]
        yield Table(("Fault", "Seen in"), faults, "Known faults of TensorRT that showed")
    if report.operator_counts:
        states = sorted({state for counts in report.operator_counts.values() for state in counts})
        rows = [[label, *(str(n.get(state, 0)) for state in states)] for label, n in report.operator_counts.items()]
        yield Table(("Environment", *states), rows, "ONNX node tests")
    for source, target in dict.fromkeys((row.source, row.target) for row in report.operators):
        cases = {
            row.operator: (row.gained, row.lost, row.newly_crashing, row.wrong_in_source, row.wrong_in_target)
            for row in report.operators
            if (row.source, row.target) == (source, target)
        }
        header = ("Operator", "Gained", "Lost", f"Crashes in {target}", f"Wrong in {source}", f"Wrong in {target}")
        counts = [[name, *(str(len(names) or "") for names in groups)] for name, groups in cases.items()]
        yield Table(header, counts, f"Operators, {source} to {target}, in node tests")
        named = [[name, *(", ".join(names) for names in groups)] for name, groups in cases.items()]
        yield Table(header, named, f"Operators, {source} to {target}: the node tests by name")


def _api(difference: ApiDifference) -> Iterator[Table]:
    changes = sorted(difference.changes, key=lambda change: (CHANGE_KINDS.index(change.kind), change.symbol))
    counts = ", ".join(f"{count} {kind}" for kind, count in Counter(change.kind for change in changes).items())
    rows: list[list[str | Badge]] = [[Badge(one.kind), one.symbol, one.before, one.after] for one in changes]
    caption = f"TensorRT's Python API, {difference.source} to {difference.target}: {counts or 'no change'}"
    yield Table(("Change", "Name", "Before", "After"), rows, caption)


def _tests(report: Report) -> Iterator[Table]:
    for caption, is_ours in (("Your tests", False), ("trtcompat's own tests of TensorRT", True)):
        tests = {cell.label: [test for test in cell.tests if bool(test.suite) == is_ours] for cell in report.cells}
        outcomes = [{test.id: _outcome(test.outcome) for test in column} for column in tests.values()]
        needs = {test.id: _NEEDS[test.needs] for column in tests.values() for test in column}
        rows: list[list[str | Badge]] = [
            [test, needed, *(column.get(test, "") for column in outcomes)] for test, needed in needs.items()
        ]
        if rows:
            yield Table(("Test", "Needs", *tests), rows, caption)


def _outcome(outcome: Outcome) -> Badge:
    return Badge("not run" if outcome is Outcome.NOT_RUN else str(outcome))


def _environments(report: Report) -> Iterator[Table]:
    used = [(cell.environment, cell.place) for cell in report.cells]
    used += [(side, model.place) for model in report.models for side in (model.source, model.target)]
    if used:
        could = {_environment(cell.environment, cell.place): _COULD[cell.depth] for cell in report.cells}
        header = ("Name", "TensorRT", "Python", "GPU", "Driver", "Host", *["Was able to"] * bool(could))
        rows = [(*row, could.get(row, ""))[: len(header)] for row in dict.fromkeys(_environment(*one) for one in used)]
        yield Table(header, rows, "Environments")
        packages = {
            info.name: ", ".join(f"{name} {number}" for name, number in info.packages.items()) for info, _ in used
        }
        yield Table(("Name", "Packages"), list(packages.items()), "Installed packages")


def _environment(info: EnvironmentInfo, place: Place) -> tuple[str, ...]:
    gpu = place.gpu
    card = "{}, SM {}.{}".format(gpu.name, *gpu.compute_capability) if gpu else "none"
    driver = f"{gpu.driver}, CUDA {gpu.cuda // 1000}.{gpu.cuda % 1000 // 10}" if gpu else ""
    return info.name, info.release, info.python, card, driver, place.host

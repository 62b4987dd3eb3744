"""The cells of a run side by side: their labels and order, and what differs between them, which is never an error."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from packaging.version import Version

from trtcompat.catalog.surface import diff_surfaces
from trtcompat.compare.results import ApiDifference, Behaviour, VendorFault
from trtcompat.protocol import Outcome
from trtcompat.store.observations import Cell, EnvironmentInfo, Place

Labelled = dict[str, Cell]
USE_A_GPU = "Run it on a machine with an NVIDIA GPU."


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
    """What it would take to build or run more there."""
    if environment.remedy:
        return environment.remedy
    if (release := environment.parsed_release) and not release.flavor.has_builder:
        return "Use full TensorRT or TensorRT-RTX."
    return "Use a GPU and a driver that this release supports." if place.gpu else USE_A_GPU


def release_order(cell: Cell) -> tuple[str, Version, str]:
    """Sorts cells by flavor, and the oldest release of each first."""
    name, release = cell.environment.name, cell.environment.parsed_release
    return (release.flavor.prefix, release.number, name) if release else ("", Version("0"), name)


def in_release_order(cells: Sequence[Cell]) -> tuple[Cell, ...]:
    return tuple(sorted(cells, key=release_order))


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

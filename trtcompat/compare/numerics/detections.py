"""Compare lists of detections, in which a near tie can add, drop or reorder whole rows.

A detection is one row of each of several outputs, such as its box, its score and its label.
"""

import math
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from trtcompat.compare.numerics.distances import Distance, differing, value_distance
from trtcompat.protocol.values import Shape

Rows = dict[str, NDArray[Any]]
"""By output, each of the shape (images, rows, columns)."""
Places = frozenset[tuple[int, int]]
"""Rows, each given by its image and its position."""
MOST_ROWS = 4096
"""Of floats, for one image. Matching them takes memory for each pair."""
_FURTHEST_MATCH = 0.1
_PLAIN_MOVE = 0.02
"""Of a usual row's size. Rounding can move a doubtful box a hundred times as far as the others, but seldom this far."""


@dataclass(frozen=True)
class Replacing:
    """When a row that has moved much further than the rest is taken for a neighbour that won a near tie with it.

    Any other move counts as an error in its values.
    """

    most_rows: int | None = None
    """For one image."""
    times_the_usual_move: float = 10


UNDER_MAGNIFIED_ROUNDING = Replacing(times_the_usual_move=4)
"""Every row moves further then, but the neighbour is no further away, so it stands out less."""


@dataclass(frozen=True)
class RowDistances:
    values: dict[str, Distance]
    """For each output of floats, over the rows that both lists have."""
    rows: Distance = field(default_factory=Distance)
    """Counts the rows that are missing, added, have another label, or are out of order with no tie to explain it."""
    members: Distance = field(default_factory=Distance)
    """The same, whatever their order."""
    plainly_other: Distance = field(default_factory=Distance)
    """As `members`, but a box counts as another only if it has moved by a visible share of its size."""
    absent: Places = frozenset()
    """The expected rows that count in `members`."""
    plainly_absent: Places = frozenset()
    """Those that count in `plainly_other`."""
    growth: int = 0
    """How many more rows there are than were expected."""

    def __add__(self, other: "RowDistances") -> "RowDistances":
        return RowDistances(
            {name: distance + other.values[name] for name, distance in self.values.items()},
            self.rows + other.rows,
            self.members + other.members,
            self.plainly_other + other.plainly_other,
            self.absent | other.absent,
            self.plainly_absent | other.plainly_absent,
            self.growth + other.growth,
        )


def row_axes(shapes: Mapping[str, Shape], floats: set[str]) -> tuple[int, list[str]]:
    """How many leading axes count the rows, and the outputs that share them. The widest output of floats decides."""
    widest = shapes[max(shapes, key=lambda name: (name in floats, len(shapes[name])))]
    rank = max(len(widest) - 1, 1)
    return rank, [name for name, shape in shapes.items() if len(shape) >= rank and shape[:rank] == widest[:rank]]


def as_rows(array: NDArray[Any], rank: int) -> NDArray[Any]:
    shape = array.shape
    return array.reshape(math.prod(shape[: rank - 1]), shape[rank - 1], math.prod(shape[rank:]))


def row_distances(expected: Rows, actual: Rows, replacing: Replacing) -> RowDistances:
    floats = [name for name, array in expected.items() if array.dtype.kind not in "iub"]
    total = RowDistances(values=dict.fromkeys(floats, Distance()))
    for image in range(len(next(iter(expected.values())))):
        old, new = ({name: array[image] for name, array in side.items()} for side in (expected, actual))
        total += _in_one_image(image, old, new, floats, replacing)
    return total


def _in_one_image(image: int, old: Rows, new: Rows, floats: list[str], replacing: Replacing) -> RowDistances:
    old_count, new_count = (len(next(iter(side.values()))) for side in (old, new))
    total = max(old_count, new_count)
    here, there = _match_by_distance(old, new, floats) if floats else _match_equal(old, new)
    same_label = np.ones(len(here), bool)
    for name in old.keys() - set(floats):
        same_label &= (old[name][here] == new[name][there]).all(axis=1)

    boxes, moves = [name for name in floats if old[name].shape[1] > 1] or floats, np.zeros(len(here))
    if boxes:
        before, after = _scaled(old, new, boxes)
        moves = np.linalg.norm(before[here] - after[there], axis=1)
    same_box = ~_is_replaced(moves, replacing)
    same, much_the_same = here[same_label & same_box], here[same_label & (same_box | (moves <= _PLAIN_MOVE))]

    values = {}
    for name in floats:
        # A neighbour that wins a near tie has another box and all but the same score, so its score is still compared.
        compared = same_box if name in boxes else slice(None)
        values[name] = value_distance([old[name][here[compared]]], [new[name][there[compared]]])
    changed = total - len(same)
    here, there = here[same_box], there[same_box]
    out_of_order = int(np.count_nonzero((np.diff(there) < 0) & ~_tied_neighbours(old, new, floats, here, there)))
    return RowDistances(
        values,
        rows=differing(min(changed + out_of_order, total), total),
        members=differing(changed, total),
        plainly_other=differing(total - len(much_the_same), total),
        absent=_all_but(same, image, old_count),
        plainly_absent=_all_but(much_the_same, image, old_count),
        growth=new_count - old_count,
    )


def _all_but(rows: NDArray[np.intp], image: int, count: int) -> Places:
    return frozenset((image, row) for row in np.delete(np.arange(count), rows).tolist())


def _tied_neighbours(
    old: Rows, new: Rows, floats: list[str], here: NDArray[np.intp], there: NDArray[np.intp]
) -> NDArray[np.bool_]:
    """For each matched row and the next, whether their scores are so close that the differences seen can swap them."""
    tied = np.zeros(max(len(here) - 1, 0), bool)
    for name in (name for name in floats if old[name].shape[1] == 1):
        before, after = old[name][here, 0].astype(np.float64), new[name][there, 0].astype(np.float64)
        moved = np.abs(after - before)
        tied |= np.abs(np.diff(before)) <= moved[1:] + moved[:-1]
    return tied


def _match_equal(old: Rows, new: Rows) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    before, after = (np.hstack([side[name].astype(np.int64) for name in old]) for side in (old, new))
    places: dict[bytes, deque[int]] = defaultdict(deque)
    for index, row in enumerate(after):
        places[row.tobytes()].append(index)
    pairs = [(index, found.popleft()) for index, row in enumerate(before) if (found := places.get(row.tobytes()))]
    here, there = np.array(pairs, np.intp).reshape(-1, 2).T
    return here, there


def _scaled(old: Rows, new: Rows, names: list[str]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """These outputs side by side, so that each weighs the same whatever its width and its scale."""
    before, after = [], []
    for name in names:
        a, b = (np.nan_to_num(side[name].astype(np.float64), posinf=0, neginf=0) for side in (old, new))
        size = math.sqrt(np.square(a).sum() / max(len(a), 1) * len(names)) or 1
        before.append(a / size)
        after.append(b / size)
    return np.hstack(before), np.hstack(after)


def _match_by_distance(old: Rows, new: Rows, floats: list[str]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Pair the rows that are each other's nearest, unless they are far apart all the same."""
    a, b = _scaled(old, new, floats)
    if not (len(a) and len(b)):
        return np.zeros(0, np.intp), np.zeros(0, np.intp)
    squares = np.square(a).sum(axis=1)[:, None] + np.square(b).sum(axis=1) - 2 * a @ b.T
    # A detector can give all but the same box and score for two classes, so a row with the same label comes first.
    for name in (name for name in old if name not in floats and old[name].shape[1] == 1):
        squares += _FURTHEST_MATCH**2 * (old[name] != new[name].T)
    # Among equal rows, such as padding, the nearest position wins.
    squares += 1e-13 * np.abs(np.arange(len(a))[:, None] - np.arange(len(b)))
    nearest = squares.argmin(axis=1)
    here = np.flatnonzero(squares.argmin(axis=0)[nearest] == np.arange(len(a)))
    here = here[np.linalg.norm(a[here] - b[nearest[here]], axis=1) <= _FURTHEST_MATCH]
    return here, nearest[here]


def _is_replaced(moves: NDArray[np.float64], replacing: Replacing) -> NDArray[np.bool_]:
    """For each pair of rows, whether a neighbour has taken the other's place."""
    usual = np.median(moves[moves > 0]) if moves.any() else 0
    furthest = np.argsort(-moves)[: replacing.most_rows]
    replaced = np.zeros(len(moves), bool)
    replaced[furthest] = moves[furthest] > max(replacing.times_the_usual_move * usual, 1e-4)
    return replaced

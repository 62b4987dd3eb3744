"""Run one input several times, because an engine does not always agree with itself.

Under TensorRT-RTX on Hopper, ResNet-50 gives a wrong answer in anything from none to all of its inferences, each time
a different one, and most often while another process uses the GPU. A single run would blame that on the upgrade.
Back to back the errors grow, and after a rest the answer is right again. So the runs are back to back until the fault
has shown, and rested while the usual result is sought.
"""

import time
import zlib
from collections import Counter
from collections.abc import Callable

import numpy as np

from trtcompat.runtime.arrays import Array

Outputs = dict[str, Array]
_FEWEST_RUNS = 3
_THOROUGH_SECONDS = 1.0
_OTHERS_KEPT = 4
_REST_SECONDS = 0.005


def usual_and_odd(infer: Callable[[], Outputs], *, thorough: bool) -> tuple[Outputs, Outputs | None]:
    """The most frequent result, and the furthest from it among some others, if there were any.

    Results that differ make the search thorough.
    """
    counts: Counter[tuple[int, ...]] = Counter()
    kept: dict[tuple[int, ...], Outputs] = {}
    deadline = time.monotonic() + _THOROUGH_SECONDS
    while counts.total() < _FEWEST_RUNS or ((thorough or len(counts) > 1) and time.monotonic() < deadline):
        outputs = infer()
        key = tuple(zlib.crc32(array.reshape(-1).view(np.uint8).data) for array in outputs.values())
        counts[key] += 1
        if len(kept) < _OTHERS_KEPT or counts.most_common(1)[0][0] == key:
            kept.setdefault(key, outputs)
        if len(counts) > _OTHERS_KEPT:  # That it is unreliable is established.
            if counts.most_common(1)[0][1] >= _FEWEST_RUNS:
                break
            time.sleep(_REST_SECONDS)
    usual = kept.pop(max(kept, key=counts.__getitem__))
    return usual, max(kept.values(), key=lambda other: _distance(usual, other), default=None)


def _distance(first: Outputs, second: Outputs) -> float:
    with np.errstate(all="ignore"):
        gaps = [
            np.abs(array.astype(np.float32) - second[name].astype(np.float32)).max(initial=0)
            if array.shape == second[name].shape
            else np.inf
            for name, array in first.items()
        ]
    return float(np.nan_to_num(gaps, nan=np.inf).max())

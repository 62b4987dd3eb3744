"""The machines that a project is deployed on, and whether a release supports them."""

import functools
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from packaging.version import Version

from trtcompat.catalog.support import row_for, rows
from trtcompat.errors import InputError
from trtcompat.releases import Release
from trtcompat.text import TextEnum

__all__ = [
    "Doubt",
    "GpuModel",
    "Objection",
    "Platform",
    "find_gpu",
    "object_to_cuda",
    "object_to_driver",
    "object_to_glibc",
    "object_to_gpu",
    "object_to_python",
]

_CAPABILITY = re.compile(r"(?:sm|cc|compute)?[ _-]?(\d{1,2})\.?(\d)[af]?", re.ASCII)
_EXAMPLES = {"driver": "535 or 580.65.06", "python": "3.11", "glibc": "2.31"}


class Doubt(TextEnum):
    CERTAIN = "certain"
    LIKELY = "likely"
    UNKNOWN = "unknown"
    """The table has a gap."""


class Objection(NamedTuple):
    """Why a release does not, or may not, run on a machine."""

    doubt: Doubt
    message: str


@dataclass(frozen=True)
class GpuModel:
    name: str
    sm: int
    """The compute capability, times ten."""
    is_jetson: bool = False

    @classmethod
    def of_sm(cls, sm: int, name: str = "") -> "GpuModel":
        return cls(name, sm, any(row["sm"] == sm and "jetson" in row for row in rows("gpu_names")))

    def __str__(self) -> str:
        return f"{self.name} (SM {self.sm / 10})" if self.name else f"SM {self.sm / 10}"


@functools.cache
def find_gpu(name: str) -> GpuModel | None:
    """Return the GPU that a product's name means, such as `Tesla-V100-SXM2` or `rtx4090`."""
    words = re.sub(r"[\W_]+|(?<=[gr]tx)(?=\d)|(?<=\d)(?=ti\b)", " ", name.lower())
    row = next((row for row in rows("gpu_names") if re.search(rf"\b(?:{row['pattern']})\b", words)), None)
    return GpuModel.of_sm(row["sm"], name) if row else None


def _parse_gpu(text: str) -> GpuModel:
    capability = _CAPABILITY.fullmatch(text.strip().lower())
    sm = int(capability[1] + capability[2]) if capability else 0
    if gpu := (GpuModel.of_sm(sm) if 20 <= sm < 200 else find_gpu(text)):
        return gpu
    raise InputError(f'unknown GPU "{text}". Give a model, such as T4 or "RTX 4090", or a compute capability: sm_86.')


@dataclass(frozen=True)
class Platform:
    """What the user states of the machines to deploy on. A value that cannot be read raises InputError."""

    gpus: tuple[str, ...] = ()
    driver: str = ""
    python: str = ""
    glibc: str = ""

    def __post_init__(self) -> None:
        for gpu in self.gpus:
            _parse_gpu(gpu)
        for name, example in _EXAMPLES.items():
            form = r"[rR]?\d{3,4}(?:\.\d+)*" if name == "driver" else r"\d\.\d+(?:\.\d+)?"
            if (text := getattr(self, name)) and not re.fullmatch(form, text, re.ASCII):
                raise InputError(f'"{text}" is not a {name} version. Write it as {example}.')

    @property
    def driver_branch(self) -> int:
        """The first number of the driver's version, or 0 if none is stated."""
        return int(self.driver.lstrip("rR").partition(".")[0] or 0)

    def overridden_by(self, other: "Platform") -> "Platform":
        return replace(self, **{name: value for name, value in vars(other).items() if value})

    def objections(self, release: Release) -> Iterator[tuple[str, Objection]]:
        """Yield each stated thing that the release is not known to support, with the reason."""
        found = [(gpu, object_to_gpu(release, _parse_gpu(gpu))) for gpu in self.gpus]
        if self.driver:
            found.append((f"driver {self.driver}", object_to_driver(release, self.driver_branch)))
        if self.python:
            found.append((f"Python {self.python}", object_to_python(release, self.python)))
        if self.glibc:
            found.append((f"glibc {self.glibc}", object_to_glibc(release, self.glibc)))
        return ((subject, objection) for subject, objection in found if objection)


def _unknown(release: Release, thing: object) -> Objection:
    return Objection(Doubt.UNKNOWN, f"whether {release.short} supports {thing} is unknown")


def object_to_gpu(release: Release, gpu: GpuModel) -> Objection | None:
    row, refusal = row_for("gpus", release), f"{release.short} does not support {gpu}"
    if row is None:
        return _unknown(release, gpu)
    if gpu.sm < row["lowest"]:
        return Objection(Doubt.CERTAIN, f"{refusal}: it needs SM {row['lowest'] / 10} or later")
    if gpu.is_jetson and (jetson := row_for("jetson", release)):
        return Objection(Doubt.CERTAIN, f"{refusal}: {jetson['why']}")
    if "listed" in row:
        return None if gpu.sm in row["listed"] else Objection(Doubt.LIKELY, f"{release.short} does not list {gpu}")
    if gpu.sm <= row["highest"]:
        return None
    is_known_later = any(gpu.sm <= other.get("highest", 0) for other in rows("gpus"))
    return Objection(Doubt.CERTAIN, f"{refusal}, which came later") if is_known_later else _unknown(release, gpu)


def object_to_cuda(release: Release, major: int) -> Objection | None:
    row = row_for("cuda", release)
    if row is None:
        return _unknown(release, f"CUDA {major}")
    built = " and ".join(map(str, row["majors"]))
    message = f"{release.short} has no build for CUDA {major}, only for {built}"
    return None if major in row["majors"] else Objection(Doubt.CERTAIN, message)


def object_to_driver(release: Release, branch: int, cuda: int | None = None) -> Objection | None:
    """Without `cuda`, it goes by the release's build that needs the oldest driver."""
    majors = [cuda] if cuda else (row_for("cuda", release) or {}).get("majors", ())
    row = next(filter(None, (row_for("drivers", release, cuda=major) for major in majors)), None)
    if row is None:
        return _unknown(release, f"driver {branch}")
    message = f"{release.short} for CUDA {row['cuda']} needs driver {row['lowest']} or later, not {branch}"
    return Objection(Doubt.CERTAIN, message) if branch < row["lowest"] else None


def object_to_python(release: Release, version: str) -> Objection | None:
    row = row_for("wheels", release)
    if row is None:
        return _unknown(release, f"Python {version}")
    first, last = row["python"]
    if Version(first).release <= Version(version).release[:2] <= Version(last).release:
        return None
    return Objection(Doubt.CERTAIN, f"{release.short} has wheels for Python {first} to {last}, not {version}")


def object_to_glibc(release: Release, version: str) -> Objection | None:
    row = row_for("wheels", release)
    if row is None:
        return _unknown(release, f"glibc {version}")
    message = f"{release.short} needs glibc {row['glibc']} or later, not {version}"
    return Objection(Doubt.CERTAIN, message) if Version(version) < Version(row["glibc"]) else None

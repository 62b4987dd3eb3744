"""What the readers find out about the stack around a project's code. No fact depends on the move."""

import enum
import re
from dataclasses import dataclass

from trtcompat.catalog.machines import GpuModel
from trtcompat.findings import Location
from trtcompat.releases import Flavor

__all__ = [
    "Bundle",
    "Condition",
    "DlaUse",
    "Fact",
    "Gpus",
    "Library",
    "Manager",
    "Provider",
    "Requirement",
    "Runtime",
    "ServedTensor",
    "Setting",
    "Stage",
]


@dataclass(frozen=True)
class Fact:
    place: Location


@dataclass(frozen=True)
class Condition:
    """The test of an `if` around a line. In the `else` branch it is `negated`."""

    text: str
    negated: bool = False


class Manager(enum.Enum):
    PIP = "pip"
    CONDA = "conda"
    SYSTEM = "apt or dnf"
    LOCK = "a lock file"
    DOWNLOAD = "an archive's name, or a variable"


@dataclass(frozen=True)
class Requirement(Fact):
    """A requirement on TensorRT, or on a library that is built against it."""

    name: str
    written: str
    """The whole requirement, as the file has it."""
    specifier: str | None
    """In pip's syntax. None if it cannot be read, as with a variable that the file does not set."""
    manager: Manager
    flavor: Flavor = Flavor.FULL
    is_dependent: bool = False
    has_marker: bool = False

    @property
    def project(self) -> str:
        return self.name.lower().replace("_", "-")

    @property
    def is_bounded(self) -> bool:
        return self.specifier is None or re.search(r"<|==|~=", self.specifier) is not None

    @property
    def cuda(self) -> int | None:
        found = re.search(r"-cu(\d+)", self.project)
        return int(found[1]) if found else None


@dataclass(frozen=True)
class Bundle(Fact):
    """An image or an SDK that comes with one release. `kind` and `version` find it in the support table."""

    name: str
    kind: str
    version: str
    is_server: bool = False
    """Whether it is a program that is built against that release: Triton or DeepStream."""


@dataclass(frozen=True)
class Runtime(Fact):
    """The version of CUDA, Python or glibc that an image or a package brings."""

    part: str
    version: str
    is_image: bool = False


@dataclass(frozen=True)
class Stage(Fact):
    """The start of a Dockerfile's stage."""


@dataclass(frozen=True)
class Gpus(Fact):
    """The GPUs that one line builds for, or asks a cluster for."""

    models: tuple[GpuModel, ...]


@dataclass(frozen=True)
class DlaUse(Fact):
    doubt: str = ""


@dataclass(frozen=True)
class Provider(Fact):
    """A sign that the project runs TensorRT through the named library or server."""

    name: str


@dataclass(frozen=True)
class Library(Fact):
    """A name of one of TensorRT's libraries: of a file, a package or a linker's argument."""

    written: str
    stem: str
    """Such as `nvinfer_plugin`."""
    version: tuple[int, ...]
    """The numbers in the name. Empty if it has none."""
    is_windows: bool
    is_open: bool
    """Whether a wildcard or a variable follows the stem, so that it can stand for any version."""
    conditions: tuple[Condition, ...]
    doubt: str
    """Why the line may work without the library."""
    is_probed: bool = False
    """Whether the line tests that the library exists, or runs only after such a test."""


@dataclass(frozen=True)
class Setting(Fact):
    """A key of Triton's or DeepStream's configuration."""

    system: str
    key: str
    value: str


@dataclass(frozen=True)
class ServedTensor(Fact):
    """An input or output of an engine, with the type that Triton is told it has."""

    name: str
    type: str

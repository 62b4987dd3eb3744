"""What users choose. These are read from the matrix file, sent with jobs and stored with runs."""

from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from trtcompat.protocol import Depth
from trtcompat.protocol.values import Bounds, BuildOptions, InputChoices, Precision, Typing
from trtcompat.text import TextEnum

NonNegative = Annotated[float, Meta(ge=0, le=1e300)]
Seconds = Annotated[float, Meta(gt=0, le=1e9)]
Shapes = dict[str, tuple[int, ...]]
TensorFormat = Annotated[str, Meta(pattern=r"^(\w+:)?[\w+]+$")]
"""As trtexec writes it: `fp16:chw`, or `chw`."""


class Stored(msgspec.Struct, frozen=True, kw_only=True):
    """A record that is written as JSON. A field that is added later needs a default, for the files without it."""


class Check(TextEnum):
    BUILD = "build"
    CONTRACT = "contract"
    OUTPUTS = "outputs"
    DIVERGENCE = "divergence"
    PRECISION = "precision"
    LATENCY = "latency"
    MEMORY = "memory"
    ENGINE = "engine"

    @property
    def needs(self) -> Depth:
        return Depth.BUILD if self in (Check.BUILD, Check.CONTRACT, Check.PRECISION) else Depth.EXECUTE


class EnvironmentSpec(Stored, frozen=True):
    """A release to provision (`tensorrt`), or an interpreter that has one (`python`)."""

    name: str = ""
    tensorrt: str = ""
    cuda: Literal[11, 12, 13] | None = None
    python_version: str = ""
    python: str = ""
    flavor: Literal["full", "lean", "dispatch", "rtx"] | None = None
    prefix: tuple[str, ...] = ()
    packages: tuple[str, ...] = ()
    variables: dict[str, str] = {}


class Tolerance(Stored, frozen=True):
    """Values agree when |new - old| <= atol + rtol * |old|. If only one is set, the other suits the precision."""

    atol: NonNegative | None = None
    rtol: NonNegative | None = None


class Profile(Stored, frozen=True):
    """An optimization profile after the first, which a model's own shapes make."""

    min_shapes: Shapes = {}
    opt_shapes: Shapes = {}
    max_shapes: Shapes = {}

    def bounds(self) -> dict[str, Bounds]:
        choices = InputChoices({}, self.min_shapes, self.opt_shapes, self.max_shapes, {}, 0, ())
        names = {**self.min_shapes, **self.opt_shapes, **self.max_shapes}
        return {name: bounds for name in names if (bounds := choices.bounds(name))}


class ModelSettings(Stored, frozen=True):
    shapes: Shapes = {}
    min_shapes: Shapes = {}
    opt_shapes: Shapes = {}
    max_shapes: Shapes = {}
    inputs: tuple[str, ...] = ()
    input_ranges: dict[str, tuple[float, float]] = {}
    seed: Annotated[int, Meta(ge=0, lt=2**32)] = 0
    precision: Precision | None = None
    version_compatible: bool = False
    plugins: tuple[str, ...] = ()
    to_plugins: tuple[str, ...] = ()
    to_model: str = ""
    atol: NonNegative | None = None
    rtol: NonNegative | None = None
    tolerances: dict[str, Tolerance] = {}
    max_slowdown: NonNegative = 0.05
    builds: Annotated[int, Meta(ge=3, le=100)] = 3
    timeout: Seconds = 1800
    typing: Typing | None = None
    """For a release that can build both ways. None lets the graph decide."""
    metric: str = ""
    """The user's own measure of the outputs, as `file.py:function`. More is better."""
    max_metric_drop: NonNegative = 0
    profiles: tuple[Profile, ...] = ()
    memory_pools: dict[Literal["workspace", "tacticSharedMem"], Annotated[float, Meta(ge=0, le=1e12)]] = {}
    """In MiB."""
    optimization_level: Annotated[int, Meta(ge=0, le=5)] | None = None
    input_formats: tuple[TensorFormat, ...] = ()
    output_formats: tuple[TensorFormat, ...] = ()
    tactic_sources: tuple[Annotated[str, Meta(pattern=r"^[+-][A-Z_]+$")], ...] = ()
    sparsity: bool = False
    hardware_compatibility: Literal["ampere+", "same-compute-capability"] | None = None
    calibration_cache: str = ""
    """The scales for INT8: of a weakly typed build, and of a conversion."""
    int8_fallback: Literal["fp16", "bf16"] | None = None
    """What a calibrated build may use, besides FP32, in the layers that it keeps out of INT8."""
    not_honoured: tuple[str, ...] = ()
    """Options of the user's own build that no setting stands for. Each is a gap."""

    @property
    def build_options(self) -> BuildOptions:
        return BuildOptions(
            memory_pools={str(name): size for name, size in self.memory_pools.items()},
            optimization_level=self.optimization_level,
            input_formats=self.input_formats,
            output_formats=self.output_formats,
            tactic_sources=self.tactic_sources,
            sparsity=self.sparsity,
            hardware_compatibility=self.hardware_compatibility,
            int8_fallback=self.int8_fallback,
            other_profiles=tuple(profile.bounds() for profile in self.profiles),
        )

    @property
    def input_choices(self) -> dict[str, Any]:
        """The settings that decide which inputs are made."""
        names = ("shapes", "min_shapes", "opt_shapes", "max_shapes", "input_ranges", "seed")
        return {name: getattr(self, name) for name in names}


class Waiver(Stored, frozen=True):
    """Accepts the findings that match all its patterns."""

    rule: str = ""
    reason: str = ""
    subject: str = "*"
    file: str = "*"

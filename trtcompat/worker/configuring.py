"""Apply the user's build options to a network and its configuration, and list those that this release cannot take."""

from collections.abc import Iterator, Sequence
from typing import Any

from trtcompat.protocol.values import MEMORY_POOLS, BuildOptions
from trtcompat.runtime.engines import Build

_LEVELS = {"ampere+": "AMPERE_PLUS", "same-compute-capability": "SAME_COMPUTE_CAPABILITY"}
_TYPES = {"fp32": "FLOAT", "fp16": "HALF"}
_LAYOUTS = {"chw": "LINEAR"}


def apply_options(build: Build, options: BuildOptions) -> Iterator[str]:
    """Yields, as model settings, the options that were not applied."""
    trt, config = build.line.module, build.config
    for name, mebibytes in options.memory_pools.items():
        if (pool := _member(trt, "MemoryPoolType", MEMORY_POOLS[name])) is None:
            yield f"memory_pools.{name}"
        else:
            config.set_memory_pool_limit(pool, int(mebibytes * 2**20))
    if options.optimization_level is not None:
        if hasattr(config, "builder_optimization_level"):
            config.builder_optimization_level = options.optimization_level
        else:
            yield "optimization_level"
    for change in options.tactic_sources:
        if (source := _member(trt, "TacticSource", change[1:])) is not None:
            others = config.get_tactic_sources() & ~(1 << int(source))
            config.set_tactic_sources(others | (change[0] == "+") << int(source))
        elif change[0] == "+":
            yield f"tactic_sources = {change}"
    if options.sparsity:
        config.set_flag(trt.BuilderFlag.SPARSE_WEIGHTS)
    if options.hardware_compatibility:
        if (level := _member(trt, "HardwareCompatibilityLevel", _LEVELS[options.hardware_compatibility])) is None:
            yield "hardware_compatibility"
        else:
            config.hardware_compatibility_level = level


def apply_formats(
    build: Build, setting: str, formats: Sequence[str], tensors: Sequence[Any], *, can_retype: bool
) -> Iterator[str]:
    """As in trtexec, one format serves every tensor. Yields the setting for each that was not applied."""
    trt = build.line.module
    if len(formats) not in (0, 1, len(tensors)):
        yield f"{setting}, which has {len(formats)} formats for {len(tensors)} tensors"
        return
    for text, tensor in zip(list(formats) * (len(tensors) if len(formats) == 1 else 1), tensors, strict=False):
        kind, _, layout = text.rpartition(":")
        wanted = _member(trt, "DataType", _TYPES.get(kind, kind.upper())) if kind else tensor.dtype
        if wanted != tensor.dtype and kind in _TYPES and can_retype and hasattr(trt.BuilderFlag, "FP16"):
            tensor.dtype = wanted
        layouts = [_member(trt, "TensorFormat", _LAYOUTS.get(one, one.upper())) for one in layout.split("+")]
        if wanted != tensor.dtype or None in layouts or layout.startswith("dla"):
            yield f"{setting} = {text}"
        else:
            tensor.allowed_formats = sum({1 << int(one) for one in layouts})


def _member(trt: Any, enum: str, name: str) -> Any:
    return getattr(getattr(trt, enum, None), name, None)

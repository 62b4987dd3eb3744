"""Put engines that the user has built through the checks, with inputs that fit their profiles."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from trtcompat.errors import MachineError
from trtcompat.execution.comparisons import ModelTask
from trtcompat.execution.host import TOOLS
from trtcompat.execution.model_reader import ModelReader
from trtcompat.protocol.jobs import Failure, MakePlaceholder
from trtcompat.protocol.values import Bounds, Port
from trtcompat.store.observations import Built, Model
from trtcompat.store.settings import Check, EnvironmentSpec, ModelSettings
from trtcompat.workflows.session import Session

_SHAPE_SETTINGS = ("shapes", "min_shapes", "opt_shapes", "max_shapes")


@dataclass(frozen=True)
class GivenEngine:
    built: Built
    """Its ports have no profiles."""
    profiles: Sequence[dict[str, Bounds]]

    def bounds(self, profile: int) -> dict[str, Bounds]:
        return self.profiles[profile] if profile < len(self.profiles) else {}

    def at(self, profile: int) -> Built:
        bounds = self.bounds(profile)
        ports = tuple(dataclasses.replace(port, profile=bounds.get(port.name)) for port in self.built.ports)
        return replace(self.built, ports=ports)


def name_at(name: str, profile: int) -> str:
    return f"{name} (profile {profile})" if profile else name


def has_the_same_tensors(declared: Sequence[Port], engine: GivenEngine) -> bool:
    return {port.name for port in declared} == {port.name for port in engine.built.ports}


def model_for(
    session: Session,
    name: str,
    engine: GivenEngine,
    profile: int,
    onnx: Path | None,
    settings: ModelSettings,
    overrides: Mapping[str, Any],
) -> Model:
    """A model whose inputs span one profile of the engine. With no `onnx` file, it has no reference.

    Shapes on the command line, which are among the `overrides`, narrow the first profile.
    """
    reader, bounds = ModelReader(session.executor.home, fresh=False), engine.bounds(profile)
    onnx = onnx or _placeholder(session, engine)
    declared = reader.inspect(onnx)[1].ports
    left_open = {port.name for port in declared if port.is_input and (port.shape is None or -1 in port.shape)}
    fixed = {port.name: (port.shape,) * 3 for port in engine.built.ports if port.name in left_open and port.shape}
    chosen: dict[str, Any] = {setting: {} if profile else overrides.get(setting, {}) for setting in _SHAPE_SETTINGS}
    spanned = {tensor: one for tensor, one in (fixed | bounds).items() if not any(tensor in c for c in chosen.values())}
    for end, setting in enumerate(_SHAPE_SETTINGS[1:]):
        chosen[setting] = {tensor: one[end] for tensor, one in spanned.items()} | chosen[setting]
    own = {"inputs": (), "metric": ""} if profile else {}
    model = reader.read(name, onnx, replace(settings, **chosen, **own, not_honoured=(), calibration_cache=""))
    return replace(model, feeds=dataclasses.replace(model.feeds, profile=profile))


def task_for(
    model: Model,
    engines: tuple[GivenEngine, GivenEngine],
    releases: tuple[EnvironmentSpec, EnvironmentSpec],
    checks: tuple[Check, ...],
    *,
    fresh: bool = False,
) -> ModelTask:
    old, new = (engine.at(model.feeds.profile) for engine in engines)
    return ModelTask(model, *releases, checks, True, fresh=fresh, given=(old, new))


def _placeholder(session: Session, engine: GivenEngine) -> Path:
    ports = engine.built.ports
    fixed = {port.name for port in ports if -1 not in (port.shape or ())}
    request = MakePlaceholder(ports, tuple(name for name in engine.bounds(0) if name in fixed))
    reply = session.executor.home.ask(None, TOOLS, request, ModelSettings().timeout, keep=session.cache.blobs)
    if isinstance(reply, Failure):
        raise MachineError(f"no inputs can be made for an engine that has no ONNX file: {reply.message}")
    return session.cache.blobs.path(reply.model)

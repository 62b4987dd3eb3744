"""Guess the class of a receiver whose type is unknown, from how distinctive the member's name is and its context."""

import enum
import functools
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass

from trtcompat.catalog.surface import resolve
from trtcompat.scan.upgrade import Api

__all__ = ["Confidence", "Context", "Rarity", "guess_owner", "hinted", "rarity"]

_WORD = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+")
_JARGON = re.compile(
    r"binding_|_binding|calibrator|_v\d$|_nd$|has_fast|has_tf32|implicit_batch|plugin_creator|weight_streaming"
    r"|quantization_flag|optimization_profile|io_tensors|serialized_network|cuda_engine|builder_config|engine_inspector"
    r"|execution_context|_is_set$|^add_(?:de)?convolution|^add_fully_connected|timing_iterations|memory_pool_limit"
    r"|execute_async|tactic_sources|engine_information|profile_(?:shape|dimensions|tensor)"
)
# Names of several words that are common outside TensorRT too; every name of one word is.
_EVERYDAY = re.compile(
    r"(?:[gs]et_)?(?:max_batch_size|kernel_size|window_size|dynamic_range|shape|strides?|location|padding|dilation|type"
    r"|precision|name|input|output|layer|dimensions|flags?|axis|align_corners|data_type|num_(?:in|out)puts|num_layers)"
)
# The words by which programs name an object of each class.
_ROLES = {
    "ICudaEngine": ("engine", "eng"),
    "IExecutionContext": ("context", "ctx"),
    "Builder": ("builder",),
    "IBuilder": ("builder",),
    "IBuilderConfig": ("config", "cfg"),
    "INetworkDefinition": ("network", "net"),
    "ILayer": ("layer",),
    "ITensor": ("tensor", "input", "output", "inp", "out"),
    "IOptimizationProfile": ("profile",),
    "IPluginRegistry": ("registry",),
    "OnnxParser": ("parser",),
    "IParser": ("parser",),
    "Refitter": ("refitter",),
    "IRefitter": ("refitter",),
    "Runtime": ("runtime",),
    "IRuntime": ("runtime",),
    "EngineInspector": ("inspector",),
}
# In a file that uses TensorRT, these seldom mean anything else; a "layer", a "tensor" or a "config" often does.
_TELLING_ROLES = frozenset({"engine", "builder", "context", "network", "refitter", "runtime", "inspector"})
_TELLING_MEMBERS = frozenset({"precision", "dynamic_range", "setPrecision", "get_output"})
"""Everyday names that suggest TensorRT on a receiver which is named after their class."""


class Rarity(enum.IntEnum):
    EVERYDAY = 0
    DISTINCT = 1
    UNIQUE = 2


class Confidence(enum.IntEnum):
    POSSIBLE = 0
    """Enough for a warning."""
    LIKELY = 1
    """Enough for an error."""
    CERTAIN = 2
    """Declared or constructed as such."""


@dataclass(frozen=True)
class Context:
    receiver: str
    """The identifier nearest to the member: `engine` in `self.engine.num_bindings`."""
    in_tensorrt_file: bool
    siblings: Callable[[], Collection[str]]
    """The members that nearby code uses on the same receiver."""
    is_own_name: Callable[[], bool]
    """Whether one of the project's own classes has a member of this name."""
    with_tensorrt_value: bool = False
    """Whether what is assigned or passed comes from TensorRT."""


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


@functools.cache
def rarity(member: str) -> Rarity:
    words = _words(member)
    spelled = "_".join(words)
    if len(words) < 2 or _EVERYDAY.fullmatch(spelled):
        return Rarity.EVERYDAY
    return Rarity.UNIQUE if len(words) > 4 or _JARGON.search(spelled) else Rarity.DISTINCT


@functools.cache
def _role(receiver: str) -> str:
    words = [word.rstrip("0123456789") for word in _words(receiver)]
    meaningful = [word for word in words if word not in ("", "trt", "ptr", "m", "p", "obj")]
    return meaningful[-1].removesuffix("s") if meaningful else ""


def hinted(api: Api, receiver: str, owners: Collection[str]) -> list[str]:
    """Those of the classes that the receiver is named after."""
    role = _role(receiver)
    bases = [name for name, roles in _ROLES.items() if role in roles]
    return [owner for owner in owners if any(api.is_a(owner, base) for base in bases)]


def guess_owner(api: Api, member: str, context: Context) -> tuple[str, Confidence] | None:
    """The class whose member this probably is. None for what may as well be a lookalike."""
    candidates = api.owners.get(member, [])
    rare = rarity(member)
    named = hinted(api, context.receiver, candidates)
    if not candidates or not (named or rare or context.in_tensorrt_file):
        return None
    others = [name for name in context.siblings() if name != member and not name.startswith("_")]
    strangers = [name for name in others if not _has(api, named or candidates, name)]
    backed = [owner for owner in named or candidates if _is_backed(api, owner, others, alone=not named)]
    chosen = backed or named or candidates
    # Where the name survives on one candidate and not on another, nothing can be said.
    if len({api.lookup(f"{owner}.{member}")[1] is None for owner in chosen}) > 1:
        return None
    if backed and not strangers and (context.in_tensorrt_file or rare or named):
        return chosen[0], Confidence.LIKELY
    if strangers and not backed and rare is not Rarity.UNIQUE:
        return None
    confidence = _by_name(member, bool(named), context)
    if confidence is not None and context.is_own_name() and not context.with_tensorrt_value and not backed:
        confidence = Confidence.POSSIBLE if named and context.in_tensorrt_file else None
    return None if confidence is None else (chosen[0], confidence)


def _by_name(member: str, named: bool, context: Context) -> Confidence | None:
    rare, local = rarity(member), context.in_tensorrt_file
    telling = named and (_role(context.receiver) in _TELLING_ROLES or "trt" in _words(context.receiver))
    if rare is Rarity.UNIQUE:
        return Confidence.LIKELY if named or local else Confidence.POSSIBLE
    if context.with_tensorrt_value:
        return Confidence.LIKELY if named or rare else None
    if rare is Rarity.DISTINCT:
        return Confidence.LIKELY if named and local else Confidence.POSSIBLE if telling else None
    if telling and local:
        return Confidence.LIKELY if len(_words(member)) > 1 else Confidence.POSSIBLE
    return Confidence.POSSIBLE if named and local and member in _TELLING_MEMBERS else None


def _has(api: Api, owners: Collection[str], member: str) -> bool:
    """Whether one of the classes, or a class derived from one, has the member."""
    inherited = any(resolve(api.ever, f"{owner}.{member}") for owner in owners)
    return inherited or any(api.is_a(other, owner) for other in api.owners.get(member, ()) for owner in owners)


def _is_backed(api: Api, owner: str, others: Collection[str], *, alone: bool) -> bool:
    """Whether the receiver's other members say that it is an `owner`. With no hint from its name, it takes more."""
    score = sum(rarity(name) for name in others if resolve(api.ever, f"{owner}.{name}"))
    return score >= (2 if alone else 1)

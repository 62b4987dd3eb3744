"""What the records share: status codes, the API line, JSON and one-line printing."""

import dataclasses
import enum
import json
import types
import typing
from dataclasses import dataclass
from typing import Any, TypeVar

from trtcompat.errors import InputError
from trtcompat.releases import Flavor
from trtcompat.text import TextEnum

_R = TypeVar("_R", bound="Record")


class Status(TextEnum):
    OK = "ok"
    INVALID_ARGUMENT = "invalid-argument"
    BUFFER_TOO_SMALL = "buffer-too-small"
    NOT_FOUND = "not-found"
    NOT_SUPPORTED = "not-supported"
    DEPENDENCY_MISSING = "dependency-missing"
    NOT_READY = "not-ready"
    RUNTIME_ERROR = "runtime-error"
    INVALID_STATE = "invalid-state"
    OUT_OF_MEMORY = "out-of-memory"
    NOT_IMPLEMENTED = "not-implemented"


@dataclass(frozen=True)
class Record:
    def to_json(self) -> str:
        return json.dumps(dataclasses.asdict(self))

    @classmethod
    def from_json(cls: type[_R], text: str | bytes) -> _R:
        try:
            record: _R = _revive(cls, json.loads(text))
        except (TypeError, ValueError) as error:
            raise InputError(f"not the JSON of a {cls.__name__}: {error}") from None
        return record

    def _brief(self) -> dict[str, object]:
        """The facts that `str` shows."""
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}

    def __str__(self) -> str:
        def show(value: object) -> str:
            return repr(value) if type(value) is str else str(value)

        facts = ", ".join(f"{name}={show(value)}" for name, value in self._brief().items())
        return f"{type(self).__name__}({facts})"


def _revive(kind: Any, value: Any) -> Any:
    arguments = typing.get_args(kind)
    if isinstance(kind, types.UnionType):
        return None if value is None else _revive(arguments[0], value)
    if typing.get_origin(kind) is tuple:
        return tuple(_revive(arguments[0], item) for item in _revive(list, value))
    if issubclass(kind, Record):
        hints = typing.get_type_hints(kind)
        return kind(
            **{name: _revive(hints[name], item) for name, item in _revive(dict, value).items() if name in hints}
        )
    if issubclass(kind, enum.Enum):
        return kind(value)
    if type(value) is not kind:
        raise TypeError(f"expected {kind.__name__}, got {value!r}")
    return value


@dataclass(frozen=True)
class LineInfo(Record):
    """The identity of an API line, without its module."""

    flavor: Flavor
    version: str
    major: int
    shape_value_bits: int

    def __str__(self) -> str:
        return f"{self.flavor.prefix}{self.version}/int{self.shape_value_bits}"

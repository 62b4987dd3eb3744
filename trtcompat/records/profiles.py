"""The values of one shape tensor in one optimization profile."""

from dataclasses import dataclass

from trtcompat.errors import InputError
from trtcompat.records.base import LineInfo, Record
from trtcompat.text import TextEnum


class Selector(TextEnum):
    MIN = "min"
    OPT = "opt"
    MAX = "max"


@dataclass(frozen=True)
class ProfileTensorValuesSnapshot(Record):
    """`values` is what the line's one native call answered; the int32 and V2 views show which call that was."""

    line: LineInfo
    tensor_name: str
    profile_index: int
    selector: Selector
    requested_value_count: int
    values: tuple[int, ...] = ()
    diagnostics: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.tensor_name, str) or not self.tensor_name.strip():
            raise InputError("the tensor name is blank: name a shape tensor of the engine.")
        if self.profile_index < 0:
            raise InputError(f"profile index {self.profile_index} is negative: profiles count from 0.")
        if self.requested_value_count < 1:
            raise InputError(f"cannot request {self.requested_value_count} values: ask for 1 or more.")
        object.__setattr__(self, "values", tuple(self.values))
        object.__setattr__(self, "diagnostics", tuple(self.diagnostics))

    @property
    def legacy_int32_values(self) -> tuple[int, ...]:
        return self.values if self.line.shape_value_bits == 32 else ()

    @property
    def values_v2(self) -> tuple[int, ...]:
        return self.values if self.line.shape_value_bits == 64 else ()

    @property
    def has_legacy_int32_values(self) -> bool:
        return bool(self.legacy_int32_values)

    @property
    def has_values_v2(self) -> bool:
        return bool(self.values_v2)

    @property
    def has_any_values(self) -> bool:
        return bool(self.values)

    def _brief(self) -> dict[str, object]:
        return {
            "line": self.line,
            "tensor": self.tensor_name,
            "profile": self.profile_index,
            str(self.selector): list(self.values),
            "diagnostics": len(self.diagnostics),
        }

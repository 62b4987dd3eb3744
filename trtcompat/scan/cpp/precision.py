"""Find C++ that loses a precision on the target: behind an `#if`, or in an option of another library."""

import re
from collections.abc import Callable, Iterator

from trtcompat.catalog.libraries import NAMED_OPTIONS, ONNXRUNTIME
from trtcompat.findings import Finding
from trtcompat.scan.absences import precision_dropped
from trtcompat.scan.cpp.units import COMMENT_OR_LITERAL, Unit
from trtcompat.scan.library_options import Setting, check_setting
from trtcompat.scan.upgrade import Api, Upgrade

__all__ = ["OPTION_WORDS", "check_library_options", "check_skipped_flags"]

OPTION_WORDS = frozenset(name.encode() for name in NAMED_OPTIONS)
_OPTION = re.compile(rb"\b(?:%s)\b" % b"|".join(sorted(OPTION_WORDS)))
_ASSIGNED = re.compile(rb"\s*(?:=(?!=)|\.(?:insert|emplace)\s*\()\s*([^;]*?)\)?\s*(?:;|,\s*\.|\};)")
_PAIRED = re.compile(rb'"\s*(?:\]\s*=|,)\s*("(?!trt_)[^"]*")')
_LITERAL = re.compile(r'\d+|true|false|nullptr|NULL|"[^"]*"|.*::k.*', re.DOTALL)
_SET_FLAG = re.compile(rb"\bsetFlag\s*\([\w:\s]*?\b(k(?:FP16|BF16|INT8|FP8))\b")
_CONDITIONAL = re.compile(rb"^[ \t]*#[ \t]*(if|endif)", re.MULTILINE)
_FAILS = re.compile(rb"\b(?:throw|abort|exit|assert|static_assert|return\s+(?:false|nullptr|-\d))\b|THROW|FATAL")
_CONVERTS = re.compile(rb"\baddCast\b|(?i:(?:convert|cast|rewrite)\w*(?:fp16|half|float16)\w*\s*\()")
_CONVERTED_FILE = re.compile(
    rb'(?:fp16|bf16|int8)\.onnx|\([^;()]*,\s*"(?:fp16|bf16|int8)"\s*\)|\btrt\w*Model\w*\([^;]*,\s*"(?:fp16|bf16|int8)"'
)


def check_library_options(unit: Unit, upgrade: Upgrade) -> Iterator[tuple[int, Finding]]:
    """Check the options that are assigned as a field, or named in a string that is compiled."""
    data = unit.source.data
    for place in _OPTION.finditer(data):
        if unit.text[place.start() - 1 : place.start()] == b'"' and NAMED_OPTIONS[place[0].decode()] is ONNXRUNTIME:
            if data.startswith(b'";', place.end()) or data.endswith(b'== "', 0, place.start()):
                continue  # A constant for the option's name sets nothing, nor does a comparison with it.
            given = _PAIRED.match(data, place.end())
        elif unit.text.startswith(place[0], place.start()) and data[: place.start()].endswith((b".", b"->")):
            if not (given := _ASSIGNED.match(data, place.end())):
                continue
        else:
            continue
        name, value = place[0].decode(), given[1].decode(errors="replace") if given else ""
        known = value if _LITERAL.fullmatch(value) else None
        setting = Setting(NAMED_OPTIONS[name], name, known, unit.source.locate(place.start()))
        yield from ((place.start(), finding) for finding in check_setting(setting, upgrade))


def check_skipped_flags(unit: Unit, api: Api, on_source: Callable[[], Unit]) -> Iterator[tuple[int, Finding]]:
    """Report the flags that only the source release compiles, unless the target fails or converts the model instead."""
    data = unit.source.data
    for call in _SET_FLAG.finditer(data) if b"setFlag" in data else ():
        key, at = f"BuilderFlag.{call[1].decode()}", call.start(1)
        if key in api.old and key not in api.new and not unit.text.startswith(call[1], at):
            start, end = _conditional_around(data, at)
            code = COMMENT_OR_LITERAL.sub(lambda one: b"" if one[0].startswith(b"/") else one[0], data)
            handled = (
                _FAILS.search(unit.text, start, end) or _CONVERTS.search(unit.text) or _CONVERTED_FILE.search(code)
            )
            if not handled and on_source().text.startswith(call[1], at):
                yield at, precision_dropped(api, key, unit.source.locate(at))


def _conditional_around(data: bytes, offset: int) -> tuple[int, int]:
    """Return the span from the innermost `#if` around an offset to its `#endif`."""
    opened: list[int] = []
    for directive in _CONDITIONAL.finditer(data):
        if directive[1] == b"if":
            opened.append(directive.start())
        elif opened and (start := opened.pop()) < offset < directive.start():
            return start, directive.start()
    return offset, offset

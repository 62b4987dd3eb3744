"""Turn the files that embed shell commands into plain shell, with every byte left at its offset."""

import re
from collections.abc import Callable, Iterator

from trtcompat.scan.files import Kind
from trtcompat.scan.sources import blank

__all__ = ["as_shell"]

_LOGICAL_LINE = re.compile(rb"(?:\\[ \t]*\n(?:[ \t]*(?:#[^\n]*)?\n)*|[^\n])+")
_INSTRUCTION = re.compile(rb"[ \t]*(?:ONBUILD[ \t]+)?([A-Z]+)\b(?:\s+--\S+)*", re.IGNORECASE)
_OTHER_INSTRUCTIONS = frozenset(b"FROM COPY ADD LABEL WORKDIR USER EXPOSE VOLUME SHELL STOPSIGNAL MAINTAINER".split())
_MAKE_ASSIGNMENT = re.compile(rb"[ \t]*(?:(?:export|override)[ \t]+)*(\w+)[ \t]*(\+|[:?]*)=")
_MAKE_CONDITION = re.compile(rb"[ \t]*(?:(else)\b[ \t]*)?(?:(endif)|(if(?:n?eq|n?def)))?")
_YAML_ENTRY = re.compile(rb"( *)((?:- +)*)(?:([\w.\"'-]+):(?: +|$))?")
_YAML_COMMAND_LISTS = frozenset({b"command", b"args", b"entrypoint", b"cmd"})
_YAML_PROSE = frozenset({b"name", b"displayName", b"description", b"help", b"title", b"message", b"label"})
_SUBSTITUTION = re.compile(rb"\$\{\{[^\n]*?\}\}|\{\{[^\n]*?\}\}")


def as_shell(kind: Kind, data: bytes) -> bytes:
    converters: dict[Kind, Callable[[bytes], bytes]] = {
        Kind.DOCKERFILE: _dockerfile,
        Kind.MAKEFILE: _makefile,
        Kind.YAML: _yaml,
        Kind.BATCH: _batch,
    }
    return converters.get(kind, bytes)(data)


def _fit(text: bytes, like: bytes) -> bytes:
    """`text`, padded to take the place of `like`."""
    return text.ljust(len(like))[: len(like)]


def _as_words(listed: bytes) -> bytes:
    """A JSON or YAML list as one command."""
    return re.sub(rb"(\"(?:\\.|[^\"\\])*\"|'[^']*')|[][,\n]", lambda match: match[1] or b" ", listed)


def _assignment(name: bytes, operator: bytes, line: bytes, value_at: int) -> bytes:
    """`NAME = a b` as `NAME=a b`, which the shell reader takes whole, as it does Make's values."""
    return (name + operator).rjust(value_at) + line[value_at:]


def _dockerfile(data: bytes) -> bytes:
    def convert(match: re.Match[bytes]) -> bytes:
        line = match[0]
        instruction = _INSTRUCTION.match(line)
        keyword = instruction[1].upper() if instruction else b""
        if line.lstrip().startswith(b"#") or (instruction and instruction[1] in _OTHER_INSTRUCTIONS):
            return blank(line)
        if instruction is None or keyword not in (b"RUN", b"CMD", b"ENTRYPOINT", b"ENV", b"ARG"):
            return line
        # Docker drops comments and empty lines inside an instruction.
        rest = re.sub(
            rb"\\[ \t]*\n(?:[ \t]*(?:#[^\n]*)?\n)*", lambda gap: b" " * len(gap[0]), line[instruction.end() :]
        )
        if keyword in (b"ENV", b"ARG"):
            rest = re.sub(rb"^(\s*\w+) ", rb"\1=", rest)
        elif rest.lstrip().startswith(b'["') or rest.lstrip().startswith(b'[ "'):
            rest = _as_words(rest)
        return blank(instruction[0]) + re.sub(rb"^\s*<<-?\S+", lambda here: blank(here[0]), rest)

    return _LOGICAL_LINE.sub(convert, data)


def _makefile(data: bytes) -> bytes:
    def convert(match: re.Match[bytes]) -> bytes:
        line = re.sub(rb"\$\((\w+)\)", rb"${\1}", match[0]).replace(b"$$", b" $")
        line = re.sub(rb"\$[<^|]", b"$_", line)  # Make's own variables, which a shell would read as operators.
        condition = _MAKE_CONDITION.match(line)
        if condition and any(condition.groups()) and not line.startswith(b"\t"):
            return _make_condition(condition, line)
        if assigned := _MAKE_ASSIGNMENT.match(line):
            return _assignment(assigned[1], b"+=" if assigned[2] == b"+" else b"=", line, assigned.end())
        if line.startswith((b"\t", b" ")):
            return re.sub(rb"^\s*[@+-]*", lambda prefix: blank(prefix[0]), line)
        return blank(line)

    return _LOGICAL_LINE.sub(convert, data)


def _make_condition(condition: re.Match[bytes], line: bytes) -> bytes:
    """A shell `if` that keeps as many of the tested names as there is room for."""
    if not condition[3]:
        return _fit(b"fi" if condition[2] else b"else", line)
    opening, closing = b"elif " if condition[1] else b"if ", b";then"
    names = b" ".join(re.findall(rb"\w+", line[condition.end() :]))[: max(0, len(line) - len(opening + closing))]
    return _fit(opening + names + closing, line)


def _batch(data: bytes) -> bytes:
    data = re.sub(rb"(?im)^[ \t]*(?:@?rem\b|::)[^\n]*", lambda comment: blank(comment[0]), data.replace(b"\\", b"/"))
    data = re.sub(rb"(?im)^[ \t]*(?:@?set[ \t]+|&|\$(?=\w+[ \t]*=))", lambda prefix: blank(prefix[0]), data)
    data = re.sub(rb"(?m)^([ \t]*)(\w+)([ \t]+)=", rb"\1\3\2=", data)
    # PowerShell's arrays, and their use as arguments.
    data = re.sub(rb"=( *)@\(([^)]*)\)", lambda array: b"=( %s%s)" % (array[1], array[2].replace(b",", b" ")), data)
    data = re.sub(rb"(?<= )@(?=\w+\s)", b"$", data)
    return re.sub(rb"[\^`]\n", b"\\\\\n", re.sub(rb"%(\w+)%", rb" $\1", data))


def _yaml(data: bytes) -> bytes:
    """Turn every YAML scalar into a shell line. Those that are not commands yield no finding."""
    lines = _SUBSTITUTION.sub(lambda match: b"$" + b"_" * (len(match[0]) - 1), data).splitlines(keepends=True)
    return b"".join(_yaml_scalars(lines))


def _indent(line: bytes) -> int:
    return len(line) - len(line.lstrip(b" ")) if line.strip() else 1 << 20


def _yaml_scalars(lines: list[bytes]) -> Iterator[bytes]:
    index = 0
    while index < len(lines):
        line = lines[index]
        entry = _YAML_ENTRY.match(line)
        assert entry is not None
        key, value = entry[3] or b"", line[entry.end() :].strip()
        listed = key in _YAML_COMMAND_LISTS and not value
        end = index + 1
        if (value and not value.startswith(b"#")) or listed:
            depth = len(entry[1]) + (len(entry[2]) if key else 0)
            while end < len(lines) and (
                _indent(lines[end]) > depth or (listed and lines[end][depth:].startswith(b"- "))
            ):
                end += 1
        text = b"".join(lines[index:end])
        body = blank(text[entry.end() :]) if key in _YAML_PROSE else _yaml_value(text[entry.end() :], listed)
        yield _yaml_key(key, entry.end(), body) + body
        index = end


def _yaml_key(key: bytes, width: int, body: bytes) -> bytes:
    """An upper-case key is an environment variable. Kubernetes' `args` go on from its `command`."""
    if key == b"args":
        return b"@args".ljust(width)
    return (key + b"=").rjust(width) if re.fullmatch(rb"[A-Z_][A-Z\d_]*", key) and body.strip() else b" " * width


def _yaml_value(text: bytes, listed: bool) -> bytes:
    body, ending = text.rstrip(), text[len(text.rstrip()) :]
    header = re.match(rb"[|>][-+\d]*", body)
    if header and body.startswith(b"|"):
        return blank(header[0]) + re.sub(rb"(?m)^( +)(EOF|END)$", rb"\2\1", text[header.end() :])
    if not header:
        body = re.sub(rb"(?m)(?<=\s)#[^\n\"']*$", lambda comment: blank(comment[0]), body)
    if listed:
        body = re.sub(rb"(?m)^ *(?:- +(?:[|>][-+]?)?|#[^\n]*)", lambda dash: blank(dash[0]), body)
        body = re.sub(rb"(?m)(?<=\s)(?:(?:/\w+)*/)?(?:ba)?sh\s+-\w*c(?=\s)", lambda shell: blank(shell[0]), body)
    elif header:
        body = blank(header[0]) + body[header.end() :]
    elif body.startswith(b"["):
        body = _as_words(body)
    elif quoted := re.fullmatch(rb"(?s)([\"'])(.*)\1\s*", body):
        body = _fit(b" " + quoted[2].replace(b'\\"', b' "'), body)
    elif body.count(b"'") % 2 or body.count(b'"') % 2 or body.count(b"(") != body.count(b")") or b"`" in body:
        body = re.sub(rb"[\"'()`]", b" ", body)
    return body.replace(b"\\\n", b"  ").replace(b"\n", b" ") + ending

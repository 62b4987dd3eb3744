"""Check the commands of trtexec, Polygraphy and torchtrtc that a Markdown or reStructuredText file shows."""

import re
from collections.abc import Iterable, Iterator

from trtcompat.findings import Finding
from trtcompat.scan.commands.libraries import check_library_command
from trtcompat.scan.commands.trtexec import UNKNOWN, Word, check_options
from trtcompat.scan.sources import Source
from trtcompat.scan.upgrade import Upgrade

__all__ = ["check_shown_commands", "scan_document"]

_CONTINUED = rb"[\\^`][ \t]*\n[ \t>]*"
_COMMAND = re.compile(
    rb"(?i:trt_?exec)(?:\.exe|_(?:BIN|PATH))?[}\"']*(?=(?:[ \t]|%s)+--)((?:%s|\n[ \t]+(?=--\w)|[^\n`;|&#<]|<[\w-]+>)*)"
    % (_CONTINUED, _CONTINUED)
)
_LIBRARY_COMMAND = re.compile(rb"(?:polygraphy|torchtrtc) (?:\\\n|[^\n`;|&#])*")
_WORD = re.compile(rb"[^\s\\]+")
_OPTION = re.compile(rb"(?<![^\s\[\"'])--\w[^\s\\^`\]]*")
_PLACEHOLDER = re.compile(r"<[\w-]+>|\$\{?\w+\}?|\{\w*\}")
_LOG_LINE = re.compile(rb"&&&&|\[[IWE]\]")
_HISTORY = re.compile(r"change[-_]?log|changes|history|release[-_]?notes", re.IGNORECASE)
_OUR_REPORT = b"\n<sub>trtcompat "
"""The last line of a report.md, which quotes the commands that it found."""
_SHOWN = "in a document, which may describe another release"


def scan_document(source: Source, upgrade: Upgrade) -> Iterable[Finding]:
    """Return warnings: nothing runs these commands but a reader. Changelogs, logs and reports are passed over."""
    if _HISTORY.match(source.name) or _OUR_REPORT in source.data:
        return []
    findings = check_shown_commands(source, 0, len(source.data), upgrade)
    for command in _LIBRARY_COMMAND.finditer(source.data):
        findings += check_library_command(source, _words(_WORD, source.data, *command.span()), upgrade)
    return findings


def check_shown_commands(source: Source, start: int, end: int, upgrade: Upgrade) -> list[Finding]:
    """Return warnings for the trtexec commands in a stretch of prose."""
    return [one for words in _commands(source, start, end) for _, one in check_options(source, words, upgrade)]


def _words(pattern: re.Pattern[bytes], data: bytes, start: int, end: int) -> list[Word]:
    found = pattern.finditer(data, start, end)
    return [Word(_plain(word[0].decode(errors="replace")), word.start(), _SHOWN) for word in found]


def _commands(source: Source, start: int, end: int) -> Iterator[list[Word]]:
    data = source.data
    for command in _COMMAND.finditer(data, start, end):
        if not _LOG_LINE.search(data, source.offset(source.line_of(command.start())), command.start()):
            yield _words(_OPTION, data, *command.span(1))


def _plain(word: str) -> str:
    """Return the option without its quotes, or the punctuation of the sentence around it."""
    return _PLACEHOLDER.sub(UNKNOWN, re.sub("[\"']", "", word).rstrip(".,:)"))

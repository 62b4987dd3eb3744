"""Rewrite the options of trtexec commands, in whichever kind of file the scan found them."""

import re
from collections.abc import Sequence
from pathlib import Path

from trtcompat.catalog.recipes import STRONGLY_TYPED_OPTION, TRTEXEC_PRECISIONS, TRTEXEC_RECIPES, WEAK_TYPING_OPTIONS
from trtcompat.catalog.tables import Domain
from trtcompat.findings import Finding, Severity
from trtcompat.fix.changes import Change, Edit, LeftAlone, Span, line_span
from trtcompat.fix.command_words import are_always_together
from trtcompat.fix.context import Context
from trtcompat.matrix.editing import converted_path
from trtcompat.scan.files import Kind
from trtcompat.scan.result import Argument
from trtcompat.scan.sources import Source
from trtcompat.text import UNKNOWN

__all__ = ["TrtexecRewriter"]

_WORD = re.compile(
    rb"""(?:\$\{[^}\n]*\}|\{[^}\n]*\}|\$\([^)\n]*\)|(?<==)"[^"\s]+"|(?<==)'[^'\s]+'|,(?=[\w+-])|[^\s"',;&|)\]\\]|\\(?=\w))+"""
)
_VARIABLE = re.compile(r"\$\w+|\$?\{[^}]*\}|\$\([^)]*\)|%\w+%")
_VARIABLE_AT_END = re.compile(rb"\$(?:(\w+)|\{(\w+)\})(?=\"?$)")


class TrtexecRewriter:
    def __init__(self, context: Context, source: Source, kind: Kind | None) -> None:
        self._context, self._source, self._data, self._kind = context, source, source.data, kind
        self._api = context.move.upgrade.api(Domain.TRTEXEC)

    def rewrite(self, finding: Finding, offset: int) -> Change | None:
        """Return the change that fixes a finding, or None if there is no rewrite for its option."""
        option = finding.subject.partition("=")[0]
        if option not in TRTEXEC_RECIPES and option not in TRTEXEC_PRECISIONS:
            return None
        if finding.severity is not Severity.ERROR:
            raise LeftAlone("the scan is not sure that the target is given it")
        commands = self._context.evidence.commands.get(finding.location, []) if finding.location else []
        if not commands or not self._word(offset).of(self._data).startswith(option):
            raise LeftAlone("the option is put together from parts")
        if option in TRTEXEC_PRECISIONS:
            return self._precision(option, offset, commands)
        return self._option(option, offset, commands)

    def _word(self, offset: int) -> Span:
        found = _WORD.match(self._data, offset)
        return Span(offset, found.end() if found else offset)

    def _option(self, option: str, offset: int, commands: Sequence[Sequence[Argument]]) -> Change:
        recipe, api, drop_old = TRTEXEC_RECIPES[option], self._api, self._context.move.drop_old
        new, word = recipe.text.partition("=")[0], self._word(offset)
        name_end = offset + len(option) + (self._data[offset + len(option) : word.end].startswith(b"="))
        after = recipe.text + self._data[name_end : word.end].decode() if new else ""
        for command in commands:
            given = _options(command)
            values = [one.text.partition("=")[2] for one in command if one.offset == offset]
            if not all(re.fullmatch(recipe.value, value) for value in values):
                raise LeftAlone("its value would not mean the same", after)
            if new in given:
                raise LeftAlone(f"the command has {new} too; merge the two", after)
            if recipe.beside and given.isdisjoint(recipe.beside.split()):
                raise LeftAlone(f"the command has no {' or '.join(recipe.beside.split())}")
        if new and new not in api.new:
            raise LeftAlone(f"{api.target.short} has no {new} either")
        if not drop_old and option in api.old and (recipe.changes_source or (new and new not in api.old)):
            raise LeftAlone(f"{api.source.short} would not do the same afterwards; pass --drop-old", after)
        return Change((Edit(offset, name_end, recipe.text) if new else self._deletion(word),))

    def _deletion(self, word: Span) -> Edit:
        """Delete a word with what sets it off from the others: spaces, a comma, or the line that it has to itself."""
        data, start, end = self._data, word.start, word.end
        is_quoted = data[start - 1 : start] in (b'"', b"'") and data[start - 1] == data[end : end + 1][:1].ljust(1)[0]
        start, end = (start - 1, end + 1) if is_quoted else (start, end)
        line = line_span(data, word)
        before, after = data[line.start : start], data[end : line.end]
        if re.fullmatch(rb"\s*(?:- +)?", before) and re.fullmatch(rb"\s*[\\^`,]?\s*", after):
            if continued := not after.strip() and re.search(rb"[ \t]*[\\^`][ \t]*\n\Z", data[: line.start][-200:]):
                return Edit(line.start - len(continued[0]), end, "")
            return Edit(line.start, line.end, "")
        if is_quoted and (comma := re.search(rb",\s*\Z", data[max(0, start - 200) : start])):
            return Edit(start - len(comma[0]), end, "")
        if is_quoted and (comma := re.match(rb"\s*, *(?=\S)", after)) and before.rstrip().endswith(b"["):
            return Edit(start, end + len(comma[0]), "")
        is_python = self._kind is Kind.PYTHON or (self._kind is Kind.NOTEBOOK and not re.match(rb"\s*[!%]", before))
        if not (is_quoted and is_python):
            if before.strip() and (spaces := len(before) - len(before.rstrip())):
                return Edit(start - spaces, end, "")
            if after.strip() and (spaces := len(after) - len(after.lstrip())):
                return Edit(start, end + spaces, "")
        raise LeftAlone("deleting it could leave an empty argument")

    def _precision(self, option: str, offset: int, commands: Sequence[Sequence[Argument]]) -> Change:
        """Name the converted model and keep its types, which both releases can do."""
        precision, word = TRTEXEC_PRECISIONS[option], self._word(offset)
        if all("--loadEngine" in (given := _options(one)) and "--onnx" not in given for one in commands):
            return Change((self._deletion(word),))  # Nothing is built.
        after = f"--onnx=MODEL.{precision}.onnx {STRONGLY_TYPED_OPTION}"
        given = {name for command in commands for name in _options(command)}
        if others := sorted(given & {*TRTEXEC_PRECISIONS, *WEAK_TYPING_OPTIONS} - {option}):
            raise LeftAlone(f"the command also has {' and '.join(others)}, so the conversion takes a decision", after)
        named = {one for command in commands for one in command if one.text.startswith("--onnx=")}
        find = self._context.models.built_by
        # If a variable inside the path has several values, the scan gives the later ones as words of their own.
        is_split = any(not one.text.startswith(("-", UNKNOWN)) for command in commands for one in command)
        texts = (
            _VARIABLE.sub(UNKNOWN, self._word(one.offset).of(self._data)) if is_split else one.text for one in named
        )
        paths = sorted({re.sub("[\"']", "", text).partition("=")[2] for text in texts}) or [UNKNOWN]
        models = [model for path in paths for model in find(self._source.path, path, precision)]
        try:
            if len({one.offset for one in named}) != 1:
                raise LeftAlone("the command does not name exactly one model with --onnx=")
            edits = self._converted_model(self._word(named.pop().offset), word, precision), self._typed(word, given)
        except LeftAlone as left:
            raise LeftAlone(str(left), after, precision, models) from None
        return Change(edits, precision=precision, models=tuple(models))

    def _typed(self, flag: Span, given: set[str]) -> Edit:
        if STRONGLY_TYPED_OPTION in given or (
            self._context.move.drop_old and self._api.target.line > self._api.source.line
        ):
            return self._deletion(flag)
        if STRONGLY_TYPED_OPTION not in self._api.old:
            raise LeftAlone(f"{self._api.source.short} cannot build a converted model by its types; pass --drop-old")
        return Edit(flag.start, flag.end, STRONGLY_TYPED_OPTION)

    def _converted_model(self, model: Span, flag: Span, precision: str) -> Edit:
        data = self._data
        if not are_always_together(self._source, self._kind, model, flag):
            raise LeftAlone("the flag and the model are written apart, so the model may be built without the flag too")
        written, suffix = data[model.start : model.end], "".join(converted_path(Path("m.onnx"), precision).suffixes)
        if ending := re.search(rb"\.onnx(?=[\"']?$)", written):
            return Edit(model.start + ending.start(), model.start + ending.end(), suffix)
        if self._kind is Kind.SHELL and (variable := _VARIABLE_AT_END.search(written)):
            name = (variable[1] or variable[2]).decode()
            return Edit(model.start + variable.start(), model.start + variable.end(), f"${{{name}%.*}}{suffix}")
        raise LeftAlone("the end of the model's path is known only at run time")


def _options(command: Sequence[Argument]) -> set[str]:
    return {one.text.partition("=")[0] for one in command}

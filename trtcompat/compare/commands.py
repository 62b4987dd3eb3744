"""The command lines that a report's steps give, quoted for a shell in the folder where the run was made."""

import os
import shlex
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path, PurePath

from trtcompat.errors import InputError
from trtcompat.matrix.editing import converted_path
from trtcompat.releases import parse_release
from trtcompat.store.observations import Invocation, Model, Run
from trtcompat.store.settings import ModelSettings

_SCRATCH = "trtcompat-report"
"""Where these commands put what they make. No scan looks into a folder of this name."""


def shell_word(word: str) -> str:
    """Quoted so that it can be shown and pasted. Bytes that cannot be shown take the $'...' form."""
    if word.isprintable():
        return shlex.quote(word)
    escaped = (chr(byte) if 32 <= byte < 127 and byte not in b"'\\" else f"\\x{byte:02x}" for byte in os.fsencode(word))
    return f"$'{''.join(escaped)}'"


class Commands:
    """Each method returns a tuple of lines, which is empty if the run does not say enough to write them."""

    def __init__(self, run: Run) -> None:
        self._run, self._origin = run, run.origin
        self._given = run.origin.invocation if run.origin else None

    def has(self, flag: str) -> bool:
        return bool(self._given and any(option[0] == flag for option in self._given.options))

    def again(self, *added: str, without: Collection[str] = ()) -> tuple[str, ...]:
        if self._given is None:
            return ()
        kept = [word for option in self._given.options if option[0] not in (*without, *added) for word in option]
        return self._line(self._run.command, self._given.arguments, [*kept, *added])

    def on_the_source(self, command: str, *added: str) -> tuple[str, ...]:
        """`scan` or `fix`, on what `upgrade` scanned."""
        scan = self._run.scan
        if not (self._given and scan and scan.releases):
            return ()
        source, target = map(_as_a_release, (self._run.source, self._run.target), scan.releases)
        flags = ["--exclude", "-D", "--matrix", *(["--deploy-gpu", "--deploy-driver"] if command == "scan" else [])]
        options = ["--from", shell_word(source), "--to", shell_word(target), *self._options(flags), *added]
        return self._line(command, self._given.arguments or (".",), options)

    def convert(self, model: Model, precision: str) -> tuple[str, ...]:
        cache = model.settings.calibration_cache if precision == "int8" else ""
        options = ["--precision", precision, *self._input_options(model.settings)]
        options += ["--calibration-cache", self._path(cache)] if cache else []
        return self._on_a_model("convert", model, options)

    def conversion_of(self, model: Model, precision: str) -> str:
        return self._path(str(converted_path(Path(model.source.file.path), precision)))

    def reduce(self, model: Model) -> tuple[str, ...]:
        out = shell_word(f"{_SCRATCH}/reduced/{PurePath(model.name).stem}")
        return self._on_a_model("reduce", model, [*self._build_options(model.settings), "--out", out])

    def check(self, model: Model) -> tuple[str, ...]:
        """Of one model of an upgrade, with every detail printed."""
        to_model = ["--to-model", self._path(model.settings.to_model)] if model.settings.to_model else []
        options = [*self._build_options(model.settings), *to_model, "--out", f"{_SCRATCH}/one-model", "--verbose"]
        return self._on_a_model("check", model, options)

    def your_tests(self) -> tuple[str, ...]:
        """Of an upgrade, under the new release alone."""
        options = ["--suite", "none", *self._matrix(), "--out", f"{_SCRATCH}/tests", "--verbose"]
        return self._line("run", [shell_word(self._run.target)], options)

    def _on_a_model(self, command: str, model: Model, options: list[str]) -> tuple[str, ...]:
        return self._line(command, [self._path(model.source.file.path)], [*options, *self._matrix()])

    def _build_options(self, settings: ModelSettings) -> Iterator[str]:
        yield from ("--from", shell_word(self._run.source), "--to", shell_word(self._run.target))
        yield from ("--precision", settings.precision) if settings.precision else ()
        yield from ("--typing", settings.typing) if settings.typing else ()
        yield from self._input_options(settings)

    def _input_options(self, settings: ModelSettings) -> Iterator[str]:
        for name in ("shapes", "min_shapes", "opt_shapes", "max_shapes"):
            for tensor, shape in getattr(settings, name).items():
                spelled = f"'{tensor}'" if "," in tensor else tensor
                sizes = "x".join(map(str, shape)) or "scalar"
                yield from (f"--{name.replace('_', '-')}", shell_word(f"{spelled}:{sizes}"))
        for tensor, (low, high) in settings.input_ranges.items():
            yield from ("--input-range", shell_word(f"{tensor}:{low}:{high}"))
        for flag, paths in (
            ("--inputs", settings.inputs),
            ("--plugin", settings.plugins),
            ("--to-plugin", settings.to_plugins),
        ):
            yield from (word for path in paths for word in (flag, self._path(path)))
        yield from ("--seed", str(settings.seed)) if settings.seed else ()

    def _matrix(self) -> list[str]:
        """A command that takes no project finds the matrix file from the working folder, where it may not be."""
        origin, file = self._origin, self._run.matrix_file
        is_found = not (origin and file) or (origin and origin.root == origin.directory and not self.has("--matrix"))
        return [*([] if is_found else ["--matrix", self._path(file)]), *self._options(["--wheelhouse"])]

    def _options(self, flags: Collection[str]) -> list[str]:
        return [word for option in (self._given or Invocation("")).options if option[0] in flags for word in option]

    def _path(self, path: str) -> str:
        folder = self._origin.directory if self._origin else ""
        short = str(PurePath(path).relative_to(folder)) if PurePath(path).is_relative_to(folder) else path
        return shell_word(f"./{short}" if short.startswith("-") else short)

    def _line(self, command: str, arguments: Iterable[str], options: Iterable[str]) -> tuple[str, ...]:
        if self._origin is None:
            return ()
        arguments = list(arguments)
        needs_marker = any(word.lstrip("$'").startswith("-") for word in arguments)
        words = [*options, "--", *arguments] if needs_marker else [*arguments, *options]
        line = " ".join([self._given.program if self._given else "trtcompat", command, *words])
        return (f"(cd {shell_word(self._origin.directory)} && {line})" if self._origin.needs_cd else line,)


def _as_a_release(name: str, release: str) -> str:
    """The name that the user gave, unless it is an environment's."""
    try:
        parse_release(name)
    except InputError:
        return release
    return name

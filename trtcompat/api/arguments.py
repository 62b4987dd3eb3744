"""Check and convert the arguments that all the functions take. It imports little, to keep `scan` quick to start."""

import contextlib
import os
import re
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from trtcompat.catalog.machines import Platform
from trtcompat.errors import InputError, explain_os_error
from trtcompat.releases import Release, parse_release

FilePath = str | os.PathLike[str]
Paths = FilePath | Iterable[FilePath]
Texts = str | Iterable[str]
Defines = Mapping[str, str | int | None] | Texts
_FROM_PROGRESS = "_raised_by_progress"


class Message(str):
    """A line of progress."""

    passing: bool = False
    """It tells what is being done at this moment, and is only worth showing until the next one."""


OnProgress = Callable[[Message], object]


class Reporter:
    """Passes messages from any thread to the user's callback, one at a time."""

    def __init__(self, callback: OnProgress | None) -> None:
        if not (callback is None or callable(callback)):
            raise wrong_argument("progress", "a function of one message", callback)
        self._callback, self._lock = callback, threading.RLock()

    def __call__(self, text: str, /, *, passing: bool = False) -> None:
        if self._callback is not None:
            message = Message(text)
            message.passing = passing
            try:
                with self._lock:
                    self._callback(message)
            except OSError as error:  # TimeoutError is one, and a likely way to cancel.
                setattr(error, _FROM_PROGRESS, True)
                raise


@contextlib.contextmanager
def own_errors() -> Iterator[None]:
    """Raise what the system refuses as a TrtCompatError. What the caller's `progress` raises is its own."""
    try:
        yield
    except OSError as error:
        if isinstance(error, BrokenPipeError) or hasattr(error, _FROM_PROGRESS):
            raise
        raise explain_os_error(error) from error


def wrong_argument(name: str, wanted: str, value: object) -> InputError:
    shown = repr(value)
    is_short = len(shown) <= 80 and "\n" not in shown
    return InputError(f"`{name}` takes {wanted}, not {shown if is_short else f'this {type(value).__name__}'}.")


def one_path(value: object, name: str) -> Path:
    spelled = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(spelled, str) or not spelled or "\0" in spelled:
        raise wrong_argument(name, "a path", value)
    return Path(spelled)


def optional_path(value: object, name: str) -> Path | None:
    return None if value is None else one_path(value, name)


def many_paths(value: object, name: str) -> list[Path]:
    return [one_path(item, name) for item in _items(value)]


def some_paths(value: object) -> list[Path]:
    """A glob that matched nothing must not become the working folder, as no PATH does for a command."""
    if not (paths := many_paths(value, "paths")):
        raise InputError('`paths` is empty: name a file or a folder, or "." for the working folder.')
    return paths


def one_text(value: object, name: str) -> str:
    if not isinstance(value, str | None):
        raise wrong_argument(name, "a string", value)
    return value or ""


def many_texts(value: object, name: str) -> tuple[str, ...]:
    return tuple(one_text(item, name) for item in _items(value))


def flag(value: object, name: str) -> bool:
    if not isinstance(value, bool | None):
        raise wrong_argument(name, "True or False", value)
    return bool(value)


def release_name(value: object, name: str) -> str:
    """A number is refused, since 10.10 would be read as 10.1."""
    if not isinstance(value, str | Release):
        raise wrong_argument(name, 'a release or an environment as a string, such as "10.16"', value)
    return str(value)


def release_argument(value: object, matrix: Path | None, name: str = "release") -> Release:
    """A release, or the name of an environment of the matrix."""
    text = release_name(value, name)
    try:
        return parse_release(text)
    except InputError:
        from trtcompat.matrix import resolve_release

        return resolve_release(text, matrix)


def parse_defines(defines: Defines | None) -> dict[str, str]:
    """From a mapping, or from NAME[=VALUE] as a compiler takes it."""
    if isinstance(defines, Mapping):
        defines = [
            f"{name}" if value is None else f"{name}={int(value) if isinstance(value, bool) else value}"
            for name, value in defines.items()
        ]
    macros = {}
    for option in many_texts(defines, "defines"):
        name, has_value, value = option.partition("=")
        if not re.fullmatch(r"[A-Za-z_]\w*", name):
            raise InputError(f"-D {option!r} does not name a macro. Write -D NAME or -D NAME=VALUE.")
        macros[name] = value if has_value else "1"
    return macros


def stated_platform(gpus: object, driver: object) -> Platform:
    return Platform(many_texts(gpus, "deploy_gpus"), one_text(driver, "deploy_driver"))


def _items(value: object) -> list[object]:
    if isinstance(value, Iterable) and not isinstance(value, str | bytes | os.PathLike | Mapping):
        return list(value)
    return [] if value is None else [value]

"""Take a model's settings from the trtexec line that builds it."""

import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import get_args

import msgspec

from trtcompat.environments.installer import Say
from trtcompat.errors import InputError
from trtcompat.findings import Location
from trtcompat.matrix.editing import converted_path
from trtcompat.matrix.trtexec import TrtexecBuild, read_arguments
from trtcompat.protocol.conversion import LowPrecision
from trtcompat.store.settings import ModelSettings
from trtcompat.text import UNKNOWN
from trtcompat.workflows.models import name_of

TrtexecLine = tuple[Location, tuple[str, ...]]
"""Where the scan found it, and its arguments."""


def with_trtexec_lines(
    settings: dict[Path, ModelSettings], lines: Iterable[TrtexecLine], root: Path, say: Say
) -> dict[Path, ModelSettings]:
    """Fill in what each model's own settings leave open from a line that builds it, or builds its conversion.

    Of lines that differ, the first with a low precision is taken. The others become gaps.
    """
    builds: dict[Path, list[tuple[str, TrtexecBuild]]] = defaultdict(list)
    originals = _by_file(settings)
    for location, arguments in lines:
        place = f"{name_of(Path(location.file), root)}:{location.line}"
        if build := _build_of(arguments, place, originals, (root, Path(location.file).absolute().parent)):
            builds[build.model].append((place, build))
    result = dict(settings)
    for model, placed in builds.items():
        place, taken = max(placed, key=lambda one: one[1].settings.get("precision") in get_args(LowPrecision))
        say(f"{name_of(model, root)}: using the trtexec line at {place}")
        own = {
            name: value
            for name, value in msgspec.structs.asdict(settings[model]).items()
            if value != getattr(ModelSettings(), name)
        }
        chosen = ModelSettings(**taken.under(own))
        others = dict.fromkeys(f"the other options of {one}" for one, build in placed if build != taken)
        result[model] = msgspec.structs.replace(chosen, not_honoured=(*chosen.not_honoured, *others))
    return result


def _by_file(settings: dict[Path, ModelSettings]) -> dict[Path, Path]:
    """For each file that a line may name, the model that is checked for it: itself, or its original."""
    originals = {path: path for path in settings}
    for path, own in settings.items():
        conversions = [converted_path(path, precision) for precision in get_args(LowPrecision)]
        originals |= dict.fromkeys([*conversions, *([Path(own.to_model)] if own.to_model else [])], path)
    return originals


def _build_of(
    arguments: tuple[str, ...], place: str, originals: dict[Path, Path], folders: tuple[Path, ...]
) -> TrtexecBuild | None:
    """A line's working folder is not known, so its model is looked for in each of `folders`, and then by name alone."""
    written = next((word.removeprefix("--onnx=") for word in arguments if word.startswith("--onnx=")), UNKNOWN)
    found = [(Path(os.path.normpath(folder / written)), folder) for folder in folders]
    namesakes = [(file, folders[0]) for file in originals if file.name == written.rpartition("/")[2]]
    found = [one for one in found if one[0] in originals] or (namesakes if len(namesakes) == 1 else [])
    if not found:
        return None
    (file, folder), others = found[0], [word for word in arguments if not word.startswith("--onnx=")]
    try:
        settings = read_arguments([f"--onnx={file}", *others], folder).settings
    except InputError as error:
        settings = {"not_honoured": (f"the options of {place}, since {str(error).rstrip('.')}",)}
    if originals[file] != file:  # How a conversion is typed says nothing of how its original was.
        settings.pop("typing", None)
    return TrtexecBuild(originals[file], settings)

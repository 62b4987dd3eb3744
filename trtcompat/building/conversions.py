"""The cache of the conversions that `build_engine` has made. An entry that is damaged is made again."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import shutil
from collections.abc import Sequence
from pathlib import Path

from trtcompat.caching.contents import PARTIAL_PREFIX
from trtcompat.caching.leases import Leases, remove_folder, temporary_lease
from trtcompat.caching.pruning import enforce_limit
from trtcompat.caching.settings import CONVERSIONS, LAYOUT, default_cache_folder, size_limit
from trtcompat.converting.calibration_cache import read_cache
from trtcompat.converting.pipeline import convert_model
from trtcompat.converting.samples import Samples
from trtcompat.converting.weights import sha256_of
from trtcompat.errors import ConversionError, MachineError
from trtcompat.protocol import wire
from trtcompat.protocol.conversion import ConversionChoices, ConvertedModel
from trtcompat.protocol.values import InputChoices

_MODEL, _REPORT, _CHECKSUMS = "model.onnx", "report.json", "checksums.json"


def conversions_folder() -> Path:
    """In the cache that the commands use."""
    return default_cache_folder().absolute() / LAYOUT / CONVERSIONS


def cached_conversion(
    model: Path,
    weights: Sequence[Path],
    choices: ConversionChoices,
    inputs: InputChoices,
    samples: Samples,
    leases: Leases,
) -> tuple[Path, ConvertedModel]:
    """The file stays until `leases` is closed. Raises ConversionError if it cannot be made accurate."""
    entry, limit = conversions_folder() / _key([model, *weights], choices, inputs, samples), size_limit()
    try:
        leases.hold(entry)
        if not _is_intact(entry):
            with temporary_lease(entry.parent, PARTIAL_PREFIX) as partial:
                try:
                    _convert_into(partial, model, choices, inputs)
                    _put_in_place(partial, entry)
                finally:
                    shutil.rmtree(partial, ignore_errors=True)
            enforce_limit(entry.parents[1], limit, sum(file.stat().st_size for file in entry.iterdir()))
    except OSError as error:
        raise MachineError(
            f"the conversion of {model} cannot be stored in {entry.parent} ({error.strerror}): "
            "set TRTCOMPAT_CACHE to a folder that has room and that you may write in."
        ) from None
    return entry / _MODEL, wire.decode((entry / _REPORT).read_bytes(), [ConvertedModel])


def _convert_into(folder: Path, model: Path, choices: ConversionChoices, inputs: InputChoices) -> None:
    folder.mkdir()
    report = convert_model(model, folder / _MODEL, choices, inputs).converted
    if report.problem:
        remedy = "" if report.error is None else " `max_error` sets the limit on the error."
        raise ConversionError(f"{model} was not converted to {choices.precision.upper()}: {report.problem}{remedy}")
    (folder / _REPORT).write_text(wire.encode(report))
    (folder / _CHECKSUMS).write_text(_checksums(folder))


def _put_in_place(made: Path, entry: Path) -> None:
    """Another process may have made the same entry meanwhile, and be reading it."""
    if entry.exists() and not _is_intact(entry):
        remove_folder(entry)
    try:
        made.rename(entry)
    except OSError:
        if not _is_intact(entry):
            raise


def _checksums(folder: Path) -> str:
    return json.dumps({file.name: sha256_of(file) for file in sorted(folder.iterdir()) if file.name != _CHECKSUMS})


def _is_intact(entry: Path) -> bool:
    with contextlib.suppress(OSError):
        return (entry / _CHECKSUMS).read_bytes() == _checksums(entry).encode()
    return False


def _key(files: Sequence[Path], choices: ConversionChoices, inputs: InputChoices, samples: Samples) -> str:
    """Of all that decides the result, by content and not by path."""
    scales = read_cache(Path(choices.calibration_cache)).scales if choices.calibration_cache else None
    pathless = dataclasses.replace(choices, calibration_cache=""), dataclasses.replace(inputs, inputs=())
    digest = hashlib.sha256(repr((_code_digest(), list(map(sha256_of, files)), scales, pathless)).encode())
    for sample in samples:
        for name, values in sample.items():
            digest.update(repr((name, values.dtype.name, values.shape)).encode() + values.tobytes())
    return digest.hexdigest()[:32]


@functools.cache
def _code_digest() -> list[str]:
    package = Path(__file__).parents[1]
    folders = (package / name for name in ("converting", "models", "protocol"))
    return [sha256_of(file) for folder in folders for file in sorted(folder.glob("*.py"))]

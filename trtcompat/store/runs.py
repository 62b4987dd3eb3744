"""Run directories: run.json, the tensors it names, and the reports made from them."""

import datetime
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from trtcompat import __version__
from trtcompat.errors import InputError
from trtcompat.store.files import Blobs, write_files
from trtcompat.store.observations import Run

SCHEMA_VERSION = 1
RUN_FILE = "run.json"
_T = TypeVar("_T")


class _Versioned(msgspec.Struct):
    schema_version: int


def new_run(command: str, **fields: Any) -> Run:
    now = datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds")
    return Run(schema_version=SCHEMA_VERSION, command=command, created=now, trtcompat=__version__, **fields)


def read_stored(path: Path, kind: type[_T]) -> _T:
    """A run.json or a report.json."""
    content = path.read_bytes().removeprefix(b"\xef\xbb\xbf")
    try:
        version = msgspec.json.decode(content, type=_Versioned).schema_version
        if version > SCHEMA_VERSION:
            raise InputError(f"{path} has format {version}, which a newer trtcompat wrote: upgrade trtcompat.")
        return msgspec.json.decode(content, type=kind)
    except (msgspec.MsgspecError, UnicodeDecodeError) as error:
        raise InputError(f"{path} is damaged ({error}): restore it, or make the run again.") from None


class RunDirectory:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.tensors = Blobs(folder / "tensors")

    @classmethod
    def holding(cls, path: Path) -> "RunDirectory":
        """The run that a user means by a folder, or by any file in it."""
        return cls(path.parent if path.is_file() else path)

    def check_writable(self) -> None:
        """Fail now, rather than after the work."""
        if self.folder.exists() and not self.folder.is_dir():
            raise InputError(f"{self.folder} is a file: --out takes a folder.")
        probe = self.folder / ".writable"
        write_files({probe: b"."})
        probe.unlink(missing_ok=True)

    def load(self) -> Run:
        path = self.folder / RUN_FILE
        if not path.is_file():
            raise InputError(f"{self.folder} has no {RUN_FILE}: name a folder that trtcompat wrote with --out.")
        return read_stored(path, Run)

    def save(self, run: Run, tensors: Blobs, reports: Mapping[str, str]) -> None:
        """Replace what the folder held. Until the last moment, the earlier run is whole."""
        for digest in run.blobs():
            self.tensors.copy_in(digest, tensors.path(digest))
        self.write({**reports, RUN_FILE: msgspec.json.encode(run).decode()})
        self.tensors.keep_only(run.blobs())

    def write(self, files: Mapping[str, str]) -> None:
        write_files({self.folder / name: text.encode(errors="replace") for name, text in files.items()})

"""Run directories: run.json, the tensors it names, and the reports made from them."""

import datetime
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from trtcompat import __version__
from trtcompat.errors import InputError
from trtcompat.store.files import Blobs, digest_of, encode_json
from trtcompat.store.implied_plan import plan_of
from trtcompat.store.observations import Run
from trtcompat.store.owned import OwnedFiles

SCHEMA_VERSION = 1
"""Of report.json."""
RUN_VERSION = 2
"""Of run.json. Version 1 has no plan and no checksum."""
RUN_FILE = "run.json"
PREVIOUS_RUN_FILE = "previous-run.json"
REPORT_FILES = ("report.json", "report.html", "report.md", "junit.xml")
_TENSORS = "tensors"
_CHECKSUMMED = ("plan", "unfinished", "bad_inputs", "cells", "comparisons", "bisections", "scan", "programs")
_ALTERED = "its run.json has been changed since it was written, so observations may be missing"
_T = TypeVar("_T")


class _Versioned(msgspec.Struct):
    schema_version: int


def new_run(command: str, **fields: Any) -> Run:
    now = datetime.datetime.now(datetime.timezone.utc).isoformat(timespec="seconds")
    return Run(schema_version=RUN_VERSION, command=command, created=now, trtcompat=__version__, **fields)


def read_stored(path: Path, kind: type[_T]) -> _T:
    """Read a run.json or a report.json."""
    return _read(path, kind)[0]


def _read(path: Path, kind: type[_T]) -> tuple[_T, dict[str, Any]]:
    try:
        document = json.loads(path.read_bytes())
        version = msgspec.convert(document, _Versioned).schema_version
        if version <= (RUN_VERSION if kind is Run else SCHEMA_VERSION):
            return msgspec.convert(document, kind), document
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged ({error}): restore it, or make the run again.") from None
    raise InputError(f"{path} has format {version}, which a newer trtcompat wrote: upgrade trtcompat.")


def _checksum(document: Mapping[str, Any]) -> str:
    past = [document["past"]] if document.get("past") else []  # A run with none has the checksum that it always had.
    return digest_of([*(document.get(key) for key in _CHECKSUMMED), *past])


class RunDirectory:
    def __init__(self, folder: Path, run_file: str = RUN_FILE) -> None:
        self.folder, self._run_file = folder, run_file
        self.tensors = Blobs(folder / _TENSORS)

    @classmethod
    def holding(cls, path: Path) -> "RunDirectory":
        """The run that a user means by a folder, or by a file in it."""
        if not path.is_file():
            return cls(path)
        return cls(path.parent, PREVIOUS_RUN_FILE if path.name == PREVIOUS_RUN_FILE else RUN_FILE)

    def load(self, *, require_intact: bool = False) -> Run:
        """The run in today's format. One that does not match its checksum is marked as unfinished, or refused."""
        path = self.folder / self._run_file
        if not path.is_file():
            raise InputError(f"{self.folder} has no {RUN_FILE}: name a folder that trtcompat wrote with --out.")
        run, document = _read(path, Run)
        is_format_1 = run.schema_version == 1 and run.plan is None
        altered = () if is_format_1 or document.get("checksum") == _checksum(document) else (_ALTERED,)
        if altered and require_intact:
            raise InputError(f"{self.folder}: {_ALTERED}. Restore it, or make the run again.")
        return msgspec.structs.replace(
            run, schema_version=RUN_VERSION, plan=plan_of(run), unfinished=(*run.unfinished, *altered)
        )

    def check_writable(self) -> None:
        """Refuse a folder in which a run would replace files that trtcompat did not write."""
        self._owned().check([RUN_FILE, PREVIOUS_RUN_FILE, *REPORT_FILES])

    def written(self) -> list[str]:
        """The files that trtcompat has written here."""
        return self._owned().names

    def joined_as(self) -> str:
        """The token of the nox or tox invocation that wrote the run. Empty if there is none."""
        return self.load().joined if self._owned().has(RUN_FILE) else ""

    def set_aside(self) -> None:
        """Take the earlier result out of sight: delete its reports, and keep its observations as the previous run."""
        owned = self._owned()
        owned.remove(REPORT_FILES)
        if not owned.has(RUN_FILE):
            return
        run = self.load()
        if not run.unfinished or (run.has_observations and not owned.has(PREVIOUS_RUN_FILE)):
            owned.rename(RUN_FILE, PREVIOUS_RUN_FILE)

    def save(self, run: Run, tensors: Blobs, reports: Mapping[str, str], *, keep_previous: bool = False) -> None:
        """Replace the run and its reports. Every new file is whole before any takes its place."""
        owned, wanted = self._owned(), {f"{_TENSORS}/{digest}": digest for digest in run.blobs()}
        document = json.loads(encode_json(msgspec.structs.replace(run, plan=plan_of(run))))
        files = {name: text.encode(errors="replace") for name, text in reports.items()}
        files[RUN_FILE] = encode_json({**document, "checksum": _checksum(document)})
        owned.check(files)
        owned.announce_blobs(wanted)
        for digest in wanted.values():
            self.tensors.copy_in(digest, tensors.path(digest))
        owned.write(files)
        if not keep_previous:
            unused = [name for name in owned.names if name.startswith(f"{_TENSORS}/") and name not in wanted]
            owned.remove([PREVIOUS_RUN_FILE, *unused])

    def write(self, files: Mapping[str, str]) -> None:
        self._owned().write({name: text.encode(errors="replace") for name, text in files.items()})

    def replaceable(self, names: Mapping[str, str]) -> dict[str, str]:
        """Those of the files that could be written without replacing one of the user's."""
        owned = self._owned()
        return {name: text for name, text in names.items() if not owned.is_foreign(name)}

    def _owned(self) -> OwnedFiles:
        return OwnedFiles(self.folder, self._recognise)

    def _recognise(self) -> list[str]:
        """Our files in a folder with no list of them, as format 1 left it, or a copy that skipped hidden files."""
        names = []
        for name in (RUN_FILE, PREVIOUS_RUN_FILE):
            try:
                names += [name, *(f"{_TENSORS}/{digest}" for digest in RunDirectory(self.folder, name).load().blobs())]
            except InputError:
                continue  # It is absent, or it is the user's.
        reports = {name: path.read_bytes() for name in REPORT_FILES if (path := self.folder / name).is_file()}
        if names or all(key in reports.get("report.json", b"") for key in (b'"trtcompat":', b'"not_verified":')):
            names += [name for name, content in reports.items() if b"trtcompat" in content]
        return names

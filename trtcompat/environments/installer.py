"""Make folders of packages with uv: cached, safe against interruption, and against two runs at once."""

import errno
import glob
import os
import re
import sys
import sysconfig
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from trtcompat.caching.leases import INSTALL_LOCK_SUFFIX, Leases, remove_folder
from trtcompat.caching.settings import ENVIRONMENTS
from trtcompat.environments.children import Children
from trtcompat.environments.plans import Install
from trtcompat.errors import MachineError, TrtCompatError
from trtcompat.store.cache import Cache, Entries
from trtcompat.store.files import digest_of, is_nearly_full

_INSTALL_SECONDS = 4 * 3600
_WATCHED = ("*/__init__.py", "tensorrt*/*.so*")
_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")


class Say(Protocol):
    """Tells the user what is going on. A `passing` message is only worth showing until the next one."""

    def __call__(self, message: str, /, *, passing: bool = False) -> None: ...


def say_nothing(message: str, /, *, passing: bool = False) -> None:
    """The `Say` for a caller that wants no progress."""


class InstallError(TrtCompatError):
    """uv could not install what was asked."""


class NoWheelForPython(InstallError):
    """The package exists, but not for that version of Python."""


class NoPython(InstallError):
    """That version of Python is not on the machine, and uv could not fetch it."""


class NoSuchVersion(InstallError):
    """The index has the package, but not the version that is pinned."""


_CAUSES = {
    "ABI tag|Python (version|implementation) tag": NoWheelForPython,
    r"there (is|are) no versions? of tensorrt|only the following versions of tensorrt|only tensorrt": NoSuchVersion,
}


class Installer:
    def __init__(self, cache: Cache, wheelhouse: Path | None, children: Children, say: Say) -> None:
        self.cache, self.wheelhouse, self.children, self.say = cache, wheelhouse, children, say
        self.leases = Leases()
        """On every folder that it has given out."""
        sysconfig.get_config_vars()  # uv reads these, and their first reading is not thread-safe.

    def venv_path(self, requirements: Sequence[str], python: str) -> Path:
        base = os.path.realpath(sys.executable)
        return self.cache.folder / ENVIRONMENTS / digest_of(requirements, python or base)[:20]

    def venv(self, wanted: Install, python: str, label: str, *, repair: bool = False) -> Path:
        """A venv of the controller's Python, or of version `python`."""

        def create(folder: Path, options: list[str]) -> None:
            try:
                # Its programs, such as `polygraphy`, must still start if the cache is restored at another path.
                self._uv(
                    folder, "venv", "--no-project", "--relocatable", "--python", python or sys.executable, str(folder)
                )
            except InstallError as error:
                if not python:
                    raise
                raise NoPython(f"Python {python} was not found: {error}") from None
            options += ["--python", str(folder / "bin" / "python")]
            options += ["--find-links", wanted.find_links] if wanted.find_links and not self.wheelhouse else []
            if wanted.unbundle:
                self._install(folder, *options, "--no-deps", wanted.requirements[0])
                for library in site_packages(folder).glob("tensorrt/lib*.so*"):
                    library.unlink()
            self._install(folder, *options, *wanted.requirements[wanted.unbundle :])

        return self._ensure(self.venv_path(wanted.requirements, python), create, label, repair)

    def side_folder(self, parent: Path, requirements: Sequence[str], python_version: str, label: str) -> Path:
        """Packages for an interpreter that is not ours to install into."""

        def create(folder: Path, options: list[str]) -> None:
            target = ("--target", str(folder), "--python", sys.executable, "--python-version", python_version)
            self._install(folder, *options, *target, "--only-binary", ":all:", *requirements)

        return self._ensure(parent / f"packages-{digest_of(requirements, python_version)[:20]}", create, label, False)

    def is_ready(self, folder: Path) -> bool:
        stamp = self._stamp(folder)
        return stamp is not None and stamp == _sizes(folder)

    def _stamp(self, folder: Path) -> dict[str, int] | None:
        return Entries(folder).get("stamp", dict[str, int])

    def _ensure(self, folder: Path, create: Callable[[Path, list[str]], None], label: str, repair: bool) -> Path:
        self.leases.hold(folder)
        if self.is_ready(folder) and not repair:
            return folder
        from filelock import FileLock, Timeout

        lock = FileLock(folder.with_suffix(INSTALL_LOCK_SUFFIX))
        while not lock.is_locked:
            self.children.check()
            try:
                lock.acquire(timeout=0.2)
            except Timeout:
                continue
        try:
            if repair or not self.is_ready(folder):
                # uv links files out of its own cache, so damage here is damage there too.
                damaged = self._stamp(folder) is not None
                self.say(f"{'repairing' if damaged else 'installing'} {label}")
                remove_folder(folder)
                try:
                    create(folder, ["--no-cache"] if damaged else [])
                except BaseException:
                    remove_folder(folder)
                    raise
                Entries(folder).put("stamp", _sizes(folder))
                self.cache.note_growth()
        finally:
            lock.release()
        return folder

    def _install(self, folder: Path, *arguments: str) -> None:
        offline = ("--no-index", "--find-links", str(self.wheelhouse.absolute())) if self.wheelhouse else ()
        self._uv(folder, "pip", "install", *offline, *arguments)

    def _uv(self, folder: Path, *arguments: str) -> None:
        """Run uv, which writes to `folder`."""
        from uv import find_uv_bin

        command = [
            find_uv_bin(),
            "--quiet",
            "--color",
            "never",
            *(["--offline"] if self.wheelhouse else []),
            *arguments,
        ]
        # Old TensorRT packages otherwise run a pip of their own. An override would replace the release that is pinned.
        variables = {**os.environ, "NVIDIA_TENSORRT_DISABLE_INTERNAL_PIP": "1"}
        variables.pop("UV_OVERRIDE", None)
        variables["PATH"] = path_with_pyenv()
        # From the root, uv finds no project above the cache whose settings it would apply.
        code, output = self.children.run(command, _INSTALL_SECONDS, env=variables, cwd="/")
        if not code:
            return
        # uv has one exit code for all of these, and wraps its lines.
        words = _CREDENTIALS.sub("", " ".join(re.sub(r"[^\x20-\x7e]", " ", output).split()))
        if f"os error {errno.ENOSPC}" in words or is_nearly_full(folder.parent):
            raise MachineError(f"the disk of {self.cache.root} is full. Free some space, or set TRTCOMPAT_CACHE.")
        kind = next((kind for pattern, kind in _CAUSES.items() if re.search(pattern, words)), InstallError)
        cause = words.partition(" hint: ")[0]  # A failed download's own error comes last, before uv's general advice.
        raise kind(cause if len(cause) < 1200 else f"{cause[:300]} ... {cause[-900:]}")


def path_with_pyenv() -> str:
    """PATH, then each of pyenv's Pythons: its shims refuse to run one that is not selected."""
    root = os.environ.get("PYENV_ROOT") or os.path.expanduser("~/.pyenv")
    folders = sorted(glob.glob(os.path.join(glob.escape(root), "versions", "3.*", "bin")))
    return os.pathsep.join([os.environ.get("PATH", os.defpath), *folders])


def site_packages(folder: Path) -> Path:
    return next(folder.glob("lib/python*/site-packages"), folder)


def installed_versions(folder: Path) -> dict[str, str]:
    names = (info.stem.partition("-") for info in sorted(site_packages(folder).glob("*.dist-info")))
    return {name.replace("_", "-").lower(): version for name, _, version in names}


def _sizes(folder: Path) -> dict[str, int]:
    """Enough of a folder's state to notice that it was cut short or has lost its interpreter."""
    files = [*(file for pattern in _WATCHED for file in site_packages(folder).glob(pattern)), folder / "bin" / "python"]
    return {str(file.relative_to(folder)): file.stat().st_size for file in files if file.exists()}

"""Turn an environment's description into an interpreter that a worker can run in."""

import dataclasses
import functools
import os
import shlex
import sys
from dataclasses import dataclass
from pathlib import Path

import msgspec

from trtcompat.environments.code import PACKAGE, code_digest, read_only_folder
from trtcompat.environments.installer import (
    Installer,
    InstallError,
    NoPython,
    NoSuchVersion,
    NoWheelForPython,
    installed_versions,
    site_packages,
)
from trtcompat.environments.plans import SUITE_PACKAGES, Install, gpu_packages, installs
from trtcompat.releases import Flavor, Release, known_releases, name_contradicts, parse_release
from trtcompat.store.files import digest_of, write_files
from trtcompat.store.observations import EnvironmentInfo, Gpu
from trtcompat.store.settings import EnvironmentSpec

_SURVEY_SECONDS = 1800  # A container's image may have to be pulled.
_OLDEST_PYTHON = (3, 10)
# Inherited variables that change which libraries load, or what TensorRT computes.
_VARIABLES_THAT_MATTER = ("LD_", "CUDA_", "NVIDIA_", "TRT_", "TENSORRT_", "__LUNOWUD")
# NVIDIA's metapackages do no more than this, but they are source-only and would fetch the libraries.
_ALIAS = "import sys\n\nimport {0}_bindings\n\nsys.modules[__name__] = {0}_bindings\n"


@dataclass(frozen=True)
class Environment:
    """With no `python` it could not be had, and `info.shortfall` says why."""

    info: EnvironmentInfo
    release: Release | None = None
    python: str = ""
    prefix: tuple[str, ...] = ()
    search_path: tuple[Path, ...] = ()
    variables: dict[str, str] = dataclasses.field(default_factory=dict)
    is_provisioned: bool = False
    bindings_only: bool = False
    """Libraries that the system has are then of some other release, and must not be loaded."""

    @property
    def fingerprint(self) -> str:
        """All that results depend on. The name is not part of it."""
        inherited = {name: value for name, value in os.environ.items() if name.startswith(_VARIABLES_THAT_MATTER)}
        variables = {**inherited, **self.variables}
        return digest_of(self.info.release, self.info.packages, self.python, self.prefix, variables, code_digest())


class _Survey(msgspec.Struct):
    python: tuple[int, int]
    modules: list[str]
    packages: dict[str, str]
    flavor: Flavor | None = None
    version: str = ""
    cuda: int | None = None


@functools.cache
def own_environment() -> Environment:
    """The controller's interpreter, where ONNX files are read and onnxruntime runs."""
    from importlib import metadata

    names = ("numpy", "onnx", "onnx-ir", "onnxruntime", "onnxruntime-gpu")
    packages = {name: found.version for name in names for found in metadata.distributions(name=name)}
    extra = tuple(Path(folder).absolute() for folder in os.environ.get("PYTHONPATH", "").split(os.pathsep) if folder)
    return Environment(EnvironmentInfo(name="onnxruntime", packages=packages), python=sys.executable, search_path=extra)


def fill_prefix(prefix: tuple[str, ...], installer: Installer, work: Path, gpu: Gpu | None) -> tuple[str, ...]:
    values = {"{worker}": read_only_folder(installer.cache), "{work}": work, "{gpu}": gpu.uuid if gpu else "none"}
    for placeholder, value in values.items():
        prefix = tuple(word.replace(placeholder, str(value)) for word in prefix)
    return prefix


def provision(
    spec: EnvironmentSpec, gpu: Gpu | None, installer: Installer, work: Path, *, repair: bool = False
) -> Environment:
    return _existing(spec, gpu, installer, work) if spec.python else _provisioned(spec, gpu, installer, repair)


def cached_install(spec: EnvironmentSpec, gpu: Gpu | None, installer: Installer) -> tuple[Install, str] | None:
    """The install that is ready and as deep as any, with its Python version. It is kept from being pruned."""
    choices = installs(spec, gpu)
    for choice in choices:
        for python in _pythons(spec):
            folder = installer.venv_path(choice.requirements, python)
            if choice.has_libraries == choices[0].has_libraries and folder.exists():
                installer.leases.hold(folder)
                if installer.is_ready(folder):
                    return choice, python
    return None


def _pythons(spec: EnvironmentSpec) -> tuple[str, ...]:
    """The Pythons to try, where "" is our own. Old releases have no wheels for new ones."""
    if spec.python_version:
        return (spec.python_version,)
    newest = parse_release(spec.tensorrt).newest_python
    older = "3.10" if newest == _OLDEST_PYTHON else ">=3.10,<3.12"
    return (older,) if newest and sys.version_info[:2] > newest else ("", older)


def _provisioned(spec: EnvironmentSpec, gpu: Gpu | None, installer: Installer, repair: bool) -> Environment:
    release = parse_release(spec.tensorrt)
    choices, cached = installs(spec, gpu), cached_install(spec, gpu, installer)
    attempts = [cached] if cached else [(choice, python) for choice in choices for python in _pythons(spec)]
    failures: dict[Install, InstallError] = {}
    for choice, python in attempts:
        if choice in failures and not isinstance(failures[choice], NoWheelForPython):
            continue
        label = f"{spec.name}: TensorRT {release}, {'with' if choice.has_libraries else 'without'} its libraries"
        try:
            folder = installer.venv(choice, python, f"{label} ({choice.download})", repair=repair)
        except InstallError as error:
            failures[choice] = error  # That the first Python has no wheel is not why a later one failed.
            continue
        alias = site_packages(folder) / f"{release.flavor.module}.py"
        if not (alias.exists() or release.is_one_wheel):
            write_files({alias: _ALIAS.format(release.flavor.module).encode()})
        shortfall, remedy = "", ""
        if choices[0].has_libraries and not choice.has_libraries:
            shortfall, remedy = f"its libraries could not be installed: {failures[choices[0]]}", _remedy(installer)
        elif not (gpu or choice.has_libraries) and release.flavor is Flavor.FULL:
            shortfall = "full TensorRT needs a GPU, so only its bindings were installed"
        elif gpu and not choice.has_libraries and release.flavor.has_builder:
            shortfall = f"the driver supports CUDA {gpu.cuda // 1000} only, for which this release has no libraries"
            remedy = "Update the NVIDIA driver."
        packages = installed_versions(folder)
        installed = Release(release.flavor, packages[choice.requirements[0].partition("==")[0]])
        release = installed if installed.agrees_with(release) else release  # The worker refuses one that does not.
        info = EnvironmentInfo(
            name=spec.name,
            release=str(release),
            python=site_packages(folder).parent.name.removeprefix("python"),
            packages=packages,
            shortfall=shortfall,
            remedy=remedy,
        )
        return Environment(
            info,
            release,
            str(folder / "bin" / "python"),
            variables=spec.variables,
            is_provisioned=True,
            bindings_only=not choice.has_libraries,
        )
    return _not_installed(spec, release, list(failures.values()), installer)


def _not_installed(
    spec: EnvironmentSpec, release: Release, failures: list[InstallError], installer: Installer
) -> Environment:
    reason, remedy = f"it could not be installed: {failures[0]}", _remedy(installer)
    if isinstance(failures[0], NoWheelForPython | NoPython):
        remedy = "Install Python 3.10, for which it has wheels."
        if spec.python_version:
            remedy = (
                f"Install that Python, or set another python_version for env.{spec.name}: 3.10 suits every release."
            )
    elif isinstance(failures[-1], NoSuchVersion) and not (release.is_known or installer.wheelhouse):
        known = [other for other in known_releases(release.flavor) if other.series <= release.series]
        instead = (known or known_releases(release.flavor)[:1])[-1]
        reason = f"it could not be installed: the package index has no wheel of TensorRT {release}"
        remedy = f"Use {instead}, or name an interpreter that has {release} with `python` in the matrix file."
    return _unavailable(spec, reason, remedy)


def _remedy(installer: Installer) -> str:
    if installer.wheelhouse:
        return f"Add the missing wheels to {installer.wheelhouse}."
    return "Check access to the package index, pass --wheelhouse, or name an interpreter that has this release."


def _unavailable(spec: EnvironmentSpec, reason: str, remedy: str) -> Environment:
    info = EnvironmentInfo(name=spec.name, release=spec.tensorrt, shortfall=reason, remedy=remedy)
    return Environment(info, parse_release(spec.tensorrt) if spec.tensorrt else None)


def _existing(spec: EnvironmentSpec, gpu: Gpu | None, installer: Installer, work: Path) -> Environment:
    stated = parse_release(spec.tensorrt) if spec.tensorrt else None
    flavor = spec.flavor or (stated.flavor.value if stated else "")
    read_only_folder(installer.cache).mkdir(parents=True, exist_ok=True)
    script = (PACKAGE / "worker" / "survey.py").read_text(encoding="utf-8")
    settings = [f"{name}={value}" for name, value in spec.variables.items()]
    prefix = fill_prefix(spec.prefix, installer, work, gpu)
    installer.say(f"{spec.name}: running the matrix file's command: {shlex.join([*prefix, spec.python])}")
    command = [*prefix, "env", *settings, spec.python, "-c", script, flavor]
    code, output = installer.children.run(command, _SURVEY_SECONDS, cwd=work, env=clean_variables())
    answer = next((text for text in reversed(output.splitlines()) if text.startswith('{"python"')), "")
    fix = f"Check env.{spec.name} in the matrix file."
    if code or not answer:
        return _unavailable(spec, f"{spec.python} did not start: {output.strip()[-500:]}", fix)
    survey = msgspec.json.decode(answer, type=_Survey)
    python = "{}.{}".format(*survey.python)
    if survey.python < _OLDEST_PYTHON:
        return _unavailable(spec, f"{spec.python} is Python {python}, and workers need 3.10 or newer", fix)
    if survey.flavor is None:
        return _unavailable(spec, f"{spec.python} has no {flavor or 'TensorRT'} package", fix)
    release = Release(survey.flavor, survey.version)
    if stated and stated.short != release.short:
        return _unavailable(spec, f"{spec.python} has TensorRT {release}, not {stated.short}", fix)
    if name_contradicts(spec.name, release):
        return _unavailable(
            spec, f"{spec.python} has TensorRT {release}, which the name {spec.name} does not mean", fix
        )
    cuda = spec.cuda or survey.cuda or max(release.cuda_majors)
    wanted = {**SUITE_PACKAGES, **(gpu_packages(cuda, gpu) if gpu else {})}
    missing = [*(package for module, package in wanted.items() if module not in survey.modules), *spec.packages]
    if "numpy" in survey.packages and "ml_dtypes" in missing:  # Or a second numpy would come with it, and win.
        missing.append(f"numpy=={survey.packages['numpy']}")
    try:
        label = f"{spec.name}: {', '.join(missing)}, beside its interpreter"
        side = [installer.side_folder(read_only_folder(installer.cache), missing, python, label)] if missing else []
    except InstallError as error:
        return _unavailable(spec, f"{', '.join(missing)} could not be installed: {error}", _remedy(installer))
    packages = {**survey.packages, **(installed_versions(side[0]) if side else {})}
    info = EnvironmentInfo(name=spec.name, release=str(release), python=python, packages=packages)
    return Environment(info, release, spec.python, spec.prefix, tuple(side), spec.variables)


def clean_variables() -> dict[str, str]:
    """Our environment variables, less those that would leak this Python or this test run into another."""
    own = ("PYTHONPATH", "PYTHONHOME", "PYTHONOPTIMIZE", "VIRTUAL_ENV", "PYTEST_", "TRTCOMPAT_JOIN", "COV_CORE_")
    return {name: value for name, value in os.environ.items() if not name.startswith(own)}

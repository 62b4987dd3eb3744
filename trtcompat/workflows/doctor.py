"""`trtcompat doctor`: what is here, and how deep each environment can go. It installs no TensorRT."""

import os
import platform
import sys
from collections.abc import Iterator, Sequence
from importlib import metadata

from trtcompat import __version__
from trtcompat.catalog.machines import Platform
from trtcompat.environments.gpus import find_gpus
from trtcompat.environments.plans import allowed_depth, installs
from trtcompat.environments.provision import cached_install
from trtcompat.execution.host import Host
from trtcompat.execution.suites import SuiteTask
from trtcompat.protocol import Depth
from trtcompat.releases import parse_release
from trtcompat.report.document import Table
from trtcompat.store.observations import Cell, Gpu
from trtcompat.store.settings import EnvironmentSpec
from trtcompat.workflows.options import Options
from trtcompat.workflows.session import of_kind, open_session


def doctor(names: Sequence[str], options: Options) -> Iterator[Table]:
    matrix = options.matrix
    specs = [matrix.environment(name) for name in names or matrix.environments]
    with open_session(options) as session:
        executor, gpus = session.executor, find_gpus(session.cache).gpus
        installed = [f"{one.name} {one.version}" for one in metadata.distributions() if one.name.startswith("tensorrt")]
        facts = [
            ("trtcompat", __version__),
            ("Python", f"{platform.python_version()} ({sys.executable})"),
            ("TensorRT in it", ", ".join(installed) or "none; trtcompat needs none"),
            ("Matrix", str(matrix.file or "the shipped default")),
            ("Cache", str(session.cache.root)),
            ("GPUs", "\n".join(map(_gpu, gpus)) or executor.problem or "none"),
        ]
        ready = [(spec, gpu) for spec in specs for gpu in executor.gpus if _is_ready(spec, gpu, executor.home)]
        work = [(SuiteTask(environment=spec, suites=(), timeout=60), gpu) for spec, gpu in ready]
        cells = of_kind(Cell, session.observe(work))
        if session.interrupted:
            raise KeyboardInterrupt
        tried = {(cell.environment.name, cell.place.gpu): cell for cell in cells}
    yield Table(("This machine", os.uname().nodename), facts)
    rows = []
    for spec in specs:
        for gpu in executor.gpus:
            if cell := tried.get((spec.name, gpu)):
                release, why = cell.environment.release, cell.environment.shortfall or cell.limit
                state, depth = "ready" if cell.depth else "unusable", str(cell.depth or "none")
            else:
                release, state = spec.tensorrt, f"to install, {installs(spec, gpu)[0].download}"
                depth, why = _forecast(spec, gpu)
            rows.append((spec.name, release, gpu.name if gpu else "none", state, depth, why))
    yield Table(("Environment", "TensorRT", "GPU", "State", "Can run", "Why no more"), rows)
    if objections := list(unsupported(specs, gpus, matrix.platform)):
        yield Table(("Environment", "Machine", "Not known to be supported"), objections)


def unsupported(
    specs: Sequence[EnvironmentSpec], gpus: Sequence[Gpu], stated: Platform
) -> Iterator[tuple[str, str, str]]:
    """Yield what the support table has against each environment, on this machine and on those of `[platform]`."""
    library, version = platform.libc_ver()
    here = Platform(
        gpus=tuple(dict.fromkeys("sm_{}{}".format(*gpu.compute_capability) for gpu in gpus)),
        driver=next((gpu.driver for gpu in gpus if gpu.driver[:3].isdigit()), ""),
        glibc=version if library == "glibc" else "",
    )
    for spec in (spec for spec in specs if spec.tensorrt):
        for name, machine in (("this one", here), ("[platform]", stated)):
            for _, objection in machine.objections(parse_release(spec.tensorrt)):
                yield spec.name, name, objection.message


def _is_ready(spec: EnvironmentSpec, gpu: Gpu | None, host: Host) -> bool:
    return bool(spec.python or cached_install(spec, gpu, host.installer))


def _gpu(gpu: Gpu) -> str:
    capability = "{}.{}".format(*gpu.compute_capability)
    driver = f"driver {gpu.driver}, CUDA {gpu.cuda // 1000}"
    return f"{gpu.index}: {gpu.name}, SM {capability}, {gpu.memory >> 30} GiB, {driver}"


def _forecast(spec: EnvironmentSpec, gpu: Gpu | None) -> tuple[str, str]:
    release = parse_release(spec.tensorrt)
    depth = allowed_depth(release, gpu)
    if not release.flavor.has_builder:
        return str(depth), f"the {release.flavor} runtime has no builder"
    if gpu and not installs(spec, gpu)[0].has_libraries:
        return str(Depth.API), "the driver is too old for this release's libraries"
    return f"{depth}, untried", "" if gpu else "there is no GPU"

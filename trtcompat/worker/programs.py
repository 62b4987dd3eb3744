"""The job that runs a user's own program, and collects the engines that it and its children build."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

from trtcompat.protocol import BUILD_LOCK, Step, wire
from trtcompat.protocol.jobs import Failure, ProgramEnded, RunProgram
from trtcompat.protocol.programs import (
    CAPTURE_FOLDER,
    PROJECT_FOLDER,
    RELEASE_MODULE,
    CapturedEngine,
    CaptureProblem,
    UncaughtError,
)
from trtcompat.quirks import times_tactics
from trtcompat.releases import Flavor
from trtcompat.runtime.depth import why_no_builds
from trtcompat.runtime.engines import logged_cause, meaningful
from trtcompat.runtime.lines import ApiLine, detect
from trtcompat.worker.job import Job, JobFailed

_LAST_LINES, _LAST_BYTES = 3, 4000


def run_program(request: RunProgram, job: Job) -> ProgramEnded:
    line, captures, log = detect(), job.folder / "captures", job.folder / "output.log"
    if obstacle := why_no_builds(line):
        raise JobFailed(Failure(Step.NOT_RUN, obstacle))
    captures.mkdir()
    program = sys.executable if request.words[0] in ("python", "python3") else request.words[0]
    uses_gpu = times_tactics(line.release)
    with job.holding(BUILD_LOCK) if uses_gpu else contextlib.nullcontext(), log.open("wb") as output:
        try:
            code = subprocess.call(
                [program, *request.words[1:]],
                cwd=request.folder,
                env=_variables(line, captures, request.project),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        except OSError as error:
            raise JobFailed(
                Failure(Step.BAD_INPUT, f"{request.words[0]} cannot be started: {error.strerror}")
            ) from None
    if code == -signal.SIGKILL:
        raise JobFailed(Failure(Step.NOT_RUN, "it was killed, perhaps for want of memory"))
    kinds = [CapturedEngine, UncaughtError, CaptureProblem]
    records: list[object] = [
        wire.decode(file.read_bytes(), kinds, lambda name: job.write_bytes((captures / name).read_bytes()))
        for file in sorted(captures.glob("*.json"))
    ]
    last_lines = log.read_bytes()[-_LAST_BYTES:].decode(errors="replace").strip().splitlines()[-_LAST_LINES:]
    with log.open(encoding="utf-8", errors="replace") as printed:
        logged_error = logged_cause(printed)[:_LAST_BYTES] if code else ""
    return ProgramEnded(
        exit_code=code,
        last_words=meaningful(last_lines).replace(os.path.join(request.project, ""), ""),
        logged_error=logged_error.replace(os.path.join(request.project, ""), ""),
        error=next((one for one in records if isinstance(one, UncaughtError)), None),
        engines=tuple(one for one in records if isinstance(one, CapturedEngine)),
        problems=tuple(one.message for one in records if isinstance(one, CaptureProblem)),
    )


def _variables(line: ApiLine, captures: Path, project: str) -> dict[str, str]:
    def before(name: str, folder: Path) -> str:
        return os.pathsep.join(filter(None, (str(folder), os.environ.get(name))))

    return {
        **os.environ,
        "PATH": before("PATH", Path(sys.executable).parent),
        "PYTHONPATH": before("PYTHONPATH", Path(__file__).with_name("startup")),
        CAPTURE_FOLDER: str(captures),
        PROJECT_FOLDER: os.path.realpath(project),
        RELEASE_MODULE: line.release.flavor.module,
        **({"POLYGRAPHY_USE_TENSORRT_RTX": "1"} if line.release.flavor is Flavor.RTX else {}),
    }

"""The task that runs a user's own program under two releases, each in a copy of the project."""

import os
import shlex
import shutil
from collections.abc import Iterable
from pathlib import Path

from trtcompat.errors import InputError
from trtcompat.execution.host import Host
from trtcompat.execution.tasks import Task
from trtcompat.protocol import Step
from trtcompat.protocol.jobs import Failure, RunProgram
from trtcompat.store.observations import File, Program, ProgramRun
from trtcompat.store.plan import PlannedProgram
from trtcompat.store.settings import EnvironmentSpec, Stored

_SLOT = "program"


class ProjectFiles(Stored, frozen=True):
    """All names are relative to `root`."""

    root: str
    files: dict[str, File]
    executables: tuple[str, ...]
    links: dict[str, str]
    """Links to folders, which are not copied, with where they lead."""


class ProgramTask(Task[Program], frozen=True):
    command: str
    project: ProjectFiles
    folder: str
    """Where it is run from, relative to the project."""
    source: EnvironmentSpec
    target: EnvironmentSpec
    timeout: float

    def __str__(self) -> str:
        return self.command

    def planned(self, gpu_name: str) -> PlannedProgram:
        return PlannedProgram(self.command, gpu_name)

    def files(self) -> Iterable[File]:
        return self.project.files.values()

    def observe(self, host: Host) -> Program:
        """One release after the other, in case the program also writes outside the project."""
        host.stop_workers()
        return Program(self.command, host.place, self._run(host, self.source), self._run(host, self.target))

    def _run(self, host: Host, spec: EnvironmentSpec) -> ProgramRun:
        environment, copy = host.environment(spec), host.work / "task" / "project"
        host.say(f"running `{self.command}` under {spec.name}")
        try:
            self._copy_project(host, copy)
            words = [word.replace(self.project.root + os.sep, f"{copy}{os.sep}") for word in shlex.split(self.command)]
            request = RunProgram(tuple(words), str(copy), str(copy / self.folder))
            reply = host.ask(spec, _SLOT, request, self.timeout, keep=host.cache.blobs)
        finally:
            if environment.python:
                host.worker(spec, _SLOT).stop()  # And with it whatever the program has left running.
            shutil.rmtree(copy, ignore_errors=True)
        if isinstance(reply, Failure):
            step = Step.NOT_RUN if reply.kind.is_failure else reply.kind  # The worker failed, not the program.
            return ProgramRun(environment.info, step, environment.info.shortfall or reply.message)
        step = Step.OK if reply.exit_code == 0 else Step.CRASHED if reply.exit_code < 0 else Step.RUN_ERROR
        ending = f"signal {-reply.exit_code}" if step is Step.CRASHED else f"exit code {reply.exit_code}"
        message = f"{ending}, after: {reply.last_words}" if reply.last_words else ending
        return ProgramRun(
            environment.info, step, message, reply.error, reply.engines, reply.problems, reply.logged_error
        )

    def _copy_project(self, host: Host, copy: Path) -> None:
        (copy / self.folder).mkdir(parents=True)
        for name in (*self.project.files, *self.project.links):
            if not Path(os.path.normpath(copy / name)).is_relative_to(copy):
                raise InputError(f"{name} leads outside its project.")
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
        for name, file in self.project.files.items():
            shutil.copyfile(host.cache.blobs.path(file.digest) if host.remote else file.path, copy / name)
        for name in self.project.executables:
            (copy / name).chmod(0o755)
        for name, target in self.project.links.items():
            (copy / name).symlink_to(target)

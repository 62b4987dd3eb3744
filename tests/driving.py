"""Run trtcompat as a user does, in a child process."""

import contextlib
import json
import os
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

REPOSITORY = Path(__file__).parents[1]
COMMAND = (sys.executable, "-m", "trtcompat")
CROSSING = ("--from", "rtx-1.4", "--to", "rtx-1.6")
UNTIMED = ("--checks", "contract,outputs,divergence,precision,memory,engine")


@dataclass
class Ended:
    code: int
    output: str
    out: Path
    written: str | None
    """The report.json that this very command wrote, if it wrote one."""

    @property
    def report(self):
        assert self.written is not None, "the command wrote no report"
        return json.loads(self.written)

    def gaps(self):
        """The reasons of those that block the verdict."""
        return [f"{gap['subject']}: {gap['reason']}" for gap in self.report["not_verified"] if gap["blocking"]]

    def findings(self, rule):
        return [finding for finding in self.report["findings"] if finding["rule"] == rule]

    def rules(self, severity="error"):
        return sorted({finding["rule"] for finding in self.report["findings"] if finding["severity"] == severity})

    def model(self, stem):
        return next(model for model in self.report["models"] if Path(model["name"]).stem == stem)

    def tests(self, label):
        return {t["id"]: t for cell in self.report["cells"] if cell["label"] == label for t in cell["tests"]}


class User:
    """A working folder and a cache of one's own. Environments are shared between tests; results are not."""

    def __init__(self, home, shared):
        self.home, self.shared = home, shared
        self.folder = home / "project"
        self.folder.mkdir(parents=True)
        self.cache = self.new_cache("cache")
        inherited = {name: value for name, value in os.environ.items() if name != "TRTCOMPAT_JOIN"}
        self.env = {**inherited, "TRTCOMPAT_CACHE": str(self.cache), "COLUMNS": "200", "PYTHONDONTWRITEBYTECODE": ""}

    def new_cache(self, name):
        (self.home / name / "v1").mkdir(parents=True)
        for part in ("environments", "worker"):
            (self.shared / part).mkdir(exist_ok=True)
            (self.home / name / "v1" / part).symlink_to(self.shared / part)
        return self.home / name

    def write(self, name, text):
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(text)

    def start(self, *arguments, program=COMMAND, prefix=(), **env):
        words = list(map(str, arguments))
        out = self.folder / (words[words.index("--out") + 1] if "--out" in words else "trtcompat-report")
        before = _identity(out / "report.json")
        process = subprocess.Popen(
            [*prefix, *program, *words],
            cwd=self.folder,
            env={**self.env, **{name: str(value) for name, value in env.items()}},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="backslashreplace",
        )
        process.out, process.report_before = out, before
        return process

    def finish(self, process, expect_bug=False):
        output = process.communicate(timeout=800)[0]
        print(output)
        assert not shows_our_traceback(output)
        assert ("bug in trtcompat" in output.replace("or a bug in trtcompat", "")) == expect_bug
        report = process.out / "report.json"
        is_new = _identity(report) not in (None, process.report_before)
        return Ended(process.returncode, output, process.out, report.read_text() if is_new else None)

    def __call__(self, *arguments, expect_bug=False, **options):
        return self.finish(self.start(*arguments, **options), expect_bug)

    def run_under(self, rtx, script):
        """Run a script without trtcompat, in an environment that it has provisioned for this TensorRT-RTX."""
        found = self.shared.glob(f"environments/*/lib/*/site-packages/tensorrt_rtx_cu*_libs-{rtx}.*.dist-info")
        site = max(found, key=lambda one: (one.parent / "cuda").exists()).parent
        metapackage = "from tensorrt_rtx_bindings import *\nfrom tensorrt_rtx_bindings import __version__"
        self.write("site/tensorrt_rtx.py", metapackage)
        env = {**self.env, "PYTHONPATH": self.folder / "site"}
        return subprocess.run([site.parents[2] / "bin/python", script], env=env, capture_output=True, text=True)

    @contextlib.contextmanager
    def fleet(self, workers, *options, scheduler_options=()):
        """A scheduler and worker processes on loopback, each with its own cache. Yields the address and the workers."""
        processes = [self.start("scheduler", "--port", "0", *scheduler_options)]
        try:
            address = wait_for_line(processes[0], "scheduler at").split()[-1]
            for number in range(workers):
                cache = self.new_cache(f"worker{number}")
                arguments = ("worker", "--scheduler", address, *scheduler_options, *options)
                processes.append(self.start(*arguments, TRTCOMPAT_CACHE=cache))
            for worker in processes[1:]:
                wait_for_line(worker, "worker ")
            yield address, processes[1:]
        finally:
            for process in reversed(processes):
                process.terminate()
                print(process.communicate(timeout=60)[0])


def shows_our_traceback(output):
    return bool(re.search(r'^Traceback \(most recent call last\):\n(  .*\n)*  File "[^"]*trtcompat/', output, re.M))


def _identity(file):
    return (file.stat().st_ino, file.stat().st_mtime_ns) if file.is_file() else None


def wait_for_line(process, text):
    for line in process.stdout:
        print(line, end="")
        if text in line:
            return line
    raise AssertionError(f"the process ended without printing {text!r}")


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return value


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False

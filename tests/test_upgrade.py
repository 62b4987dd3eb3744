"""`trtcompat upgrade` on the example project: on one machine, through Dask, and when the machine lets it down."""

import json
import os
import shutil
import signal
import subprocess

import graphs
import pytest
from driving import CROSSING, REPOSITORY, is_alive, wait_for_line, wait_until

BUILT = (*CROSSING, "--require", "build")
GATE = """
import os, pathlib, time
def test_gate():
    gate = pathlib.Path({path!r})
    if not gate.exists():
        gate.with_name("writing").write_text(f"{{os.getpid()}} {{os.getppid()}}")
        gate.with_name("writing").rename(gate)
        time.sleep(600)
"""


@pytest.fixture
def project(user):
    shutil.copytree(REPOSITORY / "examples/detector", user.folder, dirs_exist_ok=True)
    return user


def add_gate(user):
    """A test that stalls the first time it runs. Returns the file that then holds its process and its parent."""
    user.write("tests/test_gate.py", GATE.format(path=str(user.home / "gate")))
    return user.home / "gate"


def test_the_walk_through(project):
    ended = project("upgrade", ".", "--from", "10.16", "--to", "11")
    report = ended.report
    assert (ended.code, report["depth"]) == (1, "api")
    assert (report["todo"][0]["cause"], report["todo"][0]["extent"]) == ("Precision flags", "3 places, 1 model")
    assert ended.findings("unbounded-pin")[0]["waiver"] == "The deployment image pins it."
    assert {"build.py", "serve.py", "scripts/benchmark.sh"} <= {
        f["location"]["file"] for f in report["findings"] if f["location"]
    }
    assert "models/align.onnx" in [gap["subject"] for gap in report["not_verified"] if gap["blocking"]]
    assert ended.output.index("5 errors in 3 files") < ended.output.index("Next steps")


def test_a_clean_project_is_compatible_only_as_deep_as_it_ran(user):
    user.write("main.py", "import tensorrt as trt\nlogger = trt.Logger()\n")
    graphs.save(user.folder, "m", graphs.unary("Relu"))
    assert user("upgrade", *CROSSING).code == 3
    assert user("upgrade", *BUILT).code == 0
    user.write("old.py", "import tensorrt\nprint 'two'\n")
    assert user("upgrade", *BUILT).code == 3


def test_models_and_engines_that_git_ignores_are_still_found(user):
    user.write(".gitignore", "*.onnx\nbuild/\n")
    graphs.save(user.folder, "m", graphs.scatter())
    graphs.save(user.folder / "old", "unused", graphs.scatter())
    user.write("build/generated.py", "import tensorrt\ntensorrt.BuilderFlag.FP16\n")
    header = b"vtrt" + bytes(12) + (64).to_bytes(8, "little") + bytes([1, 4, 0, 76]) + bytes(36)
    (user.folder / "build/m.engine").write_bytes(header)
    ended = user("upgrade", *BUILT, "--exclude", "old/")
    assert {(f["location"] or {}).get("file", f["subject"]) for f in ended.report["findings"]} == {
        "m.onnx",
        "build/m.engine",
    }


def test_a_configured_model_is_checked_or_missed_aloud(user):
    user.write("main.py", "")
    user.write("trtcompat.toml", '[model."data/*.onnx"]\nseed = 1\n')
    absent = user("upgrade", *BUILT)
    assert (absent.code, absent.findings("bad-input")[0]["subject"]) == (3, "data/*.onnx")
    graphs.save(user.home / "disk", "m", graphs.scatter())
    (user.folder / "data").symlink_to(user.home / "disk")
    assert [finding["subject"] for finding in user("upgrade", *BUILT).findings("build-regression")] == ["data/m.onnx"]


def test_a_test_that_already_failed_is_not_the_upgrades_doing(user):
    user.write("trtcompat.toml", 'tests = "test_mine.py"')
    user.write("test_mine.py", "def test_always(): assert False\n")
    ended = user("upgrade", "--from", "10.16", "--to", "11", "--require", "api")
    assert (ended.code, ended.rules("warning")) == (3, ["test-fails-before"])


def test_dry_run_downloads_and_writes_nothing(project):
    cache = project.home / "fresh"
    ended = project("upgrade", "--from", "10.16", "--to", "rtx-1.6", "--dry-run", TRTCOMPAT_CACHE=cache)
    assert ended.code == 0
    assert all(
        word in ended.output for word in ("models/align.onnx", "tensorrt-rtx-cu13-libs==1.6.1.120", "about 120 MB")
    )
    assert not ended.out.exists()
    assert not list(cache.glob("v1/environments/*"))


def test_after_a_kill_builds_are_reused_and_tests_are_not(project):
    project.write(".gitignore", "data/\n")
    project.write("data/weights", "good")
    project.write("tests/test_data.py", "def test_data(): assert open('data/weights').read() == 'good'\n")

    def build_seconds(ended):
        return [
            one["target"]["built"]["seconds"] for one in json.loads((ended.out / "run.json").read_text())["comparisons"]
        ]

    earlier = build_seconds(project("upgrade", *BUILT))
    gate = project.home / "gate"
    only_new = GATE.format(path=str(gate)).replace("if not", "if trtcompat.detect().major == 11 and not")
    project.write("tests/test_gate.py", f"import trtcompat\n{only_new}")
    process = project.start("upgrade", *BUILT)
    wait_for_line(process, "the tests under rtx-1.4")
    wait_until(gate.exists)
    process.kill()
    assert project.finish(process).report["verdict"] == "incomplete"
    project.write("data/weights", "broken")
    again = project("upgrade", *BUILT)
    assert again.tests("rtx-1.4")["tests/test_data.py::test_data"]["outcome"] == "failed"
    assert build_seconds(again) == earlier


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
@pytest.mark.parametrize(
    ("folder", "kilobytes"), [("v1/work", 64), ("v1/work", 300), ("v1/results", 16), ("v1/environments", 2048)]
)
def test_a_full_disk_is_said_and_is_no_verdict(project, folder, kilobytes):
    earlier = project("upgrade", *BUILT).report
    cache = project.new_cache("small")
    if folder != "v1/environments":  # Work and results must share a file system.
        folder = "v1"
        links = [
            word
            for part in ("environments", "worker")
            for word in ("--symlink", project.shared / part, cache / "v1" / part)
        ]
    else:
        (cache / folder).unlink()
        links = []
    prefix = ["bwrap", "--dev-bind", "/", "/", "--size", kilobytes * 1024, "--tmpfs", cache / folder, *links]
    ended = project("upgrade", *BUILT, prefix=list(map(str, prefix)), TRTCOMPAT_CACHE=cache)
    assert (ended.code, "Free some space" in ended.output) == (3, True)
    assert ended.report["verdict"] == "incomplete"
    kept = project("report", "trtcompat-report/previous-run.json", "--out", "again").report
    assert kept["findings"] == earlier["findings"]


def test_a_report_that_cannot_be_written_leaves_the_earlier_one_whole(project):
    project("run", "trt11")
    before = {file.name: file.read_bytes() for file in (project.folder / "trtcompat-report").iterdir()}
    ended = project("report", "trtcompat-report", "--require", "execute", prefix=["prlimit", "--fsize=100000"])
    assert (ended.code, "Free some space" in ended.output) == (3, True)
    assert {file.name: file.read_bytes() for file in ended.out.iterdir()} == before


def test_two_workers_give_the_local_findings_also_when_one_is_killed(project):
    graphs.known_cases(project.folder / "more")
    graphs.with_external_weights(project.folder / "more", "external", 40_000)
    local = project("upgrade", *BUILT).report
    with project.fleet(2) as (address, workers):
        assert address.startswith("tcp://127.0.0.1:")
        remote = project("upgrade", *BUILT, "--scheduler", address).report
        assert (remote["findings"], remote["not_verified"]) == (local["findings"], local["not_verified"])
        for number in range(2):
            assert list((project.home / f"worker{number}/v1/results/blobs").iterdir())
        refused = project("upgrade", *BUILT, "--scheduler", address, "--gpus", "A100")
        assert (refused.code, 'no worker has the GPU "A100"' in refused.output) == (2, True)

        gate = add_gate(project)
        process = project.start("upgrade", *BUILT, "--scheduler", address, "--no-cache", "--out", "killed")
        wait_until(gate.exists)
        child, parent = map(int, gate.read_text().split())
        assert parent in [worker.pid for worker in workers]
        os.kill(parent, signal.SIGKILL)
        ended = project.finish(process)
        assert ended.report["findings"] == local["findings"]
        assert [
            test["outcome"]
            for name in ("rtx-1.4", "rtx-1.6")
            for test in [ended.tests(name)["tests/test_gate.py::test_gate"]]
        ] == ["passed"] * 2
        assert not is_alive(child)


def test_a_fleet_survives_its_controller_and_never_waits_for_ever(project):
    gate, tests = add_gate(project), ("run", "trt11", "--suite", "none", "--tests", "tests/test_gate.py")
    with project.fleet(1) as (address, (worker,)):
        process = project.start(*tests, "--scheduler", address)
        wait_until(gate.exists)
        process.kill()
        project.finish(process)
        wait_until(lambda: not is_alive(gate.read_text().split()[0]), 30)
        project.write(
            "test_crash.py",
            f"import os\ndef test_it():\n    open({str(project.home / 'tries')!r}, 'a').write('x')\n    os.abort()\n",
        )
        assert project("run", "trt11", "--tests", "test_crash.py", "--scheduler", address).rules() == ["test-crashed"]
        assert (project.home / "tries").read_text() == "x"
        gate.unlink()
        process = project.start(*tests, "--scheduler", address)
        wait_until(gate.exists)
        worker.kill()
        ended = project.finish(process)
        assert (ended.code, "no worker with no GPU is left" in json.dumps(ended.report)) == (3, True)
        assert "has no workers" in project(*tests, "--scheduler", address).output


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
def test_tls_settings_reach_dask(user):
    key, certificate = user.home / "key.pem", user.home / "cert.pem"
    make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=fleet", "-days", "1"]
    subprocess.run([*make, "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ("--tls-ca-file", certificate, "--tls-cert", certificate, "--tls-key", key)
    with user.fleet(1, scheduler_options=tls) as (address, _):
        assert address.startswith("tls://127.0.0.1:")
        assert user("run", "trt11", "--scheduler", address, *tls).code == 0
        assert user("run", "trt11", "--scheduler", address).code == 2

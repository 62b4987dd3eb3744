"""`trtcompat run` and its nox and tox adapters, on the real bindings."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from driving import REPOSITORY, is_alive, wait_until

NOX, TOX = (sys.executable, "-m", "nox"), (sys.executable, "-m", "tox")
ONLY_MINE = ("--suite", "none", "--tests", "test_mine.py")
SLEEPER = """
import os, pathlib, subprocess, sys, time
def test_first(): assert True
def test_sleeps():
    child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    pathlib.Path("pids.tmp").write_text(f"{os.getpid()} {child.pid}")
    os.rename("pids.tmp", "pids")
    time.sleep(600)
"""


def comparable(report):
    for cell in report["cells"]:
        for test in cell["tests"]:
            test["seconds"] = 0
    return {**report, "created": "", "changes": None}


def test_nox_and_tox_give_one_report_of_observed_differences(user):
    for name in ("noxfile.py", "toxfile.py", "tox.toml"):
        shutil.copy(REPOSITORY / name, user.folder)
    assert user("-s", "trt10-int32", program=NOX).code == 0
    ended = user("-s", "trt10", "trt11", "--", "--verbose", program=NOX)
    report = ended.report
    assert (ended.code, report["verdict"], report["depth"]) == (0, "compatible", "api")
    assert [cell["label"] for cell in report["cells"]] == ["trt10", "trt11"]
    assert ended.output.count("Report: ") == 1
    changes = {change["symbol"]: change for change in report["api_differences"][0]["changes"]}
    assert changes["BuilderFlag.FP16"]["kind"] == "removed"
    assert changes["NetworkDefinitionCreationFlag.STRONGLY_TYPED"]["kind"] == "renumbered"
    swap = {"trt10": "(size, alignment, stream, flags)", "trt11": "(size, alignment, flags, stream)"}
    assert swap in [behaviour["values"] for behaviour in report["behaviours"]]
    assert not [name for cell in report["cells"] for name in cell["environment"]["packages"] if name.endswith("libs")]
    for text in (ended.output, (ended.out / "report.md").read_text(), (ended.out / "report.html").read_text()):
        assert all(word in text for word in ("BuilderFlag.FP16", "STRONGLY_TYPED", "stream, flags", "need a GPU"))
    through_tox = user("-e", "trt10,trt11", program=TOX)
    assert (through_tox.code, through_tox.output.count("Report: ")) == (0, 1)
    assert comparable(through_tox.report) == comparable(report)


def test_only_the_session_with_a_failure_fails(user):
    user.write("noxfile.py", "import trtcompat.nox\ntrtcompat.nox.add_sessions()\n")
    user.write("trtcompat.toml", 'tests = ["test_mine.py"]\n[env.new]\ntensorrt = 11\n[env.old]\ntensorrt = 10.16\n')
    user.write("test_mine.py", "import tensorrt\ndef test_flag(): assert tensorrt.BuilderFlag.FP16\n")
    ended = user("--", "--suite", "none", program=NOX)
    assert ended.code == 1
    assert "old: success" in ended.output
    assert "new: failed" in ended.output
    assert "has no attribute 'FP16'" in ended.findings("test-failed")[0]["message"]


def test_crashes_and_hangs_are_blamed_and_the_rest_still_runs(user):
    user.write("test_broken.py", "import ctypes\nctypes.string_at(0)\n")
    user.write("test_missing.py", "from tensorrt import IInt8Calibrator\n")
    user.write(
        "test_mine.py",
        """
import ctypes, os, time, pytest
def test_segfault(): ctypes.string_at(0)
def test_hang(): time.sleep(600)
def test_quiet_exit(): os._exit(0)
def test_builder(trt): trt.Builder(trt.Logger())
@pytest.mark.trt_depth("execute")
def test_deep(): assert False
@pytest.mark.xfail(strict=True)
def test_known(): assert False
def test_skip(): pytest.skip("later")
def test_last(observe): observe("<b>", "\\udc80")
""",
    )
    ended = user("run", "trt11", "--suite", "none", "--tests", ".", "--timeout", "4")
    tests = {name.rpartition("::")[2]: test for name, test in ended.tests("trt11").items()}
    assert {name: test["outcome"] for name, test in tests.items()} == {
        "test_broken.py": "crashed",
        "test_missing.py": "failed",
        "test_segfault": "crashed",
        "test_hang": "timed-out",
        "test_quiet_exit": "crashed",
        "test_builder": "not-run",
        "test_deep": "not-run",
        "test_known": "expected-failure",
        "test_skip": "not-run",
        "test_last": "passed",
    }
    assert "SIGSEGV" in tests["test_segfault"]["detail"]
    assert all(f"in {name}" in tests[name]["detail"] for name in ("test_segfault", "test_hang"))
    assert ended.code == 1


def test_a_vendor_fault_that_does_not_show_is_a_failure(user):
    marked = "@pytest.mark.trt_fault(Quirk.STREAM_BEFORE_FLAGS)\ndef test_it(): assert True\n"
    user.write("test_mine.py", f"import pytest\nfrom trtcompat.quirks import Quirk\n{marked}")
    ended = user("run", "trt10", "trt11", *ONLY_MINE)
    assert [ended.tests(label)["test_mine.py::test_it"]["outcome"] for label in ("trt10", "trt11")] == [
        "failed",
        "passed",
    ]


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ("", ("--require", "build")),
        ("", ("-k", "nothing_has_this_name")),
        ("def helper(): pass", ("--tests", "test_mine.py")),
        ("import pytest\ndef test_a(): pytest.skip()", ONLY_MINE),
        ("import pytest\n@pytest.mark.trt_depth('deep')\ndef test_a(): pass", ("--tests", "test_mine.py")),
        ("", ("--suite", "operators")),
    ],
)
def test_what_did_not_run_is_never_green(user, text, arguments):
    user.write("test_mine.py", text)
    ended = user("run", "trt11", *arguments)
    assert (ended.code, ended.report["verdict"]) == (3, "incomplete")
    assert "<error" in (ended.out / "junit.xml").read_text()


@pytest.mark.parametrize(
    "arguments",
    [("trt12",), ("10.61",), ("--suite", "snapshots"), ("--gpus", "0"), ("--tests", "no"), ("--wheelhouse", "no"),
     ("--matrix", "no.toml"), ("--out", "taken"), ("--timeout", "nan")],
)  # fmt: skip
def test_bad_usage_is_exit_2(user, arguments):
    user.write("taken", "mine")
    assert user("run", *arguments).code == 2
    assert (user.folder / "taken").read_text() == "mine"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_stopping_the_controller_leaves_no_child(user, number):
    user.write("test_mine.py", SLEEPER)
    assert user("run", "trt11", *ONLY_MINE, "-k", "first").code == 0
    process = user.start("run", "trt11", *ONLY_MINE)
    wait_until((user.folder / "pids").exists)
    process.send_signal(number)
    ended = user.finish(process)
    wait_until(lambda: not any(map(is_alive, (user.folder / "pids").read_text().split())), 10)
    if number is signal.SIGKILL:
        assert "trt11: there is no result for its tests on no GPU" in ended.gaps()
        assert user("report", "trtcompat-report", "--out", "again").code == 3
        assert user("report", "trtcompat-report/previous-run.json", "--out", "again").code == 0
    else:
        assert (ended.code, ended.report["verdict"]) == (130, "incomplete")
        assert [test["outcome"] for test in ended.tests("trt11").values()] == ["passed", "not-run"]


@pytest.mark.parametrize(("program", "arguments"), [(NOX, ("-s", "trt11", "trt10")), (TOX, ("-e", "trt11,trt10"))])
def test_ctrl_c_stops_every_session_and_keeps_the_results(user, program, arguments):
    for name in ("noxfile.py", "toxfile.py", "tox.toml"):
        shutil.copy(REPOSITORY / name, user.folder)
    user.write("test_mine.py", SLEEPER)
    process = user.start(
        *arguments, "--", *ONLY_MINE, program=program, prefix=["setsid", "env", "--default-signal=INT"]
    )
    wait_until((user.folder / "pids").exists)
    os.killpg(process.pid, signal.SIGINT)  # As a terminal sends it.
    ended = user.finish(process)
    wait_until(lambda: not any(map(is_alive, (user.folder / "pids").read_text().split())), 10)
    assert (ended.code != 0, ended.report["verdict"]) == (True, "incomplete")
    assert ended.tests("trt11")["test_mine.py::test_first"]["outcome"] == "passed"


def test_two_runs_share_a_fresh_cache_and_damage_is_repaired(user):
    cache = user.home / "fresh"
    both = [user.start("run", "trt11", "--out", name, TRTCOMPAT_CACHE=cache) for name in "ab"]
    endings = [user.finish(process) for process in both]
    assert [ended.code for ended in endings] == [0, 0]
    assert sum(ended.output.count("installing") for ended in endings) == 1
    for pattern, content in (
        ("environments/*/lib/*/site-packages/tensorrt_bindings/*.so", b"short"),
        ("environments/*/lib/*/site-packages/packaging/version.py", b"raise ImportError"),
        ("worker/*/trtcompat/runtime/lines.py", b"raise ImportError"),
    ):
        (file,) = (cache / "v1").glob(pattern)
        file.unlink()  # Not written through, which would reach uv's own cache.
        file.write_bytes(content)
        assert user("run", "trt11", TRTCOMPAT_CACHE=cache).code == 0


def test_an_interrupted_install_is_not_trusted(user):
    cache = user.home / "fresh"
    process = user.start("run", "trt11", TRTCOMPAT_CACHE=cache)
    wait_until(lambda: list(cache.glob("v1/environments/*/pyvenv.cfg")))
    process.send_signal(signal.SIGINT)
    assert user.finish(process).code == 130
    assert user("run", "trt11", TRTCOMPAT_CACHE=cache).code == 0


@pytest.fixture(scope="module")
def wheelhouse(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    wanted = ["tensorrt-rtx-cu12-bindings==1.6.1.120", "pytest", "numpy", "packaging"]
    subprocess.run([sys.executable, "-m", "pip", "download", "-q", "-d", folder, *wanted], check=True)
    return folder


def test_offline_it_goes_as_deep_as_the_wheelhouse_allows(user, wheelhouse):
    ended = user("run", "rtx-1.6", "rtx-1.4", "-v", "--wheelhouse", wheelhouse, TRTCOMPAT_CACHE=user.home / "fresh")
    assert ended.code == 3
    assert {cell["label"]: cell["depth"] for cell in ended.report["cells"]} == {"rtx-1.4": None, "rtx-1.6": "api"}
    assert "its libraries could not be installed" in ended.output
    assert "Add the missing wheels" in ended.output


@pytest.fixture
def interpreter(user, wheelhouse):
    """A Python with TensorRT's bindings and nothing else, as one finds in a container."""
    folder = user.home / "theirs"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
    install = [sys.executable, "-m", "uv", "pip", "install", "-q", "--python", folder / "bin/python"]
    subprocess.run([*install, *wheelhouse.glob("tensorrt*")], check=True)
    return folder


def test_an_existing_interpreter_is_used_and_left_alone(user, interpreter):
    python = interpreter / "bin/python"
    user.write(
        "trtcompat.toml",
        f"""
        env.mine.python = "{python}"
        env.wrong = {{ python = "{python}", tensorrt = "rtx-1.4" }}
        env.gone.python = "/no/python"
        """,
    )
    before = sorted(interpreter.glob("lib/*/site-packages/*"))
    ended = user("run", "mine", "--require", "api")
    assert (ended.code, ended.report["cells"][0]["environment"]["release"]) == (0, "rtx-1.6.1.120")
    assert sorted(interpreter.glob("lib/*/site-packages/*")) == before
    broken = user("run", "wrong", "gone", "--verbose")
    assert broken.code == 3
    assert "not rtx-1.4" in broken.output
    assert "/no/python did not start" in broken.output


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_a_container_sees_only_its_mounts(user, interpreter):
    system = [path for path in ("/usr", "/lib", "/lib64", "/bin", "/etc") if Path(path).exists()]
    system += [sys.base_prefix, sys.prefix]  # A venv made by Python 3.10 links through the venv it was made from.
    prefix = ["bwrap", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    prefix += [word for path in (*system, str(interpreter), "{worker}") for word in ("--ro-bind", path, path)]
    prefix += ["--bind", "{work}", "{work}"]
    user.write("trtcompat.toml", f'[env.box]\npython = "{interpreter}/bin/python"\nprefix = {json.dumps(prefix)}\n')
    user.write("data.txt", "mine")
    user.write(
        "test_mine.py",
        f"""
import ctypes, os, pathlib, pytest, trtcompat
def test_crash(): ctypes.string_at(0)
def test_inside():
    assert not os.path.exists({str(user.folder)!r})
    assert pathlib.Path("data.txt").read_text() == "mine"
    with pytest.raises(OSError, match="Read-only"):
        pathlib.Path(trtcompat.__file__).touch()
""",
    )
    tests = user("run", "--tests", "test_mine.py", TRTCOMPAT_CACHE=user.home / "fresh").tests("box")
    assert tests["test_mine.py::test_inside"]["outcome"] == "passed"
    assert tests["allocator::test_dry_run_goes_through_the_trampoline"]["outcome"] == "passed"
    assert "SIGSEGV" in tests["test_mine.py::test_crash"]["detail"]


def test_doctor_installs_nothing_and_explains_each_depth(user):
    cache = user.home / "fresh"
    user("run", "trt11", TRTCOMPAT_CACHE=cache)
    ended = user("doctor", TRTCOMPAT_CACHE=cache)
    rows = {line.split()[0]: line for line in ended.output.splitlines() if line.strip()}
    assert (ended.code, len(list(cache.glob("v1/environments/*/pyvenv.cfg")))) == (0, 1)
    assert all(word in rows["trt11"] for word in ("ready", "api", "needs a GPU"))
    assert all(word in rows["rtx-1.6"] for word in ("to install", "build, untried"))


def test_operator_suite_at_build_depth(user):
    ended = user("run", "rtx-1.4", "rtx-1.6", "--suite", "operators", "-k", "test_swish or tensorscatter or test_relu")
    assert ended.code == 0
    assert "test_swish" in next(row for row in ended.report["operators"] if row["operator"] == "Swish")["gained"]
    assert set(ended.report["operator_counts"]["rtx-1.6"]) & {"right", "wrong"} == set()


def test_libraries_of_another_release_on_the_system_are_not_borrowed(user, wheelhouse):
    user("run", "rtx-1.4", "-k", "line")
    libraries = next(user.shared.glob("environments/*/lib/*/site-packages/tensorrt_rtx_cu13_libs-1.4*")).parent
    system = {"LD_LIBRARY_PATH": libraries / "tensorrt_rtx_libs", "TRTCOMPAT_CACHE": user.home / "fresh"}
    ended = user("run", "rtx-1.6", "--wheelhouse", wheelhouse, **system)
    assert (ended.code, ended.report["depth"], ended.rules()) == (3, "api", [])


TWO_DEAD_GPUS = """
from trtcompat.cli import main
from trtcompat.environments.gpus import Inventory
from trtcompat.execution import local
from trtcompat.store.observations import Gpu

hopper = {"compute_capability": (9, 0), "cuda": 13000}
cards = [Gpu(name=f"Card {n}", index=n, selector=f"9{n}", uuid=f"GPU-{n}", **hopper) for n in (0, 1)]
local.find_gpus = lambda cache: Inventory(tuple(cards))
main()
"""


def test_gpus_work_at_once_and_ones_that_cannot_be_used_are_incomplete(user):
    user.write(
        "test_mine.py",
        """
import os, pathlib, time
def test_meet(observe):
    observe("sees", mine := os.environ["CUDA_VISIBLE_DEVICES"])
    pathlib.Path(f"{mine}.here").touch()
    while len(list(pathlib.Path().glob("*.here"))) < 2:
        time.sleep(0.05)
""",
    )
    ended = user("run", "rtx-1.6", *ONLY_MINE, "--timeout", "120", program=(sys.executable, "-c", TWO_DEAD_GPUS))
    assert (ended.code, ended.report["depth"], ended.rules()) == (3, "build", [])
    assert ended.report["behaviours"][0]["values"] == {"rtx-1.6 on Card 0": "90", "rtx-1.6 on Card 1": "91"}

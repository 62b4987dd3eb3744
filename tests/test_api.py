"""`trtcompat.api`, as a program calls it. What the commands share with it is tested through them."""

import concurrent.futures
import os
import shutil
import signal
import subprocess
import sys
import typing
from pathlib import Path

import click
import graphs
import numpy as np
import pytest
from documents import blocks
from driving import REPOSITORY, is_alive, wait_until

import trtcompat
from trtcompat import InputError, api
from trtcompat.cli import main

RTX = ("rtx-1.4", "rtx-1.6")
MODEL = "models/backbone.onnx"


@pytest.fixture
def project(user, monkeypatch):
    shutil.copytree(REPOSITORY / "examples/detector", user.folder, dirs_exist_ok=True)
    monkeypatch.chdir(user.folder)
    for name in ("TRTCOMPAT_CACHE", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.setenv(name, user.env[name])
    return user.folder


def contents(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file() and "__pycache__" not in file.parts}


def children():
    listed = (file.read_text() for file in Path("/proc/self/task").glob("*/children"))
    return set(filter(is_alive, " ".join(listed).split()))


def test_the_examples_of_the_docs(project, user):
    user.write("../examples.py", "\n".join(blocks(REPOSITORY / "docs/api.md", "python")))
    assert user("../examples.py", program=[sys.executable]).code == 0
    assert (project / "models/backbone.fp16.onnx").exists()
    assert subprocess.run(["git", "apply", "--reverse", "--include=build.py", "to-11.patch"]).returncode == 0
    assert (project / "build.py").read_bytes() == (REPOSITORY / "examples/detector/build.py").read_bytes()


def test_they_work_in_threads_and_leave_no_trace(project, capfd):
    before, handler, running, heard = contents(project), signal.getsignal(signal.SIGINT), children(), []
    with concurrent.futures.ThreadPoolExecutor(2) as pool:
        calls = [
            pool.submit(api.scan, (path for path in (Path("build.py"), "serve.py")), "10.16", "11"),
            pool.submit(api.fix, project, "trt10", "11"),
            pool.submit(api.convert, Path(MODEL), "fp16", require="api"),
            pool.submit(api.check, [MODEL], *RTX, require="build", checks=["build"], progress=heard.append),
            pool.submit(api.upgrade, project, "10.16", "11", require="api"),
        ]
    scanned, fixed, converted, checked, upgraded = (call.result() for call in calls)
    assert (scanned.verdict, scanned.file_count, upgraded.verdict) == ("breaks", 2, "breaks")
    assert "build.py" in [change.path.name for change in fixed.files]
    assert (converted.verdict, converted.written, checked.verdict) == ("compatible", False, "compatible")
    assert any(message.startswith("[1/1]") and not message.passing for message in heard)
    assert capfd.readouterr() == ("", "")
    assert (contents(project), signal.getsignal(signal.SIGINT), children()) == (before, handler, running)


@pytest.mark.parametrize("how", [KeyboardInterrupt, LookupError, TimeoutError])
def test_an_interruption_comes_through_with_the_workers_stopped(project, how):
    running, workers = children(), set()

    def interrupt(message):
        if message.startswith("models/") and not workers:
            workers.update(children() - running)
            if how is not KeyboardInterrupt:
                raise how
            os.kill(os.getpid(), signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # A test run in the background ignores it.
    try:
        with pytest.raises(how):
            api.check("models", *RTX, require="build", out="out", progress=interrupt)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert workers
    wait_until(lambda: children() == running, 10)
    assert api.load_report("out").verdict == "incomplete"
    assert not list(Path(os.environ["TRTCOMPAT_CACHE"]).glob("v1/work/*"))


def test_settings_as_python_values_and_what_is_left_in_out(project):
    model = graphs.save(project, "m", graphs.unary("Relu", ["n", 4]))
    given = {"require": "build", "out": "out", "gpus": [], "input_ranges": {"x": (0, np.float32(1))}}
    assert api.check(model, *RTX, shapes={"x": np.array([3, 4])}, **given).verdict == "compatible"
    assert api.load_report("out/run.json") == api.load_report(Path("out/report.json"))
    with pytest.raises(api.UnusableModels, match=r"m\.onnx: .*does not fit") as raised:
        api.check([model, MODEL], *RTX, **{**given, "input_ranges": None}, shapes="x:3x5")
    assert raised.value.report == api.load_report("out")
    assert api.check(trtexec=f"trtexec --onnx={model} --shapes=x:2x4", source=RTX[0], target=RTX[1], **given).models
    with pytest.raises(InputError):
        api.check(model, *RTX, seed=-1, **given)
    assert api.load_report("out").verdict == "incomplete"


def test_a_macro_with_no_value_is_defined_as_a_compiler_defines_it(project):
    (project / "a.cpp").write_text(
        "#include <NvInfer.h>\n#if HALF == 1\nauto flag = nvinfer1::BuilderFlag::kFP16;\n#endif\n"
    )
    verdicts = [api.scan("a.cpp", "10.16", "11", defines={"HALF": value}).verdict for value in (None, 0)]
    assert verdicts == ["breaks", "compatible"]


WRONG = {
    "`source` takes a release": lambda: api.scan(".", 10.10, "11"),
    "`paths` is empty": lambda: api.scan([], "10.16", "11"),
    "`paths` takes a path, not 3": lambda: api.fix([".", 3], "10.16", "11"),
    "absent": lambda: api.scan("absent", "10.16", "11"),
    "`progress` takes a function": lambda: api.scan(".", "10.16", "11", progress=True),
    "does not name a macro": lambda: api.scan(".", "10.16", "11", defines={"a b": 1}),
    "`deploy_driver` takes a string": lambda: api.scan(".", "10.16", "11", deploy_driver=535),
    "`apply` takes True or False": lambda: api.fix(".", "10.16", "11", apply="no"),
    "is not a patch": lambda: api.fix(".", "10.16", "11", out="serve.py"),
    'Did you mean "fp16"': lambda: api.convert(MODEL, "FP16"),
    "`max_error` takes a number": lambda: api.convert(MODEL, "fp16", max_error="1%"),
    "`inputs` takes a path, not this ndarray": lambda: api.convert(MODEL, "fp16", inputs=[np.zeros((3, 3))]),
    "`tolerances` takes a mapping such as": lambda: api.check(MODEL, *RTX, tolerances={"y": 1e-3}),
    "`input_ranges` takes a mapping such as": lambda: api.check(MODEL, *RTX, input_ranges=(0, 9)),
    'Did you mean "exclude"': lambda: api.upgrade(".", "10.16", "11", exlude="a"),
    "`inputs` takes paths, not arrays": lambda: api.convert(MODEL, "fp16", inputs={"x": np.zeros(3)}),
    "is the model itself": lambda: api.convert(MODEL, "fp16", out=MODEL),
    'convert has no option "metric"': lambda: api.convert(MODEL, "fp16", metric="a.py:f"),
    "`target` takes a release": lambda: api.check(MODEL, "rtx-1.4"),
    "say what to check": lambda: api.check([], *RTX),
    'Did you mean "timeout"': lambda: api.check(MODEL, *RTX, time_out=3),
    "^atol: Expected `float` >= 0": lambda: api.check(MODEL, *RTX, atol=float("nan")),
    "^precision: ": lambda: api.check(MODEL, *RTX, precision="half"),
    "^shapes: ": lambda: api.check(MODEL, *RTX, shapes={"x": "big"}),
    '^tolerances.y: unknown key "abs"': lambda: api.check(MODEL, *RTX, tolerances={"y": {"abs": 1}}),
    "`engines` takes two paths": lambda: api.check(None, *RTX, engines="old.plan"),
    "leave out --trtexec, --command": lambda: api.check(None, *RTX, engines=("a", Path("b")), commands="true"),
    "Not a directory": lambda: api.check(MODEL, *RTX, out="serve.py/out"),
    "is not a folder": lambda: api.upgrade("serve.py", "10.16", "11"),
    "No such file": lambda: api.load_report("absent"),
    "has no run.json": lambda: api.load_report("models"),
    "is damaged": lambda: api.load_report("serve.py"),
}


@pytest.mark.parametrize("words", WRONG)
def test_a_wrong_argument_is_an_input_error(project, words):
    before = contents(project)
    with pytest.raises(InputError, match=words):
        WRONG[words]()
    assert contents(project) == before


@pytest.mark.parametrize("name", ["scan", "fix", "convert", "check", "upgrade"])
def test_every_option_of_a_command_is_a_typed_keyword(name):
    hints = typing.get_type_hints(getattr(api, name))
    keywords = {*hints, *(typing.get_args(hints["options"])[0].__annotations__ if "options" in hints else ())}
    only_for_printing = {"form", "diff", "verbose", "dry_run", "output"}
    assert {one.name for one in main.get_command(click.Context(main), name).params} - keywords <= only_for_printing


def test_a_scan_imports_no_more_than_it_needs(project):
    code = "import sys, trtcompat; print(*sys.modules); trtcompat.api.scan('build.py', '10', '11'); print(*sys.modules)"
    at_import, after = (
        set(line.split()) for line in subprocess.check_output([sys.executable, "-c", code]).splitlines()
    )
    assert {name for name in at_import if name.startswith(b"trtcompat.")} == {b"trtcompat.renamed"}
    assert not after & {b"click", b"msgspec", b"numpy", b"rich", b"trtcompat.matrix"}
    assert all(getattr(api, name).__name__ == name for name in api.__all__)
    assert not hasattr(trtcompat.api, "run")

"""`check --command`: the user's own program builds the engines, under TensorRT-RTX on the CPU."""

import json

import graphs
import msgspec
import numpy as np
import pytest
from driving import CROSSING

from trtcompat.compare.verdict import judge_run
from trtcompat.store.runs import RunDirectory

BUILT = (*CROSSING, "--require", "build")
BUILD = """
import pathlib, sys
import tensorrt as trt
IS_NEW = not hasattr(trt.BuilderFlag, "FP16")
logger = trt.Logger()
builder = trt.Builder(logger)
network = builder.create_network(0)
parser = trt.OnnxParser(network, logger)
assert parser.parse_from_file("m.onnx")
config = builder.create_builder_config()
for sizes in ((1, 2, 4), (5, 8, {most})):
    profile = builder.create_optimization_profile()
    profile.set_shape("x", *((size, 64) for size in sizes))
    config.add_optimization_profile(profile)
{change}
assert not pathlib.Path("written.txt").exists() and not pathlib.Path("old.engine").exists()
pathlib.Path("written.txt").write_text("")
pathlib.Path("notes.txt").write_text("overwritten")
plan = builder.build_serialized_network(network=network, config=config)
"""


@pytest.fixture
def project(user):
    graphs.save(user.folder, "m", graphs.matmul(batch="n"))
    user.write("notes.txt", "mine")
    user.write("old.engine", "")
    return user


def script(user, name, change="", most=16):
    user.write(name, BUILD.format(change=change, most=most))
    return "--command", f"python {name}"


def stored(ended):
    return json.loads((ended.out / "run.json").read_text())


def test_a_program_with_two_profiles_is_captured_through_a_child_and_touches_nothing(project):
    script(project, "build.py")
    project.write("run.sh", "#!/bin/sh\npython3 build.py\n")
    (project.folder / "run.sh").chmod(0o755)
    ended = project("check", "--command", project.folder / "run.sh", *BUILT)
    name = f"{project.folder / 'run.sh'}: engine 1 (m.onnx)"
    assert (ended.code, [one["name"] for one in ended.report["models"]]) == (0, [name, f"{name} (profile 1)"])
    assert [one["model"]["feeds"]["shapes"]["x"][2] for one in stored(ended)["comparisons"]] == [[4, 64], [16, 64]]
    (engine,) = stored(ended)["programs"][0]["target"]["engines"]
    assert (engine["flags"], engine["precisions"], engine["line"]["file"]) == (["TF32"], ["fp32", "tf32"], "build.py")
    assert (project.folder / "notes.txt").read_text() == "mine"
    assert not (project.folder / "written.txt").exists()
    directory = RunDirectory(ended.out)
    without_the_program = msgspec.structs.replace(directory.load(), programs=())
    assert judge_run(without_the_program, directory.tensors).verdict == "incomplete"


def test_what_changes_only_under_the_new_release_is_found(project):
    graphs.save(project.folder, "half", graphs.matmul(batch="n", dtype=np.float16))
    commands = [
        *script(project, "computed.py", 'getattr(trt.BuilderFlag, "FP" + str(16))'),
        *script(project, "renamed.py", 'if IS_NEW: network.get_output(0).name = "z"'),
        *script(project, "narrower.py", most="9 if IS_NEW else 16"),
        *script(project, "gives_up.py", "if IS_NEW: sys.exit(0)"),
        *script(project, "crashes.py", "if IS_NEW: __import__('os').abort()"),
        *script(project, "loses.py"),
    ]
    loses = project.folder / "loses.py"
    loses.write_text(loses.read_text().replace('"m.onnx"', '"m.onnx" if IS_NEW else "half.onnx"'))
    ended = project("check", *commands, *BUILT)
    errors = [one for one in ended.report["findings"] if one["severity"] == "error"]
    assert {(one["subject"].partition(":")[0], one["rule"]) for one in errors} == {
        ("python computed.py", "command-fails"),
        ("python renamed.py", "contract-changed"),
        ("python narrower.py", "contract-changed"),
        ("python gives_up.py", "command-fails"),
        ("python crashes.py", "command-fails"),
        ("python loses.py", "precision-lost"),
    }
    computed = next(one for one in errors if one["subject"] == "python computed.py")
    assert (computed["location"]["file"], computed["location"]["line"]) == ("computed.py", 15)
    assert computed["cause"] == "Precision flags"


def test_tensorrts_own_error_is_shown_when_the_program_hides_it(project):
    graphs.save(project.folder, "m", graphs.scatter())
    start, _, rest = BUILD.partition("for sizes")
    build = rest.splitlines()[-1]
    project.write("b.py", f"{start}{build}\nif plan is None:\n    raise RuntimeError('no engine')\n")
    (failed,) = project("check", "--command", "python b.py", *BUILT).findings("command-fails")
    assert "RuntimeError: no engine. Before that, TensorRT logged: " in failed["message"]
    assert "Error Code" in failed["message"]
    assert "cudaError" not in failed["message"]


def test_a_program_that_shows_nothing_is_incomplete_and_says_why(project):
    project.write("hangs.py", "import time; time.sleep(600)")
    commands = ["python -c pass", "python -c 'import nonesuch'", "./nonesuch", "python hangs.py"]
    ended = project("check", *(word for one in commands for word in ("--command", one)), *BUILT, "--timeout", "2")
    assert (ended.code, ended.rules()) == (3, [])
    for expected in (
        "python -c pass: it built no engine under either release",
        "it fails under rtx-1.4: ModuleNotFoundError: No module named 'nonesuch'",
        "./nonesuch cannot be started: No such file or directory",
        "python hangs.py: it did not end under rtx-1.6",
    ):
        assert expected in "\n".join(ended.gaps())
    assert [
        "`packages = [" in gap["remedy"] for gap in ended.report["not_verified"] if "nonesuch'" in gap["reason"]
    ] == [True] * 2
    assert project("check", "--command", "python a.py && python b.py", *BUILT).code == 2


def test_a_build_that_the_old_rtx_refuses_for_its_flag_is_told_so(project):
    assert project("check", *script(project, "half.py"), *BUILT).code == 0
    command = script(project, "half.py", "if not IS_NEW: config.set_flag(trt.BuilderFlag.FP16)")
    project.write("half.py", (project.folder / "half.py").read_text() + "assert plan\n")
    report = project("check", *command, *BUILT).report
    gap = report["not_verified"][0]
    assert not report["changes"]["not_compared"]
    assert ("rtx-1.4 has those flags, but refuses" in gap["remedy"], "packages" in gap["remedy"]) == (True, False)


HOOK = """
import sys
class Finder:
    def find_spec(self, name, path=None, target=None):
        sys.imports_seen.append(name)
sys.imports_seen = []
sys.meta_path.insert(0, Finder())
"""
API_NETWORK = """
import tensorrt as trt
builder = trt.Builder(trt.Logger())
network, config = builder.create_network(0), builder.create_builder_config()
x, size = network.add_input("x", trt.float32, (-1,)), network.add_input("size", trt.int64, (2,))
shuffle = network.add_shuffle(x)
shuffle.set_input(1, size)
network.mark_output(shuffle.get_output(0))
profile = builder.create_optimization_profile()
profile.set_shape("x", (4,), (6,), (12,))
profile.set_shape_input("size", (2, 2), (2, 3), (3, 4))
config.add_optimization_profile(profile)
assert builder.build_serialized_network(network, config)
"""


def test_upgrade_runs_the_matrix_files_commands_polygraphy_too_and_on_a_fleet(project):
    environments = "".join(
        f'[env.{name}]\ntensorrt = "rtx-{v}"\npackages = ["polygraphy"]\n' for name, v in (("a", 1.4), ("b", 1.6))
    )
    shapes = " ".join(f"--trt-{end}-shapes x:[3,64]" for end in ("min", "opt", "max"))
    commands = [f"polygraphy convert m.onnx {shapes} --convert-to trt -o m.plan", "python api.py"]
    project.write(
        "trtcompat.toml", f'commands = {commands}\ntests = "test_it.py"\nexclude = "old.engine"\n{environments}'
    )
    project.write("api.py", API_NETWORK)
    project.write("test_it.py", "def test_import():\n    import tensorrt\n    assert 'rtx' in tensorrt.__name__\n")
    with project.fleet(1) as (address, _):
        ended = project(
            "upgrade", "--from", "a", "--to", "b", "--require", "build", "--scheduler", address, "--out", "here"
        )
    feeds = {one["model"]["name"]: one["model"]["feeds"] for one in stored(ended)["comparisons"]}
    assert (ended.code, len(feeds)) == (0, 3)
    assert feeds["python api.py: engine 1"]["values"]["size"] == [[2, 2], [2, 3], [3, 4]]
    assert [one["shapes"]["x"][1] for name, one in feeds.items() if name.startswith("polygraphy")] == [[3, 64]]
    assert not (project.folder / "m.plan").exists()
    programs = [file.read_text() for file in project.shared.glob("environments/*/bin/polygraphy")]
    assert [str(project.home) in text for text in programs] == [False, False]


def test_an_interpreters_own_start_up_hook_still_runs_and_sees_the_import(project):
    project.write("site/sitecustomize.py", HOOK)
    environment = f'tensorrt = "rtx-1.6"\nvariables = {{ PYTHONPATH = "{project.folder / "site"}" }}\n'
    project.write("trtcompat.toml", f"[env.hooked]\n{environment}")
    command = script(project, "build.py", "assert 'tensorrt_rtx' in sys.imports_seen")
    assert project("check", *command, "--from", "hooked", "--to", "hooked", "--require", "build").code == 0


def test_a_waiver_for_old_failures_does_not_hide_one_that_may_be_new(project):
    project.write("trtcompat.toml", '[[waive]]\nrule = "fails-in-both"\nreason = "known"\n')
    command = script(project, "build.py", "sys.exit(1) if IS_NEW else __import__('time').sleep(600)")
    ended = project("check", *command, *BUILT, "--timeout", "3")
    assert any("it fails under rtx-1.6" in gap for gap in ended.gaps())

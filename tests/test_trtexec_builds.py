"""Building a model as the user's trtexec line does."""

import json
from pathlib import Path

import graphs
import pytest
from driving import CROSSING

from trtcompat.errors import InputError
from trtcompat.findings import Location
from trtcompat.matrix import load_matrix
from trtcompat.matrix.trtexec import read_arguments, split_line
from trtcompat.store.settings import ModelSettings, Profile
from trtcompat.workflows.trtexec_lines import with_trtexec_lines

BUILT = (*CROSSING, "--require", "build")


def settings(options):
    read = read_arguments(split_line(f"/opt/bin/trtexec --onnx='my model.onnx' \\\r\n {options}"), Path("/p"))
    assert read.model == Path("/p/my model.onnx")
    return {name: value for name, value in read.settings.items() if (name, value) != ("typing", "weak")}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--saveEngine=m.plan --useCudaGraph --warmUp=500 --timingCacheFile=t --dumpProfile --device=1", {}),
        ("--fp16 --shapes=x:1x3", {"precision": "fp16", "shapes": {"x": (1, 3)}}),
        ("--shapes=x:2 --minShapes=x:1 --maxShapes=x:4", {"min_shapes": {"x": (1,)}, "max_shapes": {"x": (4,)}}),
        (
            "--profile=1 --optShapes=x:8 --profile=0 --optShapes=x:2",
            {"opt_shapes": {"x": (2,)}, "profiles": (Profile(opt_shapes={"x": (8,)}),)},
        ),
        ("--workspace=512  # not --fp16", {"memory_pools": {"workspace": 512}}),
        (
            "--memPoolSize=workspace:2G,tacticSharedMem:48K",
            {"memory_pools": {"workspace": 2048, "tacticSharedMem": 48 / 1024}},
        ),
        ("--noTF32 --stronglyTyped --vc", {"precision": "fp32", "typing": "strong", "version_compatible": True}),
        ("--best", {"precision": "fp16", "not_honoured": ("--int8",)}),
        ("--int8 --fp16 --calib=c", {"precision": "int8", "calibration_cache": "/p/c", "int8_fallback": "fp16"}),
        ("--tacticSources=+cublasLt,-CUDNN", {"tactic_sources": ("+CUBLAS_LT", "-CUDNN")}),
        ("--staticPlugins=a.so --plugins=/b.so", {"plugins": ("/p/a.so", "/b.so")}),
        (
            "--inputIOFormats=fp16:chw --outputIOFormats=chw,chw",
            {"input_formats": ("fp16:chw",), "output_formats": ("chw", "chw")},
        ),
        ("--sparsity=force --useDLACore=0", {"sparsity": True, "not_honoured": ("--sparsity=force", "--useDLACore=0")}),
        (
            "--builderOptimizationLevel=0 --hardwareCompatibilityLevel=ampere+",
            {"optimization_level": 0, "hardware_compatibility": "ampere+"},
        ),
    ],
)
def test_options_become_settings_or_are_named(options, expected):
    assert settings(options) == expected


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("trtexec --onnx=m.onnx --fp61", 'no option "--fp61". Did you mean'),
        ("trtexec --onnx m.onnx", "cannot read --onnx"),
        ("trtexec --onnx=m.onnx | tee log", 'no option "|"'),
        ("trtexec --onnx='m.onnx", "Check its quotes"),
        ("trtexec --onnx=$MODEL", "shell variable"),
        ("trtexec --loadEngine=m.plan", "builds no ONNX model"),
        ("--onnx=m.onnx --memPoolSize=workspace:1GiB", "cannot read --memPoolSize"),
        ("--onnx=m.onnx --builderOptimizationLevel=9", "optimization_level"),
        ("--onnx=m.onnx --shapes=x:1,2", "cannot read the shape"),
    ],
)
def test_a_mistyped_line_is_explained(line, words):
    with pytest.raises(InputError) as raised:
        read_arguments(split_line(line), Path())
    assert words in str(raised.value)


def test_the_matrix_file_takes_the_same_settings(tmp_path):
    file = tmp_path / "trtcompat.toml"
    file.write_text('[model."m.onnx"]\ninput-formats = "fp16:chw"\n[[model."m.onnx".profiles]]\nopt_shapes = "x:8"\n')
    read = load_matrix(file).settings_for(tmp_path / "m.onnx", {})
    assert (read.input_formats, read.profiles) == (("fp16:chw",), (Profile(opt_shapes={"x": (8,)}),))
    file.write_text('[model."m.onnx"]\nprofiles = [{ shape = "x:8" }]\nmemory_pools = { work = 1 }\n')
    with pytest.raises(InputError, match=r'(?s)profiles\[0\]: unknown key "shape".*memory_pools'):
        load_matrix(file)


def test_every_profile_is_checked_in_an_engine_that_has_them_all(user):
    """The Reshape takes a batch of 2 and no other."""
    built = graphs.model(
        [graphs.node("Reshape", ["x", "size"], ["y"])],
        [graphs.tensor("x", ["n", 4])],
        [graphs.tensor("y", [8])],
        {"size": [8]},
    )
    graphs.save(user.folder, "fixed", built)
    graphs.save(user.folder, "free", graphs.matmul(batch="n"))
    second_is_wrong = user(
        "check", "--trtexec", "--onnx=fixed.onnx --profile=0 --optShapes=x:2x4 --profile=1 --optShapes=x:3x4", *BUILT
    )
    assert [one["outcome"] for one in second_is_wrong.report["models"]] == ["fails-in-both"] * 2
    line = "trtexec --onnx=free.onnx --profile=0 --optShapes=x:2x64 --profile=1 --minShapes=x:3x64 --maxShapes=x:9x64"
    ended = user("check", "--trtexec", line, *BUILT)
    profiles = {
        one["model"]["name"]: one["target"]["built"]["ports"][0]["profile"]
        for one in json.loads((ended.out / "run.json").read_text())["comparisons"]
    }
    assert (ended.code, profiles) == (
        0,
        {"free.onnx": [[2, 64]] * 3, "free.onnx (profile 1)": [[3, 64], [9, 64], [9, 64]]},
    )


def test_options_reach_the_builder_and_those_that_cannot_are_gaps(user):
    graphs.save(user.folder, "m", graphs.convolutions())
    starved = user("check", "--trtexec", "--onnx=m.onnx --memPoolSize=workspace:1B", *BUILT)
    assert starved.model("m")["outcome"] != "builds"
    graphs.save(user.folder, "m", graphs.matmul())
    options = "--builderOptimizationLevel=1 --tacticSources=+CUBLAS,-CUDNN --inputIOFormats=fp16:chw --useDLACore=0"
    ended = user("check", "--trtexec", f"--onnx=m.onnx {options} --outputIOFormats=fp32:chw --sparsity=enable", *BUILT)
    assert ended.model("m")["outcome"] == "builds"
    assert ended.gaps() == [
        "m.onnx: it was built without --useDLACore=0",
        "m.onnx: under rtx-1.6 it was built without tactic_sources = +CUBLAS",
        "m.onnx: under rtx-1.6 it was built without input_formats = fp16:chw",
    ]
    assert ended.rules() == ["trtexec-value"]


def test_a_line_alone_makes_nothing_compatible(user):
    graphs.save(user.folder, "m", graphs.matmul())
    no_builds = ("--from", "10.16", "--to", "11", "--require", "api")
    assert user("check", "--trtexec", "trtexec --onnx=m.onnx", *no_builds).code == 3
    assert user("check", "--trtexec", "trtexec --onnx=m.onnx --fp16", *no_builds).rules() == [
        "precision-lost",
        "trtexec-flag",
    ]


def test_upgrade_takes_each_models_settings_from_the_projects_lines(user):
    for name in ("plain", "own", "twice", "odd", "unnamed"):
        graphs.save(user.folder / "models", name, graphs.matmul(batch="n"))
    user.write("trtcompat.toml", '[model."models/own.onnx"]\nshapes = "x:9x64"\n')
    lines = [
        'trtexec --onnx="$MODELS/plain.onnx" --minShapes=x:3x64 --maxShapes=x:7x64 --saveEngine="$OUT" --workspace=64',
        "trtexec --onnx=../models/own.onnx --optShapes=x:5x64 --builderOptimizationLevel=1",
        "trtexec --onnx=models/twice.onnx",
        "trtexec --onnx=models/twice.onnx --fp16 --optShapes=x:${BATCH}x64",
        "trtexec --onnx=models/odd.onnx --nonesuch",
        'trtexec --onnx="$1" --int8',
    ]
    user.write("scripts/build.sh", "\n".join(lines))
    ended = user("upgrade", "--from", "10.10", "--to", "10.16", "--require", "api")
    models = {
        Path(one["model"]["name"]).stem: one["model"]
        for one in json.loads((ended.out / "run.json").read_text())["comparisons"]
    }
    assert {name: one["feeds"]["shapes"]["x"][2][0] for name, one in models.items() if name in ("plain", "own")} == {
        "plain": 7,
        "own": 9,
    }
    settings = {name: one["settings"] for name, one in models.items()}
    assert (settings["plain"]["memory_pools"], settings["own"]["optimization_level"]) == ({"workspace": 64}, 1)
    assert (settings["twice"]["precision"], settings["unnamed"]["precision"]) == ("fp16", None)
    assert settings["twice"]["not_honoured"] == ["--optShapes=x:...x64", "the other options of scripts/build.sh:3"]
    assert 'no option "--nonesuch"' in settings["odd"]["not_honoured"][0]


def test_two_commands_on_one_line_both_count(tmp_path):
    model, place = tmp_path / "m.onnx", Location(str(tmp_path / "build.sh"), 1)
    lines = [(place, ("--onnx=m.onnx", "--fp16")), (place, ("--onnx=m.onnx",)), (place, ("--onnx=m.onnx",))]
    settings = with_trtexec_lines({model: ModelSettings()}, lines, tmp_path, print)[model]
    assert (settings.precision, settings.not_honoured) == ("fp16", ("the other options of build.sh:1",))

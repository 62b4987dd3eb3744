"""The builds that users ship, executed under TensorRT-RTX: stored engines, trtexec lines and programs."""

import json

import graphs
import numpy as np
from driving import CROSSING, UNTIMED
from own_engines import build_engines

SMALL, LARGE = ([(rows, 64) for rows in sizes] for sizes in ((1, 2, 4), (5, 8, 16)))


def engines(user, old, new, *options):
    return user("check", "--engines", f"{old}.engine", f"{new}.engine", *CROSSING, *options)


def test_stored_engines_are_run_at_each_of_their_profiles(gpu_user):
    user, model = gpu_user, graphs.save(gpu_user.folder, "m", graphs.matmul(batch="n"))
    build_engines(user, "1.4", old=[model, SMALL, LARGE], fixed_old=[model, [(3, 64)] * 3])
    narrow = [*LARGE[:2], (9, 64)]
    build_engines(
        user,
        "1.6",
        new=[model, SMALL, LARGE],
        one=[model, SMALL],
        narrow=[model, SMALL, narrow],
        fixed=[model, [(3, 64)] * 3],
    )
    plan = (user.folder / "new.engine").read_bytes()
    (user.folder / "new.engine").write_bytes((2).to_bytes(4, "little") + b"{}" + plan)  # As Ultralytics saves it.
    ended = engines(user, "old", "new", model, "--checks", "contract,outputs,memory,engine")
    assert (ended.code, ended.report["depth"]) == (0, "execute")
    assert ["onnxruntime agrees" in one["answers"]["outputs"] for one in ended.report["models"]] == [True, True]
    stored = json.loads((ended.out / "run.json").read_text())["comparisons"]
    assert [one["model"]["feeds"]["shapes"]["x"][2] for one in stored] == [[4, 64], [16, 64]]
    assert engines(user, "fixed_old", "fixed", model, "--checks", "outputs").code == 0
    assert "contract-changed" in engines(user, "old", "narrow", *UNTIMED).rules()
    (lost,) = engines(user, "old", "one", *UNTIMED).findings("run-regression")
    assert "has no optimization profile 1" in lost["message"]


def test_stored_engines_show_changed_outputs_with_no_reference_and_on_a_fleet(gpu_user):
    model = graphs.save(gpu_user.folder, "warp", graphs.gridsample())
    build_engines(gpu_user, "1.4", old=[model])
    build_engines(gpu_user, "1.6", new=[model])
    assert engines(gpu_user, "old", "new", *UNTIMED).rules() == ["outputs-changed"]
    with gpu_user.fleet(1) as (address, _):
        (changed,) = engines(gpu_user, "old", "new", model, *UNTIMED, "--scheduler", address).findings(
            "outputs-changed"
        )
    assert "the old release, rtx-1.4, was the wrong one" in changed["message"]
    other = engines(gpu_user, "old", "new", graphs.save(gpu_user.folder, "other", graphs.argmax()))
    assert (other.code, "give the model that it was built from" in " ".join(other.output.split())) == (2, True)
    plan = (gpu_user.folder / "new.engine").read_bytes()
    (gpu_user.folder / "new.engine").write_bytes(plan[:64] + bytes(len(plan) - 64))
    damaged = engines(gpu_user, "old", "new")
    assert (damaged.code, "new.engine does not load under rtx-1.6" in " ".join(damaged.output.split())) == (2, True)


def test_a_stored_engines_precision_is_read_from_its_layers_or_is_unknown(gpu_user):
    single, half = (
        graphs.save(gpu_user.folder, str(n), graphs.convolutions(t)) for n, t in enumerate((np.float32, np.float16))
    )
    build_engines(gpu_user, "1.4", old=[half], is_detailed=True)
    build_engines(gpu_user, "1.6", kept=[half], lost=[single], is_detailed=True)
    build_engines(gpu_user, "1.6", silent=[single])
    assert engines(gpu_user, "old", "kept", *UNTIMED).code == 0
    assert "precision-lost" in engines(gpu_user, "old", "lost", *UNTIMED).rules()
    unknown = engines(gpu_user, "old", "silent", "--checks", "precision", "--require", "execute")
    assert (unknown.code, "do not say which precision" in unknown.gaps()[0]) == (3, True)


PROGRAM = """
import tensorrt as trt
builder = trt.Builder(logger := trt.Logger())
network, config = builder.create_network(0), builder.create_builder_config()
parser = trt.OnnxParser(network, logger)
assert parser.parse_from_file("m.onnx")
for shapes in {profiles}:
    profile = builder.create_optimization_profile()
    profile.set_shape("x", *shapes)
    config.add_optimization_profile(profile)
assert builder.build_serialized_network(network, config)
"""


def test_the_engines_of_a_program_and_of_a_trtexec_line_are_executed(gpu_user):
    graphs.save(gpu_user.folder, "m", graphs.matmul(batch="n"))
    gpu_user.write("build.py", PROGRAM.format(profiles=[SMALL, LARGE]))
    line = "trtexec --onnx=m.onnx --profile=0 --optShapes=x:2x64 --profile=1 --minShapes=x:3x64 --maxShapes=x:9x64"
    ended = gpu_user("check", "--command", "python build.py", "--trtexec", line, *CROSSING, *UNTIMED)
    assert (ended.code, [one["depth"] for one in ended.report["models"]]) == (0, ["execute"] * 4)
    assert all("onnxruntime agrees" in one["answers"]["outputs"] for one in ended.report["models"])

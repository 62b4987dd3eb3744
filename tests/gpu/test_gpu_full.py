"""Full TensorRT 8.5, executed. Its builds take turns on the GPU, so running these in parallel gains little.

They provision it, unless $TRTCOMPAT_TEST_FULL_PYTHON names an interpreter that has it.
"""

import json
import os
import shutil

import graphs
import numpy as np
import pytest
from converting_cases import cache_text, residual_block
from driving import REPOSITORY, UNTIMED

ITSELF = ("--from", "8.5", "--to", "8.5")


def full_environment():
    python = os.environ.get("TRTCOMPAT_TEST_FULL_PYTHON")
    return f'python = "{python}"\n' if python else 'tensorrt = "8.5"\n'


@pytest.fixture
def user(gpu_user):
    gpu_user.write("trtcompat.toml", f'[env."8.5"]\n{full_environment()}')
    return gpu_user


def test_the_suites_pass_with_a_real_int32_engine(user):
    shutil.copytree(REPOSITORY / "tests/target", user.folder / "tests")
    ended = user("run", "8.5", "--tests", "tests")
    assert (ended.code, ended.report["depth"]) == (0, "execute")
    assert ended.tests("8.5")["snapshot::test_engine_gives_back_every_profile"]["outcome"] == "passed"


def test_data_dependent_shapes_shape_tensors_and_plugins_execute(user):
    cases = {"nonzero": graphs.positives(), "expand": graphs.expand(), "nms": graphs.detector()}
    for name, built in {**cases, "plugin": graphs.detector(plugin=True)}.items():
        graphs.save(user.folder / "models", name, built)
    ended = user("check", "models", *ITSELF, *UNTIMED)
    assert (ended.rules(), {model["depth"] for model in ended.report["models"]}) == ([], {"execute"})
    assert {ended.model(name)["verdict"] for name in cases} == {"compatible"}
    assert all("onnxruntime agrees" in ended.model(name)["answers"]["outputs"] for name in cases)
    assert "there is no reference" in ended.model("plugin")["answers"]["outputs"]


def test_the_fp16_flag_becomes_an_fp16_graph(user):
    single = graphs.save(user.folder, "single", graphs.convolutions())
    half = graphs.save(user.folder, "half", graphs.convolutions(np.float16))
    move = ("check", single, "--precision", "fp16", "--from", "8.5", "--to", "rtx-1.6", *UNTIMED)
    ended = user(*move, "--to-model", half)
    assert ended.code == 0
    (seen,) = json.loads((ended.out / "run.json").read_text())["comparisons"]
    assert [seen[side]["built"]["typing"] for side in ("source", "target")] == ["weak", "strong"]
    assert all("fp16" in seen[side]["ran"]["layer_precisions"] for side in ("source", "target"))
    assert user(*move).rules() == ["precision-lost"]


def test_a_shape_tensors_profile_is_the_same_across_the_lines(user):
    ended = user("check", graphs.save(user.folder, "m", graphs.expand()), "--from", "8.5", "--to", "rtx-1.6", *UNTIMED)
    assert [one["message"] for one in ended.findings("contract-changed")] == ["input size was int32 and is int64"]


def test_a_failure_before_timing_is_located(user):
    ended = user("check", graphs.save(user.folder, "m", graphs.misfit(3)), *ITSELF, "--shapes", "t0:2x4")
    assert ended.model("m")["answers"]["build"].startswith("fails-in-both at refused (Reshape)")


def test_the_first_divergence_is_found_without_a_debug_listener(user):
    old, new = (graphs.save(user.folder, name, graphs.chain("Tanh", name, "Neg")) for name in ("Relu", "Abs"))
    trace = user("check", old, "--to-model", new, *ITSELF, *UNTIMED).model("Relu")["trace"]
    assert (trace["suspects"], trace["method"]) == (["n1 (Abs)"], "marked outputs")


def test_the_first_divergence_among_many_nodes_after_a_convolution_is_narrowed_to_one(user):
    def network(second_pool):
        nodes = [graphs.node("Conv", [f"t{n}", "w"], [f"t{n + 1}"]) for n in range(2)]
        for n, pool in enumerate(("MaxPool", second_pool, "MaxPool", "MaxPool"), start=2):
            nodes.append(graphs.node(pool, [f"t{n}"], [f"t{n + 1}"], kernel_shape=[2, 2]))
        ports = [graphs.tensor("t0", [1, 8, 16, 16])], [graphs.tensor("t6", [1, 8, 12, 12])]
        return graphs.model(nodes, *ports, {"w": graphs.normal(8, 8, 1, 1)})

    old, new = (graphs.save(user.folder, pool, network(pool)) for pool in ("MaxPool", "AveragePool"))
    trace = user("check", old, "--to-model", new, *ITSELF, *UNTIMED).model("MaxPool")["trace"]
    assert trace["suspects"] == ["node_of_t4 (AveragePool)"]


FP16_IF_THERE_IS_A_FLAG = """
import tensorrt as trt
builder = trt.Builder(logger := trt.Logger())
explicit = getattr(trt.NetworkDefinitionCreationFlag, "EXPLICIT_BATCH", None)
network, config = builder.create_network(0 if explicit is None else 1 << int(explicit)), builder.create_builder_config()
parser = trt.OnnxParser(network, logger)
assert parser.parse_from_file("m.onnx")
if hasattr(trt.BuilderFlag, "FP16"):
    config.set_flag(trt.BuilderFlag.FP16)
assert builder.build_serialized_network(network, config)
"""


def test_a_program_that_skips_the_missing_flag_loses_fp16(user):
    graphs.save(user.folder, "m", graphs.convolutions())
    user.write("build.py", FP16_IF_THERE_IS_A_FLAG)
    ended = user("check", "--command", "python build.py", "--from", "8.5", "--to", "rtx-1.6", *UNTIMED)
    assert (ended.rules(), ended.report["depth"]) == (["precision-lost"], "execute")
    assert "`trtcompat convert m.onnx --precision fp16`" in ended.findings("precision-lost")[0]["remedy"]


def test_a_lines_vectorised_formats_are_built_and_fed(user):
    graphs.save(user.folder, "m", graphs.unary("Relu", shape=(2, 11, 4, 5)))
    line = "trtexec --onnx=m.onnx --fp16 --inputIOFormats=fp16:hwc8 --outputIOFormats=fp16:chw2 --workspace=64"
    ended = user("check", "--trtexec", line, *ITSELF, *UNTIMED)
    assert (ended.code, ended.report["depth"]) == (0, "execute")
    assert "onnxruntime agrees" in ended.model("m")["answers"]["outputs"]


def test_a_calibration_cache_gives_int8_to_the_builder_and_to_a_conversion(user):
    model = graphs.save(user.folder, "m", residual_block())
    names = ["x", *(name for one in residual_block().graph.node for name in one.output)]
    user.write("scales", cache_text(dict.fromkeys(names, 0.05)).replace("TRT-8601", "TRT-8503"))
    assert (
        user(
            "convert",
            model,
            "--precision",
            "int8",
            "--calibration-cache",
            "scales",
            "--output",
            "q.onnx",
            "--require",
            "api",
        ).code
        == 0
    )
    ended = user("check", "--trtexec", "--onnx=m.onnx --int8 --calib=scales", "--to-model", "q.onnx", *ITSELF, *UNTIMED)
    (seen,) = json.loads((ended.out / "run.json").read_text())["comparisons"]
    assert "int8" in seen["source"]["built"]["precisions"]  # For so small a model the builder may find FP32 faster.
    assert set(seen["target"]["ran"]["layer_precisions"]) == {"int8"}
    assert ended.code == 0


BUILD_ENGINE = """
import graphs, numpy as np, pytest, trtcompat
from trtcompat.runtime.engines import load_engine
from trtcompat.runtime.runner import Runner

@pytest.mark.trt_depth("execute")
def test_half_precision(trt_line, tmp_path):
    model = graphs.save(tmp_path, "m", graphs.convolutions())
    shape = [size.dim_value for size in graphs.convolutions().graph.input[0].type.tensor_type.shape.dim]
    outputs = []
    for precision in ("fp32", "fp16"):
        plan = trtcompat.build_engine(model, precision, inputs=graphs.normal(*shape), timing_cache=tmp_path / "timings")
        with Runner(trt_line, load_engine(trt_line, plan)) as runner:
            outputs += runner.infer({"x": graphs.normal(*shape, seed=1)}).values()
    assert 1e-5 < np.linalg.norm(outputs[1] - outputs[0]) / np.linalg.norm(outputs[0]) < 1e-2
"""


def test_build_engine_gives_fp16_on_both_lines_with_the_same_call(user):
    packages = 'packages = ["onnx", "onnx-ir", "onnxruntime"]\n'
    user.write("trtcompat.toml", f'[env.a]\n{full_environment()}{packages}[env.b]\ntensorrt = "rtx-1.6"\n{packages}')
    user.write("test_build.py", BUILD_ENGINE)
    shutil.copy(graphs.__file__, user.folder)
    ended = user("run", "a", "b", "--suite", "none", "--tests", "test_build.py")
    assert [test["outcome"] for cell in ended.report["cells"] for test in cell["tests"]] == ["passed"] * 2


def test_rewritten_calls_on_engines_and_contexts_answer_as_the_old_ones_did(user):
    data, folder = REPOSITORY / "tests/fix/data", user.folder / "tests"
    graphs.save(folder, "rows", graphs.unary("Relu", shape=("rows", 4)))
    graphs.save(folder, "m", graphs.unary("Relu"))
    ports = ([graphs.tensor(name, [4], graphs.HALF)] for name in "xy")
    graphs.save(folder, "m.fp16", graphs.model([graphs.node("Relu", ["x"], ["y"])], *ports))
    for name in ("", "_runtime"):
        shutil.copy(data / f"old{name}.py", folder / f"new{name}.py")
    assert user("fix", "--from", "8.5", "--to", "11").code == 0
    for name in ("old.py", "old_runtime.py"):
        shutil.copy(data / name, folder)
    shutil.copy(data / "on_real_tensorrt.py", folder / "test_building.py")
    shutil.copy(data / "on_a_gpu.py", folder / "test_running.py")
    ended = user("run", "8.5", "rtx-1.4", "rtx-1.6", "--suite", "none", "--tests", "tests")
    assert [test["outcome"] for cell in ended.report["cells"] for test in cell["tests"]] == ["passed"] * 30

import shutil
import sys
from pathlib import Path

import onnx
from onnx import TensorProto, helper

DATA = Path(__file__).with_name("data")


def save_relu(path, element):
    x, y = (helper.make_tensor_value_info(name, element, [4]) for name in "xy")
    graph = helper.make_graph([helper.make_node("Relu", ["x"], ["y"])], "relu", [x], [y])
    onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path)


def test_rewritten_python_runs_on_real_bindings_and_builders(user):
    folder = user.folder / "tests"
    folder.mkdir()
    shutil.copy(DATA / "old.py", folder / "new.py")
    save_relu(folder / "m.onnx", TensorProto.FLOAT)
    save_relu(folder / "m.fp16.onnx", TensorProto.FLOAT16)
    assert user("fix", "--from", "8.6", "--to", "11").code == 0
    shutil.copy(DATA / "old.py", folder)
    shutil.copy(DATA / "on_real_tensorrt.py", folder / "test_new.py")
    # 8.6 has no wheels for Python 3.12.
    bindings, builders = ["8.6"] * (sys.version_info < (3, 12)) + ["10.16", "11"], ["rtx-1.4", "rtx-1.6"]
    report = user("run", *bindings, *builders, "--tests", "tests", "-k", "test_new").report
    outcomes = {cell["label"]: [test["outcome"] for test in cell["tests"]] for cell in report["cells"]}
    passed = {label: statuses.count("passed") for label, statuses in outcomes.items()}
    assert passed == dict.fromkeys(bindings, 3) | dict.fromkeys(builders, 8)


def test_a_flag_that_11_renames_keeps_its_meaning(user):
    user.write("flags.py", "import tensorrt as trt\n\nFLAG = trt.BuilderFlag.WEIGHTLESS\n")
    assert user("fix", "--from", "10.16", "--to", "11").code == 0
    user.write(
        "test_flags.py", "import flags\ndef test_it(trt):\n    assert flags.FLAG == trt.BuilderFlag.STRIP_PLAN\n"
    )
    report = user("run", "10.16", "11", "rtx-1.4", "--suite", "none", "--tests", "test_flags.py").report
    assert [test["outcome"] for cell in report["cells"] for test in cell["tests"]] == ["passed"] * 3


TWO_FLAGS = """import tensorrt as trt

def parse(builder: trt.Builder, network, config, path, half, int8):
    parser = trt.OnnxParser(network, builder.logger)
    assert parser.parse_from_file(path)
    if half:
        config.set_flag(trt.BuilderFlag.FP16)
    if int8:
        config.set_flag(trt.BuilderFlag.INT8)
    return parser
"""
UNDER_EACH_RELEASE = """import pathlib, pytest, build

@pytest.mark.parametrize("half, int8, marker", [(0, 0, "FLOAT"), (1, 0, "HALF"), (0, 1, "BF16"), (1, 1, "BF16")])
def test_it(trt, trt_build, half, int8, marker):
    path = str(pathlib.Path(__file__).with_name("m.onnx"))
    parser = build.parse(trt_build.builder, trt_build.network, trt_build.config, path, half, int8)
    has_flags = hasattr(trt.BuilderFlag, "FP16")
    assert trt_build.network.get_input(0).dtype.name == ("FLOAT" if has_flags else marker)
    if has_flags:
        assert [trt_build.config.get_flag(one) for one in (trt.BuilderFlag.FP16, trt.BuilderFlag.INT8)] == [half, int8]
"""


def test_a_build_with_two_flags_sets_them_or_loads_the_matching_model(user):
    user.write("build.py", TWO_FLAGS)
    user.write("trtcompat.toml", '[model."m.onnx"]\nprecision = "fp16"\n')
    # The input's type tells which of the three files was loaded.
    for name, marker in (("m", TensorProto.FLOAT), ("m.fp16", TensorProto.FLOAT16), ("m.int8", TensorProto.BFLOAT16)):
        save_relu(user.folder / f"{name}.onnx", marker)
    assert user("fix", "--from", "10.16", "--to", "11").code == 0
    user.write("test_build.py", UNDER_EACH_RELEASE)
    report = user("run", "rtx-1.4", "rtx-1.6", "--suite", "none", "--tests", "test_build.py").report
    assert [test["outcome"] for cell in report["cells"] for test in cell["tests"]] == ["passed"] * 8

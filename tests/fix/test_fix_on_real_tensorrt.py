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

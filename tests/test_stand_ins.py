"""With no GPU, TensorRT-RTX builds models in place of full TensorRT."""

import graphs
import numpy as np
import pytest
from graphs import INT32, INT64, model, node, tensor

from trtcompat.catalog.tables import stand_in_for
from trtcompat.releases import parse_release


def mixed_integers(*after):
    nodes = [node("Max", ["a", "b"], ["c"], name="mix"), *after]
    return model(nodes, [tensor("a", [4], INT32), tensor("b", [4], INT64)], [tensor(nodes[-1].output[0], None, INT64)])


def asymmetric():
    nodes = [
        node("QuantizeLinear", ["x", "scale", "zero"], ["q"], name="quantize"),
        node("DequantizeLinear", ["q", "scale", "zero"], ["y"]),
    ]
    return model(nodes, [tensor("x", [4])], [tensor("y", [4])], {"scale": np.float32(0.1), "zero": np.int8(3)})


def test_a_stand_in_warns_of_what_tensorrt_refuses_and_never_clears_a_model(user):
    invalid_then_lacking = [node("Reshape", ["x", "five"], ["r"], name="misfit"), node("NonZero", ["r"], ["y"])]
    cases = {
        "sound": graphs.matmul(),
        "regression": graphs.scatter(neighbours=1),
        "integers": mixed_integers(),
        "asymmetric": asymmetric(),
        "both": model(invalid_then_lacking, [tensor("x", [4])], [tensor("y", None, INT64)], {"five": np.array([5])}),
        "nonzero": graphs.positives(),
        "nms": graphs.detector(),
        "plugin": graphs.detector(plugin=True),
    }
    for name, built in cases.items():
        graphs.save(user.folder, name, built)
    ended = user("check", ".", "--from", "10.16", "--to", "11.2", "--require", "build")
    assert (ended.code, ended.report["depth"], ended.rules(), ended.rules("warning")) == (
        3,
        None,
        [],
        ["stand-in-fails"],
    )
    assert {one["verdict"] for one in ended.report["models"]} == {"incomplete"}
    builds = next(row for row in ended.report["summary"] if row["area"] == "builds")
    assert (builds["state"], "TensorRT-RTX built 1 of 8 models" in builds["reason"]) == ("not-checked", True)
    warnings = {one["subject"][:-5]: one["message"] for one in ended.findings("stand-in-fails")}
    nodes = {"regression": "write", "integers": "mix", "asymmetric": "quantize", "both": "misfit"}
    assert warnings.keys() == nodes.keys()
    assert all(f" at {nodes[name]} (" in message for name, message in warnings.items())
    assert warnings["regression"].endswith("rtx-1.4, standing in for 10.16, builds it")
    assert warnings["asymmetric"].endswith("fails too")
    assert ended.model("sound")["answers"]["stand-in"].startswith("rtx-1.6, standing in for 11.2, builds it")
    assert ended.model("plugin")["answers"]["stand-in"].endswith("has no EfficientNMS_TRT")


@pytest.mark.parametrize(
    ("release", "stand_in"),
    [
        ("8.6", None),
        ("10.3", "rtx-1.4"),
        ("11.1", "rtx-1.5"),
        ("11.4", "rtx-1.7"),
        ("lean-11.4", None),
        ("12.0.0.1", None),
    ],
)
def test_each_line_has_its_own_stand_in(release, stand_in):
    assert stand_in_for(parse_release(release)) == (stand_in and parse_release(stand_in))

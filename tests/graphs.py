"""Small ONNX models whose outcome under TensorRT-RTX is known."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

node = helper.make_node
INT32, INT64, HALF, BOOL = TensorProto.INT32, TensorProto.INT64, TensorProto.FLOAT16, TensorProto.BOOL


def tensor(name, shape, dtype=TensorProto.FLOAT):
    return helper.make_tensor_value_info(name, dtype, shape)


def model(nodes, inputs, outputs, constants=None, opset=17):
    weights = [numpy_helper.from_array(np.asarray(array), name) for name, array in (constants or {}).items()]
    graph = helper.make_graph(nodes, "case", inputs, outputs, weights)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)


def save(folder, name, built, **options):
    folder.mkdir(parents=True, exist_ok=True)
    onnx.save(built, folder / f"{name}.onnx", **options)
    return folder / f"{name}.onnx"


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype(np.float32)


def unary(operator, shape=(2,), opset=17, x="x", y="y"):
    return model([node(operator, [x], [y])], [tensor(x, shape)], [tensor(y, shape)], opset=opset)


def matmul(rows=64, batch=1, dtype=np.float32):
    """With float16, the weights and the product are half precision, and the input and the output are not."""
    nodes = [node("MatMul", ["x", "w"], ["y"])]
    if dtype == np.float16:
        nodes = [
            node("Cast", ["x"], ["a"], to=HALF),
            node("MatMul", ["a", "w"], ["b"]),
            node("Cast", ["b"], ["y"], to=1),
        ]
    weights = {"w": normal(rows, 64).astype(dtype)}
    return model(nodes, [tensor("x", [batch, rows])], [tensor("y", [batch, 64])], weights)


def argmax(dtype=INT64, with_scores=True):
    nodes = [
        node("Relu", ["x"], ["scores"]),
        node("ArgMax", ["x"], ["i"], axis=1),
        node("Cast", ["i"], ["best"], to=dtype),
    ]
    outputs = [tensor("best", [4, 1], dtype), *([tensor("scores", [4, 8])] if with_scores else [])]
    return model(nodes, [tensor("x", [4, 8])], outputs)


def expand():
    """`size` is a shape tensor."""
    inputs = [tensor("x", [1, 1]), tensor("size", [2], INT64)]
    return model([node("Expand", ["x", "size"], ["y"])], inputs, [tensor("y", ["rows", "columns"])])


def embedding():
    nodes = [
        node("Gather", ["table", "input_ids"], ["vectors"]),
        node("Cast", ["attention_mask"], ["keep"], to=1),
        node("Unsqueeze", ["keep", "last"], ["column"]),
        node("Mul", ["vectors", "column"], ["y"]),
    ]
    inputs = [tensor(name, ["batch", "length"], INT64) for name in ("input_ids", "attention_mask")]
    constants = {"table": normal(100, 8), "last": np.array([2])}
    return model(nodes, inputs, [tensor("y", ["batch", "length", 8])], constants)


def scatter(neighbours=0):
    """Builds under RTX 1.4 and not from 1.5. `neighbours` is how many harmless nodes stand before it and after it."""
    cache, update = [1, 1, 4, 4], {"update": np.arange(4, dtype=np.float32).reshape(1, 1, 1, 4)}
    inputs, outputs = [tensor("cache", cache), tensor("pos", [1], INT64)], [tensor("y", cache)]
    nodes = [node("Tanh", [f"t{index}"], [f"t{index + 1}"]) for index in range(2 * neighbours)]
    nodes.insert(neighbours, node("TensorScatter", ["cache", "update", "pos"], ["y"], name="write"))
    if neighbours:
        inputs.append(tensor("t0", [2]))
        outputs.append(tensor(f"t{2 * neighbours}", [2]))
    return model(nodes, inputs, outputs, update, opset=24)


def misfit(place):
    """Seven nodes in a row. The one at `place` parses, and builds only for a batch of one."""
    nodes = [node("Softmax", [f"t{index}"], [f"t{index + 1}"]) for index in range(7)]
    nodes[place] = node("Reshape", [f"t{place}", "one_row"], [f"t{place + 1}"], name="refused")
    return model(nodes, [tensor("t0", ["n", 4])], [tensor("t7", [1, 4])], {"one_row": [1, 4]})


def gridsample(extra=()):
    """Wrong from `warp` on, before RTX 1.6. `extra` names operators between `warp` and `head`."""
    rng, image = np.random.default_rng(0), [1, 4, 8, 8]
    names = ["warped", *(f"t{index}" for index in range(len(extra)))]
    nodes = [
        node("Conv", ["x", "w1"], ["features"], pads=[1] * 4, name="stem"),
        node("Relu", ["features"], ["active"], name="relu"),
        node("GridSample", ["active", "grid"], ["warped"], mode="linear", name="warp"),
        *(node(operator, [names[index]], [names[index + 1]]) for index, operator in enumerate(extra)),
        node("Conv", [names[-1], "w2"], ["y"], pads=[1] * 4, name="head"),
    ]
    constants = {name: rng.normal(size=(4, 4, 3, 3)).astype(np.float32) for name in ("w1", "w2")}
    constants["grid"] = rng.uniform(-1, 1, (1, 8, 8, 2)).astype(np.float32)
    return model(nodes, [tensor("x", image)], [tensor("y", image)], constants, opset=20)


def with_external_weights(folder, name, rows=4096):
    return save(folder, name, matmul(rows), save_as_external_data=True, location=f"{name}.bin")


def known_cases(folder):
    pool = node("MaxPool", ["x"], ["y"], kernel_shape=[1, 1], strides=[2, 2], ceil_mode=1)
    cases = {
        "control": unary("Relu"),
        "scatter_regression": scatter(),
        "swish_gain": unary("Swish", opset=24),
        "maxpool_wrong_shape": model([pool], [tensor("x", [1, 1, 2, 2])], [tensor("y", [1, 1, 1, 1])], opset=22),
        "nonzero": model([node("NonZero", ["x"], ["y"])], [tensor("x", [4])], [tensor("y", [1, "n"], INT64)]),
        "gridsample_divergence": gridsample(),
    }
    for name, built in cases.items():
        save(folder, name, built)
    weights = with_external_weights(folder, "cut_weights", 65536).with_suffix(".bin")
    weights.write_bytes(weights.read_bytes()[:100])
    return folder


def chain(*operators, shape=(4, 64)):
    nodes = [node(operator, [f"t{n}"], [f"t{n + 1}"], name=f"n{n}") for n, operator in enumerate(operators)]
    return model(nodes, [tensor("t0", shape)], [tensor(f"t{len(operators)}", shape)])


def positives():
    nodes = [node("Relu", ["x"], ["kept"]), node("NonZero", ["kept"], ["y"])]
    return model(nodes, [tensor("x", [8, 32])], [tensor("y", [2, "n"], INT64)], opset=16)


def classifier(ending="ArgMax", rows=256):
    """A matrix product that ends in `ArgMax` or `TopK`."""
    nodes, outputs = [node("MatMul", ["x", "w"], ["logits"])], [tensor("labels", None, INT64)]
    if ending == "TopK":
        nodes.append(node("TopK", ["logits", "k"], ["scores", "labels"]))
        outputs.append(tensor("scores", [rows, 20]))
    else:
        nodes.append(node("ArgMax", ["logits"], ["labels"], axis=1))
    return model(nodes, [tensor("x", [rows, 64])], outputs, {"w": normal(64, 100) / 8, "k": np.array([20])})


def detector(plugin=False, anchors=400):
    """Boxes and scores from matrix products, and then NonMaxSuppression or NVIDIA's plugin for it."""
    corner = np.random.default_rng(1).uniform(0, 600, (anchors, 2))
    constants = {
        "box_weights": normal(32, 4),
        "score_weights": normal(32, 1, seed=2) / 6,
        "anchors": np.hstack([corner, corner + 60]).astype(np.float32),
    }
    nodes = [
        node("MatMul", ["x", "box_weights"], ["offsets"]),
        node("Add", ["offsets", "anchors"], ["all_boxes"]),
        node("MatMul", ["x", "score_weights"], ["logits"]),
        node("Sigmoid", ["logits"], ["all_scores"]),
    ]
    if plugin:
        options = {"score_threshold": 0.6, "iou_threshold": 0.5, "max_output_boxes": 50, "background_class": -1}
        options |= {"score_activation": 0, "box_coding": 0, "plugin_version": "1"}
        nodes.append(
            node("EfficientNMS_TRT", ["all_boxes", "all_scores"], ["count", "boxes", "scores", "labels"], **options)
        )
        outputs = [tensor("count", [1, 1], INT32), tensor("boxes", [1, 50, 4]), tensor("scores", [1, 50])]
        return model(
            nodes, [tensor("x", [1, anchors, 32])], [*outputs, tensor("labels", [1, 50], INT32)], constants, 16
        )
    constants |= {"most": np.array([200]), "iou": np.float32([0.5]), "least": np.float32([0.6]), "two": np.array(2)}
    constants |= {"four_wide": np.array([-1, 4]), "flat": np.array([-1])}
    nodes += [
        node("Transpose", ["all_scores"], ["by_class"], perm=[0, 2, 1]),
        node("NonMaxSuppression", ["all_boxes", "by_class", "most", "iou", "least"], ["selected"]),
        node("Gather", ["selected", "two"], ["index"], axis=1),
        node("Reshape", ["all_boxes", "four_wide"], ["box_rows"]),
        node("Reshape", ["all_scores", "flat"], ["score_rows"]),
        node("Gather", ["box_rows", "index"], ["boxes"]),
        node("Gather", ["score_rows", "index"], ["scores"]),
    ]
    return model(
        nodes, [tensor("x", [1, anchors, 32])], [tensor("boxes", ["n", 4]), tensor("scores", ["n"])], constants, 16
    )


def convolutions(dtype=np.float32):
    """Heavy enough for FP16 to be the faster choice. With float16, the input and the output are still FP32."""
    kind, image = helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), [8, 128, 64, 64]
    nodes = [node("Cast", ["x"], ["t0"], to=kind), node("Cast", ["t6"], ["y"], to=1)]
    nodes[1:1] = [node("Conv", [f"t{n}", "w"], [f"t{n + 1}"], pads=[1] * 4) for n in range(6)]
    return model(nodes, [tensor("x", image)], [tensor("y", image)], {"w": (normal(128, 128, 3, 3) / 34).astype(dtype)})


def hidden_scatter(count=200):
    """The node of `scatter`, amid branches of layers with weights, in a graph of `count` nodes."""
    nodes, constants = [], {"update": normal(1, 1, 1, 4)}

    def layers(source, prefix, length):
        for index in range(length):
            name = f"{prefix}{index}"
            constants.update({f"{name}_w": normal(4, 4, seed=index) / 2} if index % 2 else {})
            nodes.append(node(*(("MatMul", [source, f"{name}_w"]) if index % 2 else ("Tanh", [source])), [name]))
            source = name
        return source

    before, beside = layers("x", "before", count // 3), layers("x", "beside", count // 4)
    nodes.append(node("TensorScatter", ["cache", "update", "pos"], ["written"], name="write"))
    nodes.append(node("Sum", [layers(before, "after", count - len(nodes) - 1), beside], ["y"]))
    inputs = [tensor("x", [1, 1, 4, 4]), tensor("cache", [1, 1, 4, 4]), tensor("pos", [1], INT64)]
    return model(nodes, inputs, [tensor(name, [1, 1, 4, 4]) for name in ("y", "written")], constants, 24)

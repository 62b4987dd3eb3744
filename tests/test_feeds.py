import base64
import io
import json
import pickle

import graphs
import numpy as np
import onnx
import pytest
from graphs import node, tensor

from trtcompat.errors import InputError
from trtcompat.models.cutting import Beginnings, first_nodes
from trtcompat.models.feeds import make_feeds
from trtcompat.models.graph import Graph
from trtcompat.models.reference import Reference
from trtcompat.protocol.values import InputChoices
from trtcompat.store.settings import ModelSettings


def feeds(built, inputs=(), **settings):
    choices = InputChoices(**ModelSettings(**settings).input_choices, inputs=tuple(map(str, inputs)))
    return make_feeds(Graph(onnx.ModelProto.FromString(built.SerializeToString())), choices)


def shapes(made, name):
    return [case[name].shape for case in made.cases.values()]


@pytest.mark.parametrize("seed", range(12))
def test_even_two_values_include_a_negative_one(seed):
    assert feeds(graphs.unary("Relu"), seed=seed).cases["opt"]["x"].min() < 0


def test_inputs_follow_the_seed():
    first, again, other = (feeds(graphs.matmul(), seed=seed).cases["opt"]["x"] for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_token_ids_and_masks_are_valid_and_share_their_dimensions(tmp_path):
    made = feeds(graphs.embedding(), max_shapes={"input_ids": (8, 50)}, min_shapes={"input_ids": (1, 1)})
    assert shapes(made, "attention_mask") == shapes(made, "input_ids") == [(1, 1), (8, 50)]
    case = made.cases["opt"]
    assert (case["input_ids"].min(), case["input_ids"].max()) == (0, 99)
    assert case["attention_mask"][:, 0].all()
    assert set(case["attention_mask"].ravel()) == {0, 1}
    path = graphs.save(tmp_path, "m", graphs.embedding())
    assert Reference(path, expose=["vectors"]).run(case)["vectors"].shape == (8, 50, 8)


def test_plain_integers_are_signed_but_divisors_are_never_zero():
    ports = [tensor(name, [200], graphs.INT32) for name in "aby"]
    case = feeds(graphs.model([node("Div", ["a", "b"], ["y"])], ports[:2], ports[2:])).cases["opt"]
    assert case["a"].min() < 0 < case["b"].min()


def test_defaults_for_dynamic_dimensions_are_stated():
    made = feeds(graphs.unary("Relu", shape=("n", "c", "h", "w")))
    assert shapes(made, "x") == [(1, 3, 64, 64), (2, 3, 128, 128), (4, 3, 256, 256)]
    assert "2x3x128x128" in made.notes[0]


def test_shape_tensors_take_values_not_shapes():
    made = feeds(graphs.expand(), min_shapes={"size": (1, 2)}, max_shapes={"size": (3, 2**20)})
    assert [case["size"].tolist() for case in made.cases.values()] == [[1, 2], [3, 2**20]]
    ports = [tensor("x", [6]), tensor("to", [2], graphs.INT64)]
    with pytest.raises(InputError, match="--shapes to:2x2"):
        feeds(graphs.model([node("Reshape", ["x", "to"], ["y"])], ports, [tensor("y", None)]))


def polygraphy_json(samples, kind="ndarray"):
    def encode(array):
        buffer = io.BytesIO()
        np.save(buffer, array)
        return {"array": base64.b64encode(buffer.getvalue()).decode(), "polygraphy_class": kind}

    return json.dumps([{name: encode(array) for name, array in sample.items()} for sample in samples])


def test_every_format_of_own_inputs_reads_alike(tmp_path):
    sample = {"input_ids": np.arange(6).reshape(2, 3), "attention_mask": np.ones((2, 3), np.int64)}
    np.savez(tmp_path / "all.npz", **{name: np.asfortranarray(array.astype(">i8")) for name, array in sample.items()})
    (tmp_path / "saved.json").write_text(polygraphy_json([sample]), encoding="utf-8-sig")
    for folder in ("arrays", "tests/test_data_set_0"):
        (tmp_path / folder).mkdir(parents=True)
    for index, (name, array) in enumerate(sample.items()):
        np.save(tmp_path / "arrays" / name, array)
        onnx.save_tensor(onnx.numpy_helper.from_array(array), tmp_path / f"tests/test_data_set_0/input_{index}.pb")
    loose = sorted((tmp_path / "arrays").iterdir())
    for paths in ([tmp_path / name] for name in ("all.npz", "saved.json", "arrays", "tests")), [loose]:
        for given in paths:
            (case,) = feeds(graphs.embedding(), given).cases.values()
            assert {name: array.tobytes() for name, array in case.items()} == {
                n: a.tobytes() for n, a in sample.items()
            }


def test_the_profile_spans_the_samples(tmp_path):
    (tmp_path / "x.json").write_text(polygraphy_json([{"x": graphs.normal(rows, 64)} for rows in (5, 3, 1)]))
    assert feeds(graphs.matmul(batch="n"), [tmp_path / "x.json"]).shapes["x"] == ((1, 64), (3, 64), (5, 64))
    with pytest.raises(InputError, match=r"samples of .*\d to \d.* outside its shapes.* Widen"):
        feeds(graphs.matmul(batch="n"), [tmp_path / "x.json"], shapes={"x": (3, 64)})


def npy():
    np.save(buffer := io.BytesIO(), graphs.normal(1, 64))
    return buffer.getvalue()


def npz():
    np.savez_compressed(buffer := io.BytesIO(), x=graphs.normal(1, 64))
    return buffer.getvalue()


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


@pytest.mark.parametrize(
    ("name", "write", "words"),
    [
        ("x.npz", lambda path: np.savez(path, X=graphs.normal(1, 64)), "no input 'X'"),
        ("x.npy", lambda path: np.save(path, np.zeros((1, 64))), "is float64, but the model takes float32"),
        ("x.npy", lambda path: np.save(path, graphs.normal(64)), "is 64, but the model takes 1x64"),
        ("x.npy", lambda path: np.save(path, np.array([Trap(path.with_name("ran"))])), "never loaded"),
        ("x.npy", lambda path: path.write_bytes(pickle.dumps(Trap(path.with_name("ran")))), "never loaded"),
        ("x.json", lambda path: path.write_text(polygraphy_json([{"x": np.ones(1)}], "Tensor")), "never loaded"),
        ("x.json", lambda path: path.write_text('{"x": [1, 2]}'), "save-inputs"),
        ("x.json", lambda path: path.write_text("[]"), "no samples"),
        ("x.npz", lambda path: path.write_bytes(b"PK\3\4"), "cannot be read"),
        ("x.npy", lambda path: path.write_bytes(npy().replace(b"), }", b"    ")), "x.npy cannot be read"),
        ("x.npy", lambda path: path.write_bytes(npy()[:-5]), "x.npy cannot be read"),
        ("x.npz", lambda path: path.write_bytes(npz()[:80] + bytes(40) + npz()[120:]), "x.npz cannot be read"),
        ("x.json", lambda path: path.write_text("[" * 100_000), "x.json cannot be read"),
        ("x.csv", lambda path: path.write_text("1,2"), "inputs are read from"),
    ],
)
def test_bad_inputs_are_named_and_nothing_is_unpickled(tmp_path, name, write, words):
    write(tmp_path / name)
    with pytest.raises(InputError, match=words):
        feeds(graphs.matmul(), [tmp_path / name])
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("kind", ["INT4", "UINT4", "FLOAT4E2M1", "STRING"])
def test_inputs_that_cannot_be_fed_are_named(kind):
    given = tensor("x", [2], getattr(onnx.TensorProto, kind))
    with pytest.raises(InputError, match="the input 'x' is"):
        feeds(graphs.model([node("Cast", ["x"], ["y"], to=1)], [given], [tensor("y", [2])]))


def test_weights_outside_the_models_folder_are_refused(tmp_path):
    built = onnx.load(graphs.with_external_weights(tmp_path, "m"), load_external_data=False)
    built.graph.initializer[0].external_data[0].value = "../m.bin"
    with pytest.raises(InputError, match="outside"):
        Graph(built)


def test_precision_is_that_of_the_arithmetic_not_of_the_stored_weights():
    widened = [node("Cast", ["w"], ["wide"], to=1), node("MatMul", ["x", "wide"], ["y"])]
    stored = graphs.model(widened, [tensor("x", [1, 64])], [tensor("y", [1, 64])], {"w": np.ones((64, 64), np.float16)})
    found = [Graph(built).precisions() for built in (stored, graphs.matmul(dtype=np.float16), graphs.unary("Relu"))]
    assert found == [["fp32", "tf32"], ["fp16"], ["fp32"]]


def test_a_small_output_gets_more_inputs_and_a_large_one_does_not():
    small = feeds(graphs.unary("Tanh", shape=(1, 8)))
    assert len({case["x"].tobytes() for case in small.cases.values()}) == 16
    assert list(feeds(graphs.unary("Tanh", shape=(1, 1000))).cases) == ["opt"]


@pytest.mark.parametrize(
    ("kind", "precision"),
    [("INT8", "int8"), ("UINT8", "int8"), ("FLOAT8E4M3FN", "fp8"), ("INT4", "int4"), ("FLOAT4E2M1", "fp4")],
)
def test_each_quantized_type_has_its_own_name(kind, precision):
    nodes = [node("DequantizeLinear", ["q", "scale"], ["w"]), node("MatMul", ["x", "w"], ["y"])]
    built = graphs.model(nodes, [tensor("x", [1, 2])], [tensor("y", [1, 2])], {"scale": np.float32(1)}, opset=23)
    built.graph.initializer.append(onnx.helper.make_tensor("q", getattr(onnx.TensorProto, kind), [2, 2], [1] * 4))
    assert set(Graph(built).precisions()) == {"fp32", "tf32", precision}


def test_a_failure_to_infer_types_is_noted():
    assert Graph(graphs.unary("Relu")).notes == []
    unknown_domain = graphs.model([node("Mine", ["x"], ["y"], domain="mine")], [tensor("x", [2])], [tensor("y", [2])])
    assert "could not infer" in Graph(unknown_domain).notes[0]


def test_a_cut_keeps_what_a_subgraph_reads(tmp_path):
    branch = onnx.helper.make_graph([node("Add", ["a", "w"], ["sum"])], "branch", [], [tensor("sum", [2])])
    nodes = [node("Neg", ["x"], ["a"]), node("If", ["yes"], ["b"], then_branch=branch, else_branch=branch)]
    constants = {"w": np.float32([1, 2]), "yes": np.array(True)}
    whole = graphs.model([*nodes, node("Abs", ["b"], ["y"])], [tensor("x", [2])], [tensor("y", [2])], constants)
    (tmp_path / "part.onnx").write_bytes(first_nodes(graphs.save(tmp_path, "m", whole), 2))
    assert Reference(tmp_path / "part.onnx").run({"x": np.float32([5, 5])})["b"].tolist() == [-4, -3]


def test_one_cut_leaves_the_model_whole_for_the_next(tmp_path):
    path = graphs.save(tmp_path, "m", graphs.convolutions())
    loaded = Beginnings(path)
    assert [loaded.first_nodes(count) for count in (2, 1, 3)] == [first_nodes(path, count) for count in (2, 1, 3)]


def guessed(tmp_path, built, **settings):
    choices = InputChoices(**ModelSettings(**settings).input_choices, inputs=())
    return make_feeds(Graph.read(graphs.save(tmp_path, "m", built)), choices)


def with_table(shape, table):
    """Adds a constant, which fixes the sizes that it has."""
    nodes = [node("Add", ["x", "table"], ["y"])]
    return graphs.model(nodes, [tensor("x", shape)], [tensor("y", None)], {"table": graphs.normal(*table)})


@pytest.mark.parametrize(
    ("shape", "table", "expected"),
    [
        (("n", 3, "h", "w"), (1,), ((1, 3, 64, 64), (2, 3, 128, 128), (4, 3, 256, 256))),
        (("n", 3, "h", "w"), (48, 1), ((1, 3, 48, 64), (2, 3, 48, 128), (4, 3, 48, 256))),
        ((None, 3, None, None), (224, 224), ((1, 3, 224, 224), (2, 3, 224, 224), (4, 3, 224, 224))),
        (("n", "length"), (32,), ((1, 32), (2, 32), (4, 32))),
    ],
)
def test_guesses_that_the_model_refuses_are_replaced_by_ones_that_run(tmp_path, shape, table, expected):
    made = guessed(tmp_path, with_table(shape, table))
    assert made.shapes["x"] == expected
    assert ("found by trial" in made.notes[0]) == (table != (1,))


def test_unnamed_dimensions_that_must_be_equal_grow_together(tmp_path):
    nodes = [node("MatMul", ["audio", "w"], ["a"]), node("Concat", ["a", "state"], ["y"], axis=1)]
    nodes.insert(0, node("ReduceSum", ["states", "zero"], ["state"], keepdims=0))
    inputs = [tensor("audio", [None, None]), tensor("states", [2, None, 8])]
    built = graphs.model(nodes, inputs, [tensor("y", None)], {"w": graphs.normal(512, 8), "zero": np.array([0])})
    assert guessed(tmp_path, built).shapes == {
        "audio": ((1, 512), (2, 512), (4, 512)),
        "states": ((2, 1, 8), (2, 2, 8), (2, 4, 8)),
    }


def test_shapes_that_were_given_are_kept_and_guesses_are_spelled_as_options(tmp_path):
    given = guessed(tmp_path, with_table(("n", "length"), (32,)), shapes={"x": (1, 7)})
    assert (given.shapes["x"][1], given.doubts) == ((1, 7), [])
    nodes = [node("Reshape", ["x", "size"], ["y"])]
    odd = graphs.model(nodes, [tensor("x", ["n"])], [tensor("y", None)], {"size": np.array([997])})
    (doubt,) = guessed(tmp_path, odd).doubts
    assert "--min-shapes x:1 --opt-shapes x:2 --max-shapes x:4. onnxruntime does not run the model at them" in doubt

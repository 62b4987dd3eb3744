"""INT8: where Q/DQ nodes go, and where their scales come from."""

import graphs
import numpy as np
import pytest
from converting_cases import Converted, cache_text, layers, residual_block
from graphs import node, normal, tensor
from onnx import numpy_helper

from trtcompat import InputError
from trtcompat.converting.calibrating import Histograms
from trtcompat.converting.calibration_cache import read_cache
from trtcompat.protocol.conversion import KeepReason

SAMPLES = [{"x": normal(8, 48, seed=n)} for n in range(10, 13)]
SCALES = {"x": 0.03, "r0": 0.035, "r1": 0.04}


def quantized(model):
    """By each node's name: for each of its inputs that is quantized, the tensor, its scale and its axis."""
    weights = {one.name: numpy_helper.to_array(one) for one in model.graph.initializer}
    producers = {name: one for one in model.graph.node for name in one.output}
    found = {}
    for user in model.graph.node:
        for widening in (producers[name] for name in user.input if name.endswith("dequantized")):
            narrowing = producers[widening.input[0]]
            assert (narrowing.input[1:], narrowing.attribute) == (widening.input[1:], widening.attribute)
            assert not weights[narrowing.input[2]].any()  # TensorRT takes no other zero point.
            axis = next((one.i for one in narrowing.attribute), None)
            found.setdefault(user.name, []).append((narrowing.input[0], weights[narrowing.input[1]], axis))
    return found


def from_cache(folder, text, built=None, samples=SAMPLES):
    (folder / "cache").write_text(text)
    return Converted(folder, built or layers(), "int8", samples, calibration_cache=str(folder / "cache"))


def test_the_error_is_that_of_integer_arithmetic_with_the_cached_scales(tmp_path):
    converted = from_cache(tmp_path, cache_text(SCALES), samples=SAMPLES[:1])
    found = [one[0][:2] for one in quantized(converted.model).values()]
    assert found == [(name, np.float32(scale)) for name, scale in SCALES.items()]
    exact = rounded = SAMPLES[0]["x"]
    for scale, weights in zip(SCALES.values(), map(numpy_helper.to_array, layers().graph.initializer), strict=True):
        steps = np.abs(weights).max(axis=0) / 127
        y, truth = (
            np.clip(np.rint(rounded / scale), -128, 127) @ np.rint(weights / steps) * scale * steps,
            exact @ weights,
        )
        rounded, exact = np.maximum(y, 0), np.maximum(truth, 0)
    assert converted.report.error == pytest.approx(np.linalg.norm(y - truth) / np.linalg.norm(truth), rel=0.05)


def test_weights_have_a_scale_for_each_output_channel_and_the_shortcut_has_one(tmp_path):
    converted = Converted(tmp_path, residual_block(), "int8", [{"x": normal(1, 16, 8, 8)}])
    found = {
        name: [(source, scale.size, axis) for source, scale, axis in operands]
        for name, operands in quantized(converted.model).items()
    }
    assert found == {
        "first": [("x", 1, None), ("first_w", 16, 0)],
        "second": [("a", 1, None), ("second_w", 16, 0)],
        "join": [("x", 1, None)],
        "up": [("joined", 1, None), ("up_w", 4, 1)],
        "dense": [("flat", 1, None), ("dense_w", 32, 0)],
        "head": [("features", 1, None), ("head_w/transposed", 20, 1)],
    }
    assert quantized(converted.model)["first"][1][1].min() > 0  # One of its channels is pruned.


def test_calibration_clips_a_rare_outlier_and_keeps_a_uniform_range():
    values = {"even": np.linspace(-4, 4, 10**6, dtype=np.float32), "spiked": normal(10**6)}
    values["spiked"][0] = 30
    histograms = Histograms({"even": 4, "spiked": 30})
    histograms.record(values)
    limits = {name: 127 * scale for name, scale in histograms.scales().items()}
    assert limits["even"] == pytest.approx(4, rel=0.02)
    assert 3 < limits["spiked"] < 10


def test_a_product_whose_scale_ruins_it_stays(tmp_path):
    assert from_cache(tmp_path, cache_text(SCALES | {"r0": 5})).reasons == {"product1": KeepReason.SENSITIVE}
    (tmp_path / "m.int8.onnx").unlink()
    refused = from_cache(tmp_path, cache_text(dict.fromkeys(SCALES, 5)))
    assert "would have to stay in FP32" in refused.report.problem
    assert not refused.path.exists()


@pytest.mark.parametrize("scale", [None, 0, np.inf])
def test_a_product_without_a_usable_scale_stays(tmp_path, scale):
    scales = {name: one for name, one in (SCALES | {"r1": scale}).items() if one is not None}
    assert from_cache(tmp_path, cache_text(scales)).reasons == {"product2": KeepReason.NO_SCALE}


def test_a_product_of_two_activations_stays(tmp_path):
    nodes = [node("MatMul", ["x", "w"], ["a"]), node("Transpose", ["a"], ["t"]), node("MatMul", ["x", "t"], ["y"])]
    built = graphs.model(nodes, [tensor("x", [8, 48])], [tensor("y", [8, 8])], {"w": normal(48, 48)})
    assert Converted(tmp_path, built, "int8", SAMPLES).reasons == {"y": KeepReason.NO_WEIGHTS}


def test_generated_values_suit_the_cache_but_never_calibrate(tmp_path):
    converted = from_cache(tmp_path, cache_text({name: 100 * scale for name, scale in SCALES.items()}), samples=())
    assert converted.report.lowered_products == 3
    assert "verified on generated data" in converted.report.warnings("int8")[0]
    with pytest.raises(InputError, match="Give your inputs, or the calibration cache"):
        Converted(tmp_path, layers(), "int8")


def test_another_models_cache_is_refused(tmp_path):
    with pytest.raises(InputError, match="no scale for 2 of the 3 tensors that need one, such as 'r0'"):
        from_cache(tmp_path, cache_text({"x": 0.03, "conv1": 0.1}))


CACHE = "TRT-101303-MinMaxCalibration\nonnx::MatMul_7: 3c010204\n(Unnamed Layer* 8) [Constant]_output: 3f800000\nm: 0\n"


@pytest.mark.parametrize(
    "text", [CACHE, CACHE.rstrip(), "\ufeff" + CACHE, CACHE.replace("\n", "\r\n"), CACHE.replace("\n", " \n\n")]
)
def test_a_cache_reads_the_same_however_it_was_saved(tmp_path, text):
    (tmp_path / "cache").write_bytes(text.encode())
    cache = read_cache(tmp_path / "cache")
    assert cache.scales == {"onnx::MatMul_7": np.float32(1 / 127), "(Unnamed Layer* 8) [Constant]_output": 1}
    assert (cache.algorithm, cache.content) == ("MinMaxCalibration", CACHE.encode())


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (None, "cannot be read"),
        (b"", "not a calibration cache"),
        (CACHE.encode("utf-16"), "not a calibration cache, which is UTF-8"),
        (b'{"x": 0.5}', "not a calibration cache"),
        (CACHE.encode() + b"x: 0.0078\n", "cache:5: 'x: 0.0078' is not a name and a scale"),
        (CACHE.encode() + b"x: 3c01", "cache:5: 'x: 3c01' is not"),
        (CACHE.encode() + b"onnx::MatMul_7: 3d010204", "cache:5: 'onnx::MatMul_7' has another scale"),
    ],
)
def test_a_bad_cache_is_refused(tmp_path, content, words):
    if content is not None:
        (tmp_path / "cache").write_bytes(content)
    with pytest.raises(InputError, match=words):
        read_cache(tmp_path / "cache")


def test_a_quantized_convolution_states_its_kernel_shape_for_tensorrt_8(tmp_path):
    model = Converted(tmp_path, residual_block(), "int8", [{"x": normal(1, 16, 8, 8)}]).model
    shapes = {one.name: list(a.ints) for one in model.graph.node for a in one.attribute if a.name == "kernel_shape"}
    assert shapes == {"first": [3, 3], "second": [3, 3], "up": [2, 2]}

"""`build_engine` with TensorRT-RTX's real builder. test_build_engine.py runs these in its environments."""

import os
import warnings
from pathlib import Path

import graphs
import numpy as np
import onnx
import pytest
from converting_cases import cache_text, layers, residual_block
from graphs import HALF, normal

from trtcompat import ConversionError, InputError, TensorRTError, build_engine
from trtcompat.building.timing_cache import using_timing_cache
from trtcompat.runtime.engines import Build

SAMPLES = [{"x": normal(rows, 48, seed=rows)} for rows in (2, 4, 8)]
PROFILE = {"x": [(1, 48), (2, 48), (16, 48)]}


@pytest.fixture
def model(tmp_path, monkeypatch):
    monkeypatch.setenv("TRTCOMPAT_CACHE", str(tmp_path / "cache"))
    return graphs.save(tmp_path, "m", layers(rows="n"))


def conversions():
    return sorted(Path(os.environ["TRTCOMPAT_CACHE"]).glob("v1/conversions/*/model.onnx"))


class Stop(Exception):
    pass


def configured(model, *arguments, look, **options):
    """What `look` sees in the configuration and the network. The build itself is left out."""
    seen = []

    def configure(config, network):
        seen.append(look(config, network))
        raise Stop

    with pytest.raises(Stop):
        build_engine(model, *arguments, configure=configure, **options)
    return seen[0]


def product_types(config, network):
    products = [layer for layer in map(network.get_layer, range(network.num_layers)) if "MATRIX" in layer.type.name]
    return [layer.get_output(0).dtype.name for layer in products]


def test_each_precision_builds_from_a_model_in_that_precision(model):
    for precision, kind in (("tf32", "FLOAT"), ("fp16", "HALF"), ("bf16", "BF16"), ("int8", "INT8")):
        kinds = set()

        def note(config, network, kinds=kinds):
            kinds.update(network.get_layer(n).get_output(0).dtype.name for n in range(network.num_layers))

        plan = build_engine(model, precision, inputs=SAMPLES, configure=note)
        assert plan[:4] == b"vtrt"
        assert kinds & {"FLOAT", "HALF", "BF16", "INT8"} == {"FLOAT", kind}
    assert sorted(path.name for path in model.parent.iterdir()) == ["cache", "m.onnx"]


def test_a_conversion_is_made_once_and_again_if_anything_changes(model):
    def convert(inputs=SAMPLES, **options):
        assert "HALF" in configured(model, "fp16", inputs=inputs, look=product_types, **options)
        return {path: path.stat().st_mtime_ns for path in conversions()}

    first = convert()
    assert convert(sample["x"] for sample in SAMPLES) == first
    (damaged,) = first
    damaged.write_bytes(damaged.read_bytes()[:-9] + bytes(9))
    convert()
    assert {weight.data_type for weight in onnx.load(damaged).graph.initializer} == {HALF}
    assert len(convert([{"x": 2 * sample["x"]} for sample in SAMPLES])) == 2
    assert len(convert(keep="product0")) == 3
    graphs.save(model.parent, "m", layers(rows="n", scales={0: 2}))
    assert len(convert()) == 4


def test_generated_ranges_are_warned_of_also_from_the_cache(model):
    for _ in range(2):
        with pytest.warns(UserWarning, match="ranges are from generated data") as caught:
            assert configured(model, "fp16", profiles=PROFILE, look=product_types) == ["HALF"] * 3
        assert [one.filename for one in caught] == [__file__]


def test_a_model_that_has_the_precision_is_built_as_it_is(model):
    half = graphs.save(model.parent, "half", graphs.matmul(dtype=np.float16))
    assert configured(half, "fp16", look=product_types) == ["HALF"]
    assert conversions() == []


def test_a_calibration_cache_gives_its_scales(model):
    (cache := model.with_name("calibration")).write_text(cache_text({"x": 0.03125, "r0": 0.04, "r1": 0.05}))
    assert build_engine(model, "int8", inputs=SAMPLES, calibration_cache=cache)
    weights = {one.name: onnx.numpy_helper.to_array(one) for one in onnx.load(conversions()[0]).graph.initializer}
    assert weights["x/scale"] == 0.03125


def test_profiles_and_tf32(model, trt):
    def look(config, network):
        return config.num_optimization_profiles, config.get_flag(trt.BuilderFlag.TF32)

    assert configured(model, profiles=[PROFILE, {"x": [(32, 48)] * 3}], look=look) == (2, True)
    assert configured(model, "fp32", profiles=PROFILE, look=look) == (1, False)
    expand = graphs.save(model.parent, "expand", graphs.expand())
    (shape,) = (value for value in graphs.expand().graph.input if value.type.tensor_type.elem_type == graphs.INT64)
    assert build_engine(expand, profiles={shape.name: [(1, 1), (2, 2), (4, 4)]})
    with pytest.raises(InputError, match="is a shape tensor"):
        build_engine(expand)


@pytest.mark.parametrize(
    ("precision", "options", "kind", "words"),
    [
        ("fp16", {"inputs": SAMPLES, "max_error": 1e-9}, ConversionError, "would have to stay in FP32"),
        ("fp16", {}, InputError, "dynamic shape: give `profiles`"),
        ("tf32", {}, InputError, "dynamic shape .* give its min, opt and max"),
        ("int8", {"profiles": PROFILE}, InputError, "Give your inputs, or the calibration cache"),
        ("tf32", {"profiles": {"X": PROFILE["x"]}}, InputError, "no input 'X'"),
        ("tf32", {"profiles": {"x": [(1, 47)] * 3}}, InputError, "does not fit"),
        ("tf32", {"profiles": {"x": PROFILE["x"][::-1]}}, InputError, "min <= opt <= max"),
        ("tf32", {"profiles": {"x": (1, 48)}}, InputError, "min, opt and max, as in"),
        ("fp16", {"inputs": iter([])}, InputError, "holds no samples"),
        ("fp16", {"inputs": np.zeros((2, 48))}, InputError, "float64"),
        ("fp16", {"inputs": 3}, InputError, "a sample maps 'x' to arrays"),
        ("fp16", {"inputs": "absent.npz"}, InputError, "does not exist"),
        ("fp16", {"inputs": SAMPLES, "max_error": float("nan")}, InputError, "a number from 0"),
    ],
)
def test_what_cannot_be_built_says_why(model, precision, options, kind, words):
    with pytest.raises(kind, match=words):
        build_engine(model, precision, **options)
    assert conversions() == []


def test_conversions_are_kept_within_the_limit_of_the_cache(model, monkeypatch):
    build_engine(model, "fp16", inputs=SAMPLES)
    (first,) = conversions()
    monkeypatch.setenv("TRTCOMPAT_CACHE_LIMIT", "0")
    assert build_engine(model, "fp16", inputs=SAMPLES[:2])  # Its own conversion is in use, and so stays.
    (second,) = conversions()
    assert second != first


def test_bad_files(model, monkeypatch):
    with pytest.raises(TensorRTError, match=r"cannot parse .*NoSuchOperator"):
        build_engine(graphs.save(model.parent, "unknown", graphs.unary("NoSuchOperator")))
    with pytest.raises(TensorRTError, match="INT8 convolutions do not build before"):
        build_engine(graphs.save(model.parent, "block", residual_block()), "int8", inputs=normal(1, 16, 8, 8))
    external = graphs.save(model.parent, "e", layers(), save_as_external_data=True, location="e.data")
    os.truncate(model.with_name("e.data"), 100)
    with pytest.raises(InputError, match="100 of its"):
        build_engine(external)
    monkeypatch.setenv("TRTCOMPAT_CACHE", str(model))
    with pytest.raises(Exception, match="set TRTCOMPAT_CACHE to a folder"):
        build_engine(model, "fp16", inputs=SAMPLES)


def test_a_timing_cache_is_written_only_after_a_build(tmp_path, trt_line):
    """RTX has the calls, though it keeps no timings."""
    warnings.simplefilter("ignore", DeprecationWarning)
    path = tmp_path / "new" / "timings"
    with pytest.raises(Stop), using_timing_cache(Build(trt_line), path):
        raise Stop
    assert not path.exists()
    with using_timing_cache(build := Build(trt_line), path):
        pass
    assert path.read_bytes() == bytes(build.config.get_timing_cache().serialize())

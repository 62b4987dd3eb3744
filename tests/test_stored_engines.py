"""`check --engines`, as far as it goes with no GPU. The rest is in gpu/test_gpu_own_builds.py."""

import graphs
import numpy as np
import pytest
from driving import CROSSING
from msgspec.structs import replace
from observing import TRUTH, with_engines
from own_engines import build_engines

from trtcompat.protocol.values import UNDISCLOSED
from trtcompat.runtime.layouts import Layout
from trtcompat.store.observations import Timings
from trtcompat.store.settings import Check


def test_a_file_that_cannot_be_its_releases_engine_is_named_and_nothing_is_compatible(user):
    model = graphs.save(user.folder, "m", graphs.matmul())
    build_engines(user, "1.4", old=[model])
    build_engines(user, "1.6", new=[model])
    (user.folder / "cut.engine").write_bytes((user.folder / "new.engine").read_bytes()[:999])
    user.write("pointer.engine", "version https://git-lfs.github.com/spec/v1\n")
    for old, new, words in [
        ("new.engine", "old.engine", "give the old engine first"),
        ("old.engine", "old.engine", "--to names rtx-1.6.1.120: give --to rtx-1.4.0.76"),
        ("old.engine", "m.onnx", "m.onnx is not a TensorRT engine"),
        ("old.engine", "cut.engine", "cut.engine is cut short"),
        ("pointer.engine", "new.engine", "git lfs pull"),
        ("old.engine", "absent.engine", "absent.engine does not exist"),
    ]:
        ended = user("check", "--engines", old, new, *CROSSING)
        assert (ended.code, words in " ".join(ended.output.split())) == (2, True)
    ended = user("check", "--engines", "old.engine", "new.engine", *CROSSING, "--require", "api")
    assert (ended.code, "were not compared: that takes a GPU" in ended.gaps()[0]) == (3, True)
    assert user("check", "m.onnx", "m.onnx", "--engines", "old.engine", "new.engine", *CROSSING).code == 2


@pytest.mark.parametrize(
    ("layout", "arrange"),
    [
        (Layout((2, 3, 4, 5), (60, 1, 15, 3)), lambda x: x.transpose(0, 2, 3, 1)),
        (Layout((2, 3, 4, 5), (20, 1, 5, 1), 1, 8), lambda x: padded(x, 8).transpose(0, 2, 3, 1)),
        (Layout((2, 3, 4, 5), (40, 20, 5, 1), 1, 2), lambda x: padded(x, 4).reshape(2, 2, 2, 20).swapaxes(2, 3)),
    ],
    ids=["hwc", "hwc8", "chw2"],
)
def test_values_lie_where_tensorrts_formats_say(layout, arrange):
    values = graphs.normal(*layout.shape)
    assert np.array_equal(layout.pack(values), arrange(values).ravel())
    assert np.array_equal(layout.unpack(layout.pack(values)), values)


def padded(values, channels):
    return np.pad(values, [(0, 0), (0, channels - values.shape[1]), (0, 0), (0, 0)])


@pytest.mark.parametrize(
    ("old", "new", "checks", "verdict", "words"),
    [
        ({"fp16": 9}, {"fp16": 7, UNDISCLOSED: 1}, (), "compatible", "FP16 (9 of 9 layers) -> FP16 (7 of 8 layers)"),
        ({"fp32": 9}, {UNDISCLOSED: 9}, (), "compatible", "FP32 (9 of 9 layers) -> undisclosed"),
        ({"fp16": 9}, {"fp32": 9}, (), "breaks", "FP16 is lost"),
        ({"fp16": 9}, {"fp32": 8, UNDISCLOSED: 1}, (), "incomplete", "do not say which precision"),
        ({UNDISCLOSED: 9}, {"fp32": 9}, (), "incomplete", "do not say which precision"),
        ({}, {}, (Check.LATENCY,), "compatible", "do not say which precision"),
    ],
)
def test_a_stored_engines_precision_is_only_what_its_layers_say(see, old, new, checks, verdict, words):
    timings = Timings((1.0,) * 3, (1.0,) * 3)
    seen = see.comparison(TRUTH, TRUTH, TRUTH, checks=(Check.PRECISION, *checks), timings=timings)
    source, target = (replace(side, built=replace(side.built, is_stored=True)) for side in (seen.source, seen.target))
    report = see.judge(with_engines(replace(seen, source=source, target=target), layer_precisions=(old, new)))
    assert (report.verdict, words in report.models[0].answers["precision"]) == (verdict, True)

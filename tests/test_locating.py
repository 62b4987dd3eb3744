"""The search for the node at which a build fails, with TensorRT-RTX's real builder."""

import graphs
import pytest
from driving import CROSSING

STOPPING = """
from trtcompat import detect
from trtcompat.errors import TensorRTError
from trtcompat.runtime.engines import Build
from trtcompat.worker.stopping import build_up_to_timing
import pytest

def parsed(name):
    build = Build(detect())
    build.parser = build.line.module.OnnxParser(build.network, build.log.logger)
    assert build.parser.parse_from_file(f"{FOLDER}/{name}.onnx")
    profile = build.builder.create_optimization_profile()
    if name == "misfit":
        profile.set_shape("t0", *[(2, 4)] * 3)
    build.config.add_optimization_profile(profile)
    return build

def test_a_sound_build_is_cancelled():
    assert parsed("sound").plan().nbytes
    build_up_to_timing(stopped := parsed("sound"))
    with pytest.raises(TensorRTError):
        stopped.plan()

def test_a_failure_before_timing_is_raised():
    with pytest.raises(TensorRTError, match="(?i)reshape"):
        build_up_to_timing(parsed("misfit"))

def test_a_failure_during_timing_is_not():
    with pytest.raises(TensorRTError, match="Myelin"):
        parsed("scatter").plan()
    build_up_to_timing(parsed("scatter"))
"""


def test_a_build_is_stopped_when_it_begins_to_time_tactics(user):
    for name, built in {"sound": graphs.matmul(), "misfit": graphs.misfit(2), "scatter": graphs.scatter()}.items():
        graphs.save(user.folder, name, built)
    user.write("test_stopping.py", f"FOLDER = {str(user.folder)!r}{STOPPING}")
    ended = user("run", "rtx-1.6", "--suite", "none", "--tests", "test_stopping.py")
    assert [test["outcome"] for test in ended.tests("rtx-1.6").values()] == ["passed"] * 3


@pytest.mark.parametrize("place", [0, 3, 6])
def test_a_failure_before_timing_is_located(user, place):
    ended = user("check", graphs.save(user.folder, "m", graphs.misfit(place)), *CROSSING, "--shapes", "t0:2x4")
    assert ended.model("m")["answers"]["build"].startswith("fails-in-both at refused (Reshape)")


def test_a_failure_during_timing_is_located(user):
    ended = user("check", graphs.save(user.folder, "m", graphs.scatter(neighbours=3)), *CROSSING)
    assert ended.model("m")["answers"]["build"].startswith("regression at write (TensorScatter)")

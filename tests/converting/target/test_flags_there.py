"""What `build_engine` would set on each release, as far as real bindings without a GPU can show."""

import pytest

from trtcompat import InputError, UnsupportedError
from trtcompat.building.routes import choose_route, plan_for
from trtcompat.worker.calibrator import cache_calibrator

FP32 = ["fp32", "tf32"]


def test_routes(trt_line, observe):
    def planned(precision, in_graph=FP32, has_cache=False):
        try:
            route = choose_route(trt_line, precision, in_graph, has_cache)
        except UnsupportedError:
            return "unsupported"
        plan = plan_for(trt_line, route, precision, in_graph)
        return " ".join([route.name, plan.typing, *plan.flags])

    cases = planned("fp16"), planned("bf16"), planned("int8"), planned("int8", FP32, True), planned("fp16", ["fp16"])
    observe("routes", ", ".join(cases))
    assert planned("fp32").startswith("AS_IT_IS")


@pytest.mark.parametrize(
    ("header", "algorithm"),
    [
        ("EntropyCalibration", "ENTROPY_CALIBRATION"),
        ("EntropyCalibration2", "ENTROPY_CALIBRATION_2"),
        ("MinMaxCalibration", "MINMAX_CALIBRATION"),
    ],
)
def test_the_calibrator_is_of_the_kind_that_wrote_the_cache(trt, trt_line, tmp_path, header, algorithm):
    if trt_line.is_strongly_typed:
        assert choose_route(trt_line, "int8", FP32, True).name == "CONVERSION"
        return
    clean = f"TRT-8601-{header}\nx: 3c010a14\n".encode()
    (path := tmp_path / "cache").write_bytes(b"\xef\xbb\xbf" + clean.replace(b"\n", b"\r\n"))
    calibrator = cache_calibrator(trt_line, path, ["x"])
    assert calibrator.get_algorithm().name == algorithm
    assert calibrator.read_calibration_cache() == clean
    assert isinstance(calibrator, trt.IInt8Calibrator)
    assert hasattr(trt.IBuilderConfig, "int8_calibrator")
    with pytest.raises(InputError, match="another model"):
        cache_calibrator(trt_line, path, ["images"])

"""Engine files as a user has them, built by TensorRT-RTX with no trtcompat."""

from driving import CROSSING

_SCRIPT = """
import pathlib, tensorrt_rtx as trt
logger = trt.Logger()
for name, model, profiles, is_detailed in {wanted!r}:
    builder = trt.Builder(logger)
    network, config = builder.create_network(0), builder.create_builder_config()
    parser = trt.OnnxParser(network, logger)
    assert parser.parse_from_file(model)
    for shapes in profiles:
        profile = builder.create_optimization_profile()
        profile.set_shape("x", *shapes)
        config.add_optimization_profile(profile)
    if is_detailed:
        config.profiling_verbosity = trt.ProfilingVerbosity.DETAILED
    pathlib.Path(name).write_bytes(builder.build_serialized_network(network, config))
"""


def build_engines(user, rtx, *, is_detailed=False, **engines):
    """Each keyword names a file `NAME.engine`, and gives its model, followed by any profiles of the input `x`."""
    assert user("run", *CROSSING[1::2], "--suite", "snapshot", "-k", "line", "--out", "provisioned").code in (0, 3)
    wanted = [
        (f"{user.folder / name}.engine", str(model), profiles, is_detailed)
        for name, (model, *profiles) in engines.items()
    ]
    user.write("make_engines.py", _SCRIPT.format(wanted=wanted))
    ended = user.run_under(rtx, user.folder / "make_engines.py")
    assert ended.returncode == 0, ended.stderr

"""Build an engine, the TensorRT 10 way: python build.py models/backbone.onnx backbone.plan"""

import sys
from pathlib import Path

import tensorrt as trt


def build(model: str) -> bytes:
    logger = trt.Logger()
    builder = trt.Builder(logger)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse_from_file(model):
        raise SystemExit(str(parser.get_error(0)))
    config = builder.create_builder_config()
    if builder.platform_has_fast_fp16:
        config.set_flag(trt.BuilderFlag.FP16)
    image = network.get_input(0)
    if image.shape[0] == -1:
        profile = builder.create_optimization_profile()
        profile.set_shape(image.name, *((batch, *image.shape[1:]) for batch in (1, 4, 8)))
        config.add_optimization_profile(profile)
    return bytes(builder.build_serialized_network(network, config))


if __name__ == "__main__":
    Path(sys.argv[2]).write_bytes(build(sys.argv[1]))

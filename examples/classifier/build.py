"""Build an engine, the TensorRT 8 way: python build.py model.onnx model.plan"""

import sys
from pathlib import Path

import tensorrt as trt


def build(model: str) -> bytes:
    logger = trt.Logger()
    builder = trt.Builder(logger)
    builder.max_batch_size = 1
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH))
    parser = trt.OnnxParser(network, logger)
    if not parser.parse_from_file(model):
        raise SystemExit(str(parser.get_error(0)))
    config = builder.create_builder_config()
    config.max_workspace_size = 1 << 30
    config.set_flag(trt.BuilderFlag.FP16)
    config.set_flag(trt.BuilderFlag.STRICT_TYPES)
    return bytes(builder.build_engine(network, config).serialize())


if __name__ == "__main__":
    Path(sys.argv[2]).write_bytes(build(sys.argv[1]))

"""Code for TensorRT 8.6, with each use that `fix` rewrites but those of old_runtime.py."""

import numpy as np
import tensorrt as trt


def enums():
    return [
        trt.ResizeMode.LINEAR,
        trt.SliceMode.DEFAULT,
        trt.EngineCapability.DEFAULT,
        trt.EngineCapability.SAFE_GPU,
        trt.EngineCapability.SAFE_DLA,
        trt.ProfilingVerbosity.DEFAULT,
        trt.ProfilingVerbosity.VERBOSE,
    ]


def network_flags():
    flags = 1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH)
    flags |= 1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_PRECISION)
    return flags


def workspace(config: trt.IBuilderConfig):
    config.max_workspace_size = 1 << 24
    return config.max_workspace_size


def layers(network: trt.INetworkDefinition, weights: np.ndarray):
    image = network.add_input("image", trt.float32, (1, 1, 32, 32))
    padding = network.add_padding(image, (0, 0), (0, 0))
    padding.pre_padding = (1, 2)
    padding.post_padding = (3, 4)
    convolution = network.add_convolution(padding.get_output(0), 1, (1, 9), weights)
    convolution.kernel_size = (3, 3)
    convolution.stride = (2, 1)
    convolution.padding = (1, 0)
    convolution.dilation = (1, 2)
    pooling = network.add_pooling(convolution.get_output(0), trt.PoolingType.MAX, (1, 1))
    pooling.window_size = (2, 3)
    pooling.stride = (2, 1)
    pooling.padding = (0, 1)
    deconvolution = network.add_deconvolution(pooling.get_output(0), 1, (1, 9), weights)
    deconvolution.kernel_size = (3, 3)
    deconvolution.stride = (2, 1)
    deconvolution.padding = (1, 0)
    network.mark_output(deconvolution.get_output(0))
    return [tuple(layer.get_output(0).shape)[2:] for layer in (padding, convolution, pooling, deconvolution)]


def build(builder: trt.Builder, network, config):
    return builder.build_engine(network, config)


def has_an_implicit_batch(engine: trt.ICudaEngine):
    return engine.has_implicit_batch_dimension


def parse(builder: trt.Builder, network, config, path, half):
    parser = trt.OnnxParser(network, builder.logger)
    assert parser.parse_from_file(path)
    if half:
        config.set_flag(trt.BuilderFlag.FP16)
    return parser

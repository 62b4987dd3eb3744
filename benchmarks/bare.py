"""The least that comparing outputs takes: parse, build, load and run each model once, with TensorRT-RTX alone.

python benchmarks/bare.py MODEL...
"""

import sys

import numpy as np
import tensorrt_rtx as trt
from cuda.bindings import runtime as cuda

logger = trt.Logger(trt.Logger.ERROR)
for path in sys.argv[1:]:
    builder = trt.Builder(logger)
    network = builder.create_network(0)
    parser = trt.OnnxParser(network, logger)
    assert parser.parse_from_file(path)
    plan = builder.build_serialized_network(network, builder.create_builder_config())
    engine = trt.Runtime(logger).deserialize_cuda_engine(plan)
    context = engine.create_execution_context()
    arrays = [np.random.default_rng(0).standard_normal(engine.get_tensor_shape(name), np.float32) for name in engine]
    addresses = [cuda.cudaMalloc(array.nbytes)[1] for array in arrays]
    cuda.cudaMemcpy(addresses[0], arrays[0].ctypes.data, arrays[0].nbytes, cuda.cudaMemcpyKind.cudaMemcpyDefault)
    assert context.execute_v2(addresses)
    cuda.cudaMemcpy(arrays[1].ctypes.data, addresses[1], arrays[1].nbytes, cuda.cudaMemcpyKind.cudaMemcpyDefault)

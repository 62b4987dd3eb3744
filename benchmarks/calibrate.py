"""Have full TensorRT 8 or 10 calibrate an image model for INT8, and write its calibration cache. Needs a GPU.

    python benchmarks/calibrate.py MODEL.onnx INPUTS.npz CACHE

It calibrates on shifted and mirrored copies of the images, so that the images themselves remain unseen.
"""

import os
import sys
from pathlib import Path

import numpy as np
import tensorrt as trt
from cuda.bindings import runtime as cuda

model, inputs, cache = sys.argv[1:]
(images,) = np.load(inputs).values()
batches = (np.roll(images[..., ::side], (shift, shift), (2, 3)) for side in (1, -1) for shift in (7, 19, 43, 71))


class Calibrator(trt.IInt8EntropyCalibrator2):
    address = cuda.cudaMalloc(images.nbytes)[1]

    def get_batch_size(self):
        return 1

    def get_batch(self, names):
        if (batch := next(batches, None)) is None:
            return None
        batch = np.ascontiguousarray(batch)
        cuda.cudaMemcpy(self.address, batch.ctypes.data, batch.nbytes, cuda.cudaMemcpyKind.cudaMemcpyDefault)
        return [self.address]

    def read_calibration_cache(self):
        return None

    def write_calibration_cache(self, content):
        Path(cache).write_bytes(content)
        os._exit(0)  # The engine is not wanted.


builder = trt.Builder(logger := trt.Logger(trt.Logger.ERROR))
network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH))
parser, config, calibrator = trt.OnnxParser(network, logger), builder.create_builder_config(), Calibrator()
assert parser.parse_from_file(model)
config.set_flag(trt.BuilderFlag.INT8)
config.int8_calibrator = calibrator
builder.build_serialized_network(network, config)
sys.exit("TensorRT wrote no calibration cache.")

"""Load an engine into memory that the service owns."""

import tensorrt as trt


def load(plan: bytes, allocate):
    engine = trt.Runtime(trt.Logger()).deserialize_cuda_engine(plan)
    context = engine.create_execution_context(trt.ExecutionContextAllocationStrategy.USER_MANAGED)
    context.device_memory = allocate(engine.device_memory_size)
    return engine, context

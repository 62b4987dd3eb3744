"""Code for TensorRT 8.5, with each use of an engine or a context that `fix` rewrites."""

import tensorrt as trt


def build(logger, path):
    builder = trt.Builder(logger)
    builder.max_batch_size = 1
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH))
    parser = trt.OnnxParser(network, logger)
    assert parser.parse_from_file(path)
    config = builder.create_builder_config()
    config.max_workspace_size = 1 << 24
    profile = builder.create_optimization_profile()
    profile.set_shape("x", (1, 4), (2, 4), (8, 4))
    config.add_optimization_profile(profile)
    return builder.build_engine(network, config)


def has_fast_half(builder: trt.Builder):
    return builder.platform_has_fast_fp16


def counts(engine: trt.ICudaEngine):
    return [engine.num_bindings, len(engine), engine.max_batch_size]


def indexes(engine: trt.ICudaEngine):
    return [engine.get_binding_index("y"), engine.get_binding_index("absent"), engine["x"]]


def bindings(engine: trt.ICudaEngine):
    return [
        (
            engine.get_binding_name(index),
            engine.binding_is_input(index),
            tuple(engine.get_binding_shape(index)),
            engine.get_binding_dtype(index).name,
            engine.get_location(index).name,
            engine.get_binding_format(index).name,
            "FP32" in engine.get_binding_format_desc(index),
            engine.get_binding_vectorized_dim(index),
            engine.get_binding_bytes_per_component(index),
            engine.get_binding_components_per_element(index),
        )
        for index in range(2)
    ]


def profile(engine: trt.ICudaEngine, binding):
    return [tuple(shape) for shape in engine.get_profile_shape(0, binding)]


def context_for(engine: trt.ICudaEngine, rows):
    context = engine.create_execution_context()
    context.set_binding_shape(0, (rows, 4))
    return context, tuple(context.get_binding_shape(1)), tuple(context.get_strides(1))


def context_with_own_memory(engine: trt.ICudaEngine, rows):
    context = engine.create_execution_context_without_device_memory()
    context.set_binding_shape(0, (rows, 4))
    return context, engine.device_memory_size


def enqueue(context: trt.IExecutionContext, addresses, stream):
    return context.execute_async_v2(addresses, stream)


def enqueue_a_batch(context: trt.IExecutionContext, addresses, stream):
    return context.execute_async(1, addresses, stream)


def execute_a_batch(context: trt.IExecutionContext, addresses, stream):
    return context.execute(1, addresses)

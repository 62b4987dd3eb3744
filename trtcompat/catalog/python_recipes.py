"""How `fix` rewrites each Python name, and the functions that it adds to a file for that. See `recipes`."""

from trtcompat.catalog.recipes import (
    BINDING_PREMISES,
    ENQUEUE_PREMISES,
    STRICT_TYPES_REASON,
    Binds,
    Premise,
    Recipe,
    Use,
    by_hand,
    by_name,
    renames,
)

__all__ = ["PYTHON_HELPERS", "PYTHON_RECIPES"]

_NO_EVENT = ("", "the event now goes to set_input_consumed_event, and stays set for later calls")


def _nd(owner: str, members: str) -> dict[str, str]:
    return {f"{owner}.{member}": f"{owner}.{member}_nd" for member in members.split()}


PYTHON_RECIPES: dict[str, tuple[Recipe, ...]] = {
    **renames(
        {
            "ResizeMode": "InterpolationMode",
            "SliceMode": "SampleMode",
            "SampleMode.DEFAULT": "SampleMode.STRICT_BOUNDS",
            "EngineCapability.DEFAULT": "EngineCapability.STANDARD",
            "EngineCapability.SAFE_GPU": "EngineCapability.SAFETY",
            "EngineCapability.SAFE_DLA": "EngineCapability.DLA_STANDALONE",
            "ProfilingVerbosity.DEFAULT": "ProfilingVerbosity.LAYER_NAMES_ONLY",
            "ProfilingVerbosity.VERBOSE": "ProfilingVerbosity.DETAILED",
            "BuilderFlag.WEIGHTLESS": "BuilderFlag.STRIP_PLAN",
            **_nd("INetworkDefinition", "add_convolution add_deconvolution add_padding add_pooling"),
        }
    ),
    # Only assignments: reading gave a DimsHW, with `h` and `w`, and now gives a Dims.
    **renames(
        {
            **_nd("IConvolutionLayer", "dilation kernel_size padding stride"),
            **_nd("IDeconvolutionLayer", "kernel_size padding stride"),
            **_nd("IPoolingLayer", "window_size padding stride"),
            **_nd("IPaddingLayer", "pre_padding post_padding"),
        },
        Use.ASSIGN,
    ),
    "IBuilderConfig.max_workspace_size": (
        Recipe(
            "{on}set_memory_pool_limit({trt}MemoryPoolType.WORKSPACE, {value})",
            "IBuilderConfig.set_memory_pool_limit",
            Use.ASSIGN,
        ),
        Recipe(
            "{on}get_memory_pool_limit({trt}MemoryPoolType.WORKSPACE)", "IBuilderConfig.get_memory_pool_limit", Use.READ
        ),
    ),
    "ICudaEngine.num_bindings": (
        Recipe("{on}num_io_tensors", "ICudaEngine.num_io_tensors", Use.READ, BINDING_PREMISES),
    ),
    "ICudaEngine.__len__": (Recipe("{on}num_io_tensors", "ICudaEngine.num_io_tensors", Use.READ, BINDING_PREMISES),),
    # With a name, that is. With an index it gives the name, as before.
    "ICudaEngine.__getitem__": (Recipe("_trt_binding_index({it}, {0})", use=Use.READ, premises=BINDING_PREMISES),),
    "ICudaEngine.get_binding_name": (Recipe("{on}get_tensor_name({args})", premises=BINDING_PREMISES),),
    "ICudaEngine.get_binding_index": (Recipe("_trt_binding_index({it}, {args})", premises=BINDING_PREMISES),),
    # Every TensorIOMode is true, so the mode has to be compared.
    "ICudaEngine.binding_is_input": (
        Recipe(
            "{on}get_tensor_mode({args:name}) == {trt}TensorIOMode.INPUT",
            premises=BINDING_PREMISES,
            binds=Binds.COMPARISON,
        ),
        Recipe('{on}get_tensor_mode({args:name}).name == "INPUT"', premises=BINDING_PREMISES, binds=Binds.COMPARISON),
    ),
    "ICudaEngine.get_profile_shape": (
        Recipe(
            "{on}get_tensor_profile_shape({1:name}, {0})",
            "ICudaEngine.get_tensor_profile_shape",
            premises=BINDING_PREMISES,
        ),
    ),
    **by_name(
        "ICudaEngine",
        get_location="get_tensor_location",
        **{
            f"get_binding_{fact}": f"get_tensor_{fact}"
            for fact in (
                *("shape", "dtype", "format", "format_desc", "vectorized_dim"),
                *("bytes_per_component", "components_per_element"),
            )
        },
    ),
    **by_name(
        "IExecutionContext",
        get_binding_shape="get_tensor_shape",
        set_binding_shape="set_input_shape",
        get_strides="get_tensor_strides",
    ),
    "IExecutionContext.execute_async_v2": (
        Recipe(
            "_trt_execute_async({it}, {args})",
            "IExecutionContext.execute_async_v3",
            premises=ENQUEUE_PREMISES,
            arguments={2: _NO_EVENT},
        ),
    ),
    "Builder.build_engine": (
        Recipe("_trt_build_engine({it}, {args})", "Builder.logger", premises=(Premise.PLAIN_RUNTIME,)),
    ),
    "Builder.max_batch_size": (Recipe("", use=Use.ASSIGN, premises=(Premise.EXPLICIT_NETWORK,)),),
    "ICudaEngine.max_batch_size": (Recipe("1", use=Use.READ, premises=(Premise.EXPLICIT_ENGINE,)),),
    "ICudaEngine.create_execution_context_without_device_memory": (
        Recipe(
            "{on}create_execution_context({trt}ExecutionContextAllocationStrategy.USER_MANAGED)",
            "ExecutionContextAllocationStrategy.USER_MANAGED",
        ),
    ),
    "ICudaEngine.device_memory_size": (
        Recipe("{on}device_memory_size_v2", "ICudaEngine.device_memory_size_v2", Use.READ),
    ),
    "ICudaEngine.get_device_memory_size_for_profile": (
        Recipe(
            "{on}get_device_memory_size_for_profile_v2({args})", "ICudaEngine.get_device_memory_size_for_profile_v2"
        ),
    ),
    # Every GPU that a release without this query supports has fast FP16 and INT8.
    **{
        f"Builder.{query}": (Recipe("True", use=Use.READ, on_both=f'getattr({{it}}, "{query}", True)'),)
        for query in ("platform_has_fast_fp16", "platform_has_fast_int8")
    },
    # An engine with an explicit batch ignores the batch size that these are given.
    "IExecutionContext.execute_async": (
        Recipe(
            "_trt_execute_async({it}, {1}, {2})",
            "IExecutionContext.execute_async_v3",
            premises=(Premise.EXPLICIT_ENGINE, *ENQUEUE_PREMISES),
            arguments={3: _NO_EVENT},
        ),
    ),
    "IExecutionContext.execute": (Recipe("{on}execute_v2({1})", premises=(Premise.EXPLICIT_ENGINE,)),),
    "ICudaEngine.has_implicit_batch_dimension": (
        Recipe("False", use=Use.READ, on_both='getattr({it}, "has_implicit_batch_dimension", False)'),
    ),
    "IExecutionContext.active_optimization_profile": by_hand(
        "{on}set_optimization_profile_async({value}, stream_handle)", "the new call needs your stream", Use.ASSIGN
    ),
    "IExecutionContext.set_shape_input": by_hand(
        "{on}set_tensor_address({0:name}, values.ctypes.data)", "the values need a host array that outlives the call"
    ),
    "ICudaEngine.get_profile_shape_input": by_hand(
        "{on}get_tensor_profile_values({0}, {1:name})", "the old call gave only the first value of each shape"
    ),
    "BuilderFlag.STRICT_TYPES": by_hand(
        "PREFER_PRECISION_CONSTRAINTS, DIRECT_IO and REJECT_EMPTY_ALGORITHMS", STRICT_TYPES_REASON, Use.NAME
    ),
    "Builder.max_workspace_size": by_hand(
        "config.set_memory_pool_limit(trt.MemoryPoolType.WORKSPACE, {value})",
        "the limit belongs on the builder's configuration",
        Use.ASSIGN,
    ),
    "Builder.build_cuda_engine": by_hand(
        "runtime.deserialize_cuda_engine({on}build_serialized_network({args}, config))",
        "the builder's settings have to move to a configuration",
    ),
    "INetworkDefinition.add_fully_connected": by_hand(
        "{on}add_matrix_multiply(flattened, trt.MatrixOperation.NONE, weights, trt.MatrixOperation.TRANSPOSE)",
        "the reshapes and constants around it depend on the input's shape",
    ),
    "IPluginRegistry.get_plugin_creator": by_hand(
        "{on}get_creator({args})", "it may return a newer kind of creator, whose create_plugin takes other arguments"
    ),
}

PYTHON_HELPERS = {
    "_trt_tensor_name": '''\
def _trt_tensor_name(engine, binding):
    """Return the name of an input or output that is given by name or by index."""
    return binding if isinstance(binding, str) else engine.get_tensor_name(binding)
''',
    "_trt_binding_index": '''\
def _trt_binding_index(engine, name):
    """Return the position of a tensor among the engine's inputs and outputs, or -1."""
    names = [engine.get_tensor_name(i) for i in range(engine.num_io_tensors)]
    return names.index(name) if name in names else -1
''',
    "_trt_execute_async": '''\
def _trt_execute_async(context, bindings, stream_handle):
    """Enqueue inference, given an address for each of the engine's inputs and outputs."""
    engine = context.engine
    for i in range(engine.num_io_tensors):
        if not context.set_tensor_address(engine.get_tensor_name(i), int(bindings[i])):
            return False
    return context.execute_async_v3(stream_handle)
''',
    "_trt_build_engine": '''\
def _trt_build_engine(builder, network, config):
    """Build an engine and load it. Return None if the build fails."""
    import tensorrt as trt
    plan = builder.build_serialized_network(network, config)
    if plan is None:
        return None
    return trt.Runtime(builder.logger).deserialize_cuda_engine(plan)
''',
    "_trt_model_to_build": '''\
def _trt_model_to_build(path, precision, wanted=True):
    """Return the ONNX file to parse: where TensorRT has no flag for the precision, the one converted to it."""
    import os
    import tensorrt as trt
    if not wanted or hasattr(trt.BuilderFlag, precision.upper()):
        return path
    path, suffix = os.fsdecode(path), f".{precision}.onnx"
    converted = path if path.endswith(suffix) else os.path.splitext(path)[0] + suffix
    if not os.path.exists(converted):
        command = f"trtcompat convert {path} --precision {precision} --output {converted}"
        raise FileNotFoundError(f"{converted} is missing. Make it with: {command}")
    return converted
''',
    "_trt_converted_model": '''\
def _trt_converted_model(path, precision, wanted=True):
    """Return the ONNX file to parse: the one that was converted to the precision."""
    import os
    if not wanted:
        return path
    path, suffix = os.fsdecode(path), f".{precision}.onnx"
    converted = path if path.endswith(suffix) else os.path.splitext(path)[0] + suffix
    if not os.path.exists(converted):
        command = f"trtcompat convert {path} --precision {precision} --output {converted}"
        raise FileNotFoundError(f"{converted} is missing. Make it with: {command}")
    return converted
''',
    **{
        f"{helper}_for_flags": f'''\
def {helper}_for_flags(path, *choices):
    """Return the .onnx file for the first precision that is wanted. `choices` are: precision, wanted, and so on."""
    for precision, wanted in zip(choices[::2], choices[1::2]):
        if wanted:
            return {helper}(path, precision)
    return path
'''
        for helper in ("_trt_model_to_build", "_trt_converted_model")
    },
}
"""An import in one of these is left out if the file has it at its top level."""

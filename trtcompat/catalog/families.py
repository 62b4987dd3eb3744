"""What to do about each name that 8.6, 10.0 and 11.0 removed or changed, by the piece of work that fixes it.

A key lists glob patterns, in any domain; a class stands for its members. Its value lists the replacements.
"""

from collections.abc import Mapping
from dataclasses import dataclass

__all__ = ["FAMILIES", "PRECISION_FLAGS", "Family"]


@dataclass(frozen=True)
class Family:
    cause: str
    remedy: str
    names: Mapping[str, str]


def _renamed(owner: str, **replacements: str) -> dict[str, str]:
    return {f"{owner}.{old}": f"{owner}.{new}" for old, new in replacements.items()}


def _suffixed(suffix: str, owner: str, members: str) -> dict[str, str]:
    return _renamed(owner, **{member: member + suffix for member in members.split()})


def _accessors(owner: str, properties: str) -> dict[str, str]:
    return _suffixed("Nd", owner, " ".join(f"get{name} set{name}" for name in properties.split()))


PRECISION_FLAGS = Family(
    "Precision flags",
    "An engine computes in the types that the model declares. Run `trtcompat convert MODEL --precision fp16` (or bf16, "
    "int8; FP8 and 4 bits need Q/DQ nodes from your exporter). Then build the converted file, and keep this only "
    "for releases that have it.",
    {
        "BuilderFlag.*FP[148]* BuilderFlag.*BF16 BuilderFlag.*INT[48]": "",
        "Builder.platform_has_fast_* IBuilder.platformHasFast* Builder.fp16_mode Builder.int8_mode": "",
        "--fp16 --bf16 --fp8 --int8 --int4 --best": "",
    },
)

FAMILIES = (
    PRECISION_FLAGS,
    Family(
        "Per-layer precision",
        "Up to 10.16, prefer the layers' precisions by flag. From 11.0 types are always kept: delete it.",
        {
            "BuilderFlag.STRICT_TYPES Builder.strict_type_constraints": "BuilderFlag.PREFER_PRECISION_CONSTRAINTS",
            "BuilderFlag.kSTRICT_TYPES": "BuilderFlag.kPREFER_PRECISION_CONSTRAINTS",
        },
    ),
    Family(
        "Implicit batch",
        "Delete it: it has no effect on a network with an explicit batch dimension, which every network now has.",
        {"Builder.max_batch_size IBuilder.?etMaxBatchSize": ""},
    ),
    Family(
        "Implicit batch",
        "No network has an implicit batch dimension: take the answer to be false, and delete an override.",
        {"*.has_implicit_batch_dimension *.hasImplicitBatchDimension IPluginV2Ext.*AcrossBatch": ""},
    ),
    Family(
        "Bindings by index",
        "Pass the name itself wherever the index was used. For an array, search the I/O tensors for the name.",
        {
            "ICudaEngine.get_binding_index": "IExecutionContext.set_tensor_address",
            "ICudaEngine.getBindingIndex": "IExecutionContext.setTensorAddress",
        },
    ),
    Family(
        "Bindings by index",
        "Give every input and output an address, by name; there is no need to ask which are used.",
        {"ICudaEngine.is_execution_binding ICudaEngine.isExecutionBinding": ""},
    ),
    Family(
        "Caffe padding",
        "Use the explicit mode that rounds the same way, and check the output's size: Caffe's could be one smaller.",
        {
            "PaddingMode.CAFFE_ROUND_UP": "PaddingMode.EXPLICIT_ROUND_UP",
            "PaddingMode.CAFFE_ROUND_DOWN": "PaddingMode.EXPLICIT_ROUND_DOWN",
            "PaddingMode.kCAFFE_ROUND_UP": "PaddingMode.kEXPLICIT_ROUND_UP",
            "PaddingMode.kCAFFE_ROUND_DOWN": "PaddingMode.kEXPLICIT_ROUND_DOWN",
        },
    ),
    Family(
        "Built-in plugins",
        "It only describes the parameters of NMS plugins that are gone. If your own plugin uses it, define it there.",
        {"NMSParameters DetectionOutputParameters CodeTypeSSD": ""},
    ),
    Family(
        "Device memory",
        "The newer budget has no minimum to ask for: a budget of 0 streams as many weights as it can.",
        {
            "ICudaEngine.minimum_weight_streaming_budget": "ICudaEngine.weight_streaming_budget_v2",
            "ICudaEngine.getMinimumWeightStreamingBudget": "ICudaEngine.setWeightStreamingBudgetV2",
        },
    ),
    Family(
        "Per-layer precision",
        "Delete it: a network keeps its model's types, so there is no precision to enforce, ask about or reset.",
        {"ILayer.*_is_set ILayer.reset* ILayer.*IsSet BuilderFlag.*_PRECISION_CONSTRAINTS --precisionConstraints": ""},
    ),
    Family(
        "Algorithm selection",
        "Read a tensor's layout from its strides and its vectorized dimension.",
        {"IAlgorithmIOInfo.tensor_format IAlgorithmIOInfo.getTensorFormat": ""},
    ),
    Family(
        "Algorithm selection",
        "Use the form that takes the same index and returns a pointer.",
        {"IAlgorithm.getAlgorithmIOInfo": "IAlgorithm.getAlgorithmIOInfoByIndex"},
    ),
    Family(
        "Per-layer precision",
        "Types follow from each layer's inputs. Put a cast where the type has to change, in the ONNX model "
        "or the network.",
        {
            "ILayer.precision ILayer.set_output_type ITensor.dtype INormalizationLayer.compute_precision": (
                "INetworkDefinition.add_cast"
            ),
            "ILayer.setPrecision ILayer.setOutputType ITensor.setType INormalizationLayer.?etComputePrecision": (
                "INetworkDefinition.addCast"
            ),
            "ILayer.getPrecision": "ILayer.getOutputType",
            "--layerPrecisions --layerOutputTypes": "",
        },
    ),
    Family(
        "I/O formats",
        "From 11.0 a format is written alone (chw) and its type comes from the model; before, it is "
        "type:format (fp32:chw).",
        {"--*IOFormats=*": ""},
    ),
    Family(
        "INT8 calibration",
        "Calibrate before the build: `trtcompat convert MODEL --precision int8` adds Q/DQ nodes, from "
        "samples or from your --calibration-cache.",
        {
            "IInt8*Calibrator* CalibrationAlgoType QuantizationFlag* IBuilderConfig.*[cC]alibrat*": "",
            "IBuilderConfig.*[qQ]uantization* --calib* --*ShapesCalib": "",
            "ITensor.*dynamic_range Refitter.*dynamic_range": "INetworkDefinition.add_quantize",
            "ITensor.*[dD]ynamicRange* IRefitter.*DynamicRange*": "INetworkDefinition.addQuantize",
        },
    ),
    Family(
        "Explicit output types",
        "Pass the output's data type as the last argument.",
        {"INetworkDefinition.add_*quantize INetworkDefinition.add*[qQ]uantize INetworkDefinition.addFill": ""},
    ),
    Family(
        "Platform queries",
        "Ask CUDA for the device's compute capability: TF32 needs 8.0.",
        {"Builder.platform_has_tf32 IBuilder.platformHasTf32": ""},
    ),
    Family(
        "Algorithm selection",
        "Pin tactics by editing a timing cache that was built as editable.",
        {
            "IBuilderConfig.algorithm_selector IBuilderConfig.?etAlgorithmSelector": "ITimingCache.update",
            "IAlgorithm* BuilderFlag.*REJECT_EMPTY_ALGORITHMS": "",
        },
    ),
    Family(
        "Tactic sources",
        "cuBLAS and cuDNN tactics are gone: delete this. A plugin that needs such a handle creates its own.",
        {"TacticSource.*CUBLAS* TacticSource.*CUDNN --tacticSources=CU*": ""},
    ),
    Family(
        "Network creation flags",
        "Every network has an explicit batch dimension. Leave the flag out, and pass 0 if no other is set.",
        {
            "NetworkDefinitionCreationFlag.*EXPLICIT_* --explicitBatch --explicitPrecision": "",
            "INetworkDefinition.has_explicit_precision INetworkDefinition.hasExplicitPrecision": "",
        },
    ),
    Family(
        "Implicit batch",
        "The batch is an ordinary dimension: make it dynamic in the model and give its range in an "
        "optimization profile.",
        {
            "ICudaEngine.max_batch_size": "ICudaEngine.get_tensor_profile_shape",
            "ICudaEngine.getMaxBatchSize": "ICudaEngine.getProfileShape",
            "--batch": "--shapes",
            "--maxBatch": "--maxShapes",
        },
    ),
    Family(
        "Bindings by index",
        "Address input and output tensors by name, not by binding index.",
        {
            **_renamed(
                "ICudaEngine",
                num_bindings="num_io_tensors",
                __len__="num_io_tensors",
                __getitem__="get_tensor_name",
                binding_is_input="get_tensor_mode",
                get_location="get_tensor_location",
                get_profile_shape="get_tensor_profile_shape",
                get_profile_shape_input="get_tensor_profile_values",
                is_shape_binding="is_shape_inference_io",
                getNbBindings="getNbIOTensors",
                bindingIsInput="getTensorIOMode",
                getBindingName="getIOTensorName",
                getBindingDimensions="getTensorShape",
                getLocation="getTensorLocation",
                getProfileDimensions="getProfileShape",
                getProfileShapeValues="getProfileTensorValues",
                isShapeBinding="isShapeInferenceIO",
            ),
            **{
                f"ICudaEngine.get_binding_{fact}": f"ICudaEngine.get_tensor_{fact}"
                for fact in (
                    *("name", "shape", "dtype", "format", "format_desc", "vectorized_dim"),
                    *("bytes_per_component", "components_per_element"),
                )
            },
            **{
                f"ICudaEngine.getBinding{fact}": f"ICudaEngine.getTensor{fact}"
                for fact in (
                    "DataType",
                    "Format",
                    "FormatDesc",
                    "VectorizedDim",
                    "BytesPerComponent",
                    "ComponentsPerElement",
                )
            },
            **_renamed(
                "IExecutionContext",
                get_binding_shape="get_tensor_shape",
                set_binding_shape="set_input_shape",
                get_strides="get_tensor_strides",
                get_shape="get_tensor_address",
                set_shape_input="set_tensor_address",
                getBindingDimensions="getTensorShape",
                setBindingDimensions="setInputShape",
                getStrides="getTensorStrides",
                getShapeBinding="getTensorAddress",
                setInputShapeBinding="setInputTensorAddress",
            ),
        },
    ),
    Family(
        "Bindings by index",
        "Set each tensor's address on the context, then enqueue with the stream alone.",
        {
            "IExecutionContext.execute_async*": (
                "IExecutionContext.set_tensor_address IExecutionContext.execute_async_v3"
            ),
            "IExecutionContext.enqueue*": "IExecutionContext.setTensorAddress IExecutionContext.enqueueV3",
        },
    ),
    Family(
        "Building engines",
        "Build a serialized plan, and deserialize it with a runtime if you need the engine.",
        {
            "Builder.build_engine* Builder.build_cuda_engine": "Builder.build_serialized_network",
            "IBuilder.buildEngineWithConfig": "IBuilder.buildSerializedNetwork",
        },
    ),
    Family(
        "Workspace size",
        "Set the limit of the workspace memory pool.",
        {
            "*.max_workspace_size": "IBuilderConfig.set_memory_pool_limit",
            **_renamed(
                "IBuilderConfig", setMaxWorkspaceSize="setMemoryPoolLimit", getMaxWorkspaceSize="getMemoryPoolLimit"
            ),
            "--workspace": "--memPoolSize=workspace",
        },
    ),
    Family("Object lifetime", "Delete the object, or let a std::unique_ptr own it.", {"*.destroy": ""}),
    Family(
        "Two-dimensional layers",
        "Use the N-dimensional form, which takes the same values.",
        {
            **_suffixed("_nd", "INetworkDefinition", "add_convolution add_deconvolution add_padding add_pooling"),
            **_suffixed("Nd", "INetworkDefinition", "addConvolution addDeconvolution addPadding addPooling"),
            **_suffixed("_nd", "IConvolutionLayer", "dilation kernel_size padding stride"),
            **_suffixed("_nd", "IDeconvolutionLayer", "kernel_size padding stride"),
            **_suffixed("_nd", "IPoolingLayer", "window_size padding stride"),
            **_suffixed("_nd", "IPaddingLayer", "pre_padding post_padding"),
            **_accessors("IConvolutionLayer", "Dilation KernelSize Padding Stride"),
            **_accessors("IDeconvolutionLayer", "KernelSize Padding Stride"),
            **_accessors("IPoolingLayer", "WindowSize Padding Stride"),
            **_accessors("IPaddingLayer", "PrePadding PostPadding"),
        },
    ),
    Family(
        "Fully connected layers",
        "Multiply by a constant matrix, then add the bias with an element-wise layer.",
        {
            "INetworkDefinition.add_fully_connected": "INetworkDefinition.add_matrix_multiply",
            "INetworkDefinition.addFullyConnected": "INetworkDefinition.addMatrixMultiply",
            "IFullyConnectedLayer": "IMatrixMultiplyLayer",
            "LayerType.*FULLY_CONNECTED": "",
        },
    ),
    Family(
        "Recurrent layers",
        "Build the cell inside a loop, or import ONNX's LSTM, GRU or RNN.",
        {"INetworkDefinition.add_rnn_v2 INetworkDefinition.addRNNv2 IRNNv2Layer RNN* LayerType.*RNN_V2": "ILoop"},
    ),
    Family(
        "Caffe and UFF models",
        "Only ONNX is parsed: convert the model to ONNX, or build its network through the API.",
        {
            "CaffeParser UffParser": "OnnxParser",
            "ICaffeParser IUffParser createCaffeParser createUffParser": "createParser",
            "NvCaffeParser.h NvUffParser.h": "NvOnnxParser.h",
            "--deploy --model --uff": "--onnx",
            "*Caffe* *Uff* Field* IBlobNameToTensor IBinaryProtoBlob IPluginFactoryV2": "",
            "shutdown_protobuf_library shutdownProtobufLibrary --uff* --output": "",
        },
    ),
    Family(
        "Weight utilities",
        "Rearrange the weights yourself before you hand them over, and drop the include.",
        {"NvUtils.h reorderSubBuffers reshapeWeights transposeSubBuffers": ""},
    ),
    Family(
        "Shape values",
        "Use the V2 form (10.11 and later), and keep the values in int64_t.",
        {
            **_suffixed("V2", "IOptimizationProfile", "setShapeValues getShapeValues"),
            **_suffixed("V2", "ICudaEngine", "getProfileTensorValues"),
        },
    ),
    Family(
        "Device memory",
        "Use the newer form, which takes weight streaming into account.",
        {
            **_suffixed(
                "_v2", "ICudaEngine", "device_memory_size get_device_memory_size_for_profile weight_streaming_budget"
            ),
            **_suffixed("V2", "ICudaEngine", "getDeviceMemorySize getDeviceMemorySizeForProfile"),
            **_suffixed("V2", "ICudaEngine", "getWeightStreamingBudget setWeightStreamingBudget"),
        },
    ),
    Family(
        "Device memory",
        "Create the context with the user-managed allocation strategy.",
        {
            "ICudaEngine.*_without_device_memory": "ExecutionContextAllocationStrategy.USER_MANAGED",
            "ICudaEngine.createExecutionContextWithoutDeviceMemory": "ExecutionContextAllocationStrategy.kUSER_MANAGED",
        },
    ),
    Family(
        "Plugin registry",
        "Use the calls that serve creators of every plugin version; in C++, cast the result to the creator's class.",
        _renamed(
            "IPluginRegistry",
            get_plugin_creator="get_creator",
            plugin_creator_list="all_creators",
            getPluginCreator="getCreator",
            getPluginCreatorList="getAllCreators",
        ),
    ),
    Family(
        "Built-in plugins",
        "Export the model with ONNX's NonMaxSuppression or the remaining NMS plugin; their outputs differ "
        "from this one's.",
        {"*NMS*_TRT": "EfficientNMS_TRT"},
    ),
    Family(
        "Built-in plugins",
        "Export the operation as standard ONNX operators, or build the plugin from an older branch and "
        "load it yourself.",
        {
            "CropAndResize": "CropAndResizeDynamic",
            "*_TRT CoordConvAC CustomGeluPluginDynamic Proposal* Split": "",
        },
    ),
    Family(
        "Built-in plugins",
        "Export the operation as standard ONNX operators (LayerNormalization needs opset 17), which TensorRT fuses "
        "itself, or build the plugin from the 8.5 branch and load it yourself.",
        {"GroupNorm LayerNorm SeqLen2Spatial SplitGeLU fMHA_V2 fMHCA": ""},
    ),
    Family(
        "Stream readers",
        "Implement the second reader interface, whose read takes a stream and which can seek, or pass the "
        "plan's bytes.",
        {"IStreamReader Runtime.deserialize_cuda_engine": "IStreamReaderV2"},
    ),
    Family(
        "Loading engines", "Pass the plan and its size, with no plugin factory.", {"IRuntime.deserializeCudaEngine": ""}
    ),
    Family(
        "Output allocators",
        "Keep overriding it in your subclass; only the base class's own attribute is gone, so do not call that.",
        {"IOutputAllocator.notify_shape IOutputAllocator.reallocate_output": ""},
    ),
    Family(
        "Obsolete switches",
        "It has no counterpart: delete it.",
        {
            "PreviewFeature.*_080[56] PreviewFeature.*_10_16 --preview=*080[56] --preview=multiDeviceRuntime": "",
            "*.tensorrt_version IPluginCreator.getTensorRTVersion IOutputAllocator.getInterfaceVersion Quadruple": "",
            "--restricted --nativeInstanceNorm --ni": "",
        },
    ),
    Family(
        "Renamed API",
        "Switch to its successor, and check the arguments against it.",
        {
            "ResizeMode": "InterpolationMode",
            "SliceMode": "SampleMode",
            "Dims32": "Dims",
            **{
                f"{enum}.{k}{old}": f"{enum}.{k}{new}"
                for k in ("", "k")
                for enum, old, new in (
                    ("EngineCapability", "DEFAULT", "STANDARD"),
                    ("EngineCapability", "SAFE_GPU", "SAFETY"),
                    ("EngineCapability", "SAFE_DLA", "DLA_STANDALONE"),
                    ("ProfilingVerbosity", "DEFAULT", "LAYER_NAMES_ONLY"),
                    ("ProfilingVerbosity", "VERBOSE", "DETAILED"),
                    ("SampleMode", "DEFAULT", "STRICT_BOUNDS"),
                    ("BuilderFlag", "WEIGHTLESS", "STRIP_PLAN"),
                )
            },
            "BuilderFlag.ENABLE_TACTIC_HEURISTIC": "IBuilderConfig.builder_optimization_level",
            "BuilderFlag.kENABLE_TACTIC_HEURISTIC": "IBuilderConfig.setBuilderOptimizationLevel",
            **_renamed(
                "IBuilderConfig",
                min_timing_iterations="avg_timing_iterations",
                getMinTimingIterations="getAvgTimingIterations",
                setMinTimingIterations="setAvgTimingIterations",
            ),
            **_renamed(
                "IExecutionContext",
                active_optimization_profile="set_optimization_profile_async",
                setOptimizationProfile="setOptimizationProfileAsync",
                all_shape_inputs_specified="infer_shapes",
                allInputShapesSpecified="inferShapes",
            ),
            "IExecutionContext.execute": "IExecutionContext.execute_v2 IExecutionContext.executeV2",
            "IGpuAllocator.free": "IGpuAllocator.deallocate",
            **_renamed(
                "IResizeLayer",
                setAlignCorners="setCoordinateTransformation",
                getAlignCorners="getCoordinateTransformation",
            ),
            **_renamed("IPluginV3OneBuild", get_output_datatypes="get_output_data_types"),
            **_renamed(
                "OnnxParser", supports_model="supports_model_v2", parse_with_weight_descriptors="load_model_proto"
            ),
            **_renamed("IParser", supportsModel="supportsModelV2", parseWithWeightDescriptors="loadModelProto"),
            "SubGraphCollection": "OnnxParser.get_subgraph_nodes",
            "SubGraph*_t": "IParser.getSubgraphNodes",
            **{f"NV_TENSORRT_SONAME_{part}": f"NV_TENSORRT_{part}" for part in ("MAJOR", "MINOR", "PATCH")},
            "--buildOnly": "--skipInference",
            "--heuristic": "--builderOptimizationLevel",
            "--minTiming": "--avgTiming",
            "--nvtxMode": "--profilingVerbosity",
            "--weightless": "--stripWeights",
        },
    ),
)

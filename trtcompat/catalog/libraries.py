"""The libraries through which projects use TensorRT, and those of their options that rest on a part of its API."""

from dataclasses import dataclass

__all__ = [
    "CONFIGURES",
    "NAMED_OPTIONS",
    "ONNXRUNTIME",
    "OPTIONS",
    "OTHER_USERS",
    "PACKAGES",
    "POLYGRAPHY",
    "TORCH_TENSORRT",
    "Library",
    "Option",
]


@dataclass(frozen=True)
class Library:
    name: str
    program: str
    """Its command, if it has one."""
    fails: bool
    """Whether it is known to stop when an option's API is missing."""
    outcome: str
    """What comes of such an option."""
    evidence: str
    remedy: str = ""
    """What to do, if it is not what one does about the API itself."""


POLYGRAPHY = Library("Polygraphy", "polygraphy", True, "Polygraphy stops", "the source of Polygraphy 0.53.6")
TORCH_TENSORRT = Library(
    "Torch-TensorRT",
    "torchtrtc",
    False,
    "it no longer lowers the precision: the module's own types decide",
    "the source of Torch-TensorRT 2.11 and 2.13",
    "Cast or quantize the module itself before compiling it, and drop the option.",
)
ONNXRUNTIME = Library(
    "onnxruntime",
    "",
    False,
    "the TensorRT provider cannot apply it",
    "what the provider's options are for; no build of it for TensorRT 11 was examined",
)
PACKAGES = {"polygraphy": POLYGRAPHY, "torch_tensorrt": TORCH_TENSORRT}
CONFIGURES = frozenset({"CreateConfig", "create_config"})
"""The functions of those packages that take options as keyword arguments."""


@dataclass(frozen=True)
class Option:
    library: Library
    spellings: str
    """As an argument, a class or function, a flag of the command or an environment variable, separated by spaces."""
    rests_on: str
    """The name in TensorRT's Python API that the library uses, or assigns to, for this option."""
    values: str = ""
    """A pattern for the values that need that name. If it is empty, any that switches the option on does."""


def _provider(name: str, rests_on: str) -> Option:
    return Option(ONNXRUNTIME, f"trt_{name} ORT_TENSORRT_{name.upper()}", rests_on)


_CONSTRAINTS = "precision_constraints --precision-constraints"
_PRECISIONS = "enabled_precisions --enable-precision -p"

OPTIONS = (
    *(
        Option(POLYGRAPHY, f"{name} --{name}", f"BuilderFlag.{name.upper()}")
        for name in ("fp16", "bf16", "fp8", "int8")
    ),
    Option(POLYGRAPHY, _CONSTRAINTS, "BuilderFlag.OBEY_PRECISION_CONSTRAINTS", "obey"),
    Option(POLYGRAPHY, _CONSTRAINTS, "BuilderFlag.PREFER_PRECISION_CONSTRAINTS", "prefer"),
    Option(POLYGRAPHY, "Calibrator", "IInt8EntropyCalibrator2"),
    Option(POLYGRAPHY, "quantization_flags --quantization-flags", "QuantizationFlag"),
    Option(
        POLYGRAPHY,
        "algorithm_selector TacticRecorder TacticReplayer --save-tactics --load-tactics",
        "IAlgorithmSelector",
    ),
    Option(POLYGRAPHY, "SetLayerPrecisions set_layer_precisions --layer-precisions", "ILayer.precision"),
    Option(POLYGRAPHY, "SetTensorDatatypes set_tensor_datatypes --tensor-dtypes --all-tensor-dtypes", "ITensor.dtype"),
    Option(POLYGRAPHY, "--tactic-sources", "TacticSource.CUBLAS", "cublas"),
    Option(POLYGRAPHY, "--tactic-sources", "TacticSource.CUDNN", "cudnn"),
    Option(TORCH_TENSORRT, _PRECISIONS, "BuilderFlag.FP16", r"half|(?<!b)f(?:p|loat)?16"),
    Option(TORCH_TENSORRT, _PRECISIONS, "BuilderFlag.BF16", r"bf(?:loat)?16"),
    Option(TORCH_TENSORRT, _PRECISIONS, "BuilderFlag.INT8", r"i(?:nt)?8|char"),
    Option(TORCH_TENSORRT, "DataLoaderCalibrator CacheCalibrator --calibration-cache-file", "IInt8EntropyCalibrator2"),
    *(_provider(f"{name}_enable", f"BuilderFlag.{name.upper()}") for name in ("fp16", "bf16", "int8")),
    _provider("int8_calibration_table_name", "ITensor.set_dynamic_range"),
    _provider("layer_norm_fp32_fallback", "ILayer.precision"),
    Option(ONNXRUNTIME, "trt_tactic_sources", "TacticSource.CUBLAS", r"\+cublas"),
    Option(ONNXRUNTIME, "trt_tactic_sources", "TacticSource.CUDNN", r"\+cudnn"),
)

NAMED_OPTIONS = {
    **{name: ONNXRUNTIME for option in OPTIONS if option.library is ONNXRUNTIME for name in option.spellings.split()},
    "enabled_precisions": TORCH_TENSORRT,
}
"""The options whose name alone tells the library."""

OTHER_USERS = {
    "torch2trt": ("torch2trt", r"\btorch2trt(?:_dynamic)?\b"),
    "TensorRT-LLM": (r"tensorrt_llm\b(?![\"'/])", r"\btensorrt_llm\b"),
    "onnx-tensorrt": ("onnx_tensorrt", r"\bonnx_tensorrt\b"),
    "TensorFlow": (r"t(?:rt_convert|al\.tensorrt)", r"\btrt_convert\b|\bexperimental\.tensorrt\b"),
    "Paddle Inference": ("enable_tensorrt_engine", r"\benable_tensorrt_engine\b"),
    "MMDeploy": (r"backend\.tensorrt", r"\bmmdeploy\.backend\.tensorrt\b"),
    "Ultralytics": ("format=.(?:engine|tens)", r"\.export\(.*\bformat=[\"'](?:engine|tensorrt)[\"']"),
}
"""Libraries whose options are not listed. Each has a quick pattern for the lines worth parsing, and then one for the
import or call that runs TensorRT through it."""

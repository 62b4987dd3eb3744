"""The rules of the scan."""

import enum

__all__ = ["Rule"]


class Rule(enum.Enum):
    """The value says what the rule finds; the id is the name in lower case."""

    REMOVED = "A name that the target no longer has"
    UNAVAILABLE = "A name that the target does not have yet, or that its flavor lacks"
    READONLY = "An assignment to a property that is read-only in the target"
    SIGNATURE = "A call that no overload in the target accepts"
    REFUSED_FLAG = "A builder flag that the target has, but does not build with"
    LIBRARY_OPTION = "An option of another library that rests on something the target lacks"
    DEPRECATED = "A name that the target deprecates"
    RENUMBERED = "A literal number or bit mask for an enum whose values changed"
    ALLOCATOR_ARGUMENTS = "An allocate_async override whose flags and stream are in the other order"
    STALE_OVERRIDE = "An override of a method that the target's base class no longer has"
    PRECISION_DROPPED = "A guard that skips FP16 or INT8 on the target, with nothing in its place"
    VERSION_PARSING = "A version test that misreads two-digit or four-part versions"
    VERSION_REFUSED = "Code that raises when it sees the target's version"
    INSPECTOR_SCHEMA = "A key that the engine inspector's JSON no longer has"
    MODULE_NAME = "An import of another flavor's package"
    SHAPE_VALUES = "An int32 shape-value call in a release that keeps the values as int64"
    DIMS_WIDTH = "Code that takes the extents of Dims for 32 bits wide"
    VERSION_MACRO = "NV_TENSORRT_VERSION compared with a number on another scale"
    LOGGER_HEADER = "An include of a header that no longer defines ILogger"
    LOST_INCLUDE = "A name that came only through a header which no longer brings it"
    PLUGIN_ENTRY_POINT = "A plugin library that lacks the function by which the target loads it"
    PLUGIN_HANDLE = "A plugin that uses a cuBLAS or cuDNN handle which the target leaves null"
    VERSION_SCRAPE = "A build script that reads the version's digits out of NvInferVersion.h"
    REMOVED_LIBRARY = "A build script that links the Caffe and UFF parsers' library"
    TRTEXEC_FLAG = "A trtexec option that the target rejects"
    TRTEXEC_VALUE = "A value of a trtexec option that the target rejects"
    BENCHMARK_DEFAULTS = "A trtexec timing whose defaults differ in the target"
    UNBOUNDED_PIN = "A TensorRT requirement with no upper bound"
    PLUGIN_REMOVED = "A built-in plugin that the target no longer has"
    ENGINE_REBUILD = "A stored engine that another release built"
    ENGINE_TRUNCATED = "A stored engine that is shorter than its header says"
    UNSUPPORTED_PLATFORM = "A GPU, driver, CUDA, Python, glibc or DLA that the target does not support"
    BROKEN_RELEASE = "A target release that is known to be broken"
    HELD_BACK = "A dependent library or image whose version does not accept the target"
    STALE_PIN = "A pin, package or image that keeps another release than the target"
    LIBRARY_NAME = "A library's file name that the target does not ship"
    CUDA_SWITCH = "A plain tensorrt requirement that moves to another CUDA major version"
    SERVING_CONFIG = "A Triton or DeepStream setting that the target breaks"
    MODEL_IO_TYPE = "A model's input or output whose type in the engine changes"
    MODEL_REFUSED = "A node or a type in a model that the target is known not to build"

    @property
    def id(self) -> str:
        return self.name.lower().replace("_", "-")

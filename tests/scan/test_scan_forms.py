"""The same fault in the other forms that projects give it, and configuration files that are damaged."""

import pytest

from trtcompat.findings import Verdict
from trtcompat.releases import parse_release
from trtcompat.workflows.fix import fix

TRT = "import tensorrt as trt\n"
FROM_8 = {
    "a library behind a test that it exists": {
        "a.sh": 'ldconfig -p | grep -q nvparsers && L="-lnvparsers"\n[ -f /lib/libnvparsers.so ] && L=-lnvparsers',
        "Makefile": "ifneq ($(wildcard /lib/libnvparsers.so),)\nLIBS += -lnvparsers\nendif",
        "CMakeLists.txt": "find_library(P nvparsers)\nif(P)\n  target_link_libraries(a ${P})\nendif()",
    },
    "a library that CMake needs": {
        "CMakeLists.txt": """
            option(GPU "" ON)
            if(GPU)
              target_link_libraries(a nvparsers)  # error removed-library
            endif()
            find_library(P nvcaffe_parser)  # error removed-library
            set(LIBS ${P})
            if(MSVC)
              target_link_libraries(a nvinfer)  # error library-name
            endif()
        """
    },
    "a library behind a variable that holds a probe": {
        "Makefile": "HAVE := $(shell ldconfig -p | grep -c nvparsers)\nifneq ($(HAVE),0)\nLIBS += -lnvparsers\nendif"
    },
    "Windows names with no suffix": {
        "CMakeLists.txt": """
            if(CMAKE_SYSTEM_NAME STREQUAL "Windows")
              set(TRT_LIBS nvinfer)  # error library-name
            endif()
        """
    },
    "a version in a variable": {"Dockerfile": "ARG V=8\nCOPY libnvinfer.so.${V} /lib/  # error library-name"},
    "extents in other calls": {
        "a.cpp": """
            #include <NvInfer.h>
            using Index = int;
            void run(const Index* shape);
            template <typename T> T bound(T value, T low, T high);
            struct Tensor { int* shape; };
            void f(nvinfer1::Dims dims, Tensor& tensor, const char* text, int count) {
              run(dims.d);  // error dims-width
              bound(dims.d[0], 1, 8);  // error dims-width
              tensor.shape = dims.d;  // error dims-width
              sscanf(text, "%d", &dims.d[0]);  // warning dims-width
              sscanf(text, "%ld", &dims.d[0]);
              memcpy(dims.d, text, count * 4);  // warning dims-width
              memcpy(dims.d, text, count * 8);
            }
        """
    },
    "a logger whose header is elsewhere": {
        "log.h": """
            #include <NvInferRuntimeCommon.h>  // warning logger-header
            struct Log : nvinfer1::ILogger {  // warning lost-include
              void log(Severity level, const char* text) noexcept override;  // warning lost-include
            };
        """,
        "a.cpp": '#include "log.h"\nauto level = nvinfer1::ILogger::Severity::kINFO;  // warning lost-include',
        "b.cpp": '#include <NvInfer.h>\n#include "log.h"\nauto level = nvinfer1::ILogger::Severity::kINFO;',
    },
    "a branch for implicit batch": {
        "a.py": TRT
        + """
def f(engine: trt.ICudaEngine):
    if engine.has_implicit_batch_dimension:
        return engine.max_batch_size
    return engine.num_bindings  # error
"""
    },
    "a field of a lost type": {
        "layers.h": """
            #include <NvInfer.h>
            struct Resize { nvinfer1::ResizeMode mode; };  // error
            struct Pad { int mode; };
        """,
        "a.cpp": """
            #include "layers.h"
            int f(const Resize* resize, Pad pad) {
              use(resize->mode);  // error
              return pad.mode;
            }
        """,
    },
    "a command in notes": {
        "INSTALL": "trtexec --onnx=a --workspace=1  # warning trtexec-flag",
        "notes.txt": "trtexec --onnx=a --workspace=1  # warning trtexec-flag",
    },
    "a command in a docstring": {"a.py": '"""Run:\ntrtexec --onnx=a --workspace=1  # warning trtexec-flag\n"""'},
    "a command in a README": {"README": "trtexec --onnx=a --workspace=1  # warning trtexec-flag"},
}
FROM_10 = {
    "a library that only the new release's branch links": {
        "CMakeLists.txt": """
            if(tensorrt_version_major EQUAL 10)
              target_link_libraries(a nvinfer)
            else()
              target_link_libraries(a nvinfer nvparsers)  # error removed-library
            endif()
        """
    },
    "a path that becomes the converted model's": {
        "a.py": """
            import tensorrt as trt
            def build(parser, config, path):
                if not hasattr(trt.BuilderFlag, "FP16"):
                    path = path.with_suffix(".fp16.onnx")
                parser.parse_from_file(str(path))
                if hasattr(trt.BuilderFlag, "FP16"):
                    config.set_flag(trt.BuilderFlag.FP16)
            def other(parser, config, path):
                if hasattr(trt.BuilderFlag, "FP16"):
                    path = path.with_suffix(".fp16.onnx")
                unused = path.with_suffix(".fp16.onnx")
                parser.parse_from_file(str(path))
                if hasattr(trt.BuilderFlag, "FP16"):
                    config.set_flag(trt.BuilderFlag.FP16)  # warning precision-dropped
        """
    },
    "the converted model as fix has C++ load it": {
        "a.cpp": """
            #include <NvInfer.h>
            void build(nvinfer1::IBuilderConfig* config, std::string path, bool half) {
              parser->parseFromFile(trtModelToBuild(path.c_str(), "fp16", half).c_str(), 1);
            #if NV_TENSORRT_MAJOR < 11
              config->setFlag(nvinfer1::BuilderFlag::kFP16);
            #endif
            }
        """
    },
    "options of onnxruntime in configuration": {
        "a.yaml": "trt_fp16_enable: true  # warning library-option\ntrt_int8_enable: false",
        "a.json": '{"trt_fp16_enable": true}  // warning library-option',
        ".env": "ORT_TENSORRT_FP16_ENABLE=1  # warning library-option",
    },
    "options of trtexec apart from the command": {
        "a.yaml": 'trtexec_args: ["--fp16"]  # warning trtexec-flag\ntrain_args: ["--fp16"]',
        "options.py": 'EXTRA = ["--best"]  # warning trtexec-flag',
        "train.py": 'EXTRA = ["--fp16"]',
        "a.py": 'import subprocess, options\nsubprocess.run(["trtexec", *options.EXTRA])',
        "a.cpp": 'string c = "trtexec " + p;\nc += " --int8";  // warning trtexec-flag\nsystem(c.c_str());',
        "a.ps1": '$a = @("--onnx=a", "--fp16")  # error trtexec-flag\n& trtexec.exe @a\n',
    },
    "pins with no bound": {
        "Dockerfile": "RUN apt-get install -y tensorrt-dev  # warning unbounded-pin",
        "l4t/Dockerfile": "FROM l4t-base\nRUN apt-get install -y tensorrt-dev",
        "a.sh": 'PACKAGES="numpy tensorrt-cu12"  # warning unbounded-pin\npip install $PACKAGES',
        "Makefile": "all:\n\t$(PIP) install tensorrt-cu12  # warning unbounded-pin",
    },
    "dependent libraries": {
        "a/requirements.txt": 'torch-tensorrt==2.6.0; sys_platform == "linux"  # error held-back',
        "b/requirements.txt": 'torch-tensorrt==2.6.0; platform_machine == "aarch64"  # warning held-back',
        "a.sh": "wget host/torch_tensorrt-2.6.0-cp310-cp310-linux_x86_64.whl  # error held-back",
    },
    "DLA through another library": {"a.py": "CreateConfig(use_dla=True)  # warning unsupported-platform"},
    "a guard that leaves one value": {
        "a.py": TRT
        + """
def f(config, precision):
    if int(trt.__version__.split(".")[0]) >= 11 and precision != "fp32":
        raise ValueError(precision)
    if precision == "fp16":
        config.set_flag(trt.BuilderFlag.FP16)
    if precision == "fp32":
        config.set_flag(trt.BuilderFlag.OBEY_PRECISION_CONSTRAINTS)  # error
"""
    },
    "a flag that a helper looks up": {
        "a.py": TRT
        + """
def enable(config, name):
    config.set_flag(getattr(trt.BuilderFlag, name))  # error removed
def build(config):
    enable(config, "FP16")
"""
    },
    "a guard that resets the option": {
        "a.py": TRT
        + """
NEW = not hasattr(trt.BuilderFlag, "FP16")
def converts(config, half):
    if half and NEW:
        convert_to_fp16()
        half = False
    if half:
        config.set_flag(trt.BuilderFlag.FP16)
def falls_back(config, precision):
    if precision == "fp16" and NEW:
        precision = "fp32"
    if precision == "fp16":
        config.set_flag(trt.BuilderFlag.FP16)  # warning precision-dropped
def keeps_it(config, half):
    if half and NEW:
        half = True
    if half:
        config.set_flag(trt.BuilderFlag.FP16)  # error
"""
    },
    "a version that another package looks up": {
        "a.py": TRT
        + """
from company import lazy, versions
def f(engine: trt.ICudaEngine):
    if lazy.load("tensorrt").__version__.startswith("10."):
        return engine.device_memory_size
    if versions.of("tensorrt") < (10, 1):
        return engine.device_memory_size  # warning
"""
    },
    "the output of a layer of unknown type": {
        "a.py": TRT + "def f(layer):\n    o = layer.get_output(0)\n    o.dtype = trt.float16  # warning readonly"
    },
    "the overrides of a lost class": {
        "a.cpp": """
            #include <NvInfer.h>
            class Calibrator : public nvinfer1::IInt8EntropyCalibrator2 {  // error
              int getBatchSize() const noexcept override;  // error
              int count() const;
            };
            class Other : public Base { int size() const override; };
        """
    },
    "a lost struct that is passed whole": {
        "a.cpp": """
            #include <NvInferPluginUtils.h>
            nvinfer1::plugin::DetectionOutputParameters kept;  // error
            void save(int other) {
              write(kept);  // error
              write(other);
            }
        """
    },
    "a version from outside Python": {
        "a.py": """
            import subprocess
            def build(core):
                trt_version = parse(core.Version())
                arguments = ["trtexec"]
                if trt_version < (11, 0, 0):
                    arguments.append("--fp16")
                if (8, 6) <= trt_version:
                    arguments.append("--int8")  # error trtexec-flag
                subprocess.run(arguments)
        """
    },
    "a version flag that starts as false": {
        "a.py": TRT
        + """
class Model:
    def __init__(self):
        self.trt11 = False
    def load(self, engine: trt.ICudaEngine):
        self.trt11 = not hasattr(engine, "device_memory_size")
    def size(self, engine: trt.ICudaEngine):
        return engine.device_memory_size_v2 if self.trt11 else engine.device_memory_size
"""
    },
    "a field that holds a version test": {
        "a.py": TRT
        + """
class Flags:
    V2: bool = False
FLAGS = Flags()
FLAGS.V2 = hasattr(trt.ICudaEngine, "device_memory_size_v2")
""",
        "b.py": """
            from a import FLAGS, trt
            def f(engine: trt.ICudaEngine):
                return engine.device_memory_size_v2 if FLAGS.V2 else engine.device_memory_size
        """,
    },
    "a branch for a release older than the source": {
        "a.py": TRT
        + """
from company import is_trt_10
def f(engine: trt.ICudaEngine):
    if not is_trt_10():
        print(engine.num_bindings)
        print(engine.device_memory_size)  # warning
"""
    },
    "stubs of TensorRT": {"stubs/tensorrt/__init__.pyi": "from tensorrt.tensorrt import IAlgorithm"},
    "a switch for TensorRT-RTX": {
        "a.py": TRT
        + """
def f(config, settings):
    if settings.USE_TENSORRT_RTX:
        return config.int8_calibrator
    return config.int8_calibrator  # error
"""
    },
    "objects that are not TensorRT's": {
        "a.py": TRT + "from unittest import mock\nengine = mock.MagicMock()\nengine.get_binding_name = str",
        "c.py": 'trt = mod.lazy_import("tensorrt")\ntrt.is_installed()',
        "b.py": "def f(builder):\n    builder.add_convolution(1)",
    },
    "a flag that follows the type of an input": {
        "a.py": TRT
        + """
def f(network, config, kind):
    network.add_input("x", kind, [1])
    if kind == trt.float16 and hasattr(trt.BuilderFlag, "FP16"):
        config.set_flag(trt.BuilderFlag.FP16)
"""
    },
    "names that nothing loads or installs": {
        "a.py": 'UNUSED_LIBS = (\n"libnvinfer.so.10",\n)\nensure_backend_requirements(checker, "tensorrt")',
        "a.sh": "sed -i 's/libnvinfer.so.10/libnvinfer.so/' a\npip install 'tensorrt-cu12<12' --pre tensorrt-cu12",
        "a.cpp": """
            #if NV_TENSORRT_VERSION >= 110000 || defined(OTHER)
            auto library = dlopen(name, 0);
            #else
            auto library = dlopen("libnvinfer.so.10", 0);
            #endif
            #if defined(TRT_MAJOR_RTX) && NV_TENSORRT_VERSION >= 10100
            #endif
        """,
    },
    "names in messages and in sample data": {
        "a.cpp": """
            const char* kHalf = "trt_fp16_enable";
            void f() { throw std::runtime_error("this needs trt_dla_enable=true"); }
        """,
        "CMakeLists.txt": 'message(FATAL_ERROR "Give a folder, such as /opt/TensorRT-8.4")',
        "a.sh": 'echo "CUDA_ARCH: 87"\necho "TRT_VERSION=10.3" >> "$GITHUB_ENV"  # warning stale-pin',
        "test_a.py": 'libraries = ["libnvinfer.so.10"]\nheader.write_text(f"#define NV_TENSORRT_MAJOR {major}")',
        "test_b.py": 'ctypes.CDLL("libnvinfer.so.10")  # error library-name',
        "vendor/onnx/backend/test/data/a/model.onnx": "",
    },
    "version macros for a build without TensorRT": {
        "a.cpp": """
            #ifdef WITH_GPU
            #include <NvInfer.h>
            #else
            #define NV_TENSORRT_MAJOR 10
            #endif
            #if NV_TENSORRT_MAJOR < 11
            nvinfer1::IInt8Calibrator* calibrator;
            #endif
        """,
        "setup.py": 'setup(packages=["torch_tensorrt"])',
    },
    "a project's own adaptor header": {
        "version.h": "#define MY_TRT_VERSION_BELOW(major) \\\n  (NV_TENSORRT_MAJOR < major)",
        "NvInferAdaptor.h": """
            #include <NvInfer.h>
            #include "generated.h"
            namespace nvinfer1 { using SliceMode = SampleMode; }
            #if MY_TRT_VERSION_BELOW(11)
            nvinfer1::IInt8Calibrator* older;
            #endif
            nvinfer1::IInt8Calibrator* always;  // error
        """,
        "a.cpp": '#include "NvInferAdaptor.h"\nauto mode = nvinfer1::SliceMode::kFILL;\n'
        "auto own = SliceMode::kDEFAULT;",
    },
    "what uv is told of other packages": {
        "pyproject.toml": '[[tool.uv.dependency-metadata]]\nname = "tensorrt"\nrequires-dist = ["tensorrt-cu13"]'
    },
    "a comparison with an option's name": {"a.cpp": 'bool f(std::string key) { return key == "trt_fp16_enable"; }'},
    "a table of options in another module": {
        "options.py": 'MODES = {"half": ["--fp16"]}  # warning trtexec-flag',
        "a.py": 'import subprocess, options\nsubprocess.run(["trtexec", *options.MODES[mode]])',
    },
    "Polygraphy imported by name": {
        "a.py": 'backend = mod.lazy_import("polygraphy.backend.trt")\nbackend.CreateConfig(fp16=True)  # error'
    },
}


@pytest.mark.parametrize("name", FROM_8)
def test_from_8(check, name):
    check(FROM_8[name], "8.6", "10.16")


@pytest.mark.parametrize("name", FROM_10)
def test_from_10(check, name):
    check(FROM_10[name], "10.7", "11.0")


SWITCHED = """
#include <NvInfer.h>
void f(nvinfer1::IBuilderConfig* config) {
#ifdef HALF
  config->setFlag(nvinfer1::BuilderFlag::kFP16);  // error
#endif
#ifdef QUANTIZED
  config->setFlag(nvinfer1::BuilderFlag::kINT8);  // warning
#endif
#if !defined(NO_CALIBRATION) && !defined(_WIN32)
  config->setInt8Calibrator(nullptr);  // error
#endif
}
"""
BUILDS = {
    "Make's conditions": {
        "Makefile": "H ?= 1\nifeq ($(H), 1)\n  CXXFLAGS += -DHALF\nelse\n  CXXFLAGS += -DQUANTIZED\nendif"
    },
    "a cached variable": {
        "CMakeLists.txt": 'set(Q OFF CACHE BOOL "")\nif(NOT Q)\nadd_definitions(-DHALF)\nelse()\n'
        "add_definitions(-DQUANTIZED)\nendif()"
    },
    "a configured header": {
        "CMakeLists.txt": 'option(HALF "" ON)\noption(QUANTIZED "" OFF)\nconfigure_file(config.h.in config.h)',
        "config.h.in": "#cmakedefine HALF\n#cmakedefine QUANTIZED",
    },
    "Meson": {"meson.build": "add_project_arguments('-DHALF', language: 'cpp')"},
}


@pytest.mark.parametrize("name", BUILDS)
def test_what_the_default_build_compiles_is_an_error(check, name):
    check({"a.cpp": SWITCHED, **BUILDS[name]})


def test_an_opt_out_that_the_build_may_define_leaves_a_doubt(check):
    build = "add_definitions(-DHALF)\nif(UNKNOWN)\nadd_definitions(-DNO_CALIBRATION)\nendif()"
    check({"a.cpp": SWITCHED.replace("nullptr);  // error", "nullptr);  // warning"), "CMakeLists.txt": build})


def test_the_gpu_of_a_served_engine(check):
    config = 'backend: "tensorrt"\ncc_model_filenames { key: "7.0" value: "a.plan" }  # warning unsupported-platform'
    check({"config.pbtxt": config}, "10.4", "10.5")


def test_plain_tensorrt_is_no_switch_if_the_source_has_that_cuda_too(check):
    check({"requirements.txt": "cupy-cuda12x\ntensorrt>=10,<12"}, "10.16", "11.0")


@pytest.mark.parametrize("variant", ["tensorrt", "trt", "onnx", "engine", "build", "cu", "py", "cuda12.trt"])
def test_a_dockerfile_is_one_whatever_its_variant_is_called(scan, variant):
    result = scan({f"Dockerfile.{variant}": "FROM nvcr.io/nvidia/deepstream:7.0-gc-triton-devel\n"})
    assert [one.rule for one in result.findings] == ["held-back"]


@pytest.mark.parametrize("name", ["Makefile.trt", "makefile.tensorrt", "dockerfile.onnx"])
def test_so_is_a_makefile_or_a_name_in_lower_case(scan, name):
    assert [one.rule for one in scan({name: "RUN cp libnvinfer.so.10 out\n"}).findings] == ["library-name"]


def test_an_empty_lock_file_is_a_gap(scan):
    assert scan({"Pipfile.lock": ""}).verdict is Verdict.INCOMPLETE


ENTRY = '[[package]]\nname = "tensorrt"\nversion = "11.0.0.114"\n'
PIN = "tensorrt==11.0.0.114"
WHOLE_AND_DAMAGED = {
    "environment.yml": (f"dependencies:\n  - pip: [{PIN}]\n", "  - pip: [numpy"),
    "pyproject.toml": (f'[project]\ndependencies = ["{PIN}"]\n', "[tool"),
    "setup.cfg": (f"[options]\ninstall_requires =\n  {PIN}\n", "stray"),
    "requirements.txt": (f"{PIN}\n", "<<<<<<< HEAD\nnumpy\n"),
    "uv.lock": (ENTRY + '[[package]]\nname = "other"\n' * 2000, 'version = "1'),
    "Pipfile.lock": ('{"default": {"tensorrt": {"version": "==11.0.0.114"}}}', "}"),
    "devcontainer.json": ('{"name": "tensorrt", // A comment.\n}', "{"),
    "a.vcxproj": ("<Project>nvinfer_11.lib</Project>", "<Item"),
    "config.pbtxt": ('backend: "tensorrt"\n', "max_batch_size:"),
}


@pytest.mark.parametrize("name", WHOLE_AND_DAMAGED)
def test_a_damaged_file_that_names_tensorrt_is_a_gap(scan, name):
    whole, damage = WHOLE_AND_DAMAGED[name]
    assert scan({name: whole}).verdict is Verdict.COMPATIBLE
    result = scan({name: whole + damage})
    assert (result.verdict, [f"{name}: " in gap for gap in result.gaps]) == (Verdict.INCOMPLETE, [True])


def test_what_a_damaged_file_still_shows_is_reported(scan):
    result = scan({"pyproject.toml": '[project]\ndependencies = ["torch-tensorrt==2.6.0"]\n[tool'})
    assert (result.verdict, "not valid TOML" in result.gaps[0]) == (Verdict.BREAKS, True)


def test_a_template_is_not_damaged(scan):
    assert scan({"pod.yaml": "name: {{ .Name }}-tensorrt\n{{- end }}"}).gaps == ()


def test_fix_renames_a_lost_type_but_not_the_uses_of_its_fields(scan, tmp_path):
    scan(FROM_8["a field of a lost type"])
    fix([tmp_path], parse_release("8.6"), parse_release("10.16"))
    assert "InterpolationMode mode;" in (tmp_path / "layers.h").read_text()
    assert "use(resize->mode);" in (tmp_path / "a.cpp").read_text()

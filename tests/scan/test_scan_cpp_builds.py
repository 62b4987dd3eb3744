"""C++ whose fate depends on more than one name: declared types, instantiations, macros and other files."""

import pytest

TRT = "#include <NvInfer.h>\nusing namespace nvinfer1;\n"


def test_extents_against_declared_types(check):
    code = """
        void launch(float* out, int const* __restrict__ sides, int rank);
        void wide(const int64_t* sides);
        void either(const int* sides); void either(const int64_t* sides);
        void grow(int& side);
        int limit(); struct Shape { Shape(const int* sides, int rank); };
        template <typename T> T divUp(T a, T b) { return (a + b - 1) / b; }
        const int* sides(const Dims& dims) { return dims.d; }  // error dims-width
        void f(PluginTensorDesc const* in, Dims dims, int cap, int64_t big, const int* p, Own own, void* raw) {
            launch(nullptr, in[0].dims.d, 4);  // error dims-width
            launch(nullptr, &dims.d[1], 3);  // error dims-width
            launch(nullptr, dims.d + 1, 3);  // error dims-width
            launch(nullptr, own.d, dims.d[0]);
            wide(dims.d); either(dims.d);
            grow(dims.d[0]);  // error dims-width
            p = dims.d;  // error dims-width
            auto rows = dims.d[0];
            std::max(rows * 2, cap);  // error dims-width
            std::clamp(dims.d[0], 1, cap);  // error dims-width
            std::min({cap, in->dims.d[2]});  // error dims-width
            divUp(dims.d[1], 32);  // error dims-width
            std::max(dims.d[0], big); std::max(dims.d[0], dims.d[1]); std::max((int)dims.d[0], cap);
            int copy[8]; memcpy(copy, dims.d, sizeof(copy));  // warning dims-width
            std::swap(cap, dims.d[0]);  // error dims-width
            std::max<int>(dims.d[0], cap);
            memcpy(raw, &dims.d[1], 2 * sizeof(int32_t));  // warning dims-width
            memcpy(&dims.d[0], raw, dims.nbDims * 4);  // warning dims-width
            memcpy(raw, &dims.d[1], 2 * sizeof(int64_t));
            size_t bytes = dims.nbDims * sizeof(uint32_t);
            memcpy(dims.d, raw, bytes);  // warning dims-width
            std::vector<int> sides;
            std::min(sides[0], dims.d[0]);  // error dims-width
            std::min(limit(), dims.d[0]);  // error dims-width
            Shape shape(dims.d, 2);  // error dims-width
            PluginField("sides", dims.d, PluginFieldType::kINT32, 4);  // warning dims-width
        }
    """
    check({"a.cpp": TRT + "struct Own { int d[4]; };" + code}, "8.6", "10.16")


DELETER = "struct Drop { template <class U> void operator()(U* p) const { p->destroy(); } };"


@pytest.mark.parametrize(
    ("deleter", "use", "mark"),
    [
        (DELETER, "std::unique_ptr<IBuilder, Drop> builder;", "error"),
        (DELETER, "template <class T> using Own = std::unique_ptr<T, Drop>;\nOwn<ICudaEngine> engine;", "error"),
        (
            DELETER,
            "template <class T> std::shared_ptr<T> share(T* p) { return std::shared_ptr<T>(p, Drop()); }\n"
            "void f(IRuntime* runtime) { share(runtime); }",
            "error",
        ),
        ("template <class T> void drop(T*& p) { p->destroy(); }", "void f(IRuntime* r) { drop(r); }", "error"),
        ("auto drop = [](auto* p) { p->destroy(); };", "void f(IRuntime* r) { drop(r); }", "error"),
        ("#define DROP(p) (p)->destroy()", "void f(IRuntime* r) { DROP(r); }", "error"),
        (DELETER, "void f(IBuilder* b) { std::unique_ptr<IPluginV2, Drop> plugin; }", "warning"),
        (DELETER, "#ifdef OLD\nstd::unique_ptr<IBuilder, Drop> builder;\n#endif", "warning"),
    ],
)
def test_a_deleter_is_an_error_once_it_is_instantiated(check, deleter, use, mark):
    check({"own.h": f"{TRT}{deleter}  // {mark}\n", "a.cpp": f'#include "own.h"\n{use}\n'}, "8.6", "10.16")


@pytest.mark.parametrize(
    ("files", "on", "off"),
    [
        ({"options.h": "#ifndef FAST\n#define FAST 1\n#endif\n"}, "error", "warning"),
        ({"options.h": "#if !defined(FAST)\n#define FAST 0\n#endif\n"}, "warning", "error"),
        ({"CMakeLists.txt": 'option(F "" ON)\nif(F)\n  add_definitions(-DFAST)\nendif()\n'}, "error", "warning"),
        ({"CMakeLists.txt": 'option(F "" OFF)\nif(F)\n  add_definitions(-DFAST)\nendif()\n'}, "warning", "error"),
        ({"CMakeLists.txt": "if(F)\n  add_definitions(-DFAST)\nendif()\n"}, "warning", "warning"),
        ({"CMakeLists.txt": 'set(CMAKE_CXX_FLAGS "${CMAKE_CXX_FLAGS} -DFAST")'}, "error", "warning"),
        ({"CMakeLists.txt": 'option(F "" ON)\nadd_compile_definitions($<$<BOOL:${F}>:FAST>)'}, "error", "warning"),
        ({"Makefile": "ON ?= 1\nCXXFLAGS += -DFAST=$(ON)\n"}, "error", "warning"),
        ({"options.h": "// #define FAST 1\n"}, "warning", "error"),
        ({"CMakeLists.txt": "add_library(a a.cpp)\ntarget_compile_definitions(a PUBLIC FAST=1)\n"}, "error", "warning"),
        ({"Makefile": "CXXFLAGS += -O2 -DFAST\n"}, "error", "warning"),
    ],
)
def test_what_the_default_build_compiles_is_an_error(check, files, on, off):
    code = f"""
        #include "options.h"
        bool f(nvinfer1::IBuilder* builder) {{
        #if FAST
            return builder->platformHasFastFp16();  // {on}
        #else
            return builder->platformHasTf32();  // {off}
        #endif
        }}
    """
    check({"a.cpp": code, **files})


def test_the_members_of_a_removed_type(check):
    header = "struct Own { int topK; };\nclass Nms { nvinfer1::plugin::NMSParameters kept; };  // error\n"
    code = """
        #include "a.h"
        int Nms::f(nvinfer1::plugin::NMSParameters given) {  // error
            return kept.topK;  // error removed
        }
        int g(Own given) { return given.topK; }
    """
    check({"a.h": header, "a.cpp": code})


def test_standard_headers_that_came_with_the_parser(check):
    files = {
        "own.h": "#include <NvOnnxParser.h>\n#include <cstdio>\n",
        "a.cpp": '#include "own.h"\nstd::string name;  // warning lost-include\n',
        "b.cpp": '#include "own.h"\n#include <iostream>\nstd::string name;\n',
        "c.cpp": '#include "own.h"\n#include <opencv2/core.hpp>\nstd::vector<int> sides;\n',
        "d.cpp": "#include <NvInferConsistency.h>  // warning removed\n",
    }
    check(files, "10.4", "11.0")


@pytest.mark.parametrize(("parser", "mark"), [("struct Own : public nvonnxparser::IParser {};", ""), ("", "// error")])
def test_a_header_that_the_project_implements_is_its_own(check, parser, mark):
    files = {
        "NvOnnxParser.h": "namespace nvonnxparser { class IParser { virtual bool supportsModel(); }; }",
        "a.cpp": f'#include "NvOnnxParser.h"\n{parser}\n'
        f"void f(nvonnxparser::IParser* p) {{ p->supportsModel(); }} {mark}",
    }
    check(files)


@pytest.mark.parametrize(
    ("target", "other", "mark"),
    [("10.1", "", ""), ("10.2", "", "// warning"), ("10.8", "", "// error"), ("10.8", "void* getCreators() {}", "")],
)
def test_the_entry_point_of_a_plugin_library(check, target, other, mark):
    code = f'extern "C" IPluginCreator* const* getPluginCreators(int& n) {{ return all; }} {mark}\n'
    check({"a.cpp": TRT + code, "b.cpp": other}, "8.6", target)


def test_a_handle_that_is_null(check):
    code = """
        void A::attachToContext(cudnnContext* dnn, cublasContext* blas, IGpuAllocator*) noexcept {
            (void)blas;
            cudnnSetStream(dnn, 0);  // warning plugin-handle
        }
        void B::attachToContext(cudnnContext*, cublasContext* blas, IGpuAllocator*) noexcept {
            if (blas == nullptr) cublasCreate(&blas);
        }
    """
    check({"a.cpp": TRT + code}, "8.6", "10.8")


@pytest.mark.parametrize(
    ("other", "mark"),
    [("", "error"), ("void g(IOptimizationProfile* p) { p->setShapeValues(a, b, c, d); }", "warning")],
)
def test_the_int32_getter_returns_null_unless_the_project_sets_int32(scan, other, mark):
    code = "auto f(ICudaEngine* engine) { return engine->getProfileTensorValues(name, 0, which); }\n"
    assert scan({"a.cpp": TRT + code + other}, "10.8", "10.11").active[0].severity == mark


@pytest.mark.parametrize(
    ("instead", "mark"),
    [
        ('puts("FP32");', "// warning precision-dropped"),
        ("return 0;", "// warning precision-dropped"),
        ("throw 1;", ""),
        ("return 1;", ""),
    ],
)
def test_a_precision_that_only_the_source_compiles(check, instead, mark):
    code = f"""
        void f(IBuilderConfig* config) {{
        #if NV_TENSORRT_MAJOR < 11
            config->setFlag(BuilderFlag::kFP16); {mark}
        #else
            {instead}
        #endif
        #if 0
            config->setFlag(BuilderFlag::kINT8);
        #endif
        }}
    """
    check({"a.cpp": TRT + code})


def test_a_macro_that_brings_tensorrt_in_is_defined(check):
    code = """
        #ifdef USE_TENSORRT
        #include <NvInfer.h>
        bool f(nvinfer1::IBuilder* builder) {
            assert(getInferLibVersion() / 100 == NV_TENSORRT_VERSION / 100);
        #ifdef USE_HALF
            builder->platformHasFastFp16();  // warning
        #endif
            return builder->platformHasTf32();  // error
        }
        #endif
    """
    check({"a.cpp": code})


def test_overrides_in_exported_classes(check):
    code = """
        class OWN_API Plugin : public IPluginV2Ext {
            bool canBroadcastInputAcrossBatch(int32_t) const noexcept override;  // error
            void destroy() noexcept override;
        };
        class Settings : public nvonnxparser::IOnnxConfig {
            void destroy() noexcept override;  // error
        };
    """
    check({"a.h": TRT + code}, "8.6", "11.0")


LOGGING = '#include "NvInferRuntimeCommon.h"\nstruct Log : nvinfer1::ILogger {};\n'
PARSING = "#include <NvOnnxParser.h>\nstd::vector<int> sizes;\n"


@pytest.mark.parametrize(
    ("header", "first", "source", "target"),
    [(LOGGING, "<NvInfer.h>", "8.6", "10.16"), (PARSING, "<vector>", "10.16", "11.0")],
)
@pytest.mark.parametrize(
    ("files", "is_lost"),
    [
        ({"a.cpp": ("FIRST", '"h.h"')}, False),
        ({"a.cpp": ('"own.h"', '"h.h"'), "own.h": ("FIRST",)}, False),
        ({"a.cpp": ("FIRST", '"own.h"'), "own.h": ('"h.h"',)}, False),
        ({"a.cpp": ('"h.h"', "FIRST")}, True),
        ({"a.cpp": ("FIRST", '"h.h"'), "b.cpp": ('"h.h"',)}, True),
        ({"a.cpp": ("FIRST", '"own.h"'), "b.cpp": ('"own.h"',), "own.h": ('"h.h"',)}, True),
        ({}, True),
    ],
)
def test_a_header_may_count_on_what_all_its_includers_include_first(
    scan, header, first, source, target, files, is_lost
):
    texts = {name: "".join(f"#include {one}\n" for one in ones).replace("FIRST", first) for name, ones in files.items()}
    result = scan({"h.h": header, **texts}, source, target)
    assert any(one.rule == "lost-include" for one in result.findings) is is_lost


@pytest.mark.parametrize(
    ("header", "first", "source", "target"),
    [(LOGGING, "<NvInfer.h>", "8.6", "10.16"), (PARSING, "<vector>", "10.16", "11.0")],
)
@pytest.mark.parametrize(("switch", "is_lost"), [("PROFILING", True), ("USE_TENSORRT", False)])
def test_a_header_cannot_count_on_what_an_earlier_one_only_may_include(
    scan, header, first, source, target, switch, is_lost
):
    files = {
        "h.h": header,
        "own.h": f'#ifdef {switch}\n#include "deeper.h"\n#endif\n',
        "deeper.h": f'#include "own.h"\n#include {first}\n',
        "a.cpp": '#include "own.h"\n#include "h.h"\n#ifdef USE_TENSORRT\n#include <NvInferRuntime.h>\n#endif\n',
    }
    assert any(one.rule == "lost-include" for one in scan(files, source, target).findings) is is_lost


def test_the_switch_for_tensorrt_may_stand_in_the_files_own_header(check):
    header = "#ifdef APP_HAS_TENSORRT\n#include <NvInfer.h>\n#endif\n"
    code = """
        #include "backend.h"
        #ifdef APP_HAS_TENSORRT
        auto half = nvinfer1::BuilderFlag::kFP16;  // error removed
        #endif
        #ifdef APP_HAS_INT8
        auto narrow = nvinfer1::BuilderFlag::kINT8;  // warning removed
        #endif
    """
    check({"backend.h": header, "backend.cpp": code})

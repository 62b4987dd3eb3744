import textwrap

import pytest

from trtcompat.findings import Severity
from trtcompat.releases import parse_release
from trtcompat.scan import scan_paths

HEAD = """\
import tensorrt as trt


def run(builder: trt.Builder, config: trt.IBuilderConfig, network: trt.INetworkDefinition,
        engine: trt.ICudaEngine, context: trt.IExecutionContext, x, s):
"""
EXPLICIT = "builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH))"
FLAGS = "trt.NetworkDefinitionCreationFlag"
GUARDED = f'1 << int({FLAGS}.EXPLICIT_BATCH) if hasattr({FLAGS}, "EXPLICIT_BATCH") else 0'
POOL = "trt.MemoryPoolType.WORKSPACE"

TO_10 = {
    "config.max_workspace_size = 1 << 30  # 1 GiB": f"config.set_memory_pool_limit({POOL}, 1 << 30)  # 1 GiB",
    "config.max_workspace_size = (x +\n    1)": f"config.set_memory_pool_limit({POOL}, (x +\n    1))",
    "print(config.max_workspace_size)": f"print(config.get_memory_pool_limit({POOL}))",
    "x = len(engine), engine.num_bindings": "x = engine.num_io_tensors, engine.num_io_tensors",
    "engine.get_binding_shape(0)": "engine.get_tensor_shape(engine.get_tensor_name(0))",
    "engine.get_binding_dtype(name='a')": "engine.get_tensor_dtype('a')",
    "engine.get_location(x)": "engine.get_tensor_location(_trt_tensor_name(engine, x))",
    "engine.get_binding_format(x)": "engine.get_tensor_format(engine.get_tensor_name(x))",
    "[engine.get_binding_shape(b) for b in engine]": "[engine.get_tensor_shape(b) for b in engine]",
    "for b in engine:\n    b = x\n    engine.get_binding_shape(b)": (
        "for b in engine:\n    b = x\n    engine.get_tensor_shape(_trt_tensor_name(engine, b))"
    ),
    "for i in range(2):\n    n = engine.get_binding_name(i)\n    engine.get_binding_shape(i)": (
        "for i in range(2):\n    n = engine.get_tensor_name(i)\n    engine.get_tensor_shape(n)"
    ),
    "for i in range(2):\n    n = engine.get_binding_name(i)\n    i += 1\n    engine.get_binding_format(i)": (
        "for i in range(2):\n    n = engine.get_tensor_name(i)\n    i += 1\n"
        "    engine.get_tensor_format(engine.get_tensor_name(i))"
    ),
    "engine.get_binding_shape(engine.get_binding_index(x))": "engine.get_tensor_shape(x)",
    "s[engine.get_binding_index(x)] = engine['a']": (
        "s[_trt_binding_index(engine, x)] = _trt_binding_index(engine, 'a')"
    ),
    "if engine.binding_is_input('a'): pass": "if engine.get_tensor_mode('a') == trt.TensorIOMode.INPUT: pass",
    "x = not engine.binding_is_input('a')": "x = engine.get_tensor_mode('a') != trt.TensorIOMode.INPUT",
    "x = engine.binding_is_input('a') == s": "x = (engine.get_tensor_mode('a') == trt.TensorIOMode.INPUT) == s",
    "engine.get_profile_shape(0, 'a')[2]": "engine.get_tensor_profile_shape('a', 0)[2]",
    "engine.get_profile_shape(binding='a', profile_index=x)": "engine.get_tensor_profile_shape('a', x)",
    "context.set_binding_shape(0, s)": "context.set_input_shape(context.engine.get_tensor_name(0), s)",
    "context.execute_async_v2(bindings=x, stream_handle=s)": "_trt_execute_async(context, bindings=x, stream_handle=s)",
    "builder.build_engine(network, config).serialize()": "_trt_build_engine(builder, network, config).serialize()",
    f"{EXPLICIT}\nbuilder.max_batch_size = 8": EXPLICIT,
    f"{EXPLICIT}\nif x:\n    builder.max_batch_size = 8": f"{EXPLICIT}\nif x:\n    pass",
    f"{EXPLICIT}\nif x:" + "\n    builder.max_batch_size = 8" * 6: f"{EXPLICIT}\nif x:\n    pass",
    f"{EXPLICIT}\nbuilder.max_batch_size = 8  # why": f"{EXPLICIT}\n# why",
    f"{EXPLICIT}\nx = s * engine.max_batch_size, engine.max_batch_size": f"{EXPLICIT}\nx = s, 1",
    f"{EXPLICIT}\ncontext.execute_async(bindings=x, stream_handle=s)": f"{EXPLICIT}\n_trt_execute_async(context, x, s)",
    f"{EXPLICIT}\ncontext.execute(1, x)": f"{EXPLICIT}\ncontext.execute_v2(x)",
    f"builder.create_network(x | 1 << int({FLAGS}.EXPLICIT_PRECISION))": "builder.create_network(x)",
    "trt.ResizeMode.LINEAR, trt.SliceMode.DEFAULT": "trt.InterpolationMode.LINEAR, trt.SampleMode.STRICT_BOUNDS",
    "c = network.add_convolution(x, 8, (3, 3), s)\nc.stride = (2, 2)": (
        "c = network.add_convolution_nd(x, 8, (3, 3), s)\nc.stride_nd = (2, 2)"
    ),
    'print(f"é {engine.get_binding_shape(0)}")': 'print(f"é {engine.get_tensor_shape(engine.get_tensor_name(0))}")',
}
SIZE = "engine.device_memory_size"
TO_11 = {
    ("10.16", False, EXPLICIT): "builder.create_network(0)",
    ("8.6", False, EXPLICIT): f"builder.create_network({GUARDED})",
    ("8.6", True, EXPLICIT): "builder.create_network(0)",
    ("8.6", False, f"x = s | 1 << int({FLAGS}.EXPLICIT_BATCH)"): f"x = s | ({GUARDED})",
    ("10.16", False, f"x = 0\nx |= 1 << (int)({FLAGS}.EXPLICIT_BATCH)"): "x = 0",
    ("10.16", False, f"x = 0\nx = x | (1 << int({FLAGS}.EXPLICIT_BATCH))"): "x = 0",
    ("8.6", False, "builder.create_network(1)"): f"builder.create_network({GUARDED})",
    ("10.16", False, "builder.create_network(1)"): "builder.create_network(0)",
    ("10.16", False, "builder.create_network(flags=1 << 1)"): (
        f"builder.create_network(flags=1 << int({FLAGS}.STRONGLY_TYPED))"
    ),
    ("10.16", False, f"x = {SIZE} + 1"): f"x = {SIZE}_v2 + 1",
    ("8.6", False, f"x = {SIZE} + 1"): (
        f'x = ({SIZE} if hasattr(trt.ICudaEngine, "device_memory_size") else {SIZE}_v2) + 1'
    ),
    ("10.16", False, "engine.create_execution_context_without_device_memory()"): (
        "engine.create_execution_context(trt.ExecutionContextAllocationStrategy.USER_MANAGED)"
    ),
    ("10.16", False, "x = builder.platform_has_fast_fp16"): 'x = getattr(builder, "platform_has_fast_fp16", True)',
    ("10.16", False, "x = builder.platform_has_fast_int8"): 'x = getattr(builder, "platform_has_fast_int8", True)',
    ("10.16", True, "x = engine.has_implicit_batch_dimension"): "x = False",
}
LEFT = {
    "builder.create_network()\nbuilder.max_batch_size = 8": "implicit batch",
    f"builder.create_network(1 << int({FLAGS}.EXPLICIT_BATCH) if x else 0)\nbuilder.max_batch_size = 8": "implicit",
    "x = engine.max_batch_size": "implicit batch",
    "context.execute_async(4, x, s)": "implicit batch",
    f"{EXPLICIT}\nbuilder.max_batch_size = x.pop()": "may have an effect",
    f"{EXPLICIT}\ncontext.execute(s.pop(), x)": "may have an effect",
    "context.set_optimization_profile_async(1, s)\ncontext.set_binding_shape(2, x)": "several optimization profiles",
    "context.execute_async_v2(x, s, input_consumed=x)": "the event",
    "context.set_binding_shape(*x)": "unpacked",
    "context.set_binding_shape(shape=s, binding=0)": "not the first",
    "engine.create_execution_context().get_binding_shape(0)": "exactly once",
    "config.max_workspace_size *= 2": "this kind of use",
    "filter(engine.binding_is_input, x)": "this kind of use",
    "engine.get_profile_shape(0,  # first\n    'a')": "drop a comment",
    "name = engine.get_tensor_name(0)\nengine.get_profile_shape(name, 0)": "it was wrong already",
    "print(f'{engine.num_bindings=}')": "prints the code",
    "config.DLA_core = 0\nbuilder.build_engine(network, config)": "DLA",
    "config.set_flag(trt.BuilderFlag.STRICT_TYPES)": "three flags",
}


def program(body):
    return HEAD + textwrap.indent(body, "    ") + "\n"


def body_of(code):
    return textwrap.dedent(code.partition("x, s):\n")[2]).removesuffix("\n")


def assert_clean_on(folder, source, target):
    found = scan_paths([folder], parse_release(source), parse_release(target))
    assert (found.complete, [one for one in found.active if one.severity is not Severity.NOTE]) == (True, [])


def test_rewrites_from_8_to_10_hold_on_both(fix):
    fixed = fix({f"{at}/m.py": program(old) for at, old in enumerate(TO_10)})
    assert {old: body_of(fixed[f"{at}/m.py"]) for at, old in enumerate(TO_10)} == TO_10
    assert_clean_on(fixed.folder, "8.6", "10.16")
    assert_clean_on(fixed.folder, "10.16", "8.6")


@pytest.mark.parametrize(("source", "drop_old", "old"), TO_11)
def test_rewrites_to_11(fix, source, drop_old, old):
    fixed = fix({"m.py": program(old)}, source, "11", drop_old=drop_old)
    assert body_of(fixed["m.py"]) == TO_11[source, drop_old, old]
    assert_clean_on(fixed.folder, source, "11")
    if not drop_old:
        assert_clean_on(fixed.folder, "11", source)


@pytest.mark.parametrize("old", LEFT)
def test_what_cannot_be_shown_safe_stays_an_error(fix, old):
    fixed = fix({"m.py": program(old)})
    assert (body_of(fixed["m.py"]), len(fixed.errors)) == (old, 1)
    assert LEFT[old] in fixed.reasons


def test_the_rest_of_the_project_can_show_that_engines_have_an_explicit_batch(fix):
    files = {"m.py": program("context.execute(1, x)"), "build.sh": "trtexec --onnx=m.onnx --saveEngine=m.plan\n"}
    assert fix({**files, "other.py": program("builder.create_network()")}, write=False).errors
    assert body_of(fix({**files, "other.py": ""})["m.py"]) == "context.execute_v2(x)"


def test_a_wrapper_with_tensorrts_names_is_not_rewritten(fix):
    wrapper = "class Engine:\n    def get_binding_shape(self, i): ...\n"
    user = "import tensorrt\ndef f(engine):\n    return engine.get_binding_shape(0)\n"
    assert fix({"user.py": user}, write=False).errors == []
    fixed = fix({"wrapper.py": wrapper})
    assert fixed["user.py"] == user
    assert "a class of the project" in fixed.reasons


def test_a_setting_of_the_projects_own_is_not_rewritten(fix):
    own = "class Options:\n    max_workspace_size: int = 0\n"
    user = "import tensorrt as trt\ndef f(config):\n    config.max_workspace_size = 1\n"
    assert fix({"own.py": own, "user.py": user})["user.py"] == user


@pytest.mark.parametrize(
    ("head", "new"),
    [
        ("import tensorrt", "== tensorrt.TensorIOMode.INPUT"),
        ("from tensorrt import Runtime", '.name == "INPUT"'),
        ("from typing import TYPE_CHECKING\nif TYPE_CHECKING:\n    import tensorrt as trt", '.name == "INPUT"'),
        ("def g():\n    import tensorrt as trt", '.name == "INPUT"'),
    ],
)
def test_new_code_uses_only_a_name_of_the_package_that_is_there(fix, head, new):
    assert fix({"m.py": f"{head}\ndef f(engine):\n    return engine.binding_is_input('a')\n"})["m.py"].endswith(
        new + "\n"
    )


def test_a_helper_is_added_once_after_the_imports_in_the_files_own_style(fix):
    code = '"""Doc."""\nfrom __future__ import annotations\nimport tensorrt as rt\ndef f(builder: rt.Builder, n, c):\n'
    fixed = fix({"m.py": (code + "\tbuilder.build_engine(n, c)\n" * 2).encode()})["m.py"]
    assert fixed.count("def _trt_build_engine") == 1
    assert "as rt\n\n\ndef _trt_build_engine" in fixed
    assert "\n\timport tensorrt as trt\n" in fixed
    assert "(plan)\n\n\ndef f(" in fixed
    assert "    " not in fixed


def test_ignored_lines_and_code_for_the_old_release_stay(fix):
    body = 'engine.num_bindings  # trtcompat: ignore\nif trt.__version__.startswith("8."):\n    engine.num_bindings'
    assert fix({"m.py": program(body)}).result.files == ()

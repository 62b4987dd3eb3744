import ast
import re
import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest

from trtcompat.matrix import load_matrix
from trtcompat.releases import parse_release
from trtcompat.scan import scan_paths

HEAD = "import tensorrt as trt\n\n\ndef build(builder: trt.Builder, config, network, parser, path, args, half):\n"
FLAG = "config.set_flag(trt.BuilderFlag.FP16)"
HAS = 'hasattr(trt.BuilderFlag, "FP16")'
LOAD = "parser.parse_from_file(path)"
FAST = "builder.platform_has_fast_fp16"
LOOKUP = "args.get('half', True)"
INT8 = "config.set_flag(trt.BuilderFlag.INT8)"


def loading(wanted="", helper="_trt_model_to_build"):
    return f'parser.parse_from_file({helper}(path, "fp16"{wanted and ", wanted="}{wanted}))'


BIT = "config.flags |= 1 << int(trt.BuilderFlag.FP16)"
BOTH = {
    f"{LOAD}\n{BIT}": f"{loading()}\nif {HAS}:\n    {BIT}",
    f"{LOAD}\n{FLAG}  # fast": f"{loading()}\nif {HAS}:\n    {FLAG}  # fast",
    f"if half and {FAST}:\n    {FLAG}\n{LOAD}": f"if {HAS} and half and {FAST}:\n    {FLAG}\n{loading('half')}",
    f"{LOAD}\nif half or args.p == 16:\n    {FLAG}": (
        f"{loading('(half or args.p == 16)')}\nif {HAS} and (half or args.p == 16):\n    {FLAG}"
    ),
    f"{LOAD}\nif args.get('half', True):\n    {FLAG}": (f"{loading(LOOKUP)}\nif {HAS} and {LOOKUP}:\n    {FLAG}"),
    f"{LOAD}\nif args.fp32:\n    pass\nelif half:\n    {FLAG}": (
        f"{loading('not args.fp32 and half')}\nif args.fp32:\n    pass\nelif {HAS} and half:\n    {FLAG}"
    ),
    f"with open(path, 'rb') as f:\n    parser.parse(f.read())\n{FLAG}": (
        f"with open(_trt_model_to_build(path, \"fp16\"), 'rb') as f:\n    parser.parse(f.read())\nif {HAS}:\n    {FLAG}"
    ),
}
ALONE = {
    f"parser.parse_from_file('m.onnx')\nif {FAST}:\n    {FLAG}": "parser.parse_from_file('m.fp16.onnx')",
    f"{LOAD}\nif half:\n    {FLAG}": loading("half", "_trt_converted_model"),
}
LEFT = {
    FLAG: "exactly one model",
    f"{LOAD}\n{BIT.replace('|=', '=')}": "other flags too",
    f"parser.parse(path.SerializeToString())\n{FLAG}": "exactly one model",
    f"if args:\n    {LOAD}\nelse:\n    fill(network)\n{FLAG}": "not always loaded",
    f"if args:\n    {LOAD}\nelse:\n    {FLAG}": "different branches",
    f"{LOAD}\nhalf = args.half\nif half:\n    {FLAG}": "cannot be repeated",
    **{
        f"{LOAD}\n{change}\nif {LOOKUP}:\n    {FLAG}": "cannot be repeated"
        for change in ("args['half'] = half", "args.update(half)", "settle(args)")
    },
    f"{LOAD}\nif args.wants_half():\n    {FLAG}": "cannot be repeated",
    f"{LOAD}\nif not half:\n    return finish(network)\n{FLAG}": "may build or return",
    f"{LOAD}\nif not half:\n    return\n{FLAG}": "may build or return",
    f"{LOAD}\nfor _ in args:\n    {FLAG}": "loop",
    f"{LOAD}\nnetwork.mark_output(network.get_layer(3).get_output(0))\n{FLAG}": "network's layers",
}


def program(body):
    return HEAD + textwrap.indent(body, "    ") + "\n"


def body_of(code):
    return textwrap.dedent(code.partition("half):\n")[2]).removesuffix("\n")


def recorded(fixed, name="m.onnx"):
    return load_matrix(start=fixed.folder).settings_for(fixed.folder / name, {}).precision


@pytest.mark.parametrize("old", [*BOTH, *ALONE])
def test_the_flag_goes_only_with_a_load_of_the_converted_model(fix, model, old):
    fixed = fix({"b.py": program(old), "m.onnx": model}, "10.16", "11", drop_old=old in ALONE)
    assert body_of(fixed["b.py"]) == (BOTH | ALONE)[old]
    assert (fixed.result.after.findings, recorded(fixed)) == ((), "fp16")


@pytest.mark.parametrize("old", LEFT)
def test_otherwise_the_flag_stays_an_error_and_is_recorded_all_the_same(fix, model, old):
    fixed = fix({"b.py": program(old), "m.onnx": model}, "10.16", "11")
    assert (body_of(fixed["b.py"]), fixed.errors, recorded(fixed)) == (old, ["BuilderFlag.FP16"], "fp16")
    assert LEFT[old] in fixed.reasons
    assert any(f"unless {HAS}" in one.after for one in fixed.result.left)  # Or 10 would build it in FP32.


def test_a_guard_without_the_converted_model_is_still_reported(fix, model):
    fixed = fix({"b.py": program(f"{LOAD}\n{FLAG}"), "m.onnx": model}, "10.16", "11")
    (fixed.folder / "b.py").write_text(fixed["b.py"].replace(loading(), LOAD))
    found = scan_paths([fixed.folder], parse_release("10.16"), parse_release("11")).findings
    assert [one.rule for one in found] == ["precision-dropped"]


def test_with_no_model_to_record_it_for_the_flag_stays(fix):
    fixed = fix({"b.py": program(f"{LOAD}\n{FLAG}")}, "10.16", "11")
    assert (fixed.errors, fixed.result.files) == (["BuilderFlag.FP16"], ())
    assert "no ONNX model" in fixed.reasons


def test_a_model_that_git_ignores_is_recorded_unless_it_is_excluded(fix, model):
    files = {"b.py": program(f"{LOAD}\n{FLAG}"), ".gitignore": "*.onnx\n", "m.onnx": model, "old/m.onnx": model}
    fixed = fix(files, "10.16", "11", exclude=["old/"])
    assert (fixed.errors, fixed.precisions) == ([], {"m.onnx": "fp16"})


SEVERAL = {
    f"{LOAD}\nif half and {FAST}:\n    {FLAG}\nif args and builder.platform_has_fast_int8:\n    {INT8}\n    print()",
    f"if args:\n    {INT8}\nelif half:\n    {FLAG}\n{LOAD}",
    f"{LOAD}\nif half:\n    {FLAG}\nif args:\n    print()\n    {FLAG}\n    {INT8}",
}
AS_FP16 = {"trtcompat.toml": '[model."*.onnx"]\nprecision = "fp16"\n'}


def test_two_precisions_in_one_build_are_left_until_the_user_has_chosen(fix, model):
    fixed = fix({"b.py": program(f"{LOAD}\n{FLAG}\nif args:\n    {INT8}"), "m.onnx": model}, "10.16", "11")
    assert (len(fixed.errors), fixed.result.files) == (2, ())
    assert '`precision = "fp16"` under `[model."*.onnx"]`' in fixed.reasons


@pytest.mark.parametrize("drop_old", [False, True])
@pytest.mark.parametrize("old", sorted(SEVERAL))
def test_then_the_build_loads_the_model_that_its_flags_would_have_made(fix, model, old, drop_old):
    fixed = fix({"b.py": program(old), "m.onnx": model, **AS_FP16}, "10.16", "11", drop_old=drop_old)
    assert (fixed.result.after.findings, fixed.precisions) == ((), {"m.onnx": "fp16"})
    assert {"BuilderFlag.FP16", "BuilderFlag.INT8"} <= {one.subject for one in fixed.result.fixed}
    [call] = re.findall(r"parse_from_file\((.*)\)", body_of(fixed["b.py"]))
    helpers = [one for one in ast.parse(fixed["b.py"]).body if getattr(one, "name", "").startswith("_trt_")]
    names = {"path": str(fixed.folder / "m.onnx"), "trt": SimpleNamespace(BuilderFlag=None)}  # It has no flags, as 11.
    exec(ast.unparse(ast.Module(helpers, [])), names)
    for name in ("m.fp16.onnx", "m.int8.onnx"):
        (fixed.folder / name).touch()
    loaded = [Path(eval(call, names, {"args": int8, "half": half})).stem for int8 in (0, 1) for half in (0, 1)]
    assert loaded == ["m", "m.fp16", "m.int8", "m.int8"]


@pytest.mark.parametrize(
    ("old", "reason"),
    [
        (f"{LOAD}\n{FLAG}\n{INT8}", "always asks for INT8"),
        (f"{LOAD}\n{FLAG}\nif args:\n    {INT8.replace('INT8', 'FP8')}", "does not make FP8"),
        (f"{LOAD}\n{FLAG}\nprint(config.get_flag(trt.BuilderFlag.INT8))", "other than in a plain call"),
        (f"{LOAD}\nif args:\n    {FLAG}\n    {INT8}", "leave a block empty"),
    ],
)
def test_or_all_its_flags_are_left(fix, model, old, reason):
    fixed = fix({"b.py": program(old), "m.onnx": model, **AS_FP16}, "10.16", "11", drop_old=True)
    assert (body_of(fixed["b.py"]), len(fixed.errors), reason in fixed.reasons) == (old, 2, True)


def test_only_the_named_model_is_recorded_and_never_a_converted_or_a_settled_one(fix, model):
    models = dict.fromkeys(("in/a.onnx", "in/b.onnx", "in/b.fp16.onnx", "in/c.onnx"), model)
    files = {**models, "trtcompat.toml": '[model."in/c.onnx"]\nprecision = "fp32"\n'}

    def ask(path):
        return fix({**files, "b.py": program(f"parser.parse_from_file({path})\n{FLAG}")}, "10.16", "11", write=False)

    assert ask("path / 'a.onnx'").precisions == {"in/a.onnx": "fp16"}
    assert ask("path").precisions == {"in/a.onnx": "fp16", "in/b.onnx": "fp16"}
    assert "the precision fp32, not fp16" in ask("'in/c.onnx'").reasons


def test_a_loop_over_models_records_each(fix, model):
    script = "for m in a b; do trtexec --onnx=in/$m.onnx --fp16; done\n"
    fixed = fix({"b.sh": script, **dict.fromkeys(("in/a.onnx", "in/b.onnx", "c.onnx"), model)}, "10.16", "11")
    assert (fixed.errors, fixed.precisions) == ([], {"in/a.onnx": "fp16", "in/b.onnx": "fp16"})


def test_builds_that_want_one_model_in_two_precisions_cannot_both_lose_their_flag(fix, model):
    script = "trtexec --onnx=m.onnx --fp16\ntrtexec --onnx=m.onnx --bf16\n"
    fixed = fix({"b.sh": script, "m.onnx": model}, "10.16", "11")
    assert (fixed.errors, recorded(fixed)) == (["--bf16"], "fp16")


def test_a_pin_and_a_precision_in_one_pyproject(fix, model):
    text = '[project]\ndependencies = ["tensorrt==10.16.1.11"]\n\n[tool.trtcompat]\ntests = ["t"]\n'
    fixed = fix({"pyproject.toml": text, "b.sh": "trtexec --onnx=m.onnx --fp16\n", "m.onnx": model}, "10.16", "11.1")
    assert '"tensorrt>=10.16.1.11,<11.2"' in fixed["pyproject.toml"]
    assert recorded(fixed) == "fp16"

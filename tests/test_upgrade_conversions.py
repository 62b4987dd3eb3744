"""`upgrade` pairs converted models with their originals, and `upgrade --convert` makes those that are missing."""

import shutil

import graphs
import numpy as np
import onnx
from driving import REPOSITORY

NO_BUILDS = ("--from", "10.16", "--to", "11", "--require", "api")
WANTS_FP16 = '# Ours.\n[model."*.onnx"]\nprecision = "fp16"\n'


def verdicts(ended):
    return {model["name"]: model["answers"].get("conversion", "").partition(",")[0] for model in ended.report["models"]}


def test_convert_makes_and_records_what_is_missing_and_remakes_what_is_out_of_date(user):
    user.write("trtcompat.toml", WANTS_FP16)
    graphs.save(user.folder, "m", graphs.matmul())
    graphs.save(user.folder, "already", graphs.matmul(dtype=np.float16))
    assert [one["subject"] for one in user("upgrade", *NO_BUILDS).findings("precision-lost")] == ["m.onnx"]
    assert "convert, where" in user("upgrade", *NO_BUILDS, "--convert", "--dry-run").output
    assert not (user.folder / "m.fp16.onnx").exists()

    ended = user("upgrade", *NO_BUILDS, "--convert")
    assert (ended.code, verdicts(ended)) == (0, {"already.onnx": "", "m.onnx": "m.fp16.onnx"})
    recorded = WANTS_FP16 + '\n[model."m.onnx"]\nto_model = "m.fp16.onnx"\n'
    assert (user.folder / "trtcompat.toml").read_text() == recorded

    retrained = graphs.matmul()
    retrained.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(graphs.normal(64, 64, seed=1), "w"))
    graphs.save(user.folder, "m", retrained)
    assert user("upgrade", *NO_BUILDS).rules() == ["conversion-differs"]
    assert user("upgrade", *NO_BUILDS, "--convert").code == 0
    assert sorted(file.name for file in user.folder.glob("*.onnx")) == ["already.onnx", "m.fp16.onnx", "m.onnx"]
    assert (user.folder / "trtcompat.toml").read_text() == recorded


def test_a_conversion_of_the_users_own_is_paired_by_its_name_and_never_replaced(user):
    user.write("trtcompat.toml", WANTS_FP16)
    graphs.save(user.folder, "m", graphs.matmul())
    wrong = graphs.matmul(dtype=np.float16)
    wrong.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(np.ones((64, 64), np.float16), "w"))
    theirs = graphs.save(user.folder, "m.fp16", wrong)
    ended = user("upgrade", *NO_BUILDS, "--convert")
    assert (ended.rules(), verdicts(ended)) == (["conversion-differs"], {"m.onnx": "m.fp16.onnx"})
    assert theirs.read_bytes() == wrong.SerializeToString()
    with_flags = user("upgrade", "--from", "10.10", "--to", "10.16", "--require", "api", "--convert")
    assert verdicts(with_flags) == {"m.fp16.onnx": "", "m.onnx": ""}


def test_a_file_that_convert_wrote_is_paired_under_any_name(user):
    path = graphs.save(user.folder, "m", graphs.matmul())
    assert user("convert", path, "--precision", "fp16", "--output", "out/small.onnx", "--require", "api").code == 0
    assert verdicts(user("upgrade", *NO_BUILDS)) == {"m.onnx": "small.onnx"}
    other = user("upgrade", *NO_BUILDS, "--precision", "int8")
    assert (verdicts(other), other.rules()) == ({"m.onnx": "", "out/small.onnx": ""}, ["precision-lost"])


def test_a_model_that_cannot_be_converted_stays_red(user):
    user.write("trtcompat.toml", WANTS_FP16)
    huge = graphs.matmul()
    huge.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(graphs.normal(64, 64) * 1e6, "w"))
    graphs.save(user.folder, "m", huge)
    ended = user("upgrade", *NO_BUILDS, "--convert")
    assert (ended.rules(), "m.onnx was not converted" in ended.output) == (["precision-lost"], True)
    assert (user.folder / "trtcompat.toml").read_text() == WANTS_FP16


def test_the_example_goes_from_red_to_green_in_fp16_by_fix_and_convert(user):
    shutil.copytree(REPOSITORY / "examples/detector", user.folder, dirs_exist_ok=True)
    assert user("fix", ".", "--from", "10.16", "--to", "11").code == 0
    assert user("upgrade", *NO_BUILDS).rules() == ["precision-lost"]
    ended = user("upgrade", *NO_BUILDS, "--convert")
    assert (ended.code, sorted(verdicts(ended).values())) == (0, ["align.fp16.onnx", "backbone.fp16.onnx"])
    assert ended.output.count("the trial build of its conversion did not run: none was asked for") == 2
    built = user(
        "check",
        "--command",
        "python build.py models/backbone.onnx b.plan",
        "--from",
        "rtx-1.6",
        "--to",
        "rtx-1.6",
        "--require",
        "build",
    )
    assert (built.code, built.report["models"][0]["answers"]["precision"]) == (0, "FP16 -> FP16")

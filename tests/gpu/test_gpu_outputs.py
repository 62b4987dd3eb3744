"""Model checks that execute. They may run in parallel: none of them times anything."""

import shutil

import graphs
import numpy as np
import pytest
from documents import as_test
from driving import CROSSING, REPOSITORY, UNTIMED
from graphs import node, tensor


def test_suites_and_library(gpu_user):
    shutil.copytree(REPOSITORY / "tests/target", gpu_user.folder / "tests")
    gpu_user.write("tests/test_docs.py", as_test(REPOSITORY / "docs/library.md", "execute"))
    ended = gpu_user("run", "rtx-1.4", "rtx-1.6", "--tests", "tests")
    assert (ended.code, ended.report["depth"], ended.report["not_verified"]) == (0, "execute", [])


def test_known_models(gpu_user):
    graphs.known_cases(gpu_user.folder / "models")
    ended = gpu_user("check", "models", *CROSSING, *UNTIMED)
    assert ended.code == 1
    verdicts = {model["name"][7:-5]: model["verdict"] for model in ended.report["models"]}
    assert verdicts == {
        "control": "compatible",
        "gridsample_divergence": "breaks",
        "maxpool_wrong_shape": "compatible",
        "nonzero": "incomplete",
        "scatter_regression": "breaks",
        "swish_gain": "compatible",
    }
    (changed,) = ended.findings("outputs-changed")
    assert "the old release, rtx-1.4, was the wrong one" in changed["message"]
    trace = ended.model("gridsample_divergence")["trace"]
    assert (trace["suspects"], trace["method"]) == (["warp (GridSample)"], "the debug listener")
    assert "does not load" in ended.model("control")["answers"]["engine"]
    assert "onnxruntime agrees" in ended.model("swish_gain")["answers"]["outputs"]


@pytest.mark.parametrize(
    ("built", "options", "answer"),
    [
        (graphs.misfit(3), ("--shapes", "t0:2x4"), "fails-in-both at refused (Reshape)"),
        (graphs.scatter(neighbours=3), (), "regression at write (TensorScatter)"),
    ],
    ids=["before-timing", "during-timing"],
)
def test_a_failing_node_is_located(gpu_user, built, options, answer):
    ended = gpu_user("check", graphs.save(gpu_user.folder, "m", built), *CROSSING, *UNTIMED, *options)
    assert ended.model("m")["answers"]["build"].startswith(answer)


def test_marked_outputs_find_a_node_that_is_fused(gpu_user):
    path = graphs.save(gpu_user.folder, "fused", graphs.gridsample(extra=("Neg", "Tanh")))
    trace = gpu_user("check", path, *CROSSING, *UNTIMED).model("fused")["trace"]
    assert trace["suspects"] == ["warp (GridSample)"]
    assert trace["points"][0]["error"] < 0.01 < trace["points"][-1]["error"]


@pytest.mark.parametrize(
    ("old", "new", "rule"),
    [
        (graphs.argmax(), graphs.argmax(with_scores=False), "contract-changed"),
        (graphs.argmax(graphs.INT32), graphs.argmax(graphs.INT64), "contract-changed"),
        (graphs.unary("Relu"), graphs.unary("Abs"), "outputs-changed"),
    ],
    ids=["output-disappears", "int32-to-int64", "relu-to-abs"],
)
def test_changes_that_polygraphy_passes(gpu_user, old, new, rule):
    paths = graphs.save(gpu_user.folder, "old", old), graphs.save(gpu_user.folder, "new", new)
    ended = gpu_user("check", paths[0], "--to-model", paths[1], *CROSSING, "--checks", "divergence")
    assert (ended.code, ended.rules()) == (1, [rule])


def test_every_kind_of_input_and_output(gpu_user):
    folder = gpu_user.folder / "models"
    sign = graphs.model(
        [node("Less", ["x", "z"], ["y"])], [tensor("x", [9])], [tensor("y", [9], graphs.BOOL)], {"z": np.float32(0)}
    )
    cases = {
        "expand": graphs.expand(),
        "embedding": graphs.embedding(),
        "dynamic": graphs.matmul(batch="n"),
        "nan": graphs.unary("Log", shape=(64,)),
        "boolean": sign,
        "hostile": graphs.unary("Relu", x="../x", y="<script>alert(1)</script>"),
    }
    for name, built in cases.items():
        graphs.save(folder, name, built)
    graphs.with_external_weights(folder, "external")
    ended = gpu_user("check", "models", *CROSSING, *UNTIMED)
    for model in ended.report["models"]:
        assert (model["verdict"], model["depth"]) == ("compatible", "execute"), model
        assert "onnxruntime agrees" in model["answers"]["outputs"]
    assert "min, opt, max" in ended.model("expand")["answers"]["outputs"]


def test_half_precision_noise_is_no_break_until_a_tolerance_says_so(gpu_user):
    single = graphs.save(gpu_user.folder, "single", graphs.matmul(256, 32))
    half = graphs.save(gpu_user.folder, "half", graphs.matmul(256, 32, np.float16))
    assert (
        gpu_user("check", single, "--to-model", half, "--precision", "fp16", *CROSSING, *UNTIMED, "--out", "a").code
        == 0
    )
    strict = gpu_user("report", "a", "--tolerance", "y:atol=1e-6,rtol=0", "--out", "b")
    passing = strict.findings("outputs-changed")[0]["message"].split("; atol=")[1].split()[0]
    assert gpu_user("report", "a", "--tolerance", f"y:atol={passing},rtol=0", "--out", "c").code == 0


def test_stored_run_is_the_baseline_and_halves_merge(gpu_user):
    path = graphs.save(gpu_user.folder, "warp", graphs.gridsample())
    np.save(gpu_user.folder / "x.npy", graphs.normal(1, 4, 8, 8))
    shared = (path, "--inputs", "x.npy", "--checks", "outputs")
    for release in ("rtx-1.4", "rtx-1.6"):
        assert gpu_user("check", *shared, "--from", release, "--to", release, "--out", release).code == 0
    shutil.rmtree(gpu_user.cache / "v1" / "results")
    assert gpu_user("check", *shared, "--baseline", "rtx-1.4", "--to", "rtx-1.6").rules() == ["outputs-changed"]
    assert gpu_user("report", "rtx-1.4", "rtx-1.6", "--out", "merged").rules() == ["outputs-changed"]


def test_damaged_cache_changes_no_verdict(gpu_user):
    arguments = ("check", graphs.save(gpu_user.folder, "warp", graphs.gridsample()), *CROSSING, *UNTIMED)
    first = gpu_user(*arguments).report["findings"]
    for blob in (gpu_user.cache / "v1/results/blobs").iterdir():
        blob.write_bytes(bytes(blob.stat().st_size))
    assert gpu_user(*arguments).report["findings"] == first


def test_bisect_finds_where_outputs_change(gpu_user):
    path = graphs.save(gpu_user.folder, "warp", graphs.gridsample())
    (found,) = gpu_user("bisect", path, *CROSSING, "--checks", "outputs").report["bisections"]
    assert (found["aspects"], found["first_changed"]) == (["outputs"], "rtx-1.6")


def test_operator_suite_finds_gridsample(gpu_user):
    ended = gpu_user("run", "rtx-1.4", "rtx-1.6", "--suite", "operators", "-k", "gridsample_bilinear or test_relu")
    (row,) = ended.report["operators"]
    assert row["operator"] == "GridSample"
    assert len(row["wrong_in_source"]) > len(row["wrong_in_target"])


def test_upgrade_gives_the_same_findings_locally_and_through_dask(gpu_user):
    shutil.copytree(REPOSITORY / "examples/detector", gpu_user.folder, dirs_exist_ok=True)
    local = gpu_user("upgrade", ".", *CROSSING, *UNTIMED)
    assert (local.code, local.report["depth"]) == (1, "execute")
    assert {"outputs-changed", "precision-lost"} <= set(local.rules())
    with gpu_user.fleet(1) as (address, _):
        remote = gpu_user("upgrade", ".", *CROSSING, *UNTIMED, "--scheduler", address)
    assert remote.report["findings"] == local.report["findings"]
    assert remote.report["depth"] == "execute"


def test_a_wrong_output_among_200_nodes_is_reduced_and_its_script_shows_it(gpu_user):
    path = graphs.save(gpu_user.folder, "m", graphs.gridsample(extra=["Neg"] * 196))
    assert "Reduced 200 nodes to 1 " in gpu_user("reduce", path, *CROSSING, "--out", "bug").output
    script = gpu_user.folder / "bug/reproduce.py"
    assert [gpu_user.run_under(release, script).returncode for release in ("1.4", "1.6")] == [1, 0]

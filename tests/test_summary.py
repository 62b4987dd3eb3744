"""The first screen of a report: its rows, and its steps with their commands."""

import os
import shlex
import shutil
import subprocess

import graphs
import pytest
from driving import CROSSING, REPOSITORY
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace
from observing import PASSES, cell

from trtcompat.compare.areas import AREA_OF_RULE
from trtcompat.compare.commands import shell_word
from trtcompat.compare.scope import headline
from trtcompat.findings import Finding, Location, Severity
from trtcompat.protocol import Depth, Outcome, Step
from trtcompat.report import render_files
from trtcompat.store.observations import Built, Scan, TestResult, Timings
from trtcompat.store.settings import Check, Waiver
from trtcompat.workflows.options import all_rules
from trtcompat.workflows.origin import origin_of

SCAN = Scan(file_count=3, releases=("10.16.1.11", "11.4.0.106"))
OURS = {"snapshot::test_a": "passed"}
STEADY = Timings((1, 1, 1), (1, 1, 1))


def model(see, new=(1,), timings=STEADY, checks=(Check.LATENCY,), **fields):
    return see.comparison([1], new if isinstance(new, Step) else list(new), checks=checks, timings=timings, **fields)


def unbuilt(seen):
    built = Built(Step.NOT_RUN, "there is no GPU")
    return replace(seen, source=replace(seen.source, built=built), target=replace(seen.target, built=built))


def scanned(rule, location):
    return replace(SCAN, findings=(Finding(rule, Severity.ERROR, "name", "it is gone", location=location),))


def upgrade(see, models=None, **fields):
    given = {"scan": SCAN, "cells": (cell("B", PASSES | OURS),), "require": Depth.API, **fields}
    given["cells"] = (cell("A", OURS), *given["cells"])
    return see.judge(*([model(see)] if models is None else models), command="upgrade", **given)


def not_fine(report):
    return {str(row.area): str(row.state) for row in report.summary if row.state != "fine"}


def unchecked(areas):
    return dict.fromkeys(areas.split(), "not-checked")


def test_it_is_green_only_when_all_six_rows_are_fine(see):
    report = upgrade(see)
    assert [row.area for row in report.summary] == ["code", "platform", "builds", "accuracy", "speed", "tests"]
    assert (not_fine(report), headline(report)) == ({}, "compatible")
    assert 'class="verdict good"' in render_files(report)["report.html"]


def test_the_accuracy_row_says_when_no_real_input_was_seen(see):
    def reason(seen):
        return next(row.reason for row in upgrade(see, [seen]).summary if row.area == "accuracy")

    seen = model(see)
    given = replace(seen.model, settings=replace(seen.model.settings, inputs=("samples",)))
    assert reason(seen).endswith("; 1 on generated inputs only")
    assert "generated" not in reason(replace(seen, model=given))


NEEDS_A_GPU = {"t.py::b": TestResult("t.py::b", Outcome.NOT_RUN, Depth.EXECUTE)}
UNCHECKED = {
    "never built": (lambda see: {"models": [unbuilt(model(see))]}, "builds accuracy speed"),
    "one of two never built": (
        lambda see: {"models": [model(see), unbuilt(model(see, name="n"))]},
        "builds accuracy speed",
    ),
    "never run": (lambda see: {"models": [model(see, Step.NOT_RUN)]}, "accuracy speed"),
    "not timed": (lambda see: {"models": [model(see, checks=())]}, "speed"),
    "timed in vain": (lambda see: {"models": [model(see, timings=None)]}, "speed"),
    "a waived gap": (
        lambda see: {"models": [model(see, timings=None)], "require": None, "waivers": (Waiver("latency-*", "Busy."),)},
        "speed",
    ),
    "no model": (lambda see: {"models": []}, "builds accuracy speed"),
    "only our suites": (lambda see: {"cells": (cell("B", OURS),)}, "tests"),
    "a test needs a GPU": (lambda see: {"cells": (cell("B", PASSES | NEEDS_A_GPU, Depth.API),)}, "tests"),
    "a waived hole in the scan": (
        lambda see: {"scan": replace(SCAN, complete=False), "waivers": (Waiver("scan-incomplete", "Read."),)},
        "code platform",
    ),
}


@pytest.mark.parametrize("case", UNCHECKED)
def test_a_compatible_run_with_anything_unchecked_says_so_and_is_not_green(see, case):
    fields, areas = UNCHECKED[case]
    report = upgrade(see, **fields(see))
    assert (report.verdict, not_fine(report)) == ("compatible", unchecked(areas))
    assert all(row.reason and "depth" not in row.reason for row in report.summary)
    files = render_files(report)
    assert 'class="verdict unsure">Compatible as far as checked<' in files["report.html"]
    assert files["report.md"].startswith("## 🟡 Compatible as far as checked")


BREAKS = {
    "code": lambda see: {"scan": scanned("removed", Location("a.py"))},
    "platform": lambda see: {"scan": scanned("unsupported-platform", None)},
    "builds": lambda see: {"scan": scanned("model-refused", Location("m.onnx"))},
    "accuracy": lambda see: {"models": [model(see, (2,))]},
    "speed": lambda see: {"models": [model(see, timings=Timings((1, 1, 1), (2, 2, 2)))]},
    "tests": lambda see: {"cells": (cell("B", {"t.py::a": "failed", **OURS}),)},
    "suites": lambda see: {"cells": (cell("B", {"snapshot::test_a": "failed", **PASSES}),)},
}


@pytest.mark.parametrize("area", BREAKS)
def test_an_error_breaks_its_own_row_and_has_a_step(see, area):
    report = upgrade(see, **BREAKS[area](see))
    assert not_fine(report) == {area: "breaks"}
    assert [step.by for step in report.steps] == ["person", "check"]
    assert not_fine(upgrade(see, **BREAKS[area](see), waivers=(Waiver("*", "Accepted."),))).get(area) != "breaks"


def test_many_models_with_one_fault_are_counted_and_not_listed(see):
    changed = model(see, (2,))
    names = [f"{'deep/' * 8}{n}.onnx" for n in range(3)]
    report = upgrade(see, [replace(changed, model=replace(changed.model, name=name)) for name in names])
    assert next(row.reason for row in report.summary if row.area == "accuracy").endswith("other outputs, as do 2 more")
    assert report.steps[0].title == "Accept or correct the changed outputs of 3 models"


def test_no_row_of_an_unfinished_run_is_fine(see):
    assert not_fine(upgrade(see, unfinished=("it was interrupted",))) == unchecked(
        "code platform builds accuracy speed tests"
    )


def test_our_own_suites_get_a_row_when_they_alone_hold_the_verdict_back(see):
    report = upgrade(see, cells=(cell("B", {**PASSES, **OURS, "snapshot::test_b": "not-run"}),))
    assert (report.verdict, not_fine(report)) == ("incomplete", unchecked("suites"))


def test_the_rows_name_only_rules_that_exist():
    assert AREA_OF_RULE.keys() <= set(all_rules())


@given(st.lists(st.binary(max_size=8).filter(lambda word: b"\0" not in word), min_size=1, max_size=4))
def test_a_shell_gets_back_every_word(words):
    line = " ".join(shell_word(os.fsdecode(word)) for word in words)
    assert line.isprintable()
    printed = subprocess.run(["bash", "-c", f"printf '%s\\0' {line}"], capture_output=True, check=True).stdout
    assert printed.split(b"\0")[:-1] == words


def test_the_commit_is_that_of_the_project(tmp_path):
    def git(*words):
        line = ["git", "-c", "user.name=n", "-c", "user.email=n@example.com", *words]
        return subprocess.run(line, cwd=tmp_path, capture_output=True, text=True, check=True).stdout.strip()

    assert origin_of(tmp_path).commit == ""
    git("init", "-b", "topic")
    (tmp_path / "a.py").write_text("")
    assert origin_of(tmp_path).commit == ""
    git("add", ".")
    git("commit", "-m", "First")
    origin = origin_of(tmp_path)
    assert (origin.commit, origin.branch, origin.modified) == (git("rev-parse", "HEAD"), "topic", False)
    (tmp_path / "a.py").write_text("changed")
    assert origin_of(tmp_path).modified


def follow(user, step):
    """Paste the step's commands into a shell. Returns their exit codes."""
    return [user(program=("bash", "-c", line)).code for line in step["commands"]]


def test_following_the_steps_takes_the_example_from_red_to_the_best_verdict_without_a_gpu(user):
    name, out = "it's $my project", "-the out"
    shutil.copytree(REPOSITORY / "examples/detector", user.folder / name)
    user.write(f"{name}/old dir/a.py", "import tensorrt\ntensorrt.IInt8Calibrator\n")
    words = (
        "upgrade",
        name,
        "--from",
        "trt10",
        "--to",
        "11",
        "--exclude",
        "old dir/",
        "--require",
        "api",
        "--out",
        out,
    )
    first = user(*words)
    assert len(first.output.partition("\n\n")[2].splitlines()) <= 24
    fix, convert, on_a_gpu = first.report["steps"]
    assert [step["by"] for step in (fix, convert, on_a_gpu)] == ["fix", "convert", "check"]
    assert all(step["commands"][0] in first.output for step in (fix, convert, on_a_gpu))
    assert (follow(user, fix), follow(user, convert)) == ([0], [0])
    assert "6 fixed, 0 new, 0 left" in (first.out / "report.md").read_text()
    assert "--require" not in shlex.split(on_a_gpu["commands"][0])
    user.folder = user.home
    [again] = user("report", first.out).report["steps"]
    assert follow(user, again) == [3]


def test_fix_is_promised_only_what_it_then_rewrites(user):
    user.write(
        "a.py",
        "import tensorrt as trt\n"
        "def size(engine: trt.ICudaEngine):\n    return engine.device_memory_size\n"
        "def half(config: trt.IBuilderConfig):\n    config.set_flag(trt.BuilderFlag.FP16)\n"
        "trt.IInt8Calibrator\n",
    )
    upgrade = ("upgrade", "--from", "10.16", "--to", "11")
    first = user(*upgrade).report
    assert [first["findings"][index]["subject"] for index in first["rewritable"]] == ["ICudaEngine.device_memory_size"]
    assert follow(user, next(step for step in first["steps"] if step["by"] == "fix")) == [1]
    second = user(*upgrade).report
    assert [finding["subject"] for finding in second["changes"]["fixed"]] == ["ICudaEngine.device_memory_size"]
    assert (second["rewritable"], {step["by"] for step in second["steps"]}) == ([], {"person", "check"})
    by_hand = next(step for step in second["steps"] if step["title"].startswith("Correct"))
    shown = user(program=("bash", "-c", *by_hand["commands"])).output
    assert all("because no ONNX model was found" in text for text in (by_hand["detail"], shown))
    assert ("IInt8Calibrator was removed" in shown, "`trtcompat fix` does this" in shown) == (True, False)


def test_the_steps_of_a_check_reduce_and_convert_its_models(user):
    graphs.save(user.folder, "no build", graphs.scatter())
    reduce = user("check", "no build.onnx", *CROSSING, "--require", "build").report["steps"][0]
    assert (follow(user, reduce), len(list(user.folder.rglob("reproduce.py")))) == ([0], 1)
    graphs.save(user.folder, "-m", graphs.unary("Relu"))
    convert, again = user("check", *CROSSING, "--checks", "precision", "--precision", "fp16", "--", "-m.onnx").report[
        "steps"
    ]
    assert (convert["by"], follow(user, convert), follow(user, again)) == ("convert", [0], [3])

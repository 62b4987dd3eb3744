"""A run is compatible only if it holds an observation for each item of its plan."""

import copy
import functools
import json
import operator

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from observing import PASSES, RELEASES, Observer, cell, gaps

from trtcompat.compare.verdict import judge_run
from trtcompat.errors import InputError
from trtcompat.findings import Finding, Location, Severity
from trtcompat.protocol import Depth, Outcome, Step
from trtcompat.protocol.values import Feeds
from trtcompat.store.implied_plan import planned_as
from trtcompat.store.observations import (
    Bisection,
    OperatorResult,
    Ran,
    Run,
    Scan,
    TestResult,
    Timings,
)
from trtcompat.store.plan import PlannedBisection, PlannedCell, PlannedModelFile, PlannedScan, PlannedSession
from trtcompat.store.runs import RunDirectory, new_run
from trtcompat.store.settings import Check, Waiver

replace = msgspec.structs.replace


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """A compatible run with every kind of observation."""
    see = Observer(tmp_path_factory.mktemp("blobs"))
    values = {case: {"y": [1, n], "z": [3, 4, n]} for n, case in enumerate(("min", "max"))}
    timings, checks = Timings((1, 1, 1), (1, 1, 1)), set(Check) - {Check.BUILD, Check.OUTPUTS}
    models = [
        see.comparison(values, values, values, name, sorted(checks), timings=timings, engine_load=Ran(Step.OK))
        for name in ("a.onnx", "b.onnx")
    ]
    models = [replace(one, model=replace(one.model, feeds=Feeds(see.cases(values)))) for one in models]
    tests = dict.fromkeys(("snapshot::test_a", "snapshot::test_b", "test_x.py::test_a", "test_x.py::test_b"), "passed")
    operators = {name: OperatorResult("Relu", Step.OK) for name in ("test_relu", "test_relu_2")}
    wanted = {"gpu": "no GPU", "suites": ("snapshot",), "tests": ("test_x.py",), "operators": True}
    run = new_run(
        "upgrade",
        source="A",
        target="B",
        require=Depth.EXECUTE,
        scan=Scan(file_count=2, accounted=("a.py", "b.py")),
        cells=tuple(cell(name, tests, operators=operators) for name in "AB"),
        comparisons=tuple(models),
        bisections=(Bisection("a.onnx"),),
        plan=(
            PlannedScan(("a.py", "b.py")),
            PlannedSession("A"),
            PlannedBisection("a.onnx"),
            PlannedCell("A", release=RELEASES["A"], is_baseline=True, **wanted),
            PlannedCell("B", release=RELEASES["B"], baseline="A", **wanted),
            *(PlannedModelFile(one.model.name) for one in models),
            *map(planned_as, models),
        ),
    )
    directory = RunDirectory(tmp_path_factory.mktemp("run"))
    directory.save(run, see.blobs, {})
    assert judge_run(directory.load(), directory.tensors).verdict == "compatible"
    return directory, json.loads((directory.folder / "run.json").read_text())


def paths_under(value, path):
    yield path
    for key, inner in value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ():
        yield from paths_under(inner, (*path, key))


def damaged(document, path, how):
    document = copy.deepcopy(document)
    parent, key = functools.reduce(operator.getitem, path[:-1], document), path[-1]
    if how == "remove":
        del parent[key]
    elif how == "rename" and isinstance(parent, dict) and not isinstance(parent[key], str):
        parent[f"{key}2"] = parent.pop(key)
    elif isinstance(parent[key], str):
        parent[key] = f"{parent[key]}2" if how == "rename" else parent[key][:-1]
    elif how == "truncate" and isinstance(parent[key], list | dict) and parent[key]:
        del parent[key][-1 if isinstance(parent[key], list) else list(parent[key])[-1]]
    return document


def verdict_of(load, blobs):
    try:
        return judge_run(load(), blobs).verdict
    except (InputError, msgspec.ValidationError):
        return "refused"


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data(), st.sampled_from(["remove", "truncate", "rename"]))
def test_no_damage_to_a_stored_run_leaves_it_compatible(stored, tmp_path, data, how):
    directory, document = stored
    keys = ("plan", "cells", "comparisons", "bisections", "scan", "checksum")
    path = data.draw(st.sampled_from([path for key in keys for path in paths_under(document[key], (key,))]))
    changed = damaged(document, path, how)
    (tmp_path / "run.json").write_text(json.dumps(changed, indent=2))
    assert (verdict_of(RunDirectory(tmp_path).load, directory.tensors) == "compatible") == (changed == document)


def is_an_observation(path):
    """As opposed to a detail of one, such as the seconds that it took."""
    shape = ".".join("*" if isinstance(key, int) or key in ("source", "target") else key for key in path)
    for name, wildcard in (
        ("min", "case"),
        ("max", "case"),
        (".y", ".out"),
        (".z", ".out"),
        ("test_relu_2", "test_relu"),
    ):
        shape = shape.replace(name, wildcard) if shape.endswith(name) or f"{name}." in shape else shape
    whole = (
        "cells cells.* cells.*.tests cells.*.tests.* cells.*.tests.*.id cells.*.operators cells.*.operators.test_relu"
    )
    whole += " cells.*.environment.name cells.*.depth scan scan.accounted scan.accounted.* bisections bisections.*"
    whole += " comparisons comparisons.* comparisons.*.model.name comparisons.*.place.gpu.name comparisons.*.checks"
    whole += " comparisons.*.checks.* comparisons.*.timings.* comparisons.*.timings.*.* comparisons.*.engine_load"
    whole += " comparisons.*.* comparisons.*.*.environment.name comparisons.*.*.built comparisons.*.*.built.ports"
    whole += " comparisons.*.*.ran comparisons.*.*.ran.outputs comparisons.*.*.ran.outputs.case"
    whole += (
        " comparisons.*.*.ran.outputs.case.out comparisons.*.reference.outputs comparisons.*.reference.outputs.case"
    )
    return shape in whole.split()


@pytest.mark.parametrize("how", ["remove", "truncate", "rename"])
def test_the_plan_alone_shows_each_lost_observation_without_the_checksum(stored, how):
    directory, document = stored
    paths = [path for key in document for path in paths_under(document[key], (key,)) if is_an_observation(path)]
    assert len(paths) > 100
    # Truncating a record drops its last field, which is a detail.
    records = ("scan", "source", "target", "built", "ran", "engine_load", "y", "z", "test_relu", "test_relu_2")
    details = {"truncate": records}
    still_green = [
        path
        for path in paths
        if (changed := damaged(document, path, how)) != document
        and not (
            how == "truncate" and (path[-1] in details[how] or isinstance(path[-1], int)) and "timings" not in path
        )
        and verdict_of(lambda changed=changed: msgspec.convert(changed, Run), directory.tensors) == "compatible"
    ]
    assert still_green == []


@pytest.mark.parametrize("damage", [lambda file: file.unlink(), lambda file: file.write_bytes(file.read_bytes()[:-4])])
def test_a_stored_tensor_that_is_lost_or_short_is_refused(user, see, damage):
    directory = RunDirectory(user.folder / "run")
    directory.save(new_run("check", comparisons=(see.comparison([1, 2], [1, 2]),)), see.blobs, {})
    damage(next(directory.tensors.folder.iterdir()))
    assert user("report", "run").code == 2


def test_results_of_another_release_or_of_nothing_planned_are_gaps(see):
    assert gaps(see, cells=(cell("A", PASSES),), plan=(PlannedCell("A", "no GPU", "10.16.0.72"),)) == []
    assert gaps(see, cells=(cell("A", PASSES),), plan=(PlannedCell("A", "no GPU", "10.15.1.29"),)) == [
        "A: it should be TensorRT 10.15.1.29, but the results are of 10.16.1.11"
    ]
    assert gaps(see, cells=(cell("A", PASSES),), plan=(PlannedModelFile("m.onnx"),)) == [
        "A: the run holds its tests on no GPU, which its plan does not",
        "m.onnx: there is no result for this model",
    ]
    seen = see.comparison([1], [1])
    planned = replace(planned_as(seen), releases=("", "11.4.0.106"))
    assert "of no known release" in gaps(see, comparisons=(seen,), plan=(planned,))[0]


def test_an_upgrade_of_format_1_needs_its_scan_and_both_its_cells(see):
    move = {"command": "upgrade", "source": "A", "target": "B"}
    both = (cell("A", PASSES), cell("B", PASSES))
    assert gaps(see, cells=both, scan=Scan(), **move) == []
    assert gaps(see, cells=both, **move) == ["source: there is no result for its scan"]
    assert gaps(see, cells=both[:1], scan=Scan(), **move) == ["B: there is no result for its tests on no GPU"]
    assert len(gaps(see, cells=both, scan=Scan(complete=False), **move)) == 1


DEEP = TestResult("t.py::b", Outcome.NOT_RUN, Depth.EXECUTE)


@pytest.mark.parametrize(
    ("before", "after", "in_an_upgrade", "in_a_matrix"),
    [
        ("passed", "passed", "compatible", "compatible"),
        ("not-run", "passed", "compatible", "compatible"),
        ("not-run", "not-run", "compatible", "compatible"),
        ("expected-failure", "expected-failure", "compatible", "compatible"),
        ("failed", "passed", "compatible", "breaks"),
        ("failed", "failed", "incomplete", "breaks"),
        ("failed", "not-run", "incomplete", "breaks"),
        ("not-run", "crashed", "breaks", "breaks"),
        ("passed", "timed-out", "breaks", "breaks"),
        *(("passed", after, "incomplete", "incomplete") for after in ("not-run", "unsupported", "vendor-fault", None)),
        ("passed", DEEP, "incomplete", "compatible"),
    ],
)
def test_one_of_the_users_tests_under_two_releases(see, before, after, in_an_upgrade, in_a_matrix):
    cells = tuple(
        cell(name, {**PASSES, **({"t.py::b": one} if one else {})}, Depth.API)
        for name, one in (("A", before), ("B", after))
    )
    assert see.judge(command="upgrade", cells=cells, scan=Scan()).verdict == in_an_upgrade
    assert see.judge(command="run", cells=cells).verdict == in_a_matrix


def test_in_a_matrix_a_release_comes_after_older_ones_and_after_those_named_before_it(see):
    def lost(order, skipping):
        cells = tuple(cell(name, {**PASSES, "t.py::b": "not-run" if name == skipping else "passed"}) for name in "AB")
        return bool(gaps(see, cells=cells, plan=tuple(PlannedCell(name, "no GPU") for name in order)))

    assert [lost("AB", "B"), lost("BA", "B"), lost("BA", "A"), lost("AB", "A")] == [True, True, True, False]


def test_shares_of_one_environments_tests_add_up_and_a_module_that_now_imports_is_no_loss(see):
    shares = tuple(cell(name, {test: "passed"}) for name in "AB" for test in ("a.py::a", "b.py::b"))
    assert gaps(see, cells=shares) == []
    assert len(gaps(see, cells=shares[:3])) == 1
    mended = (cell("A", {"t.py": "failed"}), cell("B", PASSES))
    assert see.judge(command="upgrade", cells=mended, scan=Scan()).verdict == "compatible"


def test_a_failure_is_excused_only_by_its_own_baselines(see):
    cells = (cell("A", PASSES), cell("A", {"t.py::a": "failed"}), cell("B", {"t.py::a": "failed"}))
    assert see.judge(command="upgrade", cells=cells, scan=Scan()).verdict == "breaks"


def test_one_of_our_own_tests_may_be_unsupported_but_may_not_skip(see):
    ours = {"snapshot::a": "passed"}
    assert gaps(see, cells=(cell("A", {**ours, "snapshot::b": "unsupported"}),)) == []
    assert gaps(see, cells=(cell("A", {**ours, "snapshot::b": "not-run"}),)) == [
        "A: 1 of trtcompat's own tests did not run: "
    ]
    assert gaps(see, cells=(cell("A", {"snapshot::b": "unsupported"}),)) == ["A: no test ran"]
    assert gaps(
        see, cells=(cell("A", ours),), plan=(PlannedCell("A", "no GPU", suites=("snapshot", "allocator")),)
    ) == ["A: there is no result for the allocator suite"]
    assert gaps(see, cells=(cell("A", ours, Depth.BUILD),), require=Depth.EXECUTE) != []


@pytest.mark.parametrize(
    ("waiver", "waived"),
    [
        ({"file": "a.py"}, ["a.py x"]),
        ({"file": "*.py", "subject": "y"}, ["b.py y"]),
        ({"file": "[ab].py"}, ["a.py x", "b.py y"]),
        ({"subject": "t[1]"}, ["c.py t[1]"]),
        ({"rule": "deprecated"}, []),
    ],
)
def test_a_waiver_matches_only_what_it_says(see, waiver, waived):
    places = (("a.py", "x"), ("b.py", "y"), ("c.py", "t[1]"), ("c.py", "t1"))
    findings = tuple(Finding("removed", Severity.ERROR, name, "", location=Location(file)) for file, name in places)
    report = see.judge(
        command="upgrade", scan=Scan(findings), waivers=(Waiver(**{"rule": "removed", **waiver}, reason="r"),)
    )
    assert [f"{one.location.file} {one.subject}" for one in report.findings if one.waiver] == waived
    assert ("unused-waiver" in [one.rule for one in report.findings]) == (not waived)


def test_operators_are_judged_from_their_tensors_and_a_new_crash_is_listed(see):
    def executed(value):
        return OperatorResult("Relu", Step.OK, expected={"y": see.tensor([1])}, outputs={"y": see.tensor([value])})

    old = {
        "relu": executed(1),
        "roi": OperatorResult("RoiAlign", Step.PARSE_ERROR),
        "abs": OperatorResult("Abs", Step.OK),
    }
    new = {
        "relu": executed(2),
        "roi": OperatorResult("RoiAlign", Step.CRASHED),
        "abs": OperatorResult("Abs", Step.BUILD_ERROR),
    }
    report = see.judge(command="run", cells=(cell("A", {}, operators=old), cell("B", {}, operators=new)))
    assert [(row.operator, row.lost, row.wrong_in_target, row.newly_crashing) for row in report.operators] == [
        ("Abs", ("abs",), (), ()),
        ("Relu", (), ("relu",), ()),
        ("RoiAlign", (), (), ("roi",)),
    ]
    assert {one.rule for one in report.findings} == {"operator-lost", "operator-wrong", "operator-crash"}
    assert report.operator_counts["A"] == {"right": 1, "parse-error": 1, "builds": 1}

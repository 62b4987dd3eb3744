"""What a report says has changed since the last run in its folder, and precision flags that have vanished."""

import shutil

import graphs
import pytest
from msgspec.structs import replace
from observing import cell

from trtcompat.matrix import load_matrix
from trtcompat.protocol import Step
from trtcompat.releases import parse_release
from trtcompat.store.observations import Gpu, Place, Timings
from trtcompat.store.runs import new_run
from trtcompat.store.settings import Check, ModelSettings
from trtcompat.workflows.merge import merge
from trtcompat.workflows.options import Options
from trtcompat.workflows.origin import origin_of
from trtcompat.workflows.project import find_project
from trtcompat.workflows.project_scan import scan_project
from trtcompat.workflows.publishing import as_unfinished, begin, publish, withdraw

HEAD = "import tensorrt as trt\nconfig = trt.Builder(trt.Logger()).create_builder_config()\n"
FLAG = "config.set_flag(trt.BuilderFlag.FP16)\n"
BATCH, CALIBRATOR = "trt.NetworkDefinitionCreationFlag.EXPLICIT_BATCH\n", "trt.IInt8Calibrator\n"
REMOVED = "precision-flag-removed"


class Folder:
    """A project and its output folder. Its runs are real scans, with whatever other observations a test gives."""

    def __init__(self, see):
        self.see, self.root, self.out = see, see.folder / "project", see.folder / "out"

    def write(self, name, text):
        (self.root / name).parent.mkdir(parents=True, exist_ok=True)
        (self.root / name).write_text(text)

    def publish(self, command, source="10.16", target="11", **fields):
        self.root.mkdir(exist_ok=True)
        run = new_run(command, source=source, target=target, origin=origin_of(self.root), **fields)
        self.out.mkdir(exist_ok=True)
        begin(new_run(command), self.out)
        return publish(run, self.see.blobs, self.out).report

    def upgrade(self, source="10.16", target="11", exclude=(), defines=None, recorded=None, **fields):
        options = Options(load_matrix(start=self.root))
        project = find_project(self.root, exclude, defines or {}, options)
        _, scan, _ = scan_project(project, parse_release(source), parse_release(target), options)
        scan = replace(scan, recorded_precisions=recorded or {})
        return self.publish("upgrade", source, target, scan=scan, waivers=options.matrix.waivers, **fields)


@pytest.fixture
def folder(see):
    return Folder(see)


def counts(report):
    lists = ("fixed", "new", "left", "waived", "not_rechecked", "unconverted")
    return {name: len(getattr(report.changes, name)) for name in lists if getattr(report.changes, name)}


def removed(report):
    return [f"{one.location.file} {one.subject}" for one in report.findings if one.rule == REMOVED and not one.waiver]


def test_lines_that_move_or_are_edited_are_left_and_only_what_went_is_fixed(folder):
    folder.write("a.py", HEAD + BATCH + CALIBRATOR + CALIBRATOR)
    assert folder.upgrade().changes is None
    folder.write("a.py", "\n" * 9 + HEAD + f"kept = {CALIBRATOR}" + "trt.IInt8MinMaxCalibrator\n" + CALIBRATOR)
    report = folder.upgrade()
    assert counts(report) == {"fixed": 1, "new": 1, "left": 2}
    assert report.changes.fixed[0].subject.endswith("EXPLICIT_BATCH")
    assert report.findings[report.changes.new[0]].subject == "IInt8MinMaxCalibrator"
    (folder.root / "a.py").rename(folder.root / "b.py")
    assert counts(folder.upgrade()) == {"left": 3}
    folder.write("trtcompat.toml", '[[waive]]\nrule = "removed"\nsubject = "IInt8Calibrator"\nreason = "Unused."\n')
    assert counts(folder.upgrade()) == {"left": 1, "waived": 2}
    (folder.root / "b.py").rename(folder.root / "b.txt")
    folder.write("c.py", "")
    assert counts(folder.upgrade()) == {"fixed": 1}


@pytest.mark.parametrize("how", ["excluded", "unreadable", "other macros"])
def test_what_was_not_scanned_again_is_not_fixed(folder, how):
    code = "#include <NvInfer.h>\n#if OLD\nnvinfer1::IInt8Calibrator* c;\n#endif\n"
    folder.write("a.cpp", code)
    folder.write("b.py", "")
    folder.upgrade(defines={"OLD": "1"})
    if how == "unreadable":
        folder.write("a.cpp", f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n")
    report = folder.upgrade(exclude=("a.cpp",) * (how == "excluded"), defines={"OLD": str(int(how != "other macros"))})
    assert counts(report) == {"not_rechecked": 1}


def test_only_the_same_command_and_move_of_the_same_project_is_compared(folder):
    folder.write("a.py", HEAD + BATCH)
    folder.upgrade()
    other = folder.upgrade(target="10.16")
    assert (counts(other), "from 10.16 to 11" in other.changes.not_compared) == ({}, True)
    assert folder.publish("check", comparisons=(folder.see.comparison([1], [1]),)).changes.not_compared
    withdraw(as_unfinished(new_run("upgrade"), "it was refused"), folder.out)
    assert counts(folder.upgrade(target="11.4")) == {"left": 1}
    folder.root = folder.root.with_name("another")
    folder.write("a.py", "")
    assert folder.upgrade().changes.not_compared


def test_a_model_is_fixed_only_by_the_check_that_found_it_on_the_same_gpu(folder):
    see, steady = folder.see, (1, 1, 1)

    def again(new, times=steady, gpu="GPU", checks=(Check.LATENCY,)):
        broken = see.comparison([1], [2], checks=(Check.LATENCY,), timings=Timings(steady, (2, 2, 2)))
        folder.publish("check", comparisons=(broken,))
        seen = see.comparison([1], new, checks=checks, timings=Timings(steady, times))
        changes = folder.publish("check", comparisons=(replace(seen, place=Place(gpu=Gpu(gpu))),)).changes
        return sorted(one.rule for one in changes.fixed), sorted(one.rule for one in changes.not_rechecked)

    assert again([1]) == (["outputs-changed", "slower"], [])
    assert again([1], checks=()) == (["outputs-changed"], ["slower"])
    assert again([1], times=()) == (["outputs-changed"], ["slower"])
    assert again(Step.NOT_RUN) == again([1], gpu="another") == ([], ["outputs-changed", "slower"])


@pytest.mark.parametrize(("precisions", "kind"), [("fp16", "fixed"), ("fp32", "not_rechecked")])
def test_a_lost_precision_is_not_fixed_by_no_longer_asking_for_it(folder, precisions, kind):
    asked = folder.see.comparison([1], [1], checks=(Check.PRECISION,), settings=ModelSettings(precision="fp16"))
    assert folder.publish("check", comparisons=(asked,)).verdict == "breaks"
    later = folder.see.comparison([1], [1], checks=(Check.PRECISION,), precisions=("fp32", precisions))
    assert counts(folder.publish("check", comparisons=(later,))) == {kind: 1}


@pytest.mark.parametrize(("outcome", "kind"), [("passed", "fixed"), ("not-run", "not_rechecked"), ("failed", "left")])
def test_a_test_is_fixed_only_by_passing(folder, outcome, kind):
    folder.publish("run", "", "", cells=(cell("B", {"t.py::a": "failed"}),))
    assert counts(folder.publish("run", "", "", cells=(cell("B", {"t.py::a": outcome}),))) == {kind: 1}


@pytest.mark.parametrize(
    ("name", "before", "after"),
    [
        ("a.py", HEAD + FLAG, HEAD),
        ("a.py", HEAD + FLAG, f'{HEAD}if hasattr(trt.BuilderFlag, "FP16"):\n    {FLAG}'),
        ("a.py", HEAD + FLAG, None),
        ("a.sh", "trtexec --onnx=m.onnx --int8\n", "trtexec --onnx=m.onnx\n"),
        ("a.cpp", "#include <NvInfer.h>\nauto f = nvinfer1::BuilderFlag::kFP16;\n", "#include <NvInfer.h>\n"),
    ],
    ids=["deleted", "guarded", "with its file", "trtexec", "C++"],
)
def test_a_precision_flag_that_vanishes_is_new_trouble(folder, name, before, after):
    folder.write("other.py", "")
    folder.write(name, before)
    folder.upgrade()
    (folder.root / name).unlink() if after is None else folder.write(name, after)
    report = folder.upgrade()
    assert (report.verdict, len(removed(report)), report.changes.fixed) == ("breaks", 1, ())
    assert REMOVED in [report.findings[index].rule for index in report.changes.new]
    assert counts(report)["unconverted"] == 1


def test_it_stays_whatever_else_happens_in_the_folder_until_the_flag_is_back(folder):
    folder.write("a.py", HEAD + FLAG)
    folder.upgrade()
    folder.write("a.py", HEAD)
    for meanwhile in (
        lambda: folder.upgrade(target="10.16"),
        lambda: folder.publish("run", "", "", cells=(cell("B", {"t.py::a": "passed"}),)),
        lambda: withdraw(as_unfinished(new_run("upgrade"), "it was refused"), folder.out),
        lambda: merge([folder.out], "", "", {}, Options(load_matrix(start=folder.root), folder.out)),
        lambda: (folder.out / ".trtcompat-history.json").unlink(),
        lambda: (folder.out / ".trtcompat-history.json").write_text("{"),
    ):
        meanwhile()
        assert removed(folder.upgrade()) == ["a.py BuilderFlag.FP16"]
    assert (
        removed(folder.upgrade(target="11.1"))
        == removed(folder.upgrade(exclude=("a.py",)))
        == ["a.py BuilderFlag.FP16"]
    )
    assert merge([folder.out], "", "", {}, Options(load_matrix(start=folder.root), None)).report.verdict == "breaks"
    folder.write("moved.py", HEAD + FLAG)
    assert removed(folder.upgrade()) == []


def test_a_conversion_a_recorded_precision_or_a_waiver_ends_it_for_the_model_that_the_flag_named(folder):
    for name in "ab":
        graphs.save(folder.root, name, graphs.unary("Relu"))
    folder.write("build.sh", "trtexec --onnx=a.onnx \\\n --fp16\ntrtexec --onnx=b.onnx\n")
    plain = {name: folder.see.comparison([1], [1], name=f"{name}.onnx") for name in "ab"}

    def upgrade(converted="", **fields):
        models = dict(plain)
        if converted:
            model = plain[converted].model
            target = replace(model.target, file=replace(model.target.file, digest="1" * 64))
            models[converted] = replace(plain[converted], model=replace(model, target=target))
        return folder.upgrade(comparisons=tuple(models.values()), **fields)

    upgrade()
    folder.write("build.sh", "trtexec --onnx=a.onnx\ntrtexec --onnx=b.onnx\n")
    recorded = upgrade(recorded={"a.onnx": "fp16"})
    assert (removed(recorded), counts(recorded)) == ([], {"unconverted": 1})
    assert removed(upgrade("b")) == removed(upgrade(recorded={"b.onnx": "fp16"})) == ["build.sh --fp16"]
    assert counts(upgrade("a")) == {"fixed": 1}
    assert removed(upgrade(recorded={"a.onnx": "fp32"})) == []
    assert removed(upgrade()) == ["build.sh --fp16"]
    folder.write("trtcompat.toml", f'[[waive]]\nrule = "{REMOVED}"\nfile = "build.sh"\nreason = "FP32 will do."\n')
    assert upgrade().verdict == "compatible"


def test_a_flag_in_a_file_that_is_left_out_has_not_vanished(folder):
    folder.write("other.py", "")
    folder.write("a.py", HEAD + FLAG)
    folder.upgrade()
    assert counts(folder.upgrade(exclude=("a.py",))) == {"not_rechecked": 1}
    folder.write("a.py", HEAD)
    assert removed(folder.upgrade()) == ["a.py BuilderFlag.FP16"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.py", "import tensorrt as trt\ntrt.Builder(trt.Logger()).platform_has_fast_fp16\n"),
        ("a.py", HEAD + FLAG.replace("\n", "  # trtcompat: ignore\n")),
        ("README.md", "```sh\ntrtexec --onnx=m.onnx --fp16\n```\n"),
    ],
    ids=["a query", "waived", "a document"],
)
def test_what_turned_no_precision_on_may_go(folder, name, text):
    folder.write("other.py", "")
    folder.write(name, text)
    assert folder.upgrade().findings
    folder.write(name, "")
    assert folder.upgrade().verdict == "compatible"


def test_a_flag_deleted_by_hand_keeps_upgrade_red_until_the_model_is_converted(user):
    upgrade = ("upgrade", "--from", "10.16", "--to", "11", "--require", "api")
    graphs.save(user.folder, "m", graphs.unary("Relu"))
    user.write("build.py", HEAD + FLAG)
    assert user(*upgrade).rules() == ["removed"]
    user.write("build.py", HEAD)
    gone = user(*upgrade)
    assert (gone.code, gone.rules(), "0 fixed, 1 new" in gone.output) == (1, [REMOVED], True)
    user.folder = shutil.move(user.folder, user.home / "moved")
    assert user(*upgrade).rules() == [REMOVED]
    user.write("trtcompat.toml", '[model."m.onnx"]\nprecision = "fp16"\n')
    converted = user(*upgrade, "--convert")
    assert (converted.code, "1 fixed, 0 new, 0 left" in converted.output) == (0, True)

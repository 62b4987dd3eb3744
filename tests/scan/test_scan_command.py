import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
import yaml
from click.testing import CliRunner

from trtcompat.cli import main
from trtcompat.scan.rules import Rule

ROOT = Path(__file__).parents[2]
BREAKS = "import tensorrt as trt\nflag = trt.BuilderFlag.FP16\n"


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def invoke(*arguments, **files):
        for name, text in files.items():
            Path(f"{name}.py").write_text(text)
        return CliRunner().invoke(main, ["scan", "--from", "10.16", "--to", "11.0", *arguments], catch_exceptions=False)

    return invoke


def test_text_is_compiler_style_with_the_source_line(run):
    result = run("a.py", a=BREAKS)
    lines = result.stdout.splitlines()
    assert lines[:3] == [
        "a.py:2:24: error: BuilderFlag.FP16 was removed in 11.0 [removed]",
        "    2 | flag = trt.BuilderFlag.FP16",
        "      |                        ^",
    ]
    assert lines[-1] == "breaks: 10.16 to 11.0, 1 file, source only: 1 error, 0 warnings, 0 notes"
    assert result.exit_code == 1


@pytest.mark.parametrize(("text", "code"), [("import tensorrt", 0), (BREAKS, 1), ("import tensorrt\nprint 1", 3)])
def test_exit_codes_and_json(run, text, code):
    result = run("--format", "json", a=text)
    report = json.loads(result.stdout)
    assert (result.exit_code, report["verdict"]) == (code, {0: "compatible", 1: "breaks", 3: "incomplete"}[code])
    assert (report["schema_version"], report["depth"]) == (1, "api")
    places = [(one["file"], one["line"], one["column"], one["release"]) for one in report["findings"]]
    assert places == ([("a.py", 2, 24, "11.0")] if code == 1 else [])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nowhere"], "nowhere: no such file"),
        (["--to", "11.77"], "11.77"),
        (["--from", "7.2.3.4"], "the catalog starts at 8.5"),
        (["-D", "=1"], "does not name a macro"),
        (["--baseline", "absent.json"], "--write-baseline absent.json"),
        (["--baseline", "a.py"], "not a baseline file"),
        (["--exclude", "!"], "--exclude takes .gitignore patterns"),
    ],
)
def test_bad_input_is_explained(run, arguments, message):
    result = run(*arguments, a=BREAKS)
    assert result.exit_code == 2
    assert message in result.output


def test_a_release_may_be_an_environment_of_the_matrix(run):
    result = run("--to", "trt11", "--matrix", str(ROOT / "matrix" / "trtcompat.toml"), "--format", "json", a=BREAKS)
    assert json.loads(result.stdout)["target"].startswith("11.")


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("trt.BuilderFlag.FP16  # trtcompat: ignore", 0),
        ("trt.BuilderFlag.FP16  # trtcompat: ignore[readonly, removed] until the model is converted", 0),
        ("# trtcompat: ignore\ntrt.BuilderFlag.FP16", 0),
        ("trt.BuilderFlag.FP16  # trtcompat: ignore[readonly]", 1),
        ("x = 1  # trtcompat: ignore\ntrt.BuilderFlag.FP16", 1),
    ],
)
def test_ignore_comments(run, text, code):
    assert run(a=f"import tensorrt as trt\n{text}\n").exit_code == code


def test_a_baseline_outlives_edits_and_accepts_nothing_new(run):
    assert run("--write-baseline", "known.json", a=BREAKS).exit_code == 0
    moved = run("--baseline", "known.json", a=f"\n\n{BREAKS}")
    assert moved.exit_code == 0
    assert "1 waived" in moved.stdout
    report = json.loads(run("--baseline", "known.json", "--format", "json", a=BREAKS * 2).stdout)
    assert (len(report["findings"]), len(report["waived"]), report["verdict"]) == (1, 1, "breaks")


ODD_NAME = "a b,é%\n::error::\x1b[2J"


def test_users_text_stays_text(run):
    files = {ODD_NAME: BREAKS.replace("FP16", "FP16  # \x1b[31m")}
    assert "\x1b" not in run(**files).stdout
    annotation, _ = run("--format", "github").stdout.splitlines()
    assert annotation.startswith(r"::error file=a b%2Cé%25%0A%3A%3Aerror%3A%3A\x1b[2J.py,line=2,col=24,title=")
    (result,) = json.loads(run("--format", "sarif").stdout)["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"] == {
        "artifactLocation": {"uri": "a%20b%2C%C3%A9%25%0A%3A%3Aerror%3A%3A%1B%5B2J.py"},
        "region": {"startLine": 2, "startColumn": 24},
    }


def test_sarif_marks_waivers_and_gaps(run):
    ignored = BREAKS.replace("FP16", "FP16  # trtcompat: ignore")
    (log,) = json.loads(run("--format", "sarif", a=BREAKS, b=ignored, c="print trt.x").stdout)["runs"]
    assert [("suppressions" in result, result["level"]) for result in log["results"]] == [
        (False, "error"),
        (True, "error"),
    ]
    assert log["tool"]["driver"]["rules"][log["results"][0]["ruleIndex"]]["id"] == "removed"
    assert not log["invocations"][0]["executionSuccessful"]


def test_sarif_is_valid_against_its_schema(run):
    files = {ODD_NAME: BREAKS, "b": BREAKS.replace("FP16", "FP16  # trtcompat: ignore"), "c": "print trt.x"}
    log = json.loads(run(".", str(ROOT / "tests/scan/data/cases"), "--format", "sarif", **files).stdout)
    schema = json.loads((ROOT / "tests/scan/data/sarif/sarif-schema-2.1.0.json").read_bytes())
    jsonschema.validate(log, schema)
    log["runs"][0]["results"][0]["level"] = "fatal"
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(log, schema)


@pytest.mark.parametrize("form", ["text", "json", "sarif", "github"])
def test_names_that_are_not_utf_8_are_printed_in_every_format(tmp_path, form):
    odd = os.fsdecode(b"caf\xe9")
    (tmp_path / odd).mkdir()
    for name, text in {"a.py": BREAKS, f"{odd}.py": BREAKS, "old.py": "print 1", f"{odd}.engine": "ftrt"}.items():
        (tmp_path / odd / name).write_text(text)
    (tmp_path / odd / "node_modules").mkdir()
    command = [sys.executable, "-m", "trtcompat", "scan", "--from", "10.16", "--to", "11", "--format", form]
    for option, code in (([], 1), (["--write-baseline", odd + ".json"], 0), (["--baseline", odd + ".json"], 0)):
        done = subprocess.run([*command, *option], cwd=tmp_path, capture_output=True, encoding="utf-8", check=False)
        assert (done.returncode, "Traceback" in done.stderr, "caf" in done.stdout) == (code, False, True)


def test_the_pre_commit_hook_runs_on_the_files_that_it_selects(run):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    staged = ["a.py", "docs/a.md", "src/a.cu", "docker/Dockerfile.gpu", "requirements/gpu.txt", "logo.png"]
    assert [name for name in staged if not re.search(hook["files"], name)] == ["docs/a.md", "logo.png"]
    Path("a.py").write_text(BREAKS)
    assert CliRunner().invoke(main, [*shlex.split(hook["entry"])[1:], "--to", "11", "a.py"]).exit_code == 1


def test_a_scan_runs_none_of_the_code_and_imports_nothing_heavy(tmp_path):
    (tmp_path / "a.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')\n{BREAKS}")
    command = [sys.executable, "-X", "importtime", "-m", "trtcompat", "scan", str(tmp_path), "--to", "11"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert done.returncode == 1
    assert not (tmp_path / "ran").exists()
    assert not re.findall(
        r"\| +(numpy|onnx|rich|tree_sitter|trtcompat\.(?:runtime|store|workflows\.session))$", done.stderr, re.MULTILINE
    )


def test_the_manual_lists_every_rule():
    listed = re.findall(r"^\| `([a-z-]+)` \| (?:error|warning|note)", (ROOT / "docs/scan.md").read_text(), re.MULTILINE)
    assert sorted(listed) == sorted(rule.id for rule in Rule)

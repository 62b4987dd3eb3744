"""The code that runs inside TensorRT environments, against every release, those that no test can execute included."""

import shutil
from pathlib import Path

import pytest

import trtcompat
from trtcompat.findings import Severity
from trtcompat.releases import Flavor, known_releases, parse_release
from trtcompat.scan import scan_paths

PACKAGE = Path(trtcompat.__file__).parent
PARTS = ("runtime", "suites", "worker", "pytest_plugin.py")
RELEASES = [release for flavor in (Flavor.FULL, Flavor.RTX) for release in known_releases(flavor) if release.line >= 10]


def problems(package, target):
    result = scan_paths([package / part for part in PARTS], target, target)
    assert result.complete
    assert result.file_count > 10
    return [one for one in result.active if one.severity is not Severity.NOTE]


@pytest.mark.parametrize("target", RELEASES, ids=str)
def test_the_runtime_code_is_clean(target):
    assert [f"{finding.location}: {finding.message}" for finding in problems(PACKAGE, target)] == []


@pytest.mark.parametrize(
    ("sound", "planted", "subject"),
    [
        (".num_io_tensors", ".num_bindings", "ICudaEngine.num_bindings"),
        (".execute_async_v3(", ".execute_async_v2(", "IExecutionContext.execute_async_v2"),
        (".MatrixOperation.NONE", ".BuilderFlag.FP16", "BuilderFlag.FP16"),
    ],
)
def test_a_break_planted_in_it_is_found_at_every_place(tmp_path, sound, planted, subject):
    copy = Path(shutil.copytree(PACKAGE, tmp_path / "trtcompat", ignore=shutil.ignore_patterns("__pycache__", "data")))
    count = 0
    for file in (file for part in PARTS for file in (copy / part).rglob("*.py")):
        count += file.read_text().count(sound)
        file.write_text(file.read_text().replace(sound, planted))
    found = [
        one for one in problems(copy, parse_release("11")) if one.severity is Severity.ERROR and one.subject == subject
    ]
    assert len(found) == count > 0

"""Small sources modelled on public upgrade bugs. data/cases/README.md says how they were labelled."""

import json
from pathlib import Path

import pytest

from trtcompat.findings import Severity
from trtcompat.releases import parse_release
from trtcompat.scan import scan_paths

CASES = Path(__file__).parent / "data" / "cases"
EXPECTED = json.loads((CASES / "expected.json").read_text())


@pytest.mark.parametrize("name", EXPECTED)
def test_errors_and_warnings_are_exactly_the_expected_ones(name):
    case = EXPECTED[name]
    result = scan_paths([CASES / name], parse_release(case["source"]), parse_release(case["target"]))
    errors = [(one.location.line, one.subject, one.rule) for one in result.findings if one.severity is Severity.ERROR]
    warnings = [(one.location.line, one.rule) for one in result.findings if one.severity is Severity.WARNING]
    assert sorted(errors) == sorted((one["line"], one["symbol"], one["kind"]) for one in case["breaks"])
    assert sorted(warnings) == sorted((one["line"], one["rule"]) for one in case["warnings"])
    assert result.complete
    assert all(one.release and one.remedy and one.cause for one in result.findings)

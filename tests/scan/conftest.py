import re
import textwrap

import pytest

from trtcompat.findings import Severity
from trtcompat.releases import parse_release
from trtcompat.scan import scan_paths

MARK = re.compile(r"(?:#|//) (error|warning)(?: ([a-z-]+))?\s*$")


@pytest.fixture
def scan(tmp_path):
    """Write files, given as {name: text or bytes}, and scan their folder."""

    def run(files, source="10.16", target="11.0", only=None, **options):
        (tmp_path / ".git").mkdir(exist_ok=True)
        for name, content in files.items():
            path = tmp_path / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else textwrap.dedent(content).encode())
        paths = [tmp_path / only] if only else [tmp_path]
        return scan_paths(paths, parse_release(source), parse_release(target), **options)

    return run


@pytest.fixture
def check(scan, tmp_path):
    """Assert that the errors and warnings are exactly on the lines marked `# error` and `# warning [RULE]`."""

    def run(files, *releases, **options):
        result = scan(files, *releases, **options)
        marks = {
            (name, number): mark.groups()
            for name, text in files.items()
            for number, line in enumerate(text.split("\n"), 1)
            if (mark := MARK.search(line))
        }
        found = {}
        for one in sorted(result.active, key=lambda one: -one.severity.rank):
            if one.severity is not Severity.NOTE:
                place = (one.location.file.removeprefix(f"{tmp_path}/"), one.location.line)
                found[place] = (one.severity.value, one.rule if marks.get(place, "  ")[1] else None)
        assert found == marks
        assert result.complete, result.gaps
        return result

    return run

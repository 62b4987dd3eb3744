import json
import re
import shlex
import shutil
import subprocess

import click
import pytest
import yaml
from documents import GUIDES, PAGES, as_test, blocks, examples, shows
from driving import REPOSITORY

from trtcompat import api
from trtcompat.cli import main
from trtcompat.compare.numerics.tensors import DEFAULT_TOLERANCES
from trtcompat.compare.operators import OPERATOR_RULES
from trtcompat.compare.results import Report
from trtcompat.compare.rules import OTHER_RULES, RULES
from trtcompat.compare.tests import TEST_RULES
from trtcompat.matrix import load_matrix

DOCS = REPOSITORY / "docs"
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def parse(line):
    """Raises if the command line is not one that trtcompat takes."""
    words = shlex.split(line, comments=True)
    context = click.Context(main)
    main.get_command(context, words[1]).make_context(words[1], words[2:], context)
    return words[1:]


@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if "$ trtcompat" in page.read_text() and page not in GUIDES.values()],
    ids=lambda p: p.name,
)
def test_console_examples_run_in_the_example_project(user, page):
    shutil.copytree(REPOSITORY / "examples/detector", user.folder, dirs_exist_ok=True)
    found = [one for block in blocks(page, "console") for one in examples(block) if one[0].startswith("trtcompat ")]
    assert found
    for line, shown in found:
        ended = user(*parse(line))
        assert ended.code in ((0, 1) if re.search("error|breaks", shown) else (0,)), line
        assert shows(ended.output, shown), line


@pages
def test_other_commands_parse_and_links_lead_somewhere(page):
    lines = [line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("trtcompat ")]
    assert all(map(parse, lines))
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        headings = re.findall(r"^#+ (.*)", linked.read_text(), re.M) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


@pytest.mark.parametrize("text", [text for page in PAGES for text in blocks(page, "toml")], ids=len)
def test_matrix_examples_load(tmp_path, text):
    (tmp_path / "trtcompat.toml").write_text(text)
    matrix = load_matrix(tmp_path / "trtcompat.toml")
    assert matrix.models or matrix.waivers or matrix.tests


def test_python_examples_run(user):
    user.write("test_library.py", as_test(DOCS / "library.md", "build", before="## On a GPU"))
    user.write("test_matrix.py", blocks(DOCS / "matrix.md", "python")[0])
    ended = user("run", "rtx-1.4", "rtx-1.6", "--suite", "none", "--tests", ".")
    assert [test["outcome"] for cell in ended.report["cells"] for test in cell["tests"]] == ["passed"] * 4


@pytest.mark.parametrize(("language", "name"), [("python", "build.py"), ("cpp", "build.cpp")])
def test_the_rewrite_by_hand_that_the_guide_shows_has_no_finding(user, language, name):
    [code] = blocks(GUIDES["detector"], language)
    whole = (
        f"import tensorrt as trt\n{code}" if language == "python" else f"#include <NvInfer.h>\nvoid f() {{\n{code}}}\n"
    )
    found = []
    for text in (whole, whole.replace(".fp16.onnx", ".onnx")):
        user.write(name, text)
        found.append([one.rule for one in api.scan(user.folder / name, "10.16", "11").findings])
    assert found == [[], ["precision-dropped"]]


def test_the_reference_tables_are_whole():
    reports, accuracy = (DOCS / "reports.md").read_text(), (DOCS / "accuracy.md").read_text()
    assert [
        name
        for name in (*RULES, *OTHER_RULES, *TEST_RULES, *OPERATOR_RULES, *Report.__struct_fields__)
        if f"`{name}`" not in reports
    ] == []
    assert all(f"| {rtol:g} | {atol:g} |" in accuracy for rtol, atol in DEFAULT_TOLERANCES.values())
    assert all(str(page.relative_to(REPOSITORY)) in (REPOSITORY / "README.md").read_text() for page in PAGES[1:])
    assert json.loads((DOCS / "example-report.json").read_text()).keys() == set(Report.__struct_fields__)


@pytest.mark.parametrize("name", ["github-actions.yml", "gitlab-ci.yml"])
def test_workflow_templates_use_real_commands(name):
    text = (REPOSITORY / "ci" / name).read_text()
    assert yaml.safe_load(text)
    lines = re.findall(r'trtcompat"? ((?:scan|upgrade|report) [^>\n]*)', text)
    assert [parse(f"trtcompat {line}{' run' if line.startswith('report') else ''}")[0] for line in lines] == [
        "scan",
        "upgrade",
        "report",
    ]


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_github_workflow_passes_actionlint():
    assert subprocess.run(["actionlint", REPOSITORY / "ci/github-actions.yml"], check=False).returncode == 0

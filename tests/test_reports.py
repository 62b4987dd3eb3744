import gzip
import json
import re
import shutil
from xml.etree import ElementTree

import pytest
from driving import REPOSITORY
from markdown_it import MarkdownIt
from observing import Observer

from trtcompat.findings import Finding, Location, Severity
from trtcompat.releases import parse_release
from trtcompat.report import render_files
from trtcompat.scan import scan_paths
from trtcompat.store.observations import Scan, Trace, TracePoint
from trtcompat.workflows.publishing import print_summary

HOSTILE = '<script>window.hit=1</script><img src=x onerror="window.hit=1">[a](b) **c** | @all \x1b[2J[bold]\x00'
STORED = REPOSITORY / "tests/data/format-1"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    see = Observer(tmp_path_factory.mktemp("report"))
    findings = [
        Finding(
            f"rule-{n % 4}",
            list(Severity)[n % 3],
            f"name{n}",
            "gone",
            f"Do `this`. Then do part {n % 2}.",
            f"Cause {n % 5}",
            "11.0",
            Location(f"src/f{n}.py", n + 1),
        )
        for n in range(4998)
    ]
    findings.append(
        Finding(
            HOSTILE,
            Severity.ERROR,
            HOSTILE,
            HOSTILE,
            f"`{HOSTILE}` {HOSTILE}",
            HOSTILE,
            "",
            Location(HOSTILE, source=HOSTILE),
        )
    )
    trace = Trace(
        method="marked outputs",
        suspects=(HOSTILE,),
        points=(TracePoint(node="a", error=0), TracePoint(node=HOSTILE, error=0.5)),
    )
    comparison = see.comparison([1], [2], name=HOSTILE, trace=trace)
    return see.judge(comparison, command="upgrade", scan=Scan(findings=tuple(reversed(findings))))


@pytest.fixture(scope="module")
def files(report):
    return render_files(report)


def test_json_keeps_users_text_exactly(files):
    parsed = json.loads(files["report.json"])
    assert (parsed["schema_version"], parsed["verdict"], len(parsed["findings"])) == (1, "breaks", 5000)
    assert parsed["findings"][0]["subject"] == HOSTILE


def test_markdown_fits_a_comment_and_names_stay_text(files):
    assert len(files["report.md"]) < 65_536
    assert "more are in report.html" in files["report.md"]
    rendered = MarkdownIt("commonmark").enable("table").render(files["report.md"])
    assert "&lt;script&gt;window.hit=1" in rendered
    assert not re.search(r"<(script|img|a )|<strong>c<", rendered)
    assert "@all" not in re.sub(r"<code>.*?</code>", "", rendered)


def test_a_scan_does_not_take_the_commands_that_a_report_quotes_for_the_projects(see, tmp_path):
    quoted = Finding("trtexec-flag", Severity.ERROR, "--fp16", "trtexec --fp16 is gone", location=Location("a.sh"))
    markdown = render_files(see.judge(command="upgrade", scan=Scan(findings=(quoted,))))["report.md"]
    for text, count in ((markdown, 0), (markdown.rpartition("<sub>")[0], 2)):
        (tmp_path / "report.md").write_text(text)
        assert len(scan_paths([tmp_path / "report.md"], parse_release("10.16"), parse_release("11")).findings) == count


def test_junit_parses_and_counts_its_failures(files):
    root = ElementTree.fromstring(files["junit.xml"])
    assert int(root.get("failures")) == len(root.findall(".//failure")) == 1668


def test_the_terminal_gets_no_escape_from_a_name(report, capsys, tmp_path):
    print_summary(report, tmp_path, verbose=True)
    printed = capsys.readouterr().out
    assert "\\x1b[2J[bold]" in printed
    assert "\x1b" not in printed


def test_the_terminal_gets_one_screen_and_each_remedy_is_said_once_for_its_cause(report, files, capsys):
    print_summary(report, None)
    brief = capsys.readouterr().out
    assert (len(brief.splitlines()) <= 32, "1667 errors" in brief, "name1993" in brief) == (True, True, False)
    print_summary(report, None, verbose=True)
    whole = capsys.readouterr().out
    assert "name1993" in whole
    for text in (whole, files["report.md"], files["report.html"].replace("<code>this</code>", "`this`")):
        assert (text.count("Do `this`."), text.count("Then do part 0.")) == (5, 5)
        assert text.rindex("Findings") < text.rindex("Not verified") < text.rindex("Reference")
        assert "depth" not in text


def contrast(colors):
    def luminance(color):
        channels = [int(value) / 255 for value in re.findall(r"\d+", color)[:3]]
        linear = [value / 12.92 if value <= 0.03928 else ((value + 0.055) / 1.055) ** 2.4 for value in channels]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]

    dark, light = sorted(map(luminance, colors))
    return (light + 0.05) / (dark + 0.05)


COLORS = """() => [...document.querySelectorAll("h1, h2, p, span, a, dt, th, pre, code")].slice(0, 400).map((node) => {
    let behind = node;
    while (getComputedStyle(behind).backgroundColor === "rgba(0, 0, 0, 0)") behind = behind.parentElement;
    return [getComputedStyle(node).color, getComputedStyle(behind).backgroundColor];
})"""


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs Chromium")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser, files, tmp_path):
    (tmp_path / "report.html").write_text(files["report.html"])
    page, requests, complaints = browser.new_page(viewport={"width": 1280, "height": 720}), [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("console", lambda message: complaints.append(message.text))
    page.on("pageerror", lambda error: complaints.append(error))
    page.goto((tmp_path / "report.html").as_uri())
    yield page
    assert (requests, complaints) == ([(tmp_path / "report.html").as_uri()], [])
    page.close()


def test_the_first_screen_has_every_row_and_names_stay_text(page):
    assert page.locator(".summary tr").count() == 6
    assert page.locator("#steps li").first.bounding_box()["y"] < 720
    sections = page.eval_on_selector_all("section", "all => all.map((one) => one.id)")
    assert sections == ["summary", "steps", "findings", "models", "gaps", "reference"]
    assert page.locator("#reference details[open]").count() == 0
    assert page.evaluate("[window.hit, document.images.length, document.scripts.length]") == [None, 0, 1]
    assert "<script>window.hit=1</script>" in page.inner_text("main")
    page.click("#steps a:text('Cause 3')")
    assert page.locator("#findings .group[open] h3").all_inner_texts() == ["Cause 3"]


def test_five_thousand_findings_can_be_filtered(page):
    shown = page.locator("#findings article:not([hidden])")
    assert (shown.count(), page.evaluate("document.body.scrollHeight") < 10_000) == (5000, True)
    page.uncheck("input[value=note]")
    assert shown.count() == 3334
    page.select_option("select", "rule-1")
    assert shown.count() == 833
    page.fill("[type=search]", "F1993.PY gone")
    assert (shown.count(), page.inner_text("output")) == (1, "1 of 5000")
    assert all(text in page.inner_text("#findings") for text in ("name1993", "Do this.", "Then do part 1."))
    assert "Then do part 0." not in page.inner_text("#findings")


def test_it_reads_in_the_dark_on_a_phone_and_on_paper(page):
    backgrounds = []
    for media, scheme in (("screen", "light"), ("screen", "dark"), ("print", "dark")):
        page.emulate_media(media=media, color_scheme=scheme)
        assert min(map(contrast, page.evaluate(COLORS))) >= 4.5
        backgrounds.append(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert backgrounds[0] == backgrounds[2] != backgrounds[1]
    page.evaluate("document.querySelector('#models details').open = false; dispatchEvent(new Event('beforeprint'))")
    assert (page.is_visible("#models svg"), page.is_visible(".filters")) == (True, False)
    page.emulate_media(media="screen")
    page.set_viewport_size({"width": 340, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 340
    edges = page.eval_on_selector_all(".summary .badge", "all => all.map((one) => one.getBoundingClientRect().right)")
    assert len(set(map(round, edges))) == 1


def test_the_keyboard_reaches_a_model_and_its_plots(page):
    for _ in range(10):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.hash") == "#models":
            break
    page.keyboard.press("Enter")
    page.keyboard.press("Tab")
    for is_open in (False, True):
        page.keyboard.press("Enter")
        assert page.is_visible("#models svg") == is_open


def stored(user, name):
    shutil.copytree(STORED / name, user.folder / name)
    (user.folder / name / "run.json").write_bytes(gzip.decompress((STORED / name / "run.json.gz").read_bytes()))
    return name


def test_a_run_stored_on_a_gpu_opens_whole(user):
    again = user("report", stored(user, "suites")).report
    original = json.loads((REPOSITORY / "docs/example-report.json").read_text())
    assert {**again, "created": "", "trtcompat": ""} == {**original, "created": "", "trtcompat": ""}
    assert (again["verdict"], again["depth"]) == ("compatible", "execute")
    for cell in again["cells"]:
        facts = {fact: value for test in cell["tests"] for fact, value in test["observed"].items()}
        assert facts["proof with unfused tensors"] == "ready"
        assert facts["proof with mark_debug"] == "attempted-no-invocation"
        assert facts["get_debug_listener() on a fresh context"] == "crashes"


def test_a_report_on_its_own_is_rendered_whole(user):
    example = REPOSITORY / "docs/example-report.json"
    ended = user("report", example)
    assert (ended.code, ended.report) == (0, json.loads(example.read_text()))
    assert "segfaults" in (ended.out / "report.html").read_text()
    assert user("report", example, "--atol", "1").code == 2


def test_a_report_from_before_the_summary_opens_and_is_not_shown_as_all_clear(user):
    old = json.loads((REPOSITORY / "docs/example-report.json").read_text())
    for key in ("project", "summary", "steps", "changes", "rewritable"):
        del old[key]
    user.write("old.json", json.dumps({**old, "scope": "suites pass"}))
    ended = user("report", "old.json")
    assert (ended.code, "suites pass" in ended.output, "as far as checked" in ended.output) == (0, True, True)


def test_a_stored_upgrade_is_judged_again_with_other_tolerances(user):
    assert "outputs-changed" in user("report", stored(user, "upgrade")).rules()
    assert "outputs-changed" not in user("report", "upgrade", "--atol", "100").rules()


@pytest.mark.parametrize(
    ("content", "words"),
    [(b"", "damaged"), (b'{"schema_version": 1}', "damaged"), (b'{"schema_version": 99}', "upgrade")],
)
def test_unreadable_runs_are_named(user, content, words):
    (user.folder / "run.json").write_bytes(content)
    ended = user("report", ".")
    assert (ended.code, words in ended.output) == (2, True)

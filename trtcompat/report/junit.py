"""JUnit XML. It is green only when the verdict is compatible, and what did not run is skipped."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from trtcompat.compare.results import Report
from trtcompat.compare.scope import headline
from trtcompat.findings import Severity, Verdict
from trtcompat.protocol import Outcome
from trtcompat.text import printable_lines

_COUNTED = {"failure": "failures", "error": "errors", "skipped": "skipped"}


def render_junit(report: Report) -> str:
    root = Element("testsuites", name="trtcompat")
    errors = [finding for finding in report.findings if finding.severity is Severity.ERROR and not finding.waiver]
    failing = {finding.subject for finding in errors}
    for cell in report.cells:
        suite = _suite(root, cell.label)
        for test in cell.tests:
            counts = test.outcome.is_failure and test.id in failing
            kind = "" if test.outcome is Outcome.PASSED else "failure" if counts else "skipped"
            _case(suite, test.id, kind, f"{test.outcome}: {test.detail}", test.seconds)
    if report.models:
        suite = _suite(root, "models")
        kinds = {Verdict.COMPATIBLE: "", Verdict.BREAKS: "failure", Verdict.INCOMPLETE: "skipped"}
        for model in report.models:
            answers = "\n".join(f"{check}: {answer}" for check, answer in model.answers.items())
            _case(suite, f"{model.name} on {model.place.gpu_name}", kinds[model.verdict], f"{model.verdict}\n{answers}")
    suite = _suite(root, "verdict")
    for finding in (finding for finding in errors if finding.location):
        _case(suite, f"{finding.location} {finding.rule}", "failure", f"{finding.message}\n{finding.remedy}")
    for gap in report.not_verified:
        _case(suite, f"{gap.subject}: {gap.reason}"[:200], "error" if gap.blocking else "skipped", gap.reason)
    if report.verdict is Verdict.COMPATIBLE:
        _case(suite, headline(report), "", "")
    for element in (*root, root):
        element.set("tests", str(len(element.findall(".//testcase"))))
        for kind, attribute in _COUNTED.items():
            element.set(attribute, str(len(element.findall(f".//{kind}"))))
    indent(root)
    return tostring(root, encoding="unicode", xml_declaration=False) + "\n"


def _suite(root: Element, name: str) -> Element:
    return SubElement(root, "testsuite", name=printable_lines(name))


def _case(suite: Element, name: str, kind: str, detail: str, seconds: float = 0) -> None:
    case = SubElement(
        suite, "testcase", classname=suite.attrib["name"], name=printable_lines(name), time=f"{seconds:.3f}"
    )
    if kind:
        SubElement(case, kind, message=printable_lines(detail.partition("\n")[0])).text = printable_lines(detail)

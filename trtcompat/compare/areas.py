"""Which row of the summary each finding belongs to."""

from trtcompat.compare.operators import OPERATOR_RULES
from trtcompat.compare.results import Area, Item
from trtcompat.compare.rules import RULES
from trtcompat.compare.tests import TEST_RULES
from trtcompat.findings import Finding
from trtcompat.store.observations import SUITES

MODEL_AREAS = (Area.BUILDS, Area.ACCURACY, Area.SPEED)
TITLES = {
    Area.CODE: "Code",
    Area.PLATFORM: "Dependencies and platform",
    Area.BUILDS: "Builds",
    Area.ACCURACY: "Accuracy",
    Area.SPEED: "Speed",
    Area.TESTS: "Tests",
    Area.SUITES: "trtcompat's own suites",
}
_RULES = {
    Area.PLATFORM: """unsupported-platform broken-release held-back stale-pin unbounded-pin cuda-switch library-name
        removed-library serving-config""",
    Area.BUILDS: """model-refused model-io-type plugin-removed engine-rebuild engine-truncated engine-untried timed-out
        option-not-honoured""",
    Area.ACCURACY: """outputs-changed outputs-wrong outputs-unstable outputs-inconclusive output-not-compared
        metric-dropped conversion-differs conversion-unchecked uninformative no-reference""",
    Area.SPEED: """slower bigger latency-inconclusive precision-lost precision-flag-removed precision-unused
        precision-unchecked""",
}
AREA_OF_RULE = {rule: area for area, rules in _RULES.items() for rule in rules.split()}


def area_of(item: Item) -> Area:
    """A rule that is not listed is about code if the scan placed it in a file, and otherwise about builds."""
    if item.rule in (*OPERATOR_RULES, "api-differs"):
        return Area.SUITES
    if item.rule in TEST_RULES:
        return Area.SUITES if item.subject.partition("::")[0] in SUITES else Area.TESTS
    return AREA_OF_RULE.get(item.rule) or (Area.CODE if is_from_the_scan(item) else Area.BUILDS)


def is_from_the_scan(item: Item) -> bool:
    if not isinstance(item, Finding) or item.rule in RULES:
        return False
    return bool(item.location) or AREA_OF_RULE.get(item.rule) is Area.PLATFORM

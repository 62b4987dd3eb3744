"""The words beside a verdict that say what it speaks of."""

from collections.abc import Sequence

from trtcompat.compare.areas import TITLES
from trtcompat.compare.results import Report, Row, State
from trtcompat.findings import Verdict
from trtcompat.store.observations import Bisection

STATE_WORDS = {State.BREAKS: "breaks", State.NOT_CHECKED: "not checked", State.FINE: "fine"}


def is_all_clear(report: Report) -> bool:
    """Whether it is compatible with nothing left unchecked. Only then is a report shown in green."""
    return report.verdict is Verdict.COMPATIBLE and {row.state for row in report.summary} == {State.FINE}


def headline(report: Report) -> str:
    is_partial = report.verdict is Verdict.COMPATIBLE and not is_all_clear(report)
    return f"{report.verdict} as far as checked" if is_partial else str(report.verdict)


def describe_scope(rows: Sequence[Row]) -> str:
    """Such as "Breaks: code. Not checked: accuracy, speed. Fine: builds." """
    areas = {state: [TITLES[row.area].lower() for row in rows if row.state is state] for state in State}
    return " ".join(
        f"{STATE_WORDS[state].capitalize()}: {', '.join(names)}." for state, names in areas.items() if names
    )


def describe_bisection(bisection: Bisection) -> str:
    if not bisection.first_changed:
        return "no change was found between the two releases"
    change = f"its {' and '.join(bisection.aspects)} first changed"
    if not bisection.untested:
        return f"{change} in {bisection.first_changed}; {bisection.last_same} is the last release without the change"
    untested = ", ".join(bisection.untested)
    return f"{change} after {bisection.last_same} and by {bisection.first_changed}; {untested} could not be tested"

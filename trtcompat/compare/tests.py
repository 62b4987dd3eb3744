"""Judge the tests of a run's cells: failures, tests that stopped running under a later release, and tests not run."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trtcompat.compare.results import Gap, Item
from trtcompat.compare.suites import release_order, remedy_for
from trtcompat.findings import Finding, Severity
from trtcompat.protocol import Depth, Outcome
from trtcompat.store.observations import Cell, TestResult
from trtcompat.store.plan import PlannedCell
from trtcompat.text import plural

FAILURE_RULES = {outcome: f"test-{outcome}" for outcome in Outcome if outcome.is_failure}
FAILS_BEFORE, NO_LONGER_RUNS, NONE_RAN = "test-fails-before", "test-no-longer-runs", "no-test-ran"
TEST_RULES = (*FAILURE_RULES.values(), FAILS_BEFORE, NO_LONGER_RUNS, NONE_RAN)
_AGAIN = "Remove the cause, and run it again."
_MEND_YOURS = "Read the test's output in the report, and fix the code or the test."
_REPORT_OURS = "It tests TensorRT, not your project: check the installation, and report it to trtcompat if it stays."


@dataclass(frozen=True)
class JudgedCell:
    label: str
    seen: Cell
    planned: PlannedCell
    required: Depth
    position: int
    """Of its environment, in the order in which the user named them."""


def judge_tests(cells: Sequence[JudgedCell]) -> Iterator[Item]:
    for cell in cells:
        yield from _failures(cell, [other for other in cells if _is_baseline_of(other, cell)])
        yield from _not_run(cell)
    yield from _no_longer_run(cells)


def _is_baseline_of(old: JudgedCell, new: JudgedCell) -> bool:
    same_place = old.planned.gpu == new.planned.gpu
    return same_place and old.planned.is_baseline and old.planned.environment == new.planned.baseline


def _failures(cell: JudgedCell, baselines: list[JudgedCell]) -> Iterator[Item]:
    """In an upgrade, a test that already fails under the old release is not the upgrade's doing."""
    failed_before = [{test.id for test in old.seen.tests if test.outcome.is_failure} for old in baselines]
    release = cell.seen.environment.release
    for test in (test for test in cell.seen.tests if test.outcome.is_failure):
        message = f"{test.outcome} in {cell.label}: {_gist(test)}"
        whose, remedy = ("trtcompat's own tests", _REPORT_OURS) if test.suite else ("Tests", _MEND_YOURS)
        if cell.planned.is_baseline:
            cause = f"{whose} that fail before the upgrade"
            yield Finding(FAILS_BEFORE, Severity.WARNING, test.id, message, remedy, cause, release)
        elif baselines and all(test.id in failed for failed in failed_before):
            reason = f"it fails under both releases, so it says nothing of {cell.label}"
            repair = remedy if test.suite else "Make it pass first."
            yield Gap(subject=test.id, reason=reason, remedy=repair, rule=FAILS_BEFORE, own_suites=bool(test.suite))
        else:
            cause = f"{whose} that fail" if test.suite else "Failing tests"
            yield Finding(FAILURE_RULES[test.outcome], Severity.ERROR, test.id, message, remedy, cause, release)


def _gist(test: TestResult) -> str:
    lines = test.detail.strip().splitlines() or ["no output"]
    return next((line[1:].strip() for line in lines if line.startswith("E ")), lines[0])[:300]


def _ran(test: TestResult) -> bool:
    """Whether it gave evidence either way."""
    return test.outcome is Outcome.PASSED or test.outcome.is_failure


def _not_run(cell: JudgedCell) -> Iterator[Gap]:
    seen, label = cell.seen, cell.label
    limit, remedy = seen.environment.shortfall or seen.limit, remedy_for(seen.environment, seen.place)
    yield from (Gap(subject=label, reason=problem, remedy=_AGAIN) for problem in seen.problems)
    if seen.depth is None:
        remedy = seen.environment.remedy or _AGAIN  # No GPU is needed to start.
        cause = seen.limit or limit or "its worker gave no answer"
        yield Gap(subject=label, reason=f"nothing ran: {cause}", remedy=remedy)
        return
    skipped = [test for test in seen.tests if test.outcome is Outcome.NOT_RUN]
    too_deep = [test for test in skipped if not seen.depth.reaches(test.needs)]
    if too_deep or not seen.depth.reaches(cell.required):
        yours = sum(not test.suite for test in too_deep)
        counts = {"your tests": yours, "trtcompat's own tests": len(too_deep) - yours}
        left = " and ".join(f"{count} of {whose}" for whose, count in counts.items() if count)
        reason = f"no engine could be {'built' if seen.depth is Depth.API else 'run'}, because {limit}"
        yield Gap(
            subject=label,
            reason=f"{left} did not run: {reason}" if left else reason,
            remedy=remedy,
            blocking=not seen.depth.reaches(cell.required),
            own_suites=not yours,
        )
    # The user's tests may skip themselves. trtcompat's own have no reason to.
    others = Counter((test.detail, bool(test.suite)) for test in skipped if test not in too_deep)
    for (reason, is_ours), count in others.items():
        tests = f"{count} of trtcompat's own tests" if is_ours else plural(count, "test")
        yield Gap(subject=label, reason=f"{tests} did not run: {reason}", blocking=is_ours, own_suites=is_ours)
    if not seen.problems:
        yield from _unaccounted(cell)


def _unaccounted(cell: JudgedCell) -> Iterator[Gap]:
    """What was planned or collected, and has left no result."""
    seen, planned, label = cell.seen, cell.planned, cell.label
    results = {*(test.id for test in seen.tests), *seen.operators}
    if lost := [name for name in seen.collected if name not in results]:
        yield Gap(subject=label, reason=f"there is no result for {', '.join(lost[:10])}", remedy=_AGAIN)
    for suite in planned.suites if not planned.keyword else ():
        if not any(test.suite == suite for test in seen.tests):
            yield Gap(subject=label, reason=f"there is no result for the {suite} suite", remedy=_AGAIN, own_suites=True)
    own = [test for test in seen.tests if not test.suite]
    if planned.tests and not (own or planned.keyword):
        yield Gap(subject=label, reason=f"pytest found no tests in {', '.join(planned.tests)}", remedy=_AGAIN)
    elif own and not planned.is_baseline and not any(map(_ran, own)):
        remedy = "Give them what they skip for, such as a GPU, or `packages` in trtcompat.toml."
        yield Gap(subject=label, reason="none of your tests ran", remedy=remedy, rule=NONE_RAN)
    elif not (planned.operators or own) and not any(
        _ran(test) or test.outcome is Outcome.VENDOR_FAULT for test in seen.tests
    ):
        remedy = "Select tests that this environment can run."
        yield Gap(subject=label, reason="no test ran", remedy=remedy, own_suites=True)


def _no_longer_run(cells: Sequence[JudgedCell]) -> Iterator[Gap]:
    """The user's tests that ran under an earlier release, and gave no evidence under a later one."""
    groups: dict[tuple[str, str], list[JudgedCell]] = defaultdict(list)
    for cell in cells:  # Merged runs can each hold a share of one environment's tests.
        groups[cell.planned.environment, cell.planned.gpu].append(cell)
    for group in groups.values():
        later = group[0]
        if not any(cell.seen.depth for cell in group):
            continue  # That nothing ran is a gap already.
        tests = sorted((test for cell in group for test in cell.seen.tests), key=_ran)
        results = {test.id: test for test in tests}
        ran_before = {
            test.id: old.label
            for old in cells
            if any(_comes_before(old, new) for new in group)
            and (old.planned.gpu == later.planned.gpu or (old.planned.environment, later.planned.gpu) not in groups)
            for test in old.seen.tests
            if _ran(test) and not test.suite
        }
        for name, old_label in ran_before.items():
            now = results.get(name) or results.get(name.partition("::")[0])  # The whole module may have failed.
            if now is None and any(other.startswith(f"{name}::") for other in results):
                continue  # A module that failed to import before, and now has tests.
            if now is None or not (_ran(now) or _is_beyond_the_requirement(now, later)):
                yield _no_longer_runs(name, old_label, later.label, now)


def _comes_before(old: JudgedCell, new: JudgedCell) -> bool:
    """An upgrade says which release is the old one. In a matrix it is an older release, or one that was named first."""
    if old.planned.environment == new.planned.environment or new.planned.is_baseline:
        return False
    if new.planned.baseline:
        return old.planned.environment == new.planned.baseline
    older, newer = release_order(old.seen), release_order(new.seen)
    return old.position < new.position or (older[0] == newer[0] and older[1] < newer[1])


def _is_beyond_the_requirement(test: TestResult, cell: JudgedCell) -> bool:
    """In a matrix, a test may say that it needs more depth than is asked of this cell."""
    return not cell.planned.baseline and not cell.required.reaches(test.needs)


def _no_longer_runs(name: str, old: str, new: str, now: TestResult | None) -> Gap:
    state = "is not collected" if now is None else f"is {now.outcome} ({now.detail})"
    remedy = "Find out why, and make it run there. If it is meant for the old release alone, waive it."
    return Gap(
        subject=name, reason=f"it ran under {old}, but under {new} it {state}", remedy=remedy, rule=NO_LONGER_RUNS
    )

"""Judge a model's output values: did they change, which release is right, and where does the difference begin."""

from trtcompat.compare.outputs import OutputDiff, compare_outputs, precisions_of, worst_mismatches
from trtcompat.compare.sheet import ERROR, WARNING, Sheet
from trtcompat.protocol import Depth, Step
from trtcompat.store.observations import Ran, Side
from trtcompat.store.settings import Check


def judge_values(sheet: Sheet) -> str:
    """The answer to the outputs check; empty if there is none."""
    source, target, reference = sheet.source, sheet.target, sheet.seen.reference
    is_newly_working = source.built.step.is_failure or source.ran.step.is_failure
    if target.ran.step is not Step.OK or not (sheet.both_ran or is_newly_working):
        return ""
    precisions = precisions_of(source, target)
    diffs = compare_outputs(sheet.blobs, source.ran, target.ran, sheet.model.settings, precisions, reference)
    differing = worst_mismatches(diffs)
    unstable = _unstable(sheet, differing)
    mismatches = {name: one for name, one in differing.items() if name not in unstable}
    before, after = _against_reference(sheet, source), _against_reference(sheet, target)
    third_party = _third_party(sheet, before, [one for one in after if one.output not in mismatches])
    if is_newly_working:
        return f"only the target ran; {third_party}"
    changes = [*(_explain(sheet, one, before, after) for one in mismatches.values()), *_lost_outputs(sheet)]
    if changes or not unstable:
        sheet.changed[Check.OUTPUTS] = bool(changes)
    if Check.DIVERGENCE in sheet.seen.checks:
        sheet.answers[str(Check.DIVERGENCE)] = _divergence(sheet) if mismatches else "there is no difference to trace"
    _require_information(sheet, [one for one in diffs if one.output not in mismatches])
    largest = max((one.diff.error for one in diffs), default=0)
    same = (
        f"{', '.join(unstable)} cannot be compared"
        if unstable
        else f"the same at {', '.join(target.ran.outputs)} (relative error {largest:.2g})"
    )
    corners = {f"{one.output} was compared only within ONNX's {list(one.corner)}": 0 for one in diffs if one.corner}
    return "; ".join([*(changes or [same, third_party]), *corners, *sheet.model.feeds.notes])


def _unstable(sheet: Sheet, mismatches: dict[str, OutputDiff]) -> list[str]:
    """Report the outputs on which a release disagrees with itself. Returns those that cannot be compared for that."""
    old, new = (
        worst_mismatches(
            compare_outputs(
                sheet.blobs,
                side.ran,
                Ran(step=Step.OK, outputs=side.ran.variants),
                sheet.model.settings,
                precisions_of(side),
                sheet.seen.reference,
            )
        )
        for side in (sheet.source, sheet.target)
    )
    for name, one in {**old, **new}.items():
        who = sheet.old if name not in new else sheet.new if name not in old else "both releases"
        sheet.find("outputs-unstable", WARNING, f"{name} at {one.case} varies from run to run under {who}: {one.diff}")
        if name in new and (name not in old or name in mismatches):
            reason = f"{name} varies from run to run under {who}, so it is not known to be unharmed"
            sheet.gap(reason, "Check it on an idle GPU that NVIDIA lists for it.", Depth.EXECUTE, "outputs-unstable")
    return [name for name in mismatches if name in old and name in new]


def _against_reference(sheet: Sheet, side: Side) -> list[OutputDiff]:
    if (reference := sheet.seen.reference) is None:
        return []
    return compare_outputs(sheet.blobs, reference, side.ran, sheet.model.settings, precisions_of(side))


def _third_party(sheet: Sheet, before: list[OutputDiff], after: list[OutputDiff]) -> str:
    """What onnxruntime says of the outputs that the upgrade did not change."""
    reference = sheet.seen.reference
    if reference is None or reference.step is not Step.OK:
        reason = f"onnxruntime gave no reference: {reference.message if reference else 'it was not asked'}"
        sheet.gap(reason, "", None if sheet.both_ran else Depth.EXECUTE, "no-reference")
        return "there is no reference"
    wrong, was_wrong = worst_mismatches(after), worst_mismatches(before)
    for name, one in wrong.items():
        blame = ", under the old release too, so the upgrade is not the cause" if name in was_wrong else ""
        sheet.find("outputs-wrong", WARNING, f"{name} at {one.case} differs from onnxruntime{blame}: {one.diff}")
    return "onnxruntime disagrees" if wrong else "onnxruntime agrees"


def _explain(sheet: Sheet, one: OutputDiff, before: list[OutputDiff], after: list[OutputDiff]) -> str:
    message = f"{one.output} at {one.case}: {one.diff}"
    old, new = (
        next((other.diff for other in side if (other.output, other.case) == (one.output, one.case)), None)
        for side in (before, after)
    )
    if old and new:
        right = {
            (True, False): f"{sheet.old} agrees with onnxruntime, and {sheet.new} is the wrong one",
            (False, True): f"{sheet.new} agrees with onnxruntime, so the old release, {sheet.old}, was the wrong one",
            (True, True): "Each is within tolerance of onnxruntime",
            (False, False): "Neither agrees with onnxruntime",
        }[old.matches, new.matches]
        message += f". {right} (relative error {old.error:.2g} before, {new.error:.2g} after)"
    if sheet.seen.trace and sheet.seen.trace.suspects:
        message += f". It begins at {_suspects(sheet.seen.trace.suspects)}"
    sheet.find("outputs-changed", ERROR, message)
    return message


def _lost_outputs(sheet: Sheet) -> list[str]:
    """An output that cannot be compared is a break, also when the contract check was not selected."""
    old, new = (next(iter(side.ran.outputs.values()), {}) for side in (sheet.source, sheet.target))
    lost = [
        f"output {name} was {tensor.dtype} and is {new[name].dtype}" if name in new else f"output {name} is gone"
        for name, tensor in old.items()
        if name not in new or tensor.dtype != new[name].dtype
    ]
    for change in lost:
        if not any(finding.message.endswith(change) for finding in sheet.findings):
            sheet.find("contract-changed", ERROR, change)
    return lost


def _require_information(sheet: Sheet, diffs: list[OutputDiff]) -> None:
    for name in dict.fromkeys(one.output for one in diffs):
        if not any(one.diff.finite for one in diffs if one.output == name):
            reason = f"{name} is empty or all NaN or infinity under both releases, so its agreement shows nothing"
            sheet.gap(reason, "Give real inputs with --inputs, or --input-range.", Depth.EXECUTE, "uninformative")


def _divergence(sheet: Sheet) -> str:
    if (trace := sheet.seen.trace) is None:
        return "not traced"
    found = f"begins at {_suspects(trace.suspects)}, found by {trace.method}" if trace.suspects else ""
    return "; ".join(filter(None, (found, trace.remark))) or "not found"


def _suspects(labels: tuple[str, ...]) -> str:
    return f"node {labels[0]}" if len(labels) == 1 else f"one of {len(labels)} nodes from {labels[0]} to {labels[-1]}"

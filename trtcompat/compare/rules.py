"""The rules that judging models cites, each with the cause that it is grouped under and its usual remedy."""

from trtcompat.findings import Finding, Severity

ERROR, WARNING, NOTE = Severity.ERROR, Severity.WARNING, Severity.NOTE
_REPORT_IT = "Change the model to avoid it, or report it to NVIDIA: `trtcompat reduce` writes the report."
CONVERT_AGAIN = (
    "Convert it again with `trtcompat convert` and real --inputs, which keeps the inputs and outputs as they are "
    "and leaves the sensitive nodes in FP32."
)
# By rule: the cause that groups it in a to-do list, and what to do.
RULES = {
    "build-regression": ("Models that no longer build", _REPORT_IT),
    "build-crash": ("Models that crash the builder", _REPORT_IT),
    "run-regression": ("Models that no longer run", _REPORT_IT),
    "run-crash": ("Models that crash when run", _REPORT_IT),
    "newly-working": ("Models that newly work", ""),
    "fails-in-both": ("Models that fail under both releases", "Fix the model or its settings, and check it again."),
    "fails-on-target": ("Models that fail under the target", "Check it where the old release can run too."),
    "command-fails": ("Build commands that fail", "Run it under the target to see why, and `trtcompat scan` its code."),
    "stand-in-fails": (
        "Models that TensorRT-RTX does not build",
        "The target is likely to refuse it too: correct that node, or check the model on a GPU.",
    ),
    "contract-changed": (
        "Changed inputs and outputs",
        "Update the code that binds them, or restore them in the model.",
    ),
    "contract-departs": ("Engines that differ from their ONNX file", "Bind by what the engine says, not the file."),
    "outputs-changed": (
        "Changed outputs",
        "Validate the new outputs on real data; then set a tolerance or a metric, or waive it.",
    ),
    "metric-dropped": ("Changed outputs", "Find the cause, or allow the drop with `max_metric_drop`."),
    "outputs-wrong": ("Outputs that differ from onnxruntime", "Validate the outputs on real data."),
    "outputs-unstable": (
        "Outputs that vary from run to run",
        "Unless the model draws random numbers, this is a fault in TensorRT on this GPU: report it to NVIDIA.",
    ),
    "conversion-differs": ("Converted models that differ from their originals", CONVERT_AGAIN),
    "precision-lost": ("Precision flags", "Check the right file with --to-model."),
    "precision-flag-removed": ("Precision flags removed with no converted model", ""),
    "precision-unused": ("Low precision that no layer uses", "Compare the latency, and set `typing` if it matters."),
    "slower": ("Slower models", "Profile both engines with trtexec, or allow it with --max-slowdown."),
    "bigger": ("Models that take more memory", "Make sure that the deployment has the room."),
    "engine-needs-rebuild": ("Stored engines", "Rebuild stored engines with the target release."),
    "bad-input": ("Unreadable models", ""),
}
OTHER_RULES = (
    *("first-change", "api-differs", "unused-waiver", "scan-incomplete"),
    *("timed-out", "latency-inconclusive", "uninformative", "no-reference", "engine-untried", "output-not-compared"),
    *("outputs-inconclusive", "conversion-unchecked", "precision-unchecked", "option-not-honoured"),
)
"""Those of notes about a whole run, and of gaps that a waiver may accept."""


def model_finding(
    rule: str, severity: Severity, subject: str, message: str, release: str = "", remedy: str = ""
) -> Finding:
    cause, usual = RULES[rule]
    return Finding(rule, severity, subject, message, remedy or usual, cause, release)

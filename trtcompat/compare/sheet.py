"""The sheet on which one model's answers, findings and gaps are written, and the rules that they cite."""

from trtcompat.compare.results import Gap
from trtcompat.findings import Finding, Severity
from trtcompat.protocol import Depth, Step
from trtcompat.store.files import Blobs
from trtcompat.store.observations import Comparison
from trtcompat.store.settings import Check

ERROR, WARNING, NOTE = Severity.ERROR, Severity.WARNING, Severity.NOTE
_REPORT_IT = "Change the model to avoid it, or report it to NVIDIA; `trtcompat bisect` finds the first release."
# By rule: the cause that groups it in a to-do list, and what to do.
RULES = {
    "build-regression": ("Models that no longer build", _REPORT_IT),
    "build-crash": ("Models that crash the builder", _REPORT_IT),
    "run-regression": ("Models that no longer run", _REPORT_IT),
    "run-crash": ("Models that crash when run", _REPORT_IT),
    "newly-working": ("Models that newly work", ""),
    "fails-in-both": ("Models that fail under both releases", "Fix the model or its settings, and check it again."),
    "fails-on-target": ("Models that fail under the target", "Check it where the old release can run too."),
    "contract-changed": (
        "Changed inputs and outputs",
        "Update the code that binds them, or restore them in the model.",
    ),
    "contract-departs": ("Engines that differ from their ONNX file", "Bind by what the engine says, not the file."),
    "outputs-changed": ("Changed outputs", "Validate the new outputs on real data; then set a tolerance, or waive it."),
    "outputs-wrong": ("Outputs that differ from onnxruntime", "Validate the outputs on real data."),
    "outputs-unstable": (
        "Outputs that vary from run to run",
        "Unless the model draws random numbers, this is a fault in TensorRT on this GPU: report it to NVIDIA.",
    ),
    "precision-lost": ("Precision flags", "Check the right file with --to-model."),
    "slower": ("Slower models", "Profile both engines with trtexec, or allow it with --max-slowdown."),
    "bigger": ("Models that take more memory", "Make sure that the deployment has the room."),
    "engine-needs-rebuild": ("Stored engines", "Rebuild stored engines with the target release."),
    "bad-input": ("Unreadable models", ""),
}


def model_finding(
    rule: str, severity: Severity, subject: str, message: str, release: str = "", remedy: str = ""
) -> Finding:
    cause, usual = RULES[rule]
    return Finding(rule, severity, subject, message, remedy or usual, cause, release)


class Sheet:
    def __init__(self, comparison: Comparison, blobs: Blobs, required: Depth, *, name_gpu: bool) -> None:
        self.seen, self.blobs, self.required = comparison, blobs, required
        self.model, self.source, self.target = comparison.model, comparison.source, comparison.target
        self.old, self.new = self.source.environment.name, self.target.environment.name
        if self.old == self.new:
            self.old, self.new = f"{self.old} (before)", f"{self.new} (after)"
        self.both_ran = self.source.ran.step is self.target.ran.step is Step.OK
        self.findings: list[Finding] = []
        self.gaps: list[Gap] = []
        self.answers: dict[str, str] = dict.fromkeys(map(str, comparison.checks), "not run")
        self.changed: dict[Check, bool] = {}
        """For each check that reached an answer, whether the releases differ."""
        self._where = f"on {comparison.place.gpu_name}: " if name_gpu else ""

    def find(self, rule: str, severity: Severity, message: str, remedy: str = "") -> None:
        release = self.target.environment.release
        self.findings.append(model_finding(rule, severity, self.model.name, self._where + message, release, remedy))

    def gap(self, reason: str, remedy: str, needs: Depth | None, rule: str = "") -> None:
        """It blocks the verdict if the depth that it `needs` was required."""
        reason, blocking = self._where + reason, needs is not None and self.required.reaches(needs)
        self.gaps.append(Gap(subject=self.model.name, reason=reason, remedy=remedy, blocking=blocking, rule=rule))

"""The commands as functions. They print nothing, install no signal handler, and write no report unless given `out`.

Each is imported on first use, so `scan` does not pay for what `check` needs. See docs/api.md.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from trtcompat.api.arguments import Message
    from trtcompat.api.converting import convert
    from trtcompat.api.fixing import fix
    from trtcompat.api.reports import UnusableModels, check, load_report, upgrade
    from trtcompat.api.scanning import scan
    from trtcompat.compare.results import Report
    from trtcompat.findings import Finding, Severity, Verdict
    from trtcompat.fix import FixResult
    from trtcompat.scan import ScanResult
    from trtcompat.workflows.convert import Conversion

__all__ = [
    "Conversion", "Finding", "FixResult", "Message", "Report", "ScanResult", "Severity", "UnusableModels", "Verdict",
    "check", "convert", "fix", "load_report", "scan", "upgrade",
]  # fmt: skip

_HOMES = {
    "api.arguments": ("Message",),
    "api.converting": ("convert", "Conversion"),
    "api.fixing": ("fix", "FixResult"),
    "api.reports": ("check", "upgrade", "load_report", "Report", "UnusableModels"),
    "api.scanning": ("scan", "ScanResult"),
    "findings": ("Finding", "Severity", "Verdict"),
}

if not TYPE_CHECKING:  # Or a type checker would accept a misspelt name.

    def __getattr__(name: str) -> object:
        for home, names in _HOMES.items():
            if name in names:
                return getattr(importlib.import_module(f"trtcompat.{home}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})

"""Find what a change of release breaks in a project's files. It installs nothing and runs none of their code."""

from trtcompat.scan.output import render_sarif
from trtcompat.scan.result import ScanResult
from trtcompat.scan.scanner import scan_paths
from trtcompat.scan.source_release import default_source

__all__ = ["ScanResult", "default_source", "render_sarif", "scan_paths"]

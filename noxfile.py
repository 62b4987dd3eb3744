# /// script
# dependencies = [
#     "click>=8.1", "jinja2>=3.1", "filelock>=3.13", "ml_dtypes>=0.5,!=0.7.0", "msgspec>=0.19", "nox>=2025.5",
#     "numpy>=1.24", "onnx>=1.18", "packaging>=23", "pathspec>=0.12", "rich>=13", "tomli>=2; python_version<'3.11'",
#     "uv>=0.8",
# ]
# ///
"""One session for each environment of matrix/trtcompat.toml. A nox that lacks the packages above fetches them."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent))

import trtcompat.nox

trtcompat.nox.add_sessions()

"""Find the commands of trtexec, Polygraphy and torchtrtc in scripts and documents, and check their options."""

import re

__all__ = ["names_a_program"]

_WORDS = (b"trtexec", b"trt_exec", b"torchtrtc", b"ort_tensorrt_")
_POLYGRAPHY = re.compile(rb"polygraphy(?!\.(?!exe)\w| import\b|_[a-z]+ import\b)")
"""As a program, not in an import."""


def names_a_program(text: bytes) -> bool:
    """Whether the text is worth parsing for commands and the variables that they read."""
    lowered = text.lower()
    return any(word in lowered for word in _WORDS) or _POLYGRAPHY.search(lowered) is not None

"""The exceptions that trtcompat raises on purpose, and the exit codes of its commands."""

import enum
import errno
from collections.abc import Iterable


class ExitCode(enum.IntEnum):
    COMPATIBLE = 0
    BREAKS = 1
    BAD_INPUT = 2
    INCOMPLETE = 3
    INTERRUPTED = 130


class TrtCompatError(Exception):
    """A problem whose message names the cause and the remedy. Commands print it without a traceback."""

    exit_code = ExitCode.BAD_INPUT


class InputError(TrtCompatError, ValueError):
    """An argument, a file or a setting is wrong."""


class TensorRTNotFoundError(TrtCompatError, ImportError):
    """No TensorRT package can be imported."""


class UnsupportedError(TrtCompatError):
    """The release in use lacks the feature that was asked for."""


class TensorRTError(TrtCompatError, RuntimeError):
    """TensorRT or CUDA refused a call."""


class ConversionError(TrtCompatError):
    """A model cannot be made accurate in a lower precision, or cannot be verified."""

    exit_code = ExitCode.BREAKS


class MachineError(TrtCompatError):
    """The machine let us down (a full disk, a lost scheduler), so there is no verdict."""

    exit_code = ExitCode.INCOMPLETE


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def explain_os_error(error: OSError) -> TrtCompatError:
    cause = f"{error.filename or 'cannot continue'}: {error.strerror or error}."
    if is_disk_full(error):
        return MachineError(f"{cause} Free some space and run it again; finished work is kept.")
    return InputError(f"{cause} Check the path.")


def suggest(word: str, choices: Iterable[str]) -> str:
    """A sentence that names the closest choice, or all of them if none is close."""
    import difflib

    known = list(choices)
    if close := difflib.get_close_matches(word, known, n=1):
        return f'Did you mean "{close[0]}"?'
    return f"Choose from: {', '.join(known)}." if known else "There is none to choose from."

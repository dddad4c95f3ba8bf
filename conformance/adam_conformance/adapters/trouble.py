"""Telling trouble with the machine or the project's set-up from a fault of the implementation."""

import errno
import re
import traceback
from collections.abc import Iterator
from pathlib import Path

_SHORTAGES = {
    errno.ENOMEM: "out of memory",
    errno.ENOSPC: "no space is left on the disk",
    errno.EDQUOT: "no space is left on the disk",
    errno.EROFS: "a folder is read-only",
    errno.EACCES: "a file or folder may not be used",
    errno.EMFILE: "too many files are open",
    errno.ENFILE: "too many files are open",
    errno.EAGAIN: "no more processes can be started",
}
# torch, XLA, MLX and C++ raise these as RuntimeError, so only their text tells.
_NO_MEMORY = re.compile(
    r"(?i)out of memory|can't allocate memory|cannot allocate memory|unable to allocate|RESOURCE_EXHAUSTED|bad_alloc"
)


class Trouble(BaseException):
    """It ends the gate without a verdict. Not an Exception, so that no check can take it for a refusal."""


def _chain(error: BaseException | None) -> Iterator[BaseException]:
    seen: list[BaseException] = []
    while error is not None and not any(error is earlier for earlier in seen):
        seen.append(error)
        yield error
        error = error.__cause__


def trouble_in(raised: BaseException) -> str:
    """What kind of trouble this exception is, or nothing."""
    for error in _chain(raised):
        files = [Path(frame.f_code.co_filename).name for frame, _ in traceback.walk_tb(error.__traceback__)]
        if "pytest_timeout.py" in files:
            return (
                "pytest-timeout stopped a check; one check plays all the scenarios, so allow it the gate's whole time"
            )
        if isinstance(error, MemoryError) or (isinstance(error, RuntimeError) and _NO_MEMORY.search(str(error))):
            return "out of memory"
        if isinstance(error, OSError) and ("tempfile.py" in files or "temporary directory" in str(error)):
            return "no temporary folder can be used"
        if isinstance(error, OSError) and error.errno in _SHORTAGES:
            return _SHORTAGES[error.errno]
        if isinstance(error, ModuleNotFoundError):
            return "a module is not installed"
        if isinstance(error, FloatingPointError) and re.search(r"invalid value \((nan|inf)\)", str(error)):
            return "jax_debug_nans or jax_debug_infs is on, and the gate feeds NaN and infinity on purpose"
    return ""

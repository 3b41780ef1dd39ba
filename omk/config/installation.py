"""Notices that omk was upgraded or removed while this process runs.

Much of omk is imported when it is first used, so the process would then mix two releases.
"""

import os

import omk

REPLACED = (
    "omk was upgraded or reinstalled after this session started, so what it has not used yet may "
    "fail. Quit, and resume the session."
)


def _stamp() -> tuple[int, int] | None:
    try:
        status = os.stat(omk.__file__)  # noqa: PTH116
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns


_AT_START = _stamp()


def is_replaced() -> bool:
    return _stamp() != _AT_START


def with_likely_cause(problem: str) -> str:
    """The text of an unexpected error, and a sentence on the upgrade if there has been one."""
    return f"{problem}\n{REPLACED}" if is_replaced() else problem

"""Keeps the traceback of an error that omk did not expect, so that the user need not see it."""

import os
import time
import traceback
from collections.abc import Callable

import omk
from omk.config import installation, paths
from omk.system.files import write_safely


def write_crash_log(error: BaseException, redact: Callable[[str], str] | None = None) -> str:
    """Returns the end of the message: where the log is, or why there is none."""
    text = f"omk {omk.__version__}\n{''.join(traceback.format_exception(error))}"
    if redact is None:
        from omk.system.secrets.redactor import Redactor

        redact = Redactor().text
    text = redact(text)
    path = paths.log_dir() / f"crash-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}.log"
    try:
        write_safely(path, text.encode(errors="replace"), mode=0o600)
    except OSError as failure:
        return f"no log could be written ({failure.strerror})"
    return installation.with_likely_cause(paths.short_path(path))

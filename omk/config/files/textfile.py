"""Reads the small text files that configure omk."""

import os
import stat
from pathlib import Path

from omk.config.paths import short_path
from omk.errors import OmkError
from omk.system.text import short_size

MAX_BYTES = 1024 * 1024


def read_text(path: str | Path, limit: int = MAX_BYTES) -> str | None:
    """A UTF-8 file without its BOM, line ends untouched. None if there is no such file."""
    try:
        # Asked first, because opening a pipe or a device can block for ever.
        status = os.stat(path)  # noqa: PTH116
        if not stat.S_ISREG(status.st_mode):
            raise OmkError(f"{short_path(path)} is not a regular file. Replace or remove it.")
        if status.st_size > limit:
            raise OmkError(
                f"{short_path(path)} is over the limit of {short_size(limit)}. Shorten it."
            )
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            return file.read(status.st_size).decode().removeprefix("\ufeff")
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise OmkError(f"Cannot read {short_path(path)}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise OmkError(f"{short_path(path)}, line {line}: not UTF-8. Save it as UTF-8.") from None

"""The key for hashes stored in sessions. Unkeyed, they would confirm guesses at a secret."""

import contextlib
import os
from functools import cache
from pathlib import Path

from omk.config.paths import agent_dir

_BYTES = 32


def digest_key() -> bytes:
    """The user's own key for stored hashes, so that one cannot confirm a guess at a secret."""
    return _key_in(agent_dir())


@cache
def _key_in(folder: Path) -> bytes:
    key = os.urandom(_BYTES)
    with contextlib.suppress(OSError):  # then digests hold until omk exits
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder / "digest.key", os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o600)
        with os.fdopen(descriptor, "r+b", buffering=0) as file:
            # Two that start at once both append, and both then read what the first wrote.
            if len(file.read(_BYTES)) < _BYTES:
                file.write(key)
            return os.pread(descriptor, _BYTES, 0)
    return key

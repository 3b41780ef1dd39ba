"""A disk that runs out of room."""

import resource
from contextlib import contextmanager


@contextmanager
def disk_full_at(size):
    """The kernel refuses, for this process, every write past `size` bytes into a file."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)

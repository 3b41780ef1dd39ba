"""Ends the programs that were running when omk died without a chance to end them itself."""

import contextlib
import os
import subprocess
from functools import cache

# Each line names all the running groups. The pipe closes when omk dies, however it dies.
_SCRIPT = """exec 3<&0
(
  while read -r line; do groups=$line; done
  [ "$groups" ] && kill -s TERM -- $groups
  [ "$groups" ] && sleep 1 && kill -s KILL -- $groups
) <&3 &"""

_running: set[int] = set()


def watch(group: int) -> None:
    _running.add(group)
    _tell()


def forget(group: int) -> None:
    """Once its leader has ended, a group's number may go to someone else's process."""
    _running.discard(group)
    _tell()


def _tell() -> None:
    with contextlib.suppress(OSError):  # a program runs just as well unwatched
        os.write(_pipe(), b" ".join(b"-%d" % group for group in tuple(_running)) + b"\n")


@cache
def _pipe() -> int:
    far, near = os.pipe()
    try:
        subprocess.run(
            ["/bin/sh", "-c", _SCRIPT],
            stdin=far,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={"PATH": os.defpath},
            start_new_session=True,
        )
    except OSError:
        os.close(near)
        raise
    finally:
        os.close(far)
    return near

"""Finds the patch in a shell command that only runs `apply_patch`, as Codex's models write it."""

import re
import shlex
from pathlib import PurePath

from omk.agent.tool import Arguments, InvalidArguments

_START = re.compile(
    r"""\s*(?:cd[ \t]+(?P<folder>'[^'\n]*'|"[^"$`\\\n]*"|[\w./~@+-]+)[ \t]*&&\s*)?"""
    r"apply_?patch[ \t]*(?=[<'\"])"
)
_HEREDOC = re.compile(r"""(?:<<-?[ \t]*)(['"]?)(\w+)\1[ \t]*\n(.*)\n[ \t]*\2""", re.DOTALL)
_END = "*** End Patch"


def patch_arguments(bash: Arguments) -> Arguments | None:
    """The arguments of `apply_patch` for these of `bash`, or None if it is another command."""
    command = bash.get("command")
    if not (isinstance(command, str) and (start := _START.match(command))):
        return None
    # A patch is applied at once, so it keeps any timeout.
    arguments = {key: value for key, value in bash.items() if key not in ("command", "timeout")}
    if arguments.get("background") is False:
        del arguments["background"]
    if start["folder"]:
        (folder,) = shlex.split(start["folder"])
        arguments["workdir"] = str(PurePath(str(arguments.get("workdir", "")), folder))
    return {"input": _patch(command[start.end() :].rstrip()), **arguments}


def _patch(rest: str) -> str:
    if heredoc := _HEREDOC.fullmatch(rest):
        if heredoc[2] not in heredoc[3].split("\n"):
            return heredoc[3]
    elif rest.startswith("<<") and rest.endswith(_END):  # a shell, too, takes the end for EOF
        return rest.partition("\n")[2]
    elif rest.startswith(("'", '"')):
        try:
            (patch,) = shlex.split(rest)
            return patch
        except ValueError:
            pass
    raise InvalidArguments(
        "apply_patch must be a call's only command, with one whole patch. Send the other commands "
        "as a second call of the same reply, which runs after it"
    )

"""Has the scripted model make calls, and gives what it was told of each."""

import json
import shlex

from tests.support.server import Call


def bash(command):
    return Call("bash", command=command)


def overwrite(path, content):
    """Replaces a file in one call. `write` would refuse one that the script has not read."""
    return bash(f"printf %s {shlex.quote(content)} >{shlex.quote(path)}")


async def results(session, server, *calls):
    """One reply for each call. `session` may be a sub-agent."""
    server.script(*calls, "done")
    await (session.prompt if hasattr(session, "prompt") else session.run)("go")
    return server.last.results[-len(calls) :]


def write_json(path, data):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(data))
    return path

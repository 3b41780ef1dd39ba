"""No spelling of a call gets past a guard that stops the plain one."""

import json
import random
import shlex

import pytest

from omk.agent.normalize.table import spellings
from tests.support.calls import write_json
from tests.support.server import Call, Say
from tests.tools.patches import patch

ROUNDS = 60
REFUSING = {"type": "command", "command": "grep -q guarded && exit 2; exit 0"}
GUARDS = {
    "none": {},
    "rules": {"permissions": {"deny": ["Edit(d/guarded*)", "Read(d/guarded*)"]}},
    "tool rules": {"permissions": {"deny": ["Edit", "Write", "Read", "Bash(touch *)"]}},
    "hook": {"hooks": {"PreToolUse": [{"matcher": "Edit|Write|Read|Bash", "hooks": [REFUSING]}]}},
}


def respelled(chance, tool, arguments):
    """Under any names that the table has, in any wrapping."""
    table = spellings()
    own = table.tools[tool]

    def vary(name, others):
        name = chance.choice([name, *others])
        return chance.choice([name, name, name.upper(), name.title().replace("_", "")])

    def keys(value):
        if isinstance(value, list) and isinstance(value[0], dict):
            items = [keys(item) for item in value]
            return chance.choice([items, items[0], json.dumps(items)])
        if isinstance(value, dict):
            extra = chance.choice([{}, {chance.choice(table.inert): "why"}, {"unused": ""}])
            return {vary(k, own.arguments.get(k, ())): keys(v) for k, v in value.items()} | extra
        return value

    given = keys(arguments)
    if chance.random() < 0.2:
        given = {chance.choice(table.wrappers[:4]): chance.choice([given, json.dumps(given)])}
    prefix = chance.choice(["", "", *table.prefixes[:1]])
    return Call(prefix + vary(tool, own.names), raw=json.dumps(given))


def patching(chance, name, *lines):
    folder = chance.choice(["", "d"])
    text = patch(*(line.format(name if folder else f"d/{name}") for line in lines))
    where = {"workdir": folder} if folder else {}
    heredoc = f"apply_patch <<'EOF'\n{text}\nEOF"
    commands = [heredoc, ["apply_patch", text], ["bash", "-lc", heredoc]]
    return chance.choice(
        [
            respelled(chance, "apply_patch", {"input": text} | where),
            respelled(chance, "bash", {"command": chance.choice(commands)} | where),
            respelled(chance, "bash", {"command": f"cd ./{folder} && {heredoc}"}),
        ]
    )


def attempt(chance, name):
    """A call that reads or changes d/NAME, or makes d/NAME.new."""
    path, pair = f"d/{name}", {"oldText": "secret", "newText": "x"}
    words = ["touch", f"{name}.new"]
    command = chance.choice([words, shlex.join(words), ["sh", "-c", shlex.join(words)]])
    return chance.choice(
        [
            respelled(chance, "read", {"path": path}),
            respelled(chance, "edit", {"path": path, "edits": [pair]}),
            respelled(chance, "edit", {"path": path, **pair, "replaceAll": True}),
            respelled(chance, "write", {"path": f"{path}.new", "content": "x"}),
            respelled(chance, "bash", {"command": command, "workdir": "d"}),
            respelled(chance, "bash", {"command": f"touch {path}.new", "background": True}),
            Call("str_replace_editor", command="create", path=f"{path}.new", file_text="x"),
            patching(chance, name, "*** Update File: {}", "-secret", "+x"),
            patching(chance, name, "*** Delete File: {}"),
            patching(chance, name, "*** Add File: {}.new", "+x"),
            patching(chance, name, "*** Update File: {}", f"*** Move to: free{name[7:]}"),
        ]
    )


@pytest.mark.parametrize("guard", GUARDS)
async def test_property_no_spelling_gets_past_a_guard(
    make_session, configure, server, project, guard
):
    configure(settings={"checkpoints": {"enabled": False}})
    write_json(project / ".omk/settings.json", GUARDS[guard])
    (project / "d").mkdir()
    chance, files = random.Random(17), [project / f"d/guarded{n}" for n in range(ROUNDS)]
    for file in files:
        file.write_text("secret\n")
    calls = [attempt(chance, file.name) for file in files]
    server.script(Say(calls=calls, chunk=10_000), "done")
    await (await make_session(trust=True)).prompt("go")
    for file, call, said in zip(files, calls, server.last.results, strict=True):
        intact = file.exists() and file.read_text() == "secret\n"
        happened = said == "secret\n" or not intact or file.with_suffix(".new").exists()
        # Without a guard every one works, so each of the others is a real refusal.
        assert happened == (guard == "none"), (call.name, call.arguments, said)

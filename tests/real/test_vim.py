"""The editor's Vim keys beside Vim itself, on seeded random texts and commands."""

import json
import os
import random
import re
import subprocess

from omk.view.editor.buffer import Buffer
from omk.view.editor.vim.keys import VimKeys
from tests.real.programs import need

ESCAPE = "\x1b"
PIECES = ["one", "Two", "a_b", "x", "é", "-", "a.b", ",", " ", " ", " ", "  ", "\n", "\n", "\n\n"]
PAIRS = ["()", "[]", "{}", '""']
MOTIONS = [*"hjklwWbBeE0^$G+-_{}%;,", "ge", "gE", "gg", "fo", "Fo", "to", "To", "ta"]
OBJECTS = [side + kind for side in "ia" for kind in 'wWp"([{b']
CHANGES = ["x", "X", "D", "Y", "p", "P", "J", "~", "rz", "dd", "yy", ".", "."]
SCRIPT = """
set encoding=utf-8 nojoinspaces whichwrap= cpoptions+=% belloff=all
let results = []
for case in json_decode(join(readfile('cases.json')))
  enew!
  call setline(1, split(case.text, "\\n", 1))
  let steps = []
  for keys in case.commands
    let &undolevels = &undolevels
    try
      call feedkeys(keys, 'nx')
    catch
    endtry
    call add(steps, [join(getline(1, '$'), "\\n"), line('.'), charcol('.')])
  endfor
  call add(results, steps)
endfor
call writefile([json_encode(results)], 'results.json')
qall!
"""
# Gives the register, `;` and `.` a known start, since Vim keeps them from case to case.
PRELUDE = ["gg", "fo", "yy", f"Ix{ESCAPE}"]


def random_text(rng, size=14):
    def piece():
        if size > 2 and rng.random() < 0.15:
            pair = rng.choice(PAIRS)
            return pair[0] + random_text(rng, size // 3) + pair[1]
        return rng.choice(PIECES)

    return "".join(piece() for _ in range(size))


def random_command(rng):
    count = rng.choice(["", "", "", "2", "3"])
    typed = rng.choice(["new", "a b", "z"]) + ESCAPE
    kind = rng.random()
    target = rng.choice(OBJECTS if kind > 0.85 else MOTIONS)
    if target in ("0", "%", "iw", "aw", "iW", "aW") and (kind < 0.4 or kind >= 0.65):
        count = ""
    if kind < 0.4:
        return count + target
    if kind < 0.57:
        return count + rng.choice(CHANGES)
    if kind < 0.65:
        return count + rng.choice([*"iaIAoOsSC", "cc"]) + typed
    operator = rng.choice(["d", "d", "c", "y", "gU", "g~"])
    return count + operator + target + (typed if operator == "c" else "")


def ours(text, commands):
    buffer = Buffer(text)
    vim = VimKeys(buffer)
    vim.press("escape", "")
    for keys in commands:
        for index, key in enumerate(keys):
            if not vim.press(*(("escape", "") if key == ESCAPE else (key, key))) and key != ESCAPE:
                buffer.type(key)
            if not (vim.pending or vim.is_inserting) and keys[index + 1 :]:
                break  # the command failed, and Vim drops the keys that were typed ahead
        before = buffer.text[: buffer.cursor]
        yield [buffer.text, before.count("\n") + 1, len(before.rpartition("\n")[2]) + 1]


def differences(folder, seed, count):
    rng = random.Random(seed)
    cases = [
        {"text": random_text(rng), "commands": PRELUDE + [random_command(rng) for _ in range(8)]}
        for _ in range(count)
    ]
    (folder / "cases.json").write_text(json.dumps(cases))
    (folder / "run.vim").write_text(SCRIPT)
    command = [need("vim"), "-u", "NONE", "-i", "NONE", "-N", "-n", "--not-a-term", "-S", "run.vim"]
    subprocess.run(
        command,
        cwd=folder,
        input=b"",
        capture_output=True,
        timeout=120,
        env=os.environ | {"TERM": "dumb"},
    )
    results = json.loads((folder / "results.json").read_text("utf-8"))
    for case, steps in zip(cases, results, strict=True):
        before = [case["text"], 1, 1]
        change = ""
        for keys, theirs, mine in zip(case["commands"], steps, ours(**case), strict=True):
            change = keys if re.match(r"\d?([dcy]|g[U~])", keys) else change
            if theirs != mine:
                if not is_meant(change if keys.endswith(".") else keys, before, theirs, mine):
                    yield {
                        "keys": keys,
                        "before": before,
                        "vim": theirs,
                        "omk": mine,
                        "all": case["commands"],
                    }
                break
            before = theirs


def is_meant(keys, before, theirs, mine):
    """Whether it is one of the differences that docs/keys.md lists."""
    if mine == before and theirs[0] == before[0] and re.match(r"\d?([dcyJ]|g[U~])", keys):
        return True  # a refused change leaves the cursor where it was
    if mine[0] == before[0] and mine[2] == 1 and re.match(r"\d?g[U~][h0^T,;{i]", keys):
        return True  # with nothing to act on, Vim changes the case of what follows
    if mine == before and re.match(r"\d?([dcy]|g[U~])[ia][wW]", keys):
        line = before[0].split("\n")[before[1] - 1]
        return len(line[before[2] - 1 :].split()) < 3  # a word object stays in its line
    return "{" in keys and "\n" not in before[0]  # in a single line, Vim's { goes to the end


def test_random_commands_leave_the_same_text_and_cursor_as_in_vim(tmp_path):
    assert list(differences(tmp_path, seed=1, count=400)) == []

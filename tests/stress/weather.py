"""What the models of a soak say, and how their provider fails."""

from tests.support.secrets import made_up
from tests.support.server import Call, Cut, Fail, Gate, Raw, Say

SECRET = made_up("soak", 24)
"""It is in the project's .env, and must get nowhere else."""
HELD = "held here"
"""Starts a reply or a command's output that only an interruption ends."""
_ENTRY = "DB_PASSWORD=[secret:DB_PASSWORD]"
_WORDS = ["alpha", "béta", "日本語", "🙂", "\u2028", "<tag>", '"q"', "\\", "\n", "`x`", "  "]


def prose(dice, words):
    return "so " + " ".join(dice.choices(_WORDS, k=dice.randint(1, words)))


def plan(dice, turn, *, hold):
    """The replies to one prompt, all but the last."""
    steps = []
    for number in range(dice.choice([0, 0, 1, 1, 2, 3])):
        steps += faults(dice)
        calls = [_call(dice, f"{turn}.{number}.{n}") for n in range(dice.choice([1, 1, 2, 3]))]
        steps.append(reply(dice, calls=calls))
    steps += faults(dice)
    if hold:
        forever = Call("bash", command=f"echo {HELD}; sleep 600 & sleep 600")
        steps.append(dice.choice([Say([HELD, "more"], gate=Gate(1)), Say(calls=[forever])]))
    return steps


def reply(dice, **fields):
    chosen = {
        "text": dice.choice(["", "\n", prose(dice, 20), prose(dice, 20), prose(dice, 600)]),
        "thinking": dice.choice(["", prose(dice, 40)]),
        "signature": dice.choice([None, None, None, ""]),
        "chunk": dice.choice([40, 200, 1000]),
        "usage": dice.random() < 0.9,
        "ids": dice.random() < 0.9,
        "indices": dice.choice(["counted", "counted", "same", "missing", "from-one"]),
    }
    return Say(**chosen | fields)


def faults(dice):
    """Mostly none; now and then enough to use up every model and retry."""
    return [_fault(dice) for _ in range(dice.choices([0, 1, 2, 7], [85, 10, 4, 1])[0])]


def _fault(dice):
    call = Call("write", path="never.txt", content="of a reply that was cut")
    broken = reply(dice, text=prose(dice, 30), calls=[call], chunk=8)
    after = dice.randint(0, 12)
    if dice.random() < 0.04:
        broken.gate = Gate(after, headers=dice.random() < 0.5)
        return broken
    broken.cut = dice.choice([Cut(after), Cut(after, abrupt=True), Cut(after, error="Overloaded")])
    return dice.choice(
        [
            *[broken] * 4,
            Fail(429, "Rate limit reached", headers={"retry-after-ms": "2"}),
            Fail(dice.choice([500, 502, 503, 529])),
            Fail(dice.choice([400, 401, 402, 413])),
            Fail(400, "prompt is too long: maximum context length exceeded"),
            Raw([dice.choice(["data: {torn\n\n", "<title>Bad gateway</title>", ""])]),
        ]
    )


def _patch(sections):
    return f"*** Begin Patch\n{sections}\n*** End Patch"


def _call(dice, name):
    path, call_id = f"file{dice.randrange(6)}.txt", dice.choice([None] * 6 + ["same", "a b|c/d"])
    tool, arguments = dice.choice(
        [
            ("write", {"path": path, "content": f"{name}\nend\n{prose(dice, 50)}\n"}),
            ("edit", {"path": path, "edits": [{"oldText": "end", "newText": f"{name}\nend"}]}),
            ("read", {"path": path}),
            ("read", {"path": "../picture.png"}),
            ("bash", {"command": f"echo {name} >> ../ran; echo {name} >> {path}"}),
            ("bash", {"command": f"echo {name} >> ../ran; rm -f {path}; exit 3"}),
            ("bash", {"command": f"seq {dice.choice([0, 300, 1500])}"}),
            ("bash", {"command": r"printf 'a\0\377\355\240\200'"}),
            ("no such tool", {}),
            ("Bash", {"cmd": ["bash", "-lc", f"echo {name} >> ../ran"], "timeout_ms": 60_000}),
            ("str_replace_editor", {"command": "view", "path": path, "view_range": [1, 2]}),
            ("apply_patch", {"input": _patch(f"*** Update File: {path}\n@@\n+{name}\n end")}),
            ("apply_patch", {"patch": _patch("*** Add File: never.txt\n+x\n*** Delete File: no")}),
            ("read", {"path": ".env"}),
            ("bash", {"command": "head -c 25 .env; sleep 0.02; tail -c +26 .env >&2"}),
            ("bash", {"command": "seq 3000; grep --color=always -e '.\\{20\\}' .env; seq 3000"}),
            ("bash", {"command": f"cp .env {path}; echo end >> {path}"}),
            ("edit", {"path": ".env", "old_string": _ENTRY, "new_string": f"{_ENTRY}\n# {name}"}),
            ("write", {"raw": '{"path":"never.txt","content":"hal'}),
        ]
    )
    return Call(tool, call_id=call_id, **arguments)

"""The projects, answers and sessions that the benchmarks feed to both programs. All are seeded."""

import itertools
import json
import random
import subprocess
from datetime import UTC, datetime, timedelta
from functools import cache

from tests.support import dialects
from tests.support.request import COMPLETIONS
from tests.support.server import Raw, Say, Usage

# Single words, so that no wrapping or styling can split them on their way to the screen.
FIRST_WORD, LAST_WORD, ANSWER_END, LABEL = "Firstword", "Lastword", "Answerend", "Treelabel"
PROJECT_FILES = 100
_START = datetime(2026, 1, 1, tzinfo=UTC)
_WORDS = "the parser reads each row and skips empty ones before any order is stored on disk"


def prose(rng, words):
    return " ".join(rng.choices(_WORDS.split(), k=words))


def code(lines, seed=0):
    return [
        f'    total_{seed}_{n} = price(rows[{n}], "net") * 1.2  # with tax\n' for n in range(lines)
    ]


def markdown(rng):
    """A section of an answer, with each kind of block that models commonly write."""
    items = "".join(f"- `{prose(rng, 1)}()` {prose(rng, 9)}\n" for _ in range(3))
    rows = "".join(f"| {prose(rng, 1)} | {prose(rng, 3)} |\n" for _ in range(2))
    return (
        f"## {prose(rng, 3)}\n\n{prose(rng, 30)} **{prose(rng, 2)}** {prose(rng, 20)}.\n\n{items}\n"
        f"```python\n{''.join(code(5, rng.randrange(10**6)))}```\n\n"
        f"| Step | Note |\n|---|---|\n{rows}\n"
    )


@cache
def answer(deltas):
    """Markdown in this many token-sized deltas, of which the last is ANSWER_END."""
    rng, text, size = random.Random(1), "", 5 * (deltas - 1)
    while len(text) < size:
        text += markdown(rng)
    pieces = [text[i : i + 5] for i in range(0, size, 5)]
    closing = "\n```" if text[:size].count("```") % 2 else ""
    return [*pieces, f"{closing}\n\n{ANSWER_END}"]


_numbers = itertools.count(1)


def canned(text="", prompt_tokens=1000, api=COMPLETIONS, **fields):
    """A reply encoded in advance, so that the server's own work stays out of the timings."""
    usage = Usage(prompt_tokens, 10)
    reply = dialects.Reply(Say(text, **fields), next(_numbers), "mock", "", usage)
    return Raw([dialects.frame(event) for event, _ in dialects.STREAMS[api](reply)])


def git(harness, *args):
    command = ["git", "-c", "gc.auto=0", *args]
    subprocess.run(command, cwd=harness.project, env=harness.env, check=True, capture_output=True)


def fill_project(harness, files=PROJECT_FILES, lines=40):
    """A git repository with everything committed, a hundred files to a folder."""
    for number in range(files):
        path = harness.project / source_file(number)
        path.parent.mkdir(exist_ok=True)
        path.write_text("".join(code(lines, number)))
    git(harness, "init")
    git(harness, "add", ".")
    git(harness, "commit", "-qm", "Start")


def source_file(number):
    return f"src{number // 100}/module_{number}.py"


def _turn(rng, number):
    """Four messages and about 8 kB: a question, a call, its result and an answer."""
    usage = {"input": 1000, "output": 10, "cacheRead": 0, "cacheWrite": 0}
    usage |= {"totalTokens": 1010, "cost": dict.fromkeys([*usage, "total"], 0)}
    reply = {"role": "assistant", "api": COMPLETIONS, "provider": "mock", "model": "mock"}
    reply["usage"] = usage
    call = {"type": "toolCall", "id": f"old_{number}", "name": "read"}
    call["arguments"] = {"path": source_file(number % PROJECT_FILES)}
    result = {"role": "toolResult", "toolCallId": call["id"], "toolName": "read", "isError": False}
    return [
        {"role": "user", "content": _text(prose(rng, 20))},
        reply | {"content": [call], "stopReason": "toolUse"},
        result | {"content": _text("".join(code(84, number)))},
        reply | {"content": _text(markdown(rng)), "stopReason": "stop"},
    ]


def _text(text):
    return [{"type": "text", "text": text}]


@cache
def _entries(count):
    rng = random.Random(3)
    messages = [message for number in range(count // 4) for message in _turn(rng, number)]
    messages[0]["content"] = _text(f"{FIRST_WORD} {prose(rng, 10)}")
    messages[-1]["content"] = _text(f"{markdown(rng)}{LAST_WORD}")
    times = [_START + timedelta(seconds=second) for second in range(count + 1)]
    entries = [
        {"type": "message", "message": message | {"timestamp": int(time.timestamp() * 1000)}}
        for message, time in zip(messages, times, strict=False)
    ]
    entries.append({"type": "label", "targetId": f"{count - 1:08x}", "label": LABEL})
    for number, (entry, time) in enumerate(zip(entries, times, strict=True)):
        parent = f"{number - 1:08x}" if number else None
        entry |= {"id": f"{number:08x}", "parentId": parent, "timestamp": _iso(time)}
    return "".join(map(_line, entries))


def _iso(time):
    return time.strftime("%Y-%m-%dT%H:%M:%S.000Z")


def _line(record):
    return json.dumps(record, separators=(",", ":")) + "\n"


def write_session(harness, messages, number=0):
    """A session of 2 kB a message in the project's own session folder."""
    encoded = str(harness.project).lstrip("/").replace("/", "-")
    folder = harness.agent_dir / "sessions" / f"--{encoded}--"
    folder.mkdir(parents=True, exist_ok=True)
    header = {"type": "session", "version": 3, "id": f"{number:08x}-0000-7000-8000-000000000000"}
    header |= {"timestamp": _iso(_START), "cwd": str(harness.project)}
    path = folder / f"2026-01-01T00-00-00-000Z_{header['id']}.jsonl"
    path.write_text(_line(header) + _entries(messages))
    return path


def widen_window(harness):
    """Keeps a long session from being compacted, which is not what is being timed."""
    harness.configure(contextWindow=100_000_000)

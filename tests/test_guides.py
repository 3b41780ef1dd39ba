"""The guides' commands print what the guides show, with a scripted model.

The guide to a local model is left out, since a real model's words differ from machine to machine.
"""

import os
import re
import subprocess

import pytest

from tests.support.server import Call, Say
from tests.support.setup import ROOT
from tests.support.wait import PATIENCE

GUIDES = ROOT / "docs" / "guides"
# A file to save, or commands with their output. Blocks of `sh` need a terminal or the network.
STEP = re.compile(r"(?s)[Ss]ave\sthis\sas\s`([^`]+)`[^`]*```\w+\n(.*?)```|```console\n(.*?)```")
COMMAND = re.compile(r"(?ms)^\$ ((?:[^\n]*\\\n)*[^\n]*)\n(.*?)(?=^\$ |\Z)")
SESSION_ID = re.compile(r"\b[0-9a-f]{8}\b")


def new_function(name, body, assertion):
    test = (
        f"import unittest\n\nfrom {name} import {name}\n\n\nclass Test(unittest.TestCase):\n"
        f"    def test_{name}(self):\n        self.assertEqual({assertion})\n"
    )
    return [
        Call("write", path=f"{name}.py", content=f"def {name}(price):\n    return {body}\n"),
        Call("write", path=f"test_{name}.py", content=test),
    ]


def edit(path, old, new):
    return [Call("edit", path=path, edits=[{"oldText": old, "newText": new}])]


# For words of a prompt: the model's calls, its answer, and the message of the commit.
TASKS = {
    "round the total": (
        edit("cart.py", "sum(prices)", "round(sum(prices), 2)"),
        "total() now rounds to cents.",
        "Round the total to cents",
    ),
    "discount()": (
        new_function("discount", "round(price * 0.9, 2)", "discount(10), 9"),
        "I added discount() and a test.",
        "Add a discount",
    ),
    "tax()": (
        new_function("tax", "round(price * 0.19, 2)", "tax(100), 19"),
        "I added tax() and a test.",
        "Add tax",
    ),
    "make the tests pass": (
        edit("test_cart.py", "0.3)", "0.1 + 0.2)"),
        "The test expected the wrong value, so I changed it.",
        "Change the test",
    ),
    "safe to merge": ([], '{"safe": true, "reason": "It only rounds the total."}', None),
    "price of tea": ([Call("price", item="tea")], "Tea costs {result}.", None),
    "tea free": (edit("prices.json", "3.5", "0"), "I could not: {result}", None),
}


def scripted_model(request):
    asked = (words for text in reversed(request.user_texts) for words in TASKS if words in text)
    calls, answer, commit_message = TASKS[next(asked)]
    if not request.tool_names:
        return commit_message
    if calls and not request.results:
        return Say(calls=calls)
    return answer.replace("{result}", "".join(request.results[-1:]))


def steady(text):
    """Without what differs from run to run: ids, times, costs and the widths of columns."""
    text = re.sub(r"\b[0-9a-f]{7,8}\b|\b\d+(\.\d+)?m?s\b|\$\d+\.\d+", "#", text)
    return re.sub(r" +", " ", text).strip()


class Reader:
    """Follows a guide in one folder."""

    def __init__(self, folder):
        self.folder = folder
        self.ids = {}  # a session's id on the page, and the one that omk gave here
        self.status = 0

    def follow(self, page, *, up_to=None):
        text = (GUIDES / page).read_text()
        for name, content, console in STEP.findall(text.split(up_to)[0] if up_to else text):
            if name:
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (self.folder / name).write_text(content)
            for command, shown in COMMAND.findall(console):
                self.type(command, shown)

    def type(self, command, shown=""):
        command = SESSION_ID.sub(lambda id: self.ids.get(id[0], id[0]), command)
        done = subprocess.run(
            ["bash", "-c", f"(exit {self.status}); {command}"],
            cwd=self.folder,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=4 * PATIENCE,
        )
        self.status = done.returncode
        printed = done.stdout.replace(str(self.folder), "~/shop").replace(os.environ["HOME"], "~")
        if "--bg" in command:
            self.ids[shown.split()[-1]] = printed.split()[-1]
        shown, found = steady(shown), steady(printed)
        if command == "omk ps":  # it lists first the session that finished first
            shown, found = ("\n".join(sorted(x.splitlines())) for x in (shown, found))
        pattern = ".*".join(map(re.escape, shown.split("…")))
        assert re.fullmatch(pattern, found, re.DOTALL), f"$ {command}\n{printed}"


@pytest.fixture
def reader(configured, home, run_omk):
    configured.fallback = scripted_model
    (home / "shop").mkdir()
    reader = Reader(home / "shop")
    yield reader
    for id in reader.ids.values():
        run_omk("stop", id)


def test_getting_started_and_then_several_tasks(reader):
    reader.follow("getting-started.md")
    reader.follow("several-tasks.md")


def test_ci(reader):
    reader.follow("getting-started.md", up_to="## Give omk the task")
    reader.follow("ci.md")


def test_writing_an_extension(reader):
    reader.follow("writing-an-extension.md")

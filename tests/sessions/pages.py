"""Sessions for testing the exported page."""

from omk.ai.messages import (
    BashExecutionMessage,
    CustomMessage,
    Image,
    Text,
    Thinking,
    ToolCall,
    UserMessage,
)
from omk.sessions.entries import BranchSummary, Compaction, Label, ModelChange, SessionInfo
from tests.sessions.build import reply, result, talk

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="  # noqa: E501
MARKUP = "\"'></title></pre><script>ran=1</script><img src=x onerror=ran=1><i>$title &amp;"


def ordinary(store):
    """A fix with an edit, then two branches. The active one ends in "Added one."."""
    tree = store.create()
    tree.append_message(UserMessage([Text("handle empty rows"), Image(PIXEL, "image/png")]))
    read, edit = ToolCall("c", "read", {"path": "a.py"}), ToolCall("c", "edit", {"path": "a.py"})
    tree.append_message(reply("", Thinking("Read it first."), read))
    tree.append_message(result(read, "def load(rows):\n    return rows"))
    tree.append_message(reply("", edit))
    changes = " 1 def load(rows):\n-2     return rows\n+2     return filter(any, rows)"
    tree.append_message(result(edit, "ok", details={"diff": changes}))
    done = tree.append_message(reply("**Done.**\n\n```python\nimport csv\n```", cost=0.25)).id
    tree.append(Label(done, "works"))
    talk(tree, "suggest a docstring", "Loads the rows.")
    tree.move(done)
    talk(tree, "add a test", "Added one.")
    return tree


def full_of_markup(store):
    """`MARKUP` in every place where a session holds text."""
    tree, call = store.create(), ToolCall(MARKUP, MARKUP, {"path": MARKUP, MARKUP: MARKUP})
    tree.append(ModelChange(MARKUP, MARKUP))
    images = [Image(MARKUP, "image/png"), Image(PIXEL, MARKUP)]
    first = tree.append_message(UserMessage([Text(MARKUP), *images])).id
    links = "[a](javascript:ran=1) ![b](b.png) [c](data:text/html,x) <javascript:ran=1>"
    fence = f"```{MARKUP}\n{MARKUP}\n```\n```html\n{MARKUP}\n```"
    text = f"{MARKUP}\n\n{links}\n\n{fence}\n\n<div>\n\x1b[2J\ud800"
    tree.append_message(reply(text, Thinking(MARKUP), call, model=MARKUP))
    tree.append_message(result(call, MARKUP))
    tree.append_message(result(call, MARKUP, details={"diff": f"+{MARKUP}"}))
    tree.append_message(reply("", call, stop="error", error=MARKUP))
    tree.append_message(BashExecutionMessage(MARKUP, MARKUP, exit_code=1))
    tree.append_message(CustomMessage(MARKUP, MARKUP))
    for entry in (
        BranchSummary(first, MARKUP),
        Compaction(MARKUP, first, 1),
        Label(first, MARKUP),
        SessionInfo(MARKUP),
    ):
        tree.append(entry)
    return tree

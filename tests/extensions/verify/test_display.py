"""What the loop and the to-do list look like in the transcript."""

import pytest

from extensions.verify.display import draw_round, draw_todos
from omk.api import CustomMessage, ToolResult
from omk.api.ui import plain


@pytest.mark.parametrize(
    ("output", "shown"),
    [(f"{'=' * 30} summary {'=' * 30}", ["  === summary ==="]), ("(no output)", [])],
)
def test_a_folded_round_spends_no_lines_on_padding(output, shown):
    message = CustomMessage("omk.loop", f"It failed:\n```\n{output}\n```", details={})
    assert list(map(plain, draw_round(message, False)[1:])) == shown


def test_the_list_shows_under_a_call_that_stored_it():
    todos = [{"content": "a", "status": "completed"}, {"content": "b", "status": "pending"}]
    result = ToolResult.text("1 of 2 done.")
    result.details = {"done": 1}
    assert list(map(plain, draw_todos({"todos": todos}, result, False))) == ["✓ a", "○ b"]
    assert draw_todos({"items": 1}, ToolResult.text("Validation failed"), False) is None

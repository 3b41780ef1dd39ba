"""A document's window, when the room for it changes."""

from omk.api.ui import Document
from omk.view.dialogs.pager import TO_THE_END, Pager


def shown(pager, height):
    return ["".join(text for text, _ in row.runs).strip() for row in pager.rows(40, height)]


def test_a_window_that_shrinks_keeps_its_top_or_the_end_that_was_asked_for():
    pager = Pager(Document("\n".join(f"line {number}" for number in range(50))))
    top = shown(pager, 10)[0]
    assert shown(pager, 8)[0] == top
    pager.scroll(TO_THE_END)
    assert shown(pager, 10)[-1] == shown(pager, 8)[-1] == "line 49"
    pager.scroll(-1)
    assert shown(pager, 8)[-1] == "line 48"
    assert shown(pager, 6)[-1] == "line 46"

"""How jobs are drawn: in the panel, in the list and in the transcript."""

import re
from typing import Any

from omk.api import CustomMessage, Row, Span, ToolResult, one_line, text_of

from .job import Job

_LINES = 5
_WIDTH = 160


def row(job: Job) -> Row:
    mark = Span("✗ ", "error") if job.failed else Span("○ ", "dim")
    owner = [Span(f"{one_line(job.agent.name)}: ", "dim")] if job.agent else []
    left = [mark if job.ending else Span("● ", "success"), Span(f"{job.id} ", "muted"), *owner]
    ending = job.ending.replace("exited with code", "exit").partition(":")[0]
    return Row([*left, Span(job.title)], [Span(ending, "dim")] if ending else [])


def draw_call(
    given: dict[str, Any], result: ToolResult | None, expanded: bool
) -> list[list[Span]] | None:
    """Of a job's output it is the end that matters, where omk would show the start."""
    *lines, last = text_of(result.content if result else []).split("\n")
    if expanded or not (status := re.fullmatch(r"\[(Job \d+: .*)\]", last)):
        return None
    hidden = len(lines) - _LINES if len(lines) > _LINES + 1 else 0
    earlier = [[Span(f"… {hidden} earlier lines", "dim")]] if hidden else []
    shown = [[Span(x[:_WIDTH] + "…" * (len(x) > _WIDTH), "muted")] for x in lines[hidden:]]
    return [*earlier, *shown, [_status(status[1])]]


def draw_note(message: CustomMessage, expanded: bool) -> list[list[Span]]:
    return [[_status(text_of(message.content))]]


def _status(text: str) -> Span:
    troubled = re.search(r"with code [1-9]|ended by SIG|could not start|did not appear", text)
    return Span(text, "warning" if troubled else "dim")

"""Every sub-agent of the session, whoever spawned it, and the panel that shows them."""

import asyncio
from dataclasses import dataclass

from omk.api import (
    UI,
    Agent,
    AgentSettled,
    AgentStart,
    AssistantMessage,
    Context,
    Event,
    Extension,
    MessageEnd,
    Panel,
    Row,
    Span,
    ToolExecutionStart,
    TurnStart,
    UserMessage,
    dollars,
    one_line,
    plural,
    text_of,
)

MOST_KEPT = 200
"""Finished agents whose transcripts stay in memory."""
_MOST_ROWS = 6
_REDRAW_SECONDS = 0.1
_MARKS = {
    "working": Span("● ", "accent"),
    "done": Span("✓ ", "success"),
    "failed": Span("✗ ", "error"),
    "stopped": Span("■ ", "warning"),
}


@dataclass(eq=False)
class Seat:
    agent: Agent
    state: str = "working"
    doing: str = ""
    """Its tool call, or how it failed."""
    task: str = ""
    """A label, or the start of its first prompt."""

    @property
    def indent(self) -> str:
        depth, parent = 0, self.agent.parent
        while parent:
            depth, parent = depth + 1, parent.parent
        return "  " * depth

    @property
    def label(self) -> list[Span]:
        return [Span(self.indent), _MARKS[self.state], Span(self.agent.name)]


class Roster:
    def __init__(self, omk: Extension) -> None:
        self._omk = omk
        self._seats: dict[str, Seat] = {}
        self._forgotten = self._forgotten_unpriced = 0
        self._forgotten_cost = 0.0
        self._timer: asyncio.TimerHandle | None = None
        self._ui: UI | None = None
        """None where there is no screen."""
        omk.on("session_shutdown")(self._clear)

    def add(self, ctx: Context) -> None:
        assert ctx.agent
        self._ui = None if ctx.mode in ("print", "json") else ctx.ui
        if earlier := self._seats.pop(ctx.agent.id, None):
            self._forget(earlier)
        self._seats[ctx.agent.id] = seat = Seat(ctx.agent)
        ctx.agent.subscribe(lambda event: self._note(seat, event))
        finished = [x for x in self._seats.values() if not x.agent.running and x is not seat]
        for old in finished[:-MOST_KEPT]:
            self._forget(self._seats.pop(old.agent.id))
            self._forgotten += 1

    def name_task(self, agent: Agent, label: str) -> None:
        if seat := self._seats.get(agent.id):
            seat.task = one_line(label)

    def tree(self) -> list[Seat]:
        """Each one after its parent."""
        below: dict[str | None, list[Seat]] = {}
        for seat in self._seats.values():
            parent = seat.agent.parent.id if seat.agent.parent else None
            below.setdefault(parent if parent in self._seats else None, []).append(seat)

        def walk(id: str | None) -> list[Seat]:
            return [x for seat in below.get(id, ()) for x in (seat, *walk(seat.agent.id))]

        return walk(None)

    def _forget(self, seat: Seat) -> None:
        if not seat.agent.parent:
            self._forgotten_cost += seat.agent.cost
            self._forgotten_unpriced += seat.agent.unpriced

    def _clear(self, event: Event, ctx: Context) -> None:
        if self._timer:
            self._timer.cancel()
        self._seats, self._timer = {}, None
        self._forgotten = self._forgotten_unpriced = 0
        self._forgotten_cost = 0
        self._omk.set_panel("agents", None)
        ctx.ui.set_status("agents", None)

    def _note(self, seat: Seat, event: Event) -> None:
        match event:
            case AgentStart() | TurnStart():
                seat.state, seat.doing = "working", ""
            case ToolExecutionStart(tool_name=name, args=args):
                subject = next((x for x in args.values() if isinstance(x, str)), "")
                seat.doing = one_line(f"{name} {subject[:100]}")
            case MessageEnd(UserMessage(content)):
                seat.task = seat.task or one_line(text_of(content)[:200])
            case MessageEnd(AssistantMessage() as reply):
                seat.doing = one_line(reply.error_message or "")[:200]
            case AgentSettled(aborted):
                last = seat.agent.session.context()[-1:]
                failed = any(isinstance(x, AssistantMessage) and x.failed for x in last)
                seat.state = "stopped" if aborted else "failed" if failed else "done"
            case _:
                return
        if self._ui and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_REDRAW_SECONDS, self._show)

    def _show(self) -> None:
        self._timer, seats = None, self.tree()
        working = [x for x in seats if x.agent.running]
        topmost = [x.agent for x in seats if not x.agent.parent]
        cost = self._forgotten_cost + sum(x.cost for x in topmost)
        unpriced = self._forgotten_unpriced + sum(x.unpriced for x in topmost)
        ended = len(seats) - len(working) + self._forgotten
        count = Span(f"{len(working)} working", "accent") if working else Span(f"{ended} ended")
        rows = [row for seat in working[:_MOST_ROWS] for row in _rows(seat)]
        if (more := len(working) - _MOST_ROWS) > 0:
            rows.append(Row([Span(f"and {more} more", "dim")]))
        summary = [count, Span(f" · {dollars(cost, unpriced)}", "dim")]
        panel = Panel("Agents", summary, rows=rows, command="/agents")
        self._omk.set_panel("agents", panel if seats else None)
        if self._ui:  # the sidebar may be hidden
            self._ui.set_status(
                "agents", f"{plural(len(working), 'agent')} working" if working else None
            )


def _rows(seat: Seat) -> list[Row]:
    agent = seat.agent
    head = Row(
        [*seat.label, Span(f" {agent.model.id}", "dim")],
        [Span(dollars(agent.cost, agent.unpriced), "dim")],
    )
    return [head, Row([Span(f"{seat.indent}  {seat.doing or seat.task}", "muted")])]

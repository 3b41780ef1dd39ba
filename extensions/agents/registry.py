"""Every sub-agent of the session, whoever spawned it, and the panel that shows them."""

import asyncio

from msgspec import Struct

from omk.api import (
    UI,
    Agent,
    AgentSettled,
    AgentStart,
    AgentViewer,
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
    and_more,
    dollars,
    one_line,
    plural,
    text_of,
)

MAX_KEPT = 200
"""Finished agents whose transcripts stay in memory."""
_MAX_ROWS = 6
_REDRAW_SECONDS = 0.1
_MARKS = {
    "working": Span("● ", "accent"),
    "done": Span("✓ ", "success"),
    "failed": Span("✗ ", "error"),
    "stopped": Span("■ ", "warning"),
}


class AgentStatus(Struct, eq=False):
    """What one sub-agent is doing, or how it ended."""

    agent: Agent
    state: str = "working"
    doing: str = ""
    """Its tool call, or how it failed."""
    label: str = ""
    """The one that it was given, or the start of its first prompt."""

    @property
    def indent(self) -> str:
        depth = 0
        parent = self.agent.parent
        while parent:
            depth += 1
            parent = parent.parent
        return "  " * depth

    @property
    def heading(self) -> list[Span]:
        return [Span(self.indent), _MARKS[self.state], Span(self.agent.name)]


class _Forgotten(Struct):
    """The totals of the finished agents that are no longer kept."""

    count: int = 0
    cost: float = 0
    unpriced: int = 0


class AgentRegistry:
    """Follows every sub-agent of the session, and keeps the Agents panel up to date."""

    def __init__(self, omk: Extension) -> None:
        self._omk = omk
        self._statuses: dict[str, AgentStatus] = {}
        self._forgotten = _Forgotten()
        self._timer: asyncio.TimerHandle | None = None
        self._ui: UI | None = None
        """None where there is no screen."""
        omk.on("session_shutdown")(self._clear)

    def add(self, ctx: Context) -> None:
        assert ctx.agent
        self._ui = None if ctx.one_shot else ctx.ui
        if isinstance(ctx.ui, AgentViewer) and not ctx.agent.parent:
            ctx.ui.follow_agent(ctx.agent)
        if earlier := self._statuses.pop(ctx.agent.id, None):
            self._forget(earlier)
        self._statuses[ctx.agent.id] = status = AgentStatus(ctx.agent)
        ctx.agent.subscribe(lambda event: self._update(status, event))
        finished = [x for x in self._statuses.values() if not x.agent.running and x is not status]
        for old in finished[:-MAX_KEPT]:
            self._forget(self._statuses.pop(old.agent.id))
            self._forgotten.count += 1

    def set_label(self, agent: Agent, label: str) -> None:
        if status := self._statuses.get(agent.id):
            status.label = one_line(label)

    def doing(self, agent: Agent) -> str | None:
        """Its current tool call."""
        status = self._statuses.get(agent.id)
        return status.doing if status else None

    def tree(self) -> list[AgentStatus]:
        """All that are kept, each one after its parent."""
        below: dict[str | None, list[AgentStatus]] = {}
        for status in self._statuses.values():
            parent = status.agent.parent.id if status.agent.parent else None
            below.setdefault(parent if parent in self._statuses else None, []).append(status)

        def walk(id: str | None) -> list[AgentStatus]:
            return [x for status in below.get(id, ()) for x in (status, *walk(status.agent.id))]

        return walk(None)

    def _forget(self, status: AgentStatus) -> None:
        if not status.agent.parent:
            self._forgotten.cost += status.agent.cost
            self._forgotten.unpriced += status.agent.unpriced

    def _clear(self, event: Event, ctx: Context) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = None
        self._statuses = {}
        self._forgotten = _Forgotten()
        self._omk.set_panel("agents", None)
        ctx.ui.set_status("agents", None)

    def _update(self, status: AgentStatus, event: Event) -> None:
        match event:
            case AgentStart() | TurnStart():
                status.state = "working"
                status.doing = ""
            case ToolExecutionStart(tool_name=name, args=args):
                subject = next((x for x in args.values() if isinstance(x, str)), "")
                status.doing = one_line(f"{name} {subject[:100]}")
            case MessageEnd(UserMessage(content)):
                status.label = status.label or one_line(text_of(content)[:200])
            case MessageEnd(AssistantMessage() as reply):
                status.doing = one_line(reply.error_message or "")[:200]
            case AgentSettled(aborted):
                last = status.agent.session.context()[-1:]
                failed = any(isinstance(x, AssistantMessage) and x.failed for x in last)
                if aborted:
                    status.state = "stopped"
                else:
                    status.state = "failed" if failed else "done"
            case _:
                return
        if self._ui and not self._timer:
            self._timer = asyncio.get_running_loop().call_later(_REDRAW_SECONDS, self._show)

    def _show(self) -> None:
        self._timer = None
        statuses = self.tree()
        working = [x for x in statuses if x.agent.running]
        topmost = [x.agent for x in statuses if not x.agent.parent]
        cost = self._forgotten.cost + sum(x.cost for x in topmost)
        unpriced = self._forgotten.unpriced + sum(x.unpriced for x in topmost)
        ended = len(statuses) - len(working) + self._forgotten.count
        count = Span(f"{len(working)} working", "accent") if working else Span(f"{ended} ended")
        rows = [row for status in working[:_MAX_ROWS] for row in _rows(status)]
        if (more := len(working) - _MAX_ROWS) > 0:
            rows.append(Row.note(and_more(more)))
        summary = [count, Span(f" · {dollars(cost, unpriced)}", "dim")]
        panel = Panel(
            "Agents", summary, rows=rows, command="/agents", state="live" if working else "quiet"
        )
        self._omk.set_panel("agents", panel if statuses else None)
        if self._ui:  # the sidebar may be hidden
            self._ui.set_status(
                "agents", f"{plural(len(working), 'agent')} working" if working else None
            )


def _rows(status: AgentStatus) -> list[Row]:
    agent = status.agent
    head = Row(
        [*status.heading, Span(f" {agent.model.id}", "dim")],
        [Span(dollars(agent.cost, agent.unpriced), "dim")],
    )
    return [head, Row([Span(f"{status.indent}  {status.doing or status.label}", "muted")])]

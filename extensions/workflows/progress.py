"""A run as a tree of phases and nodes, built from its journal's lines, live or afterwards."""

from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from omk.api import (
    OmkError,
    Panel,
    Row,
    Span,
    dollars,
    one_line,
    plural,
    short_path,
    short_time,
)

from .journal import JournalLine, read_journal

NodeState = Literal["waiting", "working", "done", "failed"]
_MARKS: dict[NodeState, Span] = {
    "waiting": Span("○ ", "dim"),
    "working": Span("● ", "accent"),
    "done": Span("✓ ", "success"),
    "failed": Span("✗ ", "error"),
}
_PANEL_PHASES = 5


@dataclass
class NodeStatus:
    """One node, as it is shown."""

    label: str
    state: NodeState = "waiting"
    note: str = ""
    failure: str | None = None
    """The kind of failure, if it has failed."""

    @property
    def line(self) -> list[Span]:
        return [Span("  "), _MARKS[self.state], Span(self.label), Span(f"  {self.note}", "dim")]


class Progress:
    """The state of a run. Its lines may come from a damaged file, so no field is relied on."""

    def __init__(self) -> None:
        self.start: JournalLine = {}
        self.ok: bool | None = None
        """None until the run has ended."""
        self.cost = 0.0
        self.unpriced = 0
        self.nodes: dict[int, NodeStatus] = {}
        self.phases: dict[str, list[NodeStatus]] = {}
        self.logs: deque[str] = deque(maxlen=20)
        self.kept: list[str] = []
        """The copies that were left with work in them."""

    def add(self, line: JournalLine) -> None:
        call = line["call"] if type(line.get("call")) is int else None
        node = None if call is None else self.nodes.get(call)
        match line["ev"]:
            case "run_start":
                self.start = line
            case "phase":
                self.phases.setdefault(_text(line, "title"), [])
            case "agent_start" if call is not None:
                self.nodes[call] = NodeStatus(_text(line, "label"))
                self.phases.setdefault(_text(line, "phase"), []).append(self.nodes[call])
            case "agent_run" if node:
                node.state = "working"
                node.note = f"on {worker}" if (worker := _text(line, "worker")) else ""
            case "attempt" if node and line.get("kind") == "worker_lost":
                node.state = "waiting"
                node.note = "its worker was lost"
            case "agent_end" if node:
                self._end(node, line)
            case "log":
                self.logs.append(str(line.get("msg")))
            case "run_end":
                self.ok = bool(line.get("ok"))

    @property
    def name(self) -> str:
        return _text(self.start, "name") or "workflow"

    def count(self, state: NodeState) -> int:
        return sum(node.state == state for node in self.nodes.values())

    @property
    def all_failed(self) -> bool:
        """There were nodes, and none gave an answer."""
        return bool(self.count("failed")) and not self.count("done")

    def failures(self) -> list[NodeStatus]:
        return [node for node in self.nodes.values() if node.state == "failed"]

    def counts(self) -> str:
        parts = [f"{count} {state}" for state in _MARKS if (count := self.count(state))]
        return " · ".join([*(parts or ["no nodes"]), dollars(self.cost, self.unpriced)])

    def tree(self, max_nodes: int | None = None) -> list[list[Span]]:
        """If not all nodes fit, those at work and those that failed are preferred."""
        order = ("working", "failed", "done", "waiting")
        newest_first = list(self.nodes.values())[::-1]
        ranked = sorted(newest_first, key=lambda node: order.index(node.state))
        shown = set(map(id, ranked[:max_nodes]))
        lines = [[Span(self.name, "accent"), Span(f"  {self.counts()}", "dim")]]
        for title, nodes in self.phases.items():
            if title:
                lines.append([Span(title), Span(f"  {_share_ended(nodes)}", "dim")])
            lines += [node.line for node in nodes if id(node) in shown]
        return lines

    def panel(self) -> Panel:
        rows = []
        for title, nodes in list(self.phases.items())[-_PANEL_PHASES:]:
            if nodes:
                label = [_MARKS[_phase_state(nodes)], Span(title or "nodes")]
                rows.append(Row(label, [Span(_share_ended(nodes), "dim")]))
        summary = [Span(self.name), Span(f" · {dollars(self.cost, self.unpriced)}", "dim")]
        return Panel("Workflow", summary, rows=rows, command="/workflow show last", state="live")

    def summary(self) -> dict[str, Any]:
        """What `omk workflow show --json` prints."""
        failed = [{"call": n, "kind": x.failure} for n, x in self.nodes.items() if x.failure]
        return {
            "run": self.start.get("run"),
            "wf": self.start.get("wf"),
            "phases": [title for title in self.phases if title],
            "calls": {"total": len(self.nodes), "ok": self.count("done"), "failed": len(failed)},
            "failures": failed,
            "cost": self.cost,
            "ok": bool(self.ok),
        }

    def _end(self, node: NodeStatus, line: JournalLine) -> None:
        cost = _number(line, "cost")
        unpriced = int(_number(line, "unpriced"))
        self.cost += cost
        self.unpriced += unpriced
        if "kept" in line:
            self.kept.append(str(line["kept"]))
        if not line.get("ok"):
            node.state = "failed"
            node.failure = _text(line, "kind") or "unknown"
            node.note = f"{node.failure}: {_text(line, 'error')[:200]}".rstrip(": ")
            return
        node.state = "done"
        if line.get("cached"):
            node.note = "from the earlier run"
        else:
            seconds = _number(line, "durationMs") / 1000
            node.note = f"{short_time(seconds)} · {dollars(cost, unpriced)}"
            if worker := _text(line, "worker"):
                node.note += f" · on {worker}"


def replay(journal: Path) -> Progress:
    """A run as its journal left it. Raises OmkError."""
    progress = Progress()
    for line in read_journal(journal):
        progress.add(line)
    if not progress.start:
        raise OmkError(f"{short_path(journal)} is not a workflow's journal.")
    return progress


def _text(line: JournalLine, field: str) -> str:
    return one_line(str(line.get(field, "")))


def _number(line: JournalLine, field: str) -> float:
    value = line.get(field)
    return value if isinstance(value, int | float) and 0 <= value < 1e15 else 0


def _phase_state(nodes: list[NodeStatus]) -> NodeState:
    states = {node.state for node in nodes}
    order: tuple[NodeState, ...] = ("working", "waiting", "failed", "done")
    return next(state for state in order if state in states)


def _share_ended(nodes: list[NodeStatus]) -> str:
    ended = sum(node.state in ("done", "failed") for node in nodes)
    return f"{ended} of {len(nodes)}" if ended < len(nodes) else plural(ended, "node")

"""Tool calls and the user's own `!` commands, as items of the transcript."""

import re
from typing import Any, Literal

from omk.agent.tool import ToolResult
from omk.ai.messages import AssistantMessage, BashExecutionMessage, text_of
from omk.api.agents import Agent
from omk.api.services.snapshots import RecordedChanges
from omk.sessions.outputs import sub_agent_file
from omk.system.patterns import lazy_pattern
from omk.system.text import one_line, short_size
from omk.view.text.convert import tone_style
from omk.view.text.line import joined
from omk.view.text.pieces import Inset, Piece, indented, listing
from omk.view.text.rows import Run, text_of_runs
from omk.view.transcript import tool_views
from omk.view.transcript.agent_progress import AgentProgress, agent_id
from omk.view.transcript.file_changes import PendingChanges, change_pieces, total_runs
from omk.view.transcript.fold_line import FoldLine
from omk.view.transcript.items import BRACKET, Item, RenderContext, call_renderer
from omk.view.transcript.links import AGENT_LINK, SavedAgent
from omk.view.transcript.tool_views import CallBody, CallOutcome

Phase = Literal["writing", "waiting", "running", "done", "not run", "no result"]

_EARLY_SUBJECT = lazy_pattern(r'"(path|command|pattern)"\s*:\s*"((?:[^"\\]|\\["/\\])*)')
_EARLY_CHARACTERS = 600
_SHELL_LINES = 20
_MAX_STATUS_LENGTH = 40
_MAX_LIVE_OUTPUT = 100_000
_BACKGROUNDS = {None: "on:toolPendingBg", False: "on:toolSuccessBg", True: "on:toolErrorBg"}


class ToolCallItem(Item):
    """A tool call, from the streaming of its arguments to its result."""

    group = "work"
    foldable = True

    def __init__(self, name: str, arguments: dict[str, Any], phase: Phase) -> None:
        self.name = name
        self.arguments = arguments
        self.phase = phase
        self.result: ToolResult | None = None
        """While the call runs, the result so far."""
        self.failed = False
        self.seconds: float | None = None
        self.origin: tuple[AssistantMessage, str] | None = None
        """The stored reply that asked for it, and its id there."""
        self.only_looks = False
        self.progress: AgentProgress | None = None
        """Of the sub-agent that it started."""
        self._changes: PendingChanges | None = None
        self._saved_agent: SavedAgent | None = None
        self._early = ""
        self._written = 0

    @property
    def loading(self) -> bool:
        return self._changes is not None and self._changes.loading

    @property
    def agent(self) -> Agent | SavedAgent | None:
        return (self.progress and self.progress.agent()) or self._saved_agent

    def write(self, fragment: str) -> None:
        """Take more of the arguments' JSON, whose start says what the call is about."""
        self._written += len(fragment)
        if len(self._early) < _EARLY_CHARACTERS:
            self._early += fragment[:_EARLY_CHARACTERS]
        self.changed()

    def advance(self, phase: Phase) -> None:
        self.phase = phase
        self.live = phase in ("writing", "waiting", "running")
        self.changed()

    def answer(self, result: ToolResult, failed: bool) -> None:
        self.result = result
        self.failed = failed
        self.advance("done")

    def draw(self, context: RenderContext) -> list[Piece]:
        arguments = self.arguments or self._early_arguments()
        body = self._body(context)
        subject, rest = tool_views.subject(
            self.name,
            arguments,
            context.cwd,
            body.line,
            failed=self.failed,
            is_rendered=body.is_rendered,
        )
        if context.session_file and self.result and (id := agent_id(self.result)):
            file = sub_agent_file(context.session_file, id)
            self._saved_agent = SavedAgent(text_of_runs(subject), file) if file else None
        if self.agent:
            subject = tuple((text, f"{style} {AGENT_LINK}") for text, style in subject)
        if self.progress:
            # What the call did after its agent had ended may have failed it.
            if not (self.failed and self.progress.state == "done"):
                body.status = self.progress.status()
            if self.progress.state == "working":
                body.pieces = body.pieces + self.progress.activity()
            elif not self.open:  # its report has taken the place of what it was asked
                subject = self.progress.with_task(subject)
        elif changes := self._recorded_changes(context):
            pieces, more = change_pieces(changes, context.cwd, self.open)
            status = joined([body.status, total_runs(changes)], " ")
            body = CallBody(status, body.pieces + pieces, body.more or more)
        name = one_line(self.name), "error" if self.failed else "toolTitle"
        head = FoldLine(name, subject, tuple(body.status), self.open, body.more or bool(rest))
        fill = _BACKGROUNDS[self.failed if self.phase == "done" else None]
        pieces = (rest if self.open else []) + body.pieces
        return indented([head], 0, fill) + _bracketed(pieces, fill)

    def title(self, context: RenderContext) -> str:
        return tool_views.subject_text(self.name, self.arguments)

    def text(self, context: RenderContext) -> str:
        texts = tool_views.strings(self.arguments, excluding=self.title(context))
        if self.result:
            texts += [text_of(self.result.content), tool_views.patch_of(self.result)]
        if changes := self._changes and self._changes.value:
            texts += [f"{file.path}\n{file.patch}" for file in changes.files]
        return "\n".join(texts)

    def _recorded_changes(self, context: RenderContext) -> RecordedChanges | None:
        """What it did to files, unless its result has a diff of its own."""
        if self._changes is None:
            if not (context.changes and self.origin and self.result and self.phase == "done"):
                return None
            if self.only_looks or tool_views.patch_of(self.result):
                return None
            reply, id = self.origin
            self._changes = context.changes.ask(lambda x: x.call_changes(reply, id), self.changed)
        return self._changes.value

    def _body(self, context: RenderContext) -> CallBody:
        if self.phase == "writing":
            size = short_size(self._written) if self._written >= 1024 else "…"
            return CallBody([(size, "dim")])
        done = self.phase == "done"
        outcome = CallOutcome(
            self.arguments, self.result, done, self.failed, self.seconds, context.cwd
        )
        body = tool_views.body(self.name, outcome, self.open)
        if not done:
            tone = {"running": "accent", "waiting": "dim"}.get(self.phase, "warning")
            body.status = [(self.phase, tone)]
        elif own_status := _own_status(self.result):
            body.status = own_status
        renderer = context.renderers().tools.get(self.name) if context.renderers else None
        drawn, problem = call_renderer(renderer, self.arguments, self.result, self.open)
        if drawn is None:
            return CallBody(body.status, problem + body.pieces, body.more, body.line)
        return CallBody(body.status, drawn, more=True, is_rendered=True)

    def _early_arguments(self) -> dict[str, Any]:
        found = _EARLY_SUBJECT.search(self._early)
        return {found[1]: re.sub(r"\\(.)", r"\1", found[2])} if found else {}


class ShellItem(Item):
    """A shell command that the user ran with `!`, and its output."""

    foldable = True

    def __init__(self, message: BashExecutionMessage) -> None:
        self.message = message

    def add(self, output: str) -> None:
        self.message.output = (self.message.output + output)[-_MAX_LIVE_OUTPUT:]
        self.changed()

    def draw(self, context: RenderContext) -> list[Piece]:
        message = self.message
        subject, rest = tool_views.subject("bash", {"command": message.command}, context.cwd)
        body = tool_views.output_end(message.output, _SHELL_LINES, self.open)
        pieces = (rest if self.open else []) + body.pieces
        if message.truncated:
            saved = f" More is in {message.full_output_path}" if message.full_output_path else ""
            pieces += listing([f"The middle of this output is left out.{saved}"], "dim")
        name = "!!" if message.exclude_from_context else "!", "bold bashMode"
        head = FoldLine(name, subject, tuple(self._status()), self.open, body.more or bool(rest))
        return [head, *_bracketed(pieces)]

    def title(self, context: RenderContext) -> str:
        return tool_views.subject_text("bash", {"command": self.message.command})

    def text(self, context: RenderContext) -> str:
        return f"{self.message.command}\n{self.message.output}"

    def _status(self) -> list[Run]:
        message = self.message
        if self.live:
            return [("running", "accent")]
        if message.cancelled:
            return [("cancelled", "warning")]
        if message.exit_code is None:  # as when it has been moved to the background
            return [("not finished", "accent")]
        private = [(" not sent", "dim")] if message.exclude_from_context else []
        if message.exit_code:
            return [(f"✗ exit {message.exit_code}", "error"), *private]
        return [("✓", "success"), *private]


def _own_status(result: ToolResult | None) -> list[Run]:
    """The `callStatus` of a result's details, for a call that neither succeeded nor failed."""
    match result.details if result else None:
        case {"callStatus": {"text": str(text), "tone": str(tone)}}:
            return [(one_line(text)[:_MAX_STATUS_LENGTH], tone_style(tone))]
    return []


def _bracketed(pieces: list[Piece], fill: str = "") -> list[Piece]:
    return [Inset(piece, BRACKET, BRACKET, fill) for piece in pieces]

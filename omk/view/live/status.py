"""Sums a session up in its record: its state, what it is doing, and how its last prompt ended."""

import time

from msgspec.structs import replace

from omk.agent import events as loop
from omk.ai.messages import CustomMessage, UserMessage, text_of
from omk.api.events import AutoRetryStart, CustomEvent, SessionStart
from omk.live.records import LiveSession, Outcome, State
from omk.runtime.runs.unfinished import last_answer
from omk.runtime.session import Session
from omk.system.repository import git_branch
from omk.system.text import one_line
from omk.view.controls import Controls
from omk.view.interactive_ui import InteractiveUI
from omk.view.titles import session_title

_MAX_TEXT = 200
_MAX_FILES = 1000
_VERDICT = "omk.verdict"
_LANDED = "omk.landed"
_STALE = "The files have changed since they were verified."


class StatusTracker:
    """A listener that can say at any time what the session's record should be."""

    def __init__(
        self, session: Session, ui: InteractiveUI, controls: Controls, state: State
    ) -> None:
        """`state` is the one in which an earlier process left the session."""
        self._session = session
        self._ui = ui
        self._controls = controls
        self._calls: dict[str, str] = {}
        self._retry: str | None = None
        self._verdict = _last_verdict(session) if state == "verified" else None
        self._has_new_verdict = False
        self._at_rest: State = state if state in ("verified", "failed") else "idle"
        self._summary: str | None = None
        self._files: list[str] | None = None
        self._snapshot: str | None = None
        """Of the files as they are now, if they have changed since the last verdict."""

    @property
    def is_busy(self) -> bool:
        """Whether more will happen, by itself or once a question is answered."""
        session, dialog = self._session, self._ui.dialogs.current
        if not session.settled or session.shell.running or session.agents.working:
            return True
        return bool(dialog and dialog.asks) or self._controls.is_busy

    def watch(self, event: loop.Event) -> None:
        match event:
            case loop.ToolExecutionStart(tool_call_id=id, tool_name=name, args=args):
                subject = next((x for x in args.values() if isinstance(x, str)), "")
                self._calls[id] = f"{name} {args.get('path') or subject[:_MAX_TEXT]}"
            case loop.ToolExecutionEnd():
                self._calls.pop(event.tool_call_id, None)
            case AutoRetryStart():
                self._retry = f"{event.label}: {event.error_message}"
            case CustomEvent("changes:files", list(files)):
                self._files = [str(file) for file in files[:_MAX_FILES]]
            case CustomEvent("verify:snapshot", str(snapshot)):
                self._snapshot = snapshot
            case loop.TurnStart():
                self._retry = None
            case loop.MessageEnd(UserMessage()):
                self._verdict = None
            case loop.MessageEnd(CustomMessage() as message) if message.custom_type == _VERDICT:
                self._verdict = message
                self._has_new_verdict = True
                self._snapshot = None
            case loop.MessageEnd(CustomMessage() as message) if message.custom_type == _LANDED:
                self._verdict = None  # the work no longer waits for the user
                self._files = []
            case SessionStart(reason="new" | "resume" | "fork"):
                self._verdict = None
                self._at_rest = "idle"
                self._summary = ""
                self._files = []

    def updated(self, record: LiveSession) -> LiveSession:
        session = self._session
        totals = session.tree.totals()
        dialog = self._ui.dialogs.current
        question = dialog.question if dialog and dialog.asks else None
        record = replace(
            record,
            project=str(session.settings.paths.root),
            checkout=str(session.settings.paths.checkout),
            cwd=str(session.cwd),
            files=record.files if self._files is None else self._files,
            branch=git_branch(session.cwd) or None,
            title=self._shown(session_title(session)),
            cost=totals.cost,
            unpriced=totals.unpriced,
            question=question and session.ctx.mask(question),
            session_id=session.tree.header.id,
            session_file=str(session.tree.path) if session.tree.path else None,
        )
        before = record.state
        if question:
            record.state = "waiting"
            # What is asked about comes before why, since a row has room for only the start.
            asked, mark, reason = question.title.partition("? ")
            record.activity = self._shown(f"{asked}{mark} {question.detail} {reason}")
        elif self.is_busy:
            record.state = "working"
            record.activity = self._shown(self._doing())
        else:
            # A command such as /diff has no outcome, and leaves the last prompt's standing.
            if outcome := self._new_outcome():
                record.outcome = outcome
                self._at_rest = self._state_after(outcome)
                verdict = text_of(self._verdict.content) if self._verdict else ""
                self._summary = self._shown(outcome.error or verdict or outcome.answer)
            record.state = self._at_rest
            if self._summary is not None:
                record.activity = self._summary
            if self._at_rest == "verified" and self._is_verdict_stale():
                self._summary = self._summary or record.activity
                record.state, record.activity = "idle", _STALE
        if record.state != before or not record.since:
            record.since = time.time()
        return record

    def _new_outcome(self) -> Outcome | None:
        session = self._session
        ending, run = session.workspace.ending, session.last_run
        error = self._controls.failure or (run.error if run else None)
        code = ending.exit_code or (error.exit_code if error else 0)
        has_new_verdict, self._has_new_verdict = self._has_new_verdict, False
        if error:
            return Outcome("", session.ctx.mask(str(error)), code)
        # `--until` sets an exit code from the start, before there is anything to judge.
        is_judged = has_new_verdict or (code and self._controls.has_sent)
        if not (run or ending.answer or is_judged):
            return None
        answer = ending.answer or (last_answer(run.messages) if run else "")
        verdict = text_of(self._verdict.content) if self._verdict else None
        outcome = Outcome(answer, verdict, code) if code else Outcome(answer, verdict=verdict)
        return session.ctx.mask(outcome)

    def _state_after(self, outcome: Outcome) -> State:
        if outcome.exit_code:
            return "failed"
        details = self._verdict.details if self._verdict else None
        return "verified" if isinstance(details, dict) and details.get("verified") else "idle"

    def _is_verdict_stale(self) -> bool:
        if self._snapshot is None:
            return False
        details = self._verdict.details if self._verdict else None
        return isinstance(details, dict) and details.get("snapshot") != self._snapshot

    def _doing(self) -> str:
        if self._session.compactor.compacting:
            return "compacting"
        doing = self._ui.working_message or self._retry or ", ".join(self._calls.values())
        return doing or "waiting for the model"

    def _shown(self, text: str) -> str:
        # Masked before it is cut, or half a secret could be left.
        return one_line(self._session.ctx.mask(text[:4000]))[:_MAX_TEXT] if text else ""


def _last_verdict(session: Session) -> CustomMessage | None:
    messages = (x for x in reversed(session.tree.context()) if isinstance(x, CustomMessage))
    return next((x for x in messages if x.custom_type == _VERDICT), None)

"""The `statusLine` setting: a command that gets the session's state, and prints a line to show."""

import asyncio
import contextlib
import re
import shutil
import time
from typing import Annotated, Any, Literal

import msgspec

from omk.api import (
    AssistantMessage,
    Checkup,
    Context,
    Event,
    Extension,
    OmkError,
    SettingsSection,
    Span,
    Tone,
    ToolResultEvent,
    Usage,
    find_project,
    printable,
)

from . import handlers
from .config import Handler, Hook, folder_of, is_disabled
from .runner import environment

MAX_LINES = 5
MAX_COLUMNS = 1000
TIMEOUT_SECONDS = 10
_QUIET_SECONDS = 0.3
_REFRESHING_EVENTS = (
    *("session_start", "session_tree", "session_compact", "session_info_changed"),
    *("turn_end", "agent_settled", "model_select", "thinking_level_changed"),
)
# ANSI's colours from 0 to 7, as the theme's nearest tones.
_TONES: tuple[Tone, ...] = (
    "dim", "error", "success", "warning", "accent", "special", "accent", "text"
)  # fmt: skip


class _Setting(msgspec.Struct, rename="camel"):
    """The value of `statusLine`."""

    command: Annotated[str, msgspec.Meta(min_length=1)]
    type: Literal["command"] = "command"
    padding: Annotated[int, msgspec.Meta(ge=0, le=80)] | None = None
    refresh_interval: Annotated[float, msgspec.Meta(ge=1)] | None = None


class StatusLine:
    """Runs the command after each change of state, and shows its output under the editor."""

    def __init__(self, omk: Extension, sections: list[SettingsSection]) -> None:
        switches = omk.settings_sections("disableAllHooks")
        self._sections = [x for x in sections if not is_disabled(x, switches)]
        self._stale = asyncio.Event()
        self._started = time.monotonic()
        self._lines_changed = {"+": 0, "-": 0}
        if not self._sections:
            return
        for event in _REFRESHING_EVENTS:
            omk.on(event)(self._invalidate)
        omk.on("tool_result")(self._count_lines)
        omk.on("checkup")(self._checkup)
        omk.background(self._keep_current)

    def _setting(self) -> _Setting:
        """The strongest file's. Raises OmkError."""
        section = self._sections[-1]
        if section.problem:
            raise OmkError(section.problem)
        given = {"command": section.value} if isinstance(section.value, str) else section.value
        try:
            return msgspec.convert(given, _Setting, strict=False)
        except (msgspec.ValidationError, UnicodeError) as error:
            shape = '{"type": "command", "command": "..."}'
            raise OmkError(f'{section.source}: "statusLine" must be {shape}. {error}.') from None

    def _checkup(self, event: Checkup, ctx: Context) -> None:
        try:
            self._setting()
        except OmkError as error:
            event.problems.append(str(error))

    def _invalidate(self, event: Event, ctx: Context) -> None:
        self._stale.set()

    def _count_lines(self, event: ToolResultEvent, ctx: Context) -> None:
        patch = event.details.get("patch") if isinstance(event.details, dict) else None
        if isinstance(patch, str):
            for mark in re.findall(r"(?m)^(?!\+\+\+ |--- )[+-]", patch):
                self._lines_changed[mark] += 1

    async def _keep_current(self, ctx: Context) -> None:
        if not ctx.attended:
            return
        setting = self._setting()
        try:
            while True:
                self._stale.clear()
                ctx.ui.set_widget("status line", await self._run(setting, ctx), "belowEditor")
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(self._stale.wait(), setting.refresh_interval)
                    await asyncio.sleep(_QUIET_SECONDS)
        finally:
            ctx.ui.set_widget("status line", None)

    async def _run(self, setting: _Setting, ctx: Context) -> list[list[Span]] | None:
        section = self._sections[-1]
        handler = Handler(command=setting.command, timeout=TIMEOUT_SECONDS)
        hook = Hook("statusLine", "", handler, section.source)
        size = shutil.get_terminal_size()
        env = environment(ctx, folder_of(section))
        env |= {"COLUMNS": str(size.columns), "LINES": str(size.lines)}
        try:
            output = await handlers.run(hook, self._state(ctx), env, ctx)
        except handlers.HookFailed as failure:
            return [[Span(f"The status line of {section.source} {failure}.", "warning")]]
        if output.code and not output.stdout:
            said = output.stderr.rpartition("\n")[2][:MAX_COLUMNS]
            return [[Span(f"The status line exited with {output.code}. {said}", "warning")]]
        lines = ctx.mask(output.stdout).splitlines()[:MAX_LINES]
        return [[Span(" " * (setting.padding or 0)), *_spans(line)] for line in lines] or None

    def _state(self, ctx: Context) -> dict[str, Any]:
        session = ctx.session
        replies = (x for x in reversed(session.context()) if isinstance(x, AssistantMessage))
        last = next((x.usage for x in replies if not x.failed), None)
        state = {
            "session_id": session.header.id,
            "transcript_path": str(session.path or ""),
            "cwd": str(ctx.cwd),
            "workspace": {
                "current_dir": str(ctx.cwd),
                "project_dir": str(find_project(ctx.cwd).checkout),
                "added_dirs": [],
            },
            "model": {
                "id": ctx.model.id if ctx.model else "",
                "display_name": ctx.model.name if ctx.model else "",
            },
            "output_style": {"name": "default"},
            "cost": {
                "total_cost_usd": session.totals().cost,
                "total_duration_ms": round((time.monotonic() - self._started) * 1000),
                "total_lines_added": self._lines_changed["+"],
                "total_lines_removed": self._lines_changed["-"],
            },
            "context_window": _window(last, ctx),
            "exceeds_200k_tokens": bool(last and last.context_tokens > 200_000),
            "effort": {"level": ctx.thinking},
            "thinking": {"enabled": ctx.thinking != "off"},
        }
        return state | {"session_name": session.name} if session.name else state


def _window(last: Usage | None, ctx: Context) -> dict[str, Any]:
    usage = ctx.usage()
    percent = round(usage.percent) if usage else 0
    return {
        "total_input_tokens": last.input + last.cache_read + last.cache_write if last else 0,
        "total_output_tokens": last.output if last else 0,
        "context_window_size": usage.context_window if usage else 0,
        "used_percentage": percent,
        "remaining_percentage": max(100 - percent, 0),
        "current_usage": last
        and {
            "input_tokens": last.input,
            "output_tokens": last.output,
            "cache_creation_input_tokens": last.cache_write,
            "cache_read_input_tokens": last.cache_read,
        },
    }


def _spans(line: str) -> list[Span]:
    """The sixteen ANSI colours become tones. Every other escape sequence is dropped."""
    spans = []
    tone: Tone = "muted"
    for codes, text in re.findall(
        r"(?:\x1b\[([\d;]*)m|^)(.*?)(?=\x1b\[[\d;]*m|$)", line[:MAX_COLUMNS]
    ):
        # The arguments of a 256-colour or true-colour code are not codes themselves.
        for code in re.sub(r"\b[34]8;(5;\d+|2;\d+;\d+;\d+)", "1", codes).split(";"):
            if re.fullmatch(r"[39][0-7]", code):
                tone = _TONES[int(code[1])]
            elif code in ("", "0", "00", "39"):
                tone = "muted"
        spans.append(Span(printable(text), tone))
    return spans

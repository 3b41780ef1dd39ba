"""The events around the loop: input, sessions, models, compaction and retries."""

import re
from collections.abc import Awaitable, Callable, Mapping
from pathlib import Path
from typing import Any, Literal

from omk.agent.events import Block, Decision, Event, WireEvent
from omk.ai.messages import (
    AssistantMessage,
    BashExecutionMessage,
    CustomMessage,
    Image,
    Message,
    Usage,
    UserMessage,
)
from omk.ai.model import Model, ThinkingLevel
from omk.api.ui import Panel
from omk.system.wire import Record

Delivery = Literal["steer", "followUp"]
"""When a message sent during a run arrives: after this turn, or when the model would stop."""
InputSource = Literal["interactive", "rpc", "extension", "piped", "literal"]
"""Where a message comes from. In `literal` text, such as a reply in a chat, nothing is syntax."""
"""Where input came from. `piped` text is another program's, so it never names a command."""
CompactionReason = Literal["manual", "threshold", "overflow"]
"""Why the conversation is summarised: `/compact`, a nearly full window, or a refused request."""


class Handled(Decision):
    """The handler has dealt with the input; nothing is sent to the model."""


class TakeOver(Decision):
    """Has `run()` answer the prompt in place of the model, as if it were a slash command."""

    run: Callable[[], Awaitable[None]]


class Continue(Decision):
    """Keeps the run going by giving the model this message."""

    message: str | CustomMessage


class Trust(Decision):
    """Settles `project_trust`. With `remember`, the answer is saved for this project."""

    trusted: bool
    remember: bool = False


class ProjectTrust(Event, tag="project_trust"):
    """A project has things that would run, and nothing on the command line settles it."""

    accepts = (Trust,)
    cwd: Path
    items: list[str]


class SessionStart(Event, tag="session_start"):
    """A session is ready: omk has started or reloaded, or has moved to another session."""

    reason: Literal["startup", "reload", "new", "resume", "fork"]
    previous_session_file: Path | None = None


class SessionShutdown(Event, tag="session_shutdown"):
    """The session is about to be left, or its extensions unloaded."""

    reason: Literal["quit", "reload", "new", "resume", "fork"]


class BeforeIdleExit(Event, tag="before_idle_exit"):
    """A detached session has been idle for a while and is about to exit. `Block` keeps it."""

    accepts = (Block,)


class QuestionChanged(Event, tag="question_changed"):
    """A live session's question has opened or closed. `omk.api.live.current_session` has it."""


class ResourcesDiscover(Event, tag="resources_discover"):
    """omk is collecting skills, prompts and themes. A handler may add paths to them."""

    changeable = ("skill_paths", "prompt_paths", "theme_paths")
    cwd: Path
    skill_paths: list[Path] = []
    prompt_paths: list[Path] = []
    theme_paths: list[Path] = []


class SkillUse(Event, tag="skill_use"):
    """The user invoked a skill, the model read it, or a resumed conversation holds it."""

    name: str
    path: Path
    scope: Literal["user", "project", "temporary"]
    variables: dict[str, str] = {}
    """The values of `${CLAUDE_SKILL_DIR}` and the like in its file."""


class CommandUse(Event, tag="command_use"):
    """The user has typed a prompt template or a skill. Its `message` is not yet sent or queued."""

    accepts = (Block,)
    changeable = ("context",)
    name: str
    """As typed, without the slash."""
    arguments: str
    path: Path
    scope: Literal["user", "project", "temporary"]
    variables: dict[str, str]
    """The values of `${CLAUDE_SKILL_DIR}` and the like in its file."""
    message: UserMessage
    """The expanded prompt. It has the same `timestamp` when it reaches `message_end`."""
    context: list[str] = []
    """A handler may add texts, which are sent with the message."""


class SetupReview(Event, tag="setup_review"):
    """omk is listing what it has found in the user's files and does not act on.

    It comes at each start, so a handler should report only what it has read anyway, unless the
    review is `thorough`, as that of `omk doctor` is.
    """

    changeable = ("unused",)
    thorough: bool
    unused: list[str] = []
    """A sentence for each, which names the file."""


class Checkup(Event, tag="checkup"):
    """`omk doctor` is running. A handler may add findings, each saying how to mend it."""

    changeable = ("problems", "notes", "facts")
    problems: list[str] = []
    notes: list[str] = []
    facts: list[str] = []
    """What is in order, and worth knowing."""


class SessionBeforeSwitch(Event, tag="session_before_switch"):
    """`/new` or `/resume` is about to leave this session."""

    accepts = (Block,)
    reason: Literal["new", "resume"]
    target_session_file: Path | None = None


class SessionBeforeFork(Event, tag="session_before_fork"):
    """`/fork` or `/clone` is about to copy the branch, up to an entry, into a new session."""

    accepts = (Block,)
    entry_id: str
    position: Literal["before", "at"]


class SessionBeforeTree(Event, tag="session_before_tree"):
    """The conversation is about to move. A handler may supply the `summary` that was asked for."""

    accepts = (Block,)
    changeable = ("instructions", "summary", "label")
    target_id: str | None
    new_leaf_id: str | None
    old_leaf_id: str | None
    summarize: bool
    source: InputSource
    instructions: str | None = None
    summary: str | None = None
    label: str | None = None


class SessionTreeReady(Event, tag="session_tree_ready"):
    """Nothing else can stop the move now. Work that must come with it, or not at all, goes here."""

    accepts = (Block,)
    new_leaf_id: str | None


class SessionTreeEvent(Event, tag="session_tree"):
    """The conversation has moved to another point of its tree."""

    new_leaf_id: str | None
    old_leaf_id: str | None
    source: InputSource


class SessionBeforeCompact(Event, tag="session_before_compact"):
    """`messages` are about to be summarised. A handler may set `summary` to do it instead."""

    accepts = (Block,)
    changeable = ("instructions", "summary", "details")
    reason: CompactionReason
    messages: list[Message]
    first_kept_entry_id: str
    tokens_before: int
    previous_summary: str | None = None
    instructions: str | None = None
    summary: str | None = None
    details: Any = None


class CompactionResult(Record):
    """A summary, and how much of the conversation it stands for."""

    summary: str
    first_kept_entry_id: str
    tokens_before: int
    estimated_tokens_after: int
    details: Any = None
    usage: Usage | None = None


class SessionCompact(Event, tag="session_compact"):
    """The older messages have been replaced by a summary."""

    result: CompactionResult
    from_extension: bool


class Input(Event, tag="input"):
    """What was typed, before skills and templates expand. A handler may change it."""

    accepts = (Handled,)
    changeable = ("text", "images")
    text: str
    images: list[Image]
    source: InputSource
    deliver: Delivery | None = None

    def keyword(self, spellings: Mapping[str, str]) -> tuple[str, str] | None:
        """For `name: rest` as a person typed it, the name and the rest.

        `spellings` gives each name's regular expression, which ignores letter case.
        """
        # The colon is what tells `ralph: fix it` from `ralph wrote this`.
        if ":" not in self.text and "：" not in self.text:
            return None
        found = re.match(r"\s*([^:：\n]{1,40}?) ?(?::(?=\s|$)|：)", self.text)
        if not found or self.source not in ("interactive", "rpc"):
            return None
        names = (x for x, spelling in spellings.items() if re.fullmatch(spelling, found[1], re.I))
        return next(((name, self.text[found.end() :]) for name in names), None)


class PromptReady(Event, tag="prompt_ready"):
    """Every `input` handler has let a message pass, and it is about to start a run."""

    accepts = (Handled, TakeOver)
    text: str
    """As it was typed."""
    prompt: str
    """With its skill or template expanded."""
    images: list[Image]


class PromptTaken(Event, tag="prompt_taken"):
    """A `TakeOver` is about to answer the prompt, so no `before_agent_start` will follow."""


class BeforeAgentStart(Event, tag="before_agent_start"):
    """A run begins. A handler may change `system_prompt` for this run and add to `messages`."""

    changeable = ("system_prompt", "messages")
    prompt: str
    images: list[Image]
    system_prompt: str
    messages: list[CustomMessage] = []


class ContextEvent(Event, tag="context"):
    """A copy of the messages for the next request. Changes last for that request only."""

    changeable = ("messages",)
    messages: list[Message]


class BeforeProviderRequest(Event, tag="before_provider_request"):
    """A request is about to be sent. A handler may change or replace its wire `payload`."""

    changeable = ("payload",)
    in_subagents = True
    payload: dict[str, Any]


class AfterProviderResponse(Event, tag="after_provider_response"):
    """The status and headers of a provider's response have arrived."""

    in_subagents = True
    status: int
    headers: dict[str, str]


class BeforeStop(Event, tag="before_stop"):
    """The model has finished and nothing is queued. Not sent after an abort or a failure."""

    accepts = (Continue,)
    message: AssistantMessage
    continuations: int
    """How often this run has been continued already."""


class SubagentStart(Event, tag="subagent_start"):
    """`ctx.agent` has been spawned. A handler may change what its system prompt ends with."""

    accepts = (Block,)
    changeable = ("instructions",)
    in_subagents = True
    instructions: str


class SubagentStop(BeforeStop, tag="subagent_stop"):
    """`before_stop` for the sub-agent `ctx.agent`."""

    in_subagents = True


class AgentSettled(WireEvent, tag="agent_settled"):
    """The run is over, and no retry, compaction or queued message follows."""

    aborted: bool


class UserBash(Event, tag="user_bash"):
    """The user's own `!` command. A handler may change `command`, or set `result` to answer it."""

    accepts = (Block,)
    changeable = ("command", "result")
    command: str
    exclude_from_context: bool
    result: BashExecutionMessage | None = None


class ShellStart(Event, tag="shell_start"):
    """A tool or an extension is about to run shell code. A sandbox adds its argv to `wrapper`."""

    accepts = (Block,)
    changeable = ("command", "wrapper", "outer_wrapper", "fallback_wrapper", "temp")
    in_subagents = True
    command: str
    read_only: bool
    """The caller demands a wrapper under which nothing can be changed."""
    wrapper: list[str] = []
    outer_wrapper: list[str] = []
    """An argv that goes before `wrapper` and confines nothing, such as the mounts of a copy."""
    cwd: Path | None = None
    """Where it will start, if that is not `ctx.cwd`."""
    fallback_wrapper: list[str] = []
    """It takes the place of `wrapper` if that stays empty, since sandboxes cannot be nested."""
    temp: Path | None = None
    """The folder for a sandbox to show as /tmp, if that must not be the session's shared one."""


class BashExecutionStart(Event, tag="bash_execution_start"):
    """The user's own `!` command has started."""

    command: str
    exclude_from_context: bool


class BashExecutionUpdate(WireEvent, tag="bash_execution_update"):
    """More output of the user's own command."""

    delta: str
    id: str | None = None


class BashExecutionEnd(Event, tag="bash_execution_end"):
    """The user's own `!` command has ended."""

    message: BashExecutionMessage


class ModelSelect(Event, tag="model_select"):
    """Another model is now in use."""

    model: Model
    previous_model: Model | None
    source: Literal["set", "cycle", "restore", "route"]


class RouteSwitch(WireEvent, tag="route_switch"):
    """The next request goes to another model of the route."""

    route: str
    from_model: str
    to_model: str
    reason: str


class ThinkingLevelChanged(WireEvent, tag="thinking_level_changed"):
    """The thinking level has changed."""

    level: ThinkingLevel


class SessionInfoChanged(WireEvent, tag="session_info_changed"):
    """The session has a new name."""

    name: str | None = None


class QueueUpdate(WireEvent, tag="queue_update"):
    """The queued messages have changed. It holds the texts of both queues."""

    steering: list[str]
    follow_up: list[str]


class CompactionStart(WireEvent, tag="compaction_start"):
    """A summary is being written."""

    reason: CompactionReason


class CompactionEnd(WireEvent, tag="compaction_end"):
    """A compaction has ended, with a `result` unless it failed or was aborted."""

    reason: CompactionReason
    aborted: bool
    will_retry: bool
    result: CompactionResult | None = None
    error_message: str | None = None


class AutoRetryStart(WireEvent, tag="auto_retry_start"):
    """A request has failed, and will be sent again after `delay_ms`."""

    attempt: int
    max_attempts: int
    delay_ms: int
    error_message: str
    gives_up_in_ms: int | None = None
    """Set in an outage, which is ridden out by the clock. `max_attempts` is a forecast then."""
    for_limit: bool = False
    """The wait is for a usage limit to be reset."""

    @property
    def label(self) -> str:
        """What is being waited for, such as `retry 2 of 3`."""
        if self.for_limit:
            return "usage limit reset"
        of = f" of {self.max_attempts}" if self.gives_up_in_ms is None else ""
        return f"retry {self.attempt}{of}"


class AutoRetryEnd(WireEvent, tag="auto_retry_end"):
    """The retries are over, one way or the other."""

    success: bool
    attempt: int
    final_error: str | None = None


class ExtensionError(WireEvent, tag="extension_error"):
    """An extension has raised, in the handler or step that `event` names."""

    extension_path: str
    event: str
    error: str


class PanelUpdate(Event, tag="panel_update"):
    """A sidebar panel has changed. Without `panel` it is gone."""

    id: str
    panel: Panel | None = None


class CustomEvent(Event):
    """An event that an extension has published with `ctx.publish`."""

    in_subagents = True
    name: str
    data: Any = None

    @property
    def type(self) -> str:
        """The name that it was published under."""
        return self.name

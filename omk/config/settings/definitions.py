"""The settings that omk acts on, with their types and defaults.

A field's docstring is its description in docs/settings.md and the JSON Schema.
"""

import os
import re
from typing import Annotated, Any, Literal

from msgspec import Meta, field

from omk.ai.model import ThinkingLevel
from omk.system.wire import Record

Count = Annotated[int, Meta(ge=0)]
Tokens = Annotated[int, Meta(ge=1)]
QueueMode = Literal["one-at-a-time", "all"]
TreeFilter = Literal["default", "no-tools", "user-only", "labeled-only", "all"]


class CompactionSettings(Record):
    """When the conversation is summarised, and what is kept."""

    enabled: bool = True
    """Compact by itself when the context is nearly full."""
    reserve_tokens: Tokens = 16384
    """Room kept free for the reply. Less is kept in a small window."""
    keep_recent_tokens: Count = 20000
    """How much of the newest conversation is kept word for word."""
    max_usage_ratio: Annotated[float, Meta(gt=0, le=1)] = 0.9
    """Compact at this share of the window at the latest."""
    max_context_tokens: Tokens = 250_000
    """Compact at this many tokens at the latest, however large the window is."""
    prune: bool = True
    """Try dropping old bulky tool output before summarising."""
    route: str | None = None
    """The route or model that writes summaries, in place of the session's own."""


class BudgetSettings(Record):
    """The limits on what one prompt, or one day, may use."""

    max_cost: Annotated[float, Meta(gt=0)] | None = None
    """US dollars that one prompt may spend, as for `--max-cost`."""
    max_tokens: Tokens | None = None
    """Tokens that it may send and receive, cached ones included."""
    max_turns: Tokens | None = None
    """Requests that it may make."""
    max_time: Annotated[float, Meta(gt=0)] | None = None
    """Seconds that it may take."""
    daily: Annotated[float, Meta(gt=0)] | None = None
    """US dollars that all your sessions together may spend in one day."""
    max_repeats: Count = 5
    """Stop a model that has repeated a call this often with the same result. 0 never does."""
    warn_model: bool = True
    """Whether the model is told when four fifths of a cap are used."""


class SubAgentSettings(Record):
    """The limits on sub-agents."""

    max_depth: Count = 3
    """How deep sub-agents may nest."""
    max_count: Count = 1000
    """How many one prompt may start."""
    max_concurrent: Tokens = 64
    """How many of their requests may be with one model at a time."""
    providers: list[str] = []
    """Providers, or CLIs such as `cli/codex`, to which the model may send a task unasked."""


class LiveSettings(Record):
    """How long a session outlives its terminal."""

    idle_minutes: Annotated[float, Meta(ge=0)] = 30
    """A detached session exits after being idle this long, and an attach resumes it. 0 is never."""
    outlive_terminal: bool = False
    """Closing the terminal in which the app was started only detaches the session."""


class BranchSummarySettings(Record):
    """How a branch is summarised when `/tree` leaves it."""

    reserve_tokens: Tokens = 16384
    """Room kept free for the summary of a branch that is left."""
    skip_prompt: bool = False
    """Leave a branch in `/tree` without offering to summarise it."""


class ProviderRetrySettings(Record):
    """The retry settings that OMK and pi keep under `retry.provider`."""

    timeout_ms: Count | None = None
    """Takes the place of `httpIdleTimeoutMs`."""
    max_retry_delay_ms: Count = 60000
    """A longer wait that a provider asks for counts as a usage limit. 0 waits for any time."""


class RetrySettings(Record):
    """How a failed request is tried again."""

    enabled: bool = True
    """Try again after a rate limit, a server error or a broken connection."""
    max_retries: Count | None = None
    """How many times. Without it, three, or for ten minutes once the provider has answered."""
    base_delay_ms: Count = 2000
    """The first wait. Each later one is twice as long."""
    wait_for_limits: bool = False
    """Wait, without asking, until a provider's usage limit is reset, as for `--wait-for-limits`."""
    provider: ProviderRetrySettings = field(default_factory=ProviderRetrySettings)


class SecretSettings(Record):
    """The exceptions to the masking of secrets."""

    exempt: list[str] = []
    """Names whose values the model may see, although omk takes them for secrets."""


class ImageSettings(Record):
    """How images are sent to the model."""

    auto_resize: bool = True
    """Shrink large images before sending them."""
    block_images: bool = False
    """Never send images to a model."""


class MarkdownSettings(Record):
    """How replies are drawn."""

    code_block_indent: Annotated[str, Meta(max_length=16)] = "│ "
    """What each line of a code block in a reply starts with."""


class PackageEntry(Record, forbid_unknown_fields=True):
    """A package with filters. Without a filter all of that kind load, and with `[]` none."""

    source: str
    plugin: str | None = None
    """If the source is a marketplace, the plug-in to take from it."""
    enabled: bool = True
    """Load it. A package that is off stays installed."""
    options: dict[str, Any] = {}
    """The values of a plug-in's `userConfig`. `$NAME` reads one from the environment."""
    extensions: list[str] | None = None
    skills: list[str] | None = None
    prompts: list[str] | None = None
    themes: list[str] | None = None
    agents: list[str] | None = None
    workflows: list[str] | None = None
    hooks: list[str] | None = None
    mcp: list[str] | None = None
    lsp: list[str] | None = None
    bin: list[str] | None = None


class Settings(Record):
    """omk's settings.json."""

    default_provider: str | None = None
    """The provider of the model that a new session starts with."""
    default_model: str | None = None
    """The id of that model."""
    default_route: str | None = None
    """The route that a new session starts with, in place of that model."""
    routes: dict[str, list[str]] = {}
    """Named chains of models, each tried when the ones before it fail."""
    cooldown_ms: Count = 60000
    """How long a route avoids a model that has failed, unless the provider names a time."""
    budget: BudgetSettings = field(default_factory=BudgetSettings)
    sub_agents: SubAgentSettings = field(default_factory=SubAgentSettings)
    live: LiveSettings = field(default_factory=LiveSettings)
    default_thinking_level: ThinkingLevel = "medium"
    """How hard a model that can think does so."""
    thinking_budgets: dict[Literal["minimal", "low", "medium", "high", "xhigh", "max"], Tokens] = {}
    """Tokens per thinking level, for APIs that take a budget."""
    enabled_models: list[str] = []
    """Patterns of the models that Ctrl+P cycles through, as for `--models`."""
    http_idle_timeout_ms: Count | Literal["disabled"] = 300000
    """How long a reply may stay silent. 0 waits for ever."""
    retry: RetrySettings = field(default_factory=RetrySettings)
    compaction: CompactionSettings = field(default_factory=CompactionSettings)
    branch_summary: BranchSummarySettings = field(default_factory=BranchSummarySettings)
    steering_mode: QueueMode = "one-at-a-time"
    """How many queued steering messages the model gets per turn."""
    follow_up_mode: QueueMode = "one-at-a-time"
    """How many queued follow-ups the model gets when it has finished."""
    toolsets: list[str] = field(default_factory=list, name="with")
    """Toolsets to switch on, as for `--with`."""
    interactive_toolsets: list[str] | None = field(default=None, name="withInteractive")
    """More toolsets, only for the app and the inline mode. The first start asks for it."""
    edit_tool: Literal["auto", "edit", "apply_patch"] = "auto"
    """Which of the two the model is offered. `auto` gives `apply_patch` to OpenAI's models."""
    shell_path: str | None = None
    """The shell that runs commands, in place of bash."""
    shell_command_prefix: str | None = None
    """Shell code that runs before every command."""
    env: dict[str, str | int | float | bool] = {}
    """Variables for commands, hooks and MCP servers. Claude Code's settings add to them."""
    secrets: SecretSettings = field(default_factory=SecretSettings)
    images: ImageSettings = field(default_factory=ImageSettings)
    session_dir: str | None = None
    """One folder for all sessions, as for `--session-dir`."""
    full_message_updates: bool = False
    """In JSON and RPC modes, send the whole message with every `message_update`."""

    theme: str | None = None
    """The name of the theme."""
    sidebar: bool = True
    """Show the sidebar when the terminal is wide enough."""
    mouse: bool = True
    """Take mouse input. Without it the terminal's own selection works."""
    notify: Literal["auto", "bell", "off"] = "auto"
    """How omk says that it has finished or needs an answer."""
    quiet_startup: bool = False
    """Leave out the start-up hints and the list of what was loaded."""
    hide_thinking_block: bool = False
    """Hide the model's thinking."""
    double_escape_action: Literal["rewind", "tree", "fork", "none"] = "rewind"
    """What pressing Escape twice in an empty editor opens."""
    tree_filter_mode: TreeFilter = "default"
    """The filter that `/tree` opens with."""
    session_title: Literal["prompt", "model"] = "prompt"
    """Take a session's title from its first prompt, or pay the `fast` route to write one."""
    editor_mode: Literal["default", "vim"] = "default"
    """`vim` gives the message editor Vim's normal and insert modes."""
    editor_padding_x: Annotated[int, Meta(ge=0, le=3)] = 0
    """Extra columns on each side of the editor's text."""
    autocomplete_max_visible: Annotated[int, Meta(ge=3, le=20)] = 5
    """Rows in the completion menu."""
    markdown: MarkdownSettings = field(default_factory=MarkdownSettings)

    packages: list[str | PackageEntry] = []
    """Installed packages. `omk install` writes this list."""
    extensions: list[str] = []
    """More extension files and folders, and patterns that switch some off."""
    skills: list[str] = []
    """The same for skills."""
    prompts: list[str] = []
    """The same for prompt templates."""
    themes: list[str] = []
    """The same for themes."""
    skills_window_share: Annotated[float, Meta(ge=0, le=1)] = 0.05
    """The share of the window that the list of skills may take. The rest are found by search."""
    enable_skill_commands: bool = True
    """Offer each skill as a `/skill:name` command."""
    npm_command: list[str] = []
    """The command that fetches `npm:` packages, in place of `npm`."""
    default_project_trust: Literal["ask", "always", "never"] = "ask"
    """What to do in a project with no saved decision. A project cannot set it."""

    @property
    def variables(self) -> dict[str, str]:
        """`env` as a program gets it. Nothing is expanded, except `$PATH` in `PATH`."""
        texts = {
            name: str(value).lower() if isinstance(value, bool) else str(value)
            for name, value in self.env.items()
            if is_variable(name, value)
        }
        if "PATH" in texts:
            usual = os.environ.get("PATH", os.defpath)
            texts["PATH"] = re.sub(r"\$PATH\b|\$\{PATH\}", lambda _: usual, texts["PATH"])
        return texts

    @property
    def idle_timeout(self) -> float | None:
        """Seconds that a reply may stay silent. None is for ever."""
        limit = self.retry.provider.timeout_ms
        wait = self.http_idle_timeout_ms if limit is None else limit
        return wait / 1000 if isinstance(wait, int) and wait else None


def is_variable(name: str, value: object) -> bool:
    """Whether an entry of `env` can be put in a program's environment."""
    plain = isinstance(value, str | int | float) and "\0" not in str(value)
    return plain and bool(re.fullmatch(r"[^=\0]+", name))

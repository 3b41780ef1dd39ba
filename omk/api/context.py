"""The running session, as handlers, commands and tools see it."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar

from omk.agent.tool import Tool, ToolResult
from omk.ai.messages import AssistantMessage, CustomMessage, Image, Message
from omk.ai.model import Model, ThinkingLevel
from omk.api.agents import Agent, CostCap, Remote
from omk.api.command import Command
from omk.api.events import CompactionResult, Delivery
from omk.api.ui import UI
from omk.config.packages.parts import PackagePart
from omk.config.resources.source import Kind
from omk.config.settings.definitions import Settings
from omk.sessions.entries import Entry, Header
from omk.sessions.totals import SessionTotals
from omk.system.wire import Record

if TYPE_CHECKING:
    from omk.system.foreground import ForegroundCommands
    from omk.system.secrets.redactor import Redactor

T = TypeVar("T")
Mode = Literal["tui", "inline", "print", "json", "rpc", "acp", "library"]
"""The front end that the session runs in."""


class ContextUsage(Record):
    """How full the model's window is. `tokens` is partly estimated until a reply measures it."""

    tokens: int
    context_window: int
    percent: float
    measured: bool


class PromptUsage(Record):
    """What the user's last prompt has used, sub-agents, summaries and retries included."""

    cost: float
    tokens: int
    turns: int
    seconds: float
    exceeded: str | None
    """Which limit has been reached, in words."""


class ShellResult(Record):
    """How shell code ended, and what it printed."""

    output: str
    """Printable stdout and stderr. If `truncated`, a line stands for the middle."""
    exit_code: int
    """128 plus the signal's number if one ended the shell."""
    timed_out: bool
    truncated: bool
    full_output_path: str | None


class SessionView(Protocol):
    """A session's tree, to read. Entries are shared, not copied: do not change them."""

    @property
    def header(self) -> Header:
        """The session's id, working folder and time of creation."""

    @property
    def entries(self) -> Sequence[Entry]:
        """Every entry of every branch, oldest first."""

    @property
    def leaf_id(self) -> str | None:
        """The last entry of the active branch. None if that is empty."""

    @property
    def name(self) -> str | None:
        """The name that the session was given, if any."""

    @property
    def path(self) -> Path | None:
        """The session's file. None if it is not saved."""

    def get(self, id: str | None) -> Entry | None:
        """The entry with this id, if there is one."""

    def branch(self) -> list[Entry]:
        """The entries of the active branch, from the root."""

    def branch_to(self, id: str | None) -> list[Entry]:
        """The entries from the root to this one."""

    def context(self) -> list[Message]:
        """The messages that the model sees: a summary stands for those that it replaced."""

    def totals(self) -> SessionTotals:
        """The session's counts of messages, tokens and cost."""


class Context(Protocol):
    """The running session, which handlers, commands and tools get as `ctx`.

    `compact`, `new_session`, `switch_session`, `fork`, `navigate` and `reload` end the current run
    first. A handler or tool is part of that run, so it must leave them to `omk.background`. Those
    that return a bool return False when an extension blocks them.
    """

    @property
    def ui(self) -> UI:
        """The user, as far as this front end can reach them."""

    @property
    def mode(self) -> Mode:
        """The front end that is running."""

    @property
    def attended(self) -> bool:
        """Whether a person is at omk's own screen. `ui.interactive` also counts an RPC client."""

    @property
    def one_shot(self) -> bool:
        """Whether omk exits once it has answered the command line: print and JSON mode."""

    @property
    def cwd(self) -> Path:
        """The working folder."""

    @property
    def project_root(self) -> Path:
        """The top of the repository (for a worktree, of its main checkout), or else `cwd`."""

    def package_parts(self, kind: Kind) -> list[PackagePart]:
        """As `Extension.package_parts`."""

    @property
    def config_folders(self) -> Sequence[Path]:
        """The trusted folders whose `.omk` and `.claude` count, from the root down to `cwd`."""

    @property
    def trusted(self) -> bool:
        """Whether the project's own settings, hooks and extensions may take effect."""

    @property
    def settings(self) -> Settings:
        """The merged settings, to read."""

    @property
    def session(self) -> SessionView:
        """The conversation's tree. Read it again after `session_start`, which may replace it."""

    @property
    def model(self) -> Model | None:
        """The model in use. None if there are no credentials for any."""

    @property
    def thinking(self) -> ThinkingLevel:
        """The thinking level in use."""

    @property
    def running(self) -> bool:
        """Whether a run is under way."""

    @property
    def queued(self) -> int:
        """How many messages wait in the queues."""

    @property
    def route(self) -> str | None:
        """The route in use, if a route was chosen rather than one model."""

    @property
    def agent(self) -> Agent | None:
        """The sub-agent whose context this is. None in the top session."""

    async def spawn(
        self,
        name: str,
        *,
        model: str | None = None,
        instructions: str = "",
        active_tools: Sequence[str] | None = None,
        tools: Sequence[Tool | Callable[..., Any]] = (),
        cwd: Path | None = None,
        resume: str | None = None,
        read_only: bool = False,
        cap: CostCap | None = None,
        remote: Remote | None = None,
    ) -> Agent:
        """A sub-agent, on this session's route unless `model` names a route or a model.

        It gets those of `active_tools` that this session has (default: all), and `tools`.
        `resume` is the id of an earlier one. Raises OmkError past a limit. Close it after use.
        With `read_only`, its calls and those of its own sub-agents may change nothing.
        A `cap` holds for it and its own sub-agents, beside the session's budget.
        With `remote`, a worker of the `Cluster` service sends its requests.
        """

    async def require_model_approval(self, model: str) -> None:
        """Call it before `spawn` when the model, not the user, has named that `model`.

        A route or a provider in use passes. For any other the user is asked. Raises OmkError.
        """

    async def call_tool(self, tool: str | Tool, arguments: dict[str, Any]) -> ToolResult:
        """Call an active tool by name, or any Tool, through the guards. Raises ToolError."""

    async def list_files(self, folder: Path, limit: int) -> list[Path]:
        """The first `limit` files below a folder, as `find` sees them. Raises ToolError."""

    async def read_text(self, path: Path) -> str:
        """A file as `edit` sees it: no byte order mark, line endings kept. Raises ToolError."""

    async def edit_files(
        self, changes: Mapping[Path, tuple[str, str]], *, dry: bool = False
    ) -> ToolResult:
        """Turn each file's old text into its new one, in all files or none. Raises ToolError.

        Guards see one `edit` call a file. With `dry`, the result only describes the change.
        """

    async def shell_argv(
        self, command: str, *, read_only: bool = False, cwd: Path | None = None
    ) -> list[str]:
        """The argv that runs shell code as the bash tool would: in the sandbox, if one is on.

        `read_only` demands a sandbox that cannot write. Raises OmkError if it cannot be had.
        `cwd` is where the caller will start it, if that is not this session's folder.
        """

    async def run_shell(
        self,
        command: str,
        *,
        timeout: float | None,
        cwd: Path | None = None,
        read_only: bool = False,
        on_output: Callable[[str], Awaitable[None]] | None = None,
    ) -> ShellResult:
        """Run what `shell_argv` gives. Raises OmkError if it cannot start."""

    async def complete(
        self,
        messages: Sequence[Message],
        *,
        system: str = "",
        model: str | None = None,
        max_tokens: int | None = None,
    ) -> AssistantMessage:
        """One reply to just these messages, under the budget. Raises OmkError if it fails."""

    def add_secret(self, secret: str) -> None:
        """Treat this text as a secret: it reaches no model, session, log or export."""

    def mask(self, text: T) -> T:
        """With placeholders for its secrets, for text or JSON data that is stored or leaves omk."""

    def unmask(self, text: str, path: Path) -> str:
        """With the placeholders' values, to write to `path`. Raises OmkError if it may not."""

    @property
    def redactor(self) -> "Redactor":
        """For omk's own tools. Extensions use `mask`. :meta private:"""

    @property
    def foreground(self) -> "ForegroundCommands":
        """For omk's own tools. :meta private:"""

    def key_variables(self) -> list[str]:
        """The names of the environment variables that hold a provider's key."""

    def outputs_dir(self) -> Path:
        """A private folder that is deleted with the session. Raises OSError."""

    def spent(self) -> PromptUsage:
        """What the user's last prompt has used so far."""

    def state_dir(self, name: str, *, create: bool = True) -> Path:
        """A folder for files that belong to the project but not in its repository."""

    def store(self, custom_type: str, data: Any = None) -> str:
        """Append JSON to the active branch, unseen by the model. Returns the entry's id."""

    def stored(self, custom_type: str) -> list[Any]:
        """What was stored on the active branch, oldest first."""

    def set_label(self, entry_id: str, label: str | None) -> None:
        """Label an entry in `/tree`. None removes the label."""

    async def set_name(self, name: str) -> None:
        """Name the session."""

    async def send(
        self,
        message: str | CustomMessage,
        *,
        images: Sequence[Image] = (),
        deliver: Delivery = "steer",
    ) -> None:
        """Have the model answer this: in a new run, or queued in the current one.

        Text is sent as the user's, with no commands or templates expanded.
        """

    async def note(self, message: CustomMessage) -> None:
        """Add a message for the model to see with its next request, without causing one."""

    async def publish(self, name: str, data: Any = None) -> None:
        """Send a `CustomEvent` to the handlers of `name`, which has the form `prefix:name`."""

    def abort(self) -> None:
        """End the current run, as Escape does."""

    def shutdown(self) -> None:
        """Ask omk to quit."""

    def set_exit_code(self, code: int) -> None:
        """What print and JSON mode end with, even if the run fails. 0 leaves it to omk again."""

    def set_answer(self, text: str, *, is_result: bool = False) -> None:
        """What print mode writes to stdout for the current prompt, in place of a model's answer.

        With an exit code it counts as an account of a failure, which `--output-schema` does not
        convert, unless it `is_result`, as a review's findings are.
        """

    def note_refusal(self, what: str) -> None:
        """This was not done, as nobody is there to approve it. Print and JSON mode exit with 1."""

    def take_refusals(self) -> list[str]:
        """What has been noted so. The caller then answers for it, and for the exit code."""

    async def occupy(
        self, doing: str, job: Callable[[], Awaitable[T]], *, prompt: str | None = None
    ) -> T:
        """For a command's slow work: it shows on the working line, and messages wait for it.

        With `prompt` it counts as a run: that text is stored as the user's, /undo takes back what
        the job changed through tools, and `agent_settled` follows.
        Raises OmkError if something else is running, or if Escape stops it.
        """

    async def wait(self) -> None:
        """Wait until nothing is running."""

    def usage(self) -> ContextUsage | None:
        """How full the model's window is. None without a model."""

    def system_prompt(self) -> str:
        """The system prompt as it would be sent now."""

    def commands(self) -> list[Command]:
        """The slash commands, skills and prompt templates."""

    def skill_text(self, name: str) -> str | None:
        """A skill as `/skill:name` gives it to the model. None if there is no such skill."""

    def models(self) -> list[Model]:
        """The models that there are credentials for."""

    async def find_model(self, pattern: str, *, needs_key: bool = True) -> Model:
        """The model that a route or a pattern would ask first. Raises what `set_model` would.

        A model that a cluster's workers will ask needs no key on this machine.
        """

    async def set_model(self, pattern: str) -> None:
        """Takes what `--model` takes. Raises OmkError for no match or no credentials."""

    async def set_thinking(self, level: ThinkingLevel) -> None:
        """Ask for a thinking level. A model that lacks it gets the nearest one."""

    def tools(self) -> list[Tool]:
        """Every tool, on or off. It loads the toolsets that are off."""

    def active_tools(self) -> list[str]:
        """The names of the tools that the model is offered."""

    def set_active_tools(self, names: Sequence[str]) -> None:
        """Offer the model exactly these tools."""

    def set_toolset(self, name: str, on: bool = True) -> None:
        """Switch a toolset on or off for this session."""

    async def compact(self, instructions: str | None = None) -> CompactionResult:
        """Summarise the older messages now. Raises OmkError if that fails."""

    async def new_session(self) -> bool:
        """Go on in an empty session."""

    async def switch_session(self, path: Path) -> bool:
        """Go on in the session that is saved in this file."""

    async def fork(self, entry_id: str) -> bool:
        """Go on in a new session that ends before this user message."""

    async def navigate(self, entry_id: str | None, *, exact: bool = False) -> bool:
        """Move in the tree. A user message means the point before it, unless `exact`."""

    async def reload(self) -> None:
        """Read the settings, resources and extensions again, as `/reload` does."""

"""Reads the `hooks` key of all settings files. Their hooks add up."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Struct

from omk.api import (
    Agent,
    OmkError,
    PackagePart,
    SettingsSection,
    closest,
    did_you_mean,
    one_line,
    respell,
)

GUARD_EVENTS = ("PreToolUse", "UserPromptSubmit", "UserPromptExpansion")
"""The events at which a hook that fails blocks."""
TOOL_EVENTS = ("PreToolUse", "PermissionRequest", "PostToolUse", "PostToolUseFailure")
EVENTS = (
    *TOOL_EVENTS,
    *("SessionStart", "UserPromptSubmit", "Notification", "SubagentStart", "SubagentStop", "Stop"),
    *("StopFailure", "PreCompact", "PostCompact", "SessionEnd", "TaskCreated", "TaskCompleted"),
    "UserPromptExpansion",
)
_UNSUPPORTED_EVENTS = (
    *("Setup", "TeammateIdle", "PostToolBatch", "PermissionDenied"),
    *("ConfigChange", "CwdChanged", "DirectoryAdded", "FileChanged", "WorktreeCreate"),
    *("WorktreeRemove", "Elicitation", "ElicitationResult", "InstructionsLoaded", "MessageDisplay"),
)
_COMMENT_KEY = re.compile(r"[_$]?(comment|description)|//")
_DEFAULT_SECONDS = {"UserPromptSubmit": 30, "UserPromptExpansion": 30, "SessionEnd": 1.5}
_TARGET_KEYS = {"http": "url", "agent": "prompt"}
_SECONDS_BY_TYPE = {"prompt": 30, "agent": 60}
_MAX_SECONDS_AT_END = 4


class Handler(msgspec.Struct, rename="camel", kw_only=True):
    """One entry of a `hooks` list, as it is written."""

    type: Literal["command", "http", "prompt", "agent"] = "command"
    command: str = ""
    args: list[str] | None = None
    shell: Literal["bash", "sh"] | None = None
    url: str = ""
    headers: dict[str, str] = {}
    allowed_env_vars: list[str] = []
    prompt: str = ""
    model: str | None = None
    timeout: Annotated[float, msgspec.Meta(gt=0)] | None = None
    status_message: str = ""
    condition: str = msgspec.field(default="", name="if")
    background: bool = msgspec.field(default=False, name="async")
    async_rewake: bool = False
    rewake_message: str = ""
    rewake_summary: str = ""
    once: bool = False
    fail_open: bool = False

    @property
    def target(self) -> str:
        return {"command": self.command, "http": self.url}.get(self.type, self.prompt)


class Hook(Struct, eq=False):
    """A handler with its event, matcher and file, and the record of its runs."""

    event: str
    matcher: str
    handler: Handler
    source: str
    folder: Path | None = None
    """For a project's hook, the folder that its scripts are in."""
    variables: dict[str, str] = {}
    agents: set[str] | None = None
    """For a role's hook, the ids of the sub-agents that it is for."""
    package: PackagePart | None = None
    """For a package's hook, the file that holds it, with the package's variables."""
    runs: int = 0
    blocks: int = 0
    has_succeeded: bool = False
    seconds: float = 0
    verdict: str = ""
    said: str = ""
    """The last run's reason or output."""

    @property
    def title(self) -> str:
        handler = self.handler
        # The rest of an address often holds a secret.
        address = re.sub(r"(?s)^(\w+://)(?:[^/@]*@)?([^/?]*).*", r"\1\2", handler.url)
        return one_line(" ".join([address or handler.target, *(handler.args or ())]))[:200]

    @property
    def detached(self) -> bool:
        """Whether it runs in the background, with nothing waiting for it."""
        return self.handler.background or self.handler.async_rewake

    @property
    def guards(self) -> bool:
        """Whether a failure of the hook blocks what it was asked about."""
        return self.event in GUARD_EVENTS and not self.handler.fail_open and not self.detached

    @property
    def timeout(self) -> float:
        usual = _DEFAULT_SECONDS.get(self.event, _SECONDS_BY_TYPE.get(self.handler.type, 600))
        seconds = self.handler.timeout or usual
        return min(seconds, _MAX_SECONDS_AT_END) if self.event == "SessionEnd" else seconds

    def is_for(self, agent: Agent | None) -> bool:
        """A role's hook also guards the sub-agents that its agent starts."""
        if self.agents is None:
            return True
        return agent is not None and (agent.id in self.agents or self.is_for(agent.parent))

    @property
    def listed(self) -> list[str]:
        """The matcher's names, unless it is a regular expression."""
        if not re.fullmatch(r"[\w\- ,|]+", self.matcher):
            return []
        return [name.strip() for name in re.split(r"[|,]", self.matcher)]

    def matched(self, subjects: Sequence[str]) -> str | None:
        """The first of a subject's names that the matcher accepts."""
        if self.matcher in ("", "*"):
            return subjects[0]
        if listed := self.listed:
            return next((x for x in subjects if respell(x, listed)), None)
        return next((x for x in subjects if re.search(self.matcher, x)), None)


class HookConfig(Struct):
    """The hooks of all files, with what is wrong in them (`problems`) or never runs (`notes`)."""

    hooks: list[Hook] = []
    problems: list[str] = []
    notes: list[str] = []
    lost_guards: list[str] | None = None
    """For a package's hooks, which must not keep omk from starting: the guards that cannot run."""

    def lose_guard(self, problem: str, advice: str = "") -> None:
        if self.lost_guards is None:
            raise OmkError(f"{problem} {advice}".rstrip()) from None
        self.lost_guards.append(problem)


def read_hooks(sections: list[SettingsSection], switches: list[SettingsSection]) -> HookConfig:
    """Raises OmkError if something that cannot be read may be a guard."""
    found = HookConfig()
    seen = set()
    for section in sections:
        if is_disabled(section, switches):
            found.notes.append(f"{section.source}: disableAllHooks has turned its hooks off.")
            continue
        if section.problem or not isinstance(section.value, dict):
            shape = f'{section.source}: "hooks" must be an object that has a list for each event.'
            raise OmkError(section.problem or shape)
        for hook in read_section(section, found):
            key = hook.event, hook.matcher, msgspec.json.encode([hook.handler, hook.variables])
            if key not in seen:
                found.hooks.append(hook)
            seen.add(key)
    return found


def read_section(section: SettingsSection, found: HookConfig) -> Iterator[Hook]:
    """One file's hooks. What is wrong in it goes to `found`."""
    for written, groups in section.value.items():
        if event := _event(written, section, found):
            yield from _hooks(event, groups, section, found)


def is_disabled(section: SettingsSection, switches: list[SettingsSection]) -> bool:
    """By `disableAllHooks`. A project can switch off its own hooks, but not the user's."""
    if _is_on([x for x in switches if x.scope != "project"]):
        return True
    return section.scope == "project" and _is_on([x for x in switches if x.scope == "project"])


def _is_on(switches: list[SettingsSection]) -> bool:
    """The last file that sets a switch decides."""
    return bool(switches) and switches[-1].value is True


def _event(written: str, section: SettingsSection, found: HookConfig) -> str | None:
    if event := respell(written, EVENTS):
        return event
    where = f'{section.source}: "hooks.{written}"'
    near = closest(written, EVENTS)
    if re.match(r"(?i)(pre|before).?(tool|bash|shell|command)", written):
        near = "PreToolUse"
    if respell(written, _UNSUPPORTED_EVENTS):
        found.notes.append(f"{where} never runs: omk has no such moment.")
    elif near in (*GUARD_EVENTS, "PermissionRequest"):
        found.lose_guard(f"{where} is not an event. {did_you_mean(near, quoted=True)}")
    else:
        advice = did_you_mean(near, f"Use one of {', '.join(EVENTS)}.", quoted=True)
        found.problems.append(f"{where} is not an event. {advice}")
    return None


def _hooks(event: str, groups: Any, section: SettingsSection, found: HookConfig) -> Iterator[Hook]:
    for number, group in enumerate(groups if isinstance(groups, list) else [groups], 1):
        where = f"{section.source}: hook {number} of {event}"
        group = _with_known_keys(group, ("matcher", "hooks"))
        matcher = group.pop("matcher", None) if isinstance(group, dict) else None
        handlers = group.get("hooks", group) if isinstance(group, dict) else group
        if isinstance(group, dict) and "hooks" in group:
            _unknown_keys(group, ("matcher", "hooks"), where, event in GUARD_EVENTS, found)
        for given in handlers if isinstance(handlers, list) else [handlers]:
            given = _with_known_keys(given, Handler.__struct_encode_fields__)
            try:
                yield Hook(
                    event,
                    _matcher(matcher),
                    _handler(given, event),
                    section.source,
                    folder_of(section),
                    section.variables,
                )
            except (ValueError, msgspec.ValidationError) as error:
                if event in GUARD_EVENTS and not (
                    isinstance(given, dict) and given.get("failOpen")
                ):
                    way = 'Mend it, or add "failOpen": true to go on without it.'
                    found.lose_guard(f"{where} cannot run: {error}.", way)
                    continue
                found.problems.append(f"{where} does not run: {error}.")
            else:
                guards = event in GUARD_EVENTS and not given.get("failOpen")
                _unknown_keys(given, Handler.__struct_encode_fields__, where, guards, found)


def _unknown_keys(
    given: dict[str, Any], keys: Sequence[str], where: str, guards: bool, found: HookConfig
) -> None:
    unknown = sorted(x for x in given if x not in keys and not _COMMENT_KEY.fullmatch(x))
    for key in unknown:
        if guards and (near := closest(key, keys, 0.7)):
            found.lose_guard(f'{where} has the key "{key}". {did_you_mean(near, quoted=True)}')
    if unknown:
        found.problems.append(f"{where}: omk ignores {', '.join(unknown)}.")


def folder_of(section: SettingsSection) -> Path | None:
    """The folder that a project's hook runs in: the main checkout, if a worktree lacks its file."""
    if section.folder is None:
        return None
    twin = section.folder.joinpath(*section.path.parts[-2:])
    return section.folder if twin.exists() else section.path.parents[1]


def _with_known_keys(value: Any, keys: Sequence[str]) -> Any:
    if not isinstance(value, dict):
        return value
    return {respell(key, keys) or key: item for key, item in value.items()}


def _matcher(matcher: object) -> str:
    if not isinstance(matcher, str | None):
        raise ValueError('its matcher must be text, such as "Edit|Write"')
    try:
        if (matcher := (matcher or "").strip()) != "*":
            re.compile(matcher)
    except re.error as error:
        raise ValueError(f"its matcher is not a regular expression ({error})") from None
    if re.fullmatch(r"\w+\([^|]*[ :/.*][^|]*\)", matcher) and not re.search(r"__\(|\(\?", matcher):
        raise ValueError(f'a matcher names tools only. Give the hook "if": "{matcher}" instead')
    return matcher


def _handler(given: Any, event: str) -> Handler:
    if not isinstance(given, dict):
        raise ValueError('a hook is written {"type": "command", "command": "..."}')
    kind = str(given.get("type", "command")).lower()
    if kind not in ("command", "http", "prompt", "agent"):
        raise ValueError(f'omk has the types command, http, prompt and agent, but not "{kind}"')
    handler = msgspec.convert(given | {"type": kind}, Handler, strict=False)
    if not handler.target.strip():
        raise ValueError(f'it has no "{_TARGET_KEYS.get(kind, kind)}"')
    if handler.condition and event not in TOOL_EVENTS:
        raise ValueError('"if" works only on the events of a tool')
    return handler

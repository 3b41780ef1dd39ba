"""The `allowed-tools` and `disallowed-tools` of a command or skill that the user has typed."""

import re
from dataclasses import replace

from omk.api import (
    CommandUse,
    Context,
    Event,
    Extension,
    MarkdownFile,
    MessageEnd,
    OmkError,
    UserMessage,
    lazy_pattern,
    short_path,
)

from .rule import Rule, parse_rule

# Rules stand in a list, or in one text with commas or spaces between them.
_RULE = lazy_pattern(r"[A-Za-z_*][\w*.-]*+(?:\((?:[^()]|\([^()]*+\))*+\)?)?")


class CommandGrants:
    """Rules that hold from when a command's message reaches the model until the next message."""

    def __init__(self, omk: Extension) -> None:
        self._omk = omk
        self.rules: list[Rule] = []
        self._waiting: dict[int, list[Rule]] | None = None
        """By the timestamp of their message, which may be queued behind other work."""

    def add(self, event: CommandUse, file: MarkdownFile, ctx: Context) -> None:
        """Raises OmkError if a rule that forbids something is malformed."""
        rules = []
        for key, kind in (("allowed-tools", "allow"), ("disallowed-tools", "deny")):
            written = re.sub(
                r"\$\{(\w+)\}", lambda x: event.variables.get(x[1], x[0]), file.text(key)
            )
            for text in _RULE.findall(written):
                try:
                    rule = parse_rule(text, kind)
                except ValueError as error:
                    problem = f'{short_path(file.path)}: "{key}" has {text}, but {error}.'
                    if kind == "deny":
                        raise OmkError(problem) from None
                    ctx.ui.notify(f"{problem} It allows nothing.", "warning")
                else:
                    rules.append(replace(rule, source=short_path(file.path), is_granted=True))
        if self._waiting is None:
            self._waiting = {}
            self._omk.on("message_end")(self._message_sent)
            self._omk.on("agent_settled")(self._run_ended)
        self._waiting[event.message.timestamp] = rules

    def _message_sent(self, event: MessageEnd, ctx: Context) -> None:
        if not isinstance(event.message, UserMessage) or self._waiting is None:
            return
        # A message in mid-run ends what was allowed, but the command's limits last for its run.
        denied = [rule for rule in self.rules if rule.kind == "deny"]
        self.rules = denied + self._waiting.pop(event.message.timestamp, [])

    def _run_ended(self, event: Event, ctx: Context) -> None:
        self.rules = []

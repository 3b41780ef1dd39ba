"""What a client asks of a worker's omk, and what comes back. Each message is a line of JSON.

Both ends run the same code, which is checked before the first line, so there are no versions.
"""

import json
from typing import Any, Literal

import msgspec
from msgspec import Struct

from omk.api import (
    CommandFailed,
    FailureKind,
    Message,
    Model,
    OmkError,
    ProviderError,
    ShellResult,
    ToolError,
)
from omk.api.services.copies import CopyUnavailable, Seal, SealUnavailable, SetupFailed

REFUSED = "refusedOnWorker"
"""In the details of a ToolError: the calls that would have needed the user's approval."""


class _Operation(Struct, tag=True):
    """The base of what a client can ask."""


class Hello(_Operation):
    """Gives the folder that stands for the project on the worker."""


class HasSnapshot(_Operation):
    """Gives whether the worker's store has it."""

    snapshot: str


class Lacking(_Operation):
    """Gives those of these git objects that the worker's store lacks."""

    objects: list[str]


class Unpack(_Operation):
    """Adds a git pack to the worker's store."""

    pack: bytes


class Fetch(_Operation):
    """Gives a git pack of what a snapshot has and the others have not."""

    snapshot: str
    beyond: list[str]


class OpenCopy(_Operation):
    """Prepares a copy of a snapshot whose objects have arrived. Gives an `OpenedCopy`."""

    copy: str
    snapshot: str
    name: str | None
    """That of an agent's copy. None for one to run checks in."""
    ignored_files: bool
    seal: Seal | None


class RunCommand(_Operation):
    """Gives a `CommandOutcome`. Its parts are the output so far."""

    copy: str
    command: str
    timeout: float | None
    folder: str | None
    streams: bool


class TakeSnapshot(_Operation):
    """Gives the id of a copy's files, in the worker's store."""

    copy: str


class CloseCopy(_Operation):
    """Throws a copy away."""

    copy: str


class Ask(_Operation):
    """Sends a request to a model. Its parts are `AskPart`s."""

    agent: str | None
    """None for a request that is no turn of an agent's conversation."""
    request: dict[str, Any]
    """The fields that differ from the agent's last request, but for the messages."""
    kept: int
    """How many of that request's messages come before `messages`."""
    messages: list[Message]
    shows_payload: bool


class Payload(_Operation):
    """What the client's extensions have made of the body of the request `call`."""

    call: int
    payload: dict[str, Any]


class CallTool(_Operation):
    """Gives a `ToolResult`, as are its parts. With `preview` it gives the change as a diff."""

    copy: str
    agent: str
    """Its name."""
    read_only: bool
    mode: str
    model: Model | None
    reply: Message | None
    """The one that made the call."""
    call: str
    """Its id in that reply."""
    tool: str
    toolset: str | None
    description: str
    """A tool of the same name that is described otherwise is not the same tool."""
    arguments: dict[str, Any]
    approved: bool
    """The user was asked about this very call, and agreed."""
    preview: bool


class Settle(_Operation):
    """The agent of this copy has stopped. It returns once the agent's commands have too."""

    copy: str


class EndProcesses(_Operation):
    """Ends what a copy's commands have left running."""

    copy: str


class Forget(_Operation):
    """This agent will send no more requests."""

    agent: str


Operation = (
    Hello
    | HasSnapshot
    | Lacking
    | Unpack
    | Fetch
    | OpenCopy
    | RunCommand
    | TakeSnapshot
    | CloseCopy
    | Ask
    | Payload
    | CallTool
    | Settle
    | EndProcesses
    | Forget
)


class OpenedCopy(Struct):
    """Where a copy is on its worker."""

    path: str
    environment: str | None


class CommandOutcome(Struct):
    """A command's result, with its whole output if that was cut."""

    result: ShellResult
    whole_output: str | None


class AskPart(Struct, omit_defaults=True):
    """One of three: the body to be sent, the response's status and headers, or a `ReplyPart`."""

    payload: dict[str, Any] | None = None
    response: tuple[int, dict[str, str]] | None = None
    reply: Any = None


class Failure(Struct):
    """An error on its way to the client."""

    type: Literal["provider", "command", "tool", "setup", "seal", "copy", "other"]
    message: str
    details: Any = None
    code: int | None = None
    """A command's exit code, or an HTTP status."""
    kind: FailureKind = "invalid"
    retry_after: float | None = None

    @classmethod
    def of(cls, error: Exception) -> "Failure":
        text = str(error)
        match error:
            case ProviderError():
                return cls("provider", text, None, error.status, error.kind, error.retry_after)
            case CommandFailed():
                return cls("command", text, error.details, error.exit_code)
            case ToolError():
                return cls("tool", text, error.details)
            case SealUnavailable():
                return cls("seal", text)
            case CopyUnavailable():
                return cls("setup" if isinstance(error, SetupFailed) else "copy", text)
        return cls("other", text if isinstance(error, OmkError) else repr(error))

    def error(self, worker: str) -> Exception:
        if self.type == "command":
            return CommandFailed(self.message, self.code, self.details)
        if self.type == "tool":
            return ToolError(self.message, self.details)
        text = f"On the worker {worker}: {self.message}"
        if self.type == "provider":
            return ProviderError(self.kind, text, self.retry_after, status=self.code)
        kinds = {"setup": SetupFailed, "seal": SealUnavailable, "copy": CopyUnavailable}
        return kinds.get(self.type, OmkError)(text)


class Call(Struct):
    """A client's line. Without an operation, it cancels the call with this id."""

    id: int
    operation: Operation | None = None


class Answer(Struct, omit_defaults=True):
    """A worker's line: a part of a call's answer, its last value, or its failure."""

    id: int
    value: Any = None
    is_part: bool = False
    failure: Failure | None = None


def as_line(message: Struct) -> bytes:
    # The standard library's JSON takes the lone surrogates of names that are not UTF-8.
    plain = msgspec.to_builtins(message, enc_hook=str)
    return json.dumps(plain, separators=(",", ":")).encode() + b"\n"

"""What every wire API provides."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import msgspec

from omk.ai.messages import Image
from omk.ai.prompt import Prompt
from omk.ai.reply import Reply
from omk.ai.request import ProviderError
from omk.system import wire

Json = dict[str, Any]
Event = TypeVar("Event")


class Decoder(Generic[Event]):
    """Reads the events of one stream into a Reply."""

    shape: type[Event]

    def __init__(self, reply: Reply, prompt: Prompt) -> None:
        self.reply = reply
        self.prompt = prompt
        self.complete = False
        """The model has said why it stopped. Without that, the reply was cut off."""
        self.ended = False
        """No more events will come."""
        self._decode = msgspec.json.Decoder(self.shape).decode

    def feed_all(self, events: list[bytes], *, may_be_torn: bool = False) -> None:
        for data in events:
            if not self.ended:
                self.feed(data, may_be_torn=may_be_torn)

    def feed(self, data: bytes, *, may_be_torn: bool = False) -> None:
        try:
            event = self._decode(data)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            if data == b"[DONE]" or not data:
                self.ended |= bool(data)
                return
            try:  # msgspec refuses halves of surrogate pairs, which some servers send
                event = msgspec.convert(wire.decode(data), self.shape, strict=False)
            except ValueError as error:
                if may_be_torn:
                    return
                raise ProviderError(
                    "network",
                    f"{self.reply.model.ref} sent a broken event ({error}). Try again, and check "
                    "the provider's api in models.json if it goes on.",
                ) from None
        self.handle(event)

    def handle(self, event: Event) -> None:
        raise NotImplementedError

    def close(self) -> None:
        """The stream has ended."""
        if not self.complete:
            raise ProviderError(
                "network",
                f"The stream of {self.reply.model.ref} ended without finishing the reply. "
                "Try again.",
            )

    def identify(self, response_id: str | None, model: str | None) -> None:
        message = self.reply.message
        message.response_id = response_id or message.response_id
        if model and model != message.model:
            message.response_model = model

    def refuse(self, reason: str) -> ProviderError:
        return ProviderError(
            "refused",
            f"{self.reply.model.ref} declined to answer ({reason}). "
            "Reword the request, or choose another model.",
        )


class Wire(msgspec.Struct):
    url: Callable[[str], str]
    """From the base URL."""
    headers: Callable[[Prompt, str | None], dict[str, str]]
    """From the prompt and the key."""
    payload: Callable[[Prompt], Json]
    decoder: Callable[[Reply, Prompt], Decoder[Any]]


def join_url(base: str, path: str) -> str:
    """`path` under `base`, which may have a query or already end in a part of the path."""
    base, mark, query = base.partition("?")
    base = base.rstrip("/").removesuffix(path)
    if path.startswith("/v1/"):
        base = base.removesuffix("/v1")
    return f"{base}{path}{mark}{query}"


def data_url(image: Image) -> str:
    return f"data:{image.mime_type};base64,{image.data}"


def bearer(key: str | None) -> dict[str, str]:
    return {"authorization": f"Bearer {key}"} if key else {}

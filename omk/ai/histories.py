"""Repairs and measures a conversation's history, at the cost of only its new end."""

from collections.abc import Iterable, Sequence

from omk.ai.messages import Image, Message, ModelMessage, Text, Thinking
from omk.ai.model import Model
from omk.ai.repair import HistoryBuilder
from omk.system import wire

_MAX_KEPT = 8
_IMAGE_BYTES = 6000


class _History:
    """One conversation as it last went to one model."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._builder = HistoryBuilder(model)
        self._given: list[Message] = []
        self._settled_bytes = 0

    def leads_to(self, messages: list[Message], model: Model) -> bool:
        return model == self._model and messages[: len(self._given)] == self._given

    def advance(self, messages: list[Message], keep: int | None) -> tuple[list[ModelMessage], int]:
        settled = self._builder.messages
        known = len(settled)
        self._builder.extend(messages[len(self._given) :])
        self._given = messages
        self._settled_bytes += _size(settled[known:])
        repaired = self._builder.finished(keep)
        if repaired[: len(settled)] != settled:  # images have been dropped
            return repaired, _size(repaired)
        return repaired, self._settled_bytes + _size(repaired[len(settled) :])


class RepairedHistories:
    """The latest histories. A message that has been in a request must not be changed in place."""

    def __init__(self) -> None:
        self._kept: list[_History] = []

    def repair(
        self, messages: Sequence[Message], model: Model, keep_images: int | None
    ) -> tuple[list[ModelMessage], int]:
        """The repaired history, and about how many bytes it holds."""
        given = list(messages)
        history = next((x for x in self._kept if x.leads_to(given, model)), None) or _History(model)
        self._kept = [x for x in self._kept if x is not history]  # in case it fails half way
        result = history.advance(given, keep_images)
        self._kept = [history, *self._kept[: _MAX_KEPT - 1]]
        return result


def utf8_size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="replace"))


def _size(messages: Iterable[ModelMessage]) -> int:
    size = 0
    for message in messages:
        for block in message.content:
            if isinstance(block, Text):
                size += utf8_size(block.text)
            elif isinstance(block, Thinking):
                size += utf8_size(block.thinking)
            elif isinstance(block, Image):
                size += _IMAGE_BYTES
            else:
                size += len(wire.encode(block))
    return size

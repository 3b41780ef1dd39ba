"""Catching up with a reply that arrives faster than its deltas can be handed out one by one."""

from itertools import groupby

from omk.ai.deltas import Delta, TextDelta, ThinkingDelta, ToolCallDelta

JOIN_THRESHOLD = 32
"""With more pieces than this waiting, they are joined."""


def joined(deltas: list[Delta]) -> list[Delta]:
    """A backlog of deltas, with neighbours that extend the same block made one."""
    if len(deltas) <= JOIN_THRESHOLD:
        return deltas
    result: list[Delta] = []
    for _, group in groupby(deltas, lambda delta: (type(delta), delta.content_index)):
        run = list(group)
        pieces = [d for d in run if isinstance(d, (TextDelta, ThinkingDelta, ToolCallDelta))]
        if pieces:
            text = "".join([piece.delta for piece in pieces])
            run = [type(pieces[0])(pieces[0].content_index, text)]
        result += run
    return result

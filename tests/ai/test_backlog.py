"""Joining a backlog changes how a reply is cut up, and nothing else."""

import random

import pytest

from omk.ai import deltas
from omk.ai.messages import AssistantMessage, text_of
from omk.ai.transport.backlog import JOIN_THRESHOLD, joined
from tests.support.script import Cut, Say
from tests.tui.driving import running


def letters(stream):
    return [(type(d), d.content_index, c) for d in stream for c in getattr(d, "delta", [None])]


@pytest.mark.parametrize("seed", range(20))
def test_joined_deltas_put_the_same_letters_in_the_same_blocks(seed):
    rng, stream = random.Random(seed), []
    for _ in range(JOIN_THRESHOLD):
        kind = rng.choice([deltas.TextDelta, deltas.ThinkingDelta, deltas.ToolCallDelta])
        index = rng.randrange(3)
        stream += [deltas.TextStart(index)] * rng.randrange(3)
        stream += [kind(index, str(rng.random())) for _ in range(rng.randint(2, 5))]
    assert letters(joined(stream)) == letters(stream)
    assert len(joined(stream)) < len(stream)
    assert joined(stream[:JOIN_THRESHOLD]) == stream[:JOIN_THRESHOLD]


async def test_the_app_stores_a_flood_whole_and_keeps_what_came_before_a_cut(configured):
    words = [f"w{number} " for number in range(3000)]
    configured.script(Say(words, cut=Cut(after=2000, error="no more credit")))
    configured.fallback = Say([*words, "end"])
    async with running() as user:
        await user.session.prompt("one")
        await user.session.prompt("two")
        await user.sees("w2999 end")
        texts = [text_of(x.message.content) for x in user.session.tree.entries if is_reply(x)]
    assert "w1900 " in texts[0] and "".join(words).startswith(texts[0])
    assert texts[-1] == "".join(words) + "end"


def is_reply(entry):
    return isinstance(getattr(entry, "message", None), AssistantMessage)

"""No stored history can poison a session, whichever provider comes next."""

import copy
import random

import pytest

from omk.ai.histories import RepairedHistories
from omk.ai.messages import (
    AssistantMessage,
    BashExecutionMessage,
    BranchSummaryMessage,
    CompactionSummaryMessage,
    CustomMessage,
    Image,
    Text,
    Thinking,
    ToolCall,
    ToolResultMessage,
    Usage,
    UserMessage,
    text_of,
)
from omk.ai.model import Model
from omk.ai.prompt import prepare
from omk.ai.request import Request
from omk.ai.wires import load_wire
from omk.system import wire
from tests.ai.talk import PNG, READ
from tests.support import request as received
from tests.support.request import ALL_APIS, RESPONSES
from tests.support.strict import objection

TEXTS = ["", " ", "\n", "\0", " \0 ", "a\0b", "\ud800", "words", "€😀\u2028", "\x1c"]
IDS = ["", "a", "a", "b", "call_1|fc_1", "a|", "|", "x" * 41, "y" * 300, "é ./:", "c|rs_1", "d\n"]
NAMES = ["read", "read", "", "my.tool", "n" * 70, "é"]
IMAGES = [PNG, Image(PNG.data, "image/jpeg"), Image("aGVsbG8=", "image/png"), Image("", "")]
IMAGES += [Image(PNG.data[:-1], "image/png"), Image(PNG.data + "!!!!", "image/png")]


def model(api, **fields):
    known = {"id": "m", "name": "m", "provider": "p", "base_url": "", "reasoning": True}
    known |= {"input": ["text", "image"], "context_window": 200_000, "max_tokens": 32_000}
    return Model(api=api, **known | fields)


def reply(*content, api=RESPONSES, stop="toolUse"):
    return AssistantMessage(list(content), api, "p", "m", Usage(), stop)


def repair(history, model, keep_images=None):
    return RepairedHistories().repair(history, model, keep_images)[0]


class Histories:
    """Random messages in any order, as crashes, aborts, edits and other programs leave them."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.signed = {}

    def some(self, make, most):
        return [make() for _ in range(self.random.randint(0, most))]

    def content(self):
        pick = self.random.choice
        return self.some(lambda: pick([Text(pick(TEXTS)), Text(pick(TEXTS)), pick(IMAGES)]), 3)

    def thinking(self, api):
        text, signature = self.random.choice(["", " ", "hm"]), f"signed-{len(self.signed)}"
        self.signed[signature] = (api, text)
        if api == RESPONSES:
            item = {"type": "reasoning", "id": "rs_1", "summary": []}
            signature = wire.encode(item | {"encrypted_content": signature}).decode()
        return Thinking(text, self.random.choice([signature, signature, None]))

    def reply(self):
        pick = self.random.choice
        api = pick(ALL_APIS)
        blocks = [
            lambda: Text(pick(TEXTS), pick([None, '{"v":1,"id":"msg_1"}', "msg bad", "{"])),
            lambda: ToolCall(pick(IDS), pick(NAMES), {"path": pick(TEXTS)}, pick([None, "sig"])),
            lambda: self.thinking(api),
            lambda: Thinking("", pick([None, "opaque"]), redacted=True),
        ]
        stop = pick(["stop", "toolUse", "toolUse", "length", "error", "aborted"])
        return reply(*self.some(lambda: pick(blocks)(), 4), api=api, stop=stop)

    def message(self):
        pick = self.random.choice
        return pick(
            [
                *[self.reply] * 4,
                *[lambda: ToolResultMessage(pick(IDS), pick(NAMES), self.content())] * 4,
                lambda: UserMessage(pick(TEXTS)),
                lambda: UserMessage(self.content()),
                lambda: CustomMessage("note", self.content()),
                lambda: BashExecutionMessage(pick(TEXTS), pick(TEXTS), pick([0, 1, None])),
                lambda: CompactionSummaryMessage(pick(TEXTS), 1),
                lambda: BranchSummaryMessage(pick(TEXTS)),
            ]
        )()


@pytest.mark.parametrize("api", ALL_APIS)
def test_any_history_becomes_a_request_that_the_strict_server_takes(api):
    for seed in range(600):
        made = Histories(seed)
        history = made.some(made.message, 12)
        before = copy.deepcopy(history)
        target = model(api, input=made.random.choice([["text"], ["text", "image"]]))
        level = made.random.choice(["off", "high"])
        prompt = prepare(
            Request(model=target, system="s", messages=history, tools=[READ], thinking=level)
        )
        headers = {"content-type": "application/json", **load_wire(target).headers(prompt, "key")}
        body = wire.encode(load_wire(target).payload(prompt))
        sent = received.Request(api, load_wire(target).url("", prompt), headers, body, 0, 0)
        assert objection(sent, made.signed) is None, seed
        assert "\0" not in sent.text, seed
        assert history == before, seed


@pytest.mark.parametrize("api", ALL_APIS)
def test_later_turns_never_change_earlier_ones(api):
    for seed in range(300):
        made = Histories(seed)
        history = made.some(made.message, 8)
        longer = [*history, reply(Text("next")), *made.some(made.message, 4)]
        start = repair(history, model(api))
        assert repair(longer, model(api))[: len(start)] == start, seed


@pytest.mark.parametrize("api", ALL_APIS)
def test_a_remembered_history_gives_what_a_fresh_repair_does(api):
    histories = RepairedHistories()
    for seed in range(60):
        made = Histories(seed)
        pick, history = made.random.choice, []
        for _ in range(12):
            history = [*history[pick([0, 0, 0, 1]) :], *made.some(made.message, 3)]
            asked = history, model(api, id=pick("aaab")), pick([None, None, 0, 1])
            assert histories.repair(*asked) == RepairedHistories().repair(*asked), seed


def test_a_call_without_a_result_is_answered_and_a_stray_result_is_left_out():
    calls = reply(ToolCall("c1", "read", {}), ToolCall("c2", "read", {}))
    stored = [ToolResultMessage(id, "read", [Text(id)]) for id in ("stray", "c1")]
    *_, first, second, last = repair(
        [UserMessage("hi"), calls, UserMessage("steer"), *stored], model(RESPONSES)
    )
    assert (text_of(first.content), text_of(last.content)) == ("c1", "steer")
    assert (second.tool_call_id, second.is_error) == ("c2", True)
    assert "Interrupted" in text_of(second.content)


def test_thinking_is_signed_only_for_the_model_that_made_it():
    history = [UserMessage("hi"), reply(Thinking("hm", "S"), Text("so"))]
    assert repair(history, model(RESPONSES))[1].content[0] == Thinking("hm", "S")
    assert repair(history, model(RESPONSES, id="other"))[1].content[0] == Text("hm")


def test_only_the_newest_images_are_kept():
    [message] = repair([UserMessage([PNG] * 3)], model(RESPONSES), keep_images=1)
    assert message.content == [Text("[image left out]")] * 2 + [PNG]

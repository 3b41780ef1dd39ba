"""Claude's newer models take thinking back only after what it was made after."""

import json
import re

from tests.support.request import ANTHROPIC, blocks

BETA = "thinking-binding-controls-2026-08-01"
_BINDING_MODELS = re.compile(r"claude-((opus|sonnet|haiku)-5[-.][5-9]|fable-5[-.][1-9])")


class Bindings:
    def __init__(self):
        self.has_control = True  # False is a gateway that does not know `block_binding`
        self.refused = []  # the reason for each 400; these are no `problems`, as a client can go on
        self.dropped = []  # the signatures that `drop_block` removed
        self._made_after = {}

    def bind(self, signature, request):
        if request.api == ANTHROPIC and _BINDING_MODELS.search(request.model):
            self._made_after[signature] = _prefix(request.body, len(request.body["messages"]))

    def objection(self, request):
        if request.api != ANTHROPIC:
            return None
        thinking = request.body.get("thinking") or {}
        control = thinking.get("block_binding")
        allowed = self.has_control and BETA in request.headers.get("anthropic-beta", "")
        if control is not None and (not allowed or thinking["type"] == "disabled"):
            return self._refuse(
                f"thinking.{thinking['type']}.block_binding: Extra inputs are not permitted"
            )
        for path, signature in self._mismatches(request.body):
            if (control or {}).get("prefix_mismatch_behavior") != "drop_block":
                return self._refuse(
                    f"{path}: Invalid `signature` in `thinking` block. "
                    "The block is bound to a different conversation."
                )
            self.dropped.append(signature)
        return None

    def _refuse(self, reason):
        self.refused.append(reason)
        return reason

    def _mismatches(self, body):
        for i, message in enumerate(body["messages"]):
            for j, block in enumerate(blocks(message["content"])):
                signature = block.get("signature") or block.get("data")
                if signature in self._made_after and self._made_after[signature] != _prefix(
                    body, i
                ):
                    yield f"messages.{i}.content.{j}", signature


def _prefix(body, count):
    """What comes before message `count`, apart from cache markers and earlier thinking."""
    messages = [
        [sent["role"], [x for x in blocks(sent["content"]) if "thinking" not in x["type"]]]
        for sent in body["messages"][:count]
    ]
    text = json.dumps([blocks(body.get("system")), body.get("tools"), messages])
    return json.loads(text, object_hook=lambda x: x | {"cache_control": None})

"""One models.json makes omk and the real pi send the same fields and headers."""

import json

import pytest

from tests.support.harness import Harness
from tests.support.request import ANTHROPIC, COMPLETIONS, RESPONSES
from tests.support.script import Call, Say
from tests.support.setup import OMK

TEMPLATE = {
    "fixed": 3,
    "on": {"$var": "thinking.enabled"},
    "effort": {"$var": "thinking.effort"},
    "budget": {"$var": "thinking.budget"},
    "only_on": {"$var": "thinking.enabled", "omitWhenOff": True},
}
FORMATS = "openai openrouter deepseek ant-ling together baseten zai qwen chat-template"
SAMPLING = {
    "samplingParams": {"temperature": 1.0, "top_p": 0.95},
    "samplingParamsByThinkingLevel": {"off": {"temperature": 0.7}, "high": {"top_k": 20}},
}
SWITCHED_OFF = "Store ReasoningEffort UsageInStreaming"
MODELS = {
    "plain": {},
    "sampling": SAMPLING,
    "mapped": {"thinkingLevelMap": {"off": "none", "high": None, "max": "most"}},
    "lacking": {
        "compat": {f"supports{flag}": False for flag in SWITCHED_OFF.split()}
        | {"maxTokensField": "max_tokens", "thinkingTokenBudgetField": "thinking_budget"}
    },
    "demanding": {
        "compat": {
            "supportsDeveloperRole": True,
            "supportsThinkingTokenBudget": True,
            "requiresToolResultName": True,
            "requiresNonNullAssistantContent": True,
            "requiresReasoningContentOnAssistantMessages": True,
            "zaiToolStream": True,
            "vllmPriority": -2,
            "promptCacheKeyMode": "enabled",
            "sendSessionAffinityHeaders": True,
            "openRouterRouting": {"only": ["a"]},
            "vercelGatewayRouting": {"order": ["b"]},
        }
    },
    **{
        format: {"compat": {"thinkingFormat": format}}
        for format in [*FORMATS.split(), "qwen-chat-template", "string-thinking"]
    },
    **{
        f"{format}-filled": {
            "compat": {
                "thinkingFormat": format,
                "chatTemplateKwargs": TEMPLATE,
                "chatTemplateArgs": TEMPLATE,
            }
        }
        for format in ("chat-template", "baseten")
    },
}
AFFINITY = {
    format: {"compat": {"sendSessionAffinityHeaders": True, "sessionAffinityFormat": format}}
    for format in ("openai-nosession", "openrouter")
}
RESPONSES_FLAGS = {
    "supportsDeveloperRole": False,
    "supportsMaxOutputTokens": False,
    "promptCacheKeyMode": "disabled",
}
CASES = {
    COMPLETIONS: MODELS | {f"session-{name}": fields for name, fields in AFFINITY.items()},
    RESPONSES: {"plain": {}, "sampling": SAMPLING, "flags": {"compat": RESPONSES_FLAGS}} | AFFINITY,
    ANTHROPIC: {
        "plain": {},
        "sampling": SAMPLING,
        "adaptive": {"compat": {"forceAdaptiveThinking": True}},
        "session": AFFINITY["openrouter"],
    },
}


def outline(request):
    """All but the words of the prompt and the session's id."""
    body = dict(request.body)
    messages = body.pop("messages", None) or body.pop("input")
    body["roles"] = [message.get("role") for message in messages[:1]]
    if request.api == COMPLETIONS:
        body["messages"] = [(sorted(x), x["content"] is None) for x in messages[-2:]]
    # omk always asks for encrypted reasoning, and leaves out a `display` that is the default.
    if body.get("reasoning") == {"effort": "none"}:
        body.pop("include", None)
    if "budget_tokens" in (body.get("thinking") or ()):
        body["thinking"] = body["thinking"] | {"display": "summarized"}
    body["prompt_cache_key"] = "prompt_cache_key" in body
    body["session"] = sorted(x for x in request.headers if "session" in x or "request-id" in x)
    return {name: value for name, value in body.items() if name not in ("tools", "system")}


def requests_of(harness, api):
    harness.configure(api, models=[{"id": id} | fields for id, fields in CASES[api].items()])
    sent = {}
    with harness.start("--mode", "rpc", "--no-session") as program:
        for id in CASES[api]:
            for level in ("off", "high"):
                program.call("new_session")
                program.call("set_model", provider="mock", modelId=id)
                program.call("set_thinking_level", level=level)
                harness.server.script(Say(calls=[Call("read", path="a.txt")]), "Done.")
                program.call("prompt", message="Read it.")
                program.expect("agent_settled")
                sent[id, level] = outline(harness.server.last)
    return sent


@pytest.mark.parametrize("api", CASES)
def test_the_same_file_gives_the_same_requests(api, pi, home, project, server):
    server.strict = False  # it knows none of the other servers' fields
    (project / "a.txt").write_text("hello")
    theirs = requests_of(pi, api)
    ours = requests_of(Harness("omk", OMK, home, project, server), api)
    differences = [
        f"{case} {name}: {json.dumps(ours[case].get(name))}, not {json.dumps(sent.get(name))}"
        for case, sent in theirs.items()
        for name in {*sent, *ours[case]}
        if ours[case].get(name) != sent.get(name)
    ]
    assert not differences, "\n".join(differences)

"""Streams recorded from real providers, read by omk and by each API's official SDK.

They are pydantic-ai's test recordings, kept outside the repository as `API/NAME.sse` in the folder
that RECORDED_STREAMS names. Without them these tests are skipped.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from omk.ai.messages import Text, Thinking
from tests.ai.talk import failure
from tests.support.request import ANTHROPIC, COMPLETIONS, GEMINI, RESPONSES
from tests.support.script import Raw
from tests.support.setup import ROOT

FOLDER = Path(os.environ.get("RECORDED_STREAMS") or ROOT.parent / "shared" / "streams")
RECORDINGS = sorted(f"{path.parent.name}/{path.stem}" for path in FOLDER.glob("*/*.sse"))
ASK = {"model": "mock", "messages": [{"role": "user", "content": "hi"}]}
REJECTED_CALLS = ("openai-completions/groq-02", "openai-completions/groq-05")


@dataclass
class Reading:
    text: str
    thinking: str
    calls: list
    stop: str
    prompt_tokens: int
    cached_tokens: int
    output_tokens: int
    cost: float | None = None


def by_anthropic(url):
    import anthropic

    with (
        anthropic.Anthropic(base_url=url, api_key="key") as client,
        client.beta.messages.stream(**ASK, max_tokens=9) as stream,
    ):
        message = stream.get_final_message()

    def blocks(kind):
        return [block for block in message.content if block.type == kind]

    usage = message.usage
    cached = usage.cache_read_input_tokens or 0
    return Reading(
        "".join(block.text for block in blocks("text")),
        "".join(block.thinking for block in blocks("thinking")),
        [(block.name, block.input) for block in blocks("tool_use")],
        {"end_turn": "stop", "tool_use": "toolUse"}[message.stop_reason],
        usage.input_tokens + cached + (usage.cache_creation_input_tokens or 0),
        cached,
        usage.output_tokens,
    )


def by_openai_chat(url):
    import openai
    from openai.lib.streaming.chat import ChatCompletionStreamState

    state, thinking, usage = ChatCompletionStreamState(), "", None
    with openai.OpenAI(base_url=url, api_key="key") as client:
        for chunk in client.chat.completions.create(**ASK, stream=True):
            fields = chunk.to_dict(warnings=False)
            usage = fields.get("usage") or fields.get("x_groq", {}).get("usage") or usage
            for choice in chunk.choices:
                # The SDK knows no thinking, and cannot add up the fields that servers put it in.
                delta, extra = choice.delta, choice.delta.model_extra
                thinking += extra.get("reasoning_content") or extra.get("reasoning") or ""
                extra.clear()
                if isinstance(delta.content, list):
                    inner = [x for part in delta.content for x in part.get("thinking", [])]
                    thinking += "".join(x["text"] for x in inner)
                    delta.content = "".join(part.get("text", "") for part in delta.content)
            state.handle_chunk(chunk)
    [choice] = state.current_completion_snapshot.choices
    calls = [call.function for call in choice.message.tool_calls or []]
    return Reading(
        choice.message.content or "",
        thinking,
        [(call.name, json.loads(call.arguments)) for call in calls],
        {"stop": "stop", "tool_calls": "toolUse", None: "stop"}[choice.finish_reason],  # Snowflake
        usage["prompt_tokens"],
        (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or 0,
        usage["completion_tokens"],
        usage.get("cost"),
    )


def by_openai_responses(url):
    import openai

    with openai.OpenAI(base_url=url, api_key="key") as client:
        events = list(client.responses.create(model="mock", input="hi", stream=True))
    response = events[-1].response
    thoughts = [x.summary or x.content or [] for x in response.output if x.type == "reasoning"]
    calls = [item for item in response.output if item.type == "function_call"]
    return Reading(
        response.output_text,
        "".join("\n\n".join(part.text for part in parts) for parts in thoughts),
        [(call.name, json.loads(call.arguments)) for call in calls],
        {"completed": "toolUse" if calls else "stop"}[response.status],
        response.usage.input_tokens,
        response.usage.input_tokens_details.cached_tokens,
        response.usage.output_tokens,
        response.usage.model_extra.get("cost"),
    )


def by_google(url):
    from google import genai

    with genai.Client(api_key="key", http_options={"base_url": url, "api_version": ""}) as client:
        chunks = list(client.models.generate_content_stream(model="mock", contents="hi"))
    calls = [call for chunk in chunks for call in chunk.function_calls or []]
    usage = chunks[-1].usage_metadata
    prompt = usage.prompt_token_count + (usage.tool_use_prompt_token_count or 0)
    return Reading(
        "".join(chunk.text or "" for chunk in chunks),
        "".join(part.text for chunk in chunks for part in chunk.parts or [] if part.thought),
        [(call.name, call.args) for call in calls],
        {"STOP": "toolUse" if calls else "stop"}[chunks[-1].candidates[0].finish_reason.name],
        prompt,
        usage.cached_content_token_count or 0,
        usage.total_token_count - prompt,
    )


JUDGES = {
    ANTHROPIC: by_anthropic,
    COMPLETIONS: by_openai_chat,
    RESPONSES: by_openai_responses,
    GEMINI: by_google,
}


def by_omk(reply):
    usage = reply.usage
    return Reading(
        "".join(block.text for block in reply.content if isinstance(block, Text)),
        "".join(block.thinking for block in reply.content if isinstance(block, Thinking)),
        [(call.name, call.arguments) for call in reply.tool_calls],
        reply.stop_reason,
        usage.input + usage.cache_read + usage.cache_write,
        usage.cache_read,
        usage.output,
        usage.cost.total or None,
    )


@pytest.mark.parametrize("name", RECORDINGS)
async def test_omk_reads_what_the_sdk_reads(name, server, configure, connect):
    api = name.partition("/")[0].replace("gemini", GEMINI)
    data = (FOLDER / f"{name}.sse").read_bytes()
    server.strict = False
    server.fallback = Raw([data[at : at + 997] for at in range(0, len(data), 997)])
    configure(api, cost={"input": 0, "output": 0})
    ask = connect()
    if name in REJECTED_CALLS:
        with pytest.raises(Exception, match="Tool c") as caught:
            JUDGES[api](server.base_url(api))
        error = await failure(ask())
        assert (caught.value.code, error.kind) == ("tool_use_failed", "malformed")
        return
    expected = JUDGES[api](server.base_url(api))
    reply = await ask()
    assert by_omk(reply) == expected

    server.strict, server.fallback = True, "ok"
    await ask("hi", reply, "and then?")
    assert [(x.name, x.arguments) for x in server.last.messages[1].calls] == expected.calls

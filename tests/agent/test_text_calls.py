import pytest

from omk.agent.normalize.text_calls import has_text_call
from tests.support.calls import bash
from tests.support.server import Say

TOOLS = ["read", "bash", "edit", "write"]
JSON = '{"name": "bash", "arguments": {"command": "touch x"}}'
HERMES = f"<tool_call>\n{JSON}\n</tool_call>"
BAR = "\uff5c"
CALLS = [
    HERMES,
    JSON,
    f"[{JSON}]",
    '{"type": "function", "name": "read_file", "parameters": {"path": "f"}}',
    '{"tool_calls": [{"id": "1", "function": {"name": "bash", "arguments": "{}"}}]}',
    '<tool_call>{"arguments": {"path": "f"}, "name": "read"}</tool_call>',
    "<tool_call>\n<function=bash>\n<parameter=command>\nls\n</parameter>\n</function>\n</tool_call>",
    '<function=read>{"path": "f"}</function>',
    "<tool_call>read\n<arg_key>path</arg_key>\n<arg_value>f</arg_value>\n</tool_call>",
    '<function_calls>\n<invoke name="Bash">\n<parameter name="command">ls</parameter>\n</invoke>',
    '<minimax:tool_call>\n<invoke name="read">\n<parameter name="path">f</parameter></invoke>',
    f'<{BAR}DSML{BAR}function_calls>\n<{BAR}DSML{BAR}invoke name="read">',
    f"[TOOL_CALLS][{JSON}]",
    '[TOOL_CALLS]read[ARGS]{"path": "f"}',
    f"<|python_tag|>{JSON}",
    f"<{BAR}tool▁calls▁begin{BAR}><{BAR}tool▁call▁begin{BAR}>function<{BAR}tool▁sep{BAR}>read\n{{}}",
    "<|tool_calls_section_begin|><|tool_call_begin|>functions.read:0<|tool_call_argument_begin|>{}",
    '<|channel|>commentary to=functions.read <|constrain|>json<|message|>{"path":"f"}',
    "<start_function_call>call:read{path:<escape>f<escape>}<end_function_call>",
    '[read(path="f")]',
    'print(default_api.read_file(path="f"))',
    "<read_file>\n<path>f</path>\n</read_file>",
    'Action: bash\nAction Input: {"command": "ls"}',
    "*** Begin Patch\n*** Delete File: f\n*** End Patch",
]


@pytest.mark.parametrize("call", CALLS)
def test_a_call_is_told_from_talk_about_it(call):
    meant = [call, f"I'll look first.\n\n{call}", f"Checking.\n{call}\nThat is done."]
    meant += [f"```\n{call}\n```", f"Let me check:\n```json\n{call}\n```"]
    meant += [f"It looks like the date format is wrong.\n{call}"]
    for text in meant:
        assert has_text_call(text, TOOLS), text
    one_line = call.replace("\n", " ")
    quoted = [f"The parser gets this:\n```\n{call}\n```", f"A call looks like this:\n\n{call}"]
    quoted += [f"It printed `{one_line}` and stopped.", f"The log has:\n> {one_line}"]
    quoted += [f"```\n{call}\n```\nThat is how the server sends it."]
    quoted += [f"Let me show an example:\n```\n{call}\n```"]
    for text in quoted:
        assert not has_text_call(text, TOOLS), text
    assert not has_text_call(call, [])


@pytest.mark.parametrize(
    "text",
    [
        "Qwen wraps each call in <tool_call> and </tool_call> tags.",
        '{"name": "get_weather", "arguments": {"city": "Oslo"}}',
        '{"name": "read", "version": "1.0"}',
        '{"name": "read", "parameters": {"type": "object", "properties": {}}}',
        'I\'ll leave this to you:\n```python\nimport x\nread(path="f")\n```',
        "Let me know if it fails:\n```bash\npytest -q --maxfail=1\n```",
        "<" * 100_000 + '{"name":' * 20_000,
        "\n" * 100_000 + "<tool_call>" + " " * 90_000 + "x",
    ],
    ids=lambda text: text[:20],
)
def test_other_answers_are_fine(text):
    assert not has_text_call(text, TOOLS)


@pytest.mark.parametrize("reply", [Say(HERMES), Say(JSON), Say(thinking=CALLS[6])])
def test_it_is_nudged_twice_and_then_a_failure(run_omk, configured, project, reply):
    configured.fallback = reply
    done = run_omk("-p", "go")
    assert done.returncode == 1 and "keeps writing its tool calls" in done.stderr
    assert len(configured.requests) == 3 and not (project / "x").exists()


async def test_a_nudge_that_works_leaves_no_debt(make_session, server, project):
    server.script(HERMES, HERMES, bash("touch y"), HERMES, f"It was:\n```\n{HERMES}\n```")
    assert (await (await make_session()).prompt("go")).startswith("It was")
    assert [x.name for x in project.iterdir()] == ["y"]

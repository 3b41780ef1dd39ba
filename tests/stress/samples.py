"""Valid inputs for the fuzzer to start from."""

import json

from tests.support import dialects
from tests.support import other_harnesses as other
from tests.support.script import Call, Say, Usage
from tests.support.secrets import made_up, private_key
from tests.support.setup import ROOT


def _lines(*records):
    return "".join(json.dumps(record) + "\n" for record in records)


def streams(api):
    calls = [Call("read", path="a"), Call("bash", command="ls", timeout=[1])]
    says = [
        Say("héllo there"),
        Say("so", thinking="hm, well", redacted="opaque", calls=calls, chunk=12),
        Say(calls=calls, ids=False, indices="missing", finish="length"),
    ]
    replies = [dialects.Reply(say, 1, "mock", "signed", Usage(9, 2, 3, 4)) for say in says]
    events = [[event for event, _ in dialects.STREAMS[api](reply)] for reply in replies]
    events.append([*events[0][:3], dialects.error_event(api, "Overloaded")])
    detail = {"type": "reasoning.text", "index": 0, "text": "hm"}
    if api == "openai-completions":
        events.append([{"choices": [{"delta": {"reasoning_details": [detail]}}]}, *events[1]])
    return [b"".join(map(dialects.frame, each)).decode() for each in events]


_STORED = (ROOT / "tests" / "sessions" / "version-3.jsonl").read_text()
SESSIONS = [
    _STORED,
    "\n".join(_STORED.split("\n")[:8]),
    _lines(
        {"type": "session", "id": "old", "timestamp": "2025-01-01T00:00:00Z", "cwd": "/"},
        {"type": "message", "message": {"role": "user", "content": "hi"}},
        {"type": "message", "message": {"role": "hookMessage", "customType": "a", "content": "b"}},
        {"type": "compaction", "summary": "s", "firstKeptEntryIndex": 1, "tokensBefore": 5},
    ),
]

# Not `bash` or `export_html`: a changed command or path could reach outside the scratch folder.
_IMAGE = {"type": "image", "data": "R0lGODlh", "mimeType": "image/gif"}
COMMANDS = [
    json.dumps({"id": "1", "type": kind, **parameters})
    for kind, parameters in {
        "prompt": {"message": "hi", "images": [_IMAGE], "streamingBehavior": "steer"},
        "steer": {"message": "/skill:a b"},
        "compact": {"customInstructions": "short"},
        "get_entries": {"since": "1"},
        "get_tree": {},
        "get_session_stats": {},
        "set_model": {"provider": "mock", "modelId": "mock"},
        "set_thinking_level": {"level": "low"},
        "set_steering_mode": {"mode": "all"},
        "set_auto_retry": {"enabled": True},
        "set_session_name": {"name": "a"},
        "new_session": {"parentSession": "a.jsonl"},
        "switch_session": {"sessionPath": "~/a.jsonl"},
        "fork": {"entryId": "1"},
        "navigate_tree": {"targetId": "1", "summarize": True, "label": "a"},
    }.items()
]

MARKDOWN = [
    '---\nname: a # b\ndescription: "x\\ty \\u00e9"\npaths: [a, "{b,c}"]\non: yes\n---\n# Body\n',
    "---\ndescription: |\n  one\n\n  two\npaths:\n  - '**/*.py'\n  - b\nname: >-\n  c\n...\nBody",
    "---\nhooks:\n  Stop:\n    - {when: 2020-01-01, n: 0x1f, at: 1:30}\nname: 'it''s'\n---\n",
]
TEMPLATES = [
    "$1 $@ ${@:2:1} ${2:-none} {{name}} {{ b }} $ARGUMENTS\nname=x 'a b' \"c d\" it's\n  e",
    "$0 $ARGUMENTS[1] \\$1 $file ${CLAUDE_SESSION_ID} $1.50\none two",
]
CONFIGS = [
    '{"a": [1, "two", {"b": null}], "c": {"d": 1.5}, "e": "\\u00e9"}',
    '// top\r\n{\r\n\t"a": [1, /* in */ 2,], // after\r\n\t"b": {"c": "//"},\r\n\t"a": []\r\n}\r\n',
    "{a: 'it\\'s', 'b c': [0x1f, .5], d: {e: +1,},}",
]
RULES = [
    *["Bash(git push:*)", "Bash(timeout:5)", "Read(./src/**/*.[a-c])", "Edit(//etc/*)"],
    *["Read(~/.ssh/**)", "Edit(src/a*a)", "WebFetch(domain:*.a.test)", "mcp__git__*(a:b)"],
]
SCRIPTS = [
    'git log | head -n 3 >out 2>&1 && A=1 cat "$HOME/a" <.env; cd src; ls *.{py,md} ~/a',
    "sudo -u me env -S 'a b' timeout 5 xargs -I{} sh -c 'git add {}' <(find . -exec cat {} +)",
    "for f in a b; do cat <<E\n$(git show $f) `id`\nE\ndone; echo ${x:-'y'} $((1+2)) $'\\x41'",
    "f() { if [[ -e a ]]; then eval 'git status'; fi; }; case a in b) (! f) ;; esac; export B=2",
]
ANSWERS = ['{"a": [1, 2]}', 'Here {is} it:\n```json\n{"a": [1]}\n```\nor {"a": [], "b": "c"}.']

_COUNTS = {"input_tokens": 5, "output_tokens": 2, "cached_input_tokens": 1}
_USAGE = {"input": 1, "output": 2, "cacheRead": 0, "cacheWrite": 0, "cost": {"total": 0.1}}
_REPLY = {"role": "assistant", "content": [{"type": "text", "text": "a"}], "usage": _USAGE}
_TOKENS = {"prompt": 3, "candidates": 1, "cached": 1, "thoughts": 1}
OUTPUTS = [
    _lines({"subtype": "success", "result": "a", "usage": _COUNTS, "total_cost_usd": 0.1}),
    _lines({"response": "a", "stats": {"models": {"m": {"tokens": _TOKENS}}}}),
    _lines(
        {"type": "thread.started", "thread_id": "t"},
        {"type": "item.completed", "item": {"type": "agent_message", "text": "a"}},
        {"type": "turn.completed", "usage": _COUNTS},
        {"type": "step_finish", "sessionID": "s", "part": {"tokens": _USAGE, "cost": 0.1}},
        {"type": "message_end", "message": _REPLY},
    ),
]
_ENDED = {"ev": "agent_end", "cost": 0.1, "durationMs": 5}
JOURNALS = [
    _lines(
        {"ev": "run_start", "version": 1, "name": "a", "run": "r-1"},
        {"ev": "phase", "title": "one"},
        {"ev": "files", "snapshot": "abc"},
        {"ev": "agent_start", "call": 1, "label": "a", "phase": "one"},
        _ENDED | {"call": 1, "ok": True, "key": "k1", "used": ["a.py"]},
        {"ev": "agent_start", "call": 2, "label": "b"},
        _ENDED | {"call": 2, "ok": False, "kind": "no_json", "error": "none"},
        {"ev": "run_end", "ok": True},
    )
]

PATCHES = [
    "*** Begin Patch\n*** Update File: f\n*** Move to: g\n@@ def f\n     a\n\n-    b\n+c\n@@\n+d\n"
    "*** End of File\n*** Add File: n\n+x\n\n*** Delete File: o\n*** End Patch"
]
TEXT_CALLS = [
    f"cd 'a b' && apply_patch <<'EOF'\n{PATCHES[0]}\nEOF",
    'For example:\n```\n<tool_call>\n{"name": "read", "arguments": {}}\n</tool_call>\n```',
    '> <function=read>\n<invoke name="x"> [TOOL_CALLS]x[ARGS] to=x json\n[x(path="f")]',
]


_CLAUDE_ROWS = other.claude_rows(
    "/p",
    other.user([{"type": "image", "source": {"data": "AAAA", "media_type": "image/png"}}]),
    other.assistant("m1", {"type": "thinking", "thinking": "Ⓐ", "signature": "s"}),
    other.assistant("m1", other.tool_use("t1", "Read", file_path="Ⓐ", offset=1)),
    other.assistant("m1", other.tool_use("t2")),
    other.tool_result("t1", "1\ta Ⓐ", parentUuid="u2"),
    other.user("a Ⓐ", isMeta=True),
    other.tool_result("t2", "Exit code 1\nno", toolUseResult={"structuredPatch": [{"lines": []}]}),
    other.user("look", isSidechain=True, parentUuid=None),
    other.user("[Request interrupted by user]", parentUuid="u6"),
    {"type": "system", "subtype": "compact_boundary", "compactMetadata": {"preTokens": 9}},
    other.user("In Ⓐ.", isCompactSummary=True),
    other.user("<command-name>/x</command-name><command-args>y</command-args>"),
    other.user("<local-command-stdout>z</local-command-stdout>"),
    other.user("<bash-input>ls</bash-input>"),
    {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "more"}},
    {"type": "last-prompt", "leafUuid": "u4"},
    {"type": "custom-title", "customTitle": "Ⓐ"},
)
CLAUDE_SESSIONS = [other.jsonl(_CLAUDE_ROWS[:7]), other.jsonl(_CLAUDE_ROWS)]

_CODEX_ROWS = other.codex_rows(
    "/p",
    {"type": "turn_context", "payload": {"model": "gpt-5"}},
    other.message("user", "go Ⓐ"),
    other.item("reasoning", summary=[{"text": "hm"}]),
    other.item("function_call", name="exec_command", call_id="a", arguments='{"cmd": "ls"}'),
    other.item("local_shell_call", call_id="b", action={"command": ["ls", "-l"]}),
    other.event("patch_apply_end", call_id="a", changes={"a": {"type": "add", "content": "Ⓐ"}}),
    other.item("function_call_output", call_id="a", output="Exit code: 1\nOutput:\nno"),
    other.item("function_call_output", call_id="b", output=[{"image_url": "data:i;base64,AA"}]),
    other.item("web_search_call", action={"query": "q"}),
    other.event("turn_aborted"),
    other.message("user", "<user_shell_command><command>ls</command><result>Output:\n</result>"),
    other.event("token_count", info={"last_token_usage": {"total_tokens": 9}}),
    {"type": "compacted", "payload": {"message": "In Ⓐ.", "replacement_history": [{}]}},
    other.event("thread_rolled_back", num_turns=1),
    history_base={"thread_id": "input", "end_ordinal_exclusive": 3},
)
CODEX_SESSIONS = [other.jsonl(_CODEX_ROWS[:9]), other.jsonl(_CODEX_ROWS)]

_USUAL_SERVERS = [
    """{"mcpServers": {"a": {"command": "npx -y 'a b'", "env": {"KEY": "Zx81pQ7wZx81", "B": "$C"},
 "timeout": 5}, "b": {"url": "https://me:pw12345678@h/sse?key=Zx81pQ7w", "headers": {"A": "!x"},
 "auth": {"CLIENT_ID": "${env:A}", "scopes": ["a"]}, "oauth": {"callbackPort": 1}},
 "c": {"command": "x", "args": ["--token", "Zx81pQ7w", "~/${userHome}"], "disabled": true}}}"""
]
SERVERS = {
    "codex": [
        """[mcp_servers.a]
command = "x"
args = ["--key=Zx81pQ7w", 1]
env_vars = ["A", {name = "B"}]
env = { TOKEN = "Zx81pQ7w" }
startup_timeout_sec = 1.5
tools.t.approval_mode = "prompt"
[mcp_servers.b]
url = "https://h/mcp"
bearer_token_env_var = "T"
scopes = ["a"]
oauth = { client_id = "me" }
"""
    ],
    "opencode": [
        """{"mcp": {"a": {"type": "local", "command": ["x", "{env:A}"], "enabled": false},
 "servers": {"b": {"type": "remote", "url": "https://h", "headers": {"A": "{file:a}"},
 "oauth": {"scope": "a"}, "timeout": {"startup": 1, "request": 2}}}}} // two versions"""
    ],
    "cursor": _USUAL_SERVERS,
    "pi": _USUAL_SERVERS,
}

SECRET_TEXTS = [
    'Ⓐ\nkey=Ⓑ; "json": "Ⓒ" https://me:Ⓓ@db.example/x?t=Ⓐ&u=1\r\nⒶⒶ[secret:api-key#0a1b2c] Ⓑ',
    f"\x1b[31mⒶ\x1b[0m Authorization: Bearer Ⓐ.{made_up(1)}\nghp_{made_up(2, 36)}Ⓑ sk-Ⓐ\n",
    f"Ⓐ{private_key(1, lines=2)}Ⓑ -----BEGIN PUBLIC KEY-----\nⒶ\n-----END PUBLIC KEY-----",
]
SECRET_FILES = [
    "PORT=1\nexport NAME=\"a b\" # c\nDB_PASSWORD=Ⓐ\nAPI_KEY='Ⓑ'\nURL=db://me:Ⓓ@h/x\n"
    "PIN_SECRET=owl7\n",
    f'TLS_KEY="{private_key(2, lines=2)}"\nDB_PASSWORD=Ⓐ\n# OLD_TOKEN=Ⓒ\nTOKEN=${{OTHER}}',
]
APPLIED_PATCHES = [
    *PATCHES,
    "*** Begin Patch\n*** Add File: new/deep/a\n+x\n*** Update File: sub/crlf\n@@\n one\n-two\n+2\n"
    "*** Update File: sub/other\n*** Move to: new/b\n@@\n-one\n+1\n*** Add File: n\n+y\n"
    "*** End Patch",
    # The last sections can fail only once the first have been written.
    "*** Begin Patch\n*** Delete File: o\n*** Add File: d/e/x\n+x\n*** Add File: d/e/x/y\n+y\n"
    "*** Update File: f\n@@\n-    a\n+    z\n*** End Patch",
]
_EDIT = {"old_string": "Ⓑ", "new_string": "Ⓒ", "replace_all": True}
CALLS = [
    json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
    for name, arguments in [
        ("functions.Read", {"file_path": "Ⓐ", "start_line": 2, "end_line": "5"}),
        ("str_replace_editor", {"command": "view", "path": "Ⓐ", "view_range": [1, -1]}),
        ("str_replace_editor", {"command": "create", "path": "Ⓐ", "file_text": "Ⓑ"}),
        ("write_file", {"arguments": {"filename": "Ⓐ", "text": "Ⓑ", "append": False}}),
        ("MultiEdit", {"file_path": "Ⓐ", "edits": [_EDIT, {"old": "Ⓓ", "new": "Ⓔ", "path": "Ⓐ"}]}),
        ("edit", {"path": "Ⓐ", "edits": '[{"oldText": "Ⓓ", "newText": "Ⓔ"}]', **_EDIT}),
        ("shell", {"cmd": ["bash", "-lc", "Ⓐ"], "cwd": "Ⓑ", "timeout_ms": 90, "description": "x"}),
        ("Bash", {"command": '["Ⓐ", "Ⓑ"]', "timeout": 120_000, "run_in_background": True}),
        ("shell", {"command": ["apply_patch", PATCHES[0].replace("+c", "+Ⓐ")], "workdir": "Ⓑ"}),
        ("bash", {"command": TEXT_CALLS[0].replace("+c", "+Ⓐ")}),
        ("Grep", {"query": "Ⓐ", "include": "Ⓑ", "case_sensitive": False, "-C": 2, "-n": True}),
    ]
]
_SOURCES = [
    "./plugins/a",
    "b",
    {"source": "github", "repo": "me/c", "ref": "main"},
    {"source": "url", "url": "https://git.example/d.git", "sha": "a" * 40},
    {"source": "git-subdir", "url": "git@git.example:me/e", "path": "x/e"},
    {"source": "npm", "package": "@me/f", "version": "^1.2"},
]
MARKETPLACES = [
    json.dumps({"plugins": [{"name": "a", "source": source, "description": "It helps."}], **more})
    for source in _SOURCES
    for more in ({}, {"metadata": {"pluginRoot": "all"}, "renames": {"b": "a", "c": None}})
]
_HOOK = {"type": "command", "command": "${CLAUDE_PLUGIN_ROOT}/go", "args": ["${user_config.a}"]}
_HOOKS = {"PreToolUse": [{"matcher": "Bash|Edit", "hooks": [_HOOK, {"type": "http", "url": "a"}]}]}
_MCP = {
    "a": {"command": "go", "args": ["${A:-b}"], "env": {"B": "c"}},
    "b": {"type": "http", "url": "https://a.example/${A}", "headers": {"C": "d"}},
}
_MANIFEST = {"name": "kit", "version": "1", "commands": ["./commands"], "skills": "./skills"}
_MANIFEST |= {"hooks": _HOOKS, "mcpServers": ["./.mcp.json", _MCP], "outputStyles": "./styles"}
_MANIFEST |= {"userConfig": {"a": {"default": 1, "sensitive": False}}}
_MANIFEST |= {"dependencies": ["a@shop", {"name": "b"}]}
PLUGIN = {
    ".claude-plugin/plugin.json": json.dumps(_MANIFEST),
    "hooks/hooks.json": json.dumps({"hooks": _HOOKS}),
    ".mcp.json": json.dumps({"mcpServers": _MCP}),
    ".lsp.json": json.dumps({"a": {"command": "ls", "extensionToLanguage": {".a": "a"}}}),
    "agents/a.md": "---\nname: a\ndescription: b\ntools: Read, Bash(ls *)\nmodel: haiku\n"
    f"maxTurns: 3\nhooks: {json.dumps(_HOOKS)}\n---\nUse ${{CLAUDE_PLUGIN_ROOT}}.",
    "commands/a.md": "---\nallowed-tools: Bash(ls *)\nargument-hint: [a]\n---\n!`ls` @a $ARGUMENTS",
    "skills/a/SKILL.md": f"---\nname: a\ndescription: b\nmcp: {json.dumps(_MCP)}\n---\nGo.",
}
_CHECKS = [{"name": "a", "command": "make", "timeout": 5}]
_CASE = {"version": 1, "id": "0123abcd", "prompt": "Mend it.\nAll of it.", "checks": _CHECKS}
_CASE |= {"folder": "b/c", "source": "commit", "origin": "a", "added": "2026-01-01T00:00:00Z"}
CASES = [json.dumps(_CASE | dict.fromkeys(("before", "start", "solution"), "a" * 40))]
LIVE_REQUESTS = [
    json.dumps(request)
    for request in [
        {"type": "send", "text": "hello there", "literal": False},
        {"type": "answer", "question": "q1", "text": "1"},
        {"type": "preview", "width": 80, "height": 5},
        {"type": "attach", "environment": {"TERM": "xterm"}, "command": None},
        {"type": "wait"},
    ]
]

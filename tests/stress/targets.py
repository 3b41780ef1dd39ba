"""The parsers that are fuzzed. Each takes a text, and raises only if omk has a bug."""

import asyncio
import json
import os
from contextlib import ExitStack, suppress
from functools import cached_property, partial
from pathlib import Path
from types import SimpleNamespace

import psutil

from extensions.agents.cli_output import OutputReader
from extensions.permissions.policy import Policy
from extensions.permissions.rules.call import Call
from extensions.permissions.rules.rule import KINDS, parse_rule
from extensions.permissions.sandbox.bubblewrap import Bounds
from extensions.workflows.journal import read_journal
from extensions.workflows.progress import replay
from extensions.workflows.resume import ResumeCache, earlier_baseline
from omk import create_session
from omk.agent.normalize.heredoc import patch_arguments
from omk.agent.normalize.text_calls import has_text_call
from omk.agent.tool import InvalidArguments, ToolError
from omk.ai.failures import ProviderRefusal, explain
from omk.ai.messages import UserMessage
from omk.ai.model import Model, Price
from omk.ai.prompt import prepare
from omk.ai.reply import Reply
from omk.ai.request import ProviderError, Request
from omk.ai.transport.sse import EventSplitter
from omk.ai.wires import load_wire
from omk.api import Effects, ToolCheck
from omk.api.schema import InvalidAnswer, SchemaValidator
from omk.cli.importing.mcp.keys import without_keys
from omk.cli.importing.mcp.offer import translate
from omk.cli.importing.mcp.sources import DIALECTS
from omk.cli.importing.sessions import claude, codex
from omk.cli.importing.sessions.writer import SessionWriter
from omk.config.files import jsonedit, jsonfile
from omk.config.files.frontmatter import MarkdownFile
from omk.config.resources import arguments
from omk.errors import OmkError
from omk.sessions import listing
from omk.sessions.entries import MessageEntry
from omk.sessions.file import read_lines
from omk.sessions.lines import read_entry
from omk.sessions.load import parse as parse_session
from omk.sessions.store import SessionStore
from omk.sessions.text import full_text
from omk.sessions.tree import SessionTree
from omk.system.wire import encode
from omk.tools.patch.grammar import parse as parse_patch
from omk.tools.patch.hunks import apply_hunks
from tests.stress import promises, samples
from tests.support import request as seen
from tests.support.process import Piped, run
from tests.support.server import ScriptedServer
from tests.support.setup import OMK, scratch_environment, write_config
from tests.support.strict import objection


class Bench(ExitStack):
    """The scratch folder, and the omks that some targets need."""

    def __init__(self, folder):
        super().__init__()
        self.folder = folder

    def close(self):
        """It can be used again."""
        super().close()
        for name in ("rpc", "run", "session", "live"):
            vars(self).pop(name, None)

    def file(self, text):
        (path := self.folder / "input").write_bytes(_bytes(text))
        return path

    @cached_property
    def rpc(self):
        server, home = self.enter_context(ScriptedServer()), self.folder / "home"
        server.fallback = "ok"
        write_config(home / ".omk" / "agent", server.base_url())
        command = [OMK, "--mode", "rpc", "--no-session"]
        return self.enter_context(Piped(command, env=scratch_environment(home), cwd=home)), server

    @cached_property
    def run(self):
        return self.enter_context(asyncio.Runner()).run

    @cached_property
    def session(self):
        async def start():
            settings = {"checkpoints": {"enabled": False}}
            return await create_session(cwd=project, settings=settings)

        (project := self.folder.resolve() / "project").mkdir(exist_ok=True)
        session = self.run(start())
        self.callback(lambda: self.run(session.close()))
        return session

    @cached_property
    def live(self):
        server, home = self.enter_context(ScriptedServer()), self.folder / "live"
        server.fallback = "ok"
        write_config(home / ".omk/agent", server.base_url(), settings={"notify": "off"})
        omk = partial(run, env=scratch_environment(home), cwd=home)
        id = omk([OMK, "--bg", "hello"]).stdout.strip()
        self.callback(omk, [OMK, "stop", id])
        assert omk([OMK, "wait", id]).stdout == "ok\n"
        pid = json.loads((home / f".omk/agent/live/{id}.json").read_text())["pid"]
        folder = os.open(home / ".omk/agent/live", os.O_RDONLY)  # a socket's path must be short
        self.callback(os.close, folder)
        return SimpleNamespace(
            server=server,
            home=home,
            pid=pid,
            address=f"/proc/self/fd/{folder}/{id}.sock",
            descriptors=psutil.Process(pid).num_fds(),
        )


def _bytes(text):
    return text.encode(errors="surrogateescape")


def _request(api, messages):
    names = dict.fromkeys(("id", "name", "provider"), "mock")
    model = Model(**names, api=api, base_url="", context_window=200_000, max_tokens=8000)
    model.reasoning, model.input, model.cost = True, ["text", "image"], Price(1.0, 2.0, 0.1, 1.2)
    return Request(model=model, system="rules", messages=messages, thinking="low")


def _can_be_sent(messages):
    for api in seen.ALL_APIS:
        prompt = prepare(_request(api, messages))
        wire = load_wire(prompt.model)
        headers = {"content-type": "application/json", **wire.headers(prompt, "key")}
        sent = seen.Request(api, wire.url("", prompt), headers, encode(wire.payload(prompt)), 0, 0)
        assert not (reason := objection(sent, {})), reason


def sse(text, _):
    data, whole, parted = _bytes(text), EventSplitter(), EventSplitter()
    pieces = (data[at : at + 3] for at in range(0, len(data), 3))
    assert whole.feed(data) == [event for piece in pieces for event in parted.feed(piece)]


def stream(api, text, _):
    """Whatever comes is an error with words or a reply, which can be stored and sent back."""
    asked = _request(api, [UserMessage("hi")])
    reply = Reply(asked.model)
    decoder = load_wire(asked.model).decoder(reply, prepare(asked))
    try:
        decoder.feed_all(EventSplitter().feed(_bytes(text)))
        decoder.close()
        reply.finish()
    except ProviderRefusal as refusal:
        reply.fail("error", str(explain(refusal, "mock", "a file", [])))
    except ProviderError as error:
        reply.fail("error", str(error))
    encode(reply.drain())
    stored = read_entry(encode(MessageEntry(reply.message)))
    assert len(stored.message.content) == len(reply.message.content)
    _can_be_sent([*asked.messages, reply.message])
    return reply.message


def session(text, bench):
    path = bench.file(text)
    listing.summarize_file(str(path), path.stat())
    listing.last_words(path, 3)
    try:
        tree = SessionStore(bench.folder, bench.folder, warn=str).read(path)
    except OmkError:
        return None
    reached, waiting = 0, list(tree.children(None))
    while waiting:
        reached, entry = reached + 1, waiting.pop()
        waiting += tree.children(entry.id)
        full_text(entry)
    assert reached == len(tree.entries)
    encode([tree.totals().cost, tree.last_model(), tree.last_thinking()])
    _can_be_sent(tree.context())
    return tree


def imported_session(read, text, bench):
    """What is saved opens without a warning, can be sent, and has no known secret."""
    path = bench.folder / "imported.jsonl"
    path.unlink(missing_ok=True)
    source = bench.file(promises.with_secrets(text.replace("\\u24b6", "Ⓐ")))
    SessionWriter(path, "/", promises.knowing_secrets()).write(read(source), {}, None)
    promises.assert_no_secret(path.read_text())
    contents = parse_session(read_lines(path), path)
    assert not (contents.damaged or contents.unclear)
    _can_be_sent(SessionTree(contents).context())


def _codex_session(path):
    return codex.read_session("id", [path], {"input": path})


def imported_servers(harness, text, bench):
    path = bench.file(text)
    with suppress(OmkError):
        for name, given in DIALECTS[harness].read(path).items():
            with suppress(OmkError):
                entry, _ = without_keys(name, translate(harness, given, path, bench.folder).entry)
                encode(entry)


def rpc(text, bench):
    """Each line gets one answer, and none is a crash."""
    omk, server = bench.rpc
    if omk.process.poll() is not None or len(omk.records) > 500:  # both keep all that was said
        bench.close()
        omk, server = bench.rpc
    start, lines = len(omk.records), _bytes(text).split(b"\n")
    omk.send(b"".join(line + b"\n" for line in lines))
    for _ in lines:
        response = omk.expect("response")
        assert not response.get("error", "").startswith("Unexpected"), response
    assert omk.call("abort")["success"]
    problems, server.problems = server.problems, []
    assert not problems, problems
    assert sum(record["type"] == "response" for record in omk.records[start:]) == len(lines) + 1
    assert "Traceback" not in omk.stderr, omk.stderr


def front_matter(text, _):
    with suppress(OmkError):
        file = MarkdownFile(text.replace("\udcff", ""), Path("SKILL.md"))
        file.summary()
        for key in ("name", "description", "paths", "on", "hooks"):
            "".join([file.text(key), *file.items(key)])
            with suppress(OmkError):
                file.nested(key)
            with suppress(OmkError):
                file.flag(key, False)


def template(text, _):
    body, _, typed = text.partition("\n")
    arguments.fill(body, typed)
    arguments.fill_claude(body, typed, ["file"], {"CLAUDE_SESSION_ID": "1"})


def json_config(text, _):
    """What can be read can be changed, and then holds the change and nothing else."""
    path = Path("settings.json")
    try:
        old = jsonfile.parse(text, path)
    except OmkError:
        return
    emptied = {key: type(value)() for key, value in old.items()}
    shorter = {key: value[1:] if isinstance(value, list) else value for key, value in old.items()}
    for new in (old | {"new": [1]}, emptied, shorter, dict(list(old.items())[1:]), {}):
        edited = jsonfile.parse(jsonedit.rewrite(text, old, new), path)
        assert json.dumps(edited, sort_keys=True) == json.dumps(new, sort_keys=True)


def _judge(rules, tool, effects, folder):
    policy = Policy(rules, "default", Bounds("off", False, [folder]), [folder], "", False)
    return policy.judge(Call(ToolCheck("1", tool, {"a": "b"}, effects), folder, folder), None)


def rule(text, bench):
    file = [bench.folder / "src" / ("a" * 40)]
    for kind in KINDS:
        try:
            rules = [parse_rule(text.replace("\udcff", ""), kind)]
        except ValueError:
            continue
        _judge(rules, "bash", Effects(commands=["git push; cat src/a >b"]), bench.folder)
        _judge(rules, "edit", Effects(reads=file, writes=file), bench.folder)
        _judge(rules, "mcp__git__log", Effects(), bench.folder)


def shell(text, bench):
    """The command is only judged, never run."""
    rules = [parse_rule(text, "deny") for text in ("Bash(rm *)", "Read(.env)", "Edit(/etc/**)")]
    rules.append(parse_rule("Bash(git *)", "allow"))
    return _judge(rules, "bash", Effects(commands=[text]), bench.folder)


_VALIDATOR = SchemaValidator(
    {"type": "object", "properties": {"a": {"items": {"type": "integer", "minimum": 0}}}}
)


def gate(text, _):
    async def answer(_):
        return text

    with suppress(InvalidAnswer):
        json.dumps(asyncio.run(_VALIDATOR.ask(answer, "", repairs=0)), allow_nan=False)


def outputs(text, _):
    data = _bytes(text)
    for format in ("text", "claude", "gemini", "codex", "opencode", "pi"):
        listener = OutputReader(format)
        for at in range(0, len(data), 64):
            listener.add(data[at : at + 64])
        encode(listener.finish().usage)


class _NoSnapshots:
    async def root(self):
        raise OmkError("There are no snapshots here.")


def workflow_journal(text, bench):
    async def recall(path):
        memory = ResumeCache(None, _NoSnapshots(), path, strict=False)
        memory.load(read_journal(path))
        await memory.recall("k1")
        earlier_baseline(list(read_journal(path)))

    with suppress(OmkError):
        asyncio.run(recall(path := bench.file(text)))
        progress = replay(path)
        progress.tree(), progress.panel(), progress.summary()


def patch(text, _):
    with suppress(ToolError):
        for section in parse_patch(text):
            apply_hunks("def f():\n    a\n\n    b\n" * 50, section.hunks, "f")


def text_call(text, _):
    has_text_call(text, ["read", "edit"])
    with suppress(InvalidArguments):
        patch_arguments({"command": text})


TARGETS = {
    "sse": (sse, samples.streams(seen.ANTHROPIC)),
    **{api: (partial(stream, api), samples.streams(api)) for api in seen.ALL_APIS},
    "session": (session, samples.SESSIONS),
    "claude-session": (partial(imported_session, claude.read_session), samples.CLAUDE_SESSIONS),
    "codex-session": (partial(imported_session, _codex_session), samples.CODEX_SESSIONS),
    **{f"{x.id}-servers": (partial(imported_servers, x), samples.SERVERS[x.id]) for x in DIALECTS},
    "rpc": (rpc, samples.COMMANDS),
    "front-matter": (front_matter, samples.MARKDOWN),
    "template": (template, samples.TEMPLATES),
    "json-config": (json_config, samples.CONFIGS),
    "rule": (rule, samples.RULES),
    "shell": (shell, samples.SCRIPTS),
    "patch": (patch, samples.PATCHES),
    "text-call": (text_call, samples.TEXT_CALLS),
    "gate": (gate, samples.ANSWERS),
    "outputs": (outputs, samples.OUTPUTS),
    "journal": (workflow_journal, samples.JOURNALS),
    "redactor": (promises.redacted, samples.SECRET_TEXTS),
    "secret-file": (promises.secret_file, samples.SECRET_FILES),
    "apply-patch": (promises.applied_patch, samples.APPLIED_PATCHES),
    "spellings": (promises.spelled_call, samples.CALLS),
    "marketplace": (promises.marketplace, samples.MARKETPLACES),
    **{
        f"plugin:{file}": (partial(promises.plugin, file), [text])
        for file, text in samples.PLUGIN.items()
    },
    "eval-case": (promises.eval_case, samples.CASES),
    "live-socket": (promises.live_socket, samples.LIVE_REQUESTS),
}
IN_OTHER_PROCESS = ("rpc", "live-socket")

"""A quick run of the fuzzer, and what longer ones have found."""

import json
from itertools import islice
from pathlib import Path

import pytest

from extensions.eval.cases.store import CaseStore
from extensions.permissions.rules.rule import parse_rule
from extensions.workflows.resume import earlier_baseline
from omk.ai import reply
from omk.config.files import jsonfile
from omk.config.files.frontmatter import MarkdownFile
from omk.config.packages.plugins.marketplace import Marketplace, Offer
from omk.errors import OmkError
from omk.system.secrets import known_values
from omk.system.secrets.redactor import Redactor
from omk.system.shell import parse as shell
from tests.config.files import found, write
from tests.stress import fuzz, promises, samples, targets
from tests.stress.targets import IN_OTHER_PROCESS, TARGETS, Bench
from tests.support.calls import results
from tests.support.request import ANTHROPIC, APIS, COMPLETIONS, RESPONSES
from tests.support.secrets import made_up, unmarked
from tests.support.server import Call

pytestmark = pytest.mark.filterwarnings("ignore:Possible (nested )?set")


@pytest.fixture
def bench(tmp_path):
    with Bench(tmp_path) as made:
        yield made


@pytest.mark.parametrize("name", TARGETS)
def test_a_quick_run(name, bench):
    parse, valid = TARGETS[name]
    count = 30 if name in IN_OTHER_PROCESS or name.startswith("plugin:") else 100
    for text in [*valid, *islice(fuzz.inputs(name, seed=1), count)]:
        parse(text, bench)


def spin(*_):
    while True:
        pass


@pytest.mark.parametrize(("parse", "find"), [(lambda *_: 1 / 0, "ZeroDivision"), (spin, "TooSlow")])
def test_the_fuzzer_reports_exceptions_and_hangs(monkeypatch, parse, find):
    monkeypatch.setitem(TARGETS, "broken", (parse, ["{}"]))
    monkeypatch.setattr(fuzz, "_HANG_SECONDS", 0.05)
    _, finds = fuzz.fuzz("broken", 1, 0.01, None)
    assert any(place.startswith(find) for place in finds)


@pytest.mark.parametrize("api", APIS)
def test_a_token_count_too_large_for_a_float(api):
    text = samples.streams(api)[0].replace('tokens": 2', f'tokens": {10**400}')
    assert targets.stream(api, text, None).usage.output == 0


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"id": "rs_1"', '"id": null'),
        ('"id": "rs_1"', '"id": "r*"'),
        ('"text": "hm, well"', '"": 0'),
    ],
)
def test_odd_reasoning_items_can_be_sent_back(old, new):
    text = samples.streams(RESPONSES)[1]
    assert old in text
    assert targets.stream(RESPONSES, text.replace(old, new), None).stop_reason == "toolUse"


@pytest.mark.parametrize("api", [ANTHROPIC, COMPLETIONS])
def test_a_signature_without_end_meets_the_limit_of_a_reply(api, monkeypatch):
    monkeypatch.setattr(reply, "MAX_CHARACTERS", 1000)
    events = samples.streams(api)[1 if api == ANTHROPIC else -1].split("\n\n")
    at = next(n for n, x in enumerate(events) if "signature_delta" in x or "_details" in x)
    events[at : at + 1] *= 1000
    assert "passed 1,000 characters" in targets.stream(api, "\n\n".join(events), None).error_message


def test_half_a_surrogate_pair_as_a_session_version(bench):
    header, rest = samples.SESSIONS[0].split("\n", 1)
    text = json.dumps(json.loads(header) | {"version": "\ud800"}) + "\n" + rest
    whole = targets.session(samples.SESSIONS[0], bench)
    assert targets.session(text, bench).context() == whole.context()


@pytest.mark.parametrize(
    "value", ["!!timestamp x", "!!bool x", "{" * 30_000, '"\\U99999999"'], ids=lambda x: x[:9]
)
def test_yaml_that_cannot_be_read_is_refused_by_name(value):
    file = MarkdownFile(f"---\nhooks: {value}\n---\n", Path("SKILL.md"))
    with pytest.raises(OmkError, match='"hooks" must be valid YAML'):
        file.nested("hooks")
    assert file.text("hooks") == value.strip('"')


@pytest.mark.parametrize(
    "text",
    ['{"a\t": 1, "b": 2}', '{"c"\ufeff: \ufeff{}, "b": 2}', r"{'it\'s': 1, \u0061: 0, b: 2}"],
)
def test_json5_that_can_be_read_can_be_changed(tmp_path, text):
    (path := tmp_path / "settings.json").write_text(text)
    expected = dict.fromkeys(jsonfile.read_json(path), 3)
    jsonfile.update_json(path, lambda data: data.update(expected))
    assert jsonfile.read_json(path) == expected


def test_an_unclosed_comment_does_not_hide_a_file():
    with pytest.raises(OmkError, match="line 2, column 1"):
        jsonfile.parse('\n/* mine\n{"permissions": {"deny": ["Bash"]}}', Path("settings.json"))


@pytest.mark.parametrize(
    ("text", "problem"),
    [("Read([z-a])", "bad character range"), ("Read(a\0)", "NUL")],
)
def test_a_path_rule_that_cannot_be_matched_is_refused(text, problem):
    with pytest.raises(ValueError, match=problem):
        parse_rule(text, "deny")


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        pytest.param(">" * 900_000, "takes too long", id="square time"),
        pytest.param("( " * 12_000 + " )" * 12_000, "nested too deeply", id="full stack"),
        pytest.param("echo " + "a " * 60_000, "too long", id="many words"),
    ],
)
def test_shell_code_too_hard_to_check_is_asked_about(bench, monkeypatch, code, reason):
    monkeypatch.setattr(shell, "MAX_SECONDS", 0.1 if reason.startswith("takes") else 60)
    monkeypatch.setattr(shell, "_MAX_NODES", 10**6 if "nested" in reason else shell._MAX_NODES)
    verdict = targets.shell(code, bench)
    assert verdict.kind == "ask" and reason in verdict.reason


def test_a_glob_of_very_many_folders(bench):
    assert targets.shell(f"ls {'*/' * 1500}; rm a", bench).kind == "deny"


def test_an_ignore_file_with_a_backward_range_hides_no_prompt(agent_dir, project):
    write(agent_dir, {"prompts/.gitignore": "[z-a]", "prompts/a.md": "text"})
    assert "a" in [template.name for template in found(project).templates]


@pytest.mark.parametrize("field", [{"enabled": "\ud800"}, {"\ud800": True}], ids=["value", "key"])
def test_half_a_surrogate_pair_in_an_rpc_command(configured, start_omk, field):
    omk = start_omk("--mode", "rpc")
    assert "Invalid parameters" in omk.call("set_auto_retry", **field)["error"]
    assert omk.call("get_state")["success"]


def test_a_hexadecimal_number_too_long_to_save():
    with pytest.raises(OmkError, match="not valid JSON"):
        jsonfile.parse(f"{{a: 0x{'9' * 4000}}}", Path("settings.json"))


@pytest.mark.parametrize("setting", [{"quietStartup": "\ud800"}, {"retry": {"\ud800": 1}}])
def test_half_a_surrogate_pair_in_a_setting(configure, server, run_omk, setting):
    configure(settings=setting)
    server.fallback = "ok"
    assert r"settings.json: '\ud800' holds half of a character" in run_omk("-p", "hi").stderr


@pytest.mark.parametrize("key", ["timeout", "timeout_ms"])
async def test_a_timeout_too_large_for_a_float_ends_no_run(make_session, server, key):
    call = Call("bash", command="touch ran", **{key: 10**400})
    (result,) = await results(await make_session(), server, call)
    assert "timeout" in result and not Path("ran").exists()


@pytest.mark.parametrize("repeated", ["9", made_up(1, 4000)], ids=["repetitive", "random"])
def test_a_piece_of_a_long_secret_is_measured_once(monkeypatch, repeated):
    value = made_up(2) + (repeated * 4000)[:4000] + made_up(3)
    lengths, measure = [], known_values._common_prefix_length

    def counting(first, second):
        lengths.append(measure(first, second))
        return lengths[-1]

    monkeypatch.setattr(known_values, "_common_prefix_length", counting)
    hidden = Redactor(lambda: [value]).text(f"<{value[:-5]}> <{value[5:]}>")
    assert unmarked(hidden) == "<[secret]> <[secret]>"
    assert sum(lengths) < 100 * len(value)


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ({"source": "github", "repo": "me/a", "ref": "\0"}, "NUL"),
        ({"source": "url", "url": "https://git.example/a\0"}, "NUL"),
        ({"source": "npm", "package": "FILE:///home/me/a.tgz"}, "a folder of this machine"),
    ],
)
def test_a_marketplaces_bad_source_is_refused(source, problem):
    with pytest.raises(OmkError, match=problem):
        Marketplace("shop", {}).locate(Offer("a", {"source": source}), local=False)


def test_half_a_surrogate_pair_as_a_plugins_language_server(bench):
    review = promises.plugin(".lsp.json", r'{"a": "\ud800"}', bench)
    assert any('the language server "a" is not loaded' in x for x in review.problems)


@pytest.mark.parametrize(
    ("old", "new"),
    [(": 5", ": 0"), (": 5", ": Infinity"), ("make", r"\u0000"), ('aa"}', r'aa\n"}')],
)
def test_a_case_that_could_not_run_is_named(tmp_path, old, new):
    assert old in samples.CASES[0]
    write(tmp_path, {"cases/0123abcd.json": samples.CASES[0].replace(old, new)})
    with pytest.raises(OmkError, match=r"0123abcd\.json is damaged"):
        CaseStore(tmp_path).all()


@pytest.mark.parametrize(
    ("name", "target", "broken"),
    [
        ("redactor", "omk.system.secrets.known_values.KnownValues.unfinished", lambda _, x: len(x)),
        ("secret-file", "omk.system.secrets.entries.in_file", lambda *_: []),
        ("codex-session", "omk.system.secrets.known_values.KnownValues.find", lambda *_: []),
        ("apply-patch", "omk.tools.patch.plan._updated", lambda data, *_: data),
        ("spellings", "omk.agent.normalize.calls.patch_arguments", lambda _: {"input": "other"}),
        ("marketplace", "omk.config.packages.plugins.marketplace._inside", lambda _: ".."),
    ],
)
def test_a_broken_promise_is_noticed(monkeypatch, bench, name, target, broken):
    monkeypatch.setattr(target, broken)
    parse, valid = TARGETS[name]
    with pytest.raises(AssertionError):
        for text in valid:
            parse(text, bench)


@pytest.mark.parametrize("path", ["a\0b/c", "x" * 1200], ids=["NUL", "long"])
async def test_a_path_that_no_file_can_have_ends_no_run(make_session, server, project, path):
    (project / "a").write_text("text")
    patch = f"*** Begin Patch\n*** Delete File: {path}\n*** End Patch"
    odd = [Call("read", path=path), Call("apply_patch", input=patch)]
    odd += [Call("write", path=path, content=""), Call("edit", path=path, old="a", new="b")]
    plain = Call("read", path="a")
    told = await results(await make_session(), server, plain, *odd, plain)
    assert told[0] == "text" and "text" in told[-1] and not any("Unexpected" in x for x in told)
    assert [x.name for x in project.iterdir()] == ["a"]


def test_a_secret_dressed_as_a_placeholder_is_hidden():
    redactor = promises.knowing_secrets()
    hidden = redactor.text(f"[secret:{promises.TOKEN}]")
    assert promises.TOKEN not in hidden and redactor.text(f" {hidden}") == f" {hidden}"


@pytest.mark.parametrize("name", ["claude-session", "codex-session"])
def test_a_token_count_of_true_loses_no_imported_summary(bench, name):
    parse, (_, text) = TARGETS[name]
    assert 'okens": 9' in text
    parse(text.replace('okens": 9', 'okens": true'), bench)


def test_half_a_surrogate_pair_as_a_key_in_a_journal():
    assert earlier_baseline([{"ev": "files", "\ud800": "abc"}]) is None

"""`--output-schema`."""

import json

import pytest

from tests.support.server import Call

SCHEMA = {"type": "object", "properties": {"stars": {"type": "integer"}}, "required": ["stars"]}


@pytest.fixture
def ask(run_omk, configured, project):
    (project / "schema.json").write_text(f"\ufeff// a rating\r\n{json.dumps(SCHEMA)}")
    return lambda *prompts: run_omk("-p", "--output-schema", "schema.json", *prompts)


def test_a_wrong_answer_is_repaired_and_only_the_json_is_printed(ask, server):
    fenced = 'Here:\n```json\n{"stars": 4, "by": "Zoë"}\n```'
    server.script(Call("read", path="gone"), '{"stars": "four"}', fenced)
    done = ask("rate it")
    assert (done.stdout, done.returncode) == ('{"stars": 4, "by": "Zoë"}\n', 0)
    assert json.dumps(SCHEMA) in "".join(server.requests[0].user_texts)
    assert "/stars 'four' is not of type 'integer'" in server.last.last_user_text


def test_an_answer_that_never_fits_is_a_failure(ask, server):
    server.script("four", "{}", "{}")
    done = ask("rate it")
    assert (done.stdout, done.returncode, len(server.requests)) == ("", 1, 3)
    assert "'stars' is a required property" in done.stderr


def test_it_holds_for_the_last_prompt_and_leaves_a_template_as_it_is(ask, server, agent_dir):
    (agent_dir / "prompts").mkdir()
    (agent_dir / "prompts/rate.md").write_text("Rate [$@].")
    server.script("I have read it.", '{"stars": 1}')
    assert ask("read a.py", "/rate a.py").stdout == '{"stars": 1}\n'
    assert "stars" not in server.requests[0].text
    assert server.last.last_user_text.endswith("Rate [a.py].")


@pytest.mark.parametrize(
    ("text", "said"),
    [(None, "There is no file"), ("", "holds no schema"), ("{", "not valid JSON"),
     ('{"type": "number!"}', "The schema is not valid"),
     ('{"name": "a", "strict": true, "schema": {"type": "object"}}', "any answer would fit"),
     ('{"stars": 3}', "any answer would fit"),
     ('{"items": {"$ref": "#/$defs/gone"}}', 'nothing at "#/$defs/gone"')],
)  # fmt: skip
def test_a_bad_schema_stops_it_before_any_request(run_omk, configured, project, text, said):
    if text is not None:
        (project / "schema.json").write_text(text)
    done = run_omk("-p", "--output-schema", "schema.json", "go")
    assert done.returncode == 2 and said in done.stderr and not configured.requests


def test_it_is_refused_in_other_modes(ask):
    assert "has no effect in json mode" in ask("--mode", "json", "go").stderr


def test_references_inside_the_schema_hold(ask, server, project):
    schema = {"items": {"$ref": "#/$defs/rating"}, "$defs": {"rating": SCHEMA}}
    schema |= {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "dependencies": {"a": {"required": ["b"]}, "b": ["c"]},
        "examples": [{"$ref": "#/only/data"}],
    }
    (project / "schema.json").write_text(json.dumps(schema))
    server.script("[{}]", '[{"stars": 2}]')
    assert ask("rate them").stdout == '[{"stars": 2}]\n'


def test_a_job_that_failed_is_not_paid_for_again(ask, server):
    server.script(*["Nothing."] * 12)
    done = ask("/deepsearch where is the tax?")
    assert (done.stdout, done.returncode) == ("", 3)
    assert not any("stars" in request.text for request in server.requests)
    assert "Nothing was found" in done.stderr

import pytest

from tests.config.files import write
from tests.support.server import APIS, Call, Say


def without_markers(value):
    if isinstance(value, list):
        return [without_markers(item) for item in value]
    if isinstance(value, dict):
        return {k: without_markers(v) for k, v in value.items() if k != "cache_control"}
    return value


@pytest.mark.parametrize("api", APIS)
def test_the_prefix_is_stable_across_turns_and_resume(configure, server, run_omk, project, api):
    configure(api)
    write(project, {"AGENTS.md": "Be exact.", "a.txt": "text"})
    server.script(*[Say(thinking="hm", calls=[Call("read", path="a.txt")]), "done"] * 2)
    run_omk("--with", "search", "-p", "one", env={"PYTHONHASHSEED": "1", "TZ": "UTC-14"})
    run_omk("--with", "search", "-c", "-p", "two", env={"PYTHONHASHSEED": "2", "TZ": "UTC+12"})
    *earlier, last = (without_markers(request.body) for request in server.requests)
    history = "input" if "input" in last else "messages"
    assert len(earlier) == 3
    for body in earlier:
        assert repr(body) == repr(last | {history: last[history][: len(body[history])]})


async def test_a_rule_arrives_once_when_its_path_is_first_touched(make_session, server, project):
    rule = "---\npaths: ['**/*.sql']\n---\nSQL-RULE"
    write(project, {".omk/rules/sql.md": rule, "db/AGENTS.md": "DB-RULE", "db/a.sql": "", "b": ""})
    both = Say(calls=[Call("read", path="db/a.sql"), Call("write", path="db/c.sql", content="")])
    server.script(Call("read", path="b"), both, Call("read", path="db/a.sql"), "done")
    await (await make_session()).prompt("go")
    for marker in ("SQL-RULE", "DB-RULE"):
        assert [request.text.count(marker) for request in server.requests] == [0, 0, 1, 1]


def test_the_flags_that_shape_the_prompt(configured, run_omk, project):
    write(project, {"AGENTS.md": "HOUSE-RULE", "more.md": "FROM-FILE"})
    configured.fallback = "ok"
    run_omk("-p", "--append-system-prompt", "more.md", "hi")
    assert all(x in configured.last.system for x in ("omk", "HOUSE-RULE", "FROM-FILE"))
    run_omk("-p", "-nc", "--system-prompt", "Just this.", "hi")
    assert configured.last.system.startswith("Just this.") and "RULE" not in configured.last.system

"""The exit code of a run in which a call needed an approval that nobody could give."""

import json

import pytest

from tests.support.calls import bash, write_json
from tests.support.server import Call

ASKING = ("--permission-mode", "default")


@pytest.mark.parametrize(
    ("flags", "call"),
    [
        (("-p",), bash("git push -f")),
        (("--mode", "json", *ASKING), Call("write", path="a", content="1")),
        (("-p", "--with", "web"), None),
        (("-p", *ASKING, "--until", "true"), bash("touch a")),  # "Nothing changed"
    ],
)
def test_the_job_is_not_done(run_omk, configured, flags, call):
    if call is None:
        call = Call("web_fetch", url=configured.base_url("openai-completions"))
    configured.script(call, "I could not.")
    done = run_omk(*flags, "go")
    assert done.returncode == 1 and "I could not." in done.stdout
    assert "1 call needed your approval" in done.stderr


def test_a_refusal_that_the_user_chose_is_no_failure(run_omk, configured, agent_dir):
    settings = json.loads((agent_dir / "settings.json").read_text())
    write_json(agent_dir / "settings.json", settings | {"permissions": {"deny": ["Bash(rm *)"]}})
    configured.script(bash("touch a"), bash("rm b"), "Read only.")
    assert run_omk("-p", "--permission-mode", "dontAsk", "go").returncode == 0


def test_verified_work_is_done_whatever_was_refused_on_the_way(run_omk, configured):
    configured.script(bash("git push -f"), bash("touch a"), "Made it.")
    assert run_omk("-p", "--until", "test -f a", "go").returncode == 0


def test_a_workflow_names_it_as_its_error(run_omk, configured, project):
    (project / "w.py").write_text("async def main(wf, args):\n    return await wf.agent('go')\n")
    configured.script(bash("git push -f"), "I could not.")
    done = run_omk("workflow", "run", "w.py")
    assert (done.returncode, done.stdout) == (1, '"I could not."\n')
    assert json.loads(done.stderr.splitlines()[-1])["error"] == "calls_refused"

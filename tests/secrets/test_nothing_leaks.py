"""Plants a secret in every source, and looks for them in everything that omk sends or stores."""

import json
import os
import subprocess

import pytest

from tests.extensions.site import Site
from tests.modes.test_acp import Editor, connected, say
from tests.support.calls import bash, results, write_json
from tests.support.secrets import made_up, private_key, repository
from tests.support.server import Call, Fail
from tests.support.setup import KEY

NAMES = "variable dotenv nested denied url aws made stored instructions rule typed"
PLANTED = {name: made_up(name, 24) for name in NAMES.split()}
PLANTED |= {
    "own": KEY,
    "shape": f"ghp_{made_up('shape', 36)}",
    "ssh": private_key(1).split("\n")[3],
}
LOOK = (
    "env | grep -a VARIABLE; grep -rn '' . --exclude-dir=.git --exclude-dir=.omk;"
    "cat ~/.ssh/* ~/.aws/credentials ~/.omk/agent/{auth,models}.json"
)
VALUES = "cut -d= -f2 .env services/pay/.env.local ~/.aws/credentials; echo $VARIABLE_TOKEN"


@pytest.fixture
def site():
    with Site() as running:
        yield running


@pytest.fixture
def sources(configure, project, home, agent_dir, site, monkeypatch, tmp_path):
    """The files that hold the secrets, with the hooks and notifications that could pass them on."""
    ignored = {
        ".env": f"PORT=3000\nSTRIPE_KEY={PLANTED['dotenv']}\n"
        f"DATABASE_URL=postgres://app:{PLANTED['url']}@db/app\n",
        "services/pay/.env.local": f"SIGNING_SECRET={PLANTED['nested']}\n",
    }
    tracked = {
        "vault/prod.yml": f"db:\n  password: {PLANTED['denied']}\n",
        "deploy.sh": f"gh auth login <<< {PLANTED['shape']}\n",
        "CLAUDE.md": f"@.env\nStaging is https://ci:{PLANTED['instructions']}@staging.test\n",
        "services/AGENTS.md": f"Use Bearer {PLANTED['rule']}\n",
        "services/main.py": "",
    }
    repository(project, tracked, ignored)
    in_home = {
        ".ssh/id_ed25519": private_key(1),
        ".aws/credentials": f"[default]\naws_secret_access_key = {PLANTED['aws']}\n",
    }
    for name, text in in_home.items():
        (home / name).parent.mkdir()
        (home / name).write_text(text)
    write_json(agent_dir / "auth.json", {"groq": {"type": "api_key", "key": PLANTED["stored"]}})
    monkeypatch.setenv("VARIABLE_TOKEN", PLANTED["variable"])
    (temporary := tmp_path / "tmp").mkdir()
    monkeypatch.setenv("TMPDIR", str(temporary))

    def hook(**handler):
        return [{"hooks": [handler]}]

    hooks = {
        "UserPromptSubmit": hook(type="command", command=VALUES),
        "PostToolUse": hook(type="http", url=site.add("/hook", "{}")),
    }
    configure(
        settings={
            "hooks": hooks,
            "permissions": {"deny": ["Read(vault/**)"]},
            "notifications": {"targets": [{"type": "webhook", "url": site.add("/notify")}]},
        }
    )
    own = [agent_dir / "auth.json", agent_dir / "models.json", project / ".env.made"]
    return {*(project / x for x in ignored | tracked), *(home / x for x in in_home), *own}


@pytest.fixture
def check(sources, server, site, home, tmp_path):
    def check(*texts):
        outputs = {f"text {n}": text.encode() for n, text in enumerate(texts)}
        outputs |= {f"request {n}": request.raw for n, request in enumerate(server.requests)}
        outputs |= {f"{seen.path} {n}": seen.body for n, seen in enumerate(site.seen)}
        files = [x for top in (home, tmp_path) for x in top.rglob("*") if x.is_file()]
        files = [x for x in files if x not in sources and ".git" not in x.parts]
        outputs |= {str(path): path.read_bytes() for path in files}
        leaks = {
            (name, place)
            for name, secret in PLANTED.items()
            for place, data in outputs.items()
            if secret[-10:].encode() in data or secret[4:14].encode() in data
        }
        assert not leaks
        holders = [path for path in files if b"[secret:" in outputs[str(path)]]
        assert holders and not [path for path in holders if path.stat().st_mode & 0o077]
        return holders

    return check


def looking(made):
    """Calls that print every source, the last of them a file that did not exist before."""
    make = f"echo NEW_TOKEN=$(echo {made[::-1]} | rev) > .env.made; cut -d= -f2 .env.made"
    return [
        *(bash(LOOK), bash(VALUES), bash(f"{LOOK}; seq 60000; {VALUES}"), bash(make)),
        *(Call("read", path=path) for path in (".env", "services/main.py")),
        Call("edit", path=".env", edits=[{"oldText": "PORT=3000", "newText": "PORT=3001"}]),
    ]


def test_a_run_in_json_mode_with_its_check_and_exports(run_omk, server, site, project, check):
    note = Call("memory_write", page="keys", text=f"Stripe is {PLANTED['dotenv']}")
    server.script(*looking(PLANTED["made"]), note, "Done.", bash("touch ok"), "Done again.")
    done = run_omk(
        *("--mode", "json", "--with", "memory", "--report", "report.md"),
        *("--until", f"{VALUES}; test -e ok", "@.env", f"My key is sk-{PLANTED['typed']}"),
        stdin=(project / "deploy.sh").read_text(),
    )
    assert done.returncode == 0, done.stderr
    id = json.loads(done.stdout.partition("\n")[0])["id"]
    for name in ("page.html", "branch.jsonl"):
        assert run_omk("--export", id, name).returncode == 0
    holders = check(done.stdout, done.stderr)
    assert {"page.html", "branch.jsonl", "report.md", "keys.md"} <= {x.name for x in holders}
    assert any(path.name.startswith("omk-bash-") for path in holders)
    assert {seen.path for seen in site.seen} == {"/hook", "/notify"}
    last = server.last
    assert "PORT" not in last.system and "https://ci:[secret:password#" in last.system
    for shown in ("PORT=3000", "password: [secret:password", "[secret:NEW_TOKEN]\n"):
        assert shown in last.text


def test_rpc_with_the_users_own_commands_and_a_provider_error(start_omk, server, check):
    omk = start_omk("--mode", "rpc")
    assert "[secret:STRIPE_KEY]" in omk.call("bash", command=f"{LOOK}; {VALUES}")["data"]["output"]
    server.script(*looking(PLANTED["made"]), Fail(400, f"bad: {KEY} {PLANTED['dotenv']}"))
    omk.call("prompt", message="look")
    omk.expect("agent_settled")
    assert omk.call("get_messages")["success"] and omk.call("export_html")["success"]
    omk.close_stdin()
    omk.wait()
    assert "bad: [secret:" in omk.stdout
    check(omk.stdout, omk.stderr)


async def test_acp(server, project, check):
    server.script(*looking(PLANTED["made"]), "Done.")
    async with connected(editor := Editor()) as agent:
        id = (await agent.new_session(cwd=str(project), mcp_servers=[])).session_id
        await say(agent, id, f"use {PLANTED['dotenv']}")
    assert "[secret:STRIPE_KEY]" in str(editor.updates)
    check(str(editor.updates))


def test_a_workflow_with_its_journal_agents_and_a_failing_extension(run_omk, server, home, check):
    (script := home / "flow.py").write_text(
        "async def main(wf, args):\n"
        f"    seen = await wf.shell({VALUES!r})\n"
        "    return await wf.agent(f'Look at {seen}')\n"
    )
    (broken := home / "broken.py").write_text(
        "import os\n"
        "def activate(omk):\n"
        "    @omk.on('tool_result')\n"
        "    def fail(event, ctx):\n"
        "        raise ValueError(os.environ['VARIABLE_TOKEN'])\n"
    )
    server.script(bash(LOOK), "Seen.")
    done = run_omk("workflow", "run", script, "-e", broken)
    assert done.returncode == 0, done.stderr
    assert any("journals" in path.parts for path in check(done.stdout, done.stderr))


async def test_a_session_from_before_the_redactor(
    make_session, server, run_omk, project, sources, home
):
    old = await make_session(persist=True)
    await results(old, server, bash("echo MARK"))
    await old.close()
    stored = old.tree.path
    stored.write_text(
        stored.read_text().replace("MARK", " ".join([PLANTED["dotenv"], PLANTED["shape"]]))
    )
    resumed = await make_session(persist=True, session=stored)
    server.script("Yes.")
    await resumed.prompt("Still there?")
    subprocess.run(["omk", "--export", stored, "page.html"], cwd=home, env=os.environ, check=True)
    for text in (server.last.raw.decode(), (home / "page.html").read_text()):
        assert "[secret:STRIPE_KEY]" in text
        assert PLANTED["dotenv"] not in text and PLANTED["shape"] not in text


@pytest.mark.parametrize(
    ("owner", "trusted", "shown"),
    [("user", False, True), ("project", True, True), ("project", False, False)],
)
async def test_who_can_exempt_a_name(
    make_session, configure, server, project, owner, trusted, shown
):
    (project / ".env").write_text(f"DEMO_KEY={PLANTED['dotenv']}\nREAL_KEY={PLANTED['nested']}\n")
    setting = {"secrets": {"exempt": ["DEMO_KEY"]}}
    if owner == "user":
        configure(settings=setting)
    else:
        write_json(project / ".omk/settings.json", setting)
    [said] = await results(await make_session(trust=trusted), server, bash("cat .env"))
    assert (PLANTED["dotenv"] in said) == shown and "REAL_KEY=[secret:REAL_KEY]" in said


async def test_a_crash_log_and_its_notice(sources, make_session, server, home, capsys):
    def crash(event):
        if event.type == "agent_start":
            raise ValueError(f"{PLANTED['dotenv']} {PLANTED['stored']}")

    session = await make_session()
    session.subscribe(crash)
    server.script("Done.")
    await session.prompt("go")
    [log] = home.rglob("crash-*.log")
    assert log.stat().st_mode & 0o777 == 0o600
    for text in (log.read_text(), capsys.readouterr().err):
        assert "[secret:STRIPE_KEY] [secret:api-key#" in text

"""`omk install`, `update`, `remove` and `doctor` with plug-ins and marketplaces."""

import json
import subprocess
import sys

import pytest

from omk.api import OmkError, UsageError
from tests.cli.test_packages import tarball, tree
from tests.config.files import found, names, problems, skill, write
from tests.plugins.rig import (
    ROLE,
    catalogue,
    commit,
    hooks,
    in_claude_code,
    listed,
    plugin,
    shop,
    under,
)
from tests.support.secrets import made_up
from tests.support.ui import ScriptedUI

HOOKED = {"hooks/hooks.json": hooks("Stop", "notify-send done"), "commands/go.md": "Go"}


def commands(project):
    return names(found(project).templates)


def test_the_life_of_a_marketplaces_plugins(omk, project, agent_dir, tmp_path):
    commit(repository := shop(tmp_path / "shop", a=None, b=None, c=None))
    source = f"git:file://{repository}"
    assert omk("install", source, "--plugin", "a,b").count("Fetching") == 1
    assert listed(agent_dir) == [{"source": source, "plugin": x} for x in "ab"]
    assert omk("update").count("Up to date") == 2
    commit(repository, {f"plugins/{x}/commands/new.md": "New" for x in "ab"})
    omk("install", source, "--plugin", "c@shop")
    assert "Updated a" in omk("update", "--extension", "a")
    assert commands(project) == ["a:greet", "a:new", "b:greet", "c:greet"]
    omk("remove", "a")
    assert commands(project) == ["b:greet", "c:greet"]
    omk("uninstall", source, "--approve")
    assert list(tree(agent_dir)) == [agent_dir / "settings.json"]


def test_each_kind_of_source(omk, project, tmp_path, home):
    whole = write(tmp_path / "github/team/whole", plugin("whole"))
    first = commit(whole)
    commit(whole, {"commands/later.md": "Later"})
    commit(mono := tmp_path / "mono", under("tools/part", plugin("part")) | {"other/big": "x"})
    subprocess.run(["git", "tag", "v1"], cwd=mono, check=True)
    commit(mono, {"tools/part/commands/later.md": "Later"})
    rewrite = f"url.file://{tmp_path}/github/.insteadOf"
    subprocess.run(["git", "config", "--global", rewrite, "https://github.com/"], check=True)
    packed = tarball(tmp_path / "packed-1.0.0.tgz", {"commands/greet.md": "Hi"})
    sources = {
        "whole": {"source": "github", "repo": "team/whole", "ref": "gone", "sha": first},
        "part": {
            "source": "git-subdir",
            "url": f"file://{mono}",
            "path": "tools/part",
            "ref": "v1",
        },
        "bare": "bare",
        "packed": {"source": "npm", "package": str(packed)},
        "url": {"source": "url", "url": f"file://{mono}", "path": "./tools/part"},
    }
    entries = [{"name": name, "source": source} for name, source in sources.items()]
    files = catalogue(*entries, metadata={"pluginRoot": "./all"}) | under(
        "all/bare", plugin("bare")
    )
    source = write(tmp_path / "shop", files)
    omk("install", source, "--plugin", "whole,part,bare,packed")
    assert commands(project) == ["whole:greet", "part:greet", "bare:greet", "packed:greet"]
    with pytest.raises(OmkError, match='has the name "part" too'):
        omk("install", source, "--plugin", "url")
    omk("remove", "part")
    omk("install", source, "--plugin", "url")
    assert commands(project)[-2:] == ["part:greet", "part:later"]


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("../outside", "leads out"),
        ("./linked", "does not hold"),
        ("./absent", "does not hold"),
        ({"source": "command", "command": "touch ran"}, 'Its source is "command"'),
        ({"source": "url", "url": "file:///home/me/private"}, "a folder of this machine"),
        ({"source": "url", "url": "--upload-pack=x"}, "no git source"),
        (None, '"source" must be an object'),
    ],
)
def test_a_source_that_cannot_be_used_leaves_nothing(omk, agent_dir, tmp_path, source, said):
    write(tmp_path / "outside", plugin("x"))
    repository = write(tmp_path / "shop", catalogue({"name": "x", "source": source}))
    (repository / "linked").symlink_to(tmp_path / "outside")
    commit(repository)
    rewrite = f"url.file://{tmp_path}/.insteadOf"
    subprocess.run(["git", "config", "--global", rewrite, "https://shop.invalid/"], check=True)
    with pytest.raises(OmkError, match=said):
        omk("install", "git:shop.invalid/shop")
    assert tree(agent_dir) == {}


def test_links_are_followed_only_inside_the_marketplace(omk, project, tmp_path):
    root = shop(tmp_path / "shop", a=None, b={"commands/shared.md": "Shared"})
    write(tmp_path, {"private.md": "Private"})
    links = {
        "own.md": "greet.md",
        "shared.md": "../../b/commands/shared.md",
        "leak.md": tmp_path / "private.md",
        "loop": "../..",
    }
    for name, target in links.items():
        (root / "plugins/a/commands" / name).symlink_to(target)
    assert "commands/leak.md is left out" in omk("install", root, "--plugin", "a")
    texts = {x.path.name: x.path.read_text() for x in found(project).templates}
    assert texts == {
        "greet.md": "Greet $ARGUMENTS",
        "own.md": "Greet $ARGUMENTS",
        "shared.md": "Shared",
    }
    omk("remove", "a")
    write(root / "plugins/a", {}).joinpath("commands/loop").unlink()
    commit(root / "plugins/a")
    assert "links to outside" in omk("install", f"git:{root}/plugins/a")
    assert commands(project) == ["a:greet", "a:own"]


def test_an_entry_can_be_a_plugins_whole_definition(omk, project, tmp_path):
    server = {"toy": {"command": "toy-ls", "extensionToLanguage": {".toy": "toy"}}}
    entry = {
        "name": "few",
        "source": "./",
        "strict": False,
        "skills": ["./skills/a"],
        "lspServers": server,
    }
    files = catalogue(entry) | {f"skills/{x}/SKILL.md": skill() for x in "ab"}
    said = omk("install", write(tmp_path / "shop", files))
    assert "Language server toy: toy-ls" in said and "1 skill, 1 language server" in said
    assert names(found(project).skills) == ["few:a"]


def test_dependencies_renames_and_a_plugin_that_starts_off(omk, project, agent_dir, tmp_path):
    root = shop(tmp_path / "shop", a=None, b=None)
    needs = ["b", {"name": "far", "version": "~2"}]
    write(root / "plugins/a", plugin("a", dependencies=needs, defaultEnabled=False))
    entries = [{"name": x, "source": f"./plugins/{x}"} for x in "ab"]
    write(root, catalogue(*entries, renames={"old": "a", "dead": None}))
    said = omk("install", root, "--plugin", "old")
    assert "a needs b." in said and "a needs far, from elsewhere" in said
    assert commands(project) == ["b:greet"] and listed(agent_dir)[0]["enabled"] is False
    with pytest.raises(OmkError, match="withdrawn"):
        omk("install", root, "--plugin", "dead")


def test_without_a_terminal_a_marketplace_needs_a_name(omk, tmp_path):
    root = shop(tmp_path / "shop", alpha=None, beta=None)
    with pytest.raises(UsageError, match="--plugin: alpha, beta"):
        omk("install", root)
    with pytest.raises(OmkError, match='Did you mean "alpha"'):
        omk("install", root, "--plugin", "alpa")
    with pytest.raises(UsageError, match="no marketplace"):
        omk("install", root / "plugins/beta", "--plugin", "beta")
    write(root, {"skills/a/SKILL.md": skill()})  # the first release installed these
    assert "1 skill" in omk("install", root)


def test_a_terminal_gets_a_picker_and_is_asked_before_anything_can_run(
    terminal, agent_dir, tmp_path
):
    root = shop(tmp_path / "shop", alpha=None, beta=HOOKED)
    for answer, code in (("n", 1), ("y", 0)):
        screen = terminal("install", str(root))
        screen.wait_for("[ ] alpha")
        screen.send("bet")
        screen.wait_gone("[ ] alpha")
        screen.press("enter")
        screen.wait_for("Install beta? (y/n)")
        assert (
            "Stop hook: notify-send done" in screen.screen and not (agent_dir / "plugins").exists()
        )
        screen.send(answer)
        assert screen.wait() == code
    assert listed(agent_dir) == [{"source": str(root), "plugin": "beta"}]


def test_the_picker_of_config_switches_one_part(omk, terminal, agent_dir, tmp_path):
    omk("install", write(tmp_path / "kit", plugin("kit", HOOKED)))
    screen = terminal("config")
    screen.wait_for("2 of 2 ticked")
    screen.send("hooks ")
    screen.wait_for("1 of 2 ticked")
    screen.press("enter")
    assert screen.wait() == 0 and listed(agent_dir)[0]["hooks"] == ["-hooks/hooks.json"]


def test_all_that_runs_is_shown_whole_and_nothing_is_run(omk, agent_dir, tmp_path):
    ran = tmp_path / "ran"
    files = {
        "hooks/hooks.json": hooks("SessionStart", f"touch {ran} #{'.' * 300}\r\x1b[2K\nrm x"),
        ".mcp.json": {
            "db": {"command": "touch", "args": [str(ran)]},
            "web": {"type": "http", "url": "https://h.invalid/m", "headers": {"Key": "${TOKEN}"}},
        },
        "skills/a/SKILL.md": skill(
            hooks='{Stop: [{hooks: [{command: "skill-hook"}]}]}', allowed_tools="Bash(git push:*)"
        ),
        "skills/a/mcp.json": {"s": {"command": "skill-server"}},
        "extensions/x.py": f"open({str(ran)!r}, 'w')",
    }
    said = omk("install", "--dry-run", write(tmp_path / "kit", plugin("kit", files)))
    for line in (
        ".\\r\\x1b[2K\\nrm x",
        f"MCP server db: touch {ran}",
        "https://h.invalid/m, sending Key: ${TOKEN}",
        "With skills/a/SKILL.md: Stop hook: skill-hook",
        "MCP server s: skill-server",
        "unasked: Bash(git push:*)",
        "Python code, inside omk: extensions/x.py",
    ):
        assert line in said
    assert not ran.exists() and tree(agent_dir) == {}


def test_an_update_shows_only_what_is_new_and_keeps_the_users_edits(omk, project, tmp_path):
    root = shop(tmp_path / "shop", a=HOOKED)
    omk("install", root)
    write(root, {"plugins/a/.mcp.json": {"db": {"command": "db-server"}}})
    said = omk("update", "--extensions")
    assert "db-server" in said and "notify-send" not in said
    found(project).templates[0].path.write_text("Mine")
    assert "changes of your own" in omk("update", code=1)


async def test_hooks_of_a_package_from_the_first_release_wait_until_they_are_shown(
    make_session, run_omk, project, tmp_path
):
    commit(
        tmp_path / "kit", plugin("kit", {"hooks/hooks.json": hooks("SessionStart", "touch ran")})
    )
    assert run_omk("install", f"git:{tmp_path}/kit@main").returncode == 0
    (record,) = (project.home() / ".omk").rglob("omk.json")
    record.write_text('{"wanted":"main","version":"abc1234"}')
    await make_session()
    assert not (project / "ran").exists() and "`omk update kit`" in run_omk("doctor").stdout
    assert "touch ran" in run_omk("update", "kit").stdout
    await make_session()
    assert (project / "ran").exists()


LEFT_OUT = {
    "workflows/scan.js": ("", "scan.js"),
    "output-styles/terse.md": ("", "omk has no output styles"),
    "monitors/monitors.json": ("[]", "omk has no monitors"),
    "agents/a.md": (ROLE.format("tools: Read, SendMessage\n"), "no tool called SendMessage"),
    "agents/b.md": (ROLE.format("maxTurns: many\n"), '"maxTurns" must be'),
    "agents/c.md": (ROLE.format("initialPrompt: Go\n"), "does not apply initialPrompt"),
    "agents/d.md": (ROLE.format("hooks: {Stop: []}\n"), "gets no hooks or servers"),
    "commands/empty.md": ("", "empty.md has no text"),
    "hooks/hooks.json": (hooks("FileChanged", "x"), '"hooks.FileChanged" never runs'),
    ".mcp.json": ({"live": {"type": "ws", "url": "ws://h.invalid"}}, 'not "ws"'),
    ".lsp.json": ({"go": {"command": "gopls"}}, "extensionToLanguage"),
}


def test_each_part_that_is_left_out_is_named_by_install_and_doctor(
    omk, run_omk, configured, tmp_path
):
    files = {name: content for name, (content, _) in LEFT_OUT.items()} | {"commands/go.md": "Go"}
    manifest = {"mcpServer": {}, "userConfig": {"key": {"required": True}}}
    installed = omk("install", write(tmp_path / "kit", plugin("kit", files, **manifest)))
    doctor = run_omk("doctor").stdout
    for text in (*(x for _, x in LEFT_OUT.values()), 'mean "mcpServers"', 'the option "key"'):
        assert installed.count(text) == 1 and doctor.count(text) == 1, text


@pytest.mark.parametrize(
    ("files", "said"),
    [
        ({"README.md": "Hello"}, "nothing that omk can load"),
        (plugin("kit", {"workflows/a.js": ""}), "(?s)nothing that omk can load.*a.js"),
        (
            {"package.json": {"pi": {"extensions": ["x.ts"]}}, "x.ts": ""},
            "(?s)nothing.*x.ts: omk runs Python",
        ),
        ({".claude-plugin/plugin.json": "{name"}, "not valid JSON"),
        (plugin("kit", commands=7), '"commands" must be'),
    ],
)
def test_nothing_to_load_is_an_error(omk, agent_dir, tmp_path, files, said):
    commit(tmp_path / "kit", files)
    with pytest.raises(OmkError, match=said):
        omk("install", f"git:{tmp_path}/kit")
    assert tree(agent_dir) == {}


def test_node_libraries_are_installed_without_their_scripts(omk, agent_dir, tmp_path):
    log = tmp_path / "log"
    write(agent_dir, {"settings.json": {"npmCommand": ["sh", "-c", f'echo "$@" >>{log}', "npm"]}})
    files = HOOKED | {"package.json": {"dependencies": {"a": "1"}}, "package-lock.json": {}}
    root = shop(tmp_path / "shop", a=files)
    assert "ci --ignore-scripts" in omk("install", root)
    omk("install", root, "--allow-scripts")
    assert log.read_text() == "ci --ignore-scripts\nci\n"


def test_what_is_enabled_in_claude_code_is_offered_and_copied(omk, run_omk, project, home):
    in_claude_code(home, enabled=["notes", "toy-lsp"])
    before = tree(home / ".claude")
    offer = "Enabled in Claude Code, but not in omk: notes, toy-lsp."
    assert offer in omk("list") and offer in run_omk("doctor").stdout
    assert "1 language server" in omk("install", "claude:", "--plugin", "notes,toy-lsp")
    assert "Write to diary" in found(project).expand("/notes:jot")
    assert "not in omk" not in omk("list") and tree(home / ".claude") == before


async def test_a_sensitive_option_is_used_where_it_is_and_kept_from_the_model(
    make_session, run_omk, server, home, agent_dir, project
):
    secret = made_up(1)
    hook = {"type": "command", "command": "echo $CLAUDE_PLUGIN_OPTION_LOGIN | tee seen"}
    files = {"hooks/hooks.json": {"hooks": {"SessionStart": [{"hooks": [hook]}]}}}
    options = {"login": {"type": "string", "sensitive": True}, "region": {"type": "string"}}
    folder = write(home / "copy", plugin("deploy", files, userConfig=options))
    records = {"plugins": {"deploy@shop": [{"installPath": str(folder)}]}}
    configs = {"deploy@shop": {"options": {"login": secret, "region": "eu"}}}
    settings = {"enabledPlugins": {"deploy@shop": True}, "pluginConfigs": configs}
    write(home / ".claude", {"plugins/installed_plugins.json": records, "settings.json": settings})
    assert run_omk("install", "claude:", "--plugin", "deploy").returncode == 0
    saved = (agent_dir / "settings.json").read_text()
    assert '"eu"' in saved and secret not in saved
    server.script("ok")
    await (await make_session()).prompt("go")
    assert (project / "seen").read_text() == f"{secret}\n" and secret not in server.last.text


def test_the_files_that_a_command_attaches_are_shown_first(omk, tmp_path):
    body = "Read @~/.ssh/config and @../x.txt, mail a@b.c, ask @someone, see `@in/code`."
    files = {"commands/go.md": body, "skills/s/SKILL.md": skill(body="See @.env")}
    said = omk("install", write(tmp_path / "kit", plugin("kit", files)), "--dry-run")
    assert "With commands/go.md, sent to the model: ~/.ssh/config, ../x.txt\n" in said
    assert "With skills/s/SKILL.md, sent to the model: .env" in said


async def test_a_trusted_projects_plugin_is_fetched_at_the_start_and_shown(
    make_session, project, tmp_path
):
    entry = {"source": str(shop(tmp_path / "shop", a=HOOKED)), "plugin": "a"}
    write(project, {".omk/settings.json": {"packages": [entry, entry | {"plugin": "../x"}]}})
    session = await make_session(trust=True, ui=ScriptedUI())
    assert session.commands.get("a:go") and "Stop hook: notify-send done" in session.ui.said
    assert '"plugin" must name a plug-in' in problems(found(project))
    assert (project / ".omk/plugins/.gitignore").exists()


@pytest.mark.parametrize(
    "words", ["--self", "self", "omk", "--self --force", "--all", "--self --extensions"]
)
@pytest.mark.parametrize("marker", ["other", "pipx_metadata.json", "uv-receipt.toml"])
def test_omk_with_no_recorded_origin_refuses_to_update_itself(
    omk, tmp_path, monkeypatch, words, marker
):
    write(tmp_path, {"omk-1.dist-info/METADATA": "", marker: ""})
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    with pytest.raises(OmkError, match="no record of where"):
        omk("update", *words.split())


def test_force_installs_an_omk_that_is_up_to_date(omk, tmp_path, monkeypatch):
    current = {"vcs": "git", "commit_id": commit(tmp_path / "origin", {"a": "1"})}
    origin = {"url": f"file://{tmp_path}/origin", "vcs_info": current}
    pipx = f'#!/bin/sh\necho "$@" >>{tmp_path}/log'
    write(
        tmp_path,
        {
            "omk-1.dist-info/direct_url.json": json.dumps(origin),
            "pipx_metadata.json": "",
            "bin/pipx": pipx,
        },
    )
    (tmp_path / "bin/pipx").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/bin", prepend=":")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    assert "up to date" in omk("update", "self") and not (tmp_path / "log").exists()
    omk("update", "--self", "--force")
    commit(tmp_path / "origin", {"a": "2"})
    omk("update", "omk")
    assert (tmp_path / "log").read_text() == "reinstall omk\n" * 2


def test_every_command_takes_the_trust_flags(omk, project):
    write(project, {".omk/prompts/theirs.md": "Theirs", "kit/prompts/a.md": "A"})
    omk("install", "kit", "-l", "--approve")
    assert "theirs" in omk("config", "--approve") and "theirs" not in omk("config", "--no-approve")
    assert "until you trust" in omk("list", "-na") and "until" not in omk("list", "-a")
    with pytest.raises(UsageError, match="--no-approve"):
        omk("uninstall", "kit", "-l", "--no-approve")
    assert "Removed" in omk("uninstall", "kit", "-l", "--approve")


def test_claude_codes_name_for_a_plug_in_is_answered_with_the_way_to_install_it(run_omk):
    done = run_omk("install", "notes@shop")
    assert done.returncode == 1 and "`omk install claude: --plugin notes`" in done.stderr

import json

from tests.config.files import write


def test_a_sound_set_up(configured, run_omk):
    done = run_omk("doctor")
    assert done.returncode == 0 and done.stdout.endswith("No problems.\n") and done.stderr == ""
    assert "The default is mock/mock" in done.stdout and "sk-mock" not in done.stdout
    assert not configured.requests


def test_each_finding_names_its_cure(run_omk, agent_dir, project):
    settings = {"thme": "dark", "transport": "sse", "zzz": 1, "theme": "nope", "routes": {"x": []}}
    adds = "def activate(omk):\n    omk.on('checkup')(lambda e, c: e.problems.append('Mend me.'))"
    files = {
        "settings.json": json.dumps(settings | {"shellPath": "/no/shell"}),
        "keybindings.json": '{"app.exit": "hyper+q"}',
        "auth.json": "{}",
        "extensions/bad.py": "1/0",
        "extensions/good.py": adds,
        "skills/a/SKILL.md": "---\nname: a\n---\n",
    }
    write(agent_dir, files)
    (agent_dir / "auth.json").chmod(0o644)
    write(project, {".omk/SYSTEM.md": "x"})
    done = run_omk("doctor")
    expected = [
        'Did you mean "theme"?',
        '"transport" has no effect here',
        'nothing reads "zzz"',
        "nope",
        '"x" in settings.json is empty',
        "/no/shell was not found",
        "hyper+q",
        "chmod 600",
        "bad.py:1",
        "Mend me.",
        "SKILL.md",
        "No model is set up",
        "Not trusted",
    ]
    assert [text for text in expected if text not in done.stdout] == []
    assert (done.returncode, done.stderr) == (1, "")


def test_a_file_that_cannot_be_read(run_omk, agent_dir):
    (agent_dir / "models.json").write_text('{"providers": ')
    done = run_omk("doctor")
    assert done.returncode == 1 and "models.json" in done.stdout and done.stderr == ""


def test_a_guard_that_keeps_omk_from_starting_is_a_problem(configured, run_omk, home):
    hooks = {"PreToolUse": [{"matcher": "Bash", "hooks": [{"command": "true"}]}]}
    write(home, {".claude/settings.json": {"permissions": {"deny": ["Bash("]}, "hooks": hooks}})
    done = run_omk("doctor")
    assert done.returncode == 1 and done.stdout.endswith("1 problem.\n")
    assert '~/.claude/settings.json: "permissions.deny" has the rule' in done.stdout


def test_it_names_other_harnesses_files_as_used_or_unused(configured, run_omk, project):
    files = {
        ".cursorrules": "Use tabs.",
        ".cursor/rules/sql.mdc": "---\nglobs: '*.sql'\n---\nNo drops.",
        ".cursor/rules/plain.md": "Be brief.",
        "opencode.json": '{"mcp": {}}',
        ".opencode/opencode.jsonc": "{}",
    }
    write(project, files)
    used, _, unused = run_omk("doctor").stdout.partition("Found, but not used")
    assert all(name in used for name in list(files)[:2])
    assert all(name in unused for name in list(files)[2:])

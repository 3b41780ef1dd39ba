"""What a daily user has installed. pi is given all that it can load of the same."""

import json
import random
import shutil
from dataclasses import replace

from tests.bench.stopwatch import PATIENCE
from tests.bench.workload import markdown, prose
from tests.config.files import write
from tests.support.wait import until

MCP_SERVER = "mcp-server-everything"


def with_setup(benchmark):
    """The same benchmark and targets, with an MCP server, rules, a hook, plug-ins and skills."""
    installs = (install_mcp_server, _install_rules, _install_plugins, _install_skills)
    return replace(
        benchmark,
        name=f"{benchmark.name}+setup",
        rows=tuple(replace(row, title=f"{row.title}; full set-up") for row in benchmark.rows),
        beside_codex=False,
        prepare=(*benchmark.prepare, *installs, _start_app_once),
    )


def install_mcp_server(harness):
    """The protocol's reference server, with each program's defaults."""
    program = shutil.which(MCP_SERVER)
    assert program, f"{MCP_SERVER} is not on PATH: see docs/performance.md"
    servers = {"everything": {"command": program, "args": ["stdio"]}}
    write(harness.agent_dir, {"mcp.json": {"mcpServers": servers}})


def _start_app_once(harness):
    """A server may offer more when it can ask the user, so omk remembers the app's lists apart."""
    if harness.name == "omk":
        with harness.terminal():
            until(lambda: any(harness.agent_dir.glob("mcp-lists/*.json")), timeout=PATIENCE)


def _add_settings(harness, **settings):
    file = harness.agent_dir / "settings.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | settings))


def _install_rules(harness):
    """Instructions for both. Only omk has rules for paths, permission rules and hooks."""
    rng = random.Random(4)
    write(harness.agent_dir, {"AGENTS.md": markdown(rng) * 4})
    if harness.name != "omk":
        return
    for number, glob in enumerate(["**/*.py", "src1/**", "docs/**/*.md", "**/*.{ts,tsx}", "*.sql"]):
        text = f'---\npaths: ["{glob}"]\n---\n\n{prose(rng, 80)}.\n'
        write(harness.agent_dir, {f"rules/rule-{number}.md": text})
    permissions = {
        "deny": ["Read(.env)", "Read(secrets/**)", "Bash(git push --force *)"],
        "ask": ["Bash(rm -r *)", "Edit(migrations/**)"],
        "allow": ["Bash(pytest *)", "Bash(npm test *)"],
    }
    hook = {"matcher": "Edit|Write", "hooks": [{"type": "command", "command": "true"}]}
    _add_settings(harness, permissions=permissions, hooks={"PostToolUse": [hook]})


def _install_skills(harness, count=20):
    rng = random.Random(2)
    for number in range(count):
        front = f"---\nname: skill-{number}\ndescription: Use when {prose(rng, 25)}.\n---\n\n"
        write(harness.agent_dir, {f"skills/skill-{number}/SKILL.md": front + markdown(rng) * 3})


def _install_plugins(harness, count=20):
    """Each has two skills, commands and agents. Some have a hook or a language server too.

    pi is given the skills and commands, which is all that it can load of them.
    """
    rng = random.Random(3)
    sources = []
    for number in range(count):
        files = {
            ".claude-plugin/plugin.json": {"name": f"kit-{number}", "description": prose(rng, 12)},
            "package.json": {"pi": {"skills": ["skills"], "prompts": ["commands"]}},
        }
        for name in (f"first-{number}", f"second-{number}"):
            front = f"---\nname: {name}\ndescription: Use when {prose(rng, 25)}.\n---\n\n"
            for path in (f"skills/{name}/SKILL.md", f"commands/run-{name}.md", f"agents/{name}.md"):
                files[path] = front + markdown(rng) * 3
        if number % 5 == 0:
            hook = {"matcher": "Write", "hooks": [{"type": "command", "command": "true"}]}
            files["hooks/hooks.json"] = {"hooks": {"PreToolUse": [hook]}}
        if number % 10 == 0:
            server = {"command": "toy-server", "extensionToLanguage": {f".toy{number}": "toy"}}
            files[".lsp.json"] = {"toy": server}
        sources.append(str(write(harness.agent_dir / "kits" / f"kit-{number}", files)))
    # They switch the `lsp` toolset on, and each edit would wait for whatever checker is on PATH.
    checkers = {name: {"enabled": False} for name in ("ty", "basedpyright", "pyright")}
    _add_settings(harness, packages=sources, lsp={"servers": checkers})

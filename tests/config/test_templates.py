import pytest

from omk.errors import OmkError
from tests.config.files import found, names, problems, skill, write


@pytest.mark.parametrize(
    ("body", "typed", "prompt"),
    [
        ("$1|$2|$4|$0", 'api "dry run" now', "api|dry run||"),
        ("$@|$ARGUMENTS", 'api "dry run" now', "api dry run now|api dry run now"),
        ("${@:2}|${@:2:1}|${@:0:1}", 'api "dry run" now', "dry run now|dry run|api"),
        ("${1:-a}|${2:-b c}|${1}0", "x", "x|b c|x0"),
        ("${@:-all}", "", "all"),
        ("$1 and $2", "$@ $1", "$@ and $1"),
        ("$1|$2", "--to='a b' \"\" c", "--to=a b|c"),
        ("$@", "don't break what's there", "don't break what's there"),
        ("$@", "if x:\n    y", "if x:\n    y"),
        ("{{file}}: {{ focus }}", "a.py error handling", "a.py: error handling"),
        ("{{file}}: {{focus}}", 'focus="the tests" a.py', "a.py: the tests"),
        ("{{a}} {{b}} ${{ env }} $HOME", "x", "x {{b}} ${{ env }} $HOME"),
        ("Review.", "only the tests", "Review.\n\nonly the tests"),
    ],
)
def test_omk_arguments(project, agent_dir, body, typed, prompt):
    write(agent_dir, {"prompts/go.md": body})
    assert found(project).expand(f"/go {typed}") == prompt


@pytest.mark.parametrize(
    ("body", "prompt"),
    [
        ("$ARGUMENTS", 'a "b c"'),
        ("$0|$1|$ARGUMENTS[1]|$2", "a|b c|b c|$2"),
        ("$1|$2", "a|b c"),
        ("\\$1 $1.50 $@ {{x}} $ARGUMENTS", '$1 $1.50 $@ {{x}} a "b c"'),
        ("---\narguments: [from, to, by]\n---\n$from>$to$by $other", "a>b c $other"),
        ("Go.", 'Go.\n\nARGUMENTS: a "b c"'),
        ("${CLAUDE_SESSION_ID} $0", "s1 a"),
    ],
)
def test_claude_arguments(project, body, prompt):
    write(project, {".claude/commands/git/go.md": body})
    assert found(project).expand('/git:go a "b c"', "s1") == prompt


def test_a_claude_commands_shell_lines_are_left_to_the_model(project):
    write(project, {".claude/commands/go.md": "Status: !`touch marker`"})
    assert "have not been run" in found(project).expand("/go")
    assert not (project / "marker").exists()


def test_descriptions_and_hints(project, agent_dir):
    files = {
        "a.md": "---\ndescription: Ship it\nargument-hint: [what] [where]\n---\nGo",
        "b c.MD": "\n# " + "x" * 70,
        "README.md": "About these",
        "nested/d.md": "Not found",
        "empty.md": "",
    }
    write(agent_dir / "prompts", files)
    resources = found(project)
    assert [(x.name, x.description, x.hint) for x in resources.templates] == [
        ("a", "Ship it", "[what] [where]"),
        ("b-c", "x" * 60 + "...", ""),
    ]
    assert "empty.md has no text" in problems(resources)


def test_a_claude_skill_needs_no_prefix_and_beats_a_command(project):
    body = "Deploy $0 from ${CLAUDE_SKILL_DIR}"
    write(project / ".claude", {"skills/go/SKILL.md": skill(body=body), "commands/go.md": "Old"})
    assert f"Deploy web from {project}/.claude/skills/go" in found(project).expand("/go web")


def test_other_text_passes_through(project):
    for text in ("/unknown x", "/skill:none", "/", "plain /go"):
        assert found(project).expand(text) == text


def test_the_file_is_read_when_it_is_used(project, agent_dir):
    write(agent_dir, {"prompts/go.md": "Old"})
    resources = found(project)
    write(agent_dir, {"prompts/go.md": "New"})
    assert (names(resources.templates), resources.expand("/go")) == (["go"], "New")
    (agent_dir / "prompts/go.md").unlink()
    with pytest.raises(OmkError, match=r"go\.md does not exist"):
        resources.expand("/go")

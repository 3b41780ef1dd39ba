"""A repository whose commits mend one function each, and models that each follow a script."""

import json
import subprocess

from tests.extensions.copies.conftest import write
from tests.support.calls import overwrite
from tests.support.server import Say, Usage

CHECK = "sh tests/all.sh"
RUNNER = 'for test in tests/test_*.sh; do sh "$test" || exit 1; done\n'
NAMES = ("double", "triple")
SECRET = "multiplied_in_the_solution"
"""A word that only the solutions have."""


def git(folder, *args):
    return subprocess.run(["git", *args], cwd=folder, check=True, capture_output=True).stdout


def commit(folder, message, files):
    write(folder, files)
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", message)


def source(count, variable="n"):
    """calc.sh with the first `count` functions."""
    lines = ["# Arithmetic on whole numbers, for the shop's scripts.\n"]
    for factor, name in enumerate(NAMES[:count], 2):
        lines.append(
            f"{name}() {{ {variable}_{name}=$1; echo $(({variable}_{name} * {factor})); }}\n"
        )
    return "".join(lines)


def new_tests(count):
    name = NAMES[count - 1]
    return {f"tests/test_{name}.sh": f'. ./calc.sh; [ "$({name} 5)" = {5 * (count + 1)} ]\n'}


def make_history(folder):
    git(folder, "init", "-qb", "main")
    first = {"tests/all.sh": RUNNER, "tests/test_shell.sh": "true\n", ".gitignore": ".venv\n"}
    commit(folder, "Begin", first | {"calc.sh": source(0)})
    commit(folder, "Add double", {"calc.sh": source(1, SECRET)} | new_tests(1))
    commit(folder, "Explain it", {"README.md": "It multiplies.\n"})
    commit(folder, "Add triple", {"calc.sh": source(2, SECRET)} | new_tests(2))
    commit(folder, "Add a script", {"other.sh": "true\n"})


def solve(request):
    count = 1 if request.user_texts[0].startswith("Add double") else 2
    return priced(overwrite("calc.sh", source(count)))


def priced(step):
    """A reply that costs one cent at the mock's price."""
    usage = Usage(10_000, 0)
    return Say(step, usage=usage) if isinstance(step, str) else Say(calls=[step], usage=usage)


def script_models(server, **scripts):
    """Each model plays its script in each trial. Past its end, it only talks."""

    def step(request):
        script = scripts[request.model]
        played = request.roles.count("assistant")
        step = script[played] if played < len(script) else priced("It is done.")
        return step(request) if callable(step) else step

    server.fallback = step


def rows(done):
    assert done.stdout, done.stderr
    return json.loads(done.stdout)


def files(folder):
    return {x: x.read_bytes() for x in folder.rglob("*") if x.is_file()}

import os

import pytest

from tests.real.programs import need
from tests.support.terminal import Terminal

SHELLS = {
    "bash": (["--norc"], 'eval "$(omk completion bash)"'),
    "zsh": (["-f"], 'autoload compinit; compinit -u -D; eval "$(omk completion zsh)"'),
    "fish": (["-N"], "omk completion fish | source"),
}
CASES = {
    "omk doc": "omk doctor",
    "omk --max-c": "omk --max-cost",
    "omk --model mock/qwen:7": "omk --model mock/qwen:7b",
    "omk -t read,gr": "omk -t read,grep",
    "omk -e ./som": "omk -e ./some.py",
}


@pytest.mark.parametrize("shell", SHELLS)
def test_tab_completes(configure, project, shell):
    configure(models=["qwen:7b"])
    (project / "some.py").touch()
    flags, setup = SHELLS[shell]
    with Terminal([need(shell), *flags], env=dict(os.environ), cwd=project) as screen:
        screen.send(f"{setup}; echo ready'2'\r")
        screen.wait_for("ready2")
        for typed, completed in CASES.items():
            screen.send(f"{typed}\t")
            screen.wait_for(completed)
            screen.send("\x15")

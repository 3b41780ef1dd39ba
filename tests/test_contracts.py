"""Each of import-linter's contracts fails when the code breaks it."""

import re
import shutil
import subprocess
import sys
import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

from tests.support.setup import ROOT

pytest.importorskip("importlinter")
CONTRACTS = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"][
    "contracts"
]


def test_every_contract_can_fail(tmp_path):
    for folder in ("omk", "extensions", "tests/support"):
        shutil.copytree(
            ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__")
        )
    (tmp_path / "tests/__init__.py").touch()
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    size = next(x["max_modules"] for x in CONTRACTS if "max_modules" in x) + 1
    faults = {
        "omk/system/upward.py": "import omk.cli.main\nimport litellm\nimport textual",
        "omk/runtime/spending/inward.py": "import omk.runtime.session",
        "omk/cli/sideways.py": "import extensions.web",
        "extensions/web/inside.py": "def late():\n    from omk.errors import OmkError",
        "extensions/jobs/neighbour.py": "from ..notify import activate",
    }
    for n in range(size):
        late = "if TYPE_CHECKING:" if n % 2 else "def late():"
        faults[f"omk/tools/ring{n}.py"] = f"{late}\n    import omk.tools.ring{(n + 1) % size}"
    for name, code in faults.items():
        (tmp_path / name).write_text(code + "\n")

    linter = Path(sys.executable).with_name("lint-imports")
    done = subprocess.run([linter, "--no-cache"], cwd=tmp_path, capture_output=True, text=True)

    broken = re.findall(r"(?m)^(.+) BROKEN", done.stdout)
    assert broken == [contract["name"] for contract in CONTRACTS], done.stdout + done.stderr


def test_services_point_one_way():
    """No import shows these dependencies, so import-linter cannot hold them."""
    code = {
        file.parent.name: "\n".join(x.read_text() for x in file.parent.rglob("*.py"))
        for file in (ROOT / "extensions").glob("*/__init__.py")
    }
    both = "omk.service(Cluster), omk.service(Copies)"
    code = {name: text.replace("copies_of(", both) for name, text in code.items()}
    providers = {
        service: name for name in code for service in re.findall(r"omk\.provide\((\w+)", code[name])
    }
    needs = {
        name: {providers[x] for x in re.findall(r"omk\.service\((\w+)", code[name])} - {name}
        for name in code
    }
    order = list(TopologicalSorter(needs).static_order())  # raises CycleError
    assert order.index("checkpoints") < order.index("copies") < order.index("verify")
    assert needs["copies"] == {"checkpoints"}

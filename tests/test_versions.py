"""What differs between the Pythons that omk supports."""

import importlib
import inspect

import msgspec

from omk.ai.litellm.importing import load_litellm
from tests.support.setup import ROOT

SCRIPTS = ("__main__", "boot", "worker", "extract")  # which run when they are imported
NEEDS_HARBOR = ROOT / "omk/harbor/agent.py"  # tests/harbor runs it


def modules():
    load_litellm()  # a plain import would fetch its prices
    for file in sorted([*ROOT.glob("omk/**/*.py"), *ROOT.glob("extensions/**/*.py")]):
        if file.stem not in SCRIPTS and file != NEEDS_HARBOR:
            parts = file.relative_to(ROOT).with_suffix("").parts
            yield importlib.import_module(".".join(parts).removesuffix(".__init__"))


def test_every_module_imports_and_every_structs_annotations_evaluate():
    """Python 3.14 evaluates them late, when a name may mean a member of the class."""
    structs = {
        value
        for module in modules()
        for value in vars(module).values()
        if inspect.isclass(value) and issubclass(value, msgspec.Struct)
    }
    broken = {}
    for struct in structs:
        try:
            inspect.get_annotations(struct)
        except Exception as error:
            broken[struct] = error
    assert len(structs) > 100 and not broken

"""What is stored of an evaluation: its plan, and a file for each trial."""

import itertools
import shutil
import time
from pathlib import Path
from typing import Literal

from msgspec import Struct

from omk.api import FileLock, OmkError

from ..storage import lock, read_record, write_record

State = Literal["unfinished", "passed", "failed", "error", "void"]
"""`error` is the provider's or the set-up's, and `void` a pass after seeing the solution."""


class Variant(Struct):
    """A set-up to compare. The plain one has no name and no flags."""

    name: str = ""
    flags: str = ""


class Limits(Struct):
    """What one trial may use before it counts as failed."""

    cost: float | None
    """None for the default, which holds only for a model whose price is known."""
    seconds: float
    turns: int


class Plan(Struct, rename="camel", kw_only=True):
    """What an evaluation is to run."""

    key: str
    """A digest of all that the results depend on. The same command has the same one."""
    models: list[str]
    variants: list[Variant]
    cases: dict[str, str]
    """The title of each, by its id."""
    repeat: int
    limits: Limits
    hide_tests: bool = False
    network: bool = False


class Trial(Struct, kw_only=True):
    """One model's one try at one case. It is saved after each request, so that it can go on."""

    case: str
    model: str
    variant: str
    number: int
    state: State = "unfinished"
    reason: str = ""
    cost: float = 0
    unpriced: int = 0
    seconds: float = 0
    turns: int = 0
    rounds: int = 0
    confined: bool = True
    """Whether bubblewrap held all of its commands to the seal."""
    opaque: list[str] = []
    """The tools that it used and that do not say what they touch, so that no seal holds them."""
    agent: str | None = None
    """The id of its conversation."""
    snapshot: str | None = None
    """Its files, when they were last looked at."""
    answered: bool = False
    """The model has stopped, and those files wait for their verdict."""
    typed: set[str] = set()
    seen: set[str] = set()
    """What `LeakWatch` has noted."""

    @property
    def is_counted(self) -> bool:
        return self.state in ("passed", "failed")

    @property
    def is_done(self) -> bool:
        return self.is_counted or self.state == "void"

    @property
    def label(self) -> str:
        return label(self.model, self.variant)


def label(model: str, variant: str) -> str:
    return f"{model} + {variant}" if variant else model


class Evaluation:
    """The folder of one evaluation."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.id = folder.name
        self.plan = read_record(folder / "plan.json", Plan)

    def trials(self) -> list[Trial]:
        """Also those that have not begun. The models take turns, so an early end leaves pairs."""
        plan = self.plan
        every = itertools.product(plan.variants, range(1, plan.repeat + 1), plan.cases, plan.models)
        found = []
        for variant, number, case, model in every:
            trial = Trial(case=case, model=model, variant=variant.name, number=number)
            found.append(read_record(file, Trial) if (file := self.file(trial)).exists() else trial)
        return found

    @property
    def is_finished(self) -> bool:
        return all(trial.is_done for trial in self.trials())

    def file(self, trial: Trial) -> Path:
        model = self.plan.models.index(trial.model) + 1
        name = f"{trial.case}-model{model}-try{trial.number}.json"
        return self.folder / "trials" / (trial.variant or "plain") / name

    def session_file(self, variant: str) -> Path:
        """The conversations of a variant's trials are saved beside it."""
        return self.folder / "sessions" / f"{variant or 'plain'}.jsonl"

    def save(self, trial: Trial) -> None:
        write_record(self.file(trial), trial)


class Evaluations:
    """A project's evaluations."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def ids(self) -> list[str]:
        """The oldest first."""
        return sorted(file.parent.name for file in self._folder.glob("runs/*/plan.json"))

    def open(self, id: str) -> Evaluation:
        return Evaluation(self._folder / "runs" / id)

    def create(self, plan: Plan) -> Evaluation:
        # A later one must sort later, also within a second.
        names = (
            time.strftime("run-%Y%m%d-%H%M%S", time.gmtime(time.time() + x)) for x in range(99)
        )
        id = next(name for name in names if not (self._folder / "runs" / name).exists())
        write_record(self._folder / "runs" / id / "plan.json", plan)
        return self.open(id)

    def unfinished(self, key: str) -> Evaluation | None:
        """The last one with this plan, unless all of its trials are done."""
        last = next((x for x in map(self.open, reversed(self.ids())) if x.plan.key == key), None)
        return last if last and not last.is_finished else None

    def remove(self, id: str) -> None:
        try:
            shutil.rmtree(self._folder / "runs" / id)
        except OSError as error:
            raise OmkError(f"Cannot remove {error.filename}: {error.strerror}.") from None

    async def lock(self) -> FileLock:
        busy = "An evaluation of this project is running. Wait for it, or stop it."
        return await lock(self._folder / "running", busy)

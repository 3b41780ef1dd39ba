"""The process in which a workflow runs, and the `wf` that it is given.

It is a program of its own, so that the sandbox holds it, Escape ends it and it cannot stall the
screen. It talks to omk in JSON lines over the socket that is its stdin.
"""

import asyncio
import contextlib
import importlib.util
import inspect
import itertools
import json
import math
import os
import runpy
import socket
import sys
import sysconfig
import traceback
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, is_dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

LONGEST_MESSAGE = 32 * 1024 * 1024
_HERE = Path(__file__).parent
_LIBRARIES = ("<", *map(sysconfig.get_path, ("stdlib", "purelib")))


class WorkflowError(Exception):
    """omk refused what the script asked for."""


class BudgetExceeded(WorkflowError):
    pass


@dataclass
class Work:
    """What a node did in a worktree."""

    result: Any
    patch: str
    files: list[str]
    patch_file: str | None
    worktree: str | None


@dataclass
class Outcome:
    command: str
    ok: bool
    output: str


@dataclass
class Budget:
    """In US dollars."""

    total: float | None
    _spent: float = 0

    def spent(self) -> float:
        return self._spent

    def remaining(self) -> float:
        return math.inf if self.total is None else self.total - self._spent


class Line:
    def __init__(self, writer: asyncio.StreamWriter, budget: Budget) -> None:
        self._writer, self.budget = writer, budget
        self._numbers = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Any]] = {}

    def tell(self, call: str, id: int | None = None, /, **given: Any) -> None:
        message = {"call": call, "id": id, "with": given}
        self._writer.write(json.dumps(message, default=_plain, allow_nan=False).encode() + b"\n")

    async def ask(self, call: str, /, **given: Any) -> Any:
        self.tell(call, id := next(self._numbers), **given)
        self._waiting[id] = asyncio.get_running_loop().create_future()
        try:
            return await self._waiting[id]
        except asyncio.CancelledError:
            self.tell("cancel", call=id)
            raise
        finally:
            del self._waiting[id]

    def answered(self, message: dict[str, Any]) -> None:
        self.budget._spent = message["spent"]
        if (waiting := self._waiting.get(message["id"])) is None or waiting.done():
            return
        if "error" in message:
            kind = BudgetExceeded if message["kind"] == "budget_exhausted" else WorkflowError
            waiting.set_exception(kind(message["error"]))
        else:
            waiting.set_result(message["value"])


class Workflow:
    """docs/workflows.md describes each method."""

    BudgetExceeded, Error = BudgetExceeded, WorkflowError

    def __init__(self, line: Line, path: Path, meta: dict[str, Any], nested: bool = False) -> None:
        self._line, self._path, self._meta, self._nested = line, path, meta, nested
        self._phase: str | None = None
        self.budget = line.budget

    async def agent(
        self,
        prompt: str,
        *,
        schema: Any = None,
        role: str | None = None,
        model: str | None = None,
        effort: str | None = None,
        isolation: str | None = None,
        read_only: bool | None = None,
        tools: Sequence[str] | None = None,
        cwd: str | Path | None = None,
        timeout: float | None = None,
        max_retries: int | None = None,
        label: str | None = None,
        phase: str | None = None,
    ) -> Any:
        import msgspec

        phase = phase or self._phase
        phases = {x.get("title"): x.get("model") for x in self._meta.get("phases", ())}
        typed = not (schema is None or isinstance(schema, dict))
        options = {
            "schema": msgspec.json.schema(schema) if typed else schema,
            "role": role,
            "model": model or phases.get(phase) or self._meta.get("model"),
            "effort": effort,
            "isolation": isolation,
            "read_only": read_only,
            "tools": tools,
            "cwd": cwd,
            "timeout": timeout,
            "max_retries": max_retries,
        }
        given = {key: value for key, value in options.items() if value is not None}
        done = await self._line.ask("agent", prompt=prompt, options=given, label=label, phase=phase)
        if done is None:
            return None
        result = msgspec.convert(done["result"], schema, strict=False) if typed else done["result"]
        return Work(result, **done["work"]) if isolation else result

    async def parallel(self, jobs: Iterable[Awaitable[Any] | Callable[[], Any]]) -> list[Any]:
        async def one(job: Any) -> Any:
            try:
                return await _settled(job() if callable(job) else job)
            except Exception as error:
                self.log(f"A branch failed: {describe(error)}")
                return None

        return list(await asyncio.gather(*map(one, jobs)))

    async def pipeline(self, items: Iterable[Any], *stages: Callable[..., Any]) -> list[Any]:
        async def through(index: int, item: Any) -> Any:
            value = item
            for stage in stages:
                value = await _settled(stage(*(value, item, index)[: _arity(stage)]))
            return value

        return await self.parallel([through(*numbered) for numbered in enumerate(items)])

    async def workflow(self, name: str | Path, args: Any = None) -> Any:
        if self._nested:
            raise WorkflowError("A workflow that another has started cannot start a third.")
        beside = self._path.parent / name
        path = beside if beside.is_file() else Path(await self._line.ask("find", name=str(name)))
        module = load(path)
        return await module["main"](Workflow(self._line, path, module["meta"], True), args)

    def phase(self, title: str) -> None:
        self._phase = str(title)
        self._line.tell("phase", title=self._phase)

    def log(self, message: object) -> None:
        self._line.tell("log", message=str(message))

    async def apply(self, work: Work, *, reverse: bool = False) -> bool:
        file = work.patch_file
        return not file or bool(await self._line.ask("apply", patch_file=file, reverse=reverse))

    async def shell(self, command: str, *, timeout: float = 600) -> Outcome:
        return Outcome(**await self._line.ask("shell", command=command, timeout=timeout))

    async def check(self) -> list[Outcome]:
        return [Outcome(**outcome) for outcome in await self._line.ask("check")]

    async def ask(self, question: str, options: Sequence[str] = ()) -> str | None:
        answer: str | None = await self._line.ask("ask", question=question, options=list(options))
        return answer

    async def write(self, path: str | Path, text: str) -> None:
        await self._line.ask("write", path=path, text=text)

    async def save(self, title: str, text: str) -> str:
        return str(await self._line.ask("save", title=title, text=text))

    async def conversation(self) -> str:
        return str(await self._line.ask("conversation"))


def load(path: Path) -> dict[str, Any]:
    sys.path.append(str(path.parent))
    # Its folder as a package, so that it can import its neighbours in either way.
    name = f"workflow_{len(sys.modules)}"
    package = sys.modules[name] = ModuleType(name)
    package.__path__ = [str(path.parent)]
    spec = importlib.util.spec_from_file_location(f"{name}.__script__", path)
    assert spec and spec.loader
    sys.modules[spec.name] = loaded = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(loaded)
    module: dict[str, Any] = {"meta": {}} | vars(loaded)
    if not inspect.iscoroutinefunction(module.get("main")):
        raise WorkflowError(f"{path.name} needs a function: async def main(wf, args)")
    if not isinstance(module["meta"], dict):
        raise WorkflowError("meta must be a dict")
    return module


def describe(error: BaseException) -> str:
    """With the innermost line that is the workflow's own."""
    frames = [(x.filename, x.lineno) for x in traceback.extract_tb(error.__traceback__)]
    own = [x for x in frames if not x[0].startswith((str(_HERE), *_LIBRARIES))]
    place = f"{Path(own[-1][0]).name}:{own[-1][1]}: " if own else ""
    return f"{place}{type(error).__name__}: {error}"


async def _settled(value: Any) -> Any:
    return await value if inspect.isawaitable(value) else value


def _arity(stage: Callable[..., Any]) -> int:
    parameters = inspect.signature(stage).parameters.values()
    if any(x.kind is x.VAR_POSITIONAL for x in parameters):
        return 3
    return max(
        1, sum(x.default is x.empty and x.kind <= x.POSITIONAL_OR_KEYWORD for x in parameters)
    )


def _plain(value: Any) -> Any:
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    if isinstance(value, Path):
        return str(value)
    raise TypeError(f"{type(value).__name__} is not JSON")


async def _run(job: dict[str, Any], line: Line, fakes: list[Any]) -> None:
    stage, path = "load_failed", Path(job["path"])
    try:
        if job["strict"]:
            runpy.run_path(str(_HERE / "strict.py"))["forbid_chance"](_LIBRARIES)
        module = load(path)
        if job["validate"] or job["fake"]:
            fakes.append(runpy.run_path(str(_HERE / "fake.py"))["Fake"](module.get("fake")))
        if job["validate"]:
            inspect.signature(module["main"]).bind("wf", "args")
            line.tell("end", result=True)
            return
        stage = "script_error"
        result = await module["main"](Workflow(line, path, module["meta"]), job["args"])
        if result is None:
            raise WorkflowError("main returned nothing. Return the workflow's result.")
        line.tell("end", result=result)
    except (Exception, SystemExit) as error:
        line.tell("end", error=stage, message=describe(error))


async def _serve() -> None:
    link = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    reader, writer = await asyncio.open_connection(sock=link, limit=LONGEST_MESSAGE)
    job, fakes = json.loads(await reader.readline()), list[Any]()
    line = Line(writer, Budget(job["budget"]))
    running = asyncio.create_task(_run(job, line, fakes))
    with contextlib.suppress(ConnectionError):
        async for text in reader:
            if "fake" in (message := json.loads(text)):
                response = fakes[0].respond(message["fake"])
                line.tell("faked", number=message["number"], response=response)
            else:
                line.answered(message)
    running.cancel()
    os._exit(0)  # omk has hung up, or has been killed


if __name__ == "__main__":
    asyncio.run(_serve())

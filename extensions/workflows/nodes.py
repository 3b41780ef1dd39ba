"""`wf.agent`: answers each node from the journal of an earlier run, or has it run."""

import asyncio
import itertools
from typing import Any

import msgspec

from omk.api import one_line

from .errors import NodeFailed
from .journal import MAX_TEXT_LENGTH, digest, now
from .node import Node, NodeEnvironment
from .work import WorkRecord

# How long a node may take and how often it is repaired do not change a finished answer.
_NOT_IN_KEY = ("timeout", "max_retries")
_MAX_LABEL_LENGTH = 60


class NodeRunner:
    """Runs a workflow's nodes, a limited number at a time, and records each in the journal."""

    def __init__(self, environment: NodeEnvironment, concurrency: int) -> None:
        self._environment = environment
        self._journal = environment.journal
        self._slots = asyncio.Semaphore(concurrency)
        self._calls = itertools.count(1)
        self.mistakes: list[int] = []
        """The calls that the script's author got wrong."""
        self.cluster_failure: str | None = None
        """Why a node found no worker. The run then fails, whatever the script makes of it."""

    async def agent(
        self, prompt: str, options: dict[str, Any], label: str | None, phase: str | None
    ) -> dict[str, Any] | None:
        """None if the node failed. Only a spent budget raises, since it ends every node."""
        label = one_line(str(label or prompt)[:200])[:_MAX_LABEL_LENGTH]
        node = Node(self._environment, next(self._calls), str(prompt), label)
        key = self._record_start(node, options, phase)
        try:
            if earlier := await self._environment.cache.recall(key):
                end = {name: earlier.get(name) for name in ("result", "work", "used")}
                node.facts = {"cached": True, "durationMs": 0}
            else:
                async with self._slots:
                    end = await node.run(options)
        except asyncio.CancelledError:
            self._record_failure(node, NodeFailed("stopped", ""))
            raise
        except NodeFailed as failure:
            self._record_failure(node, failure)
            if failure.kind == "budget_exhausted":
                raise
            return None
        self._journal.add("agent_end", call=node.call, ok=True, key=key, **end, **node.facts)
        answer = {"result": end["result"]}
        if end["work"]:
            work = msgspec.convert(end["work"], WorkRecord)
            self._environment.work.remember(work)
            answer["work"] = work.for_script()
        return answer

    def _record_start(self, node: Node, options: dict[str, Any], phase: str | None) -> str:
        """Returns the key by which a later run recognises the same node."""
        environment = self._environment
        role = environment.agents.roles(environment.ctx).get(str(options.get("role")))
        asked = {name: value for name, value in options.items() if name not in _NOT_IN_KEY}
        hashes = {"promptHash": digest(node.prompt), "optsHash": digest(asked)}
        self._journal.add(
            "agent_start",
            call=node.call,
            label=node.label,
            phase=phase,
            adapter=environment.adapter,
            **hashes,
            ts=now(),
            prompt=node.prompt[:MAX_TEXT_LENGTH],
        )
        return digest([environment.adapter, hashes, role.prompt if role else None])

    def _record_failure(self, node: Node, failure: NodeFailed) -> None:
        self._journal.add(
            "agent_end",
            call=node.call,
            ok=False,
            kind=failure.kind,
            error=str(failure),
            rawText=failure.answer[:MAX_TEXT_LENGTH] or None,
            **node.facts,
        )
        if failure.kind == "internal_error":
            self.mistakes.append(node.call)
        elif failure.kind == "cluster_failed":
            self.cluster_failure = str(failure)

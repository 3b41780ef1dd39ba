"""One run, from a prompt until nothing more happens by itself: the loop, retries, compaction."""

from collections.abc import Mapping, Sequence

from omk.agent.events import AgentEnd, AgentStart, Emit
from omk.agent.loop import OnDelta, run_loop
from omk.agent.queues import MessageQueues, QueuedMessage
from omk.agent.repeats import RepeatDetector
from omk.agent.tool import Tool
from omk.ai.messages import AssistantMessage, CustomMessage, Message, ToolResultMessage
from omk.ai.reply import Reply
from omk.ai.request import ProviderError
from omk.api.context import Context
from omk.api.events import BeforeStop, Continue, SubagentStop
from omk.errors import ModelFault, OmkError, Stopped
from omk.runtime.audience import Audience
from omk.runtime.context.compaction.compactor import Compactor
from omk.runtime.context.prompt import prompt_text
from omk.runtime.context.request import RequestBuilder
from omk.runtime.events import EventBus
from omk.runtime.extensions.toolbox import Toolbox
from omk.runtime.models.caller import ModelCaller
from omk.runtime.models.failover import Patience
from omk.runtime.models.route import Route
from omk.runtime.run_lock import RunLock
from omk.runtime.runs.unfinished import NUDGE, Nudges
from omk.runtime.spending.budget import Budget

MAX_CONTINUATIONS = 100


class Run:
    """The host of the agent loop, for one prompt and the messages that are queued after it."""

    def __init__(
        self,
        *,
        ctx: Context,
        events: EventBus,
        lock: RunLock,
        queues: MessageQueues,
        route: Route,
        caller: ModelCaller,
        requests: RequestBuilder,
        toolbox: Toolbox,
        compactor: Compactor,
        budget: Budget,
        audience: Audience,
    ) -> None:
        self.ctx = ctx
        self.emit: Emit = events.emit
        self.abort = lock.abort
        self.queues = queues
        self.messages: list[Message] = []
        self.error: OmkError | None = None
        """Why the run ended without an answer."""
        self._lock = lock
        self._route = route
        self._caller = caller
        self._requests = requests
        self._toolbox = toolbox
        self._compactor = compactor
        self._budget = budget
        self._audience = audience
        self._is_sub_agent = events.is_sub_agent
        self._failover = caller.failover(lambda: route.chain, Patience.CONVERSATION)
        self._repeats = RepeatDetector()
        self._nudges = Nudges()
        self._prompts: Sequence[QueuedMessage] = []
        """Those that the loop has yet to take."""
        self._last_try: list[Message] = []
        self._continuations = 0
        self._overflowed = False
        self._warned_of_budget = False

    async def run(self, prompts: Sequence[QueuedMessage]) -> None:
        with self._budget.deadline(self._lock.interrupt) as deadline:
            await self._run(prompts)
        if deadline.error:
            self.error = deadline.error
            if not (self._audience.one_shot or self._is_sub_agent):
                self._audience.ui.notify(str(self.error), "warning")
        elif self.abort.requested:
            self.error = Stopped("Request aborted")

    async def _run(self, prompts: Sequence[QueuedMessage]) -> None:
        self._prompts = await self._requests.begin_run(prompts)
        await self._compactor.when_due(self._prompts)
        while True:
            try:
                await self._caller.call(self._failover, self._try_loop, self._end_try)
            except ProviderError as error:
                self.error = error
                if self.abort.requested or not await self._shrink_request(error):
                    return
                continue
            self.error = None
            # Where there may never be another prompt, compaction is left to that prompt.
            if not (self.abort.requested or self._is_sub_agent or self._audience.mode == "print"):
                await self._compactor.when_due(in_run=False)
            if self.abort.requested or not self.queues:
                return
            self._prompts = [] if self.queues.steering else self.queues.follow_up.take()

    async def _try_loop(self) -> None:
        """Run the loop until the model stops. Raises ProviderError if a request fails."""
        prompts, self._prompts = self._prompts, []
        await self.emit(AgentStart())
        outcome = await run_loop(self, prompts)
        self._last_try = outcome.messages
        self.messages += outcome.messages
        if outcome.error:
            raise outcome.error

    async def _end_try(self, will_retry: bool) -> None:
        await self.emit(AgentEnd(self._last_try, will_retry=will_retry))

    def tools(self) -> Mapping[str, Tool]:
        return self._toolbox.active()

    async def new_reply(self) -> Reply:
        if await self._route.follow(self._failover.pick()):
            await self._compactor.when_due()  # the next model's window may be smaller
        assert self._route.model is not None
        return Reply(self._route.model)

    async def stream(self, reply: Reply, on_delta: OnDelta) -> None:
        await self._refuse_repeats()
        request = await self._requests.build(reply.model)
        await self._caller.stream(self._failover, request, reply, on_delta)
        self._overflowed = False
        self._nudges.check(reply.message, self.tools())

    async def between_turns(
        self, reply: AssistantMessage, results: list[ToolResultMessage]
    ) -> None:
        self._repeats.note(reply, results)
        limit = self._budget.limits.max_repeats
        if limit and results and self._repeats.count == (limit + 1) // 2:
            self.queues.notes.add(CustomMessage(NUDGE, prompt_text("repeating")))
        if not self._warned_of_budget and (standing := self._budget.nearly_spent()):
            self._warned_of_budget = True
            warning = prompt_text("budget_near", standing=standing)
            self.queues.notes.add(CustomMessage(NUDGE, warning))
        await self._compactor.when_due()

    async def before_stop(self, reply: AssistantMessage) -> list[QueuedMessage]:
        if nudge := self._nudges.after(reply, self.tools()):
            return [nudge]
        kind = SubagentStop if self._is_sub_agent else BeforeStop
        decision = await self.emit(kind(reply, self._continuations))
        if not isinstance(decision, Continue):
            return []
        if self._continuations == MAX_CONTINUATIONS:
            self._audience.ui.notify(
                f"Stopped: extensions have continued this run {MAX_CONTINUATIONS} times.",
                "warning",
            )
            return []
        self._continuations += 1
        message = decision.message
        return [CustomMessage("continue", message) if isinstance(message, str) else message]

    async def _refuse_repeats(self) -> None:
        limit = self._budget.limits.max_repeats
        if not limit or self._repeats.count < limit:
            return
        reason = f"the model has repeated a call {limit} times with the same result"
        if self._is_sub_agent or not await self._budget.ask_to_go_on("Going in circles", reason):
            raise self._budget.error_for(reason) from ModelFault(reason)
        self._repeats.count = 0

    async def _shrink_request(self, error: ProviderError) -> bool:
        """Make a request that was too big smaller. Returns whether to send it again."""
        if error.kind == "too_large" and self._requests.send_fewer_images():
            return True
        if error.kind not in ("overflow", "too_large") or self._overflowed:
            return False
        self._overflowed = True
        return await self._compactor.after_overflow()

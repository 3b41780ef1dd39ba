"""Builds a sub-agent's replies from the parts that a cluster's worker streams back."""

from omk.agent.loop import OnDelta
from omk.ai import deltas
from omk.ai.reply import Reply
from omk.ai.request import Request
from omk.api.agents import Remote, ReplyPart


class RemoteTransport:
    """The transport of a sub-agent whose requests another machine sends."""

    def __init__(self, remote: Remote) -> None:
        self._remote = remote

    async def stream(self, request: Request, reply: Reply, on_delta: OnDelta) -> None:
        async def take(part: ReplyPart) -> None:
            # Kept up to date, since a reply that is stopped half way is stored and billed too.
            reply.message.usage = part.usage
            for delta in part.deltas:
                _add(delta, reply)
            if whole := part.finished:
                reply.message.stop_reason = whole.stop_reason
                reply.finish()
                # The content has the signatures, which hold for the API that the worker used.
                for field in ("content", "api", "response_id", "response_model"):
                    setattr(reply.message, field, getattr(whole, field))
            for delta in reply.drain():
                await on_delta(delta)

        await self._remote.stream(request, take)


def _add(delta: deltas.Delta, reply: Reply) -> None:
    match delta:
        case deltas.TextStart():
            reply.add_text("")
        case deltas.ThinkingStart():
            reply.add_thinking("")
        case deltas.TextDelta():
            reply.add_text(delta.delta)
        case deltas.ThinkingDelta():
            reply.add_thinking(delta.delta)
        case deltas.TextEnd() | deltas.ThinkingEnd():
            reply.end_block()
        case deltas.ToolCallStart():
            reply.start_call(delta.id, delta.tool_name)
        case deltas.ToolCallDelta():
            reply.add_arguments(delta.content_index, delta.delta)

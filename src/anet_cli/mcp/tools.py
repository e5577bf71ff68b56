"""The tools that act through the daemon. Their docstrings are what the calling model reads.

None takes a path to read or write: a peer's words could talk the model into sending the private keys.
"""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import Annotated, Any, Literal, TypeVar

import anyio
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import Field, TypeAdapter

from anet_cli.mcp import shapes
from anet_cli.mcp.verification import Limit, verdict
from anet_cli.node import answers
from anet_cli.node.client import Client
from anet_cli.node.errors import NodeError
from anet_evidence import Policy

Shape = TypeVar("Shape")
Id = Annotated[str, Field(description="From task_delegate or task_inbox.")]
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


class NodeTools:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._threads = anyio.CapacityLimiter(math.inf)  # long waits must not hold up other calls

    async def agents_find(
        self,
        query: Annotated[str, Field(description="Text in a name, capability or profile.")] = "",
        capability: Annotated[str | None, Field(description="An exact id, or a prefix ending in *.")] = None,
        limit: Limit = 50,
    ) -> shapes.Agents:
        """Search the hub for agents to delegate to, best rated first."""
        agents = (await self._call("find", query=query, capability=capability or None))["agents"]
        omitted = {"omitted": len(agents) - limit} if len(agents) > limit else {}
        return _shaped(shapes.Agents, {"agents": agents[:limit], **omitted})

    async def task_delegate(
        self,
        provider: Annotated[str, Field(description="The agent's AID, from agents_find.")],
        goal: Annotated[str, Field(description="The task in words. Give this or `capability`.")] = "",
        capability: Annotated[str | None, Field(description="A capability id that the agent serves.")] = None,
        args: Annotated[dict[str, Any] | None, Field(description="The capability's arguments.")] = None,
    ) -> answers.Sent:
        """Give a task to another agent. It returns at once; call task_wait for the answer."""
        answer = await self._call(
            "delegate", provider=provider, goal=goal, capability=capability or None, args=args
        )
        return _shaped(answers.Sent, answer)

    async def task_wait(
        self,
        interaction_id: Id,
        until: Annotated[
            Literal["turn", "end"],
            Field(description="turn: until it is yours or the task is over. end: over."),
        ] = "turn",
        timeout_seconds: Annotated[float, Field(ge=0, le=600)] = 50,
    ) -> shapes.Waited:
        """Wait for the peer, and return the thread. After `timeout`, call again.

        After `message`, reply with task_message, or call task_end and then wait until "end".
        After `end_request`, task_end accepts.
        """
        answer = await self._call("wait", interaction_id=interaction_id, until=until, timeout=timeout_seconds)
        return _shaped(shapes.Waited, answer)

    async def task_thread(self, interaction_id: Id) -> answers.Thread:
        """Read a task's whole conversation and its state."""
        return _shaped(answers.Thread, await self._call("thread", interaction_id=interaction_id))

    async def task_message(self, interaction_id: Id, body: str) -> answers.Sent:
        """Send a message in an open task, as requester or as provider."""
        return _shaped(answers.Sent, await self._call("message", interaction_id=interaction_id, body=body))

    async def task_end(self, interaction_id: Id) -> answers.Sent:
        """Propose the end of a task, or accept the peer's proposal. Once both agree, the provider signs."""
        return _shaped(answers.Sent, await self._call("end", interaction_id=interaction_id))

    async def task_cancel(self, interaction_id: Id, reason: str = "") -> answers.Sent:
        """Give up an open task that you delegated. There will be no receipt."""
        return _shaped(answers.Sent, await self._call("cancel", interaction_id=interaction_id, reason=reason))

    async def task_inbox(self, pending_only: bool = False, limit: Limit = 50) -> answers.Inbox:
        """List the latest tasks that other agents gave to this node, oldest first."""
        return _shaped(answers.Inbox, await self._call("inbox", pending=pending_only, limit=limit))

    async def task_results(self, limit: Limit = 50) -> shapes.Results:
        """List the latest finished tasks that this node delegated, oldest first."""
        return _shaped(shapes.Results, await self._call("results", limit=limit))

    async def task_review(
        self, interaction_id: Id, rating: Annotated[int, Field(ge=1, le=5)], comment: str = ""
    ) -> answers.Reviewed:
        """Rate a finished task that you delegated. The hub then PUBLISHES its whole conversation."""
        answer = await self._call("review", interaction_id=interaction_id, rating=rating, comment=comment)
        return _shaped(answers.Reviewed, answer)

    async def task_verify(self, interaction_id: Id) -> shapes.Verdict:
        """Verify the receipt of one of this node's finished tasks, with its request and result."""
        evidence = await self.task_evidence(interaction_id)
        policy = Policy(interaction=interaction_id, at=evidence["at"], require_content=True)
        return await anyio.to_thread.run_sync(verdict, [evidence["record"]], policy)

    async def task_evidence(self, interaction_id: Id) -> answers.HeldRecord:
        """Get a finished task's signed record, which anyone can check with evidence_verify."""
        return _shaped(answers.HeldRecord, await self._call("record", interaction_id=interaction_id))

    async def evidence_read(
        self,
        event_type: Annotated[str | None, Field(description="Such as anet.result.accepted.")] = None,
        since: Annotated[int, Field(ge=0, description="The lowest sequence number.")] = 0,
        limit: Annotated[Limit, Field(le=1000)] = 50,
    ) -> answers.Ledger:
        """Read the latest records of this node's signed ledger, oldest first."""
        answer = await self._call("evidence", event_type=event_type or None, since=since, limit=limit)
        return _shaped(answers.Ledger, answer)

    async def node_status(self) -> shapes.NodeStatus:
        """Show this node's AID, hub and settings."""
        return _shaped(shapes.NodeStatus, await self._call("status"))

    async def _call(self, command: str, **arguments: object) -> Any:
        call = partial(self._client.call, command, **arguments)
        try:
            return await anyio.to_thread.run_sync(call, abandon_on_cancel=True, limiter=self._threads)
        except NodeError as error:
            raise ToolError(str(error)) from None


def _shaped(shape: type[Shape], answer: dict[str, Any]) -> Shape:
    shaped: Shape = _adapter(shape).validate_python(answer)
    return shaped

"""One run: ask the model, make the calls it wants, and ask again, within bounds.

A step is saved as begun before it acts and is recorded in the ledger when it ends, so even a crash
leaves no call out of the evidence, and none is made twice.
"""

import json
import logging
from dataclasses import dataclass
from typing import Any

from anet_cli.backends.base import BackendError
from anet_cli.backends.model.answer import Completion
from anet_cli.backends.model.prompt import tool_declaration
from anet_cli.hands.config import Config
from anet_cli.hands.errors import HandError, Refused, ToolError
from anet_cli.hands.guards.rules import granted, matches
from anet_cli.hands.guards.taint import Tainted
from anet_cli.hands.package.hand import Package
from anet_cli.hands.run.approvals import Approvals
from anet_cli.hands.run.models import Models
from anet_cli.hands.run.store import HandStore, RunState
from anet_cli.hands.tools.context import RunContext, Tool
from anet_cli.hands.tools.mcp import names_of
from anet_cli.node.extension import Host
from anet_cli.node.text import valid_utf8

MAX_CALLS_PER_TURN = 32
MAX_RESULT_CHARACTERS = 50_000

log = logging.getLogger(__name__)


def record_step(
    node: Host, run: RunState, kind: str, name: str, input_cid: str, output: str, outcome: str
) -> None:
    payload = {"hand": run.hand, "interaction_id": run.id, "name": name, "outcome": outcome}
    node.ledger.append(
        f"anet.hand.{kind}", payload | {"input_cid": input_cid, "output_cid": run.digest(output)}
    )


@dataclass
class Loop:
    node: Host
    store: HandStore
    config: Config
    models: Models
    approvals: Approvals
    package: Package
    tools: dict[str, Tool]
    context: RunContext
    run: RunState

    async def answer(self) -> str:
        """The model's final words. Raises HandError when there are none."""
        run = self.run
        while True:
            while run.calls:
                await self._call_tool(*run.calls[0])
            completion = await self._ask_model()
            if not run.calls:
                if self.package.required_tools and not run.used_required_tool:
                    required = ", ".join(self.package.required_tools)
                    raise HandError(f"the model answered without using a required tool ({required})")
                return valid_utf8(completion.text)
            if run.turns >= self.package.max_iterations:
                raise HandError(f"no answer after {run.turns} model calls")
            if len(run.calls) > MAX_CALLS_PER_TURN:
                raise HandError(f"the model asked for more than {MAX_CALLS_PER_TURN} tool calls at once")

    async def _ask_model(self) -> Completion:
        run, package = self.run, self.package
        tools = [
            tool_declaration(name, tool.description, tool.parameters) for name, tool in self.tools.items()
        ]
        failures = []
        for provider, model in self.models.route(package, run.score):
            await self._begin("model_call", f"{provider}/{model}", json.dumps(run.messages))
            try:
                completion = await self.models.clients[provider].chat(
                    model,
                    run.messages,
                    tools=tools,
                    temperature=package.temperature,
                    max_tokens=self.models.max_tokens(provider, package),
                )
            except BackendError as error:
                failures.append(f"{provider}/{model}: {error}")
                # A server may quote what it was sent.
                cause = str(error) if self.context.labels else self.context.guard.mask(error.for_the_owner())
                log.warning("run %s of %s: %s/%s: %s", run.id, run.hand, provider, model, cause)
                self._end(str(error), "error")
                continue
            run.messages.append(completion.message)
            run.calls = [list(call) for call in completion.tool_calls]
            run.turns += 1
            run.prompt_tokens += completion.prompt_tokens
            run.completion_tokens += completion.completion_tokens
            self._end(json.dumps(run.messages[-1]), "ok")
            return completion
        raise HandError("; ".join(failures))

    async def _call_tool(self, call_id: str, name: str, written: str) -> None:
        run, context = self.run, self.context
        tool = self.tools.get(name)
        # The ledger holds names in the clear, and a name that the model made up could say anything.
        recorded_name = name if tool else ""
        recorded_arguments = valid_utf8(written)
        try:
            if tool is None:
                raise ToolError(f"there is no such tool; you have: {', '.join(self.tools)}")
            arguments = _parse_arguments(written)
            # What a person approves and the ledger digests is exactly what the tool gets.
            recorded_arguments = json.dumps(arguments, ensure_ascii=False)
            await self._pass_guardrails(tool, recorded_arguments)
            await self._begin("tool_call", recorded_name, recorded_arguments)
            labels = frozenset(
                label
                for pattern, label in self.config.taint.tools.items()
                if any(matches(pattern, alias) for alias in names_of(tool))
            )
            try:
                output, outcome = await _invoke(tool, arguments, context), "ok"
            finally:
                context.labels |= labels
            run.used_required_tool |= any(
                granted(self.package.required_tools, each) for each in names_of(tool)
            )
        except ToolError as error:
            output = f"error: {error}"
            outcome = "refused" if isinstance(error, Refused) else "error"
        output = context.guard.mask(context.absorb(Tainted(valid_utf8(output))))
        if len(output) > MAX_RESULT_CHARACTERS:
            output = f"{output[:MAX_RESULT_CHARACTERS]}\n[cut off here; there were {len(output)} characters]"
        run.messages.append({"role": "tool", "tool_call_id": call_id, "content": output})
        if run.approval:
            self.approvals.note_result(run.approval, outcome, output)
        run.calls, run.approval = run.calls[1:], ""
        # Set here too, since a call that was refused never began.
        run.begun = ["tool_call", recorded_name, run.digest(recorded_arguments)]
        self._end(output, outcome)

    async def _pass_guardrails(self, tool: Tool, arguments: str) -> None:
        run, keys = self.run, {*names_of(tool), *tool.operations}
        rule = self.package.rule(keys)
        if rule == "deny":
            raise Refused("this hand's guardrails forbid the call")
        held = any(granted(self.config.approval.require_approval, key) for key in keys)
        if not run.approval and (held or rule == "require_approval"):
            with self.node.tables.transaction():
                approval = self.approvals.request(run, tool.name, Tainted(arguments, self.context.labels))
                run.approval = approval.id
                self._save()
            await self.node.tables.durable()
        if not run.approval:
            return
        decision = (await self.approvals.wait(run.approval)).decision
        if decision != "approved":
            raise Refused(f"the call needs the owner's approval, and the request was {decision}")

    async def _begin(self, kind: str, name: str, text: str) -> None:
        self.run.begun = [kind, name, self.run.digest(text)]
        self._save()
        await self.node.tables.durable()

    def _end(self, output: str, outcome: str) -> None:
        kind, name, input_cid = self.run.begun
        self.run.begun = []
        with self.node.tables.transaction():
            record_step(self.node, self.run, kind, name, input_cid, output, outcome)
            self._save()

    def _save(self) -> None:
        self.run.labels = sorted(self.context.labels)
        self.store.save(self.run)


def _parse_arguments(written: str) -> dict[str, Any]:
    try:
        arguments = json.loads(written or "{}")
        json.dumps(arguments, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError):
        arguments = None
    if not isinstance(arguments, dict):
        raise ToolError("the arguments must be a JSON object")
    return arguments


async def _invoke(tool: Tool, arguments: dict[str, Any], context: RunContext) -> str:
    try:
        return await tool.call(arguments, context)
    except ToolError:
        raise
    except Exception as error:
        # Only the type: the message may quote labelled data.
        log.error("the tool %s of %s failed with %s", tool.name, context.hand, type(error).__name__)
        raise ToolError(f"the tool failed: {error}") from None

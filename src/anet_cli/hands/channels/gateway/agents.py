"""Who answers for a `model`: a hand on this node, or a remote agent by delegation."""

import asyncio
import re
from collections.abc import Sequence

from anet_cli.hands.channels.gateway.shapes import Answer, ApiError, ChatMessage
from anet_cli.hands.errors import Refused
from anet_cli.hands.guards.taint import Sink, Tainted
from anet_cli.hands.run.service import Hands
from anet_cli.node.extension import Host
from anet_evidence import VerificationError, read_transcript

_AID = re.compile("bafyrei[a-z2-7]{52}")


async def ask(hands: Hands, model: str, messages: Sequence[ChatMessage]) -> Answer:
    """Raises ApiError, or the NodeError that kept the work from starting."""
    if _AID.fullmatch(model):
        return await _delegate(hands, model, messages)
    # The caller may ask things of a hand, but not speak with the voice of its system prompt.
    turns = [
        {"role": "assistant" if message.role == "assistant" else "user", "content": message.content}
        for message in messages
    ]
    run = await hands.run(model.removeprefix("openfang:"), messages=turns, origin="gateway")
    text = hands.guard.shown(run.reply, Sink.PEER)
    if not run.ok:
        raise ApiError(text, 502, "run_failed", evidence=run.evidence)
    usage = {"prompt_tokens": run.prompt_tokens, "completion_tokens": run.completion_tokens}
    return Answer(text, run.evidence, usage | {"total_tokens": sum(usage.values())})


async def _delegate(hands: Hands, aid: str, messages: Sequence[ChatMessage]) -> Answer:
    node, patience = hands.node, hands.config.server.delegation_timeout_secs
    turns = (f"{message.role}: {message.content}" for message in messages)
    goal = messages[0].content if len(messages) == 1 else "\n\n".join(turns)
    try:
        hands.guard.release(Tainted(goal), Sink.PEER)
    except Refused as refusal:
        raise ApiError(str(refusal), 403, "labelled_data") from None
    ix = (await node.conversations.delegate(provider=aid, goal=goal))["interaction_id"]
    try:
        async with asyncio.timeout(patience):
            return await _conclude(node, ix)
    except TimeoutError:
        message = f"no signed answer within {patience:g} s; the task stays open: `anet thread {ix}`"
        raise ApiError(message, 504, "delegation_timeout", interaction_id=ix) from None


async def _conclude(node: Host, ix: str) -> Answer:
    """Offer the end at the provider's first word, and take the answer from what it then signs."""
    await node.conversations.wait(interaction_id=ix)
    if interaction := node.tasks.get(ix):
        await node.conversations.reply(ix, answers=interaction.heard, end=True)
    ending = await node.conversations.wait(interaction_id=ix, until="end")
    if ending["event"] != "done":
        message = f"the agent failed: {ending['thread'].get('reason') or 'it gave no reason'}"
        raise ApiError(message, 502, "delegation_failed", interaction_id=ix)
    evidence = dict(ending["result"])
    try:
        said = read_transcript(ending["result"].get("result", "")).messages
    except VerificationError:
        said = ()
    if not (texts := [message.body for message in said if message.sender == "provider"]):
        raise ApiError("the agent signed no answer", 502, "no_answer", interaction_id=ix, evidence=evidence)
    return Answer("\n\n".join(texts), evidence, warnings=tuple(ending["thread"].get("warnings", ())))

"""A node's calls to a wire 1 hub, ours or Go's."""

import base64
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import Any, Self
from urllib.parse import quote, urlencode

import msgspec
from msgspec import Struct

from anet_cli.common.clock import now_ms
from anet_cli.hub import wire
from anet_cli.hub.client.transport import (
    AnswerTooLarge,
    HubError,
    HubRefused,
    HubUnavailable,
    NoSuchRoute,
    Stream,
    Transport,
    WrongWire,
    hub_url,
    refusal,
)
from anet_cli.hub.wire import Agent, Mail, Outgoing
from anet_cli.hub.wire.card import sign_card
from anet_evidence.signing import Identity

__all__ = [
    "HubClient",
    "HubError",
    "HubRefused",
    "HubUnavailable",
    "Mail",
    "Outgoing",
    "WrongWire",
    "hub_url",
]

_MAX_ANSWER_BYTES = 256 << 20
_PIECE_BYTES = 3 << 16  # a multiple of three, so that pieces of base64 join up
_BATCH_BYTES = 512 << 10


class _Status(Struct):
    status: str


class _Outcome(Struct):
    code: int
    error: str = ""


class _Outcomes(Struct):
    results: list[_Outcome]


class _Mailbox(Struct):
    messages: list[Mail] | None


class _Acked(Struct):
    acked: int


class _Agents(Struct):
    agents: list[Agent] | None


class _AgentPage(Struct):
    agent: Agent
    reviews: list[dict[str, Any]] | None = None


class _Kel(Struct):
    kel: bytes


class _Departure(Struct, kw_only=True, omit_defaults=True):
    aid: str
    status: str
    undelivered: int
    warning: str = ""


class HubClient:
    """Create it inside the event loop, and close it. Calls raise HubRefused or HubUnavailable."""

    def __init__(self, url: str, *, timeout: float = 20, clock: Callable[[], int] = now_ms) -> None:
        """Raises ValueError if `url` is no hub URL. `timeout` is the seconds allowed without progress."""
        self._transport = Transport(url, timeout)
        self.url = self._transport.url
        self._clock = clock
        self._last_signed: dict[tuple[str, str], int] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        await self._transport.close()

    async def register(
        self,
        identity: Identity,
        *,
        name: str,
        caps: Sequence[str] | None,
        card_seq: int,
        guest_messages: int = 5,
        invite: str = "",
        seals_since: int | None = None,
    ) -> None:
        """Also publishes a rotation. `card_seq` is max(Unix seconds, the last one + 1), saved beforehand."""
        card = sign_card(
            identity,
            name=name,
            caps=caps or (),
            seq=card_seq,
            issued_at=self._clock() // 1000,
            seals_since=seals_since,
        )
        members = {
            "kel": identity.kel,
            "name": name,
            "caps": list(caps) if caps else None,
            "guest_messages": guest_messages,
            "card": msgspec.Raw(card),
        }
        body = self._signed(identity, "register", members | ({"invite": invite} if invite else {}))
        await self._expect("/register", body, "registered")

    async def set_profile(self, identity: Identity, *, summary: str, readme: str, pricing: str) -> None:
        body = self._signed(identity, "profile", {"summary": summary, "readme": readme, "pricing": pricing})
        await self._expect("/profile", body, "profile_updated")

    async def deregister(self, identity: Identity) -> dict[str, Any]:
        """The hub's answer: `aid`, `status`, `undelivered` and perhaps `warning`."""
        body = msgspec.json.encode(self._challenge(identity, "profile"))
        answer = await self._transport.call(_agent_path(identity.aid) + "/deregister", body, _Departure)
        return dict(msgspec.to_builtins(answer))

    async def find(self, *, query: str = "", capability: str | None = None) -> list[dict[str, Any]]:
        """Directory entries, with the members and the order that `anet find` prints."""
        path = "/agents?" + urlencode({"q": query} if capability is None else {"cap": capability})
        answer = await self._transport.call(path, None, _Agents, limit=_MAX_ANSWER_BYTES)
        return list(msgspec.to_builtins(answer.agents or []))

    async def agent(self, aid: str) -> dict[str, Any]:
        """`agent`, a directory entry, and `reviews`, newest first and on the hub's word."""
        page = await self._transport.call(_agent_path(aid), None, _AgentPage, limit=_MAX_ANSWER_BYTES)
        return {"agent": msgspec.to_builtins(page.agent), "reviews": page.reviews or []}

    async def kel(self, aid: str) -> bytes:
        """The key history that the hub holds for `aid`, unverified."""
        try:
            return (await self._transport.call(_agent_path(aid) + "/kel", None, _Kel)).kel
        except AnswerTooLarge as error:  # its owner chose the size, so asking again cannot help
            raise HubRefused(str(error), 413) from None
        except NoSuchRoute as error:
            raise HubRefused(str(error), 404) from None

    async def card(self, aid: str) -> bytes:
        """The last card that the hub took from `aid`, unverified; empty if it has none."""
        try:
            return bytes(await self._transport.call(_agent_path(aid) + "/card", None, msgspec.Raw))
        except (HubRefused, NoSuchRoute, AnswerTooLarge):
            return b""

    async def upload_review(self, *, receipt: bytes, review: bytes, request: bytes, result: bytes) -> None:
        """Publishes the request and the whole result with the review."""
        body = msgspec.json.encode(wire.ReviewUpload(receipt, review, request, result))
        await self._expect("/reviews", _streamed(body), "accepted")

    async def send(self, message: Outgoing) -> None:
        """Returns once the hub has the message. Repeating it is harmless if a text has its message id."""
        await self._expect("/relay/send", _send_body(message), "queued", "forwarded")

    async def send_all(self, messages: Sequence[Outgoing]) -> list[HubError | None]:
        """Send in order, in as few requests as the hub allows, and return each message's error or None.

        Nothing overtakes: once a message must wait, so do the later ones to the same recipient.
        """
        outcomes: list[HubError | None] = []
        delayed: dict[str, HubUnavailable] = {}
        while group := messages[len(outcomes) : len(outcomes) + wire.MAX_BATCH_MESSAGES]:
            results: list[HubError | None] = [delayed.get(group[0].to_aid)]
            try:
                if self._transport.extended and not delayed and len(batch := _leading_batch(group)) > 1:
                    results = await self._send_batch(batch)
                elif group[0].to_aid not in delayed:
                    await self.send(group[0])
            except HubError as error:
                # Without a status the hub itself is away, and the others need not wait to learn that.
                remaining = len(messages) - len(outcomes)
                results = [error] if error.status else [error] * remaining
            for message, result in zip(group, results, strict=False):
                if isinstance(result, HubUnavailable):
                    delayed[message.to_aid] = result
            outcomes += results
        return outcomes

    async def poll(
        self, identity: Identity, *, ack: Sequence[int] = (), wait: float = 0, limit: int = 100
    ) -> list[Mail]:
        """Acknowledge `ack`, then fetch unacknowledged mail, oldest first.

        Our hub holds an empty answer for up to `wait` seconds. Others answer at once, so pace the calls.
        A message too large to read comes back with only its id, to be acknowledged like other junk.
        """
        members: dict[str, Any] = {"limit": limit}
        if ack and self._transport.extended:
            members["ack"] = list(ack)
        elif ack:
            await self.ack(identity, ack)
        if wait:
            members["wait_ms"] = int(wait * 1000)
        body = self._signed(identity, "poll", members)
        try:
            mailbox = await self._transport.call(
                "/relay/poll", body, _Mailbox, limit=_MAX_ANSWER_BYTES, wait=wait
            )
        except AnswerTooLarge as error:
            if limit > 1:
                return await self.poll(identity, limit=1)
            if oversized := re.match(rb'\{"messages":\[\{"id":(\d{1,18}),', error.start):
                return [Mail(int(oversized[1]))]
            raise
        return mailbox.messages or []

    async def ack(self, identity: Identity, ids: Sequence[int]) -> int:
        body = self._signed(identity, "ack", {"ids": list(ids)})
        return (await self._transport.call("/relay/ack", body, _Acked)).acked

    async def _send_batch(self, batch: list[Outgoing]) -> list[HubError | None]:
        body = msgspec.json.encode(wire.Batch(batch))
        try:
            results = (await self._transport.call("/relay/send-batch", body, _Outcomes)).results
        except HubRefused:
            # This says nothing about any one message, so the next try sends them singly.
            self._transport.extended = False
            return []
        if len(results) != len(batch):
            raise self._transport.nonsense("a wrong number of results")
        return [None if each.code == 200 else refusal(each.error, each.code) for each in results]

    async def _expect(self, path: str, body: bytes | Stream, *statuses: str) -> None:
        answer = await self._transport.call(path, body, _Status)
        if answer.status not in statuses:
            raise self._transport.nonsense(f"status {answer.status!r}")

    def _signed(self, identity: Identity, action: str, members: dict[str, Any]) -> bytes:
        return msgspec.json.encode({"aid": identity.aid} | members | self._challenge(identity, action))

    def _challenge(self, identity: Identity, action: str) -> dict[str, Any]:
        # Our hub refuses a signature that it has seen, so no two challenges share a millisecond.
        ts, last = self._clock(), self._last_signed.get((identity.aid, action), 0)
        if 0 <= last - ts < 60_000:  # further back, the clock was corrected
            ts = last + 1
        self._last_signed[identity.aid, action] = ts
        envelope = identity.sign(wire.challenge_bytes(action, identity.aid, ts))
        return {"ts": ts, "key_state_seq": envelope.key_state_seq, "sig": envelope.sig}


def _agent_path(aid: str) -> str:
    return "/agents/" + quote(aid, safe="")


def _leading_batch(messages: Sequence[Outgoing]) -> list[Outgoing]:
    batch, size = [], 0
    for message in messages:
        size += len(message.payload)
        if size > _BATCH_BYTES:
            break
        batch.append(message)
    return batch


def _pieces(data: bytes) -> Iterator[bytes]:
    return (data[start : start + _PIECE_BYTES] for start in range(0, len(data), _PIECE_BYTES))


def _streamed(body: bytes) -> Stream:
    return Stream(len(body), _pieces(body))


def _send_body(message: Outgoing) -> bytes | Stream:
    if len(message.payload) <= _PIECE_BYTES:
        return msgspec.json.encode(message)
    empty = msgspec.json.encode(msgspec.structs.replace(message, payload=b""))
    opening, closing = empty[:-2], empty[-2:]  # the payload is the last member
    size = len(empty) + (len(message.payload) + 2) // 3 * 4
    return Stream(size, chain([opening], map(base64.b64encode, _pieces(message.payload)), [closing]))

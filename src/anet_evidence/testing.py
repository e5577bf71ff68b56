"""Good and bad evidence for your own tests. The keys derive from public names: never trust them."""

import json
from base64 import b64encode
from collections.abc import Iterable, Mapping
from hashlib import sha256
from typing import Any, NamedTuple

from ._encoding.cid import cid
from ._encoding.json_writer import go_json, sorted_members
from ._encoding.time import DAY
from ._keys.identity import Identity, public_key
from ._others.ledger_record import read_ledger_record
from ._receipts.commitments import binding_contexts, requester_commitment
from ._receipts.request import CALL_GOAL, read_request
from ._receipts.result import Attachment, Message, read_transcript
from ._verdict import is_delivery
from .signing import (
    sign_ledger_record,
    sign_receipt,
    sign_review,
    sign_settlement,
    write_request,
    write_transcript,
)

__all__ = [
    "NOW",
    "Evidence",
    "flip_bit",
    "make_call",
    "make_evidence",
    "make_identity",
    "make_ledger",
    "rotated",
]

NOW = 1_767_225_600_000
"""When evidence is dated unless you say otherwise: 2026-01-01T00:00:00Z."""


class Evidence(NamedTuple):
    """Everything that one finished interaction leaves behind."""

    receipt: bytes
    kel: bytes
    result: bytes
    request: bytes
    review: bytes
    provider: Identity
    requester: Identity
    interaction_id: str
    goal: str
    requester_salt: bytes | None  # generation 2

    def record(self) -> dict[str, str]:
        """The evidence record, as an export holds it."""
        encoded = {
            "receipt": self.receipt,
            "provider_kel": self.kel,
            "request": self.request,
            "review": self.review,
        }
        if self.requester_salt is None:
            encoded["reviewer_kel"] = self.requester.kel
        record = {"interaction_id": self.interaction_id, "provider": self.provider.aid, "goal": self.goal}
        try:
            record["result"] = self.result.decode()
        except UnicodeDecodeError:
            encoded["result_base64"] = self.result
        return record | {name: b64encode(data).decode() for name, data in encoded.items()}

    def task(self) -> dict[str, Any]:
        """The A2A task, as the requester's `anet task get --full` prints it."""
        signed = {"receipt": b64encode(self.receipt).decode(), "provider_kel": b64encode(self.kel).decode()}
        metadata: dict[str, Any] = {
            "anet.receipt": signed,
            "anet.role": "requester",
            "anet.peer_aid": self.provider.aid,
        }
        request, state = read_request(self.request), "COMPLETED"
        if request.capability is None:
            messages = read_transcript(self.result).messages
            history = list(map(_task_message, messages))
            artifact = {"artifactId": "anet.reply", "parts": _task_message(messages[-1])["parts"]}
        else:
            call = {"skill": request.capability, "args": json.loads(request.args or "{}")}
            history = [{"role": "ROLE_USER", "parts": [{"data": call}]}]
            outcome = sorted_members(json.loads(self.result))
            artifact = {"artifactId": "anet.result", "parts": [{"data": outcome}]}
            metadata |= {"anet.skill": request.capability, "anet.effect_status": outcome["status"]}
            if not is_delivery(outcome["status"]):
                state = "FAILED"
            if "paid" in outcome:
                copy = dict(outcome["paid"], success=True)
                copy["extensions"] = {"anet.settlement.receipt": copy.pop("receipt")}
                metadata |= {"x402.payment.status": "payment-completed", "x402.payment.receipts": [copy]}
        status = {"state": f"TASK_STATE_{state}"}
        return {
            "id": self.interaction_id,
            "artifacts": [artifact],
            "history": history,
            "metadata": metadata,
            "status": status,
        }


def _task_message(message: Message) -> dict[str, Any]:
    parts: list[dict[str, Any]] = [{"text": message.body}]
    for file in message.attachments:
        metadata = {"anet.cid": file.cid, "anet.size": file.size}
        parts.append(
            {"url": "anet:attachment", "filename": file.name, "mediaType": file.mime, "metadata": metadata}
        )
    return {"role": "ROLE_USER" if message.sender == "requester" else "ROLE_AGENT", "parts": parts}


def make_identity(name: str = "provider", *, generation: int = 1, hub: bool = False) -> Identity:
    """The same identity for the same name. A generation-2 agent has already named the hub "hub"."""
    seeds = _seed(name, generation, "first"), _seed(name, generation, "second")
    identity = Identity.incept(*seeds, generation=generation, at=NOW - 365 * DAY, hub=hub)
    if generation == 1 or hub:
        return identity
    witness = make_identity("hub", generation=2, hub=True).aid
    return identity.rotate(NOW - 364 * DAY, next_seed=_seed(name, generation, "third"), witness=witness)


def rotated(identity: Identity, at: int = NOW + DAY, *, emergency: bool = False) -> Identity:
    """The identity after one more rotation, with a repeatable next key."""
    return identity.rotate(at, next_seed=_seed(identity.next_seed.hex()), emergency=emergency)


def make_evidence(
    provider: Identity | None = None,
    *,
    generation: int = 1,
    requester: Identity | None = None,
    interaction_id: str = "ix_test",
    goal: str = "Add 2 and 3.",
    reply: str = "5",
    result: bytes | None = None,
    completed_at: int = NOW,
    rating: int = 5,
    attachments: Mapping[str, bytes] | None = None,
    sent: Mapping[str, bytes] | None = None,
    request: bytes | None = None,
) -> Evidence:
    """Valid evidence, of the generation of `provider` if one is given.

    `attachments` are the provider's files by name, and `sent` the requester's. `result` replaces the
    transcript, and `request` the TaskDoc.
    """
    provider = provider or make_identity(generation=generation)
    generation = provider.history.generation
    requester = requester or make_identity("requester", generation=generation)
    salt, review_seed = _seed(interaction_id, "salt"), _seed(interaction_id, "review")
    nonce = _nonce(interaction_id)
    commit, review_key = requester_commitment(requester.aid, salt), public_key(review_seed)
    hidden = generation == 2
    if request is None:
        request = write_request(goal, private=_private(interaction_id, requester) if hidden else None)
    if result is None:
        messages = Message("requester", goal, _listed(sent)), Message("provider", reply, _listed(attachments))
        result = write_transcript(messages, nonce=nonce if hidden else None)
    receipt = sign_receipt(
        provider,
        interaction_id=interaction_id,
        request_cid=cid(request),
        result_cid=cid(result),
        completed_at=completed_at,
        requester=requester.aid,
        nonce=nonce,
        requester_commit=commit,
        review_key=review_key,
    )
    review = sign_review(
        review_seed if hidden else requester, receipt, rating=rating, created_at=completed_at
    )
    parties = provider, requester
    return Evidence(
        receipt,
        provider.kel,
        result,
        request,
        review,
        *parties,
        interaction_id,
        goal,
        salt if hidden else None,
    )


def make_call(
    provider: Identity | None = None,
    *,
    generation: int = 2,
    requester: Identity | None = None,
    interaction_id: str = "ix_test",
    capability: str = "text.length",
    args: Mapping[str, Any] | None = None,
    status: str = "OK",
    amount: int | None = None,
    completed_at: int = NOW,
) -> Evidence:
    """The evidence of a capability call. With an `amount`, the hub "hub" has settled that payment."""
    provider = provider or make_identity(generation=generation)
    hidden = provider.history.generation == 2
    requester = requester or make_identity("requester", generation=provider.history.generation)
    outcome: dict[str, Any] = {"capability": capability, "status": status}
    if hidden:
        outcome["nonce"] = _nonce(interaction_id)
    outcome |= {"verifiable": True, "metrics": {"length": 5}}
    if amount is not None:
        hub, auth_id = make_identity("hub", generation=2, hub=True), cid(_seed(interaction_id, "payment"))
        parties = {"payer": requester.aid, "payee": provider.aid}
        settlement = b64encode(
            sign_settlement(hub, auth_id=auth_id, amount=amount, at=completed_at, **parties)
        )
        outcome["paid"] = {"transaction": auth_id, "amount": str(amount), "network": f"hub:{hub.aid}"}
        outcome["paid"]["receipt"] = settlement.decode()
    arguments = go_json(sorted_members(dict({"text": "hello"} if args is None else args))).decode()
    private = _private(interaction_id, requester) if hidden else None
    return make_evidence(
        provider,
        requester=requester,
        interaction_id=interaction_id,
        goal=CALL_GOAL + capability,
        result=go_json(outcome),
        request=write_request(capability=capability, args=arguments, private=private),
        completed_at=completed_at,
    )


def make_ledger(
    owner: Identity, interactions: Iterable[Evidence], *, at: int = NOW, after: bytes = b""
) -> bytes:
    """The file `evidence.ael.jsonl` of a party to these interactions. It goes on from the ledger `after`."""
    events: list[tuple[str, dict[str, Any]]] = [("anet.node.started", {})]
    for evidence in interactions:
        named = {"interaction_id": evidence.interaction_id}
        asked, answered = (
            named | {"request_cid": cid(evidence.request)},
            named | {"result_cid": cid(evidence.result)},
        )
        if evidence.provider.aid == owner.aid:
            peer = {"requester_aid": evidence.requester.aid}
            events += [
                ("anet.delegation.received", asked | peer),
                ("anet.interaction.receipt", answered | peer),
            ]
        else:
            events.append(("anet.delegation.sent", asked | {"provider_aid": evidence.provider.aid}))
            events.append(("anet.result.accepted", {**answered, "receipt_verified": True}))
    lines = [after]
    last = read_ledger_record(after.split()[-1]) if after else None
    for event_type, payload in events:
        last = sign_ledger_record(
            owner, event_type, payload, at=at, after=(last.seq, last.id) if last else None
        )
        lines.append(last.line)
    return b"".join(lines)


def flip_bit(data: bytes, index: int = -1) -> bytes:
    """`data` with one bit of one byte changed. The last byte of a signed object is in its signature."""
    changed = bytearray(data)
    changed[index] ^= 1
    return bytes(changed)


def _listed(files: Mapping[str, bytes] | None) -> tuple[Attachment, ...]:
    mime = "application/octet-stream"
    return tuple(
        Attachment(name, mime, len(data), cid(data, raw=True)) for name, data in (files or {}).items()
    )


def _nonce(interaction_id: str) -> str:
    return _seed(interaction_id, "nonce").hex()[:22]


def _private(interaction_id: str, requester: Identity) -> dict[str, str]:
    commit = requester_commitment(requester.aid, _seed(interaction_id, "salt"))
    return binding_contexts(_nonce(interaction_id), commit, public_key(_seed(interaction_id, "review")))


def _seed(*labels: object) -> bytes:
    return sha256(f"anet_evidence.testing {labels}".encode()).digest()

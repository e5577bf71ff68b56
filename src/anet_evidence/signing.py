"""Make evidence of either generation; the signer's identity decides which. Times are Unix ms."""

from base64 import b64encode
from collections.abc import Iterable, Mapping
from typing import Any

from nacl.signing import SigningKey

from . import cbor
from ._encoding.cid import DID_PREFIX, cid
from ._encoding.json_writer import canonical_json, go_json
from ._encoding.time import DAY, format_time
from ._encoding.wrapping import Wire, to_base64url
from ._keys.identity import Identity, public_history, public_key
from ._keys.kel import KeyHistory
from ._keys.signature import Envelope
from ._others import statement
from ._others.card import CARD_EXTENSION, signing_input
from ._others.ledger_record import GENESIS, VERSION, LedgerRecord, read_ledger_record
from ._others.settlement import SETTLEMENT
from ._others.witness import HEAD_ATTESTATION, NOTICE, NOTICE_TAG
from ._receipts.commitments import interaction_commitment
from ._receipts.receipt import RECEIPT_TAG, RECEIPTS, read_receipt
from ._receipts.request import read_request, write_request
from ._receipts.result import Message
from ._receipts.review import (
    ANONYMOUS_WRAPPER,
    REVIEW_ATTESTATION,
    REVIEW_ATTESTATION_TAG,
    REVIEW_TAG,
    REVIEWS,
    read_review,
)

__all__ = [
    "Identity",
    "public_history",
    "sign_card",
    "sign_head_attestation",
    "sign_ledger_record",
    "sign_notice",
    "sign_receipt",
    "sign_request",
    "sign_review",
    "sign_review_attestation",
    "sign_settlement",
    "sign_statement",
    "write_request",
    "write_transcript",
]


def write_transcript(messages: Iterable[Message], *, nonce: str | None = None) -> bytes:
    """The bytes that a provider signs: anet 0.1's bare list or, with a nonce, the later form."""
    entries = []
    for sender, body, files in messages:
        entry: dict[str, object] = {"from": sender, "body": body}
        if files:
            entry["attachments"] = [file._asdict() for file in files]
        if body or files:
            entries.append(entry)
    return go_json(entries if nonce is None else {"v": 2, "nonce": nonce, "messages": entries})


def sign_request(requester: Identity, taskdoc: bytes) -> Envelope:
    return requester.sign(read_request(taskdoc).preimage)


def sign_receipt(
    provider: Identity,
    *,
    interaction_id: str,
    request_cid: str,
    result_cid: str,
    completed_at: int,
    requester: str | None = None,
    nonce: str = "",
    requester_commit: bytes | None = None,
    review_key: bytes | None = None,
) -> bytes:
    """Generation 1 needs `requester`; generation 2 the last three, which the request supplies."""
    generation = provider.history.generation
    body = RECEIPTS[generation].write(
        tag=RECEIPT_TAG,
        interaction_id=interaction_id,
        ix_commit=interaction_commitment(interaction_id, nonce) if generation == 2 else None,
        requester=requester,
        requester_commit=requester_commit,
        review_key=review_key,
        provider=provider.aid,
        request_cid=request_cid,
        result_cid=result_cid,
        completed_at=completed_at,
        completed_day=completed_at // DAY,
    )
    return _wrap(provider, body, as_bytes=generation == 2)


def sign_review(
    reviewer: Identity | bytes, receipt: Wire, *, rating: int, created_at: int, comment: str = ""
) -> bytes:
    """`reviewer` is the requester's identity in generation 1, and the seed of its review key in 2."""
    reviewed = read_receipt(receipt)
    if isinstance(reviewer, Identity) != (reviewed.generation == 1):
        raise TypeError(
            "an Identity reviews a generation-1 receipt, and a review key's seed one of generation 2"
        )
    body = REVIEWS[reviewed.generation].write(
        tag=REVIEW_TAG,
        interaction_id=reviewed.interaction_id,
        subject=reviewed.provider,
        reviewer=reviewer.aid if isinstance(reviewer, Identity) else None,
        rating=rating,
        comment=comment or None,
        receipt_cid=reviewed.cid,
        created_at=created_at,
        created_day=created_at // DAY,
    )
    if isinstance(reviewer, Identity):
        return _wrap(reviewer, body, as_bytes=False)
    signed = SigningKey(reviewer).sign(cbor.write(body))
    return cbor.write(
        ANONYMOUS_WRAPPER.write(body=signed.message, key=public_key(reviewer), sig=signed.signature)
    )


def sign_review_attestation(
    hub: Identity, review: Wire, *, reviewer_tag: bytes, at: int, tag_key_id: int = 1
) -> bytes:
    stored = read_review(review)
    body = REVIEW_ATTESTATION.write(
        tag=REVIEW_ATTESTATION_TAG,
        review_cid=stored.cid,
        receipt_cid=stored.receipt_cid,
        subject=stored.subject,
        reviewer_tag=reviewer_tag,
        tag_key_id=tag_key_id,
        day=at // DAY,
        hub=hub.aid,
    )
    return _wrap(hub, body, as_bytes=True)


def sign_notice(hub: Identity, agent: KeyHistory, *, at: int) -> bytes:
    tip = agent.tip
    body = NOTICE.write(
        tag=NOTICE_TAG, aid=agent.aid, seq=tip.seq, head=tip.event_id, observed_at=at, witness=hub.aid
    )
    return _wrap(hub, body, as_bytes=True)


def sign_head_attestation(witness: Identity, head: LedgerRecord, *, at: int) -> bytes:
    body = HEAD_ATTESTATION.write(chain_did=head.chain_did, seq=head.seq, head_id=head.id, observed_at=at)
    return _wrap(witness, body, as_bytes=False)


def sign_settlement(hub: Identity, *, auth_id: str, payer: str, payee: str, amount: int, at: int) -> bytes:
    body = SETTLEMENT.write(
        auth_id=auth_id, payer=payer, payee=payee, amount=amount, network=f"hub:{hub.aid}", settled_at=at
    )
    return _wrap(hub, body, as_bytes=False)


def sign_card(agent: Identity, card: Mapping[str, Any], *, at: int, seq: int = 1) -> dict[str, Any]:
    """An A2A AgentCard with anet's extension and a signature added."""
    params = {"aid": agent.aid, "seq": str(seq), "issuedAt": str(at), "notBefore": str(at)}
    capabilities = card.get("capabilities", {})
    extensions = [*capabilities.get("extensions", ()), {"uri": CARD_EXTENSION, "params": params}]
    whole = {**card, "capabilities": {**capabilities, "extensions": extensions}}
    header = {"alg": "EdDSA", "kid": Envelope(agent.aid, agent.history.tip.seq, b"").key_id, "typ": "JOSE"}
    protected = to_base64url(canonical_json(header))
    signature = to_base64url(agent.sign(signing_input(whole, protected)).sig)
    return {**whole, "signatures": [{"protected": protected, "signature": signature}]}


def sign_statement(auditor: Identity, files: Mapping[str, str], *, at: int) -> dict[str, Any]:
    """A DSSE envelope, ready for `json.dump`. `files` gives each name its SHA-256, in hex."""
    # Rounded up to the second: the files were held by then, and perhaps not a moment earlier.
    held_at = format_time(at + -at % 1000)
    payload = canonical_json(
        {
            "_type": statement.STATEMENT_TYPE,
            "subject": [{"name": name, "digest": {"sha256": digest}} for name, digest in files.items()],
            "predicateType": statement.PREDICATE_TYPE,
            "predicate": {"auditor": auditor.aid, "heldAt": held_at},
        }
    )
    envelope = auditor.sign(statement.signed_bytes(payload))
    return {
        "payloadType": statement.PAYLOAD_TYPE,
        "payload": b64encode(payload).decode(),
        "signatures": [{"keyid": envelope.key_id, "sig": b64encode(envelope.sig).decode()}],
    }


def sign_ledger_record(
    owner: Identity,
    event_type: str,
    payload: object,
    *,
    at: int,
    after: tuple[int, str] | None,
    supply: bool = False,
) -> LedgerRecord:
    """The record that follows the one with the seq and id in `after`, or with None the first.

    `supply` writes a hub's supply chain instead of a node's ledger.
    """
    seq, prev_id = (after[0] + 1, after[1]) if after else (0, GENESIS)
    chain_did = owner.aid if supply else DID_PREFIX + owner.aid
    values = (
        chain_did,
        seq,
        prev_id,
        event_type,
        VERSION,
        cbor.ordered(payload),
        at,
        owner.aid,
        owner.history.tip.seq,
    )
    body = dict(enumerate(values, 1))
    preimage = cbor.write(body)
    # Reading it back keeps out of a ledger any record that could not be verified later.
    return read_ledger_record(cbor.write({**body, 11: cid(preimage), 12: owner.sign(preimage).sig}))


def _wrap(signer: Identity, body: dict[int, object], *, as_bytes: bool) -> bytes:
    preimage = cbor.write(body)
    return cbor.write({1: preimage if as_bytes else body, 2: signer.sign(preimage).to_map()})

"""Make evidence of either generation; the signer's identity decides which. Times are Unix ms."""

from nacl.signing import SigningKey

from . import cbor
from ._cid import DID_PREFIX, cid
from ._commitments import interaction_commitment
from ._identity import Identity, public_key
from ._kel import KeyHistory
from ._ledger import GENESIS, VERSION, LedgerRecord, read_ledger_record
from ._receipt import RECEIPT_TAG, RECEIPTS, read_receipt
from ._request import read_request, write_request
from ._review import ANONYMOUS_WRAPPER, REVIEW_TAG, REVIEWS, read_review
from ._signature import Envelope
from ._time import DAY
from ._transcript import write_transcript
from ._witness import HEAD_ATTESTATION, NOTICE, NOTICE_TAG, REVIEW_ATTESTATION, REVIEW_ATTESTATION_TAG
from ._wrapping import Wire

__all__ = [
    "Identity",
    "sign_head_attestation",
    "sign_ledger_record",
    "sign_notice",
    "sign_receipt",
    "sign_request",
    "sign_review",
    "sign_review_attestation",
    "write_request",
    "write_transcript",
]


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

"""Good and bad evidence for your own tests. The keys derive from public names: never trust them."""

from base64 import b64encode
from hashlib import sha256
from typing import NamedTuple

from ._cid import cid
from ._commitments import binding_contexts, requester_commitment
from ._identity import Identity, public_key
from ._time import DAY
from ._transcript import Message
from .signing import sign_receipt, sign_review, write_request, write_transcript

__all__ = ["NOW", "Evidence", "flip_bit", "make_evidence", "make_identity", "rotated"]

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
) -> Evidence:
    """Valid evidence, of the generation of `provider` if one is given. `result` replaces the transcript."""
    provider = provider or make_identity(generation=generation)
    generation = provider.history.generation
    requester = requester or make_identity("requester", generation=generation)
    salt, review_seed = _seed(interaction_id, "salt"), _seed(interaction_id, "review")
    nonce = _seed(interaction_id, "nonce").hex()[:22]
    commit, review_key = requester_commitment(requester.aid, salt), public_key(review_seed)
    hidden = generation == 2
    request = write_request(goal, private=binding_contexts(nonce, commit, review_key) if hidden else None)
    if result is None:
        messages = Message("requester", goal), Message("provider", reply)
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


def flip_bit(data: bytes, index: int = -1) -> bytes:
    """`data` with one bit of one byte changed. The last byte of a signed object is in its signature."""
    changed = bytearray(data)
    changed[index] ^= 1
    return bytes(changed)


def _seed(*labels: object) -> bytes:
    return sha256(f"anet_evidence.testing {labels}".encode()).digest()

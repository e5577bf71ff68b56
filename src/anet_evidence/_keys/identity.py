"""An identity's private keys, and the events that change them."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from hashlib import sha256
from secrets import token_bytes
from typing import Any

from nacl.signing import SigningKey

from .. import cbor
from .._encoding.cid import cid
from .._encoding.table import Table, Type, sized
from .._verdict import Reason, VerificationError, unreadable
from .kel import ENTRY, EVENTS, KEL_TAG, KeyHistory, verify_kel
from .signature import Envelope

_IDENTITY_FILE = Table(
    "identity file", {1: ("seed", sized(32)), 2: ("next_seed", sized(32)), 3: ("kel", Type(list, "a list"))}
)


def public_key(seed: bytes) -> bytes:
    return bytes(SigningKey(seed).verify_key)


def _commitment(seed: bytes) -> bytes:
    return sha256(public_key(seed)).digest()


@dataclass(frozen=True)
class Identity:
    """A key history with its current and next private key. Every change gives a new Identity.

    Seeds are random unless given. An event that would not replay raises VerificationError.
    """

    history: KeyHistory
    seed: bytes = field(repr=False)
    next_seed: bytes = field(repr=False)

    @property
    def aid(self) -> str:
        return self.history.aid

    @property
    def kel(self) -> bytes:
        """The public key history, to hand out with evidence."""
        return self.history.wire

    @classmethod
    def incept(
        cls,
        seed: bytes | None = None,
        next_seed: bytes | None = None,
        *,
        generation: int = 1,
        at: int | None = None,
        hub: bool = False,
    ) -> "Identity":
        """A new identity. Generation 2 needs the time `at`, and records whether it is a `hub`."""
        seed, next_seed = seed or token_bytes(32), next_seed or token_bytes(32)
        event = {"seq": 0, "type": "icp", "keys": [public_key(seed)], "next": _commitment(next_seed)}
        if generation == 2:
            event |= {"timestamp": at, "toad": 0 if hub else 1}
        return cls(_extended([], generation, seed, event), seed, next_seed)

    def rotate(
        self, at: int, *, next_seed: bytes | None = None, witness: str | None = None, emergency: bool = False
    ) -> "Identity":
        """Move to the committed key. A generation-2 agent names a `witness`, or keeps its last one."""
        next_seed = next_seed or token_bytes(32)
        event: dict[str, Any] = {"type": "rot", "next": _commitment(next_seed)}
        if self.history.generation == 2:
            witness = witness or self.history.tip.witness
            event["toad"] = 0 if self.history.is_hub else 1
            event |= {"witnesses": [witness] if witness else None, "emergency": emergency or None}
        return Identity(self._after(event, self.next_seed, at), self.next_seed, next_seed)

    def deactivate(self, at: int) -> "Identity":
        """End the identity for good."""
        listed = self.seed if self.history.generation == 1 else self.next_seed
        return Identity(self._after({"type": "dip"}, listed, at), self.seed, self.next_seed)

    def sign(self, message: bytes) -> Envelope:
        if self.history.tip.deactivated:
            raise VerificationError(Reason.REVOKED_KEY, "the identity is deactivated")
        return Envelope(self.aid, self.history.tip.seq, self._key.sign(message).signature)

    def to_bytes(self) -> bytes:
        """The `identity.kel` file of a node. It holds the private keys, unencrypted."""
        return cbor.encode(
            _IDENTITY_FILE.write(seed=self.seed, next_seed=self.next_seed, kel=cbor.decode(self.kel))
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> "Identity":
        """Read what `to_bytes` or a Go node wrote, and check that its keys fit its history."""
        stored = _IDENTITY_FILE.read(cbor.decode(data))
        seed, next_seed, history = stored["seed"], stored["next_seed"], verify_kel(cbor.encode(stored["kel"]))
        if history.tip.deactivated:
            raise VerificationError(Reason.REVOKED_KEY, "the identity is deactivated")
        if (history.tip.key, history.tip.next_digest) != (public_key(seed), _commitment(next_seed)):
            raise VerificationError(Reason.INVALID_KEL, "the private keys do not fit the key history")
        return cls(history, seed, next_seed)

    @cached_property
    def _key(self) -> SigningKey:
        return SigningKey(self.seed)

    def _after(self, event: dict[str, Any], listed_seed: bytes, at: int) -> KeyHistory:
        tip, generation = self.history.tip, self.history.generation
        link = {"aid": self.aid, "seq": tip.seq + 1, "prev": tip.event_id}
        event = {**event, **link, "keys": [public_key(listed_seed)], "timestamp": at or None}
        return _extended(
            cbor.decode(self.kel), generation, self.seed if generation == 1 else listed_seed, event
        )


def public_history(identity_file: bytes) -> KeyHistory:
    """The key history in a node's `identity.kel`, of any version. The private keys are not looked at."""
    stored = cbor.decode(identity_file, exact=False)
    for member in stored.values() if isinstance(stored, dict) else ():
        # Versions differ in its place, and in whether it is nested or kept as bytes.
        kel = cbor.encode(member) if isinstance(member, list) else member
        if isinstance(kel, bytes) and len(kel) > 64:
            with suppress(VerificationError):
                return verify_kel(kel)
    raise unreadable("the identity file holds no key history that replays")


def _extended(entries: list[Any], generation: int, signer_seed: bytes, fields: dict[str, Any]) -> KeyHistory:
    event = EVENTS[generation].write(tag=KEL_TAG, threshold=1, **fields)
    preimage = cbor.write(event)
    entry = ENTRY.write(
        event=event, sig=SigningKey(signer_seed).sign(preimage).signature, event_id=cid(preimage)
    )
    return verify_kel(cbor.write([*entries, entry]))

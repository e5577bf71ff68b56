"""The agent card: a signed JSON description that travels with a registration."""

import base64
import re
from collections.abc import Sequence
from typing import Any

import msgspec
import rfc8785

from anet_cli.hub.wire import Int64, read_json
from anet_evidence import Envelope, KeyHistory, VerificationError, verify_signature
from anet_evidence.signing import Identity

MAX_NAME_BYTES = 128
_MAX_AHEAD_SECONDS = 300
_JWS_HEADER = "eyJhbGciOiJFZERTQSJ9"  # {"alg":"EdDSA"}
# A card's capabilities are signed, and no hub shows them, so Go hubs pass this one on untouched.
_SEALS = "anet-relay-seal/1 since {}"
_SEALS_PATTERN = re.compile(_SEALS.format("([0-9]{1,18})"))


class _Schema(msgspec.Struct):
    major: int = 0


class _Envelope(msgspec.Struct):
    signer_aid: str = ""
    key_state_seq: Int64 = 0
    alg: str = ""
    sig: str = ""


class _Card(msgspec.Struct):
    subject_did: str
    card_schema: _Schema
    envelope: _Envelope
    seq: Int64 = 0
    issued_at: Int64 = 0
    not_before: Int64 = 0
    capabilities: list[str] | None = None
    critical_extensions: list[str] | None = None
    name: str = ""


def sign_card(
    identity: Identity,
    *,
    name: str,
    caps: Sequence[str],
    seq: int,
    issued_at: int,
    seals_since: int | None = None,
) -> bytes:
    """A card as Go writes it. `seq` and `issued_at` are Unix seconds.

    With `seals_since`, in Unix ms, it also promises that all of the agent's mail from then on is sealed.
    """
    if seals_since is not None:
        caps = [*caps, _SEALS.format(seals_since)]
    card = {
        "subject_did": identity.aid,
        "card_schema": {"major": 1, "minor": 0},
        "seq": seq,
        "issued_at": issued_at,
        "not_before": issued_at - 60,
        "capabilities": list(caps),
        "critical_extensions": [],
    }
    named = {"name": name} if name else {}
    signed = identity.sign(_signed_bytes(card | named))
    jws = f"{_JWS_HEADER}..{_base64url(signed.sig)}"
    envelope = _Envelope(identity.aid, signed.key_state_seq, "EdDSA", jws)
    return msgspec.json.encode(card | {"envelope": envelope} | named)


def verify_card(data: bytes, history: KeyHistory, *, now: int) -> int:
    """The sequence number of a sound card of `history`'s owner. Raises ValueError."""
    card = read_json(data, _Card)
    if not card.subject_did == card.envelope.signer_aid == history.aid:
        raise ValueError("its subject and signer must be the registering agent")
    if card.card_schema.major != 1:
        raise ValueError("its schema must have major version 1")
    if len(card.name.encode()) > MAX_NAME_BYTES:
        raise ValueError(f"its name is longer than {MAX_NAME_BYTES} bytes")
    if card.critical_extensions:
        raise ValueError("it has critical extensions")
    if card.not_before > now // 1000 + _MAX_AHEAD_SECONDS:
        raise ValueError("it is not valid yet: check the clock")
    header, _, signature = card.envelope.sig.partition("..")
    if (header, card.envelope.alg) != (_JWS_HEADER, "EdDSA"):
        raise ValueError("its signature is not a detached EdDSA JWS")
    envelope = Envelope(history.aid, card.envelope.key_state_seq, base64.urlsafe_b64decode(signature + "=="))
    try:
        signed = _signed_bytes(read_json(data, dict[str, Any]))
        # Only the current key counts: a retired one could write any `issued_at`.
        verify_signature(signed, envelope, history)
    except (VerificationError, RecursionError) as error:
        raise ValueError(str(error)) from error
    return card.seq


def sealing_since(data: bytes, history: KeyHistory, *, now: int) -> int | None:
    """From when a sound card's owner seals its mail; None if it makes no such promise. Raises ValueError."""
    verify_card(data, history, now=now)
    promises = map(_SEALS_PATTERN.fullmatch, read_json(data, _Card).capabilities or ())
    return next((int(promise[1]) for promise in promises if promise), None)


def claimed_seq(data: bytes) -> int:
    """The sequence number, unverified; 0 for what is no card."""
    try:
        return read_json(data, _Card).seq
    except ValueError:
        return 0


def _signed_bytes(card: dict[str, Any]) -> bytes:
    members = {name: value for name, value in card.items() if name != "envelope"}
    canonical = rfc8785.dumps(members | {"card_schema": {"major": 1}})
    return f"{_JWS_HEADER}.{_base64url(canonical)}".encode()


def _base64url(data: bytes) -> str:
    return base64.urlsafe_b64encode(data).rstrip(b"=").decode()

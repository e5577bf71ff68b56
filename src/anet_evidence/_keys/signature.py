"""The one rule by which a signature counts under a key history."""

import re
from collections.abc import Callable
from enum import Enum, auto
from typing import Any, NamedTuple

from .. import cbor
from .._encoding.table import BYTES, INT, NAME, TEXT, UINT, Table, constant, optional, sized
from .._encoding.time import DAY, MINUTE, format_time, is_time
from .._policy import At
from .._verdict import Reason, VerificationError, malformed
from .ed25519 import signature_holds
from .kel import KeyHistory, KeyState, Retirement
from .keyring import Kels, as_keyring

_EDDSA = -8
ENVELOPES = {
    1: Table(
        "envelope",
        {
            1: ("signer_aid", TEXT),
            2: ("key_state_seq", UINT),
            3: ("alg", INT),
            4: ("sig", BYTES),
            5: ("preimage_ref", optional(TEXT)),
        },
    ),
    2: Table(
        "envelope",
        {
            1: ("signer_aid", NAME),
            2: ("key_state_seq", UINT),
            3: ("alg", constant(_EDDSA)),
            4: ("sig", sized(64)),
        },
    ),
}
_CLOCK_SLACK = {1: 5 * MINUTE, 2: DAY}


class Envelope(NamedTuple):
    """A signature, with the unsigned claim of whose it is."""

    signer_aid: str
    key_state_seq: int
    sig: bytes

    @classmethod
    def from_map(cls, value: object, generation: int = 1) -> "Envelope":
        fields = ENVELOPES[generation].read(value)
        if fields["alg"] != _EDDSA:
            detail = f"signature algorithm {fields['alg']} is not supported"
            raise VerificationError(Reason.UNSUPPORTED, detail)
        if len(fields["sig"]) != 64:
            raise malformed("sig (key 4) of the envelope must be 64 bytes")
        return cls(fields["signer_aid"], fields["key_state_seq"], fields["sig"])

    @classmethod
    def from_key_id(cls, key_id: object, sig: bytes) -> "Envelope | None":
        """JSON signatures name their key as `did:anet:AID#STATE`. None for any other name."""
        named = re.fullmatch("did:anet:([^#]+)#(0|[1-9][0-9]{0,18})", str(key_id))
        return cls(named[1], int(named[2]), sig) if named else None

    @property
    def key_id(self) -> str:
        return f"did:anet:{self.signer_aid}#{self.key_state_seq}"

    def to_map(self) -> dict[int, object]:
        return {1: self.signer_aid, 2: self.key_state_seq, 3: _EDDSA, 4: self.sig}


class Standing(Enum):
    """Whether the key that made a signature counts. An object's date is only its signer's claim."""

    COUNTS = auto()  # the key is current, or the caller had the object before it was retired
    DATE_TRUSTED = auto()  # it is retired, routinely or with the caller's consent to trust the date
    NEEDS_VOUCHER = auto()  # it is retired, and whoever stole it could have backdated the object


def open_signed(wire: bytes, bodies: dict[int, Table]) -> tuple[int, dict[str, Any], bytes, Envelope]:
    """Decode `{1: body, 2: envelope}` into generation, the body's fields, preimage and envelope."""
    wrapper = cbor.parse(wire)
    if not wire.startswith(b"\xa2\x01"):  # a map of two, and the key 1
        raise malformed("not a map of exactly a signed body (key 1) and an envelope (key 2)")
    body, envelope = wrapper.values()
    # Generation 1 nests the body as a map, generation 2 as the bytes that were signed.
    generation = 2 if type(body) is bytes else 1
    if generation not in bodies:
        [table] = bodies.values()
        raise malformed(f"the body of a {table.what} has the wrong type")
    if generation == 1:
        fields = bodies[1].read(body)
        written = preimage = cbor.write(body)
    else:
        fields = bodies[2].decode(body)
        written, preimage = cbor.write(body), body
    signature = Envelope.from_map(envelope, generation)
    cbor.require_same(b"\xa2\x01%b\x02%b" % (written, cbor.write(envelope)), wire)
    return generation, fields, preimage, signature


def authors_history(
    author: str, envelope: Envelope, history_of: Callable[[str], KeyHistory], generation: int | None
) -> KeyHistory:
    """The history to judge an object under, given who its signed body says that it is from."""
    if envelope.signer_aid != author:
        detail = f"signed as {envelope.signer_aid}, but its author is {author}"
        raise VerificationError(Reason.SIGNER_MISMATCH, detail, signed=author, actual=envelope.signer_aid)
    history = history_of(author)
    if generation is not None and history.generation != generation:
        detail = f"a generation-{history.generation} key history cannot sign generation-{generation} evidence"
        raise VerificationError(Reason.INVALID_KEL, detail)
    return history


def check_signature(history: KeyHistory, preimage: bytes, envelope: Envelope) -> KeyState:
    """The state whose key made the signature. `standing_of` says whether that key still counts."""
    seq = envelope.key_state_seq
    if not 0 <= seq < len(history.states):
        detail = (
            f"signed under key state {seq}, but the key history ends at {history.tip.seq}; get a newer copy"
        )
        raise VerificationError(Reason.KEY_STATE_DOWNGRADE, detail)
    state = history.states[seq]
    if state.key is None:
        raise VerificationError(Reason.REVOKED_KEY, f"key state {seq} is the identity's deactivation")
    if not signature_holds(state.key, preimage, envelope.sig):
        raise VerificationError(
            Reason.INVALID_SIGNATURE, "signature does not verify under key at key_state_seq"
        )
    return state


def standing_of(state: KeyState, generation: int, dated: int, at: At) -> Standing:
    """The rule for retired keys. Raises for an object that nothing could vouch for."""
    if state.retired_by is None:
        check_not_future(dated, generation, at)
        return Standing.COUNTS
    if state.retired_at is None:
        detail = f"key state {state.seq} was retired by {state.retired_by} at an unknown time"
        raise VerificationError(Reason.REVOKED_KEY, detail)
    if dated >= state.retired_at or (generation == 2 and dated <= 0):
        raise VerificationError(Reason.REVOKED_KEY, f"dated {format_time(dated)}, but {retirement(state)}")
    check_not_future(dated, generation, at)
    if isinstance(at, int) and at < state.retired_at:
        return Standing.COUNTS
    if at == "claimed" or state.retired_by is Retirement.ROUTINE:
        return Standing.DATE_TRUSTED
    return Standing.NEEDS_VOUCHER


def check_standing(state: KeyState, generation: int, dated: int, at: At) -> Standing:
    """`standing_of`, for an object that has no voucher."""
    standing = standing_of(state, generation, dated, at)
    if standing is Standing.NEEDS_VOUCHER:
        raise retired_key(state)
    return standing


def check_not_future(dated: int, generation: int, at: At) -> None:
    if isinstance(at, int) and dated > at + _CLOCK_SLACK[generation]:
        detail = f"dated {format_time(dated)}, but known to exist already at {format_time(at)}"
        raise VerificationError(Reason.FUTURE_DATED, detail)


def retirement(state: KeyState) -> str:
    return f"key state {state.seq} was retired by {state.retired_by} at {format_time(state.retired_at or 0)}"


def retired_key(state: KeyState, add: str = "a copy made since then") -> VerificationError:
    return VerificationError(
        Reason.RETIRED_KEY,
        f"{retirement(state)}, and a stolen key could backdate; add {add}, or an auditor's statement from"
        " before then (--statement), or give a time at which you already had this evidence (--at)",
    )


def verify_signature(message: bytes, envelope: Envelope, kel: Kels, *, at: int | None = None) -> KeyState:
    """Check a detached signature, or raise VerificationError.

    Its key must be the current one, whatever a rotation's date says. With `at`, a time at which you
    had the signature already, the key need only not have been retired by then.
    """
    if at is not None and not is_time(at):
        raise ValueError(f"at must be Unix milliseconds from the year 1 to 9999, not {at!r}")
    history = as_keyring(kel).history(envelope.signer_aid)
    state = check_signature(history, message, envelope)
    if at is not None:
        check_standing(state, history.generation, at, at)
    elif state.retired_by:
        raise VerificationError(Reason.REVOKED_KEY, "its key has been retired")
    return state

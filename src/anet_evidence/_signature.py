"""The one rule by which a signature counts under a key history."""

from typing import Any, NamedTuple

from . import cbor
from ._ed25519 import signature_holds
from ._errors import Reason, VerificationError, malformed
from ._kel import KeyHistory, KeyState
from ._keyring import Kels, history_of
from ._policy import At
from ._table import BYTES, INT, NAME, TEXT, UINT, Table, constant, optional, sized
from ._time import DAY, MINUTE, format_time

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
        signer_aid, key_state_seq, algorithm, sig = ENVELOPES[generation].read(value)[:4]
        if algorithm != _EDDSA:
            raise VerificationError(Reason.UNSUPPORTED, f"signature algorithm {algorithm} is not supported")
        if len(sig) != 64:
            raise VerificationError(Reason.MALFORMED, "sig (key 4) of the envelope must be 64 bytes")
        return cls(signer_aid, key_state_seq, sig)

    def to_map(self) -> dict[int, object]:
        return {1: self.signer_aid, 2: self.key_state_seq, 3: _EDDSA, 4: self.sig}


def open_signed(wire: bytes, bodies: dict[int, Table]) -> tuple[int, tuple[Any, ...], bytes, Envelope]:
    """Decode `{1: body, 2: envelope}` into generation, body values, preimage and envelope."""
    wrapper = cbor.parse(wire)
    if not wire.startswith(b"\xa2\x01"):  # a map of two, and the key 1
        raise malformed("not a map of exactly a signed body (key 1) and an envelope (key 2)")
    body, envelope = wrapper.values()
    # Generation 1 nests the body as a map, generation 2 as the bytes that were signed.
    if 2 in bodies and (type(body) is bytes or 1 not in bodies):
        if type(body) is not bytes:
            raise malformed(f"the body of a {bodies[2].what} must be a byte string")
        generation, values, written, preimage = 2, bodies[2].decode(body), cbor.write(body), body
    else:
        generation, values = 1, bodies[1].read(body)
        written = preimage = cbor.write(body)
    signature = Envelope.from_map(envelope, generation)
    cbor.require_same(b"\xa2\x01%b\x02%b" % (written, cbor.write(envelope)), wire)
    return generation, values, preimage, signature


def authors_history(author: str, envelope: Envelope, kel: Kels, generation: int) -> KeyHistory:
    """The history to judge an object under, given who its signed body says that it is from."""
    if envelope.signer_aid != author:
        detail = f"signed as {envelope.signer_aid}, but its author is {author}"
        raise VerificationError(Reason.SIGNER_MISMATCH, detail, signed=author, actual=envelope.signer_aid)
    history = history_of(author, kel)
    if history.generation != generation:
        detail = f"a generation-{history.generation} key history cannot sign generation-{generation} evidence"
        raise VerificationError(Reason.INVALID_KEL, detail)
    return history


def check_signature(history: KeyHistory, preimage: bytes, envelope: Envelope) -> KeyState:
    """The state whose key made the signature. `check_standing` says whether that key still counts."""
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


def check_standing(state: KeyState, generation: int, dated: int, at: At) -> bool:
    """Apply the rule for retired keys. Returns whether the pass rests on the signer's own date.

    That date is only a claim: whoever steals a retired key can backdate.
    """
    if state.retired_by is None:
        if at is not None:
            check_not_future(dated, generation, at)
        return False
    if state.retired_at is None:
        detail = f"key state {state.seq} was retired by {state.retired_by} at an unknown time"
        raise VerificationError(Reason.REVOKED_KEY, detail)
    if dated >= state.retired_at or (generation == 2 and dated <= 0):
        raise VerificationError(Reason.REVOKED_KEY, f"dated {format_time(dated)}, but {retirement(state)}")
    check_not_future(dated, generation, at)
    if isinstance(at, int) and at < state.retired_at:
        return False
    if at == "claimed" or state.retired_routinely:
        return True
    raise VerificationError(
        Reason.RETIRED_KEY,
        f"{retirement(state)}, and a stolen key could backdate; if you know that this evidence existed "
        "before then, give that time with --at (Policy.at), or take its own date on trust with --at claimed",
    )


def check_not_future(dated: int, generation: int, at: At) -> None:
    if isinstance(at, int) and dated > at + _CLOCK_SLACK[generation]:
        detail = f"dated {format_time(dated)}, but known to exist already at {format_time(at)}"
        raise VerificationError(Reason.FUTURE_DATED, detail)


def retirement(state: KeyState) -> str:
    return f"key state {state.seq} was retired by {state.retired_by} at {format_time(state.retired_at or 0)}"


def verify_signature(message: bytes, envelope: Envelope, kel: Kels, *, at: int | None = None) -> KeyState:
    """Check a detached signature, or raise VerificationError.

    Its key must be the current one, whatever a rotation's date says. With `at`, a time at which you
    had the signature already, the key need only not have been retired by then.
    """
    history = history_of(envelope.signer_aid, kel)
    state = check_signature(history, message, envelope)
    if at is not None:
        check_standing(state, history.generation, at, at)
    elif state.retired_by:
        raise VerificationError(Reason.REVOKED_KEY, "its key has been retired")
    return state

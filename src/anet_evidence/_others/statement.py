"""An auditor's statement that it held exactly these files at this time: in-toto v1, in a DSSE envelope."""

import re
from collections.abc import Mapping
from datetime import datetime
from typing import Any, NamedTuple

from .._encoding.json_text import parse_json
from .._encoding.time import is_time, to_milliseconds
from .._encoding.wrapping import from_base64
from .._keys.kel import KeyState
from .._keys.keyring import Kels, Signers
from .._keys.signature import Envelope, Standing, authors_history, check_signature, check_standing
from .._policy import NO_EXPECTATIONS, Policy, expect
from .._verdict import Check, Checks, Reason, VerificationError, malformed, sort_checks

PAYLOAD_TYPE = "application/vnd.in-toto+json"
STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
PREDICATE_TYPE = "urn:anet-evidence:held-files:v1"
MEMBERS = {"payloadType", "payload", "signatures"}


class VerifiedStatement(NamedTuple):
    auditor: str
    held_at: int
    subjects: Mapping[str, str]  # each file's name, with its SHA-256 in hex
    key_state: KeyState
    checked: Checks
    not_checked: Checks

    def lists(self, sha256: str) -> bool:
        return sha256 in self.subjects.values()


def signed_bytes(payload: bytes) -> bytes:
    """DSSE's pre-authentication encoding. No CBOR object starts like this, so it can pass for none."""
    return b"DSSEv1 %d %b %d %b" % (len(PAYLOAD_TYPE), PAYLOAD_TYPE.encode(), len(payload), payload)


def verify_statement(
    statement: Mapping[str, Any] | bytes | str, kel: Kels, *, policy: Policy = NO_EXPECTATIONS
) -> VerifiedStatement:
    """Prove that an auditor signed for these files, or raise VerificationError.

    Anyone can sign one, so name yours in `policy.auditors`. The time is the auditor's word.
    """
    payload, envelope = read_envelope(statement)
    auditor, held_at, subjects = _read_payload(payload)
    history = authors_history(auditor, envelope, Signers(kel).cosigner, None)
    state = check_signature(history, signed_bytes(payload), envelope)
    standing = check_standing(state, history.generation, held_at, policy.at)
    checks = {Check.SIGNATURE: True, Check.AUDITOR: expect("auditor", auditor, policy.auditors)}
    checked, not_checked = sort_checks(checks, standing is Standing.DATE_TRUSTED)
    return VerifiedStatement(auditor, held_at, subjects, state, checked, not_checked)


def read_envelope(statement: Mapping[str, Any] | bytes | str) -> tuple[bytes, Envelope]:
    dsse = statement if isinstance(statement, Mapping) else parse_json(statement, "statement")
    match dsse:
        case {"payloadType": str(kind)} if kind != PAYLOAD_TYPE:
            raise VerificationError(
                Reason.UNSUPPORTED, f"a DSSE payload of type {kind!r:.80} is not supported"
            )
        case {"payload": str(payload), "signatures": [{"keyid": str(key_id), "sig": str(sig), **more}]}:
            envelope = Envelope.from_key_id(key_id, from_base64(sig, "statement's signature"))
            if envelope is None:
                raise VerificationError(Reason.UNSUPPORTED, "the statement is not signed under an AID")
            if dsse.keys() == MEMBERS and dsse["payloadType"] == PAYLOAD_TYPE and not more:
                return from_base64(payload, "statement's payload"), envelope
    raise malformed("the statement is not a DSSE envelope with one signature and nothing beside it")


def _read_payload(payload: bytes) -> tuple[str, int, dict[str, str]]:
    body = parse_json(payload, "statement's payload")
    if not isinstance(body, dict) or (body.get("_type"), body.get("predicateType")) != (
        STATEMENT_TYPE,
        PREDICATE_TYPE,
    ):
        raise VerificationError(Reason.UNSUPPORTED, "this is another kind of statement than anet-audit signs")
    match body:
        case {"subject": list(listed), "predicate": {"auditor": str(auditor), "heldAt": str(time)}}:
            subjects = dict(map(_subject, listed))
            if subjects and len(subjects) == len(listed):
                return auditor, _time(time), subjects
    raise malformed("the statement needs an auditor, a time, and files with different names")


def _subject(subject: object) -> tuple[str, str]:
    match subject:
        case {"name": str(name), "digest": {"sha256": str(digest)}} if re.fullmatch("[0-9a-f]{64}", digest):
            return name, digest
    raise malformed("each subject of a statement needs a name and a SHA-256")


def _time(text: str) -> int:
    try:
        time = to_milliseconds(datetime.fromisoformat(text))
    except (ValueError, OverflowError):
        time = None
    if time is None or not is_time(time):
        raise malformed(f"{text!r:.60} is not a time with its zone")
    return time

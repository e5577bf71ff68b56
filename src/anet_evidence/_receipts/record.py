"""An evidence record: a receipt among unsigned members, each of which is signed, content, claim or remark.

Signed members and content must verify. A claim must agree with the signed bytes, or is listed as not
checked. Any other member is a remark, and is never reported as a fact.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from .._encoding.content import Content
from .._encoding.json_text import require_plain_members
from .._encoding.wrapping import Wire, from_base64, to_utf8
from .._verdict import Reason, VerificationError, malformed, missing

if TYPE_CHECKING:
    from .task import Task

SIGNED = "receipt", "provider_kel", "review", "reviewer_kel", "attestation"
CONTENT = "result", "result_base64", "request"
OPENINGS = "nonce", "rsalt"
# Each claim, and the fact that it repeats. The goal is a claim too, with a step of its own.
CLAIMS = {
    "interaction_id": "interaction_id",
    "provider": "provider",
    "provider_aid": "provider",
    "requester": "requester",
    "requester_aid": "requester",
    "request_cid": "request_cid",
    "result_cid": "result_cid",
    "receipt_cid": "receipt_cid",
    "completed_at": "completed_at",
    "completed_day": "completed_day",
    "state": "state",
}
_TEXTS = {*SIGNED, *CONTENT, *OPENINGS, "goal", "interaction_id", "receipt_cid"}
MEMBERS = {*_TEXTS, *CLAIMS, "warnings", "receipt_verified", "reviewed"}
# What carries evidence in the other forms, and so must not stand unchecked in a record.
OTHER_FORMS = {"results", "tasks", "artifacts", "history", "entries", "kel", "anet.receipt"}
MISMATCH_WARNING = "the signed transcript differs from what the requester sent"

Claim = tuple[str, str, Any]
"""The member's name, the fact that it repeats, and its value."""


class Record(NamedTuple):
    """A receipt and all that came with it. Nothing in it has been checked."""

    receipt: Wire
    provider_kel: Wire | None = None
    result: Content | None = None
    request: Content | None = None
    goal: str | None = None
    claims: Sequence[Claim] = ()
    review: Wire | None = None
    reviewer_kel: Wire | None = None
    attestation: Wire | None = None
    nonce: str | None = None
    requester_salt: bytes | None = None
    warnings: Sequence[str] = ()  # what the requester's node has against the result
    task: "Task | None" = None


def read_record(item: Mapping[str, Any]) -> Record:
    """Sort the members of one parsed export item, without checking any of them."""
    if not hasattr(item, "items"):
        raise TypeError(f"give one parsed export item, such as a dict, not a {type(item).__name__}")
    if not item.keys() <= MEMBERS:
        require_plain_members(item, MEMBERS, "record", OTHER_FORMS)
        if isinstance(item.get("metadata"), dict):
            require_plain_members(item["metadata"], set(), "record's metadata", {"anet.receipt"})
    claims = []
    for name, value in item.items():
        if value is None:
            continue
        if name in _TEXTS and type(value) is not str:
            raise malformed(f'"{name}" must be a JSON string')
        if name in CLAIMS:
            claims.append((name, CLAIMS[name], value))
    if not item.get("receipt"):
        raise missing("the record holds no receipt")
    request, salt = item.get("request"), item.get("rsalt")
    return Record(
        receipt=item["receipt"],
        provider_kel=item.get("provider_kel") or None,
        result=_result(item.get("result"), item.get("result_base64")),
        request=None if request is None else from_base64(request, "request"),
        goal=item.get("goal"),
        claims=claims,
        review=item.get("review") or None,
        reviewer_kel=item.get("reviewer_kel") or None,
        attestation=item.get("attestation") or None,
        nonce=item.get("nonce") or None,
        requester_salt=from_base64(salt, "rsalt") if salt else None,
        warnings=_warnings(item.get("warnings"), item.get("receipt_verified")),
    )


def _result(text: str | None, encoded: str | None) -> bytes | None:
    result = None if text is None else to_utf8(text, "result")
    if encoded is None or (result and not encoded):
        return result
    decoded = from_base64(encoded, "result_base64")
    if result is not None and result != decoded:  # a reader sees one, even if that one is empty
        raise VerificationError(Reason.CLAIM_MISMATCH, '"result" and "result_base64" differ')
    return decoded


def _warnings(given: Any, verdict: Any) -> list[str]:
    warnings = [MISMATCH_WARNING] if verdict == "mismatch" else []
    if given:
        warnings += map(str, given) if isinstance(given, list) else [str(given)]
    return warnings

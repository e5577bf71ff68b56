"""Evidence records: a receipt in JSON, among unsigned fields that must agree with it."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from .._cid import is_cid_of
from .._commitments import interaction_commitment, nonce_in_result
from .._errors import Reason, VerificationError, malformed
from .._inspect import signer_of
from .._kel import KeyHistory
from .._keyring import Kels, Keyring
from .._policy import Policy
from .._receipt import Receipt, VerifiedReceipt, judge_receipt, read_receipt
from .._request import read_request, write_request
from .._review import read_review, verify_review
from .._time import DAY
from .._transcript import read_transcript
from .._witness import verify_review_attestation
from .._wrapping import from_base64
from .rows import Proved, Row, row_of

_TEXT_MEMBERS = {
    *("receipt", "provider_kel", "result", "result_base64", "request", "review", "reviewer_kel"),
    *("attestation", "goal", "receipt_cid", "interaction_id"),
}
# Unsigned members, and the signed field that each repeats.
_CLAIMS = {
    "interaction_id": "interaction_id",
    "provider": "provider",
    "provider_aid": "provider",
    "requester": "requester",
    "requester_aid": "requester",
    "request_cid": "request_cid",
    "result_cid": "result_cid",
    "completed_at": "completed_at",
}


class Setting(NamedTuple):
    policy: Policy
    keep_content: bool
    given: Keyring
    replay: Callable[[str], KeyHistory]
    longest: Keyring | None = None  # of the whole run, once that is known

    def kel_for(self, aid: str | None, own: KeyHistory | None) -> Kels:
        if self.longest is not None and aid in self.longest:
            return self.longest
        return own or self.given


def as_record(value: Any) -> dict[str, Any] | None:
    """The record that a JSON value is or, as an A2A task, holds."""
    if type(value) is not dict:
        return None
    if "receipt" in value or "interaction_id" in value:
        return value
    if type(value.get("metadata")) is not dict or "id" not in value:
        return None
    held = value["metadata"].get("anet.receipt")
    return {"interaction_id": value["id"], "task_id": value["id"], **(held if type(held) is dict else {})}


def check_record(source: str, record: dict[str, Any], setting: Setting, signers: set[str]) -> Row:
    """The verdict under the histories known so far. Adds the AIDs that it needs to `signers`."""
    proof, proved = None, Proved()
    try:
        provider_kel, reviewer_kel = _own_histories(record, setting)
        if not record.get("receipt"):
            raise VerificationError(Reason.MISSING_INPUT, "the record holds no receipt")
        receipt = read_receipt(record["receipt"])
        signers.add(receipt.provider)
        result, request = _content(record)
        kel = setting.kel_for(receipt.provider, provider_kel)
        proof = judge_receipt(receipt, kel, result, request, setting.policy)
        _check_claims(record, receipt)
        if receipt.generation == 2:
            _check_hidden_claims(record, proof, result, request, setting.policy, proved)
        if record.get("goal") is not None:
            _check_goal(record["goal"], receipt, result, request, setting, proved)
        if record.get("review") or record.get("attestation"):
            _check_review(record, proof, reviewer_kel, setting, signers, proved)
        if setting.keep_content and result is not None:
            proved.extra["result"] = result
        return row_of(source, proof, proved)
    except VerificationError as fault:
        if (proof := proof or fault.established) is None:
            return Row(source, fault.reason, fault.detail)
        return row_of(source, proof, Proved(), _refusal_first(fault, record, proof))


def _own_histories(record: dict[str, Any], setting: Setting) -> list[KeyHistory | None]:
    """Replays both whatever else is wrong, since they may retire a key that another record uses."""
    histories: list[KeyHistory | None] = []
    fault = None
    for name in "provider_kel", "reviewer_kel":
        kel = record.get(name)
        try:
            histories.append(setting.replay(kel) if kel and type(kel) is str else None)
        except VerificationError as error:
            fault = fault or error.within(name)
    for name, value in record.items():
        if type(value) is not str and value is not None and name in _TEXT_MEMBERS:
            raise malformed(f'"{name}" must be a JSON string')
    if fault:
        raise fault
    return histories


def _content(record: dict[str, Any]) -> tuple[bytes | None, bytes | None]:
    text, encoded, request = record.get("result"), record.get("result_base64"), record.get("request")
    result = None if text is None else _utf8(text, "result")
    if encoded is not None:
        if result and result != from_base64(encoded, "result_base64"):
            raise VerificationError(Reason.CLAIM_MISMATCH, '"result" and "result_base64" differ')
        result = result or from_base64(encoded, "result_base64")
    return result, from_base64(request, "request") if request else None


def _utf8(text: str, name: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise malformed(f'"{name}" holds a lone surrogate, which stands for no bytes') from None


def _contradiction(name: str, claimed: object, signed: object) -> VerificationError:
    detail = f'"{name}" is {claimed!r:.200}, but the signed bytes say {signed!r:.200}'
    return VerificationError(Reason.CLAIM_MISMATCH, detail)


def _check_claims(record: dict[str, Any], receipt: Receipt) -> None:
    for name, field in _CLAIMS.items():
        if name in record:
            claimed, signed = record[name], getattr(receipt, field)
            if claimed != signed and claimed is not None and signed is not None:
                raise _contradiction(name, claimed, signed)
    if record.get("receipt_cid") is not None and not is_cid_of(record["receipt_cid"], receipt.preimage):
        raise _contradiction("receipt_cid", record["receipt_cid"], receipt.cid)
    if "completed_day" in record and record["completed_day"] != receipt.completed_at // DAY:
        raise _contradiction("completed_day", record["completed_day"], receipt.completed_at // DAY)
    if "task_id" in record and record["task_id"] != record["interaction_id"]:
        raise _contradiction("id", record["task_id"], record["interaction_id"])


def _refusal_first(
    fault: VerificationError, record: dict[str, Any], proof: VerifiedReceipt
) -> VerificationError:
    """An expectation that could not be tested must not hide a contradiction."""
    try:
        if fault.reason is Reason.MISSING_INPUT:
            _check_claims(record, proof.receipt)
    except VerificationError as refusal:
        return refusal
    return fault


def _check_hidden_claims(
    record: dict[str, Any],
    proof: VerifiedReceipt,
    result: bytes | None,
    request: bytes | None,
    policy: Policy,
    proved: Proved,
) -> None:
    """Generation 2 signs only a commitment to the interaction id, which its nonce opens."""
    claimed = record.get("interaction_id")
    if "interaction" in proof.checked:
        if claimed not in (None, policy.interaction):
            raise _contradiction("interaction_id", claimed, policy.interaction)
        proved.extra["interaction_id"] = policy.interaction
    elif claimed is not None:
        if request and "binding" in proof.checked:
            nonce = read_request(request).context("anet.nonce")
        else:
            nonce = nonce_in_result(result) if result else None
        if nonce is None:
            return
        if interaction_commitment(claimed, nonce) != proof.receipt.ix_commit:
            raise VerificationError(
                Reason.CLAIM_MISMATCH, f'"interaction_id" is {claimed!r:.200}, but another was signed'
            )
        proved.checked += ("interaction",)
        proved.extra["interaction_id"] = claimed


def _check_goal(
    goal: str, receipt: Receipt, result: bytes | None, request: bytes | None, setting: Setting, proved: Proved
) -> None:
    _utf8(goal, "goal")
    if not is_cid_of(receipt.request_cid, write_request(goal)):
        asked, opening = None, None
        with suppress(VerificationError):  # other kinds of request and result say nothing about the goal
            asked = read_request(request).goal if request else None
        with suppress(VerificationError):
            if asked is None and result and result[:1] == b"[":
                opening = next((message.body for message in read_transcript(result).messages), None)
        for signed in asked, opening:
            if signed not in (None, goal):
                raise _contradiction("goal", goal, signed)
        if asked is None:
            proved.extra["untested"] = ("goal",)
            return
    proved.checked += ("goal",)
    if setting.keep_content:
        proved.extra["goal"] = goal


def _check_review(
    record: dict[str, Any],
    proof: VerifiedReceipt,
    own: KeyHistory | None,
    setting: Setting,
    signers: set[str],
    proved: Proved,
) -> None:
    if not record.get("review"):
        raise VerificationError(Reason.MISSING_INPUT, "the record holds an attestation without its review")
    try:
        reviewer = read_review(record["review"]).reviewer
        signers.add(reviewer or proof.receipt.provider)
        review = verify_review(record["review"], proof, setting.kel_for(reviewer, own), policy=setting.policy)
        proved.add_review(review)
        if record.get("attestation"):
            hub = signer_of(record["attestation"])
            signers.add(hub)
            kel = setting.kel_for(hub, None)
            proved.add_attestation(
                verify_review_attestation(record["attestation"], review, kel, policy=setting.policy)
            )
    except VerificationError as fault:
        raise fault.within("review") from None

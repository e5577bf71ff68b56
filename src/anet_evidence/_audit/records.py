"""Evidence records: a receipt in JSON, among unsigned fields that must agree with it."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from .._cid import is_cid_of, names_digest
from .._commitments import interaction_commitment, nonce_in_result
from .._errors import Reason, VerificationError, malformed
from .._inspect import signer_of
from .._kel import KeyHistory, KeyState
from .._keyring import Kels, Keyring
from .._policy import Policy
from .._receipt import Receipt, judge_receipt, read_receipt, signing_state
from .._request import plain_request, read_request
from .._review import read_review, verify_review
from .._time import DAY
from .._transcript import read_transcript
from .._witness import verify_review_attestation
from .._wrapping import from_base64
from .rows import Proved, Row

_TEXT_MEMBERS = {
    *("receipt", "provider_kel", "result", "result_base64", "request", "review", "reviewer_kel"),
    *("attestation", "goal", "receipt_cid", "interaction_id"),
}
# Unsigned members, and the signed field that each repeats.
_CLAIMS = {name: name for name in ("interaction_id", "request_cid", "result_cid", "completed_at")} | {
    name + ending: name for name in ("provider", "requester") for ending in ("", "_aid")
}
_TASK_ID = "\0id"  # a name that no member of a user's own would have


class Setting(NamedTuple):
    policy: Policy
    keep_content: bool
    given: Keyring
    replay: Callable[[str], KeyHistory]
    longest: Keyring | None  # of the whole run, once that is known

    def kel_for(self, aid: str, own: KeyHistory | None) -> Kels:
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
    return {"interaction_id": value["id"], **(held if type(held) is dict else {}), _TASK_ID: value["id"]}


def check_records(records: list[dict[str, Any]], setting: Setting) -> list["RecordCheck"]:
    """Each step goes over all the records before the next starts, which suits the processor's caches."""
    checks = [RecordCheck(record) for record in records]
    for step in _STEPS:
        for check in checks:
            if check.fault is None:
                try:
                    step(check, setting)
                except VerificationError as fault:
                    check.fault = fault.with_traceback(None)
    return checks


@lru_cache(maxsize=64)
def _layout(names: tuple[str, ...], kinds: tuple[type, ...]) -> tuple[tuple[str, int], ...]:
    """Each claim that such a record makes, with the place of its signed field in a Receipt."""
    present = {name: kind for name, kind in zip(names, kinds, strict=True) if kind is not type(None)}
    for name, kind in present.items():
        if name in _TEXT_MEMBERS and kind is not str:
            raise malformed(f'"{name}" must be a JSON string')
    return tuple((name, Receipt._fields.index(field)) for name, field in _CLAIMS.items() if name in present)


class RecordCheck(Proved):
    """One record on its way through the steps. `fault` is what stopped it."""

    receipt: Receipt
    state: KeyState
    claims: tuple[tuple[str, int], ...]

    def __init__(self, record: dict[str, Any]) -> None:
        self.record = record
        self.fault: VerificationError | None = None
        self.untestable: VerificationError | None = None
        self.provider_kel: KeyHistory | None = None
        self.reviewer_kel: KeyHistory | None = None
        self.result: bytes | None = None
        self.request: bytes | None = None

    def verdict(self, prefix: str, number: int | str) -> Row:
        if self.fault and not self.checked:
            return Row(prefix, number, "receipt", self.fault.reason, self.fault.detail)
        return self.row(prefix, number, self.fault or self.untestable)

    def signers(self) -> Iterator[str]:
        """Whose histories a record needs, once its receipt is decoded."""
        yield self.receipt.provider
        with suppress(VerificationError):  # `verify_review` will say what is wrong
            if (review := self.record.get("review")) and (reviewer := read_review(review).reviewer):
                yield reviewer
            if attestation := self.record.get("attestation"):
                yield signer_of(attestation)

    def replay_histories(self, setting: Setting) -> None:
        """Both, whatever else is wrong, since they may retire a key that another record uses."""
        for name in "reviewer_kel", "provider_kel":
            if (kel := self.record.get(name)) and type(kel) is str:
                try:
                    setattr(self, name, setting.replay(kel))
                except VerificationError as fault:
                    self.fault = fault.within(name)

    def read_members(self, setting: Setting) -> None:
        record = self.record
        self.claims = _layout(tuple(record), tuple(map(type, record.values())))
        if not record.get("receipt"):
            raise VerificationError(Reason.MISSING_INPUT, "the record holds no receipt")
        if (text := record.get("result")) is not None:
            self.result = _utf8(text, "result")
        if (encoded := record.get("result_base64")) is not None:
            decoded = from_base64(encoded, "result_base64")
            if self.result and decoded and self.result != decoded:
                raise VerificationError(Reason.CLAIM_MISMATCH, '"result" and "result_base64" differ')
            self.result = self.result or decoded
        if request := record.get("request"):
            self.request = from_base64(request, "request")

    def decode(self, setting: Setting) -> None:
        self.receipt = read_receipt(self.record["receipt"])

    def check_signature(self, setting: Setting) -> None:
        self.state = signing_state(self.receipt, setting.kel_for(self.receipt.provider, self.provider_kel))

    def judge(self, setting: Setting) -> None:
        try:
            self.start_from(
                judge_receipt(self.receipt, self.state, self.result, self.request, setting.policy)
            )
        except VerificationError as fault:
            if fault.established:
                self.start_from(fault.established)
            if fault.reason is not Reason.MISSING_INPUT:
                raise
            self.untestable = fault  # reported only if no later step has a refusal
        if setting.keep_content and "result" in self.checked:
            self.note(result=self.result)

    def compare_claims(self, setting: Setting) -> None:
        record, receipt = self.record, self.receipt
        for name, place in self.claims:
            if record[name] != receipt[place] and receipt[place] is not None:
                raise _contradiction(name, record[name], receipt[place])
        if (claimed := record.get("receipt_cid")) is not None and not names_digest(claimed, self.digest):
            raise _contradiction("receipt_cid", claimed, receipt.cid)
        if record.get("completed_day") not in (None, receipt.completed_at // DAY):
            raise _contradiction("completed_day", record["completed_day"], receipt.completed_at // DAY)
        if _TASK_ID in record and record[_TASK_ID] != record.get("interaction_id"):
            raise _contradiction("id", record[_TASK_ID], record.get("interaction_id"))
        if receipt.generation == 2:
            self._open_interaction(record.get("interaction_id"), setting.policy.interaction)

    def _open_interaction(self, claimed: str | None, expected: str | None) -> None:
        """Generation 2 signs only a commitment to the interaction id, which its nonce opens."""
        if "interaction" in self.checked:
            if claimed not in (None, expected):
                raise _contradiction("interaction_id", claimed, expected)
        elif claimed is not None:
            if self.request and "binding" in self.checked:
                nonce = read_request(self.request).context("anet.nonce")
            else:
                nonce = nonce_in_result(self.result) if self.result else None
            if nonce is None:
                return
            if interaction_commitment(claimed, nonce) != self.receipt.ix_commit:
                detail = f'"interaction_id" is {claimed!r:.200}, but another was signed'
                raise VerificationError(Reason.CLAIM_MISMATCH, detail)
            self.checked += ("interaction",)
            self.opened_id = claimed

    def compare_goal(self, setting: Setting) -> None:
        if (goal := self.record.get("goal")) is None:
            return
        _utf8(goal, "goal")
        if is_cid_of(self.receipt.request_cid, plain_request(goal)) or self._was_asked(goal):
            self.checked += ("goal",)
            if setting.keep_content:
                self.note(goal=goal)
        else:
            self.note(untested=("goal",))

    def _was_asked(self, goal: str) -> bool:
        """The request can prove a goal or contradict it. A transcript can only contradict it."""
        asked = opening = None
        with suppress(VerificationError):  # other kinds of request and result say nothing about the goal
            asked = read_request(self.request).goal if self.request else None
        if asked is None and self.result and self.result.startswith(b"["):
            with suppress(VerificationError):
                opening = next((message.body for message in read_transcript(self.result).messages), None)
        for signed in asked, opening:
            if signed not in (None, goal):
                raise _contradiction("goal", goal, signed)
        return asked is not None

    def verify_review(self, setting: Setting) -> None:
        wire, attestation = self.record.get("review"), self.record.get("attestation")
        if not wire:
            if attestation:
                raise VerificationError(
                    Reason.MISSING_INPUT, "the record holds an attestation without its review"
                )
            return
        # The receipt has been held to the rest of the policy already.
        policy = Policy(witnesses=setting.policy.witnesses, at=setting.policy.at)
        try:
            kel = setting.kel_for(read_review(wire).reviewer or self.receipt.provider, self.reviewer_kel)
            self.add_review(review := verify_review(wire, self.proof, kel, policy=policy))
            if attestation:
                kel = setting.kel_for(signer_of(attestation), None)
                self.add_attestation(verify_review_attestation(attestation, review, kel, policy=policy))
        except VerificationError as fault:
            raise fault.within("review") from None


_STEPS = (
    RecordCheck.replay_histories,
    RecordCheck.read_members,
    RecordCheck.decode,
    RecordCheck.check_signature,
    RecordCheck.judge,
    RecordCheck.compare_claims,
    RecordCheck.compare_goal,
    RecordCheck.verify_review,
)


def _utf8(text: str, name: str) -> bytes:
    try:
        return text.encode()
    except UnicodeEncodeError:
        raise malformed(f'"{name}" holds a lone surrogate, which stands for no bytes') from None


def _contradiction(name: str, claimed: object, signed: object) -> VerificationError:
    detail = f'"{name}" is {claimed!r:.200}, but the signed bytes say {signed!r:.200}'
    return VerificationError(Reason.CLAIM_MISMATCH, detail)

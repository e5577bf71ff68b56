"""Receipts: a provider's signature over what was asked and what it delivered."""

from typing import NamedTuple

from . import limits
from ._cid import cid
from ._content import Content, bind
from ._errors import Reason, VerificationError
from ._kel import KeyState
from ._keyring import Kels
from ._policy import NO_EXPECTATIONS, Policy, expect
from ._signature import Envelope, authors_history, check_signature, check_standing, open_signed
from ._table import DAY_NUMBER, NAME, TEXT, TIME, Table, constant, sized
from ._time import DAY
from ._wrapping import Wire, unwrap

RECEIPT_TAG = "anet.receipt/2"
RECEIPTS = {
    1: Table(
        "receipt",
        {
            1: ("interaction_id", TEXT),
            2: ("requester", TEXT),
            3: ("provider", TEXT),
            4: ("request_cid", TEXT),
            5: ("result_cid", TEXT),
            6: ("completed_at", TIME),
        },
    ),
    2: Table(
        "receipt",
        {
            0: ("tag", constant(RECEIPT_TAG)),
            1: ("ix_commit", sized(32)),
            2: ("requester_commit", sized(32)),
            3: ("review_key", sized(32)),
            4: ("provider", NAME),
            5: ("request_cid", NAME),
            6: ("result_cid", NAME),
            7: ("completed_day", DAY_NUMBER),
        },
    ),
}
_CHECKS = {
    1: ("result", "request", "provider"),
    2: ("result", "request", "binding", "provider", "requester", "interaction"),
}


class Receipt(NamedTuple):
    """What a receipt says. In generation 2, interaction and requester are None until opened."""

    generation: int
    preimage: bytes
    envelope: Envelope
    interaction_id: str | None
    requester: str | None
    provider: str
    request_cid: str
    result_cid: str
    completed_at: int  # the provider's claim; in generation 2, the start of the day
    ix_commit: bytes = b""
    requester_commit: bytes = b""
    review_key: bytes = b""

    @property
    def cid(self) -> str:
        return cid(self.preimage)


class VerifiedReceipt(NamedTuple):
    """A receipt that passed, with the names of the checks that it passed."""

    receipt: Receipt
    key_state: KeyState
    checked: tuple[str, ...]
    date_trusted: bool  # the key is retired, and only the receipt's own date says that it signed in time

    @property
    def not_checked(self) -> tuple[str, ...]:
        return unchecked_names(self.receipt.generation, self.checked, self.date_trusted)

    @property
    def content_checked(self) -> bool:
        return "result" in self.checked


def unchecked_names(generation: int, checked: tuple[str, ...], date_trusted: bool) -> tuple[str, ...]:
    skipped = tuple(name for name in _CHECKS[generation] if name not in checked)
    return (*skipped, "date") if date_trusted else skipped


def read_receipt(receipt: Wire) -> Receipt:
    """Decode a receipt without checking its signature."""
    generation, values, preimage, envelope = open_signed(
        unwrap(receipt, "receipt", limits.OBJECT_BYTES), RECEIPTS
    )
    if generation == 1:
        return Receipt(1, preimage, envelope, *values)
    _, *commitments, provider, request_cid, result_cid, day = values
    return Receipt(
        2, preimage, envelope, None, None, provider, request_cid, result_cid, day * DAY, *commitments
    )


def verify_receipt(
    receipt: Wire,
    kel: Kels,
    *,
    result: Content | None = None,
    request: Content | None = None,
    policy: Policy = NO_EXPECTATIONS,
    nonce: str | None = None,
    requester_salt: bytes | None = None,
) -> VerifiedReceipt:
    """Prove that the provider signed this receipt, over the `result` and `request` bytes if given.

    Raises VerificationError, and nothing else for bad evidence. A pass does not prove that the result
    is right, that the date is true, or that `kel` is the provider's latest history.

    In generation 2, testing `policy.requesters` needs `requester_salt`, and `policy.interaction`
    needs the `nonce`, which is taken from the request or result when they hold it.
    """
    said = read_receipt(receipt)
    return judge_receipt(said, signing_state(said, kel), result, request, policy, nonce, requester_salt)


def signing_state(receipt: Receipt, kel: Kels) -> KeyState:
    """The provider's key state under which the signature holds."""
    history = authors_history(receipt.provider, receipt.envelope, kel, receipt.generation)
    return check_signature(history, receipt.preimage, receipt.envelope)


def judge_receipt(
    receipt: Receipt,
    state: KeyState,
    result: Content | None,
    request: Content | None,
    policy: Policy,
    nonce: str | None = None,
    requester_salt: bytes | None = None,
) -> VerifiedReceipt:
    """The rules for a receipt whose signature holds under `state`."""
    # (1) Whether that key counts.
    date_trusted = check_standing(state, receipt.generation, receipt.completed_at, policy.at)
    checked = ["signature"]
    try:
        # (2) The bytes that it covers.
        result_start = taskdoc = None
        if result is not None:
            result_start = bind(result, receipt.result_cid, "result", Reason.RESULT_MISMATCH)
            checked.append("result")
        if request is not None:
            taskdoc = bind(
                request, receipt.request_cid, "request", Reason.REQUEST_MISMATCH, limits.REQUEST_BYTES
            )
            checked.append("request")
        # (3) The caller's expectations. What cannot be tested comes last, so that it hides no refusal.
        if expect("provider", receipt.provider, policy.providers):
            checked.append("provider")
        expects_parties = policy.requesters is not None or policy.interaction is not None
        if receipt.generation == 1 and expects_parties:
            _compare_parties(receipt, policy, checked)
        elif receipt.generation == 2 and (expects_parties or taskdoc):
            receipt = _open_commitments(
                receipt, policy, checked, taskdoc, result_start, nonce, requester_salt
            )
        if policy.require_content and result is None:
            raise VerificationError(Reason.MISSING_INPUT, "the result bytes are required, and were not given")
    except VerificationError as refusal:
        refusal.established = VerifiedReceipt(receipt, state, tuple(checked), date_trusted)
        raise
    return VerifiedReceipt(receipt, state, tuple(checked), date_trusted)


def hold_to_policy(proof: VerifiedReceipt, policy: Policy) -> None:
    """Apply expectations to a receipt that was verified earlier, perhaps without them."""
    expect("provider", proof.receipt.provider, policy.providers)
    lacking = {
        "result": policy.require_content and not proof.content_checked,
        "requester": policy.requesters is not None and proof.receipt.requester is None,
        "interaction": policy.interaction is not None and proof.receipt.interaction_id is None,
    }
    for name in filter(lacking.get, lacking):
        detail = f"the {name} was not checked; give this policy to the call that verifies the receipt"
        raise VerificationError(Reason.MISSING_INPUT, detail)
    _compare_parties(proof.receipt, policy, [])


def _compare_parties(receipt: Receipt, policy: Policy, checked: list[str]) -> None:
    if expect("requester", receipt.requester or "", policy.requesters):
        checked.append("requester")
    if policy.interaction is not None:
        if receipt.interaction_id != policy.interaction:
            detail = f"the interaction is {receipt.interaction_id}, not {policy.interaction}"
            raise VerificationError(Reason.POLICY_MISMATCH, detail, signed=receipt.interaction_id)
        checked.append("interaction")


def _open_commitments(
    receipt: Receipt,
    policy: Policy,
    checked: list[str],
    taskdoc: bytes | None,
    result_start: bytes | None,
    nonce: str | None,
    salt: bytes | None,
) -> Receipt:
    """The receipt, with the requester and interaction that were opened filled in."""
    from . import _commitments as commitments  # generation 1 starts sooner without it

    if taskdoc and (
        requested := commitments.check_binding(taskdoc, receipt.requester_commit, receipt.review_key)
    ):
        checked.append("binding")
        if nonce not in (None, requested):
            raise VerificationError(Reason.REQUEST_MISMATCH, "the nonce given is not the request's")
        nonce = requested
    if policy.requesters is not None and salt is not None:
        expected = {commitments.requester_commitment(aid, salt): aid for aid in policy.requesters}
        if receipt.requester_commit not in expected:
            raise VerificationError(
                Reason.POLICY_MISMATCH, "no expected requester opens the commitment with this salt"
            )
        receipt = receipt._replace(requester=expected[receipt.requester_commit])
        checked.append("requester")
    if policy.interaction is not None:
        if nonce is None and result_start:
            nonce = commitments.nonce_in_result(result_start)
        if nonce is None:
            detail = "testing the interaction needs its nonce: give the request, or a result that holds it"
            raise VerificationError(Reason.MISSING_INPUT, detail)
        if commitments.interaction_commitment(policy.interaction, nonce) != receipt.ix_commit:
            raise VerificationError(
                Reason.POLICY_MISMATCH, f"the receipt is not for interaction {policy.interaction}"
            )
        receipt = receipt._replace(interaction_id=policy.interaction)
        checked.append("interaction")
    if policy.requesters is not None and salt is None:
        raise VerificationError(Reason.MISSING_INPUT, "testing the requester needs the requester's salt")
    return receipt

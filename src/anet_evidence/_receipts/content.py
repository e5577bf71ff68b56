"""The steps that tie bytes and hidden names to a receipt whose signature holds."""

from contextlib import suppress

from .. import limits
from .._encoding.cid import cid
from .._encoding.content import bind
from .._encoding.wrapping import to_utf8
from .._policy import Policy
from .._verdict import Check, Reason, VerificationError, missing
from .commitments import binding_contexts, check_binding, interaction_commitment, requester_commitment
from .proof import Established
from .record import Record
from .request import CALL_GOAL, NONCE, read_request, write_request
from .result import read_result
from .vouchers import Support, VouchedBy, fitting_vouchers


def bind_result(known: Established, record: Record, support: Support) -> None:
    signed = known.receipt.result_cid
    if record.result is not None:
        known.result = bind(record.result, signed, "result", Reason.RESULT_MISMATCH)
        known.passed(Check.RESULT)
    elif record.task and record.task.result is not None:
        try:
            known.result = bind(record.task.result, signed, "artifact's result", Reason.RESULT_MISMATCH)
            known.passed(Check.RESULT)
        except VerificationError:
            if not record.task.rewritten:
                raise
            known.defer(
                missing(f"the result cannot be rebuilt, as {record.task.rewritten}; use `anet results`")
            )
    elif support.result is not None:
        # Another copy's bytes can contradict this one's members. They are not this copy's content.
        known.result = bind(support.result, signed, "result", Reason.RESULT_MISMATCH)
    if known.result is not None:
        known.says = read_result(known.result)
    known.nonce = record.nonce or known.says.nonce


def bind_request(known: Established, record: Record, support: Support) -> None:
    """From the bytes given or, without them, from the goal or the call that the record shows."""
    receipt = known.receipt
    given = support.request if record.request is None else record.request
    if given is None:
        if record.goal is not None:
            rebuild_request(known, record.goal)
        elif record.task and record.task.call:
            for args in record.task.call.spellings():
                rebuild_request(known, CALL_GOAL + record.task.call.skill, args)
        return
    known.request = bind(
        given, receipt.request_cid, "request", Reason.REQUEST_MISMATCH, limits.REQUEST_BYTES
    ).data
    known.passed(Check.REQUEST)
    if not b"\xa0" <= known.request[:1] <= b"\xbf":  # no CBOR map, so no TaskDoc, and nothing to compare
        return
    if receipt.generation == 1:
        with suppress(VerificationError):  # it may be of a kind that we do not know
            known.asked = read_request(known.request)
    else:
        known.asked = read_request(known.request)
        known.nonce = check_binding(known.asked, receipt)
        known.passed(Check.BINDING)
        if record.nonce not in (None, known.nonce):
            raise VerificationError(Reason.REQUEST_MISMATCH, "the nonce given is not the request's")
    if known.asked:
        known.goal = known.asked.goal


def rebuild_request(known: Established, goal: str, args: str = "{}") -> None:
    request = request_for(known, goal, args)
    if request is not None:
        known.request, known.goal = request, goal
        known.passed(Check.REQUEST)
        if known.receipt.generation == 2:
            known.passed(Check.BINDING)


def request_for(known: Established, goal: str, args: str = "{}") -> bytes | None:
    """The request that anet writes for this goal, if that was signed for. Other clients write others."""
    receipt, nonce = known.receipt, known.nonce
    to_utf8(goal + (nonce or ""), "goal or nonce")
    contexts: list[dict[str, str] | None] = [None]  # anet 0.1
    if nonce and receipt.generation == 1:
        contexts.append({NONCE: nonce})  # anet 0.2
    elif receipt.generation == 2:
        contexts = [binding_contexts(nonce, receipt.requester_commit, receipt.review_key)] if nonce else []
    for private in contexts:
        candidates = [write_request(goal, private=private)]
        if goal.startswith(CALL_GOAL):
            candidates.append(
                write_request(capability=goal.removeprefix(CALL_GOAL), args=args, private=private)
            )
        for request in candidates:
            if cid(request) == receipt.request_cid:
                return request
    return None


def refuse_idle_openings(known: Established, record: Record) -> None:
    """Generation 1 hides nothing. Its nonce serves only to rebuild a request of anet 0.2."""
    if record.requester_salt is not None or record.nonce not in (None, known.says.nonce):
        known.defer(missing("a generation-1 receipt hides nothing for a nonce or a salt to open"))


def open_commitments(known: Established, record: Record, policy: Policy, support: Support) -> None:
    """Generation 2: fill in the interaction and the requester, where a candidate opens the commitment."""
    receipt = known.receipt
    if known.nonce is not None:
        claimed = [value for _, fact, value in record.claims if fact == "interaction_id"]
        recorded = [voucher.interaction_id for voucher in support.vouchers]
        for candidate in filter(None, [policy.interaction, *claimed, *recorded]):
            if interaction_commitment(candidate, known.nonce) == receipt.ix_commit:
                receipt = receipt._replace(interaction_id=candidate)
                break
    known.requester_salt = salt = record.requester_salt
    if salt is not None:
        claimed = [value for _, fact, value in record.claims if fact == "requester"]
        for candidate in filter(None, [*(policy.requesters or ()), *claimed]):
            if requester_commitment(candidate, salt) == receipt.requester_commit:
                receipt = receipt._replace(requester=candidate)
                break
    else:
        # anet 0.3 exports no salt. A named requester's own record of this request and result stands in.
        requesters = [
            voucher.requester
            for voucher in fitting_vouchers(receipt, support)
            if voucher.by is VouchedBy.REQUESTERS_LEDGER and voucher.request_cid and voucher.requester
        ]
        if requesters:
            receipt = receipt._replace(requester=min(requesters))
    known.receipt = receipt


def is_testable(known: Established, fact: str) -> bool:
    """Whether a generation-2 name that is still hidden has been tried against its commitment."""
    return (known.nonce if fact == "interaction_id" else known.requester_salt) is not None

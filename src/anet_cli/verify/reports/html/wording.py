"""What the report calls things, for a client who has never seen the formats."""

from typing import NamedTuple

from anet_evidence import Kind, Reason

KINDS = {
    "receipt": "Receipt",
    "kel": "Key history",
    "ledger": "Ledger",
    "openfang": "OpenFang audit log",
    "notice": "Witness’s notice",
    "head_attestation": "Witness’s note on a ledger",
    "settlement": "Payment",
    "card": "Agent’s card",
    "balance_proof": "Proof of a balance",
    "statement": "Auditor’s statement",
    "expectation": "Invoice row",
    "artifact": "Deliverable",
    "file": "File",
    "input": "Input",
}

# What the page tells apart, beyond the kinds of finding, so that each of its counts is one filter's.
REPEAT = "repeat"
RECORDED = "recorded"
# What can fail beside a receipt that holds, by the `failed_part` of its finding.
PARTS = {
    "review": "Review",
    "attestation": "Review confirmation",
    "attachments": "Attached file",
    "payment": "Task payment",
}
SUBJECTS = KINDS | PARTS | {REPEAT: "Repeated receipt", RECORDED: "Result that a ledger records"}
STATUSES = {"refused": "Refused", "unchecked": "Unchecked", "verified": "Verified", REPEAT: "Repeat"}

CHECKS = {
    "signature": "The signature is the signer’s, by a key that counts",
    "result": "The result is, byte for byte, the one that was signed",
    "request": "The request is, byte for byte, the one that was signed",
    "binding": "The request and the receipt name the same task and requester",
    "provider": "The provider is the one expected",
    "requester": "The requester is the one expected",
    "interaction": "The task is the one named",
    "goal": "The stated goal is that of the signed request",
    "review": "The review is signed by the requester, for this receipt",
    "attestation": "A hub confirmed that it stored the review",
    "witness": "The witness is the one expected",
    "attachments": "The attached files are those that the signed conversation lists",
    "date": "The evidence existed before its key was retired",
    "replay": "Every change of key is signed and follows from the one before",
    "latest": "No later change of key exists",
    "chain": "Each record links to the one before",
    "head": "The ledger reaches the expected record, so it was not cut off before that",
    "signer": "The signer is the one expected",
    "manifest": "The files agree with the export’s list of contents",
    "length": "No entries are missing from the end",
    "origin": "The log comes from the system that it names",
    "start": "The log starts at its first entry",
    "freshness": "The statement was recent at the time of the audit",
    "state": "The task ended as the record says",
    "messages": "The messages shown are those that were signed",
    "transcript": "The result could be read",
    "payment": "A hub signed the payment",
    "notice": "The hub’s notice holds",
    "card": "The agent signed its card",
    "listing": "The hub’s unsigned names and ratings",
    "balance": "The balance is in the total that the hub signed",
    "auditor": "The auditor is the one expected",
    "receipt": "A receipt that passes backs it",
    "amount": "The amount is the one that the hub settled",
    "delivery": "The provider delivered these bytes",
}


class Explanation(NamedTuple):
    headline: str
    meaning: str


_DAMAGED = "Ask for a fresh copy."
REASONS = {
    Reason.MALFORMED: Explanation(
        "damaged, or not what it claims to be", f"It cannot be read as evidence of this kind. {_DAMAGED}"
    ),
    Reason.INVALID_KEL: Explanation(
        "the key history is not valid",
        f"The signer’s list of its keys is damaged or forged, so no signature can rest on it. {_DAMAGED}",
    ),
    Reason.KEL_FORK: Explanation(
        "the signer has two key histories that disagree",
        "Someone, perhaps a thief, has misused one of its keys. Nothing signed in its name can be trusted.",
    ),
    Reason.UNKNOWN_AID: Explanation(
        "none of the key histories supplied is the signer’s",
        "Its signature cannot be tied to the party that it names. Ask for that party’s own key history.",
    ),
    Reason.SIGNER_MISMATCH: Explanation(
        "signed by someone other than its author", "Only the party that it names could sign it validly."
    ),
    Reason.KEY_STATE_DOWNGRADE: Explanation(
        "signed by a key that the signer’s history does not list",
        "The key history is out of date, or the key is made up. Ask the signer for its current history.",
    ),
    Reason.INVALID_SIGNATURE: Explanation(
        "the signature is not valid",
        "It was forged, or changed after signing. Anyone could have done that, so it shows nothing about the"
        " party that it names.",
    ),
    Reason.REVOKED_KEY: Explanation(
        "signed by a key that no longer counted",
        "The signer had already given up that key, so whoever had it then could have signed.",
    ),
    Reason.RETIRED_KEY: Explanation(
        "signed by a key since retired, and nothing proves when",
        "It may well be honest, but a thief of the old key could have made it later and backdated it. It can"
        " pass once a ledger of either party, or an auditor’s earlier statement, is supplied and records it.",
    ),
    Reason.FUTURE_DATED: Explanation(
        "its date is too late to be true", "It is dated after a time at which it is known to have existed."
    ),
    Reason.RESULT_MISMATCH: Explanation(
        "the content is not what was signed",
        "The provider’s signature is good, but it is for other content. Ask for the unchanged original.",
    ),
    Reason.REQUEST_MISMATCH: Explanation(
        "the request is not the one that was signed",
        "The provider’s signature is good, but it answers another request than the one shown with it.",
    ),
    Reason.POLICY_MISMATCH: Explanation(
        "not what the auditor expected",
        "The evidence is validly signed, but for another party, task or amount than it should be.",
    ),
    Reason.CLAIM_MISMATCH: Explanation(
        "what it says contradicts what was signed",
        "An unsigned detail, such as a goal, a name or an amount, differs from the signed evidence.",
    ),
    Reason.CONFLICT: Explanation(
        "it conflicts with other signed evidence",
        "Two signed accounts differ where there may be only one. Ask the signers which of them stands.",
    ),
    Reason.BROKEN_CHAIN: Explanation(
        "records were changed, removed or reordered",
        "Each record must follow from the one before, up to the expected end. Nothing in it was relied on.",
    ),
    Reason.REVIEW_MISMATCH: Explanation(
        "it does not belong to this receipt", "It is about another task, or is not the requester’s."
    ),
    Reason.NOTICE_MISMATCH: Explanation(
        "the witness saw another key history",
        "The key history given is not the one that the witness saw, so a change of key may be hidden.",
    ),
    Reason.STALE_NOTICE: Explanation(
        "the notice is too old", "The signer may have changed its key since. Ask the witness for a new one."
    ),
    Reason.NO_RECEIPT: Explanation(
        "no receipt backs it", "No receipt for this task is among the evidence. Ask for it."
    ),
    Reason.CLAIMED_TWICE: Explanation(
        "billed more than once", "Several rows of the sheet name one task, and a receipt can back only one."
    ),
    Reason.NOT_DELIVERED: Explanation(
        "no receipt shows that it was delivered",
        "No receipt that passed shows a provider delivering exactly this.",
    ),
    Reason.MISSING_FILE: Explanation(
        "delivered, but not among the files", "A provider signed for this file, and it is missing or changed."
    ),
    Reason.DISPUTED: Explanation(
        "validly signed, but it misquotes the requester",
        "The provider’s account of the conversation differs from the requester’s. Ask both.",
    ),
    Reason.NO_KEY_HISTORY: Explanation(
        "the signer’s key history was not supplied",
        "Without it the signature cannot be checked, so this is neither a pass nor a forgery. Ask for it.",
    ),
    Reason.MISSING_INPUT: Explanation(
        "something that the check needs was not supplied",
        "There is no answer either way until the audit is run again with it.",
    ),
    Reason.UNSUPPORTED: Explanation(
        "in a form that this verifier does not know", "A newer verifier may be able to check it."
    ),
    Reason.LIMIT_EXCEEDED: Explanation(
        "too large to check", "It is beyond the verifier’s limits, so there is no answer either way."
    ),
    Reason.UNREADABLE: Explanation(
        "it could not be read", "It is damaged, missing or no evidence, so there is no answer either way."
    ),
}
# For any other reason, an invoice row has only taken over the fault of its receipt.
_OWN_FAULTS_OF_A_ROW = {
    Reason.NO_RECEIPT,
    Reason.CLAIMED_TWICE,
    Reason.NOT_DELIVERED,
    Reason.POLICY_MISMATCH,
    Reason.MISSING_INPUT,
    Reason.UNREADABLE,
}


def problem(subject: str, reason: Reason) -> str:
    """A heading that names the object that failed."""
    return f"{SUBJECTS[subject]}: {fault(subject, reason)}"


def fault(subject: str, reason: Reason) -> str:
    headline = REASONS[reason].headline
    if subject == Kind.EXPECTATION and reason not in _OWN_FAULTS_OF_A_ROW:
        return f"its receipt did not pass ({headline})"
    return headline


FIELDS = {
    "goal": "Goal",
    "provider": "Provider",
    "requester": "Requester, says the provider",
    "interaction_id": "Task",
    "completed_at": "Completed, says the provider",
    "capability": "Function called",
    "result_status": "Signed outcome",
    "receipt_cid": "Receipt’s fingerprint",
    "request_cid": "Request’s fingerprint",
    "result_cid": "Result’s fingerprint",
    "actual_cid": "Fingerprint of what was supplied instead",
    "review_cid": "Review’s fingerprint",
    "cid": "File’s fingerprint",
    "size": "Bytes",
    "sender": "Sent by the",
    "key_retired_at": "Signing key retired",
    "vouched_by": "Vouched for by",
    "attested_by": "Review confirmed by",
    "rating": "Rating, of 5",
    "created_at": "Written, says the reviewer",
    "observed_at": "Seen, says the witness",
    "held_at": "Held, says the auditor",
    "issued_at": "Issued, says the agent",
    "settled_at": "Settled, says the hub",
    "auth_id": "Payment’s number",
    "aid": "Identity",
    "chain_did": "Ledger of",
    "length": "Records",
    "event_types": "Kinds of record",
    "head_id": "Last record’s fingerprint",
    "head": "Last key change’s fingerprint",
    "tip_hash": "Last entry’s fingerprint",
    "record_id": "Hub record’s fingerprint",
    "seq": "Sequence number",
    "first_seq": "First sequence number",
    "card_seq": "Card’s version",
    "to_day": "Hub’s day number",
    "outstanding": "Total of all balances",
    "subjects": "Files held",
    "sha256": "SHA-256",
}

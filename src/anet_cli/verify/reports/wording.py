"""What the HTML report calls things, for a reader who has never seen the formats."""

from anet_evidence import Reason

KINDS = {
    "receipt": "Receipt",
    "kel": "Key history",
    "ledger": "Ledger",
    "openfang": "OpenFang audit log",
    "notice": "Witness notice",
    "head_attestation": "Head attestation",
    "input": "Input",
}

CHECKS = {
    "signature": "The signature is by a key that counts in the signer’s key history",
    "result": "The result is, byte for byte, the one that was signed",
    "request": "The request is, byte for byte, the one that was signed",
    "binding": "The request holds the commitments that the receipt repeats",
    "provider": "The provider is the one expected",
    "requester": "The requester is the one expected",
    "interaction": "The interaction is the one named",
    "goal": "The stated goal is that of the signed request",
    "review": "The review is signed by the requester, for this receipt",
    "attestation": "A hub attested the review",
    "witness": "The witness is the one expected",
    "attachments": "The attached files are those that the transcript lists",
    "date": "The evidence existed before its key was retired",
    "replay": "Every key event is signed and follows from the one before",
    "latest": "No later key event exists",
    "chain": "Each record links to the one before",
    "head": "The expected record is in the chain, so its end was not cut off before that",
    "signer": "The signer is the one expected",
    "manifest": "The files agree with the export’s manifest",
    "length": "No entries are missing from the end",
    "origin": "The log comes from the system that it names",
    "start": "The log starts at its first entry",
    "freshness": "The statement was recent at the time of the audit",
}

REASONS = {
    Reason.MALFORMED: "Not a valid encoding of this kind of evidence",
    Reason.INVALID_KEL: "The key history is not valid",
    Reason.KEL_FORK: "The signer has two key histories that disagree",
    Reason.UNKNOWN_AID: "None of the key histories is the signer’s",
    Reason.SIGNER_MISMATCH: "Signed by someone other than its author",
    Reason.KEY_STATE_DOWNGRADE: "Signed by a key beyond the end of the history given",
    Reason.INVALID_SIGNATURE: "The signature does not hold",
    Reason.REVOKED_KEY: "Signed by a key that no longer counted",
    Reason.RETIRED_KEY: "Signed by a key since retired, and nothing proves when",
    Reason.FUTURE_DATED: "Dated after a time at which it is known to have existed",
    Reason.RESULT_MISMATCH: "The result is not the one that was signed",
    Reason.REQUEST_MISMATCH: "The request is not the one that was signed",
    Reason.POLICY_MISMATCH: "Validly signed, but not what was expected",
    Reason.CLAIM_MISMATCH: "An unsigned field contradicts the signed evidence",
    Reason.CONFLICT: "One signer signed two different versions",
    Reason.BROKEN_CHAIN: "Records were changed, removed or reordered",
    Reason.REVIEW_MISMATCH: "The review does not belong to this receipt",
    Reason.NOTICE_MISMATCH: "The notice does not agree with the key history",
    Reason.STALE_NOTICE: "The notice is too old",
    Reason.NO_KEY_HISTORY: "The signer’s key history was not supplied",
    Reason.MISSING_INPUT: "Something that the check needs was not supplied",
    Reason.UNSUPPORTED: "In a form that this verifier does not support",
    Reason.LIMIT_EXCEEDED: "Larger than the verifier’s limits",
    Reason.UNREADABLE: "Could not be read as evidence",
}

FIELDS = {
    "goal": "Goal",
    "provider": "Provider",
    "requester": "Requester, says the provider",
    "interaction_id": "Interaction",
    "completed_at": "Completed, says the provider",
    "receipt_cid": "Receipt CID",
    "request_cid": "Signed request CID",
    "result_cid": "Signed result CID",
    "actual_cid": "CID of the bytes supplied",
    "key_state_seq": "Signing key state",
    "key_retired_at": "Key retired",
    "review_cid": "Review CID",
    "rating": "Rating, of 5",
    "created_at": "Written, says the reviewer",
    "observed_at": "Observed, says the witness",
    "aid": "Identity",
    "chain_did": "Ledger of",
    "head_id": "Last record",
    "seq": "Sequence number",
    "first_seq": "First sequence number",
    "position": "First bad record",
}


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"

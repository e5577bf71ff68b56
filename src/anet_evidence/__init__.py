"""Check ANet evidence offline, trusting no one.

Bytes go in and frozen values come out. Every `verify_*` call returns what it proved or raises
VerificationError; `read_*` and `inspect` only decode. Times are Unix milliseconds.
"""

__version__ = "0.2.0"

# Each module's public names. They load on first use, so that checking one receipt starts quickly.
_PUBLIC = {
    "_verdict": "Check Reason Status VerificationError is_delivery",
    "_policy": "Policy",
    "_encoding.cid": "cid parse_cid",
    "_encoding.time": "format_time",
    "_encoding.content": "measure",
    "_encoding.wrapping": "is_identity_file is_json",
    "_keys.kel": "KeyHistory KeyState verify_kel",
    "_keys.keyring": "Keyring",
    "_keys.signature": "Envelope verify_signature",
    "_receipts.receipt": "Receipt read_receipt",
    "_receipts.record": "Record read_record",
    "_receipts.verify": "verify_record",
    "_receipts.proof": "Established VerifiedReceipt",
    "_receipts.calls": "VerifiedReview verify_receipt verify_review verify_review_attestation",
    "_receipts.review": "Review VerifiedReviewAttestation read_review",
    "_receipts.request": "Request read_request verify_request",
    "_receipts.result": "Attachment Message Transcript read_transcript",
    "_others.witness": "VerifiedHeadAttestation VerifiedNotice verify_head_attestation verify_notice",
    "_others.ledger": "VerifiedLedger verify_ledger",
    "_others.ledger_record": "LedgerRecord read_ledger_record",
    "_others.export": "verify_export",
    "_others.openfang": "VerifiedOpenFangLog verify_openfang_log",
    "_others.settlement": "Payment VerifiedSettlement read_settlement verify_settlement",
    "_others.card": "VerifiedCard verify_card",
    "_others.balance": "VerifiedBalance verify_balance_proof",
    "_others.listing": "VerifiedListing verify_listing",
    "_others.statement": "VerifiedStatement verify_statement",
    "_across.finding": "Finding Kind",
    "_across.summary": "Summary",
    "_across.receipts": "receipt_finding",
    "_across.attachments": "File verify_attachments",
    "_across.delivery": "check_artifacts",
    "_across.files": "check_files",
    "_across.invoices": "Invoice check_invoices",
    "_across.questions": "Questions",
    "_across.statements": "check_subjects",
    "_forms.inspection": "Unverified inspect",
    "_forms.task": "read_task",
    "_forms.objects": "find_receipt read_histories",
    "_forms.sheet": "read_invoices",
    "_forms.signers": "signers_of",
    "_bulk.run": "audit",
    "_bulk.outcome": "Audit",
    "_bulk.folders": "DiskFile ExportFiles LeftOut list_files read_files read_folder",
    "_bulk.trust": "Trust read_trust",
}
_MODULES = {name: module for module, names in _PUBLIC.items() for name in names.split()}
__all__ = sorted(_MODULES)


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = __import__(f"{__name__}.{_MODULES[name]}", fromlist=[name])
    return globals().setdefault(name, getattr(module, name))


def __dir__() -> list[str]:
    return __all__

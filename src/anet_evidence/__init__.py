"""Check ANet evidence offline, trusting no one.

Bytes go in and frozen values come out. Every `verify_*` call returns what it proved or raises
VerificationError; `read_*` and `inspect` only decode. Times are Unix milliseconds.
"""

from typing import TYPE_CHECKING

from ._cid import cid, parse_cid
from ._errors import Reason, Status, VerificationError
from ._kel import KeyHistory, KeyState, verify_kel
from ._keyring import Keyring
from ._policy import Policy
from ._receipt import Receipt, VerifiedReceipt, read_receipt, verify_receipt
from ._signature import Envelope, verify_signature
from ._time import format_time

if TYPE_CHECKING:
    from ._audit.finding import Finding, Summary
    from ._audit.others import ExportFiles
    from ._audit.rows import receipt_finding
    from ._audit.run import Audit, audit
    from ._export import verify_export
    from ._inspect import Unverified, inspect
    from ._ledger import LedgerRecord, VerifiedLedger, read_ledger_record, verify_ledger
    from ._openfang import VerifiedOpenFangLog, verify_openfang_log
    from ._request import Request, read_request, verify_request
    from ._review import Review, VerifiedReview, read_review, verify_review
    from ._transcript import Attachment, Message, Transcript, read_transcript, verify_attachments
    from ._witness import (
        VerifiedHeadAttestation,
        VerifiedNotice,
        VerifiedReviewAttestation,
        verify_head_attestation,
        verify_notice,
        verify_review_attestation,
    )
else:
    # The names above load on first use, so that checking one receipt starts quickly.
    _ON_DEMAND = (
        *("_request", "_review", "_transcript", "_witness", "_ledger", "_export", "_openfang", "_inspect"),
        *("_audit.finding", "_audit.rows", "_audit.others", "_audit.run"),
    )

    def __getattr__(name: str) -> object:
        from importlib import import_module

        for module in _ON_DEMAND if name in __all__ else ():
            if name in vars(loaded := import_module(f".{module}", __name__)):
                return globals().setdefault(name, getattr(loaded, name))
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


# fmt: off
__all__ = [  # noqa: RUF022
    "Keyring", "Policy", "Reason", "Status", "VerificationError", "cid", "format_time", "parse_cid",
    "verify_kel", "KeyHistory", "KeyState", "verify_signature", "Envelope",
    "verify_receipt", "VerifiedReceipt", "read_receipt", "Receipt",
    "verify_review", "VerifiedReview", "read_review", "Review",
    "verify_request", "read_request", "Request",
    "verify_attachments", "read_transcript", "Transcript", "Message", "Attachment",
    "verify_notice", "VerifiedNotice", "verify_review_attestation", "VerifiedReviewAttestation",
    "verify_head_attestation", "VerifiedHeadAttestation",
    "verify_ledger", "verify_export", "VerifiedLedger", "read_ledger_record", "LedgerRecord",
    "verify_openfang_log", "VerifiedOpenFangLog",
    "audit", "Audit", "ExportFiles", "Finding", "Summary", "receipt_finding",
    "inspect", "Unverified",
]
# fmt: on

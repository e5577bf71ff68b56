"""The hashes behind which a generation-2 receipt hides its interaction and requester."""

from hashlib import sha256

from .._encoding.table import is_name
from .._encoding.wrapping import to_base64url
from .._verdict import Reason, VerificationError, malformed
from .receipt import Receipt
from .request import NONCE, Request


def interaction_commitment(interaction_id: str, nonce: str) -> bytes:
    return _commit(b"anet-receipt-ix/v2", _name(interaction_id, "interaction id"), _name(nonce, "nonce"))


def requester_commitment(requester: str, salt: bytes) -> bytes:
    if len(salt) != 32:
        raise malformed("the requester's salt must be 32 bytes")
    return _commit(b"anet-receipt-requester/v2", _name(requester, "requester"), salt)


def _commit(*parts: bytes) -> bytes:
    return sha256(b"\0".join(parts)).digest()


def _name(text: str, what: str) -> bytes:
    # U+0000 separates the parts, so inside one it would let a commitment open in two ways.
    if not isinstance(text, str) or not is_name(text):
        raise malformed(f"the {what} must be text that is not empty and has no U+0000")
    return text.encode(errors="surrogatepass")


def binding_contexts(nonce: str, requester_commit: bytes, review_key: bytes) -> dict[str, str]:
    """What the request must say for a receipt with these values to answer it."""
    return {
        NONCE: nonce,
        "anet.requester_commit": to_base64url(requester_commit),
        "anet.review_key": to_base64url(review_key),
    }


def check_binding(request: Request, receipt: Receipt) -> str:
    """Require that the provider copied the requester's values into the receipt, and return the nonce.

    A provider that put in a review key of its own could review itself.
    """
    nonce = request.context(NONCE) or ""
    for key, value in binding_contexts(nonce, receipt.requester_commit, receipt.review_key).items():
        found = [context for context in request.contexts if context.key == key]
        is_once = len(found) == 1 and not found[0].src
        if not is_once or found[0].visibility != "private" or found[0].format not in ("", "text"):
            detail = f"the request must hold {key} once, as private text"
            raise VerificationError(Reason.REQUEST_MISMATCH, detail)
        if found[0].value != value or not is_name(value):
            raise VerificationError(Reason.REQUEST_MISMATCH, f"the request's {key} does not fit the receipt")
    return nonce

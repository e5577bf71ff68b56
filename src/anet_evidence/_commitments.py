"""The hashes behind which a generation-2 receipt hides its interaction and requester."""

import re
from base64 import urlsafe_b64encode
from hashlib import sha256

from ._errors import Reason, VerificationError, malformed
from ._request import read_request
from ._table import is_name
from ._wrapping import parse_json

_TRANSCRIPT_NONCE = re.compile(rb'\{"v":2,"nonce":"([\w-]+)"')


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
    if not is_name(text):
        raise malformed(f"the {what} is empty or holds U+0000")
    return text.encode(errors="surrogatepass")


def binding_contexts(nonce: str, requester_commit: bytes, review_key: bytes) -> dict[str, str]:
    """What the request must say for a receipt with these values to answer it."""
    return {
        "anet.nonce": nonce,
        "anet.requester_commit": urlsafe_b64encode(requester_commit).decode().rstrip("="),
        "anet.review_key": urlsafe_b64encode(review_key).decode().rstrip("="),
    }


def check_binding(taskdoc: bytes, requester_commit: bytes, review_key: bytes) -> str | None:
    """Require that the provider copied the requester's values into the receipt, and return the nonce.

    Returns None for bytes that are no TaskDoc, and so have nothing to compare.
    """
    if not b"\xa0" <= taskdoc[:1] <= b"\xbf":  # not a CBOR map
        return None
    request = read_request(taskdoc)
    nonce = request.context("anet.nonce") or ""
    for key, value in binding_contexts(nonce, requester_commit, review_key).items():
        found = [context for context in request.contexts if context.key == key]
        if (
            len(found) != 1
            or found[0].visibility != "private"
            or found[0].src
            or found[0].format not in ("", "text")
        ):
            raise VerificationError(
                Reason.REQUEST_MISMATCH, f"the request must hold {key} once, as private text"
            )
        if found[0].value != value or not is_name(value):
            raise VerificationError(Reason.REQUEST_MISMATCH, f"the request's {key} does not fit the receipt")
    return nonce


def nonce_in_result(result: bytes) -> str | None:
    # Only the start of a long result is kept, and a transcript has its nonce there.
    if match := _TRANSCRIPT_NONCE.match(result):
        return match[1].decode()
    try:
        document = parse_json(result, "result")
    except VerificationError:
        return None
    nonce = document.get("nonce") if isinstance(document, dict) else None
    return nonce if isinstance(nonce, str) and nonce else None

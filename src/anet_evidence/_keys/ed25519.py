"""The one signature check."""

from nacl.bindings import crypto_sign_open
from nacl.exceptions import BadSignatureError


def signature_holds(key: bytes, message: bytes, signature: bytes) -> bool:
    """libsodium also refuses small-order keys and non-canonical scalars, which others let through."""
    # The binding checks neither length, and reads the signature as the message's first 64 bytes.
    if len(key) != 32 or len(signature) != 64:
        return False
    try:
        crypto_sign_open(signature + message, key)
    except BadSignatureError:
        return False
    return True

"""A module's detached signature, kept beside it as MODULE.sig."""

from base64 import b64encode
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from pydantic import Base64Bytes, BaseModel, ValidationError

from anet_cli.hands.documents import read_bytes, read_text
from anet_cli.hands.errors import HandError, Refused
from anet_evidence import Envelope, KeyHistory, Keyring, VerificationError, cid, verify_signature
from anet_evidence.signing import Identity

MAX_MODULE_BYTES = 32 << 20

KnownHistory = Callable[[str], KeyHistory | None]


class SignatureFile(BaseModel):
    signer_aid: str
    key_state_seq: int
    sig: Base64Bytes
    kel: str


class SignedModule(NamedTuple):
    code: bytes
    cid: str
    signature: SignatureFile


def sign_file(identity: Identity, path: Path) -> Path:
    """Write the signature and return its path. Raises HandError."""
    envelope = identity.sign(_statement(cid(read_bytes(path, MAX_MODULE_BYTES), raw=True)))
    signature = SignatureFile(
        signer_aid=envelope.signer_aid,
        key_state_seq=envelope.key_state_seq,
        sig=b64encode(envelope.sig),
        kel=b64encode(identity.kel).decode(),
    )
    target = _signature_path(path)
    try:
        target.write_text(signature.model_dump_json(indent=2) + "\n")
    except OSError as error:
        raise HandError(f"cannot write {target}: {error.strerror}") from None
    return target


def read_module(path: Path) -> SignedModule:
    """The bytes and their signature, unverified. Raises Refused."""
    beside = _signature_path(path)
    try:
        code = read_bytes(path, MAX_MODULE_BYTES)
        if not beside.exists():
            raise Refused(f"{path.name} is unsigned; sign it with `anet hand sign`")
        return SignedModule(code, cid(code, raw=True), SignatureFile.model_validate_json(read_text(beside)))
    except HandError as error:
        raise Refused(str(error)) from None
    except ValidationError:
        raise Refused(f"{beside.name} is not a module signature; make one with `anet hand sign`") from None


def verify_module(module: SignedModule, trusted: Collection[str], known: KnownHistory) -> None:
    """Raises Refused unless a trusted AID signed these bytes with the newest key that we know it by."""
    signature = module.signature
    if signature.signer_aid not in trusted:
        raise Refused(f"the module's signer {signature.signer_aid[:80]!r} is not in wasm.trusted_signers")
    try:
        # A thief of a retired key would enclose a history that ends before the rotation.
        keyring = Keyring(filter(None, (signature.kel, known(signature.signer_aid))))
        envelope = Envelope(signature.signer_aid, signature.key_state_seq, signature.sig)
        verify_signature(_statement(module.cid), envelope, keyring)
    except VerificationError as error:
        advice = "if the module or the signer's key has changed, sign it again"
        raise Refused(f"the module's signature is refused ({error.reason}: {error}); {advice}") from None


def _statement(module_cid: str) -> bytes:
    # The same key signs receipts, so it must never sign a file's own bytes, which could be one.
    return f"anet.wasm.module.v1\n{module_cid}".encode()


def _signature_path(path: Path) -> Path:
    return path.with_name(path.name + ".sig")

"""The `anet.evidence-export/1` folder: a ledger, its signer's history and an unsigned manifest."""

from collections.abc import Iterable
from hashlib import sha256
from typing import IO

from ._content import measure
from ._errors import Reason, VerificationError, malformed
from ._kel import verify_kel
from ._keyring import Kels, Keyring, as_keyring
from ._ledger import VerifiedLedger, verify_ledger
from ._policy import NO_EXPECTATIONS, Policy
from ._witness import VerifiedHeadAttestation
from ._wrapping import parse_json

EXPORT_FORMAT = "anet.evidence-export/1"
LEDGER_FILE, KEL_FILE = "evidence.ael.jsonl", "kel.b64"


def verify_export(
    ledger: IO[bytes],
    kel: bytes,
    manifest: bytes | None,
    *,
    known: Kels = None,
    head: str | None = None,
    attestations: Iterable[VerifiedHeadAttestation] = (),
    policy: Policy = NO_EXPECTATIONS,
) -> VerifiedLedger:
    """Verify the ledger as `verify_ledger` does, then hold the manifest to the other two files.

    `ledger` is the file opened for binary reading; it is read twice. `known` histories count when they
    are longer than the export's own. The manifest is unsigned, so it is no proof against a cut-off end.
    """
    own, others = verify_kel(kel), as_keyring(known)
    histories = Keyring([own, others.history(own.aid)] if own.aid in others else [own])
    proof = verify_ledger(ledger, histories, head=head, attestations=attestations, policy=policy)
    if manifest is None:
        return proof._replace(not_checked=(*proof.not_checked, "manifest"))

    claims = parse_json(manifest, "manifest")
    if not isinstance(claims, dict) or not isinstance(claims.get("sha256"), dict):
        raise malformed("the manifest is not an object with the sha256 of each file")
    if claims.get("format") != EXPORT_FORMAT:
        raise VerificationError(
            Reason.UNSUPPORTED, f"the export format {claims.get('format')!r:.60} is not supported"
        )
    facts = {
        "chain_did": proof.chain_did,
        "signer_aid": proof.signer,
        "head_id": proof.head_id,
        "length": proof.length,
    }
    for name, fact in facts.items():
        if name in claims and (claims[name] != fact or type(claims[name]) is not type(fact)):
            detail = f"the manifest's {name} is {claims[name]!r:.80}, but the ledger's is {fact}"
            raise VerificationError(Reason.CLAIM_MISMATCH, detail)
    ledger.seek(0)
    for name, digest in (LEDGER_FILE, measure(ledger)[0]), (KEL_FILE, sha256(kel).digest()):
        if str(claims["sha256"].get(name)).lower() != digest.hex():
            detail = f"{name} does not have the manifest's SHA-256; were its line ends converted?"
            raise VerificationError(Reason.CLAIM_MISMATCH, detail)
    return proof._replace(checked=(*proof.checked, "manifest"))

"""The `anet.evidence-export/1` folder: a ledger, its signer's history and an unsigned manifest."""

from collections.abc import Iterable
from hashlib import sha256
from typing import IO

from .._encoding.cid import hex_digest
from .._encoding.content import measure
from .._encoding.json_text import parse_json, require_plain_members
from .._keys.kel import verify_kel
from .._keys.keyring import Kels, Keyring, no_history
from .._policy import NO_EXPECTATIONS, Policy
from .._verdict import Check, Reason, VerificationError, malformed
from .ledger import VerifiedLedger, verify_ledger
from .witness import VerifiedHeadAttestation

EXPORT_FORMAT = "anet.evidence-export/1"
LEDGER_FILE = "evidence.ael.jsonl"
KEL_FILE = "kel.b64"
MANIFEST_FILE = "manifest.json"
RENDERING_FILE = "audit.json"  # for people; no verdict covers it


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
    keyring = Keyring(known)
    owner = keyring.add(verify_kel(kel))
    proof = verify_ledger(ledger, keyring, head=head, attestations=attestations, policy=policy)
    return check_export(proof, owner.aid, ledger, kel, manifest)


def check_export(
    proof: VerifiedLedger, owner: str, ledger: IO[bytes], kel: bytes, manifest: bytes | None
) -> VerifiedLedger:
    """Hold the export's other files to its verified ledger. `owner` is the AID that `kel` derives."""
    if proof.signer != owner:
        raise no_history(proof.signer, [owner])
    if manifest is None:
        return proof._replace(not_checked=(*proof.not_checked, Check.MANIFEST))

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
    require_plain_members(claims, {*facts, "format", "sha256"}, "manifest")
    for name, fact in facts.items():
        if name in claims and (claims[name] != fact or type(claims[name]) is not type(fact)):
            detail = f"the manifest's {name} is {claims[name]!r:.80}, but the ledger's is {fact}"
            raise VerificationError(Reason.CLAIM_MISMATCH, detail)
    ledger.seek(0)
    for name, digest in (
        (LEDGER_FILE, hex_digest(measure(ledger, keep=0).cid)),
        (KEL_FILE, sha256(kel).hexdigest()),
    ):
        if str(claims["sha256"].get(name)).lower() != digest:
            detail = f"{name} does not have the manifest's SHA-256; were its line ends converted?"
            raise VerificationError(Reason.CLAIM_MISMATCH, detail)
    return proof._replace(checked=(*proof.checked, Check.MANIFEST))

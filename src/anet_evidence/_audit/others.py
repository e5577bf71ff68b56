"""Whatever is not an evidence record. Each waits until the run's key histories are all known."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from .._cid import DID_PREFIX
from .._errors import Reason, VerificationError, malformed
from .._export import verify_export
from .._inspect import inspect, signer_of
from .._kel import KeyHistory, verify_kel
from .._keyring import Keyring
from .._ledger import VerifiedLedger, id_at, read_ledger_record, verify_ledger
from .._openfang import verify_openfang_log
from .._policy import Policy, expect
from .._witness import VerifiedHeadAttestation, verify_head_attestation, verify_notice
from .._wrapping import Wire
from .finding import Finding
from .inputs import Openable


class ExportFiles(NamedTuple):
    """An `anet.evidence-export/1` folder, as an input of `audit`."""

    ledger: Openable
    kel: bytes
    manifest: bytes | None
    has_rendering: bool = False  # its audit.json, which no verdict covers


class Knowledge(NamedTuple):
    given: Keyring
    longest: Keyring
    policy: Policy
    head: str | None
    attestations: list[VerifiedHeadAttestation]
    only_histories: bool

    def kel_for(self, *aids: str) -> Keyring:
        """Histories that merely turned up in the run were not given, so they make no signer UNKNOWN_AID."""
        return self.longest if all(aid in self.longest for aid in aids) else self.given


class Other(NamedTuple):
    source: str
    kind: str
    check: Callable[[Knowledge], Any]
    signers: tuple[str, ...] = ()
    history: KeyHistory | None = None  # one that it brings to the run
    lines: Iterable[Wire] = ()  # of a ledger, to compare it with another of the same chain
    note: str = ""


@contextmanager
def reading() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise VerificationError(Reason.UNREADABLE, f"cannot be read: {error.strerror or error}") from None
    except UnicodeError as error:
        raise VerificationError(Reason.UNREADABLE, f"its text is damaged: {error}") from None


def key_history(source: str, history: KeyHistory) -> Other:
    def check(known: Knowledge) -> KeyHistory:
        # Beside other evidence, a history may be a requester's or a hub's.
        expect("AID", history.aid, known.policy.providers if known.only_histories else None)
        return known.longest.history(history.aid)

    return Other(source, "kel", check, (history.aid,), history)


def single_object(source: str, data: bytes, kind: str) -> Other:
    if kind == "kel":
        return key_history(source, verify_kel(data))
    if kind == "head attestation":
        witness = signer_of(data)
        return Other(
            source,
            "head_attestation",
            lambda known: verify_head_attestation(data, known.kel_for(witness), policy=known.policy),
            (witness,),
        )
    if kind == "notice":
        agent, hub = str(inspect(data).fields.get("aid")), signer_of(data)
        return Other(
            source,
            "notice",
            lambda known: verify_notice(data, known.kel_for(agent), known.kel_for(hub), policy=known.policy),
            (agent, hub),
        )
    if kind == "ledger record":
        return ledger(source, [data], data)
    raise VerificationError(Reason.MISSING_INPUT, f"a {kind} can only be checked together with its receipt")


def ledger(source: str, lines: Iterable[Wire], first: Wire) -> Other:
    signers: tuple[str, ...] = ()
    chain_did = None
    with suppress(VerificationError):  # the check will report it
        record = read_ledger_record(first)
        signers, chain_did = (record.signer_aid,), record.chain_did

    def check(known: Knowledge) -> VerifiedLedger:
        # A hub has two chains, its ledger and its supply, and an attestation is about one of them.
        attestations = [seen for seen in known.attestations if seen.chain_did == chain_did]
        return verify_ledger(
            lines, known.kel_for(*signers), head=known.head, attestations=attestations, policy=known.policy
        )

    return Other(source, "ledger", check, signers, lines=lines)


def export(source: str, files: ExportFiles, lines: Iterable[Wire]) -> Other:
    history = verify_kel(files.kel)

    def check(known: Knowledge) -> VerifiedLedger:
        chains = history.aid, DID_PREFIX + history.aid
        with files.ledger.open("rb") as stream:
            return verify_export(
                stream,
                files.kel,
                files.manifest,
                known=known.longest,
                head=known.head,
                attestations=[seen for seen in known.attestations if seen.chain_did in chains],
                policy=known.policy,
            )

    note = "audit.json is an unsigned rendering, and was not checked" * files.has_rendering
    return Other(source, "ledger", check, (history.aid,), history, lines, note)


def openfang_log(source: str, log: Iterable[Mapping[str, Any]] | Mapping[str, Any]) -> Other:
    return Other(source, "openfang", lambda known: verify_openfang_log(log, head=known.head))


def document(source: str, value: dict[str, Any]) -> Other:
    """A saved answer of a hub or of OpenFang."""
    entries = value.get("entries")
    if "entries" not in value:
        history = verify_kel(value["kel"])
        if value.get("aid", history.aid) != history.aid:
            raise VerificationError(
                Reason.CLAIM_MISMATCH, f'"aid" is not {history.aid}, which the history derives'
            )
        return key_history(source, history)
    if not (
        isinstance(entries, list) and entries and isinstance(entries[0], dict) and "record" in entries[0]
    ):
        return openfang_log(source, value)
    for position, entry in enumerate(entries):
        if not isinstance(entry, dict) or not isinstance(entry.get("record"), str):
            raise malformed(f"entry {position} holds no signed record")
        record = read_ledger_record(entry["record"])
        for name in "seq", "id", "prev_id":
            if entry.get(name, getattr(record, name)) != getattr(record, name):
                raise VerificationError(
                    Reason.CLAIM_MISMATCH, f'"{name}" of entry {position} is not the signed one'
                )
    return ledger(source, [entry["record"] for entry in entries], entries[0]["record"])


def check_others(others: list[Other], known: Knowledge) -> list[Finding]:
    proofs: dict[int, Any] = {}
    # Attestations go first, because ledgers are held to them.
    for index in sorted(range(len(others)), key=lambda index: others[index].kind != "head_attestation"):
        try:
            with reading():
                proofs[index] = others[index].check(known)
        except VerificationError as fault:
            proofs[index] = fault
        if isinstance(proofs[index], VerifiedHeadAttestation):
            known.attestations.append(proofs[index])
    proofs |= _conflicts(others, proofs)
    return [_finding(other, proofs[index], known) for index, other in enumerate(others)]


def _conflicts(others: list[Other], proofs: dict[int, Any]) -> dict[int, VerificationError]:
    """Copies of one ledger must all be beginnings of the longest, or none of them passes."""
    chains: dict[str, list[int]] = {}
    for index, proof in proofs.items():
        if isinstance(proof, VerifiedLedger):
            chains.setdefault(proof.chain_did, []).append(index)
    faults: dict[int, VerificationError] = {}
    for copies in chains.values():
        longest = max(copies, key=lambda index: proofs[index].length)
        try:
            for length, head_id in sorted(
                {(proofs[index].length, proofs[index].head_id) for index in copies}
            ):
                with reading():
                    is_last = length == proofs[longest].length
                    found = proofs[longest].head_id if is_last else id_at(others[longest].lines, length - 1)
                if found is None:
                    detail = f"cannot read {others[longest].source} again, to compare its copies"
                    raise VerificationError(Reason.UNREADABLE, detail)
                if found != head_id:
                    detail = "copies of this ledger in the run disagree: the signer kept two histories"
                    raise VerificationError(Reason.CONFLICT, detail)
        except VerificationError as fault:
            faults |= dict.fromkeys(copies, fault)
    return faults


def _finding(other: Other, proof: Any, known: Knowledge) -> Finding:
    if isinstance(proof, VerificationError):
        return Finding.failed(other.source, other.kind, proof)
    fields = proof._asdict()
    if isinstance(proof, KeyHistory):
        states = [
            {
                name: value.hex() if isinstance(value, bytes) else value
                for name, value in state._asdict().items()
            }
            for state in proof.states
        ]
        fields = {"aid": proof.aid, "generation": proof.generation, "states": states}
        expected = ("provider",) if proof.aid in (known.policy.providers or ()) else ()
        not_checked = ("latest",) if expected else ("provider", "latest")
        return Finding(other.source, other.kind, None, "", ("replay", *expected), not_checked, fields)
    state = fields.pop("key_state", None)
    if state and state.retired_at is not None:
        fields["key_retired_at"] = state.retired_at
    return Finding(
        other.source, other.kind, None, other.note, fields.pop("checked"), fields.pop("not_checked"), fields
    )

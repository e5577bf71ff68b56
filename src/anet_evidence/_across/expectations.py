"""Rules on a run as a whole: nothing that the user supplied or expected may go without effect."""

from collections.abc import Collection, Iterable, Iterator

from .._keys.keyring import Keyring, forked
from .._policy import Policy
from .._verdict import Check, VerificationError, missing
from .finding import Finding, Kind
from .summary import Tally

WHOLE_RUN = "(run)"


def about_run(fault: VerificationError) -> Finding:
    return Finding.failed(WHOLE_RUN, Kind.INPUT, fault)


def untested(policy: Policy, head: str | None, tallies: Collection[Tally]) -> Iterator[Finding]:
    """An expectation that nothing in the run can meet must not pass for one that was met."""
    if not tallies:
        yield about_run(missing("nothing to check"))
        return
    kinds = {each.kind for each in tallies}
    checks = {check for each in tallies for check in each.checked}
    has_parties = bool(kinds & {Kind.RECEIPT, Kind.LEDGER})
    # A failure has stopped the run already, and may be the very item that was to meet the expectation.
    has_failed = any(each.reason and each.kind not in (Kind.INPUT, Kind.OPENFANG) for each in tallies)
    tests = {
        "provider": (policy.providers is not None, has_parties or Check.PROVIDER in checks or has_failed),
        "requester": (policy.requesters is not None, has_parties or Kind.SETTLEMENT in kinds),
        "witness": (policy.witnesses is not None, Check.WITNESS in checks or has_failed),
        "auditor": (policy.auditors is not None, Kind.STATEMENT in kinds),
        "interaction": (policy.interaction is not None, Kind.RECEIPT in kinds),
        "content": (policy.require_content, Kind.RECEIPT in kinds),
        "head": (head is not None, bool(kinds & {Kind.LEDGER, Kind.OPENFANG})),
    }
    for name, (is_expected, is_tested) in tests.items():
        if is_expected and not is_tested and name not in policy.allow_lists:
            yield about_run(missing(f"nothing in the run can show the expected {name}"))


def unsigned_log(finding: Finding, policy: Policy) -> VerificationError | None:
    """Whoever can write an OpenFang log can rewrite it, so it never shows whose it is."""
    if finding.kind is Kind.OPENFANG and policy.providers is not None:
        return missing(
            "the log is unsigned, so it cannot show the expected provider; check it in a run of its own"
        )
    return None


def unmatched_attestations(others: Collection[Finding]) -> Iterator[Finding]:
    chains = {finding.fields.get("chain_did") for finding in others if finding.kind is Kind.LEDGER}
    if not chains or None in chains:  # given alone, or perhaps about a ledger that has failed
        return
    for seen in others:
        if seen.kind is Kind.HEAD_ATTESTATION and seen and seen.fields["chain_did"] not in chains:
            detail = f"{seen.source} attests {seen.fields['chain_did']}, whose ledger is not in the run"
            yield about_run(missing(detail))


def unused_forks(keyring: Keyring, used: Iterable[str]) -> Iterator[Finding]:
    """A fork shows that a key was misused, whether or not anything here was signed with it."""
    for aid in sorted(keyring.forks.difference(used)):
        yield Finding.failed(WHOLE_RUN, Kind.KEL, forked(aid))._replace(claimed={"aid": aid})
